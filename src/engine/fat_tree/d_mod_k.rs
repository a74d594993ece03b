//! Zahavi's D-mod-K on a parallel-ports generalised fat-tree.
//!
//! Hosts are numbered leaf by leaf. Towards host j, a switch of level l climbs by port
//! (j / w₁…wₗ) mod (its up ports), where wᵢ counts a switch's parents. Each host so has one way
//! down, and on a full tree no shift has two flows on a link.

use itertools::Itertools;
use rayon::prelude::*;

use super::pods::Pods;
use crate::engine::columns::Target;
use crate::fabric::{Fabric, Link, Links, PerSwitch, SwitchId};

pub(super) struct RegularTree {
    /// From the leaves up.
    stages: Vec<Stage>,
    /// Each leaf's place among the leaves.
    leaf_number: PerSwitch<usize>,
    hosts_per_leaf: usize,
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
    /// The upper switches, pod by pod.
    upper: Vec<SwitchId>,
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
        pods.switches_in_order().into_iter().for_each(|switch| rows[level(switch)].push(switch));
        let hosts_per_leaf = fabric.hosts_of(*rows[0].first()?).count();
        let hosts_fit =
            |switch| fabric.hosts_of(switch).count() == if level(switch) == 0 { hosts_per_leaf } else { 0 };
        let adjacent = |link: &Link| level(link.from).abs_diff(level(link.to)) == 1;
        if rows.len() < 2 || !fabric.switch_ids().all(hosts_fit) || !links.all().iter().all(adjacent) {
            return None;
        }
        let mut stages: Vec<Stage> = Vec::new();
        let (mut planes, mut hosts) = (1, hosts_per_leaf);
        for (l, (lower, upper)) in rows.iter().tuple_windows().enumerate() {
            let (parents, up) = ports(links, lower, |to| (level(to) > l).then(|| pods.plane(l + 1, to)))?;
            let (children, down) = ports(links, upper, |to| (level(to) == l).then(|| pods.pod(l, to)))?;
            // Each pod must hold one switch of each plane, so that every choice leads everywhere.
            let by_pod = upper.iter().chunk_by(|&&switch| pods.pod(l + 1, switch));
            let all_planes = upper.iter().map(|&switch| pods.plane(l + 1, switch)).unique().count();
            let is_whole = |pod: Vec<u32>| pod.len() == all_planes && pod.iter().all_unique();
            let whole =
                by_pod.into_iter().all(|(_, pod)| is_whole(pod.map(|&s| pods.plane(l + 1, s)).collect()));
            if !whole || all_planes != planes * parents || lower.len() * parents != upper.len() * children {
                return None;
            }
            stages.push(Stage { parents, children, planes, hosts, up, down, upper: upper.clone() });
            (planes, hosts) = (planes * parents, hosts * children);
        }
        let mut leaf_number = links.per_switch(0);
        rows[0].iter().enumerate().for_each(|(number, &leaf)| leaf_number[leaf] = number);
        (hosts == rows[0].len() * hosts_per_leaf).then_some(RegularTree {
            stages,
            leaf_number,
            hosts_per_leaf,
        })
    }

    pub fn route(&self, targets: &mut [Target]) {
        targets.par_iter_mut().for_each(|target| {
            let first = self.leaf_number[target.switch] * self.hosts_per_leaf;
            for (host, column) in (first..).zip(&mut target.hosts) {
                self.fill(host, column.entries);
                column.entries[target.switch.index()] = column.port.0;
            }
        });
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
            let size = stage.planes * stage.parents;
            for ancestor in &stage.upper[below / stage.children * size..][..size] {
                entries[ancestor.index()] = down[ancestor.index()];
            }
        }
    }
}

/// Sorts the ports of each switch by cable and then by the `label` of the far end, leaving out
/// those without one. `None` unless all have the same number of neighbours, all labelled
/// differently and reached by as many cables. Gives that number, and a column for each port.
fn ports(
    links: &Links,
    switches: &[SwitchId],
    label: impl Fn(SwitchId) -> Option<u32>,
) -> Option<(usize, Vec<Vec<u8>>)> {
    let mut shape = None;
    let mut columns = Vec::new();
    for &switch in switches {
        let labelled =
            links.leaving(switch).iter().filter_map(|link| Some((label(link.to)?, link.to, link.port)));
        let own = labelled.sorted_unstable().collect_vec();
        let trunks = own.chunk_by(|a, b| a.0 == b.0).collect_vec();
        let (neighbours, cables) = *shape.get_or_insert((trunks.len(), trunks.first()?.len()));
        if trunks.len() != neighbours || trunks.iter().any(|t| t.len() != cables || t[0].1 != t[cables - 1].1)
        {
            return None;
        }
        columns.resize_with(own.len(), || vec![0; links.switch_count()]);
        for (nth, (.., port)) in own.iter().enumerate() {
            columns[nth % cables * neighbours + nth / cables][switch.index()] = port.0;
        }
    }
    Some((shape?.0, columns))
}
