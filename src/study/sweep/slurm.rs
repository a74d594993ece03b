//! A sweep as a Slurm job array. The nodes must see the program, its inputs and the output
//! folder under the same paths.

use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use itertools::Itertools;

use super::{Share, Sweep};
use crate::error::{Error, Result};
use crate::format;
use crate::progress::Progress;

const POLL: Duration = Duration::from_millis(500);

pub(crate) struct Slurm {
    /// Runs this sweep; each task adds `--share`.
    pub command: Vec<OsString>,
    pub tasks: usize,
    /// For `sbatch`.
    pub options: Vec<String>,
}

impl Sweep<'_> {
    /// Submits the points that have yet to run, and returns when the array has ended.
    pub fn submit(&self, slurm: &Slurm, progress: Progress, tell: &dyn Fn(String)) -> Result<()> {
        let pending = self.pending(Share::ALL);
        let trials = self.prepare(&pending, progress)?.1;
        if trials.is_empty() {
            return Ok(());
        }
        let (logs, shares) = (self.folder.join("slurm"), slurm.tasks.min(self.trials.len()));
        let script = logs.join("task.sh");
        format::make_folder(&logs)?;
        format::save_bytes(&script, &task_script(&slurm.command, shares)?)?;
        let tasks = pending.iter().map(|place| place % shares).sorted().dedup().collect_vec();
        let mut sbatch = Command::new("sbatch");
        sbatch.args([
            "--wait",
            "--parsable",
            "--job-name=lanewright",
            &format!("--array={}", ranges(&tasks)),
        ]);
        // Slurm expands what follows a % in the name of a log.
        sbatch.arg(format!("--output={}/%A_%a.log", logs.to_string_lossy().replace('%', "%%")));
        let started = sbatch
            .args(&slurm.options)
            .arg("--")
            .arg(&script)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .spawn();
        let mut child = started
            .map_err(|error| Error::Refused(format!("--slurm needs Slurm's sbatch on the PATH: {error}")))?;
        let answer = child.stdout.take().and_then(|out| BufReader::new(out).lines().next()?.ok());
        let job = answer.as_deref().and_then(|line| line.split(';').next());
        if let Some(job) = job {
            tell(format!(
                "{} points submitted as the {} tasks of Slurm job {job}",
                trials.len(),
                tasks.len()
            ));
        }
        let mut left = trials.clone();
        while child.try_wait().map_err(Error::io(Path::new("sbatch")))?.is_none() {
            left.retain(|&trial| !self.path(trial).exists());
            let done = trials.len() - left.len();
            progress(&format!("{done} of {} points,", trials.len()), done, trials.len());
            std::thread::sleep(POLL);
        }
        match (job, self.pending(Share::ALL).len()) {
            (_, 0) => Ok(()),
            (None, _) => Err(Error::Refused("sbatch did not accept the job array".into())),
            (Some(job), missing) => Err(Error::Refused(format!(
                "Slurm job {job} ended with {missing} points unfinished; see the logs in {}, then run the same command again",
                logs.display()
            ))),
        }
    }
}

fn task_script(command: &[OsString], shares: usize) -> Result<Vec<u8>> {
    let quote = |words: &[OsString]| {
        shlex::bytes::try_join(words.iter().map(|word| word.as_bytes()))
            .map_err(|error| Error::Refused(error.to_string()))
    };
    let folder = std::env::current_dir().map_err(Error::io(Path::new(".")))?.into_os_string();
    let share = format!(" --share \"$SLURM_ARRAY_TASK_ID/{shares}\"\n");
    let threads = b" || exit 2\nexport RAYON_NUM_THREADS=\"${SLURM_CPUS_PER_TASK:-1}\"\nexec ";
    Ok([&b"#!/bin/sh\ncd "[..], &quote(&[folder])?, threads, &quote(command)?, share.as_bytes()].concat())
}

/// `0-2,5` for the ascending numbers 0, 1, 2 and 5.
fn ranges(numbers: &[usize]) -> String {
    let range = |run: &[usize]| [run[0], run[run.len() - 1]].iter().dedup().join("-");
    numbers.chunk_by(|a, b| a + 1 == *b).map(range).join(",")
}

#[cfg(test)]
mod tests {
    #[test]
    fn tasks_are_listed_as_ranges() {
        assert_eq!(super::ranges(&[0, 1, 2, 5, 7, 8]), "0-2,5,7-8");
    }
}
