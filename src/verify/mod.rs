//! Judges tables from the fabric and the tables alone, so ours and anyone else's fare alike.
//!
//! A routing cannot deadlock if its channel dependency graph has no cycle (Dally and Seitz). A
//! channel is a link and a VL. The graph is built one destination at a time, following packets
//! from their sources, so that only dependencies that some packet really makes are in it.

mod abreast;
mod bisection;
mod choices;
mod delivery;
mod dependencies;
mod feeders;
mod multicast;
mod planes;
mod route_tree;
mod senders;
mod separation;
mod survey;
#[cfg(test)]
mod tests;
mod transition;
mod verdict;
mod witness;

pub(crate) use dependencies::{Channel, Dependencies};
pub(crate) use separation::{Separation, separation};
pub(crate) use survey::loads_between;
pub(crate) use transition::{Transition, transition};
pub(crate) use verdict::{Analysis, Cause, CreditLoop, Hop, Loss};
pub use verdict::{Load, Verdict};

use crate::fabric::{Fabric, Lid, Links, Node, Port};
use crate::progress::{Progress, SILENT};
use crate::routing::{PortSets, Routing};
use planes::{Planes, SlChoice};
use route_tree::Exits;
use senders::Senders;
use survey::Graphs;

/// What every pass over the tables needs.
struct Subject<'a> {
    fabric: &'a Fabric,
    routing: &'a Routing,
    links: Links,
    exits: Exits,
    senders: Senders,
    no_routes: Vec<u8>,
}

impl<'a> Subject<'a> {
    fn new(fabric: &'a Fabric, routing: &'a Routing) -> Subject<'a> {
        let links = Links::new(fabric);
        let (exits, senders) = (Exits::new(fabric, &links), Senders::new(fabric, routing));
        let no_routes = vec![Port::NO_ROUTE.0; fabric.switch_count()];
        Subject { fabric, routing, links, exits, senders, no_routes }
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

    /// The credit loop among adapters, and the one with the switches' own traffic added.
    fn loops(&self, graphs: &Graphs, planes: &Planes) -> (Option<CreditLoop>, Option<CreditLoop>) {
        let Some(with_switches) = graphs.management.union(&graphs.adapters).cycle(&self.links) else {
            return (None, None);
        };
        match graphs.adapters.cycle(&self.links) {
            Some(cycle) => {
                let named = witness::name(self, planes, &cycle, false);
                (Some(named.clone()), Some(named))
            }
            None => (None, Some(witness::name(self, planes, &with_switches, true))),
        }
    }
}

/// Checks delivery and deadlock freedom, over `port_sets` too if given, and measures the load.
pub(crate) fn analyse(
    fabric: &Fabric,
    routing: &Routing,
    port_sets: Option<&PortSets>,
    progress: Progress,
) -> Analysis {
    let subject = Subject::new(fabric, routing);
    // What is safe on every SL is safe on the path SLs, and is cheaper to show.
    let mut planes = Planes::new(&subject, SlChoice::Any);
    let (graphs, tally) = survey::run(&subject, &planes, progress);
    let ((mut cycle, mut switch_lids_cycle), bisection) =
        rayon::join(|| subject.loops(&graphs, &planes), || bisection::effective(&subject, tally.max_hops));
    let any_sl = cycle.is_none();
    if switch_lids_cycle.is_some() && !planes.is_trivial() {
        planes = Planes::new(&subject, SlChoice::Path);
        (cycle, switch_lids_cycle) = subject.loops(&survey::run(&subject, &planes, progress).0, &planes);
    }
    let multicast_cycle = (!routing.multicast.is_empty()).then(|| multicast::credit_loop(&subject));
    let adaptive_cycle = port_sets.map(|sets| choices::adaptive_loop(&subject, sets, any_sl));
    let verdict = Verdict {
        deadlock_free: cycle.is_none(),
        any_sl,
        undelivered_pairs: tally.lost.pairs,
        undelivered_management_pairs: tally.lost.management_pairs,
        cycle,
        switch_lids_deadlock_free: switch_lids_cycle.is_none(),
        switch_lids_cycle,
        multicast_deadlock_free: multicast_cycle.as_ref().map(Option::is_none),
        multicast_cycle: multicast_cycle.flatten(),
        adaptive_deadlock_free: adaptive_cycle.as_ref().map(Option::is_none),
        adaptive_cycle: adaptive_cycle.flatten(),
    };
    let link_loads: Vec<u64> = tally.loads.iter().map(|&load| u64::from(load)).collect();
    let load = Load {
        max_load: link_loads.iter().copied().max().unwrap_or(0),
        bisection: rounded(bisection),
        mean_hops: rounded(link_loads.iter().sum::<u64>() as f64 / tally.delivered.max(1) as f64),
        max_hops: tally.max_hops,
    };
    Analysis {
        verdict,
        load,
        losses: tally.lost.into_losses(),
        link_loads,
        vls: planes::vls_in_use(&subject),
    }
}

/// The channel dependencies of traffic between adapters on its path SLs.
pub(crate) fn dependencies(fabric: &Fabric, routing: &Routing) -> Dependencies {
    let subject = Subject::new(fabric, routing);
    survey::run(&subject, &Planes::new(&subject, SlChoice::Path), SILENT).0.adapters
}

fn rounded(figure: f64) -> f64 {
    (figure * 1e4).round() / 1e4
}
