//! Balances where only a few switches have a choice, as on the ways around missing cables.
//!
//! The load of all routes without a choice is added once. Each pass then moves only the flows that
//! pass a switch with several exits, so it costs what the faults touch.

use itertools::Itertools;
use rayon::prelude::*;

use crate::engine::Problem;
use crate::engine::columns::Target;
use crate::engine::link_loads::LinkLoads;
use crate::engine::paths::{Exit, PathDag, Paths};
use crate::engine::route_tree::RouteTree;
use crate::engine::tuning::balance::{SPARSE_ONE_IN, SPARSE_PASSES, sparse_price};
use crate::fabric::{LinkId, Links, PerSwitch, Port, SwitchId};

/// The switches that have a choice towards one target, each before those that it can lead to.
#[derive(Default)]
struct Choices {
    switches: Vec<(SwitchId, Vec<Exit>)>,
    /// By host of the target, then by switch: the traffic that meets its first choice there.
    first_met: Vec<Vec<i64>>,
}

/// Chooses the exits of the hosts' columns, which hold allowed ones already. Returns false, and
/// changes nothing, if so many switches have a choice that the full balancer is the better one.
pub(in crate::engine) fn balance_sparse(
    problem: &Problem,
    paths: &dyn Paths,
    targets: &mut [Target],
) -> bool {
    let share = targets.len().div_ceil(rayon::current_num_threads());
    let parts = targets.par_chunks(share).map(|targets| survey(problem, paths, targets));
    let Some(parts) = parts.collect::<Option<Vec<(Vec<Choices>, LinkLoads)>>>() else { return false };
    let mut loads = LinkLoads::idle(problem);
    parts.iter().for_each(|(_, fixed)| loads.add_all(fixed));
    let links = problem.links;
    let mut flows = Flows { links, reference: loads.mean_in_use(), loads, leaving: links.per_switch(0) };
    for pass in 0..SPARSE_PASSES {
        (problem.progress)("balancing", pass, SPARSE_PASSES);
        for (target, choices) in targets.iter_mut().zip(parts.iter().flat_map(|(choices, _)| choices)) {
            for (column, first_met) in target.hosts.iter_mut().zip(&choices.first_met) {
                flows.choose(column.entries, choices, first_met, pass == 0);
            }
        }
    }
    true
}

/// The choices towards each target, and the load of the traffic until it meets one.
fn survey<'a>(
    problem: &'a Problem,
    paths: &dyn Paths,
    targets: &[Target],
) -> Option<(Vec<Choices>, LinkLoads<'a>)> {
    let links = problem.links;
    let (mut dag, mut tree, mut flow) = (PathDag::new(links), RouteTree::new(links), links.per_switch(0));
    let (mut all, mut loads) = (Vec::new(), LinkLoads::idle(problem));
    for target in targets {
        let mut choices = Choices::default();
        if !target.hosts.is_empty() {
            dag.build(paths, target.switch);
            tree.reset(target.switch);
            for (switch, exits) in dag.iter() {
                match exits {
                    [only] => tree.attach(switch, *only),
                    _ => choices.switches.push((switch, exits.to_vec())),
                }
            }
            choices.switches.reverse();
        }
        if choices.switches.len() * SPARSE_ONE_IN > links.switch_count() {
            return None;
        }
        let hosts = target.hosts.iter().filter_map(|column| column.host);
        let sent = hosts.map(|host| problem.traffic.towards(host));
        for (count, sent) in sent.dedup_by_with_count(|a, b| std::ptr::eq(*a, *b)) {
            flow.copy_from_slice(sent);
            tree.send(&mut flow, |link, amount| loads.add(link, amount * count as i64));
            let first_met = choices.switches.iter().map(|&(switch, _)| flow[switch]).collect_vec();
            choices.first_met.extend(std::iter::repeat_n(first_met, count));
        }
        all.push(choices);
    }
    Some((all, loads))
}

struct Flows<'a> {
    links: &'a Links,
    loads: LinkLoads<'a>,
    /// The busy time against which links are priced.
    reference: f32,
    /// For the destination in hand: the traffic that leaves each switch that has a choice.
    leaving: PerSwitch<i64>,
}

impl Flows<'_> {
    /// Moves the flow of each switch to its cheapest exit. A column that `is_new` is not in the loads yet.
    fn choose(&mut self, column: &mut [u8], choices: &Choices, first_met: &[i64], is_new: bool) {
        choices.switches.iter().for_each(|&(switch, _)| self.leaving[switch] = 0);
        for (&(switch, _), &flow) in choices.switches.iter().zip(first_met).filter(|(_, flow)| **flow > 0) {
            self.send(column, switch, flow, if is_new { flow } else { 0 });
        }
        for (switch, exits) in &choices.switches {
            let flow = self.leaving[*switch];
            if flow == 0 {
                continue;
            }
            self.send(column, *switch, -flow, -flow);
            let price = |link: LinkId| {
                let time = (self.loads[link] + flow) as f32 * self.loads.inverse_rate(link);
                sparse_price(f64::from(time / self.reference))
            };
            let total = |exit: &&Exit| {
                let onward: f64 = path(self.links, column, exit.to).map(|(_, link)| price(link)).sum();
                (price(exit.link) + onward).to_bits()
            };
            if let Some(best) = exits.iter().min_by_key(total) {
                column[switch.index()] = self.links[best.link].port.0;
            }
            self.send(column, *switch, flow, flow);
        }
    }

    /// Adds `flow` to what leaves each switch on the route from `from`, and `load` to its links.
    fn send(&mut self, column: &[u8], from: SwitchId, flow: i64, load: i64) {
        for (switch, link) in path(self.links, column, from) {
            self.leaving[switch] += flow;
            self.loads.add(link, load);
        }
    }
}

/// The switches of a route, each with its link. The last switch's entry leads to no other switch.
fn path<'a>(
    links: &'a Links,
    column: &'a [u8],
    from: SwitchId,
) -> impl Iterator<Item = (SwitchId, LinkId)> + 'a {
    let hop = move |at: SwitchId| links.step(at, Port(column[at.index()])).map(|(link, to)| (at, link, to));
    std::iter::successors(hop(from), move |&(_, _, to)| hop(to)).map(|(at, link, _)| (at, link))
}
