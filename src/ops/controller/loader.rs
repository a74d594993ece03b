//! Has OpenSM load a folder stage by stage, and waits until the switches hold each.
//!
//! A folder that holds a stage says so. Whoever finds it like that waits for that stage to arrive,
//! and goes on from what the switches then hold, so a run may be killed at any point.

use std::iter::Peekable;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::Reading;
use crate::error::{Error, Result};
use crate::progress::Progress;
use crate::routing::RoutedFabric;
use crate::site::diags::{self, Diags};
use crate::site::folder::{self, Draft};
use crate::site::manager::Manager;

/// The seconds that OpenSM has to load one set of tables, unless the user says otherwise.
pub(crate) const TIMEOUT: u32 = 120;
/// The pause before the tables are read back. It doubles each time, to spare a fabric that is slow.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// What makes OpenSM read its folder again.
#[derive(Clone)]
pub(crate) enum Reload {
    Signal(Vec<Manager>),
    /// A shell command of the site's, and the folder that it is told of.
    Command(String, PathBuf),
}

impl Reload {
    /// Fails if `send` is known to.
    pub fn check(&self) -> Result<()> {
        match self {
            Reload::Signal(managers) => managers.iter().try_for_each(Manager::check_signal),
            Reload::Command(..) => Ok(()),
        }
    }

    pub fn send(&self) -> Result<()> {
        match self {
            Reload::Signal(managers) => managers.iter().try_for_each(Manager::sweep),
            Reload::Command(line, dir) => {
                diags::output_of(diags::shell(line).env("LANEWRIGHT_ROUTES", dir)).map(drop)
            }
        }
    }
}

pub(crate) struct Loader<'a> {
    pub diags: &'a Diags,
    /// The latest.
    pub reading: Reading,
    timeout: Duration,
    progress: Progress<'a>,
}

pub(crate) fn pauses() -> impl Iterator<Item = Duration> {
    std::iter::successors(Some(FIRST_PAUSE), |pause| Some((*pause * 2).min(LONGEST_PAUSE)))
}

impl<'a> Loader<'a> {
    pub fn new(diags: &'a Diags, timeout: Duration, progress: Progress<'a>) -> Result<Loader<'a>> {
        progress("reading the live fabric", 0, 0);
        Ok(Loader { diags, reading: Reading::take(diags)?, timeout, progress })
    }

    /// Reads the switches until `fault` finds none. Otherwise it gives what was wrong at the end.
    pub fn wait(&mut self, mut fault: impl FnMut(&Reading) -> Result<Option<String>>) -> Option<String> {
        (self.progress)("reading the tables back", 0, 0);
        let start = Instant::now();
        pauses().find_map(|pause| {
            std::thread::sleep(pause);
            // One reading can outlast the time-out, so the last must begin after it.
            let is_last = start.elapsed() >= self.timeout;
            let found = Reading::take(self.diags).and_then(|reading| {
                self.reading = reading;
                fault(&self.reading)
            });
            let found = found.unwrap_or_else(|error| Some(error.to_string()));
            (found.is_none() || is_last).then_some(found)
        })?
    }

    fn wait_for(&mut self, tables: &RoutedFabric) -> Option<String> {
        self.wait(|reading| Ok(reading.compare(tables.with_absent()).fault()))
    }

    /// Lets OpenSM finish loading the files of a run that was killed, since it may do so at any time.
    pub fn settle(&mut self, dir: &Path, reload: &Reload) -> Result<()> {
        let Ok(tables) = folder::read_loaded(dir) else { return Ok(()) };
        if self.reading.compare(tables.with_absent()).entries > 0 {
            reload.send()?;
            // If they never arrive, the next stages start from what the switches hold instead.
            self.wait_for(&tables);
        }
        Ok(())
    }

    /// Waits for each stage, of which the first is installed already, and has `install` load what
    /// follows it: another, or with `None` the final tables. Gives the fault of one that does not arrive.
    pub fn load_stages(
        &mut self,
        mut stages: Peekable<impl Iterator<Item = RoutedFabric>>,
        mut install: impl FnMut(Option<&RoutedFabric>) -> Result<()>,
    ) -> Result<Option<String>> {
        for number in 1.. {
            let Some(stage) = stages.next() else { break };
            if let Some(fault) = self.wait_for(&stage) {
                return Ok(Some(format!("in stage {number}, {fault}")));
            }
            install(stages.peek())?;
        }
        Ok(None)
    }

    /// Replaces a folder that OpenSM reads by files, and has it loaded. Gives notes.
    pub fn replace(&mut self, draft: &Draft, any_sl: bool, reload: &Reload) -> Result<Vec<String>> {
        reload.check()?;
        let _lock = folder::lock_loading(&draft.dir)?;
        self.reading = Reading::take(self.diags)?;
        if folder::holds_a_stage(&draft.dir) {
            self.settle(&draft.dir, reload)?;
        }
        let (routed, old) = (draft.routed(), folder::read_bundle(&draft.dir).ok());
        let fabric = self.reading.fabric_like(&routed.fabric)?;
        let new = RoutedFabric { routing: routed.with_absent().routing_on(&fabric)?, fabric };
        let (update, progress) = (self.reading.way_to(&new, any_sl, old.as_ref())?.update, self.progress);
        let mut notes: Vec<String> = Vec::new();
        let mut install = |stage: Option<&RoutedFabric>| {
            notes.extend(draft.stage(stage, progress)?.commit()?);
            reload.send()
        };
        let mut stages = update.routings(&new.fabric).peekable();
        install(stages.peek())?;
        let fault = self.load_stages(stages, install)?.or_else(|| self.wait_for(routed));
        if let Some(fault) = fault {
            let why = format!(
                "the switches did not follow this folder: {fault}; see OpenSM's log, and go on with `deploy`"
            );
            return Err(Error::in_file(&draft.dir, why));
        }
        notes.extend(
            (update.stages > 0)
                .then(|| format!("OpenSM has loaded the folder in {} steps", update.stages + 1)),
        );
        Ok(notes)
    }
}
