//! The cheapest path from a switch without a route, found by A* over the channels.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Destination, Detours};
use crate::engine::cdg::{Cdg, Channel, PerChannel, Turn, TurnState};
use crate::engine::tuning::detour::{
    EVICT, JOINING_SLACK, NEAR_PEAK_PRICE, NEW_PORT, NEW_TURN, PER_MEAN_LOAD, REDIRECT_BUSY, REDIRECT_IDLE,
};
use crate::fabric::{LinkId, SwitchId};

/// What a path may change.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Freedom {
    /// It may set the entries of switches that have no route or are idle, and take no blocked turn.
    IdleSwitchesOnly,
    /// It may also redirect busy switches, and take turns that fit only after an eviction.
    MayDisplace,
}

/// A channel that the search can go on from. Costs are the bits of positive floats, which order alike.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    /// The cost so far, plus the hops that remain at least.
    estimate: u32,
    cost: u32,
    channel: Channel,
    previous: Option<Channel>,
}

/// Scratch space that all searches share.
pub(super) struct Search {
    /// Counts the searches, so that `reached` need not be cleared.
    number: u32,
    /// The last search that reached each channel, and the channel from which it did.
    reached: PerChannel<(u32, Option<Channel>)>,
    heap: BinaryHeap<Reverse<Candidate>>,
}

impl Search {
    pub fn new(cdg: &Cdg) -> Search {
        Search { number: 0, reached: cdg.per_channel((0, None)), heap: BinaryHeap::new() }
    }

    /// The channels of the path to `last`, from it backwards.
    fn trail(&self, last: Option<Channel>) -> impl Iterator<Item = Channel> {
        std::iter::successors(last, |&channel| self.reached[channel].1)
    }
}

impl Detours<'_> {
    /// The cheapest path that joins a working route with its first hop, if one is nearly as short as
    /// any. Most holes have such a path, and it is found without a search.
    pub(super) fn path_by_a_neighbour(
        &self,
        destination: Destination,
        source: SwitchId,
    ) -> Option<Vec<LinkId>> {
        let (links, longest) = (self.problem.links, self.distance[source] + JOINING_SLACK);
        let path = |first: LinkId| {
            std::iter::once(first).chain(self.tree.path(links[first].to).map(|(_, exit)| exit.link))
        };
        let mut best = (f32::INFINITY, None);
        'exits: for first in links.outgoing(source).filter(|&link| self.tree.arrives(links[link].to)) {
            let (mut previous, mut cost) = (None, self.change_price(destination, first));
            for (hops, link) in (1..).zip(path(first)) {
                cost += 1.0 + self.load_price(link);
                if hops > longest || cost >= best.0 {
                    continue 'exits;
                }
                let Some((channel, turns)) = self.turn_price(previous, link, Freedom::IdleSwitchesOnly)
                else {
                    continue 'exits;
                };
                (previous, cost) = (Some(channel), cost + turns);
            }
            if cost < best.0 {
                best = (cost, Some(first));
            }
        }
        Some(path(best.1?).collect())
    }

    #[inline]
    fn load_price(&self, link: LinkId) -> f32 {
        let busy_time = self.loads.busy_time(link);
        PER_MEAN_LOAD * busy_time / self.mean_load
            + if busy_time < self.near_peak { 0.0 } else { NEAR_PEAK_PRICE }
    }

    #[inline]
    fn change_price(&self, destination: Destination, link: LinkId) -> f32 {
        let link = &self.problem.links[link];
        if self.old.is_some_and(|old| old.get(link.from, destination.lid) != link.port) {
            NEW_PORT
        } else {
            0.0
        }
    }

    /// The links of the cheapest path that passes no switch twice.
    pub(super) fn cheapest_path(
        &mut self,
        destination: Destination,
        source: SwitchId,
        freedom: Freedom,
    ) -> Option<Vec<LinkId>> {
        let links = self.problem.links;
        self.search.number += 1;
        self.search.heap.clear();
        self.expand(destination, source, None, 0.0, freedom);
        while let Some(Reverse(Candidate { cost, channel, previous, .. })) = self.search.heap.pop() {
            self.effort_left.steps = self.effort_left.steps.checked_sub(1)?;
            let at = links[self.cdg.link_of(channel)].to;
            let left_here = |earlier: Channel| links[self.cdg.link_of(earlier)].from == at;
            if self.search.reached[channel].0 == self.search.number
                || self.search.trail(previous).any(left_here)
            {
                continue;
            }
            self.search.reached[channel] = (self.search.number, previous);
            if at == destination.switch {
                let mut path: Vec<LinkId> =
                    self.search.trail(Some(channel)).map(|channel| self.cdg.link_of(channel)).collect();
                path.reverse();
                return Some(path);
            }
            self.expand(destination, at, Some(channel), f32::from_bits(cost), freedom);
        }
        None
    }

    /// Adds a candidate for each link by which a path may leave the switch `at`.
    fn expand(
        &mut self,
        destination: Destination,
        at: SwitchId,
        previous: Option<Channel>,
        cost: f32,
        freedom: Freedom,
    ) {
        let links = self.problem.links;
        let own = self.tree.exit(at).map(|exit| exit.link);
        let redirect_price = match own {
            None => Some(0.0),
            Some(_) if self.is_pinned[at] => None,
            Some(_) if !self.is_busy[at] => Some(REDIRECT_IDLE),
            Some(_) => (freedom == Freedom::MayDisplace).then_some(REDIRECT_BUSY),
        };
        for link in links.outgoing(at) {
            let Some(redirect) = (if Some(link) == own { Some(0.0) } else { redirect_price }) else {
                continue;
            };
            let Some((channel, turns)) = self.turn_price(previous, link, freedom) else { continue };
            let cost =
                cost + 1.0 + self.load_price(link) + turns + redirect + self.change_price(destination, link);
            let estimate = (cost + self.distance[links[link].to] as f32).to_bits();
            self.search.heap.push(Reverse(Candidate { estimate, cost: cost.to_bits(), channel, previous }));
        }
    }

    /// The channel that packets enter on `link`, and the price of the turns that this takes:
    /// theirs, and those of the packets that joined them at the last switch.
    fn turn_price(
        &self,
        previous: Option<Channel>,
        link: LinkId,
        freedom: Freedom,
    ) -> Option<(Channel, f32)> {
        let Some(from) = previous else {
            return Some((self.traffic.first_channels(&self.cdg, link).next()?, 0.0));
        };
        let price = |from: Channel| match self.cdg.state(Turn { from, link }) {
            TurnState::Present | TurnState::Protected => Some(0.0),
            TurnState::Untried => Some(NEW_TURN),
            TurnState::Blocked if freedom == Freedom::MayDisplace => Some(EVICT),
            TurnState::Blocked | TurnState::Forbidden => None,
        };
        let mut total = price(from)?;
        for joined in
            self.traffic.first_channels(&self.cdg, self.cdg.link_of(from)).filter(|&other| other != from)
        {
            total += price(joined)?;
        }
        Some((self.cdg.to(Turn { from, link }), total))
    }
}
