//! Orders of the links for negotiation to start from.

use itertools::Itertools;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::order::LinkOrder;
use crate::engine::kns::grid;
use crate::fabric::{Link, LinkId, Links, PerLink, PerSwitch, SwitchId};
use crate::topology::{Kns, Shape};

/// The hops to each switch from a central one.
fn depths(links: &Links) -> Vec<u32> {
    let farthest = |distances: &[u32]| SwitchId::new(distances.iter().position_max().unwrap_or(0));
    let from_one_end = links.distances([farthest(&links.distances([SwitchId(0)]))]);
    let from_the_other = links.distances([farthest(&from_one_end)]);
    let remoteness = |&switch: &SwitchId| {
        let to_the_ends = from_one_end[switch.index()].max(from_the_other[switch.index()]);
        (to_the_ends, std::cmp::Reverse(links.leaving(switch).len()))
    };
    links.distances(links.switches().min_by_key(remoteness))
}

/// Up/down from a central switch, which joins any connected fabric.
pub(super) fn up_down(links: &Links, may_fall: bool) -> LinkOrder {
    let depth = depths(links);
    let rank = |switch: SwitchId| (i64::from(depth[switch.index()]) << 32) + i64::from(switch.0) + 1;
    // Links up come first, from the deepest switch on. Links down follow, from the root on.
    LinkOrder::by_key(links, may_fall, |link| {
        let (from, to) = (rank(links[link].from), rank(links[link].to));
        if to < from { -from } else { to }
    })
}

pub(super) fn random(links: &Links, may_fall: bool, seed: u64) -> LinkOrder {
    let mut random = Pcg64Mcg::seed_from_u64(seed);
    let keys: PerLink<u32> = links.ids().map(|_| random.random()).collect();
    LinkOrder::by_key(links, may_fall, |link| keys[link])
}

/// A spanning tree whose links stay in up/down order among themselves, like the escape paths of Nue.
/// Any order that keeps its turns joins all switches.
pub(super) struct EscapeTree {
    depth: Vec<u32>,
    /// Each switch's link to its parent.
    up: PerSwitch<Option<LinkId>>,
}

impl EscapeTree {
    pub fn new(links: &Links) -> EscapeTree {
        let depth = depths(links);
        let to_parent = |switch: SwitchId| {
            links.outgoing(switch).find(|&link| depth[links[link].to.index()] < depth[switch.index()])
        };
        EscapeTree { up: links.switches().map(to_parent).collect(), depth }
    }

    fn has(&self, links: &Links, link: LinkId) -> bool {
        self.up[links[link].from] == Some(link) || self.up[links[link].to] == Some(links[link].reverse)
    }

    /// Whether routes in the tree go from one link to the next.
    pub fn turns(&self, links: &Links, from: LinkId, to: LinkId) -> bool {
        self.has(links, from) && self.has(links, to) && links[from].reverse != to
    }

    /// A random order that keeps the tree's turns.
    pub fn random_order(&self, links: &Links, may_fall: bool, seed: u64) -> LinkOrder {
        let mut random = Pcg64Mcg::seed_from_u64(seed);
        let height = f64::from(self.depth.iter().copied().max().unwrap_or(0));
        let key = |link: LinkId| {
            let [from, to] = [links[link].from, links[link].to].map(|end| f64::from(self.depth[end.index()]));
            let within_a_step: f64 = random.random();
            match self.has(links, link) {
                true if to < from => height - from + within_a_step,
                true => height + from + within_a_step,
                false => 2.0 * height * within_a_step,
            }
        };
        let keys: PerLink<f64> = links.ids().map(key).collect();
        LinkOrder::by_key(links, may_fall, |link| keys[link].to_bits())
    }
}

/// The order that the shape's own engine keeps, if it has one.
pub(super) fn of_shape(links: &Links, shape: &Shape, may_fall: bool) -> Option<LinkOrder> {
    match shape {
        Shape::Dragonfly(dragonfly) if may_fall => Some(LinkOrder::by_key(links, true, |link| {
            dragonfly.groups[links[link].from.index()] != dragonfly.groups[links[link].to.index()]
        })),
        Shape::Kns(kns) if kns.stages == 1 => {
            let hub = grid::hub(links, kns);
            Some(LinkOrder::by_key(links, may_fall, |link| dimension_order_with_hubs(kns, &hub, links[link])))
        }
        Shape::Hyperx(hyperx) => Some(LinkOrder::by_key(links, may_fall, |link| {
            let Link { from, to, .. } = links[link];
            hyperx.coordinates.iter().position(|values| values[from.index()] != values[to.index()])
        })),
        _ => None,
    }
}

/// A link's key in dimension order, refined so that routes may turn back at the hub coordinate.
/// Within each dimension the links come in six steps:
///
/// 0. into the crossbars, from routers that are not at the hub;
/// 1. out of the crossbars, to the hub;
/// 2. the links of later dimensions that lie at the hub;
/// 3. into the crossbars, from the hub;
/// 4. out of the crossbars, to the other routers;
/// 5. the remaining links of later dimensions.
fn dimension_order_with_hubs(kns: &Kns, hub: &[usize], Link { from, to, .. }: Link) -> Vec<u8> {
    let (router, crossbar) = if grid::height(kns, from) == 0 { (from, to) } else { (to, from) };
    let (coordinates, dimension) =
        (grid::coordinates(kns, router), grid::dimension(kns, crossbar).unwrap_or(0));
    let at_hub = coordinates.iter().zip(hub).map(|(own, hub)| own == hub);
    // A crossbar's own packets must start early too. One exit of each crossbar, along a diagonal,
    // therefore comes before all other links, and hosts reach its router through the hubs.
    let is_off_hub = at_hub.clone().take(dimension).any(|at_hub| !at_hub);
    if router == to
        && is_off_hub
        && coordinates[..=dimension].iter().sum::<usize>() % kns.dimensions[dimension] == 0
    {
        return Vec::new();
    }
    let step = |(own, at_hub): (usize, bool)| match (own == dimension, router == from, at_hub) {
        (true, true, false) => 0,
        (true, false, true) => 1,
        (false, _, true) => 2,
        (true, true, true) => 3,
        (true, false, false) => 4,
        (false, _, false) => 5,
    };
    at_hub.enumerate().take(dimension + 1).map(step).collect()
}
