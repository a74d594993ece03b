//! Finds nodes by GUID. Tools differ in whether they print a node's GUID or a port's.

use rustc_hash::FxHashMap;

use crate::fabric::{Fabric, Guid, Node, SwitchId};

pub(crate) struct GuidIndex(FxHashMap<Guid, Vec<Node>>);

impl GuidIndex {
    pub fn new(fabric: &Fabric) -> GuidIndex {
        let mut named: FxHashMap<Guid, Vec<Node>> = FxHashMap::default();
        for node in fabric.nodes() {
            named.entry(node_guid(fabric, node)).or_default().push(node);
        }
        for node in fabric.nodes() {
            named.entry(fabric.port_guid(node)).or_insert_with(|| vec![node]);
        }
        GuidIndex(named)
    }

    /// All ports of the node with this GUID, or else the port with it.
    pub fn named(&self, guid: Guid) -> &[Node] {
        self.0.get(&guid).map_or(&[], Vec::as_slice)
    }

    pub fn switch(&self, guid: Guid) -> Option<SwitchId> {
        self.named(guid).iter().find_map(|&node| match node {
            Node::Switch(switch) => Some(switch),
            Node::Endpoint(_) => None,
        })
    }
}

pub(crate) fn node_guid(fabric: &Fabric, node: Node) -> Guid {
    match node {
        Node::Switch(switch) => fabric[switch].guid,
        Node::Endpoint(endpoint) => fabric[endpoint].node_guid,
    }
}
