//! Rate control at the source. Each file holds a law, free of the simulator so that it can be
//! tested by hand, and the slot that feeds it.

pub(super) mod dcqcn;
pub(super) mod hpcc;
pub(super) mod ib;
pub(super) mod recc;
#[cfg(test)]
mod tests;
pub(super) mod timely;

use super::net::Net;
use super::table::{FlowId, PacketId};
use super::{Bytes, Picos};
use crate::fabric::Gbps;

/// No law goes below this share of the line rate, or a flow would never hear that it may speed up.
const FLOOR: f64 = 0.001;

/// The rate of the cable of a flow's adapter, in Gb/s.
fn line_rate(net: &Net, flow: FlowId) -> f64 {
    net.model.line_rate(net.flows[flow].source).0
}

/// Holds the flow of a packet that has just left to `rate`.
#[inline]
fn pace(net: &mut Net, packet: PacketId, rate: f64) {
    let packet = &net.packets[packet];
    net.flows[packet.flow].not_before = net.now + Bytes(packet.bytes.into()).time_at(Gbps(rate));
}

/// The round trip by which windows are sized: the fabric's longest, but so long that one waiting
/// packet does not look like congestion.
fn base_rtt(net: &Net) -> Picos {
    net.model.scale.round_trip.max(net.model.scale.packet_time * 32)
}

/// The bytes of a flow that are not acknowledged yet.
#[derive(Clone, Copy, Debug, Default)]
struct InFlight(u64);

impl InFlight {
    #[inline]
    fn add(&mut self, net: &mut Net, data: PacketId, window: f64) {
        let packet = &net.packets[data];
        self.0 += u64::from(packet.bytes);
        net.flows[packet.flow].closed = self.0 as f64 >= window;
    }

    #[inline]
    fn acknowledge(&mut self, net: &mut Net, ack: PacketId, window: f64) {
        let packet = &net.packets[ack];
        self.0 -= u64::from(packet.sequence);
        net.flows[packet.flow].closed = self.0 > 0 && self.0 as f64 >= window;
    }
}

#[cfg(test)]
fn assert_close(found: f64, expected: f64) {
    assert!((found - expected).abs() <= 1e-9 * expected.abs(), "{found} is not {expected}");
}
