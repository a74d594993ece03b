//! Writes a fabric for other programs.
