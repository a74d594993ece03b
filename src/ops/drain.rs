//! Takes cables and switches out of use before they are unplugged, and back into it.

use std::collections::BTreeSet;
use std::path::Path;

use itertools::Itertools;
use serde::Serialize;

use super::controller;
use super::route::{self, Plan};
use crate::error::{Error, Result};
use crate::fabric::{EndpointId, Fabric, Links, Node, Peer, Port, Position};
use crate::progress::Progress;
use crate::routing::{Part, RoutedFabric, State};
use crate::site::folder::{self, Emit};
use crate::topology;
use crate::verify::{self, Load};

pub(crate) struct Request<'a> {
    pub dir: &'a Path,
    pub parts: &'a [String],
    /// In place of what the folder has.
    pub emit: Option<&'a Emit>,
    pub progress: Progress<'a>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Drain {
    #[serde(flatten)]
    pub plan: Plan,
    pub cost: Cost,
}

/// What the change does to the fabric's bandwidth. The plan has the load afterwards.
#[derive(Debug, Serialize)]
pub(crate) struct Cost {
    /// The rates of the cables between switches that are not drained, summed for one direction.
    pub gbps_before: f64,
    pub gbps_after: f64,
    pub load_before: Load,
}

/// Fails with `Error::Disconnected` if unplugging all drained parts would cut more hosts off.
pub(crate) fn drain(request: &Request) -> Result<Drain> {
    let old = folder::read_bundle(request.dir)?;
    let (built, mut state) = (&old.baseline().fabric, old.state());
    let named = topology::named_parts(built, request.parts, "drain")?;
    let before = cut_off(&old.fabric, &state.drained);
    state.drained.extend(named.iter().map(|&at| Part::at(built, at)));
    let lost = &cut_off(&old.fabric, &state.drained) - &before;
    if !lost.is_empty() {
        return Err(Error::Disconnected { hosts: old.fabric.labels(lost.into_iter().map(Node::Endpoint)) });
    }
    if let Some(&at) =
        named.iter().find(|&&at| built.cable(at).is_some_and(|cable| matches!(cable.peer, Peer::Endpoint(_))))
    {
        let cable = controller::label(built, at);
        return Err(Error::Refused(format!("cannot drain {cable}: only its own adapter's traffic takes it")));
    }
    rederive(request, &old, state)
}

pub(crate) fn undrain(request: &Request) -> Result<Drain> {
    let old = folder::read_bundle(request.dir)?;
    let (built, mut state) = (&old.baseline().fabric, old.state());
    let named = topology::named_parts(built, request.parts, "undrain")?;
    let is_at = |part: &Part, at: Position| {
        part.position(built).is_some_and(|own| Part::at(built, own) == Part::at(built, at))
    };
    let idle =
        named.iter().filter(|&&at| !state.drained.iter().chain(&state.failed).any(|part| is_at(part, at)));
    let notes = idle.map(|&at| format!("{} was not drained", controller::label(built, at))).collect_vec();
    for parts in [&mut state.drained, &mut state.failed] {
        parts.retain(|part| !named.iter().any(|&at| is_at(part, at)));
    }
    let mut drain = rederive(request, &old, state)?;
    drain.plan.notes.extend(notes);
    Ok(drain)
}

fn rederive(request: &Request, old: &RoutedFabric, state: State) -> Result<Drain> {
    let cost = Cost {
        gbps_before: gbps(&old.fabric, &old.state().drained),
        gbps_after: gbps(&old.fabric, &state.drained),
        load_before: verify::analyse(&old.fabric, &old.routing, None, request.progress).load,
    };
    let plan: Plan = route::restate((request.dir, old), state, request.emit, request.progress)?;
    Ok(Drain { plan: plan.compared_with(old)?, cost })
}

/// `None` if no switch is left.
fn unplugged(fabric: &Fabric, parts: &BTreeSet<Part>) -> Option<Fabric> {
    let is_there = |at: &Position| at.port == Port::MANAGEMENT || fabric.cable(*at).is_some();
    topology::without_parts(
        fabric,
        &parts.iter().filter_map(|part| part.position(fabric)).filter(is_there).collect_vec(),
    )
    .ok()
}

/// The hosts that are outside the largest piece once the parts are unplugged.
fn cut_off(fabric: &Fabric, parts: &BTreeSet<Part>) -> BTreeSet<EndpointId> {
    let main = unplugged(fabric, parts)
        .and_then(|rest| topology::pieces(&rest, &Links::new(&rest)).main(&rest).ok());
    fabric
        .hosts()
        .filter(|&host| main.as_ref().is_none_or(|main| main.by_port_guid(fabric[host].port_guid).is_none()))
        .collect()
}

fn gbps(fabric: &Fabric, drained: &BTreeSet<Part>) -> f64 {
    let (rest, assumed) = (unplugged(fabric, drained), fabric.assumed_rate());
    let cables = rest.map(|rest| rest.to_builder().cables).unwrap_or_default();
    cables
        .into_iter()
        .filter(|(a, b, _)| a.switch != b.switch)
        .map(|(.., rate)| rate.unwrap_or(assumed).gbps().0)
        .sum()
}
