//! Floors from the lengths of shortest paths.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use itertools::Itertools;
use rayon::prelude::*;

use super::Floors;
use crate::fabric::{LinkId, PerLink, PerSwitch, SwitchId};

/// The link visits that fitting may take, which is a few seconds on two cores.
const FITTING_EFFORT: usize = 400_000_000;
const MOST_ROUNDS: usize = 300;
/// In the first round, a link with the most load grows by this exponent. The steps then shrink.
const FIRST_STEP: f64 = 1.0;
/// The destinations that are routed on the same lengths, in parallel.
const BATCH: usize = 8;

impl Floors<'_> {
    fn leaves(&self) -> Vec<SwitchId> {
        self.links.switches().filter(|&switch| self.hosts[switch] > 0).collect()
    }

    /// With every length 1: the hops of all pairs, over the number of links.
    pub(super) fn by_hops(&self) -> f64 {
        let links = self.links;
        // A breadth-first search from 64 switches with equally many hosts at once, one bit each.
        let hops_to = |targets: &[SwitchId]| {
            let mut reached = links.per_switch(0u64);
            targets.iter().enumerate().for_each(|(bit, &target)| reached[target] = 1 << bit);
            let (mut sum, mut hops) = (0, 0);
            loop {
                hops += 1;
                let grown = |at: SwitchId| {
                    links.leaving(at).iter().fold(reached[at], |bits, link| bits | reached[link.to])
                };
                let next: PerSwitch<u64> = links.switches().map(grown).collect();
                if next == reached {
                    return sum * u64::from(self.hosts[targets[0]]);
                }
                let pairs = |at: SwitchId| u64::from((next[at] ^ reached[at]).count_ones() * self.hosts[at]);
                sum += hops * links.switches().map(pairs).sum::<u64>();
                reached = next;
            }
        };
        let leaves = self.leaves().into_iter().sorted_by_key(|&leaf| self.hosts[leaf]).collect_vec();
        let alike = leaves.chunk_by(|&a, &b| self.hosts[a] == self.hosts[b]);
        let batches = alike.flat_map(|leaves| leaves.chunks(64)).collect_vec();
        batches.into_par_iter().map(hops_to).sum::<u64>() as f64 / links.len().max(1) as f64
    }

    /// Multiplicative weights (Garg and Könemann): traffic takes shortest paths, and each link grows
    /// longer with the load that it gets. The lengths so gather on the bottlenecks.
    pub(super) fn by_fitted_lengths(&self) -> f64 {
        let (links, leaves) = (self.links, self.leaves());
        let rounds = (FITTING_EFFORT / (2 * leaves.len() * links.len()).max(1)).min(MOST_ROUNDS);
        let (mut lengths, mut best) =
            (links.per_link(1.0), self.by_hops().max(self.by_cuts(&links.per_link(1.0))));
        for round in 0..rounds {
            let step = FIRST_STEP / (1.0 + round as f64 / 8.0).sqrt() / best;
            for batch in leaves.chunks(BATCH.min(leaves.len().div_ceil(16))) {
                let flows: Vec<_> =
                    batch.par_iter().map(|&target| self.shortest_paths(&lengths, target).1).collect();
                flows
                    .into_iter()
                    .flatten()
                    .for_each(|(link, flow)| lengths[link] *= (step * flow).min(0.5).exp());
            }
            let total: f64 = lengths.iter().sum();
            lengths.iter_mut().for_each(|length| *length = (*length / total).max(1e-30));
            let distances: Vec<f64> =
                leaves.par_iter().map(|&target| self.shortest_paths(&lengths, target).0).collect();
            best = best.max(distances.iter().sum::<f64>() / lengths.iter().sum::<f64>());
        }
        best
    }

    /// Dijkstra's search. Gives the distances of all pairs towards the hosts of `target`, summed,
    /// and the load that they put on each link of their paths.
    fn shortest_paths(&self, lengths: &PerLink<f64>, target: SwitchId) -> (f64, Vec<(LinkId, f64)>) {
        let links = self.links;
        let (mut distance, mut exit) = (links.per_switch(f64::INFINITY), links.per_switch(LinkId::NONE));
        // Positive floats order as their bits do.
        let (mut heap, mut order) = (BinaryHeap::from([Reverse((0, target))]), Vec::new());
        distance[target] = 0.0;
        while let Some(Reverse((bits, at))) = heap.pop() {
            if bits != distance[at].to_bits() {
                continue;
            }
            order.push(at);
            for back in links.leaving(at) {
                let total = distance[at] + lengths[back.reverse];
                if total < distance[back.to] {
                    (distance[back.to], exit[back.to]) = (total, back.reverse);
                    heap.push(Reverse((total.to_bits(), back.to)));
                }
            }
        }
        let mut flow: PerSwitch<f64> =
            self.hosts.iter().map(|&hosts| f64::from(hosts * self.hosts[target])).collect();
        let sum = order.iter().map(|&switch| flow[switch] * distance[switch]).sum();
        let carry = |&switch: &SwitchId| {
            let leaving = flow[switch];
            flow[links[exit[switch]].to] += leaving;
            (exit[switch], leaving)
        };
        (sum, order[1..].iter().rev().map(carry).collect())
    }
}
