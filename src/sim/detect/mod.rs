//! Congestion detectors, and the scoring of their marks.

pub(super) mod ecp;
pub(super) mod fecn;
pub(super) mod red;
pub(super) mod score;
