//! On which lane a data packet goes on, and whether it is held to one port.

use super::{Counters, Request, Rng};
use crate::fabric::{Lid, Port};
use crate::sim::Picos;
use crate::sim::packet::Lane;
use crate::sim::table::{FlowId, LinkId};

/// A data packet that waits for an output.
pub(in crate::sim) struct Queued {
    pub flow: FlowId,
    pub dlid: Lid,
    pub bytes: u16,
    /// The links by which the flow enters the fabric, and by which it leaves it.
    pub first_link: LinkId,
    pub last_link: LinkId,
}

/// The packets that wait for one VL of an output.
pub(in crate::sim) struct LongQueue {
    pub was_starved: bool,
    pub packets: Vec<Queued>,
}

/// What a switch can read from its own ports.
pub(in crate::sim) trait Probe {
    /// The queues for `link` of more than `threshold` bytes, and whether each lacked credits after `since`.
    fn long_queues(&self, link: LinkId, threshold: u64, since: Picos) -> Vec<LongQueue>;

    /// How long a link has been sending or stalled since time zero.
    fn time_in_use(&self, link: LinkId) -> Picos;

    /// Whether the buffer at the end of `link` holds a packet of this lane or a later one.
    fn holds(&self, link: LinkId, lane: Lane) -> bool;
}

/// Says that the packets for `dlid` congest `root`.
#[derive(Clone, Copy)]
pub(in crate::sim) struct Notification {
    /// The link by which it travels, to the next device only.
    pub link: LinkId,
    pub dlid: Lid,
    pub root: LinkId,
}

pub(in crate::sim) struct Surroundings<'a> {
    pub now: Picos,
    pub probe: &'a dyn Probe,
    pub rng: &'a mut Rng,
    /// The notifications to send once the call returns.
    pub outbox: &'a mut Vec<Notification>,
}

pub(in crate::sim) struct Admitted {
    /// Overrides the forwarding slot.
    pub port: Option<Port>,
    pub lane: Lane,
}

pub(in crate::sim) trait Admission {
    fn admit(&mut self, request: &Request, at: Surroundings) -> Admitted;

    /// Whether `admit` has fixed the packet's port, so that it must not be routed again.
    fn pins(&self, request: &Request, now: Picos) -> bool;

    /// The lane of the next packet that a host, counted in host order, sends to `dlid`.
    fn lane_at_source(&self, host: usize, dlid: Lid, now: Picos) -> Lane;

    /// A data packet has made a queue for `link` so long. Returns when to call `on_timer`, if at all.
    fn on_queue(&mut self, link: LinkId, bytes: u32, now: Picos) -> Option<Picos>;

    /// Returns when to call it again, if at all.
    fn on_timer(&mut self, link: LinkId, at: Surroundings) -> Option<Picos>;

    /// A notification has reached a switch or a source.
    fn on_notification(&mut self, notification: Notification, at: Surroundings);

    fn report(&self, counters: &mut Counters);
}
