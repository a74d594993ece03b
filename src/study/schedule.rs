//! Splits a batch of messages into injection groups.

use std::path::Path;
use std::time::Duration;

use itertools::Itertools;
use serde::Serialize;

use crate::error::{Error, Result};
use crate::fabric::{EndpointId, Guid, Node};
use crate::format::simulation::{Cell, read_messages, read_rank_map, write_csv};
use crate::ops::route::Plan;
use crate::ops::summary::SCHEMA;
use crate::progress::{Progress, SILENT};
use crate::routing::RoutedFabric;
use crate::site::folder;
use crate::traffic::cams::{self, Conditions, Transfer};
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
        let fabric = &routed.fabric;
        let assumed_rate = fabric.assumed_rate();
        // The dump gives only the rates; the rest is as on current switches.
        let conditions = Conditions {
            rate: &|port| fabric.cable(port).and_then(|cable| cable.rate).unwrap_or(assumed_rate).gbps(),
            buffer: Bytes(128 << 10),
            mtu: Bytes(4096),
            latency: Picos::us(1),
            simulate: None,
        };
        let grouping = cams::group(fabric, &routed.routing, &conditions, batch, sync)?;
        let [scheduled, at_once, bound] =
            [grouping.estimate, grouping.estimate_at_once, grouping.bound].map(Picos::as_ns);
        Ok(Schedule {
            schema: SCHEMA,
            messages: batch.len(),
            sync_ns: sync.as_ns(),
            estimate_ns: Estimates { scheduled, at_once, bound },
            sharing: Sharing { at_once: grouping.sharing.0, scheduled: grouping.sharing.1 },
            groups: grouping.groups,
        })
    }
}

/// Groups batches of messages so that those of a group contend little on the real routes.
///
/// ```no_run
/// let scheduler = lanewright::Scheduler::open("routes")?;
/// let schedule = scheduler.schedule(&[(0, 40, 4 << 20), (1, 41, 4 << 20)])?;
/// println!("{:?}", schedule.groups());
/// # Ok::<(), lanewright::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Scheduler {
    routed: RoutedFabric,
    ranks: Vec<EndpointId>,
    sync: Option<Picos>,
}

impl Scheduler {
    /// For routes that have just been computed, and that pass. Rank n runs on the nth host of their
    /// host order.
    pub fn new(plan: &Plan) -> std::result::Result<Scheduler, Error> {
        match plan.passes() {
            true => Ok(Scheduler::on(plan.routed.clone())),
            false => {
                Err(Error::Refused("the tables failed verification, so nothing is scheduled on them".into()))
            }
        }
    }

    /// The same for a folder that `route` wrote, whose text tables must agree with its bundle.
    pub fn open(folder: impl AsRef<Path>) -> std::result::Result<Scheduler, Error> {
        let opened = folder::open(folder.as_ref(), SILENT)?;
        match opened.differences.into_iter().next() {
            Some(difference) => Err(Error::Refused(difference)),
            None => Ok(Scheduler::on(opened.routed)),
        }
    }

    fn on(routed: RoutedFabric) -> Scheduler {
        Scheduler { ranks: routed.routing.structure.host_order.clone(), routed, sync: None }
    }

    /// Puts each rank on the adapter port with this GUID.
    pub fn with_ranks(self, ports: &[Guid]) -> std::result::Result<Scheduler, Error> {
        let host = |&guid: &Guid| match self.routed.fabric.by_port_guid(guid) {
            Some(Node::Endpoint(host)) => Ok(host),
            _ => Err(Error::Refused(format!("no adapter port has the GUID {guid}"))),
        };
        Ok(Scheduler { ranks: ports.iter().map(host).collect::<Result<_>>()?, ..self })
    }

    /// Sets the cost of going from one group to the next, which is otherwise a microsecond for
    /// each doubling of the ranks.
    #[must_use]
    pub fn with_barrier(self, time: Duration) -> Scheduler {
        Scheduler { sync: Some(Picos((time.as_nanos() * 1000).min(Picos::LIMIT.0.into()) as u64)), ..self }
    }

    /// Each message is a source rank, a destination rank and a size in bytes.
    pub fn schedule(&self, messages: &[(usize, usize, u64)]) -> std::result::Result<Schedule, Error> {
        let place = |rank: usize| {
            let missing =
                || Error::Refused(format!("rank {rank} has no host: there are {} ranks", self.ranks.len()));
            self.ranks.get(rank).copied().ok_or_else(missing)
        };
        let transfer = |&(from, to, bytes): &(usize, usize, u64)| {
            Ok(Transfer {
                source: place(from)?,
                destination: place(to)?,
                size: Bytes(bytes).min(Bytes::LIMIT),
            })
        };
        let batch: Vec<Transfer> = messages.iter().map(transfer).collect::<Result<_>>()?;
        let ranks = messages.iter().flat_map(|&(from, to, _)| [from, to]).unique().count();
        Schedule::new(&self.routed, &batch, ranks, self.sync)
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
    let (opened, trace) = rayon::join(|| folder::open(dir, progress), || read_messages(messages));
    let trace = trace?;
    trace.start_of_batch()?;
    let folder::Opened { routed, differences, .. } = opened?;
    let directory = Directory::new(&routed.fabric, &routed.routing.structure.host_order);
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
