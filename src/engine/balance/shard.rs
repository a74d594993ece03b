//! Routes one destination against the load of all others.

use super::Claim;
use crate::engine::Task;
use crate::engine::columns::{Column, Target};
use crate::engine::paths::{Exit, PathDag, Paths};
use crate::fabric::{Port, SwitchId};

#[derive(Clone, Copy)]
pub(super) enum Pass<'a> {
    /// Nothing is routed yet, but for these claims.
    First(&'a [Claim]),
    Settle,
    /// Moves flows off the links that are busier than this.
    Shave(f32),
    /// Spreads the entries that no flow uses, and changes no load.
    SpreadIdle,
}

/// When shaving, what meeting other flows counts for beside load above the limit.
const MEETING: f32 = 0.02;

/// One thread's view of the loads, and its scratch space.
pub(super) struct Shard<'a> {
    task: &'a Task<'a>,
    paths: &'a dyn Paths,
    pub loads: Vec<i64>,
    /// By link: what a flow pays to cross it.
    prices: Vec<f32>,
    /// Load that a link is priced as if it had, so that an idle slow link is not free.
    surcharge: f32,
    /// By switch: the exit whose turn it is to take an idle entry.
    turn: Vec<usize>,
    /// By link: the part of an idle entry that it has been offered and has not yet taken.
    deficit: Vec<f32>,
    dag: PathDag,
    /// By switch, for the present destination.
    exits: Vec<Exit>,
    flow: Vec<i64>,
    cost: Vec<f32>,
}

impl<'a> Shard<'a> {
    pub fn new(task: &'a Task, paths: &'a dyn Paths, loads: &[i64]) -> Shard<'a> {
        let switches = task.fabric.switch_count();
        let sent = task.fabric.hosts().map(|host| task.demand.total(host)).min().unwrap_or(0);
        let mut shard = Shard {
            task,
            paths,
            loads: loads.to_vec(),
            prices: vec![0.0; loads.len()],
            surcharge: sent as f32 / 4.0,
            turn: vec![0; switches],
            deficit: vec![0.0; loads.len()],
            dag: PathDag::default(),
            exits: vec![Exit::default(); switches],
            flow: vec![0; switches],
            cost: vec![0.0; switches],
        };
        shard.catch_up(loads, 0..loads.len() as u32);
        shard
    }

    pub fn catch_up(&mut self, loads: &[i64], links: impl Iterator<Item = u32>) {
        links.for_each(|link| self.add(link, loads[link as usize] - self.loads[link as usize]));
    }

    /// Gives the links whose load now differs from `shared`, each with the difference.
    pub fn route(&mut self, target: &mut Target, pass: Pass, shared: &[i64]) -> Vec<(u32, i64)> {
        let mut dag = std::mem::take(&mut self.dag);
        self.paths.towards(target.switch, &mut dag);
        for column in &mut target.hosts {
            let Some(host) = column.host else { continue };
            let sent = self.task.demand.towards(host);
            if let Pass::First(claims) = pass {
                let claim = claims.get(host.index());
                claim
                    .into_iter()
                    .for_each(|claim| claim.links.iter().for_each(|&link| self.add(link, -claim.weight)));
            } else {
                self.read(&dag, column);
                self.push(&dag, sent, if matches!(pass, Pass::Settle) { -1 } else { 0 });
            }
            match pass {
                Pass::Shave(limit) if self.shave(&dag, target.switch, limit) => {}
                Pass::Shave(_) => continue,
                Pass::SpreadIdle => self.spread_idle(&dag),
                Pass::First(_) | Pass::Settle => {
                    self.cheapest(&dag, target.switch);
                    self.push(&dag, sent, 1);
                }
            }
            for (switch, _) in dag.iter() {
                column.entries[switch] = self.task.links[self.exits[switch].link as usize].port.0;
            }
        }
        self.dag = dag;
        let differences =
            self.loads.iter().zip(shared).zip(0..).map(|((own, shared), link)| (link, own - shared));
        differences.filter(|&(_, difference)| difference != 0).collect()
    }

    #[inline]
    fn add(&mut self, link: u32, load: i64) {
        let link = link as usize;
        self.loads[link] += load;
        self.prices[link] = (self.loads[link] as f32 + self.surcharge) * self.task.demand.slowness[link];
    }

    fn read(&mut self, dag: &PathDag, column: &Column) {
        for (switch, exits) in dag.iter() {
            let link = self.task.links.at(SwitchId::new(switch), Port(column.entries[switch]));
            self.exits[switch] = link.map_or(exits[0], |link| Exit::of(self.task.links, link));
        }
    }

    /// Finds each switch's flow, and adds it to the loads `sign` times.
    fn push(&mut self, dag: &PathDag, sent: &[i64], sign: i64) {
        self.flow.copy_from_slice(sent);
        for (switch, _) in dag.iter().rev() {
            let (exit, flow) = (self.exits[switch], self.flow[switch]);
            self.flow[exit.to as usize] += flow;
            if flow * sign != 0 {
                self.add(exit.link, flow * sign);
            }
        }
    }

    fn cheapest(&mut self, dag: &PathDag, target: SwitchId) {
        self.cost[target.index()] = 0.0;
        for (switch, exits) in dag.iter() {
            // Positive floats order as their bits do, so one minimum finds cost and exit together.
            let key = |(nth, exit): (usize, &Exit)| {
                let cost = self.prices[exit.link as usize] + self.cost[exit.to as usize];
                u64::from(cost.to_bits()) << 32 | nth as u64
            };
            let best = exits.iter().enumerate().map(key).fold(u64::MAX, u64::min);
            self.cost[switch] = f32::from_bits((best >> 32) as u32);
            self.exits[switch] = exits[best as u32 as usize];
        }
    }

    /// Deals the entries of switches that carry no flow to their exits by deficit round robin, so
    /// that each link gets a share in proportion to its rate.
    fn spread_idle(&mut self, dag: &PathDag) {
        for (switch, exits) in dag.iter().filter(|&(switch, exits)| self.flow[switch] == 0 && exits.len() > 1)
        {
            self.exits[switch] = loop {
                self.turn[switch] = (self.turn[switch] + 1) % exits.len();
                let exit = exits[self.turn[switch]];
                let deficit = &mut self.deficit[exit.link as usize];
                *deficit += self.task.demand.slowness[exit.link as usize].recip();
                if *deficit >= 1.0 {
                    *deficit -= 1.0;
                    break exit;
                }
            };
        }
    }

    fn busy(&self, link: u32) -> f32 {
        self.loads[link as usize] as f32 * self.task.demand.slowness[link as usize]
    }

    /// What it costs to add `flow` to a link on which the destination already has `own`.
    fn toll(&self, link: u32, own: i64, flow: i64, limit: f32) -> f32 {
        let slowness = self.task.demand.slowness[link as usize];
        let (before, more) = (self.busy(link), flow as f32 * slowness);
        let excess = |busy: f32| (busy - limit).max(0.0).powi(2);
        let others = before + (self.surcharge - own as f32) * slowness;
        excess(before + more) - excess(before) + MEETING * flow as f32 * others
    }

    /// The exits of the present route from a switch, each with the switch that it leaves.
    fn path(&self, from: usize, target: SwitchId) -> impl Iterator<Item = (usize, Exit)> {
        let step = move |at: usize| (at != target.index()).then(|| (at, self.exits[at]));
        std::iter::successors(step(from), move |&(_, exit)| step(exit.to as usize))
    }

    /// Moves each flow that crosses a link above the limit to its cheapest exit. False if none does.
    fn shave(&mut self, dag: &PathDag, target: SwitchId, limit: f32) -> bool {
        if !dag.iter().any(|(switch, _)| self.flow[switch] > 0 && self.busy(self.exits[switch].link) > limit)
        {
            return false;
        }
        self.aim_idle(dag, target, limit);
        for (switch, exits) in dag.iter() {
            let (flow, own) = (self.flow[switch], self.exits[switch]);
            if flow == 0
                || exits.len() == 1
                || self.path(switch, target).all(|(_, exit)| self.busy(exit.link) <= limit)
            {
                continue;
            }
            self.carry(switch, target, -flow);
            let total = |exit: &&Exit| {
                let onward = self
                    .path(exit.to as usize, target)
                    .map(|(at, exit)| self.toll(exit.link, self.flow[at], flow, limit));
                (self.toll(exit.link, 0, flow, limit) + onward.sum::<f32>()).to_bits()
            };
            self.exits[switch] = *std::iter::once(&own).chain(exits).min_by_key(total).unwrap_or(&own);
            self.carry(switch, target, flow);
        }
        true
    }

    /// Points the switches that carry nothing to where there is room.
    fn aim_idle(&mut self, dag: &PathDag, target: SwitchId, limit: f32) {
        self.cost[target.index()] = 0.0;
        for (switch, exits) in dag.iter() {
            let via =
                |exit: Exit| self.toll(exit.link, self.flow[switch], 1, limit) + self.cost[exit.to as usize];
            let choices = if self.flow[switch] == 0 { exits } else { &self.exits[switch..=switch] };
            let best = choices.iter().map(|&exit| (via(exit), exit)).min_by_key(|(cost, _)| cost.to_bits());
            (self.cost[switch], self.exits[switch]) = best.unwrap_or_default();
        }
    }

    /// Adds a flow along the present route from a switch.
    fn carry(&mut self, mut at: usize, target: SwitchId, flow: i64) {
        while at != target.index() {
            let exit = self.exits[at];
            self.flow[at] += flow;
            self.add(exit.link, flow);
            at = exit.to as usize;
        }
    }
}
