//! Executes a GOAL schedule. Sends are eager: one ends when its last byte has left the source.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::{Built, Driver, Findings, Members, Outlet};
use crate::error::{Error, Result};
use crate::sim::{Message, Rank};
use crate::traffic::{Action, Bytes, Milestone, Picos, Program};

const BEGIN: u64 = 1 << 32;

struct Goal<'a> {
    program: &'a Program,
    ranks: Vec<Rank>,
    start: Picos,
    /// By task: what it still waits for.
    waits: Vec<u32>,
    ready: VecDeque<u32>,
    /// By rank: receives that have no message yet, and sends that arrived before their receive.
    posted: Vec<VecDeque<u32>>,
    unexpected: Vec<VecDeque<u32>>,
    cpu_free: FxHashMap<(u32, u8), Picos>,
    /// Messages and timers that have yet to come back.
    pending: usize,
    last_end: Picos,
}

pub(super) fn build<'a>(members: Members, program: &'a Program) -> Result<Built<'a>> {
    let Some(ranks) = members.sources.get(..program.ranks) else {
        let (needed, available) = (program.ranks, members.sources.len());
        return Err(Error::Refused(format!(
            "the schedule has {needed} ranks, but there are {available} hosts"
        )));
    };
    let waits: Vec<u32> = program.tasks.iter().map(|task| task.waits).collect();
    let goal = Goal {
        program,
        ranks: ranks.to_vec(),
        start: members.class.start,
        ready: (0..waits.len() as u32).filter(|&task| waits[task as usize] == 0).collect(),
        waits,
        posted: vec![VecDeque::new(); ranks.len()],
        unexpected: vec![VecDeque::new(); ranks.len()],
        cpu_free: FxHashMap::default(),
        pending: 0,
        last_end: members.class.start,
    };
    Ok(Built::driven(goal, ranks.to_vec(), true))
}

impl Goal<'_> {
    fn reach(&mut self, task: u32, milestone: Milestone, now: Picos) {
        if milestone == Milestone::End {
            self.last_end = now;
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
            if from.is_none_or(|from| from == send.rank) && tag.is_none_or(|tag| tag == sent))
    }

    fn run_ready(&mut self, out: &mut Outlet) {
        while let Some(index) = self.ready.pop_front() {
            let task = &self.program.tasks[index as usize];
            let rank = task.rank as usize;
            self.reach(index, Milestone::Start, out.now());
            match task.action {
                Action::Send { to, size, .. } => {
                    out.post(self.ranks[rank], self.ranks[to as usize], size.max(Bytes(1)), index.into());
                    self.pending += 1;
                }
                Action::Receive { .. } => {
                    match self.unexpected[rank].iter().position(|&send| self.matches(index, send)) {
                        Some(place) => {
                            self.unexpected[rank].remove(place);
                            self.reach(index, Milestone::End, out.now());
                        }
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
            Some(receive) => self.reach(receive, Milestone::End, out.now()),
            None => self.unexpected[to as usize].push_back(send),
        }
        self.run_ready(out);
    }

    fn end(&self) -> Option<Picos> {
        (self.pending == 0).then_some(self.last_end)
    }

    fn findings(&self, _: Picos) -> std::result::Result<Findings, String> {
        let starved = self.posted.iter().flatten().min().map(|&task| &self.program.tasks[task as usize]);
        match starved.filter(|_| self.pending == 0) {
            Some(task) => Err(format!(
                "the schedule cannot end: no message ever matches the receive of rank {} on line {}",
                task.rank, task.line
            )),
            None => Ok(Findings::new()),
        }
    }
}
