//! Sources of traffic, grouped where the tables cannot tell them apart.

use rustc_hash::FxHashMap;

use crate::fabric::{Fabric, Lid, Node, Position};
use crate::routing::{Routing, Sl, Sl2Vl, VlMap};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum SenderKind {
    Host,
    /// An aggregation node or a router.
    OtherAdapter,
    Switch,
}

pub(super) struct Sender {
    pub kind: SenderKind,
    /// One member, which stands for all.
    pub node: Node,
    pub position: Position,
    pub members: u32,
    /// The SL2VL row of the link into the switch.
    pub own_row: VlMap,
}

pub(super) struct Senders {
    pub groups: Vec<Sender>,
    /// By `Fabric::node_index`.
    pub group_of: Vec<u32>,
    /// By switch.
    pub hosts: Vec<u32>,
    pub has_adapter: Vec<bool>,
}

impl Senders {
    pub fn new(fabric: &Fabric, routing: &Routing) -> Senders {
        let mut senders = Senders {
            groups: Vec::new(),
            group_of: Vec::new(),
            hosts: vec![0; fabric.switch_count()],
            has_adapter: fabric.switch_ids().map(|s| fabric.endpoints_of(s).next().is_some()).collect(),
        };
        let mut known = FxHashMap::default();
        for node in fabric.nodes() {
            let position = fabric.position(node);
            let (kind, own_row) = match node {
                Node::Switch(_) => (SenderKind::Switch, VlMap::ZERO),
                Node::Endpoint(e) if fabric[e].is_host() => (SenderKind::Host, routing.sl2vl.endpoint_row(e)),
                Node::Endpoint(e) => (SenderKind::OtherAdapter, routing.sl2vl.endpoint_row(e)),
            };
            let port_class = match &routing.sl2vl {
                Sl2Vl::Uniform(_) => 0,
                Sl2Vl::PerPort { switches, .. } => {
                    switches[position.switch.index()].input_class[position.port.index()]
                }
            };
            let path_classes = routing.path_sl.as_ref().map(|table| {
                let as_destination: Vec<u16> =
                    fabric.lids(node).map(|lid| table.destination_class[lid.index()]).collect();
                (table.source_class[fabric.node_index(node)], as_destination)
            });
            let group = *known
                .entry((position.switch, kind, own_row, port_class, path_classes))
                .or_insert_with(|| {
                    senders.groups.push(Sender { kind, node, position, members: 0, own_row });
                    senders.groups.len() - 1
                });
            senders.groups[group].members += 1;
            senders.group_of.push(group as u32);
            senders.hosts[position.switch.index()] += u32::from(kind == SenderKind::Host);
        }
        senders
    }

    /// The groups that send to `target`, each with its index and how many of it do.
    pub fn towards(&self, fabric: &Fabric, target: Node) -> impl Iterator<Item = (usize, &Sender, u32)> {
        let own = self.group_of[fabric.node_index(target)] as usize;
        let groups = self.groups.iter().enumerate();
        groups
            .map(move |(g, sender)| (g, sender, sender.members - u32::from(g == own)))
            .filter(|group| group.2 > 0)
    }
}

/// The SLs on which `source` sends to `lid` of `target`: its own path's, and, since a connection
/// uses one SL both ways, that of the path which `target` would ask for.
pub(super) fn connection_sls(
    fabric: &Fabric,
    routing: &Routing,
    source: Node,
    target: Node,
    lid: Lid,
) -> [Sl; 2] {
    let forward = routing.sl(fabric, source, lid);
    let own = fabric.lid(source);
    if routing.path_sl.is_none() || !own.is_unicast() {
        return [forward; 2];
    }
    let offset = usize::from(lid.0 - fabric.lid(target).0);
    [forward, routing.sl(fabric, target, fabric.lids(source).nth(offset).unwrap_or(own))]
}
