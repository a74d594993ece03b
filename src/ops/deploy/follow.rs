//! Derives the tables for the fabric as it is now from a stored routing.

use std::path::Path;

use super::Request;
use super::target::Target;
use crate::error::{Error, Result};
use crate::fabric::Fabric;
use crate::ops::controller::{self, Flaps};
use crate::ops::diff;
use crate::ops::route::Plan;
use crate::routing::{RoutedFabric, State};
use crate::site::folder::Emit;
use crate::topology;

/// Derives a plan from a folder and its routing, for a fabric and a state.
pub(crate) type Planner<'a> = &'a dyn Fn((&Path, &RoutedFabric), Fabric, State) -> Result<Plan>;

pub(super) struct Followed {
    pub target: Target,
    pub plan: Plan,
    /// False if the stored routing is the target.
    pub is_new: bool,
}

/// `home` is the folder that OpenSM runs from, beside which the history of flaps is kept.
pub(super) fn follow(request: &Request, stored: &Target, live: &Fabric, home: &Path) -> Result<Followed> {
    let old = &stored.routed;
    let (fabric, note) = topology::restore_unanswered(live.clone(), &old.fabric)?;
    let mut state = old.state();
    // A standby has seen no flaps, and takes the master's word.
    if !request.standby_only {
        let path = Flaps::path(home);
        let mut flaps = Flaps::read(&path)?;
        // The plugin sees every flap, so the history is its own.
        if flaps.observe(old, &fabric, controller::now()) && !request.dry_run && !stored.uses_plugin {
            flaps.save(&path)?;
        }
        state.held = flaps.held();
    }
    let mut plan = (request.planner)((request.dir, old), fabric, state)?;
    if !plan.passes() {
        return Err(Error::Unverified);
    }
    plan.notes.extend(note);
    if plan.output.emit == Emit::like(request.dir) {
        plan.output.emit = Emit::kept_in(request.dir);
    }
    let is_new = plan.changes.as_ref().is_none_or(|changes| changes.entries + changes.ports > 0)
        || plan.routed.state() != old.state()
        || plan.routed.routing.provenance.preset != old.routing.provenance.preset
        || !diff::of_fabrics(&old.fabric, &plan.routed.fabric).changes.is_empty();
    let target = if is_new { Target::of_routing(&plan.routed, stored.uses_plugin)? } else { stored.clone() };
    Ok(Followed { target, plan, is_new })
}
