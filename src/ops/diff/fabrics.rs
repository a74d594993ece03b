//! What has changed in nodes, cables and rates.

use super::{ChangeKind, Changes};
use crate::fabric::{Fabric, LinkRate, Node, Peer, Position};
use crate::topology::Matching;

pub(super) fn compare(old: &Fabric, new: &Fabric, matching: &Matching, changes: &mut Changes) {
    for node in old.nodes() {
        match (matching.node(node), node) {
            (Some(heir), _) => compare_node((old, node), (new, heir), matching, changes),
            (None, Node::Switch(_)) => changes.add(ChangeKind::SwitchRemoved, || placed(old, node)),
            (None, Node::Endpoint(_)) => changes.add(ChangeKind::AdapterRemoved, || placed(old, node)),
        }
    }
    for node in new.nodes().filter(|&node| matching.is_new(new, node)) {
        let kind =
            if matches!(node, Node::Switch(_)) { ChangeKind::SwitchAdded } else { ChangeKind::AdapterAdded };
        changes.add(kind, || placed(new, node));
    }
    let mut stays = vec![false; new.slot_count()];
    for (near, far, rate) in cables(old) {
        let successor = matching.position(near).and_then(|near| Some((near, new.cable(near)?)));
        match successor.filter(|(_, cable)| Some(cable.peer) == matching.peer(Peer::Switch(far))) {
            Some((here, cable)) => {
                [Some(here), matching.position(far)]
                    .into_iter()
                    .flatten()
                    .for_each(|at| stays[new.slot(at)] = true);
                compare_rate(rate, cable.rate, || cable_label(old, near, far), changes);
            }
            None => changes.add(ChangeKind::CableRemoved, || cable_label(old, near, far)),
        }
    }
    for (near, far, _) in cables(new).filter(|&(near, ..)| !stays[new.slot(near)]) {
        changes.add(ChangeKind::CableAdded, || cable_label(new, near, far));
    }
}

fn compare_node(
    (old, node): (&Fabric, Node),
    (new, heir): (&Fabric, Node),
    matching: &Matching,
    changes: &mut Changes,
) {
    let (guid, new_guid) = (old.port_guid(node), new.port_guid(heir));
    if guid != new_guid {
        let kind = if matches!(node, Node::Switch(_)) {
            ChangeKind::SwitchReplaced
        } else {
            ChangeKind::AdapterReplaced
        };
        changes.add(kind, || {
            format!("{}, GUID {guid}, is now {}, GUID {new_guid}", old.label(node), new.label(heir))
        });
    } else if old.name(node).trim() != new.name(heir).trim() {
        changes.add(ChangeKind::Renamed, || format!("{} is now {}", old.label(node), new.label(heir)));
    }
    let (lid, new_lid) = (old.lid(node), new.lid(heir));
    if lid != new_lid {
        changes.add(ChangeKind::LidChanged, || format!("{} from LID {lid} to {new_lid}", new.label(heir)));
    }
    let (at, new_at) = (old.position(node), new.position(heir));
    if matching.position(at) != Some(new_at) {
        let moved =
            || format!("{} from {} to {}", new.label(heir), old.port_label(at), new.port_label(new_at));
        changes.add(ChangeKind::AdapterMoved, moved);
    }
    let rate = |fabric: &Fabric, at| fabric.cable(at).and_then(|cable| cable.rate);
    compare_rate(rate(old, at), rate(new, new_at), || placed(new, heir), changes);
}

/// A rate that one side does not know has not changed.
fn compare_rate(
    old: Option<LinkRate>,
    new: Option<LinkRate>,
    cable: impl FnOnce() -> String,
    changes: &mut Changes,
) {
    if let Some((old, new)) = old.zip(new).filter(|(old, new)| old != new) {
        changes.add(ChangeKind::RateChanged, || format!("{}: from {old} to {new}", cable()));
    }
}

/// Between switches, each once.
fn cables(fabric: &Fabric) -> impl Iterator<Item = (Position, Position, Option<LinkRate>)> {
    fabric.to_builder().cables.into_iter()
}

fn cable_label(fabric: &Fabric, near: Position, far: Position) -> String {
    format!("{} to {}", fabric.port_label(near), fabric.port_label(far))
}

fn placed(fabric: &Fabric, node: Node) -> String {
    match node {
        Node::Switch(_) => fabric.label(node),
        Node::Endpoint(_) => {
            format!("{} on {}", fabric.label(node), fabric.port_label(fabric.position(node)))
        }
    }
}
