//! A packet: one cache line, which also holds its links in the queues.

use serde::{Deserialize, Serialize};

use super::Picos;
use super::table::{FlowId, LinkId, MessageId, PacketId};
use crate::fabric::{Lid, Port};
use crate::routing::{Sl, Vl};

/// Flow control counts buffer space in blocks of this many bytes.
pub(super) const BLOCK: u32 = 64;
/// The size of an acknowledgement or a notification, headers included.
pub(super) const CONTROL_BYTES: u16 = 64;

/// Which slot a packet is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PacketKind {
    /// Its place in the table is free, or it is kept at its source to be sent again.
    Absent,
    Data,
    /// For rate control at the flow's source.
    Feedback,
    /// For admission at the next device.
    Notification,
    /// For the transport at either end.
    Transport,
}

/// What a control packet carries.
#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Payload {
    /// The acknowledgement of a message, which costs bandwidth and does nothing else.
    #[default]
    Ack,
    /// The answer to a data packet, for rate control.
    Feedback {
        sent_at: Picos,
        bytes: u16,
        marked: bool,
    },
    /// The packet's destination LID congests this link.
    Notification {
        root: LinkId,
    },
    /// Asks for a time to send so many bytes, from the packet with this sequence number on.
    Request {
        first: u32,
        bytes: u64,
    },
    Grant {
        first: u32,
        at: Picos,
    },
    /// This packet was dropped. It may go again at the granted time, if there is one.
    Nack {
        packet: PacketId,
        granted: Option<Picos>,
    },
    /// The destination has discarded a packet, because it still waits for the one with this sequence number.
    SequenceError {
        expected: u32,
    },
}

impl Payload {
    pub fn kind(self) -> PacketKind {
        match self {
            Payload::Feedback { .. } => PacketKind::Feedback,
            Payload::Notification { .. } => PacketKind::Notification,
            _ => PacketKind::Transport,
        }
    }
}

/// Data packets: `injected` = `delivered` + `in_flight` + `dropped`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Packets {
    pub injected: u64,
    pub delivered: u64,
    pub in_flight: u64,
    /// Dropped by a switch, lost in a failure, or discarded for being out of order. Each is sent again.
    pub dropped: u64,
    /// Delivered after a later packet of the same flow.
    pub out_of_order: u64,
    /// Acknowledgements, notifications and the like, counted apart from the above.
    pub control: u64,
}

/// The first VL of a lane that a mechanism adds, or the routing's own lanes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Lane(pub u8);

impl Lane {
    pub const ROUTED: Lane = Lane(0);
}

#[derive(Clone, Copy, Debug)]
#[repr(align(64))]
pub(super) struct Packet {
    /// When it left its source.
    pub time: Picos,
    /// When it could first have left the switch that it is in.
    pub arrived: Picos,
    /// The packet behind it from the same input.
    pub next: PacketId,
    /// At the head of a virtual output queue: the head of the next one, and its own last packet.
    pub next_head: PacketId,
    pub tail: PacketId,
    /// The link that it is on, or came by.
    pub input: LinkId,
    pub flow: FlowId,
    pub message: MessageId,
    /// Its place in the flow.
    pub sequence: u32,
    /// The picoseconds that its way so far takes in an empty fabric.
    pub transit: u32,
    pub dlid: Lid,
    /// Headers included.
    pub bytes: u16,
    /// The blocks that it frees in the buffer of `input` when it leaves.
    pub charge: u16,
    pub kind: PacketKind,
    pub sl: Sl,
    pub lane: Lane,
    /// Its VL on `input`.
    pub vl: Vl,
    pub out_port: Port,
    pub out_vl: Vl,
    /// The switches that it has entered.
    pub hops: u8,
    /// The highest `Link::slowness` on its way.
    pub slowness: u8,
    /// FECN or ECN.
    pub marked: bool,
    /// It is in a switch, so leaving takes its input's time.
    pub crossing: bool,
}

const _: () = assert!(size_of::<Packet>() == 64);

impl Packet {
    /// A control packet of no flow, which holds no buffer.
    #[inline]
    pub fn new(kind: PacketKind, input: LinkId, time: Picos) -> Packet {
        Packet {
            time,
            arrived: time,
            next: PacketId::NONE,
            next_head: PacketId::NONE,
            tail: PacketId::NONE,
            input,
            flow: FlowId::NONE,
            message: MessageId::NONE,
            sequence: 0,
            transit: 0,
            dlid: Lid::NONE,
            bytes: CONTROL_BYTES,
            charge: 0,
            kind,
            sl: Sl(0),
            lane: Lane::ROUTED,
            vl: Vl(0),
            out_port: Port::NO_ROUTE,
            out_vl: Vl(0),
            hops: 0,
            slowness: 0,
            marked: false,
            crossing: false,
        }
    }
}

#[inline]
pub(super) fn blocks(bytes: u16) -> u16 {
    bytes.div_ceil(BLOCK as u16)
}
