//! `lanewright report`.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::json;

use super::verify::AuditArgs;
use super::{Answer, Console, destination};
use crate::error::{Error, Result};
use crate::fabric::Links;
use crate::format;
use crate::ops::audit::Audit;
use crate::ops::jobs;
use crate::ops::summary::{SCHEMA, Summary};
use crate::report::html::Page;
use crate::study::plots;
use crate::study::{Chart, read_charts};
use crate::topology::{self, Hints};

/// Write one self-contained HTML page about a fabric and its tables
///
/// The page draws the fabric with its load, findings and any credit loop, and traces paths between
/// hosts. It takes what `verify` takes, or a fabric alone. The exit status is 0 whatever it shows.
#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    audit: AuditArgs,
    /// The page to write; - is standard output
    #[arg(short, long, value_name = "FILE.html")]
    output: PathBuf,
    /// Open the page on this job of the folder, and leave the others out
    #[arg(long, value_name = "NAME")]
    job: Option<String>,
    /// Include the plots in a folder of `simulate -o` or `sweep`; may be repeated
    #[arg(long, value_name = "DIR")]
    plots: Vec<PathBuf>,
    /// Plot throughput and latency from a short simulation [default: up to 1,200 hosts, without --plots]
    #[arg(long, conflicts_with = "no_simulate")]
    simulate: bool,
    /// Run no simulation
    #[arg(long)]
    no_simulate: bool,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<Answer> {
        let output = destination::file(Some(&self.output), self.audit.files(), console)?;
        if output.is_none() {
            console.reserve_stdout()?;
        }
        let mut plots: Vec<_> = self.plots.iter().map(|path| read_charts(path)).flatten_ok().try_collect()?;
        let input = &self.audit.tables.input;
        if input.join(Chart::ALL_FILE).exists() {
            let advice =
                "this folder holds a simulation; name the routing that it ran on, and give this with --plots";
            return Err(Error::in_file(input, advice));
        }
        let title = &input
            .canonicalize()
            .as_deref()
            .unwrap_or(input)
            .file_name()
            .unwrap_or_default()
            .display()
            .to_string();
        let save = |page: Page| match output {
            Some(path) => format::save(path, |out| page.write(out)),
            None => console.stream(|out| page.write(out)),
        };
        let passes = if self.audit.is_bare_fabric() && !self.simulate && self.job.is_none() {
            let dump = self.audit.fabric(console)?;
            let (fabric, links) = (&dump.fabric, &Links::new(&dump.fabric));
            let shape = &topology::recognise(fabric, links, &Hints::default());
            let summary = &Summary::new(fabric, links, shape);
            save(Page {
                title,
                fabric,
                shape,
                summary,
                audit: None,
                jobs: &[],
                shows_job: false,
                plots: &plots,
            })?;
            None
        } else {
            let audit = self.audit.audit(console)?;
            plots.extend(self.simulated(&audit, console)?);
            let Audit { routed, shape, summary, .. } = &audit;
            let (jobs, shows_job) = (
                &jobs::show(routed, self.job.as_deref(), None, &console.progress())?.jobs,
                self.job.is_some(),
            );
            save(Page {
                title,
                fabric: &routed.fabric,
                shape,
                summary,
                audit: Some(&audit),
                jobs,
                shows_job,
                plots: &plots,
            })?;
            Some(audit.passes)
        };
        if let Some(file) = output.map(Path::to_string_lossy) {
            console.result(&json!({"schema": SCHEMA, "file": file, "passes": passes}), || {
                format!("wrote {file}\n")
            })?;
        }
        Ok(Answer::Yes)
    }

    fn simulated(&self, audit: &Audit, console: &Console) -> Result<Vec<Chart>> {
        let (input, tables) = (&self.audit.tables.input, self.audit.tables.request().tables());
        // The simulator reads the files again, which a pipe does not allow.
        let is_stored = |path: &Path| path.is_file() || path.is_dir();
        let is_easy = audit.passes
            && (2..=plots::QUICK_HOSTS).contains(&audit.summary.fabric.hosts)
            && is_stored(input)
            && tables.as_ref().is_none_or(|tables| is_stored(&tables.lfts));
        if !self.simulate && (self.no_simulate || !is_easy || !self.plots.is_empty()) {
            return Ok(Vec::new());
        }
        match plots::load_curves(input, tables.as_ref(), &console.progress()) {
            Err(error) if !self.simulate => {
                console.note(format!("the page has no simulation: {error}"));
                Ok(Vec::new())
            }
            charts => charts,
        }
    }
}
