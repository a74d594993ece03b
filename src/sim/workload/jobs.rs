//! Runs the flows of jobs. Each job goes through its phases at its own pace, and starts one when all
//! flows of the last have arrived.

use itertools::Itertools;
use rustc_hash::FxHashMap;
use serde_json::{Map, Value, json};

use super::collective::Rounds;
use super::{Built, ClassFigures, Driver, Members, Outlet};
use crate::error::{Error, Result};
use crate::fabric::EndpointId;
use crate::routing::{Job, Phase, Ranks};
use crate::sim::{Message, Rank};
use crate::traffic::{Bytes, Picos};

struct Running<'a> {
    name: &'a str,
    phases: Vec<Vec<(Rank, Rank, Bytes)>>,
    phase: usize,
    on_their_way: usize,
    rounds: Rounds,
}

struct Jobs<'a>(Vec<Running<'a>>);

pub(super) fn build<'a>(members: Members, jobs: &'a [Job]) -> Result<Built<'a>> {
    let size: Option<Bytes> =
        members.class.size.as_ref().map(|_| members.fixed_size(Bytes(0))).transpose()?;
    let rank_of: FxHashMap<EndpointId, Rank> =
        members.sources.iter().rev().map(|&rank| (members.host(rank), rank)).collect();
    let (rounds, mut absent) = (Rounds::new(&members), 0);
    let mut all: Vec<Running> = Vec::new();
    for job in jobs {
        let hosts = job.hosts(members.environment.fabric).into_iter();
        let ranks: Vec<Option<Rank>> = hosts.map(|host| rank_of.get(&host?).copied()).collect();
        absent += ranks.iter().filter(|rank| rank.is_none()).count();
        let messages = |phase: &Phase| -> Vec<(Rank, Rank, Bytes)> {
            let flows = phase.flows.iter().filter(|flow| flow.2 > 0);
            flows
                .filter_map(|&(from, to, bytes)| {
                    Some((ranks[from as usize]?, ranks[to as usize]?, size.unwrap_or(Bytes(bytes))))
                })
                .collect()
        };
        let phases = job.phases_of(Ranks::Listed).map(messages).filter(|own| !own.is_empty()).collect_vec();
        all.extend((!phases.is_empty()).then_some(Running {
            name: &job.name,
            phases,
            phase: 0,
            on_their_way: 0,
            rounds,
        }));
    }
    if all.is_empty() {
        return Err(Error::Refused(
            "there is no job with flows here; add one with `lanewright job add`, or name jobs:DIR".into(),
        ));
    }
    let sources: Vec<Rank> =
        all.iter().flat_map(|job| job.phases.iter().flatten()).map(|flow| flow.0).unique().collect();
    let note: Option<String> = (absent > 0)
        .then(|| format!("{absent} of the jobs' adapters are absent, and their flows are left out"));
    Ok(Built { note, ..Built::driven(Jobs(all), sources, rounds.count.is_some()) })
}

impl Driver for Jobs<'_> {
    fn start(&mut self, out: &mut Outlet) {
        (0..).zip(&self.0).for_each(|(number, job)| out.wake_at(job.rounds.start, number));
    }

    fn timer(&mut self, number: u64, out: &mut Outlet) {
        let job: &mut Running = &mut self.0[number as usize];
        job.on_their_way = job.phases[job.phase].len();
        job.phases[job.phase]
            .iter()
            .for_each(|&(source, destination, bytes)| out.post(source, destination, bytes, number));
    }

    fn delivered(&mut self, message: &Message, out: &mut Outlet) {
        let job: &mut Running = &mut self.0[message.tag as usize];
        job.on_their_way -= 1;
        if job.on_their_way > 0 {
            return;
        }
        job.phase = (job.phase + 1) % job.phases.len();
        if job.phase > 0 {
            return self.timer(message.tag, out);
        }
        job.rounds.done = (job.rounds.done.0 + 1, out.now());
        if job.rounds.end().is_none() {
            out.wake_at(out.now() + job.rounds.compute, message.tag);
        }
    }

    fn end(&self) -> Option<Picos> {
        self.0.iter().try_fold(Picos::ZERO, |last, job| Some(job.rounds.end()?.max(last)))
    }

    /// `iteration_ns` is the mean over the jobs, and is there only if each has ended an iteration.
    fn class_figures(&self, _: Picos) -> std::result::Result<ClassFigures, String> {
        let each: Map<String, Value> =
            self.0.iter().map(|job| (job.name.into(), job.rounds.class_figures(None).into())).collect();
        let sum: Option<f64> = each.values().map(|job| job["iteration_ns"].as_f64()).sum();
        let iterations: Option<u64> = self.0.iter().map(|job| job.rounds.done.0).min();
        let figures = [
            ("iterations", json!(iterations)),
            ("iteration_ns", json!(sum.map(|sum| sum / each.len() as f64))),
            ("jobs", each.into()),
        ];
        Ok(figures.into_iter().map(|(name, value)| (name.into(), value)).collect())
    }
}
