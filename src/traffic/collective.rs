//! Collective operations as steps. A rank enters its next step once it has sent and received
//! everything of this one, so nothing is stored per message.

use super::Bytes;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Algorithm {
    /// In step k, each rank sends one message to the rank k + 1 places on.
    AllToAll,
    /// All those messages in one step.
    ConcurrentAllToAll,
    /// A reduce-scatter or an all-gather, which send alike: ranks − 1 steps around a ring, in pieces of size / ranks.
    RingPass,
    /// Both, one after the other. So many rings run at once, each with its share of the size.
    RingAllreduce(usize),
    /// A reduction up a binary tree, then a broadcast down it.
    TreeAllreduce,
    /// The same in so many chunks, each of which moves on by one level in each step.
    PipelinedTree(usize),
    /// One message to each neighbour on a periodic grid with these sides; zeros are to be chosen.
    Halo(Vec<usize>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Collective {
    algorithm: Algorithm,
    ranks: usize,
    size: Bytes,
    /// For each ring, how many places on a rank's successor is.
    strides: Vec<usize>,
}

impl Collective {
    /// A grid with given sides takes the first of the `available` ranks.
    pub fn new(mut algorithm: Algorithm, available: usize, size: Bytes) -> Result<Collective, String> {
        let mut ranks = available;
        if let Algorithm::Halo(sides) = &mut algorithm {
            if sides.contains(&0) {
                *sides = squarest(available, sides.len());
            }
            ranks = sides.iter().product();
        }
        if ranks > available {
            return Err(format!("the grid needs {ranks} ranks, but the class has {available} hosts"));
        }
        if ranks < 2 {
            return Err("a collective needs at least two ranks".into());
        }
        let rings: usize = if let Algorithm::RingAllreduce(rings) = algorithm { rings } else { 1 };
        // A stride that shares no divisor with the ranks visits them all. Each is followed by its reverse.
        let visits_all = |&stride: &usize| {
            (2..=stride).all(|own| !(stride.is_multiple_of(own) && ranks.is_multiple_of(own)))
        };
        let strides = (1..=ranks / 2).filter(visits_all).flat_map(|stride| [stride, ranks - stride]);
        Ok(Collective { algorithm, ranks, size, strides: strides.cycle().take(rings).collect() })
    }

    pub fn ranks(&self) -> usize {
        self.ranks
    }

    pub fn steps(&self) -> usize {
        match self.algorithm {
            Algorithm::AllToAll | Algorithm::RingPass => self.ranks - 1,
            Algorithm::RingAllreduce(_) => 2 * (self.ranks - 1),
            Algorithm::TreeAllreduce => 4,
            Algorithm::PipelinedTree(chunks) => chunks + 2 * depth(self.ranks - 1) - 1,
            Algorithm::Halo(_) | Algorithm::ConcurrentAllToAll => 1,
        }
    }

    pub fn message_size(&self) -> Bytes {
        match self.algorithm {
            Algorithm::RingPass | Algorithm::RingAllreduce(_) => {
                Bytes(self.size.0.div_ceil((self.ranks * self.strides.len()) as u64))
            }
            Algorithm::PipelinedTree(chunks) => Bytes(self.size.0.div_ceil(chunks as u64)),
            _ => self.size,
        }
    }

    /// Whether all data is there from the start, so that the messages may go in any order.
    pub fn is_batch(&self) -> bool {
        matches!(self.algorithm, Algorithm::AllToAll | Algorithm::ConcurrentAllToAll | Algorithm::Halo(_))
    }

    /// Calls `send` with each rank that `rank` sends to in `step`, and the step that awaits the message.
    pub fn sends(&self, rank: usize, step: usize, mut send: impl FnMut(usize, usize)) {
        match (&self.algorithm, step) {
            (Algorithm::AllToAll, _) => send((rank + step + 1) % self.ranks, step),
            (Algorithm::ConcurrentAllToAll, _) => {
                (1..self.ranks).for_each(|by| send((rank + by) % self.ranks, step))
            }
            (Algorithm::RingPass | Algorithm::RingAllreduce(_), _) => {
                self.strides.iter().for_each(|stride| send((rank + stride) % self.ranks, step))
            }
            (&Algorithm::PipelinedTree(chunks), _) => {
                let [up, down] = self.passes_chunk(depth(rank), step, chunks);
                let parent = rank.checked_sub(1).filter(|_| up).map(|before| before / 2);
                parent.into_iter().chain(self.children(rank).filter(|_| down)).for_each(|to| send(to, step));
            }
            (Algorithm::TreeAllreduce, 1) if rank > 0 => send((rank - 1) / 2, 0),
            (Algorithm::TreeAllreduce, 3) => self.children(rank).for_each(|child| send(child, 2)),
            (Algorithm::TreeAllreduce, _) => {}
            (Algorithm::Halo(sides), _) => {
                let mut stride = 1;
                for &side in sides.iter().filter(|&&side| side > 1) {
                    let at = rank / stride % side;
                    for to in [(at + 1) % side, (at + side - 1) % side] {
                        send(rank - at * stride + to * stride, step);
                    }
                    stride *= side;
                }
            }
        }
    }

    /// The number of messages that `rank` awaits in `step`.
    pub fn receives(&self, rank: usize, step: usize) -> usize {
        match (&self.algorithm, step) {
            (Algorithm::AllToAll | Algorithm::RingPass | Algorithm::RingAllreduce(_), _) => {
                self.strides.len()
            }
            (Algorithm::ConcurrentAllToAll, _) => self.ranks - 1,
            (&Algorithm::PipelinedTree(chunks), _) => {
                let from_below =
                    self.children(rank).filter(|&child| self.passes_chunk(depth(child), step, chunks)[0]);
                from_below.count()
                    + usize::from(rank > 0 && self.passes_chunk(depth(rank) - 1, step, chunks)[1])
            }
            (Algorithm::TreeAllreduce, 0) => self.children(rank).count(),
            (Algorithm::TreeAllreduce, _) => usize::from(step == 2 && rank > 0),
            (Algorithm::Halo(sides), _) => 2 * sides.iter().filter(|&&side| side > 1).count(),
        }
    }

    /// The source and destination rank of every message, step by step.
    pub fn pairs(&self) -> Vec<(usize, usize)> {
        let mut pairs = Vec::new();
        for (step, rank) in itertools::iproduct!(0..self.steps(), 0..self.ranks) {
            self.sends(rank, step, |to, _| pairs.push((rank, to)));
        }
        pairs
    }

    /// Whether the ranks of one depth send a chunk up in a step, and whether down. The deepest begin.
    fn passes_chunk(&self, own: usize, step: usize, chunks: usize) -> [bool; 2] {
        let deepest: usize = depth(self.ranks - 1);
        [deepest - own, deepest + own].map(|first| (first..first + chunks).contains(&step))
    }

    /// How many messages all ranks send in the fullest step.
    pub fn most_at_once(&self) -> usize {
        self.ranks * self.receives(0, 0).max(1)
    }

    fn children(&self, rank: usize) -> std::ops::Range<usize> {
        2 * rank + 1..(2 * rank + 3).min(self.ranks)
    }
}

/// In a binary tree whose root is rank 0.
fn depth(rank: usize) -> usize {
    (rank + 1).ilog2() as usize
}

/// Sides with the product `ranks`, as close to each other as its divisors allow.
pub(super) fn squarest(ranks: usize, dimensions: usize) -> Vec<usize> {
    if dimensions == 1 {
        return vec![ranks];
    }
    let divisors = (1..=ranks).filter(|&side| ranks.is_multiple_of(side));
    let grids = divisors.map(|side| [squarest(ranks / side, dimensions - 1), vec![side]].concat());
    grids.min_by_key(|sides| sides.iter().sum::<usize>()).unwrap_or_else(|| vec![ranks])
}

#[cfg(test)]
mod tests {
    use itertools::{Itertools, iproduct};

    use super::*;

    fn all(ranks: usize) -> [Collective; 9] {
        use Algorithm::*;
        [
            AllToAll,
            RingAllreduce(1),
            TreeAllreduce,
            Halo(vec![0; 2]),
            Halo(vec![0; 3]),
            ConcurrentAllToAll,
            RingPass,
            RingAllreduce(3),
            PipelinedTree(5),
        ]
        .map(|algorithm| Collective::new(algorithm, ranks, Bytes(1000)).unwrap())
    }

    #[test]
    fn every_message_is_awaited() {
        for collective in (2..30).flat_map(all) {
            let places = || iproduct!(0..collective.ranks(), 0..collective.steps());
            let mut sent = Vec::new();
            places().for_each(|(rank, step)| {
                collective.sends(rank, step, |to, awaited| sent.push((to, awaited)))
            });
            let counts = sent.into_iter().counts();
            for (rank, step) in places() {
                let sent = counts.get(&(rank, step)).copied().unwrap_or(0);
                assert_eq!(sent, collective.receives(rank, step), "{collective:?} {rank} {step}");
            }
            assert!(collective.pairs().iter().all(|(from, to)| from != to));
        }
    }

    #[test]
    fn message_counts_match_the_textbook() {
        assert_eq!(
            all(27).map(|c| c.pairs().len()),
            [27 * 26, 2 * 26 * 27, 2 * 26, 4 * 27, 6 * 27, 27 * 26, 26 * 27, 6 * 26 * 27, 10 * 26]
        );
        assert!(all(27)[0].pairs().iter().all_unique());
        assert_eq!((squarest(648, 2), squarest(1024, 3)), (vec![27, 24], vec![16, 8, 8]));
    }
}
