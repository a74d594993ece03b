//! The fat-tree engine: shortest up/down routes on one VL.
//!
//! A regular tree gets D-mod-K. On any other, each host first claims the least used way down to
//! it, and the balancer then settles all routes around those.
//!
//! It cannot deadlock because all routes, to switches too, obey one total order (`up_down`).
//! That order is the tree's own but for a thin subtree (`pivot`), so hosts lose no paths.
//! D-mod-K costs a few vector operations per column; balancing, a few passes over all links.

mod d_mod_k;
mod pivot;
mod pods;

use itertools::Itertools;

use super::balance::{self, Claim};
use super::columns;
use super::up_down::{self, UpDown};
use super::{Engine, Task, multipath};
use crate::error::Result;
use crate::fabric::{EndpointId, SwitchId};
use crate::routing::Routing;
use d_mod_k::RegularTree;
use pods::Pods;

/// The routing, and how it was made.
pub(super) fn route(task: &Task, levels: &[u8]) -> Result<(Routing, String)> {
    let Task { fabric, links, .. } = *task;
    let pods = Pods::new(links, levels);
    let by_pod = pods.switches_in_order();
    // A cable between equals must be no shortcut, or it would draw all traffic between its ends.
    let length = |link: usize| match levels[links[link].from.index()].abs_diff(levels[links[link].to.index()])
    {
        0 => 2,
        apart => u16::from(apart),
    };
    let up_down = UpDown::new(links, pivot::order(fabric, links, levels, None), length);
    let mut routing = task.blank()?;
    routing.host_order = by_pod.iter().flat_map(|&switch| fabric.hosts_of(switch)).collect();
    let mut targets = columns::targets(fabric, &mut routing.lft);
    up_down.route_unloaded(&mut targets);
    let regular =
        task.demand.is_even().then(|| RegularTree::recognise(fabric, links, levels, &pods)).flatten();
    let method = match regular {
        Some(tree) => {
            tree.route(&mut targets);
            "a regular fat-tree: D-mod-K"
        }
        None => {
            let place = by_pod
                .iter()
                .enumerate()
                .sorted_by_key(|&(_, switch)| switch)
                .map(|(place, _)| place)
                .collect_vec();
            targets.sort_by_key(|target| place[target.switch.index()]);
            let claims = claim_ways_down(task, levels, &routing.host_order);
            balance::balance(task, &up_down, &mut targets, &claims);
            "a fat-tree, but not a regular one: balanced up/down routes"
        }
    };
    (routing.levels, routing.ranks, routing.groups) = (levels.to_vec(), up_down.ranks(), pods.groups());
    multipath::spread_over_port_sets(task, &mut routing);
    routing.engine = Engine::FatTree.to_string();
    Ok((routing, format!("the fabric is {method}")))
}

/// The ranks and the groups of a tree. With the same pivot, a failure changes the order only nearby.
pub(super) fn ranks_and_groups(task: &Task, levels: &[u8], pivot: Option<SwitchId>) -> (Vec<u32>, Vec<u32>) {
    let order = pivot::order(task.fabric, task.links, levels, pivot);
    (up_down::ranks(&order), Pods::new(task.links, levels).groups())
}

/// By endpoint, the links from a top switch down to each host.
///
/// Flows to one host never compete in a permutation, so a way down that serves few hosts is
/// what keeps the bisection high. The balancer would not find that from an empty fabric.
fn claim_ways_down(task: &Task, levels: &[u8], hosts: &[EndpointId]) -> Vec<Claim> {
    let Task { fabric, links, demand, .. } = task;
    let mut claims = vec![Claim::default(); fabric.endpoints().len()];
    let mut on_link = vec![0i64; links.len()];
    let mut on_switch = vec![0i64; fabric.switch_count()];
    let weighed = hosts.iter().map(|&host| (host, demand.total(host)));
    for (host, weight) in weighed.sorted_by_key(|&(_, weight)| -weight) {
        let claim = &mut claims[host.index()];
        claim.weight = weight;
        let mut at: SwitchId = fabric[host].position.switch;
        loop {
            let up = links.leaving(at).iter().filter(|link| levels[link.to.index()] > levels[at.index()]);
            let busy = |down: usize| (on_link[down] + weight) as f32 * demand.slowness[down];
            let key =
                |down: usize| (busy(down).to_bits(), on_switch[links[down].from.index()], links[down].from);
            let Some(down) = up.map(|link| link.reverse as usize).min_by_key(|&down| key(down)) else {
                break;
            };
            at = links[down].from;
            on_link[down] += weight;
            on_switch[at.index()] += weight;
            claim.links.push(down as u32);
        }
    }
    claims
}
