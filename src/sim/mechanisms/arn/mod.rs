//! Adaptive routing notifications with isolation, a reconstruction.
//!
//! A switch that finds a root names the destination that fills it, and sends notifications upstream,
//! hop by hop, by the links on which packets for that destination arrive. The first switch that
//! has a way around the root consumes the notification and reroutes; failing that, the source does.
//! Wherever a notification has been, the destination's packets move to a lane of their own.

mod detour;
mod roots;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::fabric::{Lid, Port, SwitchId};
use crate::sim::limits::{PERIODS, within};
use crate::sim::link::End;
use crate::sim::packet::Lane;
use crate::sim::slots::{
    Admission, Admitted, Counters, Mechanism, Needs, Notification, Offer, Request, Rng, Role, Setup, Slots,
    Surroundings,
};
use crate::sim::table::{LinkId, Table};
use crate::sim::{Bytes, Picos};
use detour::Detours;
use roots::{Congesting, RootFinder};

/// The roots that a switch remembers for one destination.
const ROOTS: usize = 4;
/// A root repeats its notifications this many times in their lifetime.
const REFRESHES: f64 = 4.0;
/// A root is reported and isolated once a destination has congested it for this share of `lifetime`.
/// Shorter collisions are the steps of a collective, whose slowest flows isolation would slow further.
const LASTING: f64 = 0.75;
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
    /// How long an entry lives after its last notification: by default the time to drain 16 buffers.
    pub lifetime: Option<Picos>,
    /// The first VL of the reserved lane: by default the first that the routing leaves free.
    pub vl: Option<u8>,
}

impl Mechanism for ArnSettings {
    fn offers(&self) -> Vec<Offer> {
        let offer = |name, notifies: bool, isolation_lane: bool| {
            Role::Isolation.offer(
                name,
                Needs { control_lane: notifies, port_sets: notifies, isolation_lane, ..Needs::default() },
            )
        };
        vec![offer("arn", true, true), offer("notify", true, false), offer("isolate", false, true)]
    }

    fn check(&self) -> Result<()> {
        within("arn.patience", self.patience, PERIODS)?;
        within("arn.lifetime", self.lifetime, PERIODS)?;
        within("arn.share", self.share, 0.01..=1.0)
    }

    fn install<'a>(&'a self, name: &str, setup: Setup<'a>, _: &mut Rng, slots: &mut Slots<'a>) {
        slots.admission = Some(Box::new(Arn::new(self, setup, name != "isolate")));
    }
}

/// What a switch knows of one congesting destination.
#[derive(Default)]
struct Entry {
    expires: Picos,
    /// Each with when it was last heard of, the oldest first.
    roots: Vec<(LinkId, Picos)>,
    detour: Option<Port>,
    /// No port avoids the roots, so notifications go on upstream.
    relays: bool,
    /// Whether its packets move to the reserved lane.
    isolates: bool,
    /// The links by which its packets come, each with when one last did.
    inputs: Vec<(LinkId, Picos)>,
}

struct Arn<'a> {
    setup: Setup<'a>,
    finder: RootFinder<'a>,
    /// `None` for isolation alone, in which each switch acts on its own queues.
    detours: Option<Detours<'a>>,
    /// `None` for notification alone.
    lane: Option<Lane>,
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
    notifications: u64,
    rerouted: u64,
    isolated: u64,
}

impl<'a> Arn<'a> {
    fn new(settings: &ArnSettings, setup: Setup<'a>, notifies: bool) -> Arn<'a> {
        let scale = setup.scale;
        let lifetime = settings.lifetime.unwrap_or(Bytes(16 * u64::from(scale.buffer)).time_at(scale.rate));
        let sets = setup.port_sets.filter(|_| notifies);
        Arn {
            setup,
            finder: RootFinder {
                wiring: setup.wiring,
                threshold: settings.threshold.map_or(u64::from(scale.buffer / 2), |bytes| bytes.0),
                patience: settings.patience.unwrap_or(scale.packet_time * 4),
                share: settings.share,
                buffer: scale.buffer,
                skips_branches: notifies,
                is_adaptive: setup.is_adaptive && setup.port_sets.is_some_and(|sets| !sets.is_empty()),
            },
            detours: sets.map(|sets| Detours::new(setup, sets, lifetime.times(1.0 / REFRESHES))),
            lane: setup.isolation_lane,
            lifetime,
            watched: Table::filled(setup.wiring.links.len(), None),
            entries: setup.fabric.switch_ids().map(|_| FxHashMap::default()).collect(),
            sources: vec![FxHashMap::default(); setup.routing.structure.host_order.len()],
            counts: Counts::default(),
        }
    }

    /// A switch learns that `dlid` congests `root`. Until that has lasted, it only looks for a detour.
    fn learn(&mut self, at: &mut Surroundings, switch: SwitchId, dlid: Lid, root: LinkId, has_lasted: bool) {
        let (now, lifetime) = (at.now, self.lifetime);
        let entries = &mut self.entries[switch.index()];
        entries.retain(|_, entry| entry.expires > now);
        let entry = entries.entry(dlid).or_default();
        // Where paths join, the same notification comes by several links.
        let is_repeated = |&(known, heard): &(LinkId, Picos)| {
            known == root && now < heard + lifetime.times(0.5 / REFRESHES)
        };
        if entry.roots.iter().any(is_repeated) {
            return;
        }
        entry.expires = now + lifetime;
        entry.isolates |= has_lasted;
        let Some(detours) = &mut self.detours else { return };
        entry.roots.retain(|&(known, heard)| known != root && heard + lifetime > now);
        entry.roots.drain(..entry.roots.len().saturating_sub(ROOTS - 1));
        entry.roots.push((root, now));
        let way_around = detours.find(at, (switch, dlid), &entry.roots, entry.detour);
        // One of several flows that meet at a root can stay; and where no port helps, a detour
        // that ends would only move the root back.
        (entry.relays, entry.detour) = (way_around.is_none() && entry.isolates, way_around.or(entry.detour));
        let is_held = |input| self.lane.is_some_and(|lane| at.probe.holds(input, lane));
        entry.inputs.retain(|&(input, seen)| seen + lifetime > now || is_held(input));
        if entry.relays {
            for &(input, _) in &entry.inputs {
                self.counts.notifications += notify(&self.setup, at, input, dlid, root);
            }
        }
    }
}

/// Sends a notification against the direction of `input`, and returns how many it sent.
fn notify(setup: &Setup, at: &mut Surroundings, input: LinkId, dlid: Lid, root: LinkId) -> u64 {
    let link = setup.wiring.reverse[input];
    // All that a source can do is isolate.
    if setup.isolation_lane.is_none() && setup.wiring.links[link].faces_host() {
        return 0;
    }
    at.outbox.push(Notification { link, dlid, root });
    1
}

impl Admission for Arn<'_> {
    fn admit(&mut self, request: &Request, mut at: Surroundings) -> Admitted {
        let Request { switch, link: input, dlid, lane, table, .. } = *request;
        if let Some(detours) = &mut self.detours {
            detours.observe(&at, switch);
        }
        let entries = &mut self.entries[switch.index()];
        let Some(entry) = entries.get_mut(&dlid).filter(|entry| entry.expires > at.now) else {
            // Adaptive routing would spread an isolated flow over the whole reserved lane.
            return Admitted { port: (Some(lane) == self.lane).then_some(table), lane };
        };
        match entry.inputs.iter_mut().find(|known| known.0 == input) {
            Some(known) => known.1 = at.now,
            None => {
                entry.inputs.push((input, at.now));
                for &(root, _) in entry.roots.iter().filter(|_| entry.relays) {
                    self.counts.notifications += notify(&self.setup, &mut at, input, dlid, root);
                }
            }
        }
        self.counts.rerouted += u64::from(entry.detour.is_some_and(|port| port != table));
        let Some(reserved) = self.lane.filter(|&reserved| entry.isolates || reserved == lane) else {
            return Admitted { port: entry.detour, lane };
        };
        self.counts.isolated += u64::from(lane != reserved);
        Admitted { port: Some(entry.detour.unwrap_or(table)), lane: reserved }
    }

    fn pins(&self, request: &Request, now: Picos) -> bool {
        let entry =
            self.entries[request.switch.index()].get(&request.dlid).filter(|entry| entry.expires > now);
        Some(request.lane) == self.lane || entry.is_some_and(|entry| entry.detour.is_some())
    }

    fn lane_at_source(&self, host: usize, dlid: Lid, now: Picos) -> Lane {
        let is_isolated = self.sources[host].get(&dlid).is_some_and(|&until| until > now);
        self.lane.filter(|_| is_isolated).unwrap_or(Lane::ROUTED)
    }

    fn on_queue(&mut self, link: LinkId, bytes: u32, now: Picos) -> Option<Picos> {
        (u64::from(bytes) > self.finder.threshold && self.watched[link].is_none()).then(|| {
            self.watched[link] = Some(Vec::new());
            now + self.finder.patience
        })
    }

    fn on_timer(&mut self, link: LinkId, mut at: Surroundings) -> Option<Picos> {
        let before = self.watched[link].take().unwrap_or_default();
        let (found, output) = self.finder.congesting(&at, link).zip(self.setup.wiring.position(link))?;
        let pause =
            if found.is_empty() { self.finder.patience * 4 } else { self.lifetime.times(1.0 / REFRESHES) };
        let mut congesting = Vec::new();
        for Congesting { dlid, root, is_incast } in found {
            let since = before.iter().find(|known| known.0 == dlid).map_or(at.now, |known| known.1);
            let has_lasted =
                is_incast || self.detours.is_none() || at.now >= since + self.lifetime.times(LASTING);
            self.learn(&mut at, output.switch, dlid, root, has_lasted);
            congesting.push((dlid, since));
        }
        self.watched[link] = Some(congesting);
        Some(at.now + pause)
    }

    fn on_notification(&mut self, Notification { link, dlid, root }: Notification, mut at: Surroundings) {
        let link = &self.setup.wiring.links[link];
        if link.end == End::Switch {
            return self.learn(&mut at, SwitchId(link.device), dlid, root, true);
        }
        let isolated = &mut self.sources[link.device as usize];
        isolated.retain(|_, until| *until > at.now);
        isolated.insert(dlid, at.now + self.lifetime);
    }

    fn report(&self, counters: &mut Counters) {
        counters.insert("arn.notices".into(), self.counts.notifications as f64);
        counters.insert("arn.rerouted".into(), self.counts.rerouted as f64);
        counters.insert("arn.isolated_in_switches".into(), self.counts.isolated as f64);
    }
}
