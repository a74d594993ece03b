//! ECN marking by the length of the output's queue: RED's ramp, or a plain threshold.

use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::sim::Bytes;
use crate::sim::model::Scale;
use crate::sim::net::Net;
use crate::sim::settings::within;
use crate::sim::slots::Detector;
use crate::sim::table::{LinkId, PacketId};

/// Lengths hold for a port at the hosts' rate, and grow with a port's own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct EcnSettings {
    /// Marking starts here: by default at 0.4 of `switch.buffer`. Also the threshold of the
    /// `threshold` and `ecp` detectors; the default of `ecp` is twice as high.
    pub kmin: Option<Bytes>,
    /// Above this every packet is marked: by default four times `kmin`.
    pub kmax: Option<Bytes>,
    /// The probability of a mark just below `kmax`.
    pub pmax: f64,
}

impl Default for EcnSettings {
    fn default() -> EcnSettings {
        EcnSettings { kmin: None, kmax: None, pmax: 0.2 }
    }
}

impl EcnSettings {
    pub(in crate::sim) fn kmin(&self, scale: &Scale) -> Bytes {
        self.kmin.unwrap_or(Bytes(u64::from(scale.buffer) * 2 / 5))
    }

    pub(in crate::sim) fn kmax(&self, scale: &Scale) -> Bytes {
        self.kmax.unwrap_or(Bytes(4 * self.kmin(scale).0))
    }

    pub(in crate::sim) fn check(&self, scale: &Scale) -> Result<()> {
        within("ecn.kmax", self.kmax, self.kmin(scale)..=Bytes::LIMIT)?;
        within("ecn.pmax", self.pmax, 0.0..=1.0)
    }
}

/// How long `bytes` of queue for `link` would be for a port at the hosts' rate.
#[inline]
pub(super) fn at_host_rate(net: &Net, link: LinkId, bytes: u32) -> f64 {
    f64::from(bytes) * net.model.scale.rate.0 / net.links[link].pace.rate().0
}

pub(in crate::sim) struct Red {
    kmin: f64,
    kmax: f64,
    pmax: f64,
}

impl Red {
    pub fn ramp(settings: &EcnSettings, scale: &Scale) -> Red {
        Red { kmin: settings.kmin(scale).0 as f64, kmax: settings.kmax(scale).0 as f64, pmax: settings.pmax }
    }

    pub fn step(settings: &EcnSettings, scale: &Scale) -> Red {
        Red { kmax: settings.kmin(scale).0 as f64, ..Red::ramp(settings, scale) }
    }

    fn probability(&self, queue: f64) -> f64 {
        match queue {
            _ if queue <= self.kmin => 0.0,
            _ if queue > self.kmax => 1.0,
            _ => self.pmax * (queue - self.kmin) / (self.kmax - self.kmin),
        }
    }
}

impl Detector for Red {
    fn granted(&mut self, net: &mut Net, link: LinkId, packet: PacketId) -> bool {
        let queue = net.channel(link, net.packets[packet].out_vl).queued;
        let probability = if queue == 0 { 0.0 } else { self.probability(at_host_rate(net, link, queue)) };
        probability > 0.0 && net.rng.random_bool(probability)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ramp_rises_to_pmax_and_then_jumps() {
        let (settings, scale) = (EcnSettings::default(), Scale { buffer: 1_000_000, ..Scale::default() });
        let at = |red: Red| [4e5, 1e6, 1.6e6, 1.7e6].map(|queue| red.probability(queue));
        assert_eq!(at(Red::ramp(&settings, &scale)), [0.0, 0.1, 0.2, 1.0]);
        assert_eq!(at(Red::step(&settings, &scale)), [0.0, 1.0, 1.0, 1.0]);
    }
}
