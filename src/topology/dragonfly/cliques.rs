//! Sets of switches that are nearly all cabled together: the candidates for groups.

use std::cmp::Reverse;

use itertools::Itertools;

use crate::topology::graph::{Graph, SparseCounts, near_top};

/// How many switches are looked at to guess the size of a group.
const SAMPLE: usize = 24;

/// The commonest sizes of cliques, the likeliest group size first.
pub(super) fn sizes(graph: &Graph) -> Vec<usize> {
    let mut finder = Finder::new(graph);
    let mut sizes = Vec::new();
    // A prime stride, so that the sample is not the same switch of each group.
    for switch in (0..SAMPLE.min(graph.len())).map(|step| step * 7919 % graph.len()) {
        sizes.extend(finder.around(switch, &[], usize::MAX).iter().map(Vec::len).unique());
    }
    let counted = sizes.into_iter().sorted_unstable().dedup_with_count();
    counted.sorted_by_key(|&entry| Reverse(entry)).map(|(_, size)| size).take(4).collect()
}

/// Cliques of three to `size` switches that together hold every cable that lies on a triangle.
/// For a `size` of two, every cabled pair.
pub(super) fn candidates(graph: &Graph, size: usize) -> Vec<Vec<usize>> {
    if size < 3 {
        return graph.edges().filter(|_| size == 2).map(|(a, b)| vec![a, b]).collect();
    }
    let mut finder = Finder::new(graph);
    let mut cliques: Vec<Vec<usize>> = Vec::new();
    let mut holding: Vec<Vec<usize>> = vec![Vec::new(); graph.len()];
    for switch in 0..graph.len() {
        let known = holding[switch].iter().flat_map(|&clique| cliques[clique].iter().copied()).collect_vec();
        for clique in finder.around(switch, &known, size) {
            clique.iter().for_each(|&member| holding[member].push(cliques.len()));
            cliques.push(clique);
        }
    }
    if size == 3 {
        cliques.extend(broken_triangles(graph));
    }
    cliques
}

/// Paths of three switches whose ends each have a port to spare.
fn broken_triangles(graph: &Graph) -> Vec<Vec<usize>> {
    let whole = near_top((0..graph.len()).map(|switch| graph.degree(switch)), 4);
    let mut paths = Vec::new();
    for middle in 0..graph.len() {
        let ends = graph.around(middle).filter(|&end| graph.degree(end) < whole).take(8).collect_vec();
        for (index, &a) in ends.iter().enumerate() {
            let apart = ends[index + 1..].iter().filter(|&&b| !graph.around(a).contains(&b));
            paths.extend(apart.map(|&b| vec![a, middle, b]));
        }
    }
    paths
}

struct Finder<'a> {
    graph: &'a Graph<'a>,
    near: SparseCounts,
    done: SparseCounts,
    /// By switch, how many members of the growing clique it is cabled to.
    inward: SparseCounts,
}

impl<'a> Finder<'a> {
    fn new(graph: &'a Graph) -> Finder<'a> {
        let tally = || SparseCounts::new(graph.len());
        Finder { graph, near: tally(), done: tally(), inward: tally() }
    }

    /// Cliques for the cables of `switch`, but not for those to the `known` neighbours.
    fn around(&mut self, switch: usize, known: &[usize], limit: usize) -> Vec<Vec<usize>> {
        let graph = self.graph;
        self.near.recount(graph.around(switch));
        self.done.recount(known.iter().copied());
        let mut cliques = Vec::new();
        for other in graph.around(switch) {
            if self.done.get(other) == 0 && graph.around(other).any(|s| self.near.get(s) > 0) {
                let clique = self.grow(vec![switch, other], limit);
                clique.iter().for_each(|&member| _ = self.done.add(member));
                cliques.push(clique);
            }
        }
        cliques
    }

    /// Adds the best connected switch while one is cabled to most members.
    fn grow(&mut self, mut clique: Vec<usize>, limit: usize) -> Vec<usize> {
        let graph = self.graph;
        self.inward.recount(clique.iter().flat_map(|&member| graph.around(member)));
        while clique.len() < limit {
            let fit = self
                .inward
                .iter()
                .filter(|&(s, links)| 2 * links as usize > clique.len() && !clique.contains(&s));
            // While the clique is small, shared neighbours break ties. Later the cables into the clique are
            // enough.
            let shared_neighbours = |s: usize| match clique.len() {
                0..=3 => graph.around(s).filter(|&other| self.inward.get(other) > 1).count(),
                _ => 0,
            };
            let Some((next, _)) = fit.max_by_key(|&(s, links)| (links, shared_neighbours(s), Reverse(s)))
            else {
                break;
            };
            graph.around(next).for_each(|other| _ = self.inward.add(other));
            clique.push(next);
        }
        clique
    }
}
