//! The policy slots. The event loop and the devices call these, and name no mechanism.
//! The seventh slot, the workload, is in `source`.

use std::collections::BTreeMap;

use super::link::{Channel, Link};
use super::net::Net;
use super::table::{ChannelId, FlowId, LinkId, PacketId};
use super::{Bytes, Picos};
use crate::fabric::{Port, SwitchId};

/// What the mechanisms counted, by name.
pub(super) type Counters = BTreeMap<String, f64>;

pub(super) struct Slots<'a> {
    pub detector: Option<Box<dyn Detector + 'a>>,
    pub forwarding: Option<Box<dyn Forwarding + 'a>>,
    pub admission: Option<Box<dyn Admission + 'a>>,
    pub rate: Option<Box<dyn RateControl + 'a>>,
    pub transport: Option<Box<dyn Transport + 'a>>,
}

/// A slot that can set timers, with `Net::set_timer`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Slot {
    Detector,
    Admission,
    Transport,
}

/// An input buffer whose `channel.held` has just changed by `blocks`.
pub(super) struct Buffer<'a> {
    pub id: ChannelId,
    pub link: &'a Link,
    pub channel: &'a Channel,
    pub blocks: u32,
    pub now: Picos,
}

/// Keeps a sender from overrunning a buffer, by changing its `Channel::room` a link's delay later.
pub(super) trait FlowControl {
    /// Returns the change of room. It is not called for a link that spends credits.
    fn filled(&mut self, _buffer: Buffer) -> i32 {
        0
    }

    fn drained(&mut self, buffer: Buffer) -> i32;

    /// Whether the sender gets no more room for as long as `buffer.blocks` of the buffer stay.
    fn is_frozen(&self, buffer: Buffer) -> bool;

    /// How long the channel has been paused since time zero.
    fn paused(&self, _channel: ChannelId, _now: Picos) -> Picos {
        Picos::ZERO
    }

    /// `paused` is the sum over all channels, without the warm-up.
    fn report(&self, _paused: Picos, _counters: &mut Counters) {}
}

/// Decides which data packets carry a congestion mark.
pub(super) trait Detector {
    /// Whether to mark a packet that now leaves a switch by `link`.
    fn granted(&mut self, net: &mut Net, link: LinkId, packet: PacketId) -> bool;

    /// `link` went to another packet, and this one is next. True asks to route it again.
    fn rejected(&mut self, _net: &Net, _link: LinkId, _packet: PacketId) -> bool {
        false
    }

    /// The packet that was just rejected now requests another link.
    fn rerouted(&mut self, _net: &Net, _link: LinkId, _packet: PacketId) {}

    fn delivered(&mut self, _net: &Net, _packet: PacketId) {}

    fn timer(&mut self, _net: &mut Net) {}

    fn report(&self, _counters: &mut Counters) {}
}

/// Picks a data packet's output port.
pub(super) trait Forwarding {
    fn choose(&mut self, net: &Net, switch: SwitchId, packet: PacketId, table: Port) -> Port;

    fn report(&self, _counters: &mut Counters) {}
}

/// Decides on which lane and by which port a packet goes on, and owns the `Kind::Notice` packets.
pub(super) trait Admission {
    /// May change the packet's lane. A port overrides the forwarding slot.
    fn admit(&mut self, net: &mut Net, switch: SwitchId, packet: PacketId, table: Port) -> Option<Port>;

    /// Whether `admit` has fixed the port of a packet in `switch`, so that it must not be routed again.
    fn pins(&self, net: &Net, switch: SwitchId, packet: PacketId) -> bool;

    /// A data packet must wait for `link`.
    fn queued(&mut self, net: &mut Net, link: LinkId, packet: PacketId);

    /// May change the lane of a flow's next packet.
    fn steer(&mut self, net: &mut Net, flow: FlowId);

    /// A notice has reached a switch or a source.
    fn notice(&mut self, net: &mut Net, packet: PacketId);

    fn timer(&mut self, net: &mut Net, token: u32);

    fn report(&self, counters: &mut Counters);
}

/// Sets `Flow::not_before` and `Flow::closed`, and owns the `Kind::Feedback` packets.
pub(super) trait RateControl {
    fn open(&mut self, net: &Net, flow: FlowId);

    fn sent(&mut self, net: &mut Net, packet: PacketId);

    /// A data packet leaves a switch by `link`.
    fn forwarded(&mut self, _net: &Net, _link: LinkId, _packet: PacketId) {}

    /// A data packet has reached its destination, which may answer.
    fn received(&mut self, net: &mut Net, packet: PacketId);

    fn feedback(&mut self, net: &mut Net, packet: PacketId);

    /// From when on an idle flow's state may be forgotten.
    fn rests_at(&self, net: &Net, flow: FlowId) -> Picos;

    fn report(&self, counters: &mut Counters);
}

/// Sees to it that messages arrive, and owns the `Kind::Transport` packets.
pub(super) trait Transport {
    fn open(&mut self, _flow: FlowId) {}

    /// May change the lane of a flow's next packet.
    fn steer(&mut self, _net: &mut Net, _flow: FlowId) {}

    /// A data packet leaves its source for the first time, with `rest` of its message yet to follow.
    fn sent(&mut self, _net: &mut Net, _packet: PacketId, _rest: Bytes) {}

    /// A packet in a switch is about to request `link`. True if it was taken out instead.
    fn intercepts(&mut self, _net: &mut Net, _link: LinkId, _packet: PacketId) -> bool {
        false
    }

    /// A data packet has reached its destination; `completes` if it was its message's last.
    fn received(&mut self, net: &mut Net, packet: PacketId, completes: bool);

    /// One of its own packets has reached a host.
    fn signal(&mut self, _net: &mut Net, _packet: PacketId) {}

    fn timer(&mut self, _net: &mut Net, _token: (u32, u32)) {}

    fn report(&self, _counters: &mut Counters) {}
}
