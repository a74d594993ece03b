//! Differences as text.
