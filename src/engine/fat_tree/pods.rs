//! The subtrees of a tree (pods), and those of the tree turned upside down (planes).

use itertools::Itertools;
use petgraph::unionfind::UnionFind;

use crate::fabric::{Links, PerSwitch, SwitchId};

pub(super) struct Pods {
    /// By level: each switch's connected component over the links at or below that level.
    /// A component is named by the number of its lowest switch.
    below: Vec<PerSwitch<u32>>,
    /// The same over the links at or above that level.
    above: Vec<PerSwitch<u32>>,
}

impl Pods {
    pub fn new(links: &Links, levels: &PerSwitch<u8>) -> Pods {
        let top = levels.iter().copied().max().unwrap_or(0);
        let mut stages = vec![Vec::new(); usize::from(top) + 1];
        for link in links.all().iter().filter(|link| levels[link.from] < levels[link.to]) {
            stages[usize::from(levels[link.to])].push((link.from.0, link.to.0));
        }
        let below = components(levels.len(), stages.iter());
        let mut above = components(levels.len(), stages[..1].iter().chain(stages[1..].iter().rev()));
        above.reverse();
        Pods { below, above }
    }

    pub fn pod(&self, level: usize, switch: SwitchId) -> u32 {
        self.below[level][switch]
    }

    pub fn plane(&self, level: usize, switch: SwitchId) -> u32 {
        self.above[level][switch]
    }

    /// All switches, so that each pod's are together.
    pub fn switches_in_order(&self) -> Vec<SwitchId> {
        let ancestry = |&switch: &SwitchId| self.below.iter().rev().map(|pods| pods[switch]).collect_vec();
        (0..self.below[0].len()).map(SwitchId::new).sorted_by_cached_key(ancestry).collect()
    }

    /// By switch: its largest pod short of the whole tree, numbered from 0.
    pub fn groups(&self) -> Vec<u32> {
        let pods = &self.below[self.below.len().saturating_sub(2)];
        let names = pods.iter().sorted_unstable().dedup().collect_vec();
        pods.iter().map(|pod| names.partition_point(|&name| name < pod) as u32).collect()
    }
}

/// Adds the links stage by stage, and after each stage names the component of every switch.
fn components<'a>(switches: usize, stages: impl Iterator<Item = &'a Vec<(u32, u32)>>) -> Vec<PerSwitch<u32>> {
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
