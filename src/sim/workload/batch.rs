//! Injects a batch group by group, as CAMS split it, with a barrier between groups.

use itertools::Itertools;

use super::collective::Rounds;
use super::{Driver, Findings, Members, Outlet};
use crate::error::Result;
use crate::sim::{Message, Rank};
use crate::traffic::cams::{self, Transfer};
use crate::traffic::{Bytes, Picos};

pub(super) struct Batch {
    messages: Vec<(Rank, Rank, Bytes)>,
    groups: Vec<Vec<usize>>,
    sync: Picos,
    rounds: Rounds,
    /// When the current iteration began.
    began: Picos,
    group: usize,
    under_way: usize,
}

impl Batch {
    pub fn new(members: &Members, messages: Vec<(Rank, Rank, Bytes)>, rounds: Rounds) -> Result<Batch> {
        let ranks = messages.iter().flat_map(|&(from, to, _)| [from, to]).unique().count();
        let sync = members.class.sync.unwrap_or(cams::barrier_time(ranks));
        let transfer = |&(from, to, size): &(Rank, Rank, Bytes)| Transfer {
            source: members.host(from),
            destination: members.host(to),
            size,
        };
        let transfers = messages.iter().map(transfer).collect_vec();
        let groups = cams::group(members.stage.fabric, members.stage.routing, &transfers, sync)?.groups;
        Ok(Batch { messages, groups, sync, rounds, began: rounds.start, group: 0, under_way: 0 })
    }

    pub fn groups(&self) -> usize {
        self.groups.len()
    }
}

impl Driver for Batch {
    fn start(&mut self, out: &mut Outlet) {
        out.wake_at(self.began, 0);
    }

    fn timer(&mut self, _: u64, out: &mut Outlet) {
        // Dated from the start of the batch, so that completion times include the wait for a turn.
        for &(source, destination, bytes) in self.groups[self.group].iter().map(|&i| &self.messages[i]) {
            out.post_at(self.began, source, destination, bytes, 0);
            self.under_way += 1;
        }
    }

    fn delivered(&mut self, _: &Message, out: &mut Outlet) {
        self.under_way -= 1;
        if self.under_way > 0 {
            return;
        }
        self.group = (self.group + 1) % self.groups.len();
        if self.group > 0 {
            return out.wake_at(out.now() + self.sync, 0);
        }
        self.rounds.done = (self.rounds.done.0 + 1, out.now());
        if Some(self.rounds.done.0) != self.rounds.count {
            self.began = out.now() + self.sync + self.rounds.compute;
            self.start(out);
        }
    }

    fn end(&self) -> Option<Picos> {
        self.rounds.end()
    }

    fn findings(&self, _: Picos) -> std::result::Result<Findings, String> {
        Ok(self.rounds.findings(Some(self.groups.len())))
    }
}
