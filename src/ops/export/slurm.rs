//! Arranges servers and switches as Slurm's tree plugin wants them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;
use petgraph::unionfind::UnionFind;
use rustc_hash::{FxHashMap, FxHashSet};
use wildmatch::WildMatch;

use super::Tiers;
use crate::fabric::short_name;
use crate::fabric::{EndpointId, Fabric, Links, Node, Switch, SwitchId, server_and_device};
use crate::format::slurm::Entry;
use crate::format::{host_name, plain_name};
use crate::site::Mismatches;
use crate::topology;

/// Slurm's names end here.
const LONGEST_NAME: usize = 64;

/// The entries of each fabric. Further planes add the servers that the earlier ones lack, and are one
/// fabric with those that they share a server with. Only adapters that fit `adapters` count, if it is given.
pub(super) fn entries(planes: &[Fabric], adapters: Option<&str>, notes: &mut Vec<String>) -> Vec<Vec<Entry>> {
    let pieces = planes.iter().flat_map(|plane| {
        let found = topology::pieces(plane, &Links::new(plane));
        let others = found.others.iter().filter_map(|piece| {
            topology::without(
                plane,
                &plane.switch_ids().filter(|switch| !piece.contains(switch)).collect_vec(),
                &[],
            )
            .ok()
        });
        found.main(plane).into_iter().chain(others).collect_vec()
    });
    let pieces: Vec<Fabric> = pieces.collect();
    let (mut joined, mut first_piece) = (UnionFind::new(pieces.len()), FxHashMap::<String, usize>::default());
    for (number, piece) in pieces.iter().enumerate() {
        for server in piece.hosts().filter_map(|host| host_name(&piece[host].name)) {
            joined.union(*first_piece.entry(server).or_insert(number), number);
        }
    }
    let (mut tree, mut fabrics) =
        (Tree { adapters: adapters.map(WildMatch::new), ..Tree::default() }, Vec::<Vec<Entry>>::new());
    for fabric in (0..pieces.len()).map(|piece| joined.find(piece)).unique() {
        let known: usize = tree.servers.len();
        pieces
            .iter()
            .enumerate()
            .filter(|own| joined.find(own.0) == fabric)
            .for_each(|(_, piece)| tree.add_plane(piece));
        // Slurm runs no job on nodes that have no switch in common.
        let tops: Vec<Top> = std::mem::take(&mut tree.tops);
        if !tops.is_empty() && !tops.iter().any(|top| top.servers == tree.servers.len() - known) {
            let name = tree.names.fresh("fabric");
            tree.entries
                .push(Entry::Upper { name, switches: tops.into_iter().map(|top| top.name).collect() });
        }
        fabrics.extend(Some(std::mem::take(&mut tree.entries)).filter(|entries| !entries.is_empty()));
    }
    notes.extend(tree.nameless.sentence().map(|hosts| format!("{hosts}; --node-name-map can name it")));
    notes.extend(
        (fabrics.len() > 1)
            .then(|| format!("these are {} separate fabrics, so no job can span them", fabrics.len())),
    );
    fabrics
}

#[derive(Default)]
struct Tree {
    entries: Vec<Entry>,
    names: Names,
    servers: FxHashSet<String>,
    /// The entries that no other holds.
    tops: Vec<Top>,
    nameless: Mismatches,
    adapters: Option<WildMatch>,
}

struct Top {
    name: String,
    servers: usize,
}

#[derive(Default)]
struct Names(FxHashSet<String>);

impl Names {
    fn fresh(&mut self, wanted: &str) -> String {
        let mut name: String = wanted.chars().take(LONGEST_NAME).collect();
        for number in self.0.len() + name.len().. {
            if self.0.insert(name.clone()) {
                break;
            }
            name = format!("{wanted:.0$}-{number}", LONGEST_NAME - 12);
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

    /// Each server goes to a leaf of its compute adapters.
    fn place_servers(&mut self, fabric: &Fabric) -> Homes {
        let mut attached: BTreeMap<String, BTreeMap<SwitchId, u32>> = BTreeMap::new();
        let is_wanted = |&host: &EndpointId| {
            let device: &str = server_and_device(&fabric[host].name).map_or("", |own| own.1);
            self.adapters.as_ref().is_none_or(|pattern| pattern.matches(device))
        };
        for host in fabric.hosts().filter(is_wanted) {
            let (at, label) = (fabric[host].position, || fabric.label(Node::Endpoint(host)));
            let gbps = fabric.cable(at).and_then(|cable| cable.rate).map_or(0, |rate| rate.gbps().0 as u32);
            match host_name(&fabric[host].name) {
                Some(server) => _ = attached.entry(server).or_default().insert(at.switch, gbps),
                None => self.nameless.add(|| format!("left out {}, which has no host name", label())),
            }
        }
        let members = attached
            .values()
            .enumerate()
            .flat_map(|(server, leaves)| leaves.keys().map(move |&leaf| (leaf, server)))
            .into_group_map();
        let mut homes = Homes::new();
        for (server, leaves) in attached.iter().filter(|(server, _)| self.servers.insert((*server).clone())) {
            homes.entry(compute_leaf(fabric, leaves, &members)).or_default().push(server.clone());
        }
        homes
    }
}

/// `leaves` has the rate of a server's adapter on each. Compute rails are the fastest, and of those the
/// most numerous that serve the same servers; a storage leaf serves more servers with fewer adapters each.
/// Of such rails the fullest leaf is taken, so that servers stay together even if some lack a rail.
fn compute_leaf(
    fabric: &Fabric,
    leaves: &BTreeMap<SwitchId, u32>,
    members: &HashMap<SwitchId, Vec<usize>>,
) -> SwitchId {
    let is_alike = |a: SwitchId, b: SwitchId| {
        let shared: usize =
            members[&a].iter().filter(|server| members[&b].binary_search(server).is_ok()).count();
        3 * shared >= 2 * members[&a].len().max(members[&b].len())
    };
    let rails = |leaf: SwitchId| leaves.keys().copied().filter(move |&other| is_alike(leaf, other));
    let merit = |&(&leaf, &gbps): &(&SwitchId, &u32)| {
        let is_storage: bool = fabric[leaf].name.to_lowercase().contains("stor");
        let fastest: u32 = rails(leaf).map(|own| leaves[&own]).fold(gbps, u32::max);
        (!is_storage, fastest, rails(leaf).count(), Reverse(members[&leaf].len()), Reverse(leaf))
    };
    let best: SwitchId = leaves.iter().max_by_key(merit).map_or(SwitchId(0), |own| *own.0);
    rails(best).max_by_key(|leaf| (members[leaf].len(), Reverse(*leaf))).unwrap_or(best)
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
