//! The fat-tree engine: up/down routes on one VL.
//!
//! A regular tree gets D-mod-K, and so does one that only lacks some parts, whose broken routes are
//! then mended. On any other, each host first reserves the least used way down to it, and the
//! balancer then settles all routes around those. Paths are shortest unless those are too narrow.
//!
//! It cannot deadlock because all routes, to switches too, obey one total order (`up_down`).
//! That order is the tree's own but for a thin subtree (`pivot`), so hosts lose no paths.
//! D-mod-K costs a few vector operations per column; balancing, a few passes over all links.

mod d_mod_k;
mod longer_paths;
mod mend;
mod pivot;
mod pods;

use super::balance::{self, Reservation};
use super::columns::Target;
use super::tuning::balance::{LONGER_PATHS_MARGIN, NEAR_THE_FLOOR};
use super::tuning::mend::good_enough;
use super::up_down::{self, UpDown};
use super::{Engine, Problem, Routed, columns, multipath};
use crate::error::Result;
use crate::fabric::{EndpointId, LinkId, PerSwitch, SwitchId};
use crate::floor::Floors;
use crate::topology::{Shape, Tree};
use d_mod_k::RegularTree;
use itertools::Itertools;
use longer_paths::LongerPaths;
use pods::Pods;

pub(super) struct FatTreeEngine;

impl Engine for FatTreeEngine {
    fn name(&self) -> &'static str {
        "fat-tree"
    }

    fn suits(&self, shape: &Shape) -> bool {
        matches!(shape, Shape::FatTree(_))
    }

    fn route(&self, problem: &Problem, shape: &Shape, _vls: u8) -> Result<Routed> {
        let Problem { fabric, links, .. } = *problem;
        let levels: PerSwitch<u8> = match shape {
            Shape::FatTree(tree) => tree.levels.clone().into(),
            _ => Tree::recognise(fabric, links).map_err(|reason| self.unfit(reason))?.levels.into(),
        };
        let pods = Pods::new(links, &levels);
        let by_pod = pods.switches_in_order();
        // A cable within a level must be no shortcut, or it would draw all traffic between its ends.
        let length = |link: LinkId| match levels[links[link].from].abs_diff(levels[links[link].to]) {
            0 => 2,
            apart => u16::from(apart),
        };
        let up_down = UpDown::new(links, pivot::order(fabric, links, &levels, None), length);
        let mut routing = self.blank_routing(problem)?;
        routing.structure.host_order = by_pod.iter().flat_map(|&switch| fabric.hosts_of(switch)).collect();
        let mut targets = columns::targets(fabric, &mut routing.lft);
        up_down.route_unloaded(&mut targets);
        let (place, ranks) = (up_down::ranks(&by_pod), up_down.ranks());
        targets.sort_by_key(|target| place[target.switch]);
        let floor = || Floors::new(fabric, links).of_busy_time(&problem.inverse_rate);
        let regular =
            problem.traffic.is_uniform().then(|| RegularTree::recognise(fabric, links, &levels, &pods));
        let by_formula = regular.flatten().and_then(|tree| {
            if tree.has_all_cables && tree.has_all_hosts && problem.is_uniform() {
                tree.route(&mut targets);
                return Some("the fabric is a regular fat-tree: D-mod-K");
            }
            pivot::keeps_all_paths(links, &levels, &ranks).then(|| tree.route(&mut targets))?;
            let floor = floor();
            let peak = mend::mend(problem, &tree, (&levels, &ranks), floor, &mut targets)?;
            let leaves = links.switches().filter(|&switch| levels[switch] == 0);
            let leaves_have_all_uplinks = leaves.map(|leaf| links.leaving(leaf).len()).all_equal();
            (peak <= floor * good_enough(fabric.host_count(), leaves_have_all_uplinks))
                .then_some("the fabric is a regular fat-tree with faults: D-mod-K, mended around them")
        });
        let reason = by_formula.unwrap_or_else(|| {
            let reservations = reserve_ways_down(problem, &levels, &routing.structure.host_order);
            // The floor is for uniform traffic.
            let floor = problem.traffic.is_uniform().then(floor);
            match balance_tree(problem, (&up_down, &levels), &mut targets, &reservations, floor) {
                true => "the fabric is an irregular fat-tree: balanced up/down routes, longer where the shortest are too narrow",
                false => "the fabric is a fat-tree, but not a regular one: balanced up/down routes",
            }
        });
        (routing.structure.levels, routing.structure.ranks, routing.structure.groups) =
            (levels.to_vec(), ranks.to_vec(), pods.groups());
        multipath::spread_over_port_sets(fabric, &mut routing);
        Ok(Routed { routing, reason: reason.into() })
    }
}

/// Balances over the shortest paths, and over longer ones too if that lowers a peak which is far above
/// the floor. Returns whether it does.
fn balance_tree(
    problem: &Problem,
    (up_down, levels): (&UpDown, &PerSwitch<u8>),
    targets: &mut [Target],
    reservations: &[Reservation],
    floor: Option<f32>,
) -> bool {
    let peak = balance::balance(problem, up_down, targets, reservations, floor);
    let longer = LongerPaths::new(problem.links, up_down, levels);
    if floor.is_some_and(|floor| peak <= floor * NEAR_THE_FLOOR) || !longer.adds_any(targets) {
        return false;
    }
    let columns = targets.iter().flat_map(|target| &target.hosts);
    let shortest: Vec<Vec<u8>> = columns.map(|column| column.entries.to_vec()).collect();
    let wide = balance::balance(problem, &longer, targets, reservations, floor);
    if wide <= peak * LONGER_PATHS_MARGIN {
        return true;
    }
    let columns = targets.iter_mut().flat_map(|target| &mut target.hosts);
    columns.zip(shortest).for_each(|(column, entries)| column.entries.copy_from_slice(&entries));
    false
}

/// The ranks and the groups of a tree. With the same pivot, a failure changes the order only nearby.
pub(super) fn ranks_and_groups(
    problem: &Problem,
    levels: &PerSwitch<u8>,
    pivot: Option<SwitchId>,
) -> (PerSwitch<u32>, Vec<u32>) {
    let order = pivot::order(problem.fabric, problem.links, levels, pivot);
    (up_down::ranks(&order), Pods::new(problem.links, levels).groups())
}

/// Reserves for each host the links from a top switch down to it. The result is by endpoint.
///
/// Flows to one host never compete in a permutation, so a way down that serves few hosts is
/// what keeps the bisection high. The balancer would not find that from an empty fabric.
fn reserve_ways_down(problem: &Problem, levels: &PerSwitch<u8>, hosts: &[EndpointId]) -> Vec<Reservation> {
    let Problem { fabric, links, traffic, inverse_rate, .. } = problem;
    let mut reservations = vec![Reservation::default(); fabric.endpoints().len()];
    let (mut on_link, mut on_switch) = (links.per_link(0i64), links.per_switch(0i64));
    for &host in hosts.iter().sorted_by_key(|&&host| -traffic.total_towards(host)) {
        let (load, mut way) = (traffic.total_towards(host), Vec::new());
        let mut at = fabric[host].position.switch;
        loop {
            let from_above = links.incoming(at).filter(|&down| levels[links[down].from] > levels[at]);
            let cost = |&down: &LinkId| {
                let busy_time = (on_link[down] + load) as f32 * inverse_rate[down];
                (busy_time.to_bits(), on_switch[links[down].from], links[down].from)
            };
            let Some(down) = from_above.min_by_key(cost) else { break };
            at = links[down].from;
            on_link[down] += load;
            on_switch[at] += load;
            way.push(down);
        }
        reservations[host.index()] = Reservation { links: way, load };
    }
    reservations
}
