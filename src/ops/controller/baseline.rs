//! Keeps the baseline in step with the hardware: new parts join it, and retired ones leave.

use std::collections::BTreeSet;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::repair::{self, Routes};
use crate::engine::Preset;
use crate::error::{Error, Result};
use crate::fabric::{Endpoint, Fabric, Guid, Lid, LinkRate, Links, Node, Peer, Port, Position, SwitchId};
use crate::ops::route::{self, Options, Prepared};
use crate::routing::{Part, Provenance, RoutedFabric, State};
use crate::topology::{self, Matching};

/// A changed baseline keeps its routes if their load and bisection are within this share of a fresh
/// routing's. More would change fewer entries, and leave the fabric slower for good.
const TOLERANCE: f64 = 0.005;

/// When the baseline is routed anew.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Renewal {
    /// If its cabling has changed, and fresh routes beat the kept ones.
    IfBetter,
    Because(&'static str),
}

pub(super) struct Adopted {
    pub baseline: RoutedFabric,
    /// The fabric of the moment, with the baseline's LIDs.
    pub fabric: Fabric,
    /// Why and how the baseline was routed anew, if it was.
    pub reason: Option<String>,
    pub notes: Vec<String>,
}

pub(super) fn has_settings(baseline: &RoutedFabric, preset: &Preset) -> Result<bool> {
    let essence = |preset: Preset| Preset { lmc: None, ..preset }.to_toml();
    Ok(essence(Preset::from_toml(&baseline.routing.provenance.preset)?)? == essence(preset.clone())?)
}

/// The baseline with all that `fabric` has. The parts in `state` follow a replaced switch.
pub(super) fn adopt(
    old: &RoutedFabric,
    fabric: &Fabric,
    state: &mut State,
    renewal: Renewal,
    options: &Options,
) -> Result<Adopted> {
    let has_parts: bool = [&state.drained, &state.failed, &state.held].iter().any(|parts| !parts.is_empty());
    if *fabric == old.fabric
        && renewal == Renewal::IfBetter
        && !has_parts
        && options.preset.lmc.is_none_or(|lmc| lmc == fabric.lmc())
    {
        let mut baseline = RoutedFabric { fabric: fabric.clone(), routing: old.routing_on(fabric)? };
        baseline.routing.provenance.preset = options.preset.to_toml()?;
        return Ok(Adopted { baseline, fabric: fabric.clone(), reason: None, notes: Vec::new() });
    }
    let matching = Matching::new(&old.fabric, fabric);
    for parts in [&mut state.drained, &mut state.failed, &mut state.held] {
        let heir = |part: Part| Some(fabric[matching.switch(part.position(&old.fabric)?.switch)?].port_guid);
        *parts =
            parts.iter().map(|&part| Part { switch: heir(part).unwrap_or(part.switch), ..part }).collect();
    }
    let mut whole = merge(&old.fabric, fabric, &matching, &state.failed)?;
    if options.is_live {
        // The baseline's names may come from a node name map, which no sweep knows.
        copy_names(&old.fabric, &mut whole);
    }
    let (absent, note) = keep_lids(old, &mut whole, options.preset.lmc.unwrap_or(old.fabric.lmc()))?;
    let mut fabric = fabric.clone();
    fabric.nodes().for_each(|node| {
        fabric.set_lid(
            node,
            whole.by_port_guid(fabric.port_guid(node)).map_or(Lid::NONE, |own| whole.lid(own)),
        );
    });
    fabric.assign_lids(whole.lmc(), &[])?;
    copy_names(&whole, &mut fabric);
    state
        .drained
        .retain(|part| part.position(&whole).is_some_and(|at| part.is_switch() || whole.cable(at).is_some()));

    let renewal = match renewal {
        Renewal::IfBetter if whole.lmc() != old.fabric.lmc() => {
            Renewal::Because("the LMC differs from the old routing's")
        }
        renewal => renewal,
    };
    let (mut baseline, reason) = reroute(old, whole, renewal, options)?;
    let provenance = &mut baseline.routing.provenance;
    *provenance = Provenance { absent, preset: options.preset.to_toml()?, ..provenance.clone() };
    Ok(Adopted { baseline, fabric, reason, notes: note.filter(|_| !options.is_live).into_iter().collect() })
}

/// The baseline without some parts, none of which `fabric` may have. `all` names every missing part.
pub(crate) fn retire(
    old: &RoutedFabric,
    fabric: &Fabric,
    parts: &[String],
    options: &Options,
) -> Result<RoutedFabric> {
    let (built, matching) = (&old.fabric, Matching::new(&old.fabric, fabric));
    let is_there = |at: Position| match built.cable(at) {
        Some(cable) => matching
            .position(at)
            .and_then(|at| fabric.cable(at))
            .is_some_and(|now| Some(now.peer) == matching.peer(cable.peer)),
        None => matching.switch(at.switch).is_some(),
    };
    let (all, named): (Vec<String>, Vec<String>) = parts.iter().cloned().partition(|part| part == "all");
    let mut gone = topology::named_parts(built, &named, "retire")?;
    if let Some(&at) = gone.iter().find(|&&at| is_there(at)) {
        let part = super::status::label(built, at);
        return Err(Error::Refused(format!(
            "cannot retire {part}: the fabric still has it; drain it, and unplug it first"
        )));
    }
    if !all.is_empty() {
        let ports = |switch| {
            built
                .cables_of(switch)
                .map(|(port, _)| port)
                .chain([Port::MANAGEMENT])
                .map(move |port| Position { switch, port })
        };
        gone.extend(built.switch_ids().flat_map(ports).filter(|&at| !is_there(at)));
    }
    let rest = topology::without_parts(built, &gone)?;
    let rest = topology::pieces(&rest, &Links::new(&rest)).main(&rest)?;
    let mut preset = Preset::from_toml(&old.routing.provenance.preset)?;
    preset.ceiling = Some(super::loaded_ceiling(old, options));
    Ok(reroute(old, rest, Renewal::IfBetter, &Options { preset: &preset, ..*options })?.0)
}

/// The routing of a baseline whose fabric is now `whole`, and why it was routed anew if it was.
fn reroute(
    old: &RoutedFabric,
    whole: Fabric,
    renewal: Renewal,
    options: &Options,
) -> Result<(RoutedFabric, Option<String>)> {
    let routes = match renewal {
        Renewal::Because(why) => {
            // The user's settings must fit as they are.
            let site = Prepared::as_it_is(whole, options)?;
            let (routing, how) = site.route()?;
            return Ok((
                RoutedFabric { fabric: site.fabric, routing },
                Some(format!("routed anew ({why}); {how}")),
            ));
        }
        Renewal::IfBetter if is_cabled_alike(&old.fabric, &whole) => {
            if has_same_nodes(&old.fabric, &whole) {
                return Ok((RoutedFabric { routing: old.routing_on(&whole)?, fabric: whole }, None));
            }
            repair::repair(old, repair::prepare(whole, options)?, 0)?
        }
        Renewal::IfBetter => {
            let kept = repair::repair(old, repair::prepare(whole.clone(), options)?, 0)?;
            match kept.anew {
                Some(_) => kept,
                None => {
                    let why = "the baseline has changed, and fresh routes balance it better";
                    let fresh = repair::anew(old, repair::prepare(whole, options)?, why).ok();
                    fresh.filter(|fresh| is_better(fresh, &kept)).unwrap_or(kept)
                }
            }
        }
    };
    Ok((RoutedFabric { fabric: routes.site.fabric, routing: routes.routing }, routes.anew))
}

fn is_better(fresh: &Routes, kept: &Routes) -> bool {
    let (Some(new), Some(old)) = (&fresh.analysis, &kept.analysis) else { return false };
    let peaks = [fresh, kept].map(super::usable::peak);
    route::passes(&fresh.routing, &fresh.site.preset, &new.verdict)
        && (new.verdict.any_sl || !old.verdict.any_sl)
        && (peaks[1] > peaks[0] * (1.0 + TOLERANCE)
            || old.load.bisection < new.load.bisection * (1.0 - TOLERANCE))
}

/// Whether every port leads to the same port at the same rate, whoever sits there now.
fn is_cabled_alike(old: &Fabric, new: &Fabric) -> bool {
    let matching = Matching::new(old, new);
    let is_alike = |at: Position| {
        let (Some(before), Some(now)) = (old.cable(at), matching.position(at).and_then(|at| new.cable(at)))
        else {
            return false;
        };
        match (before.peer, now.peer) {
            (Peer::Endpoint(before), Peer::Endpoint(now)) => old[before].kind == new[now].kind,
            _ => matching.peer(before.peer) == Some(now.peer) && before.rate == now.rate,
        }
    };
    (old.switch_count(), old.cable_count()) == (new.switch_count(), new.cable_count())
        && old
            .switch_ids()
            .all(|switch| old.cables_of(switch).all(|(port, _)| is_alike(Position { switch, port })))
}

fn has_same_nodes(old: &Fabric, new: &Fabric) -> bool {
    let place = |fabric: &Fabric, node| (fabric.port_guid(node), fabric.position(node));
    old.nodes().map(|node| place(old, node)).eq(new.nodes().map(|node| place(new, node)))
}

/// All of `now`, and those parts of `built` whose place nothing else has taken. A cable has the
/// best rate that it was seen to have.
fn merge(built: &Fabric, now: &Fabric, matching: &Matching, failed: &BTreeSet<Part>) -> Result<Fabric> {
    let (mut whole, old) = (now.to_builder(), built.to_builder());
    let ids: Vec<SwitchId> = built
        .switch_ids()
        .map(|switch| matching.switch(switch).unwrap_or_else(|| whole.add_switch(built[switch].clone())))
        .collect();
    let moved = |at: Position| Position { switch: ids[at.switch.index()], ..at };
    let ends = |a: Position, b: Position| (a.min(b), a.max(b));
    let rates: FxHashMap<_, _> =
        old.cables.iter().map(|&(a, b, rate)| (ends(moved(a), moved(b)), rate)).collect();
    let best = |before: Option<LinkRate>, now: Option<LinkRate>| {
        before.map(|before| now.filter(|now| now.gbps() > before.gbps()).unwrap_or(before))
    };
    // A loopback plug is no part of a fabric, and neither is a cable that was failed from the start.
    whole.cables.retain(|&(a, b, _)| {
        let is_known = |at: Position| !matching.is_new(now, Node::Switch(at.switch));
        let is_failed = failed.contains(&Part::at(now, a)) && is_known(a) && is_known(b);
        rates.contains_key(&ends(a, b)) || (a.switch != b.switch && !is_failed)
    });
    for (a, b, rate) in &mut whole.cables {
        *rate = rates.get(&ends(*a, *b)).map_or(*rate, |&before| best(before, *rate));
    }
    for (endpoint, rate) in &mut whole.endpoints {
        if let Some(own @ Node::Endpoint(_)) = built.by_port_guid(endpoint.port_guid) {
            *rate = best(built.cable(built.position(own)).and_then(|cable| cable.rate), *rate);
        }
    }
    let cabled = whole.cables.iter().flat_map(|&(a, b, _)| [a, b]);
    let taken: FxHashSet<Position> = cabled.chain(now.endpoints().iter().map(|own| own.position)).collect();
    let is_free = |at: Position| !taken.contains(&at) && at.port.0 <= whole.switches[at.switch.index()].ports;
    let cables = old.cables.iter().map(|&(a, b, rate)| (moved(a), moved(b), rate));
    let cables = cables.filter(|&(a, b, _)| is_free(a) && is_free(b)).collect_vec();
    let endpoints = old
        .endpoints
        .into_iter()
        .map(|(own, rate)| (Endpoint { position: moved(own.position), ..own }, rate));
    let endpoints = endpoints
        .filter(|(own, _)| is_free(own.position) && now.by_port_guid(own.port_guid).is_none())
        .collect_vec();
    whole.cables.extend(cables);
    whole.endpoints.extend(endpoints);
    let whole = whole
        .build()
        .map_err(|fault| Error::Refused(format!("the baseline cannot take in this fabric: {fault}")))?;

    // An absent switch that has lost all its ports to others has no place to return to.
    let present = now.switch_ids().filter_map(|switch| whole.same_switch(now, switch));
    let distances = Links::new(&whole).distances(present);
    let lost =
        whole.switch_ids().filter(|switch| distances[switch.index()] == Links::UNREACHED).collect_vec();
    if lost.is_empty() { Ok(whole) } else { topology::without(&whole, &lost, &[]) }
}

fn copy_names(from: &Fabric, to: &mut Fabric) {
    for node in to.nodes() {
        if let Some(same) = from.by_port_guid(to.port_guid(node)) {
            to.rename(node, from.name(same).into());
        }
    }
}

type Reserved = Vec<(Guid, Lid)>;

/// Known ports get their old LIDs, and new ones keep the dump's unless it is spoken for. Gives the
/// ports that have left the baseline and whose LIDs stay reserved, and a note on the new LIDs.
fn keep_lids(old: &RoutedFabric, fabric: &mut Fabric, lmc: u8) -> Result<(Reserved, Option<String>)> {
    let (built, former) = (&old.fabric, &old.routing.provenance.absent);
    let block = |lid: Lid| (0..1 << built.lmc()).map(move |n| Lid(lid.0.saturating_add(n)));
    let endpoints = built
        .endpoints()
        .iter()
        .map(|endpoint| (endpoint.port_guid, endpoint.lid))
        .chain(former.iter().copied());
    let mut absent =
        endpoints.filter(|&(guid, _)| fabric.by_port_guid(guid).is_none()).sorted_unstable().collect_vec();
    let reserved = absent.iter().flat_map(|&(_, lid)| block(lid)).collect_vec();

    let routed = built.nodes().map(|node| (built.port_guid(node), built.lid(node)));
    let known: FxHashMap<Guid, Lid> = routed.chain(former.iter().copied()).collect();
    let mut spoken_for: FxHashSet<Lid> = reserved.iter().copied().collect();
    let mut newcomers = Vec::new();
    for node in fabric.nodes() {
        match known.get(&fabric.port_guid(node)) {
            Some(&lid) => {
                spoken_for.extend(block(lid).take(if matches!(node, Node::Switch(_)) {
                    1
                } else {
                    usize::MAX
                }));
                fabric.set_lid(node, lid);
            }
            None => newcomers.push(node),
        }
    }
    for node in newcomers {
        if block(fabric.lid(node)).any(|lid| spoken_for.contains(&lid)) {
            fabric.set_lid(node, Lid::NONE);
        }
    }
    let assigned = fabric.assign_lids(lmc, &reserved)?;
    let owners = fabric.lid_owners();
    absent.retain(|&(_, lid)| {
        lmc == built.lmc() && block(lid).all(|lid| owners.get(lid.index()).is_none_or(Option::is_none))
    });
    Ok((absent, route::explain_lids(fabric, &assigned)))
}
