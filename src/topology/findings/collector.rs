//! Collects the findings of all checks, and formats the names in their messages.

use std::cell::OnceCell;
use std::fmt::Display;

use itertools::Itertools;

use super::finding::{Finding, FindingKind, NamedPort};
use crate::fabric::Labels;
use crate::fabric::{EndpointId, Fabric, Node, Port, Position, SwitchId, server_and_device};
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
}

impl<'a> Collector<'a> {
    pub fn new(graph: &'a Graph, shape: &'a Shape) -> Collector<'a> {
        Collector { fabric: graph.fabric, graph, shape, found: Vec::new(), labels: OnceCell::new() }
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
        self.found.push(Finding { id, kind, severity: kind.severity(), message, ports, positions });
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

    pub fn node(&self, node: Node) -> String {
        self.labels.get_or_init(|| Labels::new(self.fabric)).of(node)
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
