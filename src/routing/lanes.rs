//! What the VLs are for, and how they share a link.

use serde::{Deserialize, Serialize};

use super::{Sl, Vl};

/// A lane is as many VLs as deadlock freedom needs; lane n starts at VL n × `width`.
/// SL2VL says which lanes are queues and which are reserved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Lanes {
    pub width: u8,
    pub queues: u8,
    pub reserved: Vec<ReservedLane>,
}

/// A lane kept for the traffic that asks for its SL.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ReservedLane {
    pub name: String,
    pub sl: Sl,
    /// Served from the high arbitration table.
    pub priority: bool,
}

impl Default for Lanes {
    fn default() -> Lanes {
        Lanes { width: 1, queues: 1, reserved: Vec::new() }
    }
}

impl Lanes {
    /// The lanes in use, and so the number of the first free one.
    pub fn count(&self) -> u8 {
        self.queues + self.reserved.len() as u8
    }

    pub fn vls(&self) -> u8 {
        self.count() * self.width
    }
}

/// The two VL arbitration tables, the same on every port. Weights count 64-byte blocks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Arbitration {
    pub high: Vec<(Vl, u8)>,
    pub low: Vec<(Vl, u8)>,
    /// In units of 4096 bytes, what the high table may send before the low one gets a turn;
    /// 0 allows one packet, 255 any amount.
    pub high_limit: u8,
}

impl Arbitration {
    /// One full-size packet.
    pub const PACKET_WEIGHT: u8 = 64;

    pub fn even(vls: u8) -> Arbitration {
        let low = (0..vls).map(|vl| (Vl(vl), Arbitration::PACKET_WEIGHT)).collect();
        Arbitration { high: Vec::new(), low, high_limit: 0 }
    }
}
