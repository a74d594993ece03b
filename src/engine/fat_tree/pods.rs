//! The subtrees of a tree (pods), and those of the tree turned upside down (planes).

use itertools::Itertools;
use petgraph::unionfind::UnionFind;

use crate::fabric::{Links, SwitchId};

pub(super) struct Pods {
    /// By level, then switch: the lowest switch that it is joined to by links at or below that level.
    below: Vec<Vec<u32>>,
    /// The same by links at or above that level.
    above: Vec<Vec<u32>>,
}

impl Pods {
    pub fn new(links: &Links, levels: &[u8]) -> Pods {
        let top = levels.iter().copied().max().unwrap_or(0);
        let mut stages = vec![Vec::new(); usize::from(top) + 1];
        for link in links.all().iter().filter(|link| levels[link.from.index()] < levels[link.to.index()]) {
            stages[usize::from(levels[link.to.index()])].push((link.from.0, link.to.0));
        }
        let below = components(levels.len(), stages.iter());
        let mut above = components(levels.len(), stages[..1].iter().chain(stages[1..].iter().rev()));
        above.reverse();
        Pods { below, above }
    }

    pub fn pod(&self, level: usize, switch: SwitchId) -> u32 {
        self.below[level][switch.index()]
    }

    pub fn plane(&self, level: usize, switch: SwitchId) -> u32 {
        self.above[level][switch.index()]
    }

    /// All switches, so that each pod's are together.
    pub fn switches_in_order(&self) -> Vec<SwitchId> {
        let ancestry =
            |switch: &SwitchId| self.below.iter().rev().map(|pods| pods[switch.index()]).collect_vec();
        (0..self.below[0].len()).map(SwitchId::new).sorted_by_cached_key(ancestry).collect()
    }

    /// By switch: its largest pod short of the whole tree, numbered from 0.
    pub fn groups(&self) -> Vec<u32> {
        let pods = &self.below[self.below.len().saturating_sub(2)];
        let names = pods.iter().sorted_unstable().dedup().collect_vec();
        pods.iter().map(|pod| names.partition_point(|&name| name < pod) as u32).collect()
    }
}

/// After each further stage of links: by switch, the lowest switch of its component.
fn components<'a>(switches: usize, stages: impl Iterator<Item = &'a Vec<(u32, u32)>>) -> Vec<Vec<u32>> {
    let mut joined = UnionFind::new(switches);
    let labels = |stage: &Vec<(u32, u32)>| {
        for &(a, b) in stage {
            joined.union(a, b);
        }
        let mut lowest = vec![None; switches];
        (0..switches as u32).map(|s| *lowest[joined.find_mut(s) as usize].get_or_insert(s)).collect()
    };
    stages.map(labels).collect()
}
