//! An adapter: a queue per flow, served in turn a packet at a time, and the receiving side.
//!
//! A flow exists only while it has messages, packets on their way or state worth keeping, so
//! nothing is held per pair of hosts.

use rand::RngExt;

use super::Kernel;
use super::switch::Offer;
use crate::fabric::Lid;
use crate::routing::Vl;
use crate::sim::network::{Event, Flow, Sending};
use crate::sim::packet::{Lane, Packet, PacketKind, Payload, blocks};
use crate::sim::settings::Paths;
use crate::sim::table::{FlowId, LinkId, MessageId, PacketId};
use crate::sim::{Bytes, Message, Picos, Rank};

impl Kernel<'_> {
    /// Appends a message that is due to its flow.
    pub fn accept(&mut self, id: MessageId) {
        let Message { source, destination, class, .. } = self.net.messages[id].message;
        let net = &mut self.net;
        let flow_id = match self.flow_ids.get(source, destination, class) {
            Some(known) => known,
            None => {
                let (own_sl, per_node) = (self.classes[usize::from(class)].sl, net.model.terminals.per_node);
                let flow = net.flows.insert(Flow {
                    not_before: Picos::ZERO,
                    closed: false,
                    lane: Lane::ROUTED,
                    source,
                    destination,
                    class,
                    dlid: Lid::NONE,
                    sl: own_sl.unwrap_or_default(),
                    own_sl: own_sl.is_some(),
                    alive: 0,
                    first: MessageId::NONE,
                    last: MessageId::NONE,
                    next: FlowId::NONE,
                    wake_at: Picos::NEVER,
                    sent: 0,
                    expected: 0,
                    again: 0,
                    routed_vl: Vl(0),
                    in_turn: false,
                    local: per_node > 1 && source.0 / per_node == destination.0 / per_node,
                    gathering: false,
                });
                self.flow_ids.insert(source, destination, class, flow);
                self.open(flow);
                flow
            }
        };
        let flow = &mut self.net.flows[flow_id];
        match flow.first {
            MessageId::NONE => flow.first = id,
            _ => self.net.messages[flow.last].next = id,
        }
        flow.last = id;
        self.place(flow_id);
    }

    fn open(&mut self, id: FlowId) {
        self.address(id);
        self.open_rate_control(id);
        self.open_connection(id);
        if let Some(transport) = &mut self.slots.transport {
            transport.on_open(id);
        }
    }

    /// Picks one of the destination's LIDs, and with it the SL.
    pub(super) fn address(&mut self, id: FlowId) {
        let net = &mut self.net;
        let (model, flow) = (net.model, &mut net.flows[id]);
        let paths = 1u16 << model.fabric.lmc();
        let path = match model.settings.adapter.paths {
            _ if paths == 1 => 0,
            Paths::First => 0,
            Paths::Flow => {
                let pair = (u64::from(flow.class) << 48
                    | u64::from(flow.source.0) << 24
                    | u64::from(flow.destination.0))
                    ^ self.salt;
                let mixed = pair.wrapping_mul(0x9E37_79B9_7F4A_7C15);
                ((mixed ^ mixed >> 32).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 48) as u16 % paths
            }
            Paths::Message | Paths::Packet => self.rng.random_range(0..paths),
        };
        flow.dlid = Lid(model.lid(flow.destination).0 + path);
        if !flow.own_sl {
            flow.sl = model.path_sl(flow.source, flow.dlid);
        }
        flow.routed_vl = model.first_vl(flow.source, flow.sl);
    }

    pub fn wake_flow(&mut self, id: FlowId) {
        if self.net.flows[id].wake_at == self.net.now {
            self.net.flows[id].wake_at = Picos::NEVER;
            self.place(id);
        }
    }

    /// Queues a flow in its VL's round robin, sets a timer for it, or removes it if it has nothing left to
    /// do.
    pub(super) fn place(&mut self, id: FlowId) {
        let net = &mut self.net;
        if net.flows[id].in_turn {
            return;
        }
        if !net.flows[id].has_data() {
            return self.retire(id);
        }
        let flow = &mut net.flows[id];
        if !flow.local && !flow.gathering {
            if let Some(transport) = &self.slots.transport {
                flow.lane = transport.lane_at_source(id, net.messages[flow.first].message.bytes);
            }
            if let Some(admission) = &self.slots.admission {
                flow.lane = admission.lane_at_source(net.model.host_index(flow.source), flow.dlid, net.now);
            }
        }
        let (link, allowed_at) = (net.model.wiring.uplink(flow.source), flow.allowed_at());
        if allowed_at > net.now.max(net.links[link].busy_until) {
            return self.wake_flow_at(id, allowed_at);
        }
        let (sl, vl) = (flow.sl, net.model.lanes.vl(flow.routed_vl, flow.lane));
        if !net.model.serves(vl) {
            return net.fail(net.model.unserved(link, sl, vl));
        }
        (flow.in_turn, flow.next) = (true, FlowId::NONE);
        let channel = net.channel_id(link, vl);
        let channel = &mut net.channels[channel];
        match channel.first_flow {
            FlowId::NONE => channel.first_flow = id,
            _ => net.flows[channel.last_flow].next = id,
        }
        channel.last_flow = id;
        net.links[link].waiting |= 1 << vl.0;
        net.wake(link, net.now);
    }

    fn wake_flow_at(&mut self, id: FlowId, time: Picos) {
        if time < self.net.flows[id].wake_at {
            self.net.flows[id].wake_at = time;
            self.net.wheel.push(time, Event::Flow(id));
        }
    }

    #[inline]
    fn retire(&mut self, id: FlowId) {
        let flow = &self.net.flows[id];
        if flow.alive > 0 {
            return;
        }
        let rests_at = self.rests_at(id);
        if rests_at.max(flow.not_before) > self.net.now {
            return self.wake_flow_at(id, rests_at.max(flow.not_before));
        }
        self.flow_ids.remove(flow.source, flow.destination, flow.class);
        self.net.flows[id].wake_at = Picos::NEVER;
        self.net.flows.remove(id);
    }

    /// The next flow in the round robin. Flows that were throttled while they waited are taken out first.
    pub fn offer_flow(&mut self, link: LinkId, vl: Vl) -> Offer {
        loop {
            let net = &self.net;
            let channel = net.channel(link, vl);
            let id = channel.first_flow;
            if id == FlowId::NONE {
                return Offer::Nothing;
            }
            let flow = &net.flows[id];
            if flow.allowed_at() <= net.now && net.model.lanes.vl(flow.routed_vl, flow.lane) == vl {
                let blocks = blocks(if flow.again != 0 { flow.again } else { self.next_packet(flow).1 });
                return if channel.credits < blocks.into() {
                    Offer::NoRoom
                } else {
                    Offer::Flow { flow: id, blocks }
                };
            }
            self.leave_turn(link, vl);
            self.place(id);
        }
    }

    /// The payload and the size of a flow's next packet.
    #[inline]
    fn next_packet(&self, flow: &Flow) -> (u64, u16) {
        let terminals = &self.net.model.terminals;
        let payload = self.net.messages[flow.first].unsent.min(terminals.mtu.0);
        (payload, (payload + terminals.header.0) as u16)
    }

    #[inline]
    fn leave_turn(&mut self, link: LinkId, vl: Vl) {
        let net = &mut self.net;
        let channel = net.channel_id(link, vl);
        let channel = &mut net.channels[channel];
        let flow = &mut net.flows[channel.first_flow];
        (flow.in_turn, channel.first_flow) = (false, flow.next);
        if !channel.is_wanted() {
            net.links[link].waiting &= !(1 << vl.0);
        }
    }

    /// Sends the next packet of the flow whose turn it is.
    pub fn inject(&mut self, link: LinkId, vl: Vl, flow_id: FlowId) {
        self.leave_turn(link, vl);
        if self.net.flows[flow_id].again != 0 {
            return self.inject_again(link, vl, flow_id);
        }
        let (payload, bytes) = self.next_packet(&self.net.flows[flow_id]);
        let Flow { first: message, sent, .. } = self.net.flows[flow_id];
        let id: PacketId = self.make_packet((flow_id, sent), message, bytes, vl);
        self.keep_for_resending(flow_id, message, bytes);
        let net = &mut self.net;
        let flow = &mut net.flows[flow_id];
        flow.sent = sent.wrapping_add(1);
        self.records.iter_mut().for_each(|records| records.start(message, net.now));
        let sending = &mut net.messages[message];
        sending.unsent -= payload;
        let (rest, is_last, stream, local) =
            (Bytes(sending.unsent), sending.unsent == 0, sending.stream, flow.local);
        if is_last {
            flow.first = sending.next;
            if stream == Sending::POSTED {
                net.wheel.push(net.now + net.links[link].pace.time(bytes), Event::Sent(message));
            }
        }
        net.transmit(link, id);
        match &self.model.nodes {
            None => self.sent_into_fabric(id, rest),
            Some(nodes) if !local => self.add_piece(nodes, id, rest),
            Some(_) => {}
        }
        match self.model.settings.adapter.paths {
            Paths::Packet => self.address(flow_id),
            Paths::Message if is_last => self.address(flow_id),
            _ => {}
        }
        self.place(flow_id);
        if is_last && stream != Sending::POSTED {
            self.stream_sent(stream);
        }
    }

    /// The packet of a flow with this sequence number.
    #[inline]
    pub(super) fn make_packet(
        &mut self,
        (flow, sequence): (FlowId, u32),
        message: MessageId,
        bytes: u16,
        out_vl: Vl,
    ) -> PacketId {
        let net = &mut self.net;
        let Flow { dlid, sl, lane, .. } = net.flows[flow];
        net.flows[flow].alive += 1;
        net.counts.injected += 1;
        let blank = Packet::new(PacketKind::Data, net.model.wiring.nowhere, net.now);
        net.packets.insert(Packet { flow, message, sequence, dlid, bytes, sl, lane, out_vl, ..blank })
    }

    /// Tells the mechanisms of a new fabric packet, after which `rest` of its message is left.
    #[inline]
    pub fn sent_into_fabric(&mut self, id: PacketId, rest: Bytes) {
        self.pace(id);
        self.tell_transport(id, rest);
    }

    /// Tells the mechanisms that a data packet has reached its destination's adapter.
    #[inline]
    pub fn received_from_fabric(&mut self, id: PacketId, completes: bool) {
        if let Some(score) = &mut self.score {
            score.delivered(&self.net, id);
        }
        self.send_feedback(id);
        let model = self.model;
        if completes && (model.settings.adapter.acknowledge || model.selection.cc.needs.acknowledgements) {
            self.net.send_answer(Payload::Ack, self.net.packets[id].flow);
        }
    }

    /// The last bit of a packet has reached a rank.
    pub fn receive(&mut self, rank: Rank, id: PacketId) {
        let net = &mut self.net;
        let Packet { kind, flow, dlid, .. } = net.packets[id];
        if kind != PacketKind::Notification
            && dlid.0.wrapping_sub(net.model.lid(rank).0) >> net.model.fabric.lmc() != 0
        {
            let name = net.model.rank_label(rank);
            return net.fail(format!("the tables deliver LID {dlid} to {name}, which does not hold it"));
        }
        if kind != PacketKind::Data {
            return self.receive_control(id);
        }
        net.release(id, net.now);
        if self.connections.is_some() && !self.accept_in_order(id) {
            return;
        }
        let completed = self.deliver(id);
        self.net.discard(id);
        if self.net.flows[flow].first == MessageId::NONE {
            self.place(flow);
        }
        if let Some(message) = completed {
            self.complete(message);
        }
    }

    /// A control packet has reached an adapter.
    pub fn receive_control(&mut self, id: PacketId) {
        let net = &mut self.net;
        let kind = net.packets[id].kind;
        if kind == PacketKind::Notification {
            return self.take_notification(id);
        }
        net.release(id, net.now);
        match net.payloads[id] {
            Payload::Feedback { .. } => self.take_feedback(id),
            Payload::SequenceError { expected } => {
                self.take_sequence_error(self.net.packets[id].flow, Some(expected))
            }
            _ => self.take_signal(id),
        }
        let flow = self.net.discard(id);
        self.place(flow);
    }

    /// Returns the message that the packet completes.
    fn deliver(&mut self, id: PacketId) -> Option<MessageId> {
        let net = &mut self.net;
        let packet = net.packets[id];
        let flow = &mut net.flows[packet.flow];
        if (packet.sequence.wrapping_sub(flow.expected) as i32) < 0 {
            net.counts.out_of_order += 1;
        } else {
            flow.expected = packet.sequence.wrapping_add(1);
        }
        net.counts.delivered += 1;
        let terminals = &net.model.terminals;
        let payload = u64::from(packet.bytes) - terminals.header.0;
        let sending = &mut net.messages[packet.message];
        sending.undelivered -= payload;
        let (completes, message) = (sending.undelivered == 0, &sending.message);
        self.meter.packet(message, &packet, net.now, net.measuring);
        if completes {
            let before = Bytes(terminals.wire_bytes(message.bytes).0 - u64::from(packet.bytes));
            let slowest = net.model.wiring.paces[usize::from(packet.slowness)].rate();
            self.meter.message(message, net.now, Picos(packet.transit.into()) + before.time_at(slowest));
        }
        if self.model.nodes.is_none() {
            self.received_from_fabric(id, completes);
        }
        completes.then_some(packet.message)
    }
}
