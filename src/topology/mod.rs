//! Generators, recognisers and cabling checks.

mod graph;
mod tree;

pub(crate) use tree::Tree;
