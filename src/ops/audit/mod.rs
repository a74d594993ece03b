//! Verifies a folder, or tables from elsewhere.

mod adaptive;
mod evidence;
mod files;
mod load;
mod losses;
mod request;
mod unicast;

use std::cmp::{Ordering, Reverse};
use std::path::Path;

use itertools::Itertools;
use serde::Serialize;

pub(crate) use evidence::{Evidence, Flaw, FlawKind};
pub(crate) use files::content;
pub use load::TableFiles;
pub(crate) use load::{Loaded, load, unicast_files};
pub(crate) use losses::{Blame, LossGroup, explain};
pub(crate) use request::Request;

use super::route::{self, RoleLoad};
use super::summary::{Judged, Summary};
use crate::engine::Preset;
use crate::error::Result;
use crate::fabric::{Fabric, Lid, Links};
use crate::floor::Floors;
use crate::progress::Progress;
use crate::routing::RoutedFabric;
use crate::routing::{PortSets, Restriction};
use crate::site::folder;
use crate::topology::{self, Shape};
use crate::verify::{self, Analysis, Cause, Separation};

const BUSIEST: usize = 5;
const STATIC_ONLY: &str = "These figures cover the static tables only. NVIDIA's subnet manager routes \
    adaptively by default, and its packets then take other paths too.";

/// An output folder or a bundle, with its text tables where it has any.
pub(crate) fn open(dir: &Path, progress: Progress) -> Result<Loaded> {
    let folder::Opened { routed, differences, conf_faults, notes } = folder::open(dir, progress)?;
    let flaws = differences.into_iter().map(|message| Flaw { kind: FlawKind::Edited, message }).collect();
    Ok(Loaded { routed, evidence: Evidence { flaws, conf_faults, notes, ..Evidence::default() } })
}

#[derive(Clone, Copy)]
pub(crate) struct Options<'a> {
    /// Check every path that the port sets allow, even if the routing does not restrict them.
    pub adaptive: bool,
    /// Route the fabric anew, for comparison.
    pub compare: bool,
    /// In place of the routing's own: the roles to measure, and how to route for comparison.
    pub preset: Option<&'a Preset>,
    pub progress: Progress<'a>,
}

/// Stored tables with their verdict. It displays, and serializes, as `lanewright verify` prints it.
#[derive(Debug, Serialize)]
pub struct Audit {
    #[serde(skip)]
    pub(crate) routed: RoutedFabric,
    #[serde(skip)]
    pub(crate) shape: Shape,
    #[serde(skip)]
    pub(crate) analysis: Analysis,
    #[serde(flatten)]
    pub(crate) summary: Summary,
    /// The files are whole, and traffic between adapters is delivered and cannot deadlock.
    pub(crate) passes: bool,
    pub(crate) flaws: Vec<Flaw>,
    pub(crate) losses: Vec<LossGroup>,
    pub(crate) busiest_links: Vec<BusyLink>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) separation: Option<Separation>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) roles: Vec<RoleLoad>,
    /// What `route` makes of the same fabric.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) compare: Option<Judged>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) better: Option<Better>,
    /// What the verdict leaves open.
    pub(crate) caveats: Vec<&'static str>,
    pub(crate) notes: Vec<String>,
}

impl Audit {
    pub(crate) fn new(loaded: Loaded, options: &Options) -> Result<Audit> {
        let Loaded { routed, mut evidence } = loaded;
        let conf_faults =
            evidence.conf_faults.drain(..).map(|message| Flaw { kind: FlawKind::Edited, message });
        evidence.flaws.splice(..0, conf_faults);
        let RoutedFabric { fabric, routing } = &routed;
        let own = Preset::from_toml(&routing.provenance.preset)?;
        let preset = options.preset.unwrap_or(&own);
        let roles = route::role_loads(&routed, preset)?;
        let (mut analysis, separation) = measure(&routed, options);
        if let (Some(lid), None) = (evidence.unlisted, evidence.stand_in) {
            excuse(fabric, lid, &mut analysis);
        }
        if let Some(tables) = &evidence.adaptive {
            (options.progress)("following adaptive routes", 0, 0);
            verify::add_adaptive(fabric, routing, tables, &mut analysis);
        }
        let links = Links::new(fabric);
        if options.compare {
            (options.progress)("finding the floor", 0, 0);
            let reached =
                if analysis.verdict.undelivered_pairs == 0 { analysis.load.max_load } else { u64::MAX };
            analysis.load.floor = Floors::new(fabric, &links).tight(reached);
        }
        let shape = topology::recognise(fabric, &links, &preset.shape);
        let summary = Summary::new(fabric, &links, &shape).with_tables(&routing.provenance.engine, &analysis);
        let compare = options.compare.then(|| {
            let options = route::Options { progress: options.progress, ..route::Options::new(preset) };
            let failed = |error| evidence.notes.push(format!("there is nothing to compare with: {error}"));
            let mut ours = route::route(fabric.clone(), &options).map_err(failed).ok()?.summary.tables?;
            ours.load.floor = analysis.load.floor;
            Some(ours)
        });
        let compare = compare.flatten();
        let is_adaptive: bool = options.adaptive || evidence.adaptive.is_some();
        let is_safe = !is_adaptive || analysis.verdict.adaptive_deadlock_free != Some(false);
        Ok(Audit {
            passes: analysis.verdict.passes() && is_safe && !evidence.flaws.iter().any(Flaw::is_fatal),
            losses: explain(&routed, &analysis.losses, &evidence),
            busiest_links: busiest_links(fabric, &links, &analysis.link_loads),
            caveats: caveats(&routed, &analysis, options.compare, evidence.adaptive.is_some()),
            flaws: evidence.flaws,
            notes: evidence.notes,
            better: summary.tables.as_ref().zip(compare.as_ref()).map(|(own, ours)| Better::of(own, ours)),
            compare,
            routed,
            shape,
            analysis,
            summary,
            separation,
            roles,
        })
    }
}

/// Which side of a comparison is better: first by the verdict, then by the load that weighs link rates.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Better {
    Tables,
    Route,
    Neither,
}

impl Better {
    fn of(tables: &Judged, route: &Judged) -> Better {
        let rank = |judged: &Judged| (!judged.verdict.passes(), judged.load.weighted_max_load);
        match rank(tables).partial_cmp(&rank(route)) {
            Some(Ordering::Less) => Better::Tables,
            Some(Ordering::Greater) => Better::Route,
            _ => Better::Neither,
        }
    }
}

fn measure(routed: &RoutedFabric, options: &Options) -> (Analysis, Option<Separation>) {
    let RoutedFabric { fabric, routing } = routed;
    let is_restricted = routing.structure.restriction != Restriction::default();
    let is_multipath = route::is_multipath(fabric, routing);
    let separates = options.adaptive || is_multipath || routing.lanes.queues > 1;
    let has_sets = options.adaptive || (is_multipath && !routing.provenance.engine.is_empty());
    let sets = has_sets.then(|| PortSets::new(fabric, routing, &routing.structure.restriction));
    let analysis = verify::analyse(fabric, routing, sets.as_ref(), options.progress);
    // With LMC the restriction is in the tables already.
    let chooses = options.adaptive || (is_restricted && fabric.lmc() == 0);
    let separation = separates.then(|| {
        (options.progress)("measuring separation", 0, 0);
        verify::separation(fabric, routing, sets.as_ref().filter(|_| chooses))
    });
    (analysis, separation)
}

fn caveats(
    routed: &RoutedFabric,
    analysis: &Analysis,
    compare: bool,
    has_adaptive_tables: bool,
) -> Vec<&'static str> {
    let routing = &routed.routing;
    let is_foreign = routing.provenance.engine.is_empty();
    // A forwarding loop is a credit loop too, and no SL cures it.
    let has_loop = !analysis.verdict.deadlock_free
        && analysis.losses.iter().all(|loss| loss.cause != Cause::ForwardingLoop);
    let caveats = [
        (
            is_foreign && has_loop && routing.sl2vl.vls() == 1,
            "All traffic was taken to be on VL 0. If the routing uses more VLs, give them with --sl2vl.",
        ),
        (
            is_foreign && has_loop && routing.path_sl.is_none(),
            "All paths were taken to be on SL 0. For dfsssp, lash, nue or torus-2QoS, give --path-sl.",
        ),
        (
            is_foreign && has_loop && routing.path_sl.is_some(),
            "Each path was also followed on the SL of its reverse, as a connection uses one SL both ways. \
             ibdmchk leaves that out, and so may pass these tables.",
        ),
        ((is_foreign || compare) && !has_adaptive_tables, STATIC_ONLY),
        (
            has_adaptive_tables,
            "The verdict covers every choice of the adaptive tables, and the load only the static ports.",
        ),
    ];
    caveats.into_iter().filter_map(|(applies, caveat)| applies.then_some(caveat)).collect()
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

fn busiest_links(fabric: &Fabric, links: &Links, loads: &[u64]) -> Vec<BusyLink> {
    let used = loads.iter().zip(links.all()).filter(|(pairs, _)| **pairs > 0);
    let busiest = used.k_smallest_by_key(BUSIEST, |(pairs, link)| (Reverse(**pairs), link.near()));
    let named = busiest.map(|(&pairs, link)| BusyLink {
        from: fabric.port_label(link.near()),
        to: fabric.port_label(link.far()),
        pairs,
    });
    named.collect()
}
