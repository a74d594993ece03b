//! Looks up single entries and routes.

use std::fmt;

use crate::fabric::{Fabric, Guid, Lid, Node, Peer, Port, Position};
use crate::routing::RoutedFabric;
use crate::routing::{Sl, Vl};

/// The tables of a [`Plan`](crate::Plan) or an [`Audit`](crate::Audit).
///
/// ```
/// use lanewright::{Fabric, Plan, Preset};
///
/// let plan = Plan::new(Fabric::generate("fat-tree-128")?, &Preset::default())?;
/// let fabric = plan.fabric();
/// let (from, to) = (fabric.find("node00000 HCA-1")?, fabric.find("node00127 HCA-1")?);
/// let route = plan.routes().trace(from, fabric.base_lid(to).unwrap()).unwrap();
/// assert!(route.arrives() && route.hops().len() == 5);
/// # Ok::<(), lanewright::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Routes<'a> {
    routed: &'a RoutedFabric,
}

/// The way of a packet from one port to one LID.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    sl: u8,
    hops: Vec<Hop>,
    arrives: bool,
}

/// A switch on a [`Route`], and how the packet leaves it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hop {
    switch: Guid,
    port: Port,
    vl: u8,
}

impl<'a> Routes<'a> {
    pub(crate) fn new(routed: &'a RoutedFabric) -> Routes<'a> {
        Routes { routed }
    }

    /// The fabric, with the LIDs that the tables use.
    pub fn fabric(&self) -> &'a Fabric {
        &self.routed.fabric
    }

    /// A switch's forwarding entry for a LID; `None` if it has none, or is no switch of the fabric.
    pub fn port(&self, switch: Guid, destination: Lid) -> Option<Port> {
        let Node::Switch(switch) = self.fabric().by_port_guid(switch)? else { return None };
        Some(self.routed.routing.lft.get(switch, destination)).filter(|&port| port != Port::NO_ROUTE)
    }

    /// Follows a packet on its path SL; `None` if the fabric has no port `source`.
    pub fn trace(&self, source: Guid, destination: Lid) -> Option<Route> {
        let RoutedFabric { fabric, routing } = self.routed;
        let source = fabric.by_port_guid(source)?;
        let sl =
            if destination <= fabric.top_lid() { routing.sl(fabric, source, destination) } else { Sl(0) };
        let mut route = Route { sl: sl.0, hops: Vec::new(), arrives: false };
        if matches!(source, Node::Endpoint(own) if routing.sl2vl.endpoint_row(own).vl(sl) == Vl::DROP) {
            return Some(route);
        }
        let holds_it = |node| destination.is_unicast() && fabric.lids(node).any(|lid| lid == destination);
        let Position { mut switch, port: mut input } = fabric.position(source);
        while route.hops.iter().all(|hop| hop.switch != fabric[switch].port_guid) {
            let port = routing.lft.get(switch, destination);
            if port.0 > fabric[switch].ports {
                break;
            }
            let vl = routing.sl2vl.row(switch, input, port).vl(sl);
            route.hops.push(Hop { switch: fabric[switch].port_guid, port, vl: vl.0 });
            match fabric.cable(Position { switch, port }).filter(|_| vl != Vl::DROP).map(|cable| cable.peer) {
                Some(Peer::Switch(far)) => {
                    (switch, input) = (far.switch, far.port);
                    continue;
                }
                Some(Peer::Endpoint(endpoint)) => route.arrives = holds_it(Node::Endpoint(endpoint)),
                None => route.arrives = port == Port::MANAGEMENT && holds_it(Node::Switch(switch)),
            }
            break;
        }
        Some(route)
    }
}

impl fmt::Debug for Routes<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Routes").finish_non_exhaustive()
    }
}

impl Route {
    /// Whether the packet reaches the port that holds the LID.
    pub fn arrives(&self) -> bool {
        self.arrives
    }

    /// The SL that the subnet manager gives this path.
    pub fn sl(&self) -> u8 {
        self.sl
    }

    /// The switches that forward the packet, in order, until it arrives, is lost, or comes back
    /// to one of them.
    pub fn hops(&self) -> &[Hop] {
        &self.hops
    }
}

impl Hop {
    /// The switch's port GUID.
    pub fn switch(&self) -> Guid {
        self.switch
    }

    /// The port by which the packet leaves; 0 for the switch itself.
    pub fn port(&self) -> Port {
        self.port
    }

    /// The VL on which it leaves.
    pub fn vl(&self) -> u8 {
        self.vl
    }
}
