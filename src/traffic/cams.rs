//! Contention-aware message scheduling: splits a batch into groups that are injected one after
//! another, so that the messages of a group seldom meet on their real routes.
//!
//! A group lasts as long as its busiest link needs. Messages are placed hardest first, each in
//! the group that it lengthens least. The cost is messages × hops × groups.

use std::cmp::Reverse;

use itertools::Itertools;
use rayon::prelude::*;

use super::{Bytes, Picos};
use crate::error::{Error, Result};
use crate::fabric::{EndpointId, Fabric, LinkRate, Links, Node, Position};
use crate::routing::Routing;

const MAX_GROUPS: usize = 64;
/// Grouping is chosen only if it is expected to be this much faster, since both times are estimates.
const MARGIN: f32 = 0.95;
/// The time of one round of a dissemination barrier, software included.
const BARRIER_ROUND: Picos = Picos::us(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Transfer {
    pub source: EndpointId,
    pub destination: EndpointId,
    pub size: Bytes,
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
pub(crate) fn group(fabric: &Fabric, routing: &Routing, batch: &[Transfer], sync: Picos) -> Result<Grouping> {
    let routes = Routes::new(fabric, routing, batch)?;
    let everything = (0..batch.len()).collect_vec();
    let loads = routes.loads(&everything);
    let bound = loads.iter().copied().fold(0.0, f32::max);
    let at_once = routes.estimate(&everything);
    let mut best = (at_once, vec![everything.clone()]);
    let sync_ns = sync.as_ns() as f32;
    let order = routes.hardest_first(&loads);
    let trials: Vec<_> = (routes.group_counts(bound, (at_once * MARGIN - bound) / sync_ns).into_par_iter())
        .map(|count| {
            let groups = routes.place(&order, count);
            let busy: f32 = groups.iter().map(|group| routes.estimate(group)).sum();
            (busy + sync_ns * (groups.len() as f32 - 1.0), groups)
        })
        .collect();
    for trial in trials {
        if trial.0 < best.0.min(at_once * MARGIN) {
            best = trial;
        }
    }
    let within = best.1.iter().map(|group| routes.sharing(group)).max().unwrap_or(0);
    let time = |ns: f32| Picos((f64::from(ns) * 1e3) as u64);
    Ok(Grouping {
        sharing: (routes.sharing(&everything), within),
        groups: best.1,
        bound: time(bound),
        estimate_at_once: time(at_once),
        estimate: time(best.0),
    })
}

/// The channels that each transfer crosses, cables to hosts included, numbered densely.
struct Routes {
    first: Vec<usize>,
    channels: Vec<u32>,
    /// By channel.
    ns_per_byte: Vec<f32>,
    /// By transfer.
    bytes: Vec<f32>,
}

impl Routes {
    fn new(fabric: &Fabric, routing: &Routing, batch: &[Transfer]) -> Result<Routes> {
        let links = Links::new(fabric);
        let bytes = batch.iter().map(|transfer| transfer.size.0 as f32).collect();
        let mut routes = Routes { first: vec![0], channels: Vec::new(), ns_per_byte: Vec::new(), bytes };
        // By port slot: the channel that leaves by it, and the one that a host sends into it.
        let mut numbers = vec![[u32::MAX; 2]; fabric.slot_count()];
        let mut cross = |routes: &mut Routes, at: Position, inward: bool| {
            let number = &mut numbers[fabric.slot(at)][usize::from(inward)];
            if *number == u32::MAX {
                *number = routes.ns_per_byte.len() as u32;
                let rate = fabric.cable(at).and_then(|cable| cable.rate).unwrap_or(LinkRate::EDR);
                routes.ns_per_byte.push((8.0 / rate.gbps().0) as f32);
            }
            routes.channels.push(*number);
        };
        for transfer in batch {
            if transfer.source != transfer.destination {
                let (from, to) = (fabric[transfer.source].position, &fabric[transfer.destination]);
                cross(&mut routes, from, true);
                let mut last = from.switch;
                for link in routing.path(&links, from.switch, to.lid) {
                    cross(&mut routes, links[link].near(), false);
                    last = links[link].to;
                }
                if (Position { switch: last, port: routing.lft.get(last, to.lid) }) != to.position {
                    let [from, to] =
                        [transfer.source, transfer.destination].map(|e| fabric.label(Node::Endpoint(e)));
                    return Err(Error::Refused(format!("the tables do not deliver from {from} to {to}")));
                }
                cross(&mut routes, to.position, false);
            }
            routes.first.push(routes.channels.len());
        }
        Ok(routes)
    }

    /// Each channel of a transfer, and the nanoseconds for which the transfer holds it.
    fn of(&self, transfer: usize) -> impl DoubleEndedIterator<Item = (usize, f32)> + Clone {
        let channels = self.channels[self.first[transfer]..self.first[transfer + 1]].iter();
        channels.map(move |&c| (c as usize, self.bytes[transfer] * self.ns_per_byte[c as usize]))
    }

    fn loads(&self, transfers: &[usize]) -> Vec<f32> {
        let mut loads = vec![0.0; self.ns_per_byte.len()];
        transfers.iter().flat_map(|&t| self.of(t)).for_each(|(channel, time)| loads[channel] += time);
        loads
    }

    fn sharing(&self, transfers: &[usize]) -> usize {
        let mut counts = vec![0; self.ns_per_byte.len()];
        transfers.iter().flat_map(|&t| self.of(t)).for_each(|(channel, _)| counts[channel] += 1);
        counts.into_iter().max().unwrap_or(0)
    }

    /// How long transfers take when all start at once.
    fn estimate(&self, transfers: &[usize]) -> f32 {
        self.loads(transfers).into_iter().fold(0.0, f32::max)
            * if transfers.len() == self.bytes.len() { 1.3 } else { 1.0 }
    }

    fn hardest_first(&self, loads: &[f32]) -> Vec<usize> {
        let crowding = |t: usize| self.of(t).map(|(channel, _)| loads[channel]).fold(0.0, f32::max);
        // The bits of floats that are not negative sort as the floats do.
        let hardness = |&t: &usize| Reverse((self.bytes[t].to_bits(), crowding(t).to_bits()));
        (0..self.bytes.len()).sorted_by_cached_key(hardness).collect()
    }

    /// The numbers of groups worth a try, when the expected gain pays for `barriers` at most.
    fn group_counts(&self, bound: f32, barriers: f32) -> Vec<usize> {
        let longest = (0..self.bytes.len()).flat_map(|t| self.of(t)).map(|hop| hop.1).fold(0.0, f32::max);
        // With this many, the busiest link carries about one long message in each.
        let apart = (bound / longest - 0.01).ceil() as usize;
        let counts = (1..=4).map(|together| apart.div_ceil(together).min(MAX_GROUPS));
        counts.filter(|&count| count > 1 && (count - 1) as f32 <= barriers).dedup().take(2).collect()
    }

    fn place(&self, order: &[usize], count: usize) -> Vec<Vec<usize>> {
        let mut loads = vec![0.0_f32; self.ns_per_byte.len() * count];
        let mut lengths = vec![0.0_f32; count];
        let mut groups = vec![Vec::new(); count];
        let (mut peak, mut met) = (vec![0.0_f32; count], vec![0.0_f32; count]);
        for &transfer in order {
            peak.fill(0.0);
            met.fill(0.0);
            for (channel, time) in self.of(transfer) {
                for (load, (peak, met)) in
                    loads[channel * count..][..count].iter().zip(peak.iter_mut().zip(&mut met))
                {
                    *peak = peak.max(load + time);
                    *met += load;
                }
            }
            let cost =
                |&group: &usize| ((peak[group] - lengths[group]).max(0.0).to_bits(), met[group].to_bits());
            let group = (0..count).min_by_key(cost).unwrap_or(0);
            self.of(transfer).for_each(|(channel, time)| loads[channel * count + group] += time);
            lengths[group] = lengths[group].max(peak[group]);
            groups[group].push(transfer);
        }
        groups.retain(|group| !group.is_empty());
        groups.iter_mut().for_each(|group| group.sort_unstable());
        groups
    }
}
