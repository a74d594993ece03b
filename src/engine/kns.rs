//! The KNS engine: Hybrid-DOR on one VL.
//!
//! A packet corrects its coordinates one dimension after another, crossing that line's crossbar,
//! or its tree by climbing and then descending. Channels are taken in the order of dimensions,
//! and up before down within one, so traffic between routers closes no cycle. Packets that an
//! indirect switch itself sends start out of order; the verdict reports that on its own.
//!
//! It costs one pass over the switches per router, and balancing where lines are trees.

use std::cmp::Ordering::{Greater, Less};

use itertools::Itertools;
use rayon::prelude::*;

use super::detour::Stuck;
use super::paths::{Exit, PathDag, Paths};
use super::{Task, structured};
use crate::fabric::{Link, Links, SwitchId};
use crate::routing::Routing;
use crate::topology::{Kns, Place};

pub(super) fn route(task: &Task, kns: &Kns, routing: &mut Routing) -> Result<(), Stuck> {
    let fabric = task.fabric;
    let row_first = |switch: &SwitchId| coordinates(kns, *switch).iter().rev().collect_vec();
    routing.host_order =
        fabric.switch_ids().sorted_by_cached_key(row_first).flat_map(|s| fabric.hosts_of(s)).collect();
    routing.groups =
        fabric.switch_ids().map(|s| coordinates(kns, s).last().map_or(0, |&row| row as u32)).collect();
    structured::route(task, &DimensionOrder::new(task.links, kns), &hub_turns(task.links, kns), routing)
}

/// By dimension, the coordinate at which the fewest cables are missing.
pub(super) fn hub(links: &Links, kns: &Kns) -> Vec<usize> {
    let mut cables = kns.dimensions.iter().map(|&size| vec![0usize; size]).collect_vec();
    for link in links.all() {
        coordinates(kns, link.from).iter().zip(&mut cables).for_each(|(&at, cables)| cables[at] += 1);
    }
    cables.iter().map(|cables| cables.iter().position_max().unwrap_or(0)).collect()
}

/// The turns back into an earlier dimension at the routers that have its hub coordinate.
///
/// A cycle would have to leave that coordinate by such a turn and come back through the same
/// line, so they are safe all together. Detours that each took the nearest turn would soon
/// block one another.
pub(super) fn hub_turns(links: &Links, kns: &Kns) -> Vec<(u32, u32)> {
    let hub = hub(links, kns);
    let mut turns = Vec::new();
    for (arriving, link) in links.all().iter().enumerate().filter(|(_, link)| height(kns, link.to) == 0) {
        let returns = |&next: &usize| match (dimension(kns, link.from), dimension(kns, links[next].to)) {
            (Some(from), Some(to)) => to < from && coordinates(kns, link.to)[to] == hub[to],
            _ => false,
        };
        turns.extend(links.range(link.to).filter(returns).map(|next| (arriving as u32, next as u32)));
    }
    turns
}

/// `None` for a router.
pub(super) fn dimension(kns: &Kns, switch: SwitchId) -> Option<usize> {
    match kns.places[switch.index()] {
        Place::Indirect { dimension, .. } => Some(dimension),
        Place::Router { .. } => None,
    }
}

/// Empty for an indirect switch.
pub(super) fn coordinates(kns: &Kns, switch: SwitchId) -> &[usize] {
    match &kns.places[switch.index()] {
        Place::Router { coordinates } => coordinates,
        Place::Indirect { .. } => &[],
    }
}

/// The routers that differ in one coordinate, and the switches that join them.
#[derive(Default)]
struct Line {
    dimension: usize,
    routers: Vec<SwitchId>,
    /// From the bottom up.
    indirect: Vec<SwitchId>,
    /// By coordinate: the ways to the router that has it.
    crossings: Vec<Crossing>,
}

/// Each exit with the switch that it leaves, nearest first.
#[derive(Default)]
struct Crossing {
    indirect: Vec<(SwitchId, Exit)>,
    routers: Vec<(SwitchId, Exit)>,
}

struct DimensionOrder<'a> {
    kns: &'a Kns,
    /// The last dimension first.
    lines: Vec<Line>,
}

impl<'a> DimensionOrder<'a> {
    fn new(links: &Links, kns: &'a Kns) -> DimensionOrder<'a> {
        let mut lines: Vec<Line> = Vec::new();
        let switches = (0..kns.places.len()).map(SwitchId::new);
        for switch in switches.sorted_by_key(|&switch| height(kns, switch)) {
            let Place::Indirect { dimension, line, .. } = kns.places[switch.index()] else { continue };
            lines.resize_with(lines.len().max(line + 1), Line::default);
            let below =
                links.leaving(switch).iter().filter(|link| fits(kns, link) && height(kns, link.to) == 0);
            lines[line].routers.extend(below.map(|link| link.to));
            lines[line].indirect.push(switch);
            lines[line].dimension = dimension;
        }
        // By switch: the exits that stay within a line, downwards and upwards.
        let exits = |switch: usize| {
            let own = height(kns, SwitchId::new(switch));
            let within = links.range(SwitchId::new(switch)).filter(|&link| fits(kns, &links[link]));
            [Less, Greater].map(|side| {
                let leading = within.clone().filter(|&link| height(kns, links[link].to).cmp(&own) == side);
                leading.map(|link| Exit::of(links, link)).collect()
            })
        };
        let exits: Vec<[Vec<Exit>; 2]> = (0..kns.places.len()).map(exits).collect();
        let scratch = || vec![FAR; kns.places.len()];
        lines.par_iter_mut().for_each_init(scratch, |hops, line| {
            line.routers = line.routers.iter().copied().sorted_unstable().dedup().collect();
            line.crossings.resize_with(kns.dimensions[line.dimension], Crossing::default);
            for &router in &line.routers {
                line.crossings[coordinates(kns, router)[line.dimension]] = line.cross(&exits, router, hops);
            }
        });
        lines.retain(|line| !line.routers.is_empty());
        lines.sort_by_key(|line| std::cmp::Reverse(line.dimension));
        DimensionOrder { kns, lines }
    }
}

const FAR: u32 = u32::MAX / 2;

/// Whether a cable lies within one line. Routes cross a miswired one only as a checked detour.
fn fits(kns: &Kns, link: &Link) -> bool {
    match [link.from, link.to].map(|end| &kns.places[end.index()]) {
        [Place::Indirect { line: a, .. }, Place::Indirect { line: b, .. }] => a == b,
        [Place::Router { coordinates }, &Place::Indirect { dimension, line, .. }]
        | [&Place::Indirect { dimension, line, .. }, Place::Router { coordinates }] => {
            kns.line(dimension, coordinates) == line
        }
        [Place::Router { .. }, Place::Router { .. }] => false,
    }
}

/// Routers are at 0.
pub(super) fn height(kns: &Kns, switch: SwitchId) -> usize {
    match kns.places[switch.index()] {
        Place::Router { .. } => 0,
        Place::Indirect { level, .. } => usize::from(level) + 1,
    }
}

impl Line {
    /// `hops` is scratch space, by switch, and is left all `FAR`.
    fn cross(&self, exits: &[[Vec<Exit>; 2]], target: SwitchId, hops: &mut [u32]) -> Crossing {
        let mut crossing = Crossing::default();
        crossing.routers.reserve(self.routers.len());
        hops[target.index()] = 0;
        let mut settle = |switch: SwitchId, climbs: bool, ways: &mut Vec<(SwitchId, Exit)>| {
            let exits = &exits[switch.index()][usize::from(climbs)];
            let nearest = exits.iter().map(|exit| hops[exit.to as usize]).min().unwrap_or(FAR);
            if hops[switch.index()] == FAR && nearest < FAR {
                ways.extend(
                    exits.iter().filter(|exit| hops[exit.to as usize] == nearest).map(|&exit| (switch, exit)),
                );
                hops[switch.index()] = nearest + 1;
            }
        };
        self.indirect.iter().for_each(|&switch| settle(switch, false, &mut crossing.indirect));
        self.indirect.iter().rev().for_each(|&switch| settle(switch, true, &mut crossing.indirect));
        self.routers.iter().for_each(|&switch| settle(switch, true, &mut crossing.routers));
        self.indirect.iter().chain(&self.routers).for_each(|switch| hops[switch.index()] = FAR);
        crossing
    }
}

impl Paths for DimensionOrder<'_> {
    fn towards(&self, target: SwitchId, dag: &mut PathDag) {
        dag.start(self.kns.places.len(), target);
        let goal = coordinates(self.kns, target);
        if goal.is_empty() {
            return;
        }
        let is_on_the_way =
            |line: &&Line| coordinates(self.kns, line.routers[0])[..line.dimension] == goal[..line.dimension];
        for line in self.lines.iter().filter(is_on_the_way) {
            dag.extend(&line.crossings[goal[line.dimension]].indirect);
            dag.extend(&line.crossings[goal[line.dimension]].routers);
        }
        for line in self.lines.iter().filter(|line| !is_on_the_way(line)) {
            dag.extend(&line.crossings[goal[line.dimension]].indirect);
        }
    }
}
