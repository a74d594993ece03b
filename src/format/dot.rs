//! Graphviz: every node, and one edge for each cable.

use std::io::{self, Write};

use itertools::Itertools;

use super::one_line;
use crate::fabric::{Fabric, Node, Peer, Position, SwitchId};

/// `levels` rank the switches of a tree, and `groups` box those of a dragonfly. Either may be empty.
pub(crate) fn write(fabric: &Fabric, levels: &[u8], groups: &[u32], out: &mut dyn Write) -> io::Result<()> {
    let id = |node: Node| format!("\"{}\"", fabric.port_guid(node));
    let ids =
        |switches: Vec<SwitchId>| switches.into_iter().map(|switch| id(Node::Switch(switch))).join("; ");
    writeln!(out, "graph fabric {{\n  overlap=false;")?;
    for node in fabric.nodes() {
        let shape = if matches!(node, Node::Switch(_)) { "box" } else { "ellipse" };
        writeln!(out, "  {} [shape={shape}, label=\"{}\"];", id(node), label(fabric.name(node)))?;
    }
    for (group, switches) in sets(fabric, groups) {
        writeln!(out, "  subgraph cluster_{group} {{ label=\"group {group}\"; {} }}", ids(switches))?;
    }
    for (_, switches) in sets(fabric, levels).filter(|_| groups.is_empty()) {
        writeln!(out, "  {{ rank=same; {} }}", ids(switches))?;
    }
    // An edge's first end is drawn above its second.
    let height = |at: Position| (levels.get(at.switch.index()), at);
    for switch in fabric.switch_ids() {
        for (port, cable) in fabric.cables_of(switch) {
            let (far, far_port) = match cable.peer {
                Peer::Switch(far) if height(far) > height(Position { switch, port }) => continue,
                Peer::Switch(far) => (Node::Switch(far.switch), far.port),
                Peer::Endpoint(endpoint) => (Node::Endpoint(endpoint), fabric[endpoint].port),
            };
            let rate = cable.rate.map(|rate| format!(", {rate}")).unwrap_or_default();
            let (near, far) = (id(Node::Switch(switch)), id(far));
            writeln!(out, "  {near} -- {far} [tooltip=\"port {port} to port {far_port}{rate}\"];")?;
        }
    }
    writeln!(out, "}}")
}

fn sets<T: Copy + Ord>(fabric: &Fabric, keys: &[T]) -> impl Iterator<Item = (T, Vec<SwitchId>)> {
    let mut sets = std::collections::BTreeMap::<T, Vec<SwitchId>>::new();
    keys.iter().zip(fabric.switch_ids()).for_each(|(&key, switch)| sets.entry(key).or_default().push(switch));
    sets.into_iter()
}

/// Graphviz expands both backslash escapes and HTML entities in a quoted label.
fn label(name: &str) -> String {
    one_line(name.trim()).replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;")
}
