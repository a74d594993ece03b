//! Routes one destination at a time against the load of all others.

use super::Reservation;
use crate::engine::Problem;
use crate::engine::columns::Target;
use crate::engine::link_loads::LinkLoads;
use crate::engine::paths::{Exit, PathDag, Paths};
use crate::engine::route_tree::RouteTree;
use crate::engine::tuning::balance::CONTENTION_WEIGHT;
use crate::fabric::{EndpointId, LinkId, PerLink, PerSwitch, Port, SwitchId};

#[derive(Clone, Copy)]
pub(super) enum Pass<'a> {
    /// Replaces each host's reservation by its cheapest routes.
    First(&'a [Reservation]),
    /// Rips up each host's routes and takes the cheapest ones again.
    Reroute,
    /// Moves flows off the links whose busy time is above this limit.
    ReducePeak(f32),
    /// Spreads the entries that no flow uses, and changes no load.
    SpreadIdle,
}

/// One thread's view of the loads, and what a flow pays to cross each link.
struct Prices<'a> {
    loads: LinkLoads<'a>,
    prices: PerLink<f32>,
    /// Every link is priced as if it had this much more load, so that an idle slow link is not free.
    base_load: f32,
}

impl Prices<'_> {
    #[inline]
    fn add(&mut self, link: LinkId, amount: i64) {
        self.loads.add(link, amount);
        self.prices[link] = (self.loads[link] as f32 + self.base_load) * self.loads.inverse_rate(link);
    }

    /// What it costs to add `flow` to a link on which the destination already has `own`: the growth
    /// in the squared excess over `limit`, and a little for the other destinations' flows there.
    fn marginal_cost(&self, link: LinkId, own: i64, flow: i64, limit: f32) -> f32 {
        let inverse_rate = self.loads.inverse_rate(link);
        let (before, more) = (self.loads.busy_time(link), flow as f32 * inverse_rate);
        let excess = |time: f32| (time - limit).max(0.0).powi(2);
        let others = before + (self.base_load - own as f32) * inverse_rate;
        excess(before + more) - excess(before) + CONTENTION_WEIGHT * flow as f32 * others
    }
}

/// The share of the balancing that one thread does.
pub(super) struct Shard<'a> {
    problem: &'a Problem<'a>,
    paths: &'a dyn Paths,
    links: Prices<'a>,
    /// The allowed exits towards the destination in hand, and those that are taken.
    dag: PathDag,
    tree: RouteTree,
    /// The traffic for that destination that leaves each switch, and the cost from there on.
    flow: PerSwitch<i64>,
    cost: PerSwitch<f32>,
    /// The state of the round robin that spreads idle entries.
    last_exit: PerSwitch<usize>,
    deficit: PerLink<f32>,
}

impl<'a> Shard<'a> {
    pub fn new(problem: &'a Problem, paths: &'a dyn Paths, loads: &LinkLoads<'a>) -> Shard<'a> {
        let Problem { fabric, links, traffic, .. } = problem;
        let lightest = fabric.hosts().map(|host| traffic.total_towards(host)).min().unwrap_or(0);
        let mut shard = Shard {
            problem,
            paths,
            links: Prices {
                loads: loads.clone(),
                prices: links.per_link(0.0),
                base_load: lightest as f32 / 4.0,
            },
            dag: PathDag::new(links),
            tree: RouteTree::new(links),
            flow: links.per_switch(0),
            cost: links.per_switch(0.0),
            last_exit: links.per_switch(0),
            deficit: links.per_link(0.0),
        };
        shard.catch_up(loads, links.ids());
        shard
    }

    /// Takes over the shared load of some links.
    pub fn catch_up(&mut self, shared: &LinkLoads, links: impl Iterator<Item = LinkId>) {
        links.for_each(|link| self.links.add(link, shared[link] - self.links.loads[link]));
    }

    /// Routes the hosts of one switch. Returns the links whose load now differs from `shared`.
    pub fn route(&mut self, target: &mut Target, pass: Pass, shared: &LinkLoads) -> Vec<(LinkId, i64)> {
        self.dag.build(self.paths, target.switch);
        self.tree.reset(target.switch);
        self.dag.iter().for_each(|(switch, exits)| self.tree.attach(switch, exits[0]));
        self.cost[target.switch] = 0.0;
        for column in &mut target.hosts {
            let Some(host) = column.host else { continue };
            match pass {
                Pass::First(reservations) => {
                    if let Some(Reservation { links, load }) = reservations.get(host.index()) {
                        links.iter().for_each(|&link| self.links.add(link, -load));
                    }
                    self.take_cheapest_routes(host);
                }
                Pass::Reroute => {
                    self.read(column.entries);
                    self.send(host, -1);
                    self.take_cheapest_routes(host);
                }
                Pass::ReducePeak(limit) => {
                    self.read(column.entries);
                    self.send(host, 0);
                    if !self
                        .tree
                        .hops()
                        .any(|(switch, exit)| self.flow[switch] > 0 && self.exceeds(exit, limit))
                    {
                        continue;
                    }
                    self.aim_idle_switches(limit);
                    self.move_flows_below(limit);
                }
                Pass::SpreadIdle => {
                    self.read(column.entries);
                    self.send(host, 0);
                    self.spread_idle_entries();
                }
            }
            self.tree.write(self.problem.links, column.entries);
        }
        self.links.loads.changes_since(shared)
    }

    /// Takes the exits from a column. The DAG's order of the switches suits any choice of its exits.
    fn read(&mut self, column: &[u8]) {
        let links = self.problem.links;
        for (switch, exits) in self.dag.iter() {
            let step = links.step(switch, Port(column[switch.index()]));
            self.tree.set_exit(switch, step.map_or(exits[0], |(link, to)| Exit { link, to }));
        }
    }

    /// Finds each switch's flow towards `host`, and adds it to the loads `times` times.
    fn send(&mut self, host: EndpointId, times: i64) {
        self.flow.copy_from_slice(self.problem.traffic.towards(host));
        self.tree.send(&mut self.flow, |link, flow| {
            if times != 0 {
                self.links.add(link, flow * times);
            }
        });
    }

    fn take_cheapest_routes(&mut self, host: EndpointId) {
        for (switch, exits) in self.dag.iter() {
            // Positive floats order as their bits do, so one minimum finds cost and exit together.
            let key = |(nth, exit): (usize, &Exit)| {
                let cost = self.links.prices[exit.link] + self.cost[exit.to];
                u64::from(cost.to_bits()) << 32 | nth as u64
            };
            let best = exits.iter().enumerate().map(key).fold(u64::MAX, u64::min);
            self.cost[switch] = f32::from_bits((best >> 32) as u32);
            self.tree.set_exit(switch, exits[best as u32 as usize]);
        }
        self.send(host, 1);
    }

    fn exceeds(&self, exit: Exit, limit: f32) -> bool {
        self.links.loads.busy_time(exit.link) > limit
    }

    /// Points the switches that carry no flow to where there is room, so that moved flows go there.
    fn aim_idle_switches(&mut self, limit: f32) {
        for (switch, exits) in self.dag.iter() {
            let (flow, present) = (self.flow[switch], self.tree.exit(switch));
            let via = |exit: Exit| self.links.marginal_cost(exit.link, flow, 1, limit) + self.cost[exit.to];
            let choices = if flow == 0 { exits } else { present.as_slice() };
            let best = choices.iter().map(|&exit| (via(exit), exit)).min_by_key(|(cost, _)| cost.to_bits());
            if let Some((cost, exit)) = best {
                self.cost[switch] = cost;
                self.tree.set_exit(switch, exit);
            }
        }
    }

    /// Moves each flow that crosses a link above the limit to its switch's cheapest exit.
    fn move_flows_below(&mut self, limit: f32) {
        let add_along = |tree: &RouteTree, from, amount, flows: &mut PerSwitch<i64>, links: &mut Prices| {
            for (switch, exit) in tree.path(from) {
                flows[switch] += amount;
                links.add(exit.link, amount);
            }
        };
        for (switch, exits) in self.dag.iter() {
            let flow = self.flow[switch];
            if flow == 0
                || exits.len() == 1
                || !self.tree.path(switch).any(|(_, exit)| self.exceeds(exit, limit))
            {
                continue;
            }
            add_along(&self.tree, switch, -flow, &mut self.flow, &mut self.links);
            let cost_at = |(at, exit): (SwitchId, Exit)| {
                self.links.marginal_cost(exit.link, self.flow[at], flow, limit)
            };
            let total = |exit: &Exit| {
                let onward: f32 = self.tree.path(exit.to).map(cost_at).sum();
                (self.links.marginal_cost(exit.link, 0, flow, limit) + onward).to_bits()
            };
            // The present exit comes first, and so wins a tie.
            if let Some(best) =
                self.tree.exit(switch).into_iter().chain(exits.iter().copied()).min_by_key(total)
            {
                self.tree.set_exit(switch, best);
            }
            add_along(&self.tree, switch, flow, &mut self.flow, &mut self.links);
        }
    }

    /// Deals the entries of switches that carry no flow to their exits by deficit round robin, so
    /// that each link gets a share in proportion to its rate.
    fn spread_idle_entries(&mut self) {
        for (switch, exits) in
            self.dag.iter().filter(|&(switch, exits)| self.flow[switch] == 0 && exits.len() > 1)
        {
            let exits = self.dag.shortest(switch, exits);
            let exit = loop {
                self.last_exit[switch] = (self.last_exit[switch] + 1) % exits.len();
                let exit = exits[self.last_exit[switch]];
                let deficit = &mut self.deficit[exit.link];
                *deficit += self.problem.inverse_rate[exit.link].recip();
                if *deficit >= 1.0 {
                    *deficit -= 1.0;
                    break exit;
                }
            };
            self.tree.set_exit(switch, exit);
        }
    }
}
