//! The temporary files and folders that must be removed if the process is interrupted.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

static PATHS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Registers a path for removal on interruption, for as long as this value lives. On a normal exit the
/// path's owner removes it.
pub(crate) struct Unfinished(PathBuf);

impl Unfinished {
    pub fn new(path: &Path) -> Unfinished {
        Unfinished::hold().push(path.to_owned());
        Unfinished(path.to_owned())
    }

    /// Delays the handling of an interruption for as long as the guard lives.
    pub fn hold() -> MutexGuard<'static, Vec<PathBuf>> {
        PATHS.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Removes them all, and lets no other thread finish or start one until `end` has returned.
    #[cfg(feature = "cli")]
    pub fn abandon_all(end: impl FnOnce()) {
        let paths = Unfinished::hold();
        for path in paths.iter() {
            // Its owner may add a file just as the folder is emptied.
            (0..3).any(|_| std::fs::remove_file(path).or_else(|_| std::fs::remove_dir_all(path)).is_ok());
        }
        end();
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        Unfinished::hold().retain(|path| *path != self.0);
    }
}
