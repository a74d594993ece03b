//! Runs a collective step by step, each rank at its own pace.

use rustc_hash::FxHashMap;

use super::{Built, ClassFigures, Driver, Members, Outlet, batch};
use crate::error::{Error, Result};
use crate::sim::{Message, Rank};
use crate::traffic::{Algorithm, Bytes, Collective, Picos, Schedule};

const USUAL_SIZE: Bytes = Bytes(64 << 10);
/// A batch holds every message, so an all-to-all among more than 2,048 ranks is refused.
const MAX_BATCH: usize = 1 << 22;

pub(super) fn build<'a>(members: Members<'a>, algorithm: &Algorithm) -> Result<Built<'a>> {
    let class = members.class;
    let collective =
        Collective::new(algorithm.clone(), members.sources.len(), members.fixed_size(USUAL_SIZE)?)
            .map_err(Error::Refused)?;
    let ranks = members.sources[..collective.ranks()].to_vec();
    let rounds = Rounds::new(&members);
    if class.schedule == Schedule::Cams {
        if !collective.is_batch() {
            return Err(Error::Refused(
                "this collective is no batch: each step needs the data of the last".into(),
            ));
        }
        if collective.steps() * ranks.len() > MAX_BATCH {
            return Err(Error::Refused(format!(
                "the batch is too large to group; the limit is {MAX_BATCH} messages"
            )));
        }
        let message = |(from, to): (usize, usize)| (ranks[from], ranks[to], collective.message_size());
        let batch =
            batch::Batch::new(&members, collective.pairs().into_iter().map(message).collect(), rounds)?;
        return Ok(Built::driven(batch, ranks, rounds.count.is_some()));
    }
    if collective.most_at_once() > MAX_BATCH {
        return Err(Error::Refused(format!(
            "one step would have more than {MAX_BATCH} messages, which is the limit"
        )));
    }
    let mut place_of = vec![0; members.environment.terminals.count()];
    ranks.iter().enumerate().for_each(|(place, rank)| place_of[rank.index()] = place);
    let progress = vec![Progress::default(); ranks.len()];
    let arrived = FxHashMap::default();
    let steps = Steps { collective, ranks: ranks.clone(), place_of, progress, arrived, rounds };
    Ok(Built::driven(steps, ranks, rounds.count.is_some()))
}

/// The iterations of a collective or a batch.
#[derive(Clone, Copy)]
pub(super) struct Rounds {
    pub start: Picos,
    pub compute: Picos,
    /// `None` for no end.
    pub count: Option<u64>,
    /// How many every rank has completed, and when.
    pub done: (u64, Picos),
}

impl Rounds {
    pub fn new(members: &Members) -> Rounds {
        let (start, compute) = (members.class.start, members.class.compute.unwrap_or_default());
        Rounds { start, compute, count: members.count(Some(1)), done: (0, start) }
    }

    pub fn end(&self) -> Option<Picos> {
        (Some(self.done.0) == self.count).then_some(self.done.1)
    }

    pub fn class_figures(&self, groups: Option<usize>) -> ClassFigures {
        let (done, at) = self.done;
        let mut class_figures = ClassFigures::new();
        class_figures.insert("iterations".into(), done.into());
        class_figures.insert(
            "iteration_ns".into(),
            (done > 0).then(|| at.since(self.start).as_ns() / done as f64).into(),
        );
        class_figures.extend(groups.map(|groups| ("groups".into(), groups.into())));
        class_figures
    }
}

struct Steps {
    collective: Collective,
    ranks: Vec<Rank>,
    /// By `Rank`, its place in `ranks`.
    place_of: Vec<usize>,
    progress: Vec<Progress>,
    /// By place and step, the messages that have come; a fast neighbour may be steps ahead.
    arrived: FxHashMap<(usize, u64), usize>,
    rounds: Rounds,
}

#[derive(Clone, Copy, Default)]
struct Progress {
    /// Counted through all iterations.
    step: u64,
    /// Whether the step's messages have been posted.
    entered: bool,
    unsent: usize,
}

impl Steps {
    fn enter(&mut self, place: usize, out: &mut Outlet) {
        let progress = &mut self.progress[place];
        let step = progress.step % self.collective.steps() as u64;
        progress.entered = true;
        self.collective.sends(place, step as usize, |to, awaited| {
            let tag = progress.step - step + awaited as u64;
            out.post(self.ranks[place], self.ranks[to], self.collective.message_size(), tag);
            progress.unsent += 1;
        });
    }

    fn advance(&mut self, place: usize, out: &mut Outlet) {
        let steps = self.collective.steps() as u64;
        loop {
            let Progress { step, entered, unsent } = self.progress[place];
            let arrived = self.arrived.get(&(place, step)).copied().unwrap_or(0);
            if !entered || unsent > 0 || arrived < self.collective.receives(place, (step % steps) as usize) {
                return;
            }
            self.arrived.remove(&(place, step));
            self.progress[place] = Progress { step: step + 1, ..Progress::default() };
            if (step + 1) % steps == 0 {
                return self.end_iteration(place, (step + 1) / steps, out);
            }
            self.enter(place, out);
        }
    }

    fn end_iteration(&mut self, place: usize, iterations: u64, out: &mut Outlet) {
        // The ranks that have ended an iteration are counted under a place that no rank has.
        let key = (usize::MAX, iterations);
        let ended = self.arrived.entry(key).or_default();
        *ended += 1;
        if *ended == self.ranks.len() {
            self.arrived.remove(&key);
            self.rounds.done = (iterations, out.now());
        }
        if Some(iterations) != self.rounds.count {
            out.wake_at(out.now() + self.rounds.compute, place as u64);
        }
    }
}

impl Driver for Steps {
    fn start(&mut self, out: &mut Outlet) {
        (0..self.ranks.len()).for_each(|place| out.wake_at(self.rounds.start, place as u64));
    }

    fn timer(&mut self, place: u64, out: &mut Outlet) {
        self.enter(place as usize, out);
        self.advance(place as usize, out);
    }

    fn sent(&mut self, message: &Message, out: &mut Outlet) {
        let place = self.place_of[message.source.index()];
        self.progress[place].unsent -= 1;
        self.advance(place, out);
    }

    fn delivered(&mut self, message: &Message, out: &mut Outlet) {
        let place = self.place_of[message.destination.index()];
        *self.arrived.entry((place, message.tag)).or_default() += 1;
        self.advance(place, out);
    }

    fn end(&self) -> Option<Picos> {
        self.rounds.end()
    }

    fn class_figures(&self, _: Picos) -> std::result::Result<ClassFigures, String> {
        Ok(self.rounds.class_figures(None))
    }
}
