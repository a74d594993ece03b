//! Finds the flow of a source, a destination and a class.
//!
//! A source has few flows at a time, so they share one cache line, which can be prefetched. Any more go into a hash map.

use prefetch_index::prefetch_index;
use rustc_hash::FxHashMap;

use crate::sim::Rank;
use crate::sim::table::FlowId;

const PLACES: usize = 7;
/// An entry holds a class in 10 bits, a destination in 24, and the flow in these.
const FLOW_BITS: u32 = 30;
const FREE: u64 = u64::MAX;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line {
    entries: [u64; PLACES],
    /// How many of the source's flows are in the hash map.
    further: u32,
}

pub(in crate::sim) struct FlowIndex {
    /// By source.
    lines: Vec<Line>,
    further: FxHashMap<(Rank, u64), FlowId>,
}

#[inline]
fn key(destination: Rank, class: u16) -> u64 {
    u64::from(class) << 24 | u64::from(destination.0)
}

impl Line {
    /// The first place whose entry passes the test, or `PLACES`. It has no branch, since none could be predicted.
    #[inline]
    fn find(&self, test: impl Fn(u64) -> bool) -> usize {
        let bits = self.entries.iter().enumerate().map(|(place, &entry)| u32::from(test(entry)) << place);
        bits.fold(1 << PLACES, |all, bit| all | bit).trailing_zeros() as usize
    }
}

impl FlowIndex {
    pub fn new(ranks: usize) -> FlowIndex {
        FlowIndex {
            lines: vec![Line { entries: [FREE; PLACES], further: 0 }; ranks],
            further: FxHashMap::default(),
        }
    }

    #[inline]
    pub fn prefetch(&self, source: Rank) {
        prefetch_index(&self.lines, source.index());
    }

    #[inline]
    pub fn get(&self, source: Rank, destination: Rank, class: u16) -> Option<FlowId> {
        let (line, key) = (&self.lines[source.index()], key(destination, class));
        match line.entries.get(line.find(|entry| entry >> FLOW_BITS == key)) {
            Some(entry) => Some(FlowId(*entry as u32 % (1 << FLOW_BITS))),
            None if line.further == 0 => None,
            None => self.further.get(&(source, key)).copied(),
        }
    }

    #[inline]
    pub fn insert(&mut self, source: Rank, destination: Rank, class: u16, flow: FlowId) {
        let (line, key) = (&mut self.lines[source.index()], key(destination, class));
        match line.find(|entry| entry == FREE) {
            PLACES => {
                line.further += 1;
                self.further.insert((source, key), flow);
            }
            place => line.entries[place] = key << FLOW_BITS | u64::from(flow.0),
        }
    }

    #[inline]
    pub fn remove(&mut self, source: Rank, destination: Rank, class: u16) {
        let (line, key) = (&mut self.lines[source.index()], key(destination, class));
        match line.find(|entry| entry >> FLOW_BITS == key) {
            PLACES => line.further -= u32::from(self.further.remove(&(source, key)).is_some()),
            place => line.entries[place] = FREE,
        }
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.lines.iter().flat_map(|line| line.entries).filter(|&entry| entry != FREE).count()
            + self.further.len()
    }
}
