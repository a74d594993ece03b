//! Judges tables from the fabric and the tables alone, so ours and anyone else's fare alike.

mod verdict;

pub(crate) use verdict::{Analysis, Cause, CreditLoop, Hop, Loss};
pub use verdict::{Load, Verdict};
