//! Up/down routing over a total order of the switches.
//!
//! A hop towards the root of the order is up, any other is down, and no route goes up after it
//! has gone down. A cycle of channels needs such a turn at its lowest switch, so there is none.
//! Every switch but the root must have a neighbour above it; then all reach each other.

use itertools::Itertools;
use rayon::prelude::*;

use super::columns::Target;
use super::paths::{Exit, PathDag, Paths};
use crate::fabric::{LinkId, Links, PerSwitch, SwitchId};

#[derive(Clone, Copy)]
struct WeightedExit {
    exit: Exit,
    length: u16,
    port: u8,
}

pub(super) struct UpDown {
    /// All switches, from the root down.
    order: Vec<SwitchId>,
    up: PerSwitch<Vec<WeightedExit>>,
    down: PerSwitch<Vec<WeightedExit>>,
}

/// The distance of a switch without a route. Adding a few hops to it cannot overflow.
const UNREACHED: u32 = u32::MAX / 2;

/// The targets that `route_unloaded` handles at once, with vector instructions.
const BATCH: usize = 32;

impl UpDown {
    /// `length` says how many hops a link counts as.
    pub fn new(links: &Links, order: Vec<SwitchId>, length: impl Fn(LinkId) -> u16) -> UpDown {
        let ranks = ranks(&order);
        let weighted = |link| WeightedExit {
            exit: Exit::of(links, link),
            length: length(link),
            port: links[link].port.0,
        };
        let exits = |switch: SwitchId, upwards: bool| {
            let wanted =
                links.outgoing(switch).filter(|&link| (ranks[links[link].to] < ranks[switch]) == upwards);
            wanted.map(weighted).collect()
        };
        let all = |upwards| links.switches().map(|switch| exits(switch, upwards)).collect();
        UpDown { up: all(true), down: all(false), order }
    }

    pub fn ranks(&self) -> PerSwitch<u32> {
        ranks(&self.order)
    }

    /// Distances in which only `target` has been reached.
    fn start_at(&self, target: SwitchId) -> PerSwitch<u32> {
        let mut distance = PerSwitch::filled(self.order.len(), UNREACHED);
        distance[target] = 0;
        distance
    }

    /// Gives each switch that has no route in `dag` its shortest climb to one that has. That keeps
    /// the routes up/down, since a climb may come before any of them.
    pub fn climb_to_routes(&self, target: SwitchId, dag: &mut PathDag) {
        let mut distance = self.start_at(target);
        dag.iter().for_each(|(switch, exits)| distance[switch] = distance[exits[0].to] + 1);
        for &switch in &self.order {
            let exits = self.up[switch].iter().map(|hop| hop.exit);
            if distance[switch] == UNREACHED
                && let Some(exit) = exits.min_by_key(|exit| distance[exit.to])
            {
                distance[switch] = UNREACHED.min(distance[exit.to] + 1);
                dag.push(switch, [exit]);
            }
        }
    }

    /// Gives short routes, without balancing them, to the LIDs that carry no load.
    pub fn route_unloaded(&self, targets: &mut [Target]) {
        targets.par_chunks_mut(BATCH).for_each(|targets| {
            let keys = self.nearest_ports(targets);
            let mut entries = vec![0; keys.len()];
            for (nth, target) in targets.iter_mut().enumerate() {
                entries.iter_mut().zip(keys.iter()).for_each(|(entry, keys)| *entry = keys[nth] as u32 as u8);
                target.others.iter_mut().for_each(|column| column.copy(&entries, target.switch));
            }
        });
    }

    /// For each target of a batch, 256 × distance + port. Floats hold that exactly, and their
    /// minimum is one vector instruction on every processor.
    fn nearest_ports(&self, targets: &[Target]) -> PerSwitch<[f32; BATCH]> {
        let nearest = |hops: &[WeightedExit], distances: &PerSwitch<[f32; BATCH]>| {
            let mut best = [f32::INFINITY; BATCH];
            for hop in hops {
                let step = f32::from(hop.length) * 256.0 + f32::from(hop.port);
                for (best, distance) in best.iter_mut().zip(&distances[hop.exit.to]) {
                    *best = if distance + step < *best { distance + step } else { *best };
                }
            }
            best
        };
        let mut keys = PerSwitch::filled(self.order.len(), [f32::INFINITY; BATCH]);
        targets.iter().enumerate().for_each(|(nth, target)| keys[target.switch][nth] = 0.0);
        let mut distances = keys.clone();
        let descents = self.order.iter().rev().map(|&switch| (switch, &self.down));
        for (switch, hops) in descents.chain(self.order.iter().map(|&switch| (switch, &self.up))) {
            // A switch that can descend must, because packets may enter it from above.
            for (nth, key) in nearest(&hops[switch], &distances).into_iter().enumerate() {
                if keys[switch][nth] == f32::INFINITY && key < f32::INFINITY {
                    keys[switch][nth] = key;
                    distances[switch][nth] = (key as u32 & !0xFF) as f32;
                }
            }
        }
        keys
    }
}

impl Paths for UpDown {
    /// Allows all shortest up/down paths.
    fn towards(&self, target: SwitchId, dag: &mut PathDag) {
        let via =
            |hop: &WeightedExit, distances: &PerSwitch<u32>| distances[hop.exit.to] + u32::from(hop.length);
        // The distance of each switch by hops down alone.
        let mut descent = self.start_at(target);
        for &switch in self.order.iter().rev() {
            let own = descent[switch];
            for hop in self.up[switch].iter().filter(|_| own < UNREACHED) {
                let above = &mut descent[hop.exit.to];
                *above = (own + u32::from(hop.length)).min(*above);
            }
        }
        // A switch has one entry for the target, so one that is entered from above must descend.
        let mut must_descend = PerSwitch::filled(self.order.len(), false);
        let mut distance = descent.clone();
        let mut descends = must_descend.clone();
        let can_climb = |at: SwitchId| self.up[at].iter().any(|hop| via(hop, &descent) <= descent[at]);
        for &switch in &self.order {
            let onward = self.down[switch].iter().filter(|hop| via(hop, &descent) == descent[switch]);
            let climb = self.up[switch].iter().map(|hop| via(hop, &distance)).min();
            let climb = climb.filter(|_| !must_descend[switch]).unwrap_or(UNREACHED);
            distance[switch] = climb.min(descent[switch]);
            // Where climbing is as short, a descent must not rob the next switch of its own ways up.
            descends[switch] = descent[switch] < climb
                || (descent[switch] == climb && !onward.clone().any(|hop| can_climb(hop.exit.to)));
            if descends[switch] {
                onward.for_each(|hop| must_descend[hop.exit.to] = true);
            }
        }
        for &switch in self.order.iter().sorted_by_key(|&&switch| distance[switch]) {
            let own = distance[switch];
            let down = if descends[switch] { &self.down[switch][..] } else { &[] };
            let up = if must_descend[switch] { &[] } else { &self.up[switch][..] };
            let down = down.iter().filter(|hop| via(hop, &descent) == own);
            let up = up.iter().filter(|hop| via(hop, &distance) == own);
            dag.push(switch, down.chain(up).map(|hop| hop.exit));
        }
    }
}

/// The place of each switch in `order`.
pub(super) fn ranks(order: &[SwitchId]) -> PerSwitch<u32> {
    let mut ranks = PerSwitch::filled(order.len(), 0);
    order.iter().zip(0..).for_each(|(&switch, rank)| ranks[switch] = rank);
    ranks
}
