//! The results of one run's seeds: in memory, or in the files of a sweep.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The runs whose results stay in memory: one that is being reported, and the one it is compared with.
const CACHED_RUNS: usize = 2;

/// The content of the file in which a sweep keeps one run with one seed.
#[derive(Serialize, Deserialize)]
pub(crate) struct SavedPoint {
    /// For people; the file's name is what identifies it.
    pub run: String,
    pub seed: u64,
    pub warnings: Vec<String>,
    pub consistent: bool,
    pub results: Value,
}

impl SavedPoint {
    /// `None` also for a file that a crash of the machine has damaged.
    pub fn read(path: &Path) -> Option<SavedPoint> {
        let point: SavedPoint = serde_json::from_slice(&std::fs::read(path).ok()?).ok()?;
        Some(point).filter(|point| point.results.is_object())
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Seeds {
    Held(Arc<[Value]>),
    /// Read when they are needed, so that a sweep's memory does not grow with its points.
    Saved(Arc<[PathBuf]>, Arc<PointCache>),
}

/// Shared by the runs of a sweep.
#[derive(Debug, Default)]
pub(crate) struct PointCache(Mutex<Cached>);

/// The files that a run read, and its result for each seed.
type CachedRun = (Arc<[PathBuf]>, Arc<[Value]>);

#[derive(Debug, Default)]
struct Cached {
    /// The one that was used last comes first.
    runs: VecDeque<CachedRun>,
    lost: Option<PathBuf>,
}

impl PointCache {
    fn lock(&self) -> MutexGuard<'_, Cached> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A file that could no longer be read when its results were needed.
    pub fn lost(&self) -> Option<PathBuf> {
        self.lock().lost.clone()
    }
}

impl Seeds {
    /// By seed. A point that has been lost is null, and `PointCache::lost` tells of it.
    pub fn results(&self) -> Arc<[Value]> {
        let (paths, mut cached) = match self {
            Seeds::Held(results) => return results.clone(),
            Seeds::Saved(paths, cache) => (paths, cache.lock()),
        };
        let Cached { runs, lost } = &mut *cached;
        let read = |path: &PathBuf| {
            SavedPoint::read(path).map(|point| point.results).unwrap_or_else(|| {
                lost.get_or_insert(path.clone());
                Value::Null
            })
        };
        let known =
            runs.iter().position(|run| Arc::ptr_eq(&run.0, paths)).and_then(|place| runs.remove(place));
        runs.truncate(CACHED_RUNS - 1);
        let results = known.map_or_else(|| paths.iter().map(read).collect(), |run| run.1);
        runs.push_front((paths.clone(), results.clone()));
        results
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_latest_runs_stay_in_memory_and_a_lost_point_is_named() {
        let (folder, cache) = (tempfile::tempdir().unwrap(), Arc::new(PointCache::default()));
        let runs = [0, 1, 2].map(|run| {
            let point =
                json!({"run": "", "seed": 1, "warnings": [], "consistent": true, "results": {"n": run}});
            let path = folder.path().join(run.to_string());
            std::fs::write(&path, point.to_string()).unwrap();
            Seeds::Saved([path].into(), cache.clone())
        });
        let first = Arc::downgrade(&runs[0].results());
        assert_eq!((&runs[1].results()[0]["n"], &runs[2].results()[0]["n"]), (&json!(1), &json!(2)));
        assert!(first.upgrade().is_none() && cache.lost().is_none());
        std::fs::remove_file(folder.path().join("0")).unwrap();
        assert!(runs[0].results()[0].is_null());
        assert_eq!(cache.lost(), Some(folder.path().join("0")));
    }
}
