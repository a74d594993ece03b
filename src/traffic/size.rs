//! Message sizes: fixed, or drawn from a distribution.

use std::path::PathBuf;
use std::str::FromStr;

use itertools::Itertools;
use serde::{Deserialize, Deserializer};

use super::Bytes;
use super::units::from_text;

/// A size as a class states it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Size {
    Known(Distribution),
    File(PathBuf),
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Size, String> {
        if let Some(path) = text.strip_prefix("cdf:") {
            return Ok(Size::File(path.into()));
        }
        if text == "web-search-like" {
            return Ok(Size::Known(Distribution::web_search_like()));
        }
        let (least, most) = text.split_once("..").unwrap_or((text, text));
        let size = |text: &str| {
            text.parse::<Bytes>()
                .map_err(|error| format!("{error}; or LOW..HIGH, web-search-like or cdf:FILE"))
        };
        match (size(least)?, size(most)?) {
            (Bytes(0), _) => Err("a message holds at least one byte".into()),
            (least, most) if least > most => Err(format!("{least} is more than {most}")),
            (least, most) => Ok(Size::Known(Distribution::new(vec![(least, 0.0), (most, 1.0)]))),
        }
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Size, D::Error> {
        from_text(deserializer)
    }
}

/// A cumulative distribution that is linear between its points.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Distribution {
    /// A size and the share of messages of at most that size. Neither falls; shares run from 0 to 1.
    points: Vec<(Bytes, f64)>,
}

impl Distribution {
    /// `points` must be in order and end at share 1.
    pub fn new(mut points: Vec<(Bytes, f64)>) -> Distribution {
        if let Some(&(least, share)) = points.first()
            && share > 0.0
        {
            points.insert(0, (least, 0.0));
        }
        Distribution { points }
    }

    pub fn fixed(size: Bytes) -> Distribution {
        Distribution::new(vec![(size, 1.0)])
    }

    /// Half of the flows are under 100 KB, and the 30% above 1 MB carry 95% of the bytes.
    fn web_search_like() -> Distribution {
        let kilobytes =
            [(1, 0.0), (16, 0.18), (64, 0.48), (256, 0.62), (1024, 0.7), (4096, 0.88), (12_000, 0.98)];
        let points = kilobytes.into_iter().chain([(30_000, 1.0)]);
        Distribution::new(points.map(|(size, share)| (Bytes(size * 1000), share)).collect())
    }

    /// The size, if there is only one.
    pub fn only(&self) -> Option<Bytes> {
        self.points.iter().map(|point| point.0).all_equal_value().ok()
    }

    /// The size below which `share` of the messages lie; `share` is in [0, 1).
    pub fn quantile(&self, share: f64) -> Bytes {
        let above = self.points.partition_point(|point| point.1 <= share).clamp(1, self.points.len() - 1);
        let ((low, from), (high, to)) = (self.points[above - 1], self.points[above]);
        let size = low.0 as f64 + (high.0 - low.0) as f64 * (share - from) / (to - from);
        Bytes((size.round() as u64).max(1))
    }

    /// The size of the message that holds a given byte, where the smaller messages hold `share` of all bytes.
    pub fn size_biased(&self, share: f64) -> f64 {
        let segments = self.points.iter().tuple_windows().map(|(&(low, from), &(high, to))| {
            let (low, high) = (low.0 as f64, high.0 as f64);
            (low, high, (to - from) * (low + high) / 2.0)
        });
        let mut bytes = share * segments.clone().map(|segment| segment.2).sum::<f64>();
        for (low, high, weight) in segments {
            if bytes < weight {
                return (low * low + bytes / weight * (high * high - low * low)).sqrt();
            }
            bytes -= weight;
        }
        self.quantile(share).0 as f64
    }

    /// The mean of `cost` over the sizes.
    pub fn mean_of(&self, cost: impl Fn(Bytes) -> f64) -> f64 {
        const SAMPLES: u32 = 64;
        let segments = self.points.iter().tuple_windows().filter(|(from, to)| to.1 > from.1);
        let means = segments.map(|(&(_, from), &(_, to))| {
            let shares = (0..SAMPLES).map(|i| from + (to - from) * (f64::from(i) + 0.5) / f64::from(SAMPLES));
            (to - from) * shares.map(|share| cost(self.quantile(share))).sum::<f64>() / f64::from(SAMPLES)
        });
        means.sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn known(text: &str) -> Distribution {
        match text.parse() {
            Ok(Size::Known(distribution)) => distribution,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn sizes_are_interpolated_between_points() {
        let sizes = Distribution::new(vec![(Bytes(100), 0.5), (Bytes(100), 0.5), (Bytes(300), 1.0)]);
        assert_eq!([0.0, 0.49, 0.75].map(|share| sizes.quantile(share).0), [100, 100, 200]);
        assert!((sizes.mean_of(|size| size.0 as f64) - 150.0).abs() < 0.1);
        assert_eq!((sizes.only(), known("4KiB").only()), (None, Some(Bytes(4096))));
        assert_eq!(known("1000..3000").quantile(0.5), Bytes(2000));
        // The messages of 100 bytes hold a third of all bytes, and those up to 200 another quarter.
        assert_eq!([0.3, 7.0 / 12.0].map(|share| sizes.size_biased(share).round()), [100.0, 200.0]);
    }

    #[test]
    fn web_search_like_is_as_described() {
        let sizes = known("web-search-like");
        let large = sizes.mean_of(|size| if size.0 > 1_000_000 { size.0 as f64 } else { 0.0 });
        assert!((0.93..0.97).contains(&(large / sizes.mean_of(|size| size.0 as f64))));
        assert!(sizes.quantile(0.5) < Bytes(100_000));
    }

    #[test]
    fn empty_and_reversed_sizes_are_refused() {
        for text in ["0", "2KB..1KB", "websearch"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }
}
