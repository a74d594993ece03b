//! One pass of `deploy`, from reading the fabric to writing the metrics.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::assess::{assess, note_other_managers, refuse_other_subnets, source, unit_of};
use super::follow::{Followed, follow};
use super::install::{Control, Installer, LiveFolder};
use super::target::{Expected, Failure, Target};
use super::{Deploy, Outcome, Request};
use crate::error::Result;
use crate::ops::controller::{Figures, Loader, Metrics, Reload};
use crate::ops::summary::SCHEMA;
use crate::progress::SILENT;
use crate::routing::Routing;
use crate::site::diags::Diags;
use crate::site::folder::{self, LiveState};
use crate::site::manager::{self, Manager};
use crate::site::options::{PLUGIN, SiteOptions};
use crate::verify;

/// Which stored routing the tables are derived from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wanted {
    Folder,
    /// The live folder's own.
    Current,
    Previous,
}

struct Round<'a> {
    request: &'a Request<'a>,
    wanted: Wanted,
    live: &'a LiveFolder,
    /// The folder of `route`, with links resolved.
    dir: PathBuf,
    /// The OpenSM processes that run from the live folder, and the rest.
    readers: Vec<Manager>,
    others: Vec<Manager>,
    loader: Loader<'a>,
    report: Deploy,
}

pub(super) fn run(request: &Request, mut wanted: Wanted) -> Result<Deploy> {
    let (live, dir) = (LiveFolder::open(request.live, !request.dry_run)?, folder::resolve(request.dir)?);
    let _lock = (!request.dry_run).then(|| folder::lock(&dir));
    let (mut stored, faults) = match (wanted, &live.current) {
        (Wanted::Previous, _) => (live.previous()?, Vec::new()),
        (Wanted::Current, Some(current)) => (current.clone(), Vec::new()),
        _ => Target::of_folder(request.dir, request.progress)?,
    };
    let is_rejected = request.timer.is_some() && live.state().rejected == Some(stored.intent());
    if let Some(current) =
        live.current.as_ref().filter(|_| wanted == Wanted::Folder && (is_rejected || dir == live.dir))
    {
        (stored, wanted) = (current.clone(), Wanted::Current);
    }
    let (checksum, uses_plugin) = (stored.checksum(), stored.uses_plugin);
    let mut report =
        Deploy { schema: SCHEMA, live: live.dir.clone(), checksum, uses_plugin, faults, ..Deploy::default() };
    if !report.faults.is_empty() {
        return Ok(report);
    }
    let (readers, others): (Vec<Manager>, Vec<Manager>) =
        manager::running().into_iter().partition(|manager| manager.reads(&live.dir));
    let ports = readers.iter().filter_map(Manager::port).collect_vec();
    let mut diags = Diags::towards(&stored.routed.baseline().fabric, &ports)?;
    diags.discovery = request.timer.as_ref().and_then(|timer| timer.discover.clone());
    report.port = diags.port;
    let loader = Loader::new(&diags, request.timeout, request.progress)?;
    let mut round = Round { request, wanted, live: &live, dir, readers, others, loader, report };
    round.report.outcome = round.deploy(&stored)?;
    Ok(round.report)
}

impl Round<'_> {
    fn deploy(&mut self, stored: &Target) -> Result<Outcome> {
        let Round { request, live, .. } = *self;
        self.report.faults.extend(stored.misfit(&self.loader.reading.fabric));
        if !self.report.faults.is_empty() {
            return Ok(Outcome::Unfit);
        }
        refuse_other_subnets(&self.readers, &self.loader.reading.fabric)?;
        let direct = self.direct_reload();
        if request.timer.is_some() && self.site_reload().is_none() && self.other_master().is_some() {
            // The master's timer sends this host its routing.
            self.report.is_idle = true;
            return Ok(Outcome::Checked);
        }
        let home = if direct.is_some() { self.dir.clone() } else { live.dir.clone() };
        let is_unfinished = folder::holds_a_stage(&home) || (direct.is_none() && !live.state().confirmed);
        let is_by_files = direct.is_some() || self.readers.iter().any(|own| own.stated.engine() == "file");
        if is_unfinished && is_by_files && !request.dry_run && !request.standby_only {
            self.loader.settle(&home, &direct.clone().unwrap_or(Reload::Signal(self.readers.clone())))?;
        }

        let followed = follow(request, stored, &self.loader.reading.fabric, &home)?;
        let Followed { target, plan, is_new } = &followed;
        (self.report.checksum, self.report.state) = (target.checksum(), plan.state.clone());
        self.report.notes.extend_from_slice(&plan.notes);
        if self.loader.reading.fabric.has_timeouts() {
            self.report.notes.push("some nodes did not answer, so their tables are not checked".into());
        }
        let old = if direct.is_some() { Some(stored) } else { live.current.as_ref() };
        let Some(expected) = self.check(target, old)? else { return Ok(Outcome::Unfit) };
        let outcome = match &direct {
            Some(reload) => self.in_place(&followed, &expected, reload),
            None => self.through_live_folder(target, &expected),
        };
        if !request.dry_run && !request.standby_only {
            self.write_metrics(target, &expected, matches!(outcome, Ok(Outcome::Deployed)))?;
        }
        let is_installed = matches!(outcome, Ok(Outcome::Deployed | Outcome::NotLoaded));
        if *is_new && is_installed && direct.is_none() && self.wanted == Wanted::Folder && self.dir.is_dir() {
            // The next run derives the same tables from the old folder, so nothing is lost without this.
            let failure = plan.write_files(&self.dir, request.progress).err();
            self.report
                .notes
                .extend(failure.map(|error| format!("the folder still has its old tables: {error}")));
        }
        outcome
    }

    fn site_reload(&self) -> Option<Reload> {
        Some(Reload::Command(self.request.timer.as_ref()?.reload.clone()?, self.request.dir.into()))
    }

    /// For an OpenSM that runs straight from the folder of `route`.
    fn direct_reload(&mut self) -> Option<Reload> {
        if !self.readers.is_empty() || self.wanted != Wanted::Folder || self.request.restart.is_some() {
            return None;
        }
        let managers = self.others.iter().filter(|manager| manager.reads(&self.dir)).cloned().collect_vec();
        self.report.managers = managers.iter().map(ToString::to_string).collect();
        self.site_reload().or((!managers.is_empty()).then_some(Reload::Signal(managers)))
    }

    fn other_master(&self) -> Option<crate::fabric::Guid> {
        self.loader.diags.master().filter(|&master| Some(master) != self.loader.diags.port)
    }

    /// Proves the routing on the live fabric, and finds the stages that lead to it.
    fn check(&mut self, target: &Target, old: Option<&Target>) -> Result<Option<Expected>> {
        let reading = &self.loader.reading;
        let Ok(expected) = target.expected(reading).map_err(|faults| self.report.faults.extend(faults))
        else {
            return Ok(None);
        };
        self.report.changes =
            Some(reading.way_to(&expected.routed, expected.any_sl, old.map(|old| &old.routed))?);
        Ok(Some(expected))
    }

    /// Whether the timer may leave the switches alone, as far as their tables go.
    fn is_in_step(&self) -> bool {
        self.request.timer.is_some()
            && self.report.changes.as_ref().is_some_and(|changes| changes.entries == 0)
    }

    fn in_place(&mut self, followed: &Followed, expected: &Expected, reload: &Reload) -> Result<Outcome> {
        let Followed { target, plan, is_new } = followed;
        self.report.live.clone_from(&self.dir);
        let must_write = *is_new || folder::holds_a_stage(&self.dir);
        self.report.is_idle = self.is_in_step() && !must_write;
        if self.report.is_idle {
            return Ok(Outcome::Deployed);
        }
        self.report.notes.push(
            "OpenSM runs straight from this folder, so there is no previous routing to go back to".into(),
        );
        if self.request.dry_run {
            return Ok(Outcome::Checked);
        }
        match (must_write, target.uses_plugin) {
            (true, false) => {
                let written = plan.write_by(&self.dir, &mut |draft, _| {
                    self.loader.replace(draft, expected.any_sl, reload)
                })?;
                self.report.notes.extend(written.notes);
            }
            (true, true) => plan.write_files(&self.dir, self.request.progress).and_then(|_| reload.send())?,
            (false, _) => reload.send()?,
        }
        let failure = target.read_back(&mut self.loader, reload);
        Ok(self.outcome_of(failure))
    }

    fn outcome_of(&mut self, failure: Option<Failure>) -> Outcome {
        match failure {
            None => return Outcome::Deployed,
            Some(Failure::NoManager) => return Outcome::NotLoaded,
            Some(Failure::NotHeld(fault)) => self.report.faults.push(fault),
            Some(Failure::Outdated(faults)) => (self.report.is_outdated, self.report.faults) = (true, faults),
        }
        Outcome::Differs
    }

    fn through_live_folder(&mut self, target: &Target, expected: &Expected) -> Result<Outcome> {
        let (Round { request, live, .. }, diags) = (&*self, self.loader.diags);
        let (request, live) = (*request, *live);
        // Before the first deployment, the site's own OpenSM runs on this port.
        let is_master_here = self.readers.is_empty() && diags.port.is_some() && diags.master() == diags.port;
        let on_port =
            |own: &&Manager| is_master_here && own.port().is_none_or(|port| Some(port) == diags.port);
        let former = self.others.iter().filter(on_port).cloned().collect_vec();
        // The live folder's own routings keep its options, whatever has become of the deployed folder.
        let is_own = self.wanted != Wanted::Folder;
        let (source, has_own_opensm_conf) =
            source(request, if is_own { &live.dir } else { &self.dir }, live, &former)?;
        let site = SiteOptions::read(&source)?;
        let edited = if is_own { site.with_inherited_of(&live.dir)? } else { site.with_edits_of(&self.dir)? };
        let (old, state) = (live.state(), self.new_state(has_own_opensm_conf));
        let installer = live.installer(edited.clone().inherited(), source, state.clone(), request.progress);
        let draft = installer.draft(target)?;
        assess(&draft, target, &self.readers, &mut self.report)?;
        if request.dry_run {
            return Ok(Outcome::Checked);
        }
        let is_current = live.current.as_ref().is_some_and(|current| current.is_same(target));
        let is_idle = self.is_in_step()
            && is_current
            && old.confirmed
            && !self.report.needs_restart
            && (&state.metrics, &state.standbys) == (&old.metrics, &old.standbys);
        if is_idle && (old.has_reached_standbys || old.standbys.is_empty()) {
            self.report.is_idle = true;
            return Ok(Outcome::Deployed);
        }

        let control = match request.restart.filter(|_| self.report.needs_restart) {
            Some(unit) => Control::Restart(unit_of(
                unit,
                if self.readers.is_empty() { &former } else { &self.readers },
            )?),
            None if self.report.needs_restart && !self.readers.is_empty() => {
                return Ok(Outcome::NeedsRestart);
            }
            None => Control::Signal(self.readers.clone()),
        };
        if request.standby_only {
            installer.install(&draft, None, &control, &mut self.report)?;
            live.remember(|state| state.confirmed = true)?;
            return Ok(Outcome::Installed);
        }
        let outcome =
            if is_idle { Outcome::Deployed } else { self.load(&installer, target, expected, &control)? };
        if matches!(outcome, Outcome::Deployed | Outcome::NotLoaded) {
            let source = folder::remembered_source(if self.dir.exists() { &self.dir } else { &live.dir })?;
            self.report.standbys =
                installer.send_to_standbys(target, &edited, source, request.restart.is_some());
            let has_reached_all = self.report.standbys.iter().all(|standby| standby.error.is_none());
            live.remember(|state| state.has_reached_standbys = has_reached_all)?;
            self.site_reload().filter(|_| !is_idle).map(|reload| reload.send()).transpose()?;
        }
        self.report.outcome = outcome;
        note_other_managers(diags, &self.loader.reading.fabric, &mut self.report);
        Ok(outcome)
    }

    fn new_state(&self, has_own_opensm_conf: bool) -> LiveState {
        let old = self.live.state();
        LiveState {
            has_own_opensm_conf,
            standbys: self.request.standbys.clone().unwrap_or(old.standbys),
            metrics: self.request.metrics.clone().unwrap_or(old.metrics),
            rejected: match self.wanted {
                Wanted::Folder => None,
                Wanted::Current => old.rejected,
                Wanted::Previous => self.live.current.as_ref().map(Target::intent),
            },
            ..LiveState::default()
        }
    }

    /// Goes back to the last routing that the switches held, if they do not take this one.
    fn load(
        &mut self,
        installer: &Installer,
        target: &Target,
        expected: &Expected,
        control: &Control,
    ) -> Result<Outcome> {
        let outcome = self.load_once(installer, target, expected, control)?;
        if outcome != Outcome::Differs || self.report.is_outdated {
            return Ok(outcome);
        }
        if let Some(master) = self.other_master() {
            let hint =
                format!("the master manager is on port {master}; if that is another host's, deploy there");
            self.report.faults.push(hint);
        }
        let Some(last) = self.live.confirmed().0 else { return Ok(outcome) };
        if last.intent() == target.intent() {
            // The live folder has no other routing to offer, and must not lose the one before.
            return self.live.remember(|state| state.confirmed = true).map(|()| outcome);
        }
        let last = follow(self.request, last, &self.loader.reading.fabric, &self.live.dir)?.target;
        let (changes, faults) = (self.report.changes.take(), self.report.faults.len());
        let expected = self.check(&last, Some(target))?;
        let back =
            expected.map(|expected| self.load_once(installer, &last, &expected, control)).transpose()?;
        self.live.remember(|state| (state.confirmed, state.rejected) = (true, Some(target.intent())))?;
        (self.report.changes, self.report.is_outdated) = (changes, false);
        for fault in self.report.faults.iter_mut().skip(faults) {
            fault.insert_str(0, "on the way back to the previous routing, ");
        }
        Ok(if back == Some(Outcome::Deployed) { Outcome::RolledBack } else { Outcome::Differs })
    }

    fn load_once(
        &mut self,
        installer: &Installer,
        target: &Target,
        expected: &Expected,
        control: &Control,
    ) -> Result<Outcome> {
        let update = self.report.changes.as_ref().map(|changes| changes.update.clone()).unwrap_or_default();
        let failure =
            installer.load((target, expected, &update), control, &mut self.loader, &mut self.report)?;
        let outcome = self.outcome_of(failure);
        if outcome == Outcome::Deployed || self.report.is_outdated {
            self.live.remember(|state| state.confirmed = true)?;
        }
        Ok(outcome)
    }

    /// The figures are those of the tables that the switches were last seen to hold.
    fn write_metrics(&self, target: &Target, expected: &Expected, is_installed: bool) -> Result<()> {
        let path: Option<PathBuf> = self.request.metrics.clone().unwrap_or_else(|| self.live.state().metrics);
        let Some(path): Option<&Path> = path.as_deref() else { return Ok(()) };
        let fabric = self.loader.reading.fabric_like(&target.routed.fabric)?;
        let held = Routing::new(&fabric, self.loader.reading.installed(&fabric, &expected.routed)?);
        let verify::Analysis { verdict, load, .. } = verify::analyse(&fabric, &held, None, SILENT);
        let figures =
            Figures { lost_pairs: verdict.undelivered_pairs, max_load: load.max_load, floor: load.floor };
        Metrics {
            source: "deploy",
            opensm_engine: match () {
                _ if !is_installed => "unknown",
                _ if target.uses_plugin => PLUGIN,
                _ => "file",
            },
            engine: &target.routed.routing.provenance.engine,
            checksum: &self.report.checksum,
            is_installed,
            figures: self.report.state.as_ref().map(|status| (figures, status)),
        }
        .save(path)
    }
}
