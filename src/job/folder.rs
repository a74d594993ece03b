//! The output folder of `route`.
