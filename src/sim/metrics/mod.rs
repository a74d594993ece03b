//! Measuring: traffic, links, congestion trees and deadlock.

mod deadlock;
mod histogram;
mod observer;
mod settling;
mod traffic;
mod trees;

pub(super) use deadlock::deadlock;
pub(super) use histogram::Histogram;
pub(super) use observer::Observer;
pub(super) use traffic::Meter;
pub(super) use trees::is_root;
