//! The columns of the forwarding tables, grouped by the switch at which their routes end.
//!
//! A column holds every switch's port for one LID. Threads can fill different groups at once.

use crate::fabric::{EndpointId, Fabric, Node, Port, SwitchId};
use crate::routing::Lft;

pub(super) struct Column<'a> {
    /// The host whose LID this is. Other LIDs carry no load.
    pub host: Option<EndpointId>,
    /// Which of the node's LIDs it is, counted from 0.
    pub offset: usize,
    /// The port on the last switch.
    pub port: Port,
    pub entries: &'a mut [u8],
}

/// The columns whose routes end at one switch.
pub(super) struct Target<'a> {
    pub switch: SwitchId,
    /// Each host's lowest LID, in port order.
    pub hosts: Vec<Column<'a>>,
    /// The switch itself, other adapters, and further LIDs of the hosts.
    pub others: Vec<Column<'a>>,
}

/// One target for each switch. The entry of a LID's own switch is filled in already.
pub(super) fn targets<'a>(fabric: &Fabric, lft: &'a mut Lft) -> Vec<Target<'a>> {
    let mut columns = lft.columns_mut();
    let target = |switch: SwitchId| {
        let mut target = Target { switch, hosts: Vec::new(), others: Vec::new() };
        for node in fabric.nodes_of(switch) {
            let host = match node {
                Node::Endpoint(endpoint) if fabric[endpoint].is_host() => Some(endpoint),
                _ => None,
            };
            let port = fabric.position(node).port;
            for (offset, lid) in fabric.lids(node).enumerate() {
                let column =
                    Column { host, offset, port, entries: std::mem::take(&mut columns[lid.index()]) };
                column.entries[switch.index()] = port.0;
                if host.is_some() && offset == 0 { &mut target.hosts } else { &mut target.others }
                    .push(column);
            }
        }
        target
    };
    fabric.switch_ids().map(target).collect()
}

impl Column<'_> {
    /// Takes the routes of another column that ends at `switch`.
    pub fn copy(&mut self, entries: &[u8], switch: SwitchId) {
        self.entries.copy_from_slice(entries);
        self.entries[switch.index()] = self.port.0;
    }
}
