//! Writes a fabric for other programs.

mod slurm;

use std::io::{self, Write};

use serde::Serialize;

use super::summary::SCHEMA;
use crate::error::{Error, Result};
use crate::fabric::{EndpointKind, Fabric, Guid, Lid, LinkRate, Links, Node, Peer, Port};
use crate::format::simulation::{Cell, write_csv};
use crate::format::slurm::Entry;
use crate::format::{self, dot};
use crate::topology::{self, Hints, Shape, ShapeView};

/// By switch, its level and its group; each is empty where the shape has none.
struct Tiers {
    levels: Vec<u8>,
    groups: Vec<u32>,
}

impl Tiers {
    fn of(fabric: &Fabric, links: &Links) -> Tiers {
        Tiers::from(topology::recognise(fabric, links, &Hints::default()))
    }
}

impl From<Shape> for Tiers {
    fn from(shape: Shape) -> Tiers {
        let (levels, groups) = match shape {
            Shape::FatTree(tree) => (tree.levels, Vec::new()),
            Shape::Dragonfly(dragonfly) => (Vec::new(), dragonfly.groups),
            Shape::DragonflyPlus(plus) => (plus.levels, plus.groups),
            // The lines of the first dimension stand for the grid, which Slurm's tree cannot hold.
            Shape::Kns(kns) => {
                let line = |place: &topology::Place| match place {
                    topology::Place::Router { coordinates } => kns.line(0, coordinates) as u32,
                    topology::Place::Indirect { line, .. } => *line as u32,
                };
                (Vec::new(), kns.places.iter().map(line).collect())
            }
            Shape::Hyperx(_) | Shape::Irregular => Default::default(),
        };
        Tiers { levels, groups }
    }
}

/// The switches and servers of each separate fabric among `planes`, as a scheduler needs them.
pub(crate) fn hierarchy(
    planes: &[Fabric],
    adapters: Option<&str>,
    notes: &mut Vec<String>,
) -> Result<Vec<Vec<Entry>>> {
    if planes.iter().any(Fabric::has_timeouts) {
        notes.push("some nodes did not answer in the dump, so servers behind them are left out; take it again before you install this".into());
    }
    let fabrics: Vec<Vec<Entry>> = slurm::entries(planes, adapters, notes);
    match (fabrics.is_empty(), adapters) {
        (false, _) => Ok(fabrics),
        (true, Some(pattern)) => Err(Error::Refused(format!("no server has an adapter called {pattern:?}"))),
        (true, None) => Err(Error::Refused(
            "no adapter's description holds a host name; name them with --node-name-map".into(),
        )),
    }
}

pub(crate) fn dot(fabric: &Fabric, out: &mut dyn Write) -> io::Result<()> {
    let Tiers { levels, groups } = Tiers::of(fabric, &Links::new(fabric));
    dot::write(fabric, &levels, &groups, out)
}

/// One row for each cable.
pub(crate) fn csv(fabric: &Fabric, out: &mut dyn Write) -> io::Result<()> {
    let header = ["from", "from_guid", "from_port", "to", "to_guid", "to_port", "rate"].map(String::from);
    let rows = cables(fabric).map(|Cable { from, to, rate }| {
        let end = |end: End| {
            let name = Cell::Text(format::one_line(end.name));
            [name, Cell::Text(end.guid.to_string()), Cell::Text(end.port.to_string())]
        };
        let rate = rate.map_or(Cell::Empty, |rate| Cell::Text(rate.to_string()));
        end(from).into_iter().chain(end(to)).chain([rate]).collect()
    });
    out.write_all(&write_csv(&header, rows))
}

#[derive(Serialize)]
struct Document<'a> {
    schema: u32,
    topology: ShapeView,
    lmc: u8,
    switches: Vec<Switch<'a>>,
    endpoints: Vec<Endpoint<'a>>,
    cables: Vec<Cable<'a>>,
}

#[derive(Serialize)]
struct Switch<'a> {
    name: &'a str,
    guid: Guid,
    node_guid: Guid,
    lid: Lid,
    ports: u8,
    level: Option<u8>,
    group: Option<u32>,
}

#[derive(Serialize)]
struct Endpoint<'a> {
    name: &'a str,
    kind: &'static str,
    guid: Guid,
    node_guid: Guid,
    port: Port,
    lid: Lid,
}

#[derive(Serialize)]
struct Cable<'a> {
    from: End<'a>,
    to: End<'a>,
    rate: Option<LinkRate>,
}

#[derive(Serialize)]
struct End<'a> {
    name: &'a str,
    guid: Guid,
    port: Port,
}

pub(crate) fn json(fabric: &Fabric, out: &mut dyn Write) -> io::Result<()> {
    let links = Links::new(fabric);
    let shape = topology::recognise(fabric, &links, &Hints::default());
    let (topology, Tiers { levels, groups }) = (shape.view(fabric, &links), shape.into());
    let switches = fabric.switches().iter().enumerate().map(|(index, switch)| Switch {
        name: &switch.name,
        guid: switch.port_guid,
        node_guid: switch.guid,
        lid: switch.lid,
        ports: switch.ports,
        level: levels.get(index).copied(),
        group: groups.get(index).copied(),
    });
    let endpoints = fabric.endpoints().iter().map(|endpoint| Endpoint {
        name: &endpoint.name,
        kind: match endpoint.kind {
            EndpointKind::Host => "host",
            EndpointKind::Aggregation => "aggregation-node",
            EndpointKind::Router => "router",
        },
        guid: endpoint.port_guid,
        node_guid: endpoint.node_guid,
        port: endpoint.port,
        lid: endpoint.lid,
    });
    let (switches, endpoints, cables) = (switches.collect(), endpoints.collect(), cables(fabric).collect());
    let document = Document { schema: SCHEMA, topology, lmc: fabric.lmc(), switches, endpoints, cables };
    serde_json::to_writer_pretty(&mut *out, &document)?;
    writeln!(out)
}

fn cables(fabric: &Fabric) -> impl Iterator<Item = Cable<'_>> {
    let end = |node, port| End { name: fabric.name(node), guid: fabric.port_guid(node), port };
    fabric.switch_ids().flat_map(move |switch| {
        fabric.cables_of(switch).filter_map(move |(port, cable)| {
            let to = match cable.peer {
                Peer::Switch(far) if (far.switch, far.port) < (switch, port) => return None,
                Peer::Switch(far) => end(Node::Switch(far.switch), far.port),
                Peer::Endpoint(endpoint) => end(Node::Endpoint(endpoint), fabric[endpoint].port),
            };
            Some(Cable { from: end(Node::Switch(switch), port), to, rate: cable.rate })
        })
    })
}
