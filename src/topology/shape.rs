//! Which kind of fabric this is.

use super::flaws::Flaws;
use super::graph::Graph;
use super::{Dragonfly, DragonflyPlus, Hints, Kns, Tree};
use crate::fabric::{Fabric, Links};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Shape {
    FatTree(Tree),
    Dragonfly(Dragonfly),
    DragonflyPlus(DragonflyPlus),
    Kns(Kns),
    Irregular,
}

/// Hints that do not fit are ignored here; `Hints::shape` gives the reason.
pub(crate) fn recognise(fabric: &Fabric, links: &Links, hints: &Hints) -> Shape {
    if let Ok(Some(shape)) = hints.shape(fabric, links) {
        return shape;
    }
    let (graph, none) = (&Graph::new(fabric, links), &Hints::default());
    let tree = match Tree::of(graph) {
        Ok((tree, true)) => return Shape::FatTree(tree),
        doubtful => doubtful.ok().map(|(tree, _)| tree),
    };
    let dragonfly = || Dragonfly::of(graph, none).ok().filter(|_| !is_ring(graph)).map(Shape::Dragonfly);
    tree_like_shape(graph).or(tree.map(Shape::FatTree)).or_else(dragonfly).unwrap_or(Shape::Irregular)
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
            Shape::FatTree(_) | Shape::Irregular => None,
        }
    }
}
