//! What one dump says beyond nodes and cables: queries that timed out, the VLs of each port,
//! planes, and adaptive routing.

use rustc_hash::FxHashMap;

use super::{Fabric, Guid, Node, Peer, Port, Position};
use crate::error::{Error, Result};

/// Ports go by port GUID and number, so that these facts outlast a renumbering of the switches.
/// They are not stored in a bundle.
#[derive(Clone, Debug, Default)]
pub(crate) struct Observed {
    /// The switch ports behind which a neighbour did not answer.
    pub timeouts: Vec<(Guid, Port)>,
    /// Some query timed out on a route that the dump does not show, so any part may be missing.
    pub has_unplaced_timeouts: bool,
    /// The data VLs that a port can have (VLCap), where the dump states them.
    pub vl_caps: FxHashMap<(Guid, Port), u8>,
    /// The planes over which each adapter spreads one address, a port to each. 0 for an ordinary fabric.
    pub planes: u8,
    /// The node GUIDs of the switches that have adaptive routing on.
    pub adaptive: Vec<Guid>,
}

/// Two dumps of one fabric give equal fabrics, whatever else each of them observed.
impl PartialEq for Observed {
    fn eq(&self, _: &Observed) -> bool {
        true
    }
}

/// The number of VLs that a code of PortInfo or of `max_op_vls` stands for: 1, 2, 4, 8 or 15.
pub(crate) fn vls_of_code(code: u8) -> u8 {
    (1u8 << (code.clamp(1, 5) - 1)).min(15)
}

impl Fabric {
    /// The ports behind which a neighbour did not answer.
    pub(crate) fn timeouts(&self) -> Vec<Position> {
        let place = |&(guid, port): &(Guid, Port)| match self.by_port_guid(guid)? {
            Node::Switch(switch) => Some(Position { switch, port }),
            Node::Endpoint(_) => None,
        };
        self.observed.timeouts.iter().filter_map(place).collect()
    }

    /// Tables here give each port LIDs of its own, which would split such an adapter into several hosts.
    pub(crate) fn refuse_planes(&self) -> Result<()> {
        match self.observed.planes {
            0 => Ok(()),
            planes => Err(Error::Refused(format!(
                "this fabric has {planes} planes, and the ports of each adapter share one LID. lanewright cannot route \
                 or verify that without moving those LIDs; `inspect` and `export` work"
            ))),
        }
    }

    pub(crate) fn has_timeouts(&self) -> bool {
        !self.observed.timeouts.is_empty() || self.observed.has_unplaced_timeouts
    }

    /// Of the ports that join two switches, the one with the fewest VLs, and their number.
    pub(crate) fn fewest_switch_vls(&self) -> Option<(u8, Position)> {
        let ports = self.switch_ids().flat_map(|switch| self.neighbours(switch).map(|(_, far)| far));
        ports.filter_map(|at| Some((self.vl_cap(self[at.switch].port_guid, at.port)?, at))).min()
    }

    /// The fewest VLs on the cable of any host.
    pub(crate) fn fewest_host_vls(&self) -> Option<u8> {
        let cables = self.switch_ids().flat_map(|s| self.cables_of(s).map(move |cable| (s, cable)));
        let ends = cables.filter_map(|(switch, (port, cable))| match cable.peer {
            Peer::Endpoint(host) if self[host].is_host() => {
                Some([(self[switch].port_guid, port), (self[host].port_guid, self[host].port)])
            }
            _ => None,
        });
        ends.flatten().filter_map(|(guid, port)| self.vl_cap(guid, port)).min()
    }

    fn vl_cap(&self, guid: Guid, port: Port) -> Option<u8> {
        self.observed.vl_caps.get(&(guid, port)).copied()
    }
}
