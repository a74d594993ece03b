//! Replays a trace: each message at its time, whatever became of the others.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::batch::Batch;
use super::collective::Rounds;
use super::{Built, Driver, Members, Outlet};
use crate::error::Result;
use crate::sim::{Message, Rank};
use crate::traffic::{Directory, Party, Picos, Record, Trace};

struct Replay<'a> {
    /// Those still to be posted, the earliest last.
    records: Vec<&'a Record>,
    /// By party.
    ranks: Vec<Rank>,
    start: Picos,
    undelivered: usize,
    last_arrival: Picos,
}

pub(super) fn build<'a>(members: Members, trace: &'a Trace, directory: &Directory) -> Result<Built<'a>> {
    let (ranks, sources) = ranks_of(&members, trace, directory)?;
    let records = trace.records.iter().sorted_by_key(|record| record.time).rev().collect_vec();
    let start = members.class.start;
    Ok(Built::driven(
        Replay { undelivered: records.len(), records, ranks, start, last_arrival: start },
        sources,
        true,
    ))
}

pub(super) fn build_batch<'a>(members: Members, trace: &Trace, directory: &Directory) -> Result<Built<'a>> {
    let (ranks, sources) = ranks_of(&members, trace, directory)?;
    let message = |r: &Record| (ranks[r.source as usize], ranks[r.destination as usize], r.size);
    let mut rounds = Rounds::new(&members);
    rounds.start += trace.start_of_batch()?;
    Ok(Built::driven(
        Batch::new(&members, trace.records.iter().map(message).collect(), rounds)?,
        sources,
        true,
    ))
}

/// The rank of each party, and the ranks that send.
fn ranks_of(members: &Members, trace: &Trace, directory: &Directory) -> Result<(Vec<Rank>, Vec<Rank>)> {
    let hosts = members.environment.terminals.hosts.iter().enumerate().rev();
    let first_rank: FxHashMap<_, _> = hosts.map(|(rank, &host)| (host, Rank(rank as u32))).collect();
    let ranks = trace.place(directory, members.sources.len(), |party| match party {
        Party::Rank(rank) => Some(members.sources[rank]),
        Party::Host(host) => first_rank.get(&host).copied(),
    })?;
    let sources = trace.records.iter().map(|record| ranks[record.source as usize]).unique().collect();
    Ok((ranks, sources))
}

impl Driver for Replay<'_> {
    fn start(&mut self, out: &mut Outlet) {
        if let Some(next) = self.records.last() {
            out.wake_at(self.start + next.time, 0);
        }
    }

    fn timer(&mut self, _: u64, out: &mut Outlet) {
        while let Some(record) = self.records.pop_if(|record| self.start + record.time <= out.now()) {
            out.post(
                self.ranks[record.source as usize],
                self.ranks[record.destination as usize],
                record.size,
                0,
            );
        }
        self.start(out);
    }

    fn delivered(&mut self, _: &Message, out: &mut Outlet) {
        self.undelivered -= 1;
        self.last_arrival = out.now();
    }

    fn end(&self) -> Option<Picos> {
        (self.undelivered == 0).then_some(self.last_arrival)
    }
}
