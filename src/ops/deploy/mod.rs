//! Takes a folder of `route` into OpenSM: check, install, load, read back, and go back if need be.

mod install;
mod target;

use std::path::{Path, PathBuf};
use std::time::Duration;

use itertools::Itertools;
use serde::Serialize;

use super::summary::SCHEMA;
use crate::error::{Error, Result};
use crate::fabric::{Fabric, Guid};
use crate::progress::Progress;
use crate::site::diags::Diags;
use crate::site::folder::{self, Draft, File, LiveState, Manifest};
use crate::site::manager::{self, Manager};
use crate::site::options::{self, SiteOptions, Source};
use install::{Control, LiveFolder};
pub(crate) use target::Difference;
use target::Target;

pub(crate) struct Request<'a> {
    pub dir: &'a Path,
    pub live: &'a Path,
    pub dry_run: bool,
    pub rollback: bool,
    /// Whether OpenSM may be restarted, and its service if the user names that.
    pub restart: Option<Option<&'a str>>,
    pub opensm_conf: Option<Source>,
    /// In place of those that the live folder remembers.
    pub standbys: Option<Vec<String>>,
    /// This host's manager is a standby, so the switches will not hold its tables yet.
    pub standby_only: bool,
    /// How long OpenSM has to load the tables.
    pub timeout: Duration,
    pub progress: Progress<'a>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Outcome {
    /// The folder fails its own check, or does not fit the live fabric. Nothing was changed.
    #[default]
    Unfit,
    /// A dry run found nothing against it.
    Checked,
    /// OpenSM would have to be restarted, and may not be. Nothing was changed.
    NeedsRestart,
    /// The live folder is written, but no OpenSM runs from it.
    NotLoaded,
    /// The live folder of this standby is written.
    Installed,
    /// The switches hold the routing.
    Deployed,
    /// The switches did not take it, and hold the previous routing again.
    RolledBack,
    /// The switches did not take it, and no previous routing could be confirmed.
    Differs,
}

/// What `deploy` found and did. It names options, and never gives their values.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Deploy {
    pub schema: u32,
    pub outcome: Outcome,
    /// The folder that OpenSM runs from.
    pub live: PathBuf,
    /// The last four bytes of the bundle, as the plugin logs them.
    pub checksum: String,
    pub uses_plugin: bool,
    /// The OpenSM processes that run from the live folder.
    pub managers: Vec<String>,
    /// Between the switches' tables before, and the routing.
    pub changes: Option<Difference>,
    pub changed_options: Vec<String>,
    pub needs_restart: bool,
    pub restart_reasons: Vec<String>,
    /// Why the outcome is not `deployed`.
    pub faults: Vec<String>,
    pub standbys: Vec<Standby>,
    pub notes: Vec<String>,
    /// The port of this host on the fabric, which names the service of its OpenSM on Debian.
    pub port: Option<Guid>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Standby {
    pub host: String,
    /// Why it did not get the folder.
    pub error: Option<String>,
}

pub(crate) fn deploy(request: &Request) -> Result<Deploy> {
    let live = LiveFolder::open(request.live, !request.dry_run)?;
    let mut report = Deploy { schema: SCHEMA, live: live.dir.clone(), ..Deploy::default() };
    let (target, faults) = match request.rollback {
        true => (live.previous()?, Vec::new()),
        false => Target::of_folder(request.dir, request.progress)?,
    };
    (report.checksum, report.uses_plugin, report.faults) = (target.checksum(), target.uses_plugin, faults);
    if !report.faults.is_empty() {
        return Ok(report);
    }
    let dir = folder::resolve(request.dir)?;
    let (readers, others): (Vec<Manager>, Vec<Manager>) =
        manager::running().into_iter().partition(|manager| manager.reads(&live.dir));
    let diags =
        Diags::towards(&target.routed.fabric, &readers.iter().filter_map(Manager::port).collect_vec())?;
    report.port = diags.port;

    (request.progress)("checking the live fabric", 0, 0);
    let Some(fabric) = check(&target, &diags, &mut report)? else { return Ok(report) };
    refuse_other_subnets(&readers, &fabric)?;
    let direct = others.iter().filter(|manager| manager.reads(&dir)).cloned().collect_vec();
    if readers.is_empty() && !direct.is_empty() && !request.rollback && request.restart.is_none() {
        return reload_in_place(request, &target, &diags, direct, Deploy { live: dir, ..report });
    }

    // Before the first deployment, the site's own OpenSM runs on this port.
    let is_master_here = readers.is_empty() && diags.port.is_some() && diags.master() == diags.port;
    let on_port =
        |manager: &Manager| is_master_here && manager.port().is_none_or(|port| Some(port) == diags.port);
    let former = others.into_iter().filter(on_port).collect_vec();
    let (source, has_own_opensm_conf) = source(request, &live, &former)?;
    let edited = SiteOptions::read(&source)?.with_edits_of(&dir)?;
    let standbys = request.standbys.clone().unwrap_or_else(|| live.state().standbys);
    let state = LiveState { has_own_opensm_conf, standbys, ..LiveState::default() };
    let installer = live.installer(edited.clone().inherited(), source, state, request.progress);
    let draft = installer.draft(&target)?;
    assess(&draft, &target, &readers, &mut report)?;
    if request.dry_run {
        return Ok(Deploy { outcome: Outcome::Checked, ..report });
    }

    let control = match request.restart.filter(|_| report.needs_restart) {
        Some(unit) => Control::Restart(unit_of(unit, if readers.is_empty() { &former } else { &readers })?),
        None if report.needs_restart && !readers.is_empty() => {
            return Ok(Deploy { outcome: Outcome::NeedsRestart, ..report });
        }
        None => Control::Signal(readers),
    };
    if request.standby_only {
        installer.install(&draft, &control, &mut report)?;
        installer.confirm()?;
        return Ok(Deploy { outcome: Outcome::Installed, ..report });
    }
    report.outcome = installer.deploy(&draft, &target, &control, (&diags, request.timeout), &mut report)?;
    if matches!(report.outcome, Outcome::Deployed | Outcome::NotLoaded) {
        let source = folder::remembered_source(&dir)?;
        report.standbys = installer.send_to_standbys(&target, &edited, source, request.restart.is_some());
    }
    note_other_managers(&diags, &fabric, &mut report);
    Ok(report)
}

/// The live fabric, if the routing fits it.
fn check(target: &Target, diags: &Diags, report: &mut Deploy) -> Result<Option<Fabric>> {
    let dump = diags.discover()?;
    if dump.fabric.has_timeouts() {
        report.notes.push("some nodes did not answer, so their tables are not checked".into());
    }
    match target.expected_on(&dump.fabric) {
        Ok(expected) => {
            let held = diags.forwarding_tables(&dump.fabric)?;
            report.changes = Some(expected.difference(&dump.fabric, &held));
            report.notes.extend(expected.notes);
            Ok(Some(dump.fabric))
        }
        Err(faults) => {
            report.faults = faults;
            Ok(None)
        }
    }
}

/// On a second subnet, OpenSM would skip every switch of the file and load empty tables.
fn refuse_other_subnets(readers: &[Manager], fabric: &Fabric) -> Result<()> {
    let stranger = readers.iter().find_map(|manager| {
        Some((manager, manager.port().filter(|&port| fabric.by_port_guid(port).is_none())?))
    });
    stranger.map_or(Ok(()), |(manager, port)| {
        Err(Error::Refused(format!(
            "{manager} runs from the live folder on port {port}, which is not on this fabric; a live folder \
             serves one subnet, so give that port its own"
        )))
    })
}

/// For an OpenSM that runs straight from the folder of `route`, where writing was installing.
fn reload_in_place(
    request: &Request,
    target: &Target,
    diags: &Diags,
    managers: Vec<Manager>,
    mut report: Deploy,
) -> Result<Deploy> {
    report.managers = managers.iter().map(ToString::to_string).collect();
    report
        .notes
        .push("OpenSM runs straight from this folder, so there is no previous routing to go back to".into());
    if request.dry_run {
        return Ok(Deploy { outcome: Outcome::Checked, ..report });
    }
    managers.iter().try_for_each(Manager::sweep)?;
    report.faults.extend(install::await_tables(
        target,
        &managers,
        (diags, request.timeout),
        request.progress,
    ));
    Ok(Deploy {
        outcome: if report.faults.is_empty() { Outcome::Deployed } else { Outcome::Differs },
        ..report
    })
}

/// Where the site's options are, and whether that was said for this host and not by the folder.
fn source(request: &Request, live: &LiveFolder, former: &[Manager]) -> Result<(Source, bool)> {
    let remembered = live.manifest.as_ref().filter(|_| live.state().has_own_opensm_conf);
    if let Some(source) = request.opensm_conf.clone().or(remembered.map(|own| own.opensm_conf.clone())) {
        return Ok((source, true));
    }
    let source = folder::remembered_source(request.dir)?;
    let usual = source.file().and_then(|file| file.canonicalize().ok());
    let is_foreign = |config: &Path| config.exists() && !config.parent().is_some_and(folder::is_output);
    let own_files =
        former.iter().map(|manager| manager.config.as_deref().filter(|config| is_foreign(config)));
    match own_files.collect::<Option<Vec<&Path>>>().as_deref() {
        Some(files @ [first, ..])
            if source == Source::Usual && !files.iter().any(|&f| Some(f) == usual.as_deref()) =>
        {
            let why = "the OpenSM of this host runs with these options, and the live folder would lack them; \
                name the site's options with --opensm-conf";
            Err(Error::in_file(first, why))
        }
        _ => Ok((source, false)),
    }
}

/// Fills in what would change, and whether OpenSM must be restarted for it.
fn assess(draft: &Draft, target: &Target, readers: &[Manager], report: &mut Deploy) -> Result<()> {
    let (replacement, old) = (draft.replacement(), options::stated_in(&draft.dir));
    let changed = replacement.stated.filter(|_| draft.dir.join(File::Conf.name()).exists());
    report.changed_options =
        changed.iter().flat_map(|new| options::differing(&old, new)).map(str::to_owned).collect();
    report.notes.extend_from_slice(draft.notes());
    report.managers = readers.iter().map(ToString::to_string).collect();
    let mut reasons: Vec<String> = Vec::new();
    reasons.extend(readers.is_empty().then(|| "no OpenSM on this host runs from the live folder".into()));
    for manager in readers {
        let reload = replacement.under(manager);
        if let Some(name) = reload.routing_pending.iter().find(|name| manager.flags.contains(&name.as_str()))
        {
            return Err(Error::Refused(format!(
                "{manager} has a flag that overrides `{name}`; move it into the site's options file, or drop it"
            )));
        }
        reasons.extend(reload.hazards);
        reasons.extend(
            reload.routing_pending.iter().map(|name| format!("OpenSM takes `{name}` only when it starts")),
        );
        let lacks_plugin = target.uses_plugin && manager.has_plugin() == Some(false);
        reasons.extend(lacks_plugin.then(|| "OpenSM has not loaded the plugin; is it installed?".into()));
        let later =
            reload.site_pending.iter().map(|name| format!("`{name}` takes effect when OpenSM next starts"));
        report.notes.extend(later);
    }
    report.restart_reasons = reasons.into_iter().unique().collect();
    report.needs_restart = !report.restart_reasons.is_empty();
    Ok(())
}

fn unit_of(named: Option<&str>, managers: &[Manager]) -> Result<String> {
    let found = managers.iter().map(|manager| manager.unit.as_deref()).all_equal_value().ok().flatten();
    named.or(found).map(str::to_owned).ok_or_else(|| {
        Error::Refused(
            "OpenSM's service was not found; name it with --restart=UNIT, or stop OpenSM, deploy, start it, and \
             deploy again to read the tables back"
                .into(),
        )
    })
}

/// A manager that takes over installs its own routes, so each one that lacks the folder is named.
fn note_other_managers(diags: &Diags, fabric: &Fabric, report: &mut Deploy) {
    // The master lists itself too, but only once it has ended its sweep.
    let tries = if report.outcome == Outcome::Deployed { 5 } else { 0 };
    let asked = install::pauses().take(tries).map(|pause| (std::thread::sleep(pause), diags.managers()).1);
    let ports =
        std::iter::once(diags.managers()).chain(asked).find(|ports| !ports.is_empty()).unwrap_or_default();
    if ports.len() > report.managers.len().max(1) + report.standbys.len() {
        let name =
            |&port: &Guid| fabric.by_port_guid(port).map_or(port.to_string(), |node| fabric.label(node));
        report.notes.push(format!(
            "subnet managers run on {}; one that takes over installs its own routes, so name each other host \
             with --standby",
            ports.iter().map(name).join(", ")
        ));
    }
}

impl LiveFolder {
    fn state(&self) -> LiveState {
        self.manifest.as_ref().and_then(|manifest: &Manifest| manifest.live.clone()).unwrap_or_default()
    }
}
