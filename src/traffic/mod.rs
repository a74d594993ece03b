//! What hosts send.

mod units;

pub(crate) use units::{Bytes, Picos};
