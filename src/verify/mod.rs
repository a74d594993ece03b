//! Judges tables from the fabric and the tables alone, so ours and anyone else's fare alike.
//!
//! A routing cannot deadlock if its channel dependency graph (CDG) has no cycle (Dally and Seitz). A
//! channel is a link and a VL. The graph is built one destination at a time, following packets
//! from their sources, so that only dependencies that some packet really makes are in it.
//!
//! | Part | Modules |
//! |---|---|
//! | The pass over all LIDs | `sweep`, `route_tree`, `senders`, `sl_classes` |
//! | Its fast path for trees | `column_batch`, `invariant_leaves` |
//! | Proofs | `cdg`, `delivery`, `choices`, `adaptive`, `hop_choices`, `multicast`, `transition`, `stages`, `witness` |
//! | Measurements | `bisection`, `separation`, `sharing`, `congestion` |

mod adaptive;
mod bisection;
mod cdg;
mod choices;
mod column_batch;
mod congestion;
mod delivery;
mod hop_choices;
mod invariant_leaves;
mod multicast;
mod route_tree;
mod senders;
mod separation;
mod sharing;
mod sl_classes;
mod stages;
mod sweep;
#[cfg(test)]
mod tests;
mod transition;
mod verdict;
mod witness;

pub(crate) use adaptive::add_adaptive;
pub(crate) use cdg::{Cdg, Channel};
pub(crate) use congestion::{Root, has_waits, roots};
pub(crate) use hop_choices::{prove_choices, vls_of_choices};
pub(crate) use multicast::multicast_loops_by_sl;
pub(crate) use separation::{Separation, separation};
pub(crate) use sharing::{SharedLink, Sharing};
pub(crate) use stages::{Stages, stages};
pub(crate) use sweep::loads_between;
pub(crate) use transition::{Transition, transition};
pub(crate) use verdict::{Analysis, Cause, CreditLoop, Loss};
pub use verdict::{Load, LoopChannel, Verdict};

use crate::fabric::{Fabric, Lid, Link, Links, Node, Port};
use crate::floor::Floors;
use crate::progress::{Progress, SILENT};
use crate::routing::{PortSets, Routing};
use delivery::Lost;
use route_tree::Exits;
use senders::Senders;
use sl_classes::{SlChoice, SlClasses};
use sweep::Graphs;

/// What every pass over the tables needs.
struct Context<'a> {
    fabric: &'a Fabric,
    routing: &'a Routing,
    links: Links,
    exits: Exits,
    senders: Senders,
    no_routes: Vec<u8>,
}

impl<'a> Context<'a> {
    fn new(fabric: &'a Fabric, routing: &'a Routing) -> Context<'a> {
        let links = Links::new(fabric);
        let (exits, senders) = (Exits::new(fabric, &links), Senders::new(fabric, routing));
        let no_routes = vec![Port::NO_ROUTE.0; fabric.switch_count()];
        Context { fabric, routing, links, exits, senders, no_routes }
    }

    fn column(&self, lid: Lid) -> &[u8] {
        if lid <= self.routing.lft.top() { self.routing.lft.column(lid) } else { &self.no_routes }
    }

    /// All nodes, those of one switch together, because their routes are alike.
    fn destinations(&self) -> Vec<Node> {
        self.fabric.switch_ids().flat_map(|switch| self.fabric.nodes_of(switch)).collect()
    }

    fn is_host(&self, node: Node) -> bool {
        matches!(node, Node::Endpoint(endpoint) if self.fabric[endpoint].is_host())
    }

    /// `graphs` holds the dependencies when each pair may pick any of `sl_classes`. What is safe on
    /// every SL is safe on the path SLs, so those are followed only if it has a cycle.
    fn verdict(
        &self,
        sl_classes: &SlClasses,
        graphs: &Graphs,
        lost: &Lost,
        port_sets: Option<&PortSets>,
        progress: Progress,
    ) -> Verdict {
        let (mut cycle, mut switch_lids_cycle) = self.loops(graphs, sl_classes);
        let any_sl = cycle.is_none();
        if switch_lids_cycle.is_some() && !sl_classes.is_trivial() {
            let path_sls = SlClasses::new(self, SlChoice::Path);
            (cycle, switch_lids_cycle) = self.loops(&sweep::run(self, &path_sls, progress).0, &path_sls);
        }
        let multicast_cycle = (!self.routing.multicast.is_empty()).then(|| multicast::credit_loop(self));
        let adaptive_cycle = port_sets.map(|sets| choices::adaptive_loop(self, sets, any_sl));
        Verdict {
            deadlock_free: cycle.is_none(),
            any_sl,
            undelivered_pairs: lost.pairs,
            undelivered_management_pairs: lost.management_pairs,
            cycle,
            switch_lids_deadlock_free: switch_lids_cycle.is_none(),
            switch_lids_cycle,
            multicast_deadlock_free: multicast_cycle.as_ref().map(Option::is_none),
            multicast_cycle: multicast_cycle.flatten(),
            adaptive_deadlock_free: adaptive_cycle.as_ref().map(Option::is_none),
            adaptive_cycle: adaptive_cycle.flatten(),
        }
    }

    /// The credit loop among adapters, and the one with the switches' own traffic added.
    fn loops(&self, graphs: &Graphs, sl_classes: &SlClasses) -> (Option<CreditLoop>, Option<CreditLoop>) {
        let Some(with_switches) = graphs.management.union(&graphs.adapters).cycle(&self.links) else {
            return (None, None);
        };
        match graphs.adapters.cycle(&self.links) {
            Some(cycle) => {
                let named = witness::name(self, sl_classes, &cycle, false);
                (Some(named.clone()), Some(named))
            }
            None => (None, Some(witness::name(self, sl_classes, &with_switches, true))),
        }
    }
}

/// Checks delivery and deadlock freedom, over `port_sets` too if given. It measures nothing.
pub(crate) fn prove(fabric: &Fabric, routing: &Routing, port_sets: Option<&PortSets>) -> Verdict {
    let context = Context::new(fabric, routing);
    let any_sl = SlClasses::new(&context, SlChoice::Any);
    let (graphs, totals) = sweep::run(&context, &any_sl, SILENT);
    context.verdict(&any_sl, &graphs, &totals.lost, port_sets, SILENT)
}

/// Proves the tables as `prove` does, and measures their load and bisection too.
pub(crate) fn analyse(
    fabric: &Fabric,
    routing: &Routing,
    port_sets: Option<&PortSets>,
    progress: Progress,
) -> Analysis {
    let context = Context::new(fabric, routing);
    let any_sl = SlClasses::new(&context, SlChoice::Any);
    let (graphs, totals) = sweep::run(&context, &any_sl, progress);
    let (verdict, bisection) = rayon::join(
        || context.verdict(&any_sl, &graphs, &totals.lost, port_sets, progress),
        || bisection::effective(&context, totals.max_hops),
    );
    let link_loads: Vec<u64> = totals.loads.iter().map(|&load| u64::from(load)).collect();
    let max_load = link_loads.iter().copied().max().unwrap_or(0);
    let usual = fabric.assumed_rate();
    let weighted = |(link, &load): (&Link, &u64)| {
        load as f64 * usual.gbps().0
            / fabric.cable(link.near()).and_then(|cable| cable.rate).unwrap_or(usual).gbps().0
    };
    let load = Load {
        max_load,
        floor: Floors::new(fabric, &context.links).quick(if verdict.undelivered_pairs == 0 {
            max_load
        } else {
            u64::MAX
        }),
        weighted_max_load: rounded(
            context.links.all().iter().zip(&link_loads).map(weighted).fold(0.0, f64::max),
        ),
        bisection: rounded(bisection),
        mean_hops: rounded(link_loads.iter().sum::<u64>() as f64 / totals.delivered.max(1) as f64),
        max_hops: totals.max_hops,
    };
    Analysis {
        verdict,
        load,
        losses: totals.lost.into_losses(),
        link_loads,
        vls: sl_classes::vls_in_use(&context),
    }
}

/// The channel dependencies of traffic between adapters on its path SLs.
pub(crate) fn dependencies(fabric: &Fabric, routing: &Routing) -> Cdg {
    let context = Context::new(fabric, routing);
    sweep::run(&context, &SlClasses::new(&context, SlChoice::Path), SILENT).0.adapters
}

fn rounded(figure: f64) -> f64 {
    (figure * 1e4).round() / 1e4
}
