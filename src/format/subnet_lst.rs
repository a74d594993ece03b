//! `opensm-subnet.lst` and `ibdiagnet2.lst`: one line for each cable, or for each of its ends.

use nom::Parser;
use nom::branch::alt;
use nom::bytes::complete::{tag, take_until};
use nom::combinator::{opt, value};
use nom::sequence::{delimited, preceded};

use super::input::Line;
use super::raw_fabric::{NodeKey, NodeKind, NodePort, NodeRecord, RawFabric};
use super::token::{Parsed, hex, split, word, words};
use crate::error::Result;
use crate::fabric::{Guid, Lid, LinkRate};

const MOST_ADAPTER_PORTS: u8 = 4;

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
    // Old releases of OpenSM write no speed.
    let is_whole =
        |link: &[u8]| split(link, "SPD=").is_some() || (line.terminated && split(link, "LOG=").is_some());
    let Some((link, (mut near, mut far))) =
        (end, end).parse(line.text).ok().filter(|(link, _)| is_whole(link))
    else {
        return Err(line.malformed("a cable: `{ SW Ports:… } { CA Ports:… } PHY=4x LOG=ACT SPD=25`"));
    };
    if near.kind == NodeKind::Adapter && far.kind == NodeKind::Adapter {
        // ibdm's simulator calls every node an adapter.
        for end in [&mut near, &mut far].into_iter().filter(|end| end.ports > MOST_ADAPTER_PORTS) {
            end.kind = NodeKind::Switch;
        }
    }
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
    let value = |key: &str| str::from_utf8(words(split(link, key)?.1).next()?).ok();
    LinkRate::of_lanes(value("PHY=")?, value("SPD=")?)
}
