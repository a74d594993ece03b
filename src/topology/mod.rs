//! Generators, recognisers and cabling checks.

mod cuts;
mod dragonfly;
mod findings;
mod flaws;
mod generate;
mod graph;
mod hints;
mod hyperx;
mod impact;
mod kns;
mod matching;
mod outage;
mod parts;
mod planes;
mod shape;
mod shape_view;
mod stage;
#[cfg(test)]
mod tests;
mod tree;
mod unanswered;

pub(crate) use dragonfly::{Dragonfly, DragonflyPlus};
pub(crate) use findings::{
    CablingPlan, Finding, FindingKind, Knowledge, Severity, examine, findings, server_adapters,
    stated_bandwidth,
};
pub(crate) use flaws::Flaws;
pub(crate) use generate::generate;
#[cfg(any(test, feature = "cli"))]
pub(crate) use generate::spec;
pub(crate) use generate::spec::Spec;
pub(crate) use hints::Hints;
pub(crate) use hyperx::Hyperx;
pub(crate) use impact::{Impacts, Part, single_failures};
pub(crate) use kns::{Kns, Place};
pub(crate) use matching::Matching;
pub(crate) use outage::{Pieces, pieces, without};
pub(crate) use parts::{fail, named_parts, without_parts};
pub(crate) use planes::planes;
pub(crate) use shape::{Shape, recognise};
pub(crate) use shape_view::{ShapeView, counted};
pub(crate) use tree::Tree;
pub(crate) use unanswered::restore_unanswered;
