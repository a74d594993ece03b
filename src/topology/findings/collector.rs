//! Collects the findings of all checks, and formats the names in their messages.

use std::cell::OnceCell;
use std::fmt::Display;

use itertools::Itertools;

use super::finding::{Finding, FindingKind, NamedPort};
use crate::fabric::Labels;
use crate::fabric::{
    EndpointId, Fabric, Node, Peer, Port, Position, SwitchId, is_factory_name, server_and_device,
};
use crate::topology::graph::Graph;
use crate::topology::{Place, Shape};

/// Up to this many nodes with one fault are named, or get a finding each; more are counted.
pub(super) const FEW: usize = 8;

pub(super) struct Collector<'a> {
    pub fabric: &'a Fabric,
    pub graph: &'a Graph<'a>,
    pub shape: &'a Shape,
    pub found: Vec<Finding>,
    labels: OnceCell<Labels<'a>>,
    /// By switch: the nearest host that has a name, and the cables to it.
    nearest_hosts: OnceCell<Vec<Option<(EndpointId, u32)>>>,
}

impl<'a> Collector<'a> {
    pub fn new(graph: &'a Graph, shape: &'a Shape) -> Collector<'a> {
        Collector {
            fabric: graph.fabric,
            graph,
            shape,
            found: Vec::new(),
            labels: OnceCell::new(),
            nearest_hosts: OnceCell::new(),
        }
    }

    /// `key` tells the finding from others of its kind.
    pub fn add(
        &mut self,
        kind: FindingKind,
        key: impl Display,
        positions: Vec<Position>,
        message: String,
    ) -> &mut Finding {
        let named = |at: &Position| {
            let switch = &self.fabric[at.switch];
            NamedPort { switch: switch.name.clone(), guid: switch.guid, port: at.port }
        };
        let (id, ports) = (format!("{kind}:{key}"), positions.iter().map(named).collect());
        let place = self.found.len();
        let (severity, advice) = (kind.severity(), kind.advice().into());
        self.found.push(Finding {
            id,
            kind,
            severity,
            message,
            advice,
            hosts: 0,
            impact: 0.0,
            extent: 1,
            ports,
            positions,
        });
        &mut self.found[place]
    }

    /// `0x0002c90300001230/17`, for an id.
    pub fn key(&self, at: Position) -> String {
        match at.port {
            Port::MANAGEMENT => self.fabric[at.switch].guid.to_string(),
            port => format!("{}/{port}", self.fabric[at.switch].guid),
        }
    }

    /// The height of a switch above the hosts, as far as the shape has one.
    pub fn level(&self, switch: SwitchId) -> u8 {
        match self.shape {
            Shape::FatTree(tree) => tree.levels[switch.index()],
            Shape::DragonflyPlus(plus) => plus.levels[switch.index()],
            Shape::Kns(kns) => match kns.places[switch.index()] {
                Place::Router { .. } => 0,
                Place::Indirect { level, .. } => level + 1,
            },
            Shape::Dragonfly(_) | Shape::Hyperx(_) | Shape::Irregular => 0,
        }
    }

    /// A switch that has only its maker's name is told by a host near it, which can be found in a room.
    pub fn node(&self, node: Node) -> String {
        let label = |node: Node| self.labels.get_or_init(|| Labels::new(self.fabric)).of(node);
        let (Node::Switch(switch), true) = (node, is_factory_name(self.fabric.name(node))) else {
            return label(node);
        };
        match self.nearest_hosts.get_or_init(|| self.find_nearest_hosts())[switch.index()] {
            Some((host, 1)) => {
                format!("switch {} (with {})", self.fabric[switch].guid, label(Node::Endpoint(host)))
            }
            Some((host, cables)) => format!(
                "switch {} ({cables} cables from {})",
                self.fabric[switch].guid,
                label(Node::Endpoint(host))
            ),
            None => label(node),
        }
    }

    fn find_nearest_hosts(&self) -> Vec<Option<(EndpointId, u32)>> {
        let named = |switch: SwitchId| {
            self.fabric.hosts_of(switch).find(|&host| server_and_device(&self.fabric[host].name).is_some())
        };
        let mut nearest = self.fabric.switch_ids().map(|switch| Some((named(switch)?, 1))).collect_vec();
        let (distance, order) =
            self.graph.search(nearest.iter().positions(Option::is_some).collect_vec(), |_, _| true);
        for switch in order {
            let closer = self.graph.around(switch).find(|&other| distance[other] < distance[switch]);
            nearest[switch] = nearest[switch]
                .or(closer.and_then(|other| nearest[other]).map(|(host, cables)| (host, cables + 1)));
        }
        nearest
    }

    /// A cable with its lower end first, so that the advice is to exchange plugs at the spines.
    pub fn upwards(&self, [a, b]: [Position; 2]) -> [Position; 2] {
        if self.level(a.switch) <= self.level(b.switch) { [a, b] } else { [b, a] }
    }

    /// The switch port or the host at the other end of a cable.
    pub fn far_end(&self, at: Position) -> String {
        match self.fabric.cable(at).map(|cable| cable.peer) {
            Some(Peer::Switch(far)) => self.port(far),
            Some(Peer::Endpoint(host)) => self.host(host),
            None => String::new(),
        }
    }

    /// The switch ports of a cable, in order.
    pub fn ports_of_cable(&self, at: Position) -> Vec<Position> {
        match self.fabric.cable(at).map(|cable| cable.peer) {
            Some(Peer::Switch(far)) => vec![at.min(far), at.max(far)],
            _ => vec![at],
        }
    }

    /// The ports of a switch that have no cable.
    pub fn free_ports(&self, switch: SwitchId) -> usize {
        usize::from(self.fabric[switch].ports) - self.fabric.cables_of(switch).count()
    }

    pub fn switch(&self, switch: SwitchId) -> String {
        self.node(Node::Switch(switch))
    }

    pub fn host(&self, host: EndpointId) -> String {
        self.node(Node::Endpoint(host))
    }

    /// `leaf07 port 31`, or the switch alone for port 0.
    pub fn port(&self, at: Position) -> String {
        match at.port {
            Port::MANAGEMENT => self.switch(at.switch),
            port => format!("{} port {port}", self.switch(at.switch)),
        }
    }
}

pub(super) fn whole(switch: SwitchId) -> Position {
    Position { switch, port: Port::MANAGEMENT }
}

/// `a, b and c`, or `a, b, … and 12 more`.
pub(super) fn listed(names: impl ExactSizeIterator<Item = String>, last_joint: &str) -> String {
    let count = names.len();
    let mut names = names.take(FEW).collect_vec();
    if count > FEW {
        names.push(format!("{} more", count - FEW));
    }
    match names.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} {last_joint} {last}", rest.join(", ")),
        _ => names.concat(),
    }
}

/// A name without its numbers: what the servers of one kind have in common.
pub(super) fn family(name: &str) -> String {
    // An adapter that no server has named is grouped by the first word of its maker's description.
    let first_word = || name.split_whitespace().next().unwrap_or_default();
    server_and_device(name)
        .map_or_else(first_word, |(server, _)| server)
        .replace(|c: char| c.is_ascii_digit(), "")
}
