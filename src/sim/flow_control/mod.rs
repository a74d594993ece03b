//! Link flow control.

pub(super) mod credits;
