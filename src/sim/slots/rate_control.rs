//! When a flow's next packet may leave.

use super::Counters;
use crate::fabric::Gbps;
use crate::sim::table::{FlowId, LinkId, Table};
use crate::sim::{Bytes, Picos};

/// A congestion control that acts at the adapters. A flow is one class's messages from one host to another.
///
/// [`Scenario::with_rate_control`](crate::Scenario::with_rate_control) runs one of your own.
pub trait RateControl {
    /// What is kept for each flow.
    type Flow: Default;

    /// A flow has its first message.
    fn on_open(&mut self, at: &FlowContext) -> Self::Flow;

    /// A packet of so many bytes, headers included, leaves the source.
    fn on_send(&mut self, flow: &mut Self::Flow, at: &FlowContext, bytes: u16) -> Pacing;

    /// A packet reaches the destination. `Some` answers it, with or without a mark. By default
    /// every packet is answered, with its own mark.
    fn on_arrival(&mut self, _flow: &mut Self::Flow, _at: &FlowContext, marked: bool) -> Option<bool> {
        Some(marked)
    }

    /// An answer reaches the source. Returns the flow's window from now on, if it has one.
    fn on_feedback(&mut self, flow: &mut Self::Flow, at: &FlowContext, feedback: &Feedback) -> Option<f64>;

    /// The time from which a flow with nothing to send may be forgotten. By default that is at once.
    fn rests_at(&self, _flow: &Self::Flow, _at: &FlowContext) -> Picos {
        Picos::ZERO
    }

    /// What to add to the `counters` of the results.
    fn counters(&self) -> Vec<(&'static str, u64)> {
        Vec::new()
    }
}

/// What an adapter knows whenever it calls a [`RateControl`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct FlowContext {
    /// The time since the run began.
    pub now: Picos,
    /// The rate of the source's cable, in Gb/s.
    pub line_rate: f64,
    /// The longest round trip of the empty fabric, and at least 32 packet times.
    pub base_rtt: Picos,
    /// The source's number.
    pub source: u32,
}

/// The destination's answer to one packet.
#[derive(Clone, Copy, Debug)]
pub struct Feedback<'a> {
    /// When that packet left the source.
    pub sent_at: Picos,
    /// Its size, headers included.
    pub bytes: u16,
    /// Whether the destination reports congestion.
    pub marked: bool,
    /// With telemetry: what the switches wrote into this packet, and into the one answered before it.
    pub(in crate::sim) hops: &'a [HopRecord],
    pub(in crate::sim) earlier_hops: &'a [HopRecord],
}

/// What a switch writes into a packet as it leaves.
#[derive(Clone, Copy, Debug)]
pub(in crate::sim) struct HopRecord {
    pub link: LinkId,
    pub rate: Gbps,
    pub queue: u32,
    pub time: Picos,
    /// The bytes that the link has sent since time zero.
    pub sent: u64,
}

/// When a flow may send again.
#[derive(Clone, Copy, Debug)]
pub struct Pacing {
    gap: Picos,
    window: Option<f64>,
}

impl Pacing {
    /// The next packet starts no sooner than this long after the start of the last.
    pub fn after(gap: Picos) -> Pacing {
        Pacing { gap: gap.min(Picos::LIMIT), window: None }
    }

    /// Holds the flow to so many Gb/s after a packet of `bytes`.
    #[inline]
    pub fn at_rate(gbps: f64, bytes: u16) -> Pacing {
        Pacing::after(Bytes(bytes.into()).time_at(Gbps(gbps)))
    }

    /// Also stops the flow while so many bytes are unanswered. Every packet must then be answered.
    #[must_use]
    pub fn with_window(self, bytes: Option<f64>) -> Pacing {
        Pacing { window: bytes, ..self }
    }
}

/// A `RateControl` together with its flows, as the kernel calls it.
pub(in crate::sim) trait RateSlot {
    fn open(&mut self, flow: FlowId, at: &FlowContext);

    /// Returns when the next packet may start and, if there is a window, whether that is full.
    fn sent(&mut self, flow: FlowId, at: &FlowContext, bytes: u16) -> (Picos, Option<bool>);

    fn arrived(&mut self, flow: FlowId, at: &FlowContext, marked: bool) -> Option<bool>;

    /// Returns whether the window is full, if there is one.
    fn answered(&mut self, flow: FlowId, at: &FlowContext, feedback: &Feedback) -> Option<bool>;

    /// So many bytes will never be answered.
    fn lost(&mut self, flow: FlowId, bytes: u16);

    fn rests_at(&self, flow: FlowId, at: &FlowContext) -> Picos;

    fn report(&self, counters: &mut Counters);
}

pub(in crate::sim) struct PerFlow<C: RateControl> {
    control: C,
    /// Each flow's state, and its bytes that are not answered yet.
    flows: Table<FlowId, (C::Flow, u64)>,
}

impl<'a, C: RateControl + 'a> PerFlow<C> {
    pub fn slot(control: C) -> Option<Box<dyn RateSlot + 'a>> {
        Some(Box::new(PerFlow { control, flows: Table::default() }))
    }
}

impl<C: RateControl> RateSlot for PerFlow<C> {
    fn open(&mut self, flow: FlowId, at: &FlowContext) {
        *self.flows.entry(flow) = (self.control.on_open(at), 0);
    }

    fn sent(&mut self, flow: FlowId, at: &FlowContext, bytes: u16) -> (Picos, Option<bool>) {
        let (state, in_flight) = &mut self.flows[flow];
        let Pacing { gap, window } = self.control.on_send(state, at, bytes);
        *in_flight += window.map_or(0, |_| u64::from(bytes));
        (at.now + gap, window.map(|window| *in_flight as f64 >= window))
    }

    fn arrived(&mut self, flow: FlowId, at: &FlowContext, marked: bool) -> Option<bool> {
        self.control.on_arrival(&mut self.flows[flow].0, at, marked)
    }

    fn answered(&mut self, flow: FlowId, at: &FlowContext, feedback: &Feedback) -> Option<bool> {
        let (state, in_flight) = &mut self.flows[flow];
        *in_flight = in_flight.saturating_sub(feedback.bytes.into());
        let window = self.control.on_feedback(state, at, feedback);
        window.map(|window| *in_flight > 0 && *in_flight as f64 >= window)
    }

    fn lost(&mut self, flow: FlowId, bytes: u16) {
        let in_flight: &mut u64 = &mut self.flows[flow].1;
        *in_flight = in_flight.saturating_sub(bytes.into());
    }

    fn rests_at(&self, flow: FlowId, at: &FlowContext) -> Picos {
        self.control.rests_at(&self.flows[flow].0, at)
    }

    fn report(&self, counters: &mut Counters) {
        counters.extend(self.control.counters().into_iter().map(|(name, count)| (name.into(), count as f64)));
    }
}
