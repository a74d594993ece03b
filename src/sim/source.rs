//! The workload slot: where messages come from, and who hears of their arrival.

use super::{Bytes, Picos};
use crate::fabric::{EndpointId, Gbps};
use crate::routing::Sl;

/// A sender and receiver of messages: a host, numbered by its place in the routing's host order,
/// or with intra-node networks an accelerator, numbered node by node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Rank(pub u32);

impl Rank {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// What a workload needs to know of the ranks.
#[derive(Clone, Debug)]
pub(crate) struct Terminals {
    /// By rank: the adapter port by which it reaches the fabric.
    pub hosts: Vec<EndpointId>,
    /// By rank: the rate of which loads and throughputs are shares.
    pub rates: Vec<Gbps>,
    /// Consecutive ranks that share a node; 1 without intra-node networks.
    pub per_node: u32,
    /// The most payload that a rank puts in one packet.
    pub mtu: Bytes,
    pub header: Bytes,
}

impl Terminals {
    pub fn count(&self) -> usize {
        self.hosts.len()
    }

    /// A message's size on its source's link, headers included.
    pub fn wire_bytes(&self, payload: Bytes) -> Bytes {
        Bytes(payload.0 + payload.0.div_ceil(self.mtu.0).max(1) * self.header.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Message {
    pub source: Rank,
    /// A message to its own source is delivered at once, and is not measured.
    pub destination: Rank,
    pub bytes: Bytes,
    /// An index into `WorkloadOutline::classes`.
    pub class: u16,
    /// When the application hands it over; completion time counts from here. A time to come
    /// delays the message, and a time gone by means that it has waited at its source since.
    pub created: Picos,
    /// The workload's own, returned with the message.
    pub tag: u64,
    /// The rest of a message that its source was sending when the class began. It loads the
    /// fabric, but has no completion time.
    pub partial: bool,
}

/// Traffic that is measured together.
#[derive(Clone, Debug)]
pub(crate) struct Class {
    pub name: String,
    /// `None` takes the routing's path SL.
    pub sl: Option<Sl>,
    /// The ranks over which the class's throughput is the mean.
    pub sources: Vec<Rank>,
    /// The most that a source generates, in multiples of its line rate: 1, unless the class asks for more.
    pub peak: f64,
    /// For an endless incast, the mean bytes of one burst, headers included.
    pub burst: Option<Bytes>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct WorkloadOutline {
    pub classes: Vec<Class>,
    /// How many streams `Workload::next` serves.
    pub streams: usize,
    /// The workload ends by itself, so that the run needs no duration and no warm-up.
    pub finite: bool,
}

/// What a workload asks for during one call.
#[derive(Debug, Default)]
pub(crate) struct Outbox {
    pub(super) now: Picos,
    pub(super) messages: Vec<Message>,
    pub(super) timers: Vec<(Picos, u64)>,
    pub(super) finished: bool,
}

impl Outbox {
    pub fn now(&self) -> Picos {
        self.now
    }

    /// Queues a message at its source, however many wait there.
    pub fn post(&mut self, message: Message) {
        self.messages.push(message);
    }

    /// Has `Workload::timer` called with `token` at `time`, or at once if that has passed.
    pub fn wake_at(&mut self, time: Picos, token: u64) {
        self.timers.push((time, token));
    }

    /// Ends the run now, whatever is still on its way.
    pub fn finish(&mut self) {
        self.finished = true;
    }
}

/// Open-loop traffic is pulled from streams; traffic with dependencies is posted.
pub(crate) trait Workload {
    fn outline(&self) -> WorkloadOutline;

    /// A stream's next message, in order of creation; `None` ends the stream. The simulator asks
    /// once the previous one is due and fewer than `adapter.backlog` of the stream's messages
    /// wait at their source, so a saturated stream falls behind the clock and takes no memory.
    fn next(&mut self, _stream: usize) -> Option<Message> {
        None
    }

    /// Shows every message that the streams create before `end`, whether `next` has returned it
    /// or not. Those of one class and source come in order of creation.
    fn replay_streams(&self, _end: Picos, _visit: &mut dyn FnMut(Message)) {}

    /// After the run, shows the messages that were due before `end` but have not been posted.
    fn overdue(&mut self, _end: Picos, _visit: &mut dyn FnMut(Message)) {}

    /// False while something is left that the run's duration kept from starting.
    fn has_ended(&self) -> bool {
        true
    }

    /// A hint that `next` will soon be called for this stream, which need not exist.
    fn prefetch(&self, _stream: usize) {}

    /// Called once, at time zero.
    fn start(&mut self, _out: &mut Outbox) {}

    fn timer(&mut self, _token: u64, _out: &mut Outbox) {}

    /// The last byte of a posted message has left its source.
    fn sent(&mut self, _message: &Message, _out: &mut Outbox) {}

    /// The last byte of a posted message has reached its destination.
    fn delivered(&mut self, _message: &Message, _out: &mut Outbox) {}
}
