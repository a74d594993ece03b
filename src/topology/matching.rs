//! Which node of one fabric is which of another: by GUID, or else by what it is cabled to.

use itertools::Itertools;

use crate::fabric::{EndpointId, Fabric, Node, Peer, Position, SwitchId};

/// By node of the old fabric, the node of the new one that is it or has replaced it.
pub(crate) struct Matching {
    switches: Vec<Option<SwitchId>>,
    endpoints: Vec<Option<EndpointId>>,
    /// By `node_index` of the new fabric.
    taken: Vec<bool>,
}

impl Matching {
    pub fn new(old: &Fabric, new: &Fabric) -> Matching {
        let mut matching = Matching {
            switches: vec![None; old.switch_count()],
            endpoints: vec![None; old.endpoints().len()],
            taken: vec![false; new.nodes().count()],
        };
        for node in old.nodes() {
            if let Some(same) = new.by_port_guid(old.port_guid(node)) {
                matching.pair(new, node, same);
            }
        }
        // A replaced switch is identified by its neighbours, so each match makes its neighbours worth
        // another try.
        let mut waiting = old.switch_ids().filter(|s| matching.switches[s.index()].is_none()).collect_vec();
        while let Some(switch) = waiting.pop() {
            if let Some(replacement) = matching.switches[switch.index()]
                .is_none()
                .then(|| matching.replacement(old, new, switch))
                .flatten()
            {
                matching.pair(new, Node::Switch(switch), Node::Switch(replacement));
                waiting.extend(old.neighbours(switch).map(|(_, far)| far.switch));
            }
        }
        for endpoint in old.endpoint_ids() {
            let place = matching.position(old[endpoint].position).and_then(|at| new.cable(at));
            if let (None, Some(Peer::Endpoint(replacement))) =
                (matching.endpoints[endpoint.index()], place.map(|c| c.peer))
            {
                matching.pair(new, Node::Endpoint(endpoint), Node::Endpoint(replacement));
            }
        }
        matching
    }

    fn pair(&mut self, new: &Fabric, node: Node, replacement: Node) {
        match (node, replacement) {
            _ if self.taken[new.node_index(replacement)] => return,
            (Node::Switch(node), Node::Switch(replacement)) => {
                self.switches[node.index()] = Some(replacement)
            }
            (Node::Endpoint(node), Node::Endpoint(replacement)) => {
                self.endpoints[node.index()] = Some(replacement)
            }
            _ => return,
        }
        self.taken[new.node_index(replacement)] = true;
    }

    /// The new switch that now holds most of the cables whose far ends are still there.
    fn replacement(&self, old: &Fabric, new: &Fabric, switch: SwitchId) -> Option<SwitchId> {
        let holder = |peer: Peer| match self.peer(peer)? {
            Peer::Endpoint(endpoint) => Some(new[endpoint].position.switch),
            Peer::Switch(far) => match new.cable(far)?.peer {
                Peer::Switch(near) => Some(near.switch),
                Peer::Endpoint(_) => None,
            },
        };
        let votes = old.cables_of(switch).filter_map(|(_, cable)| holder(cable.peer)).sorted().collect_vec();
        let (count, &replacement) = votes.iter().dedup_with_count().max()?;
        (2 * count > votes.len() && !self.taken[replacement.index()]).then_some(replacement)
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

    pub fn position(&self, at: Position) -> Option<Position> {
        Some(Position { switch: self.switch(at.switch)?, ..at })
    }

    pub fn peer(&self, peer: Peer) -> Option<Peer> {
        match peer {
            Peer::Switch(far) => self.position(far).map(Peer::Switch),
            Peer::Endpoint(endpoint) => self.endpoints[endpoint.index()].map(Peer::Endpoint),
        }
    }

    pub fn is_new(&self, new: &Fabric, node: Node) -> bool {
        !self.taken[new.node_index(node)]
    }
}
