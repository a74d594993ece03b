//! A total order with one root that keeps a tree's shortest paths.
//!
//! Top switches reach each other only by turning upwards in a lower one. So one leaf, the pivot,
//! becomes the root, and the switches above it are turned upside down. Traffic between hosts
//! crosses that part in its usual way, which is still up and then down:
//!
//! ```text
//!   spine A   spine B             leaf 0, the pivot
//!    │  ╲     ╱  │                  ╱       ╲
//!    │    ╲ ╱    │      becomes  spine A   spine B
//!    │    ╱ ╲    │                  ╲       ╱
//!   leaf 0   leaf 1                  leaf 1
//! ```

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use itertools::Itertools;

use crate::fabric::{Fabric, Links, PerSwitch, SwitchId};

/// All switches, from the root down. The root is `pivot`, if one is given.
pub(super) fn order(
    fabric: &Fabric,
    links: &Links,
    levels: &PerSwitch<u8>,
    pivot: Option<SwitchId>,
) -> Vec<SwitchId> {
    let level = |switch: SwitchId| levels[switch];
    let neighbours = |switch: SwitchId| links.leaving(switch).iter().map(|link| link.to);
    let parents = |switch: SwitchId| neighbours(switch).filter(move |&other| level(other) > level(switch));

    // The pivot has the most ways to the top, which on a whole tree is true of any leaf.
    let top_down = fabric.switch_ids().sorted_by_key(|&switch| Reverse(level(switch))).collect_vec();
    let mut ways = links.per_switch(0u64);
    for &switch in &top_down {
        let onward = parents(switch).unique().fold(0u64, |sum, parent| sum.saturating_add(ways[parent]));
        ways[switch] = onward.max(1);
    }
    let pivot = pivot.or(top_down.into_iter().max_by_key(|&switch| ways[switch])).unwrap_or_default();

    // The rest follows from the top down. A switch that missing cables have cut off from the
    // pivot comes right after its first child, as the pivot's own ancestors do.
    let mut order = Vec::new();
    let (mut placed, mut queued) = (links.per_switch(false), links.per_switch(false));
    let mut frontier = BinaryHeap::from([(0, pivot)]);
    while let Some((_, start)) = frontier.pop() {
        let mut ancestors = BinaryHeap::from([Reverse((level(start), start))]);
        while let Some(Reverse((_, switch))) = ancestors.pop() {
            if std::mem::replace(&mut placed[switch], true) {
                continue;
            }
            order.push(switch);
            ancestors.extend(
                parents(switch)
                    .filter(|&parent| !placed[parent])
                    .map(|parent| Reverse((level(parent), parent))),
            );
            let fresh = neighbours(switch).filter(|&other| !std::mem::replace(&mut queued[other], true));
            frontier.extend(fresh.map(|other| (level(other), other)));
        }
    }
    order
}

/// Whether every path that climbs the levels and then descends them is up/down in `ranks` too.
///
/// A path breaks the order only at a switch that comes after both its neighbours on the path, and at
/// least one of those two is a child of it.
pub(super) fn keeps_all_paths(links: &Links, levels: &PerSwitch<u8>, ranks: &PerSwitch<u32>) -> bool {
    links.switches().all(|switch| {
        let mut earlier =
            links.leaving(switch).iter().map(|link| link.to).filter(|&to| ranks[to] < ranks[switch]);
        earlier.clone().all(|to| levels[to] > levels[switch]) || earlier.all_equal()
    })
}
