//! Generators, recognisers and cabling checks.

mod generate;
mod graph;
mod tree;

pub(crate) use generate::generate;
pub(crate) use generate::spec::{self, Spec};
pub(crate) use tree::Tree;
