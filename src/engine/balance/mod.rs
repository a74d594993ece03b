//! Chooses among the paths that an engine allows, for a low worst load and a high bisection.
//!
//! One destination at a time is ripped up and routed again against the load of all others.
//! The first passes minimise the number of flows that meet; the last take load off the worst
//! links at the least cost in such meetings. At the end, the entries that no flow uses are spread
//! evenly, because adaptive routing and further LIDs do send packets through them.

mod shard;

use itertools::Itertools;
use rayon::prelude::*;

use super::Task;
use super::columns::Target;
use super::paths::Paths;
use shard::{Pass, Shard};

/// Load that is put on links in a host's name before its routes are known.
#[derive(Clone, Default)]
pub(super) struct Claim {
    pub links: Vec<u32>,
    pub weight: i64,
}

/// The share of all load that shaving may move. Evening out the last few percent would take
/// away ways down that serve one host, and the bisection with them.
const SHAVED_SHARE: f32 = 0.01;
const SHAVES: usize = 6;
/// With weighted roles it is the worst link that the operator has asked about.
const FOR_ROLES: (f32, usize) = (0.5, 16);

/// From this many link visits in a pass, destinations are routed in several shards at once.
/// The number of shards never depends on the machine, so neither do the tables.
const SHARDED_FROM: usize = 20_000_000;
const SHARDS: usize = 4;

/// Fills the hosts' columns. `claims` is by endpoint, or empty.
pub(super) fn balance(task: &Task, paths: &dyn Paths, targets: &mut [Target], claims: &[Claim]) {
    let mut balancer = Balancer::new(task, paths, targets, claims);
    balancer.run(Pass::First(claims), "routing");
    balancer.run(Pass::Settle, "balancing");
    let mut busy = balancer.busy();
    let (share, shaves) = if task.preset.traffic.is_empty() { (SHAVED_SHARE, SHAVES) } else { FOR_ROLES };
    let mut budget = share * busy.iter().sum::<f32>();
    let mut depth = 0.2;
    for _ in 0..shaves {
        let Some(&worst) = busy.first() else { break };
        let limit = water_level(&busy, budget / 2.0).max(worst * (1.0 - depth));
        balancer.run(Pass::Shave(limit), "shaving the busiest links");
        let excess = |busy: &[f32]| busy.iter().map(|load| (load - limit).max(0.0)).sum::<f32>();
        let before = std::mem::replace(&mut busy, balancer.busy());
        budget -= (excess(&before) - excess(&busy)).max(0.0);
        if busy[0] == worst {
            break;
        }
        // Well short of the limit, the worst links are near what their cables allow.
        if busy[0] > (worst + limit) / 2.0 {
            depth /= 3.0;
        }
    }
    balancer.run(Pass::SpreadIdle, "spreading the unused entries");
}

/// The level above which `busy`, sorted downwards, holds `volume`.
fn water_level(busy: &[f32], volume: f32) -> f32 {
    let mut sum = 0.0;
    let levels = busy.iter().zip(1..).map(|(load, count)| {
        sum += load;
        (sum - volume) / count as f32
    });
    levels.fold(0.0, f32::max)
}

struct Balancer<'a, 'b> {
    task: &'a Task<'a>,
    targets: Vec<&'a mut Target<'b>>,
    loads: Vec<i64>,
    shards: Vec<Shard<'a>>,
}

impl<'a, 'b> Balancer<'a, 'b> {
    fn new(
        task: &'a Task,
        paths: &'a dyn Paths,
        targets: &'a mut [Target<'b>],
        claims: &[Claim],
    ) -> Balancer<'a, 'b> {
        let mut loads = vec![0i64; task.links.len()];
        for claim in claims {
            claim.links.iter().for_each(|&link| loads[link as usize] += claim.weight);
        }
        let count = if task.fabric.host_count() * loads.len() < SHARDED_FROM { 1 } else { SHARDS };
        let shards = (0..count).map(|_| Shard::new(task, paths, &loads)).collect();
        Balancer {
            task,
            targets: targets.iter_mut().filter(|target| !target.hosts.is_empty()).collect(),
            loads,
            shards,
        }
    }

    /// Each shard routes the hosts of one switch, and then all learn what the others did.
    fn run(&mut self, pass: Pass, stage: &str) {
        let rounds = self.targets.len().div_ceil(self.shards.len());
        for round in 0..rounds {
            (self.task.progress)(stage, round, rounds);
            let loads = &self.loads;
            let parts = self.shards.par_iter_mut().zip(self.targets.par_chunks_mut(rounds));
            let changes: Vec<Vec<(u32, i64)>> = parts
                .map(|(shard, targets)| {
                    targets.get_mut(round).map_or(Vec::new(), |target| shard.route(target, pass, loads))
                })
                .collect();
            for &(link, change) in changes.iter().flatten() {
                self.loads[link as usize] += change;
            }
            let loads = &self.loads;
            self.shards
                .par_iter_mut()
                .for_each(|shard| shard.catch_up(loads, changes.iter().flatten().map(|change| change.0)));
        }
    }

    /// The time that each link's load takes, longest first.
    fn busy(&self) -> Vec<f32> {
        let busy =
            self.loads.iter().zip(&self.task.demand.slowness).map(|(&load, slowness)| load as f32 * slowness);
        busy.sorted_unstable_by(|a, b| b.total_cmp(a)).collect()
    }
}
