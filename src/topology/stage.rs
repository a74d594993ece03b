//! The cables between two levels of a tree.
//!
//! In a regular tree they fall into blocks, such as the leaves and spines of one pod, in which
//! every lower switch has the same cables to every upper one.

use std::cmp::Reverse;

use itertools::Itertools;

use super::flaws::Flaws;
use super::graph::{Graph, SparseCounts, mode};

/// The pairs of switches that three swapped cables disturb. So many are tolerated even in a small tree.
const FEW_PAIRS: usize = 12;

#[derive(Default)]
pub(super) struct Block {
    pub lower: Vec<usize>,
    pub upper: Vec<usize>,
}

pub(super) struct TreeStage {
    pub blocks: Vec<Block>,
    /// By switch, its block, if it is on the upper level.
    above: Vec<Option<usize>>,
}

impl TreeStage {
    /// Switches without a cable to the other level are in no block.
    pub fn new(
        graph: &Graph,
        is_lower: impl Fn(usize) -> bool,
        is_upper: impl Fn(usize) -> bool,
    ) -> TreeStage {
        let lower = (0..graph.len()).filter(|&s| is_lower(s)).collect_vec();
        let upper = (0..graph.len()).filter(|&s| is_upper(s)).collect_vec();
        let parents = |s: usize| graph.around(s).filter(|&other| is_upper(other));
        let children = |s: usize| graph.around(s).filter(|&other| is_lower(other));
        let mut degree = vec![0; graph.len()];
        lower.iter().for_each(|&s| degree[s] = parents(s).count() as u32);

        // Each block is labelled with one of its lower switches. It starts as the lower switches that share
        // most of their parents, and majority votes then refine it.
        let mut label = vec![None; graph.len()];
        let mut size = vec![0; graph.len()];
        let mut tally = SparseCounts::new(graph.len());
        for &seed in lower.iter().sorted_by_key(|&&s| Reverse(degree[s])) {
            if label[seed].is_none() {
                for (twin, shared) in tally.recount(parents(seed).flat_map(children)).iter() {
                    if label[twin].is_none() && 2 * shared > degree[twin] {
                        label[twin] = Some(seed);
                        size[seed] += 1;
                    }
                }
            }
        }
        let rank = |&(block, votes): &(usize, u32)| (votes, size[block], Reverse(block));
        for _ in 0..2 {
            for &switch in &upper {
                let votes = tally.recount(children(switch).filter_map(|s| label[s]));
                label[switch] = votes.iter().max_by_key(rank).map(|(block, _)| block);
            }
            for &switch in &lower {
                let votes = tally.recount(parents(switch).filter_map(|s| label[s]));
                let stays = |vote: &(usize, u32)| (vote.1, label[switch] == Some(vote.0) && size[vote.0] > 1);
                label[switch] =
                    votes.iter().max_by_key(|vote| (stays(vote), rank(vote))).map(|(block, _)| block);
            }
        }

        let mut stage = TreeStage { blocks: Vec::new(), above: vec![None; graph.len()] };
        let mut numbers = vec![None; graph.len()];
        for (switch, label) in lower.iter().chain(&upper).filter_map(|&s| Some((s, label[s]?))) {
            let number = *numbers[label].get_or_insert_with(|| {
                stage.blocks.push(Block::default());
                stage.blocks.len() - 1
            });
            if is_lower(switch) {
                stage.blocks[number].lower.push(switch);
            } else {
                stage.blocks[number].upper.push(switch);
                stage.above[switch] = Some(number);
            }
        }
        stage
    }

    /// `None` if so much differs that the stage was evidently not built in blocks.
    pub fn flaws(&self, graph: &Graph) -> Option<Flaws> {
        let pairs: usize = self.blocks.iter().map(|block| block.lower.len() * block.upper.len()).sum();
        let uplinks = |s: usize| graph.cabled(s).filter(|&other| self.above[other].is_some());
        let lower = || self.blocks.iter().flat_map(|block| block.lower.iter().copied());
        let cables: usize = lower().map(|s| uplinks(s).count()).sum();
        if pairs > 2 * cables {
            return None;
        }
        let expected = self.expected(graph);
        let (mut flaws, mut odd_pairs) = (Flaws::default(), 0);
        let mut found = SparseCounts::new(graph.len());
        for (number, block) in self.blocks.iter().enumerate() {
            for &switch in &block.lower {
                found.recount(uplinks(switch));
                let outside = found.iter().filter(|&(other, _)| self.above[other] != Some(number));
                let wanted = block.upper.iter().map(|&other| (other, expected[other]));
                let odd = wanted.chain(outside.map(|(other, _)| (other, 0)));
                let odd = odd.filter(|&(other, wanted)| found.get(other) != wanted).collect_vec();
                // A switch that agrees with its peers on next to nothing is cabled to a plan of its own.
                let is_apart = block.upper.len() > 4 && 4 * odd.len() > 3 * block.upper.len();
                odd_pairs += odd.len();
                for (other, wanted) in odd.into_iter().filter(|_| !is_apart) {
                    flaws.compare(graph, [switch, other], found.get(other), wanted);
                }
            }
        }
        // Uplinks that do not divide evenly among the spines leave each switch the same remainder.
        let is_parallel = expected.iter().any(|&cables| cables > 1);
        let is_remainder = is_parallel
            && (flaws.missing.is_empty() || flaws.stray.is_empty())
            && lower().count() > 2
            && lower().map(|s| uplinks(s).count()).all_equal();
        let is_few = 3 * odd_pairs <= pairs
            || odd_pairs < 4
            || (!is_parallel && odd_pairs <= FEW_PAIRS.min(pairs / 2));
        (is_few && !is_remainder).then_some(flaws)
    }

    /// By upper switch, the cables that each of its children should have to it.
    fn expected(&self, graph: &Graph) -> Vec<u32> {
        let mut found = SparseCounts::new(graph.len());
        let mut columns = Vec::new();
        for block in &self.blocks {
            for &switch in &block.upper {
                found.recount(graph.cabled(switch));
                columns.push((switch, block.lower.iter().map(|&s| found.get(s)).collect_vec()));
            }
        }
        let usual = mode(columns.iter().flat_map(|(_, counts)| counts).filter(|&&count| count > 0));
        let mut expected = vec![0; graph.len()];
        for (switch, counts) in &columns {
            // Ports that do not divide evenly give some spines more cables from every leaf.
            let own = mode(counts.iter().filter(|&&count| count > 0)).filter(|&own| {
                let agreeing = counts.iter().filter(|&count| count == own).count();
                4 * agreeing >= 3 * counts.len()
            });
            expected[*switch] = own.or(usual).copied().unwrap_or(1);
        }
        expected
    }
}
