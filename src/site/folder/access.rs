//! Who owns, and who may read, the files of a new folder.

use std::fs::{File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

const OWNER: u32 = 0o700;
const GROUP: u32 = 0o070;
const OTHERS_READ: u32 = 0o004;
const OTHERS_ENTER: u32 = 0o001;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Access {
    pub uid: u32,
    pub gid: u32,
    pub mode: u32,
}

impl Access {
    pub fn of(metadata: &Metadata) -> Access {
        Access { uid: metadata.uid(), gid: metadata.gid(), mode: metadata.mode() & 0o7777 }
    }

    /// Gives an open file or folder this access, but no more than each of the `originals` from which
    /// its content comes. `dir` is where it will be. False if it could not get the owner or group.
    pub fn apply(mut self, file: &File, originals: &[PathBuf], dir: &Path) -> io::Result<bool> {
        let mut limits = Vec::new();
        for original in originals {
            let limit = Access::of(&original.metadata()?);
            if limit.mode & OTHERS_READ == 0 || is_hidden(original, dir) {
                // The owner of a copy can always read it, so that must be one who can read the original.
                self.uid = limit.uid;
                limits.push((limit, is_hidden(original, dir)));
            }
        }
        // Only root can give a file away, while any member of a group can give it that group.
        let is_kept = fchown(file, Some(self.uid), Some(self.gid)).is_ok();
        let has_group = is_kept || fchown(file, None, Some(self.gid)).is_ok();
        for (limit, is_hidden) in &limits {
            let shares_group = has_group && limit.gid == self.gid && !is_hidden;
            self.mode &= OWNER | if shares_group { limit.mode & GROUP } else { 0 };
        }
        file.set_permissions(Permissions::from_mode(self.mode))?;
        Ok(is_kept || !limits.is_empty())
    }
}

/// Whether a folder above `original` keeps others out, and is not above `dir` too.
fn is_hidden(original: &Path, dir: &Path) -> bool {
    let original = original.canonicalize().unwrap_or_else(|_| original.to_owned());
    let mut own = original.ancestors().skip(1).take_while(|folder| !dir.starts_with(folder));
    own.any(|folder| folder.metadata().is_ok_and(|folder| folder.mode() & OTHERS_ENTER == 0))
}
