//! The channel dependency graph, as one bitset of next ports per channel.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use petgraph::graph::{DiGraph, NodeIndex};

use crate::fabric::{Links, Port};
use crate::routing::Vl;

/// A buffer that packets hold and wait for: a VL of a link, by its index in `Links`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Channel {
    pub link: usize,
    pub vl: Vl,
}

/// Threads share one graph. Nearly every dependency is there already, so they mostly read.
pub(crate) struct Dependencies {
    vls: usize,
    words: usize,
    /// By link, its VL, the next VL, and the next port.
    bits: Vec<AtomicU64>,
}

/// How many channels of a knot are tried as the start of a shortest cycle.
const STARTS: usize = 32;

impl Dependencies {
    pub(super) fn new(links: &Links, vls: usize) -> Dependencies {
        let words = links.all().iter().map(|link| link.port.index() / 64 + 1).max().unwrap_or(1);
        let bits = std::iter::repeat_with(AtomicU64::default).take(links.len() * vls * vls * words);
        Dependencies { vls, words, bits: bits.collect() }
    }

    /// Packets in (`link`, `vl`) wait for `next_vl` of `port`, a link of the switch they are in.
    #[inline]
    pub(super) fn add(&self, link: u32, vl: u8, port: u8, next_vl: u8) {
        self.set(self.first_word(link as usize, vl, next_vl) + usize::from(port / 64), 1 << (port % 64));
    }

    /// The same in a graph of one VL, for any port number.
    #[inline]
    pub(super) fn add_turn(&self, link: u32, port: u8) {
        let word = usize::from(port / 64);
        if word < self.words {
            self.set(link as usize * self.words + word, 1 << (port % 64));
        }
    }

    /// The same on VL 0 for a set of ports.
    #[inline]
    pub(super) fn add_ports(&self, link: u32, ports: &[u64; 4]) {
        let first = self.first_word(link as usize, 0, 0);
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

    pub(super) fn union(&self, other: &Dependencies) -> Dependencies {
        let words = self.bits.iter().zip(&other.bits);
        let bits = words.map(|(a, b)| AtomicU64::new(a.load(Relaxed) | b.load(Relaxed))).collect();
        Dependencies { bits, ..*self }
    }

    pub(super) fn copy(&self) -> Dependencies {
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
        channel.link * self.vls + usize::from(channel.vl.0)
    }

    #[inline]
    fn successors(&self, links: &Links, channel: usize, mut visit: impl FnMut(usize)) {
        let switch = links[channel / self.vls].to;
        let words = &self.bits[channel * self.vls * self.words..][..self.vls * self.words];
        for (next_vl, words) in words.chunks_exact(self.words).enumerate() {
            for (word, bits) in words.iter().enumerate() {
                let mut bits = bits.load(Relaxed);
                while bits != 0 {
                    let port = Port((word * 64) as u8 + bits.trailing_zeros() as u8);
                    if let Some(link) = links.at(switch, port) {
                        visit(link * self.vls + next_vl);
                    }
                    bits &= bits - 1;
                }
            }
        }
    }

    /// By channel: how many others still wait for it once all that nothing waits for are peeled
    /// off. Only a cycle leaves any.
    fn peel(&self, links: &Links) -> Vec<u32> {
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
        self.peel(links).iter().all(|&waiters| waiters == 0)
    }

    /// A short cycle, if there is any.
    pub(super) fn cycle(&self, links: &Links) -> Option<Vec<Channel>> {
        let waiters = self.peel(links);
        let mut graph: DiGraph<usize, ()> = DiGraph::new();
        let nodes: Vec<Option<NodeIndex>> =
            (0..waiters.len()).map(|c| (waiters[c] > 0).then(|| graph.add_node(c))).collect();
        for node in graph.node_indices() {
            self.successors(links, graph[node], |next| {
                if let Some(next) = nodes[next] {
                    graph.add_edge(node, next, ());
                }
            });
        }
        // Kosaraju's algorithm, unlike petgraph's Tarjan, does not recurse.
        let knots = petgraph::algo::kosaraju_scc(&graph);
        let knot = knots.iter().filter(|knot| knot.len() > 1).min_by_key(|knot| knot.len())?;
        let starts = knot.iter().step_by(knot.len().div_ceil(STARTS));
        let cycle = starts.filter_map(|&start| shortest_cycle(&graph, start)).min_by_key(Vec::len)?;
        let channel = |number: usize| Channel { link: number / self.vls, vl: Vl((number % self.vls) as u8) };
        Some(cycle.into_iter().map(|node| channel(graph[node])).collect())
    }
}

fn shortest_cycle(graph: &DiGraph<usize, ()>, start: NodeIndex) -> Option<Vec<NodeIndex>> {
    let mut parent: Vec<Option<NodeIndex>> = vec![None; graph.node_count()];
    let mut queue = VecDeque::from([start]);
    while let Some(node) = queue.pop_front() {
        for next in graph.neighbors(node) {
            if next == start {
                let mut cycle: Vec<_> =
                    std::iter::successors(Some(node), |node| parent[node.index()]).collect();
                cycle.reverse();
                return Some(cycle);
            }
            if parent[next.index()].is_none() {
                parent[next.index()] = Some(node);
                queue.push_back(next);
            }
        }
    }
    None
}
