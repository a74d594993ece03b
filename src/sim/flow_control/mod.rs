//! Link flow control.

pub(super) mod credits;
pub(super) mod pfc;
