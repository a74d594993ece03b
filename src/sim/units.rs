//! Conversions between times, sizes and rates.

use super::{Bytes, Picos};
use crate::fabric::Gbps;

impl Picos {
    /// This time by a factor, and at most an hour.
    pub fn times(self, factor: f64) -> Picos {
        Picos((self.0 as f64 * factor) as u64).min(Picos::LIMIT)
    }

    /// The time from `earlier` to this, or zero.
    #[inline]
    pub fn since(self, earlier: Picos) -> Picos {
        Picos(self.0.saturating_sub(earlier.0))
    }

    /// What crosses a link in this time.
    pub(crate) fn carries(self, rate: Gbps) -> Bytes {
        Bytes((self.0 as f64 * rate.0 / 8e3) as u64)
    }
}

impl Bytes {
    /// How long these take to cross a link, up to `Picos::LIMIT`.
    #[inline]
    pub fn time_at(self, rate: Gbps) -> Picos {
        Picos((self.0 as f64 * 8e3 / rate.0 + 0.5) as u64).min(Picos::LIMIT)
    }
}
