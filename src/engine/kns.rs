//! The KNS engine: Hybrid-DOR, with a second VL for the traffic of switch LIDs.
//!
//! A packet corrects its coordinates one dimension after another, crossing that line's crossbar,
//! or its tree by climbing and then descending. Channels are taken in the order of dimensions,
//! and up before down within one, so traffic between routers closes no cycle on one VL.
//!
//! Traffic to and from an indirect switch must turn back into an earlier dimension. On one VL that
//! closes a credit loop, which the published routing accepts. Two rules avoid it:
//!
//! - Traffic *to* an indirect switch turns back only at the hub coordinate (`hub_turns`).
//! - Traffic *from* one descends to a router on VL 1, by turns that no other traffic takes. No
//!   packet on VL 0 ever waits for those channels, so they lie on no cycle, and from that router
//!   on the packet is like a host's.
//!
//! A turn back also leads onto VL 1 for one link. A whole KNS does not need that, but it lets a
//! crossbar that has lost its cable to the hub be reached through another router.
//!
//! It costs one pass over the switches per switch, and balancing where lines are trees.

use std::cmp::Ordering::{Greater, Less};

use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::detour::{Protect, Rules, Stuck};
use super::paths::{Exit, PathDag, Paths};
use super::{Task, structured};
use crate::fabric::{Link, Links, Port, SwitchId};
use crate::routing::{Routing, Sl2Vl, SwitchSl2Vl, Vl, VlMap};
use crate::topology::{Kns, Place};

/// Hybrid-DOR on two VLs, in which no traffic can close a credit loop.
pub(super) fn route(task: &Task, kns: &Kns, routing: &mut Routing) -> Result<(), Stuck> {
    let paths = DimensionOrder::new(task, kns, Protect::Everything);
    routing.sl2vl = paths.sl2vl(task);
    routing.lanes.width = 2;
    // The argument above takes each line's network for a tree, which a miswired one need not be.
    let rules = Rules { check: kns.stages > 1, ..Rules::new(Protect::Everything) };
    follow(task, &paths, rules, routing)
}

/// Hybrid-DOR as published, in which the traffic of switch LIDs can close a credit loop.
pub(super) fn route_on_one_vl(task: &Task, kns: &Kns, routing: &mut Routing) -> Result<(), Stuck> {
    // The rule does not provide for adapters on indirect switches.
    let check = task.fabric.endpoints().iter().any(|endpoint| height(kns, endpoint.position.switch) > 0);
    let paths = DimensionOrder::new(task, kns, Protect::Adapters);
    follow(task, &paths, Rules { check, ..Rules::new(Protect::Adapters) }, routing)
}

fn follow(task: &Task, paths: &DimensionOrder, rules: Rules, routing: &mut Routing) -> Result<(), Stuck> {
    let (fabric, kns) = (task.fabric, paths.kns);
    let row_first = |switch: &SwitchId| coordinates(kns, *switch).iter().rev().collect_vec();
    routing.host_order =
        fabric.switch_ids().sorted_by_cached_key(row_first).flat_map(|s| fabric.hosts_of(s)).collect();
    routing.groups =
        fabric.switch_ids().map(|s| coordinates(kns, s).last().map_or(0, |&row| row as u32)).collect();
    structured::route(task, paths, Rules { welcome: &hub_turns(task.links, kns), ..rules }, routing)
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
    // The link after a turn back may be on a VL of its own, from which no route has gone on yet.
    for up in turns.iter().map(|&(_, up)| up).unique().collect_vec() {
        let onward =
            links.range(links[up as usize].to).filter(|&next| links[next].to != links[up as usize].from);
        turns.extend(onward.map(|next| (up, next as u32)));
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
    /// The ways to each switch of `indirect`. Empty in the published routing.
    approaches: Vec<Crossing>,
}

/// Each exit with the switch that it leaves, nearest first.
#[derive(Default)]
struct Crossing {
    indirect: Vec<(SwitchId, Exit)>,
    routers: Vec<(SwitchId, Exit)>,
}

/// The exits of a switch that stay within its lines, downwards and upwards.
type Exits = [Vec<Exit>; 2];

struct DimensionOrder<'a> {
    kns: &'a Kns,
    /// The last dimension first.
    lines: Vec<Line>,
    hub: Vec<usize>,
    /// By switch: the link on which an indirect switch sends its own packets down, on VL 1.
    /// The published routing has none.
    escapes: Vec<Option<Exit>>,
}

impl<'a> DimensionOrder<'a> {
    fn new(task: &Task, kns: &'a Kns, protect: Protect) -> DimensionOrder<'a> {
        let links = task.links;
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
        let exits = |switch: usize| {
            let own = height(kns, SwitchId::new(switch));
            let within = links.range(SwitchId::new(switch)).filter(|&link| fits(kns, &links[link]));
            [Less, Greater].map(|side| {
                let leading = within.clone().filter(|&link| height(kns, links[link].to).cmp(&own) == side);
                leading.map(|link| Exit::of(links, link)).collect()
            })
        };
        let exits: Vec<Exits> = (0..kns.places.len()).map(exits).collect();
        let escapes = match protect {
            Protect::Everything => escapes(&lines, &exits),
            Protect::Adapters => vec![None; exits.len()],
        };
        let is_regular = kns.flaws.is_empty() && task.demand.is_even() && task.fabric.lmc() == 0;
        let scratch = || vec![FAR; kns.places.len()];
        lines.par_iter_mut().for_each_init(scratch, |hops, line| {
            line.routers = line.routers.iter().copied().sorted_unstable().dedup().collect();
            line.crossings.resize_with(kns.dimensions[line.dimension], Crossing::default);
            let ways = (is_regular && kns.stages > 1 && protect == Protect::Everything)
                .then(|| line.ways_down(links, &exits, &escapes))
                .flatten();
            for (nth, &router) in line.routers.iter().enumerate() {
                let way = ways.as_ref().map(|ways| &ways[nth][..]);
                line.crossings[coordinates(kns, router)[line.dimension]] =
                    line.cross(&exits, &escapes, router, way, hops);
            }
            if protect == Protect::Everything {
                line.approaches =
                    line.indirect.iter().map(|&to| line.cross(&exits, &escapes, to, None, hops)).collect();
            }
        });
        lines.retain(|line| !line.routers.is_empty());
        lines.sort_by_key(|line| std::cmp::Reverse(line.dimension));
        DimensionOrder { kns, lines, hub: hub(links, kns), escapes }
    }

    /// VL 1 for what an indirect switch or its adapters send, from one escape link to the next,
    /// and after a turn back. Links to adapters stay on VL 0.
    fn sl2vl(&self, task: &Task) -> Sl2Vl {
        let Task { fabric, links, .. } = *task;
        let table = |switch: SwitchId| {
            let adapters = fabric.endpoints_of(switch).map(|endpoint| fabric[endpoint].position.port);
            let own_ports = adapters.chain([Port::MANAGEMENT]).collect_vec();
            let is_escape = |link: usize| {
                self.escapes[links[link].from.index()].is_some_and(|exit| exit.link as usize == link)
            };
            let is_indirect = height(self.kns, switch) > 0;
            SwitchSl2Vl::from_fn(fabric[switch].ports, |input, output| {
                let shifts = match (links.at(switch, input), links.at(switch, output)) {
                    (Some(back), Some(out)) if is_indirect => {
                        is_escape(links[back].reverse as usize) && is_escape(out)
                    }
                    (Some(back), Some(out)) => {
                        dimension(self.kns, links[out].to) < dimension(self.kns, links[back].to)
                    }
                    _ => is_indirect && own_ports.contains(&input) && !own_ports.contains(&output),
                };
                if shifts { VlMap::from_fn(|_| Vl(1)) } else { VlMap::ZERO }
            })
        };
        let switches = (0..fabric.switch_count()).into_par_iter().map(SwitchId::new).map(table).collect();
        Sl2Vl::PerPort { switches, endpoints: vec![VlMap::ZERO; fabric.endpoints().len()] }
    }
}

/// By switch, its escape link. Each leads to the child that the fewest others lead to, so that
/// every switch has a parent whose escape link passes it by, and through which hosts can reach it.
fn escapes(lines: &[Line], exits: &[Exits]) -> Vec<Option<Exit>> {
    let mut escapes = vec![None; exits.len()];
    let mut chosen: FxHashMap<u32, usize> = FxHashMap::default();
    for (number, line) in lines.iter().enumerate() {
        chosen.clear();
        for &switch in &line.indirect {
            // Each line starts at another child, so that the escapes do not all end in one row.
            let [down, _] = &exits[switch.index()];
            let children = down.iter().cycle().skip(number % down.len().max(1)).take(down.len());
            let escape = children.min_by_key(|exit| chosen.get(&exit.to)).copied();
            escape.into_iter().for_each(|exit| *chosen.entry(exit.to).or_default() += 1);
            escapes[switch.index()] = escape;
        }
    }
    escapes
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
    /// For each router, the links from it up to a top switch, reversed. As under D-mod-K, no two
    /// routers share a link, so none inside the tree carries more than a router's cable.
    /// `None` if the tree has no room for that.
    fn ways_down(&self, links: &Links, exits: &[Exits], escapes: &[Option<Exit>]) -> Option<Vec<Vec<u32>>> {
        let is_escape =
            |link: u32| escapes[links[link as usize].from.index()].is_some_and(|exit| exit.link == link);
        let from_above =
            |switch: SwitchId| exits[switch.index()][1].iter().map(|up| links[up.link as usize].reverse);
        let last_link = |&router: &SwitchId| {
            from_above(router)
                .filter(|&link| self.indirect.contains(&links[link as usize].from))
                .exactly_one()
                .ok()
        };
        let mut ways: Vec<Vec<u32>> =
            self.routers.iter().map(|router| Some(vec![last_link(router)?])).collect::<Option<_>>()?;
        let mut taken = FxHashSet::default();
        for stage in 0.. {
            let growing = ways.iter_mut().filter(|way| way.len() > stage).collect_vec();
            if growing.is_empty() {
                break;
            }
            // A way that has come over an escape link has fewer choices, so it goes first.
            for way in growing.into_iter().sorted_by_key(|way| !is_escape(way[stage])) {
                let mut above = from_above(links[way[stage] as usize].from).peekable();
                if above.peek().is_some() {
                    way.push(
                        above.find(|&link| {
                            !(is_escape(link) && is_escape(way[stage])) && taken.insert(link)
                        })?,
                    );
                }
            }
        }
        Some(ways)
    }

    /// The shortest climbs and descents to one switch of the line. They never go from one escape
    /// link to the next, and descend only on `way` if there is one. `hops` is scratch space, by
    /// switch, and is left all `FAR`.
    fn cross(
        &self,
        exits: &[Exits],
        escapes: &[Option<Exit>],
        target: SwitchId,
        way: Option<&[u32]>,
        hops: &mut [u32],
    ) -> Crossing {
        let mut crossing = Crossing::default();
        crossing.routers.reserve(self.routers.len());
        hops[target.index()] = 0;
        let mut settle = |switch: SwitchId, climbs: bool, ways: &mut Vec<(SwitchId, Exit)>| {
            let is_reserved = |exit: &Exit| {
                escapes[switch.index()].is_some_and(|own| own.link == exit.link)
                    && escapes[exit.to as usize]
                        .is_some_and(|next| hops[next.to as usize] < hops[exit.to as usize])
            };
            let exits = exits[switch.index()][usize::from(climbs)].iter().filter(|exit| {
                climbs || (!is_reserved(exit) && way.is_none_or(|way| way.contains(&exit.link)))
            });
            let nearest = exits.clone().map(|exit| hops[exit.to as usize]).min().unwrap_or(FAR);
            if hops[switch.index()] == FAR && nearest < FAR {
                ways.extend(
                    exits.filter(|exit| hops[exit.to as usize] == nearest).map(|&exit| (switch, exit)),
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
        let mut goal = coordinates(self.kns, target).to_vec();
        let home = self.lines.iter().position(|line| goal.is_empty() && line.indirect.contains(&target));
        if let Some(line) = home.map(|home| &self.lines[home]) {
            // Outside its own line, an indirect switch is reached as that line's hub router is.
            let mut approaches = line.indirect.iter().zip(&line.approaches);
            let Some((_, approach)) = approaches.find(|&(&switch, _)| switch == target) else { return };
            dag.extend(&approach.indirect);
            dag.extend(&approach.routers);
            goal = coordinates(self.kns, line.routers[0]).to_vec();
            goal[line.dimension] = self.hub[line.dimension];
        }
        if goal.is_empty() {
            return;
        }
        let is_on_the_way =
            |line: &&Line| coordinates(self.kns, line.routers[0])[..line.dimension] == goal[..line.dimension];
        let others = self.lines.iter().enumerate().filter(|&(number, _)| Some(number) != home);
        for line in others.map(|(_, line)| line).filter(is_on_the_way) {
            dag.extend(&line.crossings[goal[line.dimension]].indirect);
            dag.extend(&line.crossings[goal[line.dimension]].routers);
        }
        // The remaining indirect switches carry only their own packets.
        for line in &self.lines {
            if line.approaches.is_empty() && !is_on_the_way(&line) {
                dag.extend(&line.crossings[goal[line.dimension]].indirect);
            }
            for &switch in &line.indirect {
                if !dag.is_routed(switch.0) {
                    dag.push(switch, self.escapes[switch.index()]);
                }
            }
        }
    }
}
