//! Recognises a HyperX: a grid in which the switches of each line are all cabled together. A hypercube
//! is one with lines of two.
//!
//! The cables of a triangle lie in one dimension, and so do the opposite cables of a square. Those two
//! rules sort all cables into dimensions. Without one dimension's cables, the fabric falls into one
//! piece for each value of that coordinate.

use itertools::Itertools;
use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashMap;

use super::graph::{Graph, renumbered};
use crate::fabric::{Fabric, Links};

/// With fewer of its cables than this, a fabric is no longer taken for a HyperX.
const LEAST_PRESENT: f64 = 0.9;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Hyperx {
    /// By dimension, then switch.
    pub coordinates: Vec<Vec<u32>>,
    pub dimensions: Vec<usize>,
    /// The pairs of switches in one line that have no cable.
    pub missing: usize,
}

impl Hyperx {
    pub fn recognise(fabric: &Fabric, links: &Links) -> Option<Hyperx> {
        Hyperx::of(&Graph::new(fabric, links))
    }

    pub(super) fn of(graph: &Graph) -> Option<Hyperx> {
        let edges = graph.edges().collect_vec();
        let dimension_of = sort_into_dimensions(graph, &edges)?;
        let count = dimension_of.iter().max()? + 1;
        // Each dimension at least doubles the switches.
        if count > graph.len().ilog2() {
            return None;
        }
        let coordinate = |dimension: u32| {
            let mut pieces = UnionFind::new(graph.len());
            let others = edges.iter().zip(&dimension_of).filter(|&(_, &own)| own != dimension);
            others.for_each(|(&(a, b), _)| _ = pieces.union(a, b));
            renumbered(pieces.into_labeling())
        };
        let coordinates = (0..count).map(coordinate).collect_vec();
        let dimensions = coordinates.iter().map(|values| values.iter().unique().count()).collect_vec();
        let place = |switch: usize| coordinates.iter().map(|values| values[switch]).collect_vec();
        let places = dimensions.iter().try_fold(1usize, |product, &size| product.checked_mul(size))?;
        let whole = places.checked_mul(dimensions.iter().map(|size| size - 1).sum())? / 2;
        let fits =
            places == graph.len() && (0..graph.len()).map(place).all_unique() && !dimensions.contains(&1);
        (fits && edges.len() as f64 >= LEAST_PRESENT * whole as f64).then(|| Hyperx {
            coordinates,
            dimensions,
            missing: whole - edges.len(),
        })
    }
}

/// By edge, numbered from 0. `None` if the first switch already lies on too few squares.
fn sort_into_dimensions(graph: &Graph, edges: &[(usize, usize)]) -> Option<Vec<u32>> {
    let numbers: FxHashMap<(usize, usize), usize> = edges.iter().copied().zip(0..).collect();
    let number = |a: usize, b: usize| numbers.get(&(a.min(b), a.max(b))).copied();
    let mut alike = UnionFind::new(edges.len());
    for corner in 0..graph.len() {
        // For each switch two hops away, the switch through which it was first reached.
        let mut through: FxHashMap<usize, usize> = FxHashMap::default();
        for middle in graph.around(corner) {
            for far in graph.around(middle).filter(|&far| far > corner) {
                let [first, second] = [number(corner, middle)?, number(middle, far)?];
                if let Some(third) = number(corner, far) {
                    alike.union(first, second);
                    alike.union(first, third);
                } else if let Some(other) = through.insert(far, middle) {
                    alike.union(first, number(other, far)?);
                    alike.union(second, number(corner, other)?);
                }
            }
        }
        // Elsewhere nearly all switches two hops away are reached in one way only.
        let paths =
            graph.around(corner).flat_map(|middle| graph.around(middle)).filter(|&far| far > corner).count();
        if corner == 0 && graph.len() > 8 && 10 * through.len() > 9 * paths {
            return None;
        }
    }
    Some(renumbered(alike.into_labeling()))
}
