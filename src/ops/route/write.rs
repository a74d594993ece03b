//! Writes a verified routing to a folder, together with the site's options.

use std::path::{Path, PathBuf};

use super::Plan;
use crate::error::{Error, Result};
use crate::progress::{Progress, SILENT};
use crate::site::folder::{self, Content, Emit, Written};
use crate::site::options::{self, Deployment, SiteOptions, Source};

/// What a plan's folder holds besides the routing.
#[derive(Clone, Debug, Default)]
pub(crate) struct Output {
    pub emit: Emit,
    pub opensm_conf: Source,
    /// The folder of the earlier routing, whose `opensm.conf` may have lines of the site's.
    pub earlier: Option<PathBuf>,
}

impl Output {
    /// As the folder `old` has it.
    pub fn like(old: &Path) -> Result<Output> {
        let opensm_conf = folder::remembered_source(old)?;
        Ok(Output { emit: Emit::like(old), opensm_conf, earlier: Some(old.to_owned()) })
    }

    /// Reads the site's options afresh. A folder without an `opensm.conf` needs none.
    fn site_options(&self) -> Result<SiteOptions> {
        if !self.emit.deploys() {
            return Ok(SiteOptions::default());
        }
        self.earlier
            .iter()
            .try_fold(SiteOptions::read(&self.opensm_conf)?, |site, dir| site.with_edits_of(dir))
    }
}

impl Plan {
    /// Takes the site's OpenSM options from this file, or with `None` from none. Without this call
    /// they come from the file that a repaired folder remembers, or else from OpenSM's usual one.
    pub fn with_opensm_conf(mut self, file: Option<&Path>) -> Result<Plan> {
        self.output.opensm_conf = file.map_or(Ok(Source::None), Source::named)?;
        Ok(self)
    }

    /// Writes the folder that OpenSM loads, with the site's options. It is replaced as a whole, or
    /// not at all: not if an OpenSM that runs from it could not load the new one safely.
    pub fn write(&self, folder: impl AsRef<Path>) -> Result<()> {
        self.write_files(folder.as_ref(), SILENT).map(drop)
    }

    pub(crate) fn write_files(&self, dir: &Path, progress: Progress) -> Result<Written> {
        if !self.passes() {
            return Err(Error::Unverified);
        }
        let summary =
            serde_json::to_string_pretty(self).map_err(|error| Error::Refused(error.to_string()))?;
        let content = Content {
            deployment: self.deployment(),
            emit: &self.output.emit,
            summary: &summary,
            site: self.output.site_options()?,
            source: self.output.opensm_conf.clone(),
            live: None,
        };
        folder::write(dir, content, progress)
    }

    /// Fails where writing would, for a conflict with the site's options. Gives the notes on them.
    pub(crate) fn check_site_options(&self) -> Result<Vec<String>> {
        if !self.output.emit.deploys() {
            return Ok(Vec::new());
        }
        Ok(options::configure(Path::new("/"), self.deployment(), &self.output.site_options()?)?.notes)
    }

    fn deployment(&self) -> Deployment<'_> {
        Deployment {
            routed: &self.routed,
            needs_path_sls: self.needs_path_sls,
            uses_plugin: self.output.emit.uses_plugin(&self.routed),
            is_lmc_chosen: self.preset.lmc.is_some(),
        }
    }
}
