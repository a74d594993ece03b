//! Lists a fabric's cables, and builds a fabric from a list of them.

use crate::error::Error;
use crate::fabric::{
    Builder, Endpoint, EndpointKind, Fabric, Guid, Lid, LinkRate, Node, Peer, Port, Position, Switch,
    SwitchId,
};

/// One cable, seen from one of its ends. Each end is a port GUID and a port number on that node.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Cable {
    /// The end from which it is seen.
    pub near: (Guid, Port),
    /// The other end.
    pub far: (Guid, Port),
    /// Its data rate in Gb/s, if the dump gives one.
    pub gbps: Option<f64>,
}

impl Fabric {
    /// The highest port number of a switch; `None` for any other GUID.
    pub fn port_count(&self, switch: Guid) -> Option<u8> {
        let Node::Switch(switch) = self.by_port_guid(switch)? else { return None };
        Some(self[switch].ports)
    }

    /// The cables of a switch in the order of its ports, or the one cable of an adapter port.
    pub fn cables_at(&self, node: Guid) -> Vec<Cable> {
        match self.by_port_guid(node) {
            Some(Node::Switch(switch)) => self
                .cables_of(switch)
                .filter_map(|(port, _)| self.cable_from(Position { switch, port }))
                .collect(),
            Some(Node::Endpoint(endpoint)) => {
                let reversed = |cable: Cable| Cable { near: cable.far, far: cable.near, ..cable };
                self.cable_from(self[endpoint].position).map(reversed).into_iter().collect()
            }
            None => Vec::new(),
        }
    }

    /// Every cable once, seen from a switch.
    pub fn cables(&self) -> impl Iterator<Item = Cable> {
        let all = self.switch_guids().flat_map(|switch| self.cables_at(switch));
        all.filter(|cable| cable.near < cable.far || self.port_count(cable.far.0).is_none())
    }

    pub(crate) fn cable_from(&self, at: Position) -> Option<Cable> {
        let cable = self.cable(at)?;
        let far = match cable.peer {
            Peer::Switch(far) => (self[far.switch].port_guid, far.port),
            Peer::Endpoint(endpoint) => (self[endpoint].port_guid, self[endpoint].port),
        };
        Some(Cable {
            near: (self[at.switch].port_guid, at.port),
            far,
            gbps: cable.rate.map(|rate| rate.gbps().0),
        })
    }
}

/// Builds a [`Fabric`] in memory. Nodes get their GUIDs in the order in which they are added.
///
/// ```
/// use lanewright::{FabricBuilder, Plan, Port, Preset};
///
/// let mut builder = FabricBuilder::new();
/// let [left, right] = ["left", "right"].map(|name| builder.switch(name, 8));
/// builder.cable((left, Port::new(8)), (right, Port::new(8)));
/// builder.host("a", (left, Port::new(1)));
/// builder.host("b", (right, Port::new(1)));
/// let plan = Plan::new(builder.build()?, &Preset::default())?;
/// assert_eq!(plan.load().max_load(), 1);
/// # Ok::<(), lanewright::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct FabricBuilder {
    parts: Builder,
    rate: Option<LinkRate>,
}

const FIRST_SWITCH: u64 = 0x20_0000;
const FIRST_HOST: u64 = 0x10_0000;

impl FabricBuilder {
    /// A fabric with nothing in it yet.
    pub fn new() -> FabricBuilder {
        FabricBuilder::default()
    }

    /// Sets the rate of the cables that are added from now on, such as `4xHDR`.
    pub fn set_rate(&mut self, rate: &str) -> Result<(), Error> {
        self.rate =
            Some(rate.parse::<LinkRate>().map_err(|why| Error::InvalidFabric { reason: why.to_string() })?);
        Ok(())
    }

    /// Adds a switch whose ports are numbered from 1 to `ports`.
    pub fn switch(&mut self, description: &str, ports: u8) -> Guid {
        let guid = Guid(FIRST_SWITCH + self.parts.switches.len() as u64);
        self.parts.add_switch(Switch {
            guid,
            port_guid: guid,
            name: description.into(),
            lid: Lid::NONE,
            ports,
        });
        guid
    }

    /// Adds an adapter with one port, cabled to a port of a switch, and returns its port GUID.
    pub fn host(&mut self, description: &str, at: (Guid, Port)) -> Guid {
        let node_guid = Guid(FIRST_HOST + 2 * self.parts.endpoints.len() as u64);
        let host = Endpoint {
            kind: EndpointKind::of_adapter(description),
            node_guid,
            port_guid: Guid(node_guid.0 + 1),
            port: Port(1),
            name: description.into(),
            lid: Lid::NONE,
            position: position(at),
        };
        self.parts.endpoints.push((host, self.rate));
        Guid(node_guid.0 + 1)
    }

    /// Adds a cable between the ports of two switches.
    pub fn cable(&mut self, one: (Guid, Port), other: (Guid, Port)) {
        self.parts.cables.push((position(one), position(other), self.rate));
    }

    /// Checks that every port exists and has at most one cable, and hands out LIDs.
    pub fn build(self) -> Result<Fabric, Error> {
        let mut fabric =
            self.parts.build().map_err(|fault| Error::InvalidFabric { reason: fault.to_string() })?;
        fabric.assign_lids(0, &[])?;
        Ok(fabric)
    }
}

/// A GUID that is no switch's gives an id that `Builder::build` refuses.
fn position((switch, port): (Guid, Port)) -> Position {
    let index = u32::try_from(switch.0.wrapping_sub(FIRST_SWITCH)).unwrap_or(u32::MAX);
    Position { switch: SwitchId(index), port }
}
