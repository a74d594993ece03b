//! The event loop, and its dealings with the workload.

use prefetch_index::prefetch_index;
use rand::RngExt;
use rustc_hash::FxHashMap;

use super::adapter::Sending;
use super::arbiter::Turn;
use super::bridge::Bridges;
use super::link::End;
use super::lookahead::Lookahead;
use super::metrics::{self, Meter, Observer};
use super::model::Model;
use super::net::{Event, Net};
use super::packet::{Kind, Packet};
use super::results::FullBuffer;
use super::slots::{Counters, Slot, Slots};
use super::table::{FlowId, LinkId, MessageId, PacketId, Table};
use super::{Bytes, Class, Message, Outbox, Picos, Plan, Rank, Results, Workload, mechanisms};
use crate::error::Result;
use crate::progress::Progress;
use crate::routing::Vl;

/// When measuring starts and ends.
#[derive(Clone, Copy, Debug)]
pub(super) struct Window {
    pub warmup: Picos,
    /// `Picos::LIMIT` for a finite workload that is left to finish.
    pub duration: Picos,
}

#[derive(Clone, Copy, Default)]
struct Stream {
    /// Its messages that are due and not wholly sent.
    waiting: u32,
    /// Its next message is not due yet, or there is none.
    ahead: bool,
}

pub(super) struct Kernel<'a> {
    pub model: &'a Model<'a>,
    pub net: Net<'a>,
    pub bridges: Bridges,
    pub slots: Slots<'a>,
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

impl<'a> Kernel<'a> {
    pub fn new(
        model: &'a Model<'a>,
        workload: &'a mut dyn Workload,
        plan: Plan,
        window: Window,
        seed: u64,
    ) -> Kernel<'a> {
        let mut net = Net::new(model, mechanisms::flow_control(model), seed);
        Kernel {
            slots: mechanisms::slots(&mut net),
            model,
            bridges: Bridges::default(),
            meter: Meter::new(model, &plan.classes, window),
            turns: Table::filled(net.links.len(), Turn::default()),
            flow_ids: FxHashMap::default(),
            salt: net.rng.random(),
            workload,
            outbox: Outbox::default(),
            streams: vec![Stream::default(); plan.streams],
            promised: plan.streams,
            finite: plan.finite,
            is_stream_cut: false,
            classes: plan.classes,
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
                Event::Room(vl, link, change) => self.change_room(link, vl, change),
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
    fn change_room(&mut self, link: LinkId, vl: Vl, change: i32) {
        let id = self.net.channel_id(link, vl);
        let channel = &mut self.net.channels[id];
        let was_short = channel.room < self.net.model.scale.packet_blocks;
        channel.room += change;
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
        let (net, slots) = (&mut self.net, &mut self.slots);
        match event {
            Event::Sent(id) => {
                let message = net.messages[id].message;
                self.call(|workload, out| workload.sent(&message, out));
            }
            Event::Workload(high, low) => {
                self.promised -= 1;
                self.call(|workload, out| workload.timer(u64::from(high) << 32 | u64::from(low), out));
            }
            Event::Timer(Slot::Detector, ..) => slots.detector.iter_mut().for_each(|slot| slot.timer(net)),
            Event::Timer(Slot::Admission, token, _) => {
                slots.admission.iter_mut().for_each(|slot| slot.timer(net, token))
            }
            Event::Timer(Slot::Transport, a, b) => {
                slots.transport.iter_mut().for_each(|slot| slot.timer(net, (a, b)))
            }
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
        self.deadlock = (net.packets.len() > 0).then(|| metrics::deadlock(net, step)).flatten();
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

    /// Takes messages from a stream until one is not due yet, or enough of them wait.
    fn pull(&mut self, stream: u32) {
        let backlog = self.net.model.settings.adapter.backlog;
        loop {
            let state = &mut self.streams[stream as usize];
            if state.ahead || state.waiting >= backlog {
                return;
            }
            let next = self.workload.next(stream as usize);
            let Some(message) = next.filter(|next| next.created < self.window.duration) else {
                self.is_stream_cut |= next.is_some();
                state.ahead = true;
                self.promised -= 1;
                return;
            };
            if message.source == message.destination {
                continue;
            }
            let id = self.net.messages.insert(Sending::new(message, stream));
            if message.created > self.net.now {
                state.ahead = true;
                return self.net.wheel.push(message.created, Event::Due(id));
            }
            state.waiting += 1;
            self.offer_message(id);
        }
    }

    #[inline]
    pub fn prefetch_stream(&self, stream: u32) {
        prefetch_index(&self.streams, stream as usize);
        self.workload.prefetch(stream as usize);
    }

    pub fn stream_sent(&mut self, stream: u32) {
        self.streams[stream as usize].waiting -= 1;
        self.pull(stream);
    }

    fn due(&mut self, id: MessageId) {
        let Sending { message, stream, .. } = self.net.messages[id];
        if message.source == message.destination {
            self.call(|workload, out| workload.sent(&message, out));
            return self.complete(id);
        }
        self.offer_message(id);
        if stream != Sending::POSTED {
            let state = &mut self.streams[stream as usize];
            (state.ahead, state.waiting) = (false, state.waiting + 1);
            self.pull(stream);
        }
    }

    fn offer_message(&mut self, id: MessageId) {
        let message = &self.net.messages[id].message;
        let terminals = &self.net.model.terminals;
        if message.source.max(message.destination).index() >= terminals.count() {
            let (rank, count) = (message.source.max(message.destination).0, terminals.count());
            return self
                .net
                .fail(format!("the workload names rank {rank}, but the fabric has {count} ranks"));
        }
        if self.net.messages[id].stream == Sending::POSTED {
            self.meter.generated(message);
        }
        self.accept(id);
    }

    pub fn complete(&mut self, id: MessageId) {
        let Sending { message, stream, .. } = self.net.messages[id];
        self.net.messages[id].stream = Sending::COMPLETE;
        self.net.messages.remove(id);
        if stream == Sending::POSTED {
            self.call(|workload, out| workload.delivered(&message, out));
        } else {
            self.stop_when_done();
        }
    }

    /// Calls the workload, and does what it asks.
    fn call(&mut self, call: impl FnOnce(&mut dyn Workload, &mut Outbox)) {
        let (net, out) = (&mut self.net, &mut self.outbox);
        out.now = net.now;
        call(self.workload, out);
        for message in out.messages.drain(..) {
            let created = message.created.min(Picos::LIMIT);
            let id = net.messages.insert(Sending::new(Message { created, ..message }, Sending::POSTED));
            net.wheel.push(created.max(net.now), Event::Due(id));
        }
        for (time, token) in out.timers.drain(..) {
            self.promised += 1;
            net.wheel.push(time.max(net.now), Event::Workload((token >> 32) as u32, token as u32));
        }
        if out.finished {
            self.finished = Some(net.now);
            net.wheel.push(net.now, Event::Stop);
        }
        self.stop_when_done();
    }

    #[inline]
    fn stop_when_done(&mut self) {
        if self.promised > 0 || self.net.messages.len() > 0 {
            return;
        }
        if self.finite && !self.is_stream_cut && self.workload.has_ended() {
            self.finished = Some(self.net.now);
        }
        if self.finished.is_some() || self.net.now >= self.window.duration {
            self.net.wheel.push(self.net.now, Event::Stop);
        }
    }

    /// Shows the meter what the streams generated, and every message that was due and has not arrived.
    fn settle_accounts(&mut self) {
        let (meter, now) = (&mut self.meter, self.net.now);
        let end = now.min(self.window.duration);
        let travels = |message: &Message| message.source != message.destination && message.created < end;
        self.workload.replay_streams(end, &mut |message| meter.generated(&message));
        for (_, sending) in self.net.messages.iter() {
            if sending.stream != Sending::COMPLETE && travels(&sending.message) {
                meter.unfinished(&sending.message, now, Bytes(sending.unsent));
            }
        }
        for stream in 0..self.streams.len() {
            while let Some(message) = self.workload.next(stream).filter(travels) {
                meter.unfinished(&message, now, message.bytes);
            }
        }
        self.workload.overdue(end, &mut |message| {
            if travels(&message) {
                meter.generated(&message);
                meter.unfinished(&message, now, message.bytes);
            }
        });
    }

    fn results(&mut self) -> Results {
        self.settle_accounts();
        let (net, slots) = (&self.net, &self.slots);
        let mut counters = Counters::new();

        slots.detector.iter().for_each(|slot| slot.report(&mut counters));
        slots.forwarding.iter().for_each(|slot| slot.report(&mut counters));
        slots.admission.iter().for_each(|slot| slot.report(&mut counters));
        slots.rate.iter().for_each(|slot| slot.report(&mut counters));
        slots.transport.iter().for_each(|slot| slot.report(&mut counters));
        let mut results = Results {
            packets: net.counts,
            packet_hops: net.hops,
            deadlock: self.deadlock.take().or_else(|| metrics::deadlock(net, Picos::ZERO)),
            simulated_ns: net.now.as_ns(),
            warmup_ns: self.window.warmup.as_ns(),
            finished_ns: self.finished.map(Picos::as_ns),
            settled: true,
            notes: net.model.notes.clone(),
            counters,
            ..Results::default()
        };
        let data = net.packets.iter().filter(|(_, packet)| packet.kind == Kind::Data);
        results.packets.in_flight = data.count() as u64 + self.bridges.absorbed;
        self.meter.report(net, &self.classes, &mut results);
        if results.deadlock.is_none() {
            self.meter.judge(&self.classes, !self.finite, &mut results);
        }
        self.observer.report(net, &mut results);
        results
    }
}
