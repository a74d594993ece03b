//! Makes a job from a host list and a pattern, or from a sheet of flows.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::MAX_FLOWS;
use crate::error::{Error, Result};
use crate::fabric::{EndpointId, Fabric, Guid, Links, Node, Selector, server_and_device};
use crate::format::host_name;
use crate::format::simulation::read_flows;
use crate::routing::{Job, Phase, RoutedFabric};
use crate::traffic::{JobPattern, rail_by_rail, with_all_rails};

/// What each flow of a pattern sends.
const BYTES: u64 = 1 << 20;
/// In bytes. The name of a host file, which may take three for each, must fit a file system.
const LONGEST_NAME: usize = 80;

pub(crate) enum Traffic {
    Pattern { nodes: String, pattern: JobPattern },
    Flows(PathBuf),
}

impl Traffic {
    pub fn job(&self, routed: &RoutedFabric, name: &str) -> Result<Job> {
        check_name(name).map_err(Error::Refused)?;
        match self {
            Traffic::Pattern { nodes, pattern } => from_pattern(routed, name, nodes, pattern),
            Traffic::Flows(path) => Ok(from_flows(&routed.fabric, path, Some(name))?.remove(0)),
        }
    }
}

fn check_name(name: &str) -> std::result::Result<(), String> {
    match (1..=LONGEST_NAME).contains(&name.len()) && !name.contains(char::is_control) {
        true => Ok(()),
        false => {
            Err(format!("a job's name must have 1 to {LONGEST_NAME} bytes on one line, unlike {name:.100?}"))
        }
    }
}

/// The adapters by server, rail by rail, with the servers in the order in which they turn up.
fn by_server(fabric: &Fabric, hosts: &[EndpointId]) -> Vec<Vec<EndpointId>> {
    let described = |host: EndpointId| server_and_device(&fabric[host].name);
    let (mut servers, mut places): (Vec<Vec<EndpointId>>, FxHashMap<&str, usize>) = Default::default();
    for &host in hosts {
        let place: usize = described(host)
            .map_or(servers.len(), |(server, _)| *places.entry(server).or_insert(servers.len()));
        servers.resize(servers.len().max(place + 1), Vec::new());
        servers[place].push(host);
    }
    // By length first, so that `mlx5_10` follows `mlx5_9`.
    let rail =
        |&host: &EndpointId| (described(host).map(|(_, device)| (device.len(), device)), fabric[host].port);
    servers.iter_mut().for_each(|adapters| adapters.sort_by_key(rail));
    servers
}

fn from_pattern(routed: &RoutedFabric, name: &str, nodes: &str, pattern: &JobPattern) -> Result<Job> {
    let fabric: &Fabric = &routed.fabric;
    let found = Selector::of_hosts(fabric, fabric.hosts())
        .all(nodes)
        .map_err(|why| Error::Unmatched { message: why.to_string() })?;
    // A wildcard selects in no order of the user's, and Slurm would take its nodes by name.
    let by_name = |&host: &EndpointId| (fabric[host].name.len(), &fabric[host].name);
    let found = if crate::fabric::is_pattern(nodes) {
        found.into_iter().sorted_by_key(by_name).collect()
    } else {
        found
    };
    let listed: Vec<Vec<EndpointId>> = by_server(fabric, &found);
    let hosts: Vec<EndpointId> = listed.concat();
    let places: FxHashMap<EndpointId, u32> = hosts.iter().copied().zip(0..).collect();
    let numbered = |servers: &[Vec<EndpointId>]| -> Vec<Vec<u32>> {
        servers.iter().map(|own| own.iter().map(|host| places[host]).collect()).collect()
    };
    let by_rail =
        |servers: &[Vec<EndpointId>]| numbered(&with_all_rails(servers, |host| fabric[host].rail()));
    let mut phases: Vec<Phase> = phases_of(pattern, &by_rail(&listed), false)?;

    let mut place_in_fabric: Vec<usize> = vec![0; fabric.endpoints().len()];
    routed
        .routing
        .structure
        .host_order
        .iter()
        .enumerate()
        .for_each(|(place, host)| place_in_fabric[host.index()] = place);
    let nearby = listed.iter().cloned().sorted_by_key(|own| place_in_fabric[own[0].index()]).collect_vec();
    let other: Vec<Phase> = phases_of(pattern, &by_rail(&nearby), true)?;
    let [as_listed, as_nearby] = hops(fabric, &hosts, [&phases, &other]);
    let best: &[Vec<EndpointId>] = if as_nearby < as_listed { &nearby } else { &listed };
    phases.extend(other.into_iter().filter(|_| as_nearby < as_listed));
    Ok(Job {
        name: name.into(),
        pattern: Some(pattern.to_string()),
        adapters: hosts.iter().map(|&host| fabric[host].port_guid.0).collect(),
        servers: numbered(&listed),
        host_file: best
            .iter()
            .map(|own| host_name(&fabric[own[0]].name))
            .collect::<Option<_>>()
            .unwrap_or_default(),
        phases,
        entries: None,
    })
}

fn phases_of(pattern: &JobPattern, servers: &[Vec<u32>], follows_host_file: bool) -> Result<Vec<Phase>> {
    let rails: usize = servers.iter().map(Vec::len).max().unwrap_or(1);
    let mut phases: Vec<Phase> = Vec::new();
    for (name, pairs) in pattern.phases(servers.len(), rails).map_err(Error::Refused)? {
        let flows = pairs.flat_map(|(from, to)| rail_by_rail(from.adapters(servers), to.adapters(servers)));
        let flows: Vec<(u32, u32, u64)> =
            flows.map(|(from, to)| (from, to, BYTES)).take(MAX_FLOWS + 1).collect();
        if flows.len() > MAX_FLOWS {
            return Err(Error::Refused(format!(
                "the job has more than {MAX_FLOWS} flows, the limit; the baseline is balanced for so many pairs already"
            )));
        }
        phases.extend((!flows.is_empty()).then_some(Phase { name, follows_host_file, flows }));
    }
    Ok(phases)
}

/// For each of two sets of phases: the links that its flows must cross in all.
fn hops(fabric: &Fabric, hosts: &[EndpointId], orders: [&[Phase]; 2]) -> [u64; 2] {
    let (links, mut distances) = (Links::new(fabric), FxHashMap::default());
    orders.map(|phases| {
        let length = |&(from, to, _): &(u32, u32, u64)| {
            let [from, to] = [from, to].map(|adapter| fabric[hosts[adapter as usize]].position.switch);
            u64::from(distances.entry(to).or_insert_with(|| links.distances([to]))[from.index()])
        };
        phases.iter().flat_map(|phase| &phase.flows).map(length).sum()
    })
}

/// The jobs of a sheet, or with `name` all its flows as one job. There is at least one.
pub(crate) fn from_flows(fabric: &Fabric, path: &Path, name: Option<&str>) -> Result<Vec<Job>> {
    let (trace, labels) = read_flows(path)?;
    let selector = Selector::of_hosts(fabric, fabric.hosts());
    let adapters = |text: &str| match (
        Guid::parse(text).and_then(|guid| fabric.by_port_guid(guid)),
        selector.known(text)?,
    ) {
        (Some(Node::Endpoint(host)), _) => Ok(vec![host]),
        (_, found) if by_server(fabric, found).len() == 1 => Ok(by_server(fabric, found).remove(0)),
        _ => selector.one(text).map(|host| vec![host]),
    };
    let located =
        |(text, line): &(String, usize)| adapters(text).map_err(|why| Error::at_line(path, *line, why));
    let parties: Vec<Vec<EndpointId>> = trace.parties.iter().map(located).try_collect()?;

    let mut jobs: Vec<Job> = Vec::new();
    let mut job_numbers: FxHashMap<&str, usize> = FxHashMap::default();
    let mut phase_numbers: FxHashMap<(usize, &str), usize> = FxHashMap::default();
    let mut places: FxHashMap<(usize, EndpointId), u32> = FxHashMap::default();
    for (record, [job, phase]) in trace.records.iter().zip(&labels) {
        let own: &str = name.unwrap_or(if job.is_empty() { "flows" } else { job });
        let number: usize = *job_numbers.entry(own).or_insert(jobs.len());
        if number == jobs.len() {
            check_name(own).map_err(|why| Error::in_file(path, why))?;
            jobs.push(Job { name: own.into(), ..Job::default() });
        }
        let Job { adapters, phases, .. } = &mut jobs[number];
        let place: usize = *phase_numbers.entry((number, phase)).or_insert(phases.len());
        phases.extend((place == phases.len()).then(|| Phase { name: phase.clone(), ..Phase::default() }));
        let mut adapter = |host: EndpointId| {
            *places.entry((number, host)).or_insert_with(|| {
                adapters.push(fabric[host].port_guid.0);
                adapters.len() as u32 - 1
            })
        };
        let pairs = rail_by_rail(&parties[record.source as usize], &parties[record.destination as usize]);
        let bytes: u64 = record.size.0.div_ceil(pairs.len() as u64);
        let pairs = pairs.filter(|(from, to)| from != to);
        phases[place].flows.extend(pairs.map(|(from, to)| (adapter(from), adapter(to), bytes)));
    }
    for job in &mut jobs {
        let hosts: Vec<EndpointId> = job.hosts(fabric).into_iter().flatten().collect();
        let number: usize = job_numbers[job.name.as_str()];
        job.servers = by_server(fabric, &hosts)
            .iter()
            .map(|own| own.iter().map(|&host| places[&(number, host)]).collect())
            .collect();
    }
    Ok(jobs)
}
