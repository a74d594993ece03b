//! `lanewright inspect`.

use std::path::PathBuf;

use super::fabric_args::FabricArgs;
use super::{Answer, Console};
use crate::error::Result;
use crate::ops::inspect::{Accepted, Compared, Request, inspect, read_plan};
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
    /// Check every cable against a plan: an earlier dump, a folder of `route`, or a preset
    #[arg(long, value_name = "PLAN")]
    expect: Option<PathBuf>,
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
        let request = Request {
            plan: self.expect.map(|path| read_plan(&path, names)).transpose()?,
            accepted: self.accept.map(|path| Accepted::read(&path)).transpose()?.unwrap_or_default(),
            fail: self.fail,
            failures: self.failures,
        };
        let inspection = inspect(self.fabric.read(console)?, &request, &console.progress())?;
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
