//! Collective operations as steps. A rank enters its next step once it has sent and received
//! everything of this one, so nothing is stored per message.

use super::Bytes;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Algorithm {
    /// In step k, each rank sends one message to the rank k + 1 places on.
    AllToAll,
    /// A reduce-scatter and an all-gather around a ring, in pieces of size / ranks.
    RingAllreduce,
    /// A reduction up a binary tree, then a broadcast down it.
    TreeAllreduce,
    /// One message to each neighbour on a periodic grid with these sides; zeros are to be chosen.
    Halo(Vec<usize>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Collective {
    algorithm: Algorithm,
    ranks: usize,
    size: Bytes,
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
        Ok(Collective { algorithm, ranks, size })
    }

    pub fn ranks(&self) -> usize {
        self.ranks
    }

    pub fn steps(&self) -> usize {
        match self.algorithm {
            Algorithm::AllToAll => self.ranks - 1,
            Algorithm::RingAllreduce => 2 * (self.ranks - 1),
            Algorithm::TreeAllreduce => 4,
            Algorithm::Halo(_) => 1,
        }
    }

    pub fn message_size(&self) -> Bytes {
        match self.algorithm {
            Algorithm::RingAllreduce => Bytes(self.size.0.div_ceil(self.ranks as u64)),
            _ => self.size,
        }
    }

    /// Whether all data is there from the start, so that the messages may go in any order.
    pub fn is_batch(&self) -> bool {
        matches!(self.algorithm, Algorithm::AllToAll | Algorithm::Halo(_))
    }

    /// Calls `send` with each rank that `rank` sends to in `step`, and the step that awaits the message.
    pub fn sends(&self, rank: usize, step: usize, mut send: impl FnMut(usize, usize)) {
        match (&self.algorithm, step) {
            (Algorithm::AllToAll, _) => send((rank + step + 1) % self.ranks, step),
            (Algorithm::RingAllreduce, _) => send((rank + 1) % self.ranks, step),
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
            (Algorithm::AllToAll | Algorithm::RingAllreduce, _) => 1,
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

    fn children(&self, rank: usize) -> std::ops::Range<usize> {
        2 * rank + 1..(2 * rank + 3).min(self.ranks)
    }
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

    fn all(ranks: usize) -> [Collective; 5] {
        use Algorithm::*;
        [AllToAll, RingAllreduce, TreeAllreduce, Halo(vec![0; 2]), Halo(vec![0; 3])]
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
        assert_eq!(all(27).map(|c| c.pairs().len()), [27 * 26, 2 * 26 * 27, 2 * 26, 4 * 27, 6 * 27]);
        assert!(all(27)[0].pairs().iter().all_unique());
        assert_eq!((squarest(648, 2), squarest(1024, 3)), (vec![27, 24], vec![16, 8, 8]));
    }
}
