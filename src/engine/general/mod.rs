//! The general engine: any connected fabric, on any number of VLs.
//!
//! All links are put in one order. On one VL a route only rises in it. On two, a route rises on
//! VL 0 and may then fall on VL 1, which SL2VL can tell from the two ports alone. Either way
//! channels are taken in a fixed order, by switches' own packets too, so none wait in a cycle.
//!
//! The order is fitted to the traffic (`negotiate`) from several initial orders, of which up/down
//! always works. In a large fabric the order keeps an escape tree, and so joins all pairs too.
//! `detour` joins the few pairs that another order leaves apart. With VLs to spare,
//! `layers` lets some pairs violate the order on path SLs. The cost is one shortest-path search
//! per LID and pass.

mod initial_orders;
mod layers;
mod negotiate;
mod order;
mod peak;
mod router;

use itertools::Itertools;
use rayon::prelude::*;

use super::columns::{self, Target};
use super::detour::{self, DetourRules};
use super::fat_tree::FatTreeEngine;
use super::kns::grid::hub_turns;
use super::tuning::general::{
    BALANCING_EFFORT, BALANCING_PASSES, DETOURS_OF_A_RIVAL, DETOURS_OF_AN_ORDER, LAYERS_MARGIN,
    MORE_STARTS_UP_TO, REBALANCED_ONE_IN, RIVALS,
};
use super::{Engine, Guarantees, Preset, Problem, Routed, Scope, queuing};
use crate::error::Result;
use crate::fabric::{Port, SwitchId};
use crate::routing::{Routing, Sl2Vl, SwitchSl2Vl, Vl, VlMap};
use crate::topology::Shape;
use order::LinkOrder;
use router::Router;

pub(super) struct GeneralEngine;

impl Engine for GeneralEngine {
    fn name(&self) -> &'static str {
        "general"
    }

    /// It is made for no shape: `auto` turns to it after the others.
    fn suits(&self, _shape: &Shape) -> bool {
        false
    }

    /// A third VL is used for layers on path SLs, unless queues or reserved lanes need the SLs.
    fn guarantees(&self, preset: &Preset) -> Guarantees {
        Guarantees { any_sl: offered_vls(preset) < 3 || queuing::lane_count(preset) > 1, ..Guarantees::FULL }
    }

    fn route(&self, problem: &Problem, shape: &Shape, vls: u8) -> Result<Routed> {
        route(problem, shape, vls, "as asked")
    }
}

/// More than one VL needs the plugin or path SLs, so this engine uses them only when a preset offers them.
fn offered_vls(preset: &Preset) -> u8 {
    let offered = preset.vls.unwrap_or(1);
    preset.ceiling.map_or(offered, |ceiling| if ceiling.per_port { offered.min(ceiling.vls) } else { 1 })
}

/// Routes on at most `vls` VLs. `why` tells the user why this engine runs.
pub(super) fn route(problem: &Problem, shape: &Shape, vls: u8, why: &str) -> Result<Routed> {
    let (routing, method) = if FatTreeEngine.suits(shape) {
        let mut routing = FatTreeEngine.route(problem, shape, vls)?.routing;
        routing.provenance.engine = GeneralEngine.name().into();
        (routing, "up/down routes along its levels")
    } else {
        route_by_order(problem, shape, vls.min(offered_vls(problem.preset)))?
    };
    Ok(Routed { routing, reason: format!("{why}: {method}") })
}

/// Tables for one order of the links, with the pairs that it leaves apart joined by detours.
struct Completed<'a> {
    order: &'a LinkOrder,
    routing: Routing,
    congestion: f64,
}

/// Takes the best of the promising orders whose tables can be completed. Also says how they route.
fn route_by_order(problem: &Problem, shape: &Shape, vls: u8) -> Result<(Routing, &'static str)> {
    let preferred_turns =
        &if let Shape::Kns(kns) = shape { hub_turns(problem.links, kns) } else { Vec::new() };
    let entries = problem.fabric.switch_count() * problem.fabric.host_count();
    let change_budget = if vls == 1 { entries / REBALANCED_ONE_IN } else { 0 };
    let rules = DetourRules {
        change_budget,
        preferred_turns,
        effort: DETOURS_OF_AN_ORDER,
        ..DetourRules::new(Scope::AllLids)
    };
    let orders = negotiate::orders(problem, shape, vls > 1);
    let complete = |order, rules| -> Result<Option<Completed>> {
        let (mut routing, congestion) = balanced_tables(problem, order, None)?;
        let outcome = detour::complete(problem, &mut routing, rules).ok();
        Ok(outcome.map(|()| Completed { order, routing, congestion }))
    };
    // The last order is the fallback, and no rival.
    let rivals =
        if problem.links.len() * problem.links.switch_count() <= MORE_STARTS_UP_TO { RIVALS } else { 1 };
    let quickly = DetourRules { effort: DETOURS_OF_A_RIVAL, ..rules };
    let rivals = orders[..rivals.min(orders.len() - 1)].par_iter().map(|order| complete(order, quickly));
    let rivals: Vec<Option<Completed>> = rivals.collect::<Result<_>>()?;
    let cost = |rival: &Completed| {
        let loads = detour::loads(problem, &rival.routing);
        let squares: f64 = loads.busy_times().map(|time| f64::from(time).powi(2)).sum();
        (f64::from(loads.busy_times().fold(0.0, f32::max)) * squares).to_bits()
    };
    let Completed { order, routing, congestion } = match rivals.into_iter().flatten().min_by_key(cost) {
        Some(best) => best,
        None => {
            let first = orders.iter().find_map(|order| complete(order, rules).transpose());
            first.ok_or_else(|| GeneralEngine.unfit("the fabric is in pieces".into()))??
        }
    };
    if !GeneralEngine.guarantees(problem.preset).any_sl
        && let Some((layered, own)) = layers::route(problem, order, vls)?
        && own < congestion * LAYERS_MARGIN
    {
        return Ok((layered, "short routes, some kept apart by path SLs"));
    }
    Ok(match order.may_fall {
        true => (routing, "routes that rise in an order of the links, then fall on a second VL"),
        false => (routing, "routes that rise in an order of the links"),
    })
}

/// Tables balanced by rip-up and reroute, and their `Router::congestion`.
///
/// With a `penalty`, routes may violate the order at that price. Without one, a switch that cannot
/// keep to the order gets no route.
fn balanced_tables(problem: &Problem, order: &LinkOrder, penalty: Option<f32>) -> Result<(Routing, f64)> {
    let route = |router: &mut Router, target: SwitchId| match penalty {
        Some(penalty) => router.route(order, target, penalty),
        None => router.route_within(order, target),
    };
    let mut routing = GeneralEngine.blank_routing(problem)?;
    let mut targets = columns::targets(problem.fabric, &mut routing.lft);
    let mut router = Router::new(problem);
    let affordable = BALANCING_EFFORT / (routing.structure.host_order.len() * problem.links.len()).max(1);
    let passes = affordable.clamp(*BALANCING_PASSES.start(), *BALANCING_PASSES.end());
    let most_hosts = targets.iter().map(|target| target.hosts.len()).max().unwrap_or(0);
    // A round takes one host of each switch, so that no part of the fabric gets the best links first.
    for (round, (_, nth)) in (0..passes).cartesian_product(0..most_hosts).enumerate() {
        (problem.progress)("balancing", round, passes * most_hosts);
        for target in &mut targets {
            let Some(column) = target.hosts.get_mut(nth) else { continue };
            let Some(sent) = column.host.map(|host| problem.traffic.towards(host)) else { continue };
            router.rip_up(column.entries, target.switch, sent);
            route(&mut router, target.switch);
            router.commit(column.entries, sent);
        }
    }
    peak::reduce(problem, &mut router, &route, &mut targets);
    targets
        .par_iter_mut()
        .for_each_with(router.clone(), |router, target| route_unloaded(router, &route, target));
    if order.may_fall {
        (routing.sl2vl, routing.lanes.width) = (falling_on_vl_1(problem, order), 2);
    }
    Ok((routing, router.congestion()))
}

/// Routes the LIDs that carry no load. A host's further LIDs avoid the links of its earlier ones.
fn route_unloaded(router: &mut Router, route: &dyn Fn(&mut Router, SwitchId), target: &mut Target) {
    for column in &mut target.others {
        let base = target.hosts.iter().find(|base| column.host.is_none() || base.host == column.host);
        match (base, column.host) {
            (Some(base), None) => column.copy(base.entries, target.switch),
            _ => {
                if column.offset <= 1 {
                    router.clear_surcharges();
                    base.into_iter().for_each(|base| router.surcharge(base.entries));
                }
                route(router, target.switch);
                router.write(column.entries);
                router.surcharge(column.entries);
            }
        }
    }
}

/// VL 1 for each turn that falls in the order, and VL 0 for all others.
fn falling_on_vl_1(problem: &Problem, order: &LinkOrder) -> Sl2Vl {
    let Problem { fabric, links, .. } = *problem;
    let table = |switch: SwitchId| {
        let link = |port: Port| links.at(switch, port);
        SwitchSl2Vl::from_fn(fabric[switch].ports, |input, output| {
            let turn = link(input).zip(link(output));
            let falls = turn.is_some_and(|(back, out)| order.place[out] < order.place[links[back].reverse]);
            if falls { VlMap::from_fn(|_| Vl(1)) } else { VlMap::ZERO }
        })
    };
    let switches = fabric.switch_ids().map(table).collect();
    Sl2Vl::PerPort { switches, endpoints: vec![VlMap::ZERO; fabric.endpoints().len()] }
}
