//! Routes a fabric from its earlier routing.

use super::{Options, Plan, changes};
use crate::error::Result;
use crate::fabric::Fabric;
use crate::ops::controller;
use crate::routing::{RoutedFabric, State};

/// Keeps the drains of `old`. `rebalance` is the percentage of all entries that may change for
/// balance alone; at 100 the fabric is routed anew, and only its LIDs are kept.
pub(crate) fn reroute(old: &RoutedFabric, fabric: Fabric, options: &Options, rebalance: f64) -> Result<Plan> {
    let plan = controller::derive(old.baseline(), fabric, State { rebalance, ..lasting(old) }, options)?;
    plan.compared_with(old)
}

/// The part of a routing's state that outlasts a new dump.
pub(super) fn lasting(old: &RoutedFabric) -> State {
    let State { drained, hold_down, failed: _, held: _, rebalance: _ } = old.state();
    State { drained, hold_down, ..State::default() }
}

impl Plan {
    /// With what changes in switches that hold `old`, and the stages that lead from there.
    pub(crate) fn compared_with(self, old: &RoutedFabric) -> Result<Plan> {
        Ok(Plan { changes: Some(changes::between(old, &self)?), ..self })
    }
}
