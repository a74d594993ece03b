//! What jobs gain from their entries.

use itertools::Itertools;
use serde::Serialize;

use crate::engine::Preset;
use crate::routing::{Job, JobFlows, Ranks, RoutedFabric};
use crate::verify::Sharing;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Slowdowns {
    /// The mean over the jobs that have flows.
    pub slowdown: Slowdown,
    /// The entries that differ from those without any job.
    pub fitted_entries: usize,
    pub each: Vec<JobSlowdown>,
}

/// The worst congestion that a job meets in a phase, averaged over its phases. 1 is ideal.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct Slowdown {
    /// Without fitted entries.
    pub before: f64,
    pub after: f64,
    /// No routing has less.
    pub floor: f64,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct JobSlowdown {
    pub name: String,
    /// With ranks in the order of the host list.
    pub slowdown: Slowdown,
    /// With ranks in the order of the host file, where that is another.
    pub with_host_file: Option<Slowdown>,
}

impl Slowdowns {
    /// Both routings are of the same switches and hosts.
    pub fn new(before: &RoutedFabric, after: &RoutedFabric, jobs: &[Job], preset: &Preset) -> Slowdowns {
        let measure = |ranks: Ranks| -> Vec<Option<Slowdown>> {
            let of = |routed: &RoutedFabric| -> Vec<Option<(f64, f64)>> {
                let flows = JobFlows::new(&routed.fabric, jobs, ranks, preset.ignore_rates);
                let sharing = Sharing::new(&routed.fabric, &routed.routing, &flows);
                (0..jobs.len()).map(|job| sharing.slowdown(job)).collect()
            };
            let (before, after) = rayon::join(|| of(before), || of(after));
            let both = before.into_iter().zip(after);
            both.map(|(before, after)| Some(Slowdown { before: before?.0, after: after?.0, floor: after?.1 }))
                .collect()
        };
        let listed: Vec<Option<Slowdown>> = measure(Ranks::Listed);
        let reordered = jobs.iter().any(Job::has_better_order).then(|| measure(Ranks::HostFile));
        let each = jobs.iter().enumerate().map(|(number, job)| JobSlowdown {
            name: job.name.clone(),
            slowdown: Slowdown::mean(listed[number].as_slice()),
            with_host_file: reordered
                .as_ref()
                .filter(|_| job.has_better_order())
                .map(|own| Slowdown::mean(own[number].as_slice())),
        });
        let hosts = jobs.iter().flat_map(|job| &job.adapters).unique();
        let changed = hosts.filter_map(|&guid| {
            let [old, new] = [before, after].map(|own| {
                Some(
                    own.routing
                        .lft
                        .column(own.fabric.lid(own.fabric.by_port_guid(crate::fabric::Guid(guid))?)),
                )
            });
            Some(old?.iter().zip(new?).filter(|(old, new)| old != new).count())
        });
        Slowdowns {
            slowdown: Slowdown::mean(&listed.iter().flatten().copied().collect_vec()),
            fitted_entries: changed.sum(),
            each: each.collect(),
        }
    }
}

impl Slowdown {
    /// Nothing slows a job that sends nothing.
    fn mean(all: &[Slowdown]) -> Slowdown {
        let mean = |part: fn(&Slowdown) -> f64| match all.len() {
            0 => 1.0,
            count => (all.iter().map(part).sum::<f64>() / count as f64 * 1e3).round() / 1e3,
        };
        Slowdown {
            before: mean(|own| own.before),
            after: mean(|own| own.after),
            floor: mean(|own| own.floor),
        }
    }
}
