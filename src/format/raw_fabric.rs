//! The nodes and cables that a dump lists, before they are checked and turned into a `Fabric`. The readers
//! of all dump formats fill in the same `RawFabric`.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::input::Line;
use super::{Dump, one_line};
use crate::error::{Error, Result};
use crate::fabric::{
    Builder, Endpoint, EndpointKind, Fabric, Guid, Lid, LinkRate, Peer, Port, Position, Reading, Speed,
    Switch, SwitchId, vls_of_code,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum NodeKind {
    Switch,
    Adapter,
    Router,
}

/// How a dump refers to a node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum NodeKey {
    Guid(NodeKind, Guid),
    Name(String),
}

/// A node's own record.
pub(super) struct NodeRecord {
    pub kind: NodeKind,
    pub guid: Guid,
    pub name: String,
    /// `None` where the form does not say, so that the highest port seen counts.
    pub ports: Option<u8>,
}

/// One port. Port 0 carries a switch's GUID and LID.
#[derive(Clone, Copy, Default)]
pub(super) struct End {
    pub guid: Option<Guid>,
    pub lid: Lid,
    pub lmc: u8,
    pub rate: Option<LinkRate>,
    /// The code of VLCap; 0 where the dump has none.
    pub vl_cap: u8,
    peer: Option<NodePort>,
    /// The line that gave `peer`. If `listed`, that line is in this node's own record.
    line: u32,
    listed: bool,
}

/// A port of a node of the `RawFabric`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct NodePort {
    pub node: u16,
    pub port: u8,
}

struct Entry {
    id: NodeKey,
    record: Option<NodeRecord>,
    /// The line of the record, or of the first mention while there is none.
    line: usize,
}

/// A query that got no answer: its line, and the port by which it left each node.
type Timeout = (usize, Vec<u8>);

/// Where the directed routes of a dump start.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    pub node: Guid,
    /// The hops that every route has taken when it is at `node`.
    pub hops: usize,
}

#[derive(Default)]
pub(super) struct RawFabric {
    path: PathBuf,
    entries: Vec<Entry>,
    /// By node, then port. It is kept apart from the entries for cache locality, since every line touches
    /// it.
    ends: Vec<Vec<End>>,
    by_guid: [FxHashMap<Guid, u16>; 3],
    by_name: FxHashMap<String, u16>,
    /// The ports that are linked to themselves.
    loopback_plugs: Vec<NodePort>,
    pub origin: Option<Origin>,
    pub timeouts: Vec<Timeout>,
    pub notes: Vec<String>,
    pub counters: Option<Reading>,
    /// The node GUIDs of the switches that route adaptively.
    pub adaptive: Vec<Guid>,
}

impl RawFabric {
    pub fn new(path: &Path) -> RawFabric {
        RawFabric { path: path.to_owned(), ..RawFabric::default() }
    }

    /// The node's number, whether or not its record has come yet.
    pub fn mention(&mut self, id: NodeKey, line: &Line) -> Result<u16> {
        let next = self.entries.len() as u16;
        let node = match &id {
            NodeKey::Guid(kind, guid) => *self.by_guid[*kind as usize].entry(*guid).or_insert(next),
            NodeKey::Name(name) => *self.by_name.entry(name.clone()).or_insert(next),
        };
        if node != next {
            return Ok(node);
        }
        if self.entries.len() == Lid::MAX_UNICAST.index() {
            return Err(line.error(format!(
                "there are more nodes than the {} unicast LIDs of a subnet, and each needs one",
                Lid::MAX_UNICAST
            )));
        }
        // Reserving the usual number of ports avoids reallocation.
        self.ends.push(Vec::with_capacity(if matches!(id, NodeKey::Guid(NodeKind::Switch, _)) {
            66
        } else {
            2
        }));
        self.entries.push(Entry { id, record: None, line: line.number });
        Ok(node)
    }

    pub fn record(&self, node: u16) -> Option<&NodeRecord> {
        self.entries[node as usize].record.as_ref()
    }

    pub fn define(&mut self, node: u16, record: NodeRecord, line: &Line) -> Result<()> {
        if record.ports > Some(Port::MAX.0) {
            return Err(line.error(format!("a node has at most {} ports", Port::MAX)));
        }
        if self.record(node).is_some() {
            let (label, first) = (self.label(node), self.entries[node as usize].line);
            return Err(line.error(format!(
                "{label} already has a record, on line {first}: two nodes share one GUID, \
                 or the file holds two dumps"
            )));
        }
        let entry = &mut self.entries[node as usize];
        (entry.record, entry.line) = (Some(record), line.number);
        Ok(())
    }

    pub fn end(&mut self, at: NodePort) -> &mut End {
        let ends = &mut self.ends[at.node as usize];
        if ends.len() <= usize::from(at.port) {
            ends.resize(usize::from(at.port) + 1, End::default());
        }
        &mut ends[usize::from(at.port)]
    }

    /// Records that `line`, which describes `near`, says that it is cabled to `far`.
    pub fn cable(&mut self, near: NodePort, far: NodePort, line: &Line) -> Result<()> {
        if near == far {
            self.loopback_plugs.push(near);
            return Ok(());
        }
        for (at, peer) in [(near, far), (far, near)] {
            if !(1..=Port::MAX.0).contains(&at.port) {
                return Err(line.error(format!("{} cannot hold a cable", self.port_label(at))));
            }
            let end = self.end(at);
            if let Some(other) = end.peer.filter(|&other| other != peer) {
                let first = end.line;
                let [at, peer, other] = [at, peer, other].map(|at| self.port_label(at));
                return Err(line.error(format!(
                    "{at} is cabled to {peer} here, but to {other} on line {first}; \
                     take the dump again while no cable is being moved"
                )));
            }
            if !end.listed {
                (end.peer, end.line, end.listed) = (Some(peer), line.number as u32, at == near);
            }
        }
        Ok(())
    }

    pub fn set_guid(&mut self, at: NodePort, guid: Guid, line: &Line) -> Result<()> {
        let end = self.end(at);
        let first = end.line;
        match end.guid.replace(guid) {
            Some(other) if other != guid => {
                let at = self.port_label(at);
                Err(line.error(format!("{at} has GUID {guid} here, but {other} on line {first}")))
            }
            _ => Ok(()),
        }
    }

    /// Whether any cable between two nodes is listed from both ends.
    pub fn has_two_sided_cable(&self) -> bool {
        self.cables().any(|(at, end, far)| at.node != far.node && end.listed && self.at(far).listed)
    }

    /// With `two_sided`, every cable must have been listed from both ends.
    pub fn finish(mut self, two_sided: bool) -> Result<Dump> {
        self.check_records()?;
        self.check_ports(two_sided)?;
        let planes: u8 = self.part_planes();
        self.check_guids()?;
        let mut builder = self.collect();
        (builder.observed.planes, builder.observed.adaptive) = (planes, std::mem::take(&mut self.adaptive));
        let mut fabric = builder.build().map_err(|fault| Error::in_file(&self.path, fault.to_string()))?;
        self.place_timeouts(&mut fabric);
        Ok(Dump { fabric, notes: self.notes, counters: self.counters })
    }

    fn check_records(&self) -> Result<()> {
        let mut missing = self.entries.iter().positions(|entry| entry.record.is_none());
        let Some(first) = missing.next() else { return Ok(()) };
        let more = match missing.count() {
            0 => String::new(),
            count => format!(" (nor have {count} more nodes)"),
        };
        Err(Error::at_line(
            &self.path,
            self.entries[first].line,
            format!(
                "a cable leads to {}, which has no record{more}: the dump is incomplete and looks \
                 truncated; save all of `ibnetdiscover > FILE`",
                self.label(first as u16)
            ),
        ))
    }

    fn check_ports(&self, two_sided: bool) -> Result<()> {
        let error = |end: &End, message| Err(Error::at_line(&self.path, end.line as usize, message));
        for (at, end, _) in self.cables() {
            if let Some(ports) = self.record(at.node).and_then(|r| r.ports).filter(|&ports| at.port > ports) {
                let (label, record) = (self.port_label(at), self.entries[at.node as usize].line);
                return error(end, format!("there is no {label}: line {record} gives it {ports} ports"));
            }
        }
        match self.cables().find(|(_, end, _)| two_sided && !end.listed) {
            Some((at, end, far)) => error(
                end,
                format!(
                    "{} is cabled to {}, but the record of that node, on line {}, lacks the cable: \
                     the dump is incomplete, truncated or edited",
                    self.port_label(far),
                    self.port_label(at),
                    self.entries[at.node as usize].line
                ),
            ),
            None => Ok(()),
        }
    }

    /// The number of planes, or 0. On such a fabric the ports of most adapters share a LID or a GUID, or
    /// are single XDR lanes. Those that share a GUID get one each.
    fn part_planes(&mut self) -> u8 {
        let is_host = |record: &NodeRecord| {
            record.kind == NodeKind::Adapter && EndpointKind::of_adapter(&record.name) == EndpointKind::Host
        };
        let hosts: Vec<usize> = self.records().filter(|own| is_host(own.2)).map(|own| own.0.into()).collect();
        let spans_planes = |&node: &usize| {
            let ends = self.ends[node].iter().filter(|end| end.peer.is_some()).collect_vec();
            let has_one_lid: bool = ends.iter().all(|end| end.lid == ends[0].lid && end.lid.is_unicast());
            let has_one_guid: bool = ends.iter().all(|end| end.guid == ends[0].guid && end.guid.is_some());
            let has_lanes: bool =
                ends.iter().all(|end| end.rate == Some(LinkRate { width: 1, speed: Speed::Xdr }));
            ends.len() > 1 && (has_one_lid || has_one_guid || has_lanes)
        };
        let spanning: Vec<usize> = hosts.iter().copied().filter(spans_planes).collect();
        if spanning.len() < 2 || 2 * spanning.len() <= hosts.len() {
            return 0;
        }
        for &node in &spanning {
            let mut seen: Vec<Guid> = Vec::new();
            for (port, end) in (0u64..).zip(&mut self.ends[node]) {
                end.guid =
                    end.guid.map(|guid| if seen.contains(&guid) { Guid(guid.0 ^ port << 56) } else { guid });
                seen.extend(end.guid);
            }
        }
        spanning.iter().map(|&node| (self.ends[node].len() - 1) as u8).max().unwrap_or(0)
    }

    fn check_guids(&self) -> Result<()> {
        let (mut nodes, mut ports) = (Vec::new(), Vec::new());
        for (node, entry, record) in self.records() {
            nodes.push((record.guid, entry.line, node));
            if record.kind == NodeKind::Switch {
                ports.push((switch_address(&self.ends[node as usize], record).0, entry.line, node));
            } else {
                let cabled =
                    self.ends[node as usize].iter().enumerate().filter(|(_, end)| end.peer.is_some());
                ports.extend(
                    cabled.map(|(port, end)| (port_guid(record, port, end), end.line as usize, node)),
                );
            }
        }
        for mut guids in [nodes, ports] {
            guids.sort_unstable();
            if let Some((a, b)) = guids.iter().tuple_windows().find(|(a, b)| a.0 == b.0) {
                let (first, second) = (self.label(a.2), self.label(b.2));
                let message = format!("GUID {} of {second} is also that of {first}, on line {}", a.0, a.1);
                return Err(Error::at_line(&self.path, b.1, message));
            }
        }
        Ok(())
    }

    fn collect(&mut self) -> Builder {
        let mut builder = Builder::default();
        let mut switch_of = vec![None; self.entries.len()];
        for (node, _, record) in self.records().filter(|(.., record)| record.kind == NodeKind::Switch) {
            let (port_guid, lid) = switch_address(&self.ends[node as usize], record);
            let ports = record.ports.unwrap_or(self.ends[node as usize].len().saturating_sub(1) as u8);
            let switch = Switch { guid: record.guid, port_guid, name: record.name.clone(), lid, ports };
            switch_of[node as usize] = Some(builder.add_switch(switch));
        }
        let position =
            |at: NodePort| Some(Position { switch: switch_of[at.node as usize]?, port: Port(at.port) });
        let mut attached: Vec<bool> = switch_of.iter().map(Option::is_some).collect();
        let mut lmcs = Vec::new();
        for (at, end, far) in self.cables() {
            let Some(position_far) = position(far).filter(|_| at < far || position(at).is_none()) else {
                continue;
            };
            let rates = [end.rate, self.at(far).rate].into_iter().flatten();
            let rate = rates.min_by(|a, b| a.gbps().0.total_cmp(&b.gbps().0).then(a.cmp(b)));
            match (position(at), self.record(at.node)) {
                (Some(near), _) => builder.cables.push((near, position_far, rate)),
                (None, None) => {}
                (None, Some(record)) => {
                    attached[at.node as usize] = true;
                    lmcs.push(end.lmc);
                    builder.endpoints.push((endpoint(record, at.port, end, position_far), rate));
                }
            }
        }
        let lmcs = lmcs.into_iter().sorted_unstable().dedup_with_count().collect_vec();
        builder.lmc = lmcs.iter().max().map_or(0, |&(_, lmc)| lmc);
        if lmcs.len() > 1 {
            self.notes.push(format!("the ports differ in LMC; taking the most common, {}", builder.lmc));
        }
        self.note_gaps(&builder, &attached);
        builder.observed.vl_caps = self.vl_caps().collect();
        builder
    }

    fn vl_caps(&self) -> impl Iterator<Item = ((Guid, Port), u8)> {
        self.cables().filter(|(_, end, _)| end.vl_cap > 0).filter_map(|(at, end, _)| {
            let record = self.record(at.node)?;
            let guid = match record.kind {
                NodeKind::Switch => switch_address(&self.ends[at.node as usize], record).0,
                _ => port_guid(record, at.port.into(), end),
            };
            Some(((guid, Port(at.port)), vls_of_code(end.vl_cap)))
        })
    }

    fn note_gaps(&mut self, builder: &Builder, attached: &[bool]) {
        if let Some(&first) = self.loopback_plugs.first() {
            let (count, first) =
                (self.loopback_plugs.iter().sorted().dedup().count(), self.port_label(first));
            self.notes.push(format!("left out {count} port(s) with a loopback plug, such as {first}"));
        }
        let loose = attached.iter().positions(|attached| !attached).collect_vec();
        if let Some(&first) = loose.first() {
            let (count, first) = (loose.len(), self.label(first as u16));
            self.notes
                .push(format!("left out {count} adapter(s) with no cable to a switch, such as {first}"));
        }
        let rates = builder.cables.iter().map(|cable| cable.2).chain(builder.endpoints.iter().map(|e| e.1));
        let unknown = rates.filter(Option::is_none).count();
        if unknown > 0 {
            let all = builder.cables.len() + builder.endpoints.len();
            self.notes.push(format!("the rate of {unknown} of {all} cables is unknown"));
        }
    }

    fn place_timeouts(&mut self, fabric: &mut Fabric) {
        let (mut placed, mut unplaced) = (Vec::new(), Vec::new());
        for (line, route) in &self.timeouts {
            match self.origin.and_then(|origin| last_hop(fabric, origin, route)) {
                Some(position) => placed.push(position),
                None => unplaced.push(line),
            }
        }
        if let Some(line) = unplaced.first() {
            self.notes.push(format!(
                "{} queries timed out on routes that the dump does not show, the first on line {line}; \
                 nodes may be missing",
                unplaced.len()
            ));
        }
        let placed = placed.into_iter().sorted().dedup();
        fabric.observed.timeouts = placed.map(|at| (fabric[at.switch].port_guid, at.port)).collect();
        fabric.observed.has_unplaced_timeouts = !unplaced.is_empty();
    }

    fn records(&self) -> impl Iterator<Item = (u16, &Entry, &NodeRecord)> {
        (0..).zip(&self.entries).filter_map(|(node, entry)| Some((node, entry, entry.record.as_ref()?)))
    }

    /// Each cable twice: one end, what is known of it, and the other end.
    fn cables(&self) -> impl Iterator<Item = (NodePort, &End, NodePort)> {
        (0..).zip(&self.ends).flat_map(|(node, ends)| {
            let ends = (0..=u8::MAX).zip(ends);
            ends.filter_map(move |(port, end)| Some((NodePort { node, port }, end, end.peer?)))
        })
    }

    fn at(&self, at: NodePort) -> &End {
        &self.ends[at.node as usize][usize::from(at.port)]
    }

    fn label(&self, node: u16) -> String {
        let entry = &self.entries[node as usize];
        let id = match &entry.id {
            NodeKey::Name(name) => return one_line(name),
            NodeKey::Guid(kind, guid) => format!("{}-{:016x}", kind.letter(), guid.0),
        };
        match &entry.record {
            Some(record) if !record.name.is_empty() => format!("{} ({id})", one_line(&record.name)),
            _ => id,
        }
    }

    fn port_label(&self, at: NodePort) -> String {
        format!("{} port {}", self.label(at.node), at.port)
    }
}

impl NodeKind {
    pub fn letter(self) -> char {
        match self {
            NodeKind::Switch => 'S',
            NodeKind::Adapter => 'H',
            NodeKind::Router => 'R',
        }
    }
}

fn switch_address(ends: &[End], record: &NodeRecord) -> (Guid, Lid) {
    let port = ends.first().copied().unwrap_or_default();
    (port.guid.unwrap_or(record.guid), port.lid)
}

/// Where the dump has none, the GUID that ibsim would give.
fn port_guid(record: &NodeRecord, port: usize, end: &End) -> Guid {
    end.guid.unwrap_or(Guid(record.guid.0.wrapping_add(port as u64)))
}

fn endpoint(record: &NodeRecord, port: u8, end: &End, position: Position) -> Endpoint {
    let kind = match record.kind {
        NodeKind::Router => EndpointKind::Router,
        _ => EndpointKind::of_adapter(&record.name),
    };
    Endpoint {
        kind,
        node_guid: record.guid,
        port_guid: port_guid(record, port.into(), end),
        port: Port(port),
        name: record.name.clone(),
        lid: end.lid,
        position,
    }
}

/// The switch port by which a directed route leaves last, or leaves the known fabric.
fn last_hop(fabric: &Fabric, origin: Origin, route: &[u8]) -> Option<Position> {
    let route = route.get(origin.hops..)?;
    let on_switch = fabric.switches().iter().position(|switch| switch.guid == origin.node);
    let (mut switch, route) = match on_switch {
        Some(index) => (SwitchId::new(index), route),
        None => {
            let (&port, route) = route.split_first()?;
            let is_origin = |e: &&Endpoint| e.node_guid == origin.node && e.port == Port(port);
            (fabric.endpoints().iter().find(is_origin)?.position.switch, route)
        }
    };
    let mut last = None;
    for &port in route {
        let at = Position { switch, port: Port(port) };
        last = Some(at).filter(|_| (1..=fabric[switch].ports).contains(&port));
        match fabric.cable(at).map(|cable| cable.peer) {
            Some(Peer::Switch(far)) => switch = far.switch,
            _ => break,
        }
    }
    last
}
