//! Proves delivery and freedom from credit loops over every choice of a switch's adaptive tables.

use std::collections::BTreeMap;

use itertools::Itertools;
use petgraph::algo::tarjan_scc;
use petgraph::graphmap::DiGraphMap;
use rayon::prelude::*;

use super::choices::{self, Choices};
use super::{Analysis, Cause, Context, Loss};
use crate::fabric::{EndpointId, Fabric, Lid, Node, Peer, Port, Position, SwitchId};
use crate::routing::{AdaptiveTable, Routing, Sl, Vl};

/// A fault that some choice meets, and the switches with hosts whose packets can get there.
type Fault = (Cause, Position, Vec<SwitchId>);

/// Adds to the analysis of the static tables. `tables` is by switch; one without any routes statically.
pub(crate) fn add_adaptive(
    fabric: &Fabric,
    routing: &Routing,
    tables: &[Option<AdaptiveTable>],
    analysis: &mut Analysis,
) {
    let context = &Context::new(fabric, routing);
    let allowed = |switch: SwitchId, lid: Lid| {
        let (own, others) = (
            Port(context.column(lid)[switch.index()]),
            tables[switch.index()].as_ref().map_or(&[][..], |table| table.ports(lid)),
        );
        others.iter().copied().filter(move |&port| port != own).chain([own])
    };
    let cycle = choices::loop_among(context, analysis.verdict.any_sl, allowed);
    (analysis.verdict.adaptive_deadlock_free, analysis.verdict.adaptive_cycle) =
        (Some(cycle.is_none()), cycle);

    let of_endpoint = |endpoint: EndpointId| -> Vec<(Lid, Fault)> {
        let lids = fabric.lids(Node::Endpoint(endpoint));
        lids.flat_map(|lid| {
            faults(context, endpoint, |switch| allowed(switch, lid))
                .into_iter()
                .map(move |fault| (lid, fault))
        })
        .collect()
    };
    let all: Vec<Vec<(Lid, Fault)>> =
        fabric.endpoint_ids().collect_vec().into_par_iter().map(of_endpoint).collect();
    let (mut losses, mut pairs): (BTreeMap<(Cause, Position), Loss>, u64) = Default::default();
    for (endpoint, found) in fabric.endpoint_ids().zip(all) {
        let others =
            |switch: &SwitchId| fabric.hosts_of(*switch).filter(|&host| host != endpoint).count() as u64;
        pairs += found.iter().flat_map(|(_, fault)| &fault.2).unique().map(others).sum::<u64>();
        for (lid, (cause, at, sources)) in found {
            let loss = losses.entry((cause, at)).or_insert(Loss {
                cause,
                switch: at.switch,
                port: at.port,
                lids: Vec::new(),
                pairs: 0,
            });
            loss.lids.push(lid);
            loss.pairs += sources.iter().map(others).sum::<u64>();
        }
    }
    let known = |loss: &Loss| {
        analysis
            .losses
            .iter()
            .any(|own| (own.cause, own.switch, own.port) == (loss.cause, loss.switch, loss.port))
    };
    let mut new: Vec<Loss> = losses.into_values().filter(|loss| loss.pairs > 0 && !known(loss)).collect();
    new.iter_mut().for_each(|loss| loss.lids.sort_unstable());
    analysis.losses.append(&mut new);
    analysis.losses.sort_by_key(|loss| std::cmp::Reverse(loss.pairs));
    analysis.verdict.undelivered_pairs = analysis.verdict.undelivered_pairs.max(pairs);
}

/// What can go wrong on the way to one LID of an endpoint.
fn faults<P: Iterator<Item = Port>>(
    context: &Context,
    endpoint: EndpointId,
    allowed: impl Fn(SwitchId) -> P,
) -> Vec<Fault> {
    let (fabric, links, mut found) = (context.fabric, &context.links, Vec::<(Cause, Position)>::new());
    let (sls, may_drop) = (super::sl_classes::path_sls(context), super::sl_classes::may_drop(context));
    for switch in fabric.switch_ids() {
        for port in allowed(switch) {
            let at = Position { switch, port };
            let drops = |input: Port| {
                Sl::all().any(|sl| {
                    sls >> sl.0 & 1 == 1 && context.routing.sl2vl.row(switch, input, port).vl(sl) == Vl::DROP
                })
            };
            let cause: Cause = match fabric.cable(at).map(|cable| cable.peer) {
                None if port == Port::NO_ROUTE => Cause::NoRoute,
                None if port == Port::MANAGEMENT => Cause::WrongEndpoint,
                None => Cause::DeadPort,
                Some(Peer::Endpoint(other)) if other != endpoint => Cause::WrongEndpoint,
                Some(Peer::Switch(far)) if far.switch == switch => Cause::ForwardingLoop,
                // Any input is taken to be possible, which errs on the safe side.
                Some(_)
                    if may_drop
                        && fabric.cables_of(switch).any(|(input, _)| input != port && drops(input)) =>
                {
                    Cause::Vl15
                }
                Some(_) => continue,
            };
            found.push((cause, at));
        }
    }
    let mut choices = Choices::default();
    choices.fill(context, &allowed);
    if found.is_empty() && !choices.has_forwarding_loop(context) {
        return Vec::new();
    }
    let steps =
        fabric.switch_ids().flat_map(|switch| allowed(switch).filter_map(move |port| links.at(switch, port)));
    // Edges point against the traffic, so that a search from a fault finds its sources.
    let mut upstream: DiGraphMap<SwitchId, Port> =
        steps.map(|link| (links[link].to, links[link].from, links[link].port)).collect();
    fabric.switch_ids().for_each(|switch| _ = upstream.add_node(switch));
    for circle in tarjan_scc(&upstream).into_iter().filter(|circle| circle.len() > 1) {
        let port = circle.iter().find_map(|&next| upstream.edge_weight(next, circle[0]));
        found.extend(port.map(|&port| (Cause::ForwardingLoop, Position { switch: circle[0], port })));
    }
    let sources = |at: Position| {
        let mut search = petgraph::visit::Dfs::new(&upstream, at.switch);
        std::iter::from_fn(|| search.next(&upstream))
            .filter(|switch| context.senders.hosts[switch.index()] > 0)
            .collect_vec()
    };
    found.into_iter().map(|(cause, at)| (cause, at, sources(at))).collect()
}
