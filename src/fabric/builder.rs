//! The one way to make a `Fabric`, so that every one is consistent and in GUID order.

use itertools::Itertools;

use super::{
    Cable, Endpoint, EndpointId, Fabric, Guid, Lid, LinkRate, Observed, Peer, Port, Position, Switch,
    SwitchId,
};

/// Why the parts do not make a fabric.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Fault {
    #[error("switch {0} has no port {1}")]
    NoSuchPort(Guid, Port),
    #[error("port {1} of switch {0} has two cables")]
    PortTaken(Guid, Port),
    #[error("GUID {0} is on two ports")]
    DuplicateGuid(Guid),
    #[error("a cable leads to a switch that is not in the fabric")]
    NoSuchSwitch,
    #[error("there is no switch, so there is nothing to route")]
    NoSwitch,
    #[error("{0} switches and endpoints need a LID each, but a subnet has only 49151 unicast LIDs")]
    TooManyNodes(usize),
    #[error("LMC {0} is above the highest, 7")]
    Lmc(u8),
}

/// Collects parts in any order. Its `SwitchId`s are provisional: `build` renumbers them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Builder {
    pub switches: Vec<Switch>,
    pub endpoints: Vec<(Endpoint, Option<LinkRate>)>,
    /// Between switches, each once.
    pub cables: Vec<(Position, Position, Option<LinkRate>)>,
    pub lmc: u8,
    pub observed: Observed,
}

impl Builder {
    pub fn add_switch(&mut self, switch: Switch) -> SwitchId {
        self.switches.push(switch);
        SwitchId::new(self.switches.len() - 1)
    }

    pub fn build(self) -> Result<Fabric, Fault> {
        self.check()?;
        let mut renumbered = vec![SwitchId(0); self.switches.len()];
        let mut switches = Vec::with_capacity(self.switches.len());
        let mut first_slot = vec![0];
        let mut slots = 0;
        for (old, switch) in self.switches.into_iter().enumerate().sorted_by_key(|(_, s)| s.port_guid) {
            renumbered[old] = SwitchId::new(switches.len());
            slots += u32::from(switch.ports) + 1;
            first_slot.push(slots);
            switches.push(switch);
        }
        let moved = |at: Position| match renumbered.get(at.switch.index()) {
            Some(&switch) => Ok(Position { switch, ..at }),
            None => Err(Fault::NoSuchSwitch),
        };
        let cables = vec![None; slots as usize];
        let endpoints = Vec::with_capacity(self.endpoints.len());
        let mut fabric =
            Fabric { switches, endpoints, first_slot, cables, lmc: self.lmc, observed: self.observed };
        for (a, b, rate) in self.cables {
            let (a, b) = (moved(a)?, moved(b)?);
            fabric.plug(a, Peer::Switch(b), rate)?;
            fabric.plug(b, Peer::Switch(a), rate)?;
        }
        for (mut endpoint, rate) in self.endpoints.into_iter().sorted_by_cached_key(|(e, _)| e.port_guid) {
            endpoint.position = moved(endpoint.position)?;
            let id = EndpointId::new(fabric.endpoints.len());
            fabric.plug(endpoint.position, Peer::Endpoint(id), rate)?;
            fabric.endpoints.push(endpoint);
        }
        Ok(fabric)
    }

    fn check(&self) -> Result<(), Fault> {
        let nodes = self.switches.len() + self.endpoints.len();
        if self.switches.is_empty() {
            return Err(Fault::NoSwitch);
        }
        if nodes > Lid::MAX_UNICAST.index() {
            return Err(Fault::TooManyNodes(nodes));
        }
        if self.lmc > 7 {
            return Err(Fault::Lmc(self.lmc));
        }
        if let Some(switch) = self.switches.iter().find(|s| s.ports > Port::MAX.0) {
            return Err(Fault::NoSuchPort(switch.guid, Port(switch.ports)));
        }
        let switches = self.switches.iter().map(|s| s.port_guid);
        let guids = switches.chain(self.endpoints.iter().map(|(e, _)| e.port_guid));
        match guids.sorted_unstable().tuple_windows().find(|(a, b)| a == b) {
            Some((guid, _)) => Err(Fault::DuplicateGuid(guid)),
            None => Ok(()),
        }
    }
}

impl Fabric {
    fn plug(&mut self, at: Position, peer: Peer, rate: Option<LinkRate>) -> Result<(), Fault> {
        let Switch { guid, ports, .. } = self[at.switch];
        if !(1..=ports).contains(&at.port.0) {
            return Err(Fault::NoSuchPort(guid, at.port));
        }
        let slot = self.slot(at);
        match self.cables[slot].replace(Cable { peer, rate }) {
            Some(_) => Err(Fault::PortTaken(guid, at.port)),
            None => Ok(()),
        }
    }

    /// The fabric taken apart, with its present ids, to be changed and built again.
    pub(crate) fn to_builder(&self) -> Builder {
        let mut builder = Builder {
            switches: self.switches.clone(),
            lmc: self.lmc,
            observed: self.observed.clone(),
            ..Builder::default()
        };
        for endpoint in &self.endpoints {
            let rate = self.cable(endpoint.position).and_then(|cable| cable.rate);
            builder.endpoints.push((endpoint.clone(), rate));
        }
        for switch in self.switch_ids() {
            for (port, cable) in self.cables_of(switch) {
                let near = Position { switch, port };
                match cable.peer {
                    Peer::Switch(far) if near < far => builder.cables.push((near, far, cable.rate)),
                    _ => {}
                }
            }
        }
        builder
    }
}
