//! Times, sizes and rates, as a scenario writes them.

use std::fmt;
use std::ops::{Add, AddAssign, Sub};
use std::str::FromStr;

use serde::de::{self, Deserializer, Visitor};
use serde::{Deserialize, Serialize, Serializer};

use crate::fabric::Gbps;

/// A time or a duration in picoseconds, written `1ms`, `2.5us` or `100ns`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Picos(pub u64);

/// A size, written `4096`, `64KiB` or `1.5MB`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Bytes(pub u64);

const TIMES: [(&str, u64); 6] = [
    ("s", 1_000_000_000_000),
    ("ms", 1_000_000_000),
    ("us", 1_000_000),
    ("µs", 1_000_000),
    ("ns", 1_000),
    ("ps", 1),
];

const SIZES: [(&str, u64); 7] = [
    ("GiB", 1 << 30),
    ("GB", 1_000_000_000),
    ("MiB", 1 << 20),
    ("MB", 1_000_000),
    ("KiB", 1 << 10),
    ("KB", 1_000),
    ("B", 1),
];

/// Leaves room to add and multiply: 13 days, or an exabyte.
const LARGEST: f64 = (1u64 << 60) as f64;

impl Picos {
    pub const ZERO: Picos = Picos(0);
    /// Later than any run ends, and still safe to add to.
    pub const NEVER: Picos = Picos(1 << 62);

    pub const fn ns(nanoseconds: u64) -> Picos {
        Picos(nanoseconds * 1_000)
    }

    pub const fn us(microseconds: u64) -> Picos {
        Picos(microseconds * 1_000_000)
    }

    pub fn as_ns(self) -> f64 {
        self.0 as f64 / 1e3
    }

    pub fn times(self, factor: f64) -> Picos {
        Picos((self.0 as f64 * factor).min(LARGEST) as u64)
    }

    /// What crosses a link in this time.
    pub fn carries(self, rate: Gbps) -> Bytes {
        Bytes((self.0 as f64 * rate.0 / 8e3).min(LARGEST) as u64)
    }
}

impl Bytes {
    /// How long these take to cross a link.
    pub fn time_at(self, rate: Gbps) -> Picos {
        Picos((self.0 as f64 * 8e3 / rate.0).round().min(LARGEST) as u64)
    }
}

impl Add for Picos {
    type Output = Picos;

    #[inline]
    fn add(self, other: Picos) -> Picos {
        Picos(self.0 + other.0)
    }
}

impl AddAssign for Picos {
    #[inline]
    fn add_assign(&mut self, other: Picos) {
        self.0 += other.0;
    }
}

/// Stops at zero.
impl Sub for Picos {
    type Output = Picos;

    #[inline]
    fn sub(self, other: Picos) -> Picos {
        Picos(self.0.saturating_sub(other.0))
    }
}

/// A number and one of `units`; without a unit the number counts `bare`s, if that is allowed.
fn quantity(text: &str, units: &[(&str, u64)], bare: Option<u64>) -> Option<u64> {
    let text = text.trim();
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = &text[number.len()..];
    let value: f64 = number.trim_end().parse().ok()?;
    let scale = match unit {
        "" if value == 0.0 => 1,
        "" => bare?,
        _ => units.iter().find(|known| known.0.eq_ignore_ascii_case(unit))?.1,
    };
    let scaled = (value * scale as f64).round();
    (0.0..=LARGEST).contains(&scaled).then_some(scaled as u64)
}

/// In the largest unit that shows the value exactly.
fn show(value: u64, units: &[(&str, u64)], f: &mut fmt::Formatter<'_>) -> fmt::Result {
    match units.iter().find(|unit| value.is_multiple_of(unit.1)) {
        Some((name, scale)) if value > 0 => write!(f, "{}{name}", value / scale),
        _ => f.write_str("0"),
    }
}

impl FromStr for Picos {
    type Err = String;

    fn from_str(text: &str) -> Result<Picos, String> {
        let time = quantity(text, &TIMES, None).map(Picos);
        time.ok_or_else(|| {
            format!("{text:?} is no time; write a number and a unit, such as 1ms, 2.5us or 100ns")
        })
    }
}

impl FromStr for Bytes {
    type Err = String;

    fn from_str(text: &str) -> Result<Bytes, String> {
        // `Mb` would mean bits.
        let size = quantity(text, &SIZES, Some(1)).filter(|_| !text.trim_end().ends_with('b')).map(Bytes);
        size.ok_or_else(|| format!("{text:?} is no size; write bytes, such as 4096, 64KiB or 1.5MB"))
    }
}

macro_rules! as_text {
    ($name:ident, $units:expr, $expected:literal) => {
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                show(self.0, &$units, f)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<$name, D::Error> {
                deserializer.deserialize_any(Quantity($expected, $name::from_str))
            }
        }
    };
}

as_text!(Picos, TIMES, "a time such as \"1ms\"");
as_text!(Bytes, SIZES, "a size such as 4096 or \"64KiB\"");

/// Reads a string, or a number as if it had been quoted.
struct Quantity<T>(&'static str, fn(&str) -> Result<T, String>);

impl<T> Visitor<'_> for Quantity<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        self.1(text).map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_read_back_as_they_print() {
        for (text, picos, shown) in
            [("1ms", 1_000_000_000, "1ms"), ("2.5 µs", 2_500_000, "2500ns"), ("0", 0, "0")]
        {
            assert_eq!(text.parse(), Ok(Picos(picos)));
            assert_eq!(Picos(picos).to_string(), shown);
        }
        for (text, bytes, shown) in
            [("64KiB", 65_536, "64KiB"), ("1.5MB", 1_500_000, "1500KB"), ("26", 26, "26B")]
        {
            assert_eq!(text.parse(), Ok(Bytes(bytes)));
            assert_eq!(Bytes(bytes).to_string(), shown);
        }
    }

    #[test]
    fn ambiguous_and_absurd_quantities_are_refused() {
        for text in ["5", "-1ms", "1e30s", "ms", "nan", "1 fortnight", ""] {
            assert!(text.parse::<Picos>().is_err(), "{text}");
        }
        for text in ["1Mb", "-4", "inf", "KiB"] {
            assert!(text.parse::<Bytes>().is_err(), "{text}");
        }
    }
}
