//! What port counters mean for the traffic: the jobs on a bad cable, and the roots of congestion.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::error::Result;
use crate::fabric::{
    Counters, EndpointId, Fabric, Guid, Labels, Links, Node, Peer, Port, Position, one_line,
};
use crate::ops::audit::{self, TableFiles};
use crate::ops::input::Input;
use crate::progress::Progress;
use crate::routing::{JobFlows, Ranks, RoutedFabric, Routing};
use crate::site::folder;
use crate::topology::{Finding, FindingKind};
use crate::verify::{self, Root, Sharing};

/// The hosts of each kind that are named.
const NAMED: usize = 8;

/// A port that is asked for more than it carries, and the traffic that backs up behind it.
#[derive(Debug, Serialize)]
pub(crate) struct CongestionRoot {
    /// `leaf07 port 31`.
    pub root: String,
    pub guid: Guid,
    pub port: Port,
    /// What its cable leads to.
    pub towards: String,
    /// The ports that fit the counters as well.
    pub or: Vec<String>,
    /// Its share of all waits.
    pub wait_share: f64,
    /// The links between switches that wait behind it.
    pub branches: usize,
    /// The hosts whose own ports wait.
    pub senders: usize,
    pub top_senders: Vec<String>,
    /// The hosts whose routes take a branch, but not the root.
    pub victims: usize,
    pub top_victims: Vec<String>,
    /// The jobs that cross the root, and those that cross only a branch.
    pub jobs: Vec<String>,
    pub victim_jobs: Vec<String>,
}

/// The tables that `--lfts` names, or that the inspected folder holds. Those of an output folder come with it.
pub(crate) fn read_tables(
    fabric: &Fabric,
    input: &Path,
    named: Option<&Path>,
    progress: Progress,
) -> Result<Option<(RoutedFabric, Option<PathBuf>)>> {
    let path: &Path = named.unwrap_or(input);
    if Input::of(path) == Input::Routing {
        return Ok(Some((folder::read_bundle(path)?, Some(path.into()))));
    }
    if named.is_none() && (!path.is_dir() || audit::unicast_files(path)?.is_empty()) {
        return Ok(None);
    }
    Ok(Some((audit::load(fabric.clone(), &TableFiles::new(path), progress)?.routed, None)))
}

/// Adds the jobs and the folder to the findings about bad cables, and finds the roots of congestion.
pub(super) fn explain(
    fabric: &Fabric,
    tables: Option<&(RoutedFabric, Option<PathBuf>)>,
    counters: &Counters,
    findings: &mut [Finding],
    notes: &mut Vec<String>,
) -> Result<Vec<CongestionRoot>> {
    let Some((routed, dir)) = tables.filter(|_| !counters.is_empty()) else {
        notes.extend(
            verify::has_waits(fabric, counters)
                .then(|| "ports wait for credits; give the tables with --lfts to find the root".into()),
        );
        return Ok(Vec::new());
    };
    let mut addressed: Fabric = fabric.clone();
    addressed.assign_lids(fabric.lmc(), &[])?;
    let (routing, flows): (Routing, JobFlows) =
        (routed.routing_on(&addressed)?, JobFlows::new(&addressed, routed.jobs(), Ranks::Either, true));
    let users: FxHashMap<Position, Vec<usize>> = Sharing::new(&addressed, &routing, &flows).jobs_by_port();
    let jobs_at = |ports: &[Position]| -> Vec<String> {
        ports
            .iter()
            .filter_map(|at| users.get(at))
            .flatten()
            .sorted()
            .dedup()
            .map(|&job| one_line(&routed.jobs()[job].name))
            .collect()
    };
    let named_dir: Option<String> =
        dir.as_ref().and_then(|dir| Some(shlex::try_quote(&dir.to_string_lossy()).ok()?.into_owned()));
    for finding in findings.iter_mut().filter(|finding| finding.kind == FindingKind::LinkErrors) {
        let jobs: Vec<String> = jobs_at(&finding.positions);
        finding.message += &if jobs.is_empty() {
            String::new()
        } else {
            format!("; it carries the job(s) {}", jobs.join(", "))
        };
        finding.advice =
            finding.advice.replace(" DIR ", &format!(" {} ", named_dir.as_deref().unwrap_or("DIR")));
    }
    let (labels, links) = (Labels::new(fabric), Links::new(fabric));
    let names = |hosts: &[EndpointId]| {
        hosts.iter().take(NAMED).map(|&host| labels.of(Node::Endpoint(host))).collect_vec()
    };
    let describe = |Root { at, rivals, branches, senders, victims, share }: Root| {
        let (jobs, mut victim_jobs) =
            (jobs_at(&[at]), jobs_at(&branches.iter().map(|&link| links[link].near()).collect_vec()));
        victim_jobs.retain(|job| !jobs.contains(job));
        CongestionRoot {
            root: fabric.port_label(at),
            guid: fabric[at.switch].guid,
            port: at.port,
            towards: match fabric.cable(at).map(|cable| cable.peer) {
                Some(Peer::Switch(far)) => labels.of(Node::Switch(far.switch)),
                Some(Peer::Endpoint(host)) => labels.of(Node::Endpoint(host)),
                None => String::new(),
            },
            or: rivals.into_iter().take(NAMED).map(|at| fabric.port_label(at)).collect(),
            wait_share: (share * 100.0).round() / 100.0,
            branches: branches.len(),
            senders: senders.len(),
            top_senders: names(&senders),
            victims: victims.len(),
            top_victims: names(&victims),
            jobs,
            victim_jobs,
        }
    };
    Ok(verify::roots(&addressed, &routing, counters).into_iter().map(describe).collect())
}
