//! The ranges of settings, and how one outside its range is refused.

use std::fmt::Display;
use std::ops::RangeInclusive;

use super::{Bytes, Picos};
use crate::error::{Error, Result};

/// With 254 ports, what waits for one output still fits 32 bits.
pub(super) const MAX_BUFFER: Bytes = Bytes(16 << 20);
/// 50 km of fibre. A packet sums its delays in 32 bits of picoseconds.
pub(super) const MAX_DELAY: Picos = Picos::us(250);
/// For the mechanisms' timers.
pub(super) const PERIODS: RangeInclusive<Picos> = Picos::ns(10)..=Picos::us(1_000_000);
pub(super) const RATES: RangeInclusive<f64> = 0.1..=100_000.0;

/// Refuses a value outside its range, by the name that it has in a scenario.
pub(super) fn within<T: PartialOrd + Display>(
    name: &str,
    value: impl Into<Option<T>>,
    range: RangeInclusive<T>,
) -> Result<()> {
    value.into().map_or(Ok(()), |value| Error::check_range(name, value, range))
}

/// An enum that a flag or a scenario names.
macro_rules! choice {
    ($(#[$meta:meta])* $name:ident { $($(#[$inner:meta])* $variant:ident = $text:literal,)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        $(#[$meta])*
        pub(crate) enum $name {
            $($(#[$inner])* #[serde(rename = $text)] $variant,)*
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(match self { $($name::$variant => $text,)* })
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> std::result::Result<$name, String> {
                match text {
                    $($text => Ok($name::$variant),)*
                    _ => Err(format!("choose one of {}", [$($text),*].join(", "))),
                }
            }
        }
    };
}

pub(super) use choice;
