//! Link widths, speeds and data rates.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub(crate) struct Gbps(pub f64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) enum Speed {
    Sdr,
    Ddr,
    Qdr,
    Fdr10,
    Fdr,
    Edr,
    Hdr,
    Ndr,
    Xdr,
}

/// In the order of `Speed`: the name, and the data rate of four lanes in Gb/s.
const SPEEDS: [(Speed, &str, f64); 9] = [
    (Speed::Sdr, "SDR", 8.0),
    (Speed::Ddr, "DDR", 16.0),
    (Speed::Qdr, "QDR", 32.0),
    (Speed::Fdr10, "FDR10", 40.0),
    (Speed::Fdr, "FDR", 54.5),
    (Speed::Edr, "EDR", 100.0),
    (Speed::Hdr, "HDR", 200.0),
    (Speed::Ndr, "NDR", 400.0),
    (Speed::Xdr, "XDR", 800.0),
];

const LANE_GBPS: [(Speed, f64); 8] = [
    (Speed::Sdr, 2.5),
    (Speed::Ddr, 5.0),
    (Speed::Qdr, 10.0),
    (Speed::Fdr, 14.0),
    (Speed::Edr, 25.0),
    (Speed::Hdr, 50.0),
    (Speed::Ndr, 100.0),
    (Speed::Xdr, 200.0),
];

const WIDTHS: [u8; 5] = [1, 2, 4, 8, 12];

/// A width and a speed, written `4xEDR`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct LinkRate {
    pub width: u8,
    pub speed: Speed,
}

impl Speed {
    /// From the signalling rate of one lane in Gb/s, as tools print it: `2.5`, `50` or `53.125`.
    pub fn of_lane(text: &str) -> Option<Speed> {
        if text.eq_ignore_ascii_case("FDR10") {
            return Some(Speed::Fdr10);
        }
        let (rate, mut nominal) = (text.parse::<f64>().ok()?, LANE_GBPS.into_iter());
        nominal.find(|&(_, lane)| (lane..lane * 1.07).contains(&rate)).map(|own| own.0)
    }
}

impl LinkRate {
    /// From a width such as `4x`, and the rate of one lane.
    pub fn of_lanes(width: &str, lane: &str) -> Option<LinkRate> {
        let width: u8 =
            width.strip_suffix(['x', 'X'])?.parse().ok().filter(|width| WIDTHS.contains(width))?;
        Some(LinkRate { width, speed: Speed::of_lane(lane)? })
    }

    pub const EDR: LinkRate = LinkRate { width: 4, speed: Speed::Edr };

    pub fn gbps(self) -> Gbps {
        Gbps(SPEEDS[self.speed as usize].2 * f64::from(self.width) / 4.0)
    }
}

impl fmt::Display for LinkRate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.width, SPEEDS[self.speed as usize].1)
    }
}

impl FromStr for LinkRate {
    type Err = String;

    /// A speed alone means four lanes.
    fn from_str(text: &str) -> Result<LinkRate, String> {
        let (width, speed) =
            text.split_once(['x', 'X']).filter(|(width, _)| !width.is_empty()).unwrap_or(("4", text));
        let width = width.parse().ok().filter(|width| WIDTHS.contains(width));
        let speed = SPEEDS.iter().find(|known| known.1.eq_ignore_ascii_case(speed));
        match (width, speed) {
            (Some(width), Some(&(speed, ..))) => Ok(LinkRate { width, speed }),
            _ => Err(format!("{text:?} is no link rate; write a width and a speed, such as 4xHDR")),
        }
    }
}

impl TryFrom<String> for LinkRate {
    type Error = String;

    fn try_from(text: String) -> Result<LinkRate, String> {
        text.parse()
    }
}

impl From<LinkRate> for String {
    fn from(rate: LinkRate) -> String {
        rate.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_scale_with_width() {
        for (text, gbps) in
            [("4xEDR", 100.0), ("1xSDR", 2.0), ("12xQDR", 96.0), ("XDR", 800.0), ("2xndr", 200.0)]
        {
            assert_eq!(text.parse::<LinkRate>().unwrap().gbps(), Gbps(gbps));
        }
        assert!("3xEDR".parse::<LinkRate>().is_err());
        assert!("4x???".parse::<LinkRate>().is_err());
    }
}
