//! Multicast trees that are safe beside the unicast routes.
//!
//! All groups are parts of one spanning tree, so together they add no more channel dependencies
//! than that tree does. It grows switch by switch among the unicast dependencies, and takes a link
//! only if the turns that it adds close no cycle. It prefers the unicast routes to its root, which
//! fit as they are on fat-trees, dragonflies and KNS, so multicast needs no VL of its own there.
//!
//! It costs one pass over the turns of the fabric for each root that is tried.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use itertools::Itertools;

use super::turns::{State, Turn, Turns};
use crate::fabric::{Fabric, Lid, Link, Links, Node, Port, Position, SwitchId};
use crate::routing::{Routing, Sl, Vl};

pub(crate) const FIRST_MLID: Lid = Lid(0xC000);

/// The roots that are tried before the search gives up.
const ROOTS: usize = 64;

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
    let level = |switch: SwitchId| routing.levels.get(switch.index()).copied();
    let by_merit = |&switch: &SwitchId| Reverse((level(switch), links.leaving(switch).len()));
    let roots = fabric.switch_ids().sorted_by_key(by_merit).collect_vec();
    let along_routes = |root: SwitchId| {
        let lid = fabric.lid(fabric.hosts_of(root).next().map_or(Node::Switch(root), Node::Endpoint));
        grow(root, Some(&unicast), &|link| routing.lft.get(link.to, lid) == link.far_port)
    };
    let by_rank = routing.ranks.iter().position_min().into_iter().map(|root| {
        let rank = |switch: SwitchId| routing.ranks[switch.index()];
        grow(SwitchId::new(root), Some(&unicast), &|link| rank(link.from) < rank(link.to))
    });
    // An engine may have kept a tree's turns free for this purpose.
    let reserved =
        routing.multicast.iter().take(1).map(|group| {
            grow(roots[0], Some(&unicast), &|link| group.ports.binary_search(&link.near()).is_ok())
        });
    let spread = roots.iter().step_by(roots.len().div_ceil(ROOTS)).copied().map(along_routes);
    let serves_hosts = |tree: &SpanningTree| fabric.hosts().all(|h| tree.reaches(fabric[h].position.switch));
    let safe = reserved.chain(by_rank).chain(spread).find(serves_hosts);
    safe.unwrap_or_else(|| grow(roots[0], None, &|_| true))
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
    fn run(mut self, root: SwitchId, prefers: &dyn Fn(&Link) -> bool) -> SpanningTree {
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
