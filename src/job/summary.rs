//! The JSON object of `inspect`, `route` and `verify`.
