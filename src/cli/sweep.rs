//! `lanewright sweep`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use super::simulate::{self, Keys};
use super::{Answer, Console, destination};
use crate::error::{Error, Result};
use crate::ops::summary::SCHEMA;
use crate::study::sweep::{Share, Slurm, Sweep};

/// Run a scenario over loads, seeds and any other key, and keep every finished point
///
/// Run the same command again to resume: points that are in DIR and whose inputs have not changed
/// are not simulated twice.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lanewright sweep routes --traffic uniform --loads 0.1:1:0.1 --seeds 5 -o curve
  lanewright sweep routes --traffic hotspot:0.1 --vary cc=none,ib,dcqcn --seeds 3 -o mechanisms
  lanewright sweep my.toml --vary switch.buffer=32KiB,64KiB,128KiB -o buffers
  lanewright sweep my.toml -o big --slurm --sbatch=--partition=short --sbatch=--time=30")]
pub(super) struct Args {
    /// A folder of `route`, a fabric with --lfts, or a scenario
    #[arg(value_name = "DIR|FABRIC|SCENARIO")]
    input: PathBuf,
    /// Where the points, the tables and the plots go
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Loads for `traffic`: a list such as 0.1,0.5,0.9, or FIRST:LAST:STEP
    #[arg(long, value_name = "LIST", conflicts_with = "load")]
    loads: Option<String>,
    /// Run with each of these values of a key, listed as for --loads; may be repeated
    #[arg(long, value_name = "KEY=LIST", value_parser = simulate::key_and_value)]
    vary: Vec<(String, String)>,
    /// Run the points as a Slurm job array, wait for it, and merge the results
    #[arg(long)]
    slurm: bool,
    /// The most tasks in that array
    #[arg(long, value_name = "N", default_value = "1000", requires = "slurm")]
    tasks: NonZeroUsize,
    /// An option for sbatch; may be repeated
    #[arg(long, value_name = "OPTION", requires = "slurm", allow_hyphen_values = true)]
    sbatch: Vec<String>,
    /// Run only every Nth point from the Kth on, counted from 0, and merge nothing
    #[arg(long, value_name = "K/N")]
    share: Option<Share>,
    #[command(flatten)]
    keys: Keys,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<Answer> {
        let mut scenario = self.keys.scenario(&self.input)?;
        for (key, list) in
            self.vary.iter().cloned().chain(self.loads.map(|loads| ("traffic.load".into(), loads)))
        {
            scenario = scenario.vary(&key, &list)?;
        }
        let (study, progress) = (scenario.study()?, console.progress());
        destination::beside_routing(&self.output, console);
        let sweep = Sweep::open(&study, &self.output)?;
        // The tasks of an array repeat the whole command line, --slurm included.
        if let Some(share) = self.share {
            let count = sweep.run(share, &progress)?;
            console.result(&serde_json::json!({"schema": SCHEMA, "simulated": count}), || {
                format!("{count} points simulated\n")
            })?;
            return Ok(Answer::Yes);
        }
        let (finished, all) = sweep.count();
        if finished > 0 {
            console.note(format!("{finished} of {all} points are in {} already", self.output.display()));
        }
        if self.slurm {
            let program = std::env::current_exe().map_err(Error::io(Path::new("lanewright")))?;
            let command = [program.into_os_string()].into_iter().chain(std::env::args_os().skip(1)).collect();
            let slurm = Slurm { command, tasks: self.tasks.get(), options: self.sbatch };
            sweep.submit(&slurm, &progress, &|message| console.note(message))?;
        } else {
            sweep.run(Share::ALL, &progress)?;
        }
        sweep.merge(|comparison| simulate::present(comparison, false, Some(&self.output), console))
    }
}
