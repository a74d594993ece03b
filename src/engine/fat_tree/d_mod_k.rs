//! Zahavi's D-mod-K, on the parallel-ports generalised fat-tree that a fabric is a part of.
//!
//! Hosts are numbered leaf by leaf. Towards host j, a switch of level l climbs by port
//! (j / w₁…wₗ) mod (its up ports), where wᵢ counts a switch's parents. Each host so has one way
//! down, and on a full tree no shift has two flows on a link.
//!
//! Parts that are missing keep their numbers. Where the formula takes a missing cable, the entry is
//! `Port::NO_ROUTE`, and `mend` replaces it.

use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::pods::Pods;
use crate::engine::columns::Target;
use crate::fabric::{Fabric, Link, Links, PerSwitch, Port, SwitchId};

/// With less than this share of its hosts or cables, a tree is too far from the regular one.
const LEAST_PRESENT: f64 = 0.75;

pub(super) struct RegularTree {
    /// From the leaves up.
    stages: Vec<Stage>,
    /// Each leaf's place among the leaves.
    leaf_number: PerSwitch<usize>,
    /// The ports of each leaf that are meant for hosts, in order.
    host_ports: PerSwitch<Vec<Port>>,
    hosts_per_leaf: usize,
    pub has_all_cables: bool,
    pub has_all_hosts: bool,
}

/// The cables between one level and the next.
struct Stage {
    parents: usize,
    children: usize,
    /// The switches of the lower level in one pod, and the hosts under them.
    planes: usize,
    hosts: usize,
    /// By cable and then parent: a column that holds the lower switches' ports, and 0 elsewhere.
    up: Vec<Vec<u8>>,
    /// By cable and then child: the same for the upper switches.
    down: Vec<Vec<u8>>,
    /// The upper switches, by the number of their pod.
    upper: Vec<Vec<SwitchId>>,
}

/// Numbers the parts of each whole from 0, such as the pods of one level within each pod of the next.
struct Digits {
    of_part: FxHashMap<u32, usize>,
    /// The most parts that a whole has.
    base: usize,
}

impl Digits {
    fn new(wholes_and_parts: impl Iterator<Item = (u32, u32)>) -> Digits {
        let pairs = wholes_and_parts.sorted_unstable().dedup().collect_vec();
        let numbered =
            pairs.chunk_by(|a, b| a.0 == b.0).flat_map(|parts| parts.iter().map(|pair| pair.1).zip(0..));
        let of_part: FxHashMap<u32, usize> = numbered.collect();
        Digits { base: of_part.values().max().map_or(0, |last| last + 1), of_part }
    }
}

impl RegularTree {
    pub fn recognise(
        fabric: &Fabric,
        links: &Links,
        levels: &PerSwitch<u8>,
        pods: &Pods,
    ) -> Option<RegularTree> {
        let level = |switch: SwitchId| usize::from(levels[switch]);
        let mut rows = vec![Vec::new(); fabric.switch_ids().map(level).max()? + 1];
        fabric.switch_ids().for_each(|switch| rows[level(switch)].push(switch));
        let hosts_per_leaf = rows[0].iter().map(|&leaf| fabric.hosts_of(leaf).count()).max()?;
        let is_in_place = |switch| level(switch) == 0 || fabric.hosts_of(switch).next().is_none();
        let adjacent = |link: &Link| level(link.from).abs_diff(level(link.to)) == 1;
        // Each pod holds at most one switch of each plane, so that every choice leads everywhere.
        let is_unique = |(l, row): (usize, &Vec<SwitchId>)| {
            row.iter().map(|&s| (pods.pod(l, s), pods.plane(l, s))).all_unique()
        };
        if rows.len() < 2
            || !fabric.switch_ids().all(is_in_place)
            || !links.all().iter().all(adjacent)
            || !rows.iter().enumerate().all(is_unique)
        {
            return None;
        }
        let pairs = || rows.iter().tuple_windows().enumerate();
        let children = pairs()
            .map(|(l, (lower, _))| Digits::new(lower.iter().map(|&s| (pods.pod(l + 1, s), pods.pod(l, s)))))
            .collect_vec();
        // The number of a switch's pod at level `l`, in which each level above gives one digit.
        let number = |l: usize, switch: SwitchId| {
            let mut above = children.iter().enumerate().skip(l).rev();
            above.try_fold(0, |number, (l, digits)| {
                Some(number * digits.base + digits.of_part.get(&pods.pod(l, switch))?)
            })
        };
        let leaves = children.iter().try_fold(1usize, |leaves, digits| leaves.checked_mul(digits.base))?;
        let hosts_present = fabric.host_count() as f64 / (leaves as f64 * hosts_per_leaf as f64);
        if hosts_per_leaf == 0 || hosts_present < LEAST_PRESENT {
            return None;
        }
        let (mut stages, mut planes, mut hosts, mut cables) = (Vec::new(), 1, hosts_per_leaf, 0);
        for (l, (lower, upper)) in pairs() {
            let parents = Digits::new(upper.iter().map(|&s| (pods.plane(l, s), pods.plane(l + 1, s))));
            let (below, above) = (&children[l], &parents);
            let up = ports(links, lower, above.base, |to| {
                above.of_part.get(&pods.plane(l + 1, to)).filter(|_| level(to) > l)
            });
            let down = ports(links, upper, below.base, |to| {
                below.of_part.get(&pods.pod(l, to)).filter(|_| level(to) == l)
            });
            let lower_pods = leaves * hosts_per_leaf / hosts;
            let mut by_pod = vec![Vec::new(); lower_pods / below.base];
            for &switch in upper {
                by_pod[number(l + 1, switch)?].push(switch);
            }
            cables += lower_pods * planes * up.len();
            stages.push(Stage {
                parents: above.base,
                children: below.base,
                planes,
                hosts,
                up,
                down,
                upper: by_pod,
            });
            (planes, hosts) = (planes * above.base, hosts * below.base);
        }
        if ((links.len() / 2) as f64) < LEAST_PRESENT * cables as f64
            || stages.iter().any(|stage| stage.up.is_empty())
        {
            return None;
        }
        let (mut leaf_number, mut host_ports) = (links.per_switch(0), links.per_switch(Vec::new()));
        for &leaf in &rows[0] {
            (leaf_number[leaf], host_ports[leaf]) =
                (number(0, leaf)?, ports_for_hosts(fabric, leaf, hosts_per_leaf));
        }
        let (has_all_cables, has_all_hosts) = (links.len() == 2 * cables, hosts_present == 1.0);
        Some(RegularTree { stages, leaf_number, host_ports, hosts_per_leaf, has_all_cables, has_all_hosts })
    }

    pub fn route(&self, targets: &mut [Target]) {
        targets.par_iter_mut().for_each(|target| {
            let first = self.leaf_number[target.switch] * self.hosts_per_leaf;
            for column in &mut target.hosts {
                let place = self.host_ports[target.switch].partition_point(|&port| port < column.port);
                self.fill(first + place, column.entries);
                column.entries[target.switch.index()] = column.port.0;
            }
        });
    }

    /// The switches above a leaf, level by level upwards.
    pub fn ancestors(&self, leaf: SwitchId) -> impl Iterator<Item = SwitchId> {
        let host = self.leaf_number[leaf] * self.hosts_per_leaf;
        self.stages.iter().flat_map(move |stage| &stage.upper[host / stage.hosts / stage.children]).copied()
    }

    /// Every switch first gets its port up, and the ancestors of the host then their port down.
    fn fill(&self, host: usize, entries: &mut [u8]) {
        let up = |stage: &Stage| host / stage.planes % stage.up.len();
        entries.fill(0);
        for stage in &self.stages {
            entries.iter_mut().zip(&stage.up[up(stage)]).for_each(|(entry, port)| *entry |= port);
        }
        for stage in &self.stages {
            let (cable, below) = (up(stage) / stage.parents, host / stage.hosts);
            let down = &stage.down[cable * stage.children + below % stage.children];
            for ancestor in &stage.upper[below / stage.children] {
                entries[ancestor.index()] = down[ancestor.index()];
            }
        }
    }
}

/// The ports of a leaf's hosts, and its lowest free ports for those that it lacks.
fn ports_for_hosts(fabric: &Fabric, leaf: SwitchId, count: usize) -> Vec<Port> {
    let mut ports = fabric.hosts_of(leaf).map(|host| fabric[host].position.port).collect_vec();
    let cabled = fabric.cables_of(leaf).map(|(port, _)| port).collect_vec();
    let free = (1..=fabric[leaf].ports).map(Port).filter(|port| !cabled.contains(port));
    ports.extend(free.take(count - ports.len()));
    ports.sort_unstable();
    ports
}

/// A column of ports for each cable to each of so many `neighbours`, which `digit` numbers. It is
/// `None` for the neighbours on the other side. The number of cables is that of the widest trunk.
fn ports<'a>(
    links: &Links,
    switches: &[SwitchId],
    neighbours: usize,
    digit: impl Fn(SwitchId) -> Option<&'a usize>,
) -> Vec<Vec<u8>> {
    let mut missing = vec![0; links.switch_count()];
    switches.iter().for_each(|switch| missing[switch.index()] = Port::NO_ROUTE.0);
    let (mut columns, mut cables) = (Vec::new(), vec![0; neighbours]);
    for &switch in switches {
        cables.fill(0);
        for (&neighbour, port) in
            links.leaving(switch).iter().filter_map(|link| Some((digit(link.to)?, link.port)))
        {
            cables[neighbour] += 1;
            if columns.len() < cables[neighbour] * neighbours {
                columns.resize(cables[neighbour] * neighbours, missing.clone());
            }
            columns[(cables[neighbour] - 1) * neighbours + neighbour][switch.index()] = port.0;
        }
    }
    columns
}
