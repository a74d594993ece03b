//! Multicast forwarding tables.

use super::Sl;
use crate::fabric::{Lid, Position};

/// A switch copies a group's packet to each of its listed ports but the one it came in by.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct MulticastGroup {
    pub mlid: Lid,
    /// `None` when it is unknown, so that any SL must be safe.
    pub sl: Option<Sl>,
    /// Sorted.
    pub ports: Vec<Position>,
}
