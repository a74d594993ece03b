//! From a dump, and perhaps an earlier folder, to a plan that knows what its folder will hold.

use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;

use super::{Options, Output, Plan, reroute, route};
use crate::engine::Preset;
use crate::error::Result;
use crate::fabric::{Cable, Fabric, Peer, Position};
use crate::ops::{controller, jobs};
use crate::progress::{Notes, Progress};
use crate::routing::{Derivation, Part, RoutedFabric, State};
use crate::site::folder::{self, Emit};
use crate::site::options::Source;
use crate::topology::{self, counted};

/// What `lanewright route` is asked for.
pub(crate) struct Request<'a> {
    /// The parts to take out of the dumped fabric.
    pub fail: &'a [String],
    /// The parts to take out of the earlier routing's baseline.
    pub retire: &'a [String],
    /// In place of the earlier routing's.
    pub hold_down: Option<u32>,
    /// The flows of jobs. They replace the earlier routing's jobs of the same names.
    pub flows: Option<&'a Path>,
    pub preset: &'a Preset,
    /// The folder to repair, and its routing.
    pub earlier: Option<(&'a Path, &'a RoutedFabric)>,
    /// The percentage of a repair's entries that may change for balance alone.
    pub rebalance: f64,
    /// The folder that will be replaced.
    pub output: Option<&'a Path>,
    pub emit: Option<&'a Emit>,
    pub opensm_conf: Option<&'a Path>,
    /// The dump has the nodes' own descriptions, so the earlier routing's names are kept.
    pub keeps_names: bool,
}

impl Request<'_> {
    /// The plan may fail verification: ask `Plan::passes`.
    pub fn plan(&self, dumped: Fabric, progress: Progress, notes: Notes) -> Result<Plan> {
        self.plan_with(
            dumped,
            self.earlier.map(|(_, old)| reroute::lasting(old)).unwrap_or_default(),
            progress,
            notes,
        )
    }

    /// The same with more of a state than the request gives.
    pub fn plan_with(
        &self,
        dumped: Fabric,
        mut state: State,
        progress: Progress,
        notes: Notes,
    ) -> Result<Plan> {
        let output = self.folder_content()?;
        let replaced =
            self.output.filter(|_| self.earlier.is_none()).and_then(|dir| folder::read_bundle(dir).ok());
        let known = self.earlier.map(|(_, old)| old).or(replaced.as_ref());
        let mut fabric = dumped;
        if let Some(known) = known {
            let note;
            (fabric, note) = topology::restore_unanswered(fabric, &known.fabric)?;
            note.iter().for_each(|note| notes(note));
        }
        if let Some(path) = self.flows {
            // A job may have hosts that are off now, if the baseline knows them.
            let read = |fabric: &Fabric| jobs::from_flows(fabric, path, None);
            let of_baseline =
                |error| self.earlier.map_or(Err(error), |(_, old)| read(&old.baseline().fabric));
            jobs::put(&mut state.jobs, read(&fabric).or_else(of_baseline)?)?;
        }
        let failed = topology::named_parts(&fabric, self.fail, "fail")?;
        let is_between_switches =
            |at: &&Position| !matches!(fabric.cable(**at), Some(Cable { peer: Peer::Endpoint(_), .. }));
        state.failed.extend(failed.iter().filter(is_between_switches).map(|&at| Part::at(&fabric, at)));
        state.hold_down = self.hold_down.or(state.hold_down);
        let fabric = topology::without_parts(&fabric, &failed)?;
        let options = Options {
            uses_plugin: output.emit.asks_for_plugin(),
            progress,
            advises: true,
            is_live: self.keeps_names,
            ..Options::new(self.preset)
        };
        let mut plan = match self.earlier {
            Some((_, old)) => {
                let retired = (!self.retire.is_empty())
                    .then(|| controller::retire(old.baseline(), &fabric, self.retire, &options))
                    .transpose()?;
                let state = State { rebalance: self.rebalance.max(state.rebalance), ..state };
                controller::derive(retired.as_ref().unwrap_or(old.baseline()), fabric, state, &options)?
            }
            None if state.jobs.is_empty() => with_state(route(fabric, &options)?, state),
            None => with_jobs(route(fabric, &options)?, state, &options)?,
        };
        plan.notes.extend(known.and_then(|old| dropped(old, &plan.routed)));
        plan.notes.extend(known.and_then(|old| dropped_jobs(old, &plan.routed)));
        if let Some(old) = known.filter(|_| self.earlier.is_some() || output.emit.has_stages()) {
            plan = plan.compared_with(old)?;
        }
        plan.notes.extend(output.emit.note_on_path_sl(&plan.routed));
        Ok(Plan { output, ..plan })
    }

    /// What is asked for overrides what the earlier folder has. A folder that is routed anew goes on
    /// holding the site's options, since an OpenSM may be reading them from there.
    fn folder_content(&self) -> Result<Output> {
        let mut output = self.earlier.map(|(dir, _)| Output::like(dir)).transpose()?.unwrap_or_default();
        output.emit = self.emit.cloned().unwrap_or(output.emit);
        output.opensm_conf = match (self.opensm_conf, self.output) {
            (Some(file), _) => Source::named(file)?,
            (None, Some(dir)) if output.opensm_conf == Source::Usual => folder::remembered_source(dir)?,
            _ => output.opensm_conf,
        };
        Ok(output)
    }
}

/// A fresh routing, which is its own baseline.
fn with_state(mut plan: Plan, state: State) -> Plan {
    if state != State::default() {
        let derivation = Derivation { baseline: plan.routed.clone(), state, with_absent: None };
        plan.routed.routing.provenance.derivation = Some(Arc::new(derivation));
    }
    plan
}

fn with_jobs(fresh: Plan, state: State, options: &Options) -> Result<Plan> {
    if !fresh.passes() {
        return Ok(fresh);
    }
    let fitted: Plan = controller::derive(&fresh.routed, fresh.routed.fabric.clone(), state, options)?;
    let notes: Vec<String> = fresh.notes.into_iter().chain(fitted.notes).unique().collect();
    Ok(Plan { reason: fresh.reason, notes, state: None, ..fitted })
}

fn dropped_jobs(old: &RoutedFabric, new: &RoutedFabric) -> Option<String> {
    let gone: usize =
        old.jobs().iter().filter(|job| new.jobs().iter().all(|own| own.name != job.name)).count();
    (gone > 0).then(|| {
        format!(
            "the routes are no longer fitted to {}; --from keeps the jobs of a folder",
            counted(gone, "job")
        )
    })
}

/// A note on the parts that the old folder kept out of use, and that the new one uses.
fn dropped(old: &RoutedFabric, new: &RoutedFabric) -> Option<String> {
    let (before, after) = (old.state(), new.state());
    let is_used = |part: &&Part| {
        !after.drained.contains(part)
            && !after.failed.contains(part)
            && part.position(&new.fabric).is_some_and(|at| part.is_switch() || new.fabric.cable(at).is_some())
    };
    match [before.drained, before.failed].map(|parts| parts.iter().filter(is_used).count()) {
        [0, 0] => None,
        [0, failed] => Some(format!(
            "the routes again take {} that --fail had named; `drain` keeps a part out of use",
            counted(failed, "part")
        )),
        [drained, _] => Some(format!(
            "the routes again take {}; --from keeps the drains of a folder",
            counted(drained, "drained part")
        )),
    }
}
