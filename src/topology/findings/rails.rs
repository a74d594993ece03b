//! Servers whose adapters sit on the wrong rails, or that lack a rail.
//!
//! A description is a server's name and then the adapter's, as in `gpu012 mlx5_3`. On a
//! rail-optimised fabric a leaf serves the same adapter of many servers; that adapter is its rail.

use std::cmp::Reverse;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::FindingKind;
use super::collector::{Collector, family, listed};
use crate::fabric::{EndpointId, Fabric, Port, SwitchId, one_line, server_and_device};

/// An adapter's name within its server, and the port on it.
type Rail<'a> = (&'a str, Port);

struct Server<'a> {
    name: &'a str,
    adapters: Vec<(Rail<'a>, EndpointId)>,
}

/// More adapters than this under one name are not in one server.
const MAX_ADAPTERS: usize = 64;

pub(super) fn mismatches(collector: &mut Collector) {
    let servers = servers(collector.fabric);
    for similar in servers.iter().into_group_map_by(|server| family(server.name)).into_values() {
        let Some(rails) = rails_of_leaves(collector.fabric, &similar) else { continue };
        let known: FxHashSet<Rail> = rails.values().flatten().copied().collect();
        // Drivers name adapters by several schemes, and names of different schemes cannot be compared.
        let adapter_sets =
            similar.iter().map(|server| server.adapters.iter().map(|&(rail, _)| rail).collect_vec());
        let adapter_sets = adapter_sets.unique().collect_vec();
        let comparable =
            |a: &Rail, b: &Rail| adapter_sets.iter().any(|set| set.contains(a) && set.contains(b));
        for server in
            similar.iter().filter(|server| server.adapters.iter().all(|(rail, _)| known.contains(rail)))
        {
            let misfit = |&(rail, host): &(Rail, EndpointId)| {
                let served = rails.get(&collector.fabric[host].position.switch)?;
                (!served.contains(&rail) && comparable(&rail, &served[0])).then_some(host)
            };
            let wrong = server.adapters.iter().filter_map(misfit).collect_vec();
            if !wrong.is_empty() {
                report(collector, server, &wrong, &rails);
            }
        }
    }
}

/// Reports the servers that have only some of the adapters which most of their kind have.
pub(super) fn missing(collector: &mut Collector) {
    let fabric: &Fabric = collector.fabric;
    let named = fabric.hosts().filter_map(|host| {
        let (server, adapter) = server_and_device(&fabric[host].name)?;
        Some((server, ((adapter, fabric[host].port), host)))
    });
    let all = named
        .into_group_map()
        .into_iter()
        .map(|(name, adapters)| Server { name, adapters: adapters.into_iter().sorted().collect() });
    for similar in all.into_group_map_by(|server| family(server.name)).into_values() {
        let rails = |server: &Server| {
            server.adapters.iter().map(|&(rail, _)| (rail.0.to_owned(), rail.1)).collect_vec()
        };
        let leaf = |server: &Server| fabric[server.adapters[0].1].position.switch;
        let usual: usize =
            crate::topology::graph::mode(similar.iter().map(|server| server.adapters.len())).unwrap_or(0);
        let full: Vec<&Server> = similar.iter().filter(|server| server.adapters.len() == usual).collect();
        if 2 * full.len() <= similar.len() || full.len() < 2 {
            continue;
        }
        let sets = full
            .iter()
            .map(|server| rails(server))
            .counts()
            .into_iter()
            .sorted_by_key(|(set, count)| (Reverse(*count), set.clone()))
            .collect_vec();
        let short = similar.iter().filter(|server| server.adapters.len() < usual).filter_map(|server| {
            let own = rails(server);
            let (set, _) = sets.iter().find(|(set, _)| own.iter().all(|rail| set.contains(rail)))?;
            let has_ports: bool = !set.iter().map(|rail| &rail.0).all_unique();
            let name = |(adapter, port): &(String, Port)| {
                if has_ports { format!("{} port {port}", one_line(adapter)) } else { one_line(adapter) }
            };
            let lacking: Vec<String> = set.iter().filter(|rail| !own.contains(rail)).map(name).collect();
            Some(((leaf(server), name(&own[0]), lacking), server))
        });
        for ((on, first_rail, lacking), servers) in short.into_group_map() {
            // If all servers of one leaf lack the same rail, they most likely share the cause.
            let are_all: bool = similar.iter().filter(|server| leaf(server) == on).count() == servers.len();
            for servers in servers
                .into_iter()
                .sorted_by_key(|server| server.name)
                .collect_vec()
                .chunks(if are_all { usize::MAX } else { 1 })
            {
                report_missing(collector, servers, &first_rail, &lacking);
            }
        }
    }
}

/// The servers lack the same rails, and have `first_rail` on the same leaf.
fn report_missing(collector: &mut Collector, servers: &[&Server], first_rail: &str, lacking: &[String]) {
    let (fabric, present) = (collector.fabric, servers[0].adapters.len());
    let (first, usual) = (&fabric[servers[0].adapters[0].1], present + lacking.len());
    let mut message = format!(
        "server {} has {present} of the {usual} adapter ports that most of its kind have: it lacks {}; its {first_rail} is on {}",
        one_line(servers[0].name),
        listed(lacking.iter().cloned(), "and"),
        collector.port(first.position),
    );
    if let [_, others @ ..] = servers
        && !others.is_empty()
    {
        let names: String = listed(others.iter().map(|server| one_line(server.name)), "and");
        message += &format!(
            "; all others of its kind on that leaf lack the same, so a leaf may be missing: {names}"
        );
    }
    let positions =
        servers.iter().flat_map(|server| &server.adapters).map(|&(_, host)| fabric[host].position);
    let (finding, lost) = (
        collector.add(FindingKind::MissingRail, first.port_guid, positions.collect(), message),
        servers.len() * lacking.len(),
    );
    (finding.hosts, finding.impact, finding.extent) = (servers.len() * present, lost as f64, lost as u64);
    if servers.len() > 1 {
        finding.advice = "check the power and the uplinks of the leaf that serves that rail".into();
    }
}

/// The adapters of each server that has several, in the order of their names.
pub(crate) fn server_adapters(fabric: &Fabric) -> Vec<Vec<EndpointId>> {
    let in_order = |server: Server| {
        // By length first, so that `mlx5_10` follows `mlx5_9`.
        let adapters = server.adapters.into_iter().sorted_by_key(|&(rail, _)| (rail.0.len(), rail));
        adapters.map(|(_, host)| host).collect()
    };
    servers(fabric).into_iter().map(in_order).collect()
}

/// The servers with several adapters. Adapters that carry only their maker's name are left out.
fn servers(fabric: &Fabric) -> Vec<Server<'_>> {
    let named = fabric.hosts().filter_map(|host| {
        let (server, adapter) = server_and_device(&fabric[host].name)?;
        Some((server, ((adapter, fabric[host].port), host)))
    });
    if named.clone().map(|(_, (rail, _))| rail).all_equal() {
        return Vec::new();
    }
    let servers = named.into_group_map().into_iter().filter_map(|(name, mut adapters)| {
        adapters.sort_unstable();
        let is_distinct = adapters.iter().tuple_windows().all(|(a, b)| a.0 != b.0);
        (is_distinct && (2..=MAX_ADAPTERS).contains(&adapters.len())).then_some(Server { name, adapters })
    });
    servers.sorted_unstable_by_key(|server| server.name).collect()
}

/// By leaf, the rails that it serves. `None` if these servers are not cabled by rail.
fn rails_of_leaves<'a>(
    fabric: &Fabric,
    servers: &[&Server<'a>],
) -> Option<FxHashMap<SwitchId, Vec<Rail<'a>>>> {
    let per_server = servers.iter().map(|server| server.adapters.len()).max()?;
    let adapters = servers.iter().flat_map(|server| &server.adapters);
    let by_leaf = adapters.map(|&(rail, host)| (fabric[host].position.switch, rail)).into_group_map();
    let (mut judged, mut on_rail) = (0, 0);
    let mut rails = FxHashMap::default();
    for (leaf, present) in by_leaf.into_iter().filter(|(_, present)| present.len() > 1) {
        let counts = present.iter().sorted().dedup_with_count().collect_vec();
        let most = counts.iter().map(|&(count, _)| count).max()?;
        let served = counts.into_iter().filter(|&(count, _)| 2 * count > most).collect_vec();
        judged += present.len();
        if most > 1 && 2 * served.len() <= per_server {
            on_rail += served.iter().map(|&(count, _)| count).sum::<usize>();
            rails.insert(leaf, served.into_iter().map(|(_, &rail)| rail).collect());
        }
    }
    (4 * on_rail >= 3 * judged).then_some(rails)
}

fn report(
    collector: &mut Collector,
    server: &Server,
    wrong: &[EndpointId],
    rails: &FxHashMap<SwitchId, Vec<Rail>>,
) {
    let fabric = collector.fabric;
    let name = |&(adapter, port): &Rail| match server
        .adapters
        .iter()
        .filter(|(rail, _)| rail.0 == adapter)
        .count()
    {
        0 | 1 => one_line(adapter),
        _ => format!("{} port {port}", one_line(adapter)).trim().to_owned(),
    };
    let rail_of =
        |host: EndpointId| (server_and_device(&fabric[host].name).unwrap_or_default().1, fabric[host].port);
    let served = |host: EndpointId| &rails[&fabric[host].position.switch];
    let faults = wrong.iter().map(|&host| {
        let (at, rails) =
            (collector.port(fabric[host].position), listed(served(host).iter().map(name), "and"));
        format!("{} is on {at}, which serves {rails}", name(&rail_of(host)))
    });
    let mut message =
        format!("server {} is on the wrong rails: {}", one_line(server.name), listed(faults, "and"));
    if let &[a, b] = wrong
        && served(a).contains(&rail_of(b))
        && served(b).contains(&rail_of(a))
    {
        message += "; exchange the two cables at the server";
    }
    let positions = wrong.iter().map(|&host| fabric[host].position).collect();
    collector.add(FindingKind::RailMismatch, fabric[wrong[0]].port_guid, positions, message).extent =
        wrong.len() as u64;
}
