//! Orders of the links to start from.

use itertools::Itertools;

use super::router::Order;
use crate::engine::kns;
use crate::fabric::{Links, SwitchId};
use crate::topology::{Kns, Shape};

/// Up/down from a central switch. It joins any connected fabric.
pub(super) fn up_down(links: &Links, may_fall: bool) -> Order {
    let farthest = |distances: &[u32]| SwitchId::new(distances.iter().position_max().unwrap_or(0));
    let from_one_end = links.distances([farthest(&links.distances([SwitchId(0)]))]);
    let from_the_other = links.distances([farthest(&from_one_end)]);
    let remoteness = |switch: usize| {
        (
            from_one_end[switch].max(from_the_other[switch]),
            usize::MAX - links.leaving(SwitchId::new(switch)).len(),
        )
    };
    let root = (0..links.switch_count()).min_by_key(|&switch| remoteness(switch)).unwrap_or(0);
    let depth = links.distances([SwitchId::new(root)]);
    let rank = |switch: SwitchId| (i64::from(depth[switch.index()]) << 32) + i64::from(switch.0) + 1;
    Order::by_key(links.len(), may_fall, |link| {
        let (from, to) = (rank(links[link].from), rank(links[link].to));
        if to < from { -from } else { to }
    })
}

/// The order that the shape's own engine keeps, if it has one.
pub(super) fn by_shape(links: &Links, shape: &Shape, may_fall: bool) -> Option<Order> {
    match shape {
        Shape::Dragonfly(dragonfly) if may_fall => Some(Order::by_key(links.len(), true, |link| {
            dragonfly.groups[links[link].from.index()] != dragonfly.groups[links[link].to.index()]
        })),
        Shape::Kns(shape) if shape.stages == 1 => {
            let hub = kns::hub(links, shape);
            Some(Order::by_key(links.len(), may_fall, |link| {
                through_hubs(shape, &hub, links[link].from, links[link].to)
            }))
        }
        _ => None,
    }
}

/// Dimension order, but within each dimension: into the crossbars, out to the hub coordinate,
/// all that lies at the hub, into the crossbars from there, and only then out to the rest.
fn through_hubs(shape: &Kns, hub: &[usize], from: SwitchId, to: SwitchId) -> Vec<u8> {
    let (router, crossbar) = if kns::height(shape, from) == 0 { (from, to) } else { (to, from) };
    let at_hub = kns::coordinates(shape, router).iter().zip(hub).map(|(own, hub)| own == hub);
    let dimension = kns::dimension(shape, crossbar).unwrap_or(0);
    // A crossbar's own packets must start early too. One exit of each is given up for them,
    // along a diagonal, and its router is reached through the hubs.
    let coordinates = kns::coordinates(shape, router);
    let is_off_hub = at_hub.clone().take(dimension).any(|at_hub| !at_hub);
    if router == to
        && is_off_hub
        && coordinates[..=dimension].iter().sum::<usize>() % shape.dimensions[dimension] == 0
    {
        return Vec::new();
    }
    let stage = |(own, at_hub): (usize, bool)| match (own == dimension, router == from, at_hub) {
        (true, true, false) => 0,
        (true, false, true) => 1,
        (false, _, true) => 2,
        (true, true, true) => 3,
        (true, false, false) => 4,
        (false, _, false) => 5,
    };
    at_hub.enumerate().take(dimension + 1).map(stage).collect()
}
