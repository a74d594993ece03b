//! A set of channel dependencies that is kept free of cycles as it grows.
//!
//! It holds a topological order of the channels, and mends it after each insertion by the
//! method of Pearce and Kelly, which searches only between the two ends.

use itertools::Itertools;

use crate::fabric::Links;
use crate::routing::{Sl, Sl2Vl};

/// A link and a VL, as link × VLs + VL.
pub(super) type Channel = u32;

/// Packets in a channel go on by a link. Their next VL follows from the two links.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Turn {
    pub from: Channel,
    pub link: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum State {
    Untried,
    /// It closed a cycle when it was tried.
    Blocked,
    /// Blocked by turns that may not be evicted.
    Forbidden,
    Present,
    /// Present at the expense of others, and so never evicted itself.
    Protected,
}

/// Numbers the pairs of a link and a link that leaves its far end.
#[derive(Clone)]
pub(super) struct TurnIndex {
    /// By link: the number of its turn to link n, less n.
    base: Vec<u32>,
    pub count: usize,
}

impl TurnIndex {
    pub fn new(links: &Links) -> TurnIndex {
        let mut count = 0;
        let base = links.all().iter().map(|link| {
            count += links.range(link.to).len();
            count.wrapping_sub(links.range(link.to).end) as u32
        });
        TurnIndex { base: base.collect(), count }
    }

    #[inline]
    pub fn of(&self, from: u32, to: u32) -> usize {
        self.base[from as usize].wrapping_add(to) as usize
    }
}

#[derive(Clone)]
pub(super) struct Turns<'a> {
    links: &'a Links,
    vls: u32,
    pairs: TurnIndex,
    /// By pair of links: the VL of the second.
    next_vl: Vec<u8>,
    /// By pair of links, then the VL of the first.
    states: Vec<State>,
    /// By channel: its place in the order.
    place: Vec<u32>,
    marked: Vec<bool>,
}

impl<'a> Turns<'a> {
    /// For packets on SL 0. Every other SL takes the same turns in the same lane or in another.
    pub fn new(links: &'a Links, sl2vl: &Sl2Vl, vls: u8) -> Turns<'a> {
        let mut next_vl = Vec::new();
        for link in links.all() {
            let onward = links.leaving(link.to).iter();
            next_vl.extend(onward.map(|next| sl2vl.row(link.to, link.far_port, next.port).vl(Sl(0)).0 % vls));
        }
        let channels = links.len() * usize::from(vls);
        Turns {
            links,
            vls: vls.into(),
            pairs: TurnIndex::new(links),
            states: vec![State::Untried; next_vl.len() * usize::from(vls)],
            next_vl,
            place: (0..channels as u32).collect(),
            marked: vec![false; channels],
        }
    }

    pub fn channel_count(&self) -> usize {
        self.place.len()
    }

    #[inline]
    pub fn channel(&self, link: u32, vl: u8) -> Channel {
        link * self.vls + u32::from(vl)
    }

    #[inline]
    pub fn link_of(&self, channel: Channel) -> u32 {
        if self.vls == 1 { channel } else { channel / self.vls }
    }

    #[inline]
    fn pair(&self, turn: Turn) -> usize {
        self.pairs.of(self.link_of(turn.from), turn.link)
    }

    #[inline]
    fn index(&self, turn: Turn) -> usize {
        self.pair(turn) * self.vls as usize + (turn.from - self.link_of(turn.from) * self.vls) as usize
    }

    /// The channel that a turn leads to.
    #[inline]
    pub fn to(&self, turn: Turn) -> Channel {
        self.channel(turn.link, self.next_vl[self.pair(turn)])
    }

    #[inline]
    pub fn state(&self, turn: Turn) -> State {
        self.states[self.index(turn)]
    }

    /// Making a turn present this way leaves the order stale until `sort`.
    #[inline]
    pub fn set(&mut self, turn: Turn, state: State) {
        let index = self.index(turn);
        self.states[index] = state;
    }

    pub fn absorb(&mut self, other: &Turns) {
        self.states.iter_mut().zip(&other.states).for_each(|(own, &other)| *own = other.max(*own));
    }

    /// After an eviction, what was blocked may fit.
    pub fn unblock(&mut self) {
        self.states
            .iter_mut()
            .filter(|state| **state == State::Blocked)
            .for_each(|state| *state = State::Untried);
    }

    pub fn leaving(&self, from: Channel) -> impl Iterator<Item = Turn> {
        let onward = self.links.range(self.links[self.link_of(from) as usize].to);
        onward
            .map(move |link| Turn { from, link: link as u32 })
            .filter(|&turn| self.state(turn) >= State::Present)
    }

    pub fn entering(&self, to: Channel) -> impl Iterator<Item = Turn> {
        let link = self.link_of(to);
        let feeders = self.links.leaving(self.links[link as usize].from).iter();
        let channels = feeders.flat_map(|back| back.reverse * self.vls..(back.reverse + 1) * self.vls);
        let turns = channels.map(move |from| Turn { from, link });
        turns.filter(move |&turn| self.state(turn) >= State::Present && self.to(turn) == to)
    }

    /// Orders the channels anew. False if the turns have a cycle.
    pub fn sort(&mut self) -> bool {
        let channels = 0..self.place.len() as Channel;
        let mut waiting = vec![0u32; self.place.len()];
        channels
            .clone()
            .flat_map(|from| self.leaving(from))
            .for_each(|turn| waiting[self.to(turn) as usize] += 1);
        let mut order = channels.filter(|&channel| waiting[channel as usize] == 0).collect_vec();
        let mut next = 0;
        while let Some(&channel) = order.get(next) {
            self.place[channel as usize] = next as u32;
            next += 1;
            for to in self.leaving(channel).map(|turn| self.to(turn)) {
                waiting[to as usize] -= 1;
                order.extend((waiting[to as usize] == 0).then_some(to));
            }
        }
        order.len() == self.place.len()
    }

    /// Adds a turn unless it would close a cycle.
    pub fn insert(&mut self, turn: Turn) -> bool {
        if self.state(turn) >= State::Present {
            return true;
        }
        let (from, to) = (turn.from, self.to(turn));
        let (low, high) = (self.place[to as usize], self.place[from as usize]);
        if low < high {
            let mut after = self.search(to, true, low..=high, Some(from));
            if after.last() == Some(&from) {
                return false;
            }
            let mut before = self.search(from, false, low..=high, None);
            before.sort_unstable_by_key(|&channel| self.place[channel as usize]);
            after.sort_unstable_by_key(|&channel| self.place[channel as usize]);
            let places =
                before.iter().chain(&after).map(|&channel| self.place[channel as usize]).sorted_unstable();
            before
                .iter()
                .chain(&after)
                .zip(places)
                .for_each(|(&channel, place)| self.place[channel as usize] = place);
        }
        self.set(turn, State::Present);
        true
    }

    /// Adds all of the turns or, if one would close a cycle, none, and gives that one's index.
    pub fn insert_all(&mut self, turns: &[Turn]) -> Result<(), usize> {
        let mut added = Vec::new();
        for (index, &turn) in turns.iter().enumerate() {
            if self.state(turn) >= State::Present {
                continue;
            }
            if !self.insert(turn) {
                // Only a turn that fails without the help of its companions is hopeless.
                if added.is_empty() {
                    self.set(turn, self.state(turn).max(State::Blocked));
                }
                added.into_iter().for_each(|turn| self.set(turn, State::Untried));
                return Err(index);
            }
            added.push(turn);
        }
        Ok(())
    }

    /// Blocks the last of `turns`, which closes a cycle once the others are in, and with it every
    /// other turn from its channel that would. That spares a search one failure for each.
    pub fn block_last(&mut self, turns: &[Turn]) {
        let Some((last, before)) = turns.split_last() else { return };
        let added = before.iter().copied().filter(|&turn| self.state(turn) < State::Present).collect_vec();
        let states = added.iter().map(|&turn| self.state(turn)).collect_vec();
        added.iter().for_each(|&turn| self.set(turn, State::Present));
        let upstream = self.reach(last.from, false);
        added.into_iter().zip(states).for_each(|(turn, state)| self.set(turn, state));
        for link in self.links.range(self.links[self.link_of(last.from) as usize].to) {
            let turn = Turn { from: last.from, link: link as u32 };
            if turn == *last || (self.state(turn) == State::Untried && upstream[self.to(turn) as usize]) {
                self.set(turn, State::Blocked);
            }
        }
    }

    /// By channel: whether `start` leads to it or, going backwards, it to `start`.
    pub fn reach(&mut self, start: Channel, forwards: bool) -> Vec<bool> {
        let mut reached = vec![false; self.place.len()];
        self.search(start, forwards, 0..=u32::MAX, None)
            .into_iter()
            .for_each(|channel| reached[channel as usize] = true);
        reached
    }

    /// The channels within `places` that are reached from `start`. It ends early with `goal` last.
    fn search(
        &mut self,
        start: Channel,
        forwards: bool,
        places: std::ops::RangeInclusive<u32>,
        goal: Option<Channel>,
    ) -> Vec<Channel> {
        let mut marked = std::mem::take(&mut self.marked);
        let (mut found, mut next, mut arrived) = (vec![start], 0, false);
        marked[start as usize] = true;
        while let Some(&channel) = found.get(next).filter(|_| !arrived) {
            next += 1;
            let mut visit = |other: Channel| {
                if !arrived && places.contains(&self.place[other as usize]) && !marked[other as usize] {
                    marked[other as usize] = true;
                    found.push(other);
                    arrived = Some(other) == goal;
                }
            };
            match forwards {
                true => self.leaving(channel).for_each(|turn| visit(self.to(turn))),
                false => self.entering(channel).for_each(|turn| visit(turn.from)),
            }
        }
        found.iter().for_each(|&channel| marked[channel as usize] = false);
        self.marked = marked;
        found
    }
}
