//! The files that the simulator reads and writes.
