//! Whether old and new tables are safe while the switches are being updated.
//!
//! A packet can follow old entries and then new ones, so an acyclic union of the two dependency
//! graphs proves nothing. Each destination is tested with both ports allowed at every switch
//! that is changing.

use rayon::prelude::*;

use super::choices::Choices;
use super::sl_classes::{SlChoice, SlClasses};
use super::{Cdg, Context, sweep};
use crate::fabric::{Fabric, Lid, Node, Port, SwitchId};
use crate::progress::SILENT;
use crate::routing::{Lft, Routing};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Transition {
    /// Whether each kind of loop can form when all switches are updated at once, in any order.
    pub forwarding_loop: bool,
    pub credit_loop: bool,
    /// Where there is a loop: sets of switches to update one after another, each in any order.
    /// `None` when no safe order was found.
    pub stages: Option<Vec<Vec<SwitchId>>>,
}

/// Which tables a switch may hold at some moment of the update.
#[derive(Clone, Copy, PartialEq)]
enum Holds {
    Old,
    Either,
    New,
}

/// The search for an order gives up after looking at this many table entries and links.
const EFFORT: usize = 400_000_000;

/// `old` holds the former tables under the ids and LIDs of `fabric`.
pub(crate) fn transition(fabric: &Fabric, old: &Lft, new: &Routing, any_sl: bool) -> Transition {
    let context = Context::new(fabric, new);
    let sl_classes = SlClasses::new(&context, if any_sl { SlChoice::Any } else { SlChoice::Path });
    let stays = |&node: &Node| fabric.lids(node).all(|lid| old.column(lid) == new.lft.column(lid));
    let (steady, changed): (Vec<Node>, Vec<Node>) = context.destinations().into_iter().partition(stays);
    let changed: Vec<_> =
        changed.into_iter().flat_map(|node| fabric.lids(node).map(move |lid| (node, lid))).collect();
    let mut holds = vec![Holds::New; fabric.switch_count()];
    for &(_, lid) in &changed {
        let ports = old.column(lid).iter().zip(new.lft.column(lid));
        ports
            .zip(&mut holds)
            .filter(|((old, new), _)| old != new)
            .for_each(|(_, holds)| *holds = Holds::Either);
    }
    let base = sweep::run_on(&context, &sl_classes, &steady, SILENT).0.adapters;
    let mix = Mix { context: &context, sl_classes: &sl_classes, old, changed, base };
    let graph = mix.base.copy();
    let forwarding_loop = mix.follow(&mix.changed, &holds, &graph);
    let credit_loop = !graph.is_acyclic(&context.links);
    let stages = if forwarding_loop || credit_loop { mix.order(holds) } else { None };
    Transition { forwarding_loop, credit_loop, stages }
}

/// Tests mixes of the old and the new tables.
struct Mix<'a> {
    context: &'a Context<'a>,
    sl_classes: &'a SlClasses,
    old: &'a Lft,
    changed: Vec<(Node, Lid)>,
    /// The dependencies of the destinations whose routes stay.
    base: Cdg,
}

impl Mix<'_> {
    /// Adds to `graph` the dependencies of some destinations, and says whether one of them can have
    /// a forwarding loop.
    fn follow(&self, destinations: &[(Node, Lid)], holds: &[Holds], graph: &Cdg) -> bool {
        let (context, flat) = (self.context, self.sl_classes.is_flat(self.context));
        let looping = destinations.par_iter().map_init(Choices::default, |choices, &(target, lid)| {
            choices.fill(context, |switch| {
                let (old, new) = (self.old.get(switch, lid), context.routing.lft.get(switch, lid));
                match holds[switch.index()] {
                    Holds::Old => [old, Port::NO_ROUTE],
                    Holds::Either if old != new => [old, new],
                    _ => [new, Port::NO_ROUTE],
                }
            });
            if matches!(target, Node::Endpoint(_)) {
                choices.add_to(graph, context, self.sl_classes, flat, target, lid);
            }
            choices.has_forwarding_loop(context)
        });
        looping.reduce(|| false, |a, b| a || b)
    }

    /// The search is greedy: each stage takes as many of the waiting switches as halving finds to be safe.
    fn order(&self, mut holds: Vec<Holds>) -> Option<Vec<Vec<SwitchId>>> {
        let switches = self.context.fabric.switch_ids();
        let mut waiting: Vec<SwitchId> = switches.filter(|s| holds[s.index()] == Holds::Either).collect();
        waiting.iter().for_each(|switch| holds[switch.index()] = Holds::Old);
        let links = &self.context.links;
        let mut effort = EFFORT;
        let mut stages = Vec::new();
        while !waiting.is_empty() {
            let mut accepted = self.base.copy();
            self.follow(&self.changed, &holds, &accepted);
            let mut parts = vec![&waiting[..]];
            while let Some(part) = parts.pop() {
                let differs = |lid: Lid, switch: &SwitchId| {
                    self.old.get(*switch, lid) != self.context.routing.lft.get(*switch, lid)
                };
                let mut affected = self.changed.clone();
                affected.retain(|&(_, lid)| part.iter().any(|switch| differs(lid, switch)));
                effort = effort
                    .checked_sub(affected.len() * holds.len() + links.len() * self.sl_classes.vls * 16)?;
                part.iter().for_each(|switch| holds[switch.index()] = Holds::Either);
                let graph = accepted.copy();
                if !self.follow(&affected, &holds, &graph) && graph.is_acyclic(links) {
                    accepted = graph;
                } else {
                    part.iter().for_each(|switch| holds[switch.index()] = Holds::Old);
                    parts.extend(part.chunks(part.len().div_ceil(2)).filter(|half| half.len() < part.len()));
                }
            }
            let (stage, rest): (Vec<_>, Vec<_>) =
                waiting.iter().partition(|s| holds[s.index()] == Holds::Either);
            if stage.is_empty() {
                return None;
            }
            stage.iter().for_each(|switch: &SwitchId| holds[switch.index()] = Holds::New);
            stages.push(stage);
            waiting = rest;
        }
        Some(stages)
    }
}
