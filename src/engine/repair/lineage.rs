//! What became of each part of a fabric that was routed before.

use itertools::Itertools;

use crate::fabric::{EndpointId, Fabric, Node, Peer, Port, Position, SwitchId};

/// For each node of a new fabric, the old node whose routes it takes over.
pub(crate) struct Lineage {
    /// By switch: itself, or the one that it replaces.
    switches: Vec<Option<SwitchId>>,
    /// By endpoint: itself if it is on the same switch, or else whichever sat at its position.
    endpoints: Vec<Option<EndpointId>>,
}

impl Lineage {
    pub fn new(old: &Fabric, new: &Fabric) -> Lineage {
        let same = |switch: SwitchId| match old.by_port_guid(new[switch].port_guid) {
            Some(Node::Switch(before)) => Some(before),
            _ => None,
        };
        let mut switches = new.switch_ids().map(same).collect_vec();
        let mut is_gone = vec![true; old.switch_count()];
        switches.iter().flatten().for_each(|before| is_gone[before.index()] = false);
        // A new switch replaces the absent one to which most of its neighbours were cabled.
        for switch in new.switch_ids().filter(|&switch| same(switch).is_none()) {
            let former_peer = |far: Position| match old
                .cable(Position { switch: switches[far.switch.index()]?, ..far })?
                .peer
            {
                Peer::Switch(before) => Some(before.switch),
                Peer::Endpoint(_) => None,
            };
            let votes = new
                .neighbours(switch)
                .filter_map(|(_, far)| former_peer(far))
                .filter(|before| is_gone[before.index()]);
            if let Some((_, before)) = votes.sorted_unstable().dedup_with_count().max() {
                switches[switch.index()] = Some(before);
                is_gone[before.index()] = false;
            }
        }
        let predecessor = |endpoint: EndpointId| {
            let switch = switches[new[endpoint].position.switch.index()]?;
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
        self.switches[switch.index()]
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
