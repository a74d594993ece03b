//! A routing that is to be deployed, and what the switches of the live fabric must then hold.

use std::path::Path;

use itertools::Itertools;

use crate::engine::Preset;
use crate::error::{Error, Result};
use crate::fabric::{Fabric, Node, Port, Position};
use crate::format::bundle;
use crate::ops::audit::{self, Audit, Evidence, Loaded};
use crate::ops::controller::{Loader, Reading, Reload};
use crate::ops::{live, route};
use crate::progress::{Progress, SILENT};
use crate::routing::{RoutedFabric, State};
use crate::site::diags::Diags;
use crate::site::folder::{self, Emit};
use crate::site::options::Deployment;
use crate::verify::{self, Loss};

/// The losses that are put in words.
const LISTED: usize = 5;

#[derive(Clone)]
pub(super) struct Target {
    pub routed: RoutedFabric,
    pub uses_plugin: bool,
    /// The bundle's bytes.
    pub bundle: Vec<u8>,
    /// The text of `summary.json`.
    pub summary: String,
    preset: Preset,
    needs_path_sls: bool,
}

/// The routing as it will be on the live fabric.
pub(super) struct Expected {
    /// With the fabric's LIDs, where those suit the routing's LMC.
    pub routed: RoutedFabric,
    pub any_sl: bool,
}

/// Why the switches are not as they should be after OpenSM was given a routing.
pub(super) enum Failure {
    NoManager,
    NotHeld(String),
    /// They hold it, but the fabric has changed since it was derived.
    Outdated(Vec<String>),
}

impl Target {
    /// Also gives why the folder must not be deployed. Its `opensm.conf` is not judged, because the
    /// live folder gets its own.
    pub fn of_folder(dir: &Path, progress: Progress) -> Result<(Target, Vec<String>)> {
        let faults =
            if folder::holds_a_stage(dir) { Vec::new() } else { folder::open(dir, progress)?.differences };
        Ok((Target::of_bundle(&folder::bundle_path(dir), Emit::like(dir).asks_for_plugin())?, faults))
    }

    pub fn of_bundle(path: &Path, asks_for_plugin: bool) -> Result<Target> {
        let bundle = std::fs::read(path).map_err(Error::io(path))?;
        let (routed, checksum) = folder::read_bundle_and_checksum(path)?;
        if !bundle.ends_with(&checksum.to_le_bytes()) {
            return Err(Error::in_file(path, "it was replaced while it was being read; deploy again"));
        }
        Target::new(routed, bundle, asks_for_plugin)
    }

    pub fn of_routing(routed: &RoutedFabric, asks_for_plugin: bool) -> Result<Target> {
        let mut bytes: Vec<u8> = Vec::new();
        bundle::write(&routed.fabric, &routed.routing, &mut bytes)
            .map_err(|error| Error::Refused(error.to_string()))?;
        Target::new(routed.clone(), bytes, asks_for_plugin)
    }

    fn new(routed: RoutedFabric, bundle: Vec<u8>, asks_for_plugin: bool) -> Result<Target> {
        let options = audit::Options { adaptive: false, compare: false, preset: None, progress: SILENT };
        let audit = Audit::new(Loaded { routed, evidence: Evidence::default() }, &options)?;
        Ok(Target {
            summary: serde_json::to_string_pretty(&audit)
                .map_err(|error| Error::Refused(error.to_string()))?,
            preset: Preset::from_toml(&audit.routed.routing.provenance.preset)?,
            needs_path_sls: !audit.verdict().any_sl(),
            uses_plugin: asks_for_plugin || folder::needs_plugin(&audit.routed),
            routed: audit.routed,
            bundle,
        })
    }

    /// A checksum of what the operator chose: the baseline's routes, the settings and the drains.
    /// Failures, returns and flaps leave it as it is.
    pub fn intent(&self) -> u32 {
        let (RoutedFabric { fabric, routing }, mut hasher) =
            (self.routed.baseline(), crc32fast::Hasher::new());
        fabric
            .nodes()
            .flat_map(|node| fabric.lids(node))
            .for_each(|lid| hasher.update(routing.lft.column(lid)));
        let state = State { held: Default::default(), ..self.routed.state() };
        hasher.update(
            &serde_json::to_vec(&(state, &routing.provenance.preset, self.uses_plugin)).unwrap_or_default(),
        );
        hasher.finalize()
    }

    pub fn checksum(&self) -> String {
        format!("{:08x}", self.bundle.last_chunk().copied().map_or(0, u32::from_le_bytes))
    }

    pub fn is_same(&self, other: &Target) -> bool {
        (&self.bundle, self.uses_plugin) == (&other.bundle, other.uses_plugin)
    }

    pub fn deployment(&self) -> Deployment<'_> {
        let Target { ref routed, needs_path_sls, uses_plugin, .. } = *self;
        Deployment { routed, needs_path_sls, uses_plugin, is_lmc_chosen: self.preset.lmc.is_some() }
    }

    /// Why no tables for `live` can be derived from this routing.
    pub fn misfit(&self, live: &Fabric) -> Option<String> {
        if self.routed.baseline().fabric.switch_guids().all(|guid| live.by_port_guid(guid).is_none()) {
            return Some("the folder is for another fabric: the two have no switch in common".into());
        }
        let vls = self.routed.vls();
        let (has, at) = live.fewest_switch_vls().filter(|fewest| fewest.0 < vls)?;
        Some(format!(
            "{} has {has} VL(s), and the routing needs {vls}; route a dump of `ibnetdiscover -f`, which shows them",
            live.port_label(at)
        ))
    }

    /// What OpenSM will make of the routing on the live fabric, or why that would lose packets or deadlock.
    pub fn expected(&self, reading: &Reading) -> std::result::Result<Expected, Vec<String>> {
        let fault = |error: Error| vec![error.to_string()];
        let fabric = reading.fabric_like(&self.routed.fabric).map_err(fault)?;
        if self.uses_plugin {
            let (routed, any_sl) = live::derive(&self.routed, fabric).map_err(|why| vec![why])?;
            return Ok(Expected { routed, any_sl });
        }
        let routed =
            RoutedFabric { routing: self.routed.with_absent().routing_on(&fabric).map_err(fault)?, fabric };
        let analysis = verify::analyse(&routed.fabric, &routed.routing, None, SILENT);
        if route::passes(&routed.routing, &self.preset, &analysis.verdict) {
            return Ok(Expected { routed, any_sl: analysis.verdict.any_sl });
        }
        let verdict = &analysis.verdict;
        let summary = format!(
            "on the fabric as it is now, {} pairs of adapters and {} routes to or from switches would be lost{}",
            verdict.undelivered_pairs,
            verdict.undelivered_management_pairs,
            if verdict.deadlock_free { "" } else { ", and there would be a credit loop" },
        );
        let place = |loss: &Loss| match loss.port {
            Port::NO_ROUTE => {
                let owner =
                    loss.lids.first().and_then(|lid| routed.fabric.lid_owners().get(lid.index()).copied()?);
                let name = owner.map_or("a port".into(), |node| routed.fabric.label(node));
                format!("{} has no route to {name}", routed.fabric.label(Node::Switch(loss.switch)))
            }
            port => {
                format!("routes end at {}", routed.fabric.port_label(Position { switch: loss.switch, port }))
            }
        };
        Err(std::iter::once(summary).chain(analysis.losses.iter().take(LISTED).map(place)).collect())
    }

    /// OpenSM may have had the same time-outs as the reading, and the plugin then routes what answered.
    fn is_held_without_the_unanswered(&self, reading: &Reading) -> bool {
        let derived = || live::derive(&self.routed, reading.fabric.clone());
        self.uses_plugin
            && reading.fabric.has_timeouts()
            && derived().is_ok_and(|(routed, _)| reading.compare(&routed).entries == 0)
    }

    /// Waits until the switches hold the routing.
    pub fn read_back(&self, loader: &mut Loader, reload: &Reload) -> Option<Failure> {
        let (diags, mut outdated) = (loader.diags, Vec::new());
        let fault = loader.wait(|reading| {
            let files = (!self.uses_plugin).then(|| self.routed.with_absent());
            if let Some(fault) = files.and_then(|tables| reading.compare(tables).fault()) {
                return Ok(Some(fault));
            }
            let expected = match self.expected(reading) {
                Ok(expected) => expected,
                Err(faults) if self.uses_plugin => return Ok(Some(faults.join("; "))),
                Err(faults) => {
                    outdated = faults;
                    return Ok(None);
                }
            };
            if let Some(fault) = reading.compare(&expected.routed).fault() {
                return Ok((!self.is_held_without_the_unanswered(reading)).then_some(fault));
            }
            // OpenSM masks SL2VL with the VLs that ports had before the sweep, so it takes a second.
            Ok(expected.differing_lanes(diags, &reading.fabric)?.inspect(|_| drop(reload.send())))
        });
        fault.map(Failure::NotHeld).or((!outdated.is_empty()).then_some(Failure::Outdated(outdated)))
    }
}

impl Expected {
    /// Where the routing has SL2VL of its own, one output port of each switch is asked for its rows.
    /// It is the port with the highest VL, on which a mask for too few VLs shows.
    fn differing_lanes(&self, diags: &Diags, answering: &Fabric) -> Result<Option<String>> {
        let RoutedFabric { fabric, routing } = &self.routed;
        if routing.lanes.width == 1 && routing.lanes.queues == 1 {
            return Ok(None);
        }
        let inputs = |switch| fabric.cables_of(switch).map(|(port, _)| port);
        let highest = |at: &Position| {
            inputs(at.switch).map(|input| routing.sl2vl.row(at.switch, input, at.port).0).max()
        };
        let outputs = |switch| fabric.neighbours(switch).map(move |(port, _)| Position { switch, port });
        let switches = fabric.switch_ids().filter(|&switch| answering.same_switch(fabric, switch).is_some());
        let ports = switches.filter_map(|switch| outputs(switch).max_by_key(highest)).collect_vec();
        let rows = if ports.is_empty() { Default::default() } else { diags.sl2vl_rows(fabric, &ports)? };
        let differing = ports.into_iter().find(|at| {
            inputs(at.switch)
                .any(|input| rows[at][input.index()] != routing.sl2vl.row(at.switch, input, at.port))
        });
        Ok(differing.map(|at| format!("the SL2VL of {} is not the routing's", fabric.port_label(at))))
    }
}
