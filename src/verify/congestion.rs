//! Finds the roots of congestion from port counters and the tables.
//!
//! A port waits when the next switch has no room for its packets. The root is the port that they are
//! queued for: it is busy, but does not wait itself. So the ports that wait form a tree along the routes to
//! some host, and the root is where that tree ends.

use itertools::Itertools;
use rayon::prelude::*;

use crate::fabric::{Counter, Counters, EndpointId, Fabric, LinkId, Links, Position, SwitchId};
use crate::routing::Routing;

/// An idle fabric shows some thousands of ticks in a second.
const LEAST_WAIT: u64 = 10_000;
/// A port counts as waiting from this share of the longest wait on.
const WAITING: f64 = 0.05;
/// A root has sent at least this share of what the busiest port has, for its rate.
const BUSY: f64 = 0.7;
/// A further root must explain this share of what the first does.
const FURTHER: f64 = 0.2;
const MOST_ROOTS: usize = 8;

pub(crate) struct Root {
    pub at: Position,
    /// Further ports of the switch that explain the waits as well, for want of data counters.
    pub rivals: Vec<Position>,
    /// The links between switches that wait behind it.
    pub branches: Vec<LinkId>,
    /// The hosts whose own ports wait.
    pub senders: Vec<EndpointId>,
    /// The hosts whose routes take a branch, but not the root.
    pub victims: Vec<EndpointId>,
    /// Its share of all waits.
    pub share: f64,
}

fn ends(fabric: &Fabric) -> impl Iterator<Item = (Position, bool)> {
    let ports = fabric
        .switch_ids()
        .flat_map(|switch| fabric.cables_of(switch).map(move |(port, _)| (Position { switch, port }, false)));
    ports.chain(fabric.endpoints().iter().map(|own| (own.position, true)))
}

fn longest_wait(fabric: &Fabric, counters: &Counters) -> u64 {
    ends(fabric).map(|end| counters[(end, Counter::TransmitWait)].recent()).max().unwrap_or(0)
}

/// Whether any port waits for long enough to look for a root.
pub(crate) fn has_waits(fabric: &Fabric, counters: &Counters) -> bool {
    longest_wait(fabric, counters) >= LEAST_WAIT
}

/// The heaviest first.
pub(crate) fn roots(fabric: &Fabric, routing: &Routing, counters: &Counters) -> Vec<Root> {
    if !has_waits(fabric, counters) {
        return Vec::new();
    }
    let (links, least) = (Links::new(fabric), longest_wait(fabric, counters) as f64 * WAITING);
    let wait = |end: (Position, bool)| {
        Some(counters[(end, Counter::TransmitWait)].recent() as f64)
            .filter(|&own| own >= least)
            .unwrap_or(0.0)
    };
    let assumed = fabric.assumed_rate();
    let sent = |end: (Position, bool)| {
        let (count, rate) =
            (counters[(end, Counter::TransmitData)], fabric.cable(end.0).and_then(|cable| cable.rate));
        // A counter of 32 bits that has stopped says only that the port has been busy.
        let has_stopped: bool = count.is_saturated && count.total == Counter::TransmitData.limit();
        (!has_stopped).then(|| count.recent() as f64 / rate.unwrap_or(assumed).gbps().0)
    };
    let busiest: f64 = ends(fabric).filter_map(sent).fold(0.0, f64::max);
    let mut waits = Waits {
        fabric,
        routing,
        of_links: links.all().iter().map(|link| wait((link.near(), false))).collect(),
        of_senders: fabric
            .switch_ids()
            .map(|switch| fabric.hosts_of(switch).map(|host| wait((fabric[host].position, true))).sum())
            .collect(),
        links,
    };
    let (all, mut found): (f64, Vec<Root>) =
        (waits.of_links.iter().chain(&waits.of_senders).sum(), Vec::new());
    let business =
        |at: Position| sent((at, false)).filter(|_| busiest > 0.0).map_or(1.0, |own| own / busiest);
    while found.len() < MOST_ROOTS {
        let hosts: Vec<EndpointId> = fabric.hosts().collect();
        let ends_of = |&host: &EndpointId| {
            waits.ends_of_trees(host).into_iter().map(move |(at, weight)| (at, host, weight))
        };
        let mut candidates: Vec<(Position, EndpointId, f64)> =
            hosts.par_iter().flat_map_iter(ends_of).collect();
        candidates.retain(|&(at, ..)| {
            business(at) >= BUSY && wait((at, false)) < 4.0 * least && found.iter().all(|root| root.at != at)
        });
        let Some(&(at, _, weight)) =
            candidates.iter().max_by(|a, b| (a.2 * business(a.0)).total_cmp(&(b.2 * business(b.0))))
        else {
            break;
        };
        let is_level = |own: &&(Position, EndpointId, f64)| {
            own.0 != at && own.2 == weight && business(own.0) == business(at)
        };
        let rivals: Vec<Position> = candidates.iter().filter(is_level).map(|own| own.0).unique().collect();
        let crossing: Vec<EndpointId> =
            candidates.iter().filter(|own| own.0 == at).map(|own| own.1).collect();
        let (branches, switches) = waits.tree_of(at, &crossing);
        let explained: f64 =
            branches.iter().map(|link| std::mem::take(&mut waits.of_links[link.index()])).sum::<f64>()
                + switches
                    .iter()
                    .map(|switch| std::mem::take(&mut waits.of_senders[switch.index()]))
                    .sum::<f64>();
        if found.first().is_some_and(|first| explained / all < first.share * FURTHER) {
            break;
        }
        let senders = switches
            .iter()
            .flat_map(|&switch| fabric.hosts_of(switch))
            .filter(|&host| wait((fabric[host].position, true)) > 0.0);
        let victims: Vec<EndpointId> =
            hosts.into_iter().filter(|&host| waits.is_victim(host, at, &branches)).collect();
        found.push(Root {
            at,
            rivals,
            branches,
            senders: senders.collect(),
            victims,
            share: explained / all,
        });
    }
    found
}

/// The waits that no root has explained yet.
struct Waits<'a> {
    fabric: &'a Fabric,
    routing: &'a Routing,
    links: Links,
    of_links: Vec<f64>,
    /// By switch, those of its hosts' ports.
    of_senders: Vec<f64>,
}

impl Waits<'_> {
    /// The waiting links on the route from a switch to a host, and the first port after them.
    fn follow(&self, from: SwitchId, host: EndpointId) -> (Vec<LinkId>, Position) {
        let lid = self.fabric[host].lid;
        let waiting: Vec<LinkId> = self
            .routing
            .path(&self.links, from, lid)
            .take_while(|link| self.of_links[link.index()] > 0.0)
            .collect();
        let switch: SwitchId = waiting.last().map_or(from, |&link| self.links[link].to);
        (waiting, Position { switch, port: self.routing.lft.get(switch, lid) })
    }

    /// Each port at which waits on the routes to a host end, with their sum.
    fn ends_of_trees(&self, host: EndpointId) -> Vec<(Position, f64)> {
        let weighted = self.links.switches().filter_map(|switch| {
            let exit: Option<LinkId> =
                self.links.at(switch, self.routing.lft.get(switch, self.fabric[host].lid));
            let weight: f64 =
                exit.map_or(0.0, |link| self.of_links[link.index()]) + self.of_senders[switch.index()];
            (weight > 0.0).then(|| (self.follow(switch, host).1, weight))
        });
        weighted
            .into_grouping_map()
            .sum()
            .into_iter()
            .filter(|own| self.fabric.cable(own.0).is_some())
            .sorted_by_key(|own| own.0)
            .collect()
    }

    /// The waiting links that lead to `root` on the routes to some hosts, and the switches that they start from.
    fn tree_of(&self, root: Position, hosts: &[EndpointId]) -> (Vec<LinkId>, Vec<SwitchId>) {
        let starts = hosts
            .iter()
            .cartesian_product(self.links.switches())
            .map(|(&host, switch)| (switch, self.follow(switch, host)));
        let (switches, firsts): (Vec<SwitchId>, Vec<Option<LinkId>>) = starts
            .filter(|(_, (_, end))| *end == root)
            .map(|(switch, (waiting, _))| (switch, waiting.first().copied()))
            .unique()
            .unzip();
        (firsts.into_iter().flatten().unique().collect(), switches.into_iter().unique().collect())
    }

    fn is_victim(&self, host: EndpointId, root: Position, branches: &[LinkId]) -> bool {
        let own = &self.fabric[host];
        let is_held = |&branch: &LinkId| {
            let mut path = self.routing.path(&self.links, self.links[branch].from, own.lid);
            path.next() == Some(branch) && path.all(|link| self.links[link].near() != root)
        };
        let is_used = |branch: &&LinkId| {
            let from: SwitchId = self.links[**branch].from;
            let is_fed = |input: LinkId| {
                self.routing.lft.get(self.links[input].from, own.lid) == self.links[input].port
            };
            self.fabric.hosts_of(from).next().is_some() || self.links.incoming(from).any(is_fed)
        };
        own.position != root && branches.iter().filter(is_used).any(is_held)
    }
}
