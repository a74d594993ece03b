//! Picks the groups among the cliques.
//!
//! Most cliques overlap no other and are taken at once. Global cables can form cliques too, and a group of
//! two looks like any cable. A bounded search decides those cases, by the rule that no two groups have more
//! than an even share of the global cables between them.

use std::cmp::Reverse;

use itertools::Itertools;

use super::cliques;
use crate::topology::graph::{Graph, SparseCounts, renumbered};

/// For each attempt of the search: the cost to get below, and the steps that it may take.
const ATTEMPTS: [(usize, usize); 4] = [(1, 4000), (3, 1000), (7, 500), (usize::MAX, 200)];
/// What a switch outside every chosen clique costs, in surplus cables.
const LEFT_OUT: usize = 1;
const MAX_SUSPECTS: usize = 100;

/// By switch, its group, for groups of `size`. `None` if cliques cover too little.
pub(super) fn groups(graph: &Graph, size: usize) -> Option<Vec<u32>> {
    if size == 1 {
        return Some((0..graph.len() as u32).collect());
    }
    let cliques = cliques::candidates(graph, size);
    let large = cliques.iter().filter(|clique| 4 * clique.len() >= 3 * size).flatten();
    if 2 * SparseCounts::new(graph.len()).recount(large.copied()).iter().count() < graph.len() {
        return None;
    }
    let mut partition = Partition::new(graph, size);
    let chosen = Search::new(&mut partition, &cliques).run();
    for (group, &clique) in chosen.iter().enumerate() {
        partition.place_all(&cliques[clique], Some(group));
    }
    partition.place_the_rest(chosen.len());
    partition.improve_by_swaps();
    Some(renumbered(partition.group.into_iter().flatten()))
}

/// An assignment of switches to groups, with a running count of the cables that contradict it.
struct Partition<'a> {
    graph: &'a Graph<'a>,
    size: usize,
    count: usize,
    group: Vec<Option<usize>>,
    filled: Vec<usize>,
    /// By pair of groups, the cables between them.
    cables: Vec<u16>,
    /// The global cables between two groups when they are spread evenly.
    share: u16,
    surplus: usize,
    local: usize,
}

impl<'a> Partition<'a> {
    fn new(graph: &'a Graph, size: usize) -> Partition<'a> {
        let count = graph.len().div_ceil(size);
        let global = graph.links.len().saturating_sub(graph.len() * (size - 1));
        let share = (global as f64 / (count * (count - 1)) as f64 - 0.1).ceil().max(1.0) as u16;
        let (group, filled, cables) = (vec![None; graph.len()], vec![0; count], vec![0; count * count]);
        Partition { graph, size, count, group, filled, cables, share, surplus: 0, local: 0 }
    }

    fn place(&mut self, switch: usize, group: Option<usize>) {
        let old = std::mem::replace(&mut self.group[switch], group);
        for (own, joins) in [(old, false), (group, true)] {
            let Some(own) = own else { continue };
            let step = |count: usize| if joins { count + 1 } else { count - 1 };
            self.filled[own] = step(self.filled[own]);
            for other in self.graph.cabled(switch).filter_map(|s| self.group[s]) {
                if other == own {
                    self.local = step(self.local);
                    continue;
                }
                let cables = &mut self.cables[own.min(other) * self.count + own.max(other)];
                let before = std::mem::replace(cables, step(usize::from(*cables)) as u16);
                if before.max(*cables) > self.share {
                    self.surplus = step(self.surplus);
                }
            }
        }
    }

    fn place_all(&mut self, switches: &[usize], group: Option<usize>) {
        switches.iter().for_each(|&switch| self.place(switch, group));
    }

    fn cost(&self) -> isize {
        self.surplus as isize - self.local as isize
    }

    /// Puts each switch that is in no clique where it has most neighbours, or else in a new group.
    fn place_the_rest(&mut self, mut opened: usize) {
        let mut rest = (0..self.graph.len()).filter(|&s| self.group[s].is_none()).collect_vec();
        let mut votes = SparseCounts::new(self.count);
        while !rest.is_empty() {
            let before = rest.len();
            for least in [2, 1] {
                rest.retain(|&switch| {
                    let near = self.graph.around(switch).filter_map(|s| self.group[s]);
                    let best =
                        votes.recount(near.filter(|&group| self.filled[group] < self.size)).commonest();
                    let best = best.filter(|&(_, votes)| votes >= least).map(|(group, _)| group);
                    self.place(switch, best);
                    best.is_none()
                });
            }
            if rest.len() == before
                && let Some(switch) = rest.pop()
            {
                let emptiest = (0..self.count).min_by_key(|&group| self.filled[group]);
                self.place(switch, if opened < self.count { Some(opened) } else { emptiest });
                opened += 1;
            }
        }
    }

    /// Local search: exchanges switches that have few cables into their groups, as long as that lowers the
    /// cost.
    fn improve_by_swaps(&mut self) {
        for _ in 0..8 {
            let ties =
                |s: usize| self.graph.around(s).filter(|&other| self.group[other] == self.group[s]).count();
            let loose = (0..self.graph.len())
                .map(|s| (ties(s), s))
                .filter(|&(ties, _)| ties + 1 < self.size && ties < 3);
            let suspects = loose.sorted_unstable().take(MAX_SUSPECTS).map(|(_, s)| s).collect_vec();
            let start = self.cost();
            for (index, &a) in suspects.iter().enumerate() {
                for &b in &suspects[index + 1..] {
                    self.try_moves(&[(a, self.group[b]), (b, self.group[a])]);
                }
                for group in 0..self.count {
                    if self.filled[group] < self.size {
                        self.try_moves(&[(a, Some(group))]);
                    }
                }
            }
            if self.cost() == start {
                return;
            }
        }
    }

    fn try_moves(&mut self, moves: &[(usize, Option<usize>)]) {
        let before = self.cost();
        let back = moves.iter().map(|&(switch, _)| (switch, self.group[switch])).collect_vec();
        moves.iter().for_each(|&(switch, group)| self.place(switch, group));
        if self.cost() >= before {
            back.into_iter().for_each(|(switch, group)| self.place(switch, group));
        }
    }
}

/// Branch and bound over the cliques that overlap. It leaves the partition as it found it.
struct Search<'a, 'b> {
    partition: &'a mut Partition<'b>,
    cliques: &'a [Vec<usize>],
    /// By switch, the cliques that hold it, the largest first.
    holding: Vec<Vec<usize>>,
    /// By clique, its pairs without a cable.
    gaps: Vec<usize>,
    chosen: Vec<usize>,
    lacking: usize,
    best: Option<Vec<usize>>,
    bound: usize,
    steps: usize,
}

impl<'a, 'b> Search<'a, 'b> {
    fn new(partition: &'a mut Partition<'b>, cliques: &'a [Vec<usize>]) -> Search<'a, 'b> {
        let mut holding = vec![Vec::new(); partition.graph.len()];
        for (index, clique) in cliques.iter().enumerate().sorted_by_key(|(_, clique)| Reverse(clique.len())) {
            clique.iter().for_each(|&switch| holding[switch].push(index));
        }
        let mut members = SparseCounts::new(holding.len());
        let gaps = cliques.iter().map(|clique| {
            members.recount(clique.iter().copied());
            let inside =
                clique.iter().flat_map(|&s| partition.graph.around(s)).filter(|&s| members.get(s) > 0);
            (clique.len() * (clique.len() - 1) - inside.count()) / 2
        });
        let gaps = gaps.collect();
        Search {
            partition,
            cliques,
            holding,
            gaps,
            chosen: Vec::new(),
            lacking: 0,
            best: None,
            bound: 0,
            steps: 0,
        }
    }

    fn run(mut self) -> Vec<usize> {
        let size = self.partition.size;
        for (index, clique) in self.cliques.iter().enumerate() {
            let has_rival = |&switch: &usize| {
                self.holding[switch]
                    .iter()
                    .any(|&other| other != index && 2 * self.cliques[other].len() > size)
            };
            let is_free = clique.iter().all(|&switch| self.partition.group[switch].is_none());
            if 2 * clique.len() > size && is_free && !clique.iter().any(has_rival) && !self.is_full() {
                self.choose(index);
            }
        }
        let open = (0..self.holding.len()).filter(|&s| self.partition.group[s].is_none()).collect_vec();
        for (bound, steps) in ATTEMPTS {
            if self.best.is_none() {
                // A step takes time in proportion to the unassigned switches, so a larger search gets fewer
                // steps.
                self.steps = steps * 64 / open.len().max(64);
                self.bound = bound.saturating_add(self.cost());
                self.descend(&open, 0);
            }
        }
        let best = self.best.take().unwrap_or_else(|| self.chosen.clone());
        while !self.chosen.is_empty() {
            self.undo();
        }
        best
    }

    /// The cables that would be surplus or missing if the chosen cliques were the groups.
    fn cost(&self) -> usize {
        self.partition.surplus + self.lacking
    }

    fn is_full(&self) -> bool {
        self.chosen.len() == self.partition.count
    }

    fn choose(&mut self, clique: usize) {
        self.partition.place_all(&self.cliques[clique], Some(self.chosen.len()));
        self.chosen.push(clique);
        self.lacking += self.gaps[clique];
    }

    fn undo(&mut self) {
        if let Some(clique) = self.chosen.pop() {
            self.partition.place_all(&self.cliques[clique], None);
            self.lacking -= self.gaps[clique];
        }
    }

    fn options(&self, switch: usize) -> impl Iterator<Item = usize> {
        let is_free =
            |&clique: &usize| self.cliques[clique].iter().all(|&s| self.partition.group[s].is_none());
        self.holding[switch].iter().copied().filter(is_free)
    }

    /// Each call below the first has one more group, so the depth is at most their number.
    fn descend(&mut self, open: &[usize], left_out: usize) {
        let open = open.iter().copied().filter(|&s| self.partition.group[s].is_none());
        let counted = open.map(|s| (if self.is_full() { 0 } else { self.options(s).count() }, s));
        let (stuck, open): (Vec<_>, Vec<_>) =
            counted.sorted_unstable().partition(|&(options, _)| options == 0);
        let left_out = left_out + stuck.len();
        let cost = self.cost() + LEFT_OUT * left_out;
        if cost >= self.bound {
            return;
        }
        let open = open.into_iter().map(|(_, switch)| switch).collect_vec();
        let Some(&switch) = open.first() else {
            (self.best, self.bound) = (Some(self.chosen.clone()), cost);
            return;
        };
        let options = self.options(switch).collect_vec();
        let priced = options.into_iter().map(|clique| {
            self.choose(clique);
            let cost = self.cost();
            self.undo();
            (Reverse(self.cliques[clique].len()), cost, clique)
        });
        for (attempt, (_, cost, clique)) in priced.sorted_unstable().enumerate() {
            if cost + LEFT_OUT * left_out < self.bound && (attempt == 0 || self.steps > 0) {
                self.steps = self.steps.saturating_sub(1);
                self.choose(clique);
                self.descend(&open, left_out);
                self.undo();
            }
        }
    }
}
