//! The one place that names the mechanisms: which go together, what each needs, and which slot it fills.

use super::Class;
use super::flow_control::credits::Credits;
use super::lanes::LanePlan;
use super::model::Model;
use super::net::Net;
use super::packet::{BLOCK, Lane};
use super::settings::Settings;
use super::slots::{self, Slots};
use crate::error::Result;

/// The mechanisms of a run, with nothing left to default.
pub(super) struct Chosen {
    pub control_lane: Option<Lane>,
    pub port_sets: Option<crate::routing::PortSets>,
}

impl Chosen {
    pub fn new(_settings: &Settings, _lanes: &mut LanePlan, _notes: &mut Vec<String>) -> Result<Chosen> {
        Ok(Chosen { control_lane: None, port_sets: None })
    }
}

pub(super) fn flow_control<'a>(model: &'a Model) -> Box<dyn slots::FlowControl + 'a> {
    Box::new(Credits { capacity: model.scale.buffer / BLOCK })
}

pub(super) fn slots<'a>(_net: &mut Net<'a>, _classes: &[Class]) -> Slots<'a> {
    Slots { detector: None, forwarding: None, admission: None, rate: None, transport: None }
}
