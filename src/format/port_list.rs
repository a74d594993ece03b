//! `ibnetdiscover -p`: one line for each port, with port GUIDs only.

use nom::Parser;
use nom::branch::alt;
use nom::bytes::complete::take_till1;
use nom::character::complete::space1;
use nom::combinator::{opt, value};
use nom::sequence::preceded;

use super::input::Line;
use super::raw_fabric::{NodeKey, NodeKind, NodePort, NodeRecord, RawFabric};
use super::token::{Parsed, decimal, hex, outermost, split, word};
use crate::error::Result;
use crate::fabric::{Guid, Lid, LinkRate};

/// A node's kind, LID, port number and port GUID.
type End = (NodeKind, u16, u8, u64);

pub(super) fn starts_record(line: &Line) -> bool {
    (kind, space1, decimal::<u64>).parse(line.text).is_ok()
}

pub(super) fn read(line: &Line, raw: &mut RawFabric) -> Result<()> {
    let malformed =
        || line.malformed("a port: `SW LID PORT 0xGUID 4x EDR - CA LID PORT 0xGUID ( 'a' - 'b' )`");
    let mut grammar = (end, rate, opt(preceded(word("-"), end)));
    let (rest, ((kind, lid, port, guid), rate, far)) = grammar.parse(line.text).map_err(|_| malformed())?;
    let (before, names, after) = outermost(rest, b'\'').ok_or_else(malformed)?;
    let name = match (far, before.trim_ascii(), after.trim_ascii()) {
        (Some(_), b"(", b")") => split(names, "' - '").ok_or_else(malformed)?.0,
        (None, b"", b"") => names,
        _ => return Err(malformed()),
    };
    let guid = Guid(guid);
    let near = NodePort { node: raw.mention(NodeKey::Guid(kind, guid), line)?, port };
    // This format lists each adapter port as a node, so a second line for one means a duplicate GUID.
    if kind != NodeKind::Switch || raw.record(near.node).is_none() {
        let name = String::from_utf8_lossy(name).into_owned();
        raw.define(near.node, NodeRecord { kind, guid, name, ports: None }, line)?;
    }
    let address = raw.end(if kind == NodeKind::Switch { NodePort { port: 0, ..near } } else { near });
    (address.guid, address.lid) = (Some(guid), Lid(lid));
    raw.end(near).rate = rate;
    if let Some((kind, _, port, guid)) = far {
        let far = NodePort { node: raw.mention(NodeKey::Guid(kind, Guid(guid)), line)?, port };
        raw.cable(near, far, line)?;
    }
    Ok(())
}

fn kind(input: &[u8]) -> Parsed<'_, NodeKind> {
    alt((
        value(NodeKind::Switch, word("SW")),
        value(NodeKind::Adapter, word("CA")),
        value(NodeKind::Router, word("RT")),
    ))
    .parse(input)
}

fn end(input: &[u8]) -> Parsed<'_, End> {
    (kind, decimal, decimal, hex).parse(input)
}

fn rate(input: &[u8]) -> Parsed<'_, Option<LinkRate>> {
    let field = || preceded(space1, take_till1(|byte: u8| byte.is_ascii_whitespace()));
    let joined =
        |(width, speed)| format!("{}{}", String::from_utf8_lossy(width), String::from_utf8_lossy(speed));
    (field(), field()).map(|fields| joined(fields).parse().ok()).parse(input)
}
