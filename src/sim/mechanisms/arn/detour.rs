//! Finds a switch's way around a congestion root.
//!
//! A detour to a port that is busy itself only moves the root, and unbalances tables that were
//! balanced. So each switch measures how much its ports have been in use of late.

use itertools::Itertools;
use rand::seq::SliceRandom;

use crate::fabric::{Lid, Port, SwitchId};
use crate::routing::PortSets;
use crate::sim::Picos;
use crate::sim::slots::{Setup, Surroundings};
use crate::sim::table::{LinkId, Table};

/// A port that has been sending or stalled for more than this share of the time takes no detour.
const MAX_USE: f64 = 0.6;

pub(super) struct Detours<'a> {
    setup: Setup<'a>,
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

impl<'a> Detours<'a> {
    pub fn new(setup: Setup<'a>, sets: &'a PortSets, period: Picos) -> Detours<'a> {
        Detours {
            setup,
            sets,
            period,
            read_at: vec![[Picos::ZERO; 2]; setup.fabric.switch_count()],
            readings: Table::filled(setup.wiring.links.len(), [Picos::ZERO; 2]),
            taken_until: Table::filled(setup.wiring.links.len(), Picos::ZERO),
        }
    }

    /// Called for each packet that enters `switch`, so that an idle switch takes no readings.
    #[inline]
    pub fn observe(&mut self, at: &Surroundings, switch: SwitchId) {
        let last = self.read_at[switch.index()][1];
        if at.now < last + self.period {
            return;
        }
        // A reading from before an idle spell would hide the traffic that has just begun.
        let was_idle = at.now > last + self.period * 2;
        let shift = |pair: &mut [Picos; 2], new| *pair = [if was_idle { new } else { pair[1] }, new];
        shift(&mut self.read_at[switch.index()], at.now);
        for link in
            (1..=self.setup.fabric[switch].ports).map(|port| self.setup.wiring.output(switch, Port(port)))
        {
            shift(&mut self.readings[link], at.probe.time_in_use(link));
        }
    }

    /// A port from which the tables lead to `dlid` past none of `roots`: `current` if it still
    /// does, or else the least used one that has capacity to spare.
    pub fn find(
        &mut self,
        at: &mut Surroundings,
        (switch, dlid): (SwitchId, Lid),
        roots: &[(LinkId, Picos)],
        current: Option<Port>,
    ) -> Option<Port> {
        let Setup { routing, wiring, .. } = self.setup;
        let mut ports = self.sets.choices(switch, dlid, routing.lft.get(switch, dlid)).to_vec();
        ports.shuffle(at.rng);
        let link = |port: Port| wiring.output(switch, port);
        let avoids = |&port: &Port| {
            !wiring.route(&routing.lft, link(port), dlid).any(|link| roots.iter().any(|root| root.0 == link))
        };
        if let Some(port) = current.filter(avoids) {
            return Some(port);
        }
        let used = |&port: &Port| at.probe.time_in_use(link(port)).since(self.readings[link(port)][0]);
        let limit = (at.now - self.read_at[switch.index()][0]).times(MAX_USE);
        let spare = ports.into_iter().filter(|&port| self.taken_until[link(port)] <= at.now);
        let port = spare.filter(|port| used(port) <= limit).sorted_by_key(used).find(avoids)?;
        self.taken_until[link(port)] = at.now + self.period * 2;
        Some(port)
    }
}
