//! Arranges servers and switches as Slurm's tree plugin wants them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Tiers;
use crate::fabric::short_name;
use crate::fabric::{Fabric, Links, Node, Switch, SwitchId};
use crate::format::slurm::Entry;
use crate::format::{host_name, plain_name};
use crate::site::Mismatches;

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
    nameless: Mismatches,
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

/// A switch that has an entry: its name, and the switches with servers at or below it.
type Placed = (String, BTreeSet<SwitchId>);
/// The servers that are listed under each switch.
type Homes = BTreeMap<SwitchId, Vec<String>>;

impl Tree {
    fn add_plane(&mut self, fabric: &Fabric) {
        let links = Links::new(fabric);
        let Tiers { levels, groups } = Tiers::of(fabric, &links);
        let (homes, names) = (self.place_servers(fabric), switch_names(fabric));
        let level = |switch: SwitchId| levels.get(switch.index()).copied().unwrap_or(0);
        let stand_ins = stand_ins(fabric, &homes);
        let mut placed: BTreeMap<SwitchId, Placed> = BTreeMap::new();
        let mut held = FxHashSet::default();
        for switch in fabric.switch_ids().sorted_by_key(|&switch| (level(switch), &names[switch.index()])) {
            let lower =
                links.leaving(switch).iter().map(|link| link.to).filter(|&to| level(to) < level(switch));
            let lower =
                lower.flat_map(|child| [Some(child), stand_ins[child.index()].filter(|&s| level(s) == 0)]);
            let children = lower.flatten().unique().filter(|child| placed.contains_key(child)).collect_vec();
            let mut reach: BTreeSet<SwitchId> =
                children.iter().flat_map(|child| &placed[child].1).copied().collect();
            reach.extend(homes.contains_key(&switch).then_some(switch));
            if !reach.is_empty() {
                let switches = children.iter().map(|child| placed[child].0.clone()).collect();
                placed.insert(
                    switch,
                    (self.add_switch(&names[switch.index()], homes.get(&switch), switches), reach),
                );
                held.extend(children);
            }
        }
        let tops = placed.into_iter().filter(|(switch, _)| !held.contains(switch));
        let by_group = tops.map(|(switch, placed)| (groups.get(switch.index()), placed)).into_group_map();
        for (group, members) in by_group.into_iter().sorted() {
            self.add_tops(group, members, &homes);
        }
    }

    fn add_switch(&mut self, name: &str, nodes: Option<&Vec<String>>, mut switches: Vec<String>) -> String {
        let name = self.names.fresh(name);
        match nodes.cloned() {
            Some(nodes) if switches.is_empty() => {
                self.entries.push(Entry::Leaf { name: name.clone(), nodes })
            }
            nodes => {
                if let Some(nodes) = nodes {
                    let leaf = self.names.fresh(&format!("{name}-hosts"));
                    switches.push(leaf.clone());
                    self.entries.push(Entry::Leaf { name: leaf, nodes });
                }
                self.entries.push(Entry::Upper { name: name.clone(), switches });
            }
        }
        name
    }

    /// The switches of a group get one above them that stands for the cables among them.
    fn add_tops(&mut self, group: Option<&u32>, mut members: Vec<Placed>, homes: &Homes) {
        if let Some(group) = group {
            let (switches, reaches): (_, Vec<_>) = members.into_iter().unzip();
            let name = self.add_switch(&format!("group{group}"), None, switches);
            members = vec![(name, reaches.into_iter().flatten().collect())];
        }
        let top =
            |(name, reach): Placed| Top { name, servers: reach.iter().map(|leaf| homes[leaf].len()).sum() };
        self.tops.extend(members.into_iter().map(top));
    }

    /// Each server goes to that of its switches which has the most servers, so that the servers
    /// that share a set of rails stay together, even if some lack a rail.
    fn place_servers(&mut self, fabric: &Fabric) -> Homes {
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
        let mut homes = Homes::new();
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
    let unique = |(name, switch): (&String, &Switch)| match uses[name] {
        1 if !name.is_empty() => name.clone(),
        _ => format!("S-{:016x}", switch.guid.0),
    };
    names.iter().zip(fabric.switches()).map(unique).collect()
}

/// By switch: the one under which most of its servers are listed. What is above any rail of a
/// server is above the server.
fn stand_ins(fabric: &Fabric, homes: &Homes) -> Vec<Option<SwitchId>> {
    let listed = homes.iter().flat_map(|(&home, servers)| servers.iter().map(move |server| (server, home)));
    let home_of: FxHashMap<&String, SwitchId> = listed.collect();
    let stand_in = |switch| {
        let homes = fabric.hosts_of(switch).filter_map(|host| home_of.get(&host_name(&fabric[host].name)?));
        let homes = homes.sorted().collect_vec();
        let (count, home) = homes.iter().dedup_with_count().max()?;
        (2 * count > homes.len()).then_some(**home)
    };
    fabric.switch_ids().map(stand_in).collect()
}
