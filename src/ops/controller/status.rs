//! How the fabric of the moment differs from its baseline, in words.

use std::collections::BTreeSet;

use serde::Serialize;

use super::usable::SetAside;
use crate::fabric::{Fabric, Labels, Node, Peer, Port, Position};
use crate::routing::{Part, State};

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Status {
    pub missing_switches: Vec<String>,
    /// Between switches that are present.
    pub missing_cables: Vec<String>,
    pub missing_hosts: Vec<String>,
    /// Those below their rate in the baseline, to hosts too.
    pub slow_cables: Vec<String>,
    pub drained_switches: Vec<String>,
    pub drained_cables: Vec<String>,
    /// Held out until they have been stable.
    pub flapping_cables: Vec<String>,
    /// Drained or flapping cables that hosts cannot do without.
    pub indispensable: Vec<String>,
}

impl Status {
    /// Each list with the kind of its parts, and their state.
    pub fn lists(&self) -> [(&'static str, &'static str, &[String]); 7] {
        [
            ("switch", "missing", &self.missing_switches),
            ("cable", "missing", &self.missing_cables),
            ("host", "missing", &self.missing_hosts),
            ("cable", "slow", &self.slow_cables),
            ("switch", "drained", &self.drained_switches),
            ("cable", "drained", &self.drained_cables),
            ("cable", "flapping", &self.flapping_cables),
        ]
    }

    pub(super) fn new(built: &Fabric, fabric: &Fabric, state: &State, set_aside: &SetAside) -> Status {
        let (labels, mut status) = (Labels::new(built), Status::default());
        let name = |at| label_by(&labels, built, at);
        let here = |at: Position| fabric.same_position(built, at);
        for node in built.nodes().filter(|&node| fabric.by_port_guid(built.port_guid(node)).is_none()) {
            match node {
                Node::Switch(_) => status.missing_switches.push(labels.of(node)),
                Node::Endpoint(own) => {
                    status.missing_hosts.extend(built[own].is_host().then(|| labels.of(node)))
                }
            }
        }
        for switch in built.switch_ids() {
            for (port, cable) in built.cables_of(switch) {
                let at = Position { switch, port };
                let Some(now) = here(at).map(|at| fabric.cable(at)) else { continue };
                match cable.peer {
                    Peer::Switch(far) if far.switch <= switch || here(far).is_none() => continue,
                    Peer::Switch(far) if now.map(|now| now.peer) != here(far).map(Peer::Switch) => {
                        status.missing_cables.push(name(at))
                    }
                    _ => {}
                }
                if let Some((before, now)) = cable
                    .rate
                    .zip(now.and_then(|now| now.rate))
                    .filter(|(before, now)| now.gbps() < before.gbps())
                {
                    status.slow_cables.push(format!("{}, at {now} in place of {before}", name(at)));
                }
            }
        }
        let is_there = |part: &&Part| {
            part.position(fabric).is_some_and(|at| part.is_switch() || fabric.cable(at).is_some())
        };
        let drained: BTreeSet<&Part> =
            state.drained.iter().chain(state.failed.iter().filter(is_there)).collect();
        for (part, at) in drained.into_iter().filter_map(|part| Some((part, part.position(built)?))) {
            if part.is_switch() { &mut status.drained_switches } else { &mut status.drained_cables }
                .push(name(at));
        }
        status.flapping_cables =
            state.held.iter().filter_map(|part| part.position(built)).map(name).collect();
        status.indispensable = set_aside.indispensable.iter().map(|&at| label(fabric, at)).collect();
        status
    }
}

/// A switch for its port 0, and otherwise the cable with both its ends.
pub(crate) fn label(fabric: &Fabric, at: Position) -> String {
    label_by(&Labels::new(fabric), fabric, at)
}

fn label_by(labels: &Labels, fabric: &Fabric, at: Position) -> String {
    match fabric.cable(at).map(|cable| cable.peer) {
        _ if at.port == Port::MANAGEMENT => labels.of(Node::Switch(at.switch)),
        Some(Peer::Switch(far)) => format!("{} to {}", labels.port(at), labels.port(far)),
        Some(Peer::Endpoint(host)) => format!("{} to {}", labels.port(at), labels.of(Node::Endpoint(host))),
        None => labels.port(at),
    }
}
