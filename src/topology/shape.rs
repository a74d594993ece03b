//! Which kind of fabric this is.

use super::flaws::Flaws;
use super::graph::Graph;
use super::{Dragonfly, DragonflyPlus, Hints, Hyperx, Kns, Tree};
use crate::fabric::{Fabric, Links};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Shape {
    FatTree(Tree),
    Dragonfly(Dragonfly),
    DragonflyPlus(DragonflyPlus),
    Kns(Kns),
    Hyperx(Hyperx),
    Irregular,
}

/// Hints that do not fit are ignored here; `Hints::shape` gives the reason.
pub(crate) fn recognise(fabric: &Fabric, links: &Links, hints: &Hints) -> Shape {
    if let Ok(Some(shape)) = hints.shape(fabric, links) {
        return shape;
    }
    let graph = &Graph::new(fabric, links);
    let tree = match Tree::of(graph) {
        Ok((tree, true)) => return Shape::FatTree(tree),
        doubtful => doubtful.ok().map(|(tree, _)| tree),
    };
    match (tree_like_shape(graph), tree) {
        (Some(shape), Some(tree)) if is_plain_tree(graph, &tree, &shape) => Shape::FatTree(tree),
        (Some(shape), _) => shape,
        (None, Some(tree)) => Shape::FatTree(tree),
        (None, None) if is_ring(graph) => Shape::Irregular,
        (None, None) => direct_shape(graph),
    }
}

/// Whether a fabric is a flawless tree, and `other` only with flaws.
pub(super) fn is_plain_tree(graph: &Graph, tree: &Tree, other: &Shape) -> bool {
    other.flaws().is_some_and(|flaws| !flaws.is_empty()) && tree.is_flawless(graph)
}

/// Some small dragonflies are a HyperX too, which needs only one VL.
fn direct_shape(graph: &Graph) -> Shape {
    match (Hyperx::of(graph), Dragonfly::of(graph, &Hints::default()).ok()) {
        (Some(hyperx), Some(dragonfly)) if hyperx.missing > dragonfly.flaws.missing.len() => {
            Shape::Dragonfly(dragonfly)
        }
        (Some(hyperx), _) => Shape::Hyperx(hyperx),
        (None, dragonfly) => dragonfly.map_or(Shape::Irregular, Shape::Dragonfly),
    }
}

/// The shapes that can pass for a damaged tree.
pub(super) fn tree_like_shape(graph: &Graph) -> Option<Shape> {
    let none = &Hints::default();
    let plus = || DragonflyPlus::of(graph, none).ok().filter(|_| !is_ring(graph)).map(Shape::DragonflyPlus);
    Kns::of(graph, none).ok().filter(|kns| kns.dimensions.len() > 1).map(Shape::Kns).or_else(plus)
}

/// Rings of four and six switches are the smallest dragonflies, but nobody builds them as such.
fn is_ring(graph: &Graph) -> bool {
    (0..graph.len()).all(|switch| graph.degree(switch) <= 2)
}

impl Hints {
    /// The shape that the hints describe, if there are any.
    pub fn shape(&self, fabric: &Fabric, links: &Links) -> Result<Option<Shape>, String> {
        let graph = || Graph::new(fabric, links);
        Ok(Some(match (self.groups.is_empty(), self.coordinates.is_empty()) {
            (true, true) => return Ok(None),
            (true, false) => Shape::Kns(Kns::of(&graph(), self)?),
            (false, true) => match DragonflyPlus::of(&graph(), self) {
                Ok(plus) => Shape::DragonflyPlus(plus),
                Err(_) => Shape::Dragonfly(Dragonfly::of(&graph(), self)?),
            },
            (false, false) => return Err("a preset gives groups or coordinates, not both".into()),
        }))
    }
}

impl Shape {
    /// For the shapes whose recognition finds them; a tree's are left to `findings`.
    pub fn flaws(&self) -> Option<&Flaws> {
        match self {
            Shape::Dragonfly(Dragonfly { flaws, .. })
            | Shape::DragonflyPlus(DragonflyPlus { flaws, .. })
            | Shape::Kns(Kns { flaws, .. }) => Some(flaws),
            Shape::FatTree(_) | Shape::Hyperx(_) | Shape::Irregular => None,
        }
    }
}
