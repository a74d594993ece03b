//! The event queue: a timing wheel that is exact to the picosecond.
//!
//! Events of the next 8 µs wait unsorted in buckets of 4 ns. When a bucket's turn comes,
//! it is dealt into one list per picosecond. Later events wait in a heap. Events of one instant
//! come out in the order in which they went in.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::sim::Picos;

const TICK_BITS: u32 = 12;
const TICKS: usize = 1 << TICK_BITS;
pub(in crate::sim) const BUCKET: Picos = Picos(TICKS as u64);
const BUCKETS: usize = 2048;
/// Buckets grow by chunks from a common pool, so memory follows the events that are pending.
const CHUNK: usize = 32;
const NONE: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Entry<E> {
    event: E,
    /// In a bucket, the picosecond within it; in the open bucket, the next entry of that picosecond.
    word: u32,
}

#[derive(Clone, Copy)]
struct List {
    first: u32,
    last: u32,
}

pub(in crate::sim) struct Wheel<E> {
    /// The number, counted from time zero, of the bucket that is being emptied.
    turn: u64,
    open: Vec<Entry<E>>,
    ticks: Box<[List; TICKS]>,
    tick_bits: [u64; TICKS / 64],
    /// Which words of `tick_bits` are not zero.
    tick_words: u64,
    /// Indices into `pool`.
    buckets: Box<[List; BUCKETS]>,
    bucket_bits: [u64; BUCKETS / 64],
    pool: Vec<Entry<E>>,
    /// By chunk, where the next chunk of its bucket starts.
    chain: Vec<u32>,
    spare: Vec<u32>,
    far: BinaryHeap<Reverse<(Picos, u64, E)>>,
    far_count: u64,
}

impl<E: Copy + Ord> Wheel<E> {
    pub fn new() -> Wheel<E> {
        let empty = List { first: NONE, last: NONE };
        Wheel {
            turn: 0,
            open: Vec::new(),
            ticks: Box::new([empty; TICKS]),
            tick_bits: [0; TICKS / 64],
            tick_words: 0,
            buckets: Box::new([empty; BUCKETS]),
            bucket_bits: [0; BUCKETS / 64],
            pool: Vec::new(),
            chain: Vec::new(),
            spare: Vec::new(),
            far: BinaryHeap::new(),
            far_count: 0,
        }
    }

    /// `time` must not be before that of the last event taken.
    #[inline(always)]
    pub fn push(&mut self, time: Picos, event: E) {
        let turn = time.0 >> TICK_BITS;
        if (turn - self.turn).wrapping_sub(1) >= BUCKETS as u64 - 1 {
            return self.push_outside(time, event);
        }
        let bucket = turn as usize % BUCKETS;
        let mut at = self.buckets[bucket].last.wrapping_add(1);
        if (at as usize).is_multiple_of(CHUNK) {
            at = self.extend(bucket, event);
        }
        self.buckets[bucket].last = at;
        self.pool[at as usize] = Entry { event, word: time.0 as u32 % TICKS as u32 };
    }

    /// The next event of the open bucket.
    #[inline(always)]
    pub fn pop(&mut self) -> Option<(Picos, E)> {
        if self.tick_words == 0 {
            return None;
        }
        let word = self.tick_words.trailing_zeros() as usize % (TICKS / 64);
        let bits = self.tick_bits[word];
        let tick = (word * 64 + bits.trailing_zeros() as usize) % TICKS;
        let entry = self.open[self.ticks[tick].first as usize];
        self.ticks[tick].first = entry.word;
        let bits = bits & (bits - u64::from(entry.word == NONE));
        self.tick_bits[word] = bits;
        self.tick_words &= !(u64::from(bits == 0) << word);
        Some((Picos((self.turn << TICK_BITS) + tick as u64), entry.event))
    }

    /// Opens the next bucket that has events, once `pop` has emptied the last. False if none has.
    pub fn advance(&mut self) -> bool {
        let far = self.far.peek().map(|far| far.0.0.0 >> TICK_BITS);
        let Some(turn) = self.next_turn().or(far) else { return false };
        self.turn = turn;
        self.open.clear();
        let bucket = turn as usize % BUCKETS;
        self.bucket_bits[bucket / 64] &= !(1 << (bucket % 64));
        let List { mut first, last } =
            std::mem::replace(&mut self.buckets[bucket], List { first: NONE, last: NONE });
        while first != NONE {
            let is_last = first as usize / CHUNK == last as usize / CHUNK;
            for at in first as usize..if is_last { last as usize + 1 } else { first as usize + CHUNK } {
                let Entry { event, word } = self.pool[at];
                self.deal(word as usize, event);
            }
            self.spare.push(first);
            first = if is_last { NONE } else { self.chain[first as usize / CHUNK] };
        }
        while let Some(&Reverse((time, _, event))) = self.far.peek() {
            if (time.0 >> TICK_BITS) - turn >= BUCKETS as u64 {
                break;
            }
            self.far.pop();
            self.push(time, event);
        }
        true
    }

    /// Shows the events of the open bucket in their order, and returns how many it has had.
    #[inline]
    pub fn preview(&self, mut visit: impl FnMut(Picos, E)) -> usize {
        for word in ones(self.tick_words) {
            for tick in ones(self.tick_bits[word]).map(|bit| word * 64 + bit) {
                let mut next = self.ticks[tick].first;
                while let Some(entry) = self.open.get(next as usize) {
                    visit(Picos((self.turn << TICK_BITS) + tick as u64), entry.event);
                    next = entry.word;
                }
            }
        }
        self.open.len()
    }

    /// No event is due before this.
    pub fn earliest(&self) -> Picos {
        let far = || self.far.peek().map(|far| far.0.0);
        let turn: Option<u64> = if self.tick_words == 0 { self.next_turn() } else { Some(self.turn) };
        turn.map(|turn| Picos(turn << TICK_BITS)).or_else(far).unwrap_or(Picos::LIMIT)
    }

    fn next_turn(&self) -> Option<u64> {
        let mut turn = self.turn + 1;
        while turn < self.turn + BUCKETS as u64 {
            let bucket = turn as usize % BUCKETS;
            match self.bucket_bits[bucket / 64] >> (bucket % 64) {
                0 => turn += 64 - bucket as u64 % 64,
                bits => return Some(turn + u64::from(bits.trailing_zeros())),
            }
        }
        None
    }

    #[inline]
    fn deal(&mut self, tick: usize, event: E) {
        let at = self.open.len() as u32;
        self.open.push(Entry { event, word: NONE });
        let list = &mut self.ticks[tick % TICKS];
        match list.first {
            NONE => list.first = at,
            _ => self.open[list.last as usize].word = at,
        }
        list.last = at;
        self.tick_bits[tick % TICKS / 64] |= 1 << (tick % 64);
        self.tick_words |= 1 << (tick % TICKS / 64);
    }

    #[inline(never)]
    fn push_outside(&mut self, time: Picos, event: E) {
        if time.0 >> TICK_BITS == self.turn {
            self.deal(time.0 as usize % TICKS, event);
        } else {
            self.far_count += 1;
            self.far.push(Reverse((time, self.far_count, event)));
        }
    }

    /// Adds a chunk to a bucket, and returns where it starts.
    #[inline(never)]
    fn extend(&mut self, bucket: usize, filler: E) -> u32 {
        let start = self.spare.pop().unwrap_or_else(|| {
            self.pool.extend([Entry { event: filler, word: 0 }; CHUNK]);
            self.chain.push(NONE);
            (self.pool.len() - CHUNK) as u32
        });
        match self.buckets[bucket].last {
            NONE => {
                self.buckets[bucket].first = start;
                self.bucket_bits[bucket / 64] |= 1 << (bucket % 64);
            }
            last => self.chain[last as usize / CHUNK] = start,
        }
        start
    }
}

/// The places of the bits that are set.
#[inline]
fn ones(bits: u64) -> impl Iterator<Item = usize> {
    let some = |bits: u64| (bits != 0).then_some(bits);
    std::iter::successors(some(bits), move |bits| some(bits & (bits - 1)))
        .map(|bits| bits.trailing_zeros() as usize)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn the_wheel_agrees_with_a_heap_at_every_distance() {
        let mut rng = rand_pcg::Pcg64Mcg::seed_from_u64(1);
        let (mut wheel, mut heap) = (Wheel::new(), BinaryHeap::new());
        let (mut now, mut count) = (Picos::ZERO, 0u32);
        let horizon = (BUCKETS * TICKS) as u64;
        while count < 200_000 || !heap.is_empty() {
            let burst = if rng.random_ratio(1, 500) { 300 } else { rng.random_range(0..2) };
            let reach = [1, 3, 2_000, 500_000, horizon + 2_000, 40 * horizon][rng.random_range(0..6)];
            for _ in 0..if count < 200_000 { burst } else { 0 } {
                let time = now + Picos(reach - 1 - rng.random_range(0..reach.min(4_000)));
                count += 1;
                wheel.push(time, count);
                heap.push(Reverse((time, count)));
            }

            let next = wheel.pop().or_else(|| wheel.advance().then(|| wheel.pop())?);
            assert_eq!(next, heap.pop().map(|first| first.0));
            now = next.map_or(now, |next| next.0);
        }
    }
}
