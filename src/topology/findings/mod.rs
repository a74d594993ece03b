//! What is wrong with a fabric's cabling, in an operator's words.

mod align;
mod cabling;
mod collector;
mod finding;
mod nodes;
mod pairing;
mod plan;
mod rails;
mod rates;

use std::cmp::Reverse;

pub(crate) use finding::{Finding, FindingKind, Severity};
pub(crate) use plan::CablingPlan;
pub(crate) use rails::server_adapters;
pub(crate) use rates::stated_bandwidth;

use super::graph::Graph;
use super::{Hints, Shape, pieces, recognise};
use crate::fabric::{Fabric, Links, Node, Position};
use collector::Collector;

/// Worst first. `timeouts` are the ports behind which a neighbour did not answer.
pub(crate) fn findings(fabric: &Fabric, links: &Links, shape: &Shape, timeouts: &[Position]) -> Vec<Finding> {
    examine(fabric, links, shape, timeouts, None).0
}

/// Like `findings`, but checks cables against the plan if its port numbers correspond to the fabric's. The
/// flag returned says whether they did.
pub(crate) fn examine(
    fabric: &Fabric,
    links: &Links,
    shape: &Shape,
    timeouts: &[Position],
    plan: Option<&CablingPlan>,
) -> (Vec<Finding>, bool) {
    let graph = Graph::new(fabric, links);
    let mut collector = Collector::new(&graph, shape);
    nodes::lids(&mut collector);
    nodes::timeouts(&mut collector, timeouts);
    rates::slow_links(&mut collector);
    rails::mismatches(&mut collector);
    let is_planned = plan.is_some_and(|plan| plan.compare(&mut collector));
    let pieces = pieces(fabric, links);
    nodes::disconnected(&mut collector, &pieces);
    if pieces.is_whole() {
        structure(&mut collector, is_planned);
    } else if let Ok(main) = pieces.main(fabric) {
        // No shape fits the whole, but its main piece may still have one.
        let links = Links::new(&main);
        let (graph, shape) = (Graph::new(&main, &links), recognise(&main, &links, &Hints::default()));
        let mut inner = Collector::new(&graph, &shape);
        structure(&mut inner, is_planned);
        for at in inner.found.iter_mut().flat_map(|finding| &mut finding.positions) {
            if let Some(Node::Switch(switch)) = fabric.by_port_guid(main[at.switch].port_guid) {
                at.switch = switch;
            }
        }
        collector.found.append(&mut inner.found);
    }
    let mut found = collector.found;
    found.sort_by(|a, b| (Reverse(a.severity), a.kind, &a.id).cmp(&(Reverse(b.severity), b.kind, &b.id)));
    // A cable can be slower than both its peers and the plan.
    let mut seen = rustc_hash::FxHashSet::default();
    found.retain(|finding| seen.insert(finding.id.clone()));
    (found, is_planned)
}

fn structure(collector: &mut Collector, is_planned: bool) {
    nodes::single_points(collector);
    if !is_planned {
        cabling::against_shape(collector);
    }
}
