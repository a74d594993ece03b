//! Executes a GOAL schedule. Sends are eager: one ends when its last byte has left the source.

use std::collections::VecDeque;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{Built, ClassFigures, Driver, Members, Outlet};
use crate::error::{Error, Result};
use crate::sim::{Message, Rank};
use crate::traffic::{Action, Bytes, Milestone, Picos, Program, Task};

const BEGIN: u64 = 1 << 32;

struct Goal<'a> {
    program: &'a Program,
    /// By rank of the schedule, then by `nic`.
    adapters: Vec<Vec<Rank>>,
    start: Picos,
    /// By task: what it still waits for.
    waits: Vec<u32>,
    ready: VecDeque<u32>,
    /// By rank: receives that have no message yet, and sends that arrived before their receive.
    posted: Vec<VecDeque<u32>>,
    unexpected: Vec<VecDeque<u32>>,
    /// Each receive with a wildcard that has ended, and the send that it took.
    wildcard_matches: Vec<(u32, u32)>,
    cpu_free: FxHashMap<(u32, u8), Picos>,
    /// Messages and timers that have yet to come back.
    pending: usize,
    /// By rank: when its last task ended.
    ends: Vec<Picos>,
    open_tasks: Vec<u32>,
}

pub(super) fn build<'a>(members: Members, program: &'a Program) -> Result<Built<'a>> {
    let adapters = place_ranks(&members, program)?;
    let (needed, fewest) = (program.adapters(), adapters.iter().map(Vec::len).min().unwrap_or(1));
    let note = (fewest < needed).then(|| {
        format!("the schedule uses {needed} adapters of a rank, but a server has only {fewest}, so nics share adapters")
    });
    let sources = adapters.concat();
    let waits: Vec<u32> = program.tasks.iter().map(|task| task.waits).collect();
    let mut open_tasks: Vec<u32> = vec![0; program.ranks];
    program.tasks.iter().for_each(|task| open_tasks[task.rank as usize] += 1);
    let goal = Goal {
        open_tasks,
        program,
        adapters,
        wildcard_matches: Vec::new(),
        start: members.class.start,
        ready: (0..waits.len() as u32).filter(|&task| waits[task as usize] == 0).collect(),
        waits,
        posted: vec![VecDeque::new(); program.ranks],
        unexpected: vec![VecDeque::new(); program.ranks],
        cpu_free: FxHashMap::default(),
        pending: 0,
        ends: vec![members.class.start; program.ranks],
    };
    Ok(Built { note, ..Built::driven(goal, sources, true) })
}

/// A rank of a schedule that uses one adapter is a host. With several, it is a server.
fn place_ranks(members: &Members, program: &Program) -> Result<Vec<Vec<Rank>>> {
    let (mut places, kind) = match program.adapters() {
        1 => (members.sources.iter().map(|&rank| vec![rank]).collect_vec(), "hosts"),
        _ => (members.servers(), "servers; a schedule that uses `nic` takes a server for each rank"),
    };
    if places.len() < program.ranks {
        let (needed, available) = (program.ranks, places.len());
        return Err(Error::Refused(format!(
            "the schedule has {needed} ranks, but there are {available} {kind}"
        )));
    }
    let adapters = program.adapters();
    places.truncate(program.ranks);
    places.iter_mut().for_each(|place| place.truncate(adapters));
    Ok(places)
}

impl Goal<'_> {
    fn reach(&mut self, task: u32, milestone: Milestone, now: Picos) {
        if milestone == Milestone::End {
            let rank: usize = self.program.tasks[task as usize].rank as usize;
            (self.ends[rank], self.open_tasks[rank]) = (now, self.open_tasks[rank] - 1);
        }
        for &(follower, _) in self.program.tasks[task as usize].followers.iter().filter(|f| f.1 == milestone)
        {
            self.waits[follower as usize] -= 1;
            if self.waits[follower as usize] == 0 {
                self.ready.push_back(follower);
            }
        }
    }

    fn matches(&self, receive: u32, send: u32) -> bool {
        let (receive, send) = (&self.program.tasks[receive as usize], &self.program.tasks[send as usize]);
        matches!((receive.action, send.action), (Action::Receive { from, tag }, Action::Send { tag: sent, .. })
            if from.is_none_or(|from| from == send.rank) && tag.zip(sent).is_none_or(|(tag, sent)| tag == sent))
    }

    fn end_receive(&mut self, receive: u32, send: u32, now: Picos) {
        if let Action::Receive { from: None, .. } | Action::Receive { tag: None, .. } =
            self.program.tasks[receive as usize].action
        {
            self.wildcard_matches.push((receive, send));
        }
        self.reach(receive, Milestone::End, now);
    }

    /// Why a receive still waits when nothing is left to happen.
    fn explain(&self, receive: u32) -> String {
        let task = |index: u32| &self.program.tasks[index as usize];
        let Task { rank, line, .. } = *task(receive);
        match self.rival(receive) {
            Some((wildcard, send)) => format!(
                "the receive of rank {rank} on line {line} waits for the message sent on line {}, but the \
                 wildcard receive on line {} took it; give that receive a source or a tag",
                task(send).line,
                task(wildcard).line
            ),
            None => format!("no message ever matches the receive of rank {rank} on line {line}"),
        }
    }

    /// A wildcard receive of the same rank that took a message which `receive` matches, and that message.
    fn rival(&self, receive: u32) -> Option<(u32, u32)> {
        let rank = |index: u32| self.program.tasks[index as usize].rank;
        let mut matches = self.wildcard_matches.iter().copied();
        matches.rfind(|&(other, send)| rank(other) == rank(receive) && self.matches(receive, send))
    }

    fn run_ready(&mut self, out: &mut Outlet) {
        while let Some(index) = self.ready.pop_front() {
            let task = &self.program.tasks[index as usize];
            let rank = task.rank as usize;
            self.reach(index, Milestone::Start, out.now());
            match task.action {
                Action::Send { to, size, nic, .. } => {
                    let [source, destination] = [&self.adapters[rank], &self.adapters[to as usize]]
                        .map(|adapters| adapters[usize::from(nic) % adapters.len()]);
                    out.post(source, destination, size.max(Bytes(1)), index.into());
                    self.pending += 1;
                }
                Action::Receive { .. } => {
                    let place = self.unexpected[rank].iter().position(|&send| self.matches(index, send));
                    match place.and_then(|place| self.unexpected[rank].remove(place)) {
                        Some(send) => self.end_receive(index, send, out.now()),
                        None => self.posted[rank].push_back(index),
                    }
                }
                Action::Compute { time, cpu } => {
                    let free = self.cpu_free.entry((task.rank, cpu)).or_default();
                    *free = ((*free).max(out.now()) + time).min(Picos::LIMIT);
                    out.wake_at(*free, index.into());
                    self.pending += 1;
                }
            }
        }
    }
}

impl Driver for Goal<'_> {
    fn start(&mut self, out: &mut Outlet) {
        out.wake_at(self.start, BEGIN);
        self.pending += 1;
    }

    fn timer(&mut self, token: u64, out: &mut Outlet) {
        self.pending -= 1;
        if token != BEGIN {
            self.reach(token as u32, Milestone::End, out.now());
        }
        self.run_ready(out);
    }

    fn sent(&mut self, message: &Message, out: &mut Outlet) {
        self.reach(message.tag as u32, Milestone::End, out.now());
        self.run_ready(out);
    }

    fn delivered(&mut self, message: &Message, out: &mut Outlet) {
        let send = message.tag as u32;
        let Action::Send { to, .. } = self.program.tasks[send as usize].action else { return };
        self.pending -= 1;
        let place = self.posted[to as usize].iter().position(|&receive| self.matches(receive, send));
        match place.and_then(|place| self.posted[to as usize].remove(place)) {
            Some(receive) => self.end_receive(receive, send, out.now()),
            None => self.unexpected[to as usize].push_back(send),
        }
        self.run_ready(out);
    }

    fn end(&self) -> Option<Picos> {
        (self.pending == 0).then(|| self.ends.iter().copied().fold(self.start, Picos::max))
    }

    fn rank_ends(&self) -> Vec<(Rank, Option<Picos>)> {
        let ends = self.ends.iter().zip(&self.open_tasks).map(|(&end, &open)| (open == 0).then_some(end));
        self.adapters
            .iter()
            .zip(ends)
            .flat_map(|(own, end)| own.iter().map(move |&rank| (rank, end)))
            .collect()
    }

    fn class_figures(&self, _: Picos) -> std::result::Result<ClassFigures, String> {
        let starved = self.posted.iter().flatten().copied().filter(|_| self.pending == 0);
        // A receive that lost its message to a wildcard is the cause, and the others wait because of it.
        match starved.min_by_key(|&receive| (self.rival(receive).is_none(), receive)) {
            Some(receive) => Err(format!("the schedule cannot end: {}", self.explain(receive))),
            None => Ok(ClassFigures::new()),
        }
    }
}
