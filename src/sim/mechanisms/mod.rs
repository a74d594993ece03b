//! The one place that names the mechanisms: which go together, what each needs, and which slot it fills.

use super::Bytes;
use super::arn::Arn;
use super::detect::{ecp::Ecp, fecn::Fecn, red::Red, score::Scored};
use super::flow_control::{credits::Credits, pfc::Pfc};
use super::lanes::{LanePlan, Service};
use super::model::Model;
use super::multipath::Multipath;
use super::net::Net;
use super::packet::{BLOCK, Lane};
use super::rate::{dcqcn::Dcqcn, hpcc::Hpcc, ib::Ib, recc::Recc, timely::Timely};
use super::settings::{Adaptive, Cc, Detector, FlowControl, Isolation, Paths, Settings};
use super::slots::{self, Slots};
use super::transport::{acknowledge::Acknowledge, reservation::Reservation};
use crate::error::{Error, Result};
use crate::fabric::Fabric;
use crate::routing::{PortSets, Routing};

impl Cc {
    fn reserves(self) -> bool {
        matches!(self, Cc::Srp | Cc::Smsrp | Cc::Lhrp | Cc::Hybrid)
    }

    /// Designed for RDMA over Ethernet.
    fn expects_pfc(self) -> bool {
        matches!(self, Cc::Dcqcn | Cc::Timely | Cc::Hpcc | Cc::Recc)
    }

    fn detector(self) -> Detector {
        match self {
            Cc::Ib => Detector::Fecn,
            Cc::Dcqcn | Cc::Recc => Detector::Red,
            _ => Detector::None,
        }
    }
}

/// The mechanisms of a run, with nothing left to default.
pub(super) struct Chosen {
    pub cc: Cc,
    pub adaptive: Adaptive,
    detector: Detector,
    isolation: Isolation,
    pub flow_control: FlowControl,
    /// Without one, control packets share the lanes of the data.
    pub control_lane: Option<Lane>,
    /// For isolation or speculation.
    reserved_lane: Option<Lane>,
    pub port_sets: Option<PortSets>,
}

impl Chosen {
    /// Turns on what the named mechanisms need, and says so in `notes`.
    pub fn new(
        fabric: &Fabric,
        routing: &Routing,
        settings: &Settings,
        lanes: &mut LanePlan,
        notes: &mut Vec<String>,
    ) -> Result<Chosen> {
        let cc = settings.cc_in_effect();
        let mut chosen = Chosen {
            cc,
            adaptive: settings.adaptive.unwrap_or(Adaptive::None),
            detector: settings.detector.unwrap_or(cc.detector()),
            isolation: settings.isolation,
            flow_control: settings.flow_control.unwrap_or(if cc.expects_pfc() {
                FlowControl::Pfc
            } else {
                FlowControl::Credits
            }),
            control_lane: None,
            reserved_lane: None,
            port_sets: None,
        };
        if let Some(reason) = chosen.conflict(settings) {
            return Err(Error::Refused(reason));
        }
        if settings.cc.is_none() && cc != Cc::None {
            notes.push(format!("detector {} turns on cc {cc}, which acts on its marks", chosen.detector));
        }
        if settings.detector.is_none() && chosen.detector != Detector::None {
            notes.push(format!("cc {cc} turns on detector {}", chosen.detector));
        }
        if settings.flow_control.is_none() && cc.expects_pfc() {
            notes.push(format!("cc {cc} turns on PFC in the place of credits"));
        }
        chosen.add_lanes(settings, lanes, notes)?;
        chosen.add_port_sets(fabric, routing, settings, notes)?;
        Ok(chosen)
    }

    fn conflict(&self, settings: &Settings) -> Option<String> {
        let Chosen { cc, adaptive, detector, isolation, flow_control, .. } = *self;
        let reads_marks = cc.detector() != Detector::None;
        let sprays = adaptive != Adaptive::None || settings.adapter.paths == Paths::Packet;
        Some(match () {
            _ if reads_marks && detector == Detector::None => format!("cc {cc} acts on marks, so it needs a detector"),
            _ if !reads_marks && cc != Cc::None && detector != Detector::None => {
                format!("cc {cc} reads no marks, so detector {detector} would do nothing; use cc ib, dcqcn or recc")
            }
            _ if cc == Cc::Hpcc && sprays => {
                "cc hpcc compares successive packets on one path, so it cannot work when each packet picks its own".into()
            }
            _ if cc.reserves() && flow_control == FlowControl::Pfc => {
                format!("cc {cc} drops packets to free credits; it does not work over PFC")
            }
            _ if cc.reserves() && isolation != Isolation::None => {
                format!("cc {cc} and isolation {isolation} would both decide a packet's lane; choose one")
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
        let Chosen { cc, isolation, .. } = *self;
        if matches!(isolation, Isolation::Arn | Isolation::Isolate) {
            let lane = *self.reserved_lane.insert(lanes.add("isolation", Service::Even, settings.arn.vl)?);
            notes.push(format!(
                "isolation {isolation} reserves {} for congesting flows",
                lanes.describe(lane)
            ));
        } else if cc.reserves() {
            let lane = *self.reserved_lane.insert(lanes.add("speculative", Service::Last, None)?);
            notes.push(format!(
                "cc {cc} sends speculative packets on {}, at the lowest priority",
                lanes.describe(lane)
            ));
        }
        // BECNs travel on their flow's own SL.
        let answers = cc != Cc::None && cc != Cc::Ib || settings.adapter.acknowledge;
        if answers || matches!(isolation, Isolation::Arn | Isolation::Notify) {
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
        let reroutes = matches!(self.isolation, Isolation::Arn | Isolation::Notify);
        if self.adaptive == Adaptive::None && !reroutes {
            return Ok(());
        }
        let sets = self.port_sets.insert(PortSets::new(
            fabric,
            routing,
            &settings.multipath.restriction(self.adaptive, fabric, routing)?,
        ));
        if sets.is_empty() {
            notes.push(
                "no switch has a choice of ports under this routing, so every packet follows the tables"
                    .into(),
            );
        } else if self.adaptive == Adaptive::None {
            notes.push(format!(
                "isolation {} turns on adaptive routing for the flows that notices name",
                self.isolation
            ));
        }
        Ok(())
    }

    /// Whether links use credits, and nothing reads how many are left but to send.
    pub fn credits_only_gate(&self) -> bool {
        self.flow_control == FlowControl::Credits && self.port_sets.is_none()
    }

    /// Whether packets follow the tables over links with credits, and nothing else acts on them.
    pub fn is_plain(&self) -> bool {
        self.cc == Cc::None && self.isolation == Isolation::None && self.credits_only_gate()
    }

    /// What the mechanisms add to each data packet's headers.
    pub fn header(&self, settings: &Settings) -> Bytes {
        if self.cc == Cc::Hpcc { settings.hpcc.telemetry } else { Bytes(0) }
    }
}

/// Checks the settings that need no fabric, also of mechanisms that are off.
pub(super) fn check_settings(settings: &Settings) -> Result<()> {
    settings.ib.check()?;
    settings.dcqcn.check()?;
    settings.timely.check()?;
    settings.hpcc.check()?;
    settings.recc.check()?;
    settings.reservation.check()?;
    settings.arn.check()
}

pub(super) fn check_model(model: &Model) -> Result<()> {
    model.settings.ecn.check(&model.scale)?;
    model.settings.pfc.check(model)
}

pub(super) fn flow_control<'a>(model: &'a Model) -> Box<dyn slots::FlowControl + 'a> {
    match model.chosen.flow_control {
        FlowControl::Credits => Box::new(Credits { capacity: model.scale.buffer / BLOCK }),
        FlowControl::Pfc => Box::new(Pfc::new(model)),
    }
}

pub(super) fn slots<'a>(net: &mut Net<'a>) -> Slots<'a> {
    let model = net.model;
    let Chosen { cc, adaptive, isolation, reserved_lane, ref port_sets, .. } = model.chosen;
    let mut slots =
        Slots { detector: detector(net), forwarding: None, admission: None, rate: None, transport: None };
    if let Some(sets) = port_sets.as_ref().filter(|_| adaptive != Adaptive::None) {
        slots.forwarding = Some(Box::new(Multipath::new(
            net,
            sets,
            adaptive,
            reserved_lane.filter(|_| isolation != Isolation::None),
        )));
    }
    if isolation != Isolation::None {
        let sets = port_sets.as_ref().filter(|_| isolation != Isolation::Isolate);
        slots.admission = Some(Box::new(Arn::new(net, sets, reserved_lane)));
    }
    slots.rate = match cc {
        Cc::Ib => Some(Box::new(Ib::new(net))),
        Cc::Dcqcn => Some(Box::new(Dcqcn::new(net))),
        Cc::Timely => Some(Box::new(Timely::new(net))),
        Cc::Hpcc => Some(Box::new(Hpcc::new(net))),
        Cc::Recc => Some(Box::new(Recc::new(net))),
        _ => None,
    };
    slots.transport = match reserved_lane {
        Some(lane) if cc.reserves() => Some(Box::new(Reservation::new(net, cc, lane))),
        _ if model.settings.adapter.acknowledge => Some(Box::new(Acknowledge)),
        _ => None,
    };
    slots
}

fn detector<'a>(net: &Net<'a>) -> Option<Box<dyn slots::Detector + 'a>> {
    let (ecn, scale) = (&net.model.settings.ecn, &net.model.scale);
    Some(match net.model.chosen.detector {
        Detector::None => return None,
        Detector::Fecn => Box::new(Scored::new(Fecn::new(net), net)),
        Detector::Red => Box::new(Scored::new(Red::ramp(ecn, scale), net)),
        Detector::Threshold => Box::new(Scored::new(Red::step(ecn, scale), net)),
        Detector::Ecp => Box::new(Scored::new(Ecp::new(net), net)),
    })
}

#[cfg(test)]
mod tests;
