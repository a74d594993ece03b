//! Hands a routing to the host of a standby manager, over ssh.

use std::fs;
use std::io::{Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use super::diags::output_of;
use super::folder::{File, Manifest};
use crate::error::{Error, Result};
use crate::format::Unfinished;

/// What a standby gets. It makes its own live folder of them, with its own options file.
pub(crate) struct Parcel<'a> {
    pub live: &'a Path,
    /// As `options::for_standby` gives it.
    pub conf: &'a [u8],
    pub manifest: &'a Manifest,
}

impl Parcel<'_> {
    /// Runs `deploy --standby-only` on `host`, for a live folder at the same path.
    pub fn send(&self, host: &str, may_restart: bool) -> Result<()> {
        let mut archive = self.pack().map_err(Error::io(&std::env::temp_dir()))?;
        archive.rewind().map_err(Error::io(&std::env::temp_dir()))?;
        let script = format!(
            "d=$(mktemp -d) && tar -C \"$d\" -xf - && lanewright deploy \"$d\" --standby-only --live \"$1\"{}; \
             s=$?; rm -rf \"$d\"; exit $s",
            if may_restart { " --restart" } else { "" }
        );
        // Through `sh`, because the login shell there may be of another kind.
        let line =
            shlex::try_join(["sh", "-c", &script, "sh", &self.live.to_string_lossy()]).unwrap_or_default();
        output_of(Command::new("ssh").args(["-o", "BatchMode=yes", "--", host, &line]).stdin(archive))
            .map(drop)
    }

    /// A tar archive in a file that has no name. The edits in the options may hold keys.
    fn pack(&self) -> std::io::Result<fs::File> {
        let folder = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o700)).tempdir()?;
        let _unfinished = Unfinished::new(folder.path());
        fs::copy(self.live.join(File::Bundle.name()), folder.path().join(File::Bundle.name()))?;
        let mut conf = fs::File::create(folder.path().join(File::Conf.name()))?;
        conf.set_permissions(fs::Permissions::from_mode(0o600))?;
        conf.write_all(self.conf)?;
        fs::write(folder.path().join(File::Manifest.name()), self.manifest.to_json())?;
        let archive = tempfile::tempfile()?;
        let mut tar = Command::new("tar");
        tar.arg("-C").arg(folder.path()).args(["-cf", "-"]);
        tar.args([File::Bundle, File::Conf, File::Manifest].map(File::name)).stdout(archive.try_clone()?);
        output_of(&mut tar).map_err(std::io::Error::other)?;
        Ok(archive)
    }
}
