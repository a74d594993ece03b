//! The fabric as a sweep of the subnet manager found it.

use rustc_hash::FxHashMap;

use crate::fabric::{
    Builder, Endpoint, EndpointKind, Fabric, Guid, Lid, LinkRate, Port, Position, Speed, Switch, vls_of_code,
};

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
        vls_of_code(self.vls_now) < vls_of_code(self.vls_next).min(vls)
    }
}

pub(super) struct Discovery {
    /// It may be in pieces.
    pub fabric: Fabric,
    /// What was left out or shares VLs, and why.
    pub notes: Vec<String>,
    /// The cables between switches that were left out for good, for too few VLs.
    pub shortages: Vec<String>,
    /// Some cable was left out for its VLs, for good or for this sweep.
    pub lacks_vls: bool,
    pub is_waiting_for_vls: bool,
}

impl Discovery {
    /// The routing uses `vls`. With `needs_vls` it can deadlock on a cable between switches that has fewer.
    pub fn new(ports: &[DiscoveredPort], vls: u8, needs_vls: bool) -> Result<Discovery, String> {
        let (mut builder, mut notes, mut shortages) = (Builder::default(), Vec::new(), Vec::new());
        let mut switches = FxHashMap::default();
        for port in ports.iter().filter(|port| port.node_type == SWITCH && port.number == 0) {
            let (guid, port_guid, lid) = (Guid(port.node_guid), Guid(port.port_guid), Lid(port.lid));
            if lid.is_unicast() {
                let switch = Switch { guid, port_guid, name: port.name(), lid, ports: port.node_ports };
                switches.insert(port.node_guid, builder.add_switch(switch));
            } else {
                notes.push(format!("left out {}: it has no LID", port.label()));
            }
        }
        let position = |guid, number| Some(Position { switch: *switches.get(&guid)?, port: Port(number) });
        let cabled = ports.iter().filter(|port| port.number > 0);
        let by_place: FxHashMap<_, _> = cabled.clone().map(|p| ((p.node_guid, p.number), p)).collect();
        // On a fabric that is only coming up, no traffic can meet the VLs of the moment.
        let is_running = cabled.clone().any(|port| port.is_active);
        let mut has_waiting_cable = false;
        for port in cabled.clone() {
            let Some(far) = position(port.peer_guid, port.peer_number) else { continue };
            let Some(peer) = by_place.get(&(port.peer_guid, port.peer_number)) else { continue };
            let narrow = [port, peer].into_iter().find(|end| vls_of_code(end.vls_next) < vls);
            let narrow = narrow.map(|end| {
                format!("{} has {} VL(s) and needs {vls}", end.label(), vls_of_code(end.vls_next))
            });
            let mut leave_out = |why: &str| notes.push(format!("left out {}: {why}", port.label()));
            match position(port.node_guid, port.number) {
                None if port.node_type == SWITCH => {}
                None if !Lid(port.lid).is_unicast() => leave_out("it has no LID"),
                // No packet waits behind a link to an adapter, so merged VLs close no loop there.
                None => {
                    builder.lmc = builder.lmc.max(port.lmc);
                    builder.endpoints.push((endpoint(port, far), peer.rate()));
                }
                Some(near) if near > far => {}
                Some(near) if near == far => leave_out("it has a loopback plug"),
                Some(_) if !port.is_healthy || !peer.is_healthy => leave_out("OpenSM holds it unhealthy"),
                Some(_) if needs_vls && narrow.is_some() => shortages.extend(narrow),
                Some(_)
                    if needs_vls && is_running && (port.is_waiting_for(vls) || peer.is_waiting_for(vls)) =>
                {
                    has_waiting_cable = true;
                    leave_out("it gets its VLs only at the end of this sweep");
                }
                Some(near) => {
                    notes.extend(narrow.map(|text| text + ", so its lanes share them"));
                    builder.cables.push((near, far, port.rate()));
                }
            }
        }
        Ok(Discovery {
            fabric: builder.build().map_err(|fault| fault.to_string())?,
            notes,
            lacks_vls: has_waiting_cable || !shortages.is_empty(),
            shortages,
            is_waiting_for_vls: cabled.clone().any(|port| port.is_waiting_for(vls)),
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
