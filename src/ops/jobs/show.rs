//! Why a job is slow: where it runs, which links it shares and with whom, and what fitting would gain.

use itertools::Itertools;
use rustc_hash::FxHashSet;
use serde::Serialize;

use super::{Slowdown, Slowdowns, Traffic};
use crate::engine::Preset;
use crate::error::{Error, Result};
use crate::fabric::{EndpointId, Fabric, Labels, Links, Node, Peer, Position, SwitchId};
use crate::ops::controller;
use crate::ops::route::{self, Options, Plan};
use crate::ops::summary::SCHEMA;
use crate::progress::Progress;
use crate::routing::{Job, JobFlows, Ranks, RoutedFabric, State};
use crate::spelling::closest;
use crate::topology::{self, FindingKind};
use crate::verify::{SharedLink, Sharing};

const CROWDED_LINKS: usize = 10;
/// The name of a job that is only asked about.
const UNNAMED: &str = "(not added)";

#[derive(Debug, Serialize)]
pub(crate) struct Shown {
    pub schema: u32,
    pub jobs: Vec<JobReport>,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub(crate) struct JobReport {
    pub name: String,
    pub pattern: Option<String>,
    pub servers: usize,
    pub adapters: usize,
    pub absent_adapters: usize,
    /// Those that the tables do not deliver.
    pub lost_flows: usize,
    /// Whether the tables are fitted to it, so that `slowdown.after` holds now, and not `before`.
    pub is_fitted: bool,
    pub slowdown: Slowdown,
    pub with_host_file: Option<Slowdown>,
    pub leaves: Vec<Leaf>,
    /// Those that are busier than an adapter, the worst first.
    pub crowded_links: Vec<CrowdedLink>,
    pub slow_cables: Vec<String>,
    /// All links between switches that it uses, each with its congestion.
    #[serde(skip)]
    pub links: Vec<(Position, f64)>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Leaf {
    pub name: String,
    pub adapters: usize,
    #[serde(skip)]
    pub id: SwitchId,
}

#[derive(Debug, Serialize)]
pub(crate) struct CrowdedLink {
    pub from: String,
    pub to: String,
    pub phase: String,
    pub flows: usize,
    pub congestion: f64,
    /// The other jobs that cross it in any phase.
    pub shared_with: Vec<String>,
}

/// Reports on the job `name`, on one with this `traffic` that has not been added, or else on all.
pub(crate) fn show(
    routed: &RoutedFabric,
    name: Option<&str>,
    traffic: Option<&Traffic>,
    progress: Progress,
) -> Result<Shown> {
    let mut jobs: Vec<Job> = routed.jobs().to_vec();
    if let Some(traffic) = traffic {
        super::put(&mut jobs, vec![traffic.job(routed.baseline(), name.unwrap_or(UNNAMED))?])?;
    }
    let wanted: Vec<usize> = match name.or(traffic.map(|_| UNNAMED)) {
        Some(name) => vec![jobs.iter().position(|job| job.name == name).ok_or_else(|| unknown(name, &jobs))?],
        None => (0..jobs.len()).collect(),
    };
    let mut shown = Shown { schema: SCHEMA, jobs: Vec::new(), notes: Vec::new() };
    if jobs.is_empty() {
        return Ok(shown);
    }
    let (fabric, preset) = (&routed.fabric, &Preset::from_toml(&routed.routing.provenance.preset)?);
    let fitted: Plan = fitted(routed, &jobs, &Options { progress, ..Options::new(preset) })?;
    let gains: Slowdowns = match traffic {
        Some(_) => Slowdowns::new(routed, &fitted.routed, &jobs, preset),
        None => fitted.jobs.ok_or(Error::Unverified)?,
    };
    shown.notes.extend(fitted.notes.into_iter().filter(|note| note.contains("not fitted")));

    let flows = JobFlows::new(fabric, &jobs, Ranks::Listed, preset.ignore_rates);
    let sharing = Sharing::new(fabric, &routed.routing, &flows);
    let (labels, users, slow) = (Labels::new(fabric), sharing.jobs_by_port(), slow_cables(routed, preset));
    for number in wanted {
        let (job, links) = (&jobs[number], sharing.links_of(number));
        let hosts: Vec<EndpointId> = job.hosts(fabric).into_iter().flatten().collect();
        let leaves = hosts.iter().map(|&host| fabric[host].position.switch).counts().into_iter();
        let leaves = leaves.map(|(id, adapters)| Leaf { name: labels.of(Node::Switch(id)), adapters, id });
        let crowded = links.iter().take(CROWDED_LINKS).filter(|own| own.2 > 1.001).map(
            |&(link, phase, congestion, count)| {
                let (from, to) = ends(fabric, &labels, link);
                let others = users[&link.at].iter().filter(|&&other| other != number);
                CrowdedLink {
                    from,
                    to,
                    phase: flows.phases[phase].into(),
                    flows: count,
                    congestion: (congestion * 1e3).round() / 1e3,
                    shared_with: others.map(|&other| jobs[other].name.clone()).collect(),
                }
            },
        );
        let used: FxHashSet<Position> = links.iter().map(|own| own.0.at).collect();
        let is_between_switches =
            |at: Position| matches!(fabric.cable(at).map(|cable| cable.peer), Some(Peer::Switch(_)));
        shown.jobs.push(JobReport {
            name: job.name.clone(),
            pattern: job.pattern.clone(),
            servers: job.servers.len(),
            adapters: job.adapters.len(),
            absent_adapters: job.adapters.len() - hosts.len(),
            lost_flows: sharing.lost(number),
            is_fitted: job.entries.is_some(),
            slowdown: gains.each[number].slowdown,
            with_host_file: gains.each[number].with_host_file,
            leaves: leaves.sorted_by(|a, b| (b.adapters, &a.name).cmp(&(a.adapters, &b.name))).collect(),
            crowded_links: crowded.collect(),
            slow_cables: slow
                .iter()
                .filter(|(ends, _)| ends.iter().any(|at| used.contains(at)))
                .map(|own| own.1.clone())
                .collect(),
            links: links
                .iter()
                .map(|own| (own.0.at, own.2))
                .filter(|own| is_between_switches(own.0))
                .collect(),
        });
    }
    Ok(shown)
}

fn unknown(name: &str, jobs: &[Job]) -> Error {
    let meant =
        closest(name, jobs.iter().map(|job| job.name.as_str())).map(|own| format!("; did you mean {own:?}?"));
    Error::Unmatched {
        message: format!("there is no job {name:?}{}", meant.unwrap_or("; describe one with --nodes".into())),
    }
}

/// Tables from elsewhere have no deadlock argument to keep to, so their fabric is routed anew.
fn fitted(routed: &RoutedFabric, jobs: &[Job], options: &Options) -> Result<Plan> {
    let is_foreign: bool = routed.routing.provenance.engine.is_empty();
    let fresh: Option<Plan> = is_foreign.then(|| route::route(routed.fabric.clone(), options)).transpose()?;
    let ours: &RoutedFabric = fresh.as_ref().map_or(routed, |plan| &plan.routed);
    controller::derive(
        ours.baseline(),
        ours.fabric.clone(),
        State { jobs: jobs.to_vec(), ..ours.state() },
        options,
    )
}

/// Each with its switch ports.
fn slow_cables(routed: &RoutedFabric, preset: &Preset) -> Vec<(Vec<Position>, String)> {
    let (fabric, links) = (&routed.fabric, &Links::new(&routed.fabric));
    let found = topology::findings(fabric, links, &topology::recognise(fabric, links, &preset.shape), &[]);
    found
        .into_iter()
        .filter(|own| own.kind == FindingKind::SlowLink)
        .map(|own| (own.positions, own.message))
        .collect()
}

fn ends(fabric: &Fabric, labels: &Labels, link: SharedLink) -> (String, String) {
    let far: String = match fabric.cable(link.at).map(|cable| cable.peer) {
        Some(Peer::Switch(far)) => labels.port(far),
        Some(Peer::Endpoint(host)) => labels.of(Node::Endpoint(host)),
        None => String::new(),
    };
    if link.is_inbound { (far, labels.port(link.at)) } else { (labels.port(link.at), far) }
}
