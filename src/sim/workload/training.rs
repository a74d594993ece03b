//! A training job with tensor, data, pipeline and expert parallelism.
//!
//! Every rank runs the same program, at its own pace. It sends without waiting, and waits for what it must
//! receive. The pipeline's schedule is GPipe's:
//!
//! ```text
//! forward, for each microbatch:   receive from the stage before, the layers, send to the next stage
//! backward, for each microbatch:  the same the other way, with twice the computation
//! a ring all-reduce of the gradients in the data group
//!
//! a layer:  compute, a ring all-reduce in the tensor group, two all-to-alls among the experts
//! ```

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::collective::Rounds;
use super::{Built, ClassFigures, Driver, Members, Outlet};
use crate::error::{Error, Result};
use crate::fabric::Gbps;
use crate::sim::{Message, Rank};
use crate::traffic::{Bytes, Groups, Parallelism, Picos, Training, along, rail_by_rail, with_all_rails};

const USUAL_GRADIENTS: Bytes = Bytes(16 << 20);
const USUAL_COMPUTE: Picos = Picos::us(1_000);

/// Marks the token of a timer as the tag of a transfer within a server. Any other is a rank that goes on.
const TRANSFER: u64 = 1 << 47;

#[derive(Clone, Copy, PartialEq)]
enum Exchange {
    Tensor,
    Data,
    Experts,
    Forward,
    Backward,
}

#[derive(Clone, Copy)]
enum Step {
    Compute(Picos),
    /// To each partner.
    Send(Exchange, Bytes),
    Receive(Exchange),
}

#[derive(Clone, Copy, Default)]
struct Progress {
    iteration: u64,
    /// Its place in the program: a block, the round of that block, and the step in it.
    block: usize,
    round: usize,
    step: usize,
    /// It computes, or is between two iterations.
    is_busy: bool,
    /// The parts that its present step waits for.
    awaited: Option<usize>,
    /// By `Exchange`.
    sent: [u32; 5],
    received: [u32; 5],
    end: Picos,
}

struct Job {
    groups: Groups,
    /// The adapters of each server.
    servers: Vec<Vec<Rank>>,
    server_rate: Gbps,
    /// Blocks of steps, and how often each is run.
    program: Vec<(Vec<Step>, usize)>,
    progress: Vec<Progress>,
    /// By tag, the parts that have arrived.
    arrived: FxHashMap<u64, usize>,
    /// By iteration, the ranks that have ended it.
    ended: FxHashMap<u64, usize>,
    rounds: Rounds,
    /// An iteration's time if all transfers took none: the computation, and the pipeline's bubble.
    ideal: Picos,
}

pub(super) fn build<'a>(members: Members, sizes: Parallelism) -> Result<Built<'a>> {
    let servers: Vec<Vec<Rank>> =
        with_all_rails(&members.servers(), |rank| members.environment.fabric[members.host(rank)].rail());
    let groups: Groups =
        sizes.on(servers.len(), servers.iter().map(Vec::len).max().unwrap_or(1)).map_err(Error::Refused)?;
    let (settings, rounds) = (members.class.training.unwrap_or_default(), Rounds::new(&members));
    let (compute, microbatches) =
        (members.class.compute.unwrap_or(USUAL_COMPUTE), f64::from(settings.microbatches));
    if compute < Picos::ns(1) && groups.ranks() == 1 {
        return Err(Error::Refused("one rank that does not compute has nothing to do".into()));
    }
    let job = Job {
        program: program(&groups, &settings, compute, members.fixed_size(USUAL_GRADIENTS)?),
        progress: vec![Progress { is_busy: true, ..Progress::default() }; groups.ranks()],
        arrived: FxHashMap::default(),
        ended: FxHashMap::default(),
        ideal: compute.times((microbatches + groups.pipeline as f64 - 1.0) / microbatches),
        server_rate: settings.server_rate,
        groups,
        rounds,
        servers,
    };
    let sources: Vec<Rank> = job.servers.iter().flatten().copied().unique().collect();
    Ok(Built::driven(job, sources, rounds.count.is_some()))
}

fn program(
    groups: &Groups,
    settings: &Training,
    compute: Picos,
    gradients: Bytes,
) -> Vec<(Vec<Step>, usize)> {
    let Training { microbatches, layers, activations, .. } = *settings;
    let exchange = |kind: Exchange, whole: Bytes, ranks: usize, rounds: usize| {
        (
            vec![Step::Send(kind, Bytes(whole.0.div_ceil(ranks as u64))), Step::Receive(kind)],
            if ranks > 1 { rounds } else { 0 },
        )
    };
    let all_reduce =
        |kind: Exchange, whole: Bytes, ranks: usize| exchange(kind, whole, ranks, 2 * (ranks - 1));
    let pass = |direction: Exchange, thirds: f64| {
        let layer = [
            (
                vec![Step::Compute(
                    compute.times(thirds / 3.0 / f64::from(microbatches) / f64::from(layers)),
                )],
                1,
            ),
            all_reduce(Exchange::Tensor, activations, groups.tensor),
            exchange(Exchange::Experts, activations, groups.expert, 2),
        ];
        let all_layers = std::iter::repeat_n(layer, layers.into()).flatten();
        let microbatch = [(vec![Step::Receive(direction)], 1)].into_iter().chain(all_layers);
        std::iter::repeat_n(
            microbatch.chain([(vec![Step::Send(direction, activations)], 1)]),
            microbatches.into(),
        )
        .flatten()
    };
    let blocks = pass(Exchange::Forward, 1.0).chain(pass(Exchange::Backward, 2.0));
    blocks.chain([all_reduce(Exchange::Data, gradients, groups.data)]).filter(|block| block.1 > 0).collect()
}

/// Names what a rank receives in one step. A rank takes 20 bits.
fn tag(rank: usize, kind: Exchange, number: u32) -> u64 {
    (rank as u64) << 27 | (kind as u64) << 24 | u64::from(number & 0xff_ffff)
}

impl Job {
    /// The ranks that one sends to, or else those that it receives from.
    fn partners(&self, rank: usize, kind: Exchange, sends: bool) -> Vec<usize> {
        let Groups { tensor, data, expert, .. } = self.groups;
        let neighbour = |ring: (usize, usize)| vec![along(rank, ring, if sends { 1 } else { ring.1 - 1 })];
        match kind {
            Exchange::Tensor => neighbour((1, tensor)),
            Exchange::Data => neighbour((tensor, data)),
            Exchange::Experts => (1..expert).map(|by| along(rank, (tensor, expert), by)).collect(),
            _ if (kind == Exchange::Forward) == sends => {
                Vec::from_iter(Some(rank + tensor * data).filter(|&next| next < self.groups.ranks()))
            }
            _ => Vec::from_iter(rank.checked_sub(tensor * data)),
        }
    }

    /// The pairs of adapters that share a transfer. `None` within a server.
    fn rails(&self, from: usize, to: usize) -> Option<impl ExactSizeIterator<Item = (Rank, Rank)>> {
        let [from, to] = [from, to].map(|rank| self.groups.slot(rank));
        (from.server != to.server)
            .then(|| rail_by_rail(from.adapters(&self.servers), to.adapters(&self.servers)))
    }

    fn send(&mut self, rank: usize, kind: Exchange, bytes: Bytes, out: &mut Outlet) {
        let number: u32 = self.progress[rank].sent[kind as usize];
        self.progress[rank].sent[kind as usize] = number.wrapping_add(1);
        // Transfers within the server share the rank's link there.
        let mut free: Picos = out.now();
        for to in self.partners(rank, kind, true) {
            let Some(rails) = self.rails(rank, to) else {
                free = (free + bytes.time_at(self.server_rate)).min(Picos::LIMIT);
                out.wake_at(free, TRANSFER | tag(to, kind, number));
                continue;
            };
            let part = Bytes(bytes.0.div_ceil(rails.len() as u64));
            rails
                .for_each(|(source, destination)| out.post(source, destination, part, tag(to, kind, number)));
        }
    }

    /// Whether all that the rank's step waits for is there.
    fn receive(&mut self, rank: usize, kind: Exchange) -> bool {
        let parts = || {
            self.partners(rank, kind, false)
                .into_iter()
                .map(|from| self.rails(from, rank).map_or(1, |own| own.len()))
                .sum()
        };
        let awaited: usize = self.progress[rank].awaited.unwrap_or_else(parts);
        let own: &mut Progress = &mut self.progress[rank];
        let tag: u64 = tag(rank, kind, own.received[kind as usize]);
        own.awaited = (self.arrived.get(&tag).copied().unwrap_or(0) < awaited).then_some(awaited);
        if own.awaited.is_none() {
            self.arrived.remove(&tag);
            own.received[kind as usize] = own.received[kind as usize].wrapping_add(1);
        }
        own.awaited.is_none()
    }

    fn advance(&mut self, rank: usize, out: &mut Outlet) {
        while !self.progress[rank].is_busy {
            let Progress { block, round, step, .. } = self.progress[rank];
            let Some((steps, rounds)) = self.program.get(block) else { return self.end_iteration(rank, out) };
            let next: (usize, usize, usize) = match (round + 1 < *rounds, step + 1 < steps.len()) {
                (_, true) => (block, round, step + 1),
                (true, false) => (block, round + 1, 0),
                (false, false) => (block + 1, 0, 0),
            };
            let step: Step = steps[step];
            match step {
                Step::Compute(time) => {
                    self.progress[rank].is_busy = true;
                    out.wake_at(out.now() + time, rank as u64);
                }
                Step::Send(kind, bytes) => self.send(rank, kind, bytes, out),
                Step::Receive(kind) if self.receive(rank, kind) => {}
                Step::Receive(_) => return,
            }
            let own: &mut Progress = &mut self.progress[rank];
            (own.block, own.round, own.step) = next;
        }
    }

    fn end_iteration(&mut self, rank: usize, out: &mut Outlet) {
        let own: &mut Progress = &mut self.progress[rank];
        *own = Progress { iteration: own.iteration + 1, block: 0, is_busy: true, end: out.now(), ..*own };
        let ended: &mut usize = self.ended.entry(own.iteration).or_default();
        *ended += 1;
        if *ended == self.groups.ranks() {
            self.ended.remove(&own.iteration);
            self.rounds.done = (own.iteration, out.now());
        }
        if Some(own.iteration) != self.rounds.count {
            // A picosecond later, so that the clock moves even if an iteration takes no time.
            out.wake_at(out.now() + Picos(1), rank as u64);
        }
    }

    fn arrive(&mut self, tag: u64, out: &mut Outlet) {
        *self.arrived.entry(tag).or_default() += 1;
        self.advance((tag >> 27) as usize, out);
    }
}

impl Driver for Job {
    fn start(&mut self, out: &mut Outlet) {
        (0..self.groups.ranks() as u64).for_each(|rank| out.wake_at(self.rounds.start, rank));
    }

    fn timer(&mut self, token: u64, out: &mut Outlet) {
        if token & TRANSFER != 0 {
            return self.arrive(token & !TRANSFER, out);
        }
        let rank: usize = token as usize;
        self.progress[rank].is_busy = false;
        self.advance(rank, out);
    }

    fn delivered(&mut self, message: &Message, out: &mut Outlet) {
        self.arrive(message.tag, out);
    }

    fn end(&self) -> Option<Picos> {
        self.rounds.end()
    }

    fn rank_ends(&self) -> Vec<(Rank, Option<Picos>)> {
        let adapters = |(rank, own): (usize, &Progress)| {
            self.groups
                .slot(rank)
                .adapters(&self.servers)
                .iter()
                .map(|&adapter| (adapter, (Some(own.iteration) == self.rounds.count).then_some(own.end)))
                .collect_vec()
        };
        self.progress.iter().enumerate().flat_map(adapters).collect()
    }

    fn class_figures(&self, _: Picos) -> std::result::Result<ClassFigures, String> {
        let mut figures: ClassFigures = self.rounds.class_figures(None);
        let share =
            figures["iteration_ns"].as_f64().map(|time| (1.0 - self.ideal.as_ns() / time.max(1e-3)).max(0.0));
        figures.insert("waiting_share".into(), share.into());
        Ok(figures)
    }
}
