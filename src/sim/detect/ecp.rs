//! Enhanced Congestion Point, a reconstruction.
//!
//! The packet at the head of an input queue is flagged when the queues for its output are over a
//! threshold and the arbiter rejects its request.
//! An output that flow control holds back runs no arbitration,
//! so it rejects nothing: that is what spares the victims in the branches of a tree.

use serde::{Deserialize, Serialize};

use super::red::at_host_rate;
use crate::sim::net::Net;

use crate::sim::slots::{Counters, Detector};
use crate::sim::table::{LinkId, PacketId, Table};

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

pub(in crate::sim) struct Ecp {
    threshold: f64,
    reevaluate: bool,
    flagged: Table<PacketId, bool>,
    cancelled: u64,
}

impl Ecp {
    pub fn new(net: &Net) -> Ecp {
        let settings = &net.model.settings;
        Ecp {
            // A step at the foot of RED's ramp would mark every brief collision of two flows.
            threshold: settings.ecn.kmin.map_or(2 * settings.ecn.kmin(&net.model.scale).0, |kmin| kmin.0)
                as f64,
            reevaluate: settings.ecp.reevaluate,
            flagged: Table::default(),
            cancelled: 0,
        }
    }

    fn is_contended(&self, net: &Net, link: LinkId, packet: PacketId) -> bool {
        let packet = &net.packets[packet];
        at_host_rate(net, link, net.channel(link, packet.out_vl).queued) > self.threshold
            && !net.starved_since(link, packet.out_vl, packet.arrived)
    }
}

impl Detector for Ecp {
    fn granted(&mut self, _: &mut Net, _: LinkId, packet: PacketId) -> bool {
        std::mem::take(self.flagged.entry(packet))
    }

    fn rejected(&mut self, net: &Net, link: LinkId, id: PacketId) -> bool {
        self.is_contended(net, link, id) && !std::mem::replace(self.flagged.entry(id), true)
    }

    fn rerouted(&mut self, net: &Net, link: LinkId, packet: PacketId) {
        if self.reevaluate && !self.is_contended(net, link, packet) {
            self.flagged[packet] = false;
            self.cancelled += 1;
        }
    }

    fn report(&self, counters: &mut Counters) {
        counters.insert("ecp.cancelled".into(), self.cancelled as f64);
    }
}
