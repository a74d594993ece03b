//! Switches, endpoints and the cables between them.

mod builder;
mod counters;
pub(crate) mod host_list;
mod id_vec;
mod ids;
mod lids;
mod links;
mod named_plan;
mod names;
mod observed;
mod rate;
mod selector;

use std::ops::Index;

use itertools::Itertools;

pub(crate) use builder::{Builder, Fault};
pub(crate) use counters::{Count, Counter, Counters, PortAddress, Reading};
pub(crate) use id_vec::{DenseId, IdVec, PerLink, PerSwitch};
pub(crate) use ids::{EndpointId, Node, Position, SwitchId};
pub use ids::{Guid, Lid, Port};
pub(crate) use lids::LidChange;
pub(crate) use links::{Link, LinkId, Links};
pub(crate) use named_plan::{NamedCable, NamedEnd};
pub(crate) use names::{Labels, is_factory_name, one_line, server_and_device, short_name};
pub(crate) use observed::{Observed, vls_of_code};
pub(crate) use rate::{Gbps, LinkRate, Speed};
pub(crate) use selector::{Selector, is_pattern};

/// One InfiniBand subnet: switches, the adapter ports cabled to them, and the cables.
#[derive(Clone, Debug, PartialEq)]
pub struct Fabric {
    switches: Vec<Switch>,
    endpoints: Vec<Endpoint>,
    /// By switch, where its ports start in `cables`; one more entry closes the last.
    first_slot: Vec<u32>,
    cables: Vec<Option<Cable>>,
    lmc: u8,
    pub(crate) observed: Observed,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Switch {
    pub guid: Guid,
    /// The GUID of port 0, which holds the switch's LID.
    pub port_guid: Guid,
    pub name: String,
    /// As the dump has it, until `assign_lids` makes it valid.
    pub lid: Lid,
    /// The highest port number.
    pub ports: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EndpointKind {
    Host,
    /// A SHARP engine inside a switch: it must be reached, but carries no load.
    Aggregation,
    Router,
}

impl EndpointKind {
    /// A control character counts as the blank that it is written as, so a saved fabric keeps its hosts.
    pub fn of_adapter(description: &str) -> EndpointKind {
        let is_aggregation = one_line(description).contains("Aggregation Node");
        if is_aggregation { EndpointKind::Aggregation } else { EndpointKind::Host }
    }
}

/// One cabled port of a channel adapter or a router.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Endpoint {
    pub kind: EndpointKind,
    pub node_guid: Guid,
    pub port_guid: Guid,
    /// The port's number on its own node.
    pub port: Port,
    pub name: String,
    /// The first of its 2^LMC LIDs; as the dump has it, until `assign_lids` makes it valid.
    pub lid: Lid,
    pub position: Position,
}

impl Endpoint {
    pub fn is_host(&self) -> bool {
        self.kind == EndpointKind::Host
    }

    /// What tells it from the other adapter ports of its server.
    pub fn rail(&self) -> (Option<&str>, Port) {
        (server_and_device(&self.name).map(|(_, device)| device), self.port)
    }
}

/// A cable, seen from a switch port.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Cable {
    pub peer: Peer,
    pub rate: Option<LinkRate>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Peer {
    Switch(Position),
    Endpoint(EndpointId),
}

impl Fabric {
    /// The number of switches.
    pub fn switch_count(&self) -> usize {
        self.switches.len()
    }

    /// The number of cabled adapter ports, aggregation nodes aside.
    pub fn host_count(&self) -> usize {
        self.hosts().count()
    }

    /// The number of channel adapters, aggregation nodes included; one with two ports counts once.
    pub fn adapter_count(&self) -> usize {
        let adapters = self.endpoints.iter().filter(|e| e.kind != EndpointKind::Router);
        adapters.map(|e| e.node_guid).sorted_unstable().dedup().count()
    }

    /// The number of cables, to adapters and between switches.
    pub fn cable_count(&self) -> usize {
        (self.cables.iter().flatten().count() + self.endpoints.len()) / 2
    }

    /// Each endpoint holds 2^LMC LIDs; a switch holds one.
    pub(crate) fn lmc(&self) -> u8 {
        self.lmc
    }

    pub(crate) fn switches(&self) -> &[Switch] {
        &self.switches
    }

    pub(crate) fn endpoints(&self) -> &[Endpoint] {
        &self.endpoints
    }

    pub(crate) fn switch_ids(&self) -> impl DoubleEndedIterator<Item = SwitchId> + Clone + use<> {
        (0..self.switches.len()).map(SwitchId::new)
    }

    pub(crate) fn endpoint_ids(&self) -> impl Iterator<Item = EndpointId> + Clone + use<> {
        (0..self.endpoints.len()).map(EndpointId::new)
    }

    /// Switches, then endpoints: the order of `node_index`.
    pub(crate) fn nodes(&self) -> impl Iterator<Item = Node> + Clone + use<> {
        self.switch_ids().map(Node::Switch).chain(self.endpoint_ids().map(Node::Endpoint))
    }

    #[inline]
    pub(crate) fn node_index(&self, node: Node) -> usize {
        match node {
            Node::Switch(switch) => switch.index(),
            Node::Endpoint(endpoint) => self.switches.len() + endpoint.index(),
        }
    }

    pub(crate) fn hosts(&self) -> impl Iterator<Item = EndpointId> + Clone {
        self.endpoint_ids().filter(|&e| self[e].is_host())
    }

    /// The length of an array that `slot` indexes.
    pub(crate) fn slot_count(&self) -> usize {
        self.cables.len()
    }

    /// A dense number for a switch port, port 0 included. The port must exist.
    #[inline]
    pub(crate) fn slot(&self, at: Position) -> usize {
        self.first_slot[at.switch.index()] as usize + at.port.index()
    }

    /// `None` for port 0, a free port, and a port that the switch does not have.
    #[inline]
    pub(crate) fn cable(&self, at: Position) -> Option<Cable> {
        *self.ports_of(at.switch).get(at.port.index())?
    }

    /// A switch's cabled ports, in port order.
    pub(crate) fn cables_of(&self, switch: SwitchId) -> impl Iterator<Item = (Port, Cable)> + Clone {
        let ports = self.ports_of(switch).iter().enumerate();
        ports.filter_map(|(port, cable)| Some((Port(port as u8), (*cable)?)))
    }

    /// The ports that lead to other switches, with their far ends. Loopback cables are left out.
    pub(crate) fn neighbours(&self, switch: SwitchId) -> impl Iterator<Item = (Port, Position)> + Clone {
        self.cables_of(switch).filter_map(move |(port, cable)| match cable.peer {
            Peer::Switch(far) if far.switch != switch => Some((port, far)),
            _ => None,
        })
    }

    /// The endpoints on a switch, in port order.
    pub(crate) fn endpoints_of(&self, switch: SwitchId) -> impl Iterator<Item = EndpointId> + Clone {
        self.cables_of(switch).filter_map(|(_, cable)| match cable.peer {
            Peer::Endpoint(endpoint) => Some(endpoint),
            Peer::Switch(_) => None,
        })
    }

    /// The nodes whose routes end at a switch: its endpoints, then itself.
    pub(crate) fn nodes_of(&self, switch: SwitchId) -> impl Iterator<Item = Node> + Clone {
        self.endpoints_of(switch).map(Node::Endpoint).chain([Node::Switch(switch)])
    }

    pub(crate) fn hosts_of(&self, switch: SwitchId) -> impl Iterator<Item = EndpointId> + Clone {
        self.endpoints_of(switch).filter(|&e| self[e].is_host())
    }

    /// Where a route to the node ends; for a switch, its port 0.
    pub(crate) fn position(&self, node: Node) -> Position {
        match node {
            Node::Switch(switch) => Position { switch, port: Port::MANAGEMENT },
            Node::Endpoint(endpoint) => self[endpoint].position,
        }
    }

    pub(crate) fn port_guid(&self, node: Node) -> Guid {
        match node {
            Node::Switch(switch) => self[switch].port_guid,
            Node::Endpoint(endpoint) => self[endpoint].port_guid,
        }
    }

    pub(crate) fn node_guid(&self, node: Node) -> Guid {
        match node {
            Node::Switch(switch) => self[switch].guid,
            Node::Endpoint(endpoint) => self[endpoint].node_guid,
        }
    }

    pub(crate) fn by_port_guid(&self, guid: Guid) -> Option<Node> {
        let switch = self.switches.binary_search_by_key(&guid, |s| s.port_guid);
        let endpoint = || self.endpoints.binary_search_by_key(&guid, |e| e.port_guid);
        match switch {
            Ok(index) => Some(Node::Switch(SwitchId::new(index))),
            Err(_) => endpoint().ok().map(|index| Node::Endpoint(EndpointId::new(index))),
        }
    }

    /// The switch of this fabric that has the GUID of one in `other`.
    pub(crate) fn same_switch(&self, other: &Fabric, switch: SwitchId) -> Option<SwitchId> {
        match self.by_port_guid(other[switch].port_guid)? {
            Node::Switch(switch) => Some(switch),
            Node::Endpoint(_) => None,
        }
    }

    /// The same port of that switch.
    pub(crate) fn same_position(&self, other: &Fabric, at: Position) -> Option<Position> {
        Some(Position { switch: self.same_switch(other, at.switch)?, ..at })
    }

    /// The node's description: a label, neither unique nor safe to print as it is.
    pub(crate) fn name(&self, node: Node) -> &str {
        match node {
            Node::Switch(switch) => &self[switch].name,
            Node::Endpoint(endpoint) => &self[endpoint].name,
        }
    }

    pub(crate) fn rename(&mut self, node: Node, name: String) {
        match node {
            Node::Switch(switch) => self.switches[switch.index()].name = name,
            Node::Endpoint(endpoint) => self.endpoints[endpoint.index()].name = name,
        }
    }

    /// The rate that a cable is taken to have where the dump gives none: the fabric's commonest, or EDR.
    pub(crate) fn assumed_rate(&self) -> LinkRate {
        let counts = self.cables.iter().flatten().filter_map(|cable| cable.rate).counts();
        counts
            .into_iter()
            .max_by_key(|&(rate, count)| (count, rate))
            .map_or(LinkRate::EDR, |commonest| commonest.0)
    }

    #[inline]
    fn ports_of(&self, switch: SwitchId) -> &[Option<Cable>] {
        let (first, end) = (self.first_slot[switch.index()], self.first_slot[switch.index() + 1]);
        &self.cables[first as usize..end as usize]
    }
}

impl Index<SwitchId> for Fabric {
    type Output = Switch;

    #[inline]
    fn index(&self, id: SwitchId) -> &Switch {
        &self.switches[id.index()]
    }
}

impl Index<EndpointId> for Fabric {
    type Output = Endpoint;

    #[inline]
    fn index(&self, id: EndpointId) -> &Endpoint {
        &self.endpoints[id.index()]
    }
}
