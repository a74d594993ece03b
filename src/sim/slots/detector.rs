//! Which data packets carry a congestion mark.

use super::{Counters, Rng};
use crate::fabric::{Gbps, Port};
use crate::sim::table::{ChannelId, PacketId};

/// One VL of a switch's output, as a packet that requests it finds it.
pub(in crate::sim) struct Output {
    pub channel: ChannelId,
    pub port: Port,
    pub rate: Gbps,
    pub faces_host: bool,
    /// The bytes in the switch that are bound for it.
    pub queued: u32,
    /// Whether it has a queue, and has lacked credits since the packet arrived.
    pub was_starved: bool,
}

impl Output {
    /// How long the queue would be for a port of this rate, with the same delay.
    #[inline]
    pub fn queued_at(&self, rate: Gbps) -> f64 {
        f64::from(self.queued) * rate.0 / self.rate.0
    }
}

pub(in crate::sim) trait Detector {
    /// Whether to mark a packet of so many blocks that now leaves by `output`.
    fn on_grant(&mut self, packet: PacketId, blocks: u16, output: &Output, rng: &mut Rng) -> bool;

    /// `output` went to another packet, and this one is next. True asks to route it again.
    fn on_reject(&mut self, _packet: PacketId, _output: &Output) -> bool {
        false
    }

    /// The packet that was just rejected now requests this output.
    fn on_reroute(&mut self, _packet: PacketId, _output: &Output) {}

    fn report(&self, _counters: &mut Counters) {}
}
