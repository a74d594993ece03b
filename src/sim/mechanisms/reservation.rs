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

use crate::error::Result;
use crate::fabric::Gbps;
use crate::sim::limits::{PERIODS, within};
use crate::sim::packet::{CONTROL_BYTES, Lane};
use crate::sim::slots::{
    Action, Counters, Data, Destination, Mechanism, Needs, Offer, Rng, Role, Setup, Slots, Transport,
};
use crate::sim::table::{FlowId, PacketId, Table};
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

impl Mechanism for ReservationSettings {
    fn offers(&self) -> Vec<Offer> {
        let needs =
            Needs { control_lane: true, speculative_lane: true, acknowledgements: true, ..Needs::default() };
        ["srp", "smsrp", "lhrp", "hybrid"].map(|name| Role::Cc.offer(name, needs)).into()
    }

    fn check(&self) -> Result<()> {
        within("reservation.timeout", self.timeout, PERIODS)?;
        within("reservation.epsilon", self.epsilon, 0.0..=10.0)?;
        within("reservation.chunk", self.chunk, 1..=65_536)
    }

    fn install<'a>(&'a self, name: &str, setup: Setup<'a>, _: &mut Rng, slots: &mut Slots<'a>) {
        let (small, large) = match name {
            "srp" => (Protocol::Srp, Protocol::Srp),
            "smsrp" => (Protocol::Smsrp, Protocol::Smsrp),
            "lhrp" => (Protocol::Lhrp, Protocol::Lhrp),
            _ => (Protocol::Lhrp, Protocol::Srp),
        };
        slots.transport = Some(Box::new(Reservation::new(self, setup, [small, large])));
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

struct Reservation<'a> {
    settings: &'a ReservationSettings,
    /// For small messages, and for large ones.
    protocols: [Protocol; 2],
    large: Bytes,
    speculative: Lane,
    timeout: Picos,
    threshold: u64,
    mtu: u64,
    header: u64,
    sources: Table<FlowId, Source>,
    /// By host: until when its link is booked.
    booked: Vec<Picos>,
    reservations: u64,
    resent: u64,
}

impl<'a> Reservation<'a> {
    fn new(settings: &'a ReservationSettings, setup: Setup, protocols: [Protocol; 2]) -> Reservation<'a> {
        let scale = setup.scale;
        Reservation {
            settings,
            protocols,
            large: settings.large.unwrap_or(Bytes(4 * setup.mtu.0)),
            speculative: setup.speculative_lane.unwrap_or(Lane::ROUTED),
            timeout: settings.timeout.unwrap_or(Bytes(4 * u64::from(scale.buffer)).time_at(scale.rate)),
            threshold: settings.threshold.map_or(u64::from(scale.buffer), |bytes| bytes.0),
            mtu: setup.mtu.0,
            header: setup.header.0,
            sources: Table::default(),
            booked: vec![Picos::ZERO; setup.routing.structure.host_order.len()],
            reservations: 0,
            resent: 0,
        }
    }

    fn protocol(&self, message: Bytes) -> Protocol {
        if message < self.settings.bypass {
            Protocol::Bypass
        } else {
            self.protocols[usize::from(message > self.large)]
        }
    }

    /// Books the link to a destination, and returns when the source may send. That is earlier by
    /// the time that the way takes, or the link would be idle for so long.
    fn book(&mut self, to: Destination, bytes: u64, now: Picos) -> Picos {
        let start = self.booked[to.host].max(now);
        self.booked[to.host] = start + Bytes(bytes).time_at(Gbps(to.rate.0 / (1.0 + self.settings.epsilon)));
        start.since(to.transit)
    }

    /// Notes a chunk that starts with `first`, and returns the request for it.
    fn reserve(
        &mut self,
        first: &Data,
        (packets, bytes): (u32, u64),
        parked: Vec<PacketId>,
        now: Picos,
    ) -> Action {
        let chunks = &mut self.sources[first.flow].chunks;
        while chunks.front().is_some_and(|chunk| chunk.granted.is_some_and(|time| time <= now)) {
            chunks.pop_front();
        }
        chunks.push_back(Chunk { first: first.sequence, packets, granted: None, parked });
        self.reservations += 1;
        Action::Request { first: first.id, bytes }
    }
}

impl Transport for Reservation<'_> {
    fn on_open(&mut self, flow: FlowId) {
        let source = self.sources.entry(flow);
        source.chunks.clear();
        source.unsent = 0;
    }

    fn lane_at_source(&self, flow: FlowId, message: Bytes) -> Lane {
        let source = &self.sources[flow];
        let is_safe = source.unsent > 0 && source.is_granted || self.protocol(message) == Protocol::Bypass;
        if is_safe { Lane::ROUTED } else { self.speculative }
    }

    fn on_send(&mut self, packet: &Data, rest: Bytes, now: Picos, actions: &mut Vec<Action>) {
        if self.protocol(packet.message) != Protocol::Srp {
            return;
        }
        let source = &mut self.sources[packet.flow];
        if source.unsent > 0 {
            source.unsent -= 1;
            return;
        }
        let rest = rest.0.min(u64::from(self.settings.chunk - 1) * self.mtu);
        let more = rest.div_ceil(self.mtu);
        (source.unsent, source.first, source.is_granted) = (more as u32, packet.sequence, false);
        let bytes = u64::from(packet.bytes) + rest + more * self.header;
        actions.push(self.reserve(packet, (1 + more as u32, bytes), Vec::new(), now));
    }

    fn deadline(&self, packet: &Data) -> Option<Picos> {
        let times_out = self.settings.fabric_drops || self.protocol(packet.message) != Protocol::Lhrp;
        times_out.then(|| packet.due + self.timeout)
    }

    fn timeout(&self) -> Picos {
        self.timeout
    }

    fn on_last_hop(&mut self, packet: &Data, to: Destination, queued: u64, now: Picos) -> Option<Picos> {
        let drops = queued > self.threshold && self.protocol(packet.message) == Protocol::Lhrp;
        drops.then(|| self.book(to, packet.bytes.into(), now))
    }

    fn schedules_in_switch(&self) -> bool {
        self.protocols[0] == Protocol::Lhrp
    }

    fn on_request(&mut self, bytes: u64, to: Destination, now: Picos) -> Picos {
        // A request that reaches the destination has used its link too.
        let overhead = if self.schedules_in_switch() { 0 } else { CONTROL_BYTES };
        self.book(to, bytes + u64::from(overhead), now)
    }

    fn on_grant(&mut self, flow: FlowId, first: u32, at: Picos, actions: &mut Vec<Action>) {
        let source = &mut self.sources[flow];
        if let Some(chunk) =
            source.chunks.iter_mut().find(|chunk| chunk.first == first && chunk.granted.is_none())
        {
            chunk.granted = Some(at);
            actions.extend(chunk.parked.drain(..).map(|packet| Action::Resend { packet, at }));
        }
        if source.unsent > 0 && source.first == first {
            source.is_granted = true;
            actions.push(Action::StopSpeculating(flow));
        }
        actions.push(Action::HoldUntil(flow, at));
        if source.chunks.iter().all(|chunk| chunk.parked.is_empty()) {
            actions.push(Action::Resume(flow));
        }
    }

    fn on_nack(&mut self, packet: &Data, granted: Option<Picos>, now: Picos, actions: &mut Vec<Action>) {
        if let Some(at) = granted {
            return actions.push(Action::Resend { packet: packet.id, at });
        }
        if self.protocol(packet.message) != Protocol::Srp {
            let request = self.reserve(packet, (1, packet.bytes.into()), vec![packet.id], now);
            return actions.extend([Action::Stop(packet.flow), request]);
        }
        match self.sources[packet.flow].chunks.iter_mut().find(|chunk| chunk.covers(packet.sequence)) {
            Some(Chunk { granted: None, parked, .. }) => {
                parked.push(packet.id);
                actions.push(Action::Stop(packet.flow));
            }
            chunk => {
                let at = chunk.and_then(|chunk| chunk.granted).unwrap_or(now);
                actions.push(Action::Resend { packet: packet.id, at });
            }
        }
    }

    fn on_resend(&mut self) {
        self.resent += 1;
    }

    fn report(&self, counters: &mut Counters) {
        counters.insert("reservation.requests".into(), self.reservations as f64);
        counters.insert("reservation.resent".into(), self.resent as f64);
    }
}
