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

use super::cdg::{Cdg, LinkPair, Turn, TurnState};
use super::detour::{self, DetourRules};
use super::route_tree::RouteTree;
use super::{Preset, Problem, Scope};
use crate::fabric::{Fabric, Lid, Link, LinkId, Links, Node, PerLink, PerSwitch, Port, Position, SwitchId};
use crate::progress::SILENT;
use crate::routing::{Routing, Sl, Vl};

pub(crate) const FIRST_MLID: Lid = Lid(0xC000);

/// The roots that are tried before the search gives up.
const ROOTS: usize = 64;
const ROOTS_WITH_ROOM: usize = 8;

/// Whether unicast packets that hold one link and VL can wait for another.
pub(crate) type Depends<'a> = &'a dyn Fn((LinkId, Vl), (LinkId, Vl)) -> bool;

pub(crate) struct SpanningTree {
    /// Each switch but the root, after its parent, as the link from that parent.
    branches: Vec<Link>,
    reached: PerSwitch<bool>,
}

/// A tree over all switches with hosts, and the others as far as that is safe. Where no such tree
/// is found, it is one of shortest paths: only the verifier can say which SLs may use it.
pub(crate) fn spanning_tree(
    fabric: &Fabric,
    links: &Links,
    routing: &Routing,
    depends: Depends,
) -> SpanningTree {
    let unicast = unicast_cdg(links, routing, depends);
    let grow = |root, cdg: Option<&Cdg>, prefers: &dyn Fn(&Link) -> bool| {
        TreeBuilder::new(fabric, links, routing, cdg.cloned()).grow(root, prefers)
    };
    let by_rank = routing.structure.ranks.iter().position_min().into_iter().map(|root| {
        let rank = |switch: SwitchId| routing.structure.ranks[switch.index()];
        grow(SwitchId::new(root), Some(&unicast), &|link| rank(link.from) < rank(link.to))
    });
    let roots = roots(fabric, routing, ROOTS);
    let by_routes =
        roots.iter().map(|&root| grow(root, Some(&unicast), &is_on_route_to(fabric, routing, root)));
    let serves_hosts = |tree: &SpanningTree| fabric.hosts().all(|h| tree.reaches(fabric[h].position.switch));
    by_routes.chain(by_rank).find(serves_hosts).unwrap_or_else(|| grow(roots[0], None, &|_| true))
}

/// Candidates for the verifier: a tree, and the routing with the routes in its way replaced.
pub(crate) fn make_room<'a>(
    fabric: &'a Fabric,
    links: &'a Links,
    routing: &'a Routing,
    preset: &'a Preset,
    depends: Depends,
) -> impl Iterator<Item = (SpanningTree, Routing)> + use<'a> {
    let (of_adapters, scope) = (unicast_cdg(links, routing, depends), preset.guarantees().scope);
    let candidates = Problem::new(fabric, links, preset, SILENT).map(|problem| {
        // The engine's own turns carry the most destinations, so it is detours that give way, and
        // before them the turns that only the traffic of switch LIDs takes.
        let usage = usage(fabric, links, routing);
        let importance =
            |&turn: &Turn| Reverse((of_adapters.state(turn), usage.get(&of_adapters.links_of(turn))));
        let unicast = detour::turns_in_use(&problem, routing, scope)
            .turns()
            .sorted_by_cached_key(importance)
            .collect_vec();
        roots(fabric, routing, ROOTS_WITH_ROOM).into_iter().filter_map(move |root| {
            let empty = Cdg::new(links, &routing.sl2vl, routing.lanes.width);
            let mut builder = TreeBuilder::new(fabric, links, routing, Some(empty));
            let tree = builder.grow(root, &is_on_route_to(fabric, routing, root));
            let mut cdg = builder.cdg?;
            let preferred_turns = &cdg.turns().map(|turn| cdg.links_of(turn)).unique().collect_vec();
            let refused = unicast.iter().copied().filter(|&turn| !cdg.insert(turn)).collect_vec();
            let refused = refused.into_iter().map(|turn| cdg.links_of(turn)).collect();
            let mut moved = without_turns(fabric, links, routing, scope, &refused);
            let rules = DetourRules { old: Some(&routing.lft), preferred_turns, ..DetourRules::new(scope) };
            detour::complete(&problem, &mut moved, rules).ok()?;
            Some((tree, moved))
        })
    });
    candidates.into_iter().flatten()
}

/// Up to `count` switches, spread over the fabric, starting with the highest and best connected.
fn roots(fabric: &Fabric, routing: &Routing, count: usize) -> Vec<SwitchId> {
    let merit = |&switch: &SwitchId| {
        Reverse((routing.structure.levels.get(switch.index()), fabric.neighbours(switch).count()))
    };
    fabric.switch_ids().sorted_by_cached_key(merit).step_by(fabric.switch_count().div_ceil(count)).collect()
}

/// Whether the route to `root` from a link's far end comes back over that link.
fn is_on_route_to(fabric: &Fabric, routing: &Routing, root: SwitchId) -> impl Fn(&Link) -> bool {
    let lid = fabric.lid(fabric.hosts_of(root).next().map_or(Node::Switch(root), Node::Endpoint));
    move |link| routing.lft.get(link.to, lid) == link.far_port
}

/// The first two links of the route from a switch.
fn first_turn(links: &Links, routing: &Routing, from: SwitchId, to: Lid) -> Option<LinkPair> {
    routing.path(links, from, to).next_tuple()
}

/// For each pair of links, the number of adapters whose routes take it.
fn usage(fabric: &Fabric, links: &Links, routing: &Routing) -> FxHashMap<LinkPair, u32> {
    let mut usage = FxHashMap::default();
    for (endpoint, from) in fabric.endpoints().iter().cartesian_product(fabric.switch_ids()) {
        if let Some(turn) = first_turn(links, routing, from, endpoint.lid) {
            *usage.entry(turn).or_default() += 1;
        }
    }
    usage
}

/// The routing, with holes for the protected routes that take one of the pairs of links.
fn without_turns(
    fabric: &Fabric,
    links: &Links,
    routing: &Routing,
    scope: Scope,
    pairs: &FxHashSet<LinkPair>,
) -> Routing {
    let (mut rest, mut tree) = (routing.clone(), RouteTree::new(links));
    for node in fabric.nodes().filter(|node| scope == Scope::AllLids || matches!(node, Node::Endpoint(_))) {
        for lid in fabric.lids(node) {
            let column = rest.lft.column_mut(lid);
            for (entry, from) in column.iter_mut().zip(fabric.switch_ids()) {
                if first_turn(links, routing, from, lid).is_some_and(|turn| pairs.contains(&turn)) {
                    *entry = Port::NO_ROUTE.0;
                }
            }
            tree.read(links, column, fabric.position(node).switch);
            tree.write(links, column);
        }
    }
    rest
}

/// The dependencies of unicast traffic between adapters, as the verifier has found them.
fn unicast_cdg<'a>(links: &'a Links, routing: &Routing, depends: Depends) -> Cdg<'a> {
    let mut cdg = Cdg::new(links, &routing.sl2vl, routing.lanes.width);
    for (link, vl) in links.ids().cartesian_product(0..routing.lanes.width) {
        let input = links[link].far();
        for next in links.outgoing(input.switch) {
            let next_vl = routing.sl2vl.row(input.switch, input.port, links[next].port).vl(Sl(0));
            if depends((link, Vl(vl)), (next, next_vl)) {
                cdg.set(Turn { from: cdg.channel(link, vl), link: next }, TurnState::Present);
            }
        }
    }
    cdg.sort();
    cdg
}

/// Grows a spanning tree inside a channel dependency graph.
struct TreeBuilder<'a> {
    fabric: &'a Fabric,
    links: &'a Links,
    routing: &'a Routing,
    /// Without a graph, every link is accepted.
    cdg: Option<Cdg<'a>>,
    /// The links of the tree that leave each switch.
    leaving: PerSwitch<Vec<LinkId>>,
    /// The VLs that multicast holds on each link, one bit each.
    held: PerLink<u16>,
}

impl<'a> TreeBuilder<'a> {
    fn new(fabric: &'a Fabric, links: &'a Links, routing: &'a Routing, cdg: Option<Cdg<'a>>) -> Self {
        let (leaving, held) = (links.per_switch(Vec::new()), links.per_link(0));
        TreeBuilder { fabric, links, routing, cdg, leaving, held }
    }

    /// Grows breadth first, by preferred links as long as there are any.
    fn grow(&mut self, root: SwitchId, prefers: &dyn Fn(&Link) -> bool) -> SpanningTree {
        let links = self.links;
        let mut tree = SpanningTree { branches: Vec::new(), reached: links.per_switch(false) };
        let offers = |switch, depth: u32| {
            links.outgoing(switch).map(move |link| Reverse((!prefers(&links[link]), depth, link)))
        };
        tree.reached[root] = true;
        let mut frontier: BinaryHeap<_> = offers(root, 0).collect();
        while let Some(Reverse((_, depth, link))) = frontier.pop() {
            let to = links[link].to;
            if !tree.reaches(to) && self.attach(link) {
                tree.reached[to] = true;
                tree.branches.push(links[link]);
                frontier.extend(offers(to, depth + 1));
            }
        }
        tree
    }

    /// Adds both directions of a cable to a new switch, unless that closes a cycle.
    fn attach(&mut self, down: LinkId) -> bool {
        let links = self.links;
        let up = links[down].reverse;
        let (mut added, mut held) =
            (Vec::new(), vec![(down, self.first_vls(down)), (up, self.first_vls(up))]);
        for &sibling in &self.leaving[links[down].from] {
            let inward = links[sibling].reverse;
            added.extend(self.turns_between(inward, self.held[inward], down));
            added.extend(self.turns_between(up, held[1].1, sibling));
            held[0].1 |= self.vl_bit(links[sibling].near(), links[down].port);
            // Packets from the new switch may take the sibling link on a VL that is new to it.
            let fresh = self.vl_bit(links[down].near(), links[sibling].port) & !self.held[sibling];
            if fresh != 0 {
                held.push((sibling, fresh));
                let onward = self.leaving[links[sibling].to].iter().filter(|&&next| next != inward);
                added.extend(onward.flat_map(|&next| self.turns_between(sibling, fresh, next)));
            }
        }
        if self.cdg.as_mut().is_some_and(|cdg| cdg.insert_all(&added).is_err()) {
            return false;
        }
        held.into_iter().for_each(|(link, vls)| self.held[link] |= vls);
        self.leaving[links[down].from].push(down);
        self.leaving[links[up].from].push(up);
        true
    }

    fn turns_between(&self, from: LinkId, vls: u16, to: LinkId) -> impl Iterator<Item = Turn> {
        let vls = (0..self.routing.lanes.width).filter(move |vl| vls >> vl & 1 == 1);
        vls.filter_map(move |vl| Some(Turn { from: self.cdg.as_ref()?.channel(from, vl), link: to }))
    }

    /// The VLs on which the adapters of a switch enter a link that leaves it.
    fn first_vls(&self, link: LinkId) -> u16 {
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
        self.reached[switch]
    }

    /// Both ends of every cable of the tree, sorted.
    pub fn ports(&self) -> Vec<Position> {
        self.branches.iter().flat_map(|link| [link.near(), link.far()]).sorted_unstable().collect()
    }

    /// The members' ports and the least part of the tree that joins them, sorted.
    pub fn joining(&self, members: &[Position]) -> Vec<Position> {
        let mut ports = members.to_vec();
        let mut below = PerSwitch::filled(self.reached.len(), 0);
        members.iter().for_each(|member| below[member.switch] += 1);
        for link in self.branches.iter().rev() {
            let count = below[link.to];
            below[link.from] += count;
            if 0 < count && count < members.len() {
                ports.extend([link.near(), link.far()]);
            }
        }
        ports.sort_unstable();
        ports
    }
}
