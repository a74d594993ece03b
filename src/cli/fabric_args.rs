//! The flags of every command that reads a fabric.
