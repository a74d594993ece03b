//! A fabric with parts taken out, and the pieces that it falls into.

use itertools::Itertools;
use petgraph::unionfind::UnionFind;

use super::names::{SwitchNames, parse_guid};
use crate::error::{Error, Result};
use crate::fabric::{Builder, EndpointId, Fabric, Links, Node, Peer, Port, Position, SwitchId};

/// Takes out each target: a `SWITCH` with its hosts, the cable at `SWITCH:PORT`, all cables of
/// `SWITCH,SWITCH`, or the cable of an `ADAPTER`. Each goes by name or GUID.
pub(crate) fn fail(fabric: &Fabric, targets: &[String]) -> Result<Fabric> {
    if targets.is_empty() {
        return Ok(fabric.clone());
    }
    let names = SwitchNames::new(fabric);
    let (mut switches, mut ports) = (Vec::new(), Vec::new());
    for text in targets {
        match target(fabric, &names, text)
            .map_err(|reason| Error::Refused(format!("cannot fail {text:?}: {reason}")))?
        {
            Target::Switch(switch) => switches.push(switch),
            Target::Cables(ends) => ports.extend(ends),
        }
    }
    without(fabric, &switches, &ports)
}

enum Target {
    Switch(SwitchId),
    Cables(Vec<Position>),
}

/// Descriptions hold colons and commas too, so a whole name is tried before any split.
fn target(fabric: &Fabric, names: &SwitchNames, text: &str) -> std::result::Result<Target, String> {
    if !names.all(text).is_empty() {
        return names.find(text).map(Target::Switch);
    }
    if let Some(ends) = adapter(fabric, text, None)? {
        return Ok(Target::Cables(ends));
    }
    let mut halves = text.match_indices(',').map(|(at, _)| (&text[..at], &text[at + 1..]));
    if let Some((a, b)) = halves.find(|(a, b)| !names.all(a).is_empty() && !names.all(b).is_empty()) {
        let (a, b) = (names.find(a)?, names.find(b)?);
        let ends = fabric.neighbours(a).filter(|(_, far)| far.switch == b).map(|(_, far)| far).collect_vec();
        return if ends.is_empty() {
            Err("no cable joins those switches".into())
        } else {
            Ok(Target::Cables(ends))
        };
    }
    let Some((node, port)) = split_port(text) else { return names.find(text).map(Target::Switch) };
    if names.all(node).is_empty()
        && let Some(ends) = adapter(fabric, node, Some(port))?
    {
        return Ok(Target::Cables(ends));
    }
    let switch = names.find(node)?;
    let at = u8::try_from(port).ok().map(|port| Position { switch, port: Port(port) });
    match at.filter(|&at| fabric.cable(at).is_some()) {
        Some(at) => Ok(Target::Cables(vec![at])),
        None => Err(format!("{} has no cable on port {port}", fabric.label(Node::Switch(switch)))),
    }
}

/// `leaf07:31`, and as findings and dumps write it: `leaf07 port 31`, `leaf07/31`, `leaf07[31]`.
fn split_port(text: &str) -> Option<(&str, u32)> {
    [":", " port ", "/", "["].iter().find_map(|mark| {
        let (node, port) = text.rsplit_once(mark)?;
        Some((node, port.trim_end_matches(']').trim().parse().ok()?))
    })
}

/// Where the cables of the adapter of that name or GUID arrive, if there is one.
fn adapter(
    fabric: &Fabric,
    text: &str,
    port: Option<u32>,
) -> std::result::Result<Option<Vec<Position>>, String> {
    let guid = parse_guid(text);
    let by_port_guid = fabric.endpoints().iter().filter(|e| Some(e.port_guid) == guid).collect_vec();
    let by_node =
        fabric.endpoints().iter().filter(|e| Some(e.node_guid) == guid || e.name.trim() == text.trim());
    let mut found = if by_port_guid.is_empty() || port.is_some() { by_node.collect() } else { Vec::new() };
    if found.is_empty() {
        found = by_port_guid;
    }
    if !found.iter().map(|e| e.node_guid).all_equal() {
        return Err(format!(
            "several adapters have that name; give a GUID instead, such as {}",
            found[0].port_guid
        ));
    }
    let ends = found
        .iter()
        .filter(|e| port.is_none_or(|port| port == u32::from(e.port.0)))
        .map(|e| e.position)
        .collect_vec();
    match port {
        Some(port) if ends.is_empty() && !found.is_empty() => {
            Err(format!("that adapter has no cable on port {port}"))
        }
        _ => Ok((!ends.is_empty()).then_some(ends)),
    }
}

/// The fabric without those switches and their endpoints, and without the cables at those ports.
pub(crate) fn without(fabric: &Fabric, switches: &[SwitchId], ports: &[Position]) -> Result<Fabric> {
    let mut is_cut = vec![false; fabric.slot_count()];
    for &at in ports {
        is_cut[fabric.slot(at)] = true;
        if let Some(Peer::Switch(far)) = fabric.cable(at).map(|cable| cable.peer) {
            is_cut[fabric.slot(far)] = true;
        }
    }
    let old = fabric.to_builder();
    let mut new = Builder { lmc: old.lmc, observed: old.observed, ..Builder::default() };
    let mut ids = vec![Some(SwitchId(0)); fabric.switch_count()];
    switches.iter().for_each(|switch| ids[switch.index()] = None);
    for (id, switch) in ids.iter_mut().zip(old.switches) {
        *id = id.map(|_| new.add_switch(switch));
    }
    let kept = |at: Position| {
        Some(Position { switch: ids[at.switch.index()].filter(|_| !is_cut[fabric.slot(at)])?, ..at })
    };
    for (mut endpoint, rate) in old.endpoints {
        if let Some(position) = kept(endpoint.position) {
            endpoint.position = position;
            new.endpoints.push((endpoint, rate));
        }
    }
    new.cables = old.cables.into_iter().filter_map(|(a, b, rate)| Some((kept(a)?, kept(b)?, rate))).collect();
    new.build().map_err(|fault| Error::Refused(fault.to_string()))
}

/// The parts of a fabric that no cable joins.
pub(crate) struct Pieces {
    /// The switches of each piece but the main one, which has the most hosts.
    pub others: Vec<Vec<SwitchId>>,
    /// The hosts outside the main piece.
    pub hosts: Vec<EndpointId>,
}

pub(crate) fn pieces(fabric: &Fabric, links: &Links) -> Pieces {
    let mut joined = UnionFind::new(fabric.switch_count());
    links.all().iter().for_each(|link| _ = joined.union(link.from.index(), link.to.index()));
    let labels = super::graph::renumbered(joined.into_labeling());
    let ids = |piece: Vec<usize>| piece.into_iter().map(SwitchId::new).collect_vec();
    let mut others = super::graph::members(&labels).into_iter().map(ids).collect_vec();
    if others.len() > 1 {
        let hosts =
            |piece: &[SwitchId]| piece.iter().map(|&switch| fabric.hosts_of(switch).count()).sum::<usize>();
        others.sort_by_cached_key(|piece| std::cmp::Reverse((hosts(piece), piece.len())));
    }
    others.remove(0);
    let hosts = others.iter().flatten().flat_map(|&switch| fabric.hosts_of(switch)).sorted().collect();
    Pieces { others, hosts }
}

impl Pieces {
    pub fn is_whole(&self) -> bool {
        self.others.is_empty()
    }

    /// The main piece alone.
    pub fn main(&self, fabric: &Fabric) -> Result<Fabric> {
        without(fabric, &self.others.concat(), &[])
    }
}
