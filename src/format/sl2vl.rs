//! SL2VL tables as text: `opensm-sl2vl.dump`, `ibdiagnet2.slvl`, and the output of `smpquery sl2vl`.

use std::io::{self, Write};

use itertools::{Itertools, iproduct};
use nom::Parser;
use nom::branch::alt;
use nom::combinator::all_consuming;
use nom::multi::count;
use nom::sequence::{preceded, terminated};
use rustc_hash::FxHashMap;

use super::guid_index::GuidIndex;
use super::input::{Line, Lines};
use super::quoted_name;
use super::token::{Parsed, decimal, hex, word};
use crate::error::{Error, Result};
use crate::fabric::{EndpointKind, Fabric, Guid, Node, Port, SwitchId};
use crate::routing::{Sl, Sl2Vl, SwitchSl2Vl, Vl, VlMap};

const RULE: &str = "#--------------------------------------------------------";

pub(crate) fn write(fabric: &Fabric, sl2vl: &Sl2Vl, out: &mut dyn Write) -> io::Result<()> {
    let numbers = (0..=Port::MAX.0).map(|port| format!("{port:<3} ")).collect_vec();
    let mut texts: FxHashMap<VlMap, String> = FxHashMap::default();
    let mut row = |input: u8, output: u8, row: VlMap, text: &mut String| {
        let vls = || format!(": {}\n", Sl::all().map(|sl| format!("{:<2} ", row.vl(sl).0)).join(""));
        text.extend([&numbers[usize::from(input)], &numbers[usize::from(output)]].map(String::as_str));
        text.push_str(texts.entry(row).or_insert_with(vls));
    };
    let legend = format!("#in out : {}\n{RULE}", Sl::all().map(|sl| format!("{:<2}", sl.0)).join(" "));
    let mut text = String::new();
    for node in fabric.nodes() {
        text.clear();
        let kind = match node {
            Node::Switch(switch) => {
                for (output, input) in iproduct!(0..=fabric[switch].ports, 0..=fabric[switch].ports) {
                    row(input, output, sl2vl.row(switch, Port(input), Port(output)), &mut text);
                }
                "Switch"
            }
            Node::Endpoint(endpoint) => {
                row(0, 0, sl2vl.endpoint_row(endpoint), &mut text);
                if fabric[endpoint].kind == EndpointKind::Router { "Router" } else { "Channel Adapter" }
            }
        };
        let (guid, lid, name) = (fabric.port_guid(node), fabric.lid(node), quoted_name(fabric.name(node)));
        writeln!(out, "{kind} {guid}, base LID {lid}, \"{name}\"\n{legend}\n{text}{RULE}\n")?;
    }
    Ok(())
}

pub(crate) struct Read {
    /// Rows that the file lacks map every SL to VL 0.
    pub sl2vl: Sl2Vl,
    /// The switches that lack a row between two cabled ports.
    pub incomplete: Vec<SwitchId>,
    pub endpoints_without_row: usize,
    /// The nodes of the file that the fabric lacks.
    pub strangers: usize,
}

pub(crate) fn is_row(line: &Line) -> bool {
    row(line.text).is_ok() || packed_row(line.text).is_ok()
}

pub(crate) fn read(fabric: &Fabric, lines: &mut Lines) -> Result<Read> {
    let (guids, owners) = (GuidIndex::new(fabric), fabric.lid_owners());
    let mut rows = Rows { fabric, distinct: Vec::new(), known: FxHashMap::default(), by_node: Vec::new() };
    rows.by_node.resize(fabric.nodes().count(), Vec::new());
    let mut strangers = rustc_hash::FxHashSet::default();
    let mut node = None;
    while let Some(line) = lines.next()? {
        let kind = alt((word("Switch"), word("Channel Adapter"), word("Router")));
        if let Ok((_, (input, output, map))) = row(line.text) {
            rows.set(node, input, output, map);
        } else if let Ok((_, (guid, input, output, map))) = packed_row(line.text) {
            let named = guids.named(guid);
            let on_port = |node: &&Node| matches!(node, Node::Endpoint(e) if fabric[*e].port.0 == output);
            rows.set(named.iter().find(on_port).or(named.first()).copied(), input, output, map);
            strangers.extend(named.is_empty().then_some(guid));
        } else if let Ok((_, guid)) = preceded(kind, hex.map(Guid)).parse(line.text) {
            node = fabric.by_port_guid(guid).or(guids.named(guid).first().copied());
            strangers.extend(node.is_none().then_some(guid));
        } else if let Ok((_, lid)) = preceded(word("# SL2VL table: Lid"), decimal::<usize>).parse(line.text) {
            node = owners.get(lid).copied().flatten();
        } else if line.text[0].is_ascii_digit() || line.starts_with("ports:") {
            return Err(line.malformed("two ports and sixteen VLs from 0 to 15"));
        }
    }
    if rows.distinct.is_empty() {
        return Err(Error::in_file(lines.path(), "it holds no SL2VL row for any node of the fabric"));
    }
    Ok(rows.finish(strangers.len()))
}

struct Rows<'a> {
    fabric: &'a Fabric,
    distinct: Vec<VlMap>,
    known: FxHashMap<VlMap, u32>,
    /// By node, then input and output port: one more than an index into `distinct`, or 0.
    by_node: Vec<Vec<u32>>,
}

impl Rows<'_> {
    /// The size of a node's table, and the place of a row in it.
    fn place(&self, node: Node, input: u8, output: u8) -> Option<(usize, usize)> {
        let Node::Switch(switch) = node else { return Some((1, 0)) };
        let width = usize::from(self.fabric[switch].ports) + 1;
        let (input, output) = (usize::from(input), usize::from(output));
        (input < width && output < width).then_some((width * width, input * width + output))
    }

    fn set(&mut self, node: Option<Node>, input: u8, output: u8, map: VlMap) {
        let Some(node) = node else { return };
        let Some((size, place)) = self.place(node, input, output) else { return };
        let number = *self.known.entry(map).or_insert_with(|| {
            self.distinct.push(map);
            self.distinct.len() as u32
        });
        let table = &mut self.by_node[self.fabric.node_index(node)];
        table.resize(size, 0);
        table[place] = number;
    }

    fn get(&self, node: Node, input: Port, output: Port) -> Option<VlMap> {
        let number =
            self.by_node[self.fabric.node_index(node)].get(self.place(node, input.0, output.0)?.1)?;
        Some(self.distinct[number.checked_sub(1)? as usize])
    }

    fn finish(self, strangers: usize) -> Read {
        let fabric = self.fabric;
        let lacks_row = |&switch: &SwitchId| {
            let ports = fabric.cables_of(switch).map(|(port, _)| port);
            iproduct!(ports.clone(), ports)
                .any(|(a, b)| a != b && self.get(Node::Switch(switch), a, b).is_none())
        };
        let incomplete = fabric.switch_ids().filter(lacks_row).collect_vec();
        let endpoints =
            fabric.endpoint_ids().map(|e| self.get(Node::Endpoint(e), Port(0), Port(0))).collect_vec();
        let sl2vl = match self.distinct[..] {
            [only] if incomplete.is_empty() => Sl2Vl::Uniform(only),
            _ => {
                let table = |switch: SwitchId| {
                    let row =
                        |input, output| self.get(Node::Switch(switch), input, output).unwrap_or_default();
                    SwitchSl2Vl::from_fn(fabric[switch].ports, row)
                };
                let endpoints = endpoints.iter().map(|row| row.unwrap_or_default()).collect();
                Sl2Vl::PerPort { switches: fabric.switch_ids().map(table).collect(), endpoints }
            }
        };
        let endpoints_without_row = endpoints.iter().filter(|row| row.is_none()).count();
        Read { sl2vl, incomplete, endpoints_without_row, strangers }
    }
}

/// `1 2 : 0 1 …` of OpenSM, or `ports: in 1, out 2: | 0| 1|…` of smpquery.
fn row(input: &[u8]) -> Parsed<'_, (u8, u8, VlMap)> {
    let vl = || decimal.map_opt(|vl: u8| (vl <= Vl::DROP.0).then_some(vl));
    let dumped = (decimal, terminated(decimal, word(":")), count(vl(), Sl::COUNT));
    let queried = (
        preceded(word("ports: in"), decimal),
        terminated(preceded(word(", out"), decimal), (word(":"), word("|"))),
        count(terminated(vl(), word("|")), Sl::COUNT),
    );
    let (rest, (from, to, vls)) = all_consuming(dumped.or(queried)).parse(input)?;
    Ok((rest, (from, to, VlMap::from_fn(|sl| Vl(vls[usize::from(sl.0)])))))
}

/// `0xGUID 1 2 0x01 0x23 …` of ibdiagnet, where the even SL is the high half of each byte.
fn packed_row(input: &[u8]) -> Parsed<'_, (Guid, u8, u8, VlMap)> {
    let pairs = count(preceded(word("0x"), hex::<u8>), Sl::COUNT / 2);
    let (rest, (guid, from, to, pairs)) =
        (preceded(word("0x"), hex), decimal, decimal, pairs).parse(input)?;
    let map = VlMap::from_fn(|sl| Vl(pairs[usize::from(sl.0 / 2)] >> (4 - 4 * (sl.0 % 2))));
    Ok((rest, (Guid(guid), from, to, map)))
}
