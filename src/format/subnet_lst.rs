//! `opensm-subnet.lst` and `ibdiagnet2.lst`: one line for each cable, or for each of its ends.

use nom::Parser;
use nom::branch::alt;
use nom::bytes::complete::{tag, take_until};
use nom::combinator::{opt, value};
use nom::sequence::{delimited, preceded};

use super::input::Line;
use super::raw_fabric::{NodeKey, NodeKind, NodePort, NodeRecord, RawFabric};
use super::token::{Parsed, after, decimal, hex, split, word, words};
use crate::error::Result;
use crate::fabric::{Guid, Lid, LinkRate};

struct End<'a> {
    kind: NodeKind,
    ports: u8,
    node_guid: u64,
    port_guid: u64,
    name: &'a [u8],
    lid: u16,
    port: u8,
}

pub(super) fn starts_record(line: &Line) -> bool {
    kind(line.text).is_ok()
}

pub(super) fn read(line: &Line, raw: &mut RawFabric) -> Result<()> {
    let parsed = (end, end).parse(line.text).ok().filter(|(link, _)| split(link, "SPD=").is_some());
    let Some((link, (near, far))) = parsed else {
        return Err(line.malformed("a cable: `{ SW Ports:… } { CA Ports:… } PHY=4x LOG=ACT SPD=25`"));
    };
    let (near, far) = (add(&near, line, raw)?, add(&far, line, raw)?);
    raw.end(near).rate = rate(link);
    raw.cable(near, far, line)
}

fn add(end: &End, line: &Line, raw: &mut RawFabric) -> Result<NodePort> {
    let (kind, guid) = (end.kind, Guid(end.node_guid));
    let at = NodePort { node: raw.mention(NodeKey::Guid(kind, guid), line)?, port: end.port };
    if raw.record(at.node).is_none() {
        let name = String::from_utf8_lossy(end.name).into_owned();
        raw.define(at.node, NodeRecord { kind, guid, name, ports: Some(end.ports) }, line)?;
    }
    let address = if kind == NodeKind::Switch { NodePort { port: 0, ..at } } else { at };
    raw.set_guid(address, Guid(end.port_guid), line)?;
    raw.end(address).lid = Lid(end.lid);
    Ok(at)
}

fn kind(input: &[u8]) -> Parsed<'_, NodeKind> {
    let router = word("Rt").or(word("RT"));
    let kind = alt((
        value(NodeKind::Switch, word("SW")),
        value(NodeKind::Adapter, word("CA")),
        value(NodeKind::Router, router),
    ));
    delimited(word("{"), kind, opt(tag("-SM"))).parse(input)
}

fn end(input: &[u8]) -> Parsed<'_, End<'_>> {
    let (input, (kind, ports)) = (kind, preceded(word("Ports:"), hex)).parse(input)?;
    let guid = |key| preceded(word(key), hex::<u64>);
    let (input, (_, node_guid, port_guid)) =
        (guid("SystemGUID:"), guid("NodeGUID:"), guid("PortGUID:")).parse(input)?;
    let (input, name) = preceded((take_until("{"), tag("{")), take_until("} LID:")).parse(input)?;
    let (input, (lid, port)) =
        (preceded(tag("} LID:"), hex), delimited(word("PN:"), hex, word("}"))).parse(input)?;
    Ok((input, End { kind, ports, node_guid, port_guid, name, lid, port }))
}

fn rate(link: &[u8]) -> Option<LinkRate> {
    let width: u8 = after(link, "PHY=", decimal)?;
    let speed = match words(split(link, "SPD=")?.1).next()? {
        b"2.5" => "SDR",
        b"5" => "DDR",
        b"10" => "QDR",
        b"FDR10" => "FDR10",
        b"14" => "FDR",
        b"25" => "EDR",
        b"50" => "HDR",
        b"100" => "NDR",
        b"200" => "XDR",
        _ => return None,
    };
    format!("{width}x{speed}").parse().ok()
}
