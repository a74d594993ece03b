//! The flows, summed by source switch, and their load on each link in each phase.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::columns::Columns;
use crate::fabric::{EndpointId, Fabric, LinkId, Links, PerLink, SwitchId};
use crate::routing::{Flow, JobFlows};

/// Times are whole numbers of this part of 1, so that loads add up exactly.
const UNIT: f64 = 720_720.0;
/// Congestions that differ by less are equal.
pub(super) const TINY: f32 = 1e-3;

/// The flows of one job and phase from one switch to one host, which must share a path.
#[derive(Clone, Copy)]
pub(super) struct Demand {
    pub destination: usize,
    pub source: SwitchId,
    pub job: usize,
    pub phase: usize,
    /// Numbers the pairs of a job and a phase.
    pub job_phase: usize,
    pub time: i64,
}

pub(super) struct Demands {
    /// In the order of their destinations.
    pub all: Vec<Demand>,
    /// Where the demands of each destination start, and where the last one's end.
    first: Vec<usize>,
    phases: usize,
    /// By link, then phase.
    loads: Vec<i64>,
    /// The congestion that a unit of time makes on each link.
    per_unit: PerLink<f32>,
    /// The demands that cross each link.
    pub users: PerLink<Vec<u32>>,
    /// By destination: whether its entries may change.
    pub is_free: Vec<bool>,
    /// Whether a job that is not being fitted uses a link.
    pub is_taken: PerLink<bool>,
    /// What such jobs are expected to add, as a link, a phase and a time.
    background: Vec<(LinkId, usize, i64)>,
    /// By pair of job and phase: the job, and a congestion that no routes can go below.
    pub job_phases: Vec<(usize, f32)>,
    jobs: usize,
}

impl Demands {
    /// Also gives the host of each destination. No link has any load yet.
    pub fn new(fabric: &Fabric, links: &Links, flows: &JobFlows, jobs: usize) -> (Demands, Vec<EndpointId>) {
        let switch = |host: EndpointId| fabric[host].position.switch;
        let key = |flow: &&Flow| (flow.destination, switch(flow.source), flow.job, flow.phase);
        let crossing = flows.flows.iter().filter(|flow| switch(flow.source) != switch(flow.destination));
        let crossing: Vec<&Flow> = crossing.sorted_by_key(key).collect();
        let numbers: FxHashMap<(usize, usize), usize> = flows
            .flows
            .iter()
            .map(|flow| (flow.job, flow.phase))
            .sorted_unstable()
            .dedup()
            .zip(0..)
            .collect();
        let (mut all, mut hosts, mut first) =
            (Vec::<Demand>::new(), Vec::<EndpointId>::new(), Vec::<usize>::new());
        for alike in crossing.chunk_by(|a, b| key(a) == key(b)) {
            let (host, source, job, phase) = key(&alike[0]);
            if hosts.last() != Some(&host) {
                hosts.push(host);
                first.push(all.len());
            }
            let time = (alike.iter().map(|flow| flow.time).sum::<f64>() * UNIT).round() as i64;
            all.push(Demand {
                destination: hosts.len() - 1,
                source,
                job,
                phase,
                job_phase: numbers[&(job, phase)],
                time,
            });
        }
        first.push(all.len());
        let mut demands = Demands {
            all,
            first,
            phases: flows.phases.len(),
            loads: vec![0; links.len() * flows.phases.len()],
            per_unit: links
                .all()
                .iter()
                .map(|link| (flows.inverse_rate(link.near()) / UNIT) as f32)
                .collect(),
            users: links.per_link(Vec::new()),
            is_free: vec![false; hosts.len()],
            is_taken: links.per_link(false),
            background: Vec::new(),
            job_phases: numbers.keys().sorted_unstable().map(|&(job, _)| (job, 1.0)).collect(),
            jobs,
        };
        demands.raise_floors(links, |demand| [demand.source, switch(hosts[demand.destination])]);
        (demands, hosts)
    }

    /// All that a job sends from a switch, or to one, must cross that switch's links.
    fn raise_floors(&mut self, links: &Links, ends: impl Fn(&Demand) -> [SwitchId; 2]) {
        let mut crossing: FxHashMap<(usize, SwitchId, usize), (usize, i64, i64)> = FxHashMap::default();
        for demand in &self.all {
            for (side, switch) in ends(demand).into_iter().enumerate() {
                let (count, sum, least) =
                    crossing.entry((demand.job_phase, switch, side)).or_insert((0, 0, i64::MAX));
                (*count, *sum, *least) = (*count + 1, *sum + demand.time, demand.time.min(*least));
            }
        }
        for ((job_phase, switch, _), (count, sum, least)) in crossing {
            let per_unit = links.outgoing(switch).map(|link| self.per_unit[link]);
            let spread: f32 = sum as f32 / per_unit.clone().map(f32::recip).sum::<f32>();
            let whole = (count.div_ceil(links.leaving(switch).len()) as i64 * least) as f32;
            let floor: &mut f32 = &mut self.job_phases[job_phase].1;
            *floor = floor.max(spread).max(whole * per_unit.fold(f32::INFINITY, f32::min));
        }
    }

    pub fn range(&self, destination: usize) -> std::ops::Range<usize> {
        self.first[destination]..self.first[destination + 1]
    }

    pub fn towards(&self, destination: usize) -> &[Demand] {
        &self.all[self.range(destination)]
    }

    /// A destination is free if all jobs that send to it are. A job that is not counts in the phases
    /// that it lacks with the mean of those that it has, since it may be in any of them meanwhile.
    pub fn set_free(&mut self, is_free: &[bool], columns: &Columns) {
        self.is_free = (0..self.is_free.len())
            .map(|own| self.towards(own).iter().all(|demand| is_free[demand.job]))
            .collect();
        let mut phases_of: Vec<Vec<usize>> = vec![Vec::new(); self.jobs];
        for (job, phase) in self.all.iter().map(|demand| (demand.job, demand.phase)).unique() {
            phases_of[job].push(phase);
        }
        let wanted: Vec<usize> =
            is_free.iter().positions(|&own| own).flat_map(|job| phases_of[job].clone()).unique().collect();
        for demand in self.all.iter().filter(|demand| !is_free[demand.job]) {
            let own: &[usize] = &phases_of[demand.job];
            for link in columns.path(demand.destination, demand.source) {
                self.is_taken[link] = true;
                let lacking = wanted.iter().filter(|phase| !own.contains(phase));
                self.background.extend(lacking.map(|&phase| (link, phase, demand.time / own.len() as i64)));
            }
        }
        self.reload(columns);
    }

    /// Follows all demands anew.
    pub fn reload(&mut self, columns: &Columns) {
        self.loads.fill(0);
        self.users.iter_mut().for_each(Vec::clear);
        for (number, demand) in (0..).zip(&self.all) {
            for link in columns.path(demand.destination, demand.source) {
                self.loads[link.index() * self.phases + demand.phase] += demand.time;
                self.users[link].push(number);
            }
        }
        self.add_background(1);
    }

    pub fn add_background(&mut self, sign: i64) {
        for &(link, phase, time) in &self.background {
            self.loads[link.index() * self.phases + phase] += sign * time;
        }
    }

    /// Puts some times, each with its phase, on the links of a path, or with `sign` -1 takes them off.
    pub fn add(&mut self, path: &[LinkId], times: &[(usize, i64)], sign: i64) {
        for (link, &(phase, time)) in path.iter().cartesian_product(times) {
            self.loads[link.index() * self.phases + phase] += sign * time;
        }
    }

    /// That of a link with `more` on it. At 1 it is as busy as the busiest adapter.
    #[inline]
    pub fn congestion(&self, link: LinkId, phase: usize, more: i64) -> f32 {
        (self.loads[link.index() * self.phases + phase] + more) as f32 * self.per_unit[link]
    }

    /// What some times would add to a link's penalty, which is e + 4e² for a congestion of 1 + e.
    #[inline]
    pub fn price(&self, link: LinkId, times: &[(usize, i64)]) -> f32 {
        let penalty = |congestion: f32| {
            let excess: f32 = (congestion - 1.0).max(0.0);
            excess * (1.0 + 4.0 * excess)
        };
        let added = |&(phase, time): &(usize, i64)| {
            penalty(self.congestion(link, phase, time)) - penalty(self.congestion(link, phase, 0))
        };
        times.iter().map(added).sum()
    }

    /// The largest of some times, as a congestion on a usual link.
    pub fn scale(times: &[(usize, i64)]) -> f32 {
        (times.iter().map(|own| own.1).max().unwrap_or(0).max(1) as f64 / UNIT) as f32
    }

    /// By pair of job and phase: the highest congestion on those of its links that count.
    pub fn worst(&self, columns: &Columns, counts: impl Fn(LinkId) -> bool) -> Vec<f32> {
        let mut worst: Vec<f32> = vec![1.0; self.job_phases.len()];
        for demand in &self.all {
            let path = columns.path(demand.destination, demand.source).filter(|&link| counts(link));
            let own: &mut f32 = &mut worst[demand.job_phase];
            *own = path.map(|link| self.congestion(link, demand.phase, 0)).fold(*own, f32::max);
        }
        worst
    }

    /// By job: the mean of its phases' figures.
    pub fn by_job(&self, worst: &[f32]) -> Vec<f32> {
        let mut sums: Vec<(f32, f32)> = vec![(0.0, 0.0); self.jobs];
        for (&(job, _), own) in self.job_phases.iter().zip(worst) {
            sums[job] = (sums[job].0 + own, sums[job].1 + 1.0);
        }
        sums.into_iter().map(|(sum, count)| sum / count.max(1.0)).collect()
    }
}
