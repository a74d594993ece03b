//! `lanewright job`.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::Serialize;
use serde_json::json;

use super::table_args::TableArgs;
use super::{Answer, Console, route};
use crate::error::{Error, Result};
use crate::ops::jobs::{self, Request, Shown, Traffic};
use crate::ops::route::Plan;
use crate::ops::summary::SCHEMA;
use crate::report::jobs::ChangeView;
use crate::site::folder::{self, Emit};
use crate::traffic::JobPattern;

/// Fit a folder's tables to the jobs that are running, and see why a job is slow
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lanewright job add routes train --nodes 'gpu[001-032]' --pattern tp=8,pp=4 && lanewright deploy routes
  lanewright job remove routes train && lanewright deploy routes
  lanewright job show fabric.topo --lfts tables.txt --nodes 'gpu[001-032]' --pattern ring")]
pub(super) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Fit the entries towards a job's hosts to its flows, and write its best order of ranks
    #[command(group(clap::ArgGroup::new("traffic").args(["nodes", "flows"]).required(true)))]
    Add {
        #[command(flatten)]
        folder: Folder,
        /// It replaces a job of the same name
        name: String,
        #[command(flatten)]
        traffic: TrafficArgs,
    },
    /// Give the hosts of jobs the baseline's entries again
    Remove {
        #[command(flatten)]
        folder: Folder,
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
    },
    /// Say where a job runs, which links it shares, and what fitted routes gain; nothing is changed
    Show {
        #[command(flatten)]
        tables: TableArgs,
        /// One of the folder's jobs [default: all]
        name: Option<String>,
        #[command(flatten)]
        traffic: TrafficArgs,
    },
    /// Print the names of a folder's jobs, one on each line
    List {
        /// An output folder of `route`
        dir: PathBuf,
    },
}

#[derive(clap::Args)]
struct Folder {
    /// An output folder of `route`
    dir: PathBuf,
    #[arg(long, value_name = "LIST", help = Emit::HELP)]
    emit: Option<Emit>,
    /// Say what it would gain, but write nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(clap::Args)]
struct TrafficArgs {
    /// The job's servers, in the order of its ranks: a Slurm host list, or names, GUIDs or patterns
    #[arg(long, value_name = "HOSTLIST")]
    nodes: Option<String>,
    /// ring, butterfly, all-to-all, halo[:XxYxZ], or sizes such as tp=8,dp=4,pp=2,ep=4 [default: a ring and a butterfly]
    #[arg(long, value_name = "PATTERN", requires = "nodes", conflicts_with = "flows")]
    pattern: Option<JobPattern>,
    /// In place of --nodes: a CSV of source, destination and bytes, and perhaps phase
    #[arg(long, value_name = "FLOWS.csv", conflicts_with = "nodes")]
    flows: Option<PathBuf>,
}

impl TrafficArgs {
    fn traffic(self) -> Option<Traffic> {
        let pattern: JobPattern = self.pattern.unwrap_or_default();
        self.nodes.map(|nodes| Traffic::Pattern { nodes, pattern }).or(self.flows.map(Traffic::Flows))
    }
}

#[derive(Serialize)]
struct Change<'a> {
    #[serde(flatten)]
    plan: &'a Plan,
    /// That of the job which was added.
    host_file: Option<&'a Path>,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<Answer> {
        match self.action {
            Action::Add { folder, name, traffic } => {
                let traffic: Traffic =
                    traffic.traffic().ok_or(Error::Refused("give --nodes or --flows".into()))?;
                folder.change(Some(&name), console, |request| jobs::add(request, &name, &traffic))
            }
            Action::Remove { folder, names } => {
                folder.change(None, console, |request| jobs::remove(request, &names))
            }
            Action::Show { tables, name, traffic } => {
                let (routed, traffic) = (tables.read(console)?, traffic.traffic());
                let shown: Shown =
                    jobs::show(&routed, name.as_deref(), traffic.as_ref(), &console.progress())?;
                shown.notes.iter().for_each(|note| console.note(note));
                console.result(&shown, || &shown)?;
                Ok(shown.jobs.iter().all(|job| job.lost_flows == 0).into())
            }
            Action::List { dir } => {
                let names: Vec<String> =
                    folder::read_bundle(&dir)?.jobs().iter().map(|job| job.name.clone()).collect();
                let text = || names.iter().map(|name| crate::format::one_line(name) + "\n").join("");
                console.result(&json!({"schema": SCHEMA, "jobs": names}), text).map(|()| Answer::Yes)
            }
        }
    }
}

impl Folder {
    fn change(
        self,
        added: Option<&str>,
        console: &Console,
        change: impl FnOnce(&Request) -> Result<Plan>,
    ) -> Result<Answer> {
        let dir: Option<&Path> = Some(self.dir.as_path()).filter(|_| !self.dry_run);
        dir.into_iter().try_for_each(|dir| folder::check(dir, false))?;
        let (_lock, progress) = (folder::lock(&self.dir), console.progress());
        let plan: Plan = change(&Request { dir: &self.dir, emit: self.emit.as_ref(), progress: &progress })?;
        let written = route::write(console, &plan, dir, &progress)?;
        let host_file = added.map(|name| self.dir.join(folder::host_file_name(name)));
        let host_file: Option<&Path> = host_file.as_deref().filter(|path| written.is_some() && path.exists());
        let written: Option<&Path> = dir.filter(|_| written.is_some());
        console.result(&Change { plan: &plan, host_file }, || ChangeView {
            plan: &plan,
            added,
            host_file,
            written,
        })?;
        Ok(plan.passes().into())
    }
}
