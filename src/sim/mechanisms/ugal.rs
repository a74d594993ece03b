//! Routing by `HopChoices`: among minimal paths, by Valiant's random detours, or by UGAL.
//!
//! UGAL (universal globally-adaptive load balancing, Singh 2005) decides at a packet's first switch, and on a
//! Dragonfly+ again at its second, from that switch's own queues. It draws one detour, and takes it if
//!
//! ```text
//! backlog × hops of the minimal route > backlog × hops of the detour + threshold
//! ```

use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::fabric::{LinkId, Port, SwitchId};
use crate::routing::{Detours, HopChoices, Vl};
use crate::sim::limits::within;
use crate::sim::slots::{
    Choice, Counters, Forwarding, Mechanism, Needs, Offer, Outputs, Request, Rng, Role, Setup, Slots,
};
use crate::sim::table::{PacketId, Table};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct UgalSettings {
    /// In packets times hops. More keeps uniform traffic on minimal routes, and lets longer queues form first.
    /// It was chosen on the dragonfly of 1,056 hosts.
    pub threshold: f64,
    /// The most VLs that the routes may use. By default as many as they need.
    pub vls: Option<u8>,
}

impl Default for UgalSettings {
    fn default() -> UgalSettings {
        UgalSettings { threshold: 16.0, vls: None }
    }
}

const MODES: [(&str, Detours); 3] =
    [("minimal", Detours::Never), ("valiant", Detours::Always), ("ugal", Detours::Optional)];

impl Mechanism for UgalSettings {
    fn offers(&self) -> Vec<Offer> {
        let offer = |(name, detours)| {
            Role::Adaptive.offer(name, Needs { hop_choices: Some(detours), ..Needs::default() })
        };
        MODES.map(offer).into()
    }

    fn check(&self) -> Result<()> {
        within("ugal.threshold", self.threshold, 0.0..=1e4)?;
        within("ugal.vls", self.vls, 1..=15)
    }

    fn install<'a>(&'a self, name: &str, setup: Setup<'a>, rng: &mut Rng, slots: &mut Slots<'a>) {
        let Some((choices, first_vl)) = setup.hop_choices else { return };
        let (fabric, owners) = (setup.fabric, setup.fabric.lid_owners().into_iter());
        slots.forwarding = Some(Box::new(Ugal {
            setup,
            choices,
            first_vl,
            is_optional: MODES.contains(&(name, Detours::Optional)),
            threshold: (self.threshold * f64::from(setup.scale.packet)) as u64,
            leaves: owners
                .map(|owner| owner.map_or(SwitchId(0), |node| fabric.position(node).switch))
                .collect(),
            headings: Table::default(),
            rng: Rng::seed_from_u64(rng.random()),
            packets: 0,
            detours: 0,
        }));
    }
}

#[derive(Clone, Copy, Default)]
enum Heading {
    /// On a minimal route, which the next switch may still leave.
    Undecided,
    Intermediate(SwitchId),
    #[default]
    Destination,
}

struct Ugal<'a> {
    setup: Setup<'a>,
    choices: &'a HopChoices,
    first_vl: Vl,
    is_optional: bool,
    threshold: u64,
    /// By LID.
    leaves: Vec<SwitchId>,
    headings: Table<PacketId, Heading>,
    rng: Rng,
    packets: u64,
    detours: u64,
}

impl Ugal<'_> {
    /// The bytes ahead of a packet on all VLs of its lane, which starts at `lane`.
    fn backlog(&self, outputs: &Outputs, port: Port, lane: u8) -> u64 {
        (lane..lane + self.choices.vls).map(|vl| u64::from(outputs.backlog(port, Vl(vl)))).sum()
    }

    /// Of equals a random one.
    fn least_loaded(&mut self, outputs: &Outputs, at: SwitchId, target: SwitchId, lane: u8) -> Option<Port> {
        match self.choices.ports(at, target) {
            ports @ ([] | [_]) => ports.first().copied(),
            ports => {
                let (before, after) = ports.split_at(self.rng.random_range(0..ports.len()));
                after.iter().chain(before).copied().min_by_key(|&port| self.backlog(outputs, port, lane))
            }
        }
    }

    /// A switch outside the regions of both ends.
    fn draw(&mut self, at: SwitchId, target: SwitchId) -> Option<SwitchId> {
        let HopChoices { regions, intermediates, .. } = self.choices;
        if intermediates.is_empty() || regions[at] == regions[target] {
            return None;
        }
        let drawn = std::iter::repeat_with(|| intermediates[self.rng.random_range(0..intermediates.len())]);
        drawn.into_iter().find(|&via| regions[via] != regions[at] && regions[via] != regions[target])
    }

    /// The next port of a packet that has yet to leave its region, and the intermediate switch if it takes a detour.
    fn decide(
        &mut self,
        outputs: &Outputs,
        [at, target]: [SwitchId; 2],
        lane: u8,
        is_first: bool,
    ) -> Option<(Port, Option<SwitchId>)> {
        let minimal: Port = self.least_loaded(outputs, at, target, lane)?;
        let via: Option<SwitchId> =
            self.draw(at, target).filter(|&via| is_first || self.choices.may_divert(at, via));
        let Some(via) = via else { return Some((minimal, None)) };
        let (other, choices) = (self.least_loaded(outputs, at, via, lane)?, self.choices);
        let backlogs: [u64; 2] = [minimal, other].map(|port| self.backlog(outputs, port, lane));
        let hops = |from: SwitchId, to: SwitchId| u64::from(choices.hops(from, to));
        let pays: bool = backlogs[0] * hops(at, target)
            > backlogs[1] * (hops(at, via) + hops(via, target)) + self.threshold;
        Some(if pays || !self.is_optional { (other, Some(via)) } else { (minimal, None) })
    }

    /// `None` in the packet's last switch.
    fn next_hop(
        &mut self,
        request: &Request,
        outputs: &Outputs,
        input: Option<LinkId>,
        lane: u8,
    ) -> Option<(Port, u8)> {
        let (Request { switch, packet, vl, .. }, choices) = (*request, self.choices);
        let target: SwitchId = Some(self.leaves[request.dlid.index()]).filter(|&target| target != switch)?;
        let heading: Heading = match input.map_or(Heading::Undecided, |_| self.headings[packet]) {
            Heading::Intermediate(via) if choices.regions[via] == choices.regions[switch] => {
                Heading::Destination
            }
            heading => heading,
        };
        let (port, heading): (Port, Heading) = match heading {
            Heading::Undecided => {
                let (port, via) = self.decide(outputs, [switch, target], lane, input.is_none())?;
                self.detours += u64::from(via.is_some());
                let minimal = if input.is_none() && choices.is_progressive {
                    Heading::Undecided
                } else {
                    Heading::Destination
                };
                (port, via.map_or(minimal, Heading::Intermediate))
            }
            Heading::Intermediate(via) => (self.least_loaded(outputs, switch, via, lane)?, heading),
            Heading::Destination => (self.least_loaded(outputs, switch, target, lane)?, heading),
        };
        *self.headings.entry(packet) = heading;
        Some((port, choices.vl(input, input.map_or(0, |_| vl.0 - lane), choices.links.at(switch, port)?)))
    }
}

impl Forwarding for Ugal<'_> {
    fn choose(&mut self, request: &Request, outputs: &Outputs) -> Choice {
        let (Request { switch, input, sl, vl, table, .. }, links) = (*request, &self.choices.links);
        let came_by: Option<LinkId> = links.at(switch, input).map(|back| links[back].reverse);
        let lane: u8 = match came_by {
            None => self.setup.lanes.lane_of(self.setup.routing.sl2vl.row(switch, input, table).vl(sl)),
            Some(_) => (vl.0 - self.first_vl.0) / self.choices.vls,
        };
        let lane: u8 = self.first_vl.0 + lane * self.choices.vls;
        self.packets += u64::from(came_by.is_none());
        let (port, vl) = self.next_hop(request, outputs, came_by, lane).unwrap_or((table, 0));
        Choice { port, sl, vl: Some(Vl(lane + vl)) }
    }

    fn report(&self, counters: &mut Counters) {
        counters.insert("adaptive.detour_share".into(), self.detours as f64 / self.packets.max(1) as f64);
        counters.insert("adaptive.vls".into(), self.choices.vls.into());
    }
}
