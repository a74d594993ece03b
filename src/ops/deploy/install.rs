//! Replaces the live folder, has OpenSM load it, and goes back if the switches do not follow.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::{FlockOperation, flock};

use super::target::{Mismatch, Target};
use super::{Deploy, Outcome, Standby};
use crate::error::{Error, Result};
use crate::progress::Progress;
use crate::site::diags::Diags;
use crate::site::folder::{self, Content, Draft, Emit, File, LiveState, Manifest};
use crate::site::manager::{self, Manager};
use crate::site::options::{self, PLUGIN, SiteOptions, Source};
use crate::site::standby::Parcel;

/// The pause before the tables are read back. It doubles each time, to spare a fabric that is slow.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// The live folder as this run found it.
pub(super) struct LiveFolder {
    pub dir: PathBuf,
    pub manifest: Option<Manifest>,
    current: Option<Target>,
    before: Option<Target>,
    _lock: Option<fs::File>,
}

/// How OpenSM comes to load a new folder.
pub(super) enum Control {
    Signal(Vec<Manager>),
    /// By stopping and starting this systemd service.
    Restart(String),
}

/// The fabric to read, and how long OpenSM has to load it.
type Reader<'a> = (&'a Diags, Duration);

impl LiveFolder {
    /// With `to_write`, no other `deploy` can use the folder until this value is dropped.
    pub fn open(path: &Path, to_write: bool) -> Result<LiveFolder> {
        let dir = folder::resolve(path)?;
        folder::check(&dir, true)?;
        let _lock = to_write.then(|| lock(&dir)).transpose()?;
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

    /// The last routing that the switches were seen to hold, and the one before that.
    fn confirmed(&self) -> (Option<&Target>, Option<&Target>) {
        match self.state().confirmed && self.current.is_some() {
            true => (self.current.as_ref(), self.before.as_ref()),
            // A run that was killed before it read the tables back leaves this.
            false => (self.before.as_ref(), None),
        }
    }
}

/// The lock is on a file beside the folder, because the folder itself is exchanged.
fn lock(dir: &Path) -> Result<fs::File> {
    let path = dir.with_file_name(format!(".{}.lock", dir.file_name().unwrap_or_default().display()));
    let open = || fs::create_dir_all(dir.parent().unwrap_or(dir)).and_then(|()| fs::File::create(&path));
    let file = open().map_err(Error::io(&path))?;
    flock(&file, FlockOperation::LockExclusive).map_err(|errno| Error::io(&path)(errno.into()))?;
    Ok(file)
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
    /// The live folder for `target`. It keeps the last confirmed routing that is another one.
    pub fn draft<'a>(&'a self, target: &'a Target) -> Result<Draft<'a>> {
        let (last, before) = self.live.confirmed();
        let previous = if last.is_some_and(|last| last.is_same(target)) { before } else { last };
        let state =
            LiveState { previous_uses_plugin: previous.is_some_and(|p| p.uses_plugin), ..self.state.clone() };
        let content = Content {
            deployment: target.deployment(),
            emit: &self.emits[usize::from(target.uses_plugin)],
            summary: &target.summary,
            site: self.site.clone(),
            source: self.source.clone(),
            live: Some((state, previous.map(|previous| &previous.bundle[..]))),
        };
        Draft::new(&self.live.dir, content)
    }

    /// Replaces the folder, and gives the managers that have been told to load it.
    pub fn install(&self, draft: &Draft, control: &Control, report: &mut Deploy) -> Result<Vec<Manager>> {
        // Everything is written first, so that OpenSM is stopped only for the exchange.
        let staging = draft.stage(self.progress)?;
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

    /// Records that the routing in the live folder is one to go back to.
    pub fn confirm(&self) -> Result<()> {
        let mut manifest = Manifest::read(&self.live.dir)?.unwrap_or_default();
        manifest.live.get_or_insert_default().confirmed = true;
        manifest.save(&self.live.dir)
    }

    pub fn deploy(
        &self,
        draft: &Draft,
        target: &Target,
        control: &Control,
        reader: Reader,
        report: &mut Deploy,
    ) -> Result<Outcome> {
        let managers = self.install(draft, control, report)?;
        if managers.is_empty() {
            return Ok(Outcome::NotLoaded);
        }
        let Some(fault) = await_tables(target, &managers, reader, self.progress) else {
            self.confirm()?;
            return Ok(Outcome::Deployed);
        };
        report.faults.push(fault);
        if let Some(master) = reader.0.master().filter(|&master| Some(master) != reader.0.port) {
            report.faults.push(format!(
                "the master manager is on port {master}; if that is another host's, deploy there"
            ));
        }
        let Some(last) = self.live.confirmed().0 else { return Ok(Outcome::Differs) };
        if last.is_same(target) {
            self.confirm()?;
            return Ok(Outcome::Differs);
        }
        let managers = self.install(&self.draft(last)?, control, report)?;
        self.confirm()?;
        match await_tables(last, &managers, reader, self.progress) {
            None => Ok(Outcome::RolledBack),
            Some(fault) => {
                report.faults.push(format!("the live folder has the previous routing again, but {fault}"));
                Ok(Outcome::Differs)
            }
        }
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

pub(super) fn pauses() -> impl Iterator<Item = Duration> {
    std::iter::successors(Some(FIRST_PAUSE), |pause| Some((*pause * 2).min(LONGEST_PAUSE)))
}

/// Reads the switches until they hold the routing. Otherwise it gives what was wrong at the end.
pub(super) fn await_tables(
    target: &Target,
    managers: &[Manager],
    (diags, timeout): Reader,
    progress: Progress,
) -> Option<String> {
    progress("reading the tables back", 0, 0);
    let start = Instant::now();
    pauses().find_map(|pause| {
        std::thread::sleep(pause);
        // One reading can outlast the time-out, so the last must begin after it.
        let is_last = start.elapsed() >= timeout;
        let fault = match target.read_back(diags) {
            Ok(None) => return Some(None),
            Ok(Some(Mismatch::Routes(text))) => text,
            Ok(Some(Mismatch::Lanes(text))) => {
                // OpenSM masks SL2VL with the VLs that ports had before the sweep, so it takes a second.
                managers.iter().for_each(|manager| drop(manager.sweep()));
                text
            }
            Err(error) => error.to_string(),
        };
        is_last.then_some(Some(fault))
    })?
}
