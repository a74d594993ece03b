//! `lanewright deploy`.

use std::path::PathBuf;
use std::time::Duration;

use super::{Answer, Console};
use crate::error::{Error, Result};
use crate::ops::deploy::{self, Outcome, Request};
use crate::site::options::Source;

/// On the subnet manager's host: check a folder against the live fabric, and make OpenSM load it
///
/// The routing is installed into a live folder that only this command writes. The switches are then
/// read back, and if they differ the previous routing is restored.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lanewright deploy routes --dry-run
  lanewright deploy routes --standby sm2
  lanewright deploy routes --rollback")]
pub(super) struct Args {
    /// An output folder of `route`
    dir: PathBuf,
    /// Say what would change, and whether OpenSM must be restarted
    #[arg(long)]
    dry_run: bool,
    /// Go back to the routing that ran before the present one
    #[arg(long)]
    rollback: bool,
    /// Stop and start OpenSM's systemd service if the routing needs that [default: the one it runs in]
    #[arg(long, value_name = "UNIT", num_args = 0..=1, require_equals = true)]
    restart: Option<Option<String>>,
    /// The folder that OpenSM runs from
    #[arg(long, value_name = "DIR", default_value = "/var/lib/lanewright/live")]
    live: PathBuf,
    /// The site's OpenSM options on this host, or none; it is remembered [default: those of `route`]
    #[arg(long, value_name = "FILE")]
    opensm_conf: Option<PathBuf>,
    /// Also install it on this standby manager's host, through ssh, or on none; it is remembered
    #[arg(long, value_name = "HOST")]
    standby: Vec<String>,
    /// On a standby's host: check and install, but do not wait for the switches to hold it
    #[arg(long, conflicts_with = "standby")]
    standby_only: bool,
    /// How long OpenSM has to load the tables
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    timeout: u32,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<Answer> {
        let hosts = self.standby.iter().filter(|&host| host != "none").cloned();
        let report = deploy::deploy(&Request {
            dir: &self.dir,
            live: &self.live,
            dry_run: self.dry_run,
            rollback: self.rollback,
            restart: self.restart.as_ref().map(Option::as_deref),
            opensm_conf: self.opensm_conf.as_deref().map(Source::named).transpose()?,
            standbys: (!self.standby.is_empty()).then(|| hosts.collect()),
            standby_only: self.standby_only,
            timeout: Duration::from_secs(self.timeout.into()),
            progress: &console.progress(),
        })?;
        report.notes.iter().for_each(|note| console.note(note));
        console.result(&report, || &report)?;
        let could_not = |why: &str| Err(Error::Refused(why.into()));
        match report.outcome {
            Outcome::NotLoaded => {
                could_not("no OpenSM was signalled, because none runs from the live folder")
            }
            Outcome::NeedsRestart => could_not(
                "OpenSM must be restarted for this routing; give --restart, or stop OpenSM, deploy, and start it",
            ),
            _ if report.standbys.iter().any(|standby| standby.error.is_some()) => {
                could_not("a standby did not get the routing, and would install another if it took over")
            }
            Outcome::Checked | Outcome::Installed | Outcome::Deployed => Ok(Answer::Yes),
            Outcome::Unfit | Outcome::RolledBack | Outcome::Differs => Ok(Answer::No),
        }
    }
}
