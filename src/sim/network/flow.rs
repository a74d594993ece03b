//! What an adapter keeps of its flows and messages.

use crate::fabric::Lid;
use crate::routing::{Sl, Vl};
use crate::sim::packet::Lane;
use crate::sim::table::{FlowId, MessageId};
use crate::sim::{Message, Picos, Rank};

/// The messages of one class from one rank to another.
#[derive(Clone, Copy, Debug)]
#[repr(align(64))]
pub(in crate::sim) struct Flow {
    /// Its next packet must not start before this, nor while it is `closed`.
    pub not_before: Picos,
    pub closed: bool,
    pub lane: Lane,
    pub source: Rank,
    pub destination: Rank,
    pub class: u16,
    pub dlid: Lid,
    pub sl: Sl,
    /// The SL is its class's, not the path's.
    pub own_sl: bool,
    /// Its packets that exist, control packets included.
    pub alive: u32,
    /// The messages that are not wholly sent.
    pub first: MessageId,
    pub last: MessageId,
    pub next: FlowId,
    /// When the pending `Event::Flow` is due.
    pub wake_at: Picos,
    pub sent: u32,
    /// One more than the highest sequence number delivered.
    pub expected: u32,
    /// While it has gone back: the size of the packet that it sends again next. Otherwise 0.
    pub again: u16,
    pub routed_vl: Vl,
    pub in_turn: bool,
    /// Both ends are in one node, so the fabric's mechanisms never see it.
    pub local: bool,
    /// Its adapter has allowed a fabric packet, whose remaining pieces nothing may hold back.
    pub gathering: bool,
}

impl Flow {
    #[inline]
    pub fn has_data(&self) -> bool {
        self.first != MessageId::NONE || self.again != 0
    }

    /// When the mechanisms let its next packet start.
    #[inline]
    pub fn allowed_at(&self) -> Picos {
        match (self.gathering, self.closed) {
            (true, _) => Picos::ZERO,
            (false, true) => Picos::NEVER,
            (false, false) => self.not_before,
        }
    }
}

const _: () = assert!(size_of::<Flow>() == 64);

/// A message on its way.
#[derive(Clone, Copy, Debug)]
#[repr(align(64))]
pub(in crate::sim) struct Sending {
    pub message: Message,
    pub unsent: u64,
    pub undelivered: u64,
    pub next: MessageId,
    /// `POSTED` if it came from no stream, and `COMPLETE` once it has arrived.
    pub stream: u32,
}

impl Sending {
    pub const POSTED: u32 = u32::MAX;
    pub const COMPLETE: u32 = u32::MAX - 1;

    pub fn new(message: Message, stream: u32) -> Sending {
        Sending {
            message,
            unsent: message.bytes.0,
            undelivered: message.bytes.0,
            next: MessageId::NONE,
            stream,
        }
    }
}
