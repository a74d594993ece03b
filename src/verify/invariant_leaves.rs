//! Switches whose port for the nth endpoint of a switch is the same whichever switch that is.
//!
//! Under D-mod-K these are the leaves, and they make nearly all the steps that differ within a
//! batch of columns. The traffic that they pass to their parents is therefore worked out once, and
//! their load and turns are added at the end, for all the batches that they were found to fit.

use super::Context;
use super::cdg::TurnSets;
use super::column_batch::{BATCH_SIZE, BatchColumn, SwitchState};
use crate::fabric::{LinkId, SwitchId};

/// A switch that invariant leaves send to.
#[derive(Clone)]
struct Parent {
    switch: usize,
    /// A switch that must be as far from the destinations, or else the columns differ in length.
    as_far_as: usize,
    flows: [u16; BATCH_SIZE],
    adapters: u32,
    /// The ports that it has sent batches on by, one bit each.
    ports: [u64; 4],
}

pub(super) struct InvariantLeaves<'a> {
    /// The batch that they were found in.
    columns: Vec<BatchColumn<'a>>,
    /// Each leaf, and the switch that it sends the first column to.
    switches: Vec<(usize, usize)>,
    /// By switch: all ones for an invariant leaf, and 0 for others.
    mask: Vec<u8>,
    parents: Vec<Parent>,
    /// By switch: its place in `parents`.
    place: Vec<Option<u32>>,
    batches: u32,
}

impl<'a> InvariantLeaves<'a> {
    /// `targets` are the switches of the batches to come.
    pub fn find(
        context: &Context,
        columns: &[BatchColumn<'a>],
        states: &[SwitchState],
        targets: &[usize],
    ) -> InvariantLeaves<'a> {
        let mut leaves = InvariantLeaves {
            columns: columns.to_vec(),
            switches: Vec::new(),
            mask: vec![0; states.len()],
            parents: Vec::new(),
            place: vec![None; states.len()],
            batches: 0,
        };
        for switch in (0..states.len()).filter(|&s| states[s].splits && !targets.contains(&s)) {
            leaves.admit(context, switch, states);
        }
        leaves
    }

    /// Takes a switch as an invariant leaf if none of its next hops splits the batch further.
    fn admit(&mut self, context: &Context, switch: usize, states: &[SwitchState]) {
        let steps =
            self.columns.iter().map(|column| context.exits.step(SwitchId::new(switch), column.ports[switch]));
        let first = context.exits.step(SwitchId::new(switch), states[switch].port).to.index();
        let is_fit = steps.clone().all(|step| {
            let known = self.place[step.to.index()].map(|place| self.parents[place as usize].as_far_as);
            step.link != LinkId::NONE && !states[step.to.index()].splits && known.is_none_or(|of| of == first)
        });
        if !is_fit {
            return;
        }
        for (index, (step, column)) in steps.zip(&self.columns).enumerate() {
            let to = step.to.index();
            let place = *self.place[to].get_or_insert_with(|| {
                self.parents.push(Parent {
                    switch: to,
                    as_far_as: first,
                    flows: [0; BATCH_SIZE],
                    adapters: 0,
                    ports: [0; 4],
                });
                self.parents.len() as u32 - 1
            });
            let parent = &mut self.parents[place as usize];
            parent.flows[index] += column.hosts(context.senders.hosts[switch]);
            parent.adapters |= states[switch].adapters & 1 << index;
        }
        self.switches.push((switch, first));
        self.mask[switch] = u8::MAX;
    }

    /// Whether they treat `columns` as they did the first batch, and each of their steps comes nearer.
    pub fn fit(&self, columns: &[BatchColumn], states: &[SwitchState]) -> bool {
        let is_like = |(own, new): (&BatchColumn, &BatchColumn)| {
            let entries = own.ports.iter().zip(new.ports).zip(&self.mask);
            own.measured == new.measured && entries.fold(0, |any, ((a, b), mask)| any | (a ^ b) & mask) == 0
        };
        let is_as_far = |parent: &Parent| states[parent.switch].hops == states[parent.as_far_as].hops;
        columns.len() == self.columns.len()
            && self.columns.iter().zip(columns).all(is_like)
            && self.parents.iter().all(|parent| !states[parent.switch].splits && is_as_far(parent))
            && self.switches.iter().all(|&(switch, to)| states[switch].hops == states[to].hops + 1)
    }

    /// Takes their steps in a batch that they fit. Nothing can step onto them after that.
    pub fn feed(&self, states: &mut [SwitchState], flows: &mut [[u16; BATCH_SIZE]]) {
        for parent in &self.parents {
            states[parent.switch].adapters |= parent.adapters;
            flows[parent.switch].iter_mut().zip(parent.flows).for_each(|(flow, hosts)| *flow += hosts);
        }
        self.switches.iter().for_each(|&(switch, _)| states[switch].hops = SwitchState::DONE);
    }

    /// Counts a batch that they were used for, once it is known to arrive.
    pub fn count(&mut self, states: &[SwitchState]) {
        self.batches += 1;
        for parent in &mut self.parents {
            let port = states[parent.switch].port;
            parent.ports[usize::from(port / 64)] |= 1 << (port % 64);
        }
    }

    pub fn flush(self, context: &Context, turns: &mut TurnSets, loads: &mut [u32]) {
        for &(switch, _) in &self.switches {
            for column in &self.columns {
                let step = context.exits.step(SwitchId::new(switch), column.ports[switch]);
                loads[step.link.index()] +=
                    u32::from(column.hosts(context.senders.hosts[switch])) * self.batches;
                if let Some(place) = self.place[step.to.index()] {
                    turns.add_ports(
                        context.senders.has_adapter[switch],
                        step.link,
                        &self.parents[place as usize].ports,
                    );
                }
            }
        }
    }
}
