//! Runs a study point by point into a folder, so that it can be resumed and shared out.
//!
//! A point is one run with one seed. Its file is named by a digest of all that decides its
//! result, the program itself included, so an edited scenario reuses the points that it still has,
//! and no others.

mod slurm;

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use itertools::Itertools;

pub(crate) use slurm::Slurm;

use super::{Comparison, PointCache, Runner, SavedPoint, Seeds, Study, Trial};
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
        // Two builds of one version can differ in what they simulate.
        let build = checksum(&std::env::current_exe().map_err(Error::io(Path::new("lanewright")))?)?;
        let digest = |run: &super::Run| {
            let mut hasher = DefaultHasher::new();
            (build, run.digest()).hash(&mut hasher);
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

    fn read(&self, trial: Trial) -> Option<SavedPoint> {
        SavedPoint::read(&self.path(trial))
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
    fn prepare(&self, places: &[usize], progress: Progress) -> Result<(Runner<'a>, Vec<Trial>)> {
        let trials = places.iter().map(|&place| self.trials[place]).collect_vec();
        let runner = Runner::new(self.study, &trials, progress)?;
        format::make_folder(&self.folder.join("points"))?;
        Ok((runner, trials))
    }

    /// Returns how many points it simulated.
    pub fn run(&self, share: Share, progress: Progress) -> Result<usize> {
        let (runner, trials) = self.prepare(&self.pending(share), progress)?;
        let keep = |trial: Trial, results| {
            let ((warnings, consistent), run) =
                (runner.warnings_of(trial), self.study.runs[trial.run].name.clone());
            let point = SavedPoint { run, seed: trial.seed, warnings, consistent, results };
            format::save_bytes(&self.path(trial), serde_json::json!(point).to_string().as_bytes())
        };
        Ok(runner.run(&trials, progress, keep)?.len())
    }

    /// Shows `report` the results of all points, which are read from their files as it needs them.
    pub fn merge<T>(&self, report: impl FnOnce(&Comparison) -> Result<T>) -> Result<T> {
        let points =
            self.trials.iter().map(|&trial| self.read(trial).map(|point| (point.warnings, point.consistent)));
        let mut missing = 0;
        let remarks =
            points.inspect(|point| missing += usize::from(point.is_none())).flatten().unique().collect();
        if missing > 0 {
            let all = self.trials.len();
            return Err(Error::in_file(
                &self.folder,
                format!("{missing} of {all} points did not finish; run the same command again"),
            ));
        }
        let cache = Arc::new(PointCache::default());
        let by_run = self.trials.chunk_by(|a, b| a.run == b.run);
        let results = by_run.map(|trials| {
            Seeds::Saved(trials.iter().map(|&trial| self.path(trial)).collect(), cache.clone())
        });
        let reported = report(&Comparison::new(self.study, results, remarks))?;
        match cache.lost() {
            Some(path) => Err(Error::in_file(
                &path,
                "it vanished while the results were written; run the same command again",
            )),
            None => Ok(reported),
        }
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
