//! What became of each part of a fabric that was routed before.

use crate::fabric::{EndpointId, Fabric, Node, Peer, PerSwitch, Port, Position, SwitchId};
use crate::topology::Matching;

/// For each node of a new fabric, the old node whose routes it takes over.
pub(crate) struct Lineage {
    /// Each switch's old self, or the switch that it replaces.
    switches: PerSwitch<Option<SwitchId>>,
    /// By endpoint: itself if it is on the same switch, or else whichever sat at its position.
    /// That is not `Matching`'s rule: a host that moves stays itself, but its routes stay behind.
    endpoints: Vec<Option<EndpointId>>,
}

impl Lineage {
    pub fn new(old: &Fabric, new: &Fabric) -> Lineage {
        let (matching, mut switches) = (Matching::new(old, new), PerSwitch::filled(new.switch_count(), None));
        for before in old.switch_ids() {
            if let Some(successor) = matching.switch(before) {
                switches[successor] = Some(before);
            }
        }
        let predecessor = |endpoint: EndpointId| {
            let switch = switches[new[endpoint].position.switch]?;
            let in_place =
                old.cable(Position { switch, port: new[endpoint].position.port }).map(|cable| cable.peer);
            match (in_place, old.by_port_guid(new[endpoint].port_guid)) {
                (_, Some(Node::Endpoint(itself))) if old[itself].position.switch == switch => Some(itself),
                (Some(Peer::Endpoint(before)), _) => Some(before),
                _ => None,
            }
        };
        Lineage { endpoints: new.endpoint_ids().map(predecessor).collect(), switches }
    }

    pub fn switch(&self, switch: SwitchId) -> Option<SwitchId> {
        self.switches[switch]
    }

    pub fn node(&self, node: Node) -> Option<Node> {
        match node {
            Node::Switch(switch) => self.switch(switch).map(Node::Switch),
            Node::Endpoint(endpoint) => self.endpoints[endpoint.index()].map(Node::Endpoint),
        }
    }

    /// Whether a port leads to the same switch as it did.
    pub fn leads_as_before(&self, old: &Fabric, switch: SwitchId, port: Port, to: SwitchId) -> bool {
        let before = self.switch(switch).and_then(|switch| old.cable(Position { switch, port }));
        before.is_some_and(
            |cable| matches!(cable.peer, Peer::Switch(far) if Some(far.switch) == self.switch(to)),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::Preset;
    use crate::fabric::Guid;
    use crate::ops::diff;
    use crate::ops::route::{Options, Plan, reroute};
    use crate::topology::{self, Spec};

    fn replaced(fabric: &Fabric, switches: &[(SwitchId, Guid)]) -> Fabric {
        let mut builder = fabric.to_builder();
        for &(switch, guid) in switches {
            let switch = &mut builder.switches[switch.index()];
            (switch.guid, switch.port_guid) = (guid, guid);
        }
        builder.build().unwrap()
    }

    #[test]
    fn two_adjacent_replaced_switches_take_over_in_either_order() {
        // The leaf has one uplink left, so no switch but the other new one can vouch for it.
        let whole = Spec::fat_tree(4, 2).fabric();
        let leaf = whole[whole.hosts().next().unwrap()].position.switch;
        let [(_, kept), (_, pulled)] = whole.neighbours(leaf).collect::<Vec<_>>()[..] else { panic!() };
        let preset = Preset::default();
        let old = Plan::new(topology::without(&whole, &[], &[pulled]).unwrap(), &preset).unwrap();
        for guids in [[Guid(7), Guid(8)], [Guid(8), Guid(7)]] {
            let swaps = [(leaf, guids[0]), (kept.switch, guids[1])];
            let new = replaced(old.fabric(), &swaps);
            let lineage = Lineage::new(old.fabric(), &new);
            for (before, guid) in swaps {
                assert_eq!(lineage.node(new.by_port_guid(guid).unwrap()), Some(Node::Switch(before)));
            }
            let differences = diff::of_fabrics(old.fabric(), &new).counts;
            assert_eq!(serde_json::json!(differences), serde_json::json!({"switch-replaced": 2}));
            let plan = reroute(&old.routed, new, &Options::new(&preset), 0.0).unwrap();
            let changes = plan.changes.as_ref().unwrap();
            assert_eq!(
                (changes.broken, changes.forced, plan.load().max_load()),
                (0, 0, old.load().max_load())
            );
        }
    }

    #[test]
    fn a_switch_with_a_minority_of_a_lost_one_s_cables_is_new() {
        let old = Spec::fat_tree(8, 2).fabric();
        let spines: Vec<_> = old.switch_ids().filter(|&s| old.hosts_of(s).next().is_none()).collect();
        let mut builder = replaced(&old, &[(spines[0], Guid(u64::MAX - 1))]).to_builder();
        let newcomer = SwitchId::new(builder.switches.len() - 1);
        // Five of its eight cables go to further ports of another spine.
        let other = SwitchId::new(spines[1].index() - 1);
        builder.switches[other.index()].ports += 5;
        let ends = builder.cables.iter_mut().flat_map(|(near, far, _)| [near, far]);
        for (end, port) in ends.filter(|end| end.switch == newcomer).zip(9..14) {
            *end = Position { switch: other, port: Port(port) };
        }
        assert_eq!(Lineage::new(&old, &builder.build().unwrap()).switch(newcomer), None);
    }
}
