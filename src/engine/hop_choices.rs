//! All minimal paths of a fabric, and Valiant's detours, with the VLs that keep them free of credit loops.
//!
//! | Shape | Order of the links | A detour goes through |
//! |---|---|---|
//! | Dragonfly | Local, global | A third group |
//! | Dragonfly+ | Up, global, down | A third group |
//! | Any other | Up, then down, in an order of the switches | A third switch with hosts |
//!
//! Channels are taken by rising VL and, within a VL, in that order. So no cycle can form.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::error::{Error, Result};
use crate::fabric::{Fabric, Link, Links, PerLink, PerSwitch, Port, SwitchId};
use crate::routing::{Detours, HopChoices, Vl};
use crate::topology::{self, Hints, Shape};

/// The choices take four bytes for each pair of switches.
const MAX_SWITCHES: usize = 8192;
/// A global hop costs more than two local ones, so that a minimal route has only one where one will do.
const GLOBAL_COST: u32 = 3;

/// They may use any VL. `verify::vls_of_choices` tells how many they do.
pub(crate) fn hop_choices(fabric: &Fabric, detours: Detours) -> Result<HopChoices> {
    Error::check_range(
        "the number of switches that choose among all paths",
        fabric.switch_count(),
        1..=MAX_SWITCHES,
    )?;
    let links = Links::new(fabric);
    let shape: Shape = topology::recognise(fabric, &links, &Hints::default());
    let groups: Option<&Vec<u32>> = match &shape {
        Shape::Dragonfly(shape) => Some(&shape.groups),
        Shape::DragonflyPlus(shape) => Some(&shape.groups),
        _ => None,
    };
    let regions: PerSwitch<u32> =
        groups.cloned().unwrap_or_else(|| links.switches().map(|own| own.0).collect()).into();
    let is_global = |link: &Link| groups.is_some() && regions[link.from] != regions[link.to];
    let order: PerLink<u32> = order(&links, &shape, is_global).into();
    let costs: PerLink<u32> =
        links.all().iter().map(|link| if is_global(link) { GLOBAL_COST } else { 1 }).collect_vec().into();

    let targets: Vec<SwitchId> =
        links.switches().filter(|&switch| fabric.hosts_of(switch).next().is_some()).collect();
    let mut known: PerSwitch<FxHashMap<Vec<Port>, u16>> = links.per_switch(FxHashMap::default());
    let (mut sets, mut towards) = (links.per_switch(Vec::new()), links.per_switch(Vec::new()));
    for batch in targets.chunks(64) {
        let found: Vec<_> = batch.par_iter().map(|&target| minimal_ports(&links, &costs, target)).collect();
        for (&target, all) in batch.iter().zip(found) {
            for (switch, (ports, hops)) in links.switches().zip(all) {
                let set: u16 = *known[switch].entry(ports).or_insert_with_key(|ports| {
                    sets[switch].push(ports.clone());
                    (sets[switch].len() - 1) as u16
                });
                towards[target].push((set, hops));
            }
        }
    }
    let has_third: bool = targets.iter().map(|&switch| regions[switch]).unique().count() > 2;
    let intermediates: Vec<SwitchId> =
        if has_third && detours != Detours::Never { targets } else { Vec::new() };
    let is_progressive: bool = detours == Detours::Optional && matches!(shape, Shape::DragonflyPlus(_));
    Ok(HopChoices { is_progressive, links, sets, towards, order, regions, intermediates, vls: Vl::DROP.0 })
}

fn order(links: &Links, shape: &Shape, is_global: impl Fn(&Link) -> bool) -> Vec<u32> {
    let count: u32 = links.switch_count() as u32;
    // The root has rank 0.
    let rank = |switch: SwitchId| match shape {
        Shape::FatTree(tree) => u32::from(u8::MAX - tree.levels[switch.index()]) * count + switch.0,
        _ => switch.0,
    };
    let middle: u32 = count << 8;
    let of = |link: &Link| match shape {
        Shape::Dragonfly(_) | Shape::DragonflyPlus(_) if is_global(link) => 1,
        Shape::Dragonfly(_) => 0,
        Shape::DragonflyPlus(plus) => 2 * u32::from(plus.levels[link.from.index()] > 0),
        _ if rank(link.to) < rank(link.from) => middle - rank(link.from),
        _ => middle + 1 + rank(link.from),
    };
    links.all().iter().map(of).collect()
}

/// By switch: the ports on its cheapest paths to `target`, and the hops of one of them. Dijkstra's algorithm.
fn minimal_ports(links: &Links, costs: &PerLink<u32>, target: SwitchId) -> Vec<(Vec<Port>, u8)> {
    let mut best: PerSwitch<(u32, u8)> = links.per_switch((Links::UNREACHED, 0));
    let mut pending = BinaryHeap::from([Reverse((0, target))]);
    best[target] = (0, 0);
    while let Some(Reverse((cost, switch))) = pending.pop() {
        for link in links.incoming(switch) {
            let (from, further) = (links[link].from, cost + costs[link]);
            if further < best[from].0 {
                best[from] = (further, best[switch].1.saturating_add(1));
                pending.push(Reverse((further, from)));
            }
        }
    }
    let of = |switch: SwitchId| {
        let closer = links
            .outgoing(switch)
            .filter(|&link| best[links[link].to].0.checked_add(costs[link]) == Some(best[switch].0));
        (closer.map(|link| links[link].port).collect(), best[switch].1)
    };
    links.switches().map(of).collect()
}
