//! Adaptive routing notifications with isolation, a reconstruction.
//!
//! A switch that finds a root names the destination that fills it, and sends notices upstream,
//! hop by hop, by the links on which packets for that destination arrive. The first switch that
//! has a way around the root consumes the notice and reroutes; failing that, the source does.
//! Wherever a notice has been, the destination's packets move to a lane of their own.

mod detour;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::link::End;
use super::net::Net;
use super::packet::{Kind, Lane, Packet};
use super::settings::{Adaptive, PERIODS, within};
use super::slots::{Admission, Counters, Slot};
use super::table::{FlowId, LinkId, PacketId, Table};
use super::{Bytes, Picos};
use crate::error::Result;
use crate::fabric::{Lid, Port, SwitchId};
use crate::routing::{PortSets, Sl};
use detour::Detours;

/// The roots that a switch remembers for one destination.
const ROOTS: usize = 4;
/// A root repeats its notices this many times in their lifetime.
const REFRESHES: f64 = 4.0;
/// A root is reported and isolated once a destination has congested it for this share of `lifetime`.
/// Shorter collisions are the steps of a collective, whose slowest flows isolation would slow further.
const LASTING: f64 = 0.75;
/// So many flows to one host, each with several packets waiting, are an incast, which is reported at once.
const INCAST: usize = 4;
/// A destination with this share of a long queue is congesting, however few its bytes.
const DOMINANT: f64 = 0.4;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ArnSettings {
    /// The queue that makes an output suspect: by default half of `switch.buffer`.
    pub threshold: Option<Bytes>,
    /// How long it must then stay over it: by default four packet times.
    pub patience: Option<Picos>,
    /// The share of that queue from which a destination counts as congesting. By default it is
    /// 0.4, or half of `threshold` if that is less, so that any number of flows can be the cause.
    pub share: Option<f64>,
    /// How long an entry lives after its last notice: by default the time to drain 16 buffers.
    pub lifetime: Option<Picos>,
    /// The first VL of the reserved lane: by default the first that the routing leaves free.
    pub vl: Option<u8>,
}

impl ArnSettings {
    pub(super) fn check(&self) -> Result<()> {
        within("arn.patience", self.patience, PERIODS)?;
        within("arn.lifetime", self.lifetime, PERIODS)?;
        within("arn.share", self.share, 0.01..=1.0)
    }
}

/// What a switch knows of one congesting destination.
#[derive(Default)]
struct Entry {
    expires: Picos,
    /// Each with when it was last heard of, the oldest first.
    roots: Vec<(LinkId, Picos)>,
    detour: Option<Port>,
    /// No port avoids the roots, so notices go on upstream.
    relays: bool,
    /// Whether its packets move to the reserved lane.
    isolates: bool,
    /// The links by which its packets come, each with when one last did.
    inputs: Vec<(LinkId, Picos)>,
}

struct Congesting {
    dlid: Lid,
    root: LinkId,
    is_incast: bool,
}

pub(super) struct Arn<'a> {
    /// `None` for isolation alone, in which each switch acts on its own queues.
    detours: Option<Detours<'a>>,
    /// Switches already spread each packet over their ports.
    is_adaptive: bool,
    /// `None` for notification alone.
    lane: Option<Lane>,
    threshold: u64,
    patience: Picos,
    lifetime: Picos,
    /// For each link with a long queue: the destinations that congest it, and since when.
    watched: Table<LinkId, Option<Vec<(Lid, Picos)>>>,
    /// By switch, then destination.
    entries: Vec<FxHashMap<Lid, Entry>>,
    /// By host, then destination: until when it is isolated.
    sources: Vec<FxHashMap<Lid, Picos>>,
    counts: Counts,
}

#[derive(Default)]
struct Counts {
    notices: u64,
    rerouted: u64,
    isolated: u64,
}

impl<'a> Arn<'a> {
    pub fn new(net: &Net, sets: Option<&'a PortSets>, lane: Option<Lane>) -> Arn<'a> {
        let (model, scale) = (net.model, net.model.scale);
        let settings = &model.settings.arn;
        let lifetime = settings.lifetime.unwrap_or(Bytes(16 * u64::from(scale.buffer)).time_at(scale.rate));
        let has_choices = model.port_sets().is_some_and(|sets| !sets.is_empty());
        Arn {
            detours: sets.map(|sets| Detours::new(net, sets, lifetime.times(1.0 / REFRESHES))),
            is_adaptive: has_choices && model.chosen.adaptive != Adaptive::None,
            lane,
            threshold: settings.threshold.map_or(u64::from(scale.buffer / 2), |bytes| bytes.0),
            patience: settings.patience.unwrap_or(scale.packet_time * 4),
            lifetime,
            watched: Table::filled(net.links.len(), None),
            entries: model.fabric.switch_ids().map(|_| FxHashMap::default()).collect(),
            sources: vec![FxHashMap::default(); model.routing.host_order.len()],
            counts: Counts::default(),
        }
    }

    /// The destinations that fill the queues for `link`.
    /// `None` if no queue is long.
    fn congesting(&self, net: &Net, link: LinkId) -> Option<Vec<Congesting>> {
        let long = net
            .channels_of(link)
            .filter(|&id| u64::from(net.channels[id].queued) > self.threshold)
            .collect_vec();
        let mut found = Vec::new();
        for &channel in &long {
            let is_branch =
                net.starved_since(link, net.link_and_vl(channel).1, net.now.since(self.patience * 4));
            if is_branch && self.detours.is_some() && !net.links[link].faces_host() {
                continue;
            }
            let packets = net.waiting_for(channel).map(|id| &net.packets[id]);
            let bound = packets.filter(|packet| packet.kind == Kind::Data && net.output(packet) == link);
            let by_destination = bound.sorted_by_key(|packet| packet.dlid).collect_vec();
            let bytes =
                |packets: &[&Packet]| packets.iter().map(|packet| f64::from(packet.bytes)).sum::<f64>();
            let host_cable = limiting_host_cable(net, link, &by_destination);
            // Adaptive routing evens out the inner links, and isolation would pin flows to one of them.
            if self.is_adaptive && host_cable.is_none() && !is_branch
                || !overloads(net, link, &by_destination)
            {
                continue;
            }
            let least = match net.model.settings.arn.share {
                Some(share) => share * bytes(&by_destination),
                None if self.is_adaptive => DOMINANT * bytes(&by_destination),
                None => (DOMINANT * bytes(&by_destination)).min(self.threshold as f64 / 2.0),
            };
            let heavy =
                by_destination.chunk_by(|a, b| a.dlid == b.dlid).filter(|packets| bytes(packets) >= least);
            let heavy = heavy.filter(|packets| !self.is_adaptive || !is_chance(net, packets));
            found.extend(heavy.map(|packets| Congesting {
                dlid: packets[0].dlid,
                root: host_cable.unwrap_or(link),
                is_incast: packets.iter().map(|packet| packet.flow).duplicates().count() >= INCAST,
            }));
        }
        (!long.is_empty()).then_some(found)
    }

    /// A switch learns that `dlid` congests `root`. Until that has lasted, it only looks for a detour.
    fn learn(&mut self, net: &mut Net, switch: SwitchId, dlid: Lid, root: LinkId, has_lasted: bool) {
        let (now, lifetime) = (net.now, self.lifetime);
        let entries = &mut self.entries[switch.index()];
        entries.retain(|_, entry| entry.expires > now);
        let entry = entries.entry(dlid).or_default();
        // Where paths join, the same notice comes by several links.
        if entry
            .roots
            .iter()
            .any(|&(known, heard)| known == root && now < heard + lifetime.times(0.5 / REFRESHES))
        {
            return;
        }
        entry.expires = now + lifetime;
        entry.isolates |= has_lasted;
        let Some(detours) = &mut self.detours else { return };
        entry.roots.retain(|&(known, heard)| known != root && heard + lifetime > now);
        entry.roots.drain(..entry.roots.len().saturating_sub(ROOTS - 1));
        entry.roots.push((root, now));
        let way_around = detours.find(net, (switch, dlid), &entry.roots, entry.detour);
        // One of several flows that meet at a root can stay; and where no port helps, a detour
        // that ends would only move the root back.
        (entry.relays, entry.detour) = (way_around.is_none() && entry.isolates, way_around.or(entry.detour));
        let is_held = |input| {
            net.channels_of(input).any(|id| {
                self.lane.is_some_and(|lane| net.link_and_vl(id).1.0 >= lane.0) && net.channels[id].held > 0
            })
        };
        entry.inputs.retain(|&(input, seen)| seen + lifetime > now || is_held(input));
        if entry.relays {
            for &(input, _) in &entry.inputs {
                self.counts.notices += notify(net, input, dlid, root, self.lane);
            }
        }
    }
}

/// Whether the sources of these packets can send more than `link` carries. A lone flow at the
/// link's own rate cannot: its queue is only left over from an earlier delay.
fn overloads(net: &Net, link: LinkId, packets: &[&Packet]) -> bool {
    let sources = packets.iter().map(|packet| net.model.adapter_link(net.flows[packet.flow].source)).unique();
    sources.map(|cable| net.links[cable].pace.rate().0).sum::<f64>() > net.links[link].pace.rate().0
}

/// Whether a queue consists of single packets that met by chance, as in uniform traffic at full load.
/// To pin its destination to one route amid adaptive traffic would turn it into real congestion.
fn is_chance(net: &Net, packets: &[&Packet]) -> bool {
    let flows = packets.iter().map(|packet| packet.flow).unique().count();
    let bytes: u32 = packets.iter().map(|packet| u32::from(packet.bytes)).sum();
    packets.len() < 2 * flows && bytes < 3 * net.model.scale.buffer
}

/// The cable to the one host for which all these packets are bound, if it is no faster than
/// `link`. A way around `link` would only make that cable the root.
fn limiting_host_cable(net: &Net, link: LinkId, packets: &[&Packet]) -> Option<LinkId> {
    let mut hosts = packets.iter().map(|packet| net.model.adapter_link(net.flows[packet.flow].destination));
    let cable = net.model.wiring.reverse[hosts.all_equal_value().ok()?];
    (net.links[cable].pace >= net.links[link].pace).then_some(cable)
}

/// Sends a notice against the direction of `input`, and returns how many it sent.
fn notify(net: &mut Net, input: LinkId, dlid: Lid, root: LinkId, lane: Option<Lane>) -> u64 {
    let link = net.model.wiring.reverse[input];
    // All that a source can do is isolate.
    if lane.is_none() && net.links[link].faces_host() {
        return 0;
    }
    let notice = net.control(Kind::Notice, FlowId::NONE, dlid, Sl(0));
    net.packets[notice].sequence = root.0;
    let vl = net.model.lanes.vl(crate::routing::Vl(0), net.packets[notice].lane);
    net.send_on(link, vl, notice);
    1
}

impl Admission for Arn<'_> {
    fn admit(&mut self, net: &mut Net, switch: SwitchId, id: PacketId, table: Port) -> Option<Port> {
        if let Some(detours) = &mut self.detours {
            detours.observe(net, switch);
        }
        let Packet { dlid, input, lane, .. } = net.packets[id];
        let entries = &mut self.entries[switch.index()];
        let Some(entry) = entries.get_mut(&dlid).filter(|entry| entry.expires > net.now) else {
            // Adaptive routing would spread an isolated flow over the whole reserved lane.
            return (Some(lane) == self.lane).then_some(table);
        };
        match entry.inputs.iter_mut().find(|known| known.0 == input) {
            Some(known) => known.1 = net.now,
            None => {
                entry.inputs.push((input, net.now));
                for &(root, _) in entry.roots.iter().filter(|_| entry.relays) {
                    self.counts.notices += notify(net, input, dlid, root, self.lane);
                }
            }
        }
        self.counts.rerouted += u64::from(entry.detour.is_some_and(|port| port != table));
        let Some(reserved) = self.lane.filter(|&reserved| entry.isolates || reserved == lane) else {
            return entry.detour;
        };
        self.counts.isolated += u64::from(lane != reserved);
        net.packets[id].lane = reserved;
        Some(entry.detour.unwrap_or(table))
    }

    fn pins(&self, net: &Net, switch: SwitchId, id: PacketId) -> bool {
        let Packet { dlid, lane, .. } = net.packets[id];
        let entry = self.entries[switch.index()].get(&dlid).filter(|entry| entry.expires > net.now);
        Some(lane) == self.lane || entry.is_some_and(|entry| entry.detour.is_some())
    }

    fn queued(&mut self, net: &mut Net, link: LinkId, packet: PacketId) {
        if u64::from(net.channel(link, net.packets[packet].out_vl).queued) > self.threshold
            && self.watched[link].is_none()
        {
            self.watched[link] = Some(Vec::new());
            net.set_timer(net.now + self.patience, Slot::Admission, (link.0, 0));
        }
    }

    fn steer(&mut self, net: &mut Net, flow: FlowId) {
        let flow = &mut net.flows[flow];
        let is_isolated = self.sources[net.model.host_index(flow.source)]
            .get(&flow.dlid)
            .is_some_and(|&until| until > net.now);
        flow.lane = self.lane.filter(|_| is_isolated).unwrap_or(Lane::ROUTED);
    }

    fn notice(&mut self, net: &mut Net, packet: PacketId) {
        let Packet { dlid, input, sequence, .. } = net.packets[packet];
        let link = net.links[input];
        if link.end == End::Switch {
            return self.learn(net, SwitchId(link.device), dlid, LinkId(sequence), true);
        }
        let isolated = &mut self.sources[link.device as usize];
        isolated.retain(|_, until| *until > net.now);
        isolated.insert(dlid, net.now + self.lifetime);
    }

    fn timer(&mut self, net: &mut Net, token: u32) {
        let link = LinkId(token);
        let (Some(found), Some(at)) = (self.congesting(net, link), net.model.wiring.position(link)) else {
            self.watched[link] = None;
            return;
        };
        let pause = if found.is_empty() { self.patience * 4 } else { self.lifetime.times(1.0 / REFRESHES) };
        net.set_timer(net.now + pause, Slot::Admission, (token, 0));
        let before = self.watched[link].take().unwrap_or_default();
        let mut congesting = Vec::new();
        for Congesting { dlid, root, is_incast } in found {
            let since = before.iter().find(|known| known.0 == dlid).map_or(net.now, |known| known.1);
            let has_lasted =
                is_incast || self.detours.is_none() || net.now >= since + self.lifetime.times(LASTING);
            self.learn(net, at.switch, dlid, root, has_lasted);
            congesting.push((dlid, since));
        }
        self.watched[link] = Some(congesting);
    }

    fn report(&self, counters: &mut Counters) {
        counters.insert("arn.notices".into(), self.counts.notices as f64);
        counters.insert("arn.rerouted".into(), self.counts.rerouted as f64);
        counters.insert("arn.isolated_in_switches".into(), self.counts.isolated as f64);
    }
}
