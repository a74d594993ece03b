//! Contention-aware message scheduling: splits a batch into groups that are injected one after
//! another, so that the messages of a group seldom meet on their real routes.
//!
//! A group lasts as long as its busiest link needs. Messages are placed hardest first, each in
//! the group that it lengthens least. The cost is messages × hops × groups. Groups are kept only
//! if a simulation of both ways says that they pay for their barriers.

mod coarse;
mod routes;

use std::cmp::Reverse;

use itertools::Itertools;
use rayon::prelude::*;

use super::{Bytes, Picos};
use crate::error::Result;
use crate::fabric::{EndpointId, Fabric, Gbps, Position};
use crate::routing::Routing;
use coarse::Sample;
use routes::Routes;

const MAX_GROUPS: usize = 64;
/// Grouping is chosen only if it is expected to be this much faster, since both times are estimates.
const MARGIN: f32 = 0.97;
/// How many numbers of groups are tried.
const CANDIDATES: usize = 4;
/// The factor by which barriers may lengthen a large batch's lower bound. Few batches lose more than this
/// to contention, so dearer barriers would not pay.
const LARGE_BATCH_PAUSES: f32 = 1.1;
/// The time of one round of a dissemination barrier, software included.
const BARRIER_ROUND: Picos = Picos::us(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Transfer {
    pub source: EndpointId,
    pub destination: EndpointId,
    pub size: Bytes,
}

/// The time that groups take one after another, barriers included; `None` if they never end.
type Simulation<'a> = &'a (dyn Fn(&[Vec<usize>]) -> Option<Picos> + Sync);

/// The network that the batch will meet.
pub(crate) struct Conditions<'a> {
    /// Of the cable at a switch's port.
    pub rate: &'a (dyn Fn(Position) -> Gbps + Sync),
    /// Per input and VL.
    pub buffer: Bytes,
    pub mtu: Bytes,
    /// What each further group loses while its last packets cross the fabric.
    pub latency: Picos,
    /// Replaces the coarse simulation, which knows of no congestion control or adaptive routing.
    pub simulate: Option<Simulation<'a>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Grouping {
    /// The transfers of each group, by their place in the batch, ascending.
    pub groups: Vec<Vec<usize>>,
    /// What the busiest link needs, however the batch is sent.
    pub bound: Picos,
    pub estimate_at_once: Picos,
    /// With the barriers between the groups.
    pub estimate: Picos,
    /// The most messages on one link: in the whole batch, and within one group.
    pub sharing: (usize, usize),
}

pub(crate) fn barrier_time(ranks: usize) -> Picos {
    BARRIER_ROUND * u64::from(ranks.next_power_of_two().ilog2())
}

/// `sync` is the time from the end of one group to the start of the next.
pub(crate) fn group(
    fabric: &Fabric,
    routing: &Routing,
    conditions: &Conditions,
    batch: &[Transfer],
    sync: Picos,
) -> Result<Grouping> {
    let routes = Routes::new(fabric, routing, conditions, batch)?;
    let (everything, loads) = ((0..batch.len()).collect_vec(), routes.loads());
    let bound = loads.iter().copied().fold(0.0, f32::max);
    let pause = (sync + conditions.latency).as_ns() as f32;
    let pauses = |groups: usize| pause * (groups as f32 - 1.0);
    let crowding: Vec<f32> = (0..batch.len())
        .into_par_iter()
        .map(|t| routes.of(t).map(|hop| loads[hop.0]).fold(0.0, f32::max))
        .collect();
    let sample = Sample::new(&routes, &crowding, conditions);
    let time_of = |groups: &[Vec<usize>]| match conditions.simulate {
        Some(simulate) => simulate(groups).unwrap_or(Picos::LIMIT).as_ns() as f32,
        None => {
            let times: Vec<f32> = groups.par_iter().map(|group| sample.time(group)).collect();
            times.iter().sum::<f32>() + pauses(groups.len())
        }
    };
    let time_at_once = || time_of(std::slice::from_ref(&everything)).max(bound);
    let placed = |counts: Vec<usize>| -> Vec<(f32, Vec<Vec<usize>>)> {
        let order = if counts.is_empty() { Vec::new() } else { hardest_first(&routes, &crowding) };
        counts.into_par_iter().map(|count| place(&routes, &order, count)).collect()
    };
    let worthwhile =
        |limit: f32| group_counts(&routes, bound).filter(move |&count| bound + pauses(count) < limit);
    let (at_once, candidates) = if batch.len() > coarse::MAX_SAMPLE && conditions.simulate.is_none() {
        // For a large batch only the smallest candidate count is tried, in parallel with the simulation of
        // the ungrouped batch.
        let count = worthwhile(bound * LARGE_BATCH_PAUSES).take(CANDIDATES).last();
        rayon::join(time_at_once, || placed(count.into_iter().collect()))
    } else {
        let at_once = time_at_once();
        (at_once, placed(worthwhile(at_once * MARGIN).take(CANDIDATES).collect()))
    };
    let lower_bounds = candidates.into_iter().map(|(busy, groups)| (busy + pauses(groups.len()), groups));
    let mut best = (at_once, vec![everything.clone()]);
    for (lower_bound, groups) in lower_bounds.sorted_by(|a, b| a.0.total_cmp(&b.0)) {
        let to_beat = best.0.min(at_once * MARGIN);
        if lower_bound < to_beat {
            let time = lower_bound.max(time_of(&groups));
            if time < to_beat {
                best = (time, groups);
            }
        }
    }
    let within = || best.1.iter().map(|group| routes.sharing(group)).max().unwrap_or(0);
    let sharing = rayon::join(|| routes.sharing(&everything), within);
    let [bound, estimate_at_once, estimate] =
        [bound, at_once, best.0].map(|ns| Picos((f64::from(ns) * 1e3) as u64));
    Ok(Grouping { sharing, groups: best.1, bound, estimate_at_once, estimate })
}

/// `crowding` is the load of the busiest link on each transfer's route.
fn hardest_first(routes: &Routes, crowding: &[f32]) -> Vec<usize> {
    // The bits of floats that are not negative sort as the floats do.
    let hardness =
        |&transfer: &usize| Reverse((routes.bytes[transfer].to_bits(), crowding[transfer].to_bits()));
    (0..routes.bytes.len()).sorted_by_cached_key(hardness).collect()
}

/// The numbers of groups with which the busiest link carries one long message in each, or two, and so on.
fn group_counts(routes: &Routes, bound: f32) -> impl Iterator<Item = usize> {
    let longest = (0..routes.bytes.len()).flat_map(|t| routes.of(t)).map(|hop| hop.1).fold(0.0, f32::max);
    let apart = ((bound / longest - 0.01).ceil() as usize).min(MAX_GROUPS);
    (1..apart).map(move |together| apart.div_ceil(together)).dedup()
}

/// The groups, and the time that their busiest links need in all.
fn place(routes: &Routes, order: &[usize], count: usize) -> (f32, Vec<Vec<usize>>) {
    let mut loads = vec![0.0_f32; routes.ns_per_byte.len() * count];
    let mut lengths = vec![0.0_f32; count];
    let mut groups = vec![Vec::new(); count];
    let (mut peak, mut met) = (vec![0.0_f32; count], vec![0.0_f32; count]);
    for &transfer in order {
        peak.fill(0.0);
        met.fill(0.0);
        for (channel, time) in routes.of(transfer) {
            for (load, (peak, met)) in
                loads[channel * count..][..count].iter().zip(peak.iter_mut().zip(&mut met))
            {
                *peak = peak.max(load + time);
                *met += load;
            }
        }
        let cost = |&group: &usize| ((peak[group] - lengths[group]).max(0.0).to_bits(), met[group].to_bits());
        let group = (0..count).min_by_key(cost).unwrap_or(0);
        routes.of(transfer).for_each(|(channel, time)| loads[channel * count + group] += time);
        lengths[group] = lengths[group].max(peak[group]);
        groups[group].push(transfer);
    }
    groups.retain(|group| !group.is_empty());
    groups.iter_mut().for_each(|group| group.sort_unstable());
    (lengths.iter().sum(), groups)
}
