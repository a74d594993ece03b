//! Jobs: who sends to whom now, and the entries that were fitted to that.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::fabric::{EndpointId, Fabric, Guid, Node, Position};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Job {
    pub name: String,
    /// As `job add` takes it. `None` for flows from a file.
    pub pattern: Option<String>,
    /// The port GUIDs of its adapters. All other fields name an adapter by its place here.
    pub adapters: Vec<u64>,
    /// The adapters of each server, rail by rail, with the servers in the order of the host list.
    pub servers: Vec<Vec<u32>>,
    /// The lines of its host file, which has the best order of ranks.
    pub host_file: Vec<String>,
    pub phases: Vec<Phase>,
    /// Every entry on the paths of its flows. `None` until it has been fitted.
    pub entries: Option<Vec<Entry>>,
}

/// Flows that run together. So do those of other jobs' phases of the same name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Phase {
    pub name: String,
    /// It holds the flows for ranks in the order of the host file, where that is not the list's.
    pub follows_host_file: bool,
    /// Each is a source, a destination and bytes.
    pub flows: Vec<(u32, u32, u64)>,
}

/// A destination, the port GUID of a switch, and the port by which that switch forwards to it.
pub(crate) type Entry = (u32, u64, u8);

/// The order of ranks whose flows are meant.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Ranks {
    Listed,
    HostFile,
    /// Nobody knows whether a job will use its host file, so routes are fitted to both.
    Either,
}

impl Job {
    /// By adapter: where it is, unless it is absent.
    pub fn hosts(&self, fabric: &Fabric) -> Vec<Option<EndpointId>> {
        let find = |&guid: &u64| match fabric.by_port_guid(Guid(guid))? {
            Node::Endpoint(host) => Some(host),
            Node::Switch(_) => None,
        };
        self.adapters.iter().map(find).collect()
    }

    pub fn has_better_order(&self) -> bool {
        self.phases.iter().any(|phase| phase.follows_host_file)
    }

    pub fn phases_of(&self, ranks: Ranks) -> impl Iterator<Item = &Phase> {
        let follows_host_file: bool = ranks == Ranks::HostFile && self.has_better_order();
        self.phases
            .iter()
            .filter(move |own| ranks == Ranks::Either || own.follows_host_file == follows_host_file)
    }

    /// Whether every number in it names one of its adapters.
    pub fn is_consistent(&self) -> bool {
        let ends = self.phases.iter().flat_map(|phase| &phase.flows).flat_map(|flow| [flow.0, flow.1]);
        let mut named = ends
            .chain(self.entries.iter().flatten().map(|entry| entry.0))
            .chain(self.servers.iter().flatten().copied());
        named.all(|adapter| (adapter as usize) < self.adapters.len())
    }
}

/// The flows of some jobs between the hosts that are present.
pub(crate) struct JobFlows<'a> {
    pub phases: Vec<&'a str>,
    pub flows: Vec<Flow>,
    fabric: &'a Fabric,
    /// The rate of a usual link, or `None` if all links count as equally fast.
    usual_gbps: Option<f64>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Flow {
    pub job: usize,
    pub phase: usize,
    pub source: EndpointId,
    pub destination: EndpointId,
    /// Its time on a usual link, where the busiest adapter of its phase needs 1.
    pub time: f64,
}

impl<'a> JobFlows<'a> {
    pub fn new(fabric: &'a Fabric, jobs: &'a [Job], ranks: Ranks, ignores_rates: bool) -> JobFlows<'a> {
        let usual_gbps: Option<f64> = (!ignores_rates).then(|| fabric.assumed_rate().gbps().0);
        let mut all = JobFlows { phases: Vec::new(), flows: Vec::new(), fabric, usual_gbps };
        let mut numbers: FxHashMap<(&str, bool), usize> = FxHashMap::default();
        for (job, own) in jobs.iter().enumerate() {
            let hosts: Vec<Option<EndpointId>> = own.hosts(fabric);
            for Phase { name, follows_host_file, flows } in own.phases_of(ranks) {
                let phase: usize = *numbers
                    .entry((name, *follows_host_file && ranks == Ranks::Either))
                    .or_insert_with(|| {
                        all.phases.push(name);
                        all.phases.len() - 1
                    });
                all.flows.extend(flows.iter().filter(|flow| flow.2 > 0).filter_map(
                    |&(source, destination, bytes)| {
                        let (source, destination) = (hosts[source as usize]?, hosts[destination as usize]?);
                        Some(Flow { job, phase, source, destination, time: bytes as f64 })
                    },
                ));
            }
        }
        all.normalise();
        all
    }

    /// An adapter is taken to be as fast as the fastest of its phase, so that a slow one shows as a slowdown.
    fn normalise(&mut self) {
        let mut bytes: FxHashMap<(usize, EndpointId, bool), f64> = FxHashMap::default();
        let mut ideal: Vec<(f64, f64)> = vec![(0.0, f64::INFINITY); self.phases.len()];
        for flow in &self.flows {
            for (host, is_source) in [(flow.source, true), (flow.destination, false)] {
                let sum: &mut f64 = bytes.entry((flow.phase, host, is_source)).or_default();
                *sum += flow.time;
                let (most, fastest) = &mut ideal[flow.phase];
                (*most, *fastest) =
                    (most.max(*sum), fastest.min(self.inverse_rate(self.fabric[host].position)));
            }
        }
        self.flows.iter_mut().for_each(|flow| flow.time /= ideal[flow.phase].0 * ideal[flow.phase].1);
    }

    /// The usual rate over that of the cable at a switch port.
    pub fn inverse_rate(&self, at: Position) -> f64 {
        let rate = self.fabric.cable(at).and_then(|cable| cable.rate);
        self.usual_gbps.zip(rate).map_or(1.0, |(usual, rate)| usual / rate.gbps().0)
    }
}
