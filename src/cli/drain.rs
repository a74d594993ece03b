//! `lanewright drain` and `lanewright undrain`.

use std::path::PathBuf;

use super::{Answer, Console, route};
use crate::error::{Error, Result};
use crate::ops::drain::{self, Drain, Request};
use crate::report::route::{DrainView, PlanView};
use crate::site::folder::{self, Emit};

/// Move all traffic off cables, switches or a chassis, so that they can be unplugged
///
/// The folder is rewritten, and `deploy` then moves the traffic. A drain lasts until `undrain`.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lanewright drain routes leaf3:5 && lanewright deploy routes
  lanewright drain routes 'spine[2-3]' --dry-run")]
pub(super) struct DrainArgs {
    #[command(flatten)]
    parts: Parts,
}

/// Put drained cables, switches or a chassis back into use
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lanewright undrain routes leaf3:5 && lanewright deploy routes")]
pub(super) struct UndrainArgs {
    #[command(flatten)]
    parts: Parts,
}

#[derive(clap::Args)]
struct Parts {
    /// An output folder of `route`
    dir: PathBuf,
    /// SWITCH:PORT, SWITCH,SWITCH for the cables between two, a chassis, or switches by name, GUID or pattern
    #[arg(required = true, value_name = "PART")]
    parts: Vec<String>,
    #[arg(long, value_name = "LIST", help = Emit::HELP)]
    emit: Option<Emit>,
    /// Say what it would cost, but write nothing
    #[arg(long)]
    dry_run: bool,
}

impl DrainArgs {
    pub fn run(self, console: &Console) -> Result<Answer> {
        self.parts.run(drain::drain, console)
    }
}

impl UndrainArgs {
    pub fn run(self, console: &Console) -> Result<Answer> {
        self.parts.run(drain::undrain, console)
    }
}

impl Parts {
    fn run(self, change: fn(&Request) -> Result<Drain>, console: &Console) -> Result<Answer> {
        let dir = Some(self.dir.as_path()).filter(|_| !self.dry_run);
        dir.into_iter().try_for_each(|dir| folder::check(dir, false))?;
        let (_lock, progress) = (folder::lock(&self.dir), console.progress());
        let drain = match change(&Request {
            dir: &self.dir,
            parts: &self.parts,
            emit: self.emit.as_ref(),
            progress: &progress,
        }) {
            Err(Error::Disconnected { hosts }) => {
                return route::unreachable(
                    console,
                    format_args!("the drain would cut {} host(s) off", hosts.len()),
                    &hosts,
                );
            }
            drain => drain?,
        };
        let written = route::write(console, &drain.plan, dir, &progress)?;
        console.result(&drain, || DrainView {
            plan: PlanView { plan: &drain.plan, written: dir.zip(written.as_ref()) },
            cost: &drain.cost,
        })?;
        Ok(drain.plan.passes().into())
    }
}
