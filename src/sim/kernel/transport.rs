//! Calls the transport slot, and drops, reserves and resends as it decides.

use super::Kernel;
use crate::sim::network::{Event, Net};
use crate::sim::packet::{Lane, Packet, PacketKind, Payload};
use crate::sim::slots::{Action, Data, Destination};
use crate::sim::table::{ChannelId, LinkId, PacketId};
use crate::sim::{Bytes, Picos};

#[inline]
fn data(net: &Net, id: PacketId) -> Data {
    let Packet { flow, sequence, bytes, message, time, transit, .. } = net.packets[id];
    Data {
        id,
        flow,
        sequence,
        bytes,
        message: net.messages[message].message.bytes,
        due: time + Picos(transit.into()),
    }
}

#[inline]
fn destination(net: &Net, id: PacketId) -> Destination {
    let Packet { flow, transit, .. } = net.packets[id];
    let rank = net.flows[flow].destination;
    Destination {
        host: net.model.host_index(rank),
        rate: net.model.line_rate(rank),
        transit: Picos(transit.into()),
    }
}

/// Drops a packet in a switch. Its record lives on as the copy that its source has kept.
fn drop_packet(net: &mut Net, id: PacketId, granted: Option<Picos>) {
    net.release(id, net.now);
    net.packets[id].kind = PacketKind::Absent;
    net.counts.dropped += 1;
    let nack = net.answer(Payload::Nack { packet: id, granted }, net.packets[id].flow);
    net.send_from_switch(net.packets[id].input, nack);
}

impl Kernel<'_> {
    /// A data packet leaves its source for the first time, with `rest` of its message yet to follow.
    #[inline]
    pub(super) fn tell_transport(&mut self, id: PacketId, rest: Bytes) {
        if let Some(slot) = &mut self.slots.transport {
            slot.on_send(&data(&self.net, id), rest, self.net.now, &mut self.actions);
            self.carry_out_actions();
        }
    }

    /// A packet in a switch is about to request `link`. True if it was taken out instead.
    #[inline]
    pub(super) fn intercepts(&mut self, link: LinkId, id: PacketId) -> bool {
        let (Some(slot), net) = (&mut self.slots.transport, &mut self.net) else { return false };
        let (Packet { kind, lane, flow, input, out_vl, .. }, is_last_hop) =
            (net.packets[id], net.links[link].faces_host());
        if kind == PacketKind::Transport
            && is_last_hop
            && slot.schedules_in_switch()
            && let Payload::Request { first, bytes } = net.payloads[id]
        {
            let at = slot.on_request(bytes, destination(net, id), net.now);
            let grant = net.answer(Payload::Grant { first, at }, flow);
            net.send_from_switch(input, grant);
            net.release(id, net.now);
            net.discard(id);
            return true;
        }
        if Some(lane) != self.model.selection.speculative_lane {
            return false;
        }
        if is_last_hop && slot.schedules_in_switch() {
            let queued = net.channels_of(link).map(|channel| u64::from(net.channels[channel].queued)).sum();
            if let Some(granted) = slot.on_last_hop(&data(net, id), destination(net, id), queued, net.now) {
                drop_packet(net, id, Some(granted));
                return true;
            }
        }
        let channel = net.channel_id(link, out_vl);
        if !self.is_expiring[channel]
            && let Some(deadline) = slot.deadline(&data(net, id))
        {
            self.is_expiring[channel] = true;
            net.schedule(deadline, Event::Expire(channel));
        }
        false
    }

    /// Drops the packets that have timed out at the heads of a channel's queues.
    pub(super) fn expire(&mut self, channel: ChannelId) {
        let (Some(slot), net) = (&self.slots.transport, &mut self.net) else { return };
        let link = net.link_and_vl(channel).0;
        let (mut before, mut head, mut next) =
            (PacketId::NONE, net.channels[channel].first, net.now + slot.timeout());
        while head != PacketId::NONE {
            let deadline = slot.deadline(&data(net, head)).unwrap_or(Picos::NEVER);
            if deadline <= net.now {
                net.dequeue(link, before, head);
                drop_packet(net, head, None);
                net.wake(link, net.now);
            } else {
                (before, next) = (head, next.min(deadline));
            }
            head = if before == PacketId::NONE {
                net.channels[channel].first
            } else {
                net.packets[before].next_head
            };
        }
        self.is_expiring[channel] = net.channels[channel].queued > 0;
        if self.is_expiring[channel] {
            net.schedule(next, Event::Expire(channel));
        }
    }

    /// One of the transport's own packets has reached a host.
    pub(super) fn take_signal(&mut self, id: PacketId) {
        let (Some(slot), net) = (&mut self.slots.transport, &mut self.net) else { return };
        let flow = net.packets[id].flow;
        match net.payloads[id] {
            Payload::Request { first, bytes } => {
                let at = slot.on_request(bytes, destination(net, id), net.now);
                net.send_answer(Payload::Grant { first, at }, flow);
            }
            Payload::Grant { first, at } => slot.on_grant(flow, first, at, &mut self.actions),
            Payload::Nack { packet, granted } => {
                slot.on_nack(&data(net, packet), granted, net.now, &mut self.actions)
            }
            _ => {}
        }
        self.carry_out_actions();
    }

    pub(super) fn resend(&mut self, id: PacketId) {
        let net = &mut self.net;
        let packet = &mut net.packets[id];
        (packet.kind, packet.lane) = (PacketKind::Data, Lane::ROUTED);
        let source = net.flows[packet.flow].source;
        net.send_from(source, id);
        net.counts.injected += 1;
        self.clear_telemetry(id);
        self.slots.transport.iter_mut().for_each(|slot| slot.on_resend());
    }

    fn carry_out_actions(&mut self) {
        let net = &mut self.net;
        for action in self.actions.drain(..) {
            match action {
                Action::Request { first, bytes } => {
                    let Packet { flow, dlid, sl, sequence, .. } = net.packets[first];
                    let request = net.control(Payload::Request { first: sequence, bytes }, flow, dlid, sl);
                    net.send_from(net.flows[flow].source, request);
                }
                Action::Resend { packet, at } => {
                    let flow = &mut net.flows[net.packets[packet].flow];
                    flow.not_before = flow.not_before.max(at);
                    net.schedule(at, Event::Resend(packet));
                }
                Action::HoldUntil(flow, time) => {
                    net.flows[flow].not_before = net.flows[flow].not_before.max(time)
                }
                Action::Stop(flow) => net.flows[flow].closed = true,
                Action::Resume(flow) => net.flows[flow].closed = false,
                Action::StopSpeculating(flow) => net.flows[flow].lane = Lane::ROUTED,
            }
        }
    }
}
