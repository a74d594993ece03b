//! Estimates how long transfers take when all start at once.
//!
//! The busiest link gives only a lower bound: it idles whenever its traffic is stuck behind
//! other traffic, and whether that happens shows only in time. So the transfers are played
//! through in a few large chunks each, with finite buffers and inputs served in turn.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use itertools::Itertools;

use super::Conditions;
use super::routes::Routes;

/// The chunks of the mean transfer, unless that would make more than `MAX_CHUNKS` in all.
const CHUNKS_EACH: usize = 48;
const MAX_CHUNKS: usize = 56_000;
/// With more transfers than this, the chunks would be too coarse to tell anything.
pub(super) const MAX_SAMPLE: usize = 5_000;
/// Fewer chunks would leave links idle for want of anything to send.
const LEAST_CREDITS: f32 = 4.0;
const NO_BUFFER: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Chunk {
    bytes: f32,
    /// The place in `Routes::hops` of the hop that it waits for, and of its last.
    hop: u32,
    last: u32,
    /// The buffer that it sits in; none at its source.
    buffer: u32,
    /// At the source, how many more follow.
    more: u32,
}

#[derive(Clone, Default)]
struct CoarseChannel {
    waiting: VecDeque<Chunk>,
    /// The buffer from which it sends, or sent last.
    input: u32,
    busy: bool,
}

/// The transfers that are simulated. Of a large batch, those are all transfers of the sources that
/// use the busiest links.
pub(super) struct Sample {
    /// Their places in the batch, ascending.
    members: Vec<usize>,
    routes: Routes,
    packet_bytes: f32,
    buffer_bytes: f32,
}

impl Sample {
    pub fn new(routes: &Routes, crowding: &[f32], conditions: &Conditions) -> Sample {
        let source = |transfer: usize| routes.of(transfer).next().map(|hop| hop.0);
        let mut travelling: Vec<(usize, usize)> =
            (0..crowding.len()).filter_map(|t| Some((source(t)?, t))).collect();
        let mut worst = vec![0.0_f32; routes.ns_per_byte.len()];
        travelling
            .iter()
            .for_each(|&(source, transfer)| worst[source] = worst[source].max(crowding[transfer]));
        if travelling.len() > MAX_SAMPLE {
            travelling
                .select_nth_unstable_by_key(MAX_SAMPLE, |&entry| (Reverse(worst[entry.0].to_bits()), entry));
        }
        let members = travelling.iter().take(MAX_SAMPLE).map(|entry| entry.1).sorted_unstable().collect_vec();
        let (packet_bytes, buffer_bytes) = (conditions.mtu.0 as f32, conditions.buffer.0 as f32);
        Sample { routes: routes.select(&members), members, packet_bytes, buffer_bytes }
    }

    /// The nanoseconds that its members among `group`, which is ascending, take together.
    pub fn time(&self, group: &[usize]) -> f32 {
        let own = self.members.iter().positions(|member| group.binary_search(member).is_ok()).collect_vec();
        let total: f64 = self.routes.bytes.iter().copied().map(f64::from).sum();
        let chunks = (self.members.len() * CHUNKS_EACH).clamp(1, MAX_CHUNKS);
        let chunk_bytes = ((total / chunks as f64) as f32).max(self.packet_bytes);
        CoarseSimulation::new(&self.routes.select(&own), chunk_bytes, self.buffer_bytes).time()
    }
}

struct CoarseSimulation<'a> {
    routes: &'a Routes,
    chunk_bytes: f32,
    /// The chunks that a buffer holds.
    credits: u32,
    vls: u32,
    channels: Vec<CoarseChannel>,
    /// By channel and VL, the chunks in the buffer at its far end.
    held: Vec<u32>,
    /// When each busy channel is free. The bits of floats that are not negative sort as the floats do.
    ends: BinaryHeap<Reverse<u64>>,
    now: f32,
}

impl<'a> CoarseSimulation<'a> {
    fn new(routes: &'a Routes, chunk_bytes: f32, buffer_bytes: f32) -> CoarseSimulation<'a> {
        let vls = routes.hops.iter().map(|hop| u32::from(hop.vl.0) + 1).max().unwrap_or(1);
        CoarseSimulation {
            routes,
            chunk_bytes,
            credits: (buffer_bytes / chunk_bytes).max(LEAST_CREDITS) as u32,
            vls,
            channels: vec![CoarseChannel::default(); routes.ns_per_byte.len()],
            held: vec![0; routes.ns_per_byte.len() * vls as usize],
            ends: BinaryHeap::new(),
            now: 0.0,
        }
    }

    /// In nanoseconds.
    fn time(mut self) -> f32 {
        let routes = self.routes;
        let travelling = || routes.bytes.iter().enumerate().map(|(t, &bytes)| (routes.span(t), bytes));
        for (span, bytes) in travelling() {
            let count = (bytes / self.chunk_bytes).round().max(1.0);
            let (hop, last) = (span.start as u32, span.end as u32 - 1);
            let chunk = Chunk { bytes: bytes / count, hop, last, buffer: NO_BUFFER, more: count as u32 - 1 };
            self.channels[routes.hops[span.start].channel as usize].waiting.push_back(chunk);
        }
        travelling().for_each(|(span, _)| self.serve(routes.hops[span.start].channel));
        while let Some(Reverse(end)) = self.ends.pop() {
            self.now = f32::from_bits((end >> 32) as u32);
            let channel = &mut self.channels[end as u32 as usize];
            let freed = channel.input;
            channel.busy = false;
            self.serve(end as u32);
            if freed != NO_BUFFER {
                self.held[freed as usize] -= 1;
                self.serve(freed / self.vls);
            }
        }
        self.now
    }

    /// Starts a chunk on the channel if it can, and so on down the chunk's route.
    fn serve(&mut self, mut index: u32) {
        let hops = &self.routes.hops;
        loop {
            let channel = &mut self.channels[index as usize];
            if channel.busy {
                return;
            }
            let buffer = |chunk: &Chunk| index * self.vls + u32::from(hops[chunk.hop as usize].vl.0);
            let able = |(_, chunk): &(usize, &Chunk)| self.held[buffer(chunk) as usize] < self.credits;
            let waiting = channel.waiting.iter().enumerate();
            let chosen = match channel.waiting.front().map(|chunk| chunk.buffer) {
                Some(NO_BUFFER) => waiting.take(4 * self.vls as usize).find(able),
                _ => waiting
                    .filter(able)
                    .min_by_key(|(_, chunk)| chunk.buffer.wrapping_sub(channel.input).wrapping_sub(1)),
            };
            let Some((place, &chunk)) = chosen else { return };
            channel.waiting.remove(place);
            channel.waiting.extend(chunk.more.checked_sub(1).map(|more| Chunk { more, ..chunk }));
            (channel.input, channel.busy) = (chunk.buffer, true);
            let end = self.now + chunk.bytes * self.routes.ns_per_byte[index as usize];
            self.ends.push(Reverse(u64::from(end.to_bits()) << 32 | u64::from(index)));
            if chunk.hop == chunk.last {
                return;
            }
            let onward = Chunk { hop: chunk.hop + 1, buffer: buffer(&chunk), more: 0, ..chunk };
            self.held[onward.buffer as usize] += 1;
            index = hops[onward.hop as usize].channel;
            self.channels[index as usize].waiting.push_back(onward);
        }
    }
}
