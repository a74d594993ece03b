//! `lanewright inspect`.

use std::path::PathBuf;

use super::fabric_args::FabricArgs;
use super::{Answer, Console};
use crate::error::Result;
use crate::format::counters;
use crate::ops::inspect::{Accepted, Compared, Request, inspect, read_tables};
use crate::report::inspect::InspectionView;
use crate::topology::{Severity, counted};

/// Say what a fabric is, and what is wrong with its cabling
#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 1 for a fabric in several pieces, and for findings that --fail-on covers."
)]
pub(super) struct Args {
    #[command(flatten)]
    fabric: FabricArgs,
    /// Check every cable against a plan: an earlier dump, a folder of `route`, a preset, or ibdm's .topo and UFM's .ndt files
    #[arg(long, value_name = "PLAN")]
    expect: Vec<PathBuf>,
    /// Port counters: a .db_csv or .pm file, or the output of ibqueryerrors or perfquery. Two readings, the older first, give rates
    #[arg(long, value_name = "FILE")]
    counters: Vec<PathBuf>,
    /// The tables that the fabric runs, or a folder of `route`: for the root of congestion, and the jobs on a bad cable
    #[arg(long, value_name = "FILE_OR_DIR")]
    lfts: Option<PathBuf>,
    /// Exit with 1 if a finding is this severe or worse: info, warning or error
    #[arg(long, value_name = "SEVERITY")]
    fail_on: Option<Severity>,
    /// Silence known findings: a file with one id per line, or the output of `inspect --json`
    #[arg(long, value_name = "FILE")]
    accept: Option<PathBuf>,
    /// Take a part out first: SWITCH:PORT, SWITCH,SWITCH, or nodes by name, GUID, pattern or host list
    #[arg(long, value_name = "PART")]
    fail: Vec<String>,
    /// Try the loss of each switch and each cable between switches, and rank them
    #[arg(long)]
    failures: bool,
    /// Do not shorten long lists
    #[arg(long)]
    all: bool,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<Answer> {
        let names = self.fabric.node_name_map.as_deref();
        let mut request = Request {
            counters: self.counters.iter().map(|path| counters::read(path)).collect::<Result<_>>()?,
            accepted: self.accept.map(|path| Accepted::read(&path)).transpose()?.unwrap_or_default(),
            fail: self.fail,
            failures: self.failures,
            ..Request::default()
        };
        self.expect.iter().try_for_each(|path| request.add_plan(path, names))?;
        let (dump, progress) = (self.fabric.read(console)?, console.progress());
        if dump.counters.is_some() || !request.counters.is_empty() || self.lfts.is_some() {
            request.tables = read_tables(&dump.fabric, &self.fabric.fabric, self.lfts.as_deref(), &progress)?;
        }
        let inspection = inspect(dump, &request, &progress)?;
        inspection.notes.iter().for_each(|note| console.note(note));
        if inspection.plan_compared == Some(Compared::Shape) {
            console.note("the plan's port numbers are not the fabric's, so only their shapes were compared");
        }
        if let Some(first) = inspection.stale.first() {
            let count = counted(inspection.stale.len(), "accepted finding");
            console.note(format_args!("{count} did not turn up, such as {}", crate::format::one_line(first)));
        }
        console.result(&inspection, || InspectionView { inspection: &inspection, all: self.all })?;
        Ok(inspection.passes(self.fail_on).into())
    }
}
