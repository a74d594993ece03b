//! Replays a trace: each message at its time, or when its trigger starts it.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::batch::Batch;
use super::collective::Rounds;
use super::{Built, Driver, Members, Outlet};
use crate::error::Result;
use crate::sim::{Message, Rank};
use crate::traffic::{Directory, Party, Picos, Record, Trace, Triggers};

struct Replay<'a> {
    /// The records that are still to be posted at their time, the earliest last.
    timed: Vec<usize>,
    records: &'a [Record],
    triggers: Triggers,
    /// By party.
    ranks: Vec<Rank>,
    start: Picos,
    undelivered: usize,
    last_arrival: Picos,
}

pub(super) fn build<'a>(members: Members, trace: &'a Trace, directory: &Directory) -> Result<Built<'a>> {
    let (ranks, sources) = ranks_of(&members, trace, directory)?;
    let (records, triggers) = (&trace.records[..], trace.triggers.clone());
    let timed =
        triggers.timed(records.len()).into_iter().sorted_by_key(|&own| records[own].time).rev().collect();
    let start = members.class.start;
    let local: usize =
        records.iter().filter(|own| ranks[own.source as usize] == ranks[own.destination as usize]).count();
    let note: Option<String> = (local > 0).then(|| {
        format!("{local} of its messages go to their own source, so they arrive at once and are not measured")
    });
    Ok(Built {
        note,
        ..Built::driven(
            Replay {
                undelivered: records.len(),
                timed,
                records,
                triggers,
                ranks,
                start,
                last_arrival: start,
            },
            sources,
            true,
        )
    })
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

impl Replay<'_> {
    fn post(&self, number: usize, out: &mut Outlet) {
        let Record { source, destination, size, .. } = self.records[number];
        out.post(self.ranks[source as usize], self.ranks[destination as usize], size, number as u64);
    }
}

impl Driver for Replay<'_> {
    fn start(&mut self, out: &mut Outlet) {
        if let Some(&next) = self.timed.last() {
            out.wake_at(self.start + self.records[next].time, 0);
        }
    }

    fn timer(&mut self, _: u64, out: &mut Outlet) {
        while let Some(next) = self.timed.pop_if(|next| self.start + self.records[*next].time <= out.now()) {
            self.post(next, out);
        }
        self.start(out);
    }

    fn delivered(&mut self, message: &Message, out: &mut Outlet) {
        self.triggers.signal(message.tag as usize).into_iter().for_each(|next| self.post(next, out));
        self.undelivered -= 1;
        self.last_arrival = out.now();
    }

    fn end(&self) -> Option<Picos> {
        (self.undelivered == 0).then_some(self.last_arrival)
    }
}
