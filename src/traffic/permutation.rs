//! Patterns in which each host has one partner, and none has two senders.

use itertools::Itertools;
use rand::seq::SliceRandom;
use rand::{Rng, RngExt};

use crate::fabric::{EndpointId, Fabric};
use crate::routing::Routing;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Permutation {
    Shift(i64),
    Random,
    /// Made from the tables: the hosts of a switch all leave it by one port.
    Adversarial,
    BitComplement,
    BitReverse,
    Shuffle,
    Transpose,
    Tornado,
}

impl Permutation {
    /// By place in `hosts`, the place of the partner. A host that is its own partner is silent.
    pub fn partners(
        self,
        fabric: &Fabric,
        routing: &Routing,
        hosts: &[EndpointId],
        rng: &mut impl Rng,
    ) -> Vec<usize> {
        let count = hosts.len();
        let by_formula = |partner: &dyn Fn(usize) -> usize| (0..count).map(partner).collect();
        // Bit patterns cover the largest power of two, and leave the other hosts silent.
        let bits = count.max(2).ilog2();
        let mask = (1 << bits) - 1;
        let on_bits =
            |partner: &dyn Fn(usize) -> usize| by_formula(&|i| if i > mask { i } else { partner(i) & mask });
        match self {
            Permutation::Shift(by) => by_formula(&|i| (i + by.rem_euclid(count as i64) as usize) % count),
            Permutation::Tornado => by_formula(&|i| (i + count.div_ceil(2) - 1) % count),
            Permutation::BitComplement => by_formula(&|i| count - 1 - i),
            Permutation::BitReverse => on_bits(&|i| i.reverse_bits() >> (usize::BITS - bits)),
            Permutation::Shuffle => on_bits(&|i| i << 1 | i >> (bits - 1)),
            Permutation::Transpose => on_bits(&|i| i << (bits / 2) | i >> (bits - bits / 2)),
            Permutation::Random => derangement(count, rng),
            Permutation::Adversarial => adversarial(fabric, routing, hosts, rng),
        }
    }
}

fn derangement(count: usize, rng: &mut impl Rng) -> Vec<usize> {
    let mut partners = (0..count).collect_vec();
    // About one shuffle in e (2.72) maps no host to itself, so few tries are needed.
    while count > 1 && partners.iter().enumerate().any(|(host, &partner)| host == partner) {
        partners.shuffle(rng);
    }
    partners
}

fn adversarial(fabric: &Fabric, routing: &Routing, hosts: &[EndpointId], rng: &mut impl Rng) -> Vec<usize> {
    let switch_of = |place: usize| fabric[hosts[place]].position.switch;
    let mut free = (0..hosts.len()).collect_vec();
    free.shuffle(rng);
    let mut partners = vec![0; hosts.len()];
    for (switch, sources) in &(0..hosts.len()).sorted_by_key(|&i| switch_of(i)).chunk_by(|&i| switch_of(i)) {
        let port = |place: usize| routing.lft.get(switch, fabric[hosts[place]].lid).index();
        let mut demand = [0; 256];
        free.iter().filter(|&&i| switch_of(i) != switch).for_each(|&i| demand[port(i)] += 1);
        // The last destinations of the busiest port first, then of the next, and local ones last.
        let tie: usize = rng.random_range(0..256);
        free.sort_by_cached_key(|&i| (demand[port(i)], port(i) ^ tie));
        for source in sources {
            partners[source] = free.pop().unwrap_or(source);
        }
    }
    partners
}
