//! The fabric as a sweep of the subnet manager found it.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::fabric::{
    Builder, Endpoint, EndpointKind, Fabric, Guid, Lid, LinkRate, Peer, Port, Position, Speed, Switch,
};
use crate::routing::{Routing, Sl};

/// NodeInfo's node types, but for the channel adapter.
pub(super) const SWITCH: u8 = 2;
const ROUTER: u8 = 3;

/// Port 0 of a switch, or a cabled port of any node. Codes are those of PortInfo and NodeInfo.
#[repr(C)]
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct DiscoveredPort {
    pub node_guid: u64,
    pub port_guid: u64,
    /// The node GUID at the far end of the cable.
    pub peer_guid: u64,
    /// Ends at the first zero, if there is one.
    pub description: [u8; 64],
    pub lid: u16,
    pub lmc: u8,
    pub node_type: u8,
    /// The node's highest port number.
    pub node_ports: u8,
    pub number: u8,
    pub peer_number: u8,
    pub width: u8,
    pub speed: u8,
    pub extended_speed: u8,
    /// OperationalVLs, as it is and as this sweep will set it.
    pub vls_now: u8,
    pub vls_next: u8,
    pub is_fdr10: bool,
    pub is_active: bool,
    /// False once the manager has given the cable up for its errors.
    pub is_healthy: bool,
}

impl DiscoveredPort {
    fn name(&self) -> String {
        String::from_utf8_lossy(self.description.split(|&byte| byte == 0).next().unwrap_or_default()).into()
    }

    fn label(&self) -> String {
        format!("{} ({}) port {}", self.name(), Guid(self.node_guid), self.number)
    }

    fn rate(&self) -> Option<LinkRate> {
        let (_, width) =
            [(1, 1), (2, 4), (4, 8), (8, 12), (16, 2)].into_iter().find(|w| w.0 == self.width)?;
        let speed = match (self.extended_speed, self.speed) {
            (1, _) => Speed::Fdr,
            (2, _) => Speed::Edr,
            (4, _) => Speed::Hdr,
            (8, _) => Speed::Ndr,
            _ if self.is_fdr10 => Speed::Fdr10,
            (0, 1) => Speed::Sdr,
            (0, 2) => Speed::Ddr,
            (0, 4) => Speed::Qdr,
            _ => return None,
        };
        Some(LinkRate { width, speed })
    }

    /// OpenSM masks SL2VL with the VLs that a port has now, and raises them only afterwards.
    fn is_waiting_for(&self, vls: u8) -> bool {
        vl_count(self.vls_now) < vl_count(self.vls_next).min(vls)
    }
}

/// Codes 1 to 5 stand for 1, 2, 4, 8 and 15 VLs.
fn vl_count(code: u8) -> u8 {
    (1u8 << (code.clamp(1, 5) - 1)).min(15)
}

pub(super) struct Discovery {
    pub fabric: Fabric,
    /// What was left out, and why.
    pub notes: Vec<String>,
    pub is_waiting_for_vls: bool,
    /// By switch GUID and port: the VLs that packets will find there.
    vls: FxHashMap<(Guid, Port), u8>,
}

pub(super) struct Shortage {
    pub at: Position,
    pub has: u8,
    pub needs: u8,
    pub to_adapter: bool,
}

impl Discovery {
    /// `vls` is how many the routing is expected to use.
    pub fn new(ports: &[DiscoveredPort], vls: u8) -> Result<Discovery, String> {
        let (mut builder, mut notes) = (Builder::default(), Vec::new());
        let mut switches = FxHashMap::default();
        for port in ports.iter().filter(|port| port.node_type == SWITCH && port.number == 0) {
            let (guid, port_guid, lid) = (Guid(port.node_guid), Guid(port.port_guid), Lid(port.lid));
            if !lid.is_unicast() {
                return Err(format!("{} has no LID", port.label()));
            }
            let switch = Switch { guid, port_guid, name: port.name(), lid, ports: port.node_ports };
            switches.insert(port.node_guid, builder.add_switch(switch));
        }
        let position = |guid, number| Some(Position { switch: *switches.get(&guid)?, port: Port(number) });
        let cabled = ports.iter().filter(|port| port.number > 0);
        let by_place: FxHashMap<_, _> = cabled.clone().map(|p| ((p.node_guid, p.number), p)).collect();
        // On a fabric that is only coming up, no traffic can meet the VLs of the moment.
        let is_running = cabled.clone().any(|port| port.is_active);
        for port in cabled.clone() {
            let Some(far) = position(port.peer_guid, port.peer_number) else { continue };
            let Some(peer) = by_place.get(&(port.peer_guid, port.peer_number)) else { continue };
            let mut leave_out = |why: &str| notes.push(format!("left out {}: {why}", port.label()));
            match position(port.node_guid, port.number) {
                None if !Lid(port.lid).is_unicast() => leave_out("it has no LID"),
                None => {
                    builder.lmc = builder.lmc.max(port.lmc);
                    builder.endpoints.push((endpoint(port, far), peer.rate()));
                }
                Some(near) if near > far => {}
                Some(_) if !port.is_healthy || !peer.is_healthy => leave_out("OpenSM holds it unhealthy"),
                Some(_) if is_running && (port.is_waiting_for(vls) || peer.is_waiting_for(vls)) => {
                    leave_out("it gets its VLs only at the end of this sweep");
                }
                Some(near) => builder.cables.push((near, far, port.rate())),
            }
        }
        let usable = |port: &DiscoveredPort| {
            let feeds_switch = switches.contains_key(&port.peer_guid);
            vl_count(if is_running && feeds_switch { port.vls_now.min(port.vls_next) } else { port.vls_next })
        };
        Ok(Discovery {
            fabric: builder.build().map_err(|fault| fault.to_string())?,
            notes,
            is_waiting_for_vls: cabled.clone().any(|port| port.is_waiting_for(vls)),
            vls: cabled.map(|port| ((Guid(port.node_guid), Port(port.number)), usable(port))).collect(),
        })
    }

    /// The switch ports to which SL2VL gives a VL that they lack.
    pub fn short_of_vls(&self, fabric: &Fabric, routing: &Routing) -> impl Iterator<Item = Shortage> {
        let most = routing.sl2vl.vls();
        let cables = fabric.switch_ids().flat_map(|s| fabric.cables_of(s).map(move |cable| (s, cable)));
        cables.filter_map(move |(switch, (port, cable))| {
            let has = self.vls.get(&(fabric[switch].guid, port)).copied().filter(|&has| has < most)?;
            let rows = fabric.cables_of(switch).map(|(input, _)| routing.sl2vl.row(switch, input, port));
            let needs = rows.dedup().flat_map(|row| Sl::all().map(move |sl| row.vl(sl).0 + 1)).max()?;
            let to_adapter = matches!(cable.peer, Peer::Endpoint(_));
            (needs > has).then_some(Shortage { at: Position { switch, port }, has, needs, to_adapter })
        })
    }
}

fn endpoint(port: &DiscoveredPort, position: Position) -> Endpoint {
    let name = port.name();
    let kind = match port.node_type {
        ROUTER => EndpointKind::Router,
        _ => EndpointKind::of_adapter(&name),
    };
    let (node_guid, port_guid) = (Guid(port.node_guid), Guid(port.port_guid));
    Endpoint { kind, node_guid, port_guid, port: Port(port.number), name, lid: Lid(port.lid), position }
}
