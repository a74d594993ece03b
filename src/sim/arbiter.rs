//! VL arbitration with a high and a low table.

use crate::routing::{Arbitration, Vl};

/// The blocks in a unit of the high limit.
const LIMIT_UNIT: u32 = 64;

pub(super) struct Arbiter {
    high: Weights,
    low: Weights,
    high_limit: u8,
    /// VLs that are served before both tables, and VLs that are served only after them.
    urgent: u16,
    scavenger: u16,
}

struct Weights {
    entries: Vec<(Vl, u8)>,
    vls: u16,
}

/// Where one port stands in the tables.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Turn {
    high: Cursor,
    low: Cursor,
    /// Blocks sent from the high table since the low one was served.
    high_sent: u32,
    last: u8,
}

#[derive(Clone, Copy, Debug, Default)]
struct Cursor {
    entry: u16,
    used: u16,
}

impl Weights {
    fn new(table: &[(Vl, u8)]) -> Weights {
        let entries: Vec<_> =
            table.iter().copied().filter(|&(vl, weight)| weight > 0 && vl < Vl::DROP).collect();
        Weights { vls: entries.iter().fold(0, |vls, entry| vls | 1 << entry.0.0), entries }
    }

    /// One of `ready` must be in the table. A packet may overdraw its entry's weight.
    fn pick(&self, cursor: &mut Cursor, ready: u16, blocks: &[u16; 16]) -> Vl {
        loop {
            let (vl, weight) = self.entries[usize::from(cursor.entry)];
            if ready & 1 << vl.0 != 0 && cursor.used < weight.into() {
                cursor.used += blocks[usize::from(vl.0)];
                return vl;
            }
            let next = cursor.entry + 1;
            *cursor =
                Cursor { entry: if usize::from(next) == self.entries.len() { 0 } else { next }, used: 0 };
        }
    }
}

impl Arbiter {
    pub fn new(tables: &Arbitration, urgent: u16, scavenger: u16) -> Arbiter {
        let (high, low) = (Weights::new(&tables.high), Weights::new(&tables.low));
        Arbiter { high, low, high_limit: tables.high_limit, urgent, scavenger }
    }

    /// A bit for each VL that ever gets a turn.
    pub fn served(&self) -> u16 {
        self.high.vls | self.low.vls | self.urgent | self.scavenger
    }

    /// Chooses among the VLs in `ready`, whose next packets have `blocks`.
    pub fn pick(&self, turn: &mut Turn, ready: u16, blocks: &[u16; 16]) -> Vl {
        let urgent = ready & self.urgent;
        let (high, low) = (ready & self.high.vls & !self.scavenger, ready & self.low.vls & !self.scavenger);
        if urgent != 0 || high | low == 0 {
            let equals = if urgent != 0 { urgent } else { ready };
            let skipped = equals.rotate_right(u32::from(turn.last) + 1).trailing_zeros() as u8;
            turn.last = (turn.last + 1 + skipped) % 16;
            return Vl(turn.last);
        }
        let limit = (u32::from(self.high_limit) * LIMIT_UNIT).max(1);
        if high != 0 && (low == 0 || self.high_limit == u8::MAX || turn.high_sent < limit) {
            let vl = self.high.pick(&mut turn.high, high, blocks);
            turn.high_sent = turn.high_sent.saturating_add(blocks[usize::from(vl.0)].into());
            return vl;
        }
        turn.high_sent = 0;
        self.low.pick(&mut turn.low, low, blocks)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(arbiter: &Arbiter, ready: u16) -> String {
        let mut turn = Turn::default();
        (0..12).map(|_| arbiter.pick(&mut turn, ready, &[65; 16]).0.to_string()).collect()
    }

    fn tables(high_limit: u8) -> Arbitration {
        Arbitration {
            high: vec![(Vl(3), 64)],
            low: vec![(Vl(0), 64), (Vl(1), 128), (Vl(2), 192)],
            high_limit,
        }
    }

    #[test]
    fn weights_and_the_high_limit_set_the_order() {
        assert_eq!(order(&Arbiter::new(&tables(0), 0, 0), 0b0111), "011222011222");
        assert_eq!(order(&Arbiter::new(&tables(0), 0, 0), 0b1011), "303131303131");
        assert_eq!(order(&Arbiter::new(&tables(3), 0, 0), 0b1001), "333033303330");
        assert_eq!(order(&Arbiter::new(&tables(255), 0, 0), 0b1001), "333333333333");
    }

    #[test]
    fn added_lanes_go_before_or_after_the_tables() {
        let arbiter = Arbiter::new(&tables(0), 0b11_0000, 0b1100_0000);
        assert_eq!(order(&arbiter, 0b1111_1001), "454545454545");
        assert_eq!(order(&arbiter, 0b1100_0001), "000000000000");
        assert_eq!(order(&arbiter, 0b1100_0000), "676767676767");
    }
}
