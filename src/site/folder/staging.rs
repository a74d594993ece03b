//! Replaces a folder as a whole: the new one is filled beside it, and the two trade places.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FlockOperation, RenameFlags, flock};
use rustix::io::Errno;

use super::access::Access;
use crate::error::{Error, Result};
use crate::format::Unfinished;

const PREFIX: &str = ".lanewright-staging-";

/// Which files the program may replace in a folder.
#[derive(Clone, Copy)]
pub(super) struct Ownership {
    pub is_ours: fn(&OsStr) -> bool,
    /// Those among them that another program keeps there, and that move to the new folder.
    pub kept: &'static [&'static str],
    /// The file whose owner and mode a file gets that the old folder lacks.
    pub model: &'static str,
}

pub(crate) struct Staging {
    target: PathBuf,
    path: PathBuf,
    ownership: Ownership,
    /// Its lock tells later runs that the folder is no leftover of a killed one.
    folder: File,
    /// Some file could not be given the owner that it had.
    has_new_owner: bool,
    _unfinished: Unfinished,
}

/// The folder's absolute path, with links resolved, whether or not it exists yet.
pub(crate) fn resolve(dir: &Path) -> Result<PathBuf> {
    let absolute = std::path::absolute(dir).map_err(Error::io(dir))?;
    let resolved = absolute.ancestors().find_map(|ancestor| {
        let rest = absolute.strip_prefix(ancestor).ok()?;
        Some(ancestor.canonicalize().ok()?.join(rest).components().collect())
    });
    Ok(resolved.unwrap_or(absolute))
}

/// Fails unless `target`, a resolved path, can be replaced and holds nothing of anyone else's.
pub(super) fn check(target: &Path, ownership: Ownership) -> Result<()> {
    let refuse = |reason: &str| Err(Error::in_file(target, reason));
    let Some(parent) = target.ancestors().skip(1).find(|ancestor| ancestor.exists()) else {
        return refuse("this cannot be an output folder");
    };
    if !parent.is_dir() {
        return Err(Error::in_file(parent, "this is a file, not a folder"));
    }
    if let Ok(metadata) = target.symlink_metadata() {
        if !metadata.is_dir() {
            return refuse("this is a file, not a folder");
        }
        for entry in fs::read_dir(target).map_err(Error::io(target))? {
            let entry = entry.map_err(Error::io(target))?;
            if !(ownership.is_ours)(&entry.file_name()) || entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                return refuse(&format!(
                    "the output folder is replaced as a whole, and this one holds other files, such as {:?}; \
                     move them away, or name a new folder",
                    entry.file_name()
                ));
            }
        }
        let is_mounted = parent.metadata().is_ok_and(|parent| parent.dev() != metadata.dev());
        if is_mounted || std::env::current_dir().is_ok_and(|here| here == target) {
            return refuse("a mount point or the current folder cannot be replaced; name a folder inside it");
        }
        writable(target)?;
    }
    writable(parent)
}

fn writable(dir: &Path) -> Result<()> {
    rustix::fs::access(dir, rustix::fs::Access::WRITE_OK).map_err(|errno| Error::io(dir)(errno.into()))
}

impl Staging {
    pub(super) fn new(target: &Path, ownership: Ownership) -> Result<Staging> {
        let parent = target.parent().unwrap_or(target);
        let create = || {
            fs::create_dir_all(parent)?;
            let _turn = take_turn(parent)?;
            sweep(parent, ownership);
            let path = tempfile::Builder::new().prefix(PREFIX).tempdir_in(parent)?.keep();
            let folder = File::open(&path)?;
            // Where folders cannot be locked, as on NFS, `sweep` takes none for a leftover.
            flock(&folder, FlockOperation::NonBlockingLockExclusive).ok();
            let old = target.metadata().ok().map(|old| Access::of(&old));
            let has_new_owner = old.map(|old| old.apply(&folder, &[], target)).transpose()? == Some(false);
            Ok(Staging {
                has_new_owner,
                target: target.to_owned(),
                _unfinished: Unfinished::new(&path),
                path,
                ownership,
                folder,
            })
        };
        create().map_err(Error::io(parent))
    }

    /// Writes a file through to the disk, so that a full one shows before the old folder goes. It gets
    /// the owner and mode of the one that it replaces, but no reader that one of the `originals` lacks.
    pub(super) fn file(
        &mut self,
        name: &str,
        originals: &[PathBuf],
        write: impl FnOnce(&File) -> io::Result<()>,
    ) -> Result<PathBuf> {
        let path = self.path.join(name);
        let create = || {
            let file = self.create(name, originals)?;
            write(&file).and_then(|()| file.sync_all())
        };
        create().map_err(Error::io(&self.target.join(name)))?;
        Ok(path)
    }

    fn create(&mut self, name: &str, originals: &[PathBuf]) -> io::Result<File> {
        let path = self.path.join(name);
        let old = [name, self.ownership.model].iter().find_map(|name| self.target.join(name).metadata().ok());
        // A file that is made and removed at once shows the owner and mode that new ones get here.
        let usual =
            || File::create_new(&path)?.metadata().and_then(|usual| fs::remove_file(&path).map(|()| usual));
        let access = Access::of(&old.map_or_else(usual, Ok)?);
        // Nobody may open it before it has its mode, since that would let them read it afterwards.
        let file = File::options().write(true).create_new(true).mode(0o600).open(&path)?;
        self.has_new_owner |= !access.apply(&file, originals, &self.target)?;
        Ok(file)
    }

    /// Gives a note if an owner could not be kept.
    pub fn commit(mut self) -> Result<Option<String>> {
        let target = self.target.clone();
        let parent = target.parent().unwrap_or(&target);
        let turn = take_turn(parent).map_err(Error::io(parent))?;
        check(&target, self.ownership)?;
        let _uninterrupted = Unfinished::hold();
        self.swap().and_then(|()| turn.sync_all()).map_err(Error::io(&target))?;
        Ok(self
            .has_new_owner
            .then(|| format!("{} is now yours: only root can keep another's ownership", target.display())))
    }

    /// Leaves the old folder, if there was one, at `self.path`.
    fn swap(&mut self) -> io::Result<()> {
        if !self.target.exists() {
            self.folder.sync_all()?;
            return fs::rename(&self.path, &self.target);
        }
        for name in self.ownership.kept {
            if self.target.join(name).exists() {
                io::copy(&mut File::open(self.target.join(name))?, &mut self.create(name, &[])?)?;
            }
        }
        self.folder.sync_all()?;
        match rustix::fs::renameat_with(CWD, &self.path, CWD, &self.target, RenameFlags::EXCHANGE) {
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => self.swap_in_two_steps(),
            result => Ok(result?),
        }
    }

    /// For file systems that cannot exchange. A kill between the steps leaves `NAME.previous-…`.
    fn swap_in_two_steps(&self) -> io::Result<()> {
        let mut prefix = self.target.file_name().unwrap_or_default().to_owned();
        prefix.push(".previous-");
        let aside = tempfile::Builder::new()
            .prefix(&prefix)
            .tempdir_in(self.path.parent().unwrap_or(&self.path))?
            .keep();
        fs::rename(&self.target, &aside)?;
        match fs::rename(&self.path, &self.target) {
            Ok(()) => fs::rename(&aside, &self.path),
            Err(error) => fs::rename(&aside, &self.target).and(Err(error)),
        }
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        remove(&self.path, self.ownership);
    }
}

/// Keeps other commands from reading the folder in order to replace it, so that no change is lost.
/// The lock is on the folder itself, so it ends when that is exchanged.
pub(crate) fn lock(dir: &Path) -> Option<File> {
    loop {
        let folder = File::open(dir).ok().filter(|_| dir.is_dir())?;
        flock(&folder, FlockOperation::LockExclusive).ok()?;
        if folder.metadata().ok()?.ino() == dir.metadata().ok()?.ino() {
            return Some(folder);
        }
    }
}

/// Keeps other runs from having OpenSM load the folder. It lasts through an exchange.
pub(crate) fn lock_loading(dir: &Path) -> Result<File> {
    let path = beside(dir, "lock");
    let open = || fs::create_dir_all(dir.parent().unwrap_or(dir)).and_then(|()| File::create(&path));
    let file = open().map_err(Error::io(&path))?;
    flock(&file, FlockOperation::LockExclusive).map_err(|errno| Error::io(&path)(errno.into()))?;
    Ok(file)
}

/// A hidden file that belongs to the folder and outlasts its exchange.
pub(crate) fn beside(dir: &Path, ending: &str) -> PathBuf {
    dir.with_file_name(format!(".{}.{ending}", dir.file_name().unwrap_or_default().display()))
}

/// Keeps other runs from replacing `target` while it is being looked at.
pub(super) fn wait_for_turn(target: &Path) -> Option<File> {
    take_turn(target.parent()?).ok()
}

/// Keeps other runs out of `parent` for the few steps that must not interleave.
fn take_turn(parent: &Path) -> io::Result<File> {
    let folder = File::open(parent)?;
    // Without locks the exchange is still atomic.
    flock(&folder, FlockOperation::LockExclusive).ok();
    Ok(folder)
}

/// Removes what killed runs left behind.
fn sweep(parent: &Path, ownership: Ownership) {
    let entries = fs::read_dir(parent).into_iter().flatten().flatten();
    for entry in entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())) {
        let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
        let is_free = |folder| flock(folder, FlockOperation::NonBlockingLockExclusive).is_ok();
        if is_folder && File::open(entry.path()).is_ok_and(is_free) {
            remove(&entry.path(), ownership);
        }
    }
}

/// File by file, so that one which arrived at the last moment survives. What cannot be removed
/// now is swept later.
fn remove(dir: &Path, ownership: Ownership) {
    for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
        if (ownership.is_ours)(&entry.file_name()) {
            drop(fs::remove_file(entry.path()));
        }
    }
    drop(fs::remove_dir(dir));
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn without_an_exchange_the_folders_still_trade_places() {
        let parent = tempfile::tempdir().unwrap();
        let (target, ownership) =
            (parent.path().join("out"), Ownership { is_ours: |_| true, kept: &[], model: "" });
        let staged = |text: &str| {
            let mut staging = Staging::new(&target, ownership).unwrap();
            staging.file("tables", &[], |mut file| file.write_all(text.as_bytes())).unwrap();
            staging
        };
        let left = || {
            (fs::read_to_string(target.join("tables")).unwrap(), parent.path().read_dir().unwrap().count())
        };
        staged("old").commit().unwrap();
        staged("new").swap_in_two_steps().unwrap();
        assert_eq!(left(), ("new".into(), 1));
        let vanished = staged("newer");
        fs::remove_dir_all(&vanished.path).unwrap();
        assert!(vanished.swap_in_two_steps().is_err());
        assert_eq!(left(), ("new".into(), 1));
    }
}
