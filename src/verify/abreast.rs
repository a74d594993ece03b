//! Follows the routes to a batch of endpoints of one switch side by side, all on VL 0.
//!
//! Their columns differ, but on a tree each switch is as many hops from all of them, so one order
//! of the switches serves all. Most switches also send all of them the same way, and then take
//! one step for all.

use super::Subject;
use super::dependencies::Turns;
use super::feeders::Feeders;
use super::route_tree::{NO_LINK, RouteTree};

pub(super) const LANES: usize = 32;

#[derive(Clone, Copy)]
pub(super) struct Lane<'a> {
    pub column: &'a [u8],
    /// Whether its traffic counts as load.
    pub measured: bool,
}

impl Lane<'_> {
    /// How many of a switch's hosts count. A subnet has fewer than 2^16.
    pub fn hosts(&self, hosts: u32) -> u16 {
        u16::from(self.measured) * hosts as u16
    }
}

/// A switch, as one batch sees it.
#[derive(Clone, Copy)]
pub(super) struct Station {
    pub hops: u16,
    /// The first lane's.
    pub port: u8,
    /// Whether other lanes leave by other ports.
    pub parts: bool,
    /// The lanes in which an adapter's packets leave it, one bit each.
    pub adapters: u32,
}

impl Station {
    /// In place of `hops`: more than any path has.
    pub const DONE: u16 = u16::MAX - 1;
}

#[derive(Default)]
pub(super) struct Abreast<'a> {
    /// By switch.
    stations: Vec<Station>,
    /// By switch, then lane: the hosts whose traffic leaves it.
    flows: Vec<[u16; LANES]>,
    differences: Vec<u8>,
    by_hops: Vec<Vec<u32>>,
    /// The switches whose batches come before the next `settle`.
    pub homes: Vec<usize>,
    /// By a batch's place among those of its switch.
    feeders: Vec<Feeders<'a>>,
}

impl<'a> Abreast<'a> {
    /// Adds the load and the turns of the `nth` batch of a switch. False, with no load added,
    /// unless each lane takes as many hops as `tree` from every switch. Turns that were added are real.
    pub fn push(
        &mut self,
        subject: &Subject,
        tree: &RouteTree,
        (nth, lanes): (usize, &[Lane<'a>]),
        turns: &mut Turns,
        loads: &mut [u32],
    ) -> bool {
        // The tree's own order suits only its own column.
        self.by_hops.iter_mut().for_each(Vec::clear);
        for (&hops, switch) in tree.all_hops().iter().zip(0..) {
            self.by_hops.resize_with(self.by_hops.len().max(hops as usize + 1), Vec::new);
            self.by_hops[hops as usize].push(switch);
        }
        self.start(subject, tree, lanes);
        if nth == self.feeders.len() {
            self.feeders.push(Feeders::find(subject, lanes, &self.stations, &self.homes));
        }
        let fitting = self.feeders[nth].fit(lanes, &self.stations).then_some(nth);
        // Feeders that take in traffic spoil the first try.
        for feeders in fitting.into_iter().map(Some).chain([None]) {
            if self.sweep::<false>(subject, lanes, feeders, turns, loads) {
                feeders.into_iter().for_each(|nth| self.feeders[nth].count(&self.stations));
                return true;
            }
            self.start(subject, tree, lanes);
            self.sweep::<true>(subject, lanes, feeders, turns, loads);
            self.start(subject, tree, lanes);
        }
        false
    }

    /// Adds what the feeders still owe.
    pub fn settle(&mut self, subject: &Subject, turns: &mut Turns, loads: &mut [u32]) {
        self.feeders.drain(..).for_each(|feeders| feeders.settle(subject, turns, loads));
    }

    fn start(&mut self, subject: &Subject, tree: &RouteTree, lanes: &[Lane]) {
        let model = lanes[0].column;
        self.differences.clear();
        self.differences.resize(model.len(), 0);
        let mut measured = [0; LANES];
        for (lane, measured) in lanes.iter().zip(&mut measured) {
            let entries = self.differences.iter_mut().zip(lane.column).zip(model);
            entries.for_each(|((difference, port), first)| *difference |= port ^ first);
            *measured = lane.hosts(1);
        }
        let (all, senders) = (u32::MAX >> (LANES - lanes.len()), &subject.senders);
        let switches = itertools::izip!(tree.all_hops(), model, &self.differences, &senders.has_adapter);
        self.stations.clear();
        self.stations.extend(switches.map(|(&hops, &port, &difference, &has_adapter)| Station {
            hops: hops as u16,
            port,
            parts: difference != 0,
            adapters: if has_adapter { all } else { 0 },
        }));
        self.flows.resize(model.len(), [0; LANES]);
        for (flows, &hosts) in self.flows.iter_mut().zip(&senders.hosts) {
            flows.iter_mut().zip(&measured).for_each(|(flow, measured)| *flow = measured * hosts as u16);
        }
    }

    /// Stops at the first step that comes no nearer. With `UNDO` it takes the load off again.
    #[inline(never)]
    fn sweep<const UNDO: bool>(
        &mut self,
        subject: &Subject,
        lanes: &[Lane],
        feeders: Option<usize>,
        turns: &mut Turns,
        loads: &mut [u32],
    ) -> bool {
        let (stations, flows) = (&mut self.stations[..], &mut self.flows[..]);
        feeders.into_iter().for_each(|nth| self.feeders[nth].feed(stations, flows));
        let carry = |load: &mut u32, hosts: u32| *load = if UNDO { *load - hosts } else { *load + hosts };
        for &switch in self.by_hops[1..].iter().rev().flatten() {
            let own = stations[switch as usize];
            if own.hops == Station::DONE {
                continue;
            }
            let (flow, step) = (flows[switch as usize], subject.exits.step(switch, own.port));
            let next = &mut stations[step.to as usize];
            if !own.parts && !next.parts && step.link != NO_LINK && next.hops + 1 == own.hops {
                turns.add(own.adapters != 0, step.link, next.port);
                if own.adapters != 0 {
                    next.adapters |= own.adapters;
                    flows[step.to as usize].iter_mut().zip(flow).for_each(|(next, hosts)| *next += hosts);
                    carry(&mut loads[step.link as usize], flow.into_iter().map(u32::from).sum());
                }
                continue;
            }
            for (index, (lane, hosts)) in lanes.iter().zip(flow).enumerate() {
                let step = subject.exits.step(switch, lane.column[switch as usize]);
                let next = &mut stations[step.to as usize];
                if step.link == NO_LINK || next.hops + 1 != own.hops {
                    return false;
                }
                let adapter = own.adapters & 1 << index;
                turns.add(adapter != 0, step.link, lane.column[step.to as usize]);
                next.adapters |= adapter;
                flows[step.to as usize][index] += hosts;
                carry(&mut loads[step.link as usize], hosts.into());
            }
        }
        true
    }
}
