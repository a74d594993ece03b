//! Finds the levels of a fat-tree, however imperfect.
//!
//! Cables of a tree join even levels to odd ones, so the switches are first split into two sides.
//! The even switches that are well filled with hosts are leaves, and levels rise from there. A
//! switch with the same neighbours as one two levels down is its sibling, not its ancestor: that
//! keeps leaves and pods without hosts at the bottom. The result counts as a tree if most pairs of
//! leaves have a common ancestor.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::graph::{Graph, SparseCounts, UNREACHED, near_top};
use super::shape::{is_plain_tree, tree_like_shape};
use crate::fabric::{Fabric, Links};

/// More than any real tree has, and few enough to tell a tree from a long chain.
const MAX_LEVELS: u32 = 16;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Tree {
    /// By switch; leaves are 0. All but a few stray cables join adjacent levels.
    pub levels: Vec<u8>,
}

impl Tree {
    pub fn recognise(fabric: &Fabric, links: &Links) -> Result<Tree, String> {
        let graph = &Graph::new(fabric, links);
        let (tree, is_certain) = Tree::of(graph)?;
        match if is_certain {
            None
        } else {
            tree_like_shape(graph).filter(|other| !is_plain_tree(graph, &tree, other))
        } {
            Some(shape) => Err(format!("{} is part of a {}", graph.label(0), shape.view(fabric, links))),
            None => Ok(tree),
        }
    }

    /// Also says whether the tree is beyond doubt, so that no other shape need be tried.
    pub(super) fn of(graph: &Graph) -> Result<(Tree, bool), String> {
        let distance = graph.connected()?;
        if graph.len() == 1 {
            return Ok((Tree { levels: vec![0] }, true));
        }
        if graph.hosts.iter().all(|&hosts| hosts == 0) {
            return Err("no switch has a host, so nothing tells leaves from spines".into());
        }
        let odd = sides(graph, &distance);
        check_sides(graph, &odd)?;
        let levels = levels(graph, &odd);
        if let Some(far) = levels.iter().position(|&level| level >= MAX_LEVELS) {
            return Err(format!("{} is too far from every leaf to be part of a tree", graph.label(far)));
        }
        let tree = Tree { levels: levels.into_iter().map(|level| level as u8).collect() };
        let all_related = tree.check_ancestors(graph)?;
        let hosts_above: u32 = (0..graph.len()).filter(|&s| tree.levels[s] > 0).map(|s| graph.hosts[s]).sum();
        let few_above = (20 * hosts_above as usize) < graph.fabric.endpoints().len();
        Ok((tree, all_related && few_above && strays(graph, &odd).next().is_none() && has_square(graph)))
    }

    /// Whether all cables join adjacent levels, all leaves have common ancestors, and hosts sit only on
    /// leaves and their parents.
    pub(super) fn is_flawless(&self, graph: &Graph) -> bool {
        graph.edges().all(|(a, b)| self.levels[a].abs_diff(self.levels[b]) == 1)
            && (0..graph.len()).all(|switch| self.levels[switch] < 2 || graph.hosts[switch] == 0)
            && self.check_ancestors(graph) == Ok(true)
    }

    /// The number of levels.
    pub fn height(&self) -> usize {
        self.levels.iter().max().map_or(0, |&top| usize::from(top) + 1)
    }

    /// Checks up to 64 leaves against all others, with one bit for each. True if every pair has a common
    /// ancestor.
    fn check_ancestors(&self, graph: &Graph) -> Result<bool, String> {
        let leaves = (0..graph.len()).filter(|&s| self.levels[s] == 0 && graph.hosts[s] > 0).collect_vec();
        let sample = leaves.iter().copied().step_by(leaves.len().div_ceil(64).max(1)).collect_vec();
        let mut reach = vec![0u64; graph.len()];
        sample.iter().enumerate().for_each(|(bit, &leaf)| reach[leaf] = 1 << bit);
        let rising = (0..graph.len()).sorted_by_key(|&s| self.levels[s]).collect_vec();
        for &switch in &rising {
            let below = graph.around(switch).filter(|&other| self.levels[other] < self.levels[switch]);
            reach[switch] = below.fold(reach[switch], |all, other| all | reach[other]);
        }
        for &switch in rising.iter().rev() {
            let above = graph.around(switch).filter(|&other| self.levels[other] > self.levels[switch]);
            reach[switch] = above.fold(reach[switch], |all, other| all | reach[other]);
        }
        let apart: usize = leaves.iter().map(|&leaf| sample.len() - reach[leaf].count_ones() as usize).sum();
        let pairs = sample.len() * leaves.len().saturating_sub(1);
        // Lost cables may leave some pairs without an ancestor. That is accepted only if the graph has the
        // redundant paths of a fat-tree.
        if apart == 0 || (2 * apart < pairs && has_square(graph)) {
            return Ok(apart == 0);
        }
        let worst = leaves.iter().copied().min_by_key(|&leaf| reach[leaf].count_ones()).unwrap_or(0);
        Err(format!(
            "{} and {} would be leaves, but no switch lies above both, and the same holds for {}% of \
             the pairs of leaves",
            graph.label(worst),
            graph.label(sample[reach[worst].trailing_ones() as usize]),
            (100 * apart).div_ceil(pairs),
        ))
    }
}

/// By switch, whether its level is odd.
pub(super) fn sides(graph: &Graph, distance: &[u32]) -> Vec<bool> {
    let parity = |distance: &[u32]| distance.iter().map(|hops| hops % 2 == 1).collect_vec();
    let mut odd = parity(distance);
    if strays(graph, &odd).next().is_some() {
        // A search from one switch can put a whole pod on the wrong side because of one stray cable. A
        // search from all leaves cannot.
        let stands_out = |&s: &usize| {
            let around: u32 = graph.around(s).map(|other| graph.hosts[other]).sum();
            graph.hosts[s] > 0 && graph.hosts[s] * graph.degree(s) as u32 >= around
        };
        let mut from_leaves = parity(&graph.search((0..graph.len()).filter(stands_out), |_, _| true).0);
        settle(graph, &mut odd);
        settle(graph, &mut from_leaves);
        let cost = |odd: &[bool]| {
            let (on_odd, on_even) = (hosts_on(graph, odd, true), hosts_on(graph, odd, false));
            (3 * on_odd.min(on_even) >= on_odd + on_even, strays(graph, odd).count())
        };
        if cost(&from_leaves) <= cost(&odd) {
            odd = from_leaves;
        }
    }
    // The middle of a star is its spine, however many hosts it has.
    let size = |side: bool| odd.iter().filter(|&&odd| odd == side).count();
    let rank = |side: bool| {
        let hosts = hosts_on(graph, &odd, side);
        (hosts > 0, size(side) > 1, hosts, size(side))
    };
    if rank(true) > rank(false) {
        odd.iter_mut().for_each(|odd| *odd = !*odd);
    }
    odd
}

/// Moves each switch that has most of its neighbours on its own side to the other.
fn settle(graph: &Graph, odd: &mut [bool]) {
    let emptiest_first = (0..graph.len()).sorted_by_key(|&s| graph.hosts[s]).collect_vec();
    for _ in 0..4 {
        for &switch in &emptiest_first {
            let same = graph.around(switch).filter(|&other| odd[other] == odd[switch]).count();
            odd[switch] ^= 2 * same > graph.degree(switch);
        }
    }
}

fn strays<'a>(graph: &'a Graph, odd: &'a [bool]) -> impl Iterator<Item = (usize, usize)> {
    graph.edges().filter(|&(a, b)| odd[a] == odd[b])
}

fn hosts_on(graph: &Graph, odd: &[bool], side: bool) -> u32 {
    graph.hosts.iter().zip(odd).filter(|(_, odd)| **odd == side).map(|(hosts, _)| hosts).sum()
}

fn check_sides(graph: &Graph, odd: &[bool]) -> Result<(), String> {
    let (on_spines, on_leaves) = (hosts_on(graph, odd, true), hosts_on(graph, odd, false));
    let count = strays(graph, odd).count();
    // The spines of a small tree may be full of storage hosts, but they are then clearly fewer than the
    // leaves.
    let spines_are_few = count == 0 && 5 * odd.iter().filter(|&&odd| odd).count() <= 2 * graph.len();
    let is_direct = graph.edge_count() >= graph.len() && 2 * on_spines >= on_leaves && !spines_are_few;
    if is_direct {
        let fullest = graph.edges().max_by_key(|&(a, b)| (graph.hosts[a].min(graph.hosts[b]), Reverse(a)));
        if let Some((a, b)) = fullest.filter(|&(a, b)| graph.hosts[a].min(graph.hosts[b]) > 0) {
            return Err(format!(
                "{} and both switches have hosts, as is common in this fabric, but leaves of a fat-tree \
                 connect only to spines",
                graph.cable_label(a, b)
            ));
        }
    }
    match strays(graph, odd).next() {
        Some((a, b)) if count > 2.max(graph.edge_count() / 8) => Err(format!(
            "{} on the same level, and so are {} more pairs of switches, but cables of a fat-tree lead \
             from one level to the next",
            graph.cable_label(a, b),
            count - 1,
        )),
        _ if is_direct => {
            let fullest = (0..graph.len()).filter(|&s| odd[s]).max_by_key(|&s| graph.hosts[s]).unwrap_or(0);
            Err(format!(
                "{} would be a spine, but then spines would hold {on_spines} of the {} hosts",
                graph.label(fullest),
                on_spines + on_leaves,
            ))
        }
        _ => Ok(()),
    }
}

/// The even switches with at least half as many hosts as the median host's switch.
pub(super) fn full_leaves(graph: &Graph, odd: &[bool]) -> Vec<usize> {
    let even = (0..graph.len()).filter(|&s| !odd[s]);
    let mut rest = hosts_on(graph, odd, false).div_ceil(2);
    let median = even.clone().map(|s| graph.hosts[s]).sorted_unstable().find(|&hosts| {
        rest = rest.saturating_sub(hosts);
        rest == 0
    });
    even.filter(|&s| 2 * graph.hosts[s] >= median.unwrap_or(0)).collect()
}

/// A core with hosts has more cables than a leaf, and shares at most one neighbour with any.
fn without_cores(graph: &Graph, mut leaves: Vec<usize>) -> Vec<usize> {
    let usual = near_top(leaves.iter().map(|&leaf| graph.degree(leaf)), 2);
    let mut is_plain = vec![false; graph.len()];
    leaves.iter().for_each(|&leaf| is_plain[leaf] = graph.degree(leaf) <= usual);
    let mut shared = SparseCounts::new(graph.len());
    leaves.retain(|&leaf| {
        let plain = graph.around(leaf).flat_map(|s| graph.around(s)).filter(|&s| is_plain[s]);
        is_plain[leaf] || shared.recount(plain).commonest().is_none_or(|(_, most)| most > 1 || usual < 2)
    });
    leaves
}

fn levels(graph: &Graph, odd: &[bool]) -> Vec<u32> {
    let crosses = |a: usize, b: usize| odd[a] != odd[b];
    let (distance, order) = graph.search(without_cores(graph, full_leaves(graph, odd)), crosses);
    let mut levels = vec![UNREACHED; graph.len()];
    let mut shared = SparseCounts::new(graph.len());
    let rings = order.chunk_by(|&a, &b| distance[a] == distance[b]);
    let usual_degree: FxHashMap<u32, usize> =
        rings.map(|ring| (distance[ring[0]], near_top(ring.iter().map(|&s| graph.degree(s)), 2))).collect();
    for &switch in &order {
        let hops = distance[switch];
        let below = graph.around(switch).filter(|&s| hops > 0 && levels[s] == hops - 1).collect_vec();
        let rises = match below.len() {
            _ if hops < 2 => true,
            0 => false,
            // A spare leaf whose few cables go to different pods has no sibling, but is no core either.
            _ if 2 * graph.degree(switch) < usual_degree[&hops]
                && graph.around(switch).all(|s| distance[s] < hops) =>
            {
                false
            }
            1 => graph.degree(switch) > 1 && graph.hosts[switch] == 0,
            count => {
                shared.clear();
                let siblings = below.iter().flat_map(|&s| graph.around(s)).filter(|&s| levels[s] == hops - 2);
                let most = siblings.map(|s| shared.add(s)).max().unwrap_or(0) as usize;
                3 * most < 2 * count || most < 2
            }
        };
        if rises {
            levels[switch] = hops;
        }
    }
    // The remaining switches go one level below a placed neighbour, starting from the top.
    let mut placed: BinaryHeap<_> =
        (0..graph.len()).filter(|&s| levels[s] != UNREACHED).map(|s| (levels[s], s)).collect();
    while let Some((level, switch)) = placed.pop() {
        for other in graph.around(switch) {
            if levels[other] == UNREACHED && (crosses(switch, other) || distance[other] == UNREACHED) {
                levels[other] = level.checked_sub(1).unwrap_or(1);
                placed.push((levels[other], other));
            }
        }
    }
    levels
}

/// Whether two switches share two neighbours.
fn has_square(graph: &Graph) -> bool {
    let mut shared = SparseCounts::new(graph.len());
    (0..graph.len()).any(|switch| {
        shared.clear();
        let mut two_away = graph.around(switch).flat_map(|s| graph.around(s)).filter(|&s| s != switch);
        two_away.any(|s| shared.add(s) > 1)
    })
}
