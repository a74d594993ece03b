//! What a new routing changes in the switches, and whether old and new tables can mix.

use itertools::Itertools;
use serde::Serialize;

use super::Prepared;
use crate::engine::Repaired;
use crate::fabric::{Fabric, Guid, Lid, Node, Port, SwitchId};
use crate::routing::RoutedFabric;
use crate::routing::Routing;
use crate::verify::Transition;

/// OpenSM sends a table in blocks of this many entries.
const BLOCK: usize = 64;

#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Changes {
    /// The sum of the next four.
    pub entries: usize,
    /// Their path no longer arrived.
    pub broken: usize,
    /// They worked, but stood in the way of a detour that is free of credit loops.
    pub forced: usize,
    /// They worked, and were changed for balance.
    pub rebalanced: usize,
    /// Of new ports and new switches.
    pub added: usize,
    pub blocks: usize,
    pub switches: usize,
    /// Ports that came, went, or moved to another LID.
    pub ports: usize,
    /// Whether old and new tables can mix without a loop of either kind.
    pub safe_to_mix: bool,
    pub forwarding_loop: bool,
    pub credit_loop: bool,
    /// Where they cannot: the switches to update, one set after another.
    pub update_order: Option<Vec<Vec<Named>>>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Named {
    pub name: String,
    pub guid: Guid,
}

/// Compares what each switch holds for each LID in use with what it must hold.
pub(super) fn count(old: &RoutedFabric, site: &Prepared, repaired: &Repaired, routing: &Routing) -> Changes {
    let Prepared { fabric, links, .. } = site;
    let same = |node: Node| old.fabric.by_port_guid(fabric.port_guid(node));
    let is_settled = |node: Node| same(node).is_some_and(|before| old.fabric.lid(before) == fabric.lid(node));
    let was_there = fabric.switch_ids().map(|switch| same(Node::Switch(switch)).is_some()).collect_vec();
    let all_were_there = !was_there.contains(&false);
    let mut changes = Changes::default();
    // By switch: the last block in which it had a change.
    let mut last_block = vec![None; fabric.switch_count()];
    for (lid, node) in
        fabric.lid_owners().into_iter().enumerate().filter_map(|(lid, owner)| Some((Lid(lid as u16), owner?)))
    {
        let (settled, former, now) = (is_settled(node), repaired.former.column(lid), routing.lft.column(lid));
        if settled && all_were_there && former == now {
            continue;
        }
        let works = repaired.still_arrives(fabric, links, node, lid);
        for (switch, (&before, &after)) in former.iter().zip(now).enumerate() {
            match () {
                _ if !settled || !was_there[switch] || before == Port::NO_ROUTE.0 => changes.added += 1,
                _ if before == after => continue,
                _ if works[switch] => changes.forced += 1,
                _ => changes.broken += 1,
            }
            changes.entries += 1;
            let block = Some(lid.index() / BLOCK);
            changes.blocks += usize::from(std::mem::replace(&mut last_block[switch], block) != block);
        }
    }
    changes.rebalanced = repaired.rebalanced.min(changes.forced);
    changes.forced -= changes.rebalanced;
    changes.switches = last_block.iter().flatten().count();
    let gone = old.fabric.nodes().filter(|&node| fabric.by_port_guid(old.fabric.port_guid(node)).is_none());
    changes.ports = gone.count() + fabric.nodes().filter(|&node| !is_settled(node)).count();
    changes
}

impl Changes {
    pub(super) fn describe(&mut self, fabric: &Fabric, transition: Option<Transition>) {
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
