//! Derives tables from a baseline and a state. `route --from`, `drain`, `deploy` and the plugin all
//! come through here, so they give the same tables for the same state, whatever happened before.
//!
//! | Step | Module |
//! |---|---|
//! | New hardware joins the baseline | `baseline` |
//! | Drained, flapping and slow cables are set aside | `usable` |
//! | The baseline's routes are repaired for the rest | `repair` |
//! | The entries towards jobs' hosts are fitted to their flows | `jobs` |
//! | Absent hosts and switches get rows too | `absent` |
//! | The way from the installed tables to these is staged | `update` |
//!
//! `flaps` adds to the state, `reading` and `loader` take the stages into OpenSM by files, and
//! `metrics` reports the result.

mod absent;
mod baseline;
mod flaps;
mod jobs;
mod loader;
mod metrics;
mod reading;
mod repair;
mod status;
#[cfg(test)]
mod tests;
mod update;
mod usable;

use std::sync::Arc;

pub(crate) use baseline::retire;
pub(crate) use flaps::{Flaps, now};
pub(crate) use loader::{Loader, Reload, TIMEOUT, pauses};
pub(crate) use metrics::{Figures, Metrics};
pub(crate) use reading::{Difference, Reading};
pub(crate) use status::{Status, label};
pub(crate) use update::{Update, lanes_differ};

use super::jobs::Slowdowns;
use super::route::{self, Options, Plan};
use crate::engine::Ceiling;
use crate::error::{Error, Result};
use crate::fabric::Fabric;
use crate::routing::{Derivation, RoutedFabric, State};
use crate::site::folder;
use baseline::Renewal;
use repair::Routes;

/// The tables for the fabric as it is now, under the LIDs of the baseline. They may fail
/// verification: ask `Plan::passes`.
pub(crate) fn derive(
    baseline: &RoutedFabric,
    fabric: Fabric,
    state: State,
    options: &Options,
) -> Result<Plan> {
    if !(0.0..=100.0).contains(&state.rebalance) {
        return Err(Error::Refused(format!(
            "rebalancing takes a percentage from 0 to 100, not {}",
            state.rebalance
        )));
    }
    if !options.is_live
        && fabric.nodes().all(|node| baseline.fabric.by_port_guid(fabric.port_guid(node)).is_none())
    {
        return Err(Error::Refused(
            "the old routing is for another fabric: the two have no GUID in common".into(),
        ));
    }
    let (fabric, note) = route::main_piece(fabric, options)?;
    let mut preset = options.preset.clone();
    let has_same_settings = baseline::has_settings(baseline, &preset)?;
    if has_same_settings {
        preset.ceiling = Some(loaded_ceiling(baseline, options));
    }
    let options = &Options { preset: &preset, ..*options };
    let renewal = match () {
        _ if state.rebalance == 100.0 => Renewal::Because("as asked"),
        _ if !has_same_settings => Renewal::Because("the settings differ from the old routing's"),
        _ if preset.ceiling.is_some_and(|ceiling| !ceiling.admits(&baseline.routing)) => {
            Renewal::Because("the old routes need more VLs or SL2VL tables than the deployment carries")
        }
        _ => Renewal::IfBetter,
    };
    let mut plan = from_baseline(baseline, &fabric, state.clone(), renewal, options)?;
    if !plan.passes() && renewal == Renewal::IfBetter {
        // An earlier release may have written a baseline that this one's proof refuses.
        let renewal = Renewal::Because("the old routes are not safe on this fabric");
        plan = from_baseline(baseline, &fabric, state, renewal, options)?;
    }
    plan.notes.splice(..0, note);
    Ok(plan)
}

fn from_baseline(
    old: &RoutedFabric,
    fabric: &Fabric,
    mut state: State,
    renewal: Renewal,
    options: &Options,
) -> Result<Plan> {
    let baseline::Adopted { mut baseline, fabric, reason, mut notes } =
        baseline::adopt(old, fabric, &mut state, renewal, options)?;
    if state.rebalance == 100.0 && fabric.cable_count() == baseline.fabric.cable_count() {
        // The baseline is new already, and a drain must go on costing only what it touches.
        state.rebalance = 0.0;
    }
    let (mut routes, set_aside) = usable::best_routes(&baseline, &fabric, &state, options)?;
    if state.rebalance > 0.0
        && routes.site.fabric.cable_count() == baseline.fabric.cable_count()
        && set_aside.unused.is_empty()
    {
        // No cable is missing, so the better balance belongs to the baseline.
        baseline.routing = routes.routed().routing_on(&baseline.fabric)?;
        state.rebalance = 0.0;
    }
    let without_jobs: Option<RoutedFabric> = jobs::fit(&mut routes, &mut state.jobs)?;
    notes.append(&mut routes.site.notes);
    let core = routes.routed();
    let Routes { site, analysis, anew, rebalanced, .. } = routes;
    let routing = core.routing_on(&fabric)?;
    let (site, analysis) = match analysis.filter(|_| site.fabric == fabric) {
        Some(analysis) => (site, analysis),
        None => {
            let site = if site.fabric == fabric { site } else { repair::prepare(fabric, options)? };
            let analysis = site.analyse(&routing);
            (site, analysis)
        }
    };
    let reason = anew.or(reason).unwrap_or_else(|| "the old routes are kept wherever they work".into());
    let mut plan = site.into_plan(routing, analysis, reason)?;
    plan.preset = options.preset.clone();
    plan.routed.routing.provenance.preset.clone_from(&baseline.routing.provenance.preset);

    if let Some(before) = without_jobs {
        plan.jobs = Some(Slowdowns::new(&before, &core, &state.jobs, options.preset));
    }

    let mut with_absent = None;
    if options.keeps_absent_rows
        && baseline.fabric.nodes().count() > plan.routed.fabric.nodes().count()
        && plan.passes()
    {
        with_absent = Some(absent::rows(&baseline, core, plan.verdict().any_sl(), options, &mut notes)?);
    }
    let status = Status::new(&baseline.fabric, &plan.routed.fabric, &state, &set_aside);
    notes.extend(
        status.indispensable.iter().map(|cable| format!("{cable} stays in use, as hosts have no other way")),
    );
    plan.notes.splice(..0, notes);
    if state != State::default() || plan.routed != baseline {
        plan.routed.routing.provenance.derivation =
            Some(Arc::new(Derivation { baseline, state, with_absent }));
    }
    Ok(Plan { state: Some(status), unused: set_aside.unused, rebalanced, ..plan })
}

/// A running OpenSM can take new routes, but neither more VLs nor another way of loading.
fn loaded_ceiling(baseline: &RoutedFabric, options: &Options) -> Ceiling {
    let per_port = options.uses_plugin || folder::needs_plugin(baseline);
    Ceiling { vls: baseline.vls(), per_port }.and(options.preset.ceiling)
}
