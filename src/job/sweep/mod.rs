//! Runs a study point by point into a folder, so that it can be resumed and shared out.
//!
//! A point is one run with one seed. Its file is named by a digest of all that decides its
//! result, so an edited scenario reuses the points that it still has, and no others.

mod slurm;

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) use slurm::Slurm;

use super::scenario::{self, Bench, Comparison, Study, Trial};
use crate::error::{Error, Result};
use crate::format;
use crate::progress::Progress;

/// Every `of`th point, from the `index`th on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Share {
    index: usize,
    of: usize,
}

impl Share {
    pub const ALL: Share = Share { index: 0, of: 1 };
}

impl FromStr for Share {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Share, Self::Err> {
        let share = text
            .split_once('/')
            .and_then(|(index, of)| Some(Share { index: index.parse().ok()?, of: of.parse().ok()? }));
        share.filter(|share| share.index < share.of).ok_or("write K/N with K below N, as in 0/4")
    }
}

/// The content of a point's file.
#[derive(Serialize, Deserialize)]
struct Point {
    /// For people; the file's name is what identifies it.
    run: String,
    seed: u64,
    warnings: Vec<String>,
    consistent: bool,
    results: Value,
}

pub(crate) struct Sweep<'a> {
    study: &'a Study,
    folder: PathBuf,
    trials: Vec<Trial>,
    /// By run.
    digests: Vec<u64>,
}

impl<'a> Sweep<'a> {
    pub fn open(study: &'a Study, folder: &Path) -> Result<Sweep<'a>> {
        let inputs = study.runs.iter().flat_map(|run| run.inputs()).unique();
        let contents: BTreeMap<&Path, u32> =
            inputs.map(|path| Ok((path, checksum(path)?))).collect::<Result<_>>()?;
        let digest = |run: &scenario::Run| {
            let mut hasher = DefaultHasher::new();
            (env!("CARGO_PKG_VERSION"), run.digest()).hash(&mut hasher);
            run.inputs().iter().for_each(|path| contents[path].hash(&mut hasher));
            hasher.finish()
        };
        Ok(Sweep {
            study,
            folder: folder.to_owned(),
            trials: study.trials(),
            digests: study.runs.iter().map(digest).collect(),
        })
    }

    fn path(&self, trial: Trial) -> PathBuf {
        self.folder.join("points").join(format!("{:016x}-{}.json", self.digests[trial.run], trial.seed))
    }

    /// `None` also for a file that a crash of the machine has damaged.
    fn read(&self, trial: Trial) -> Option<Point> {
        let point: Point = serde_json::from_slice(&std::fs::read(self.path(trial)).ok()?).ok()?;
        Some(point).filter(|point| point.results.is_object())
    }

    /// The points of a share that have yet to run, by their place in the sweep.
    fn pending(&self, share: Share) -> Vec<usize> {
        (share.index..self.trials.len())
            .step_by(share.of)
            .filter(|&place| self.read(self.trials[place]).is_none())
            .collect()
    }

    /// How many points are finished, and how many there are.
    pub fn count(&self) -> (usize, usize) {
        (self.trials.len() - self.pending(Share::ALL).len(), self.trials.len())
    }

    /// Checks the points, and only then touches the folder.
    fn prepare(&self, places: &[usize], progress: Progress) -> Result<(Bench<'a>, Vec<Trial>)> {
        let trials = places.iter().map(|&place| self.trials[place]).collect_vec();
        let bench = Bench::new(self.study, &trials, progress)?;
        format::make_folder(&self.folder.join("points"))?;
        Ok((bench, trials))
    }

    /// Returns how many points it simulated.
    pub fn run(&self, share: Share, progress: Progress) -> Result<usize> {
        let (bench, trials) = self.prepare(&self.pending(share), progress)?;
        let keep = |trial: Trial, results| {
            let ((warnings, consistent), run) =
                (bench.remarks(trial), self.study.runs[trial.run].name.clone());
            let point = Point { run, seed: trial.seed, warnings, consistent, results };
            format::save_bytes(&self.path(trial), serde_json::json!(point).to_string().as_bytes())
        };
        Ok(bench.run(&trials, progress, keep)?.len())
    }

    pub fn merge(&self) -> Result<Comparison> {
        let points = self.trials.iter().filter_map(|&trial| self.read(trial)).collect_vec();
        if points.len() < self.trials.len() {
            let (missing, all) = (self.trials.len() - points.len(), self.trials.len());
            return Err(Error::in_file(
                &self.folder,
                format!("{missing} of {all} points did not finish; run the same command again"),
            ));
        }
        let remarks = points.iter().map(|point| (point.warnings.clone(), point.consistent)).collect();
        Ok(Comparison::new(self.study, points.into_iter().map(|point| point.results).collect(), remarks))
    }
}

/// Of a file, or of the files in a folder.
fn checksum(path: &Path) -> Result<u32> {
    if path == Path::new("-") {
        return Err(Error::Refused(
            "a sweep cannot read standard input, since it could not be resumed".into(),
        ));
    }
    let read = || -> std::io::Result<u32> {
        let files: Vec<PathBuf> = match path.is_dir() {
            true => path.read_dir()?.map_ok(|entry| entry.path()).try_collect()?,
            false => vec![path.to_owned()],
        };
        let mut hasher = crc32fast::Hasher::new();
        for file in files.iter().filter(|file| !file.is_dir()).sorted() {
            let mut reader = BufReader::with_capacity(1 << 16, std::fs::File::open(file)?);
            while let chunk @ [_, ..] = reader.fill_buf()? {
                hasher.update(chunk);
                let length = chunk.len();
                reader.consume(length);
            }
        }
        Ok(hasher.finalize())
    };
    read().map_err(Error::io(path))
}
