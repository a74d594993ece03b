//! Writes a single file so that it appears whole or not at all.

use std::fs::{File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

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
        let target = path.canonicalize().or_else(|_| std::path::absolute(path))?;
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
