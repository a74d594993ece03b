//! What a node's description says, and how a node is named in a message.

use rustc_hash::FxHashSet;

use super::{Fabric, Node, Position};

/// Adapters whose server has not named them describe themselves by their maker.
const FACTORY_NAMES: [&str; 4] = ["Mellanox Technologies", "ConnectX", "QLogic Infiniband", "InfiniHost"];

/// A user's text, made unable to end a line or to steer a terminal.
pub(crate) fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// The host name of a switch. A managed one describes itself as `MF0;leaf07:MQM8700/U1`.
pub(crate) fn short_name(description: &str) -> &str {
    let managed = description.strip_prefix("MF0;").and_then(|rest| rest.rsplit_once(':'));
    managed.map_or(description, |(name, _)| name).trim()
}

/// The server and the device in an adapter's description, such as `node012 mlx5_0`. `None` if the
/// server has not put its name there.
pub(crate) fn server_and_device(description: &str) -> Option<(&str, &str)> {
    let text = description.trim();
    let (server, device) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    (server != "localhost" && !is_factory_name(text)).then(|| (server, device.trim()))
}

/// Whether a description is empty, or only the maker's.
pub(crate) fn is_factory_name(description: &str) -> bool {
    description.trim().is_empty() || FACTORY_NAMES.iter().any(|maker| description.contains(maker))
}

/// Names nodes for messages: without control characters, and with the GUID where the description
/// alone is ambiguous.
pub(crate) struct Labels<'a> {
    fabric: &'a Fabric,
    repeated: FxHashSet<&'a str>,
}

impl<'a> Labels<'a> {
    pub fn new(fabric: &'a Fabric) -> Labels<'a> {
        let mut seen = FxHashSet::default();
        let repeated =
            fabric.nodes().map(|node| fabric.name(node)).filter(|&name| !seen.insert(name)).collect();
        Labels { fabric, repeated }
    }

    pub fn of(&self, node: Node) -> String {
        self.fabric.shown(node, self.repeated.contains(self.fabric.name(node)))
    }

    /// As `Fabric::port_label`.
    pub fn port(&self, at: Position) -> String {
        format!("{} port {}", self.of(Node::Switch(at.switch)), at.port)
    }
}

impl Fabric {
    /// One node's name for a message. It scans all nodes, so use `Labels` for many.
    pub(crate) fn label(&self, node: Node) -> String {
        let name = self.name(node);
        self.shown(node, self.nodes().any(|other| other != node && self.name(other) == name))
    }

    pub(crate) fn labels(&self, nodes: impl Iterator<Item = Node>) -> Vec<String> {
        let labels = Labels::new(self);
        nodes.map(|node| labels.of(node)).collect()
    }

    /// `leaf07 port 31`.
    pub(crate) fn port_label(&self, at: Position) -> String {
        format!("{} port {}", self.label(Node::Switch(at.switch)), at.port)
    }

    fn shown(&self, node: Node, is_ambiguous: bool) -> String {
        match (one_line(self.name(node).trim()), is_ambiguous) {
            (name, _) if name.is_empty() => self.port_guid(node).to_string(),
            (name, true) => format!("{name} ({})", self.port_guid(node)),
            (name, false) => name,
        }
    }
}
