//! The state of a run, and the operations on it that devices and mechanisms share.

use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;

use super::adapter::{Flow, Sending};
use super::link::{Channel, End, Link};
use super::model::Model;
use super::packet::{BLOCK, Kind, Lane, Packet, blocks};
use super::results::Packets;
use super::settings::Queues;
use super::slots::{Buffer, FlowControl, Slot};
use super::table::{ChannelId, FlowId, Id, LinkId, MessageId, PacketId, Table};
use super::wheel::Wheel;
use super::{Picos, Rank};
use crate::error::Error;
use crate::fabric::{Lid, Port, SwitchId};
use crate::routing::{Sl, Vl};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Event {
    /// At a switch the packet's head has been routed; elsewhere its last bit is in.
    Arrive(PacketId, LinkId),
    /// Enough of a packet is in for it to leave by a faster link.
    Request(PacketId),
    Serve(LinkId),
    Room(Vl, LinkId, i32),
    Flow(FlowId),
    Due(MessageId),
    Sent(MessageId),
    /// The halves of the workload's token.
    Workload(u32, u32),
    Timer(Slot, u32, u32),
    Sample,
    WarmedUp,
    TimeUp,
    Stop,
}

/// An input buffer that is one queue: only its head requests an output.
#[derive(Clone, Copy)]
pub(super) struct Fifo {
    pub has_head: bool,
    /// The packets behind the head.
    pub first: PacketId,
    pub last: PacketId,
}

pub(super) struct Net<'a> {
    pub model: &'a Model<'a>,
    pub now: Picos,
    pub wheel: Wheel<Event>,
    pub links: Table<LinkId, Link>,
    pub channels: Table<ChannelId, Channel>,
    pub packets: Table<PacketId, Packet>,
    pub flows: Table<FlowId, Flow>,
    pub messages: Table<MessageId, Sending>,
    /// `None` with virtual output queues.
    pub fifos: Option<Table<ChannelId, Fifo>>,
    pub flow_control: Box<dyn FlowControl + 'a>,
    /// By link: its finished stalls, summed.
    pub stalled: Table<LinkId, Picos>,
    /// By channel: when it last waited for room.
    pub starved: Table<ChannelId, Picos>,
    pub rng: Pcg64Mcg,
    pub counts: Packets,
    pub hops: u64,
    /// The warm-up is over, and the drain has not begun.
    pub measuring: bool,
    pub fault: Option<Error>,
    vls: u32,
}

impl<'a> Net<'a> {
    pub fn new(model: &'a Model<'a>, flow_control: Box<dyn FlowControl + 'a>, seed: u64) -> Net<'a> {
        let links = model.wiring.links.clone();
        let channels = links.len() * usize::from(model.lanes.vls);
        let buffer = |channel| model.buffer(LinkId::new(channel / usize::from(model.lanes.vls)));
        let fifo = Fifo { has_head: false, first: PacketId::NONE, last: PacketId::NONE };
        Net {
            model,
            now: Picos::ZERO,
            wheel: Wheel::new(),
            channels: (0..channels).map(|channel| Channel::new(buffer(channel) / BLOCK)).collect(),
            packets: Table::default(),
            flows: Table::default(),
            messages: Table::default(),
            fifos: (model.settings.switch.queues == Queues::Fifo).then(|| Table::filled(channels, fifo)),
            flow_control,
            stalled: Table::filled(links.len(), Picos::ZERO),
            starved: Table::filled(channels, Picos::ZERO),
            // Apart from the workload, which is given the same seed.
            rng: Pcg64Mcg::seed_from_u64(!seed),
            counts: Packets::default(),
            hops: 0,
            measuring: false,
            fault: None,
            vls: model.lanes.vls.into(),
            links,
        }
    }

    #[inline]
    pub fn channel_id(&self, link: LinkId, vl: Vl) -> ChannelId {
        ChannelId(link.0 * self.vls + u32::from(vl.0))
    }

    pub fn link_and_vl(&self, channel: ChannelId) -> (LinkId, Vl) {
        (LinkId(channel.0 / self.vls), Vl((channel.0 % self.vls) as u8))
    }

    #[inline]
    pub fn channel(&self, link: LinkId, vl: Vl) -> &Channel {
        &self.channels[self.channel_id(link, vl)]
    }

    #[inline]
    pub fn channel_mut(&mut self, link: LinkId, vl: Vl) -> &mut Channel {
        let id = self.channel_id(link, vl);
        &mut self.channels[id]
    }

    pub fn channels_of(&self, link: LinkId) -> impl Iterator<Item = ChannelId> + use<> {
        (link.0 * self.vls..(link.0 + 1) * self.vls).map(ChannelId)
    }

    /// The VL on which a packet in `switch` would leave by `port`.
    #[inline]
    pub fn vl_towards(&self, switch: SwitchId, packet: &Packet, port: Port) -> Vl {
        let row = self.model.routing.sl2vl.row(switch, self.links[packet.input].far_port, port);
        self.model.lanes.vl(row.vl(packet.sl), packet.lane)
    }

    /// What a switch knows to be ahead of a new packet: its own queue and the buffer beyond.
    #[inline]
    pub fn backlog(&self, link: LinkId, vl: Vl) -> u32 {
        let channel = self.channel(link, vl);
        channel.queued + self.model.scale.buffer.saturating_sub(channel.room.max(0) as u32 * BLOCK)
    }

    /// Whether flow control has held a channel back at or after `time`.
    #[inline]
    pub fn starved_since(&self, link: LinkId, vl: Vl, time: Picos) -> bool {
        let id = self.channel_id(link, vl);
        self.starved[id] > time || self.channels[id].room < self.model.scale.packet_blocks
    }

    /// How long flow control has kept a link idle since time zero.
    pub fn stall_time(&self, link: LinkId) -> Picos {
        self.stalled[link] + self.now.since(self.links[link].stalled_since)
    }

    /// How long a link has been sending since time zero.
    pub fn busy_time(&self, link: LinkId) -> Picos {
        let link = &self.links[link];
        super::Bytes(link.sent_bytes).time_at(link.pace.rate()).since(link.busy_until.since(self.now))
    }

    /// The packets that request a channel, one virtual output queue after another.
    pub fn requests(&self, channel: ChannelId) -> impl Iterator<Item = PacketId> {
        self.heads(channel).flat_map(|head| self.chain(head))
    }

    pub fn heads(&self, channel: ChannelId) -> impl Iterator<Item = PacketId> {
        let some = |id| (id != PacketId::NONE).then_some(id);
        std::iter::successors(some(self.channels[channel].first), move |&id| some(self.packets[id].next_head))
    }

    /// The packets that cannot move before a channel does: its requests, and with FIFO inputs
    /// the packets behind them.
    pub fn waiting_for(&self, channel: ChannelId) -> impl Iterator<Item = PacketId> {
        self.requests(channel).flat_map(|id| {
            let packet = &self.packets[id];
            let fifo = self.fifos.as_ref().filter(|_| packet.crossing);
            let behind =
                fifo.map_or(PacketId::NONE, |fifos| fifos[self.channel_id(packet.input, packet.vl)].first);
            std::iter::once(id).chain(self.chain(behind))
        })
    }

    fn chain(&self, first: PacketId) -> impl Iterator<Item = PacketId> {
        let some = |id| (id != PacketId::NONE).then_some(id);
        std::iter::successors(some(first), move |&id| some(self.packets[id].next))
    }

    pub fn set_timer(&mut self, time: Picos, slot: Slot, token: (u32, u32)) {
        self.wheel.push(time.max(self.now), Event::Timer(slot, token.0, token.1));
    }

    /// Ends the run with an error.
    #[cold]
    pub fn fail(&mut self, message: String) {
        self.fault.get_or_insert(Error::Refused(message));
        self.wheel.push(self.now, Event::Stop);
    }

    /// Has a link look for work at `time`, or when it is free if that is later.
    #[inline]
    pub fn wake(&mut self, id: LinkId, time: Picos) {
        let link = &mut self.links[id];
        let time = time.max(link.busy_until);
        if time < link.wake_at {
            link.wake_at = time;
            self.wheel.push(time, Event::Serve(id));
        }
    }

    #[inline]
    pub fn end_stall(&mut self, id: LinkId) {
        let since = &mut self.links[id].stalled_since;
        if *since != Picos::NEVER {
            self.stalled[id] += self.now - std::mem::replace(since, Picos::NEVER);
        }
    }

    /// Counts a packet that has arrived into its buffer.
    #[inline]
    pub fn hold(&mut self, link: LinkId, vl: Vl, charge: u16) {
        let id = self.channel_id(link, vl);
        let channel = &mut self.channels[id];
        channel.held += u32::from(charge);
        if !self.links[link].spends && charge > 0 {
            let buffer =
                Buffer { id, link: &self.links[link], channel, blocks: charge.into(), now: self.now };
            let change = self.flow_control.filled(buffer);
            self.signal(link, vl, change, self.now);
        }
    }

    /// Frees a packet's buffer, of which its last byte is out at `time`.
    #[inline]
    pub fn release(&mut self, packet: PacketId, time: Picos) {
        let packet = &mut self.packets[packet];
        let (link, vl, charge) = (packet.input, packet.vl, std::mem::take(&mut packet.charge));
        let crossing = std::mem::take(&mut packet.crossing);
        let id = self.channel_id(link, vl);
        if charge > 0 {
            let (channel, input) = (&mut self.channels[id], &self.links[link]);
            channel.held -= u32::from(charge);
            // If the sender cannot run short before the credits are back, it makes no difference
            // that it has them now, and a third of all events is saved.
            let spare = (channel.room - 2 * self.model.scale.packet_blocks).max(0) as u32;
            if input.pace.time(spare * self.model.scale.sparsest_block) > time - self.now + input.delay() {
                channel.room += i32::from(charge);
            } else {
                let buffer = Buffer { id, link: input, channel, blocks: charge.into(), now: self.now };
                let change = self.flow_control.drained(buffer);
                // A signal that does not count blocks must not be overtaken by the next.
                self.signal(link, vl, change, if self.links[link].spends { time } else { self.now });
            }
        }
        if crossing && self.fifos.is_some() {
            self.promote(id);
        }
    }

    #[inline]
    fn signal(&mut self, link: LinkId, vl: Vl, change: i32, time: Picos) {
        if change != 0 {
            self.wheel.push(time + self.links[link].delay(), Event::Room(vl, link, change));
        }
    }

    /// With FIFO inputs, puts a packet behind its buffer's head. False if it is the head.
    #[inline]
    pub fn waits_in_line(&mut self, id: PacketId) -> bool {
        let channel = self.channel_id(self.packets[id].input, self.packets[id].vl);
        let Some(fifos) = &mut self.fifos else { return false };
        let fifo = &mut fifos[channel];
        if !std::mem::replace(&mut fifo.has_head, true) {
            return false;
        }
        self.packets[id].next = PacketId::NONE;
        match fifo.first {
            PacketId::NONE => fifo.first = id,
            _ => self.packets[fifo.last].next = id,
        }
        fifo.last = id;
        true
    }

    fn promote(&mut self, channel: ChannelId) {
        let Some(fifos) = &mut self.fifos else { return };
        let fifo = &mut fifos[channel];
        let head = fifo.first;
        fifo.has_head = head != PacketId::NONE;
        if fifo.has_head {
            fifo.first = self.packets[head].next;
            self.request(head);
        }
    }

    /// The link that a packet in a switch is bound for.
    #[inline]
    pub fn output(&self, packet: &Packet) -> LinkId {
        self.links[packet.input].output(packet.out_port)
    }

    /// Cut-through must not run dry: how long after its arrival a packet can start on `output`.
    #[inline]
    pub fn head_start(&self, packet: &Packet, output: LinkId) -> Picos {
        self.links[packet.input].pace.time(packet.bytes).since(self.links[output].pace.time(packet.bytes))
    }

    /// Has a packet in a switch request its output, as soon as enough of it is in.
    pub fn request(&mut self, id: PacketId) {
        let packet = &self.packets[id];
        let output = self.output(packet);
        let ready = packet.arrived + self.head_start(packet, output);
        if ready > self.now {
            return self.wheel.push(ready, Event::Request(id));
        }
        let input_free = self.links[packet.input].input_free;
        self.enqueue(output, id);
        self.wake(output, input_free.max(self.now));
    }

    /// Appends a packet to its input's virtual output queue for `link` and its `out_vl`.
    #[inline]
    fn enqueue(&mut self, link: LinkId, id: PacketId) {
        let packet = &mut self.packets[id];
        (packet.next, packet.next_head, packet.tail) = (PacketId::NONE, PacketId::NONE, id);
        let (input, vl) = (packet.input, packet.out_vl);
        self.links[link].waiting |= 1 << vl.0;
        let channel = self.channel_id(link, vl);
        let mut head = self.channels[channel].first;
        while head != PacketId::NONE {
            let packet = &mut self.packets[head];
            if packet.input == input {
                let tail = std::mem::replace(&mut packet.tail, id);
                self.packets[tail].next = id;
                return;
            }
            head = packet.next_head;
        }
        self.join_turn(channel, id);
    }

    #[inline]
    fn join_turn(&mut self, channel: ChannelId, head: PacketId) {
        let channel = &mut self.channels[channel];
        match channel.first {
            PacketId::NONE => channel.first = head,
            _ => self.packets[channel.last].next_head = head,
        }
        channel.last = head;
    }

    /// Takes out the head that follows the head `before`; its queue goes to the end of the turn.
    #[inline]
    pub fn dequeue(&mut self, link: LinkId, before: PacketId, head: PacketId) {
        let Packet { next, next_head, tail, out_vl, bytes, .. } = self.packets[head];
        let id = self.channel_id(link, out_vl);
        let channel = &mut self.channels[id];
        channel.queued -= u32::from(bytes);
        match before {
            PacketId::NONE => channel.first = next_head,
            _ => self.packets[before].next_head = next_head,
        }
        if next_head == PacketId::NONE {
            channel.last = before;
        }
        if next != PacketId::NONE {
            (self.packets[next].next_head, self.packets[next].tail) = (PacketId::NONE, tail);
            self.join_turn(id, next);
        } else if !channel.is_wanted() {
            self.links[link].waiting &= !(1 << out_vl.0);
        }
    }

    /// Queues a packet that crosses no switch for a link. At a source it goes before new data.
    pub fn send_on(&mut self, link: LinkId, vl: Vl, id: PacketId) {
        if !self.model.serves(vl) {
            return self.fail(self.model.unserved(link, self.packets[id].sl, vl));
        }
        self.packets[id].out_vl = vl;
        self.channel_mut(link, vl).queued += u32::from(self.packets[id].bytes);
        self.enqueue(link, id);
        self.wake(link, self.now);
    }

    /// Sends a packet from a rank's adapter, on the VL of its SL and lane.
    pub fn send_from(&mut self, rank: Rank, id: PacketId) {
        let packet = &mut self.packets[id];
        (packet.input, packet.hops, packet.transit) = (self.model.wiring.nowhere, 0, 0);
        let vl = self.model.lanes.vl(self.model.host_vl(rank, packet.sl), packet.lane);
        self.send_on(self.model.adapter_link(rank), vl, id);
    }

    /// Sends a packet from the switch at the far end of `input`.
    pub fn send_from_switch(&mut self, input: LinkId, id: PacketId) {
        let port_zero = self.links[input].onward;
        self.packets[id].input = port_zero;
        self.wheel.push(self.now, Event::Arrive(id, port_zero));
    }

    /// A new control packet, yet to be sent.
    pub fn control(&mut self, kind: Kind, flow: FlowId, dlid: Lid, sl: Sl) -> PacketId {
        self.counts.control += 1;
        if flow != FlowId::NONE {
            self.flows[flow].alive += 1;
        }
        let lane = self.model.chosen.control_lane.unwrap_or(Lane::ROUTED);
        self.packets.insert(Packet {
            flow,
            dlid,
            sl,
            lane,
            ..Packet::new(kind, self.model.wiring.nowhere, self.now)
        })
    }

    /// A new control packet for the source of a flow, yet to be sent.
    pub fn answer(&mut self, kind: Kind, id: FlowId) -> PacketId {
        let flow = &self.flows[id];
        let dlid = self.model.lid(flow.source);
        let sl = if flow.own_sl { flow.sl } else { self.model.path_sl(flow.destination, dlid) };
        self.control(kind, id, dlid, sl)
    }

    /// Answers a packet from its destination, echoing its time, its mark and, as `sequence`, its size.
    pub fn echo(&mut self, kind: Kind, id: PacketId) -> PacketId {
        let Packet { flow, time, marked, bytes, .. } = self.packets[id];
        let answer = self.answer(kind, flow);
        let packet = &mut self.packets[answer];
        (packet.time, packet.marked, packet.sequence) = (time, marked, bytes.into());
        self.send_from(self.flows[flow].destination, answer);
        answer
    }

    /// Ends a packet's life, and returns its flow, which may have nothing left to do.
    #[inline]
    pub fn discard(&mut self, id: PacketId) -> FlowId {
        let packet = &mut self.packets[id];
        packet.kind = Kind::Absent;
        let flow = packet.flow;
        self.packets.remove(id);
        if flow != FlowId::NONE {
            self.flows[flow].alive -= 1;
        }
        flow
    }

    /// Puts a packet on a link, which must be free and have room for it.
    #[inline]
    pub fn transmit(&mut self, id: LinkId, packet_id: PacketId) {
        let packet = &self.packets[packet_id];
        let (bytes, vl, input) = (packet.bytes, packet.out_vl, packet.input);
        let time = self.links[id].pace.time(bytes);
        let mut unloaded = Picos::ZERO;
        if packet.crossing {
            let input = &mut self.links[input];
            let whole = input.pace.time(bytes);
            let share = Picos((whole.0 * self.model.scale.crossbar_share) >> 16);
            // With a speed-up of n, an input that has been idle can start n packets at once.
            input.input_free = input.input_free.max(self.now.since(whole - share)) + share;
            unloaded = whole.since(time);
        }
        let link = &mut self.links[id];
        link.busy_until = self.now + time;
        link.sent_bytes += u64::from(bytes);

        let flight = link.delay()
            + match link.end {
                End::Switch => self.model.settings.switch.delay,
                End::NodeSwitch => self.model.nodes.as_ref().map_or(Picos::ZERO, |nodes| nodes.delay),
                _ => time,
            };
        let slowness = link.slowness;
        self.end_stall(id);
        self.release(packet_id, self.now + time);
        if self.links[id].spends {
            self.channel_mut(id, vl).room -= i32::from(blocks(bytes));
        }
        let packet = &mut self.packets[packet_id];
        (packet.input, packet.vl, packet.charge) = (id, vl, blocks(bytes));
        packet.transit = packet.transit.saturating_add((unloaded + flight).0 as u32);
        packet.slowness = packet.slowness.max(slowness);
        self.hops += 1;
        self.wheel.push(self.now + flight, Event::Arrive(packet_id, id));
    }

    /// `source -> destination`.
    pub fn flow_label(&self, source: Rank, destination: Rank) -> String {
        format!("{} -> {}", self.model.rank_label(source), self.model.rank_label(destination))
    }

    pub fn link_ids(&self) -> impl Iterator<Item = LinkId> + use<> {
        (0..self.links.len()).map(LinkId::new)
    }
}
