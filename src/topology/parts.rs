//! The switches and cables that a user names, as `--fail` takes them.

use itertools::Itertools;

use super::outage::without;
use crate::error::{Error, Result};
use crate::fabric::{Fabric, Guid, Node, Port, Position, Selector, SwitchId};

/// Takes out each part: switches with their hosts, the cables of adapters, the cable at `NODE:PORT`,
/// or all cables of `SWITCH,SWITCH`.
pub(crate) fn fail(fabric: &Fabric, parts: &[String]) -> Result<Fabric> {
    without_parts(fabric, &named_parts(fabric, parts, "fail")?)
}

/// One end of each cable, and port 0 of each switch. `verb` says in an error what was to be done.
pub(crate) fn named_parts(fabric: &Fabric, parts: &[String], verb: &str) -> Result<Vec<Position>> {
    let names = Names { fabric, nodes: Selector::of_nodes(fabric) };
    let named = parts.iter().map(|text| {
        names
            .positions(text)
            .map_err(|why| Error::Unmatched { message: format!("cannot {verb} {text:?}: {why}") })
    });
    named.flatten_ok().collect()
}

pub(crate) fn without_parts(fabric: &Fabric, parts: &[Position]) -> Result<Fabric> {
    if parts.is_empty() {
        return Ok(fabric.clone());
    }
    let (switches, ports): (Vec<Position>, Vec<Position>) =
        parts.iter().partition(|at| at.port == Port::MANAGEMENT);
    without(fabric, &switches.iter().map(|at| at.switch).collect_vec(), &ports)
}

struct Names<'a> {
    fabric: &'a Fabric,
    nodes: Selector<'a, Node>,
}

impl Names<'_> {
    /// One end of each cable, and port 0 for a whole switch. Descriptions hold colons and commas too,
    /// so a whole name is tried before any split.
    fn positions(&self, text: &str) -> std::result::Result<Vec<Position>, String> {
        let is_named = |text: &str| !self.nodes.named(text).is_empty();
        let mut halves = text.match_indices(',').map(|(at, _)| (&text[..at], &text[at + 1..]));
        let nodes = if let Some(chips) = self.chassis(text) {
            chips
        } else if is_named(text) {
            self.named(text)?
        } else if let Some((a, b)) = halves.find(|(a, b)| self.is_switch(a) && self.is_switch(b)) {
            return self.cables_between(self.switch(a)?, self.switch(b)?);
        } else if let Some((node, port)) =
            split_port(text).filter(|(node, _)| is_named(node) || !text.contains('['))
        {
            return self.cable_at(node, port).map(|at| vec![at]);
        } else {
            self.nodes.all(text)?
        };
        Ok(nodes.into_iter().map(|node| self.fabric.position(node)).collect())
    }

    /// The chips of a director share its name, and differ in their slots: `MF0;core1:CS8500/L07/U1`.
    fn chassis(&self, text: &str) -> Option<Vec<Node>> {
        let chips = self
            .nodes
            .named(text)
            .iter()
            .copied()
            .filter(|node| matches!(node, Node::Switch(_)))
            .collect_vec();
        (chips.len() > 1 && chips.iter().map(|&chip| self.fabric.name(chip)).all_unique()).then_some(chips)
    }

    /// A switch, an adapter's ports, or those of a server. Nodes that only share a description are
    /// an error, since the user has most likely one of them in mind.
    fn named(&self, text: &str) -> std::result::Result<Vec<Node>, String> {
        let found = self.nodes.known(text)?;
        let has_it_whole =
            |node: &&Node| matches!(node, Node::Switch(_)) || self.fabric.name(**node).trim() == text.trim();
        let is_ambiguous =
            !found.iter().filter(has_it_whole).map(|&node| self.fabric.node_guid(node)).all_equal();
        let is_port_guid = Guid::parse(text).is_some_and(|guid| self.fabric.by_port_guid(guid).is_some());
        let switch = found.iter().copied().find(|node| matches!(node, Node::Switch(_)));
        Ok(match switch {
            _ if is_ambiguous || is_port_guid => vec![self.nodes.one(text)?],
            Some(switch) => vec![switch],
            None => found.to_vec(),
        })
    }

    fn is_switch(&self, text: &str) -> bool {
        matches!(self.nodes.named(text), [Node::Switch(_), ..])
    }

    fn switch(&self, text: &str) -> std::result::Result<SwitchId, String> {
        Ok(self.fabric.position(self.named(text)?[0]).switch)
    }

    fn cables_between(&self, a: SwitchId, b: SwitchId) -> std::result::Result<Vec<Position>, String> {
        let ends = self.fabric.neighbours(a).map(|(_, far)| far).filter(|far| far.switch == b).collect_vec();
        if ends.is_empty() { Err("no cable joins those switches".into()) } else { Ok(ends) }
    }

    fn cable_at(&self, node: &str, port: u32) -> std::result::Result<Position, String> {
        let fabric = self.fabric;
        if self.is_switch(node) {
            let switch = self.switch(node)?;
            let at = u8::try_from(port).ok().map(|port| Position { switch, port: Port(port) });
            let missing = || format!("{} has no cable on port {port}", fabric.label(Node::Switch(switch)));
            return at.filter(|&at| fabric.cable(at).is_some()).ok_or_else(missing);
        }
        let is_meant =
            |node: &&Node| matches!(node, Node::Endpoint(own) if u32::from(fabric[*own].port.0) == port);
        match self.nodes.known(node)?.iter().filter(is_meant).at_most_one() {
            Ok(Some(&adapter)) => Ok(fabric.position(adapter)),
            Ok(None) => Err(format!("that adapter has no cable on port {port}")),
            Err(_) => Ok(fabric.position(self.nodes.one(node)?)),
        }
    }
}

/// `leaf07:31`, and as findings and dumps write it: `leaf07 port 31`, `leaf07/31`, `leaf07[31]`.
fn split_port(text: &str) -> Option<(&str, u32)> {
    [":", " port ", "/", "["].iter().find_map(|mark| {
        let (node, port) = text.rsplit_once(mark)?;
        Some((node, port.trim_end_matches(']').trim().parse().ok()?))
    })
}
