//! What a fabric is, and what is wrong with its cabling.

mod accepted;
mod traffic;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use rustc_hash::FxHashMap;
use serde::Serialize;

pub(crate) use accepted::Accepted;
pub(crate) use traffic::{CongestionRoot, read_tables};

use super::generate::read_preset;
use super::input::{self, Input};
use super::summary::{Counts, SCHEMA, Summary};
use crate::error::{Error, Result};
use crate::fabric::{Counters, EndpointKind, Fabric, Guid, LinkRate, Links, NamedCable, Node, Reading};
use crate::format::{Dump, Spooled, named_plan};
use crate::progress::Progress;
use crate::routing::RoutedFabric;
use crate::topology::{
    self, CablingPlan, Finding, FindingKind, Hints, Impacts, Knowledge, Severity, counted,
};

#[derive(Default)]
pub(crate) struct Request {
    pub plan: Option<CablingPlan>,
    /// The cables of all plans that go by names.
    pub named_plan: Vec<NamedCable>,
    /// In the order in which they were taken. The dump's own come before them.
    pub counters: Vec<Reading>,
    /// The tables that the fabric runs, perhaps with jobs, and the output folder that they are from.
    pub tables: Option<(RoutedFabric, Option<PathBuf>)>,
    pub accepted: Accepted,
    /// Parts to take out first.
    pub fail: Vec<String>,
    /// Whether to try every single failure.
    pub failures: bool,
}

#[derive(Serialize)]
pub(crate) struct Inspection {
    #[serde(flatten)]
    pub summary: Summary,
    pub aggregation_nodes: usize,
    /// The commonest first.
    pub rates: Vec<RateCount>,

    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan_compared: Option<Compared>,
    /// The findings that were silenced.
    pub accepted: Vec<String>,
    /// The extent of each that was accepted.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub accepted_extents: BTreeMap<String, u64>,
    /// The heaviest first. It is there if port counters were read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub congestion: Option<Vec<CongestionRoot>>,
    /// For a fabric of several, of which `topology` describes the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub planes: Option<u8>,
    #[serde(skip)]
    pub notes: Vec<String>,
    /// Accepted ids that match no finding.
    #[serde(skip)]
    pub stale: Vec<String>,
    /// Outside the piece with the most hosts.
    pub unreachable_hosts: Vec<Host>,
    #[serde(flatten)]
    pub impacts: Option<Impacts>,
}

/// What could be compared with the plan.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Compared {
    Ports,
    Shape,
}

#[derive(Serialize)]
pub(crate) struct RateCount {
    /// `None` where the dump does not say.
    pub rate: Option<LinkRate>,
    pub between_switches: usize,
    pub to_adapters: usize,
}

#[derive(Serialize)]
pub(crate) struct Host {
    pub name: String,
    pub guid: Guid,
}

impl Inspection {
    /// Without a `threshold`, only a fabric in pieces fails.
    pub fn passes(&self, threshold: Option<Severity>) -> bool {
        let fails = |f: &Finding| {
            f.kind == FindingKind::Disconnected || threshold.is_some_and(|least| f.severity >= least)
        };
        !self.summary.findings.iter().any(fails)
    }
}

pub(crate) fn inspect(dump: Dump, request: &Request, progress: Progress) -> Result<Inspection> {
    let fabric = topology::fail(&dump.fabric, &request.fail)?;
    let links = Links::new(&fabric);
    let shape = topology::recognise(&fabric, &links, &Hints::default());
    let readings: Vec<Reading> = dump.counters.into_iter().chain(request.counters.iter().cloned()).collect();
    let (counters, mut notes) = (Counters::new(&fabric, &readings), Vec::<String>::new());
    if counters.strangers > 0 && counters.is_empty() {
        return Err(Error::Refused("the counters are of another fabric: it has none of their ports".into()));
    }
    notes.extend(
        (counters.strangers > 0)
            .then(|| format!("the fabric lacks {} of the counters", counted(counters.strangers, "port"))),
    );
    let known = Knowledge {
        timeouts: &fabric.timeouts(),
        plan: request.plan.as_ref(),
        named_plan: &request.named_plan,
        counters: Some(&counters),
    };
    let (mut found, by_ports) = topology::examine(&fabric, &links, &shape, known);
    let congestion: Vec<CongestionRoot> =
        traffic::explain(&fabric, request.tables.as_ref(), &counters, &mut found, &mut notes)?;
    let stale = request.accepted.unused(&found);
    let (accepted, findings): (Vec<_>, Vec<_>) = found.into_iter().partition(|f| request.accepted.covers(f));

    // Of a fabric in pieces, the main one is described and tried.
    let pieces = topology::pieces(&fabric, &links);
    let planes: Option<u8> = Some(fabric.observed.planes).filter(|&planes| planes > 0);
    let main: Option<Fabric> =
        match planes.map(|_| topology::planes(&fabric)).transpose()?.and_then(|all| all.into_iter().next()) {
            Some(first) => Some(topology::pieces(&first, &Links::new(&first)).main(&first)?),
            None => (!pieces.is_whole()).then(|| pieces.main(&fabric)).transpose()?,
        };
    let (main, links, shape) = match &main {
        None => (&fabric, links, shape),
        Some(main) => {
            let links = Links::new(main);
            let shape = topology::recognise(main, &links, &Hints::default());
            (main, links, shape)
        }
    };
    let (topology, counts) = (shape.view(main, &links), Counts::of(&fabric));
    let host =
        |&host| Host { name: fabric.name(Node::Endpoint(host)).to_owned(), guid: fabric[host].port_guid };
    Ok(Inspection {
        summary: Summary { schema: SCHEMA, fabric: counts, topology, findings, tables: None },
        aggregation_nodes: fabric.endpoints().iter().filter(|e| e.kind == EndpointKind::Aggregation).count(),
        rates: rates(&fabric),
        plan_compared: (by_ports || request.plan.is_some()).then_some(if by_ports {
            Compared::Ports
        } else {
            Compared::Shape
        }),
        accepted_extents: accepted
            .iter()
            .filter_map(|finding| Some((finding.id.clone(), *request.accepted.extents.get(&finding.id)?)))
            .collect(),
        congestion: (!readings.is_empty()).then_some(congestion),
        planes,
        notes,
        accepted: accepted.into_iter().map(|finding| finding.id).collect(),
        stale,
        unreachable_hosts: pieces.hosts.iter().map(host).collect(),
        impacts: request.failures.then(|| topology::single_failures(main, &links, progress)).transpose()?,
    })
}

fn rates(fabric: &Fabric) -> Vec<RateCount> {
    let mut ends: FxHashMap<Option<LinkRate>, [usize; 2]> = FxHashMap::default();
    for (_, cable) in fabric.switch_ids().flat_map(|switch| fabric.cables_of(switch)) {
        ends.entry(cable.rate).or_default()
            [usize::from(matches!(cable.peer, crate::fabric::Peer::Endpoint(_)))] += 1;
    }
    let counts = ends.into_iter().map(|(rate, [inner, to_adapters])| RateCount {
        rate,
        between_switches: inner / 2,
        to_adapters,
    });
    counts.sorted_by_key(|count| Reverse((count.between_switches + count.to_adapters, count.rate))).collect()
}

impl Request {
    /// Plans by name may each cover a part of the fabric, so several can be given.
    pub fn add_plan(&mut self, path: &Path, node_name_map: Option<&Path>) -> Result<()> {
        let spooled: Option<Spooled> =
            (Input::of(path) == Input::File).then(|| Spooled::of(path)).transpose()?;
        let path: &Path = spooled.as_ref().map_or(path, |own| &own.path);
        match spooled.as_ref().map(|_| named_plan::read(path)).transpose()?.flatten() {
            Some(cables) => self.named_plan.extend(cables),
            None if self.plan.is_some() => {
                return Err(Error::in_file(path, "only one plan can be a dump or a preset"));
            }
            None => self.plan = Some(read_plan(path, node_name_map)?),
        }
        Ok(())
    }
}

/// The cabling that a preset, a dump or an output folder describes.
fn read_plan(path: &Path, node_name_map: Option<&Path>) -> Result<CablingPlan> {
    if Input::of(path) != Input::Preset {
        let fabric = input::read_fabric(path, node_name_map)?.fabric;
        return Ok(CablingPlan { fabric, has_rates: true, is_preset: false });
    }
    let spec = read_preset(path)?;
    let fabric = topology::generate(&spec).map_err(|error| Error::in_file(path, error.to_string()))?;
    Ok(CablingPlan { fabric, has_rates: spec.rate.is_some(), is_preset: true })
}
