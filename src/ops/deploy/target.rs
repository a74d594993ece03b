//! A routing that is to be deployed, and what the switches of the live fabric must then hold.

use std::path::Path;

use itertools::Itertools;
use serde::Serialize;

use crate::engine::Preset;
use crate::error::{Error, Result};
use crate::fabric::{Fabric, Lid, Node, Port, Position, SwitchId};
use crate::ops::audit::{self, Audit, Evidence, Loaded};
use crate::ops::{live, route};
use crate::progress::{Progress, SILENT};
use crate::routing::{Lft, PathSl, RoutedFabric, Routing};
use crate::site::diags::{Diags, ReadBack};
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
    passes: bool,
}

/// The routing as it will be on the live fabric.
pub(super) struct Expected {
    /// With the fabric's LIDs, where those suit the routing's LMC.
    routed: RoutedFabric,
    any_sl: bool,
    pub notes: Vec<String>,
}

/// How the switches' forwarding tables differ from a routing.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Difference {
    pub entries: usize,
    pub switches: usize,
    /// Whether the two can mix, while switches are updated, without a loop of either kind.
    pub safe_to_mix: bool,
    #[serde(skip)]
    first: String,
}

pub(super) enum Mismatch {
    Routes(String),
    Lanes(String),
}

impl Target {
    /// Also gives why the folder must not be deployed. Its `opensm.conf` is not judged, because the
    /// live folder gets its own.
    pub fn of_folder(dir: &Path, progress: Progress) -> Result<(Target, Vec<String>)> {
        let mut faults = folder::open(dir, progress)?.differences;
        let target = Target::of_bundle(&folder::bundle_path(dir), Emit::like(dir).asks_for_plugin())?;
        if !target.passes {
            faults.push("the routing does not pass verification; make it anew with `route --from`".into());
        }
        Ok((target, faults))
    }

    pub fn of_bundle(path: &Path, asks_for_plugin: bool) -> Result<Target> {
        let bundle = std::fs::read(path).map_err(Error::io(path))?;
        let (routed, checksum) = folder::read_bundle_and_checksum(path)?;
        if !bundle.ends_with(&checksum.to_le_bytes()) {
            return Err(Error::in_file(path, "it was replaced while it was being read; deploy again"));
        }
        let options = audit::Options { adaptive: false, compare: false, preset: None, progress: SILENT };
        let audit = Audit::new(Loaded { routed, evidence: Evidence::default() }, &options)?;
        let preset = Preset::from_toml(&audit.routed.routing.provenance.preset)?;
        Ok(Target {
            summary: serde_json::to_string_pretty(&audit)
                .map_err(|error| Error::Refused(error.to_string()))?,
            passes: route::passes(&audit.routed.routing, &preset, audit.verdict()),
            needs_path_sls: !audit.verdict().any_sl(),
            uses_plugin: asks_for_plugin || folder::needs_plugin(&audit.routed),
            routed: audit.routed,
            bundle,
            preset,
        })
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

    /// What OpenSM will make of the routing on `live`, or why that would lose packets or deadlock.
    pub fn expected_on(&self, live: &Fabric) -> std::result::Result<Expected, Vec<String>> {
        let fault = |error: Error| vec![error.to_string()];
        if self.routed.fabric.switch_guids().all(|guid| live.by_port_guid(guid).is_none()) {
            return Err(vec!["the folder is for another fabric: the two have no switch in common".into()]);
        }
        let vls = self.routed.vls();
        if let Some((has, at)) = live.fewest_switch_vls().filter(|fewest| fewest.0 < vls) {
            return Err(vec![format!(
                "{} has {has} VL(s), and the routing needs {vls}; route a dump of `ibnetdiscover -f`, which shows them",
                live.port_label(at)
            )]);
        }
        let mut fabric = live.clone();
        fabric.assign_lids(self.routed.fabric.lmc(), &[]).map_err(fault)?;
        if self.uses_plugin {
            let (routed, any_sl, notes) = live::derive(&self.routed, fabric).map_err(|why| vec![why])?;
            return Ok(Expected { routed, any_sl, notes });
        }
        let routed = RoutedFabric { routing: by_guid(&self.routed, &fabric).map_err(fault)?, fabric };
        let analysis = verify::analyse(&routed.fabric, &routed.routing, None, SILENT);
        if route::passes(&routed.routing, &self.preset, &analysis.verdict) {
            return Ok(Expected { routed, any_sl: analysis.verdict.any_sl, notes: Vec::new() });
        }
        let verdict = &analysis.verdict;
        let summary = format!(
            "on the fabric as it is now, {} pairs of adapters and {} routes to or from switches would be lost{}; \
             dump the fabric and repair the routing with `route --from`",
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

    /// Reads the fabric and its switches anew, since a restart can change LIDs.
    pub fn read_back(&self, diags: &Diags) -> Result<Option<Mismatch>> {
        let live = diags.discover()?.fabric;
        let expected = match self.expected_on(&live) {
            Ok(expected) => expected,
            Err(faults) => return Ok(Some(Mismatch::Routes(faults.join("; ")))),
        };
        let Difference { entries, switches, first, .. } =
            expected.compare(&live, &diags.forwarding_tables(&live)?).0;
        if entries > 0 {
            return Ok(Some(Mismatch::Routes(format!(
                "{entries} entries of {switches} switches differ: {first}"
            ))));
        }
        Ok(expected.differing_lanes(diags)?.map(Mismatch::Lanes))
    }
}

impl Expected {
    pub fn difference(&self, live: &Fabric, held: &ReadBack) -> Difference {
        let (difference, old) = self.compare(live, held);
        let RoutedFabric { fabric, routing } = &self.routed;
        let transition =
            (difference.entries > 0).then(|| verify::transition(fabric, &old, routing, self.any_sl));
        Difference {
            safe_to_mix: transition.is_none_or(|t| !t.forwarding_loop && !t.credit_loop),
            ..difference
        }
    }

    /// Also gives the tables that are held, under the ids and LIDs of the expected ones.
    fn compare(&self, live: &Fabric, held: &ReadBack) -> (Difference, Lft) {
        let RoutedFabric { fabric, routing } = &self.routed;
        let (mut difference, mut old) = (Difference::default(), routing.lft.clone());
        let switches = fabric.switch_ids().map(|switch| same_switch(fabric, switch, live)).collect_vec();
        let mut differs = vec![false; switches.len()];
        for node in fabric.nodes() {
            let mut live_lids =
                live.by_port_guid(fabric.port_guid(node)).into_iter().flat_map(|own| live.lids(own));
            for lid in fabric.lids(node) {
                let live_lid = live_lids.next();
                for (switch, there) in fabric.switch_ids().zip(&switches) {
                    let port =
                        there.zip(live_lid).map_or(Port::NO_ROUTE, |(there, lid)| held.lft.get(there, lid));
                    let wanted = routing.lft.get(switch, lid);
                    if port == wanted || (live_lid.is_some() && live_lid == held.unlisted) {
                        continue;
                    }
                    if difference.entries == 0 {
                        let (switch, node) = (fabric.label(Node::Switch(switch)), fabric.label(node));
                        let has =
                            if port == Port::NO_ROUTE { "no route".into() } else { format!("port {port}") };
                        difference.first =
                            format!("{switch} has {has} for {node}, and should have port {wanted}");
                    }
                    difference.entries += 1;
                    difference.switches +=
                        usize::from(!std::mem::replace(&mut differs[switch.index()], true));
                    old.set(switch, lid, port);
                }
            }
        }
        (difference, old)
    }

    /// Where the routing has SL2VL of its own, one output port of each switch is asked for its rows.
    /// It is the port with the highest VL, on which a mask for too few VLs shows.
    fn differing_lanes(&self, diags: &Diags) -> Result<Option<String>> {
        let RoutedFabric { fabric, routing } = &self.routed;
        if routing.lanes.width == 1 && routing.lanes.queues == 1 {
            return Ok(None);
        }
        let inputs = |switch| fabric.cables_of(switch).map(|(port, _)| port);
        let highest = |at: &Position| {
            inputs(at.switch).map(|input| routing.sl2vl.row(at.switch, input, at.port).0).max()
        };
        let outputs = |switch| fabric.neighbours(switch).map(move |(port, _)| Position { switch, port });
        let ports =
            fabric.switch_ids().filter_map(|switch| outputs(switch).max_by_key(highest)).collect_vec();
        let rows = if ports.is_empty() { Default::default() } else { diags.sl2vl_rows(fabric, &ports)? };
        let differing = ports.into_iter().find(|at| {
            inputs(at.switch)
                .any(|input| rows[at][input.index()] != routing.sl2vl.row(at.switch, input, at.port))
        });
        Ok(differing.map(|at| format!("the SL2VL of {} is not the routing's", fabric.port_label(at))))
    }
}

fn same_switch(fabric: &Fabric, switch: SwitchId, other: &Fabric) -> Option<SwitchId> {
    match other.by_port_guid(fabric[switch].port_guid)? {
        Node::Switch(switch) => Some(switch),
        Node::Endpoint(_) => None,
    }
}

/// The tables that OpenSM's `file` engine makes of a routing: each row goes to the port with its
/// GUID, and a switch or port that the file lacks gets no routes. Both have the same LMC.
fn by_guid(RoutedFabric { fabric: known, routing }: &RoutedFabric, live: &Fabric) -> Result<Routing> {
    let mut lft = Lft::new(live.switch_count(), live.top_lid())?;
    let switches = live.switch_ids().filter_map(|s| Some((s, same_switch(live, s, known)?))).collect_vec();
    let same = |node: Node| known.by_port_guid(live.port_guid(node));
    let mut known_lids = vec![Lid::NONE; live.top_lid().index() + 1];
    for (node, own) in live.nodes().filter_map(|node| Some((node, same(node)?))) {
        for (lid, known_lid) in live.lids(node).zip(known.lids(own)) {
            known_lids[lid.index()] = known_lid;
            switches.iter().for_each(|&(switch, own)| lft.set(switch, lid, routing.lft.get(own, known_lid)));
        }
    }
    let path_sl = routing.path_sl.as_ref().map(|table| PathSl {
        source_class: live
            .nodes()
            .map(|n| same(n).map_or(0, |own| table.source_class[known.node_index(own)]))
            .collect(),
        destination_class: known_lids.iter().map(|lid| table.destination_class[lid.index()]).collect(),
        ..table.clone()
    });
    Ok(Routing {
        sl2vl: routing.sl2vl.clone(),
        path_sl,
        lanes: routing.lanes.clone(),
        ..Routing::new(live, lft)
    })
}
