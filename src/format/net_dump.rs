//! `ibdiagnet2.net_dump`: for each switch, a table of its ports and what they lead to.

use std::path::Path;

use itertools::Itertools;
use nom::Parser;
use rustc_hash::FxHashMap;

use super::input::Line;
use super::raw_fabric::{NodeKey, NodeKind, NodePort, NodeRecord, RawFabric};
use super::token::{decimal, hex, outermost, split, word};
use crate::error::{Error, Result};
use crate::fabric::{EndpointKind, Guid, Lid, LinkRate};

const COLUMNS: [&str; 7] = ["#", "IB#", "LWA", "LSA", "Neighbor Guid", "N#", "NLID"];
/// A neighbour with a higher port is a switch, and must have a table of its own.
const MOST_ADAPTER_PORTS: u8 = 8;

#[derive(Default)]
pub(super) struct Reader {
    switches: Vec<Switch>,
    /// The place of each of `COLUMNS`, and their number before the description.
    columns: Option<([usize; 7], usize)>,
    /// The file says when it was begun, but not yet when it was closed.
    is_open: bool,
}

struct Switch {
    line: usize,
    guid: Guid,
    name: String,
    lid: u16,
    /// Each with its label on the front panel, by which its neighbours name it.
    ports: Vec<(String, u8, Option<Neighbour>)>,
}

struct Neighbour {
    line: usize,
    guid: Guid,
    label: String,
    lid: u16,
    name: String,
    rate: Option<LinkRate>,
}

fn header(line: &Line) -> Option<Switch> {
    let (b"", name, rest) = outermost(line.text, b'"')? else { return None };
    let (_, (guid, _, _, lid)) = (hex, word(","), word("LID"), decimal).parse(split(rest, ", 0x")?.1).ok()?;
    Some(Switch {
        line: line.number,
        guid: Guid(guid),
        name: String::from_utf8_lossy(name).into_owned(),
        lid,
        ports: Vec::new(),
    })
}

impl Reader {
    pub fn starts_record(line: &Line) -> bool {
        header(line).is_some()
    }

    /// To be shown every line of the file.
    pub fn note_comment(&mut self, line: &Line) {
        self.is_open =
            line.starts_with("# File created at") || (self.is_open && !line.starts_with("# File closed at"));
    }

    /// False for a line that is no part of a dump.
    pub fn read(&mut self, line: &Line) -> Result<bool> {
        let text = String::from_utf8_lossy(line.text);
        if let Some(switch) = header(line) {
            self.switches.push(switch);
        } else if line.starts_with("#") && line.contains("IB#") {
            let titles: Vec<&str> = text.split(':').map(str::trim).collect();
            let places = COLUMNS
                .iter()
                .filter_map(|name| titles.iter().position(|title| title == name))
                .collect_array();
            let places: [usize; 7] =
                places.ok_or_else(|| line.malformed(&format!("the columns {}", COLUMNS.join(", "))))?;
            self.columns = Some((places, titles.len() - 1));
        } else if line.starts_with("\"") {
            return Err(line.malformed("a switch: `\"name\", Mellanox, 0xGUID, LID 1`"));
        } else if !line.starts_with("#")
            && (line.contains(" : ") || (!line.terminated && line.text[0].is_ascii_digit()))
        {
            let port = self.columns.and_then(|columns| port(line, &text, columns));
            let (port, switch) = port
                .zip(self.switches.last_mut())
                .ok_or_else(|| line.malformed("a row of a switch's ports"))?;
            switch.ports.push(port);
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    pub fn finish(self, path: &Path, raw: &mut RawFabric) -> Result<()> {
        if self.is_open {
            return Err(Error::in_file(
                path,
                "it lacks its last line, `# File closed at`, so it looks truncated",
            ));
        }
        let mut switches: FxHashMap<Guid, (u16, &Switch)> = FxHashMap::default();
        for switch @ &Switch { guid, .. } in &self.switches {
            let (line, kind) = (&Line::at(path, switch.line), NodeKind::Switch);
            let node: u16 = raw.mention(NodeKey::Guid(kind, guid), line)?;
            let ports: Option<u8> = switch.ports.iter().map(|port| port.1).max();
            if ports.is_none() {
                return Err(line.error("this switch has no row of ports: the file looks truncated"));
            }
            raw.define(node, NodeRecord { kind, guid, name: switch.name.clone(), ports }, line)?;
            raw.end(NodePort { node, port: 0 }).lid = Lid(switch.lid);
            switches.insert(guid, (node, switch));
        }
        let neighbours =
            self.switches.iter().flat_map(|switch| &switch.ports).filter_map(|port| port.2.as_ref());
        let lids_of = neighbours.map(|far| (far.guid, far.lid)).into_group_map();
        for (switch, (_, port, far)) in
            self.switches.iter().flat_map(|switch| switch.ports.iter().map(move |port| (switch, port)))
        {
            let Some(far) = far else { continue };
            let (line, near) =
                (&Line::at(path, far.line), NodePort { node: switches[&switch.guid].0, port: *port });
            raw.end(near).rate = far.rate;
            let end: NodePort = match switches.get(&far.guid) {
                Some(&(node, other)) => {
                    let port =
                        other.ports.iter().find(|own| own.0 == far.label || own.1.to_string() == far.label);
                    let missing = || {
                        line.error(format!(
                            "{} has no port {}: the file is incomplete",
                            far.guid,
                            super::one_line(&far.label)
                        ))
                    };
                    NodePort { node, port: port.ok_or_else(missing)?.1 }
                }
                None => add_adapter(far, &lids_of[&far.guid], near, line, raw)?,
            };
            raw.cable(near, end, line)?;
        }
        raw.notes.push("a net_dump has no port GUIDs of adapters, so those are guessed; for OpenSM, route a dump of `ibnetdiscover`".into());
        Ok(())
    }
}

fn port(
    line: &Line,
    text: &str,
    (places, count): ([usize; 7], usize),
) -> Option<(String, u8, Option<Neighbour>)> {
    let cells: Vec<&str> = text.splitn(count + 1, ':').map(str::trim).collect();
    let description: &str = cells.get(count)?;
    let [label, number, width, speed, guid, far_label, lid] = places.map(|place| cells[place]);
    let neighbour = || {
        let name: String = description.strip_prefix('"')?.strip_suffix('"')?.into();
        let (label, rate) = (far_label.into(), LinkRate::of_lanes(width, speed));
        Some(Neighbour {
            line: line.number,
            guid: Guid::parse(guid)?,
            label,
            lid: lid.parse().ok()?,
            name,
            rate,
        })
    };
    Some((label.into(), number.parse().ok()?, if guid.is_empty() { None } else { Some(neighbour()?) }))
}

/// `lids` has one for each of the adapter's cables.
fn add_adapter(
    far: &Neighbour,
    lids: &[u16],
    switch: NodePort,
    line: &Line,
    raw: &mut RawFabric,
) -> Result<NodePort> {
    let port = far.label.rsplit('/').next().and_then(|port| port.parse::<u8>().ok());
    let has_one_lid: bool = lids.len() > 1 && lids.iter().all_equal() && Lid(lids[0]).is_unicast();
    let is_switch: bool = has_one_lid && far.rate.is_none_or(|rate| rate.width > 1);
    let port: u8 = port.filter(|&port| port <= MOST_ADAPTER_PORTS && !is_switch).ok_or_else(|| {
        line.error(format!(
            "a cable leads to the switch {}, which has no table: the file looks truncated",
            far.guid
        ))
    })?;
    let (kind, guid) = (NodeKind::Adapter, far.guid);
    let end = NodePort { node: raw.mention(NodeKey::Guid(kind, guid), line)?, port };
    if raw.record(end.node).is_none() {
        raw.define(end.node, NodeRecord { kind, guid, name: far.name.clone(), ports: None }, line)?;
    }
    // Simulators, whose GUIDs are locally administered, and adapters up to ConnectX-3 count on from the node's.
    let counts_on: bool = guid.0 >> 57 & 1 == 1 || guid.0 >> 40 == 0x00_02c9;
    let is_the_nodes: bool =
        lids.len() == 1 && (!counts_on || EndpointKind::of_adapter(&far.name) == EndpointKind::Aggregation);
    (raw.end(end).guid, raw.end(end).lid) = (is_the_nodes.then_some(guid), Lid(far.lid));
    raw.cable(end, switch, line)?;
    Ok(end)
}
