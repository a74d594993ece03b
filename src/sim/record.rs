//! Raw results, which a run hands out as they come.

use super::{Message, Picos};
use crate::fabric::Position;
use crate::routing::Vl;

/// What one VL of a switch's output holds at one moment.
#[derive(Clone, Copy, Debug)]
pub(crate) struct QueueSample {
    pub time: Picos,
    /// Its place in `Recording::ports`.
    pub port: usize,
    pub vl: Vl,
    /// The bytes in the switch that are bound for it.
    pub queued: u32,
    /// How long flow control has kept the port idle since time zero.
    pub stalled: Picos,
}

pub(crate) trait Recorder {
    /// A message has arrived, or the run has ended without it. `started` is when its first packet left.
    fn message(&mut self, message: &Message, started: Option<Picos>, arrived: Option<Picos>);

    fn queue(&mut self, sample: &QueueSample);
}

pub(crate) struct Recording<'a> {
    pub recorder: &'a mut dyn Recorder,
    /// The outputs whose queues are sampled, and how often.
    pub ports: &'a [Position],
    pub interval: Picos,
}
