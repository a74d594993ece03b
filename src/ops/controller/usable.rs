//! Chooses the cables that routes may take, and routes them.
//!
//! A drained switch keeps one cable. It is then reachable for management, and no route can pass
//! through it. In the same way any cable that was set aside comes back if it is the only way to a host.

use std::collections::BTreeSet;

use itertools::Itertools;
use petgraph::unionfind::UnionFind;

use super::repair::{self, Routes};
use crate::error::{Error, Result};
use crate::fabric::{Endpoint, Fabric, Link, Links, Peer, Port, Position};
use crate::ops::route::Options;
use crate::routing::{Part, RoutedFabric, State};

/// The shares of their baseline rate up to which slow cables are tried without any load. The others
/// lose load in proportion, and the choice with the least busy link wins.
const IDLE_UP_TO: [f64; 3] = [1.0, 0.25, 0.0];

/// Why a cable should carry nothing. Where one must, the first kinds are taken first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Objection {
    Slow,
    Flapping,
    Drained,
    OfDrainedSwitch,
}

/// Cables of the fabric of the moment, each by one end.
#[derive(Default, PartialEq)]
pub(super) struct SetAside {
    pub unused: Vec<Position>,
    /// Those that carry traffic between hosts although they are drained or flapping.
    pub indispensable: Vec<Position>,
}

/// The routes for `fabric`, with the absent hosts of its switches and without the unused cables.
pub(super) fn best_routes<'a>(
    baseline: &RoutedFabric,
    fabric: &Fabric,
    state: &State,
    options: &Options<'a>,
) -> Result<(Routes<'a>, SetAside)> {
    let links = Links::new(fabric);
    let cables = links.all().iter().filter(|link| link.from < link.to).collect_vec();
    let shares = rate_shares(&baseline.fabric, fabric, &cables, options.preset.ignore_rates);
    let entries =
        fabric.switch_count() * baseline.fabric.nodes().flat_map(|node| baseline.fabric.lids(node)).count();
    let has_slow = shares.iter().any(|&share| share < 1.0);
    let limits = &IDLE_UP_TO[..if has_slow { IDLE_UP_TO.len() } else { 1 }];
    let choices = limits.iter().map(|&limit| {
        set_aside(fabric, &cables, state, |cable| shares[cable] < 1.0 && shares[cable] <= limit)
    });
    let mut best: Option<(Routes, SetAside)> = None;
    for choice in choices.dedup() {
        let site = repair::prepare(usable(&baseline.fabric, fabric, &choice.unused)?, options)?;
        let keeps_slow = cables
            .iter()
            .zip(&shares)
            .any(|(link, &share)| share < 1.0 && !choice.unused.contains(&link.near()));
        let change_budget =
            if keeps_slow { entries } else { (entries as f64 * state.rebalance / 100.0) as usize };
        let is_whole = site.fabric.switch_count() == baseline.fabric.switch_count()
            && site
                .links
                .all()
                .iter()
                .map(|link| link.near())
                .eq(Links::new(&baseline.fabric).all().iter().map(|link| link.near()));
        let has_its_vls = site.preset.ceiling.is_none_or(|ceiling| ceiling.admits(&baseline.routing));
        let routes =
            if is_whole && has_its_vls && !has_slow && (change_budget == 0 || state.rebalance == 100.0) {
                Routes {
                    routing: baseline.routing_on(&site.fabric)?,
                    site,
                    analysis: None,
                    anew: None,
                    rebalanced: 0,
                }
            } else if state.rebalance == 100.0 {
                Routes { rebalanced: entries, ..repair::anew(baseline, site, "as asked")? }
            } else {
                repair::repair(baseline, site, change_budget)?
            };
        if best.as_ref().is_none_or(|(best, _)| peak(&routes) < peak(best)) {
            best = Some((routes, choice));
        }
    }
    best.ok_or(Error::Unverified)
}

/// The time for which the busiest link is busy, in pairs for each Gb/s.
pub(super) fn peak(routes: &Routes) -> f64 {
    let (fabric, assumed) = (&routes.site.fabric, routes.site.fabric.assumed_rate());
    let gbps = |link: &Link| match fabric.cable(link.near()).and_then(|cable| cable.rate) {
        Some(rate) if !routes.site.preset.ignore_rates => rate.gbps().0,
        _ => assumed.gbps().0,
    };
    let loads = routes.analysis.iter().flat_map(|analysis| &analysis.link_loads);
    loads.zip(routes.site.links.all()).map(|(&load, link)| load as f64 / gbps(link)).fold(0.0, f64::max)
}

/// By cable: the share of its baseline rate that it has, where the cable with the largest has 1.
fn rate_shares(built: &Fabric, fabric: &Fabric, cables: &[&Link], ignores_rates: bool) -> Vec<f64> {
    let assumed = built.assumed_rate();
    let share = |link: &&Link| {
        let now = fabric.cable(link.near())?.rate.filter(|_| !ignores_rates)?;
        let before = built.cable(built.same_position(fabric, link.near())?)?;
        Some(now.gbps().0 / before.rate.unwrap_or(assumed).gbps().0)
    };
    let shares = cables.iter().map(share).collect_vec();
    let largest = shares.iter().flatten().copied().fold(0.0, f64::max);
    shares.into_iter().map(|share| share.map_or(1.0, |share| share / largest)).collect()
}

/// `is_too_slow` takes a place in `cables`.
fn set_aside(
    fabric: &Fabric,
    cables: &[&Link],
    state: &State,
    is_too_slow: impl Fn(usize) -> bool,
) -> SetAside {
    let names = |parts: &BTreeSet<Part>, at: Position| {
        parts.contains(&Part { switch: fabric[at.switch].port_guid, port: at.port })
    };
    let is_drained = |at: Position| names(&state.drained, at) || names(&state.failed, at);
    let is_out = |switch| is_drained(Position { switch, port: Port::MANAGEMENT });
    let objection = |index: usize, link: &Link| match [link.near(), link.far()] {
        _ if is_out(link.from) || is_out(link.to) => Some(Objection::OfDrainedSwitch),
        ends if ends.into_iter().any(is_drained) => Some(Objection::Drained),
        ends if ends.into_iter().any(|at| names(&state.held, at)) => Some(Objection::Flapping),
        _ => is_too_slow(index).then_some(Objection::Slow),
    };
    let ranked = cables.iter().enumerate().map(|(index, &link)| (objection(index, link), link));
    let ranked = ranked
        .sorted_by_key(|&(objection, link)| (objection, is_drained(link.near()) || is_drained(link.far())));
    let (mut joined, mut found) = (UnionFind::new(fabric.switch_count()), SetAside::default());
    // By the representative of a piece: whether it has hosts.
    let mut has_hosts =
        fabric.switch_ids().map(|switch| fabric.hosts_of(switch).next().is_some()).collect_vec();
    for (objection, link) in ranked {
        let [a, b] = [link.from, link.to].map(|switch| joined.find_mut(switch.index()));
        if joined.union(a, b) {
            found.indispensable.extend(
                (objection > Some(Objection::Slow) && has_hosts[a] && has_hosts[b]).then(|| link.near()),
            );
            has_hosts[joined.find_mut(a)] = has_hosts[a] || has_hosts[b];
        } else if objection.is_some() {
            found.unused.push(link.near());
        }
    }
    found.unused.sort();
    found
}

/// Absent hosts are routed like the others, so that no entry changes when they come or go.
fn usable(built: &Fabric, fabric: &Fabric, unused: &[Position]) -> Result<Fabric> {
    if unused.is_empty() && built == fabric {
        return Ok(fabric.clone());
    }
    let mut builder = fabric.to_builder();
    builder.cables.retain(|(near, ..)| unused.binary_search(near).is_err());
    for endpoint in built.endpoints().iter().filter(|own| fabric.by_port_guid(own.port_guid).is_none()) {
        let Some(switch) = fabric.same_switch(built, endpoint.position.switch) else { continue };
        let position = Position { switch, ..endpoint.position };
        if let Some(Peer::Switch(_)) = fabric.cable(position).map(|cable| cable.peer) {
            builder.cables.retain(|&(a, b, _)| a != position && b != position);
        }
        let rate = built.cable(endpoint.position).and_then(|cable| cable.rate);
        builder.endpoints.push((Endpoint { position, ..endpoint.clone() }, rate));
    }
    builder.build().map_err(|fault| Error::Refused(fault.to_string()))
}
