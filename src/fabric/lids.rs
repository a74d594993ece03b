//! Who holds which LID, and handing out the missing ones.

use std::ops::Range;

use super::{Fabric, Lid, Node};
use crate::error::{Error, Result};

const LID_SPACE: usize = Lid::MAX_UNICAST.0 as usize + 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LidChange {
    pub node: Node,
    pub old: Lid,
    pub new: Lid,
}

impl Fabric {
    /// The node's lowest LID.
    pub(crate) fn lid(&self, node: Node) -> Lid {
        match node {
            Node::Switch(switch) => self[switch].lid,
            Node::Endpoint(endpoint) => self[endpoint].lid,
        }
    }

    pub(crate) fn set_lid(&mut self, node: Node, lid: Lid) {
        match node {
            Node::Switch(switch) => self.switches[switch.index()].lid = lid,
            Node::Endpoint(endpoint) => self.endpoints[endpoint.index()].lid = lid,
        }
    }

    /// All of the node's LIDs; none if it has no valid one.
    pub(crate) fn lids(&self, node: Node) -> impl Iterator<Item = Lid> + Clone + use<> {
        self.lid_range(node).map(|lid| Lid(lid as u16))
    }

    /// The highest LID in use.
    pub(crate) fn top_lid(&self) -> Lid {
        self.nodes().filter_map(|node| self.lids(node).last()).max().unwrap_or(Lid::NONE)
    }

    /// By LID up to `top_lid`, its holder. Of two nodes that claim one LID, the first has it.
    pub(crate) fn lid_owners(&self) -> Vec<Option<Node>> {
        let mut owners = vec![None; self.top_lid().index() + 1];
        for node in self.nodes() {
            for owner in &mut owners[self.lid_range(node)] {
                owner.get_or_insert(node);
            }
        }
        owners
    }

    /// Keeps every LID that is valid, aligned for `lmc` and not yet taken, and gives the other
    /// nodes the lowest free ones. No node is moved onto a LID in `reserved`.
    pub(crate) fn assign_lids(&mut self, lmc: u8, reserved: &[Lid]) -> Result<Vec<LidChange>> {
        let needed = self.switches.len() + (self.endpoints.len() << lmc.min(8));
        let overflow = Error::Refused(format!(
            "with LMC {lmc}, {} endpoints and {} switches need {needed} LIDs in aligned blocks, \
             but a subnet has {}; use a lower LMC",
            self.endpoints.len(),
            self.switches.len(),
            Lid::MAX_UNICAST,
        ));
        if lmc > 7 {
            return Err(Error::Refused(super::Fault::Lmc(lmc).to_string()));
        }
        self.lmc = lmc;
        // Kept LIDs can fragment the space so that the blocks fit only when all move.
        let plan = self.plan_lids(reserved, true).or_else(|| self.plan_lids(&[], false));
        let changes = plan.ok_or(overflow)?;
        changes.iter().for_each(|change| self.set_lid(change.node, change.new));
        Ok(changes)
    }

    fn plan_lids(&self, reserved: &[Lid], keep: bool) -> Option<Vec<LidChange>> {
        let mut taken = vec![false; LID_SPACE];
        taken[0] = true;
        let mut homeless = Vec::new();
        for node in self.nodes() {
            let (range, size) = (self.lid_range(node), self.block_size(node));
            let fits = range.len() == size && range.start % size == 0;
            if keep && fits && !taken[range.clone()].contains(&true) {
                taken[range].fill(true);
            } else {
                homeless.push(node);
            }
        }
        for lid in reserved.iter().filter(|lid| lid.is_unicast()) {
            taken[lid.index()] = true;
        }
        let mut changes = Vec::new();
        // Blocks first, so that single LIDs fill the gaps between them.
        for switches in [false, true] {
            let mut next = 0;
            for &node in homeless.iter().filter(|node| matches!(node, Node::Switch(_)) == switches) {
                let size = self.block_size(node);
                while taken.get(next..next + size)?.contains(&true) {
                    next += size;
                }
                taken[next..next + size].fill(true);
                changes.push(LidChange { node, old: self.lid(node), new: Lid(next as u16) });
            }
        }
        changes.retain(|change| change.old != change.new);
        Some(changes)
    }

    fn block_size(&self, node: Node) -> usize {
        match node {
            Node::Switch(_) => 1,
            Node::Endpoint(_) => 1 << self.lmc,
        }
    }

    fn lid_range(&self, node: Node) -> Range<usize> {
        let first = self.lid(node);
        if !first.is_unicast() {
            return 0..0;
        }
        first.index()..(first.index() + self.block_size(node)).min(LID_SPACE)
    }
}
