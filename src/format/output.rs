//! Writes a single file so that it appears whole or not at all.

use std::fs::{File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::Unfinished;
use crate::error::{Error, Result};

/// A file that is there keeps its permissions, and a link its target. Devices and pipes are
/// written in place.
pub(crate) fn save(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let fill = |file: &File| {
        let mut out = BufWriter::new(file);
        write(&mut out).and_then(|()| out.flush())
    };
    let replace = || {
        let old = path.metadata().ok();
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return fill(&File::create(path)?);
        }
        let target = std::path::absolute(behind_links(path))?;
        let mut builder = tempfile::Builder::new();
        builder.permissions(Permissions::from_mode(0o666));
        let staged = builder.tempfile_in(target.parent().unwrap_or(&target));
        // The temporary file's name would only confuse.
        let staged = staged.map_err(|error| io::Error::from(error.kind()))?;
        let _unfinished = Unfinished::new(staged.path());
        old.map(|old| staged.as_file().set_permissions(old.permissions())).transpose()?;
        fill(staged.as_file())?;
        Ok(staged.persist(&target).map(drop)?)
    };
    replace().map_err(Error::io(path))
}

pub(crate) fn save_bytes(path: &Path, content: &[u8]) -> Result<()> {
    save(path, |out| out.write_all(content))
}

/// Unlike `canonicalize`, this follows a link whose target has yet to be written.
fn behind_links(path: &Path) -> PathBuf {
    const MAX_LINKS: usize = 40;
    let next = |link: &PathBuf| Some(link.with_file_name(link.read_link().ok()?));
    std::iter::successors(Some(path.to_owned()), next).take(MAX_LINKS).last().unwrap_or_default()
}

/// Makes the folder, so that a place that cannot be written is found before the work is done.
pub(crate) fn make_folder(folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder)
        .and_then(|()| tempfile::tempfile_in(folder))
        .map(drop)
        .map_err(Error::io(folder))
}
