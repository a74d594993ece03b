//! `iblinkinfo -l`: one line for each port, with port GUIDs only.

use std::path::Path;

use itertools::Itertools;
use nom::Parser;
use nom::bytes::complete::{tag, take_until};
use nom::sequence::terminated;

use super::input::Line;
use super::raw_fabric::{NodeKey, NodeKind, NodePort, NodeRecord, RawFabric};
use super::token::{Parsed, decimal, hex, outermost, split, word, words};
use crate::error::Result;
use crate::fabric::{Guid, Lid, LinkRate, Speed};

pub(super) struct Row {
    line: usize,
    guid: Guid,
    name: String,
    lid: u16,
    port: u8,
    rate: Option<LinkRate>,
    far: Option<(Guid, u8)>,
}

pub(super) fn starts_record(line: &Line) -> bool {
    (tag("0x"), hex::<u64>, word("\"")).parse(line.text).is_ok()
}

/// A LID, and a port with its number on the front panel in brackets.
fn address(input: &[u8]) -> Parsed<'_, (u16, u8)> {
    terminated((decimal, decimal), (tag("["), take_until("]"), tag("]"))).parse(input)
}

pub(super) fn read(line: &Line) -> Result<Row> {
    let parse = || {
        let (near, rest) =
            split(line.text, "] ==(").map(|(near, rest)| (&line.text[..near.len() + 1], rest))?;
        let ((guid, name, own), (link, far)) = (outermost(near, b'"')?, split(rest, ")==>")?);
        let (lid, port) = address(own).ok()?.1;
        let far: Option<(Guid, u8)> = match (hex::<u64>, address).parse(far) {
            Ok((_, (guid, (_, port)))) => Some((Guid(guid), port)),
            Err(_) if far.trim_ascii_start().starts_with(b"[") => None,
            Err(_) => return None,
        };
        let name: String = String::from_utf8_lossy(name).trim().to_owned();
        Some(Row { line: line.number, guid: Guid(hex(guid).ok()?.1), name, lid, port, rate: rate(link), far })
    };
    parse().ok_or_else(|| {
        line.malformed("a port: `0xGUID \"name\" LID PORT[  ] ==( … )==> 0xGUID LID PORT[  ] \"name\"`")
    })
}

fn rate(link: &[u8]) -> Option<LinkRate> {
    let (width, lane) = words(link).filter_map(|word| str::from_utf8(word).ok()).next_tuple()?;
    let rate: LinkRate = LinkRate::of_lanes(width, lane)?;
    Some(if split(link, "FDR10").is_some() { LinkRate { speed: Speed::Fdr10, ..rate } } else { rate })
}

/// No line says what kind its node is, but only a switch has one GUID for several ports.
pub(super) fn finish(rows: &[Row], path: &Path, raw: &mut RawFabric) -> Result<()> {
    let ports = rows
        .iter()
        .flat_map(|row| [Some((row.guid, row.port)), row.far])
        .flatten()
        .unique()
        .counts_by(|own| own.0);
    let kind = |guid: Guid| if ports[&guid] > 1 { NodeKind::Switch } else { NodeKind::Adapter };
    let highest = rows.iter().map(|row| (row.guid, row.port)).into_grouping_map().max();
    for row in rows.iter().filter(|row| row.far.is_some() || kind(row.guid) == NodeKind::Switch) {
        let (line, kind_here) = (&Line::at(path, row.line), kind(row.guid));
        let near = NodePort { node: raw.mention(NodeKey::Guid(kind_here, row.guid), line)?, port: row.port };
        if kind_here != NodeKind::Switch || raw.record(near.node).is_none() {
            let ports: Option<u8> = (kind_here == NodeKind::Switch).then(|| highest[&row.guid]);
            raw.define(
                near.node,
                NodeRecord { kind: kind_here, guid: row.guid, name: row.name.clone(), ports },
                line,
            )?;
        }
        let address =
            raw.end(if kind_here == NodeKind::Switch { NodePort { port: 0, ..near } } else { near });
        (address.guid, address.lid) = (Some(row.guid), Lid(row.lid));
        if let Some((guid, port)) = row.far {
            raw.end(near).rate = row.rate;
            let far = NodePort { node: raw.mention(NodeKey::Guid(kind(guid), guid), line)?, port };
            raw.cable(near, far, line)?;
        }
    }
    Ok(())
}
