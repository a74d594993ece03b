//! Writes a verified routing to a folder, together with the site's options.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Plan, changes};
use crate::error::{Error, Result};
use crate::fabric::Guid;
use crate::ops::controller::{Loader, Reload, TIMEOUT};
use crate::progress::{Progress, SILENT};
use crate::site::diags::Diags;
use crate::site::folder::{self, Commit, Content, Emit, Written};
use crate::site::manager::Manager;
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

    /// Where an OpenSM on this host reads the folder and the tables are safe only in stages, it is
    /// led through them.
    pub(crate) fn write_files(&self, dir: &Path, progress: Progress) -> Result<Written> {
        let needs_stages = |dir: &Path| {
            let changes = folder::read_bundle(dir).and_then(|old| changes::between(&old, self));
            folder::holds_a_stage(dir) || changes.is_ok_and(|changes| changes.update.stages > 0)
        };
        self.write_by(dir, &mut |draft, managers| {
            if managers.is_empty() || !needs_stages(&draft.dir) {
                return Ok(draft.stage(None, progress)?.commit()?.into_iter().collect());
            }
            let ports: Vec<Guid> = managers.iter().filter_map(Manager::port).collect();
            let diags = Diags::towards(&self.routed.fabric, &ports).map_err(|error| {
                let why = format!(
                    "OpenSM runs from this folder, and can load these tables only in stages, but {error}. The folder \
                     stays as it is; run this where the switches can be read, or route into another folder and deploy that"
                );
                Error::in_file(&draft.dir, why)
            })?;
            let mut loader = Loader::new(&diags, Duration::from_secs(TIMEOUT.into()), progress)?;
            loader.replace(draft, self.verdict().any_sl(), &Reload::Signal(managers))
        })
    }

    pub(crate) fn write_by(&self, dir: &Path, commit: Commit) -> Result<Written> {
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
            stages: self
                .changes
                .iter()
                .filter(|_| self.output.emit.has_stages())
                .flat_map(|own| own.update.tables())
                .collect(),
        };
        folder::write(dir, content, commit)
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
