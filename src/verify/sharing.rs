//! How the flows of jobs share links, and how much that slows each job.
//!
//! A link's congestion is the time that a phase's flows need on it, over the time that the phase's
//! busiest adapter needs. A job's slowdown is the worst congestion that it meets in a phase,
//! averaged over its phases.

use std::collections::BTreeMap;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::fabric::{Fabric, Links, Position, SwitchId};
use crate::routing::{Flow, JobFlows, Routing};

/// One direction of a cable: out of a switch port, or with `is_inbound` from an adapter into it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct SharedLink {
    pub at: Position,
    pub is_inbound: bool,
}

pub(crate) struct Sharing<'a> {
    flows: &'a JobFlows<'a>,
    /// By flow. That of a flow which does not arrive is empty.
    paths: Vec<Vec<SharedLink>>,
    /// By phase and link: its congestion and its number of flows.
    loads: FxHashMap<(usize, SharedLink), (f64, usize)>,
    /// By job and phase: the worst congestion, and one that no routing can go below.
    worst: BTreeMap<(usize, usize), (f64, f64)>,
}

impl<'a> Sharing<'a> {
    pub fn new(fabric: &Fabric, routing: &Routing, flows: &'a JobFlows) -> Sharing<'a> {
        let links = Links::new(fabric);
        let path = |flow: &Flow| {
            let (source, target) = (fabric[flow.source].position, &fabric[flow.destination]);
            let between =
                routing.path(&links, source.switch, target.lid).map(|link| links[link]).collect_vec();
            let last: SwitchId = between.last().map_or(source.switch, |link| link.to);
            if (Position { switch: last, port: routing.lft.get(last, target.lid) }) != target.position {
                return Vec::new();
            }
            let outbound = between.iter().map(|link| link.near()).chain([target.position]);
            let first = SharedLink { at: source, is_inbound: true };
            [first].into_iter().chain(outbound.map(|at| SharedLink { at, is_inbound: false })).collect()
        };
        let paths: Vec<Vec<SharedLink>> = flows.flows.iter().map(path).collect();
        let mut sharing = Sharing { flows, paths, loads: FxHashMap::default(), worst: BTreeMap::new() };
        for (flow, path) in flows.flows.iter().zip(&sharing.paths) {
            for &link in path {
                let (congestion, count) = sharing.loads.entry((flow.phase, link)).or_default();
                (*congestion, *count) = (*congestion + flow.time * flows.inverse_rate(link.at), *count + 1);
            }
        }
        for (flow, path) in flows.flows.iter().zip(&sharing.paths) {
            let (worst, floor) = sharing.worst.entry((flow.job, flow.phase)).or_default();
            let congestion = |link: &SharedLink| sharing.loads[&(flow.phase, *link)].0;
            *worst = path.iter().map(congestion).fold(*worst, f64::max);
            *floor = path.first().into_iter().chain(path.last()).map(congestion).fold(*floor, f64::max);
        }
        sharing.raise_floors(fabric, &links);
        sharing
    }

    /// All that a job sends from the hosts of a switch, or to them, must cross that switch's cables.
    fn raise_floors(&mut self, fabric: &Fabric, links: &Links) {
        let ends = |flow: &Flow| [flow.source, flow.destination].map(|host| fabric[host].position.switch);
        let crossing = self.flows.flows.iter().filter(|flow| !ends(flow).iter().all_equal());
        let cuts = crossing
            .flat_map(|flow| [0, 1].map(|side| ((flow.job, flow.phase, side, ends(flow)[side]), flow.time)));
        for ((job, phase, _, switch), times) in cuts.into_group_map() {
            let rates = links
                .leaving(switch)
                .iter()
                .map(|link| self.flows.inverse_rate(link.near()).recip())
                .collect_vec();
            let Some(fastest) = rates.iter().copied().reduce(f64::max) else { continue };
            let spread: f64 = times.iter().sum::<f64>() / rates.iter().sum::<f64>();
            let whole: f64 = times.len().div_ceil(rates.len()) as f64
                * times.iter().copied().fold(f64::INFINITY, f64::min);
            self.worst
                .entry((job, phase))
                .and_modify(|(_, floor)| *floor = floor.max(spread).max(whole / fastest));
        }
    }

    /// A job's slowdown and its floor. `None` if it has no flow.
    pub fn slowdown(&self, job: usize) -> Option<(f64, f64)> {
        let phases: Vec<(f64, f64)> = self.worst.range((job, 0)..(job + 1, 0)).map(|(_, &own)| own).collect();
        let mean = |part: fn(&(f64, f64)) -> f64| phases.iter().map(part).sum::<f64>() / phases.len() as f64;
        (!phases.is_empty()).then(|| (mean(|own| own.0), mean(|own| own.1)))
    }

    /// The flows of a job that do not arrive.
    pub fn lost(&self, job: usize) -> usize {
        self.paths_of(job).filter(|(_, path)| path.is_empty()).count()
    }

    fn paths_of(&self, job: usize) -> impl Iterator<Item = (&Flow, &Vec<SharedLink>)> {
        let first: usize = self.flows.flows.partition_point(|flow| flow.job < job);
        self.flows.flows[first..]
            .iter()
            .zip(&self.paths[first..])
            .take_while(move |(flow, _)| flow.job == job)
    }

    /// Each link of a job in its worst phase, with that phase, the congestion and the number of flows.
    /// The most congested come first.
    pub fn links_of(&self, job: usize) -> Vec<(SharedLink, usize, f64, usize)> {
        let used =
            self.paths_of(job).flat_map(|(flow, path)| path.iter().map(|&link| (flow.phase, link))).unique();
        let loaded = used
            .map(|(phase, link)| (link, phase, self.loads[&(phase, link)].0, self.loads[&(phase, link)].1));
        loaded
            .sorted_by(|a, b| b.2.total_cmp(&a.2).then((a.0, a.1).cmp(&(b.0, b.1))))
            .unique_by(|own| own.0)
            .collect()
    }

    /// The jobs that cross each switch port in any phase, in either direction of an adapter's cable.
    pub fn jobs_by_port(&self) -> FxHashMap<Position, Vec<usize>> {
        let mut jobs: FxHashMap<Position, Vec<usize>> = FxHashMap::default();
        for (flow, link) in self
            .flows
            .flows
            .iter()
            .zip(&self.paths)
            .flat_map(|(flow, path)| path.iter().map(move |link| (flow, link)))
        {
            let own: &mut Vec<usize> = jobs.entry(link.at).or_default();
            own.extend((own.last() != Some(&flow.job)).then_some(flow.job));
        }
        jobs
    }
}
