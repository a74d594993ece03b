//! Checks LIDs, and finds nodes that are unreachable or that one failure would cut off.

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::collector::{Collector, FEW, listed, whole};
use super::{Finding, FindingKind};
use crate::fabric::{Node, Position, SwitchId};
use crate::topology::cuts::Cuts;
use crate::topology::{Pieces, counted};

pub(super) fn lids(collector: &mut Collector) {
    let fabric = collector.fabric;
    let owners = fabric.lid_owners();
    let is_other = |a: Node, b: Node| {
        a != b && (fabric.observed.planes == 0 || fabric.node_guid(a) != fabric.node_guid(b))
    };
    let clash = |node: Node| {
        fabric
            .lids(node)
            .find_map(|lid| Some((owners[lid.index()].filter(|&o| is_other(o, node))?, lid, node)))
    };
    for (owner, clashes) in &fabric.nodes().filter_map(clash).sorted().chunk_by(|&(owner, ..)| owner) {
        let (lids, others): (Vec<_>, Vec<_>) = clashes.map(|(_, lid, node)| (lid, node)).unzip();
        let nodes = [vec![owner], others].concat();
        let names = listed(nodes.iter().map(|&node| collector.node(node)), "and");
        let message = format!("{names} share LID {}; only one of them can be reached", lids[0]);
        let positions = nodes.iter().map(|&node| fabric.position(node)).collect();
        collector.add(FindingKind::DuplicateLid, fabric.port_guid(owner), positions, message).extent =
            nodes.len() as u64;
    }
    // A fabric that no subnet manager has seen yet has no LIDs at all, and that is no fault.
    let lacking = fabric.nodes().filter(|&node| !fabric.lid(node).is_unicast()).collect_vec();
    if 2 * lacking.len() >= fabric.nodes().count() {
        return;
    }
    if lacking.len() > FEW {
        let names = listed(lacking.iter().map(|&node| collector.node(node)), "and");
        let message = format!(
            "{} ports have no valid LID, so no subnet manager has brought them up: {names}",
            lacking.len()
        );
        collector
            .add(
                FindingKind::NoLid,
                "many",
                lacking.iter().map(|&node| fabric.position(node)).collect(),
                message,
            )
            .extent = lacking.len() as u64;
    } else {
        for node in lacking {
            let at = fabric.position(node);
            let place = if matches!(node, Node::Switch(_)) {
                String::new()
            } else {
                format!(" on {}", collector.port(at))
            };
            let message = format!(
                "{}{place} has no valid LID: no subnet manager has brought it up",
                collector.node(node)
            );
            collector.add(FindingKind::NoLid, fabric.port_guid(node), vec![at], message);
        }
    }
}

pub(super) fn timeouts(collector: &mut Collector, timeouts: &[Position]) {
    for &at in timeouts {
        let message = format!(
            "the neighbour behind {} did not answer, so it and what lies beyond it may be missing from the dump",
            collector.port(at)
        );
        collector.add(FindingKind::UnresponsiveNeighbour, collector.key(at), vec![at], message);
    }
}

pub(super) fn disconnected(collector: &mut Collector, pieces: &Pieces) {
    for piece in &pieces.others {
        let hosts = piece.iter().flat_map(|&switch| collector.fabric.hosts_of(switch)).collect_vec();
        let mut message = format!(
            "no cable joins {} to the rest of the fabric",
            listed(piece.iter().map(|&switch| collector.switch(switch)), "and")
        );
        if !hosts.is_empty() {
            let names = listed(hosts.iter().map(|&host| collector.host(host)), "and");
            message += &format!(", so {} cannot be reached: {names}", counted(hosts.len(), "host"));
        }
        let positions: Vec<Position> = piece.iter().copied().map(whole).collect();
        cuts_off(
            collector.add(FindingKind::Disconnected, collector.key(positions[0]), positions, message),
            hosts.len(),
        );
    }
}

fn cuts_off(finding: &mut Finding, hosts: usize) {
    (finding.hosts, finding.impact, finding.extent) = (hosts, hosts as f64, hosts as u64);
}

/// The hosts on some switches, in words.
fn hosts_on(collector: &Collector, switches: &[usize]) -> String {
    let hosts =
        switches.iter().flat_map(|&switch| collector.fabric.hosts_of(SwitchId::new(switch))).collect_vec();
    listed(hosts.iter().map(|&host| collector.host(host)), "and")
}

pub(super) fn single_points(collector: &mut Collector) {
    let (graph, mut told) = (collector.graph, FxHashSet::default());
    let cuts = Cuts::new(graph);
    for (link, hosts) in cuts.bridges.into_iter().filter(|&(_, hosts)| hosts > 0) {
        let link = graph.links[link];
        let behind: Vec<usize> = graph.search([link.to.index()], |_, to| to != link.from.index()).1;
        let message = format!(
            "the cable from {} to {} is the only way to {}: {}",
            collector.port(link.far()),
            collector.port(link.near()),
            counted(hosts as usize, "host"),
            hosts_on(collector, &behind),
        );
        let key: String = collector.key(link.near().min(link.far()));
        cuts_off(
            collector.add(FindingKind::SinglePointOfFailure, key, vec![link.far(), link.near()], message),
            hosts as usize,
        );
        told.extend([(link.from, hosts), (link.to, hosts - graph.hosts[link.to.index()])]);
    }
    for (index, hosts) in cuts.by_switch.into_iter().enumerate() {
        let switch = SwitchId::new(index);
        if hosts == 0 || told.contains(&(switch, hosts)) {
            continue;
        }
        let (mut pieces, mut seen): (Vec<Vec<usize>>, FxHashSet<usize>) = Default::default();
        for start in graph.around(index) {
            pieces.extend(
                (!seen.contains(&start))
                    .then(|| graph.search([start], |_, to| to != index).1)
                    .inspect(|piece| seen.extend(piece)),
            );
        }
        pieces.sort_by_cached_key(|piece| piece.iter().map(|&own| graph.hosts[own]).sum::<u32>());
        let message = format!(
            "if {} fails, it cuts off {} on other switches: {}",
            collector.switch(switch),
            counted(hosts as usize, "host"),
            hosts_on(collector, &pieces[..pieces.len() - 1].concat()),
        );
        cuts_off(
            collector.add(
                FindingKind::SinglePointOfFailure,
                collector.key(whole(switch)),
                vec![whole(switch)],
                message,
            ),
            hosts as usize,
        );
    }
}
