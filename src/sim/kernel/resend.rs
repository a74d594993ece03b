//! Sends packets again that were lost, or that came out of order.
//!
//! A reliable connection takes packets only in order. It answers the first that is not with a NAK, and its
//! source then goes back to the missing packet and sends all from there (go-back-N). If nothing follows the
//! gap, or the NAK is lost, a time-out does the same. An adapter that takes any order resends only what was lost.

use std::collections::VecDeque;

use super::Kernel;
use crate::routing::Vl;
use crate::sim::network::{Event, Flow};
use crate::sim::packet::{Packet, PacketKind, Payload};
use crate::sim::settings::Paths;
use crate::sim::slots::Counters;
use crate::sim::table::{FlowId, LinkId, MessageId, PacketId, Table};

#[derive(Default)]
pub(super) struct Connections {
    by_flow: Table<FlowId, Connection>,
    resent: u64,
    naks: u64,
    timeouts: u64,
}

#[derive(Default)]
struct Connection {
    /// The message and the size of each packet that the source may have to send again.
    kept: VecDeque<(MessageId, u16)>,
    /// The sequence numbers of the first of those, and of the next to go again.
    first: u32,
    next: u32,
    /// The destination stays silent until the packet that it has asked for is there.
    has_asked: bool,
    naks_on_their_way: u32,
    /// While the timer runs: the packet that the destination waited for when it was set.
    timed: Option<u32>,
}

impl Connection {
    fn packet(&self, sequence: u32) -> Option<(MessageId, u16)> {
        self.kept.get(sequence.wrapping_sub(self.first) as usize).copied()
    }

    fn go_to(&mut self, sequence: u32, flow: &mut Flow) {
        (self.next, flow.again) = (sequence, self.packet(sequence).map_or(0, |packet| packet.1));
    }
}

impl Connections {
    pub fn report(&self, counters: &mut Counters) {
        let counts = [("resent", self.resent), ("naks", self.naks), ("timeouts", self.timeouts)];
        counters.extend(counts.map(|(name, count)| (format!("adapter.{name}"), count as f64)));
    }
}

impl Kernel<'_> {
    #[inline]
    pub(super) fn open_connection(&mut self, flow: FlowId) {
        self.connections.iter_mut().for_each(|all| *all.by_flow.entry(flow) = Connection::default());
    }

    #[inline]
    pub(super) fn keep_for_resending(&mut self, flow: FlowId, message: MessageId, bytes: u16) {
        self.connections.iter_mut().for_each(|all| all.by_flow[flow].kept.push_back((message, bytes)));
    }

    /// Sends the next packet of a flow that has gone back. Its message may be complete and gone, but the
    /// destination then discards it unread.
    #[cold]
    pub(super) fn inject_again(&mut self, link: LinkId, vl: Vl, flow: FlowId) {
        let Some(all) = &mut self.connections else { return };
        let own: &mut Connection = &mut all.by_flow[flow];
        let (sequence, Some((message, bytes))) = (own.next, own.packet(own.next)) else { return };
        own.go_to(sequence.wrapping_add(1), &mut self.net.flows[flow]);
        all.resent += 1;
        let id: PacketId = self.make_packet((flow, sequence), message, bytes, vl);
        self.net.transmit(link, id);
        self.pace(id);
        if self.model.settings.adapter.paths == Paths::Packet {
            self.address(flow);
        }
        self.place(flow);
    }

    /// False if the packet was not the next of its flow, and is gone.
    pub(super) fn accept_in_order(&mut self, id: PacketId) -> bool {
        let Some(all) = &mut self.connections else { return true };
        let Packet { flow, sequence, .. } = self.net.packets[id];
        let (own, Flow { expected, again, .. }) = (&mut all.by_flow[flow], self.net.flows[flow]);
        if sequence == expected {
            own.has_asked = false;
            if own.naks_on_their_way == 0 && again == 0 {
                own.kept.drain(..=expected.wrapping_sub(own.first) as usize);
                own.first = expected.wrapping_add(1);
            }
            return true;
        }
        if (sequence.wrapping_sub(expected) as i32) > 0 && !std::mem::replace(&mut own.has_asked, true) {
            own.naks_on_their_way += 1;
            all.naks += 1;
            self.net.send_answer(Payload::SequenceError { expected }, flow);
        }
        self.send_feedback(id);
        self.forget(id);
        false
    }

    /// `None` for a NAK that was lost.
    pub(super) fn take_sequence_error(&mut self, flow: FlowId, expected: Option<u32>) {
        for own in self.connections.iter_mut().map(|all| &mut all.by_flow[flow]) {
            own.naks_on_their_way -= 1;
            expected.into_iter().for_each(|expected| own.go_to(expected, &mut self.net.flows[flow]));
        }
    }

    /// Ends the life of a connection's data packet that was not delivered.
    fn forget(&mut self, id: PacketId) {
        self.net.counts.dropped += 1;
        let flow: FlowId = self.net.discard(id);
        self.set_timer(flow);
        self.place(flow);
    }

    fn set_timer(&mut self, id: FlowId) {
        let (Some(all), net) = (&mut self.connections, &mut self.net) else { return };
        let (own, flow) = (&mut all.by_flow[id], &mut net.flows[id]);
        if own.timed.is_none() && flow.expected != flow.sent {
            own.timed = Some(flow.expected);
            // The flow must outlive its timer.
            flow.alive += 1;
            net.schedule(net.now + net.model.settings.adapter.timeout, Event::Timeout(id));
        }
    }

    pub(super) fn time_out(&mut self, id: FlowId) {
        let Some(all) = &mut self.connections else { return };
        let (own, flow) = (&mut all.by_flow[id], &mut self.net.flows[id]);
        flow.alive -= 1;
        if own.timed.take() == Some(flow.expected) {
            all.timeouts += 1;
            own.go_to(flow.expected, flow);
        }
        self.set_timer(id);
        self.place(id);
    }

    /// A packet has met a failed cable, or a switch without a route.
    #[cold]
    pub(super) fn lose_in_failure(&mut self, id: PacketId) {
        let net = &mut self.net;
        net.release(id, net.now);
        let Packet { kind, flow, bytes, time, .. } = net.packets[id];
        if kind != PacketKind::Data {
            match net.payloads[id] {
                Payload::Feedback { bytes, .. } => self.reopen_window(flow, bytes),
                Payload::SequenceError { .. } => self.take_sequence_error(flow, None),
                _ => {}
            }
            self.net.discard(id);
            return self.place(flow);
        }
        self.count_loss(id);
        if self.connections.is_some() {
            self.reopen_window(flow, bytes);
            return self.forget(id);
        }
        let (net, timeout) = (&mut self.net, self.model.settings.adapter.timeout);
        net.packets[id].kind = PacketKind::Absent;
        net.counts.dropped += 1;
        net.schedule(net.now + timeout, Event::Resend(id));
        // A source whose resent packet is lost too sends nothing new until it has tried again.
        if net.now - time >= timeout {
            net.flows[flow].not_before = net.now + timeout;
        }
    }
}
