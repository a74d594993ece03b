//! A verdict as text.
