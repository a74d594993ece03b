//! Fills the holes in tables without closing a credit loop.
//!
//! The routes that work give a channel dependency graph (CDG). Each switch without a route then
//! takes the cheapest path whose turns leave that graph acyclic. If there is none, it may redirect
//! a switch on the way, and at last evict turns, whose users are routed again. The result is
//! deadlock-free because every turn in use is in the graph. The cost is one pass over the tables
//! and a short search per hole.

mod connect;
mod evict;
mod rebalance;
mod search;
mod traffic;

use std::collections::VecDeque;

use itertools::Itertools;
use rayon::prelude::*;

use super::cdg::{Cdg, LinkPair, Turn, TurnState};
use super::link_loads::LinkLoads;
use super::paths::Exit;
use super::route_tree::RouteTree;
use super::tuning::detour::{Effort, JOINING_FROM, USUAL_EFFORT};
use super::{Problem, Scope};
use crate::fabric::{Fabric, LinkId, Links, Node, PerSwitch, Port, SwitchId};
use crate::routing::{Lft, Routing};
use search::Search;
use traffic::Destination;
pub(super) use traffic::{ProtectedTraffic, set_bits};

#[derive(Clone, Copy)]
pub(super) struct DetourRules<'a> {
    /// The traffic that must stay free of credit loops.
    pub scope: Scope,
    /// Tables whose ports are preferred.
    pub old: Option<&'a Lft>,
    /// How many working entries may be changed to take load off the busiest links.
    pub change_budget: usize,
    /// Turns that detours should take. They enter the CDG before any others can block them.
    pub preferred_turns: &'a [LinkPair],
    /// An up/down order that all routes must obey.
    pub ranks: Option<&'a PerSwitch<u32>>,
    /// Whether the given routes may have a cycle, so that they are checked even without holes.
    pub check_cdg: bool,
    pub effort: Effort,
}

impl DetourRules<'_> {
    pub fn new(scope: Scope) -> Self {
        DetourRules {
            scope,
            old: None,
            change_budget: 0,
            preferred_turns: &[],
            ranks: None,
            check_cdg: false,
            effort: USUAL_EFFORT,
        }
    }
}

pub(super) enum DetourError {
    /// No safe route was found from this switch.
    NoPath(SwitchId),
    /// The routes that were to be kept have a cycle already.
    Cyclic,
}

impl DetourError {
    /// Why an engine's rule cannot be completed on `fabric`.
    pub fn explain(&self, fabric: &Fabric) -> String {
        match *self {
            DetourError::NoPath(switch) => {
                format!("no detour from {} is free of credit loops", fabric.label(Node::Switch(switch)))
            }
            DetourError::Cyclic => {
                "adapters sit where the shape has none, and their traffic would close a credit loop".into()
            }
        }
    }
}

/// The turns that the traffic within `scope` takes. The graph is not sorted yet.
pub(super) fn turns_in_use<'a>(problem: &'a Problem, routing: &Routing, scope: Scope) -> Cdg<'a> {
    ProtectedTraffic::new(problem, routing, scope).follow(problem, routing).0
}

/// The load of the routes that arrive.
pub(super) fn loads<'a>(problem: &'a Problem, routing: &Routing) -> LinkLoads<'a> {
    ProtectedTraffic::new(problem, routing, Scope::Adapters).follow(problem, routing).1
}

/// Gives every switch a route to every LID. Each entry must be `Port::NO_ROUTE` or arrive already.
pub(super) fn complete(
    problem: &Problem,
    routing: &mut Routing,
    rules: DetourRules,
) -> Result<(), DetourError> {
    let traffic = ProtectedTraffic::new(problem, routing, rules.scope);
    let has_holes = |destination: &Destination| {
        let mut holes = memchr::memchr_iter(Port::NO_ROUTE.0, routing.lft.column(destination.lid));
        destination.is_protected && holes.any(|switch| traffic.sends[SwitchId::new(switch)])
    };
    let pending: VecDeque<Destination> = traffic.destinations.iter().copied().filter(has_holes).collect();
    // Tables that follow an engine's rule throughout need no search, and no CDG.
    if !pending.is_empty() || rules.change_budget > 0 || rules.check_cdg {
        let mut detours = Detours::new(problem, &traffic, routing, rules, pending)?;
        detours.connect_pending()?;
        detours.rebalance(rules.change_budget);
    }
    let (links, mut columns) = (problem.links, routing.lft.columns_mut());
    let own = traffic.destinations.iter().map(|d| (d, std::mem::take(&mut columns[d.lid.index()])));
    let unfinished =
        own.collect_vec().into_par_iter().filter(|(_, column)| column.contains(&Port::NO_ROUTE.0));
    unfinished.for_each_with(RouteTree::new(links), |tree, (destination, column)| {
        tree.read(links, column, destination.switch);
        fill_unprotected(links, tree, destination.switch, rules.old.map(|old| old.column(destination.lid)));
        tree.write(links, column);
    });
    Ok(())
}

/// Joins the remaining holes to the routes by shortest paths. No protected traffic starts there.
fn fill_unprotected(links: &Links, tree: &mut RouteTree, target: SwitchId, old: Option<&[u8]>) {
    let mut hops = links.per_switch(Links::UNREACHED);
    hops[target] = 0;
    tree.hops().for_each(|(switch, exit)| hops[switch] = hops[exit.to] + 1);
    let is_beside_a_route =
        |&switch: &SwitchId| links.leaving(switch).iter().any(|link| tree.arrives(link.to));
    let mut queue: VecDeque<SwitchId> =
        links.switches().filter(|&switch| !tree.arrives(switch)).filter(is_beside_a_route).collect();
    while let Some(switch) = queue.pop_front() {
        if tree.arrives(switch) {
            continue;
        }
        let is_new = |link: LinkId| old.is_none_or(|old| old[switch.index()] != links[link].port.0);
        let best = links.outgoing(switch).min_by_key(|&link| (hops[links[link].to], is_new(link)));
        let Some(exit) = best.map(|link| Exit::of(links, link)) else { continue };
        tree.attach(switch, exit);
        hops[switch] = hops[exit.to] + 1;
        queue.extend(links.leaving(switch).iter().map(|link| link.to).filter(|&next| !tree.arrives(next)));
    }
}

/// The state of the search for detours. Its methods are in `connect`, `search`, `evict` and `rebalance`.
struct Detours<'a> {
    problem: &'a Problem<'a>,
    traffic: &'a ProtectedTraffic,
    lft: &'a mut Lft,
    old: Option<&'a Lft>,
    /// The destinations that some sender has no route to.
    pending: VecDeque<Destination>,
    cdg: Cdg<'a>,
    loads: LinkLoads<'a>,
    mean_load: f32,
    /// While rebalancing, links whose busy time reaches this are worth a way round.
    near_peak: f32,
    effort_left: Effort,
    /// Whether to try `path_by_a_neighbour` before a search.
    joins_first: bool,
    search: Search,
    /// Whether a switch's own traffic is routed first, and is expensive to redirect.
    has_priority: PerSwitch<bool>,

    // The rest is for the destination in hand.
    tree: RouteTree,
    /// The hops to its switch in the graph.
    distance: PerSwitch<u32>,
    /// Whether priority traffic for it leaves a switch.
    is_busy: PerSwitch<bool>,
    /// Whether a switch lies on a path that had to redirect others, and so must not change again.
    is_pinned: PerSwitch<bool>,
}

impl<'a> Detours<'a> {
    fn new(
        problem: &'a Problem,
        traffic: &'a ProtectedTraffic,
        routing: &'a mut Routing,
        rules: DetourRules<'a>,
        pending: VecDeque<Destination>,
    ) -> Result<Detours<'a>, DetourError> {
        let Problem { fabric, links, .. } = *problem;
        let (mut cdg, loads) = traffic.follow(problem, routing);
        if !cdg.sort() {
            return Err(DetourError::Cyclic);
        }
        for (&(from, link), vl) in rules.preferred_turns.iter().cartesian_product(0..routing.lanes.width) {
            cdg.insert(Turn { from: cdg.channel(from, vl), link });
        }
        if let Some(ranks) = rules.ranks {
            forbid_down_then_up(links, ranks, &mut cdg);
        }
        // Up/down routes of a tree suit hosts and switches alike. Elsewhere the routes of switches
        // without adapters are not balanced, so they give way to the detours of adapters.
        let has_priority = |(switch, &sends): (SwitchId, &bool)| {
            sends && (rules.ranks.is_some() || fabric.endpoints_of(switch).next().is_some())
        };
        let joins_first = pending.len() * links.len() > JOINING_FROM;
        Ok(Detours {
            problem,
            traffic,
            lft: &mut routing.lft,
            old: rules.old,
            pending,
            search: Search::new(&cdg),
            cdg,
            mean_load: loads.mean_in_use(),
            loads,
            near_peak: f32::INFINITY,
            joins_first,
            effort_left: rules.effort,
            has_priority: traffic.sends.entries().map(has_priority).collect(),
            tree: RouteTree::new(links),
            distance: links.per_switch(Links::UNREACHED),
            is_busy: links.per_switch(false),
            is_pinned: links.per_switch(false),
        })
    }
}

fn forbid_down_then_up(links: &Links, ranks: &PerSwitch<u32>, cdg: &mut Cdg) {
    for (switch, &rank) in ranks.entries() {
        let up = links.outgoing(switch).filter(|&link| ranks[links[link].to] < rank);
        for (back, link) in up.clone().cartesian_product(up) {
            cdg.set(Turn { from: cdg.channel(links[back].reverse, 0), link }, TurnState::Forbidden);
        }
    }
}
