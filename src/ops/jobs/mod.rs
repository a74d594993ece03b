//! Adds jobs to a folder and removes them, and says why one is slow.

mod define;
mod show;
mod slowdowns;

use std::path::Path;

use itertools::Itertools;

pub(crate) use define::{Traffic, from_flows};
pub(crate) use show::{JobReport, Shown, show};
pub(crate) use slowdowns::{Slowdown, Slowdowns};

use super::route::{self, Plan};
use crate::error::{Error, Result};
use crate::progress::Progress;
use crate::routing::{Job, RoutedFabric, State};
use crate::site::folder::{self, Emit};

/// Several times the flows of the largest training jobs that fill a subnet.
const MAX_FLOWS: usize = 4_000_000;
/// Each name of a phase takes a number for every link.
const MAX_PHASES: usize = 256;

pub(crate) struct Request<'a> {
    pub dir: &'a Path,
    /// In place of what the folder has.
    pub emit: Option<&'a Emit>,
    pub progress: Progress<'a>,
}

/// A job of the same name is replaced, as when Slurm starts one again.
pub(crate) fn add(request: &Request, name: &str, traffic: &Traffic) -> Result<Plan> {
    let old: RoutedFabric = folder::read_bundle(request.dir)?;
    let mut state: State = old.state();
    put(&mut state.jobs, vec![traffic.job(old.baseline(), name)?])?;
    restate(request, &old, state)
}

/// A name that no job has gets a note, so that an epilog may run twice.
pub(crate) fn remove(request: &Request, names: &[String]) -> Result<Plan> {
    let old: RoutedFabric = folder::read_bundle(request.dir)?;
    let mut state: State = old.state();
    let unknown = names.iter().filter(|&name| state.jobs.iter().all(|job| job.name != *name));
    let notes: Vec<String> = unknown.map(|name| format!("the folder has no job {name:?}")).collect();
    state.jobs.retain(|job| !names.contains(&job.name));
    let mut plan: Plan = restate(request, &old, state)?;
    plan.notes.extend(notes);
    Ok(plan)
}

/// Stages are looked for only if the folder holds them, since `deploy` finds its own.
fn restate(request: &Request, old: &RoutedFabric, state: State) -> Result<Plan> {
    let plan: Plan = route::restate((request.dir, old), state, request.emit, request.progress)?;
    if plan.output.emit.has_stages() { plan.compared_with(old) } else { Ok(plan) }
}

/// Appends jobs, in place of those of the same names.
pub(crate) fn put(jobs: &mut Vec<Job>, new: Vec<Job>) -> Result<()> {
    jobs.retain(|job| new.iter().all(|own| own.name != job.name));
    jobs.extend(new);
    let phases = jobs.iter().flat_map(|job| &job.phases);
    Error::check_range(
        "the number of all jobs' flows",
        phases.clone().map(|phase| phase.flows.len()).sum(),
        0..=MAX_FLOWS,
    )?;
    Error::check_range(
        "the number of phases",
        phases.map(|phase| &phase.name).unique().count(),
        0..=MAX_PHASES,
    )
}
