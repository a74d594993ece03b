//! Arranges servers and switches as Slurm's tree plugin wants them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::Tiers;
use crate::fabric::{Fabric, Links, Node, SwitchId};
use crate::format::slurm::Entry;
use crate::format::{host_name, plain_name};
use crate::job::tally::Tally;

/// Further planes add the servers that the earlier ones lack.
pub(super) fn entries(planes: &[Fabric], notes: &mut Vec<String>) -> Vec<Entry> {
    let mut tree = Tree::default();
    for fabric in planes {
        tree.add_plane(fabric);
    }
    notes.extend(tree.nameless.sentence().map(|hosts| format!("{hosts}; --node-name-map can name it")));
    // Slurm runs no job on nodes that have no switch in common.
    if !tree.tops.is_empty() && !tree.tops.iter().any(|top| top.servers == tree.servers.len()) {
        let name = tree.names.fresh("fabric");
        tree.entries
            .push(Entry::Upper { name, switches: tree.tops.into_iter().map(|top| top.name).collect() });
    }
    tree.entries
}

#[derive(Default)]
struct Tree {
    entries: Vec<Entry>,
    names: Names,
    servers: FxHashSet<String>,
    /// The entries that no other holds.
    tops: Vec<Top>,
    nameless: Tally,
}

struct Top {
    name: String,
    servers: usize,
}

#[derive(Default)]
struct Names(FxHashSet<String>);

impl Names {
    fn fresh(&mut self, wanted: &str) -> String {
        let mut name = wanted.to_owned();
        while !self.0.insert(name.clone()) {
            name = format!("{wanted}-{}", self.0.len() + name.len());
        }
        name
    }
}

impl Tree {
    fn add_plane(&mut self, fabric: &Fabric) {
        let links = Links::new(fabric);
        let Tiers { levels, groups } = Tiers::of(fabric, &links);
        let (homes, names) = (self.place_servers(fabric), switch_names(fabric));
        let level = |switch: SwitchId| levels.get(switch.index()).copied().unwrap_or(0);
        // By switch: its entry's name, and the switches with servers at or below it.
        let mut placed: BTreeMap<SwitchId, (String, BTreeSet<SwitchId>)> = BTreeMap::new();
        let mut held = FxHashSet::default();
        for switch in fabric.switch_ids().sorted_by_key(|&switch| (level(switch), &names[switch.index()])) {
            let below =
                links.leaving(switch).iter().map(|link| link.to).filter(|&to| level(to) < level(switch));
            let below = below.unique().filter_map(|child| Some((child, placed.get(&child)?))).collect_vec();
            let mut switches = below.iter().map(|(_, (name, _))| name.clone()).collect_vec();
            let mut reach: BTreeSet<SwitchId> =
                below.iter().flat_map(|(_, (_, reach))| reach).copied().collect();
            held.extend(below.iter().map(|(child, _)| *child));
            let nodes = homes.get(&switch).cloned();
            reach.extend(nodes.is_some().then_some(switch));
            if reach.is_empty() {
                continue;
            }
            let name = self.names.fresh(&names[switch.index()]);
            if let Some(nodes) = nodes {
                let leaf = if switches.is_empty() {
                    name.clone()
                } else {
                    self.names.fresh(&format!("{name}-hosts"))
                };
                switches.extend((leaf != name).then(|| leaf.clone()));
                self.entries.push(Entry::Leaf { name: leaf, nodes });
            }
            self.entries
                .extend((!switches.is_empty()).then(|| Entry::Upper { name: name.clone(), switches }));
            placed.insert(switch, (name, reach));
        }
        placed.retain(|switch, _| !held.contains(switch));
        let servers = |reach: BTreeSet<&SwitchId>| reach.into_iter().map(|leaf| homes[leaf].len()).sum();
        let by_group = placed.iter().into_group_map_by(|(switch, _)| groups.get(switch.index()));
        for (group, members) in by_group.into_iter().sorted_by_key(|(group, _)| *group) {
            let members = members.into_iter().map(|(_, member)| member).collect_vec();
            let Some(group) = group else {
                let top = |(name, reach): &(String, BTreeSet<_>)| Top {
                    name: name.clone(),
                    servers: servers(reach.iter().collect()),
                };
                self.tops.extend(members.into_iter().map(top));
                continue;
            };
            let name = self.names.fresh(&format!("group{group}"));
            let switches = members.iter().map(|(name, _)| name.clone()).collect();
            self.entries.push(Entry::Upper { name: name.clone(), switches });
            self.tops
                .push(Top { name, servers: servers(members.iter().flat_map(|(_, reach)| reach).collect()) });
        }
    }

    /// Each server goes to that of its switches which has the most servers, so that the servers
    /// that share a set of rails stay together, even if some lack a rail.
    fn place_servers(&mut self, fabric: &Fabric) -> BTreeMap<SwitchId, Vec<String>> {
        let mut attached = BTreeSet::new();
        for host in fabric.hosts() {
            match host_name(&fabric[host].name) {
                Some(server) => drop(attached.insert((server, fabric[host].position.switch))),
                None => self.nameless.add(|| {
                    format!("left out {}, which has no host name", fabric.label(Node::Endpoint(host)))
                }),
            }
        }
        let size = attached.iter().counts_by(|(_, switch)| *switch);
        let mut homes: BTreeMap<SwitchId, Vec<String>> = BTreeMap::new();
        for (server, switch) in
            attached.into_iter().sorted_by_key(|(_, switch)| (Reverse(size[switch]), *switch))
        {
            if self.servers.insert(server.clone()) {
                homes.entry(switch).or_default().push(server);
            }
        }
        homes
    }
}

/// By switch: its own name where no other has it, and otherwise its GUID.
fn switch_names(fabric: &Fabric) -> Vec<String> {
    let names = fabric.switches().iter().map(|switch| plain_name(short_name(&switch.name))).collect_vec();
    let uses = names.iter().counts();
    let unique = |(name, switch): (&String, &crate::fabric::Switch)| match uses[name] {
        1 if !name.is_empty() => name.clone(),
        _ => format!("S-{:016x}", switch.guid.0),
    };
    names.iter().zip(fabric.switches()).map(unique).collect()
}

/// Managed switches call themselves `MF0;leaf07:MQM8700/U1`.
fn short_name(description: &str) -> &str {
    let managed = description.strip_prefix("MF0;").and_then(|rest| rest.rsplit_once(':'));
    managed.map_or(description, |(name, _)| name).trim()
}
