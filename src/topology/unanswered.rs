//! Puts back what a dump lacks only because queries timed out.

use rustc_hash::FxHashSet;

use crate::error::{Error, Result};
use crate::fabric::{Builder, Endpoint, Fabric, Node, Peer, Port, Position, SwitchId};

/// The dumped fabric with every switch, adapter and cable that `known` has behind a port that did
/// not answer, and a note if there are any.
///
/// A node that does not answer a query usually still forwards packets, so its routes must stay.
pub(crate) fn restore_unanswered(fabric: Fabric, known: &Fabric) -> Result<(Fabric, Option<String>)> {
    let dumped = &fabric;
    let switch_in = |fabric: &Fabric, guid| match fabric.by_port_guid(guid)? {
        Node::Switch(switch) => Some(switch),
        Node::Endpoint(_) => None,
    };
    let in_known =
        |at: Position| Some(Position { switch: switch_in(known, dumped[at.switch].port_guid)?, ..at });
    let mut pending: Vec<Position> = doubtful_ports(dumped).into_iter().filter_map(in_known).collect();
    if pending.is_empty() {
        return Ok((fabric, None));
    }
    let mut builder: Builder = dumped.to_builder();
    // By switch of `known`: its id in the builder.
    let mut ids: Vec<Option<SwitchId>> =
        known.switches().iter().map(|switch| switch_in(dumped, switch.port_guid)).collect();
    let mut plugged: FxHashSet<Position> = FxHashSet::default();
    let is_free = |at: Position| {
        at.switch.index() >= dumped.switch_count()
            || (at.port.0 <= dumped[at.switch].ports && dumped.cable(at).is_none())
    };
    while let Some(at) = pending.pop() {
        let (Some(cable), Some(switch)) = (known.cable(at), ids[at.switch.index()]) else { continue };
        let near = Position { switch, ..at };
        if !is_free(near) || !plugged.insert(near) {
            continue;
        }
        match cable.peer {
            Peer::Endpoint(endpoint) if dumped.by_port_guid(known[endpoint].port_guid).is_none() => {
                builder.endpoints.push((Endpoint { position: near, ..known[endpoint].clone() }, cable.rate));
            }
            Peer::Endpoint(_) => {}
            Peer::Switch(far) => {
                let switch = *ids[far.switch.index()].get_or_insert_with(|| {
                    pending.extend(ports_of(known, far.switch));
                    builder.add_switch(known[far.switch].clone())
                });
                let far = Position { switch, ..far };
                if is_free(far) && plugged.insert(far) {
                    builder.cables.push((near, far, cable.rate));
                }
            }
        }
    }
    let whole =
        builder.build().map_err(|fault| Error::Refused(format!("the dump has time-outs, and {fault}")))?;
    let note = format!(
        "the dump has time-outs, so {} switch(es), {} adapter port(s) and {} cable(s) behind them keep their \
         routes; name with --fail what is really gone",
        whole.switch_count() - dumped.switch_count(),
        whole.endpoints().len() - dumped.endpoints().len(),
        whole.cable_count() - dumped.cable_count(),
    );
    let is_restored = whole.cable_count() > dumped.cable_count();
    Ok((whole, is_restored.then_some(note)))
}

/// The ports at which the dump may lack a cable.
fn doubtful_ports(dumped: &Fabric) -> Vec<Position> {
    if dumped.observed.has_unplaced_timeouts {
        return dumped.switch_ids().flat_map(|switch| ports_of(dumped, switch)).collect();
    }
    let behind = |at: Position| match dumped.cable(at).map(|cable| cable.peer) {
        // The switch answered some queries, so any of its ports may have gone unexplored.
        Some(Peer::Switch(far)) => ports_of(dumped, far.switch).collect(),
        _ => vec![at],
    };
    dumped.timeouts().into_iter().flat_map(behind).collect()
}

fn ports_of(fabric: &Fabric, switch: SwitchId) -> impl Iterator<Item = Position> + use<> {
    (1..=fabric[switch].ports).map(move |port| Position { switch, port: Port(port) })
}
