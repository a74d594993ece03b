//! ECN marking by the length of the output's queue: RED's ramp, or a plain threshold.

use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::fabric::Gbps;
use crate::sim::Bytes;
use crate::sim::limits::within;
use crate::sim::slots::{Detector, Mechanism, Needs, Offer, Output, Rng, Role, Scale, Setup, Slots};
use crate::sim::table::PacketId;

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

impl Mechanism for EcnSettings {
    fn offers(&self) -> Vec<Offer> {
        ["red", "threshold"]
            .map(|name| Role::Detector.offer(name, Needs { cc: Some("dcqcn"), ..Needs::default() }))
            .into()
    }

    fn install<'a>(&'a self, name: &str, setup: Setup<'a>, _: &mut Rng, slots: &mut Slots<'a>) {
        let shape = if name == "red" { Red::ramp } else { Red::step };
        slots.detector = Some(Box::new(shape(self, &setup.scale)));
    }
}

pub(super) fn default_kmin(scale: &Scale) -> Bytes {
    Bytes(u64::from(scale.buffer) * 2 / 5)
}

impl EcnSettings {
    pub(in crate::sim) fn kmin(&self, scale: &Scale) -> Bytes {
        self.kmin.unwrap_or(default_kmin(scale))
    }

    pub(in crate::sim) fn kmax(&self, scale: &Scale) -> Bytes {
        self.kmax.unwrap_or(Bytes(4 * self.kmin(scale).0))
    }

    pub(in crate::sim) fn check_on(&self, scale: &Scale) -> Result<()> {
        within("ecn.kmax", self.kmax, self.kmin(scale)..=Bytes::LIMIT)?;
        within("ecn.pmax", self.pmax, 0.0..=1.0)
    }
}

struct Red {
    host_rate: Gbps,
    kmin: f64,
    kmax: f64,
    pmax: f64,
}

impl Red {
    fn ramp(settings: &EcnSettings, scale: &Scale) -> Red {
        Red {
            host_rate: scale.rate,
            kmin: settings.kmin(scale).0 as f64,
            kmax: settings.kmax(scale).0 as f64,
            pmax: settings.pmax,
        }
    }

    fn step(settings: &EcnSettings, scale: &Scale) -> Red {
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
    fn on_grant(&mut self, _: PacketId, _: u16, output: &Output, rng: &mut Rng) -> bool {
        let probability = self.probability(output.queued_at(self.host_rate));
        probability > 0.0 && rng.random_bool(probability)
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
