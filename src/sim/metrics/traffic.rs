//! Throughput, latency, completion time and fairness, by class and over time.

use itertools::Itertools;

use super::histogram::Histogram;
use crate::sim::kernel::Window;
use crate::sim::model::Model;
use crate::sim::net::Net;
use crate::sim::results::{Interval, Sample, SizeBand, Traffic};
use crate::sim::{Bytes, Class, Message, Picos, Rank, Results};

/// Slowdowns are recorded in these parts of one.
const SLOWDOWN_UNIT: f64 = 4096.0;
/// A series that reaches this many steps doubles its step.
const STEPS: usize = 50;
const CHOSEN_STEPS: usize = 10_000;

/// One class's traffic within nodes, or between them.
#[derive(Clone, Default)]
struct Tally {
    offered: u64,
    payload: u64,
    /// Bytes delivered, by source.
    bytes: Vec<u64>,
    latency: Histogram,
    completion: Histogram,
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

pub(in crate::sim) struct Meter {
    window: Window,
    per_node: u32,
    sizes: Vec<Bytes>,
    /// By class: between nodes, then within them.
    tallies: Vec<[Tally; 2]>,
    step: Picos,
    most_steps: usize,
    /// By class.
    open: Vec<Cell>,
    closed: Vec<(Picos, Vec<Cell>)>,
}

fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

impl Meter {
    pub fn new(model: &Model, classes: &[Class], window: Window) -> Meter {
        let measure = &model.settings.measure;
        let sizes = measure.sizes.iter().copied().sorted().dedup().collect_vec();
        let tally = Tally { slowdown: vec![Histogram::default(); sizes.len() + 1], ..Tally::default() };
        let open_ended = window.duration == Picos::LIMIT;
        let step = if open_ended { Picos::ns(250) } else { Picos(window.duration.0.div_ceil(40)) };
        Meter {
            window,
            per_node: model.terminals.per_node,
            sizes,
            tallies: vec![[tally.clone(), tally]; classes.len()],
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
    fn tally(&mut self, message: &Message) -> &mut Tally {
        let node = |rank: Rank| rank.0 / self.per_node;
        let within = self.per_node > 1 && node(message.source) == node(message.destination);
        &mut self.tallies[usize::from(message.class)][usize::from(within)]
    }

    #[inline]
    pub fn offered(&mut self, message: &Message, wire: Bytes) {
        if (self.window.warmup..self.window.duration).contains(&message.created) {
            self.tally(message).offered += wire.0;
        }
    }

    #[inline]
    pub fn packet(&mut self, message: &Message, bytes: u64, payload: u64, latency: Picos, measuring: bool) {
        let cell = &mut self.open[usize::from(message.class)];
        *cell = cell.plus(Cell { bytes, packets: 1, latency: latency.0 as f64 });
        if measuring {
            let (tally, source) = (self.tally(message), message.source.index());
            if source >= tally.bytes.len() {
                tally.bytes.resize(source + 1, 0);
            }
            tally.bytes[source] += bytes;
            tally.payload += payload;
            tally.latency.record(latency.0);
        }
    }

    /// A message has arrived that would take `ideal` in an empty fabric.
    #[inline]
    pub fn message(&mut self, message: &Message, now: Picos, ideal: Picos) {
        if now >= self.window.warmup {
            let (time, band) =
                (now - message.created, self.sizes.partition_point(|&size| size < message.bytes));
            let tally = self.tally(message);
            tally.completion.record(time.0);
            tally.slowdown[band].record((time.0 as f64 / ideal.0.max(1) as f64 * SLOWDOWN_UNIT) as u64);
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
        let rates = &net.model.terminals.rates;
        let span = net.now.min(self.window.duration).since(self.window.warmup);
        // In bytes per picosecond.
        let rate = |ranks: &[Rank]| ranks.iter().map(|rank| rates[rank.index()].0 / 8e3).sum::<f64>();
        let everyone = (0..rates.len() as u32).map(Rank).collect_vec();
        let senders = classes.iter().flat_map(|class| &class.sources).copied().sorted().dedup().collect_vec();
        let mut offered = 0.0;
        for (class, tallies) in classes.iter().zip(&self.tallies) {
            let mut traffic = self.traffic(tallies.iter(), &class.sources, rate(&class.sources), span);
            traffic.offered = class.offered.unwrap_or(traffic.offered);
            offered += traffic.offered * ratio(rate(&class.sources), rate(&everyone));
            results.classes.insert(class.name.clone(), traffic);
        }
        results.total = self.traffic(self.tallies.iter().flatten(), &senders, rate(&everyone), span);
        results.total.offered = offered;
        for (scope, name) in
            ["inter_node", "intra_node"].into_iter().enumerate().filter(|_| net.model.nodes.is_some())
        {
            let tallies = self.tallies.iter().map(|tallies| &tallies[scope]);
            let mut traffic = self.traffic(tallies, &senders, rate(&everyone), span);
            // A saturated stream makes its messages late, so the load is split as the arrivals are.
            traffic.offered = offered * ratio(traffic.throughput, results.total.throughput);
            results.scopes.insert(name.into(), traffic);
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
    fn traffic<'a>(
        &self,
        tallies: impl Iterator<Item = &'a Tally>,
        sources: &[Rank],
        rate: f64,
        span: Picos,
    ) -> Traffic {
        let mut sum =
            Tally { slowdown: vec![Histogram::default(); self.sizes.len() + 1], ..Tally::default() };
        let mut slowdown = Histogram::default();
        for tally in tallies {
            sum.offered += tally.offered;
            sum.payload += tally.payload;
            sum.bytes.resize(sum.bytes.len().max(tally.bytes.len()), 0);
            sum.bytes.iter_mut().zip(&tally.bytes).for_each(|(bytes, more)| *bytes += more);
            sum.latency.merge(&tally.latency);
            sum.completion.merge(&tally.completion);
            sum.slowdown.iter_mut().zip(&tally.slowdown).for_each(|(band, more)| band.merge(more));
            tally.slowdown.iter().for_each(|band| slowdown.merge(band));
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
            offered: ratio(sum.offered as f64, rate * span.0 as f64),
            throughput: ratio(bytes as f64, rate * span.0 as f64),
            throughput_gbps: ratio(gbps(bytes), count),
            goodput_gbps: ratio(gbps(sum.payload), count),
            latency_ns: sum.latency.distribution(1e3),
            messages: sum.completion.count(),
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
