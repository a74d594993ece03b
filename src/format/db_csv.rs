//! `ibdiagnet2.db_csv`: sections of comma-separated rows, of which three describe the fabric.
//! Others have its port counters, and say whether it routes adaptively.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::counters;
use super::input::{Line, Lines};
use super::raw_fabric::{NodeKey, NodeKind, NodePort, NodeRecord, RawFabric};
use super::token::{decimal, hex, outermost};
use crate::error::{Error, Result};
use crate::fabric::{Guid, Lid, LinkRate, Speed};

#[derive(Clone, Copy, PartialEq)]
enum Section {
    Nodes,
    Ports,
    Links,
    Adaptive,
}

/// The one column that a file may lack. Its values then read as 0.
const OPTIONAL: &str = "VLCap";

const SECTIONS: [(Section, &str, &[&str]); 3] = [
    (Section::Nodes, "NODES", &["NodeGUID", "NodeType", "NumPorts"]),
    (
        Section::Ports,
        "PORTS",
        &["NodeGuid", "PortNum", "PortGuid", "LID", "LMC", "LinkWidthActv", "LinkSpeedActv", OPTIONAL],
    ),
    (Section::Links, "LINKS", &["NodeGuid1", "PortNum1", "NodeGuid2", "PortNum2"]),
];

const ADAPTIVE: (Section, &str, &[&str]) = (Section::Adaptive, "AR_INFO", &["NodeGUID", "e"]);

/// ibdiagnet's bit for each speed, fastest first: the extended speeds leave a legacy bit set too.
const SPEEDS: [(u64, Speed); 9] = [
    (0x100_0000, Speed::Xdr),
    (0x800, Speed::Ndr),
    (0x400, Speed::Hdr),
    (0x200, Speed::Edr),
    (0x100, Speed::Fdr),
    (0x1_0000, Speed::Fdr10),
    (4, Speed::Qdr),
    (2, Speed::Ddr),
    (1, Speed::Sdr),
];
const WIDTHS: [(u64, u8); 5] = [(1, 1), (2, 4), (4, 8), (8, 12), (16, 2)];

pub(super) fn starts_record(line: &Line) -> bool {
    line.text == b"START_NODES"
}

/// Reads the rest of the file, from the line after `START_NODES`.
pub(super) fn read(lines: &mut Lines, raw: &mut RawFabric) -> Result<()> {
    let mut reader = Reader { raw, nodes: FxHashMap::default() };
    let mut done = vec![Section::Nodes];
    reader.read_section(lines, SECTIONS[0])?;
    while let Some(line) = lines.next()? {
        let name = line.text.strip_prefix(b"START_");
        if let Some(section) = SECTIONS.into_iter().find(|section| name == Some(section.1.as_bytes())) {
            done.push(section.0);
            reader.read_section(lines, section)?;
        } else if name == Some(ADAPTIVE.1.as_bytes()) {
            reader.read_section(lines, ADAPTIVE)?;
        } else if let Some(is_rise) = counters::section_of(&line)
            && let Err(error) =
                counters::read_section(lines, is_rise, reader.raw.counters.get_or_insert_default())
        {
            // The fabric is whole without them.
            reader.raw.counters = None;
            reader.raw.notes.push(format!("the port counters are left out: {error}"));
        }
    }
    match SECTIONS.iter().find(|section| !done.contains(&section.0)) {
        Some((_, name, _)) => Err(truncated(lines, &format!("there is no {name} section"))),
        None => Ok(()),
    }
}

fn truncated(lines: &Lines, sign: &str) -> Error {
    Error::in_file(lines.path(), format!("{sign}: the file is incomplete and looks truncated"))
}

struct Reader<'a> {
    raw: &'a mut RawFabric,
    nodes: FxHashMap<u64, (u16, NodeKind)>,
}

impl Reader<'_> {
    fn read_section(
        &mut self,
        lines: &mut Lines,
        (section, name, wanted): (Section, &str, &[&str]),
    ) -> Result<()> {
        // Columns count from the right, because a description comes first and may hold commas.
        let mut columns: Vec<Option<usize>> = Vec::new();
        let mut width = 0;
        while let Some(line) = lines.next()? {
            if line.starts_with("END_") {
                return Ok(());
            }
            let fields = line.text.rsplit(|&byte| byte == b',').collect_vec();
            if columns.is_empty() && section == Section::Nodes && line.starts_with("NodeGUID, ") {
                return Err(line.error(
                    "this is the opensm-smdb.dump of NVIDIA's subnet manager, whose layout is not published; \
                     save the fabric with `ibnetdiscover > FILE`",
                ));
            }
            if columns.is_empty() {
                let column =
                    |name: &&str| fields.iter().position(|f| f.eq_ignore_ascii_case(name.as_bytes()));
                columns = wanted.iter().map(column).collect();
                let required = wanted.iter().filter(|&&name| name != OPTIONAL).collect_vec();
                if columns[..required.len()].contains(&None) {
                    return Err(line.malformed(&format!("the columns {}", required.iter().join(", "))));
                }
                width = fields.len();
                continue;
            }
            let values: Option<Vec<u64>> = columns
                .iter()
                .map(|column| column.map_or(Some(0), |column| number(fields.get(column)?)))
                .collect();
            let fits = fields.len() == width || (section == Section::Nodes && fields.len() > width);
            let values =
                values.filter(|_| fits).ok_or_else(|| line.malformed(&format!("a row of {name}")))?;
            self.read_row(&line, section, &values)?;
        }
        Err(truncated(lines, &format!("the {name} section has no end")))
    }

    fn read_row(&mut self, line: &Line, section: Section, values: &[u64]) -> Result<()> {
        match (section, values) {
            (Section::Nodes, &[guid, kind, ports]) => {
                let kind = match kind {
                    1 => NodeKind::Adapter,
                    2 => NodeKind::Switch,
                    3 => NodeKind::Router,
                    _ => return Err(line.malformed("a NodeType of 1, 2 or 3")),
                };
                let node = self.raw.mention(NodeKey::Guid(kind, Guid(guid)), line)?;
                let name =
                    String::from_utf8_lossy(outermost(line.text, b'"').unwrap_or_default().1).into_owned();
                let ports = Some(u8::try_from(ports).unwrap_or(u8::MAX));
                self.nodes.insert(guid, (node, kind));
                self.raw.define(node, NodeRecord { kind, guid: Guid(guid), name, ports }, line)
            }
            (Section::Ports, &[node, port, guid, lid, lmc, width, speed, vl_cap]) => {
                let (at, kind) = self.port(line, node, port)?;
                let end = self.raw.end(at);
                (end.rate, end.vl_cap) = (rate(width, speed), vl_cap.try_into().unwrap_or(0));
                if kind != NodeKind::Switch || port == 0 {
                    let (lid, lmc) = (lid.try_into().unwrap_or(0), lmc.try_into().unwrap_or(u8::MAX));
                    (end.guid, end.lid, end.lmc) = (Some(Guid(guid)), Lid(lid), lmc);
                }
                Ok(())
            }
            (Section::Links, &[node, port, far_node, far_port]) => {
                let (near, far) = (self.port(line, node, port)?.0, self.port(line, far_node, far_port)?.0);
                self.raw.cable(near, far, line)
            }
            (Section::Adaptive, &[guid, 1..=u64::MAX]) => {
                self.raw.adaptive.push(Guid(guid));
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn port(&self, line: &Line, guid: u64, port: u64) -> Result<(NodePort, NodeKind)> {
        let unknown = || line.error(format!("{} is not in NODES: the file is incomplete", Guid(guid)));
        let &(node, kind) = self.nodes.get(&guid).ok_or_else(unknown)?;
        let port = port.try_into().map_err(|_| line.error(format!("there is no port {port}")))?;
        Ok((NodePort { node, port }, kind))
    }
}

fn number(field: &[u8]) -> Option<u64> {
    if field == b"N/A" {
        return Some(0);
    }
    let (rest, number) = if field.starts_with(b"0x") { hex(field) } else { decimal(field) }.ok()?;
    rest.is_empty().then_some(number)
}

fn rate(width: u64, speed: u64) -> Option<LinkRate> {
    let width = WIDTHS.iter().find(|known| known.0 == width)?.1;
    Some(LinkRate { width, speed: SPEEDS.iter().find(|known| known.0 & speed != 0)?.1 })
}
