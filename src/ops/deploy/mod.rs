//! Takes a folder of `route` into OpenSM: derive the tables for the fabric as it is, load them in
//! stages, read them back, and go back if need be.

mod assess;
mod follow;
mod install;
mod round;
mod target;

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

use super::controller::{Difference, Status};
use crate::error::Result;
use crate::fabric::Guid;
use crate::progress::Progress;
use crate::site::options::Source;
pub(crate) use follow::Planner;
use round::Wanted;

/// How often one run starts over for a fabric that changes under it.
const ROUNDS: usize = 3;

pub(crate) struct Request<'a> {
    pub dir: &'a Path,
    pub live: &'a Path,
    pub dry_run: bool,
    pub rollback: bool,
    /// Whether OpenSM may be restarted, and its service if the user names that.
    pub restart: Option<Option<&'a str>>,
    pub opensm_conf: Option<Source>,
    /// In place of those that the live folder remembers.
    pub standbys: Option<Vec<String>>,
    /// This host's manager is a standby, so the switches will not hold its tables yet.
    pub standby_only: bool,
    /// How long OpenSM has to load the tables.
    pub timeout: Duration,
    /// The file for metrics or none, in place of what the live folder remembers.
    pub metrics: Option<Option<PathBuf>>,
    pub timer: Option<Timer>,
    pub planner: Planner<'a>,
    pub progress: Progress<'a>,
}

/// The settings of a run that nobody watches. It changes nothing unless the switches need that.
pub(crate) struct Timer {
    /// A shell command that prints the fabric.
    pub discover: Option<String>,
    /// A shell command that has OpenSM load the folder.
    pub reload: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Outcome {
    /// The folder fails its own check, or does not fit the live fabric. Nothing was changed.
    #[default]
    Unfit,
    /// A dry run found nothing against it.
    Checked,
    /// OpenSM would have to be restarted, and may not be. Nothing was changed.
    NeedsRestart,
    /// The live folder is written, but no OpenSM runs from it.
    NotLoaded,
    /// The live folder of this standby is written.
    Installed,
    /// The switches hold the routing.
    Deployed,
    /// The switches did not take it, and hold the previous routing again.
    RolledBack,
    /// The switches did not take it, and no previous routing could be confirmed.
    Differs,
}

/// What `deploy` found and did. It names options, and never gives their values.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Deploy {
    pub schema: u32,
    pub outcome: Outcome,
    /// The folder that OpenSM runs from.
    pub live: PathBuf,
    /// The last four bytes of the bundle, as the plugin logs them.
    pub checksum: String,
    pub uses_plugin: bool,
    /// The OpenSM processes that run from the live folder.
    pub managers: Vec<String>,
    /// Between the switches' tables before, and the routing.
    pub changes: Option<Difference>,
    /// How the fabric differs from the routing's baseline.
    pub state: Option<Status>,
    pub changed_options: Vec<String>,
    pub needs_restart: bool,
    pub restart_reasons: Vec<String>,
    /// Why the outcome is not `deployed`.
    pub faults: Vec<String>,
    pub standbys: Vec<Standby>,
    pub notes: Vec<String>,
    /// The port of this host on the fabric, which names the service of its OpenSM on Debian.
    pub port: Option<Guid>,
    /// The timer found nothing to do.
    #[serde(skip)]
    pub is_idle: bool,
    /// The fabric changed while the routing was loaded.
    #[serde(skip)]
    is_outdated: bool,
}

#[derive(Debug, Serialize)]
pub(crate) struct Standby {
    pub host: String,
    /// Why it did not get the folder.
    pub error: Option<String>,
}

pub(crate) fn deploy(request: &Request) -> Result<Deploy> {
    let (first, later) =
        if request.rollback { (Wanted::Previous, Wanted::Current) } else { (Wanted::Folder, Wanted::Folder) };
    let mut report = round::run(request, first)?;
    for _ in 1..ROUNDS {
        if report.is_outdated {
            report = round::run(request, later)?;
        }
    }
    Ok(report)
}
