//! A fabric and its findings as text.
