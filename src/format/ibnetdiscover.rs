//! The records of `ibnetdiscover`, and the net files of ibsim, which are a looser form of them.

use std::io::{self, Write};

use itertools::Itertools;
use nom::Parser;
use nom::branch::alt;
use nom::bytes::complete::{tag, take_until};
use nom::combinator::{all_consuming, opt, value};
use nom::multi::fold_many0;
use nom::sequence::{delimited, preceded};

use super::input::Line;
use super::one_line;
use super::raw_fabric::{NodeKey, NodeKind, NodePort, NodeRecord, Origin, RawFabric};
use super::token::{Parsed, after, decimal, hex, outermost, quoted, word, words};
use crate::error::Result;
use crate::fabric::{Endpoint, EndpointKind, Fabric, Guid, Lid, LinkRate, Peer, Position, Switch};

/// Lines that belong to a dump and say nothing about its cables.
const DECORATION: [&str; 7] =
    ["#", "vendid=", "devid=", "sysimgguid=", "Chassis ", "Non-Chassis Nodes", "Hostname: "];

pub(super) struct Reader {
    /// The node whose ports are being listed.
    node: Option<(u16, NodeKind)>,
    /// By kind, the GUID of the next node that has only a name, counted as ibsim does.
    next_guid: [u64; 3],
    switch_port_guid: Option<Guid>,
    /// Nodes are identified by name, as in ibsim's files, where a cable may be listed from one end only.
    pub has_names: bool,
    /// The last rate read, because most lines repeat it.
    last_rate: (Vec<u8>, Option<LinkRate>),
}

impl Reader {
    pub fn new() -> Reader {
        let next_guid = [0x20_0000, 0x10_0000, 0x30_0000];
        Reader { node: None, next_guid, switch_port_guid: None, has_names: false, last_rate: (vec![], None) }
    }

    pub fn starts_record(line: &Line) -> bool {
        header(line.text).is_ok()
    }

    /// False for a line that is no part of a dump.
    pub fn read(&mut self, line: &Line, raw: &mut RawFabric) -> Result<bool> {
        if let [b'[', b'0'..=b'9', ..] = line.text
            && (line.text.contains(&b'"') || !line.terminated)
        {
            self.read_port(line, raw)?;
        } else if let Ok((comment, (kind, ports, id))) = header(line.text) {
            self.read_header(line, raw, (kind, ports, id), comment)?;
        } else if let Ok((_, (kind, guid, port_guid))) = guid_line(line.text) {
            self.next_guid[kind as usize] = guid;
            self.switch_port_guid = port_guid.map(Guid);
        } else if (node_kind, decimal::<u64>, word("\"")).parse(line.text).is_ok() {
            return Err(line.malformed("a node's header, with at most 254 ports: `Switch 36 \"S-GUID\"`"));
        } else {
            if let Ok((_, node)) = preceded(tag("# Initiated from node"), hex).parse(line.text) {
                raw.origin = Some(Origin { node: Guid(node), hops: 0 });
            }
            return Ok(DECORATION.iter().any(|start| line.starts_with(start)));
        }
        Ok(true)
    }

    fn read_header(
        &mut self,
        line: &Line,
        raw: &mut RawFabric,
        (kind, ports, id): (NodeKind, u8, &[u8]),
        comment: &[u8],
    ) -> Result<()> {
        let (_, name, tail) = outermost(comment, b'"').unwrap_or((&[], id, comment));
        let id = node_id(id);
        let guid = match id {
            NodeKey::Guid(_, guid) => guid,
            NodeKey::Name(_) => Guid(self.next_guid[kind as usize]),
        };
        self.has_names |= matches!(id, NodeKey::Name(_));
        let port_guid = self.switch_port_guid.take().filter(|_| self.next_guid[kind as usize] == guid.0);
        let guids_used = if kind == NodeKind::Switch { 1 } else { u64::from(ports) + 1 };
        self.next_guid[kind as usize] = guid.0.wrapping_add(guids_used);
        let node = raw.mention(id, line)?;
        let name = String::from_utf8_lossy(name).into_owned();
        raw.define(node, NodeRecord { kind, guid, name, ports: Some(ports) }, line)?;
        if kind == NodeKind::Switch {
            let end = raw.end(NodePort { node, port: 0 });
            (end.guid, end.lid) = (port_guid, Lid(after(tail, "lid", decimal).unwrap_or(0)));
        }
        self.node = Some((node, kind));
        Ok(())
    }

    fn read_port(&mut self, line: &Line, raw: &mut RawFabric) -> Result<()> {
        // In a net file of ibsim, a far port that is left out is port 1.
        let is_bare = |(rest, (_, id)): &(&[u8], (_, &[u8]))| {
            line.terminated
                && matches!(node_id(id), NodeKey::Name(_))
                && !rest.trim_ascii_start().starts_with(b"[")
        };
        let bare = || {
            (port, quoted)
                .parse(line.text)
                .ok()
                .filter(is_bare)
                .map(|(rest, (near, id))| (rest, (near, id, (1, None))))
        };
        let Some((comment, ((port, guid), id, (far_port, far_guid)))) =
            (port, quoted, port).parse(line.text).ok().or_else(bare)
        else {
            return Err(line.malformed("a cable, between ports 1 to 254: `[1] \"S-GUID\"[2]`"));
        };
        let Some((node, kind)) = self.node else {
            return Err(line.error("a cable comes before any node: the start of the dump is missing"));
        };
        let id = node_id(id);
        let far_guid =
            far_guid.filter(|_| matches!(id, NodeKey::Guid(NodeKind::Adapter | NodeKind::Router, _)));
        let (near, far) =
            (NodePort { node, port }, NodePort { node: raw.mention(id, line)?, port: far_port });
        for (at, guid) in [(near, guid.filter(|_| kind != NodeKind::Switch)), (far, far_guid)] {
            if let Some(guid) = guid {
                raw.set_guid(at, guid, line)?;
            }
        }
        raw.cable(near, far, line)?;
        let (head, _, tail) = outermost(comment, b'"').unwrap_or((comment, &[], comment));
        let rate = self.rate(tail);
        if !line.terminated && rate.is_none() && raw.end(far).rate.is_some() {
            return Err(line.malformed("a LID and a rate after the cable"));
        }
        let end = raw.end(near);
        end.rate = rate;
        end.vl_cap =
            words(tail).find_map(|word| Some(decimal(word.strip_prefix(b"v=")?).ok()?.1)).unwrap_or(0);
        if kind != NodeKind::Switch {
            let mut address = (word("#"), word("lid"), decimal, opt(preceded(word("lmc"), decimal)));
            if let Ok((_, (_, _, lid, lmc))) = address.parse(head) {
                (end.lid, end.lmc) = (Lid(lid), lmc.unwrap_or(0));
            }
        }
        Ok(())
    }

    fn rate(&mut self, tail: &[u8]) -> Option<LinkRate> {
        let text = words(tail).find(|word| word[0].is_ascii_digit() && word.contains(&b'x'))?;
        if self.last_rate.0 != text {
            self.last_rate = (text.to_vec(), str::from_utf8(text).ok().and_then(|text| text.parse().ok()));
        }
        self.last_rate.1
    }
}

fn node_kind(input: &[u8]) -> Parsed<'_, NodeKind> {
    let adapter = tag("Ca").or(tag("Hca"));
    alt((
        value(NodeKind::Switch, tag("Switch")),
        value(NodeKind::Adapter, adapter),
        value(NodeKind::Router, tag("Rt")),
    ))
    .parse(input)
}

fn header(input: &[u8]) -> Parsed<'_, (NodeKind, u8, &[u8])> {
    (node_kind, decimal, quoted).parse(input)
}

fn guid_line(input: &[u8]) -> Parsed<'_, (NodeKind, u64, Option<u64>)> {
    let kind = alt((
        value(NodeKind::Switch, tag("switchguid=")),
        value(NodeKind::Adapter, tag("caguid=").or(tag("hcaguid="))),
        value(NodeKind::Router, tag("rtguid=")),
    ));
    (kind, hex, opt(delimited(tag("("), hex, tag(")")))).parse(input)
}

fn node_id(text: &[u8]) -> NodeKey {
    let kind = match text {
        [b'S', b'-', ..] => Some(NodeKind::Switch),
        [b'H', b'-', ..] => Some(NodeKind::Adapter),
        [b'R', b'-', ..] => Some(NodeKind::Router),
        _ => None,
    };
    let guid = || Some(Guid(all_consuming(hex).parse(&text[2..]).ok()?.1));
    let id = kind.filter(|_| text.len() == 18).and_then(|kind| Some(NodeKey::Guid(kind, guid()?)));
    id.unwrap_or_else(|| NodeKey::Name(String::from_utf8_lossy(text).into_owned()))
}

/// `[3]`, then labels such as `[ext 5]` and `(1/2/1)`. On an adapter the last one is its GUID.
fn port(input: &[u8]) -> Parsed<'_, (u8, Option<Guid>)> {
    let label = alt((
        delimited(word("("), hex, tag(")")).map(|guid| Some(Guid(guid))),
        value(None, (word("("), take_until(")"), tag(")"))),
        value(None, (word("[ext"), take_until("]"), tag("]"))),
    ));
    (delimited(word("["), decimal, word("]")), fold_many0(label, || None, |last, guid| guid.or(last)))
        .parse(input)
}

/// Writes the default form of `ibnetdiscover`, switches first, in GUID order.
pub(crate) fn write(fabric: &Fabric, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "#\n# Topology file: generated by lanewright\n#")?;
    for id in fabric.switch_ids() {
        let Switch { guid: Guid(guid), port_guid: Guid(port_guid), name, lid, ports } = &fabric[id];
        let name = description(name);
        writeln!(
            out,
            "\nvendid=0x2c9\ndevid=0x0\nsysimgguid={guid:#x}\nswitchguid={guid:#x}({port_guid:x})"
        )?;
        writeln!(out, "Switch\t{ports} \"S-{guid:016x}\"\t\t# \"{name}\" base port 0 lid {lid} lmc 0")?;
        for (port, cable) in fabric.cables_of(id) {
            write!(out, "[{port}]\t")?;
            match cable.peer {
                Peer::Switch(far) => write_switch_end(fabric, far, "", out)?,
                Peer::Endpoint(far) => {
                    let Endpoint { node_guid, port_guid, port, name, lid, .. } = &fabric[far];
                    write!(out, "\"{}-{:016x}\"[{port}]", kind_of(&fabric[far]).letter(), node_guid.0)?;
                    write!(out, "({:x}) \t\t# \"{}\" lid {lid}", port_guid.0, description(name))?;
                }
            }
            write_rate(cable.rate, out)?;
        }
    }
    let endpoints = fabric.endpoints().iter().sorted_by_key(|e| (e.node_guid, e.port)).collect_vec();
    let mut nodes = endpoints.chunk_by(|a, b| a.node_guid == b.node_guid);
    nodes.try_for_each(|ports| write_adapter(fabric, ports, out))
}

fn write_adapter(fabric: &Fabric, ports: &[&Endpoint], out: &mut dyn Write) -> io::Result<()> {
    let Some(last) = ports.last() else { return Ok(()) };
    let (kind, guid, name) = (kind_of(last), last.node_guid.0, description(&last.name));
    let (key, keyword) = if kind == NodeKind::Router { ("rtguid", "Rt") } else { ("caguid", "Ca") };
    writeln!(out, "\nvendid=0x2c9\ndevid=0x0\nsysimgguid={guid:#x}\n{key}={guid:#x}")?;
    writeln!(out, "{keyword}\t{} \"{}-{guid:016x}\"\t\t# \"{name}\"", last.port, kind.letter())?;
    for Endpoint { port, port_guid, lid, position, .. } in ports {
        write!(out, "[{port}]({:x}) \t", port_guid.0)?;
        write_switch_end(fabric, *position, &format!("lid {lid} lmc {} ", fabric.lmc()), out)?;
        write_rate(fabric.cable(*position).and_then(|cable| cable.rate), out)?;
    }
    Ok(())
}

fn write_switch_end(fabric: &Fabric, at: Position, address: &str, out: &mut dyn Write) -> io::Result<()> {
    let Switch { guid, name, lid, .. } = &fabric[at.switch];
    write!(out, "\"S-{:016x}\"[{}]\t\t# {address}\"{}\" lid {lid}", guid.0, at.port, description(name))
}

fn write_rate(rate: Option<LinkRate>, out: &mut dyn Write) -> io::Result<()> {
    match rate {
        Some(rate) => writeln!(out, " {rate}"),
        None => writeln!(out),
    }
}

fn kind_of(endpoint: &Endpoint) -> NodeKind {
    if endpoint.kind == EndpointKind::Router { NodeKind::Router } else { NodeKind::Adapter }
}

/// ibsim takes `=` for the start of an option, and a quote for the end of the description.
fn description(name: &str) -> String {
    one_line(name).replace(['=', '"'], "_")
}
