//! Finds a switch's way around a congestion root.
//!
//! A detour to a port that is busy itself only moves the root, and unbalances tables that were
//! balanced. So each switch measures how much its ports have been in use of late.

use itertools::Itertools;
use rand::seq::SliceRandom;

use crate::fabric::{Lid, Port, SwitchId};
use crate::routing::PortSets;
use crate::sim::Picos;
use crate::sim::net::Net;
use crate::sim::table::{LinkId, Table};

/// A port that has been sending or stalled for more than this share of the time takes no detour.
const MAX_USE: f64 = 0.6;

pub(super) struct Detours<'a> {
    sets: &'a PortSets,
    /// The time between two readings of a switch's ports.
    period: Picos,
    /// By switch: when the older and the newer reading were taken.
    read_at: Vec<[Picos; 2]>,
    /// By link: its time in use since time zero, at those two readings.
    readings: Table<LinkId, [Picos; 2]>,
    /// By link: until when its last detour does not show in the readings, so that it takes no other.
    taken_until: Table<LinkId, Picos>,
}

fn output(net: &Net, switch: SwitchId, port: Port) -> LinkId {
    net.links[net.model.wiring.port_zero[switch.index()]].output(port)
}

fn time_in_use(net: &Net, link: LinkId) -> Picos {
    net.busy_time(link) + net.stall_time(link)
}

impl<'a> Detours<'a> {
    pub fn new(net: &Net, sets: &'a PortSets, period: Picos) -> Detours<'a> {
        Detours {
            sets,
            period,
            read_at: vec![[Picos::ZERO; 2]; net.model.fabric.switch_count()],
            readings: Table::filled(net.links.len(), [Picos::ZERO; 2]),
            taken_until: Table::filled(net.links.len(), Picos::ZERO),
        }
    }

    /// Called for each packet that enters `switch`, so that an idle switch takes no readings.
    #[inline]
    pub fn observe(&mut self, net: &Net, switch: SwitchId) {
        let last = self.read_at[switch.index()][1];
        if net.now < last + self.period {
            return;
        }
        // A reading from before an idle spell would hide the traffic that has just begun.
        let was_idle = net.now > last + self.period * 2;
        let shift = |pair: &mut [Picos; 2], new| *pair = [if was_idle { new } else { pair[1] }, new];
        shift(&mut self.read_at[switch.index()], net.now);
        for link in (1..=net.model.fabric[switch].ports).map(|port| output(net, switch, Port(port))) {
            shift(&mut self.readings[link], time_in_use(net, link));
        }
    }

    /// A port from which the tables lead to `dlid` past none of `roots`: `current` if it still
    /// does, or else the least used one that has capacity to spare.
    pub fn find(
        &mut self,
        net: &mut Net,
        (switch, dlid): (SwitchId, Lid),
        roots: &[(LinkId, Picos)],
        current: Option<Port>,
    ) -> Option<Port> {
        let model = net.model;
        let mut ports = self.sets.choices(switch, dlid, model.routing.lft.get(switch, dlid)).to_vec();
        ports.shuffle(&mut net.rng);
        let link = |port: Port| output(net, switch, port);
        let avoids =
            |&port: &Port| !model.route(link(port), dlid).any(|link| roots.iter().any(|root| root.0 == link));
        if let Some(port) = current.filter(avoids) {
            return Some(port);
        }
        let used = |&port: &Port| time_in_use(net, link(port)).since(self.readings[link(port)][0]);
        let limit = (net.now - self.read_at[switch.index()][0]).times(MAX_USE);
        let spare = ports.into_iter().filter(|&port| self.taken_until[link(port)] <= net.now);
        let port = spare.filter(|port| used(port) <= limit).sorted_by_key(used).find(avoids)?;
        self.taken_until[link(port)] = net.now + self.period * 2;
        Some(port)
    }
}
