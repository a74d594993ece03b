//! Fits the entries towards jobs' hosts to the jobs' flows.
//!
//! Forwarding is by destination, so those entries carry no other job's flows. Only entries on the
//! paths of flows change, and only so that any mix of old and new ones is free of credit loops.
//!
//! | Part | Module |
//! |---|---|
//! | Which entries are safe | `rule` |
//! | The columns of the jobs' hosts, and the all-pairs load that they shift | `columns` |
//! | The flows' load on each link in each phase | `demands` |
//! | The cheapest path for some flows | `search` |
//! | Local search over all flows | `improve` |

mod columns;
mod demands;
mod improve;
mod rule;
mod search;

use itertools::Itertools;
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;
use rustc_hash::FxHashMap;

use super::{Preset, Problem};
use crate::error::{Error, Result};
use crate::fabric::{EndpointId, Fabric, Guid, LinkId, Links, Node, Port, SwitchId};
use crate::progress::Progress;
use crate::routing::{Entry, Job, JobFlows, Ranks, Routing};
use columns::Columns;
use demands::Demands;
use rule::Rule;
use search::Search;

struct Fitter<'a> {
    links: &'a Links,
    rule: Rule<'a>,
    columns: Columns<'a>,
    demands: Demands,
    search: Search,
    rng: Pcg64Mcg,
}

/// Lays the jobs' entries over `routing`. A job that has none yet is fitted, and gets them. One whose
/// entries no longer work is fitted again, but keeps them for the time when they do.
///
/// Fails with `Error::Unfit` if no entry of this routing can change safely.
pub(crate) fn fit_jobs(
    (fabric, links): (&Fabric, &Links),
    preset: &Preset,
    routing: &mut Routing,
    jobs: &mut [Job],
    progress: Progress,
) -> Result<()> {
    progress("fitting jobs", 0, 0);
    let problem = Problem::new(fabric, links, preset, progress)?;
    let unfit =
        |reason: &str| Error::Unfit { engine: routing.provenance.engine.clone(), reason: reason.into() };
    let rule = Rule::new(&problem, routing).ok_or_else(|| unfit("its routes depend on path SLs"))?;
    let flows = JobFlows::new(fabric, jobs, Ranks::Either, preset.ignore_rates);
    let (demands, hosts) = Demands::new(fabric, links, &flows, jobs.len());
    let columns =
        Columns::new(&problem, &routing.lft, &hosts, rule.ranks(), flows.phases.iter().unique().count() > 1);
    let search = Search::new(links, &routing.structure.levels);
    let mut fitter = Fitter { links, rule, columns, demands, search, rng: Pcg64Mcg::seed_from_u64(0) };

    fitter.demands.reload(&fitter.columns);
    let on_baseline: Vec<f32> = fitter.demands.worst(&fitter.columns, |_| true);
    let is_free: Vec<bool> = fitter.restore(fabric, jobs, &hosts);
    if is_free.contains(&true) {
        fitter.demands.set_free(&is_free, &fitter.columns);
        fitter.improve(&on_baseline);
    }
    fitter.record(fabric, jobs, &hosts);
    for (column, &host) in fitter.columns.all.iter().zip(&hosts) {
        routing.lft.column_mut(fabric[host].lid).copy_from_slice(&column.ports);
    }
    Ok(())
}

impl Fitter<'_> {
    /// Takes the stored entries that still work. Gives by job whether it must be fitted.
    fn restore(&mut self, fabric: &Fabric, jobs: &[Job], hosts: &[EndpointId]) -> Vec<bool> {
        let mut stored: FxHashMap<(EndpointId, SwitchId), Port> = FxHashMap::default();
        for job in jobs {
            let own: Vec<Option<EndpointId>> = job.hosts(fabric);
            for &(adapter, switch, port) in job.entries.iter().flatten() {
                if let (Some(host), Some(Node::Switch(switch))) =
                    (own[adapter as usize], fabric.by_port_guid(Guid(switch)))
                {
                    stored.entry((host, switch)).or_insert(Port(port));
                }
            }
        }
        let mut is_free: Vec<bool> = jobs.iter().map(|job| job.entries.is_none()).collect();
        for (destination, &host) in hosts.iter().enumerate() {
            let (links, target) = (self.links, fabric[host].position.switch);
            let step = |switch: SwitchId| {
                links.at(switch, *stored.get(&(host, switch)).filter(|_| switch != target)?)
            };
            let mut changes: Vec<LinkId> = Vec::new();
            for demand in self.demands.towards(destination) {
                let path = std::iter::successors(step(demand.source), |&link| step(links[link].to));
                let path: Vec<LinkId> = path.take(links.switch_count()).collect();
                match path.last() {
                    Some(&last) if links[last].to == target => changes.extend(path.into_iter().rev()),
                    _ => is_free[demand.job] = true,
                }
            }
            if !self.change(destination, &changes) {
                self.demands.towards(destination).iter().for_each(|demand| is_free[demand.job] = true);
            }
        }
        is_free
    }

    /// Makes each link its switch's exit, in turn, unless the result could close a credit loop.
    fn change(&mut self, destination: usize, exits: &[LinkId]) -> bool {
        let former: Vec<LinkId> =
            exits.iter().map(|&link| self.columns.set_exit(destination, link)).collect();
        let is_safe: bool =
            former == exits || self.rule.admits(self.links, &self.columns.all[destination], exits);
        if !is_safe {
            former.into_iter().rev().for_each(|link| _ = self.columns.set_exit(destination, link));
        }
        is_safe
    }

    fn record(&self, fabric: &Fabric, jobs: &mut [Job], hosts: &[EndpointId]) {
        let by_job = self.demands.all.iter().into_group_map_by(|demand| demand.job);
        for (number, job) in jobs.iter_mut().enumerate().filter(|(_, job)| job.entries.is_none()) {
            let place: FxHashMap<u64, u32> = job.adapters.iter().copied().zip(0..).collect();
            let mut entries: Vec<Entry> = Vec::new();
            for demand in by_job.get(&number).into_iter().flatten() {
                let adapter: u32 = place[&fabric[hosts[demand.destination]].port_guid.0];
                let path = self.columns.path(demand.destination, demand.source).map(|link| self.links[link]);
                entries.extend(path.map(|link| (adapter, fabric[link.from].port_guid.0, link.port.0)));
            }
            job.entries = Some(entries.into_iter().sorted_unstable().dedup().collect());
        }
    }
}
