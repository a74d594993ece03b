//! Routes a fabric and verifies the result.

mod changes;
mod request;
mod reroute;
mod roles;
mod settings;
mod write;

use std::path::Path;

use itertools::Itertools;
use serde::Serialize;

pub(crate) use changes::Changes;
pub(crate) use request::Request;
pub(crate) use reroute::{reroute, restate};
pub(crate) use roles::{RoleLoad, role_loads};
pub(crate) use settings::PRESETS;
pub(crate) use write::Output;

use super::controller::Status;
use super::jobs::Slowdowns;
use super::library::{Engine, Routes, Tables};
use super::summary::Summary;
use crate::engine::{self, Ceiling, Preset};
use crate::error::{Error, Result};
use crate::fabric::{Fabric, Lid, LidChange, Links, Node, Position, one_line};
use crate::progress::{Progress, SILENT};
use crate::routing::{PortSets, Restriction, RoutedFabric, Routing};
use crate::site::folder;
use crate::topology::{self, Shape, counted};
use crate::verify::{self, Analysis, Load, Verdict};

/// A routing with its verdict. Only one that passes can be written.
///
/// It displays, and serializes, as `lanewright route` prints it.
#[derive(Debug, Serialize)]
pub struct Plan {
    #[serde(skip)]
    pub(crate) routed: RoutedFabric,
    #[serde(skip)]
    pub(crate) analysis: Analysis,
    #[serde(skip)]
    pub(crate) output: Output,
    #[serde(skip)]
    pub(crate) preset: Preset,
    #[serde(flatten)]
    pub(crate) summary: Summary,
    /// Why this engine.
    pub(crate) reason: String,
    pub(crate) lmc: u8,
    pub(crate) needs_plugin: bool,
    pub(crate) needs_path_sls: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) roles: Vec<RoleLoad>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) changes: Option<Changes>,
    /// How the fabric differs from its baseline, for tables that were derived from one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) state: Option<Status>,
    /// What the jobs of the state gain from their entries.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) jobs: Option<Slowdowns>,
    /// The cables that are there, but drained, flapping or too slow to be used.
    #[serde(skip)]
    pub(crate) unused: Vec<Position>,
    /// The entries that a repair changed for balance alone.
    #[serde(skip)]
    pub(crate) rebalanced: usize,
    pub(crate) notes: Vec<String>,
}

impl Plan {
    /// Routes and verifies a fabric. Hosts keep their LIDs where those are valid.
    pub fn new(fabric: Fabric, preset: &Preset) -> Result<Plan> {
        route(fabric, &Options::new(&preset.clone().with_guid_files(Path::new(""))?))
    }

    /// The same from the baseline in the folder `old`, of which every LID and entry that works is
    /// kept. So are the folder's drains, preset, VLs, way into OpenSM and site's options.
    pub fn repair(fabric: Fabric, old: impl AsRef<Path>) -> Result<Plan> {
        let (output, old) = (Output::like(old.as_ref())?, folder::read_bundle(old.as_ref())?);
        let (fabric, note) = topology::restore_unanswered(fabric, &old.fabric)?;
        let preset = Preset::from_toml(&old.routing.provenance.preset)?;
        let options = Options { uses_plugin: output.emit.asks_for_plugin(), ..Options::new(&preset) };
        let mut plan = reroute(&old, fabric, &options, 0.0)?;
        plan.notes.extend(note);
        Ok(Plan { output, ..plan })
    }

    /// The same from this plan, without a folder.
    pub fn repaired(&self, fabric: Fabric) -> Result<Plan> {
        let preset = Preset::from_toml(&self.routed.routing.provenance.preset)?;
        let plan = reroute(&self.routed, fabric, &Options::new(&preset), 0.0)?;
        Ok(Plan { output: self.output.clone(), ..plan })
    }

    /// Routes a fabric by an engine of your own, and verifies the result. Tables that fail give a
    /// plan that cannot be written, and whose [`Verdict`] says why.
    pub fn with_engine(fabric: Fabric, engine: &dyn Engine) -> Result<Plan> {
        let preset = Preset::default();
        let prepared = Prepared::new(fabric, &Options::new(&preset))?;
        let mut tables = Tables::new(prepared.fabric.clone())?;
        let unfit = |reason: String| Error::Unfit { engine: engine.name().into(), reason };
        engine.route(&mut tables).map_err(|error| unfit(error.to_string()))?;
        let RoutedFabric { fabric, mut routing } = tables.into_routed();
        if fabric != prepared.fabric {
            return Err(unfit("its tables are for another fabric".into()));
        }
        routing.provenance.engine = one_line(engine.name());
        let analysis = prepared.analyse(&routing);
        prepared.into_plan(routing, analysis, "supplied through the library".into())
    }

    /// The name of the engine that made the tables.
    pub fn engine(&self) -> &str {
        &self.routed.routing.provenance.engine
    }

    /// The fabric, with the LIDs that the tables use.
    pub fn fabric(&self) -> &Fabric {
        &self.routed.fabric
    }

    /// What the verifier says of the tables.
    pub fn verdict(&self) -> &Verdict {
        &self.analysis.verdict
    }

    /// How well the tables are balanced.
    pub fn load(&self) -> &Load {
        &self.analysis.load
    }

    /// The tables, for looking up routes.
    pub fn routes(&self) -> Routes<'_> {
        Routes::new(&self.routed)
    }

    /// Whether OpenSM's files cannot hold this routing, so that only the plugin can load it.
    pub fn needs_plugin(&self) -> bool {
        self.needs_plugin
    }

    /// After [`Plan::repair`], how many forwarding entries differ from the old folder's.
    pub fn changed_entries(&self) -> Option<usize> {
        self.changes.as_ref().map(|changes| changes.entries)
    }

    /// What an operator should know, such as which LIDs were moved.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Whether the tables may be written: the verdict passes, also for traffic to and from switches.
    pub fn passes(&self) -> bool {
        passes(&self.routed.routing, &self.preset, self.verdict())
    }
}

/// Whether `route` and `verify` check the port sets of our own tables unasked.
pub(crate) fn is_multipath(fabric: &Fabric, routing: &Routing) -> bool {
    routing.structure.restriction != Restriction::default() || fabric.lmc() > 0
}

/// Our own tables must deliver management traffic too, without a credit loop, and be safe over the
/// port sets that an operator has chosen.
pub(crate) fn passes(routing: &Routing, preset: &Preset, verdict: &Verdict) -> bool {
    verdict.passes()
        && (verdict.switch_lids_deadlock_free || preset.accepts_switch_lid_loops())
        && verdict.undelivered_management_pairs == 0
        && (routing.structure.restriction == Restriction::default()
            || verdict.adaptive_deadlock_free != Some(false))
}

#[derive(Clone, Copy)]
pub(crate) struct Options<'a> {
    pub preset: &'a Preset,
    /// The fabric comes from a sweep, which knows no node name map and may have found no host yet.
    pub is_live: bool,
    /// Whether absent switches and hosts get rows. The plugin needs none, as it sees them boot.
    pub keeps_absent_rows: bool,
    /// The old routing of a repair is loaded through the plugin, even if files would do.
    pub uses_plugin: bool,
    /// Whether to try a further VL too, and say so if that would pay. It can double the time.
    pub advises: bool,
    pub progress: Progress<'a>,
}

impl Options<'_> {
    pub fn new(preset: &Preset) -> Options<'_> {
        Options {
            preset,
            is_live: false,
            keeps_absent_rows: true,
            uses_plugin: false,
            advises: false,
            progress: SILENT,
        }
    }
}

/// The plan may fail verification: ask `Plan::passes`.
pub(crate) fn route(fabric: Fabric, options: &Options) -> Result<Plan> {
    roles::check_names(&fabric, options.preset, true)?;
    let mut site = Prepared::new(fabric, options)?;
    let (routing, reason) = site.route()?;
    let analysis = site.analyse(&routing);
    if options.advises {
        let note = site.gain_of_another_vl(&routing, &analysis.load);
        site.notes.extend(note);
    }
    site.into_plan(routing, analysis, reason)
}

/// Refuses a fabric whose hosts are not all joined, and leaves out switches that no cable leads to.
pub(super) fn main_piece(whole: Fabric, options: &Options) -> Result<(Fabric, Option<String>)> {
    whole.refuse_planes()?;
    if whole.host_count() == 0 && !options.is_live {
        return Err(Error::NoHosts);
    }
    let pieces = topology::pieces(&whole, &Links::new(&whole));
    if !pieces.hosts.is_empty() {
        return Err(Error::Disconnected {
            hosts: whole.labels(pieces.hosts.iter().copied().map(Node::Endpoint)),
        });
    }
    if pieces.is_whole() {
        return Ok((whole, None));
    }
    let left_out = pieces.others.iter().flatten().count();
    Ok((
        pieces.main(&whole)?,
        Some(format!("left out {left_out} switch(es) without hosts that no cable leads to")),
    ))
}

/// A fabric made ready for routing: in one piece, with valid LIDs, and recognised.
pub(super) struct Prepared<'a> {
    pub fabric: Fabric,
    pub links: Links,
    pub shape: Shape,
    /// The user's, with a ceiling where the dump shows switch ports with few VLs.
    pub preset: Preset,
    pub progress: Progress<'a>,
    pub notes: Vec<String>,
}

impl<'a> Prepared<'a> {
    fn new(whole: Fabric, options: &Options<'a>) -> Result<Prepared<'a>> {
        let (mut fabric, left_out) = main_piece(whole, options)?;
        let assigned = fabric.assign_lids(options.preset.lmc.unwrap_or(fabric.lmc()), &[])?;
        let notes = left_out.into_iter().chain(explain_lids(&fabric, &assigned)).collect();
        Ok(Prepared { notes, ..Prepared::as_it_is(fabric, options)? })
    }

    /// For a fabric that is in one piece and has its LIDs.
    pub fn as_it_is(fabric: Fabric, options: &Options<'a>) -> Result<Prepared<'a>> {
        let (links, hints) = (Links::new(&fabric), &options.preset.shape);
        let hinted = hints
            .shape(&fabric, &links)
            .map_err(|why| Error::Refused(format!("the preset's [shape] does not fit: {why}")))?;
        let shape = hinted.unwrap_or_else(|| topology::recognise(&fabric, &links, hints));
        let mut preset = options.preset.clone();
        if let Some((vls, _)) = fabric.fewest_switch_vls() {
            preset.ceiling = Some(Ceiling { vls, per_port: true }.and(preset.ceiling));
        }
        Ok(Prepared { fabric, links, shape, preset, progress: options.progress, notes: Vec::new() })
    }

    pub fn route(&self) -> Result<(Routing, String)> {
        let routed = engine::route(&self.fabric, &self.links, &self.shape, &self.preset, self.progress);
        // A port that sets the ceiling is named where the routing has had to heed it, or could not.
        let limit = self.preset.ceiling.map(|ceiling| ceiling.vls);
        let Some((vls, at)) = self.fabric.fewest_switch_vls().filter(|fewest| Some(fewest.0) == limit) else {
            return routed;
        };
        let port = format!("in the dump, {} has {vls} VL(s)", self.fabric.port_label(at));
        match routed {
            Ok((routing, reason)) if vls == 1 => Ok((routing, format!("{reason}; {port}"))),
            Err(Error::TooFewVls { message }) => {
                Err(Error::TooFewVls { message: format!("{message}; {port}") })
            }
            Err(Error::Unfit { engine, reason }) if reason.contains("VL") => {
                Err(Error::Unfit { engine, reason: format!("{reason}; {port}") })
            }
            other => other,
        }
    }

    /// A note if the general engine would lower the busiest link by a quarter with one more VL.
    fn gain_of_another_vl(&self, routing: &Routing, load: &Load) -> Option<String> {
        let is_worth_it = |max_load: u64| 4 * max_load <= 3 * load.max_load && load.max_load > 0;
        let is_open = self.preset.vls.is_none() && self.preset.ceiling.is_none() && routing.lanes.vls() == 1;
        if !is_open || !routing.structure.levels.is_empty() || !is_worth_it(load.floor) {
            return None;
        }
        let preset = Preset { vls: Some(2), ..self.preset.clone() };
        let (other, _) =
            engine::route(&self.fabric, &self.links, &self.shape, &preset, self.progress).ok()?;
        let max_load = verify::analyse(&self.fabric, &other, None, self.progress).load.max_load;
        is_worth_it(max_load).then(|| {
            format!("with --vls 2, through the plugin, the busiest link would carry {max_load} pairs in place of {}", load.max_load)
        })
    }

    pub fn analyse(&self, routing: &Routing) -> Analysis {
        let sets = is_multipath(&self.fabric, routing)
            .then(|| PortSets::new(&self.fabric, routing, &routing.structure.restriction));
        verify::analyse(&self.fabric, routing, sets.as_ref(), self.progress)
    }

    pub fn into_plan(self, mut routing: Routing, analysis: Analysis, reason: String) -> Result<Plan> {
        let Prepared { fabric, links, shape, preset, mut notes, .. } = self;
        routing.provenance.preset = preset.to_toml()?;
        let summary =
            Summary::new(&fabric, &links, &shape).with_tables(&routing.provenance.engine, &analysis);
        let routed = RoutedFabric { fabric, routing };
        if routed.fabric.lmc() > 0 && !has_alternatives(&routed) {
            notes.push(
                "all LIDs of a port take the same path: the fabric or the restriction leaves no other".into(),
            );
        }
        notes.extend(idle_settings(&preset, &routed.routing));
        notes.extend(roles::check_names(&routed.fabric, &preset, false)?);
        let roles = role_loads(&routed, &preset)?;
        let empty = preset.roles.iter().filter(|role| roles.iter().all(|load| load.from != role.name));
        notes.extend(empty.map(|role| format!("the role {:?} names no host", role.name)));
        Ok(Plan {
            output: Output::default(),
            summary,
            reason,
            lmc: routed.fabric.lmc(),
            needs_plugin: folder::needs_plugin(&routed),
            needs_path_sls: !analysis.verdict.any_sl,
            roles,
            changes: None,
            state: None,
            jobs: None,
            unused: Vec::new(),
            rebalanced: 0,
            notes,
            routed,
            analysis,
            preset,
        })
    }
}

/// Notes on the settings that this routing has no use for.
fn idle_settings(preset: &Preset, routing: &Routing) -> impl Iterator<Item = String> {
    let top = routing.structure.levels.iter().copied().max().unwrap_or(u8::MAX).max(1);
    let stage = preset.multipath.stages.iter().find(|&&stage| stage > top);
    let stage = stage.map(|stage| format!("stage {stage} has no up ports: the highest that has is {top}"));
    let one_way = preset.one_way_sls && preset.queuing.is_none();
    stage.into_iter().chain(one_way.then(|| "one-way SLs have no effect without a queuing scheme".into()))
}

fn has_alternatives(RoutedFabric { fabric, routing }: &RoutedFabric) -> bool {
    fabric
        .hosts()
        .any(|host| !fabric.lids(Node::Endpoint(host)).map(|lid| routing.lft.column(lid)).all_equal())
}

pub(super) fn explain_lids(fabric: &Fabric, changes: &[LidChange]) -> Option<String> {
    let example = |&LidChange { node, old, new }: &LidChange| match old {
        Lid::NONE => format!("{}: {new}", fabric.label(node)),
        _ => format!("{}: {old} to {new}", fabric.label(node)),
    };
    let examples = changes.iter().take(3).map(example).join("; ");
    let more = if changes.len() > 3 { "; ..." } else { "" };
    let ports = counted(changes.len(), "port");
    (!changes.is_empty()).then(|| {
        format!(
            "assigned LIDs to {ports} whose own were missing, taken or unfit for the LMC ({examples}{more}); \
             OpenSM picks its own, and the routes follow"
        )
    })
}
