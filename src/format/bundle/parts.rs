//! The stored form of everything but the forwarding tables.
//!
//! postcard stores no field names, so the types here are frozen: new data goes into a new section,
//! or into `Settings`, which is JSON.

use std::io;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::sections::{Reader, Tag, Writer};
use super::{Fault, damaged};
use crate::fabric::{
    Builder, Endpoint, EndpointId, EndpointKind, Fabric, Guid, Lid, LinkRate, Peer, Port, Position, Switch,
    SwitchId,
};
use crate::routing::{
    Arbitration, Lanes, Lft, MulticastGroup, PathSl, Provenance, Restriction, Routing, Sl, Sl2Vl, Structure,
    SwitchSl2Vl, VlMap,
};

const FABRIC: Tag = *b"FABR";
const SETTINGS: Tag = *b"SETT";
const TABLES: Tag = *b"TABL";
const KINDS: [EndpointKind; 3] = [EndpointKind::Host, EndpointKind::Aggregation, EndpointKind::Router];

/// A switch's number and a port.
type At = (u32, u8);
/// An index into `StoredFabric::rates`.
type Rate = Option<u8>;

#[derive(Serialize, Deserialize)]
struct StoredFabric {
    lmc: u8,
    rates: Vec<LinkRate>,
    /// Node GUID, port GUID, name, LID, ports.
    switches: Vec<(u64, u64, String, u16, u8)>,
    endpoints: Vec<StoredEndpoint>,
    cables: Vec<(At, At, Rate)>,
}

/// Kind, node GUID, port GUID, port, name, LID, position, rate.
type StoredEndpoint = (u8, u64, u64, u8, String, u16, At, Rate);

#[derive(Serialize, Deserialize)]
struct Settings {
    engine: String,
    preset: String,
    lanes: Lanes,
    arbitration: Arbitration,
    restriction: Restriction,
}

#[derive(Serialize, Deserialize)]
struct Tables {
    sl2vl: StoredSl2Vl,
    path_sl: Option<StoredPathSl>,
    /// MLID, SL, ports.
    multicast: Vec<(u16, Option<Sl>, Vec<At>)>,
    host_order: Vec<u32>,
    groups: Vec<u32>,
    levels: Vec<u8>,
    ranks: Vec<u32>,
    absent: Vec<(u64, u16)>,
}

#[derive(Serialize, Deserialize)]
enum StoredSl2Vl {
    Uniform(u64),
    PerPort(Vec<StoredSwitchSl2Vl>, Vec<u64>),
}

/// The fields of `SwitchSl2Vl` and of `PathSl`, in their order.
type StoredSwitchSl2Vl = (Vec<u8>, Vec<u8>, u16, Vec<u64>);
type StoredPathSl = (Vec<u16>, Vec<u16>, u32, Vec<Sl>);

/// A routing that still lacks its forwarding tables.
pub(super) struct Parts(Settings, Tables);

pub(super) fn write(fabric: &Fabric, routing: &Routing, sections: &mut Writer) -> io::Result<()> {
    // Spelled out, so that a new field cannot be forgotten here.
    let Routing {
        lft: _,
        sl2vl,
        path_sl,
        arbitration,
        lanes,
        multicast,
        structure: Structure { host_order, groups, levels, ranks, restriction },
        provenance: Provenance { absent, engine, preset, derivation: _ },
    } = routing;
    let settings = Settings {
        engine: engine.clone(),
        preset: preset.clone(),
        lanes: lanes.clone(),
        arbitration: arbitration.clone(),
        restriction: restriction.clone(),
    };
    let tables = Tables {
        sl2vl: store_sl2vl(sl2vl),
        path_sl: path_sl
            .clone()
            .map(|t| (t.source_class, t.destination_class, t.source_classes as u32, t.sls)),
        multicast: multicast.iter().map(|g| (g.mlid.0, g.sl, g.ports.iter().map(at).collect())).collect(),
        host_order: host_order.iter().map(|host| host.0).collect(),
        groups: groups.clone(),
        levels: levels.clone(),
        ranks: ranks.clone(),
        absent: absent.iter().map(|(guid, lid)| (guid.0, lid.0)).collect(),
    };
    sections.value(FABRIC, &store_fabric(fabric))?;
    sections.value(SETTINGS, &serde_json::to_string(&settings)?)?;
    sections.value(TABLES, &tables)
}

pub(super) fn read(sections: &mut Reader) -> Result<(Fabric, Parts), Fault> {
    let fabric = restore_fabric(sections.value(FABRIC)?)?;
    let settings = serde_json::from_str(&sections.value::<String>(SETTINGS)?).map_err(damaged)?;
    Ok((fabric, Parts(settings, sections.value(TABLES)?)))
}

impl Parts {
    pub fn with(self, lft: Lft) -> Routing {
        let Parts(Settings { engine, preset, lanes, arbitration, restriction }, tables) = self;
        let group = |(mlid, sl, ports): (_, _, Vec<At>)| MulticastGroup {
            mlid: Lid(mlid),
            sl,
            ports: ports.into_iter().map(position).collect(),
        };
        Routing {
            lft,
            sl2vl: restore_sl2vl(tables.sl2vl),
            path_sl: tables.path_sl.map(|(source_class, destination_class, classes, sls)| PathSl {
                source_class,
                destination_class,
                source_classes: classes as usize,
                sls,
            }),
            arbitration,
            lanes,
            multicast: tables.multicast.into_iter().map(group).collect(),
            structure: Structure {
                host_order: tables.host_order.into_iter().map(EndpointId).collect(),
                groups: tables.groups,
                levels: tables.levels,
                ranks: tables.ranks,
                restriction,
            },
            provenance: Provenance {
                absent: tables.absent.into_iter().map(|(guid, lid)| (Guid(guid), Lid(lid))).collect(),
                engine,
                preset,
                derivation: None,
            },
        }
    }
}

fn at(position: &Position) -> At {
    (position.switch.0, position.port.0)
}

fn position((switch, port): At) -> Position {
    Position { switch: SwitchId(switch), port: Port(port) }
}

fn store_fabric(fabric: &Fabric) -> StoredFabric {
    let mut rates = Vec::new();
    let mut rate_at = |at: Position| {
        let rate = fabric.cable(at)?.rate?;
        if !rates.contains(&rate) {
            rates.push(rate);
        }
        rates.iter().position(|&known| known == rate).map(|index| index as u8)
    };
    let switches = fabric.switches().iter().map(|Switch { guid, port_guid, name, lid, ports }| {
        (guid.0, port_guid.0, name.clone(), lid.0, *ports)
    });
    let endpoints = fabric.endpoints().iter().map(|endpoint| {
        let Endpoint { kind, node_guid, port_guid, port, name, lid, position } = endpoint;
        let kind = KINDS.iter().take_while(|&known| known != kind).count() as u8;
        (kind, node_guid.0, port_guid.0, port.0, name.clone(), lid.0, at(position), rate_at(*position))
    });
    let endpoints = endpoints.collect();
    let mut cables = Vec::new();
    for switch in fabric.switch_ids() {
        for (port, cable) in fabric.cables_of(switch) {
            let near = Position { switch, port };
            match cable.peer {
                Peer::Switch(far) if near < far => cables.push((at(&near), at(&far), rate_at(near))),
                _ => {}
            }
        }
    }
    StoredFabric { lmc: fabric.lmc(), rates, switches: switches.collect(), endpoints, cables }
}

fn restore_fabric(stored: StoredFabric) -> Result<Fabric, Fault> {
    // Tables are indexed by place, and building would renumber nodes that are out of order.
    if !stored.switches.iter().map(|s| s.1).is_sorted() || !stored.endpoints.iter().map(|e| e.2).is_sorted() {
        return Err(damaged("its nodes are out of order"));
    }
    let rate = |rate: Rate| stored.rates.get(usize::from(rate?)).copied();
    let switches = stored.switches.into_iter().map(|(guid, port_guid, name, lid, ports)| Switch {
        guid: Guid(guid),
        port_guid: Guid(port_guid),
        name,
        lid: Lid(lid),
        ports,
    });
    let endpoint = |(kind, node_guid, port_guid, port, name, lid, at, cable): StoredEndpoint| {
        let kind = *KINDS.get(usize::from(kind)).ok_or_else(|| damaged("an endpoint is of no known kind"))?;
        let (node_guid, port_guid, port, lid) = (Guid(node_guid), Guid(port_guid), Port(port), Lid(lid));
        let endpoint = Endpoint { kind, node_guid, port_guid, port, name, lid, position: position(at) };
        Ok::<_, Fault>((endpoint, rate(cable)))
    };
    let builder = Builder {
        switches: switches.collect(),
        endpoints: stored.endpoints.into_iter().map(endpoint).try_collect()?,
        cables: stored
            .cables
            .into_iter()
            .map(|(a, b, cable)| (position(a), position(b), rate(cable)))
            .collect(),
        lmc: stored.lmc,
        ..Builder::default()
    };
    builder.build().map_err(damaged)
}

fn store_sl2vl(sl2vl: &Sl2Vl) -> StoredSl2Vl {
    let raw = |rows: &[VlMap]| rows.iter().map(|row| row.0).collect();
    let switch = |SwitchSl2Vl { input_class, output_class, output_classes, rows }: &SwitchSl2Vl| {
        (input_class.clone(), output_class.clone(), *output_classes as u16, raw(rows))
    };
    match sl2vl {
        Sl2Vl::Uniform(row) => StoredSl2Vl::Uniform(row.0),
        Sl2Vl::PerPort { switches, endpoints } => {
            StoredSl2Vl::PerPort(switches.iter().map(switch).collect(), raw(endpoints))
        }
    }
}

fn restore_sl2vl(stored: StoredSl2Vl) -> Sl2Vl {
    let maps = |rows: Vec<u64>| rows.into_iter().map(VlMap).collect();
    let switch = |(input_class, output_class, classes, rows): StoredSwitchSl2Vl| SwitchSl2Vl {
        input_class,
        output_class,
        output_classes: classes.into(),
        rows: maps(rows),
    };
    match stored {
        StoredSl2Vl::Uniform(row) => Sl2Vl::Uniform(VlMap(row)),
        StoredSl2Vl::PerPort(switches, endpoints) => Sl2Vl::PerPort {
            switches: switches.into_iter().map(switch).collect(),
            endpoints: maps(endpoints),
        },
    }
}
