//! Chooses among the paths that an engine allows, for a low worst load and a high bisection.
//!
//! One destination at a time is ripped up and routed again against the load of all others.
//! The first passes minimise the number of flows that meet; the last take load off the worst
//! links at the least cost in such meetings.

mod shard;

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

pub(super) fn env(name: &str, default: f32) -> f32 {
    std::env::var(name).ok().and_then(|v| v.parse().ok()).unwrap_or(default)
}

/// Fills the hosts' columns. `claims` is by endpoint, or empty.
pub(super) fn balance(task: &Task, paths: &dyn Paths, targets: &mut [Target], claims: &[Claim]) {
    let mut loaded: Vec<&mut Target> = targets.iter_mut().filter(|target| !target.hosts.is_empty()).collect();
    let mut loads = vec![0i64; task.links.len()];
    for claim in claims {
        claim.links.iter().for_each(|&link| loads[link as usize] += claim.weight);
    }
    let count = env("SHARDS", 1.0) as usize;
    let mut shards: Vec<Shard> = (0..count).map(|_| Shard::new(task, paths, &loads)).collect();
    let mut run = |pass: Pass, loads: &mut Vec<i64>| {
        let size = loaded.len().div_ceil(count).max(1);
        for round in 0..size {
            shards.par_iter_mut().zip(loaded.par_chunks_mut(size)).for_each(|(shard, targets)| {
                if let Some(target) = targets.get_mut(round) {
                    shard.route(target, pass);
                }
            });
            for (link, load) in loads.iter_mut().enumerate() {
                *load += shards.iter().map(|shard| shard.loads[link] - *load).sum::<i64>();
            }
            shards.iter_mut().for_each(|shard| shard.adopt(loads));
        }
        let worst = loads.iter().zip(&task.demand.slowness).map(|(&l, s)| l as f32 * s).fold(0.0, f32::max);
        if env("V", 0.0) > 0.0 {
            eprintln!("{worst}");
        }
        worst
    };
    let mut worst = run(Pass::First(claims), &mut loads);
    for _ in 0..env("PASSES", 2.0) as usize {
        worst = run(Pass::Settle, &mut loads);
    }
    let mut step = env("STEP", 0.2);
    for _ in 0..env("SHAVES", 8.0) as usize {
        let limit = worst * (1.0 - step);
        worst = run(Pass::Shave(limit), &mut loads);
        if worst > limit * (1.0 + step / 2.0) {
            step /= 2.0;
        }
    }
}
