//! The lanes that mechanisms add behind those of the routing.
//!
//! An added lane repeats the routing's use of VLs, so it cannot deadlock unless the routing can.
//! A packet may move into one on its way, but never back, which closes no cycle either.

use super::arbiter::Arbiter;
use super::packet::Lane;
use crate::error::{Error, Result};
use crate::routing::{Arbitration, Routing, Sl2Vl, Vl, VlMap};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Service {
    First,
    /// In turn with the routing's lanes.
    Even,
    Last,
}

pub(super) struct LanePlan {
    pub vls: u8,
    pub added: Vec<(&'static str, Lane, Service)>,
    width: u8,
    /// By VL of the routing: its place within its lane.
    within: [u8; 16],
    tables: Arbitration,
}

impl LanePlan {
    pub fn new(routing: &Routing, tables: Option<&Arbitration>) -> LanePlan {
        let used = routing.sl2vl.vls();
        // Tables from elsewhere do not say what their VLs are for, so all count as one lane.
        let width = if used > routing.lanes.vls() { used } else { routing.lanes.width.max(1) };
        let vls = used.max(routing.lanes.vls());
        let unset = routing.arbitration == Arbitration::even(1);
        let own = || if unset { Arbitration::even(vls) } else { routing.arbitration.clone() };
        let within = std::array::from_fn(|vl| vl as u8 % width);
        LanePlan { vls, added: Vec::new(), width, within, tables: tables.cloned().unwrap_or_else(own) }
    }

    /// Takes the lane that starts at `first`, or else the first that is free.
    pub fn add(&mut self, name: &'static str, service: Service, first: Option<u8>) -> Result<Lane> {
        let (first, width) = (first.unwrap_or(self.vls), self.width);
        if first < self.vls {
            return Err(Error::Refused(format!(
                "the {name} lane cannot start at VL {first}: VLs below {} are in use",
                self.vls
            )));
        }
        if first.saturating_add(width) > Vl::DROP.0 {
            return Err(Error::Refused(format!(
                "the {name} lane needs {width} VLs from VL {first} on, but data VLs end at 14; \
                 route with fewer queues or VLs"
            )));
        }
        self.vls = first + width;
        self.added.push((name, Lane(first), service));
        if service == Service::Even {
            self.tables.low.extend((first..self.vls).map(|vl| (Vl(vl), Arbitration::PACKET_WEIGHT)));
        }
        Ok(Lane(first))
    }

    /// Gives each of the routing's lanes so many further VLs, with its weights. Returns the first of all.
    pub fn add_own_vls(&mut self, count: u8) -> Result<Vl> {
        let (first, lanes) = (self.vls, self.vls.div_ceil(self.width));
        if usize::from(first) + usize::from(lanes) * usize::from(count) > Vl::DROP.0.into() {
            return Err(Error::Refused(format!(
                "adaptive routes need {count} VLs for each of {lanes} lane(s), beside the routing's {first}, but data VLs \
                 end at 14; route with fewer queues or VLs"
            )));
        }
        for table in [&mut self.tables.high, &mut self.tables.low] {
            let leading = table.iter().filter(|entry| entry.0.0 < first && entry.0.0 % self.width == 0);
            let copies = leading.flat_map(|&(vl, weight)| {
                let own: u8 = first + vl.0 / self.width * count;
                (own..own + count).map(move |vl| (Vl(vl), weight))
            });
            let copies: Vec<(Vl, u8)> = copies.collect();
            table.extend(copies);
        }
        self.vls += lanes * count;
        Ok(Vl(first))
    }

    /// The number of the routing's lane that holds one of its VLs.
    pub fn lane_of(&self, routed: Vl) -> u8 {
        routed.0 / self.width
    }

    /// `VL 2`, or `VLs 2 to 3`.
    pub fn describe(&self, lane: Lane) -> String {
        match self.width {
            1 => format!("VL {}", lane.0),
            width => format!("VLs {} to {}", lane.0, lane.0 + width - 1),
        }
    }

    /// The VL in `lane` of a packet that the routing puts on `routed`.
    #[inline]
    pub fn vl(&self, routed: Vl, lane: Lane) -> Vl {
        if lane == Lane::ROUTED || routed == Vl::DROP {
            return routed;
        }
        Vl(lane.0 + self.within[usize::from(routed.0 & 15)])
    }

    pub fn mask(&self, service: Service) -> u16 {
        let lanes = self.added.iter().filter(|lane| lane.2 == service);
        lanes.fold(0, |mask, lane| mask | ((1 << self.width) - 1) << lane.1.0)
    }

    pub fn arbiter(&self) -> Arbiter {
        Arbiter::new(&self.tables, self.mask(Service::First), self.mask(Service::Last))
    }

    /// The routing as the packets in `lane` see it.
    pub fn routing(&self, routing: &Routing, lane: Lane) -> Routing {
        let shift = |row: &mut VlMap| *row = VlMap::from_fn(|sl| self.vl(row.vl(sl), lane));
        let mut routing = Routing { arbitration: Arbitration::even(self.vls), ..routing.clone() };
        match &mut routing.sl2vl {
            Sl2Vl::Uniform(row) => shift(row),
            Sl2Vl::PerPort { switches, endpoints } => {
                switches.iter_mut().flat_map(|switch| &mut switch.rows).chain(endpoints).for_each(shift);
            }
        }
        routing
    }
}
