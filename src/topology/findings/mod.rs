//! What is wrong with a fabric's cabling, in an operator's words.

mod align;
mod cabling;
mod collector;
mod finding;
mod impact;
mod link_errors;
mod named_plan;
mod nodes;
mod pairing;
mod plan;
mod rails;
mod rates;
mod tree;

use itertools::Itertools;

pub(crate) use finding::{Finding, FindingKind, Severity};
pub(crate) use plan::CablingPlan;
pub(crate) use rails::server_adapters;
pub(crate) use rates::stated_bandwidth;

use super::graph::Graph;
use super::{Hints, Shape, pieces, recognise};
use crate::fabric::{Counters, Fabric, Links, NamedCable, Position, short_name};
use collector::Collector;

/// What is known of a fabric besides its nodes and cables.
#[derive(Clone, Copy, Default)]
pub(crate) struct Knowledge<'a> {
    /// The ports behind which a neighbour did not answer.
    pub timeouts: &'a [Position],
    pub plan: Option<&'a CablingPlan>,
    pub named_plan: &'a [NamedCable],
    pub counters: Option<&'a Counters>,
}

/// Worst first. `timeouts` are the ports behind which a neighbour did not answer.
pub(crate) fn findings(fabric: &Fabric, links: &Links, shape: &Shape, timeouts: &[Position]) -> Vec<Finding> {
    examine(fabric, links, shape, Knowledge { timeouts, ..Knowledge::default() }).0
}

/// Like `findings`, but checks cables against a plan if its port numbers correspond to the fabric's. The
/// flag returned says whether they did.
pub(crate) fn examine(
    fabric: &Fabric,
    links: &Links,
    shape: &Shape,
    known: Knowledge,
) -> (Vec<Finding>, bool) {
    let graph = Graph::new(fabric, links);
    let mut collector = Collector::new(&graph, shape);
    nodes::lids(&mut collector);
    nodes::timeouts(&mut collector, known.timeouts);
    rates::slow_links(&mut collector);
    rails::mismatches(&mut collector);
    rails::missing(&mut collector);
    known.counters.into_iter().for_each(|counters| link_errors::report(&mut collector, counters));
    let is_planned = known.plan.is_some_and(|plan| plan.compare(&mut collector));
    let covers_outsides =
        !known.named_plan.is_empty() && named_plan::compare(&mut collector, known.named_plan);
    let pieces = pieces(fabric, links);
    nodes::disconnected(&mut collector, &pieces);
    // No shape fits a fabric of several planes or pieces, but each plane, or the main piece, may have one.
    let parts: Vec<Fabric> = match fabric.observed.planes {
        0 if pieces.is_whole() => Vec::new(),
        0 => pieces.main(fabric).into_iter().collect(),
        _ => super::planes(fabric).unwrap_or_default(),
    };
    let mut found: Vec<Finding> =
        if pieces.is_whole() && parts.is_empty() { structure(&graph, shape, is_planned) } else { Vec::new() };
    for part in parts.iter().filter_map(|part| super::pieces(part, &Links::new(part)).main(part).ok()) {
        let links = Links::new(&part);
        let mut inner =
            structure(&Graph::new(&part, &links), &recognise(&part, &links, &Hints::default()), is_planned);
        for at in inner.iter_mut().flat_map(|finding| &mut finding.positions) {
            at.switch = fabric.same_switch(&part, at.switch).unwrap_or(at.switch);
        }
        found.append(&mut inner);
    }
    let device = |at: &Position| short_name(&fabric[at.switch].name).split_whitespace().next();
    let is_inside =
        |finding: &Finding| finding.positions.len() > 1 && finding.positions.iter().map(device).all_equal();
    found.retain(|finding| {
        !covers_outsides || finding.kind == FindingKind::SinglePointOfFailure || is_inside(finding)
    });
    found.extend(impact::rated(collector));
    found.sort_by(Finding::rank);
    // A cable can be slower than both its peers and the plan.
    let mut seen = rustc_hash::FxHashSet::default();
    found.retain(|finding| seen.insert(finding.id.clone()));
    (found, is_planned || !known.named_plan.is_empty())
}

fn structure(graph: &Graph, shape: &Shape, is_planned: bool) -> Vec<Finding> {
    let mut collector = Collector::new(graph, shape);
    nodes::single_points(&mut collector);
    if !is_planned {
        cabling::against_shape(&mut collector);
    }
    impact::rated(collector)
}
