//! What is dropped, reserved and sent again.

use super::Counters;
use crate::fabric::Gbps;
use crate::sim::packet::Lane;
use crate::sim::table::{FlowId, PacketId};
use crate::sim::{Bytes, Picos};

/// A data packet.
#[derive(Clone, Copy)]
pub(in crate::sim) struct Data {
    pub id: PacketId,
    pub flow: FlowId,
    pub sequence: u32,
    pub bytes: u16,
    /// The size of its whole message.
    pub message: Bytes,
    /// When it would have got this far in an empty fabric.
    pub due: Picos,
}

/// The host for which a packet is bound.
#[derive(Clone, Copy)]
pub(in crate::sim) struct Destination {
    /// Its place in the host order.
    pub host: usize,
    pub rate: Gbps,
    /// What the packet's way so far takes in an empty fabric.
    pub transit: Picos,
}

/// What a source does, once the call that asks for it has returned.
pub(in crate::sim) enum Action {
    /// Asks the scheduler of a packet's destination for a time to send so many bytes, from that packet on.
    Request {
        first: PacketId,
        bytes: u64,
    },
    /// Sends a dropped packet again on the routing's lanes. Until then its flow sends nothing new.
    Resend {
        packet: PacketId,
        at: Picos,
    },
    HoldUntil(FlowId, Picos),
    Stop(FlowId),
    Resume(FlowId),
    /// Moves the flow's next packet to the routing's lanes.
    StopSpeculating(FlowId),
}

pub(in crate::sim) trait Transport {
    fn on_open(&mut self, flow: FlowId);

    /// The lane of a flow's next packet, which belongs to a message of this size.
    fn lane_at_source(&self, flow: FlowId, message: Bytes) -> Lane;

    /// A packet leaves its source for the first time, with `rest` of its message yet to follow.
    fn on_send(&mut self, packet: &Data, rest: Bytes, now: Picos, actions: &mut Vec<Action>);

    /// When a switch drops a speculative packet that still waits, if it does.
    fn deadline(&self, packet: &Data) -> Option<Picos>;

    /// The longest that a switch leaves a queue of speculative packets unchecked.
    fn timeout(&self) -> Picos;

    /// A speculative packet finds `queued` bytes waiting for its destination's cable. A time drops
    /// the packet, and is granted for sending it again.
    fn on_last_hop(&mut self, packet: &Data, to: Destination, queued: u64, now: Picos) -> Option<Picos>;

    /// Whether the last switch answers requests, in the place of the destination.
    fn schedules_in_switch(&self) -> bool;

    /// Returns the time that is granted.
    fn on_request(&mut self, bytes: u64, to: Destination, now: Picos) -> Picos;

    fn on_grant(&mut self, flow: FlowId, first: u32, at: Picos, actions: &mut Vec<Action>);

    fn on_nack(&mut self, packet: &Data, granted: Option<Picos>, now: Picos, actions: &mut Vec<Action>);

    fn on_resend(&mut self);

    fn report(&self, counters: &mut Counters);
}
