//! Routes one destination against the load of all others.

use super::{Claim, env};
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
}

/// One thread's view of the loads, and its scratch space.
pub(super) struct Shard<'a> {
    task: &'a Task<'a>,
    paths: &'a dyn Paths,
    pub loads: Vec<i64>,
    /// By link: what a flow pays to cross it.
    prices: Vec<f32>,
    /// Load that a link is priced as if it had, so that an idle slow link is not free.
    surcharge: f32,
    dag: PathDag,
    /// By switch, for the present destination.
    exits: Vec<Exit>,
    flow: Vec<i64>,
    cost: Vec<f32>,
    mu: f32,
}

impl<'a> Shard<'a> {
    pub fn new(task: &'a Task, paths: &'a dyn Paths, loads: &[i64]) -> Shard<'a> {
        let switches = task.fabric.switch_count();
        let sent = task.fabric.hosts().next().map_or(0, |host| task.demand.towards(host).iter().sum());
        let mut shard = Shard {
            task,
            paths,
            loads: loads.to_vec(),
            prices: vec![0.0; loads.len()],
            surcharge: sent as f32 / 4.0,
            dag: PathDag::default(),
            exits: vec![Exit::default(); switches],
            flow: vec![0; switches],
            cost: vec![0.0; switches],
            mu: env("MU", 0.01),
        };
        shard.adopt(loads);
        shard
    }

    pub fn adopt(&mut self, loads: &[i64]) {
        self.loads.copy_from_slice(loads);
        for ((price, &load), slowness) in self.prices.iter_mut().zip(loads).zip(&self.task.demand.slowness) {
            *price = (load as f32 + self.surcharge) * slowness;
        }
    }

    pub fn route(&mut self, target: &mut Target, pass: Pass) {
        let mut dag = std::mem::take(&mut self.dag);
        self.paths.towards(target.switch, &mut dag);
        for column in &mut target.hosts {
            let Some(host) = column.host else { continue };
            let sent = self.task.demand.towards(host);
            match pass {
                Pass::First(claims) => {
                    if let Some(claim) = claims.get(host.index()) {
                        claim.links.iter().for_each(|&link| self.add(link, -claim.weight));
                    }
                }
                Pass::Settle => {
                    self.read(&dag, column);
                    self.push(&dag, sent, -1);
                }
                Pass::Shave(_) => {
                    self.read(&dag, column);
                    self.push(&dag, sent, 0);
                }
            }
            if let Pass::Shave(limit) = pass {
                self.shave(&dag, target.switch, limit);
            } else {
                self.cheapest(&dag, target.switch);
                self.push(&dag, sent, 1);
            }
            for (switch, _) in dag.iter() {
                column.entries[switch] = self.task.links[self.exits[switch].link as usize].port.0;
            }
        }
        self.dag = dag;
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

    fn busy(&self, link: u32) -> f32 {
        self.loads[link as usize] as f32 * self.task.demand.slowness[link as usize]
    }

    /// What it costs to add `flow` to the link by which a switch leaves.
    fn toll(&self, link: u32, own: i64, flow: i64, limit: f32) -> f32 {
        let slowness = self.task.demand.slowness[link as usize];
        let (before, more) = (self.busy(link), flow as f32 * slowness);
        let excess = |busy: f32| (busy - limit).max(0.0).powi(2);
        let others = before + (self.surcharge - own as f32) * slowness;
        excess(before + more) - excess(before) + self.mu * flow as f32 * others
    }

    fn shave(&mut self, dag: &PathDag, target: SwitchId, limit: f32) {
        let is_hot = |shard: &Shard, mut at: usize| {
            while at != target.index() {
                if shard.busy(shard.exits[at].link) > limit {
                    return true;
                }
                at = shard.exits[at].to as usize;
            }
            false
        };
        if !dag.iter().any(|(s, _)| self.flow[s] > 0 && self.busy(self.exits[s].link) > limit) {
            return;
        }
        // Idle switches first point where there is room.
        self.cost[target.index()] = 0.0;
        for (switch, exits) in dag.iter() {
            let via = |exit: &Exit, own| self.toll(exit.link, own, 1, limit) + self.cost[exit.to as usize];
            if self.flow[switch] == 0 {
                self.exits[switch] =
                    *exits.iter().min_by_key(|exit| via(exit, 0).to_bits()).unwrap_or(&exits[0]);
            }
            let exit = self.exits[switch];
            self.cost[switch] =
                self.toll(exit.link, self.flow[switch], 1, limit) + self.cost[exit.to as usize];
        }
        for (switch, exits) in dag.iter() {
            let flow = self.flow[switch];
            if flow == 0 || exits.len() == 1 || !is_hot(self, switch) {
                continue;
            }
            self.carry(switch, target, -flow);
            let total = |exit: &Exit| {
                let (mut total, mut at) = (self.toll(exit.link, 0, flow, limit), exit.to as usize);
                while at != target.index() {
                    total += self.toll(self.exits[at].link, self.flow[at], flow, limit);
                    at = self.exits[at].to as usize;
                }
                total
            };
            let own = self.exits[switch];
            self.exits[switch] =
                *std::iter::once(&own).chain(exits).min_by_key(|exit| total(exit).to_bits()).unwrap_or(&own);
            self.carry(switch, target, flow);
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
