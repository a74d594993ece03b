//! Where a switch sits in a KNS, and where routes may turn back into an earlier dimension.

use itertools::Itertools;

use crate::engine::cdg::LinkPair;
use crate::fabric::{Link, LinkId, Links, SwitchId};
use crate::topology::{Kns, Place};

/// The dimension of an indirect switch's line. A router has none.
pub(in crate::engine) fn dimension(kns: &Kns, switch: SwitchId) -> Option<usize> {
    match kns.places[switch.index()] {
        Place::Indirect { dimension, .. } => Some(dimension),
        Place::Router { .. } => None,
    }
}

/// The coordinates of a router. An indirect switch has none.
pub(in crate::engine) fn coordinates(kns: &Kns, switch: SwitchId) -> &[usize] {
    match &kns.places[switch.index()] {
        Place::Router { coordinates } => coordinates,
        Place::Indirect { .. } => &[],
    }
}

/// The number of hops from a switch down to the routers.
pub(in crate::engine) fn height(kns: &Kns, switch: SwitchId) -> usize {
    match kns.places[switch.index()] {
        Place::Router { .. } => 0,
        Place::Indirect { level, .. } => usize::from(level) + 1,
    }
}

/// Whether a cable lies within one line. Routes cross a miswired one only as a checked detour.
pub(super) fn is_within_a_line(kns: &Kns, link: &Link) -> bool {
    match [link.from, link.to].map(|end| &kns.places[end.index()]) {
        [Place::Indirect { line: a, .. }, Place::Indirect { line: b, .. }] => a == b,
        [Place::Router { coordinates }, &Place::Indirect { dimension, line, .. }]
        | [&Place::Indirect { dimension, line, .. }, Place::Router { coordinates }] => {
            kns.line(dimension, coordinates) == line
        }
        [Place::Router { .. }, Place::Router { .. }] => false,
    }
}

/// The hub of each dimension: the coordinate at which the fewest cables are missing.
pub(in crate::engine) fn hub(links: &Links, kns: &Kns) -> Vec<usize> {
    let mut cables = kns.dimensions.iter().map(|&size| vec![0usize; size]).collect_vec();
    for link in links.all() {
        coordinates(kns, link.from).iter().zip(&mut cables).for_each(|(&at, cables)| cables[at] += 1);
    }
    cables.iter().map(|cables| cables.iter().position_max().unwrap_or(0)).collect()
}

/// The turns back into an earlier dimension at the routers that have its hub coordinate.
///
/// A cycle would have to leave that coordinate by such a turn and come back through the same
/// line, so they are safe all together. Detours that each took the nearest turn would soon
/// block one another.
pub(in crate::engine) fn hub_turns(links: &Links, kns: &Kns) -> Vec<LinkPair> {
    let hub = hub(links, kns);
    let mut turns = Vec::new();
    for down in links.ids().filter(|&link| height(kns, links[link].to) == 0) {
        let Link { from: left, to: router, .. } = links[down];
        let turns_back = |&up: &LinkId| match (dimension(kns, left), dimension(kns, links[up].to)) {
            (Some(from), Some(to)) => to < from && coordinates(kns, router)[to] == hub[to],
            _ => false,
        };
        turns.extend(links.outgoing(router).filter(turns_back).map(|up| (down, up)));
    }
    // The link after a turn back may be on a VL of its own, from which no route has gone on yet.
    for up in turns.iter().map(|&(_, up)| up).unique().collect_vec() {
        let onward = links.outgoing(links[up].to).filter(|&next| links[next].to != links[up].from);
        turns.extend(onward.map(|next| (up, next)));
    }
    turns
}
