//! The cheapest path from a switch without a route, searched over channels.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Destination, Detour};
use crate::engine::forest::NO_LINK;
use crate::engine::turns::{Channel, State, Turn};
use crate::fabric::SwitchId;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    /// Only through switches without a route and idle ones, and by no blocked turn.
    Holes,
    Anything,
}

// Prices, in hops.
const PER_USUAL_LOAD: f32 = 0.4;
const NEW_PORT: f32 = 0.1;
const NEW_TURN: f32 = 0.2;
const REDIRECT_IDLE: f32 = 0.3;
const ABOVE_CEILING: f32 = 1.5;
const REDIRECT: f32 = 6.0;
const EVICT: f32 = 100.0;

const START: Channel = Channel::MAX;

pub(super) struct Search {
    /// By channel: the search that last reached it, and from where.
    reached: Vec<(u32, Channel)>,
    count: u32,
    /// The estimate of the whole cost, the cost so far, the channel, and the one before.
    heap: BinaryHeap<Reverse<(u32, u32, Channel, Channel)>>,
}

impl Search {
    pub fn new(channels: usize) -> Search {
        Search { reached: vec![(0, START); channels], count: 0, heap: BinaryHeap::new() }
    }

    /// The channels that lead to one that was reached, from it backwards.
    fn trail(&self, last: Channel) -> impl Iterator<Item = Channel> {
        let known = |channel: Channel| Some(channel).filter(|&channel| channel != START);
        std::iter::successors(known(last), move |&channel| known(self.reached[channel as usize].1))
    }
}

impl Detour<'_> {
    /// A* to the target. The path is given as links, and passes no switch twice.
    pub(super) fn cheapest(
        &mut self,
        destination: Destination,
        source: SwitchId,
        reach: Reach,
    ) -> Option<Vec<u32>> {
        let links = self.task.links;
        self.search.count += 1;
        self.search.heap.clear();
        self.expand(destination, source, START, 0.0, reach);
        while let Some(Reverse((_, cost, channel, before))) = self.search.heap.pop() {
            let at = links[self.turns.link_of(channel) as usize].to;
            let passed = |earlier: Channel| links[self.turns.link_of(earlier) as usize].from == at;
            if self.search.reached[channel as usize].0 == self.search.count
                || self.search.trail(before).any(passed)
            {
                continue;
            }
            self.search.reached[channel as usize] = (self.search.count, before);
            if at == destination.switch {
                let mut path: Vec<u32> =
                    self.search.trail(channel).map(|channel| self.turns.link_of(channel)).collect();
                path.reverse();
                return Some(path);
            }
            self.expand(destination, at, channel, f32::from_bits(cost), reach);
        }
        None
    }

    fn expand(&mut self, destination: Destination, at: SwitchId, from: Channel, cost: f32, reach: Reach) {
        let links = self.task.links;
        let own = self.forest.link[at.index()];
        let redirect = match (own, self.busy[at.index()]) {
            (NO_LINK, _) => Some(0.0),
            _ if self.pinned[at.index()] => None,
            (_, false) => Some(REDIRECT_IDLE),
            (_, true) => (reach == Reach::Anything).then_some(REDIRECT),
        };
        let exits = if redirect.is_some() { links.range(at) } else { own as usize..own as usize + 1 };
        let old = self.old.map(|old| old.get(at, destination.lid));
        for link in exits.map(|link| link as u32) {
            let Some((channel, turn)) = self.turn_price(from, link, reach) else { continue };
            let busy = self.loads[link as usize] as f32 * self.task.demand.slowness[link as usize];
            let load = PER_USUAL_LOAD * busy / self.usual_load
                + if busy < self.ceiling { 0.0 } else { ABOVE_CEILING };
            let moved = if link == own { 0.0 } else { redirect.unwrap_or(0.0) };
            let changed =
                if old.is_some_and(|old| old != links[link as usize].port) { NEW_PORT } else { 0.0 };
            let cost = cost + 1.0 + load + turn + moved + changed;
            let estimate = cost + self.distance[links[link as usize].to.index()] as f32;
            self.search.heap.push(Reverse((estimate.to_bits(), cost.to_bits(), channel, from)));
        }
    }

    /// The channel that packets enter on `link`, and the price of the turns that this takes:
    /// theirs, and those of the packets that joined them at the last switch.
    fn turn_price(&self, from: Channel, link: u32, reach: Reach) -> Option<(Channel, f32)> {
        if from == START {
            return Some((self.senders.channels(&self.turns, link).next()?, 0.0));
        }
        let joined =
            self.senders.channels(&self.turns, self.turns.link_of(from)).filter(|&channel| channel != from);
        let price = |from: Channel| match self.turns.state(Turn { from, link }) {
            State::Present | State::Protected => Some(0.0),
            State::Untried => Some(NEW_TURN),
            State::Blocked if reach == Reach::Anything => Some(EVICT),
            State::Blocked | State::Forbidden => None,
        };
        let total: Option<f32> = joined.chain([from]).map(price).sum();
        Some((self.turns.to(Turn { from, link }), total?))
    }
}
