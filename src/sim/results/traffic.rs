//! Throughput, latency, completion time and fairness, by class and over time.

use itertools::Itertools;

use super::histogram::Histogram;
use super::settling::{self, Half};
use crate::fabric::Gbps;
use crate::sim::model::Model;
use crate::sim::model::Window;
use crate::sim::network::Net;
use crate::sim::packet::Packet;
use crate::sim::results::{Interval, Sample, SizeBand, Traffic};
use crate::sim::{Bytes, Class, Message, Picos, Rank, Results, Terminals};

/// Slowdowns are recorded in these parts of one.
const SLOWDOWN_UNIT: f64 = 4096.0;
/// A series that reaches this many steps doubles its step.
const STEPS: usize = 50;
const CHOSEN_STEPS: usize = 10_000;
/// The share of a class's summed completion times from which its unfinished messages are pointed out.
const NOTABLE_UNFINISHED: f64 = 0.1;

/// One class's traffic within nodes, or between them.
#[derive(Clone, Default)]
struct ClassTotals {
    halves: [Half; 2],
    payload: u64,
    /// Bytes delivered, by source.
    bytes: Vec<u64>,
    latency: Histogram,
    completion: Histogram,
    /// How many of the completion times are those of unfinished messages, and their sum in picoseconds.
    unfinished: (u64, f64),
    /// By size band.
    slowdown: Vec<Histogram>,
}

/// One class in one step of the series.
#[derive(Clone, Copy, Default)]
struct Cell {
    bytes: u64,
    packets: u64,
    latency: f64,
}

impl Cell {
    fn plus(self, other: Cell) -> Cell {
        Cell {
            bytes: self.bytes + other.bytes,
            packets: self.packets + other.packets,
            latency: self.latency + other.latency,
        }
    }

    fn sample(self, capacity: f64) -> Sample {
        Sample {
            throughput: ratio(self.bytes as f64, capacity),
            mean_latency_ns: ratio(self.latency / 1e3, self.packets as f64),
        }
    }
}

/// The sources of one class as they would send if the fabric never held them back. This spreads
/// a long message over the time that it takes, so that it counts in part where the measured time cuts it.
struct Unhindered {
    /// In multiples of the line rate.
    speed: f64,
    /// By rank: when it would have sent all that it has generated, in picoseconds.
    free: Vec<f64>,
}

pub(in crate::sim) struct Meter<'a> {
    window: Window,
    /// Where the second half of the measured time starts.
    middle: Picos,
    terminals: &'a Terminals,
    /// The time of the fabric's longest route when it is empty.
    longest_route: Picos,
    host_rate: Gbps,
    /// By class.
    unhindered: Vec<Unhindered>,
    sizes: Vec<Bytes>,
    /// By class: between nodes, then within them.
    totals: Vec<[ClassTotals; 2]>,
    step: Picos,
    most_steps: usize,
    /// By class.
    open: Vec<Cell>,
    closed: Vec<(Picos, Vec<Cell>)>,
}

fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

impl<'a> Meter<'a> {
    pub fn new(model: &'a Model, classes: &[Class], window: Window) -> Meter<'a> {
        let measure = &model.settings.measure;
        let sizes = measure.sizes.iter().copied().sorted().dedup().collect_vec();
        let totals =
            ClassTotals { slowdown: vec![Histogram::default(); sizes.len() + 1], ..ClassTotals::default() };
        let open_ended = window.duration == Picos::LIMIT;
        let step = if open_ended { Picos::ns(250) } else { Picos(window.duration.0.div_ceil(40)) };
        Meter {
            window,
            middle: Picos((window.warmup.0 + window.duration.0) / 2),
            terminals: &model.terminals,
            host_rate: model.scale.rate,
            longest_route: Picos(model.scale.round_trip.0 / 2),
            unhindered: classes
                .iter()
                .map(|class| Unhindered { speed: class.peak, free: Vec::new() })
                .collect(),
            sizes,
            totals: vec![[totals.clone(), totals]; classes.len()],
            step: measure.interval.unwrap_or(step),
            most_steps: if measure.interval.is_some() { CHOSEN_STEPS } else { STEPS },
            open: vec![Cell::default(); classes.len()],
            closed: Vec::new(),
        }
    }

    pub fn step(&self) -> Picos {
        self.step
    }

    #[inline]
    fn totals(&mut self, message: &Message) -> &mut ClassTotals {
        let node = |rank: Rank| rank.0 / self.terminals.per_node;
        let within = self.terminals.per_node > 1 && node(message.source) == node(message.destination);
        &mut self.totals[usize::from(message.class)][usize::from(within)]
    }

    /// A source has generated a message. Those of one class and source must come in order.
    pub fn generated(&mut self, message: &Message) {
        let (class, source) = (&mut self.unhindered[usize::from(message.class)], message.source.index());
        if source >= class.free.len() {
            class.free.resize(source + 1, 0.0);
        }
        let bytes_per_pico = class.speed * self.terminals.rates[source].0 / 8e3;
        let start = class.free[source].max(message.created.0 as f64);
        let end = start + self.terminals.wire_bytes(message.bytes).0 as f64 / bytes_per_pico;
        class.free[source] = end;
        let [first, middle, last] =
            [self.window.warmup, self.middle, self.window.duration].map(|time| time.0 as f64);
        for (half, (from, to)) in
            self.totals(message).halves.iter_mut().zip([(first, middle), (middle, last)])
        {
            half.offered += (end.min(to) - start.max(from)).max(0.0) * bytes_per_pico;
        }
    }

    /// A run has ended at `end`, before its duration, so what the sources had yet to send was not offered.
    fn cut_offered(&mut self, end: Picos) {
        let last = self.window.duration.0 as f64;
        for (class, [totals, _]) in self.unhindered.iter().zip(&mut self.totals) {
            let late = class.free.iter().zip(&self.terminals.rates).map(|(free, rate)| {
                (free.min(last) - end.max(self.window.warmup).0 as f64).max(0.0) * class.speed * rate.0 / 8e3
            });
            totals.halves[0].offered -= late.sum::<f64>();
        }
    }

    #[inline]
    pub fn packet(&mut self, message: &Message, packet: &Packet, now: Picos, measuring: bool) {
        let (bytes, latency) = (u64::from(packet.bytes), now - packet.time);
        let cell = &mut self.open[usize::from(message.class)];
        *cell = cell.plus(Cell { bytes, packets: 1, latency: latency.0 as f64 });
        if measuring {
            let (half, payload) = (usize::from(now >= self.middle), bytes - self.terminals.header.0);
            let (totals, source) = (self.totals(message), message.source.index());
            if source >= totals.bytes.len() {
                totals.bytes.resize(source + 1, 0);
            }
            totals.bytes[source] += bytes;
            totals.payload += payload;
            totals.latency.record(latency.0);
            let half = &mut totals.halves[half];
            half.carried += bytes as f64;
            half.packets += 1.0;
            half.latency += latency.0 as f64;
        }
    }

    /// A message has arrived that would take `ideal` in an empty fabric.
    #[inline]
    pub fn message(&mut self, message: &Message, now: Picos, ideal: Picos) {
        if now >= self.window.warmup && !message.partial {
            self.record_completion(message, now - message.created, ideal);
        }
    }

    /// The run has ended with `unsent` bytes of a message still at its source. To leave it out
    /// would flatter a run that delays its messages most, so it counts with lower bounds.
    pub fn unfinished(&mut self, message: &Message, now: Picos, unsent: Bytes) {
        if message.partial {
            return;
        }
        let rate = self.terminals.rates[message.source.index()];
        let ideal = self.terminals.wire_bytes(message.bytes).time_at(rate) + self.longest_route;
        let time = now - message.created + unsent.time_at(rate);
        self.record_completion(message, time, ideal.min(time));
        let (count, sum) = &mut self.totals(message).unfinished;
        (*count, *sum) = (*count + 1, *sum + time.0 as f64);
    }

    #[inline]
    fn record_completion(&mut self, message: &Message, time: Picos, ideal: Picos) {
        let band = self.sizes.partition_point(|&size| size < message.bytes);
        let totals = self.totals(message);
        totals.completion.record(time.0);
        totals.slowdown[band].record((time.0 as f64 / ideal.0.max(1) as f64 * SLOWDOWN_UNIT) as u64);
    }

    /// Notes the classes whose figures need care. Only endless traffic has a steady state to reach.
    pub fn judge(&self, classes: &[Class], is_endless: bool, results: &mut Results) {
        for (Class { name, burst, .. }, [between, within]) in classes.iter().zip(&self.totals) {
            let halves = [0, 1].map(|half| between.halves[half].plus(within.halves[half]));
            let bursts = burst.map(|bytes| settling::Bursts {
                bytes: bytes.0 as f64,
                outlast_warmup: bytes.time_at(self.host_rate) > self.window.warmup,
            });
            if let Some(trend) = settling::trend(halves, bursts).filter(|_| is_endless) {
                results.settled = false;
                results
                    .notes
                    .push(format!("class `{name}` has not settled: {trend}; raise warmup and duration"));
            }
            let class = &results.classes[name];
            let all = class.completion_ns.mean * 1e3 * (class.messages + class.unfinished) as f64;
            if class.messages == 0 && halves.iter().any(|half| half.offered + half.carried > 0.0) {
                results.notes.push(format!(
                    "class `{name}` completed no message after the warm-up, so its times are only lower bounds"
                ));
            } else if between.unfinished.1 + within.unfinished.1 > NOTABLE_UNFINISHED * all {
                results.notes.push(format!(
                    "class `{name}` left messages unfinished, so its completion times and slowdowns are lower \
                     bounds; set drain to let them finish"
                ));
            }
        }
    }

    pub fn close_step(&mut self, now: Picos) {
        let fresh = vec![Cell::default(); self.open.len()];
        self.closed.push((now, std::mem::replace(&mut self.open, fresh)));
        if self.closed.len() == self.most_steps {
            let pairs = self.closed.drain(..).tuples();
            self.closed = pairs
                .map(|((_, a), (end, b))| (end, a.into_iter().zip(b).map(|(a, b)| a.plus(b)).collect()))
                .collect();
            self.step = self.step * 2;
        }
    }

    pub fn report(&mut self, net: &Net, classes: &[Class], results: &mut Results) {
        self.cut_offered(net.now);
        let rates = &net.model.terminals.rates;
        let span = net.now.min(self.window.duration).since(self.window.warmup);
        // In bytes per picosecond.
        let rate = |ranks: &[Rank]| ranks.iter().map(|rank| rates[rank.index()].0 / 8e3).sum::<f64>();
        let everyone = (0..rates.len() as u32).map(Rank).collect_vec();
        let senders = classes.iter().flat_map(|class| &class.sources).copied().sorted().dedup().collect_vec();
        for (class, totals) in classes.iter().zip(&self.totals) {
            let traffic = self.traffic(totals.iter(), &class.sources, rate(&class.sources), span);
            results.classes.insert(class.name.clone(), traffic);
        }
        results.total = self.traffic(self.totals.iter().flatten(), &senders, rate(&everyone), span);
        for (scope, name) in
            ["inter_node", "intra_node"].into_iter().enumerate().filter(|_| net.model.nodes.is_some())
        {
            let totals = self.totals.iter().map(|scopes| &scopes[scope]);
            results.scopes.insert(name.into(), self.traffic(totals, &senders, rate(&everyone), span));
        }
        if self.closed.last().map_or(Picos::ZERO, |last| last.0) < net.now {
            self.closed.push((net.now, std::mem::take(&mut self.open)));
        }
        let class_rates = classes.iter().map(|class| rate(&class.sources)).collect_vec();
        results.series = self.series(classes, &class_rates, rate(&everyone));
    }

    fn series(&self, classes: &[Class], class_rates: &[f64], rate: f64) -> Vec<Interval> {
        let mut start = Picos::ZERO;
        let intervals = self.closed.iter().map(|(end, cells)| {
            let span = (*end - std::mem::replace(&mut start, *end)).0 as f64;
            let by_class = classes.iter().zip(cells).zip(class_rates);
            Interval {
                end_ns: end.as_ns(),
                total: cells.iter().copied().fold(Cell::default(), Cell::plus).sample(rate * span),
                classes: by_class
                    .map(|((class, cell), rate)| (class.name.clone(), cell.sample(rate * span)))
                    .collect(),
            }
        });
        intervals.collect()
    }

    /// Sums up tallies; `rate`, in bytes per picosecond, is what their throughput is a share of.
    fn traffic<'t>(
        &self,
        totals: impl Iterator<Item = &'t ClassTotals>,
        sources: &[Rank],
        rate: f64,
        span: Picos,
    ) -> Traffic {
        let mut sum = ClassTotals {
            slowdown: vec![Histogram::default(); self.sizes.len() + 1],
            ..ClassTotals::default()
        };
        let (mut slowdown, mut offered, mut unfinished) = (Histogram::default(), 0.0, 0);
        for totals in totals {
            offered += totals.halves[0].offered + totals.halves[1].offered;
            unfinished += totals.unfinished.0;
            sum.payload += totals.payload;
            sum.bytes.resize(sum.bytes.len().max(totals.bytes.len()), 0);
            sum.bytes.iter_mut().zip(&totals.bytes).for_each(|(bytes, more)| *bytes += more);
            sum.latency.merge(&totals.latency);
            sum.completion.merge(&totals.completion);
            sum.slowdown.iter_mut().zip(&totals.slowdown).for_each(|(band, more)| band.merge(more));
            totals.slowdown.iter().for_each(|band| slowdown.merge(band));
        }
        let gbps = |bytes: u64| ratio(bytes as f64 * 8e3, span.0 as f64);
        let each =
            sources.iter().map(|rank| gbps(sum.bytes.get(rank.index()).copied().unwrap_or(0))).collect_vec();
        let (bytes, count) = (sum.bytes.iter().sum::<u64>(), sources.len() as f64);
        let bands = sum.slowdown.iter().enumerate().map(|(band, histogram)| SizeBand {
            up_to_bytes: self.sizes.get(band).map(|size| size.0),
            messages: histogram.count(),
            slowdown: histogram.distribution(SLOWDOWN_UNIT),
        });
        Traffic {
            // Rounded, since the sum of many floats would show a full load as 0.9999999999.
            offered: (ratio(offered.max(0.0), rate * span.0 as f64) * 1e9).round() / 1e9,
            throughput: ratio(bytes as f64, rate * span.0 as f64),
            throughput_gbps: ratio(gbps(bytes), count),
            goodput_gbps: ratio(gbps(sum.payload), count),
            latency_ns: sum.latency.distribution(1e3),
            messages: sum.completion.count() - unfinished,
            unfinished,
            completion_ns: sum.completion.distribution(1e3),
            slowdown: slowdown.distribution(SLOWDOWN_UNIT),
            slowdown_by_size: bands.filter(|_| !self.sizes.is_empty()).collect(),
            fairness: ratio(
                each.iter().sum::<f64>().powi(2),
                count * each.iter().map(|x| x * x).sum::<f64>(),
            ),
            slowest_source_gbps: each.iter().copied().reduce(f64::min).unwrap_or(0.0),
            fastest_source_gbps: each.iter().copied().fold(0.0, f64::max),
        }
    }
}
