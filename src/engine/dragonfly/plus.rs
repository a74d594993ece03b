//! Routes to and from the spines of a Dragonfly+, on the one VL that its hosts use.
//!
//! Minimal routes join only leaves. A spine reaches the others by turning upwards in a leaf, and
//! such turns can close a credit loop. They do not if all routes are up/down in one total order of
//! the switches. This order lists the groups one after another, and then all remaining leaves:
//!
//! ```text
//! group 0: pivot, spines | group 1: spines cabled to an earlier group, pivot, other spines | ... | leaves
//! ```
//!
//! The pivot is one leaf of its group. Every minimal route is up/down in this order: from an
//! ordinary leaf the first hop is up and towards one the last hop is down, and a pivot lies
//! between the spines that lead to earlier groups and those that lead only to later ones. Every
//! switch but the first has a neighbour before it, so all switches reach each other.

use std::cmp::Reverse;

use itertools::Itertools;

use crate::engine::paths::{PathDag, Paths};
use crate::engine::up_down::UpDown;
use crate::fabric::{Links, PerSwitch, SwitchId};

/// The minimal routes between leaves, with up/down routes to and from the spines added.
pub(super) struct WithSpines<'a, P> {
    minimal: P,
    levels: &'a PerSwitch<u8>,
    up_down: UpDown,
}

impl<'a, P> WithSpines<'a, P> {
    pub fn new(minimal: P, links: &Links, groups: &PerSwitch<u32>, levels: &'a PerSwitch<u8>) -> Self {
        WithSpines { minimal, levels, up_down: UpDown::new(links, order(links, groups, levels), |_| 1) }
    }
}

impl<P: Paths> Paths for WithSpines<'_, P> {
    fn towards(&self, target: SwitchId, dag: &mut PathDag) {
        if self.levels[target] > 0 {
            return self.up_down.towards(target, dag);
        }
        self.minimal.towards(target, dag);
        // A leaf without a minimal route needs a detour that is balanced. The spines then wait
        // for that detour, since their own routes would draw it through the pivots.
        if self.levels.entries().all(|(switch, &level)| level > 0 || dag.is_routed(switch)) {
            self.up_down.climb_to_routes(target, dag);
        }
    }
}

/// The order that the module's comment draws, from the root down.
fn order(links: &Links, groups: &PerSwitch<u32>, levels: &PerSwitch<u8>) -> Vec<SwitchId> {
    let group = |switch: SwitchId| groups[switch] as usize;
    let neighbours = |switch: SwitchId| links.leaving(switch).iter().map(|link| link.to);
    let leaves = links.switches().filter(|&leaf| levels[leaf] == 0);
    let best_cabled_first = leaves.sorted_by_cached_key(|&leaf| Reverse(neighbours(leaf).unique().count()));
    let pivots = best_cabled_first.unique_by(|&leaf| group(leaf)).collect_vec();

    // Groups come by their distance from the root, so each has a cable to an earlier one.
    let distances: PerSwitch<u32> = links.distances(pivots.first().copied()).into();
    let mut place = vec![0; links.switches().map(group).max().map_or(0, |last| last + 1)];
    let nearest_first = links.switches().sorted_by_key(|&switch| distances[switch]).map(group).unique();
    nearest_first.enumerate().for_each(|(nth, group)| place[group] = nth);

    let key = |&switch: &SwitchId| {
        let own = place[group(switch)];
        match levels[switch] {
            0 if pivots.contains(&switch) => (own, 1),
            0 => (usize::MAX, 0),
            _ if neighbours(switch).any(|other| place[group(other)] < own) => (own, 0),
            _ => (own, 2),
        }
    };
    links.switches().sorted_by_cached_key(key).collect()
}
