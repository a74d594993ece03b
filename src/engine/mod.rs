//! The routing algorithms.

pub(crate) mod multicast;
