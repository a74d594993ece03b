//! Local search by ejection chains: a flow leaves a congested link, and if that congests another,
//! one of that link's other flows leaves in turn.
//!
//! On a full tree such a chain is the alternating path by which a bipartite graph's edges are
//! coloured. So the levels are balanced one after another, from the leaves up, as in the proof that
//! a Clos network carries any permutation (Slepian and Duguid). A last pass weighs all links alike.

use itertools::Itertools;
use rand::RngExt;
use rand::seq::{IteratorRandom, SliceRandom};

use super::Fitter;
use super::demands::{Demand, Demands, TINY};
use super::search::Move;
use crate::engine::route_tree::RouteTree;
use crate::engine::tuning::jobs::{
    EXTENSIONS, IDLE_ROUNDS, LEAST_MOVES, LOWER_LEVELS, MOVES_PER_DEMAND, SIDEWAYS, SLACK, UPPER_LEVELS,
};
use crate::fabric::{LinkId, SwitchId};

/// A link that is to get below a congestion in a phase.
#[derive(Clone, Copy)]
struct Conflict {
    link: LinkId,
    phase: usize,
    congestion: f32,
    /// The destination whose flows have just come, and are not to go straight back.
    newcomer: Option<usize>,
}

/// What all moves of one attempt obey.
struct Attempt<'a> {
    /// By job: its slowdown on the baseline.
    on_baseline: &'a [f32],
    /// By pair of job and phase: a congestion that no move may exceed. Empty for none.
    limits: Vec<f32>,
    slack: u32,
    best: Snapshot,
}

#[derive(Clone)]
struct Snapshot {
    /// The jobs that are slower than on the baseline, and the sum of all slowdowns.
    score: (usize, f32),
    /// By free destination.
    columns: Vec<(usize, Vec<u8>)>,
}

impl Fitter<'_> {
    /// `on_baseline` has the worst congestion of each pair of job and phase.
    pub(super) fn improve(&mut self, on_baseline: &[f32]) {
        let by_job: Vec<f32> = self.demands.by_job(on_baseline);
        let score: (usize, f32) = self.score(&by_job);
        let start: Snapshot = self.snapshot(score);
        let unlimited = Snapshot { score: (usize::MAX, 0.0), columns: Vec::new() };
        let free: Snapshot =
            self.attempt(Attempt { on_baseline: &by_job, limits: Vec::new(), slack: 0, best: unlimited });
        if free.score.0 == 0 && free.score <= start.score {
            return;
        }
        // Some job has paid for the others' gain. Chains are shorter if none may, so that is tried second.
        self.return_to(&start);
        let present: Vec<f32> = self.demands.worst(&self.columns, |_| true);
        let limits: Vec<f32> =
            present.iter().zip(on_baseline).map(|(now, before)| now.max(*before)).collect();
        let limited: Snapshot = self.attempt(Attempt { on_baseline: &by_job, limits, slack: 0, best: start });
        if free.score < limited.score {
            self.return_to(&free);
        }
    }

    /// Ends with the best routes that it has seen.
    fn attempt(&mut self, mut attempt: Attempt) -> Snapshot {
        let levels: usize = self.search.weights.len();
        attempt.slack = if self.rule.ranks().is_some() { 0 } else { SLACK };
        self.move_each(&attempt);
        self.keep_if_best(&mut attempt, 0.0);
        for level in (0..levels).filter(|_| levels > 1) {
            let weight = |own: usize| [LOWER_LEVELS, 1.0, UPPER_LEVELS][(own.cmp(&level) as i8 + 1) as usize];
            self.search.weights = (0..levels).map(weight).collect();
            self.balance(Some(level as u8), &mut attempt);
        }
        self.search.weights.fill(1.0);
        attempt.slack = SLACK;
        self.balance(None, &mut attempt);
        // Chains wander, so flows now go back to the baseline's entries wherever those are as good.
        self.return_to(&attempt.best);
        attempt.limits = self.demands.worst(&self.columns, |_| true);
        attempt.slack = 0;
        (0..2).for_each(|_| self.move_each(&attempt));
        self.keep_if_best(&mut attempt, TINY);
        self.return_to(&attempt.best);
        attempt.best
    }

    /// Gives every demand the chance of a cheaper path.
    fn move_each(&mut self, attempt: &Attempt) {
        let free = self.demands.all.iter().filter(|demand| self.demands.is_free[demand.destination]);
        let mut starts: Vec<(usize, SwitchId)> =
            free.map(|demand| (demand.destination, demand.source)).dedup().collect();
        starts.shuffle(&mut self.rng);
        starts
            .into_iter()
            .for_each(|(destination, start)| _ = self.reroute(destination, start, None, attempt));
    }

    /// Runs rounds of chains against the worst links of each job, on one level or on all.
    fn balance(&mut self, level: Option<u8>, attempt: &mut Attempt) {
        let free: usize =
            self.demands.all.iter().filter(|demand| self.demands.is_free[demand.destination]).count();
        let allowance: usize = (MOVES_PER_DEMAND * free).max(LEAST_MOVES);
        let (mut moves, mut chain, longest) = (0, 2, 2 * self.links.switch_count());
        let (mut fewest, mut idle_rounds, mut at_allowance) = ((f32::INFINITY, 0), 0, usize::MAX);
        let mut allowed: usize = allowance;
        loop {
            let (sum, mut conflicts) = self.conflicts(level);
            if level.is_none() || conflicts.is_empty() {
                self.keep_if_best(attempt, 0.0);
            }
            let has_gained: bool = (sum + TINY, conflicts.len()) < fewest
                || (sum < fewest.0 + TINY && conflicts.len() < fewest.1);
            (fewest, idle_rounds) =
                if has_gained { ((sum, conflicts.len()), 0) } else { (fewest, idle_rounds + 1) };
            if moves >= allowed
                && allowed < EXTENSIONS * allowance
                && conflicts.len() <= (at_allowance / 2).min(free / 50 + 8)
            {
                (allowed, at_allowance) = (allowed + allowance, conflicts.len());
            }
            if conflicts.is_empty() || moves >= allowed || (idle_rounds >= IDLE_ROUNDS && chain == longest) {
                return;
            }
            conflicts.shuffle(&mut self.rng);
            let length: usize = chain.min((allowed - moves).div_ceil(conflicts.len()));
            moves += conflicts
                .into_iter()
                .map(|first| self.chain(first, length, level, attempt).max(1))
                .sum::<usize>();
            chain = (chain * 3 / 2).min(longest);
        }
    }

    /// The sum of the worst congestions, and the links that make them where the floor is lower.
    fn conflicts(&self, level: Option<u8>) -> (f32, Vec<Conflict>) {
        let counts = |link: LinkId| level.is_none_or(|level| self.search.level[link] == level);
        let worst: Vec<f32> = self.demands.worst(&self.columns, counts);
        let mut found: Vec<Conflict> = Vec::new();
        let is_open =
            |demand: &&Demand| worst[demand.job_phase] > self.demands.job_phases[demand.job_phase].1 + TINY;
        for demand in
            self.demands.all.iter().filter(|demand| self.demands.is_free[demand.destination]).filter(is_open)
        {
            for link in self.columns.path(demand.destination, demand.source).filter(|&link| counts(link)) {
                let congestion: f32 = self.demands.congestion(link, demand.phase, 0);
                let conflict = Conflict { link, phase: demand.phase, congestion, newcomer: None };
                found.extend((congestion > worst[demand.job_phase] - TINY).then_some(conflict));
            }
        }
        found.sort_unstable_by_key(|own| (own.link, own.phase));
        found.dedup_by_key(|own| (own.link, own.phase));
        (worst.iter().sum(), found)
    }

    /// Gives the number of moves that it has tried.
    fn chain(&mut self, first: Conflict, length: usize, level: Option<u8>, attempt: &Attempt) -> usize {
        let (mut pending, mut moves): (Vec<Conflict>, usize) = (vec![first], 0);
        while let Some(conflict) = pending.pop().filter(|_| moves < length) {
            let is_open: bool = self.demands.congestion(conflict.link, conflict.phase, 0)
                > conflict.congestion - TINY
                && level.is_none_or(|level| self.search.level[conflict.link] == level);
            let Some((destination, start)) = is_open.then(|| self.victim(conflict)).flatten() else {
                continue;
            };
            moves += 1;
            pending.extend(self.reroute(destination, start, Some(conflict), attempt));
        }
        moves
    }

    /// A flow on the link, and the switch from which it is to take another way: mostly its source.
    fn victim(&mut self, conflict: Conflict) -> Option<(usize, SwitchId)> {
        let users = self.demands.users[conflict.link].iter().map(|&number| self.demands.all[number as usize]);
        let users = users.filter(|own| own.phase == conflict.phase && self.demands.is_free[own.destination]);
        let other =
            users.clone().filter(|own| Some(own.destination) != conflict.newcomer).choose(&mut self.rng);
        let demand: Demand = other.or_else(|| users.choose(&mut self.rng))?;
        let is_alone: bool = self.demands.range(demand.destination).len() == 1;
        if is_alone || self.rng.random_ratio(3, 4) {
            return Some((demand.destination, demand.source));
        }
        let before = self
            .columns
            .path(demand.destination, demand.source)
            .take_while_inclusive(|&link| link != conflict.link);
        Some((demand.destination, self.links[before.choose(&mut self.rng)?].from))
    }

    /// Moves the flows to a destination that leave `start`: off a conflict's link if that costs no
    /// more, or without a conflict to a cheaper path. Gives the conflicts that this makes.
    fn reroute(
        &mut self,
        destination: usize,
        start: SwitchId,
        conflict: Option<Conflict>,
        attempt: &Attempt,
    ) -> Vec<Conflict> {
        let (moved, pinned) = self.split(destination, start);
        let mut times: Vec<(usize, i64)> = Vec::new();
        for demand in moved.iter().map(|&number| self.demands.all[number as usize]) {
            match times.iter_mut().find(|own| own.0 == demand.phase) {
                Some(own) => own.1 += demand.time,
                None => times.push((demand.phase, demand.time)),
            }
        }
        let (scale, avoided) = (Demands::scale(&times), conflict.map(|own| own.link));
        let request = Move { destination, start, times, scale, avoided, slack: attempt.slack };
        let old: Vec<LinkId> = self.columns.path(destination, start).collect();

        pinned.iter().for_each(|&switch| self.search.is_pinned[switch] = true);
        self.demands.add(&old, &request.times, -1);
        self.columns.shift(destination, start, -1);
        let new: Option<Vec<LinkId>> = self.cheapest_path(&request, &old);
        self.columns.shift(destination, start, 1);
        let new = new.filter(|new| self.is_acceptable(&request, (&old, new), &moved, attempt));
        let new = new.filter(|new| self.switch_over(destination, &old, new));
        pinned.iter().for_each(|&switch| self.search.is_pinned[switch] = false);

        let made = new.iter().flat_map(|new| self.made_conflicts(&request, (&old, new), conflict));
        let made: Vec<Conflict> = made.collect();
        self.demands.add(new.as_ref().unwrap_or(&old), &request.times, 1);
        if let Some(new) = new {
            old.iter().for_each(|&link| self.demands.users[link].retain(|number| !moved.contains(number)));
            new.iter().for_each(|&link| self.demands.users[link].extend(&moved));
        }
        made
    }

    /// The demands of a destination that leave `start`, and the switches that any leave before it or without it.
    fn split(&self, destination: usize, start: SwitchId) -> (Vec<u32>, Vec<SwitchId>) {
        let (mut moved, mut pinned): (Vec<u32>, Vec<SwitchId>) = (Vec::new(), Vec::new());
        for number in self.demands.range(destination) {
            for link in self.columns.path(destination, self.demands.all[number].source) {
                if self.links[link].from == start {
                    moved.push(number as u32);
                    break;
                }
                pinned.push(self.links[link].from);
            }
        }
        (moved, pinned)
    }

    fn is_acceptable(
        &self,
        request: &Move,
        (old, new): (&[LinkId], &[LinkId]),
        moved: &[u32],
        attempt: &Attempt,
    ) -> bool {
        let keeps_limits = |(&link, &(phase, time)): (&LinkId, &(usize, i64))| {
            let congestion: f32 = self.demands.congestion(link, phase, time);
            let users = self.demands.users[link]
                .iter()
                .chain(moved)
                .map(|&number| &self.demands.all[number as usize]);
            congestion < 1.0 + TINY
                || users
                    .filter(|own| own.phase == phase)
                    .all(|own| congestion < attempt.limits[own.job_phase] + TINY)
        };
        self.congestion_price(request, new) <= self.congestion_price(request, old) + SIDEWAYS * request.scale
            && (attempt.limits.is_empty() || new.iter().cartesian_product(&request.times).all(keeps_limits))
    }

    /// Sets the entries of `new` from its end, so that no route leads in a circle meanwhile. Those of
    /// `old` that no flow needs any more go back to the baseline's.
    fn switch_over(&mut self, destination: usize, old: &[LinkId], new: &[LinkId]) -> bool {
        let is_idle = |&switch: &SwitchId| {
            !self.search.is_pinned[switch] && new.iter().all(|&link| self.links[link].from != switch)
        };
        let idle = old.iter().map(|&link| self.links[link].from).filter(is_idle);
        let restored = idle.filter_map(|switch| self.columns.baseline_exit(destination, switch));
        let exits: Vec<LinkId> = new.iter().rev().copied().chain(restored).collect();
        self.change(destination, &exits)
    }

    /// The links of `new` that the flows make as congested as the one they have left, or in another
    /// phase more so than their old path was. The flows are on neither path.
    fn made_conflicts(
        &self,
        request: &Move,
        (old, new): (&[LinkId], &[LinkId]),
        left: Option<Conflict>,
    ) -> Vec<Conflict> {
        let (Some(left), mut made) = (left, Vec::<Conflict>::new()) else { return Vec::new() };
        for &(phase, time) in &request.times {
            let with_flows = |&link: &LinkId| self.demands.congestion(link, phase, time);
            let least: f32 = if phase == left.phase {
                left.congestion - TINY
            } else {
                old.iter().map(with_flows).fold(1.0, f32::max) + TINY
            };
            let congested = new.iter().filter(|link| !old.contains(link) && with_flows(link) > least);
            made.extend(congested.map(|link| Conflict {
                link: *link,
                phase,
                congestion: with_flows(link),
                newcomer: Some(request.destination),
            }));
        }
        made
    }

    /// What other jobs are only expected to add is left out, as it is of the figures that users see.
    fn score(&mut self, on_baseline: &[f32]) -> (usize, f32) {
        self.demands.add_background(-1);
        let by_job: Vec<f32> = self.demands.by_job(&self.demands.worst(&self.columns, |_| true));
        self.demands.add_background(1);
        let slower: usize =
            by_job.iter().zip(on_baseline).filter(|(now, before)| **now > **before + TINY).count();
        (slower, by_job.iter().sum())
    }

    fn keep_if_best(&mut self, attempt: &mut Attempt, tolerance: f32) {
        let score: (usize, f32) = self.score(attempt.on_baseline);
        if (score.0, score.1 - tolerance) <= attempt.best.score {
            attempt.best = self.snapshot(score);
        }
    }

    fn snapshot(&self, score: (usize, f32)) -> Snapshot {
        let free = self.demands.is_free.iter().positions(|&is_free| is_free);
        Snapshot {
            score,
            columns: free
                .map(|destination| (destination, self.columns.all[destination].ports.clone()))
                .collect(),
        }
    }

    /// Turns never leave the CDG, so earlier routes need no new check.
    fn return_to(&mut self, snapshot: &Snapshot) {
        let mut tree = RouteTree::new(self.links);
        snapshot
            .columns
            .iter()
            .for_each(|(destination, ports)| self.columns.replace(*destination, ports, &mut tree));
        self.demands.reload(&self.columns);
    }
}
