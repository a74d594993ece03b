//! One module per file format, reader beside writer.

pub(crate) mod simulation;
