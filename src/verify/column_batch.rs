//! Follows the routes to a batch of endpoints of one switch at once, when all traffic is on VL 0.
//!
//! Their columns differ, but on a tree each switch is equally far from all of them, so one order of
//! the switches serves the whole batch. Most switches also send all of them out of the same port,
//! and then one step, with vector instructions, does for all.

use super::Context;
use super::cdg::TurnSets;
use super::invariant_leaves::InvariantLeaves;
use super::route_tree::RouteTree;
use crate::fabric::{LinkId, SwitchId};

pub(super) const BATCH_SIZE: usize = 32;

#[derive(Clone, Copy)]
pub(super) struct BatchColumn<'a> {
    /// Each switch's port towards the LID.
    pub ports: &'a [u8],
    /// Whether its traffic counts as load.
    pub measured: bool,
}

impl BatchColumn<'_> {
    /// How many of a switch's hosts count. A subnet has fewer than 2^16.
    pub fn hosts(&self, hosts: u32) -> u16 {
        u16::from(self.measured) * hosts as u16
    }
}

/// A switch, as one batch sees it.
#[derive(Clone, Copy)]
pub(super) struct SwitchState {
    pub hops: u16,
    /// The port of the first column.
    pub port: u8,
    /// Whether other columns leave by other ports.
    pub splits: bool,
    /// The columns in which an adapter's packets leave it, one bit each.
    pub adapters: u32,
}

impl SwitchState {
    /// The `hops` of a switch whose step has been taken already. No path is that long.
    pub const DONE: u16 = u16::MAX - 1;
}

#[derive(Default)]
pub(super) struct ColumnBatch<'a> {
    /// By switch.
    states: Vec<SwitchState>,
    /// By switch, then column: the hosts whose traffic leaves it.
    flows: Vec<[u16; BATCH_SIZE]>,
    /// By switch: not zero if its ports differ between the columns.
    differences: Vec<u8>,
    by_hops: Vec<Vec<SwitchId>>,
    /// The switches whose batches come before the next `flush`.
    pub targets: Vec<usize>,
    /// By a batch's place among those of its switch.
    leaves: Vec<InvariantLeaves<'a>>,
}

impl<'a> ColumnBatch<'a> {
    /// Adds the load and the turns of the `nth` batch of a switch.
    ///
    /// It returns false, with no load added, unless each column takes as many hops as `tree` from
    /// every switch. Turns may have been added even then, but only ones that packets do take.
    pub fn push(
        &mut self,
        context: &Context,
        tree: &RouteTree,
        (nth, columns): (usize, &[BatchColumn<'a>]),
        turns: &mut TurnSets,
        loads: &mut [u32],
    ) -> bool {
        // The tree's order suits only its own column, so the switches are sorted by distance instead.
        self.by_hops.iter_mut().for_each(Vec::clear);
        for (&hops, switch) in tree.all_hops().iter().zip(context.links.switches()) {
            self.by_hops.resize_with(self.by_hops.len().max(hops as usize + 1), Vec::new);
            self.by_hops[hops as usize].push(switch);
        }
        self.start(context, tree, columns);
        if nth == self.leaves.len() {
            self.leaves.push(InvariantLeaves::find(context, columns, &self.states, &self.targets));
        }
        let fitting = self.leaves[nth].fit(columns, &self.states).then_some(nth);
        // The first try fails if traffic passes through an invariant leaf. The second does without them.
        for leaves in fitting.into_iter().map(Some).chain([None]) {
            if self.sweep::<false>(context, columns, leaves, turns, loads) {
                leaves.into_iter().for_each(|nth| self.leaves[nth].count(&self.states));
                return true;
            }
            self.start(context, tree, columns);
            self.sweep::<true>(context, columns, leaves, turns, loads);
            self.start(context, tree, columns);
        }
        false
    }

    /// Adds the load and the turns of the invariant leaves, for all batches since the last call.
    pub fn flush(&mut self, context: &Context, turns: &mut TurnSets, loads: &mut [u32]) {
        self.leaves.drain(..).for_each(|leaves| leaves.flush(context, turns, loads));
    }

    fn start(&mut self, context: &Context, tree: &RouteTree, columns: &[BatchColumn]) {
        let model = columns[0].ports;
        self.differences.clear();
        self.differences.resize(model.len(), 0);
        let mut measured = [0; BATCH_SIZE];
        for (column, measured) in columns.iter().zip(&mut measured) {
            let entries = self.differences.iter_mut().zip(column.ports).zip(model);
            entries.for_each(|((difference, port), first)| *difference |= port ^ first);
            *measured = column.hosts(1);
        }
        let (all, senders) = (u32::MAX >> (BATCH_SIZE - columns.len()), &context.senders);
        let switches = itertools::izip!(tree.all_hops(), model, &self.differences, &senders.has_adapter);
        self.states.clear();
        self.states.extend(switches.map(|(&hops, &port, &difference, &has_adapter)| SwitchState {
            hops: hops as u16,
            port,
            splits: difference != 0,
            adapters: if has_adapter { all } else { 0 },
        }));
        self.flows.resize(model.len(), [0; BATCH_SIZE]);
        for (flows, &hosts) in self.flows.iter_mut().zip(&senders.hosts) {
            flows.iter_mut().zip(&measured).for_each(|(flow, measured)| *flow = measured * hosts as u16);
        }
    }

    /// Pushes the batch towards its switch, and fails at the first step that comes no nearer.
    /// With `UNDO` it takes the load of such a failed attempt off again.
    #[inline(never)]
    fn sweep<const UNDO: bool>(
        &mut self,
        context: &Context,
        columns: &[BatchColumn],
        leaves: Option<usize>,
        turns: &mut TurnSets,
        loads: &mut [u32],
    ) -> bool {
        let (states, flows) = (&mut self.states[..], &mut self.flows[..]);
        leaves.into_iter().for_each(|nth| self.leaves[nth].feed(states, flows));
        let carry = |load: &mut u32, hosts: u32| *load = if UNDO { *load - hosts } else { *load + hosts };
        for &switch in self.by_hops[1..].iter().rev().flatten() {
            let own = states[switch.index()];
            if own.hops == SwitchState::DONE {
                continue;
            }
            let (flow, step) = (flows[switch.index()], context.exits.step(switch, own.port));
            let next = &mut states[step.to.index()];
            if !own.splits && !next.splits && step.link != LinkId::NONE && next.hops + 1 == own.hops {
                turns.add(own.adapters != 0, step.link, next.port);
                if own.adapters != 0 {
                    next.adapters |= own.adapters;
                    flows[step.to.index()].iter_mut().zip(flow).for_each(|(next, hosts)| *next += hosts);
                    carry(&mut loads[step.link.index()], flow.into_iter().map(u32::from).sum());
                }
                continue;
            }
            for (index, (column, hosts)) in columns.iter().zip(flow).enumerate() {
                let step = context.exits.step(switch, column.ports[switch.index()]);
                let next = &mut states[step.to.index()];
                if step.link == LinkId::NONE || next.hops + 1 != own.hops {
                    return false;
                }
                let adapter = own.adapters & 1 << index;
                turns.add(adapter != 0, step.link, column.ports[step.to.index()]);
                next.adapters |= adapter;
                flows[step.to.index()][index] += hosts;
                carry(&mut loads[step.link.index()], hosts.into());
            }
        }
        true
    }
}
