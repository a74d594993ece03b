//! The channels that the transfers of a batch cross, cables to hosts included.

use std::ops::Range;

use itertools::Itertools;
use rayon::prelude::*;

use super::{Conditions, Transfer};
use crate::error::{Error, Result};
use crate::fabric::{Fabric, Links, Node, Position};
use crate::routing::{Routing, Vl};

/// The transfers whose routes are followed together.
const BLOCK: usize = 512;

#[derive(Clone, Copy)]
pub(super) struct ChannelUse {
    /// Numbered densely over the batch.
    pub channel: u32,
    pub vl: Vl,
}

pub(super) struct Routes {
    /// By transfer, where its hops start; one more entry closes the last.
    first: Vec<usize>,
    pub hops: Vec<ChannelUse>,
    /// By channel.
    pub ns_per_byte: Vec<f32>,
    /// By transfer.
    pub bytes: Vec<f32>,
}

impl Routes {
    pub fn new(
        fabric: &Fabric,
        routing: &Routing,
        conditions: &Conditions,
        batch: &[Transfer],
    ) -> Result<Routes> {
        let links = Links::new(fabric);
        let blocks: Vec<_> =
            batch.par_chunks(BLOCK).map(|block| follow(fabric, routing, &links, block)).collect();
        let mut ns_per_byte = vec![0.0; 2 * fabric.slot_count()];
        for switch in fabric.switch_ids() {
            for (port, _) in fabric.cables_of(switch) {
                let rate = (conditions.rate)(Position { switch, port });
                ns_per_byte[2 * fabric.slot(Position { switch, port })..][..2].fill((8.0 / rate.0) as f32);
            }
        }
        let mut builder = Builder::new(&ns_per_byte);
        for (block, steps) in batch.chunks(BLOCK).zip(blocks) {
            let mut steps = steps?.into_iter().peekable();
            for (nth, transfer) in block.iter().enumerate() {
                let own = steps.peeking_take_while(|step| usize::from(step.0) == nth);
                builder.add(transfer.size.0 as f32, own.map(|step| step.1));
            }
        }
        Ok(builder.routes)
    }

    /// These transfers alone, in this order.
    pub fn select(&self, transfers: &[usize]) -> Routes {
        let mut builder = Builder::new(&self.ns_per_byte);
        transfers.iter().for_each(|&t| builder.add(self.bytes[t], self.hops[self.span(t)].iter().copied()));
        builder.routes
    }

    /// The places of a transfer's hops.
    pub fn span(&self, transfer: usize) -> Range<usize> {
        self.first[transfer]..self.first[transfer + 1]
    }

    /// Each channel of a transfer, and the nanoseconds for which the transfer holds it.
    pub fn of(&self, transfer: usize) -> impl Iterator<Item = (usize, f32)> {
        let channels = self.hops[self.span(transfer)].iter().map(|hop| hop.channel as usize);
        channels.map(move |channel| (channel, self.bytes[transfer] * self.ns_per_byte[channel]))
    }

    /// By channel, the nanoseconds that it needs for all transfers.
    pub fn loads(&self) -> Vec<f32> {
        let mut loads = vec![0.0; self.ns_per_byte.len()];
        (0..self.bytes.len()).flat_map(|t| self.of(t)).for_each(|(channel, time)| loads[channel] += time);
        loads
    }

    /// The most of these transfers that cross one channel.
    pub fn sharing(&self, transfers: &[usize]) -> usize {
        let mut counts = vec![0_u32; self.ns_per_byte.len()];
        transfers.iter().flat_map(|&t| self.of(t)).for_each(|(channel, _)| counts[channel] += 1);
        counts.into_iter().max().unwrap_or(0) as usize
    }
}

/// Numbers the channels as they turn up.
struct Builder<'a> {
    routes: Routes,
    /// Both vectors are indexed by the channels' numbers before renumbering.
    numbers: Vec<u32>,
    ns_per_byte: &'a [f32],
}

impl Builder<'_> {
    fn new(ns_per_byte: &[f32]) -> Builder<'_> {
        let routes = Routes { first: vec![0], hops: Vec::new(), ns_per_byte: Vec::new(), bytes: Vec::new() };
        Builder { routes, numbers: vec![u32::MAX; ns_per_byte.len()], ns_per_byte }
    }

    fn add(&mut self, bytes: f32, hops: impl Iterator<Item = ChannelUse>) {
        let routes = &mut self.routes;
        for hop in hops {
            let number = &mut self.numbers[hop.channel as usize];
            if *number == u32::MAX {
                *number = routes.ns_per_byte.len() as u32;
                routes.ns_per_byte.push(self.ns_per_byte[hop.channel as usize]);
            }
            routes.hops.push(ChannelUse { channel: *number, ..hop });
        }
        routes.first.push(routes.hops.len());
        routes.bytes.push(bytes);
    }
}

/// The hops of each transfer, with its index in the block. A channel's number is twice the slot of the port
/// that it leaves, plus one if a host sends into that port.
///
/// This does not use `Routing::path`: all transfers take one step before any takes the next, so that their
/// cache misses overlap.
fn follow(
    fabric: &Fabric,
    routing: &Routing,
    links: &Links,
    block: &[Transfer],
) -> Result<Vec<(u16, ChannelUse)>> {
    let (mut steps, mut walkers) = (Vec::new(), Vec::new());
    for (nth, &Transfer { source, destination, .. }) in (0..).zip(block) {
        if source != destination {
            let (at, lid) = (fabric[source].position, fabric[destination].lid);
            let sl = routing.sl(fabric, Node::Endpoint(source), lid);
            let vl = routing.sl2vl.endpoint_row(source).vl(sl);
            steps.push((nth, ChannelUse { channel: 2 * fabric.slot(at) as u32 + 1, vl }));
            routing.lft.prefetch(at.switch, lid);
            walkers.push((nth, at, lid, sl));
        }
    }
    let mut lost = None;
    for _ in 0..links.switch_count() {
        walkers.retain_mut(|(nth, at, lid, sl)| {
            let exit = Position { port: routing.lft.get(at.switch, *lid), ..*at };
            let link = links.at(exit.switch, exit.port);
            if link.is_none() && exit != fabric[block[usize::from(*nth)].destination].position {
                lost.get_or_insert(*nth);
                return false;
            }
            let vl = routing.sl2vl.row(at.switch, at.port, exit.port).vl(*sl);
            steps.push((*nth, ChannelUse { channel: 2 * fabric.slot(exit) as u32, vl }));
            let Some(link) = link else { return false };
            *at = links[link].far();
            routing.lft.prefetch(at.switch, *lid);
            true
        });
        if walkers.is_empty() {
            break;
        }
    }
    if let Some(nth) = lost.or(walkers.first().map(|looping| looping.0)) {
        let Transfer { source, destination, .. } = block[usize::from(nth)];
        let [from, to] = [source, destination].map(|host| fabric.label(Node::Endpoint(host)));
        return Err(Error::Refused(format!("the tables do not deliver from {from} to {to}")));
    }
    steps.sort_by_key(|step| step.0);
    Ok(steps)
}
