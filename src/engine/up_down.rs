//! Up/down routing over a total order of the switches.
//!
//! A hop towards the root of the order is up, any other is down, and no route goes up after it
//! has gone down. A cycle of channels needs such a turn at its lowest switch, so there is none.
//! Every switch but the root must have a neighbour above it; then all reach each other.

use itertools::Itertools;
use rayon::prelude::*;

use super::columns::Target;
use super::paths::{Exit, PathDag, Paths};
use crate::fabric::{Links, SwitchId};

#[derive(Clone, Copy)]
struct Hop {
    exit: Exit,
    length: u16,
    port: u8,
}

pub(super) struct UpDown {
    /// From the root down.
    order: Vec<SwitchId>,
    /// By switch.
    up: Vec<Vec<Hop>>,
    down: Vec<Vec<Hop>>,
}

const FAR: u32 = u32::MAX / 2;

/// Destinations routed side by side in `route_unloaded`.
const ABREAST: usize = 32;

impl UpDown {
    /// `length` says how many hops a link counts as.
    pub fn new(links: &Links, order: Vec<SwitchId>, length: impl Fn(usize) -> u16) -> UpDown {
        let ranks = ranks(&order);
        let hops = |switch: usize, upwards: bool| {
            let own = links.range(SwitchId::new(switch));
            let wanted = own.filter(|&link| (ranks[links[link].to.index()] < ranks[switch]) == upwards);
            wanted
                .map(|link| Hop {
                    exit: Exit::of(links, link),
                    length: length(link),
                    port: links[link].port.0,
                })
                .collect()
        };
        let all = |upwards| (0..order.len()).map(|switch| hops(switch, upwards)).collect();
        UpDown { up: all(true), down: all(false), order }
    }

    pub fn ranks(&self) -> Vec<u32> {
        ranks(&self.order)
    }

    /// Gives each switch that has no route in `dag` its shortest climb to one that has. That keeps
    /// the routes up/down, since a climb may come before any of them.
    pub fn climb_to_routes(&self, target: SwitchId, dag: &mut PathDag) {
        let mut distance = vec![FAR; self.order.len()];
        distance[target.index()] = 0;
        dag.iter().for_each(|(switch, exits)| distance[switch] = distance[exits[0].to as usize] + 1);
        for &switch in &self.order {
            let exits = self.up[switch.index()].iter().map(|hop| hop.exit);
            if distance[switch.index()] == FAR
                && let Some(exit) = exits.min_by_key(|exit| distance[exit.to as usize])
            {
                distance[switch.index()] = FAR.min(distance[exit.to as usize] + 1);
                dag.push(switch, [exit]);
            }
        }
    }

    /// Short routes, not balanced, for the LIDs that carry no load.
    pub fn route_unloaded(&self, targets: &mut [Target]) {
        targets.par_chunks_mut(ABREAST).for_each_init(Vec::new, |keys, targets| {
            self.sweep(targets, keys);
            let mut entries = vec![0; keys.len()];
            for (lane, target) in targets.iter_mut().enumerate() {
                entries.iter_mut().zip(&*keys).for_each(|(entry, keys)| *entry = keys[lane] as u32 as u8);
                target.others.iter_mut().for_each(|column| column.copy(&entries, target.switch));
            }
        });
    }

    /// Leaves, by switch and target, 256 × distance + port. Floats hold that exactly, and their
    /// minimum is one vector instruction on every processor.
    fn sweep(&self, targets: &[Target], keys: &mut Vec<[f32; ABREAST]>) {
        let nearest = |hops: &[Hop], distances: &[[f32; ABREAST]]| {
            let mut best = [f32::INFINITY; ABREAST];
            for hop in hops {
                let step = f32::from(hop.length) * 256.0 + f32::from(hop.port);
                for (best, distance) in best.iter_mut().zip(&distances[hop.exit.to as usize]) {
                    *best = if distance + step < *best { distance + step } else { *best };
                }
            }
            best
        };
        keys.clear();
        keys.resize(self.order.len(), [f32::INFINITY; ABREAST]);
        targets.iter().enumerate().for_each(|(lane, target)| keys[target.switch.index()][lane] = 0.0);
        let mut distances = keys.clone();
        let descents = self.order.iter().rev().map(|switch| (switch.index(), &self.down));
        for (switch, hops) in descents.chain(self.order.iter().map(|switch| (switch.index(), &self.up))) {
            // A switch that can descend must, because packets may enter it from above.
            for (lane, key) in nearest(&hops[switch], &distances).into_iter().enumerate() {
                if keys[switch][lane] == f32::INFINITY && key < f32::INFINITY {
                    keys[switch][lane] = key;
                    distances[switch][lane] = (key as u32 & !0xFF) as f32;
                }
            }
        }
    }
}

impl Paths for UpDown {
    /// All shortest paths that keep the rule.
    fn towards(&self, target: SwitchId, dag: &mut PathDag) {
        let via = |hop: &Hop, distances: &[u32]| distances[hop.exit.to as usize] + u32::from(hop.length);
        let mut descent = vec![FAR; self.order.len()];
        descent[target.index()] = 0;
        for &switch in self.order.iter().rev() {
            let own = descent[switch.index()];
            for hop in self.up[switch.index()].iter().filter(|_| own < FAR) {
                let above = &mut descent[hop.exit.to as usize];
                *above = (own + u32::from(hop.length)).min(*above);
            }
        }
        // A switch has one entry for the target, so one that is entered from above must descend.
        let mut must_descend = vec![false; self.order.len()];
        let mut distance = descent.clone();
        for switch in self.order.iter().map(|switch| switch.index()) {
            if !must_descend[switch] {
                let climb = self.up[switch].iter().map(|hop| via(hop, &distance)).min();
                distance[switch] = climb.unwrap_or(FAR).min(descent[switch]);
            }
            if distance[switch] == descent[switch] {
                let onward = self.down[switch].iter().filter(|hop| via(hop, &descent) == descent[switch]);
                onward.for_each(|hop| must_descend[hop.exit.to as usize] = true);
            }
        }
        dag.start(self.order.len(), target);
        for &switch in self.order.iter().sorted_by_key(|switch| distance[switch.index()]) {
            let (s, own) = (switch.index(), distance[switch.index()]);
            let down = if own == descent[s] { &self.down[s][..] } else { &[] };
            let up = if must_descend[s] { &[] } else { &self.up[s][..] };
            let down = down.iter().filter(|hop| via(hop, &descent) == own);
            dag.push(
                switch,
                down.chain(up.iter().filter(|hop| via(hop, &distance) == own)).map(|hop| hop.exit),
            );
        }
    }
}

pub(super) fn ranks(order: &[SwitchId]) -> Vec<u32> {
    let mut ranks = vec![0; order.len()];
    order.iter().enumerate().for_each(|(rank, switch)| ranks[switch.index()] = rank as u32);
    ranks
}
