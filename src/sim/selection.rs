//! The mechanisms of a run: which go together, and what is turned on because they need it.

use super::Bytes;
use super::lanes::{LanePlan, Service};
use super::packet::Lane;
use super::settings::{FlowControl, NONE, Paths, Reordering, Settings};
use super::slots::{Mechanism, Needs, Offer, Role};
use crate::error::{Error, Result};
use crate::fabric::Fabric;
use crate::routing::{HopChoices, PortSets, Restriction, Routing, Vl};

/// For each role, the offer that is in use. Where there is none, it is called `none` and needs nothing.
pub(super) struct Selection {
    pub cc: Offer,
    pub adaptive: Offer,
    detector: Offer,
    isolation: Offer,
    pub flow_control: FlowControl,
    /// Without one, control packets share the lanes of the data.
    pub control_lane: Option<Lane>,
    pub isolation_lane: Option<Lane>,
    pub speculative_lane: Option<Lane>,
    pub port_sets: Option<PortSets>,
    /// The first VL of the routes that `HopChoices` allow.
    pub choice_vl: Option<Vl>,
}

impl Selection {
    /// Turns on what the named mechanisms need, and says so in `notes`.
    pub fn new(
        fabric: &Fabric,
        routing: &Routing,
        choices: Option<&HopChoices>,
        settings: &Settings,
        lanes: &mut LanePlan,
        notes: &mut Vec<String>,
    ) -> Result<Selection> {
        let offer = |role: Role, name: Option<&str>| {
            name.and_then(|name| settings.offer(role, name)).unwrap_or(role.offer(NONE, Needs::default()))
        };
        let cc = offer(Role::Cc, Some(settings.cc_in_effect()));
        let usual_flow_control = if cc.needs.pfc { FlowControl::Pfc } else { FlowControl::Credits };
        let mut selection = Selection {
            cc,
            adaptive: offer(Role::Adaptive, settings.adaptive.map(|name| name.0)),
            detector: offer(Role::Detector, settings.detector.map(|name| name.0).or(cc.needs.detector)),
            isolation: offer(Role::Isolation, settings.isolation.map(|name| name.0)),
            flow_control: settings.flow_control.unwrap_or(usual_flow_control),
            control_lane: None,
            isolation_lane: None,
            speculative_lane: None,
            port_sets: None,
            choice_vl: None,
        };
        if let Some(reason) = selection.conflict(settings) {
            return Err(Error::Refused(reason));
        }
        let (name, detector) = (cc.name, selection.detector.name);
        if settings.cc.is_none() && selection.detector.needs.cc == Some(name) {
            notes.push(format!("detector {detector} turns on cc {name}, which acts on its marks"));
        }
        if settings.detector.is_none() && detector != NONE {
            notes.push(format!("cc {name} turns on detector {detector}"));
        }
        if settings.flow_control.is_none() && cc.needs.pfc {
            notes.push(format!("cc {name} turns on PFC in the place of credits"));
        }
        if let Some(HopChoices { vls, .. }) = choices {
            selection.choice_vl = Some(lanes.add_own_vls(*vls)?);
            let name: &str = selection.adaptive.name;
            notes.push(format!(
                "adaptive {name} has routes of its own on {vls} VL(s), which stock OpenSM cannot deploy"
            ));
        }
        selection.add_lanes(settings, lanes, notes)?;
        selection.add_port_sets(fabric, routing, settings, notes)?;
        Ok(selection)
    }

    /// Each offer in use, with the mechanism that makes it.
    pub fn mechanisms<'a>(&self, settings: &'a Settings) -> Vec<(Offer, &'a dyn Mechanism)> {
        let all = settings
            .mechanisms()
            .flat_map(|maker| maker.offers().into_iter().map(move |offer| (offer, maker)));
        let used =
            [self.cc, self.adaptive, self.detector, self.isolation].map(|offer| (offer.role, offer.name));
        all.filter(|(offer, _)| used.contains(&(offer.role, offer.name))).collect()
    }

    fn conflict(&self, settings: &Settings) -> Option<String> {
        let (needs, [cc, detector, isolation]) =
            (self.cc.needs, [self.cc.name, self.detector.name, self.isolation.name]);
        let sprays = self.adaptive.name != NONE || settings.adapter.paths == Paths::Packet;
        let (adaptive, has_events) = (self.adaptive.name, !settings.events.is_empty());
        let resends: Option<&str> = match settings.adapter.reordering {
            Some(Reordering::GoBackN) => Some("adapter.reordering go-back-n"),
            _ => has_events.then_some("an event"),
        };
        Some(match () {
            _ if needs.detector.is_some() && detector == NONE => {
                format!("cc {cc} acts on marks, so it needs a detector")
            }
            _ if !needs.reads_marks && cc != NONE && detector != NONE => {
                format!(
                    "cc {cc} reads no marks, so detector {detector} would do nothing; use cc ib, dcqcn or recc"
                )
            }
            _ if needs.telemetry.is_some() && sprays => {
                format!(
                    "cc {cc} compares successive packets on one path, so it cannot work when each packet picks its own"
                )
            }
            _ if needs.speculative_lane && self.flow_control == FlowControl::Pfc => {
                format!("cc {cc} drops packets to free credits; it does not work over PFC")
            }
            _ if needs.speculative_lane && isolation != NONE => {
                format!("cc {cc} and isolation {isolation} would both decide a packet's lane; choose one")
            }
            _ if self.adaptive.needs.hop_choices.is_some() && (needs.speculative_lane || isolation != NONE) => {
                format!("adaptive {adaptive} sets each packet's VL, as isolation and reservations do; choose one")
            }
            _ if has_events && (adaptive != NONE || isolation != NONE) => {
                "events do not work with adaptive routing or isolation: a repair's stages are proved for the tables alone".into()
            }
            _ if resends.is_some() && needs.speculative_lane => {
                format!("{} and cc {cc} would both have packets sent again; choose one", resends?)
            }
            _ if resends.is_some() && settings.node.is_some() => {
                format!("{} does not work with [node], whose adapters keep no packet to send again", resends?)
            }
            _ => return None,
        })
    }

    fn add_lanes(
        &mut self,
        settings: &Settings,
        lanes: &mut LanePlan,
        notes: &mut Vec<String>,
    ) -> Result<()> {
        let Selection { cc, isolation, .. } = *self;
        if isolation.needs.isolation_lane {
            let lane = *self.isolation_lane.insert(lanes.add("isolation", Service::Even, settings.arn.vl)?);
            notes.push(format!(
                "isolation {} reserves {} for congesting flows",
                isolation.name,
                lanes.describe(lane)
            ));
        }
        if cc.needs.speculative_lane {
            let lane = *self.speculative_lane.insert(lanes.add("speculative", Service::Last, None)?);
            let (name, vls) = (cc.name, lanes.describe(lane));
            notes.push(format!("cc {name} sends speculative packets on {vls}, at the lowest priority"));
        }
        if cc.needs.control_lane || isolation.needs.control_lane || settings.adapter.acknowledge {
            self.control_lane = lanes.add("control", Service::First, None).ok();
            notes.push(match self.control_lane {
                Some(lane) => {
                    format!("control packets travel on {}, at the highest priority", lanes.describe(lane))
                }
                None => "no lane is free for control packets, so they queue with the data".into(),
            });
        }
        Ok(())
    }

    fn add_port_sets(
        &mut self,
        fabric: &Fabric,
        routing: &Routing,
        settings: &Settings,
        notes: &mut Vec<String>,
    ) -> Result<()> {
        if !self.adaptive.needs.port_sets && !self.isolation.needs.port_sets {
            return Ok(());
        }
        let restriction =
            match self.mechanisms(settings).iter().find(|(offer, _)| offer.role == Role::Adaptive) {
                Some((offer, maker)) => maker.restriction(offer.name, fabric, routing)?,
                None => Restriction::default(),
            };
        if self.port_sets.insert(PortSets::new(fabric, routing, &restriction)).is_empty() {
            notes.push(
                "no switch has a choice of ports under this routing, so every packet follows the tables"
                    .into(),
            );
        } else if self.adaptive.name == NONE {
            let name = self.isolation.name;
            notes.push(format!(
                "isolation {name} turns on adaptive routing for the flows that notifications name"
            ));
        }
        Ok(())
    }

    /// Whether links use credits, and nothing reads how many are left but to send.
    pub fn credits_only_gate(&self) -> bool {
        self.flow_control == FlowControl::Credits && self.port_sets.is_none() && self.choice_vl.is_none()
    }

    /// Whether packets follow the tables over links with credits, and nothing else acts on them.
    pub fn is_plain(&self) -> bool {
        self.cc.name == NONE && self.isolation.name == NONE && self.credits_only_gate()
    }

    /// Whether switches keep nothing by packet or by flow, and so can run apart from the adapters.
    pub fn can_split(&self) -> bool {
        [self.detector.name, self.isolation.name] == [NONE; 2]
            && self.flow_control == FlowControl::Credits
            && (self.speculative_lane, self.choice_vl, self.cc.needs.telemetry) == (None, None, None)
    }

    /// What the mechanisms add to each data packet's headers.
    pub fn header(&self) -> Bytes {
        self.cc.needs.telemetry.unwrap_or(Bytes(0))
    }
}
