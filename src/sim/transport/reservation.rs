//! The reservation protocols SRP, SMSRP and LHRP, reconstructed, and the hybrid of LHRP and SRP.
//!
//! All send data first on a lossy lane of the lowest priority. A packet that is dropped there is
//! NACKed, and goes again on the lossless lane at a time that its destination's scheduler has
//! granted. They differ in when they ask for that time, and in who drops:
//!
//! | | Reserves | Drops | Scheduler |
//! |---|---|---|---|
//! | SRP | with each chunk's first packet | any switch, by waiting time | destination |
//! | SMSRP | after a NACK | any switch, by waiting time | destination |
//! | LHRP | never: the NACK brings the time | last switch, by queue length | last switch |

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::acknowledge::Acknowledge;
use crate::error::Result;
use crate::fabric::Gbps;
use crate::sim::net::Net;
use crate::sim::packet::{CONTROL_BYTES, Kind, Lane, Packet, Signal};
use crate::sim::settings::{Cc, PERIODS, within};
use crate::sim::slots::{Counters, Slot, Transport};
use crate::sim::table::{ChannelId, FlowId, LinkId, MessageId, PacketId, Table};
use crate::sim::{Bytes, Picos};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ReservationSettings {
    /// The waiting time, summed over switches, at which a speculative packet is dropped: by
    /// default the time to drain four times `switch.buffer`.
    pub timeout: Option<Picos>,
    /// The queue for a host at which LHRP drops: by default `switch.buffer`.
    pub threshold: Option<Bytes>,
    /// LHRP's packets also time out in the fabric, and then reserve as SMSRP's do. Without this
    /// it cannot help where the flows to one host already merge before the last switch.
    pub fabric_drops: bool,
    /// The share by which each grant is padded.
    pub epsilon: f64,
    /// The most packets that one of SRP's reservations covers.
    pub chunk: u32,
    /// Messages smaller than this go straight onto the lossless lane.
    pub bypass: Bytes,
    /// The hybrid uses SRP for messages larger than this: by default four packets.
    pub large: Option<Bytes>,
}

impl Default for ReservationSettings {
    fn default() -> ReservationSettings {
        ReservationSettings {
            timeout: None,
            threshold: None,
            fabric_drops: true,
            epsilon: 0.05,
            chunk: 16,
            bypass: Bytes(0),
            large: None,
        }
    }
}

impl ReservationSettings {
    pub(in crate::sim) fn check(&self) -> Result<()> {
        within("reservation.timeout", self.timeout, PERIODS)?;
        within("reservation.epsilon", self.epsilon, 0.0..=10.0)?;
        within("reservation.chunk", self.chunk, 1..=65_536)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Protocol {
    Bypass,
    Srp,
    Smsrp,
    Lhrp,
}

/// Consecutive packets of a flow that share a reservation.
struct Chunk {
    first: u32,
    packets: u32,
    granted: Option<Picos>,
    /// Its packets that were NACKed before the grant came.
    parked: Vec<PacketId>,
}

impl Chunk {
    fn covers(&self, sequence: u32) -> bool {
        sequence.wrapping_sub(self.first) < self.packets
    }
}

#[derive(Default)]
struct Source {
    /// Those that may still matter: not granted yet, or granted a time to come.
    chunks: VecDeque<Chunk>,
    /// SRP's present chunk: its packets not sent yet, its first, and whether its grant has come.
    unsent: u32,
    first: u32,
    is_granted: bool,
}

/// A NACK that grants no time.
const UNSCHEDULED: Picos = Picos::NEVER;
/// The second half of a timer's token; the first is a packet to send again, or a channel to sweep.
const RESEND: u32 = 0;
const SWEEP: u32 = 1;

pub(in crate::sim) struct Reservation<'a> {
    settings: &'a ReservationSettings,
    cc: Cc,
    speculative: Lane,
    timeout: Picos,
    threshold: u64,
    large: Bytes,
    sources: Table<FlowId, Source>,
    /// By host: until when its link is booked.
    booked: Vec<Picos>,
    swept: Table<ChannelId, bool>,
    reservations: u64,
    resent: u64,
}

impl<'a> Reservation<'a> {
    pub fn new(net: &Net<'a>, cc: Cc, speculative: Lane) -> Reservation<'a> {
        let (settings, scale) = (&net.model.settings.reservation, net.model.scale);
        Reservation {
            settings,
            cc,
            speculative,
            timeout: settings.timeout.unwrap_or(Bytes(4 * u64::from(scale.buffer)).time_at(scale.rate)),
            threshold: settings.threshold.map_or(u64::from(scale.buffer), |bytes| bytes.0),
            large: settings.large.unwrap_or(Bytes(4 * net.model.settings.link.mtu.0)),
            sources: Table::default(),
            booked: vec![Picos::ZERO; net.model.routing.host_order.len()],
            swept: Table::filled(net.channels.len(), false),
            reservations: 0,
            resent: 0,
        }
    }

    fn protocol(&self, net: &Net, message: MessageId) -> Protocol {
        let size = || net.messages[message].message.bytes;
        match self.cc {
            _ if self.settings.bypass > Bytes(0) && size() < self.settings.bypass => Protocol::Bypass,
            Cc::Smsrp => Protocol::Smsrp,
            Cc::Lhrp => Protocol::Lhrp,
            Cc::Hybrid if size() <= self.large => Protocol::Lhrp,
            _ => Protocol::Srp,
        }
    }

    fn schedules_in_switch(&self) -> bool {
        matches!(self.cc, Cc::Lhrp | Cc::Hybrid)
    }

    /// Books the link to the destination of `packet`, and returns when its source may send. That is
    /// earlier by the time that the way takes, or the link would be idle for so long.
    fn book(&mut self, net: &Net, packet: PacketId, bytes: u64) -> Picos {
        let Packet { flow, transit, .. } = net.packets[packet];
        let rank = net.flows[flow].destination;
        let destination = net.model.host_index(rank);
        let rate = Gbps(net.model.line_rate(rank).0 / (1.0 + self.settings.epsilon));
        let start = self.booked[destination].max(net.now);
        self.booked[destination] = start + Bytes(bytes).time_at(rate);
        start.since(Picos(transit.into()))
    }

    /// Asks for a time for `packets` from `data` on. The request's `time` holds their bytes.
    fn reserve(&mut self, net: &mut Net, data: PacketId, packets: u32, bytes: u64, parked: Vec<PacketId>) {
        let Packet { flow, dlid, sl, sequence, .. } = net.packets[data];
        let chunks = &mut self.sources[flow].chunks;
        while chunks.front().is_some_and(|chunk| chunk.granted.is_some_and(|time| time <= net.now)) {
            chunks.pop_front();
        }
        chunks.push_back(Chunk { first: sequence, packets, granted: None, parked });
        let request = net.control(Kind::Transport(Signal::Reserve), flow, dlid, sl);
        (net.packets[request].sequence, net.packets[request].time) = (sequence, Picos(bytes));
        net.send_from(net.flows[flow].source, request);
        self.reservations += 1;
    }

    /// The answer to a request, yet to be sent. `overhead` is what the request took of the link.
    fn grant(&mut self, net: &mut Net, request: PacketId, overhead: u16) -> PacketId {
        let Packet { flow, sequence, time: Picos(bytes), .. } = net.packets[request];
        let grant = net.answer(Kind::Transport(Signal::Grant), flow);
        net.packets[grant].time = self.book(net, request, bytes + u64::from(overhead));
        net.packets[grant].sequence = sequence;
        grant
    }

    /// Drops a packet in a switch. Its record lives on as the copy that its source has kept.
    fn drop_packet(&mut self, net: &mut Net, id: PacketId, granted: Picos) {
        net.release(id, net.now);
        net.packets[id].kind = Kind::Absent;
        net.counts.dropped += 1;
        let nack = net.answer(Kind::Transport(Signal::Nack), net.packets[id].flow);
        (net.packets[nack].sequence, net.packets[nack].time) = (id.0, granted);
        net.send_from_switch(net.packets[id].input, nack);
    }

    /// When a speculative packet in a switch times out, if it does.
    fn deadline(&self, net: &Net, packet: &Packet) -> Option<Picos> {
        let times_out = self.settings.fabric_drops || self.protocol(net, packet.message) != Protocol::Lhrp;
        times_out.then(|| packet.time + Picos(packet.transit.into()) + self.timeout)
    }

    /// Drops the packets that have timed out at the heads of a channel's queues.
    fn sweep(&mut self, net: &mut Net, channel: ChannelId) {
        let link = net.link_and_vl(channel).0;
        let (mut before, mut head, mut next) =
            (PacketId::NONE, net.channels[channel].first, net.now + self.timeout);
        while head != PacketId::NONE {
            let deadline = self.deadline(net, &net.packets[head]).unwrap_or(Picos::NEVER);
            if deadline <= net.now {
                net.dequeue(link, before, head);
                self.drop_packet(net, head, UNSCHEDULED);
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
        self.swept[channel] = net.channels[channel].queued > 0;
        if self.swept[channel] {
            net.set_timer(next, Slot::Transport, (channel.0, SWEEP));
        }
    }

    /// Has a packet sent again at `time`; until then its flow does not speculate.
    fn resend_at(net: &mut Net, packet: PacketId, time: Picos) {
        let flow = &mut net.flows[net.packets[packet].flow];
        flow.not_before = flow.not_before.max(time);
        net.set_timer(time, Slot::Transport, (packet.0, RESEND));
    }

    fn nacked(&mut self, net: &mut Net, id: PacketId, granted: Picos) {
        let Packet { flow, sequence, message, bytes, .. } = net.packets[id];
        if granted != UNSCHEDULED {
            return Self::resend_at(net, id, granted);
        }
        if self.protocol(net, message) != Protocol::Srp {
            net.flows[flow].closed = true;
            return self.reserve(net, id, 1, bytes.into(), vec![id]);
        }
        match self.sources[flow].chunks.iter_mut().find(|chunk| chunk.covers(sequence)) {
            Some(Chunk { granted: None, parked, .. }) => {
                parked.push(id);
                net.flows[flow].closed = true;
            }
            chunk => Self::resend_at(net, id, chunk.and_then(|chunk| chunk.granted).unwrap_or(net.now)),
        }
    }

    fn granted(&mut self, net: &mut Net, flow: FlowId, first: u32, time: Picos) {
        let source = &mut self.sources[flow];
        if let Some(chunk) =
            source.chunks.iter_mut().find(|chunk| chunk.first == first && chunk.granted.is_none())
        {
            chunk.granted = Some(time);
            chunk.parked.drain(..).for_each(|packet| Self::resend_at(net, packet, time));
        }
        let state = &mut net.flows[flow];
        if source.unsent > 0 && source.first == first {
            (source.is_granted, state.lane) = (true, Lane::ROUTED);
        }
        state.not_before = state.not_before.max(time);
        state.closed = state.closed && source.chunks.iter().any(|chunk| !chunk.parked.is_empty());
    }
}

impl Transport for Reservation<'_> {
    fn open(&mut self, flow: FlowId) {
        let source = self.sources.entry(flow);
        source.chunks.clear();
        source.unsent = 0;
    }

    fn steer(&mut self, net: &mut Net, flow: FlowId) {
        let source = &self.sources[flow];
        let is_safe = source.unsent > 0 && source.is_granted
            || self.protocol(net, net.flows[flow].first) == Protocol::Bypass;
        net.flows[flow].lane = if is_safe { Lane::ROUTED } else { self.speculative };
    }

    fn sent(&mut self, net: &mut Net, id: PacketId, rest: Bytes) {
        let Packet { flow, message, sequence, bytes, .. } = net.packets[id];
        if self.protocol(net, message) != Protocol::Srp {
            return;
        }
        let source = &mut self.sources[flow];
        if source.unsent > 0 {
            source.unsent -= 1;
            return;
        }
        let (mtu, header) = (net.model.settings.link.mtu.0, net.model.header.0);
        let rest = rest.0.min(u64::from(self.settings.chunk - 1) * mtu);
        let more = rest.div_ceil(mtu);
        (source.unsent, source.first, source.is_granted) = (more as u32, sequence, false);
        self.reserve(net, id, 1 + more as u32, u64::from(bytes) + rest + more * header, Vec::new());
    }

    fn intercepts(&mut self, net: &mut Net, link: LinkId, id: PacketId) -> bool {
        let (packet, is_last_hop) = (net.packets[id], net.links[link].faces_host());
        if packet.kind == Kind::Transport(Signal::Reserve) && is_last_hop && self.schedules_in_switch() {
            let grant = self.grant(net, id, 0);
            net.send_from_switch(packet.input, grant);
            net.release(id, net.now);
            net.discard(id);
            return true;
        }
        if packet.lane != self.speculative {
            return false;
        }
        let queue =
            || net.channels_of(link).map(|channel| u64::from(net.channels[channel].queued)).sum::<u64>();
        if is_last_hop && self.protocol(net, packet.message) == Protocol::Lhrp && queue() > self.threshold {
            let granted = self.book(net, id, packet.bytes.into());
            self.drop_packet(net, id, granted);
            return true;
        }
        let channel = net.channel_id(link, packet.out_vl);
        if !self.swept[channel]
            && let Some(deadline) = self.deadline(net, &packet)
        {
            self.swept[channel] = true;
            net.set_timer(deadline, Slot::Transport, (channel.0, SWEEP));
        }
        false
    }

    fn received(&mut self, net: &mut Net, packet: PacketId, completes: bool) {
        Acknowledge.received(net, packet, completes);
    }

    fn signal(&mut self, net: &mut Net, id: PacketId) {
        let Packet { kind, flow, sequence, time, .. } = net.packets[id];
        match kind {
            Kind::Transport(Signal::Reserve) => {
                let grant = self.grant(net, id, CONTROL_BYTES);
                net.send_from(net.flows[flow].destination, grant);
            }
            Kind::Transport(Signal::Grant) => self.granted(net, flow, sequence, time),
            Kind::Transport(Signal::Nack) => self.nacked(net, PacketId(sequence), time),
            _ => {}
        }
    }

    fn timer(&mut self, net: &mut Net, token: (u32, u32)) {
        if token.1 == SWEEP {
            return self.sweep(net, ChannelId(token.0));
        }
        let packet = &mut net.packets[PacketId(token.0)];
        (packet.kind, packet.lane) = (Kind::Data, Lane::ROUTED);
        let source = net.flows[packet.flow].source;
        net.send_from(source, PacketId(token.0));
        net.counts.injected += 1;
        self.resent += 1;
    }

    fn report(&self, counters: &mut Counters) {
        counters.insert("reservation.requests".into(), self.reservations as f64);
        counters.insert("reservation.resent".into(), self.resent as f64);
    }
}
