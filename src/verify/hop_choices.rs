//! Follows every sequence of `HopChoices` that a packet can make, from every switch with hosts.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use itertools::Itertools;
use rayon::prelude::*;

use super::Cdg;
use crate::fabric::{Fabric, LinkId, Node, PerLink, SwitchId};
use crate::routing::HopChoices;

/// A packet in a switch, with the link that it came by, if any, and its VL.
type State = (SwitchId, Option<LinkId>, u8);

/// One more than the highest VL that any packet reaches.
pub(crate) fn vls_of_choices(fabric: &Fabric, choices: &HopChoices) -> u8 {
    let highest = AtomicU8::new(0);
    // A dead end is left for `prove_choices` to report.
    _ = follow_all(fabric, choices, &|_, _, vl| {
        if vl > highest.load(Relaxed) {
            highest.fetch_max(vl, Relaxed);
        }
    });
    highest.into_inner() + 1
}

/// Fails with a dead end or a credit loop, in words. A forwarding loop is a credit loop too.
pub(crate) fn prove_choices(fabric: &Fabric, choices: &HopChoices) -> Result<(), String> {
    let (links, graph) = (&choices.links, Cdg::new(&choices.links, choices.vls.into()));
    follow_all(fabric, choices, &|(_, input, vl), output, next_vl| {
        input.into_iter().for_each(|input| graph.add(input, vl, links[output].port.0, next_vl));
    })?;
    let Some(cycle) = graph.cycle(links) else { return Ok(()) };
    let hops =
        cycle.iter().map(|own| format!("{} VL {}", fabric.port_label(links[own.link].near()), own.vl.0));
    Err(format!("on {} VL(s) they close a credit loop: {}", choices.vls, hops.format(" -> ")))
}

type Visit<'a> = &'a (dyn Fn(State, LinkId, u8) + Sync);

/// Any packet at the end of a detour is taken to go on to any destination, which errs on the safe side.
fn follow_all(fabric: &Fabric, choices: &HopChoices, visit: Visit) -> Result<(), String> {
    let leaves: Vec<SwitchId> =
        fabric.switch_ids().filter(|&switch| fabric.hosts_of(switch).next().is_some()).collect();
    let explain = |(at, target): (SwitchId, SwitchId)| {
        format!("{} has no way to {}", fabric.label(Node::Switch(at)), fabric.label(Node::Switch(target)))
    };
    let starts: Vec<State> = leaves.iter().map(|&leaf| (leaf, None, 0)).collect();
    let detour = |&via: &SwitchId| {
        let first_hops =
            leaves.iter().flat_map(|&leaf| choices.links.outgoing(leaf)).filter(|_| choices.is_progressive);
        let late = first_hops
            .map(|link| (choices.links[link].to, Some(link), 0))
            .filter(|state| choices.may_divert(state.0, via));
        follow(
            choices,
            starts.iter().copied().chain(late).collect(),
            via,
            |at| choices.regions[at] == choices.regions[via],
            visit,
        )
    };
    let mut onward: Vec<State> = starts.clone();
    let ends: Vec<_> = choices.intermediates.par_iter().map(detour).collect();
    let ends: Vec<State> = ends.into_iter().flatten_ok().try_collect().map_err(explain)?;
    onward.extend(ends.into_iter().filter(|state| state.1.is_some()).unique());
    let arrive = |&target: &SwitchId| follow(choices, onward.clone(), target, |at| at == target, visit).err();
    leaves.par_iter().find_map_first(arrive).map_or(Ok(()), |dead_end| Err(explain(dead_end)))
}

/// Gives the states in which packets for `target` reach the end of their way, or else a dead end and the target.
fn follow(
    choices: &HopChoices,
    mut pending: Vec<State>,
    target: SwitchId,
    is_end: impl Fn(SwitchId) -> bool,
    visit: Visit,
) -> Result<Vec<State>, (SwitchId, SwitchId)> {
    let links = &choices.links;
    let (mut seen, mut ends): (PerLink<u16>, Vec<State>) = (links.per_link(0), Vec::new());
    while let Some(state @ (at, input, vl)) = pending.pop() {
        if is_end(at) {
            ends.push(state);
            continue;
        }
        if choices.ports(at, target).is_empty() {
            return Err((at, target));
        }
        for &port in choices.ports(at, target) {
            let (output, next) = links.step(at, port).ok_or((at, target))?;
            let next_vl: u8 = choices.vl(input, vl, output);
            visit(state, output, next_vl);
            if seen[output] >> next_vl & 1 == 0 {
                seen[output] |= 1 << next_vl;
                pending.push((next, Some(output), next_vl));
            }
        }
    }
    Ok(ends)
}
