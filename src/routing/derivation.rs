//! What tables were derived from: a baseline, and the state that is laid over it.
//!
//! What is missing or slow needs no record, since it is the difference between the baseline's
//! fabric and that of the tables.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Job, RoutedFabric};
use crate::fabric::{Fabric, Guid, Node, Peer, Port, Position};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Derivation {
    /// The fabric as built, and its routing.
    pub baseline: RoutedFabric,
    pub state: State,
    /// The same tables with rows for the hosts and switches that are absent, if any are.
    pub with_absent: Option<RoutedFabric>,
}

/// What the tables depend on besides the baseline and the fabric of the moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct State {
    /// Out of use until they are undrained.
    pub drained: BTreeSet<Part>,
    /// Named by `route --fail`. They are out of use until the next `route`, even if they work.
    pub failed: BTreeSet<Part>,
    /// Flapping cables, which are out of use until they have been stable.
    pub held: BTreeSet<Part>,
    /// The seconds for which a flapping cable must have been stable, unless that is the default.
    pub hold_down: Option<u32>,
    /// The percentage of all entries that a repair may change for balance alone.
    pub rebalance: f64,
    /// In the order in which they were added.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub jobs: Vec<Job>,
}

/// A cable, by one of its switch ports, or with port 0 a whole switch. It is written `0xGUID:PORT`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Part {
    pub switch: Guid,
    pub port: Port,
}

impl Part {
    /// Both ends of a cable give the same part.
    pub fn at(fabric: &Fabric, at: Position) -> Part {
        let at = match fabric.cable(at).map(|cable| cable.peer) {
            Some(Peer::Switch(far)) => at.min(far),
            _ => at,
        };
        Part { switch: fabric[at.switch].port_guid, port: at.port }
    }

    /// `None` if the fabric lacks the switch.
    pub fn position(self, fabric: &Fabric) -> Option<Position> {
        match fabric.by_port_guid(self.switch)? {
            Node::Switch(switch) => Some(Position { switch, port: self.port }),
            Node::Endpoint(_) => None,
        }
    }

    pub fn is_switch(self) -> bool {
        self.port == Port::MANAGEMENT
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.switch, self.port)
    }
}

impl From<Part> for String {
    fn from(part: Part) -> String {
        part.to_string()
    }
}

impl TryFrom<String> for Part {
    type Error = String;

    fn try_from(text: String) -> Result<Part, String> {
        let parse = |(guid, port): (&str, &str)| {
            Some(Part { switch: Guid::parse(guid)?, port: Port(port.parse().ok()?) })
        };
        text.split_once(':').and_then(parse).ok_or_else(|| format!("{text:?} is no switch port"))
    }
}

impl RoutedFabric {
    /// Tables that were derived from nothing else are their own baseline.
    pub fn baseline(&self) -> &RoutedFabric {
        self.routing.provenance.derivation.as_ref().map_or(self, |derivation| &derivation.baseline)
    }

    pub fn state(&self) -> State {
        self.routing.provenance.derivation.as_ref().map(|own| own.state.clone()).unwrap_or_default()
    }

    pub fn jobs(&self) -> &[Job] {
        self.routing.jobs()
    }

    /// The tables as OpenSM's files hold them, so that a host or switch that boots has its routes.
    pub fn with_absent(&self) -> &RoutedFabric {
        self.routing.provenance.derivation.as_ref().and_then(|own| own.with_absent.as_ref()).unwrap_or(self)
    }
}
