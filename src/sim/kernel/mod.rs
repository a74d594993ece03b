//! The event loop.
//!
//! | Part | Modules |
//! |---|---|
//! | A run, and its second partition | `run`, `partner` |
//! | The devices | `adapter`, `resend`, `switch`, `bridge` |
//! | Calling the slots and the workload | `rate_control`, `admission`, `transport`, `messages` |
//! | Failures, raw results and speed | `incidents`, `records`, `prefetch` |

mod adapter;
mod admission;
mod bridge;
mod incidents;
mod messages;
mod partner;
mod prefetch;
mod rate_control;
mod records;
mod resend;
pub(super) mod run;
mod switch;
mod transport;

pub(crate) use run::Options;

use rand::{RngExt, SeedableRng};

use super::arbiter::Turn;
use super::link::End;
use super::model::{Model, Window};
use super::network::{Event, FlowIndex, Net};
use super::packet::Packet;
use super::results::{Meter, Score};
use super::settings::Reordering;
use super::slots::{Action, Counters, Notification, Rng, Slots};
use super::table::{ChannelId, LinkId, PacketId, Table};
use super::{Class, Outbox, Picos, Rank, Workload, WorkloadOutline};
use bridge::Bridges;
use incidents::Course;
use prefetch::Prefetcher;
use rate_control::Telemetry;
use records::{Probes, Records};
use resend::Connections;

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
    pub flow_ids: FlowIndex,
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
    finished: Option<Picos>,
    /// With go-back-N.
    connections: Option<Connections>,
    /// With events.
    course: Option<Course<'a>>,
    records: Option<Records<'a>>,
    probes: Probes,
    prefetcher: Prefetcher,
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
        let (mut net, mut rng) = (Net::new(model), Rng::seed_from_u64(!seed));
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
            flow_ids: FlowIndex::new(model.terminals.count()),
            salt: rng.random(),
            course: (!model.incidents.is_empty()).then(|| Course::new(&mut net, &mut rng)),
            rng,
            workload,
            outbox: Outbox::default(),
            streams: vec![Stream::default(); outline.streams],
            promised: outline.streams,
            finite: outline.finite,
            is_stream_cut: false,
            classes: outline.classes,
            window,
            finished: None,
            connections: (model.settings.adapter.reordering == Some(Reordering::GoBackN))
                .then(Connections::default),
            records: None,
            probes: Probes::default(),
            prefetcher: Prefetcher::IDLE,
            net,
        }
    }

    fn start(&mut self) {
        (0..self.streams.len()).for_each(|stream| self.pull(stream as u32));
        self.call(|workload, out| workload.start(out));
        self.probe();
    }

    /// False if the run has ended before.
    fn run_until(&mut self, time: Picos) -> bool {
        self.net.wheel.push(time, Event::Pause);
        let mut prefetcher: Prefetcher = std::mem::replace(&mut self.prefetcher, Prefetcher::IDLE);
        let goes_on: bool = self.run_until_pause(&mut prefetcher);
        self.prefetcher = prefetcher;
        goes_on
    }

    fn run_until_pause(&mut self, prefetcher: &mut Prefetcher) -> bool {
        loop {
            let Some((time, event)) = self.net.wheel.pop() else {
                if !self.net.wheel.advance() {
                    return false;
                }
                prefetcher.open(&self.net);
                continue;
            };
            self.net.now = time;
            if time >= prefetcher.due {
                prefetcher.step(self);
            }
            match event {
                Event::Arrive(packet, link) => self.arrive(packet, link),
                Event::Credits(channel, change) => self.change_credits(channel, change),
                Event::Serve(link) if self.net.links[link].wake_at == time => {
                    self.net.links[link].wake_at = Picos::NEVER;
                    self.poll(link);
                }
                Event::Serve(_) => {}
                Event::Request(packet) => self.net.request(packet),
                Event::Flow(flow) => self.wake_flow(flow),
                Event::Due(message) => self.due(message),
                Event::Pause => return true,
                Event::Stop => return false,
                _ => self.rare(event),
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
            End::Nothing => self.lose_in_failure(id),
            _ => {
                if let Some(nodes) = &self.model.nodes {
                    self.enter_node(nodes, input, id);
                }
            }
        }
    }

    #[inline]
    fn change_credits(&mut self, id: ChannelId, change: i32) {
        let channel = &mut self.net.channels[id];
        let was_short = channel.credits < self.net.model.scale.packet_blocks;
        channel.credits += change;
        if was_short && channel.is_wanted() {
            self.net.starved[id] = self.net.now;
            self.net.wake(self.net.link_and_vl(id).0, self.net.now);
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
    fn rare(&mut self, event: Event) {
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
            Event::Timeout(flow) => self.time_out(flow),
            Event::Change(step) => self.course.iter_mut().for_each(|course| course.take_step(step, net)),
            Event::Probe => self.probe(),
            _ => {}
        }
    }

    fn counters(&self) -> Counters {
        let (slots, mut counters) = (&self.slots, Counters::new());
        self.score.iter().for_each(|score| score.report(&mut counters));
        self.connections.iter().for_each(|all| all.report(&mut counters));
        slots.detector.iter().for_each(|slot| slot.report(&mut counters));
        slots.forwarding.iter().for_each(|slot| slot.report(&mut counters));
        slots.admission.iter().for_each(|slot| slot.report(&mut counters));
        slots.rate.iter().for_each(|slot| slot.report(&mut counters));
        slots.transport.iter().for_each(|slot| slot.report(&mut counters));
        counters
    }
}
