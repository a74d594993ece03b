//! The channel dependency graph (CDG), as one bitset of next ports per channel.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::fabric::{LinkId, Links, Port};
use crate::routing::Vl;

/// A buffer that packets hold and wait for: a VL of a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Channel {
    pub link: LinkId,
    pub vl: Vl,
}

/// Threads share one graph. Nearly every dependency is there already, so they mostly read.
pub(crate) struct Cdg {
    vls: usize,
    words: usize,
    /// By link, its VL, the next VL, and the next port.
    bits: Vec<AtomicU64>,
}

/// One thread's part of two graphs of one VL: that of adapters' traffic and that of the rest.
/// Large trees have millions of turns, and threads that shared them would fight over each word.
#[derive(Default)]
pub(super) struct TurnSets {
    words: usize,
    /// As in `Cdg`, by whether an adapter sends.
    bits: [Vec<u64>; 2],
}

impl TurnSets {
    pub fn like(graph: &Cdg) -> TurnSets {
        TurnSets { words: graph.words, bits: [(); 2].map(|()| vec![0; graph.bits.len()]) }
    }

    /// A turn towards an endpoint or a dead port may be added too, and leads to no channel.
    #[inline]
    pub fn add(&mut self, from_adapter: bool, link: LinkId, port: u8) {
        let word = usize::from(port / 64);
        if word < self.words {
            self.bits[usize::from(from_adapter)][link.index() * self.words + word] |= 1 << (port % 64);
        }
    }

    pub fn add_ports(&mut self, from_adapter: bool, link: LinkId, ports: &[u64; 4]) {
        let own = &mut self.bits[usize::from(from_adapter)][link.index() * self.words..][..self.words];
        own.iter_mut().zip(ports).for_each(|(own, ports)| *own |= ports);
    }

    pub fn merge_into(&self, adapters: &Cdg, management: &Cdg) {
        for (graph, bits) in [management, adapters].into_iter().zip(&self.bits) {
            bits.iter().enumerate().for_each(|(word, &bits)| graph.set(word, bits));
        }
    }
}

/// How many channels are tried as the start of a shortest cycle.
const STARTS: usize = 8;

impl Cdg {
    pub(super) fn new(links: &Links, vls: usize) -> Cdg {
        let words = links.all().iter().map(|link| link.port.index() / 64 + 1).max().unwrap_or(1);
        let bits = std::iter::repeat_with(AtomicU64::default).take(links.len() * vls * vls * words);
        Cdg { vls, words, bits: bits.collect() }
    }

    /// Packets in (`link`, `vl`) wait for `next_vl` of `port`, a link of the switch they are in.
    #[inline]
    pub(super) fn add(&self, link: LinkId, vl: u8, port: u8, next_vl: u8) {
        self.set(self.first_word(link.index(), vl, next_vl) + usize::from(port / 64), 1 << (port % 64));
    }

    #[inline]
    pub(super) fn has(&self, link: LinkId, vl: u8, port: u8, next_vl: u8) -> bool {
        self.bits[self.first_word(link.index(), vl, next_vl) + usize::from(port / 64)].load(Relaxed)
            >> (port % 64)
            & 1
            == 1
    }

    pub(super) fn remove(&self, link: LinkId, vl: u8, port: u8, next_vl: u8) {
        self.bits[self.first_word(link.index(), vl, next_vl) + usize::from(port / 64)]
            .fetch_and(!(1 << (port % 64)), Relaxed);
    }

    /// Adds the dependencies on VL 0 from a link to a set of ports, one bit each.
    #[inline]
    pub(super) fn add_ports(&self, link: LinkId, ports: &[u64; 4]) {
        let first = self.first_word(link.index(), 0, 0);
        ports[..self.words].iter().enumerate().for_each(|(word, &bits)| self.set(first + word, bits));
    }

    #[inline]
    fn set(&self, word: usize, bits: u64) {
        if self.bits[word].load(Relaxed) & bits != bits {
            self.bits[word].fetch_or(bits, Relaxed);
        }
    }

    #[inline]
    fn first_word(&self, link: usize, vl: u8, next_vl: u8) -> usize {
        ((link * self.vls + usize::from(vl)) * self.vls + usize::from(next_vl)) * self.words
    }

    pub(super) fn union(&self, other: &Cdg) -> Cdg {
        let words = self.bits.iter().zip(&other.bits);
        let bits = words.map(|(a, b)| AtomicU64::new(a.load(Relaxed) | b.load(Relaxed))).collect();
        Cdg { bits, ..*self }
    }

    pub(super) fn copy(&self) -> Cdg {
        self.union(self)
    }

    /// Whether packets in `from` can wait for `to`.
    pub fn contains(&self, links: &Links, from: Channel, to: Channel) -> bool {
        let mut found = false;
        if usize::from(from.vl.0.max(to.vl.0)) < self.vls {
            self.successors(links, self.number(from), |next| found |= next == self.number(to));
        }
        found
    }

    fn number(&self, channel: Channel) -> usize {
        channel.link.index() * self.vls + usize::from(channel.vl.0)
    }

    #[inline]
    pub(super) fn successors(&self, links: &Links, channel: usize, mut visit: impl FnMut(usize)) {
        let switch = links[LinkId::new(channel / self.vls)].to;
        let words = &self.bits[channel * self.vls * self.words..][..self.vls * self.words];
        for (next_vl, words) in words.chunks_exact(self.words).enumerate() {
            for (word, bits) in words.iter().enumerate() {
                let mut bits = bits.load(Relaxed);
                while bits != 0 {
                    let port = Port((word * 64) as u8 + bits.trailing_zeros() as u8);
                    if let Some(link) = links.at(switch, port) {
                        visit(link.index() * self.vls + next_vl);
                    }
                    bits &= bits - 1;
                }
            }
        }
    }

    /// Removes channels that nothing waits for until none is left, as in Kahn's algorithm. Returns,
    /// by channel, how many others still wait for it. Only a cycle leaves any.
    fn strip_acyclic(&self, links: &Links) -> Vec<u32> {
        let mut waiters = vec![0u32; links.len() * self.vls];
        for channel in 0..waiters.len() {
            self.successors(links, channel, |next| waiters[next] += 1);
        }
        let mut free: Vec<usize> = (0..waiters.len()).filter(|&channel| waiters[channel] == 0).collect();
        while let Some(channel) = free.pop() {
            self.successors(links, channel, |next| {
                waiters[next] -= 1;
                if waiters[next] == 0 {
                    free.push(next);
                }
            });
        }
        waiters
    }

    pub fn is_acyclic(&self, links: &Links) -> bool {
        self.strip_acyclic(links).iter().all(|&waiters| waiters == 0)
    }

    /// A short cycle, if there is any.
    pub(super) fn cycle(&self, links: &Links) -> Option<Vec<Channel>> {
        let waiters = self.strip_acyclic(links);
        let stuck: Vec<usize> = (0..waiters.len()).filter(|&channel| waiters[channel] > 0).collect();
        // Each stuck channel has a stuck one waiting for it, so a long walk back ends on a cycle.
        let mut waiter = vec![0; waiters.len()];
        for &channel in &stuck {
            self.successors(links, channel, |next| waiter[next] = channel);
        }
        let mut walk = std::iter::successors(stuck.first().copied(), |&channel| Some(waiter[channel]));
        let mut best = self.shortest_cycle(links, walk.nth(stuck.len())?, usize::MAX)?;
        for &start in stuck.iter().step_by(stuck.len().div_ceil(STARTS)) {
            best = self.shortest_cycle(links, start, best.len() - 1).unwrap_or(best);
        }
        let channel = |number: usize| Channel {
            link: LinkId::new(number / self.vls),
            vl: Vl((number % self.vls) as u8),
        };
        Some(best.into_iter().map(channel).collect())
    }

    /// The shortest cycle through `start`, unless it has more than `most` channels.
    fn shortest_cycle(&self, links: &Links, start: usize, most: usize) -> Option<Vec<usize>> {
        let mut parent: Vec<Option<u32>> = vec![None; links.len() * self.vls];
        let mut frontier = vec![start];
        for _ in 0..most.min(parent.len()) {
            for channel in std::mem::take(&mut frontier) {
                self.successors(links, channel, |next| {
                    if parent[next].is_none() {
                        parent[next] = Some(channel as u32);
                        frontier.push(next);
                    }
                });
            }
            if parent[start].is_some() {
                let back = |&channel: &usize| parent[channel].map(|p| p as usize).filter(|&p| p != start);
                let mut cycle: Vec<usize> = std::iter::successors(Some(start), back).collect();
                cycle[1..].reverse();
                return Some(cycle);
            }
        }
        None
    }
}
