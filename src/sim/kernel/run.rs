//! A run from its start to its results: the warm-up, the steps of the time series and the drain.

use super::Kernel;
use super::partner::{Partner, Report, Task};
use super::records::{Probes, Records};
use crate::error::Result;
use crate::progress::{Progress, SILENT};
use crate::sim::model::Window;
use crate::sim::network::{Event, Net, Parcel, Snapshot};
use crate::sim::packet::PacketKind;
use crate::sim::record::Recording;
use crate::sim::results::{self, Observer};
use crate::sim::slots::Counters;
use crate::sim::{Model, Picos, Results, Workload};

/// How a run is carried out. None of it changes the results.
pub(crate) struct Options<'a> {
    pub progress: Progress<'a>,
    /// Whether a large fabric's second partition gets a thread of its own.
    pub has_spare_core: bool,
    pub recording: Option<Recording<'a>>,
}

impl Default for Options<'_> {
    fn default() -> Self {
        Options { progress: SILENT, has_spare_core: false, recording: None }
    }
}

impl Model<'_> {
    pub fn run(&self, workload: &mut dyn Workload, seed: u64, options: Options) -> Result<Results> {
        let window: Window = self.window(&workload.outline())?;
        workload.outline().classes.iter().try_for_each(|class| self.check_class(class))?;
        self.run_within(window, workload, seed, options)
    }

    /// How long a finite workload takes, whatever the run's duration. `None` if it cannot end.
    pub(in crate::sim) fn time_of(&self, workload: &mut dyn Workload) -> Option<Picos> {
        let window = Window { warmup: Picos::ZERO, duration: Picos::LIMIT };
        let results: Results = self.run_within(window, workload, 0, Options::default()).ok()?;
        results.finished_ns.map(|ns| Picos((ns * 1e3) as u64))
    }

    fn run_within(
        &self,
        window: Window,
        workload: &mut dyn Workload,
        seed: u64,
        options: Options,
    ) -> Result<Results> {
        let probes = |is_second: bool| {
            let Some(Recording { ports, interval, .. }) = &options.recording else {
                return Probes::default();
            };
            let links = ports.iter().map(|at| self.wiring.output(at.switch, at.port)).enumerate();
            let own = links.filter(|&(_, link)| {
                self.split.as_ref().is_some_and(|split| split.is_second[link][0]) == is_second
            });
            Probes { links: own.collect(), interval: *interval, samples: Vec::new() }
        };
        let [first, second] = [false, true].map(probes);
        std::thread::scope(|scope| {
            let thread = options.has_spare_core.then_some(scope);
            let partner = self.split.as_ref().map(|_| Partner::new(self, window, seed, second, thread));
            let outline = workload.outline();
            let mut kernel = Kernel::new(self, workload, outline, window, seed);
            (kernel.probes, kernel.records) =
                (first, options.recording.map(|own| Records::new(own.recorder)));
            Run { partner, ..Run::new(&mut kernel) }.run(options.progress)
        })
    }
}

pub(in crate::sim) struct Run<'k, 'a, 'p> {
    kernel: &'k mut Kernel<'a>,
    partner: Option<Partner<'p>>,
    /// The partner has no event before this.
    partner_idle_until: Picos,
    /// These two are kept for their memory.
    spare: Parcel,
    snapshot: Box<Snapshot>,
    observer: Observer,
}

impl<'k, 'a> Run<'k, 'a, '_> {
    pub fn new(kernel: &'k mut Kernel<'a>) -> Self {
        let observer = Observer::new(&kernel.net);
        Run {
            kernel,
            partner: None,
            partner_idle_until: Picos::ZERO,
            spare: Parcel::default(),
            snapshot: Box::default(),
            observer,
        }
    }

    pub fn run(mut self, progress: Progress) -> Result<Results> {
        let Window { warmup, duration } = self.kernel.window;
        self.kernel.start();
        let (mut warmed_up, mut sampled, mut time_up) = (warmup, self.kernel.meter.step(), duration);
        let mut deadlock = None;
        while deadlock.is_none() && self.run_until(warmed_up.min(sampled).min(time_up)) {
            let now: Picos = self.kernel.net.now;
            if now == warmed_up {
                (warmed_up, self.kernel.net.measuring) = (Picos::NEVER, true);
                self.look(|observer, net| observer.start(net));
            } else if now == time_up {
                time_up = Picos::NEVER;
                self.end_measuring();
                self.kernel.net.schedule(now + self.kernel.model.settings.drain, Event::Stop);
                self.kernel.stop_when_done();
            } else {
                let total: u64 = if duration == Picos::LIMIT { 0 } else { duration.0 / 1_000 };
                progress(
                    "simulating",
                    if total > 0 { total.min(now.0 / 1_000) } else { now.0 / 1_000 } as usize,
                    total as usize,
                );
                deadlock = self.sample();
                sampled = now + self.kernel.meter.step();
            }
        }
        self.end_measuring();
        match self.kernel.net.fault.take() {
            Some(fault) => Err(fault),
            None => Ok(self.results(deadlock)),
        }
    }

    /// False if the run has ended before.
    fn run_until(&mut self, time: Picos) -> bool {
        let Some(split) = &self.kernel.model.split else { return self.kernel.run_until(time) };
        loop {
            let net: &Net = &self.kernel.net;
            // Idle time takes no steps.
            let idle_until: Picos = if net.outgoing.is_empty() {
                net.wheel.earliest().min(self.partner_idle_until)
            } else {
                net.now
            };
            let end: Picos = time.min(idle_until.max(net.now) + split.lookahead);
            let mut goes_on: bool = true;
            self.with_partner(Task::RunUntil(end), |kernel| goes_on = kernel.run_until(end));
            goes_on &= self.kernel.net.fault.is_none();
            if end == time || !goes_on {
                return goes_on;
            }
        }
    }

    /// Has the partner, if there is one, do a task while this thread does `meanwhile`.
    fn with_partner(&mut self, task: Task, meanwhile: impl FnOnce(&mut Kernel)) -> Report {
        let (Some(partner), Some(split)) = (&mut self.partner, &self.kernel.model.split) else {
            return Report::default();
        };
        partner
            .begin(std::mem::replace(&mut self.kernel.net.outgoing, std::mem::take(&mut self.spare)), task);
        meanwhile(self.kernel);
        let mut report: Report = partner.finish();
        let net: &mut Net = &mut self.kernel.net;
        net.take_over(&mut report.parcel, split);
        net.fault = net.fault.take().or(report.fault.take());
        (self.spare, self.partner_idle_until) = (std::mem::take(&mut report.parcel), report.earliest);
        self.kernel.probes.samples.append(&mut report.samples);
        self.kernel.pass_samples_on();
        report
    }

    /// Shows the observer the whole network. Also gives what the partner's mechanisms have counted.
    fn look<T>(&mut self, look: impl FnOnce(&mut Observer, &Net) -> T) -> (T, Counters) {
        let task = Task::Show(std::mem::take(&mut self.snapshot));
        let Some(((second, counters), split)) =
            self.with_partner(task, |_| {}).shown.zip(self.kernel.model.split.as_ref())
        else {
            return (look(&mut self.observer, &self.kernel.net), Counters::new());
        };
        self.snapshot = second;
        (self.kernel.net.joined(&mut self.snapshot, split, |net| look(&mut self.observer, net)), counters)
    }

    fn sample(&mut self) -> Option<Vec<results::FullBuffer>> {
        let step: Picos = self.kernel.meter.step();
        self.kernel.meter.close_step(self.kernel.net.now);
        let is_blocked: bool = self.with_partner(Task::FindBlocked(step), |_| {}).is_blocked
            || results::blocked(&self.kernel.net, step).next().is_some();
        if !is_blocked && !self.observer.is_due(&self.kernel.net) {
            return None;
        }
        let look = |observer: &mut Observer, net: &Net| {
            observer.sample(net);
            is_blocked.then(|| results::deadlock(net, step)).flatten()
        };
        self.look(look).0
    }

    fn end_measuring(&mut self) {
        if std::mem::take(&mut self.kernel.net.measuring) {
            self.look(|observer, net| observer.stop(net));
        }
    }

    fn results(&mut self, deadlock: Option<Vec<results::FullBuffer>>) -> Results {
        self.kernel.account_for_unfinished();
        let Kernel { model, net, window, finished, course, .. } = &*self.kernel;
        let mut results = Results {
            packets: net.counts,
            simulated_ns: net.now.as_ns(),
            warmup_ns: window.warmup.as_ns(),
            finished_ns: finished.map(Picos::as_ns),
            settled: true,
            notes: model.notes.clone(),
            counters: self.kernel.counters(),
            events: course.iter().flat_map(|course| course.report(model.incidents)).collect(),
            ..Results::default()
        };
        let ((), counters) = self.look(|observer, net| {
            results.packet_hops = net.hops;
            results.deadlock = deadlock.or_else(|| results::deadlock(net, Picos::ZERO));
            results.packets.in_flight =
                net.packets.iter().filter(|(_, packet)| packet.kind == PacketKind::Data).count() as u64;
            observer.report(net, &mut results);
        });
        counters.into_iter().for_each(|(name, count)| *results.counters.entry(name).or_default() += count);
        let Kernel { model, net, meter, classes, bridges, finite, .. } = &mut *self.kernel;
        results.packets.in_flight += bridges.absorbed;
        meter.report(net, classes, &mut results);
        if results.deadlock.is_none() {
            // An event is meant to unsettle the traffic.
            meter.judge(classes, !*finite && model.incidents.is_empty(), &mut results);
        }
        if model.settings.manager.staged && results.events.iter().any(|event| event.looped_packets > 0) {
            results.notes.push(
                "packets waited through several stages of an update, and some looped; raise manager.delay"
                    .into(),
            );
        }
        if results.packets.out_of_order > 0 && model.settings.adapter.reordering.is_none() {
            let note: &str = "packets arrived out of order, and the adapters took them; a reliable connection would not, \
                              which adapter.reordering = \"go-back-n\" models";
            results.notes.push(note.into());
        }
        results
    }
}
