//! When a sender may send.

use super::Counters;
use crate::sim::Picos;
use crate::sim::link::{Channel, Link};
use crate::sim::table::ChannelId;

/// An input buffer whose `channel.held` has just changed by `blocks`.
pub(in crate::sim) struct Buffer<'a> {
    pub id: ChannelId,
    pub link: &'a Link,
    pub channel: &'a Channel,
    pub blocks: u32,
    pub now: Picos,
}

/// Keeps a sender from overrunning a buffer. Each change of credits reaches it a link's delay later.
pub(in crate::sim) trait FlowControl {
    /// Returns the change of credits. It is not called for a link whose sender spends them itself.
    fn filled(&mut self, _buffer: Buffer) -> i32 {
        0
    }

    fn drained(&mut self, buffer: Buffer) -> i32;

    /// Whether the sender gets no more credits for as long as `buffer.blocks` of the buffer stay.
    fn is_frozen(&self, buffer: Buffer) -> bool;

    /// How long the channel has been paused since time zero.
    fn paused(&self, _channel: ChannelId, _now: Picos) -> Picos {
        Picos::ZERO
    }

    /// `paused` is the sum over all channels, without the warm-up.
    fn report(&self, _paused: Picos, _counters: &mut Counters) {}
}
