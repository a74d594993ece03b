//! Replaces the live folder, and has OpenSM load it.

use std::fs;
use std::path::{Path, PathBuf};

use super::target::{Expected, Failure, Target};
use super::{Deploy, Standby};
use crate::error::{Error, Result};
use crate::ops::controller::{Loader, Reload, Update, pauses};
use crate::progress::Progress;
use crate::routing::RoutedFabric;
use crate::site::folder::{self, Content, Draft, Emit, File, LiveState, Manifest};
use crate::site::manager::{self, Manager};
use crate::site::options::{self, PLUGIN, SiteOptions, Source};
use crate::site::standby::Parcel;

/// The live folder as this run found it.
pub(super) struct LiveFolder {
    pub dir: PathBuf,
    pub manifest: Option<Manifest>,
    pub current: Option<Target>,
    before: Option<Target>,
    _lock: Option<fs::File>,
}

/// How OpenSM comes to load a new folder.
#[derive(Clone)]
pub(super) enum Control {
    Signal(Vec<Manager>),
    /// By stopping and starting this systemd service.
    Restart(String),
}

impl LiveFolder {
    /// With `to_write`, no other `deploy` can use the folder until this value is dropped.
    pub fn open(path: &Path, to_write: bool) -> Result<LiveFolder> {
        let dir = folder::resolve(path)?;
        folder::check(&dir, true)?;
        let _lock = to_write.then(|| folder::lock_loading(&dir)).transpose()?;
        let mut live =
            LiveFolder { manifest: Manifest::read(&dir)?, dir, current: None, before: None, _lock };
        let read = |file: File, plugin| Target::of_bundle(&live.dir.join(file.name()), plugin).ok();
        let current = read(File::Bundle, options::stated_in(&live.dir).engine() == PLUGIN);
        (live.before, live.current) =
            (read(File::PreviousBundle, live.state().previous_uses_plugin), current);
        Ok(live)
    }

    /// The routing that `--rollback` returns to.
    pub fn previous(&self) -> Result<Target> {
        self.before
            .clone()
            .ok_or_else(|| Error::in_file(&self.dir, "there is no previous routing to go back to"))
    }

    pub fn installer<'a>(
        &'a self,
        site: SiteOptions,
        source: Source,
        state: LiveState,
        progress: Progress<'a>,
    ) -> Installer<'a> {
        Installer { live: self, site, source, state, emits: [false, true].map(Emit::live), progress }
    }

    pub fn state(&self) -> LiveState {
        self.manifest.as_ref().and_then(|manifest| manifest.live.clone()).unwrap_or_default()
    }

    /// Changes what the folder remembers, and nothing else in it.
    pub fn remember(&self, change: impl FnOnce(&mut LiveState)) -> Result<()> {
        let mut manifest = Manifest::read(&self.dir)?.unwrap_or_default();
        change(manifest.live.get_or_insert_default());
        manifest.save(&self.dir)
    }

    /// The last routing that the switches were seen to hold, and the one before that.
    pub fn confirmed(&self) -> (Option<&Target>, Option<&Target>) {
        match self.state().confirmed && self.current.is_some() {
            true => (self.current.as_ref(), self.before.as_ref()),
            // A run that was killed before it read the tables back leaves this.
            false => (self.before.as_ref(), None),
        }
    }
}

pub(super) struct Installer<'a> {
    live: &'a LiveFolder,
    site: SiteOptions,
    source: Source,
    state: LiveState,
    /// By files, and by plugin.
    emits: [Emit; 2],
    progress: Progress<'a>,
}

impl Installer<'_> {
    /// The live folder for `target`. It keeps the last confirmed routing that the operator chose otherwise.
    pub fn draft<'a>(&'a self, target: &'a Target) -> Result<Draft<'a>> {
        let (last, before) = self.live.confirmed();
        let previous = if last.is_some_and(|last| last.intent() == target.intent()) { before } else { last };
        let state =
            LiveState { previous_uses_plugin: previous.is_some_and(|p| p.uses_plugin), ..self.state.clone() };
        let content = Content {
            deployment: target.deployment(),
            emit: &self.emits[usize::from(target.uses_plugin)],
            summary: &target.summary,
            site: self.site.clone(),
            source: self.source.clone(),
            live: Some((state, previous.map(|previous| &previous.bundle[..]))),
            stages: Vec::new(),
        };
        Draft::new(&self.live.dir, content)
    }

    /// Replaces the folder, and gives the managers that have been told to load it.
    pub fn install(
        &self,
        draft: &Draft,
        stage: Option<&RoutedFabric>,
        control: &Control,
        report: &mut Deploy,
    ) -> Result<Vec<Manager>> {
        // Everything is written first, so that OpenSM is stopped only for the exchange.
        let staging = draft.stage(stage, self.progress)?;
        match control {
            Control::Signal(managers) => {
                managers.iter().try_for_each(Manager::check_signal)?;
                report.notes.extend(staging.commit()?);
                managers.iter().try_for_each(Manager::sweep)?;
                Ok(managers.clone())
            }
            Control::Restart(unit) => {
                manager::systemctl("stop", unit)?;
                let committed = match self.readers().first() {
                    Some(manager) => {
                        Err(Error::Refused(format!("{manager} still runs after {unit} was stopped")))
                    }
                    None => staging.commit(),
                };
                manager::systemctl("start", unit)?;
                report.notes.extend(committed?);
                // On RHEL the service is a shell script, which starts OpenSM a moment later.
                let mut tries = pauses().take(7).map(|pause| (std::thread::sleep(pause), self.readers()).1);
                let managers = tries.find(|managers| !managers.is_empty()).unwrap_or_default();
                report.managers = managers.iter().map(ToString::to_string).collect();
                Ok(managers)
            }
        }
    }

    fn readers(&self) -> Vec<Manager> {
        manager::running().into_iter().filter(|manager| manager.reads(&self.live.dir)).collect()
    }

    /// Loads `target`, by files after its stages. Only the first step restarts OpenSM.
    pub fn load(
        &self,
        (target, expected, update): (&Target, &Expected, &Update),
        control: &Control,
        loader: &mut Loader,
        report: &mut Deploy,
    ) -> Result<Option<Failure>> {
        let draft = self.draft(target)?;
        let is_running = !matches!(control, Control::Signal(managers) if managers.is_empty());
        // The plugin stages its own updates.
        let stages = update.routings(&expected.routed.fabric).filter(|_| is_running && !target.uses_plugin);
        let mut stages = stages.peekable();
        let managers = self.install(&draft, stages.peek(), control, report)?;
        let (control, reload) = (Control::Signal(managers.clone()), Reload::Signal(managers.clone()));
        if managers.is_empty() {
            // An OpenSM that is started later must find whole tables.
            stages.peek().map(|_| self.install(&draft, None, &control, report)).transpose()?;
            return Ok(Some(Failure::NoManager));
        }
        let fault =
            loader.load_stages(stages, |next| self.install(&draft, next, &control, report).map(drop))?;
        Ok(fault.map(Failure::NotHeld).or_else(|| target.read_back(loader, &reload)))
    }

    /// `edited` has the edits in the deployed folder, and `source` is where that says the options are.
    pub fn send_to_standbys(
        &self,
        target: &Target,
        edited: &SiteOptions,
        source: Source,
        may_restart: bool,
    ) -> Vec<Standby> {
        let conf = options::for_standby(edited, target.uses_plugin);
        let manifest = Manifest { opensm_conf: source, ..Manifest::default() };
        let parcel = Parcel { live: &self.live.dir, conf: &conf, manifest: &manifest };
        let send = |host: &String| {
            (self.progress)("sending the folder to the standbys", 0, 0);
            Standby {
                host: host.clone(),
                error: parcel.send(host, may_restart).err().map(|error| error.to_string()),
            }
        };
        self.state.standbys.iter().map(send).collect()
    }
}
