//! Splits a batch of messages into injection groups.

use std::path::Path;
use std::time::Duration;

use itertools::Itertools;
use serde::Serialize;

use super::{RoutedFabric, folder};
use crate::error::{Error, Result};
use crate::fabric::{EndpointId, Guid, Node};
use crate::format::simulation::{Cell, read_messages, read_rank_map, write_csv};
use crate::progress::Progress;
use crate::traffic::cams::{self, Transfer};
use crate::traffic::{Bytes, Directory, Party, Picos, Trace};

/// The groups in which to inject a batch of messages, with a barrier after each but the last.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Schedule {
    schema: u32,
    pub(crate) messages: usize,
    pub(crate) sync_ns: f64,
    pub(crate) estimate_ns: Estimates,
    pub(crate) sharing: Sharing,
    pub(crate) groups: Vec<Vec<usize>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct Estimates {
    pub scheduled: f64,
    pub at_once: f64,
    pub bound: f64,
}

/// The most messages that are on one link together.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct Sharing {
    pub scheduled: usize,
    pub at_once: usize,
}

impl Schedule {
    /// The messages of each group, by their place in the batch. Where grouping would not pay,
    /// there is one group.
    pub fn groups(&self) -> &[Vec<usize>] {
        &self.groups
    }

    fn new(routed: &RoutedFabric, batch: &[Transfer], ranks: usize, sync: Option<Picos>) -> Result<Schedule> {
        let sync = sync.unwrap_or(cams::barrier_time(ranks));
        let grouping = cams::group(&routed.fabric, &routed.routing, batch, sync)?;
        let [scheduled, at_once, bound] =
            [grouping.estimate, grouping.estimate_at_once, grouping.bound].map(Picos::as_ns);
        Ok(Schedule {
            schema: 1,
            messages: batch.len(),
            sync_ns: sync.as_ns(),
            estimate_ns: Estimates { scheduled, at_once, bound },
            sharing: Sharing { at_once: grouping.sharing.0, scheduled: grouping.sharing.1 },
            groups: grouping.groups,
        })
    }
}

impl RoutedFabric {
    /// Groups messages of (source rank, destination rank, bytes) so that those of a group contend
    /// little on these routes.
    ///
    /// `hosts` holds each rank's port GUID; without it, rank n runs on the nth host of the host
    /// order. `barrier` is the cost of going from one group to the next, by default a microsecond
    /// for each doubling of the ranks.
    pub fn schedule(
        &self,
        messages: &[(usize, usize, u64)],
        hosts: Option<&[Guid]>,
        barrier: Option<Duration>,
    ) -> std::result::Result<Schedule, Error> {
        let host = |&guid: &Guid| match self.fabric.by_port_guid(guid) {
            Some(Node::Endpoint(host)) => Ok(host),
            _ => Err(Error::Refused(format!("no adapter port has the GUID {guid}"))),
        };
        let ranks: Vec<EndpointId> =
            hosts.map_or(Ok(self.routing.host_order.clone()), |hosts| hosts.iter().map(host).collect())?;
        let place = |rank: usize| {
            let missing =
                || Error::Refused(format!("rank {rank} has no host: there are {} ranks", ranks.len()));
            ranks.get(rank).copied().ok_or_else(missing)
        };
        let transfer = |&(from, to, bytes): &(usize, usize, u64)| {
            Ok(Transfer { source: place(from)?, destination: place(to)?, size: Bytes(bytes) })
        };
        let batch: Vec<Transfer> = messages.iter().map(transfer).collect::<Result<_>>()?;
        let sync = barrier.map(|time| Picos((time.as_nanos() * 1000).min(Picos::LIMIT.0.into()) as u64));
        Schedule::new(
            self,
            &batch,
            messages.iter().flat_map(|&(from, to, _)| [from, to]).unique().count(),
            sync,
        )
    }
}

pub(crate) struct Scheduled {
    pub schedule: Schedule,
    /// How the folder's text tables differ from its bundle.
    pub differences: Vec<String>,
    trace: Trace,
}

pub(crate) fn schedule(
    dir: &Path,
    messages: &Path,
    rank_map: Option<&Path>,
    sync: Option<Picos>,
    progress: Progress,
) -> Result<Scheduled> {
    let trace = read_messages(messages)?;
    trace.start_of_batch()?;
    let folder::Opened { routed, differences, .. } = folder::open(dir, progress)?;
    let directory = Directory::new(&routed.fabric, &routed.routing.host_order);
    let ranks = rank_map.map_or(Ok(directory.all().to_vec()), |path| read_rank_map(path, &directory))?;
    let hosts = trace.place(&directory, ranks.len(), |party| match party {
        Party::Rank(rank) => Some(ranks[rank]),
        Party::Host(host) => Some(host),
    })?;
    let batch = (trace.records.iter()).map(|r| Transfer {
        source: hosts[r.source as usize],
        destination: hosts[r.destination as usize],
        size: r.size,
    });
    let schedule = Schedule::new(&routed, &batch.collect_vec(), hosts.len(), sync)?;
    Ok(Scheduled { schedule, differences, trace })
}

impl Scheduled {
    /// The messages in their order, each with its group.
    pub fn csv(&self) -> Vec<u8> {
        let mut group_of = vec![0; self.trace.records.len()];
        for (group, messages) in self.schedule.groups.iter().enumerate() {
            messages.iter().for_each(|&message| group_of[message] = group);
        }
        let party = |index: u32| Cell::Text(self.trace.parties[index as usize].0.clone());
        let rows = self.trace.records.iter().zip(group_of).map(|(record, group)| {
            vec![
                party(record.source),
                party(record.destination),
                Cell::Number(record.size.0 as f64),
                Cell::Number(group as f64),
            ]
        });
        write_csv(&["source", "destination", "bytes", "group"].map(String::from), rows)
    }
}
