//! The cables between groups.

use itertools::Itertools;

use crate::fabric::SwitchId;
use crate::topology::flaws::{Flaws, Missing, Stray};
use crate::topology::graph::{Graph, near_top};

pub(super) struct Global<'a> {
    graph: &'a Graph<'a>,
    /// By group, its switches that take global cables.
    members: &'a [Vec<usize>],
    /// The pair of groups, as `lower * groups + higher`, and the link from the lower; sorted.
    links: Vec<(usize, usize)>,
    counts: Vec<usize>,
    /// By switch, its global cables.
    degree: Vec<usize>,
    /// Global ports of a switch.
    pub ports: usize,
    /// The cables that two groups should share.
    pub parallel: usize,
    /// The most cables that two groups can share when all global ports are spread evenly.
    most: usize,
}

impl<'a> Global<'a> {
    pub fn new(graph: &'a Graph, groups: &[u32], members: &'a [Vec<usize>]) -> Result<Global<'a>, String> {
        let count = members.len();
        let mut takes_part = vec![false; graph.len()];
        members.iter().flatten().for_each(|&switch| takes_part[switch] = true);
        let (mut links, mut degree) = (Vec::new(), vec![0; graph.len()]);
        for (index, link) in graph.links.all().iter().enumerate() {
            let (a, b) = (link.from.index(), link.to.index());
            if groups[a] < groups[b] && takes_part[a] && takes_part[b] {
                links.push((groups[a] as usize * count + groups[b] as usize, index));
                degree[a] += 1;
                degree[b] += 1;
            }
        }
        if count < 2 {
            return Err(format!("all switches are in the group of {}", graph.label(0)));
        }
        if 4 * links.len() < count * (count - 1) {
            return Err(format!(
                "the group of {} and {} others share only {} global cables, too few to join every two",
                graph.label(0),
                count - 1,
                links.len(),
            ));
        }
        links.sort_unstable();
        let mut counts = vec![0; count * count];
        links.iter().for_each(|&(pair, _)| counts[pair] += 1);
        let ports = near_top(members.iter().flatten().map(|&switch| degree[switch]), 4).max(1);
        let room = ports * near_top(members.iter().map(Vec::len), 4);
        let usual = near_top(pairs(count).map(|[i, j]| counts[i * count + j]), 4);
        let parallel = usual.min(room / (count - 1)).max(1);
        Ok(Global { graph, members, links, counts, degree, ports, parallel, most: room.div_ceil(count - 1) })
    }

    /// The pairs of groups that do not share the usual number of cables.
    pub fn uneven_pairs(&self) -> usize {
        let count = self.members.len();
        pairs(count).filter(|&[i, j]| self.counts[i * count + j] != self.parallel).count()
    }

    /// Unless `even`, spare ports may be spread over the pairs of groups, one more cable to each.
    pub fn flaws(&self, even: bool) -> Flaws {
        let count = self.members.len();
        let cables = |[i, j]: [usize; 2]| self.counts[i * count + j];
        let short = pairs(count).filter(|&pair| cables(pair) < self.parallel).collect_vec();
        let over = pairs(count).filter(|&pair| cables(pair) > self.parallel).collect_vec();
        let is_planned = !even && over.len() > short.len() && 2 * over.len() >= count;
        let allowed = if is_planned { self.most.max(self.parallel) } else { self.parallel };
        let mut flaws = Flaws::default();
        let mut is_suspect = self.degree.iter().map(|&degree| degree < self.ports).collect_vec();
        for [i, j] in over.into_iter().filter(|&pair| cables(pair) > allowed) {
            let first = self.links.partition_point(|&(pair, _)| pair < i * count + j);
            let links = self.links[first..][..cables([i, j])].iter().map(|&(_, link)| link).collect_vec();
            for link in links.iter().map(|&link| self.graph.links[link]) {
                (is_suspect[link.from.index()], is_suspect[link.to.index()]) = (true, true);
            }
            flaws.stray.extend((allowed..links.len()).map(|_| Stray { links: links.clone() }));
        }
        let whole = near_top(self.members.iter().map(Vec::len), 4);
        let suspects = |group: usize| {
            let all = self.members[group].iter().map(|&switch| SwitchId::new(switch));
            let suspects = all.clone().filter(|switch| is_suspect[switch.index()]).collect_vec();
            // If the group lacks a switch, the missing cable most likely belonged to that switch.
            if suspects.is_empty() && all.len() >= whole { all.collect() } else { suspects }
        };
        for pair in short {
            flaws.missing.extend((cables(pair)..self.parallel).map(|_| Missing { ends: pair.map(suspects) }));
        }
        flaws
    }
}

fn pairs(count: usize) -> impl Iterator<Item = [usize; 2]> {
    (0..count).flat_map(move |i| (i + 1..count).map(move |j| [i, j]))
}
