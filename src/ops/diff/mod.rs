//! Compares two fabrics or two routings.

mod fabrics;
mod replaced;
mod routings;

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;

use super::audit::{self, Flaw, Loaded, TableFiles};
use super::input::{self, Input};
use super::summary::SCHEMA;
use crate::error::{Error, Result};
use crate::fabric::Fabric;
use crate::format::Spooled;
use crate::progress::Progress;
use crate::routing::{Sl2Vl, VlMap};
use crate::topology::Matching;
use crate::verify::{self, Load};
use routings::Pair;

/// The changes of each kind that are put in words. All are counted.
const LISTED: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum ChangeKind {
    SwitchRemoved,
    SwitchAdded,
    SwitchReplaced,
    CableRemoved,
    CableAdded,
    RateChanged,
    AdapterRemoved,
    AdapterAdded,
    AdapterReplaced,
    AdapterMoved,
    Renamed,
    LidChanged,
    EntryChanged,
    Sl2vlChanged,
    PathSlChanged,
    SettingChanged,
}

#[derive(Debug, Serialize)]
pub(crate) struct Change {
    pub kind: ChangeKind,
    pub message: String,
}

#[derive(Default)]
struct Changes(BTreeMap<ChangeKind, (u64, Vec<String>)>);

impl Changes {
    fn add(&mut self, kind: ChangeKind, describe: impl FnOnce() -> String) {
        self.add_many(kind, 1, describe);
    }

    fn add_many(&mut self, kind: ChangeKind, count: u64, describe: impl FnOnce() -> String) {
        let (total, messages) = self.0.entry(kind).or_default();
        *total += count;
        messages.extend((messages.len() < LISTED).then(describe));
    }
}

#[derive(Debug, Serialize)]
pub(crate) struct Diff {
    schema: u32,
    pub same: bool,
    pub counts: BTreeMap<ChangeKind, u64>,
    pub changes: Vec<Change>,
    /// `None` when fabrics were compared.
    pub routing: Option<RoutingDiff>,
    pub flaws: Vec<Flaw>,
    #[serde(skip)]
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub(crate) struct RoutingDiff {
    #[serde(flatten)]
    pub counts: routings::Counts,
    pub old: Figures,
    pub new: Figures,
}

#[derive(Debug, Serialize)]
pub(crate) struct Figures {
    pub undelivered_pairs: u64,
    #[serde(flatten)]
    pub load: Load,
}

/// What one side is compared by.
#[derive(Clone, Copy, PartialEq)]
enum Operand {
    Fabric,
    Routing,
    Tables,
}

impl Operand {
    fn of(path: &Path) -> Result<Operand> {
        Ok(match Input::of(path) {
            Input::Routing => Operand::Routing,
            _ if Input::has_foreign_tables(path)? => Operand::Tables,
            _ => Operand::Fabric,
        })
    }
}

pub(crate) struct Request<'a> {
    pub old: &'a Path,
    pub new: &'a Path,
    /// For tables, when neither side is an output folder.
    pub fabric: Option<&'a Path>,
    pub node_name_map: Option<&'a Path>,
}

pub(crate) fn diff(request: &Request, progress: Progress) -> Result<Diff> {
    // What a pipe holds shows only by reading it, and it can be read only once.
    let (old, new) = (Spooled::of(request.old)?, Spooled::of(request.new)?);
    of_files(&Request { old: &old.path, new: &new.path, ..*request }, progress)
}

fn of_files(request: &Request, progress: Progress) -> Result<Diff> {
    let mut notes = Vec::new();
    let (old, new) = ((request.old, Operand::of(request.old)?), (request.new, Operand::of(request.new)?));
    let mut fabric = |(path, operand): (&Path, Operand)| match operand {
        Operand::Tables if !path.is_dir() => Err(Error::in_file(
            path,
            "these are forwarding tables; compare them with an output folder of `route`, \
             or with other tables and --fabric",
        )),
        _ => input::read_fabric(path, request.node_name_map).map(|dump| {
            notes.extend(dump.notes.iter().map(|note| format!("{}: {note}", path.display())));
            dump.fabric
        }),
    };
    let tables = |fabric, path: &Path| audit::load(fabric, &TableFiles::new(path), progress);
    let mut diff = match (old.1, new.1) {
        (Operand::Fabric, _) | (_, Operand::Fabric) => of_fabrics(&fabric(old)?, &fabric(new)?),
        (Operand::Routing, Operand::Routing) => {
            of_routings(audit::open(old.0, progress)?, audit::open(new.0, progress)?, progress)
        }
        (Operand::Routing, Operand::Tables) | (Operand::Tables, Operand::Routing) => {
            let (ours, path) = if old.1 == Operand::Routing { (old.0, new.0) } else { (new.0, old.0) };
            let ours = audit::open(ours, progress)?;
            let mut theirs = tables(ours.routed.fabric.clone(), path)?;
            if !theirs.evidence.flaws.is_empty()
                && let Some(fabric) = replaced::fabric(&ours.routed, path)?
            {
                theirs = tables(fabric, path)?;
            }
            let (old, new) = if old.1 == Operand::Routing { (ours, theirs) } else { (theirs, ours) };
            of_routings(old, new, progress)
        }
        (Operand::Tables, Operand::Tables) => {
            let (first, second) = match request.fabric {
                Some(path) => fabric((path, Operand::of(path)?)).map(|fabric| (fabric.clone(), fabric))?,
                None => (fabric(old)?, fabric(new)?),
            };
            of_routings(tables(first, old.0)?, tables(second, new.0)?, progress)
        }
    };
    diff.notes.splice(0..0, notes);
    Ok(diff)
}

pub(crate) fn of_fabrics(old: &Fabric, new: &Fabric) -> Diff {
    let mut changes = Changes::default();
    fabrics::compare(old, new, &Matching::new(old, new), &mut changes);
    Diff::new(changes, false)
}

fn of_routings(old: Loaded, new: Loaded, progress: Progress) -> Diff {
    progress("comparing tables", 0, 0);
    let (mut changes, mut notes) = (Changes::default(), Vec::new());
    let matching = Matching::new(&old.routed.fabric, &new.routed.fabric);
    fabrics::compare(&old.routed.fabric, &new.routed.fabric, &matching, &mut changes);
    let pair = Pair { old: &old.routed, new: &new.routed, matching: &matching };
    let counts = pair.compare_entries([old.evidence.unlisted, new.evidence.unlisted], &mut changes);
    let routings = [&old.routed.routing, &new.routed.routing];
    let are_ours = routings.iter().all(|routing| !routing.provenance.engine.is_empty());
    // What a side does not state is not compared.
    let has_vls = routings.map(|routing| routing.sl2vl != Sl2Vl::Uniform(VlMap::ZERO));
    if are_ours || has_vls == [true; 2] {
        pair.compare_sl2vl(&mut changes);
    } else if has_vls.contains(&true) {
        notes.push("only one side has SL2VL tables of more than one VL, so they are not compared".into());
    }
    let has_sls = routings.map(|routing| routing.path_sl.is_some());
    if are_ours || has_sls == [true; 2] {
        pair.compare_path_sls(&mut changes);
    } else if has_sls.contains(&true) {
        notes.push("only one side has path SLs, so they are not compared".into());
    }
    if are_ours {
        pair.compare_settings(&mut changes);
    }
    let [old_figures, new_figures] = [&old.routed, &new.routed].map(|routed| {
        let analysis = verify::analyse(&routed.fabric, &routed.routing, None, progress);
        Figures { undelivered_pairs: analysis.verdict.undelivered_pairs, load: analysis.load }
    });
    let mut diff = Diff::new(changes, are_ours);
    diff.routing = Some(RoutingDiff { counts, old: old_figures, new: new_figures });
    diff.flaws = [old.evidence.flaws, new.evidence.flaws].concat();
    diff.same &= diff.flaws.is_empty();
    diff.notes = [old.evidence.notes, new.evidence.notes, notes].concat();
    diff
}

impl Diff {
    /// A subnet manager is free to move LIDs, so as a rule they are listed but make no difference.
    fn new(changes: Changes, lids_count: bool) -> Diff {
        let counts: BTreeMap<ChangeKind, u64> =
            changes.0.iter().map(|(&kind, (count, _))| (kind, *count)).collect();
        let listed = changes.0.into_iter().flat_map(|(kind, (_, messages))| {
            messages.into_iter().map(move |message| Change { kind, message })
        });
        let same = counts.keys().all(|&kind| kind == ChangeKind::LidChanged && !lids_count);
        Diff {
            schema: SCHEMA,
            same,
            counts,
            changes: listed.collect(),
            routing: None,
            flaws: Vec::new(),
            notes: Vec::new(),
        }
    }
}
