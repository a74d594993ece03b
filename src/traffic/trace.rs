//! A list of messages, with or without times.

use std::collections::VecDeque;
use std::path::PathBuf;

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::{Bytes, Directory, Picos};
use crate::error::{Error, Result};
use crate::fabric::EndpointId;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Trace {
    pub path: PathBuf,
    /// Each rank or host name that occurs, and the line where it first does.
    pub parties: Vec<(String, usize)>,
    /// In the order of the file.
    pub records: Vec<Record>,
    pub triggers: Triggers,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum TraceFormat {
    Sheet,
    Htsim,
    Hpcc,
}

/// Starts messages when others have arrived. Messages go by their place in `Trace::records`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Triggers {
    pub all: Vec<Trigger>,
    /// By message, the triggers that its arrival signals. Empty if there is no trigger.
    pub signalled: Vec<Vec<usize>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Trigger {
    /// The messages that wait for it.
    pub waiting: VecDeque<usize>,
    /// The signals that are missing until it starts them all. `None` starts one at each signal.
    pub missing: Option<u64>,
}

impl Triggers {
    /// The messages that start because one has arrived.
    pub fn signal(&mut self, arrived: usize) -> Vec<usize> {
        let mut started: Vec<usize> = Vec::new();
        for &trigger in self.signalled.get(arrived).into_iter().flatten() {
            let Trigger { waiting, missing } = &mut self.all[trigger];
            *missing = missing.map(|missing| missing.saturating_sub(1));
            match missing {
                None => started.extend(waiting.pop_front()),
                Some(0) => started.extend(waiting.drain(..)),
                Some(_) => {}
            }
        }
        started
    }

    /// Of so many messages, those that wait for no trigger.
    pub fn timed(&self, count: usize) -> Vec<usize> {
        let waiting: FxHashSet<usize> =
            self.all.iter().flat_map(|trigger| &trigger.waiting).copied().collect();
        (0..count).filter(|message| !waiting.contains(message)).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Record {
    pub time: Picos,
    /// An index into `Trace::parties`.
    pub source: u32,
    pub destination: u32,
    pub size: Bytes,
}

/// A sender or receiver, as a trace names it.
pub(crate) enum Party {
    Rank(usize),
    Host(EndpointId),
}

impl Trace {
    /// The time that all messages share, as those of a batch do.
    pub fn start_of_batch(&self) -> Result<Picos> {
        let time = self.records.iter().map(|record| record.time).all_equal_value().ok();
        time.filter(|_| self.triggers.all.is_empty()).ok_or_else(|| {
            Error::in_file(&self.path, "its messages start at different times, so it is no batch to group")
        })
    }

    /// What `find` makes of each party. A number is a rank, of which there are `ranks`.
    pub fn place<T>(
        &self,
        directory: &Directory,
        ranks: usize,
        find: impl Fn(Party) -> Option<T>,
    ) -> Result<Vec<T>> {
        let place = |name: &str| {
            let party = match name.parse::<usize>() {
                Ok(rank) if rank < ranks => Party::Rank(rank),
                Ok(rank) => {
                    return Err(format!("rank {rank} has no host: there are {ranks} ranks, numbered from 0"));
                }
                Err(_) => Party::Host(directory.unique(name)?),
            };
            find(party).ok_or_else(|| format!("{name:?} serves no rank"))
        };
        let located =
            |(name, line): &(String, usize)| place(name).map_err(|e| Error::at_line(&self.path, *line, e));
        self.parties.iter().map(located).collect()
    }
}
