//! Routes a fabric from its earlier routing.

use std::path::Path;

use super::{Options, Output, Plan, changes};
use crate::engine::Preset;
use crate::error::{Error, Result};
use crate::fabric::Fabric;
use crate::ops::controller;
use crate::progress::Progress;
use crate::routing::{RoutedFabric, State};
use crate::site::folder::Emit;

/// Keeps the drains of `old`. `rebalance` is the percentage of all entries that may change for
/// balance alone; at 100 the fabric is routed anew, and only its LIDs are kept.
pub(crate) fn reroute(old: &RoutedFabric, fabric: Fabric, options: &Options, rebalance: f64) -> Result<Plan> {
    let plan = controller::derive(old.baseline(), fabric, State { rebalance, ..lasting(old) }, options)?;
    plan.compared_with(old)
}

/// The tables of a folder for another state of the same fabric. `emit` replaces the folder's list of files.
pub(crate) fn restate(
    (dir, old): (&Path, &RoutedFabric),
    state: State,
    emit: Option<&Emit>,
    progress: Progress,
) -> Result<Plan> {
    let output = Output { emit: emit.cloned().unwrap_or_else(|| Emit::kept_in(dir)), ..Output::like(dir)? };
    if !output.emit.keeps_bundle(old) {
        return Err(Error::Refused(
            "the bundle holds the drains and jobs, so the folder's files must include it".into(),
        ));
    }
    let preset = Preset::from_toml(&old.routing.provenance.preset)?;
    let options = Options { uses_plugin: output.emit.asks_for_plugin(), progress, ..Options::new(&preset) };
    Ok(Plan { output, ..controller::derive(old.baseline(), old.fabric.clone(), state, &options)? })
}

/// The part of a routing's state that outlasts a new dump.
pub(super) fn lasting(old: &RoutedFabric) -> State {
    let State { drained, hold_down, jobs, failed: _, held: _, rebalance: _ } = old.state();
    State { drained, hold_down, jobs, ..State::default() }
}

impl Plan {
    /// With what changes in switches that hold `old`, and the stages that lead from there.
    pub(crate) fn compared_with(self, old: &RoutedFabric) -> Result<Plan> {
        Ok(Plan { changes: Some(changes::between(old, &self)?), ..self })
    }
}
