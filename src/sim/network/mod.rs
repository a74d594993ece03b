//! The state of a run, and the operations on it that the devices share.

mod border;
mod flow;
mod flow_index;
mod probe;
mod queues;
pub(super) mod wheel;

pub(super) use border::{Parcel, Snapshot};
pub(super) use flow::{Flow, Sending};
pub(super) use flow_index::FlowIndex;

use rustc_hash::FxHashMap;

use super::link::{Channel, End, Link, Pace, Place};
use super::model::Model;
use super::packet::{BLOCK, Lane, Packet, PacketKind, Packets, Payload, blocks};
use super::settings::Queues;
use super::slots::{Buffer, FlowControl, Scale};
use super::table::{ChannelId, FlowId, Id, LinkId, MessageId, PacketId, Table};
use super::{Picos, Rank};
use crate::error::Error;
use crate::fabric::{Lid, Port, SwitchId};
use crate::routing::{Lft, Sl, Sl2Vl, Vl};
use wheel::Wheel;

/// Three aligned words, which the processor copies fastest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u32)]
pub(in crate::sim) enum Event {
    /// At a switch the packet's head has been routed; elsewhere its last bit is in.
    Arrive(PacketId, LinkId),
    /// Enough of a packet is in for it to leave by a faster link.
    Request(PacketId),
    Serve(LinkId),
    Credits(ChannelId, i32),
    Flow(FlowId),
    Due(MessageId),
    Sent(MessageId),
    /// The halves of the workload's token.
    Workload(u32, u32),
    /// The end of one window in which a detector is scored.
    Score,
    /// The admission slot looks at an output again.
    Watch(LinkId),
    /// A dropped packet goes again.
    Resend(PacketId),
    /// A switch drops the speculative packets that have waited too long for a channel.
    Expire(ChannelId),
    /// A source that has heard nothing goes back to its first packet that has not arrived.
    Timeout(FlowId),
    /// The step with this number in the course of the incidents.
    Change(u32),
    /// The recorded queues are sampled.
    Probe,
    /// The kernel has run as far as it was asked to.
    Pause,
    Stop,
}

/// An input buffer that is one queue: only its head requests an output.
#[derive(Clone, Copy)]
pub(in crate::sim) struct Fifo {
    pub has_head: bool,
    /// The packets behind the head.
    pub first: PacketId,
    pub last: PacketId,
}

impl Channel {
    /// Whether the sender cannot run out of credits within this time. Credits that would arrive by then can
    /// be returned at once, which changes nothing and saves a third of all events.
    #[inline]
    fn lasts(&self, pace: Pace, time: Picos, scale: &Scale) -> bool {
        pace.time((self.credits - 2 * scale.packet_blocks).max(0) as u32 * scale.sparsest_block) > time
    }
}

pub(in crate::sim) struct Net<'a> {
    pub model: &'a Model<'a>,
    pub now: Picos,
    pub wheel: Wheel<Event>,
    /// The tables that the switches hold now.
    pub lft: Lft,
    pub sl2vl: &'a Sl2Vl,
    /// What is bound for the other partition.
    pub outgoing: Parcel,
    pub links: Table<LinkId, Link>,
    pub channels: Table<ChannelId, Channel>,
    pub packets: Table<PacketId, Packet>,
    /// Of the control packets.
    pub payloads: Table<PacketId, Payload>,
    pub flows: Table<FlowId, Flow>,
    pub messages: Table<MessageId, Sending>,
    /// `None` with virtual output queues.
    pub fifos: Option<Table<ChannelId, Fifo>>,
    pub flow_control: Box<dyn FlowControl + 'a>,
    /// By link: its finished stalls, summed.
    pub stalled: Table<LinkId, Picos>,
    /// For links whose rate has changed: the bytes that they had sent by then, and the time that those took.
    earlier_use: FxHashMap<LinkId, (u64, Picos)>,
    /// By channel: when it last waited for credits.
    pub starved: Table<ChannelId, Picos>,
    pub counts: Packets,
    pub hops: u64,
    /// The warm-up is over, and the drain has not begun.
    pub measuring: bool,
    pub fault: Option<Error>,
    vls: u32,
}

impl<'a> Net<'a> {
    pub fn new(model: &'a Model<'a>) -> Net<'a> {
        let links = model.wiring.links.clone();
        let channels = links.len() * usize::from(model.lanes.vls);
        let buffer = |channel| model.buffer(LinkId::new(channel / usize::from(model.lanes.vls)));
        let fifo = Fifo { has_head: false, first: PacketId::NONE, last: PacketId::NONE };
        Net {
            model,
            now: Picos::ZERO,
            wheel: Wheel::new(),
            lft: model.routing.lft.clone(),
            sl2vl: &model.routing.sl2vl,
            outgoing: Parcel::default(),
            earlier_use: FxHashMap::default(),
            channels: (0..channels).map(|channel| Channel::new(buffer(channel) / BLOCK)).collect(),
            packets: Table::default(),
            payloads: Table::default(),
            flows: Table::default(),
            messages: Table::default(),
            fifos: (model.settings.switch.queues == Queues::Fifo).then(|| Table::filled(channels, fifo)),
            flow_control: model.flow_control(),
            stalled: Table::filled(links.len(), Picos::ZERO),
            starved: Table::filled(channels, Picos::ZERO),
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
        let row = self.sl2vl.row(switch, self.links[packet.input].far_port, port);
        self.model.lanes.vl(row.vl(packet.sl), packet.lane)
    }

    /// Whether flow control has held a channel back at or after `time`.
    #[inline]
    pub fn starved_since(&self, link: LinkId, vl: Vl, time: Picos) -> bool {
        let id = self.channel_id(link, vl);
        self.starved[id] > time || self.channels[id].credits < self.model.scale.packet_blocks
    }

    /// How long flow control has kept a link idle since time zero.
    pub fn stall_time(&self, link: LinkId) -> Picos {
        self.stalled[link] + self.now.since(self.links[link].stalled_since)
    }

    /// How long a link has been sending since time zero.
    pub fn busy_time(&self, link: LinkId) -> Picos {
        self.time_sent(link).since(self.links[link].busy_until.since(self.now))
    }

    fn time_sent(&self, id: LinkId) -> Picos {
        let (link, (bytes, time)) = (&self.links[id], self.earlier_use.get(&id).copied().unwrap_or_default());
        time + crate::sim::Bytes(link.sent_bytes - bytes).time_at(link.pace.rate())
    }

    pub fn set_pace(&mut self, link: LinkId, pace: Pace) {
        self.earlier_use.insert(link, (self.links[link].sent_bytes, self.time_sent(link)));
        (self.links[link].pace, self.links[link].slowness) = (pace, self.model.wiring.slowness(pace));
    }

    /// Has an event happen at `time`, or at once if that has passed.
    pub fn schedule(&mut self, time: Picos, event: Event) {
        self.wheel.push(time.max(self.now), event);
    }

    /// Ends the run with an error.
    #[cold]
    pub fn fail(&mut self, message: String) {
        self.fault.get_or_insert(Error::Refused(message));
        self.wheel.push(self.now, Event::Stop);
    }

    /// Has a link look for work at `time`, or when it is free if that is later.
    #[inline(always)]
    pub fn wake(&mut self, id: LinkId, time: Picos) {
        let link = &mut self.links[id];
        let time = time.max(link.busy_until);
        if time < link.wake_at {
            link.wake_at = time;
            self.wheel.push(time, Event::Serve(id));
        }
    }

    #[inline(always)]
    pub fn end_stall(&mut self, id: LinkId) {
        let since = &mut self.links[id].stalled_since;
        if *since != Picos::NEVER {
            self.stalled[id] += self.now - std::mem::replace(since, Picos::NEVER);
        }
    }

    /// Counts a packet that has arrived into its buffer.
    #[inline(always)]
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
    #[inline(always)]
    pub fn release(&mut self, packet: PacketId, time: Picos) {
        let packet = &mut self.packets[packet];
        let (link, vl, charge) = (packet.input, packet.vl, std::mem::take(&mut packet.charge));
        let crossing = std::mem::take(&mut packet.crossing);
        let id = self.channel_id(link, vl);
        if charge > 0 {
            let (channel, input) = (&mut self.channels[id], &self.links[link]);
            channel.held -= u32::from(charge);
            if input.place == Place::Border {
                self.outgoing.credits.push((time + input.delay(), id, charge));
            } else if channel.lasts(input.pace, time - self.now + input.delay(), &self.model.scale) {
                channel.credits += i32::from(charge);
            } else {
                let buffer = Buffer { id, link: input, channel, blocks: charge.into(), now: self.now };
                let change = self.flow_control.drained(buffer);
                // Credits can be reordered without harm, but a pause and the resume that follows it must
                // not be.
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
            self.wheel
                .push(time + self.links[link].delay(), Event::Credits(self.channel_id(link, vl), change));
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
    pub fn control(&mut self, payload: Payload, flow: FlowId, dlid: Lid, sl: Sl) -> PacketId {
        self.counts.control += 1;
        if flow != FlowId::NONE {
            self.flows[flow].alive += 1;
        }
        let lane = self.model.selection.control_lane.unwrap_or(Lane::ROUTED);
        let blank = Packet::new(payload.kind(), self.model.wiring.nowhere, self.now);
        let id = self.packets.insert(Packet { flow, dlid, sl, lane, ..blank });
        *self.payloads.entry(id) = payload;
        id
    }

    /// A new control packet for the source of a flow, yet to be sent.
    pub fn answer(&mut self, payload: Payload, id: FlowId) -> PacketId {
        let flow = &self.flows[id];
        let dlid = self.model.lid(flow.source);
        let sl = if flow.own_sl { flow.sl } else { self.model.path_sl(flow.destination, dlid) };
        self.control(payload, id, dlid, sl)
    }

    /// Sends such a packet from the flow's destination.
    pub fn send_answer(&mut self, payload: Payload, flow: FlowId) -> PacketId {
        let answer = self.answer(payload, flow);
        self.send_from(self.flows[flow].destination, answer);
        answer
    }

    /// Ends a packet's life, and returns its flow, which may have nothing left to do.
    #[inline]
    pub fn discard(&mut self, id: PacketId) -> FlowId {
        let packet = &mut self.packets[id];
        packet.kind = PacketKind::Absent;
        let flow = packet.flow;
        self.packets.remove(id);
        if flow != FlowId::NONE {
            self.flows[flow].alive -= 1;
        }
        flow
    }

    /// Puts a packet on a link, which must be free and have credits for it.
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
            self.channel_mut(id, vl).credits -= i32::from(blocks(bytes));
        }
        let packet = &mut self.packets[packet_id];
        (packet.input, packet.vl, packet.charge) = (id, vl, blocks(bytes));
        packet.transit = packet.transit.saturating_add((unloaded + flight).0 as u32);
        packet.slowness = packet.slowness.max(slowness);
        self.hops += 1;
        if self.links[id].place == Place::Border {
            return self.hand_over(packet_id, self.now + flight);
        }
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
