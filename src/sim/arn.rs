//! Adaptive routing notifications with isolation, a reconstruction.
//!
//! A switch that finds a root names the destination that fills it, and sends notices upstream,
//! hop by hop, by the links on which packets for that destination arrive. The first switch that
//! has a way around the root consumes the notice and reroutes; failing that, the source does.
//! Wherever a notice has been, the destination's packets move to a lane of their own.

use itertools::Itertools;
use rand::seq::SliceRandom;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::link::End;
use super::net::Net;
use super::packet::{Kind, Lane, Packet};
use super::settings::{PERIODS, within};
use super::slots::{Admission, Counters, Slot};
use super::table::{FlowId, LinkId, PacketId, Table};
use super::{Bytes, Picos};
use crate::error::Result;
use crate::fabric::{Lid, Port, SwitchId};
use crate::routing::{PortSets, Sl};

/// The roots that a switch remembers for one destination.
const ROOTS: usize = 4;
/// A root repeats its notices this many times in their lifetime.
const REFRESHES: f64 = 4.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ArnSettings {
    /// The queue that makes an output suspect: by default half of `switch.buffer`.
    pub threshold: Option<Bytes>,
    /// How long it must then stay over it: by default four packet times.
    pub patience: Option<Picos>,
    /// The share of that queue from which a destination counts as congesting.
    pub share: f64,
    /// How long an entry lives after its last notice: by default the time to drain 16 buffers.
    pub lifetime: Option<Picos>,
    /// The first VL of the reserved lane: by default the first that the routing leaves free.
    pub vl: Option<u8>,
}

impl Default for ArnSettings {
    fn default() -> ArnSettings {
        ArnSettings { threshold: None, patience: None, share: 0.4, lifetime: None, vl: None }
    }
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
    /// The links by which its packets come, each with when one last did.
    inputs: Vec<(LinkId, Picos)>,
}

pub(super) struct Arn<'a> {
    /// `None` for isolation alone, in which each switch acts on its own queues.
    sets: Option<&'a PortSets>,
    /// `None` for notification alone.
    lane: Option<Lane>,
    threshold: u64,
    patience: Picos,
    lifetime: Picos,
    watched: Table<LinkId, bool>,
    /// By switch, then destination.
    entries: Vec<FxHashMap<Lid, Entry>>,
    /// By rank, then destination: until when it is isolated.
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
        Arn {
            sets,
            lane,
            threshold: settings.threshold.map_or(u64::from(scale.buffer / 2), |bytes| bytes.0),
            patience: settings.patience.unwrap_or(scale.packet_time * 4),
            lifetime: settings.lifetime.unwrap_or(Bytes(16 * u64::from(scale.buffer)).time_at(scale.rate)),
            watched: Table::filled(net.links.len(), false),
            entries: model.fabric.switch_ids().map(|_| FxHashMap::default()).collect(),
            sources: vec![FxHashMap::default(); model.terminals.count()],
            counts: Counts::default(),
        }
    }

    /// The destinations that fill the queues for `link`, if it is a root. `None` if none is long.
    fn culprits(&self, net: &Net, link: LinkId) -> Option<Vec<Lid>> {
        let long = net
            .channels_of(link)
            .filter(|&id| u64::from(net.channels[id].queued) > self.threshold)
            .collect_vec();
        let mut culprits = Vec::new();
        for &channel in &long {
            let is_branch =
                net.starved_since(link, net.link_and_vl(channel).1, net.now.since(self.patience * 4));
            if is_branch && self.sets.is_some() && net.links[link].end != End::Terminal {
                continue;
            }
            let packets = net.waiting_for(channel).map(|id| &net.packets[id]);
            let bound = packets.filter(|packet| packet.kind == Kind::Data && net.output(packet) == link);
            let lids = bound.map(|packet| packet.dlid).sorted_unstable().collect_vec();
            let least = net.model.settings.arn.share * lids.len() as f64;
            culprits.extend(
                lids.into_iter().dedup_with_count().filter(|lid| lid.0 as f64 >= least).map(|lid| lid.1),
            );
        }
        (!long.is_empty()).then_some(culprits)
    }

    /// A switch learns that `dlid` congests `root`.
    fn learn(&mut self, net: &mut Net, switch: SwitchId, dlid: Lid, root: LinkId) {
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
        let Some(sets) = self.sets else { return };
        entry.roots.retain(|&(known, heard)| known != root && heard + lifetime > now);
        entry.roots.drain(..entry.roots.len().saturating_sub(ROOTS - 1));
        entry.roots.push((root, now));
        let way_around = way_around(net, sets, switch, dlid, entry);
        // One of several flows that meet at a root can stay; and where no port helps, a detour
        // that ends would only move the root back.
        (entry.relays, entry.detour) = (way_around.is_none(), way_around.or(entry.detour));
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

/// A port from which the tables lead to `dlid` past none of the entry's roots: the one in use
/// if it still does, or else the one with the shortest queues.
fn way_around(net: &mut Net, sets: &PortSets, switch: SwitchId, dlid: Lid, entry: &Entry) -> Option<Port> {
    let (model, table) = (net.model, net.model.routing.lft.get(switch, dlid));
    let output = |port| model.wiring.links[model.wiring.port_zero[switch.index()]].output(port);
    let avoids = |port: &Port| {
        !model.route(output(*port), dlid).any(|link| entry.roots.iter().any(|root| root.0 == link))
    };
    let mut ports = sets.choices(switch, dlid, table).to_vec();
    ports.shuffle(&mut net.rng);
    let load = |port: &Port| {
        net.channels_of(output(*port))
            .map(|id| u64::from(net.backlog(output(*port), net.link_and_vl(id).1)))
            .sum::<u64>()
    };
    entry.detour.filter(avoids).or_else(|| ports.into_iter().filter(avoids).min_by_key(load))
}

/// Sends a notice against the direction of `input`, and returns how many it sent.
fn notify(net: &mut Net, input: LinkId, dlid: Lid, root: LinkId, lane: Option<Lane>) -> u64 {
    let link = net.model.wiring.reverse[input];
    // All that a source can do is isolate.
    if lane.is_none() && net.links[link].end == End::Terminal {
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
        let Some(reserved) = self.lane else { return entry.detour };
        self.counts.isolated += u64::from(lane != reserved);
        net.packets[id].lane = reserved;
        Some(entry.detour.unwrap_or(table))
    }

    fn queued(&mut self, net: &mut Net, link: LinkId, packet: PacketId) {
        if u64::from(net.channel(link, net.packets[packet].out_vl).queued) > self.threshold
            && !self.watched[link]
        {
            self.watched[link] = true;
            net.set_timer(net.now + self.patience, Slot::Admission, (link.0, 0));
        }
    }

    fn steer(&mut self, net: &mut Net, flow: FlowId) {
        let flow = &mut net.flows[flow];
        let is_isolated =
            self.sources[flow.source.index()].get(&flow.dlid).is_some_and(|&until| until > net.now);
        flow.lane = self.lane.filter(|_| is_isolated).unwrap_or(Lane::ROUTED);
    }

    fn notice(&mut self, net: &mut Net, packet: PacketId) {
        let Packet { dlid, input, sequence, .. } = net.packets[packet];
        let link = net.links[input];
        if link.end == End::Switch {
            return self.learn(net, SwitchId(link.device), dlid, LinkId(sequence));
        }
        let isolated = &mut self.sources[link.device as usize];
        isolated.retain(|_, until| *until > net.now);
        isolated.insert(dlid, net.now + self.lifetime);
    }

    fn timer(&mut self, net: &mut Net, token: u32) {
        let link = LinkId(token);
        let (Some(culprits), Some(at)) = (self.culprits(net, link), net.model.wiring.position(link)) else {
            self.watched[link] = false;
            return;
        };
        let pause =
            if culprits.is_empty() { self.patience * 4 } else { self.lifetime.times(1.0 / REFRESHES) };
        net.set_timer(net.now + pause, Slot::Admission, (token, 0));
        culprits.into_iter().for_each(|dlid| self.learn(net, at.switch, dlid, link));
    }

    fn report(&self, counters: &mut Counters) {
        counters.insert("arn.notices".into(), self.counts.notices as f64);
        counters.insert("arn.rerouted".into(), self.counts.rerouted as f64);
        counters.insert("arn.isolated_in_switches".into(), self.counts.isolated as f64);
    }
}
