//! The event loop. The devices are in `adapter`, `switch` and `bridge`. `rate_control`, `admission`
//! and `transport` call those slots and carry out their decisions, and `messages` calls the workload.

mod adapter;
mod admission;
mod bridge;
mod lookahead;
mod messages;
mod rate_control;
mod switch;
mod transport;

use rand::{RngExt, SeedableRng};
use rustc_hash::FxHashMap;

use super::arbiter::Turn;
use super::link::End;
use super::model::{Model, Window};
use super::network::{Event, Net};
use super::packet::{Packet, PacketKind};
use super::results::{self, FullBuffer, Meter, Observer, Score};
use super::slots::{Action, Counters, Notification, Rng, Slots};
use super::table::{ChannelId, FlowId, LinkId, PacketId, Table};
use super::{Class, Outbox, Picos, Rank, Results, Workload, WorkloadOutline};
use crate::error::Result;
use crate::progress::{Progress, SILENT};
use crate::routing::Vl;
use bridge::Bridges;
use lookahead::Lookahead;
use rate_control::Telemetry;

#[derive(Clone, Copy, Default)]
struct Stream {
    /// Its messages that are due and not wholly sent.
    waiting: u32,
    /// Its next message is not due yet, or there is none.
    ahead: bool,
}

pub(in crate::sim) struct Kernel<'a> {
    pub model: &'a Model<'a>,
    pub net: Net<'a>,
    bridges: Bridges,
    slots: Slots<'a>,
    rng: Rng,
    /// What the slots have asked for in their last call.
    notifications: Vec<Notification>,
    actions: Vec<Action>,
    telemetry: Option<Telemetry>,
    /// Whether an `Event::Expire` is pending for a channel. Empty without a speculative lane.
    is_expiring: Table<ChannelId, bool>,
    /// With a detector.
    score: Option<Score>,
    pub meter: Meter<'a>,
    pub turns: Table<LinkId, Turn>,
    pub flow_ids: FxHashMap<u64, FlowId>,
    pub classes: Vec<Class>,
    /// Makes the hash of flows onto paths depend on the seed.
    pub salt: u64,
    workload: &'a mut dyn Workload,
    outbox: Outbox,
    streams: Vec<Stream>,
    /// The streams that have not ended, and the workload's timers that have not fired.
    promised: usize,
    finite: bool,
    /// A stream had a message that was due only after the duration.
    is_stream_cut: bool,
    window: Window,
    observer: Observer,
    finished: Option<Picos>,
    deadlock: Option<Vec<FullBuffer>>,
}

impl Model<'_> {
    pub fn run(&self, workload: &mut dyn Workload, seed: u64, progress: Progress) -> Result<Results> {
        let outline = workload.outline();
        let window = self.window(&outline)?;
        outline.classes.iter().try_for_each(|class| self.check_class(class))?;
        Kernel::new(self, workload, outline, window, seed).run(progress)
    }

    /// How long a finite workload takes, whatever the run's duration. `None` if it cannot end.
    pub(in crate::sim) fn time_of(&self, workload: &mut dyn Workload) -> Option<Picos> {
        let (outline, window) = (workload.outline(), Window { warmup: Picos::ZERO, duration: Picos::LIMIT });
        let results = Kernel::new(self, workload, outline, window, 0).run(SILENT).ok()?;
        results.finished_ns.map(|ns| Picos((ns * 1e3) as u64))
    }
}

impl<'a> Kernel<'a> {
    pub fn new(
        model: &'a Model<'a>,
        workload: &'a mut dyn Workload,
        outline: WorkloadOutline,
        window: Window,
        seed: u64,
    ) -> Kernel<'a> {
        // The kernel's random stream must differ from the workload's, which gets the same seed.
        let (net, mut rng) = (Net::new(model), Rng::seed_from_u64(!seed));
        let slots = model.slots(&mut rng);
        Kernel {
            score: slots.detector.is_some().then(|| Score::new(&net)),
            is_expiring: Table::filled(slots.transport.as_ref().map_or(0, |_| net.channels.len()), false),
            slots,
            notifications: Vec::new(),
            actions: Vec::new(),
            telemetry: model.selection.cc.needs.telemetry.map(|_| Telemetry::default()),
            model,
            bridges: Bridges::default(),
            meter: Meter::new(model, &outline.classes, window),
            turns: Table::filled(net.links.len(), Turn::default()),
            flow_ids: FxHashMap::default(),
            salt: rng.random(),
            rng,
            workload,
            outbox: Outbox::default(),
            streams: vec![Stream::default(); outline.streams],
            promised: outline.streams,
            finite: outline.finite,
            is_stream_cut: false,
            classes: outline.classes,
            window,
            observer: Observer::new(&net),
            finished: None,
            deadlock: None,
            net,
        }
    }

    pub fn run(&mut self, progress: Progress) -> Result<Results> {
        let Window { warmup, duration } = self.window;
        self.net.wheel.push(warmup, Event::WarmedUp);
        self.net.wheel.push(self.meter.step(), Event::Sample);
        self.net.wheel.push(duration, Event::TimeUp);
        (0..self.streams.len()).for_each(|stream| self.pull(stream as u32));
        self.call(|workload, out| workload.start(out));
        self.run_until_stop(progress);
        self.end_measuring();
        match self.net.fault.take() {
            Some(fault) => Err(fault),
            None => Ok(self.results()),
        }
    }

    fn run_until_stop(&mut self, progress: Progress) {
        let mut lookahead = Lookahead::IDLE;
        loop {
            let Some((time, event)) = self.net.wheel.pop() else {
                if !self.net.wheel.advance() {
                    return;
                }
                lookahead.open(&self.net);
                continue;
            };
            self.net.now = time;
            if time >= lookahead.due {
                lookahead.step(self);
            }
            match event {
                Event::Arrive(packet, link) => self.arrive(packet, link),
                Event::Credits(vl, link, change) => self.change_credits(link, vl, change),
                Event::Serve(link) if self.net.links[link].wake_at == time => {
                    self.net.links[link].wake_at = Picos::NEVER;
                    self.poll(link);
                }
                Event::Serve(_) => {}
                Event::Request(packet) => self.net.request(packet),
                Event::Flow(flow) => self.wake_flow(flow),
                Event::Due(message) => self.due(message),
                Event::Stop => return,
                _ => self.rare(event, progress),
            }
        }
    }

    #[inline]
    fn arrive(&mut self, id: PacketId, input: LinkId) {
        let Packet { vl, charge, .. } = self.net.packets[id];
        self.net.hold(input, vl, charge);
        let link = &self.net.links[input];
        match link.end {
            End::Switch => self.enter_switch(input, id),
            End::Terminal => self.receive(Rank(link.device), id),
            _ => {
                if let Some(nodes) = &self.model.nodes {
                    self.enter_node(nodes, input, id);
                }
            }
        }
    }

    #[inline]
    fn change_credits(&mut self, link: LinkId, vl: Vl, change: i32) {
        let id = self.net.channel_id(link, vl);
        let channel = &mut self.net.channels[id];
        let was_short = channel.credits < self.net.model.scale.packet_blocks;
        channel.credits += change;
        if was_short && channel.is_wanted() {
            self.net.starved[id] = self.net.now;
            self.net.wake(link, self.net.now);
        }
    }

    #[inline]
    fn poll(&mut self, link: LinkId) {
        if self.net.links[link].busy_until <= self.net.now {
            self.serve(link);
        } else {
            self.net.wake(link, self.net.now);
        }
    }

    #[inline(never)]
    fn rare(&mut self, event: Event, progress: Progress) {
        let net = &mut self.net;
        match event {
            Event::Sent(id) => {
                let message = net.messages[id].message;
                self.call(|workload, out| workload.sent(&message, out));
            }
            Event::Workload(high, low) => {
                self.promised -= 1;
                self.call(|workload, out| workload.timer(u64::from(high) << 32 | u64::from(low), out));
            }
            Event::Score => self.score.iter_mut().for_each(|score| score.timer(net)),
            Event::Watch(link) => self.watch(link),
            Event::Resend(packet) => self.resend(packet),
            Event::Expire(channel) => self.expire(channel),
            Event::Sample => self.sample(progress),
            Event::WarmedUp => {
                net.measuring = true;
                self.observer.start(net);
            }
            Event::TimeUp => {
                net.wheel.push(net.now + net.model.settings.drain, Event::Stop);
                self.end_measuring();
                self.stop_when_done();
            }
            _ => {}
        }
    }

    fn sample(&mut self, progress: Progress) {
        let (net, step) = (&mut self.net, self.meter.step());
        let total = if self.window.duration == Picos::LIMIT { 0 } else { self.window.duration.0 };
        progress(
            "simulating",
            (net.now.0 / 1_000).min(if total > 0 { total / 1_000 } else { u64::MAX }) as usize,
            (total / 1_000) as usize,
        );
        self.meter.close_step(net.now);
        self.observer.sample(net);
        self.deadlock = (net.packets.len() > 0).then(|| results::deadlock(net, step)).flatten();
        let next = if self.deadlock.is_some() {
            (net.now, Event::Stop)
        } else {
            (net.now + self.meter.step(), Event::Sample)
        };
        net.wheel.push(next.0, next.1);
    }

    fn end_measuring(&mut self) {
        if std::mem::take(&mut self.net.measuring) {
            self.observer.stop(&self.net);
        }
    }

    fn results(&mut self) -> Results {
        self.account_for_unfinished();
        let (net, slots) = (&self.net, &self.slots);
        let mut counters = Counters::new();
        self.score.iter().for_each(|score| score.report(&mut counters));
        slots.detector.iter().for_each(|slot| slot.report(&mut counters));
        slots.forwarding.iter().for_each(|slot| slot.report(&mut counters));
        slots.admission.iter().for_each(|slot| slot.report(&mut counters));
        slots.rate.iter().for_each(|slot| slot.report(&mut counters));
        slots.transport.iter().for_each(|slot| slot.report(&mut counters));
        let mut results = Results {
            packets: net.counts,
            packet_hops: net.hops,
            deadlock: self.deadlock.take().or_else(|| results::deadlock(net, Picos::ZERO)),
            simulated_ns: net.now.as_ns(),
            warmup_ns: self.window.warmup.as_ns(),
            finished_ns: self.finished.map(Picos::as_ns),
            settled: true,
            notes: net.model.notes.clone(),
            counters,
            ..Results::default()
        };
        let data = net.packets.iter().filter(|(_, packet)| packet.kind == PacketKind::Data);
        results.packets.in_flight = data.count() as u64 + self.bridges.absorbed;
        self.meter.report(net, &self.classes, &mut results);
        if results.deadlock.is_none() {
            self.meter.judge(&self.classes, !self.finite, &mut results);
        }
        self.observer.report(net, &mut results);
        results
    }
}
