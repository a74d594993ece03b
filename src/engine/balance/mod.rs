//! Chooses among the paths that an engine allows, for a low `max_load` and a high bisection.
//!
//! The method is rip-up and reroute: one destination at a time is routed again against the load of
//! all others. There are three phases:
//!
//! 1. Two passes minimise the number of flows that share links.
//! 2. A few passes take load off the busiest links, with as little further sharing as they can.
//! 3. The entries that no flow uses are spread evenly, because adaptive routing and further LIDs
//!    do send packets through them.

mod shard;
mod sparse;

use itertools::Itertools;
use rayon::prelude::*;

use super::Problem;
use super::columns::Target;
use super::link_loads::LinkLoads;
use super::paths::Paths;
use super::tuning::balance::{
    FAR_FROM_THE_FLOOR, FIRST_PEAK_STEP, NEAR_THE_FLOOR, PeakEffort, SHARDED_FROM, SHARDS, UNIFORM_TRAFFIC,
    WEIGHTED_ROLES,
};
use crate::fabric::LinkId;
use shard::{Pass, Shard};
pub(super) use sparse::balance_sparse;

/// Load that is put on links for a host before its routes are known, so that others keep off them.
#[derive(Clone, Default)]
pub(super) struct Reservation {
    pub links: Vec<LinkId>,
    pub load: i64,
}

/// Fills the hosts' columns, and returns the busy time of the busiest link. `reservations` is by
/// endpoint, or empty. With a `floor`, it works harder on a peak that is far above that.
pub(super) fn balance(
    problem: &Problem,
    paths: &dyn Paths,
    targets: &mut [Target],
    reservations: &[Reservation],
    floor: Option<f32>,
) -> f32 {
    let mut balancer = Balancer::new(problem, paths, targets, reservations);
    balancer.run(Pass::First(reservations), "routing");
    balancer.run(Pass::Reroute, "balancing");
    balancer
        .reduce_peak(if problem.preset.traffic.is_empty() { UNIFORM_TRAFFIC } else { WEIGHTED_ROLES }, 0.0);
    if let Some(floor) = floor {
        balancer.reduce_peak(FAR_FROM_THE_FLOOR, floor * NEAR_THE_FLOOR);
    }
    balancer.run(Pass::SpreadIdle, "spreading the unused entries");
    balancer.loads.busy_times().fold(0.0, f32::max)
}

struct Balancer<'a, 'b> {
    problem: &'a Problem<'a>,
    targets: Vec<&'a mut Target<'b>>,
    loads: LinkLoads<'a>,
    shards: Vec<Shard<'a>>,
}

impl<'a, 'b> Balancer<'a, 'b> {
    fn new(
        problem: &'a Problem,
        paths: &'a dyn Paths,
        targets: &'a mut [Target<'b>],
        reservations: &[Reservation],
    ) -> Balancer<'a, 'b> {
        let mut loads = LinkLoads::idle(problem);
        for reservation in reservations {
            reservation.links.iter().for_each(|&link| loads.add(link, reservation.load));
        }
        let count = if problem.fabric.host_count() * problem.links.len() < SHARDED_FROM { 1 } else { SHARDS };
        let shards = (0..count).map(|_| Shard::new(problem, paths, &loads)).collect();
        let targets = targets.iter_mut().filter(|target| !target.hosts.is_empty()).collect();
        Balancer { problem, targets, loads, shards }
    }

    /// In each round every shard routes the hosts of one switch, and then learns what the others did.
    fn run(&mut self, pass: Pass, stage: &str) {
        let rounds = self.targets.len().div_ceil(self.shards.len());
        for round in 0..rounds {
            (self.problem.progress)(stage, round, rounds);
            let loads = &self.loads;
            let parts = self.shards.par_iter_mut().zip(self.targets.par_chunks_mut(rounds));
            let changes: Vec<Vec<(LinkId, i64)>> = parts
                .map(|(shard, targets)| {
                    targets.get_mut(round).map_or(Vec::new(), |target| shard.route(target, pass, loads))
                })
                .collect();
            changes.iter().flatten().for_each(|&(link, gain)| self.loads.add(link, gain));
            let (loads, changed) = (&self.loads, || changes.iter().flatten().map(|&(link, _)| link));
            self.shards.par_iter_mut().for_each(|shard| shard.catch_up(loads, changed()));
        }
    }

    /// Lowers a limit on the links' busy time pass by pass, until a budget of moved load is spent or
    /// the peak is down to `goal`.
    fn reduce_peak(&mut self, effort: PeakEffort, goal: f32) {
        let mut times = self.busy_times();
        let (mut budget, mut step) = (effort.share * times.iter().sum::<f32>(), FIRST_PEAK_STEP);
        for _ in 0..effort.passes {
            let Some(&peak) = times.first().filter(|&&peak| peak > goal) else { break };
            let limit = limit_with_excess(&times, budget / 2.0).max(peak * (1.0 - step)).max(goal * 0.99);
            self.run(Pass::ReducePeak(limit), "relieving the busiest links");
            let excess = |times: &[f32]| times.iter().map(|time| (time - limit).max(0.0)).sum::<f32>();
            let before = std::mem::replace(&mut times, self.busy_times());
            budget -= (excess(&before) - excess(&times)).max(0.0);
            if times[0] == peak {
                break;
            }
            // If the peak stays well above the limit, it is near what the cabling allows.
            if times[0] > (peak + limit) / 2.0 {
                step /= 3.0;
            }
        }
    }

    /// The busy time of each link, longest first.
    fn busy_times(&self) -> Vec<f32> {
        self.loads.busy_times().sorted_unstable_by(|a, b| b.total_cmp(a)).collect()
    }
}

/// The limit for which Σ max(0, time − limit) is `excess`. `times` is sorted, longest first.
fn limit_with_excess(times: &[f32], excess: f32) -> f32 {
    let mut sum = 0.0;
    let limits = times.iter().zip(1..).map(|(time, count)| {
        sum += time;
        (sum - excess) / count as f32
    });
    limits.fold(0.0, f32::max)
}
