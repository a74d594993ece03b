//! Routes a fabric and verifies the result.

mod changes;
mod reroute;
mod roles;
mod settings;

use std::path::Path;

use itertools::Itertools;
use serde::Serialize;

pub(crate) use changes::Changes;
pub(crate) use reroute::reroute;
pub(crate) use roles::{RoleLoad, role_loads};
pub(crate) use settings::PRESETS;

use super::RoutedFabric;
use super::folder::{self, Emit};
use super::library::Routes;
use super::summary::Summary;
use crate::engine::{self, Preset};
use crate::error::{Error, Result};
use crate::fabric::{Fabric, Lid, LidChange, Links, Node, Position};
use crate::progress::{Progress, SILENT};
use crate::routing::{PortSets, Restriction, Routing};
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
    pub(crate) emit: Emit,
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
    pub(crate) notes: Vec<String>,
}

impl Plan {
    /// Routes and verifies a fabric. Hosts keep their LIDs where those are valid.
    pub fn new(fabric: Fabric, preset: &Preset) -> Result<Plan> {
        route(fabric, &Options::new(&preset.clone().with_guid_files(Path::new(""))?))
    }

    /// The same, keeping every LID and entry of the folder `old` that still works, its preset, and
    /// its way into OpenSM.
    pub fn repair(fabric: Fabric, old: impl AsRef<Path>) -> Result<Plan> {
        let (emit, old) = (Emit::like(old.as_ref()), folder::read_bundle(old.as_ref())?);
        let plan = reroute(&old, fabric, &Options::new(&Preset::from_toml(&old.routing.preset)?), 0.0)?;
        Ok(Plan { emit, ..plan })
    }

    /// The name of the engine that made the tables.
    pub fn engine(&self) -> &str {
        &self.routed.routing.engine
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

    /// Writes the folder that OpenSM loads. It is replaced as a whole, or not at all.
    pub fn write(&self, folder: impl AsRef<Path>) -> Result<()> {
        self.write_files(folder.as_ref(), &self.emit, SILENT)
    }

    /// Whether it was made from an earlier routing, and every port of that one has its old LID.
    pub(crate) fn keeps_lids(&self) -> bool {
        self.changes.as_ref().is_some_and(|changes| !changes.moves_lids)
    }

    pub(crate) fn write_files(&self, dir: &Path, emit: &Emit, progress: Progress) -> Result<()> {
        if !self.passes() {
            return Err(Error::Refused("the tables failed verification, so they are not written".into()));
        }
        let summary =
            serde_json::to_string_pretty(self).map_err(|error| Error::Refused(error.to_string()))?;
        folder::write(dir, &self.routed, emit, &summary, progress)
    }

    /// Whether the tables may be written: the verdict passes, and switches are reached too.
    pub fn passes(&self) -> bool {
        passes(&self.routed.routing, self.verdict())
    }
}

/// Whether `route` and `verify` check the port sets of our own tables unasked.
pub(crate) fn is_multipath(fabric: &Fabric, routing: &Routing) -> bool {
    routing.restriction != Restriction::default() || fabric.lmc() > 0
}

/// Our own tables must deliver management traffic too, and be safe over the port sets that an
/// operator has chosen.
fn passes(routing: &Routing, verdict: &Verdict) -> bool {
    verdict.passes()
        && verdict.undelivered_management_pairs == 0
        && (routing.restriction == Restriction::default() || verdict.adaptive_deadlock_free != Some(false))
}

#[derive(Clone, Copy)]
pub(crate) struct Options<'a> {
    pub preset: &'a Preset,
    /// The ports behind which a neighbour did not answer.
    pub timeouts: &'a [Position],
    /// A running subnet manager has assigned the LIDs, so none may move.
    pub fixed_lids: bool,
    pub progress: Progress<'a>,
}

impl Options<'_> {
    pub fn new(preset: &Preset) -> Options<'_> {
        Options { preset, timeouts: &[], fixed_lids: false, progress: SILENT }
    }
}

/// The plan may fail verification: ask `Plan::passes`.
pub(crate) fn route(fabric: Fabric, options: &Options) -> Result<Plan> {
    let site = Site::new(fabric, options, &[])?;
    let (routing, reason) = site.route()?;
    let analysis = site.analyse(&routing);
    site.into_plan(routing, analysis, reason)
}

/// A fabric made ready for routing: in one piece, with valid LIDs, and recognised.
struct Site<'a> {
    fabric: Fabric,
    links: Links,
    shape: Shape,
    timeouts: Vec<Position>,
    options: &'a Options<'a>,
    notes: Vec<String>,
}

impl<'a> Site<'a> {
    fn new(whole: Fabric, options: &'a Options, reserved: &[Lid]) -> Result<Site<'a>> {
        let (mut links, mut timeouts, mut notes) =
            (Links::new(&whole), options.timeouts.to_vec(), Vec::new());
        let pieces = topology::pieces(&whole, &links);
        if !pieces.hosts.is_empty() {
            return Err(Error::Disconnected {
                hosts: whole.labels(pieces.hosts.iter().copied().map(Node::Endpoint)),
            });
        }
        let mut fabric = if pieces.is_whole() { whole } else { pieces.main(&whole)? };
        if fabric.switch_count() < links.switch_count() {
            let left_out = links.switch_count() - fabric.switch_count();
            notes.push(format!("left out {left_out} switch(es) without hosts that no cable leads to"));
            (links, timeouts) = (Links::new(&fabric), Vec::new());
        }
        if !options.fixed_lids {
            let lmc = options.preset.lmc.unwrap_or(fabric.lmc());
            let assigned = fabric.assign_lids(lmc, reserved)?;
            notes.extend(explain_lids(&fabric, &assigned));
            for LidChange { node, old, new } in fabric.anchor_top_block(reserved) {
                let name = fabric.label(node);
                notes.push(format!(
                    "moved {name} from LID {old} to {new}, so that OpenSM can load the tables even while \
                     the hosts with the highest LIDs are off"
                ));
            }
        }
        let hints = &options.preset.shape;
        let hinted = hints
            .shape(&fabric, &links)
            .map_err(|why| Error::Refused(format!("the preset's [shape] does not fit: {why}")))?;
        let shape = hinted.unwrap_or_else(|| topology::recognise(&fabric, &links, hints));
        Ok(Site { fabric, links, shape, timeouts, options, notes })
    }

    fn route(&self) -> Result<(Routing, String)> {
        engine::route(&self.fabric, &self.links, &self.shape, self.options.preset, self.options.progress)
    }

    fn analyse(&self, routing: &Routing) -> Analysis {
        let sets = is_multipath(&self.fabric, routing)
            .then(|| PortSets::new(&self.fabric, routing, &routing.restriction));
        verify::analyse(&self.fabric, routing, sets.as_ref(), self.options.progress)
    }

    fn into_plan(self, mut routing: Routing, analysis: Analysis, reason: String) -> Result<Plan> {
        let Site { fabric, links, shape, timeouts, options, mut notes } = self;
        routing.preset = options.preset.to_toml()?;
        let summary =
            Summary::new(&fabric, &links, &shape, &timeouts).with_tables(&routing.engine, &analysis);
        let routed = RoutedFabric { fabric, routing };
        if routed.fabric.lmc() > 0 && !has_alternatives(&routed) {
            notes.push(
                "all LIDs of a port take the same path: the fabric or the restriction leaves no other".into(),
            );
        }
        notes.extend(idle_settings(options.preset, &routed.routing));
        let roles = role_loads(&routed, options.preset)?;
        let empty =
            options.preset.roles.iter().filter(|role| roles.iter().all(|load| load.from != role.name));
        notes.extend(empty.map(|role| format!("the role {:?} names no host", role.name)));
        Ok(Plan {
            emit: Emit::default(),
            summary,
            reason,
            lmc: routed.fabric.lmc(),
            needs_plugin: folder::needs_plugin(&routed),
            needs_path_sls: !analysis.verdict.any_sl,
            roles,
            changes: None,
            notes,
            routed,
            analysis,
        })
    }
}

/// Notes on the settings that this routing has no use for.
fn idle_settings(preset: &Preset, routing: &Routing) -> impl Iterator<Item = String> {
    let top = routing.levels.iter().copied().max().unwrap_or(u8::MAX).max(1);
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

fn explain_lids(fabric: &Fabric, changes: &[LidChange]) -> Option<String> {
    let example = |&LidChange { node, old, new }: &LidChange| match old {
        Lid::NONE => format!("{}: {new}", fabric.label(node)),
        _ => format!("{}: {old} to {new}", fabric.label(node)),
    };
    let examples = changes.iter().take(3).map(example).join("; ");
    let more = if changes.len() > 3 { "; ..." } else { "" };
    let ports = counted(changes.len(), "port");
    (!changes.is_empty()).then(|| {
        format!(
            "assigned LIDs to {ports} whose own were missing, taken or unfit for the LMC ({examples}{more})"
        )
    })
}
