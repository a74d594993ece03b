//! Verifies a folder, or tables from elsewhere.

mod files;
mod load;
mod losses;
mod unicast;

use std::cmp::Reverse;
use std::fmt;
use std::path::Path;

use itertools::Itertools;
use rustc_hash::FxHashSet;
use serde::Serialize;

pub(crate) use files::content;
pub(crate) use load::{Loaded, Tables, load};
pub(crate) use losses::{Blame, LossGroup, explain};

use super::{RoutedFabric, folder};
use crate::error::Result;
use crate::fabric::{Fabric, Lid, Links, SwitchId};
use crate::progress::Progress;
use crate::routing::{PortSets, Restriction};
use crate::verify::{self, Analysis, Separation};

const BUSIEST: usize = 5;

/// What reading the tables showed about the files, as opposed to the routing.
#[derive(Default)]
pub(crate) struct Evidence {
    pub flaws: Vec<Flaw>,
    pub notes: Vec<String>,
    /// The LID that the dumping tool left out, and the one whose routes it was given.
    pub unlisted: Option<Lid>,
    stand_in: Option<Lid>,
    /// The switches whose table is missing or lacks rows.
    incomplete: FxHashSet<SwitchId>,
    /// The LIDs that no table has a route to.
    unrouted: FxHashSet<Lid>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Flaw {
    pub kind: FlawKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum FlawKind {
    CutOff,
    Garbled,
    /// A text file of an output folder differs from the bundle.
    Edited,
    /// The tables and the fabric were not taken at the same time.
    Stale,
    /// SL2VL rows or path SLs are left out, which by custom means 0.
    Partial,
}

impl Flaw {
    /// Whether the files prove nothing, whatever the verdict on what they hold.
    pub fn is_fatal(&self) -> bool {
        matches!(self.kind, FlawKind::CutOff | FlawKind::Garbled | FlawKind::Edited)
    }
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            FlawKind::CutOff => "cut off",
            FlawKind::Garbled => "garbled",
            FlawKind::Edited => "differs from the bundle",
            FlawKind::Stale => "stale",
            FlawKind::Partial => "incomplete",
        };
        write!(f, "{kind}: {}", self.message)
    }
}

/// An output folder or a bundle, with its text tables where it has any.
pub(crate) fn open(dir: &Path, progress: Progress) -> Result<Loaded> {
    let folder::Opened { routed, differences, notes } = folder::open(dir, progress)?;
    let flaws = differences.into_iter().map(|message| Flaw { kind: FlawKind::Edited, message }).collect();
    Ok(Loaded { routed, evidence: Evidence { flaws, notes, ..Evidence::default() } })
}

pub(crate) struct Audit {
    pub routed: RoutedFabric,
    pub evidence: Evidence,
    pub analysis: Analysis,
    pub losses: Vec<LossGroup>,
    pub separation: Option<Separation>,
}

impl Audit {
    /// With `adaptive`, every path that the port sets allow is checked even if the routing sets no
    /// limits on them.
    pub fn new(loaded: Loaded, adaptive: bool, progress: Progress) -> Audit {
        let Loaded { routed, evidence } = loaded;
        let RoutedFabric { fabric, routing } = &routed;
        let is_ours = !routing.engine.is_empty();
        let is_multipath =
            fabric.lmc() > 0 || routing.lanes.queues > 1 || routing.restriction != Restriction::default();
        let sets = (adaptive || (is_ours && is_multipath))
            .then(|| PortSets::new(fabric, routing, &routing.restriction));
        let mut analysis = verify::analyse(fabric, routing, sets.as_ref(), progress);
        if let (Some(lid), None) = (evidence.unlisted, evidence.stand_in) {
            excuse(fabric, lid, &mut analysis);
        }
        let separation = (adaptive || is_multipath).then(|| {
            progress("measuring separation", 0, 0);
            verify::separation(fabric, routing, sets.as_ref().filter(|_| adaptive))
        });
        let losses = explain(&routed, &analysis.losses, &evidence);
        Audit { routed, evidence, analysis, losses, separation }
    }

    /// The files are whole, and traffic between adapters is delivered and cannot deadlock.
    pub fn passes(&self) -> bool {
        self.analysis.verdict.passes() && !self.evidence.flaws.iter().any(Flaw::is_fatal)
    }
}

/// Takes back the losses towards a switch whose LID the dumping tool left out.
fn excuse(fabric: &Fabric, lid: Lid, analysis: &mut Analysis) {
    if analysis.losses.iter().any(|loss| loss.lids.contains(&lid)) {
        analysis.losses.iter_mut().for_each(|loss| loss.lids.retain(|&lost| lost != lid));
        analysis.losses.retain(|loss| !loss.lids.is_empty());
        let lost = &mut analysis.verdict.undelivered_management_pairs;
        *lost = lost.saturating_sub(fabric.nodes().count() as u64 - 1);
    }
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct BusyLink {
    pub from: String,
    pub to: String,
    pub pairs: u64,
}

pub(crate) fn busiest_links(fabric: &Fabric, loads: &[u64]) -> Vec<BusyLink> {
    let links = Links::new(fabric);
    let used = loads.iter().zip(links.all()).filter(|(pairs, _)| **pairs > 0);
    let busiest = used.k_smallest_by_key(BUSIEST, |(pairs, link)| (Reverse(**pairs), link.near()));
    let named = busiest.map(|(&pairs, link)| BusyLink {
        from: fabric.port_label(link.near()),
        to: fabric.port_label(link.far()),
        pairs,
    });
    named.collect()
}
