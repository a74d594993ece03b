//! What a deployment means for the OpenSM processes of this host, and for their options.

use std::path::Path;

use itertools::Itertools;

use super::install::LiveFolder;
use super::target::Target;
use super::{Deploy, Outcome, Request};
use crate::error::{Error, Result};
use crate::fabric::{Fabric, Guid};
use crate::ops::controller::pauses;
use crate::site::diags::Diags;
use crate::site::folder::{self, Draft, File};
use crate::site::manager::Manager;
use crate::site::options::{self, Source};

/// On a second subnet, OpenSM would skip every switch of the file and load empty tables.
pub(super) fn refuse_other_subnets(readers: &[Manager], fabric: &Fabric) -> Result<()> {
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

/// Where the site's options are, and whether that was said for this host and not by the folder.
pub(super) fn source(
    request: &Request,
    dir: &Path,
    live: &LiveFolder,
    former: &[Manager],
) -> Result<(Source, bool)> {
    let remembered = live.manifest.as_ref().filter(|_| live.state().has_own_opensm_conf);
    if let Some(source) = request.opensm_conf.clone().or(remembered.map(|own| own.opensm_conf.clone())) {
        return Ok((source, true));
    }
    // A folder that names no file must not take away the one that OpenSM runs with.
    let source = match (folder::remembered_source(dir)?, &live.manifest) {
        (Source::Usual, Some(manifest)) => manifest.opensm_conf.clone(),
        (source, _) => source,
    };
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
pub(super) fn assess(draft: &Draft, target: &Target, readers: &[Manager], report: &mut Deploy) -> Result<()> {
    let (replacement, old) = (draft.replacement(), options::stated_in(&draft.dir));
    let changed = replacement.stated.filter(|_| draft.dir.join(File::Conf.name()).exists());
    report.changed_options =
        changed.iter().flat_map(|new| options::differing(&old, new)).map(str::to_owned).collect();
    report.changed_options.extend(draft.changed_site_files().map(|file| file.name().to_owned()));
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

pub(super) fn unit_of(named: Option<&str>, managers: &[Manager]) -> Result<String> {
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
pub(super) fn note_other_managers(diags: &Diags, fabric: &Fabric, report: &mut Deploy) {
    // The master lists itself too, but only once it has ended its sweep.
    let tries = if report.outcome == Outcome::Deployed { 5 } else { 0 };
    let asked = pauses().take(tries).map(|pause| (std::thread::sleep(pause), diags.managers()).1);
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
