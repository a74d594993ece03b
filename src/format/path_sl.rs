//! Path SLs as `ibdmchk` reads them and ibdiagnet writes them: lines of `0xSOURCE DLID SL`.

use std::io::{self, Write};

use itertools::Itertools;
use nom::Parser;
use nom::combinator::all_consuming;
use nom::sequence::preceded;
use rustc_hash::{FxHashMap, FxHashSet};

use super::guid_index::{GuidIndex, node_guid};
use super::input::{Line, Lines};
use super::token::{Parsed, decimal, hex, word};
use crate::error::{Error, Result};
use crate::fabric::{Fabric, Guid, Lid, Node};
use crate::routing::{PathSl, Sl};

const UNSTATED: u8 = u8::MAX;

/// A node's GUID stands for all its ports. Ports that differ from its first get lines of their own.
pub(crate) fn write(fabric: &Fabric, table: &PathSl, out: &mut dyn Write) -> io::Result<()> {
    let owners = fabric.lid_owners();
    let lids = owners
        .iter()
        .positions(Option::is_some)
        .map(|lid| (Lid(lid as u16), format!(" {lid} ")))
        .collect_vec();
    let sls = Sl::all().map(|sl| format!("{}\n", sl.0)).collect_vec();
    let class = |node| table.source_class[fabric.node_index(node)];
    let place = |&node: &Node| (node_guid(fabric, node), fabric.port_guid(node) != node_guid(fabric, node));
    let nodes = fabric.nodes().sorted_by_key(place).collect_vec();
    let mut text = String::new();
    for ports in nodes.chunk_by(|a, b| place(a).0 == place(b).0) {
        let others = ports.iter().filter(|&&port| class(port) != class(ports[0]));
        for (guid, source) in
            [(place(&ports[0]).0, ports[0])].into_iter().chain(others.map(|&p| (fabric.port_guid(p), p)))
        {
            let (guid, source) = (guid.to_string(), fabric.node_index(source));
            text.clear();
            for (lid, shown) in &lids {
                text.extend([&guid, shown, &sls[usize::from(table.get(source, *lid).0)]].map(String::as_str));
            }
            out.write_all(text.as_bytes())?;
        }
    }
    Ok(())
}

pub(crate) struct Read {
    /// Paths that the file lacks are on SL 0.
    pub table: PathSl,
    /// The paths between two hosts that the file lacks, and those between any two nodes.
    pub missing_host_paths: u64,
    pub missing_paths: u64,
    /// The sources of the file that the fabric lacks.
    pub strangers: usize,
}

pub(crate) fn is_row(line: &Line) -> bool {
    row(line.text).is_ok()
}

pub(crate) fn read(fabric: &Fabric, lines: &mut Lines) -> Result<Read> {
    let (guids, lids) = (GuidIndex::new(fabric), fabric.top_lid().index() + 1);
    let mut rows: Vec<Vec<u8>> = vec![Vec::new(); fabric.nodes().count()];
    let mut strangers = FxHashSet::default();
    while let Some(line) = lines.next()? {
        if !line.starts_with("0") {
            continue;
        }
        let parsed = row(line.text).ok().filter(|(_, (.., sl))| usize::from(*sl) < Sl::COUNT);
        let (_, (guid, lid, sl)) =
            parsed.ok_or_else(|| line.malformed("`0xGUID DLID SL`, with an SL up to 15"))?;
        let sources = guids.named(guid);
        strangers.extend(sources.is_empty().then_some(guid));
        for &source in sources.iter().filter(|_| usize::from(lid) < lids) {
            let row = &mut rows[fabric.node_index(source)];
            row.resize(lids, UNSTATED);
            row[usize::from(lid)] = sl;
        }
    }
    if rows.iter().all(Vec::is_empty) {
        return Err(Error::in_file(lines.path(), "it holds no path SL for any node of the fabric"));
    }
    let (missing_host_paths, missing_paths) = count_missing(fabric, &rows);
    Ok(Read { table: classify(rows, lids), missing_host_paths, missing_paths, strangers: strangers.len() })
}

fn row(input: &[u8]) -> Parsed<'_, (Guid, u16, u8)> {
    all_consuming((preceded(word("0x"), hex.map(Guid)), decimal, decimal)).parse(input)
}

fn count_missing(fabric: &Fabric, rows: &[Vec<u8>]) -> (u64, u64) {
    let owners = fabric.lid_owners();
    let is_host = |node| matches!(node, Node::Endpoint(endpoint) if fabric[endpoint].is_host());
    let (mut between_hosts, mut all) = (0, 0);
    for (source, row) in fabric.nodes().zip(rows) {
        for (lid, owner) in owners.iter().enumerate() {
            if let Some(owner) = owner.filter(|_| row.get(lid).is_none_or(|&sl| sl == UNSTATED)) {
                between_hosts += u64::from(is_host(source) && is_host(owner) && owner != source);
                all += 1;
            }
        }
    }
    (between_hosts, all)
}

fn classify(rows: Vec<Vec<u8>>, lids: usize) -> PathSl {
    let stated = rows.into_iter().map(|mut row| {
        row.resize(lids, 0);
        row.iter_mut().filter(|sl| **sl == UNSTATED).for_each(|sl| *sl = 0);
        row
    });
    let (source_class, sources) = classes(stated);
    let (destination_class, columns) =
        classes((0..lids).map(|lid| sources.iter().map(|row| row[lid]).collect()));
    let sls = columns.into_iter().flatten().map(Sl).collect();
    PathSl { source_class, destination_class, source_classes: sources.len(), sls }
}

/// Each line's class, and by class its line.
fn classes(lines: impl Iterator<Item = Vec<u8>>) -> (Vec<u16>, Vec<Vec<u8>>) {
    let mut known: FxHashMap<Vec<u8>, u16> = FxHashMap::default();
    let classes = lines.map(|line| {
        let next = known.len() as u16;
        *known.entry(line).or_insert(next)
    });
    let classes = classes.collect();
    (classes, known.into_iter().sorted_unstable_by_key(|&(_, class)| class).map(|(line, _)| line).collect())
}
