//! What a new routing changes in the switches, and whether old and new tables can mix.

use rustc_hash::FxHashSet;
use serde::Serialize;

use super::Plan;
use crate::error::Result;
use crate::fabric::{Fabric, Guid, Lid, Links, Node, Port, SwitchId};
use crate::ops::controller::{Update, lanes_differ};
use crate::routing::{Lft, RoutedFabric, arrivals};
use crate::topology;
use crate::verify::{self, Transition};

/// OpenSM sends a table in blocks of this many entries.
const BLOCK: usize = 64;

#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Changes {
    /// The sum of the next four.
    pub entries: usize,
    /// Their path no longer arrived, or took a cable that is now out of use.
    pub broken: usize,
    /// They worked, but stood in the way of a detour that is free of credit loops.
    pub forced: usize,
    /// They worked, and went back to the baseline's or were changed for balance.
    pub rebalanced: usize,
    /// Of new ports and new switches.
    pub added: usize,
    pub blocks: usize,
    pub switches: usize,
    /// Ports that came, went, or moved to another LID.
    pub ports: usize,
    /// Whether old and new tables can mix without a forwarding loop, or a credit loop among adapters.
    pub safe_to_mix: bool,
    pub forwarding_loop: bool,
    pub credit_loop: bool,
    /// Where they cannot: the switches to update, one set after another.
    pub update_order: Option<Vec<Vec<Named>>>,
    #[serde(flatten)]
    pub update: Update,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Named {
    pub name: String,
    pub guid: Guid,
}

pub(super) fn between(old: &RoutedFabric, plan: &Plan) -> Result<Changes> {
    let (RoutedFabric { fabric, routing }, any_sl) = (&plan.routed, plan.verdict().any_sl());
    let installed = old.with_absent().lft_on(fabric)?;
    let mut changes = count(old, &installed, plan)?;
    if changes.entries > 0 && plan.passes() {
        changes.update =
            Update::new(installed.clone(), &plan.routed, any_sl, lanes_differ(old, &plan.routed, any_sl));
    }
    let transition =
        (changes.update.stages > 0).then(|| verify::transition(fabric, &installed, routing, any_sl));
    changes.describe(fabric, transition);
    Ok(changes)
}

/// Compares what each switch holds for each LID in use with what it must hold.
fn count(old: &RoutedFabric, installed: &Lft, plan: &Plan) -> Result<Changes> {
    let RoutedFabric { fabric, routing } = &plan.routed;
    let links = Links::new(&topology::without_parts(fabric, &plan.unused)?);
    let baseline = plan.routed.baseline().lft_on(fabric)?;
    let has_lid = |other: &Fabric, node: Node| {
        other.by_port_guid(fabric.port_guid(node)).is_some_and(|same| other.lid(same) == fabric.lid(node))
    };
    let of_jobs: FxHashSet<u64> =
        old.jobs().iter().chain(routing.jobs()).flat_map(|job| &job.adapters).copied().collect();
    let mut changes = Changes::default();
    // By switch: the last block in which it had a change.
    let mut last_block = vec![None; fabric.switch_count()];
    for (lid, node) in
        fabric.lid_owners().into_iter().enumerate().filter_map(|(lid, owner)| Some((Lid(lid as u16), owner?)))
    {
        let (is_settled, former, now) =
            (has_lid(&old.with_absent().fabric, node), installed.column(lid), routing.lft.column(lid));
        if is_settled && former == now {
            continue;
        }
        let is_fitted: bool = of_jobs.contains(&fabric.port_guid(node).0);
        let works = arrivals(&links, former, fabric.position(node));
        for (switch, (&before, &after)) in former.iter().zip(now).enumerate() {
            match () {
                _ if !is_settled || before == Port::NO_ROUTE.0 => changes.added += 1,
                _ if before == after => continue,
                _ if !works[switch] => changes.broken += 1,
                _ if is_fitted || after == baseline.column(lid)[switch] => changes.rebalanced += 1,
                _ => changes.forced += 1,
            }
            changes.entries += 1;
            let block = Some(lid.index() / BLOCK);
            changes.blocks += usize::from(std::mem::replace(&mut last_block[switch], block) != block);
        }
    }
    let for_balance = plan.rebalanced.min(changes.forced);
    (changes.forced, changes.rebalanced) = (changes.forced - for_balance, changes.rebalanced + for_balance);
    changes.switches = last_block.iter().flatten().count();
    let gone = old.fabric.nodes().filter(|&node| fabric.by_port_guid(old.fabric.port_guid(node)).is_none());
    changes.ports = gone.count() + fabric.nodes().filter(|&node| !has_lid(&old.fabric, node)).count();
    Ok(changes)
}

impl Changes {
    fn describe(&mut self, fabric: &Fabric, transition: Option<Transition>) {
        let named = |stage: Vec<SwitchId>| {
            let names = fabric.labels(stage.iter().copied().map(Node::Switch));
            names
                .into_iter()
                .zip(stage)
                .map(|(name, switch)| Named { name, guid: fabric[switch].guid })
                .collect()
        };
        if let Some(Transition { forwarding_loop, credit_loop, stages }) = transition {
            (self.forwarding_loop, self.credit_loop) = (forwarding_loop, credit_loop);
            self.update_order = stages.map(|stages| stages.into_iter().map(named).collect());
        }
        self.safe_to_mix = !self.forwarding_loop && !self.credit_loop;
    }
}
