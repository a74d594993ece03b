//! Injects a batch group by group, as CAMS split it, with a barrier between groups.

use itertools::Itertools;

use super::collective::Rounds;
use super::{ClassFigures, Driver, Members, Outlet};
use crate::error::Result;
use crate::routing::Sl;
use crate::sim::{Class, Message, Outbox, Rank, Workload, WorkloadOutline};
use crate::traffic::cams::{self, Conditions, Transfer};
use crate::traffic::{Bytes, Picos};

#[derive(Clone)]
pub(super) struct Batch {
    messages: Vec<(Rank, Rank, Bytes)>,
    groups: Vec<Vec<usize>>,
    sync: Picos,
    rounds: Rounds,
    /// When the current iteration began.
    began: Picos,
    under_way: usize,
    /// The groups of the current iteration that have been posted.
    posted: usize,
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
        let model = members.environment.model;
        let batch = Batch {
            messages,
            groups: Vec::new(),
            sync,
            rounds,
            began: rounds.start,
            under_way: 0,
            posted: 0,
        };
        let simulate = |groups: &[Vec<usize>]| {
            let once = Rounds { count: Some(1), ..rounds };
            let batch = Batch { groups: groups.to_vec(), rounds: once, began: Picos::ZERO, ..batch.clone() };
            model.time_of(&mut Alone { batch, sl: members.sl })
        };
        let conditions = Conditions {
            rate: &|port| model.wiring.port_rate(port),
            buffer: Bytes(model.scale.buffer.into()),
            mtu: model.settings.link.mtu,
            latency: Picos(model.scale.round_trip.0 / 2),
            simulate: if model.is_plain() { None } else { Some(&simulate) },
        };
        let groups = cams::group(model.fabric, model.routing, &conditions, &transfers, sync)?.groups;
        Ok(Batch { groups, ..batch })
    }
}

/// A batch with the fabric to itself, for trying a schedule under the run's mechanisms.
struct Alone {
    batch: Batch,
    sl: Option<Sl>,
}

impl Workload for Alone {
    fn outline(&self) -> WorkloadOutline {
        let class = Class { name: String::new(), sl: self.sl, sources: Vec::new(), peak: 1.0, burst: None };
        WorkloadOutline { classes: vec![class], streams: 0, finite: true }
    }

    fn start(&mut self, out: &mut Outbox) {
        self.batch.start(&mut Outlet { out, class: 0, end: Picos::NEVER });
    }

    fn timer(&mut self, token: u64, out: &mut Outbox) {
        self.batch.timer(token, &mut Outlet { out, class: 0, end: Picos::NEVER });
    }

    fn delivered(&mut self, message: &Message, out: &mut Outbox) {
        self.batch.delivered(message, &mut Outlet { out, class: 0, end: Picos::NEVER });
    }
}

impl Driver for Batch {
    fn start(&mut self, out: &mut Outlet) {
        out.wake_at(self.began, 0);
    }

    fn timer(&mut self, _: u64, out: &mut Outlet) {
        // Dated from the start of the batch, so that completion times include the wait for a turn.
        for &(source, destination, bytes) in self.groups[self.posted].iter().map(|&i| &self.messages[i]) {
            out.post_at(self.began, source, destination, bytes, 0);
            self.under_way += 1;
        }
        self.posted += 1;
    }

    fn delivered(&mut self, _: &Message, out: &mut Outlet) {
        self.under_way -= 1;
        if self.under_way > 0 {
            return;
        }
        if self.posted < self.groups.len() {
            let next = out.now() + self.sync;
            return out.finishing().wake_at(next, 0);
        }
        self.posted = 0;
        self.rounds.done = (self.rounds.done.0 + 1, out.now());
        if Some(self.rounds.done.0) != self.rounds.count {
            self.began = out.now() + self.sync + self.rounds.compute;
            self.start(out);
        }
    }

    fn post_overdue(&mut self, out: &mut Outlet) {
        if (1..self.groups.len()).contains(&self.posted) {
            self.timer(0, out);
        }
    }

    fn end(&self) -> Option<Picos> {
        self.rounds.end()
    }

    fn class_figures(&self, _: Picos) -> std::result::Result<ClassFigures, String> {
        Ok(self.rounds.class_figures(Some(self.groups.len())))
    }
}
