//! Times and sizes, as users write them: `1.5ms`, `64KiB`.

use std::fmt;
use std::ops::{Add, AddAssign, Mul, Sub};
use std::str::FromStr;

use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A moment or a span of simulated time, in picoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Picos(pub(crate) u64);

const TIME_UNITS: [(&str, u64); 5] =
    [("s", 1_000_000_000_000), ("ms", 1_000_000_000), ("us", 1_000_000), ("ns", 1_000), ("ps", 1)];

impl Picos {
    /// No time, or the start of a run.
    pub const ZERO: Picos = Picos(0);
    pub(crate) const NEVER: Picos = Picos(u64::MAX);
    /// An hour: far beyond any run, and far enough below 2^64 that sums cannot overflow.
    pub(crate) const LIMIT: Picos = Picos(3_600_000_000_000_000);

    /// So many nanoseconds.
    pub const fn ns(nanoseconds: u64) -> Picos {
        Picos(nanoseconds * 1_000)
    }

    /// So many microseconds.
    pub const fn us(microseconds: u64) -> Picos {
        Picos(microseconds * 1_000_000)
    }

    /// The same in nanoseconds.
    pub fn as_ns(self) -> f64 {
        self.0 as f64 / 1e3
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

impl Sub for Picos {
    type Output = Picos;

    #[inline]
    fn sub(self, other: Picos) -> Picos {
        Picos(self.0 - other.0)
    }
}

impl Mul<u64> for Picos {
    type Output = Picos;

    #[inline]
    fn mul(self, factor: u64) -> Picos {
        Picos(self.0 * factor)
    }
}

impl FromStr for Picos {
    type Err = String;

    fn from_str(text: &str) -> Result<Picos, String> {
        match quantity(&text.replace(['µ', 'μ'], "u"), &TIME_UNITS) {
            Some(time) if time <= Picos::LIMIT.0 => Ok(Picos(time)),
            Some(_) => Err(format!("{text:?} is too long; the limit is {}", Picos::LIMIT)),
            None if text.trim() == "0" => Ok(Picos::ZERO),
            None => {
                Err(format!("{text:?} is no time; write a number and ps, ns, us, ms or s, such as \"1.5ms\""))
            }
        }
    }
}

impl fmt::Display for Picos {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (unit, scale) =
            TIME_UNITS.into_iter().find(|&(_, scale)| self.0 >= scale).unwrap_or(("ns", 1_000));
        f.pad(&format!("{}{unit}", self.0 as f64 / scale as f64))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Bytes(pub u64);

const SIZE_UNITS: [(&str, u64); 8] = [
    ("GiB", 1 << 30),
    ("GB", 1_000_000_000),
    ("MiB", 1 << 20),
    ("MB", 1_000_000),
    ("KiB", 1 << 10),
    ("KB", 1_000),
    ("B", 1),
    ("", 1),
];

impl Bytes {
    /// A terabyte.
    pub const LIMIT: Bytes = Bytes(1_000_000_000_000);
}

impl FromStr for Bytes {
    type Err = String;

    fn from_str(text: &str) -> Result<Bytes, String> {
        match quantity(text, &SIZE_UNITS) {
            Some(size) if size <= Bytes::LIMIT.0 => Ok(Bytes(size)),
            Some(_) => Err(format!("{text:?} is too large; the limit is {}", Bytes::LIMIT)),
            None => {
                Err(format!("{text:?} is no size; write bytes, or a number and KB, KiB, MB, MiB, GB or GiB"))
            }
        }
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fits = |&(_, scale): &(&str, u64)| self.0 >= scale && self.0.is_multiple_of(scale);
        let (unit, scale) = SIZE_UNITS.into_iter().find(fits).unwrap_or(("B", 1));
        f.pad(&format!("{}{unit}", self.0 / scale))
    }
}

fn quantity(text: &str, units: &[(&str, u64)]) -> Option<u64> {
    let text = text.trim();
    let number = text.trim_end_matches(char::is_alphabetic);
    let (_, scale) = units.iter().find(|(unit, _)| unit.eq_ignore_ascii_case(&text[number.len()..]))?;
    let number: f64 = number.trim_end().parse().ok()?;
    (number >= 0.0).then(|| (number * *scale as f64).round() as u64)
}

/// Reads a `T` from a string or from a number, by way of its text.
pub(crate) fn from_text<'de, T, D>(deserializer: D) -> Result<T, D::Error>
where
    T: FromStr<Err = String>,
    D: Deserializer<'de>,
{
    struct Text;

    impl Visitor<'_> for Text {
        type Value = String;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a string or a number")
        }

        fn visit_str<E>(self, text: &str) -> Result<String, E> {
            Ok(text.to_owned())
        }

        fn visit_i64<E>(self, number: i64) -> Result<String, E> {
            Ok(number.to_string())
        }

        fn visit_u64<E>(self, number: u64) -> Result<String, E> {
            Ok(number.to_string())
        }

        fn visit_f64<E>(self, number: f64) -> Result<String, E> {
            Ok(number.to_string())
        }
    }

    deserializer.deserialize_any(Text)?.parse().map_err(de::Error::custom)
}

macro_rules! serde_as_text {
    ($($name:ident),*) => {$(
        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<$name, D::Error> {
                from_text(deserializer)
            }
        }
    )*};
}

serde_as_text!(Picos, Bytes);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_need_a_unit() {
        for (text, picos) in [("1ms", 1_000_000_000), ("1.5 µs", 1_500_000), ("1e3ns", 1_000_000), ("0", 0)]
        {
            assert_eq!(text.parse(), Ok(Picos(picos)));
            assert_eq!(Picos(picos).to_string().parse(), Ok(Picos(picos)));
        }
        for text in ["5", "-1ms", "ms", "1h", "1e9s", "NaNs", ""] {
            assert!(text.parse::<Picos>().is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_are_decimal_or_binary() {
        for (text, bytes) in [("64", 64), ("4KiB", 4096), ("400 kB", 400_000), ("1.5MB", 1_500_000)] {
            assert_eq!(text.parse(), Ok(Bytes(bytes)));
            assert_eq!(Bytes(bytes).to_string().parse(), Ok(Bytes(bytes)));
        }
        for text in ["4K", "-1", "1e30", "inf"] {
            assert!(text.parse::<Bytes>().is_err(), "{text}");
        }
    }
}
