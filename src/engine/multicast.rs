//! Multicast trees that are safe beside the unicast routes.
//!
//! All groups are parts of one spanning tree, so together they add no more channel dependencies
//! than that tree does. It grows switch by switch among the unicast dependencies, and takes a link
//! only if the turns that it adds close no cycle. It prefers the unicast routes to its root, which
//! fit as they are on fat-trees, dragonflies and KNS, so multicast needs no VL of its own there.
//! Where detours stand in the way of every tree, `make_room` moves some of them.
//!
//! It costs one pass over the turns of the fabric for each root that is tried.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::detour::{self, Protect, Rules};
use super::forest::Forest;
use super::turns::{State, Turn, Turns};
use super::{Preset, Task};
use crate::fabric::{Fabric, Lid, Link, Links, Node, Port, Position, SwitchId};
use crate::progress::SILENT;
use crate::routing::{Routing, Sl, Vl};

pub(crate) const FIRST_MLID: Lid = Lid(0xC000);

/// The roots that are tried before the search gives up.
const ROOTS: usize = 64;
const ROOTS_WITH_ROOM: usize = 8;

/// Whether unicast packets that hold one link and VL can wait for another.
pub(crate) type Depends<'a> = &'a dyn Fn((usize, Vl), (usize, Vl)) -> bool;

pub(crate) struct SpanningTree {
    /// Each switch but the root, after its parent, as the link from that parent.
    branches: Vec<Link>,
    /// By switch.
    reached: Vec<bool>,
}

/// A tree over all switches with hosts, and the others as far as that is safe. Where no such tree
/// is found, it is one of shortest paths: only the verifier can say which SLs may use it.
pub(crate) fn spanning_tree(
    fabric: &Fabric,
    links: &Links,
    routing: &Routing,
    depends: Depends,
) -> SpanningTree {
    let unicast = unicast_turns(links, routing, depends);
    let grow = |root, turns: Option<&Turns>, prefers: &dyn Fn(&Link) -> bool| {
        Growth::new(fabric, links, routing, turns.cloned()).run(root, prefers)
    };
    let by_rank = routing.ranks.iter().position_min().into_iter().map(|root| {
        let rank = |switch: SwitchId| routing.ranks[switch.index()];
        grow(SwitchId::new(root), Some(&unicast), &|link| rank(link.from) < rank(link.to))
    });
    let roots = roots(fabric, routing, ROOTS);
    let by_routes = roots.iter().map(|&root| grow(root, Some(&unicast), &leads_home(fabric, routing, root)));
    let serves_hosts = |tree: &SpanningTree| fabric.hosts().all(|h| tree.reaches(fabric[h].position.switch));
    by_routes.chain(by_rank).find(serves_hosts).unwrap_or_else(|| grow(roots[0], None, &|_| true))
}

/// Candidates for the verifier: a tree, and the routing with the routes that cross it replaced.
pub(crate) fn make_room<'a>(
    fabric: &'a Fabric,
    links: &'a Links,
    routing: &'a Routing,
    preset: &'a Preset,
    depends: Depends,
) -> impl Iterator<Item = (SpanningTree, Routing)> + use<'a> {
    let of_adapters = unicast_turns(links, routing, depends);
    let protect = Protect::of(preset);
    let pair = |turns: &Turns, turn: Turn| (turns.link_of(turn.from), turn.link);
    let candidates = Task::new(fabric, links, preset, SILENT).map(|task| {
        // The engine's own turns carry the most destinations, so it is detours that give way, and
        // before them the turns that only the traffic of switch LIDs takes.
        let (unicast, usage) = (detour::turns_in_use(&task, routing, protect), usage(fabric, links, routing));
        let all = (0..unicast.channel_count() as u32).flat_map(|from| unicast.leaving(from));
        let by_usage = all
            .sorted_by_cached_key(|&turn| {
                Reverse((of_adapters.state(turn), usage.get(&pair(&unicast, turn))))
            })
            .collect_vec();
        roots(fabric, routing, ROOTS_WITH_ROOM).into_iter().filter_map(move |root| {
            let empty = Turns::new(links, &routing.sl2vl, routing.lanes.width);
            let mut growth = Growth::new(fabric, links, routing, Some(empty));
            let tree = growth.run(root, &leads_home(fabric, routing, root));
            let mut turns = growth.turns?;
            let own = (0..turns.channel_count() as u32).flat_map(|from| turns.leaving(from));
            let welcome = own.map(|turn| pair(&turns, turn)).unique().collect_vec();
            let refused = by_usage.iter().copied().filter(|&turn| !turns.insert(turn)).collect_vec();
            let refused = refused.iter().map(|&turn| pair(&turns, turn)).collect();
            let mut moved = without(fabric, links, routing, protect, &refused);
            let rules = Rules { old: Some(&routing.lft), welcome: &welcome, ..Rules::new(protect) };
            detour::complete(&task, &mut moved, rules).ok()?;
            Some((tree, moved))
        })
    });
    candidates.into_iter().flatten()
}

/// Up to `count` switches, spread over the fabric, starting with the highest and best connected.
fn roots(fabric: &Fabric, routing: &Routing, count: usize) -> Vec<SwitchId> {
    let merit =
        |&switch: &SwitchId| Reverse((routing.levels.get(switch.index()), fabric.neighbours(switch).count()));
    fabric.switch_ids().sorted_by_cached_key(merit).step_by(fabric.switch_count().div_ceil(count)).collect()
}

/// Whether the route to `root` from a link's far end comes back over that link.
fn leads_home(fabric: &Fabric, routing: &Routing, root: SwitchId) -> impl Fn(&Link) -> bool {
    let lid = fabric.lid(fabric.hosts_of(root).next().map_or(Node::Switch(root), Node::Endpoint));
    move |link| routing.lft.get(link.to, lid) == link.far_port
}

/// The first two links of the route from a switch.
fn first_turn(links: &Links, routing: &Routing, from: SwitchId, to: Lid) -> Option<(u32, u32)> {
    routing.path(links, from, to).map(|link| link as u32).next_tuple()
}

/// By pair of links: the adapters whose routes take it.
fn usage(fabric: &Fabric, links: &Links, routing: &Routing) -> FxHashMap<(u32, u32), u32> {
    let mut usage = FxHashMap::default();
    for (endpoint, from) in fabric.endpoints().iter().cartesian_product(fabric.switch_ids()) {
        if let Some(turn) = first_turn(links, routing, from, endpoint.lid) {
            *usage.entry(turn).or_default() += 1;
        }
    }
    usage
}

/// The routing, with holes for the protected routes that take one of the pairs of links.
fn without(
    fabric: &Fabric,
    links: &Links,
    routing: &Routing,
    protect: Protect,
    pairs: &FxHashSet<(u32, u32)>,
) -> Routing {
    let (mut rest, mut forest) = (routing.clone(), Forest::default());
    for node in
        fabric.nodes().filter(|node| protect == Protect::Everything || matches!(node, Node::Endpoint(_)))
    {
        for lid in fabric.lids(node) {
            let column = rest.lft.column_mut(lid);
            for (entry, from) in column.iter_mut().zip(fabric.switch_ids()) {
                if first_turn(links, routing, from, lid).is_some_and(|turn| pairs.contains(&turn)) {
                    *entry = Port::NO_ROUTE.0;
                }
            }
            forest.read(links, column, fabric.position(node).switch);
            forest.write(links, column);
        }
    }
    rest
}

fn unicast_turns<'a>(links: &'a Links, routing: &Routing, depends: Depends) -> Turns<'a> {
    let mut turns = Turns::new(links, &routing.sl2vl, routing.lanes.width);
    for ((index, link), vl) in links.all().iter().enumerate().cartesian_product(0..routing.lanes.width) {
        for next in links.range(link.to) {
            let next_vl = routing.sl2vl.row(link.to, link.far_port, links[next].port).vl(Sl(0));
            if depends((index, Vl(vl)), (next, next_vl)) {
                turns.set(Turn { from: turns.channel(index as u32, vl), link: next as u32 }, State::Present);
            }
        }
    }
    turns.sort();
    turns
}

struct Growth<'a> {
    fabric: &'a Fabric,
    links: &'a Links,
    routing: &'a Routing,
    /// `None` accepts every link.
    turns: Option<Turns<'a>>,
    /// By switch: the links of the tree that leave it.
    leaving: Vec<Vec<usize>>,
    /// By link: the VLs that multicast holds on it, as bits.
    held: Vec<u16>,
}

impl<'a> Growth<'a> {
    fn new(fabric: &'a Fabric, links: &'a Links, routing: &'a Routing, turns: Option<Turns<'a>>) -> Self {
        let (leaving, held) = (vec![Vec::new(); fabric.switch_count()], vec![0; links.len()]);
        Growth { fabric, links, routing, turns, leaving, held }
    }

    /// Breadth first, by preferred links as long as there are any.
    fn run(&mut self, root: SwitchId, prefers: &dyn Fn(&Link) -> bool) -> SpanningTree {
        let links = self.links;
        let mut tree = SpanningTree { branches: Vec::new(), reached: vec![false; links.switch_count()] };
        let offers = |switch, depth: u32| {
            links.range(switch).map(move |link| Reverse((!prefers(&links[link]), depth, link)))
        };
        tree.reached[root.index()] = true;
        let mut frontier: BinaryHeap<_> = offers(root, 0).collect();
        while let Some(Reverse((_, depth, link))) = frontier.pop() {
            let to = links[link].to;
            if !tree.reaches(to) && self.attach(link) {
                tree.reached[to.index()] = true;
                tree.branches.push(links[link]);
                frontier.extend(offers(to, depth + 1));
            }
        }
        tree
    }

    /// Adds both directions of a cable to a new switch, unless that closes a cycle.
    fn attach(&mut self, down: usize) -> bool {
        let links = self.links;
        let up = links[down].reverse as usize;
        let (mut added, mut held) =
            (Vec::new(), vec![(down, self.first_vls(down)), (up, self.first_vls(up))]);
        for &sibling in &self.leaving[links[down].from.index()] {
            let inward = links[sibling].reverse as usize;
            added.extend(self.turns_between(inward, self.held[inward], down));
            added.extend(self.turns_between(up, held[1].1, sibling));
            held[0].1 |= self.vl_bit(links[sibling].near(), links[down].port);
            // Packets from the new switch may take the sibling link on a VL that is new to it.
            let fresh = self.vl_bit(links[down].near(), links[sibling].port) & !self.held[sibling];
            if fresh != 0 {
                held.push((sibling, fresh));
                let onward = self.leaving[links[sibling].to.index()].iter().filter(|&&next| next != inward);
                added.extend(onward.flat_map(|&next| self.turns_between(sibling, fresh, next)));
            }
        }
        if self.turns.as_mut().is_some_and(|turns| turns.insert_all(&added).is_err()) {
            return false;
        }
        held.into_iter().for_each(|(link, vls)| self.held[link] |= vls);
        self.leaving[links[down].from.index()].push(down);
        self.leaving[links[up].from.index()].push(up);
        true
    }

    fn turns_between(&self, from: usize, vls: u16, to: usize) -> impl Iterator<Item = Turn> {
        let vls = (0..self.routing.lanes.width).filter(move |vl| vls >> vl & 1 == 1);
        vls.filter_map(move |vl| {
            Some(Turn { from: self.turns.as_ref()?.channel(from as u32, vl), link: to as u32 })
        })
    }

    /// The VLs on which the adapters of a switch enter a link that leaves it.
    fn first_vls(&self, link: usize) -> u16 {
        let Link { from, port, .. } = self.links[link];
        let senders = self.fabric.endpoints_of(from).map(|endpoint| self.fabric[endpoint].position);
        senders.fold(0, |vls, input| vls | self.vl_bit(input, port))
    }

    fn vl_bit(&self, input: Position, output: Port) -> u16 {
        1 << self.routing.sl2vl.row(input.switch, input.port, output).vl(Sl(0)).0
    }
}

impl SpanningTree {
    pub fn reaches(&self, switch: SwitchId) -> bool {
        self.reached[switch.index()]
    }

    /// Both ends of every cable of the tree, sorted.
    pub fn ports(&self) -> Vec<Position> {
        self.branches.iter().flat_map(|link| [link.near(), link.far()]).sorted_unstable().collect()
    }

    /// The members' ports and the least part of the tree that joins them, sorted.
    pub fn joining(&self, members: &[Position]) -> Vec<Position> {
        let mut ports = members.to_vec();
        let mut below = vec![0; self.reached.len()];
        members.iter().for_each(|member| below[member.switch.index()] += 1);
        for link in self.branches.iter().rev() {
            let count = below[link.to.index()];
            below[link.from.index()] += count;
            if 0 < count && count < members.len() {
                ports.extend([link.near(), link.far()]);
            }
        }
        ports.sort_unstable();
        ports
    }
}
