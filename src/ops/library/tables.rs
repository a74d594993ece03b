//! Tables that a program fills in, and engines that do so.

use rustc_hash::FxHashMap;

use crate::error::Error;
use crate::fabric::{Fabric, Guid, Lid, Node, Port, SwitchId};
use crate::routing::{Arbitration, Lft, RoutedFabric, Routing, Sl2Vl, SwitchSl2Vl, Vl, VlMap};

/// A routing algorithm of your own, for [`Plan::with_engine`](crate::Plan::with_engine).
///
/// Nothing that it returns is trusted: its tables go through the same proof as any others.
pub trait Engine {
    /// Its name in reports and in the bundle.
    fn name(&self) -> &str;

    /// Gives every switch an entry for every LID of `tables.fabric()`, those of switches included.
    fn route(&self, tables: &mut Tables) -> Result<(), Box<dyn std::error::Error>>;
}

/// Forwarding tables and SL2VL maps in memory, for one fabric.
///
/// At first each switch knows only its own LID and those of its adapters, and all traffic is on VL 0.
#[derive(Clone, Debug)]
pub struct Tables {
    fabric: Fabric,
    lft: Lft,
    /// By switch, input port and output port.
    vls: FxHashMap<(SwitchId, Port, Port), Vl>,
}

impl Tables {
    /// Ports without a valid LID of their own get one.
    pub fn new(mut fabric: Fabric) -> Result<Tables, Error> {
        fabric.assign_lids(fabric.lmc(), &[])?;
        let mut lft = Lft::new(fabric.switch_count(), fabric.top_lid())?;
        for node in fabric.nodes() {
            let at = fabric.position(node);
            fabric.lids(node).for_each(|lid| lft.set(at.switch, lid, at.port));
        }
        Ok(Tables { fabric, lft, vls: FxHashMap::default() })
    }

    /// The fabric, with the LIDs that the tables are for.
    pub fn fabric(&self) -> &Fabric {
        &self.fabric
    }

    /// The LIDs whose routes end at a switch: those of its adapters, and its own.
    pub fn lids_at(&self, switch: Guid) -> Vec<Lid> {
        let nodes = self.switch(switch, &[]).into_iter().flat_map(|switch| self.fabric.nodes_of(switch));
        nodes.flat_map(|node| self.fabric.lids(node)).collect()
    }

    /// Has a switch send the packets for `destination` out by `port`.
    pub fn set_port(&mut self, switch: Guid, destination: Lid, port: Port) -> Result<(), Error> {
        Error::check_range("the LID", destination.0, 1..=self.lft.top().0)?;
        self.lft.set(self.switch(switch, &[port])?, destination, port);
        Ok(())
    }

    /// Puts the packets of every SL that cross a switch from `input` to `output` on this VL. Port 0
    /// is the switch itself. Such tables need the plugin.
    pub fn set_vl(&mut self, switch: Guid, input: Port, output: Port, vl: u8) -> Result<(), Error> {
        Error::check_range("the VL", vl, 0..=7)?;
        self.vls.insert((self.switch(switch, &[input, output])?, input, output), Vl(vl));
        Ok(())
    }

    fn switch(&self, guid: Guid, ports: &[Port]) -> Result<SwitchId, Error> {
        let Some(Node::Switch(switch)) = self.fabric.by_port_guid(guid) else {
            return Err(Error::Unmatched { message: format!("no switch has the GUID {guid}") });
        };
        ports
            .iter()
            .try_for_each(|port| Error::check_range("the port", port.0, 0..=self.fabric[switch].ports))?;
        Ok(switch)
    }

    pub(crate) fn into_routed(self) -> RoutedFabric {
        let Tables { fabric, lft, vls } = self;
        let mut routing = Routing::new(&fabric, lft);
        if let Some(highest) = vls.values().map(|vl| vl.0).max().filter(|&highest| highest > 0) {
            let table = |switch: SwitchId| {
                SwitchSl2Vl::from_fn(fabric[switch].ports, |input, output| {
                    vls.get(&(switch, input, output)).map_or(VlMap::ZERO, |&vl| VlMap::from_fn(|_| vl))
                })
            };
            let endpoints = vec![VlMap::ZERO; fabric.endpoints().len()];
            routing.sl2vl = Sl2Vl::PerPort { switches: fabric.switch_ids().map(table).collect(), endpoints };
            (routing.lanes.width, routing.arbitration) = (highest + 1, Arbitration::even(highest + 1));
        }
        RoutedFabric { fabric, routing }
    }
}
