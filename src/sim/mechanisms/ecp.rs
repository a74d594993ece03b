//! Enhanced Congestion Point, a reconstruction.
//!
//! The packet at the head of an input queue is flagged when the queues for its output are over a
//! threshold and the arbiter rejects its request.
//! An output that flow control holds back runs no arbitration,
//! so it rejects nothing: that is what spares the victims in the branches of a tree.

use serde::{Deserialize, Serialize};

use super::red::default_kmin;
use crate::fabric::Gbps;
use crate::sim::slots::{Counters, Detector, Mechanism, Needs, Offer, Output, Rng, Role, Setup, Slots};
use crate::sim::table::{PacketId, Table};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct EcpSettings {
    /// Cancel the flag of a packet that adaptive routing then moves to an output with no congestion.
    pub reevaluate: bool,
}

impl Default for EcpSettings {
    fn default() -> EcpSettings {
        EcpSettings { reevaluate: true }
    }
}

impl Mechanism for EcpSettings {
    fn offers(&self) -> Vec<Offer> {
        vec![Role::Detector.offer("ecp", Needs { cc: Some("dcqcn"), ..Needs::default() })]
    }

    fn install<'a>(&'a self, _: &str, setup: Setup<'a>, _: &mut Rng, slots: &mut Slots<'a>) {
        slots.detector = Some(Box::new(Ecp {
            // A step at the foot of RED's ramp would mark every brief collision of two flows.
            threshold: setup.kmin.map_or(2 * default_kmin(&setup.scale).0, |kmin| kmin.0) as f64,
            host_rate: setup.scale.rate,
            reevaluate: self.reevaluate,
            flagged: Table::default(),
            cancelled: 0,
        }));
    }
}

struct Ecp {
    /// For a port at the hosts' rate.
    threshold: f64,
    host_rate: Gbps,
    reevaluate: bool,
    flagged: Table<PacketId, bool>,
    cancelled: u64,
}

impl Ecp {
    fn is_contended(&self, output: &Output) -> bool {
        output.queued_at(self.host_rate) > self.threshold && !output.was_starved
    }
}

impl Detector for Ecp {
    fn on_grant(&mut self, packet: PacketId, _: u16, _: &Output, _: &mut Rng) -> bool {
        std::mem::take(self.flagged.entry(packet))
    }

    fn on_reject(&mut self, packet: PacketId, output: &Output) -> bool {
        self.is_contended(output) && !std::mem::replace(self.flagged.entry(packet), true)
    }

    fn on_reroute(&mut self, packet: PacketId, output: &Output) {
        if self.reevaluate && !self.is_contended(output) {
            self.flagged[packet] = false;
            self.cancelled += 1;
        }
    }

    fn report(&self, counters: &mut Counters) {
        counters.insert("ecp.cancelled".into(), self.cancelled as f64);
    }
}
