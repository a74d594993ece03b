//! A channel dependency graph (CDG) that is kept acyclic as it grows.
//!
//! A channel is one VL of a link, and a turn is a dependency from one channel to the next. The
//! graph keeps a topological order of its channels, and restores it after each insertion by the
//! method of Pearce and Kelly, which searches only between the two ends of the new turn.
//!
//! The verifier builds a CDG of its own, and shares no code with this one.

use std::ops::RangeInclusive;

use itertools::Itertools;

use crate::fabric::{DenseId, IdVec, LinkId, Links, PerLink};
use crate::routing::{Sl, Sl2Vl};

/// One VL of a link, numbered link × VLs + VL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Channel(u32);

impl DenseId for Channel {
    #[inline]
    fn from_index(index: usize) -> Channel {
        Channel(index as u32)
    }

    #[inline]
    fn to_index(self) -> usize {
        self.0 as usize
    }
}

pub(super) type PerChannel<T> = IdVec<Channel, T>;

/// A link, and a link that leaves its far end.
pub(super) type LinkPair = (LinkId, LinkId);

/// Packets in the channel `from` go on by `link`. Their next VL follows from the two links.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Turn {
    pub from: Channel,
    pub link: LinkId,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum TurnState {
    Untried,
    /// It closed a cycle when it was tried.
    Blocked,
    /// It would close a cycle with turns that may not be evicted.
    Forbidden,
    Present,
    /// It is present because others were evicted for it, and is never evicted itself.
    Protected,
}

impl TurnState {
    #[inline]
    pub fn is_present(self) -> bool {
        self >= TurnState::Present
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Downstream,
    Upstream,
}

/// Numbers all `LinkPair`s from 0.
#[derive(Clone)]
pub(super) struct PairIndex {
    /// The number of the pair (link, next) is `offset[link] + next`.
    offset: PerLink<u32>,
    pub count: usize,
}

impl PairIndex {
    pub fn new(links: &Links) -> PairIndex {
        let mut count = 0;
        let offset = links.all().iter().map(|link| {
            count += links.range(link.to).len();
            count.wrapping_sub(links.range(link.to).end) as u32
        });
        PairIndex { offset: offset.collect(), count }
    }

    #[inline]
    pub fn of(&self, link: LinkId, next: LinkId) -> usize {
        self.offset[link].wrapping_add(next.0) as usize
    }
}

#[derive(Clone)]
pub(super) struct Cdg<'a> {
    links: &'a Links,
    vls: u32,
    pairs: PairIndex,
    /// By pair of links: the VL on the second.
    next_vl: Vec<u8>,
    /// By pair of links, then the VL on the first.
    states: Vec<TurnState>,
    /// Each channel's place in the topological order.
    place: PerChannel<u32>,
    /// The present turns again, for searching: by `Direction`, the channels next to each one.
    /// They are listed only when first needed.
    neighbours: [PerChannel<Vec<Channel>>; 2],
    /// Scratch space for `search`, all false between calls.
    visited: PerChannel<bool>,
}

impl<'a> Cdg<'a> {
    /// An empty graph for packets on SL 0, in a lane of `vls` VLs. Every other SL takes the same
    /// turns, in the same lane or in another.
    pub fn new(links: &'a Links, sl2vl: &Sl2Vl, vls: u8) -> Cdg<'a> {
        let mut next_vl = Vec::new();
        for link in links.all() {
            let onward = links.leaving(link.to).iter();
            next_vl.extend(onward.map(|next| sl2vl.row(link.to, link.far_port, next.port).vl(Sl(0)).0 % vls));
        }
        let channels = links.len() * usize::from(vls);
        Cdg {
            links,
            vls: vls.into(),
            pairs: PairIndex::new(links),
            states: vec![TurnState::Untried; next_vl.len() * usize::from(vls)],
            next_vl,
            place: (0..channels as u32).collect(),
            neighbours: Default::default(),
            visited: PerChannel::filled(channels, false),
        }
    }

    /// A copy of `item` for each channel.
    pub fn per_channel<T: Clone>(&self, item: T) -> PerChannel<T> {
        PerChannel::filled(self.place.len(), item)
    }

    fn channels(&self) -> impl Iterator<Item = Channel> + use<> {
        (0..self.place.len() as u32).map(Channel)
    }

    #[inline]
    pub fn channel(&self, link: LinkId, vl: u8) -> Channel {
        Channel(link.0 * self.vls + u32::from(vl))
    }

    #[inline]
    pub fn link_of(&self, channel: Channel) -> LinkId {
        LinkId(if self.vls == 1 { channel.0 } else { channel.0 / self.vls })
    }

    #[inline]
    pub fn links_of(&self, turn: Turn) -> LinkPair {
        (self.link_of(turn.from), turn.link)
    }

    #[inline]
    fn index(&self, turn: Turn) -> usize {
        let link = self.link_of(turn.from);
        self.pairs.of(link, turn.link) * self.vls as usize + (turn.from.0 - link.0 * self.vls) as usize
    }

    /// The VL that a turn leads to.
    #[inline]
    pub fn next_vl(&self, turn: Turn) -> u8 {
        self.next_vl[self.pairs.of(self.link_of(turn.from), turn.link)]
    }

    /// The channel that a turn leads to.
    #[inline]
    pub fn to(&self, turn: Turn) -> Channel {
        self.channel(turn.link, self.next_vl(turn))
    }

    #[inline]
    pub fn state(&self, turn: Turn) -> TurnState {
        self.states[self.index(turn)]
    }

    /// Checks nothing. After making turns present this way, call `sort` before `insert`.
    #[inline]
    pub fn set(&mut self, turn: Turn, state: TurnState) {
        let index = self.index(turn);
        let was_present = std::mem::replace(&mut self.states[index], state).is_present();
        if was_present != state.is_present() && !self.neighbours[0].is_empty() {
            self.update_neighbours(turn, state.is_present());
        }
    }

    fn list_neighbours(&mut self) {
        self.neighbours = [(); 2].map(|()| self.per_channel(Vec::new()));
        self.turns().collect_vec().into_iter().for_each(|turn| self.update_neighbours(turn, true));
    }

    fn update_neighbours(&mut self, turn: Turn, is_present: bool) {
        let (from, to) = (turn.from, self.to(turn));
        for (direction, own, other) in [(Direction::Downstream, from, to), (Direction::Upstream, to, from)] {
            let list = &mut self.neighbours[direction as usize][own];
            if is_present { list.push(other) } else { list.retain(|&channel| channel != other) }
        }
    }

    /// Adds the turns of another graph over the same links, as `set` would.
    pub fn merge(&mut self, other: &Cdg) {
        self.states.iter_mut().zip(&other.states).for_each(|(own, &other)| *own = other.max(*own));
    }

    /// Lets blocked turns be tried again, since they may fit after an eviction.
    pub fn unblock(&mut self) {
        let blocked = self.states.iter_mut().filter(|state| **state == TurnState::Blocked);
        blocked.for_each(|state| *state = TurnState::Untried);
    }

    /// All turns that are present.
    pub fn turns(&self) -> impl Iterator<Item = Turn> {
        self.channels().flat_map(|from| self.leaving(from))
    }

    /// The turns out of a channel, present or not.
    fn possible_turns(&self, from: Channel) -> impl Iterator<Item = Turn> + use<> {
        self.links.outgoing(self.links[self.link_of(from)].to).map(move |link| Turn { from, link })
    }

    pub fn leaving(&self, from: Channel) -> impl Iterator<Item = Turn> {
        self.possible_turns(from).filter(|&turn| self.state(turn).is_present())
    }

    pub fn entering(&self, to: Channel) -> impl Iterator<Item = Turn> {
        let link = self.link_of(to);
        let before = self.links.incoming(self.links[link].from);
        let channels = before.flat_map(|before| before.0 * self.vls..(before.0 + 1) * self.vls);
        let turns = channels.map(move |from| Turn { from: Channel(from), link });
        turns.filter(move |&turn| self.state(turn).is_present() && self.to(turn) == to)
    }

    /// Orders the channels anew by Kahn's algorithm. Returns false if the graph has a cycle.
    pub fn sort(&mut self) -> bool {
        self.list_neighbours();
        let mut in_degree: PerChannel<usize> =
            self.neighbours[Direction::Upstream as usize].iter().map(Vec::len).collect();
        let mut order = self.channels().filter(|&channel| in_degree[channel] == 0).collect_vec();
        let mut next = 0;
        while let Some(&channel) = order.get(next) {
            self.place[channel] = next as u32;
            next += 1;
            for &to in &self.neighbours[Direction::Downstream as usize][channel] {
                in_degree[to] -= 1;
                order.extend((in_degree[to] == 0).then_some(to));
            }
        }
        order.len() == self.place.len()
    }

    /// Adds a turn, or returns false if it would close a cycle.
    pub fn insert(&mut self, turn: Turn) -> bool {
        if self.state(turn).is_present() {
            return true;
        }
        let (from, to) = (turn.from, self.to(turn));
        let (low, high) = (self.place[to], self.place[from]);
        if low < high {
            let mut after = self.search(to, Direction::Downstream, low..=high, Some(from));
            if after.last() == Some(&from) {
                return false;
            }
            // All that leads to `from` must now come before all that `to` leads to.
            let mut before = self.search(from, Direction::Upstream, low..=high, None);
            before.sort_unstable_by_key(|&channel| self.place[channel]);
            after.sort_unstable_by_key(|&channel| self.place[channel]);
            let moved = before.iter().chain(&after);
            let places = moved.clone().map(|&channel| self.place[channel]).sorted_unstable();
            moved.zip(places).for_each(|(&channel, place)| self.place[channel] = place);
        }
        self.set(turn, TurnState::Present);
        true
    }

    /// Adds all of the turns. If one would close a cycle, it adds none and returns that one's index.
    pub fn insert_all(&mut self, turns: &[Turn]) -> Result<(), usize> {
        let mut added = Vec::new();
        for (index, &turn) in turns.iter().enumerate() {
            if self.state(turn).is_present() {
                continue;
            }
            if !self.insert(turn) {
                // A turn that failed only together with the others may still fit another path.
                if added.is_empty() {
                    self.set(turn, self.state(turn).max(TurnState::Blocked));
                }
                added.into_iter().for_each(|turn| self.set(turn, TurnState::Untried));
                return Err(index);
            }
            added.push(turn);
        }
        Ok(())
    }

    /// Blocks the last of `turns`, which closes a cycle once the others are in, and with it every
    /// other turn from its channel that would. That spares a search one failure for each.
    pub fn block_last(&mut self, turns: &[Turn]) {
        let Some((&last, before)) = turns.split_last() else { return };
        let states = before.iter().map(|&turn| (turn, self.state(turn)));
        let absent = states.filter(|(_, state)| !state.is_present()).collect_vec();
        absent.iter().for_each(|&(turn, _)| self.set(turn, TurnState::Present));
        let upstream = self.reachable(last.from, Direction::Upstream);
        absent.into_iter().for_each(|(turn, state)| self.set(turn, state));
        for turn in self.possible_turns(last.from) {
            if turn == last || (self.state(turn) == TurnState::Untried && upstream[self.to(turn)]) {
                self.set(turn, TurnState::Blocked);
            }
        }
    }

    /// Whether each channel can be reached from `start` in the given direction.
    pub fn reachable(&mut self, start: Channel, direction: Direction) -> PerChannel<bool> {
        let mut reached = self.per_channel(false);
        self.search(start, direction, 0..=u32::MAX, None)
            .into_iter()
            .for_each(|channel| reached[channel] = true);
        reached
    }

    /// Searches breadth first from `start`, among the channels whose place is within `places`.
    /// If it finds `goal`, it stops with that channel last.
    fn search(
        &mut self,
        start: Channel,
        direction: Direction,
        places: RangeInclusive<u32>,
        goal: Option<Channel>,
    ) -> Vec<Channel> {
        if self.neighbours[0].is_empty() {
            self.list_neighbours();
        }
        let mut visited = std::mem::take(&mut self.visited);
        let (mut found, mut next, mut arrived) = (vec![start], 0, false);
        visited[start] = true;
        while let Some(&channel) = found.get(next).filter(|_| !arrived) {
            next += 1;
            for &other in &self.neighbours[direction as usize][channel] {
                if !visited[other] && !arrived && places.contains(&self.place[other]) {
                    visited[other] = true;
                    found.push(other);
                    arrived = Some(other) == goal;
                }
            }
        }
        found.iter().for_each(|&channel| visited[channel] = false);
        self.visited = visited;
        found
    }
}
