//! Port counters: readings as tools take them, and what several readings say together.

use std::ops::Index;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{Fabric, Guid, Lid, Node, Peer, Port, Position};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Counter {
    SymbolErrors,
    ReceiveErrors,
    Recoveries,
    IntegrityErrors,
    Overruns,
    LinkDowns,
    /// Ticks in which the port had data to send, and no credits.
    TransmitWait,
    /// In words of four bytes.
    TransmitData,
}

impl Counter {
    pub const COUNT: usize = 8;
    pub const ALL: [Counter; Counter::COUNT] = [
        Counter::SymbolErrors,
        Counter::ReceiveErrors,
        Counter::Recoveries,
        Counter::IntegrityErrors,
        Counter::Overruns,
        Counter::LinkDowns,
        Counter::TransmitWait,
        Counter::TransmitData,
    ];

    /// The value at which the counter of PortCounters stops.
    pub fn limit(self) -> u64 {
        (1 << [16, 16, 8, 4, 4, 8, 32, 32][self as usize]) - 1
    }

    pub fn noun(self) -> &'static str {
        [
            "symbol error",
            "receive error",
            "link error recovery",
            "link integrity error",
            "buffer overrun",
            "link down",
            "wait",
            "word",
        ][self as usize]
    }
}

/// How a tool names a port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum PortAddress {
    /// Of the port, or of its node.
    Guid(Guid, Port),
    Lid(Lid, Port),
}

/// By counter: its value in PortCounters, and in PortCountersExtended.
type Values = [[Option<u64>; 2]; Counter::COUNT];

/// The counters of some ports at one time.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reading {
    pub totals: FxHashMap<PortAddress, Values>,
    /// What they gained while the tool ran, if it read them twice.
    pub rises: FxHashMap<PortAddress, Values>,
    /// The tool lists only the errors and waits that are not 0.
    pub omits_zeros: bool,
    /// In seconds since 1970, where the file says.
    pub time: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Count {
    pub total: u64,
    /// `None` without two readings.
    pub rise: Option<u64>,
    /// It has stopped at its limit.
    pub is_saturated: bool,
}

/// The counts at both ends of a fabric's cables.
#[derive(Debug, Default)]
pub(crate) struct Counters {
    /// By switch port, and whether the counts are those of the adapter on it.
    ports: FxHashMap<(Position, bool), [Count; Counter::COUNT]>,
    /// The seconds between the first reading and the last, if both say when they were taken.
    pub seconds: Option<u64>,
    /// The ports of the readings that the fabric lacks.
    pub strangers: usize,
}

impl Counters {
    /// The readings are in the order in which they were taken, unless all say when that was.
    pub fn new(fabric: &Fabric, readings: &[Reading]) -> Counters {
        let are_timed: bool = readings.iter().all(|reading| reading.time.is_some());
        let readings: Vec<&Reading> =
            readings.iter().sorted_by_key(|reading| reading.time.filter(|_| are_timed)).collect();
        let (owners, by_node) =
            (fabric.lid_owners(), fabric.nodes().into_group_map_by(|&node| fabric.node_guid(node)));
        let place = |address: PortAddress| {
            let (nodes, port): (Vec<Node>, Port) = match address {
                PortAddress::Guid(guid, port) => (
                    fabric
                        .by_port_guid(guid)
                        .into_iter()
                        .chain(by_node.get(&guid).into_iter().flatten().copied())
                        .collect(),
                    port,
                ),
                PortAddress::Lid(lid, port) => {
                    (owners.get(lid.index()).copied().flatten().into_iter().collect(), port)
                }
            };
            nodes.into_iter().find_map(|node| match node {
                Node::Switch(switch) => Some((Position { switch, port }, false)),
                Node::Endpoint(own) => (fabric[own].port == port).then_some((fabric[own].position, true)),
            })
        };
        let placed = |values: &FxHashMap<PortAddress, Values>| -> FxHashMap<(Position, bool), Values> {
            values.iter().filter_map(|(&address, &values)| Some((place(address)?, values))).collect()
        };
        let all = readings
            .iter()
            .map(|reading| (placed(&reading.totals), placed(&reading.rises), reading.omits_zeros))
            .collect_vec();
        let count = |at: (Position, bool), counter: usize| {
            let zero = |omits_zeros: bool| {
                (omits_zeros && counter != Counter::TransmitData as usize).then_some([Some(0), None])
            };
            let is_given = |own: &[Option<u64>; 2]| *own != [None; 2];
            let totals = all.iter().filter_map(|(totals, _, omits)| {
                totals.get(&at).map(|own| own[counter]).filter(is_given).or(zero(*omits))
            });
            let rise = all
                .iter()
                .rev()
                .find_map(|(_, rises, _)| rises.get(&at).map(|own| own[counter]).filter(is_given));
            Count::of(&totals.collect_vec(), rise, Counter::ALL[counter].limit())
        };
        let ports = all
            .iter()
            .flat_map(|own| own.0.keys().copied())
            .filter(|at| fabric.cable(at.0).is_some())
            .unique();
        let times = readings
            .first()
            .zip(readings.last())
            .and_then(|(first, last)| u64::try_from(last.time? - first.time?).ok());
        Counters {
            ports: ports.map(|at| (at, std::array::from_fn(|counter| count(at, counter)))).collect(),
            seconds: times.filter(|&seconds| seconds > 0),
            strangers: readings
                .iter()
                .flat_map(|reading| reading.totals.keys())
                .unique()
                .filter(|&&own| place(own).is_none())
                .count(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.ports.is_empty()
    }

    /// The two ends of the cable at a switch port.
    pub fn ends(fabric: &Fabric, at: Position) -> [(Position, bool); 2] {
        match fabric.cable(at).map(|cable| cable.peer) {
            Some(Peer::Switch(far)) => [(at, false), (far, false)],
            _ => [(at, false), (at, true)],
        }
    }
}

/// A port that no reading has counts nothing.
impl Index<((Position, bool), Counter)> for Counters {
    type Output = Count;

    fn index(&self, (at, counter): ((Position, bool), Counter)) -> &Count {
        self.ports
            .get(&at)
            .map_or(&Count { total: 0, rise: None, is_saturated: false }, |own| &own[counter as usize])
    }
}

impl Count {
    fn of(totals: &[[Option<u64>; 2]], rise: Option<[Option<u64>; 2]>, limit: u64) -> Count {
        // Some adapters' extended counters run below zero, and tools write a negative number for "unknown".
        let value = |own: &[Option<u64>; 2]| {
            own.iter().flatten().copied().filter(|&value| value < 1 << 63).max().unwrap_or(0)
        };
        let Some(last) = totals.last() else { return Count::default() };
        // A counter that has fallen was cleared in between.
        let between =
            (totals.len() > 1).then(|| value(last).checked_sub(value(&totals[0])).unwrap_or(value(last)));
        Count {
            total: value(last),
            rise: between.or(rise.as_ref().map(value)),
            is_saturated: last[0] == Some(limit),
        }
    }

    /// The rise where it is known, and otherwise the total.
    pub fn recent(&self) -> u64 {
        self.rise.unwrap_or(self.total)
    }
}
