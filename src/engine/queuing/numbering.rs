//! Which VLs each queue and each reserved lane gets.
//!
//! Adapters have four VLs, and on their links OpenSM takes each VL modulo four. The lanes are
//! numbered so that this never puts a queue on a reserved lane:
//!
//! ```text
//! VL between switches       0   1   2   3   4   5   6   7
//! VL on an adapter's link   0   1   2   3   0   1   2   3
//! four queues, two lanes    q0  q1  r0  r1  q2  q3
//! one queue, four lanes     q0  r0  r1  r2      r3
//! ```

use itertools::Itertools;

const ADAPTER_VLS: u8 = 4;

/// Lane n starts at VL n × the width of a lane.
pub(super) struct LaneNumbers {
    /// There may be fewer of these than queues, which then share them in turn.
    pub queues: Vec<u8>,
    pub reserved: Vec<u8>,
}

impl LaneNumbers {
    /// `None` if `vls` VLs have no room for the reserved lanes.
    pub fn new(queues: u8, reserved: u8, width: u8, vls: u8) -> Option<LaneNumbers> {
        let on_adapter = (ADAPTER_VLS / width).max(1);
        let for_queues = match reserved {
            0 => on_adapter,
            _ => on_adapter.saturating_sub(reserved).clamp(1, queues),
        };
        let (plain, others): (Vec<u8>, Vec<u8>) =
            (0..vls / width).partition(|lane| lane % on_adapter < for_queues);
        Some(LaneNumbers {
            queues: plain.into_iter().take(queues.into()).collect_vec(),
            reserved: others.get(..reserved.into())?.to_vec(),
        })
    }

    pub fn of_queue(&self, queue: usize) -> u8 {
        self.queues[queue % self.queues.len()]
    }
}
