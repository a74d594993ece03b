//! `lanewright deploy`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use itertools::Itertools;

use super::{Answer, Console, route};
use crate::error::{Error, Result};
use crate::ops::controller::TIMEOUT;
use crate::ops::deploy::{self, Outcome, Request, Timer};
use crate::site::options::Source;

/// On the subnet manager's host: derive a folder's tables for the live fabric, and make OpenSM load them
///
/// They are installed, in safe stages, into a live folder that only this command writes. The switches
/// are then read back, and if they differ the previous routing is restored.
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
    /// How long OpenSM has to load each stage
    #[arg(long, value_name = "SECONDS", default_value_t = TIMEOUT)]
    timeout: u32,
    /// Write Prometheus metrics to this file, or to none; it is remembered, and the plugin writes there too
    #[arg(long, value_name = "FILE")]
    metrics: Option<PathBuf>,
    /// For the timer: act and print only if something has changed, and heed /etc/default/lanewright's variables
    #[arg(long, conflicts_with_all = ["rollback", "standby_only"])]
    timer: bool,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<Answer> {
        let hosts = self.standby.iter().filter(|&host| host != "none").cloned();
        let setting = |name: &str| std::env::var(name).ok().filter(|value| self.timer && !value.is_empty());
        let timer = Timer { discover: setting("LANEWRIGHT_DISCOVER"), reload: setting("LANEWRIGHT_RELOAD") };
        let route = route::Args::of_timer(&setting("LANEWRIGHT_OPTIONS").unwrap_or_default())?;
        let metrics = |path: &PathBuf| match path.as_os_str() == "none" {
            true => Ok(None),
            false => match std::path::absolute(path).map_err(Error::io(path))? {
                file if file.parent().is_some_and(Path::is_dir) && !file.is_dir() => Ok(Some(file)),
                _ => Err(Error::in_file(path, "the metrics need a file in a folder that exists")),
            },
        };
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
            metrics: self.metrics.as_ref().map(metrics).transpose()?,
            timer: self.timer.then_some(timer),
            planner: &|earlier, fabric, state| route.follow(earlier, fabric, state, console),
            progress: &console.progress(),
        })?;
        report.notes.iter().unique().for_each(|note| console.note(note));
        console.result(&report, || if report.is_idle { String::new() } else { report.to_string() })?;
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
