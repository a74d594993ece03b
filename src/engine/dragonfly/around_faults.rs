//! Paths for the pairs of a dragonfly whose minimal path lacks a cable. They need no further VL.
//!
//! **A global cable.** Groups are ranked, those that lack the fewest global cables first. A packet
//! may cross a third group that ranks before its destination's. Channels are then taken in this order:
//!
//! 1. local links on VL 0;
//! 2. global links to a group of lower rank;
//! 3. group by group, in the order of rank: the other global links into it, then its local links on VL 1.
//!
//! **A local cable.** Two local hops replace it. Some such turns lead onto VL 1, for packets that end in
//! the group. The others stay on VL 0, for packets that will still leave it. Neither set has a cycle,
//! since a turn that would close one is left out.

use itertools::Itertools;
use petgraph::algo::has_path_connecting;
use petgraph::graphmap::DiGraphMap;
use rustc_hash::FxHashMap;

use super::minimal::Minimal;
use crate::engine::paths::{Exit, PathDag, Paths};
use crate::fabric::{Links, PerSwitch, SwitchId};
use crate::routing::Vl;

/// The switches of two local hops.
type LocalTurn = [SwitchId; 3];

pub(super) struct AroundFaults<'a> {
    links: &'a Links,
    minimal: Minimal<'a>,
    /// The rank of each switch's group.
    ranks: PerSwitch<usize>,
    /// The switches of each group.
    members: Vec<Vec<SwitchId>>,
    /// The turns that replace missing local cables, each with the VL of its second hop.
    turns: FxHashMap<LocalTurn, Vl>,
    has_faults: bool,
}

impl<'a> AroundFaults<'a> {
    pub fn new(links: &'a Links, minimal: Minimal<'a>) -> AroundFaults<'a> {
        let group_of = |switch: SwitchId| minimal.groups[switch] as usize;
        let mut members = vec![Vec::new(); links.switches().map(group_of).max().map_or(0, |last| last + 1)];
        links.switches().for_each(|switch| members[group_of(switch)].push(switch));
        let groups_not_joined = |own: &Vec<SwitchId>| {
            let far_ends = own.iter().flat_map(|&switch| links.leaving(switch)).map(|link| link.to);
            members.len() - far_ends.chain(own.iter().copied()).map(group_of).unique().count()
        };
        let not_joined = members.iter().map(groups_not_joined).collect_vec();
        let turns: FxHashMap<LocalTurn, Vl> =
            members.iter().flat_map(|own| local_turns(&minimal.local, own)).collect();
        let rank = |switch: SwitchId| not_joined[group_of(switch)] * members.len() + group_of(switch);
        AroundFaults {
            links,
            ranks: links.switches().map(rank).collect(),
            has_faults: !turns.is_empty() || not_joined.iter().any(|&count| count > 0),
            minimal,
            members,
            turns,
        }
    }

    /// The local turns that lead onto VL 1.
    pub fn shifting_turns(&self) -> impl Iterator<Item = LocalTurn> {
        self.turns.iter().filter(|&(_, &vl)| vl == Vl(1)).map(|(&turn, _)| turn)
    }

    /// Adds the switches of the target's group that have no cable to it.
    fn add_two_last_hops(&self, target: SwitchId, dag: &mut PathDag) {
        let (local, group) = (&self.minimal.local, self.minimal.groups[target] as usize);
        for &switch in &self.members[group] {
            if !dag.is_routed(switch) {
                let is_usable = |exit: &Exit| self.turns.get(&[switch, exit.to, target]) == Some(&Vl(1));
                dag.push(switch, local[switch].iter().copied().filter(is_usable));
            }
        }
    }

    /// Adds the switches of other groups that have no cable to a gateway.
    fn add_longer_first_hops(&self, target: SwitchId, is_gateway: &PerSwitch<bool>, dag: &mut PathDag) {
        let (links, groups, local) = (self.links, self.minimal.groups, &self.minimal.local);
        let is_left = |&switch: &SwitchId| !dag.is_routed(switch) && groups[switch] != groups[target];
        let left = links.switches().filter(is_left).collect_vec();
        let has_minimal_path = |switch: SwitchId| left.binary_search(&switch).is_err();
        let mut leaves_its_group = Vec::new();
        let mut exits = Vec::new();
        for &switch in &left {
            let is_usable = |exit: &Exit| {
                if groups[exit.to] != groups[switch] {
                    return self.ranks[exit.to] < self.ranks[target];
                }
                let mut gateways = local[exit.to].iter().filter(|next| is_gateway[next.to]);
                gateways.all(|next| self.turns.get(&[switch, exit.to, next.to]) == Some(&Vl(0)))
            };
            let all = links.outgoing(switch).map(|link| Exit::of(links, link));
            exits.clear();
            exits.extend(all.filter(|exit| has_minimal_path(exit.to)).filter(is_usable));
            dag.push(switch, exits.iter().copied());
            if exits.iter().all(|exit| groups[exit.to] != groups[switch]) && dag.is_routed(switch) {
                leaves_its_group.push(switch);
            }
        }
        for &switch in &left {
            if !dag.is_routed(switch) {
                let is_usable = |exit: &Exit| leaves_its_group.binary_search(&exit.to).is_ok();
                dag.push(switch, local[switch].iter().copied().filter(is_usable));
            }
        }
    }
}

/// The turns that join the switches of one group that have no cable between them.
fn local_turns(local: &PerSwitch<Vec<Exit>>, members: &[SwitchId]) -> Vec<(LocalTurn, Vl)> {
    let are_cabled = |a: SwitchId, b: SwitchId| local[a].iter().any(|exit| exit.to == b);
    let mut by_vl: [DiGraphMap<[SwitchId; 2], ()>; 2] = Default::default();
    let mut turns = Vec::new();
    let pairs = members.iter().copied().cartesian_product(members.iter().copied());
    for (number, (from, to)) in pairs.filter(|&(from, to)| from != to && !are_cabled(from, to)).enumerate() {
        let between = members.iter().copied().filter(|&via| are_cabled(from, via) && are_cabled(via, to));
        // Packets that end in the group get two turns in three, since they have no other way.
        let mut between = between.collect_vec();
        let start = number % between.len().max(1);
        between.rotate_left(start);
        for (via, preferred) in between.into_iter().zip([1, 0, 1].into_iter().cycle()) {
            let (first, second) = ([from, via], [via, to]);
            let fits = |graph: &DiGraphMap<[SwitchId; 2], ()>| {
                !(graph.contains_node(first)
                    && graph.contains_node(second)
                    && has_path_connecting(graph, second, first, None))
            };
            if let Some(vl) = [preferred, 1 - preferred].into_iter().find(|&vl| fits(&by_vl[vl])) {
                by_vl[vl].add_edge(first, second, ());
                turns.push(([from, via, to], Vl(vl as u8)));
            }
        }
    }
    turns
}

impl Paths for AroundFaults<'_> {
    fn towards(&self, target: SwitchId, dag: &mut PathDag) {
        self.minimal.add_last_hops(target, dag);
        self.add_two_last_hops(target, dag);
        let is_gateway = self.minimal.add_first_hops(target, dag);
        if !dag.is_complete() {
            self.add_longer_first_hops(target, &is_gateway, dag);
        }
    }

    fn avoids_faults(&self) -> bool {
        self.has_faults
    }
}
