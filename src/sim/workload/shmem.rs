//! One-sided operations, sent one by one or gathered in a queue per destination.
//!
//! A rank's core pays for each operation and each message. The adapter carries out a lone
//! operation; a queue's operations are applied by a helper thread at the target.

use std::collections::BTreeMap;

use super::{Built, ClassFigures, Driver, Members, Outlet};
use crate::error::{Error, Result};
use crate::sim::results::Histogram;
use crate::sim::{Message, Rank};
use crate::traffic::{Bytes, Kernel, Picos, Shmem};

const WORD: Bytes = Bytes(8);

/// The two lowest bits of a timer's token; the others are a rank's place or an aggregate's number.
const RESUME: u64 = 0;
const APPLIED: u64 = 1;
const TIMEOUT: u64 = 2;

struct Queues<'a> {
    members: Members<'a>,
    settings: Shmem,
    kernel: Kernel,
    size: Bytes,
    /// What an operation adds to a message, and to the answer.
    request: Bytes,
    answer: Bytes,
    /// The operations that fill a queue; below two, each goes alone.
    capacity: usize,
    count: Option<u64>,
    cores: Vec<Core>,
    /// By `Rank`: when its helper thread is free.
    helper_free: Vec<Picos>,
    aggregates: Vec<Aggregate>,
    spare: Vec<usize>,
    measured_from: Picos,
    /// The run's duration, from which on no operation is called.
    duration: Picos,
    latency: Histogram,
    completed: u64,
    last_completion: Picos,
}

#[derive(Clone, Default)]
struct Core {
    free: Picos,
    issued: u64,
    /// By destination, the aggregate that is being filled.
    open: BTreeMap<Rank, usize>,
    under_way: u32,
    /// It sleeps until no more than this many aggregates are under way.
    blocked_above: Option<u32>,
}

/// The operations of one message.
#[derive(Default)]
struct Aggregate {
    place: usize,
    destination: Rank,
    /// When each was called.
    calls: Vec<Picos>,
    answered: bool,
}

pub(super) fn build(members: Members<'_>, kernel: Kernel) -> Result<Built<'_>> {
    let settings = members.class.shmem.clone().unwrap_or_default();
    let zero = [
        settings.quiet_every,
        settings.fence_every,
        Some(settings.window.into()),
        Some(settings.post_cost.0),
    ];
    if zero.contains(&Some(0))
        || settings.push_cost == Picos::ZERO
        || settings.copy_rate.0.is_nan()
        || settings.copy_rate.0 <= 0.0
    {
        let keys = "`quiet_every`, `fence_every`, `window`, `post_cost`, `push_cost` and `copy_rate`";
        return Err(Error::Refused(format!("{keys} must be above zero")));
    }
    if members.destinations.len() == 1 && members.sources.contains(&members.destinations[0]) {
        return Err(Error::Refused("a source has no destination other than itself".into()));
    }
    let size = members.fixed_size(WORD)?;
    let (data, answer) = settings.operation.unwrap_or(kernel.operation()).data(size);
    let request = Bytes(data.0 + Shmem::DESCRIPTOR.0);
    let (sources, count) = (members.sources.clone(), members.count(None));
    let queues = Queues {
        capacity: (settings.queue.0 / request.max(answer).0) as usize,
        cores: vec![Core::default(); sources.len()],
        helper_free: vec![Picos::ZERO; members.environment.terminals.count()],
        measured_from: members.environment.settings.warmup(count.is_some()).max(members.class.start),
        duration: Picos::LIMIT,
        aggregates: Vec::new(),
        spare: Vec::new(),
        latency: Histogram::default(),
        completed: 0,
        last_completion: Picos::ZERO,
        members,
        settings,
        kernel,
        size,
        request,
        answer,
        count,
    };
    Ok(Built::driven(queues, sources, count.is_some()))
}

impl Queues<'_> {
    fn aggregates(&self) -> bool {
        self.capacity > 1
    }

    fn has_ended(&self, core: &Core) -> bool {
        self.has_finished(core) || core.free >= self.duration
    }

    /// Whether the core has done all that its class asks for.
    fn has_finished(&self, core: &Core) -> bool {
        Some(core.issued) == self.count || self.members.class.stop.is_some_and(|stop| core.free >= stop)
    }

    fn issue(&mut self, place: usize, out: &mut Outlet) {
        let Members { sources, destinations, rng, .. } = &mut self.members;
        let targets = std::iter::repeat_with(|| destinations[self.kernel.target(destinations.len(), rng)]);
        let destination = targets.into_iter().find(|&rank| rank != sources[place]).unwrap_or_default();
        let core = &mut self.cores[place];
        let aggregate = *core.open.entry(destination).or_insert_with(|| {
            self.spare.pop().unwrap_or_else(|| {
                self.aggregates.push(Aggregate::default());
                self.aggregates.len() - 1
            })
        });
        let entry = &mut self.aggregates[aggregate];
        (entry.place, entry.destination, entry.answered) = (place, destination, false);
        entry.calls.push(out.now());
        core.issued += 1;
        if self.capacity > 1 {
            core.free += self.settings.push_cost + self.request.time_at(self.settings.copy_rate);
        }
        if entry.calls.len() >= self.capacity {
            self.flush(aggregate, out);
        } else if let Some(timeout) = self.settings.timeout.filter(|_| entry.calls.len() == 1) {
            out.wake_at(out.now() + timeout, (aggregate as u64) << 2 | TIMEOUT);
        }
    }

    fn flush(&mut self, aggregate: usize, out: &mut Outlet) {
        let Aggregate { place, destination, ref calls, .. } = self.aggregates[aggregate];
        let core = &mut self.cores[place];
        core.open.remove(&destination);
        core.free = core.free.max(out.now()) + self.settings.post_cost;
        core.under_way += 1;
        let bytes = Bytes(self.request.0 * calls.len() as u64);
        out.post_at(core.free, self.members.sources[place], destination, bytes, aggregate as u64);
    }

    fn resume(&mut self, place: usize, out: &mut Outlet) {
        if self.cores[place].free > out.now() {
            return out.wake_at(self.cores[place].free, (place as u64) << 2 | RESUME);
        }
        self.cores[place].free = out.now();
        if !self.has_ended(&self.cores[place]) {
            self.issue(place, out);
        }
        let core = &self.cores[place];
        let due = |every: Option<u64>| every.is_some_and(|every| core.issued.is_multiple_of(every));
        let (ended, quiet) = (self.has_ended(core), due(self.settings.quiet_every));
        if ended || quiet || due(self.settings.fence_every) {
            while let Some((_, &aggregate)) = self.cores[place].open.first_key_value() {
                self.flush(aggregate, out);
            }
        }
        let allowed = if quiet { 0 } else { self.settings.window - 1 };
        if !ended && self.cores[place].under_way > allowed {
            self.cores[place].blocked_above = Some(allowed);
        } else if !ended {
            self.schedule(place, out);
        }
    }

    fn schedule(&mut self, place: usize, out: &mut Outlet) {
        let (class, core) = (self.members.class, &self.cores[place]);
        // Paced ranks take turns within the period.
        let turn = core.issued as f64 + place as f64 / self.cores.len() as f64;
        let due = class.start + class.every.unwrap_or_default().times(turn);
        // At the end of the run the core wakes once more, to send what its queues hold.
        out.wake_at(due.min(self.duration).max(core.free), (place as u64) << 2 | RESUME);
    }

    fn applied(&mut self, aggregate: usize, out: &mut Outlet) {
        let entry = &mut self.aggregates[aggregate];
        if self.answer.0 == 0 {
            return self.complete(aggregate, out);
        }
        entry.answered = true;
        let bytes = Bytes(self.answer.0 * entry.calls.len() as u64);
        out.post(entry.destination, self.members.sources[entry.place], bytes, aggregate as u64);
    }

    fn complete(&mut self, aggregate: usize, out: &mut Outlet) {
        let place = self.aggregates[aggregate].place;
        for called in self.aggregates[aggregate].calls.drain(..).filter(|_| out.now() >= self.measured_from) {
            self.latency.record(out.now().since(called).0);
            self.completed += u64::from(out.now() <= self.duration);
        }
        self.last_completion = out.now();
        self.spare.push(aggregate);
        let core = &mut self.cores[place];
        core.under_way -= 1;
        if core.blocked_above.take_if(|allowed| core.under_way <= *allowed).is_some() {
            self.schedule(place, out);
        }
    }

    /// An aggregate's number is used again, so its timer counts only if the first call is that old.
    fn has_timed_out(&self, aggregate: usize, now: Picos) -> bool {
        let Aggregate { place, destination, ref calls, .. } = self.aggregates[aggregate];
        let old = |(&first, timeout): (&Picos, Picos)| first + timeout <= now;
        self.cores[place].open.get(&destination) == Some(&aggregate)
            && calls.first().zip(self.settings.timeout).is_some_and(old)
    }
}

impl Driver for Queues<'_> {
    fn start(&mut self, out: &mut Outlet) {
        self.duration = out.end;
        (0..self.cores.len()).for_each(|place| self.schedule(place, out));
    }

    fn timer(&mut self, token: u64, out: &mut Outlet) {
        let (index, out) = ((token >> 2) as usize, &mut out.finishing());
        match token & 3 {
            RESUME => self.resume(index, out),
            APPLIED => self.applied(index, out),
            _ if self.has_timed_out(index, out.now()) => self.flush(index, out),
            _ => {}
        }
    }

    fn delivered(&mut self, message: &Message, out: &mut Outlet) {
        let (aggregate, out) = (message.tag as usize, &mut out.finishing());
        if self.aggregates[aggregate].answered {
            self.complete(aggregate, out);
        } else if self.aggregates() {
            let each = self.settings.apply_cost + self.size.time_at(self.settings.copy_rate);
            let answering = if self.answer.0 > 0 { self.settings.post_cost } else { Picos::ZERO };
            let free = &mut self.helper_free[message.destination.index()];
            *free = (*free).max(out.now()) + each * self.aggregates[aggregate].calls.len() as u64 + answering;
            out.wake_at(*free, message.tag << 2 | APPLIED);
        } else {
            self.applied(aggregate, out);
        }
    }

    fn end(&self) -> Option<Picos> {
        let is_done = |core: &Core| self.has_finished(core) && core.under_way == 0 && core.open.is_empty();
        self.cores.iter().all(is_done).then_some(self.last_completion)
    }

    fn class_figures(&self, now: Picos) -> std::result::Result<ClassFigures, String> {
        let measured = self.end().unwrap_or(now).min(now).since(self.measured_from);
        let rank_ns = (measured.as_ns() * self.cores.len() as f64).max(1.0);
        // An operation that is not complete counts with its time so far, as an unfinished message does.
        let mut latency = self.latency.clone();
        self.aggregates
            .iter()
            .flat_map(|aggregate| &aggregate.calls)
            .for_each(|&call| latency.record(now.since(call).0));
        let operations = serde_json::json!({
            "completed": self.completed,
            "per_us": self.completed as f64 * 1e3 / rank_ns,
            "gbps": self.completed as f64 * self.size.0 as f64 * 8.0 / rank_ns,
            "latency_ns": latency.distribution(1e3),
        });
        Ok(ClassFigures::from_iter([("operations".to_owned(), operations)]))
    }
}
