//! Measuring: traffic, links, congestion trees and deadlock.

mod deadlock;
mod histogram;
mod observer;
mod traffic;
mod trees;

pub(super) use deadlock::deadlock;
pub(super) use histogram::Histogram;
pub(super) use observer::Observer;
pub(super) use traffic::Meter;

use super::net::Net;
use super::packet::Kind;

/// Counts the data packets that exist, in the size in which they were injected.
pub(super) fn in_flight(net: &Net) -> u64 {
    net.packets.iter().filter(|(_, packet)| packet.kind == Kind::Data).count() as u64
}
