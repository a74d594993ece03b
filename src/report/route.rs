//! A routing as text.
