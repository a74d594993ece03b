//! The channels that the transfers of a batch cross, cables to hosts included.

use std::ops::Range;

use super::Transfer;
use crate::error::{Error, Result};
use crate::fabric::{Fabric, LinkRate, Links, Node, Position};
use crate::routing::{Routing, Vl};

#[derive(Clone, Copy)]
pub(super) struct Hop {
    /// Numbered densely over the batch.
    pub channel: u32,
    pub vl: Vl,
}

pub(super) struct Routes {
    /// By transfer, where its hops start; one more entry closes the last.
    first: Vec<usize>,
    pub hops: Vec<Hop>,
    /// By channel.
    pub ns_per_byte: Vec<f32>,
    /// By transfer.
    pub bytes: Vec<f32>,
}

impl Routes {
    pub fn new(fabric: &Fabric, routing: &Routing, batch: &[Transfer]) -> Result<Routes> {
        let links = Links::new(fabric);
        let bytes = batch.iter().map(|transfer| transfer.size.0 as f32).collect();
        let mut routes = Routes { first: vec![0], hops: Vec::new(), ns_per_byte: Vec::new(), bytes };
        // By port slot: the channel that leaves by it, and the one that a host sends into it.
        let mut numbers = vec![[u32::MAX; 2]; fabric.slot_count()];
        let mut cross = |routes: &mut Routes, at: Position, inward: bool, vl: Vl| {
            let number = &mut numbers[fabric.slot(at)][usize::from(inward)];
            if *number == u32::MAX {
                *number = routes.ns_per_byte.len() as u32;
                let rate = fabric.cable(at).and_then(|cable| cable.rate).unwrap_or(LinkRate::EDR);
                routes.ns_per_byte.push((8.0 / rate.gbps().0) as f32);
            }
            routes.hops.push(Hop { channel: *number, vl });
        };
        for &Transfer { source, destination, .. } in batch {
            if source != destination {
                let (mut at, to) = (fabric[source].position, &fabric[destination]);
                let sl = routing.sl(fabric, Node::Endpoint(source), to.lid);
                let vl =
                    |from: Position, to: Position| routing.sl2vl.row(from.switch, from.port, to.port).vl(sl);
                cross(&mut routes, at, true, routing.sl2vl.endpoint_row(source).vl(sl));
                for link in routing.path(&links, at.switch, to.lid).map(|link| links[link]) {
                    cross(&mut routes, link.near(), false, vl(at, link.near()));
                    at = link.far();
                }
                if (Position { port: routing.lft.get(at.switch, to.lid), ..at }) != to.position {
                    let [from, to] = [source, destination].map(|host| fabric.label(Node::Endpoint(host)));
                    return Err(Error::Refused(format!("the tables do not deliver from {from} to {to}")));
                }
                cross(&mut routes, to.position, false, vl(at, to.position));
            }
            routes.first.push(routes.hops.len());
        }
        Ok(routes)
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
