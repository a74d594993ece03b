//! Paths for the further LIDs of each host under LMC.
//!
//! For each further LID, a switch moves on from the lowest LID's port to the next allowed one. The
//! first hop therefore differs wherever it can, and the balance is kept because all hosts move alike.

use rayon::prelude::*;

use super::columns::{self, Target};
use super::paths::PathDag;
use crate::fabric::{Fabric, Links, Node, Port};
use crate::routing::{PortSets, Routing};

/// The port for the LID at `offset`, at a switch of the given level whose lowest LID takes `own`.
///
/// With n ports, a leaf moves on by `offset`, the next level by `offset + offset / n`, and so on.
/// LIDs that are n apart share a port at one level, and so part at the next.
fn port_for_offset(ports: &[Port], own: Port, offset: usize, level: u8) -> Port {
    let Some(start) = ports.iter().position(|&port| port == own) else { return own };
    let terms = std::iter::successors(Some(offset), |rest| Some(rest / ports.len()));
    ports[(start + terms.take(usize::from(level) + 1).sum::<usize>()) % ports.len()]
}

/// Spreads the LIDs of a tree over its port sets, within the routing's restriction.
pub(super) fn spread_over_port_sets(fabric: &Fabric, routing: &mut Routing) {
    if fabric.lmc() == 0 {
        return;
    }
    let (sets, levels) =
        (PortSets::new(fabric, routing, &routing.structure.restriction), &routing.structure.levels);
    columns::targets(fabric, &mut routing.lft).par_iter_mut().for_each(|target| {
        for column in &mut target.others {
            let Some(host) = column.host else { continue };
            let Some(base) = target.hosts.iter().find(|base| base.host == column.host) else { continue };
            let lid = fabric.lid(Node::Endpoint(host));
            for switch in fabric.switch_ids() {
                let (own, level) = (Port(base.entries[switch.index()]), levels[switch.index()]);
                let ports = sets.choices(switch, lid, own);
                column.entries[switch.index()] = port_for_offset(ports, own, column.offset, level).0;
            }
        }
    });
}

/// Spreads the LIDs of one switch's hosts over all exits that the engine allows.
pub(super) fn spread_over_dag(links: &Links, dag: &PathDag, target: &mut Target) {
    let mut ports = Vec::new();
    for column in target.others.iter_mut().filter(|column| column.host.is_some()) {
        let Some(base) = target.hosts.iter().find(|base| base.host == column.host) else { continue };
        for (switch, exits) in dag.iter() {
            ports.clear();
            ports.extend(exits.iter().map(|exit| links[exit.link].port));
            let own = Port(base.entries[switch.index()]);
            column.entries[switch.index()] = port_for_offset(&ports, own, column.offset, 0).0;
        }
    }
}
