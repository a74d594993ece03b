//! Paths for the further LIDs of each host under LMC.
//!
//! Each switch steps on from the lowest LID's port to the next of those allowed. The first hop
//! so differs wherever it can, and since all hosts step alike, the balance is kept.

use rayon::prelude::*;

use super::Task;
use super::columns::{self, Target};
use super::paths::PathDag;
use crate::fabric::{Links, Node, Port};
use crate::routing::{PortSets, Routing};

/// The port `offset` places on among `ports`, at the given stage of the path.
fn step_on(ports: &[Port], own: Port, offset: usize, stage: u8) -> Port {
    let Some(start) = ports.iter().position(|&port| port == own) else { return own };
    // Offsets that meet again after going round at one stage part at the next.
    let rounds = std::iter::successors(Some(offset), |rest| Some(rest / ports.len()));
    ports[(start + rounds.take(usize::from(stage) + 1).sum::<usize>()) % ports.len()]
}

/// On a tree: upwards within the routing's restriction, and downwards over parallel cables.
pub(super) fn spread_over_port_sets(task: &Task, routing: &mut Routing) {
    let fabric = task.fabric;
    if fabric.lmc() == 0 {
        return;
    }
    let restriction = routing.restriction.clone();
    let sets = PortSets::new(fabric, routing, &restriction);
    let levels = routing.levels.clone();
    columns::targets(fabric, &mut routing.lft).par_iter_mut().for_each(|target| {
        for column in &mut target.others {
            let Some(host) = column.host else { continue };
            let Some(base) = target.hosts.iter().find(|base| base.host == column.host) else { continue };
            let lid = fabric.lid(Node::Endpoint(host));
            for switch in fabric.switch_ids() {
                let own = Port(base.entries[switch.index()]);
                let ports = sets.choices(switch, lid, own);
                column.entries[switch.index()] = step_on(ports, own, column.offset, levels[switch.index()]).0;
            }
        }
    });
}

/// Elsewhere: over all exits that the engine allows.
pub(super) fn spread_over_dag(links: &Links, dag: &PathDag, target: &mut Target) {
    let mut ports = Vec::new();
    for column in target.others.iter_mut().filter(|column| column.host.is_some()) {
        let Some(base) = target.hosts.iter().find(|base| base.host == column.host) else { continue };
        for (switch, exits) in dag.iter() {
            ports.clear();
            ports.extend(exits.iter().map(|exit| links[exit.link as usize].port));
            column.entries[switch] = step_on(&ports, Port(base.entries[switch]), column.offset, 0).0;
        }
    }
}
