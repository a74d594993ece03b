//! Fits an order of the links to the traffic, in the manner of negotiated congestion.
//!
//! A route may violate the order at a penalty, which grows each round. After each round every link
//! moves to the place where the least traffic violates the order. A turn that keeps being violated
//! gathers a history cost and counts for more, until the order and the routes agree.

use itertools::Itertools;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;

use super::initial_orders::{self, EscapeTree};
use super::order::LinkOrder;
use super::router::Router;
use crate::engine::Problem;
use crate::engine::cdg::PairIndex;
use crate::engine::tuning::general::{
    DEMAND_MEMORY, FIRST_PENALTY, HISTORY_FROM_PENALTY, HISTORY_STEP, LAST_PENALTY, MORE_STARTS_UP_TO,
    NEGOTIATED_UP_TO, NEGOTIATION_EFFORT, NEGOTIATION_ROUNDS, UNROUTED_WEIGHT,
};
use crate::fabric::{LinkId, PerLink, PerSwitch, Port, SwitchId};
use crate::topology::Shape;

/// Orders to try, the most promising first. The last joins all switches; others may not.
pub(super) fn orders(problem: &Problem, shape: &Shape, may_fall: bool) -> Vec<LinkOrder> {
    let links = problem.links;
    let up_down = initial_orders::up_down(links, may_fall);
    let of_shape = initial_orders::of_shape(links, shape, may_fall);
    let visits = (links.switch_count() * links.len()).max(1);
    let rounds = (NEGOTIATION_EFFORT / visits).clamp(*NEGOTIATION_ROUNDS.start(), *NEGOTIATION_ROUNDS.end());
    // On a whole KNS, negotiation finds pure dimension order, whose host routes are ideal. But that
    // leaves the crossbars without routes, and their detours then displace those of the hosts.
    let is_whole_kns = matches!(shape, Shape::Kns(kns) if kns.flaws.is_empty());
    if visits > NEGOTIATED_UP_TO || (is_whole_kns && of_shape.is_some() && !may_fall) {
        return of_shape.into_iter().chain([up_down]).collect();
    }
    // An order that leaves pairs apart needs detours, which take long in a large fabric. Elsewhere,
    // luck decides how the busiest link fares, so more random starts pay.
    let (is_large, tree) = (visits > MORE_STARTS_UP_TO, EscapeTree::new(links));
    let free_seeds = if is_large { 0 } else { 3 };
    let mut starts = vec![(up_down.clone(), 0, None)];
    starts.extend((0..free_seeds).map(|seed| (initial_orders::random(links, may_fall, seed), rounds, None)));
    starts.push((tree.random_order(links, may_fall, 0), rounds, Some(&tree)));
    starts.extend(of_shape.clone().map(|order| (order, 0, None)));
    starts.push(match of_shape {
        Some(order) => (order, rounds, None),
        None => (up_down, rounds, is_large.then_some(&tree)),
    });
    let negotiate = |(order, rounds, escape)| Negotiation::new(problem, order, escape).run(rounds);
    let results: Vec<(LinkOrder, f64)> = starts.into_par_iter().with_max_len(1).map(negotiate).collect();
    let ranked = results.into_iter().enumerate().sorted_by(|(_, a), (_, b)| a.1.total_cmp(&b.1));
    // The first start is plain up/down, which never fails, so none that is worse is needed.
    ranked.take_while_inclusive(|&(start, _)| start > 0).map(|(_, (order, _))| order).collect()
}

/// To save time, all hosts of a switch are routed as one destination.
struct Negotiation<'a> {
    problem: &'a Problem<'a>,
    order: LinkOrder,
    /// A tree whose turns the order must keep.
    escape: Option<&'a EscapeTree>,
    router: Router<'a>,
    /// For each target: the routes to it, and what each switch sends it.
    columns: PerSwitch<Vec<u8>>,
    sent: PerSwitch<PerSwitch<i64>>,
    pairs: PairIndex,
    /// By pair of links: the traffic that needs the second to come after the first.
    turn_demand: Vec<f32>,
    /// By pair of links: how often routes have violated the order there despite a high penalty.
    history_cost: Vec<f32>,
    random: Pcg64Mcg,
}

impl<'a> Negotiation<'a> {
    fn new(problem: &'a Problem, order: LinkOrder, escape: Option<&'a EscapeTree>) -> Negotiation<'a> {
        let Problem { fabric, links, traffic, .. } = problem;
        let pairs = PairIndex::new(links);
        let sent_to = |target: SwitchId| {
            let mut sum = links.per_switch(0);
            for host in fabric.hosts_of(target) {
                sum.iter_mut().zip(traffic.towards(host).iter()).for_each(|(sum, sent)| *sum += sent);
            }
            sum
        };
        Negotiation {
            problem,
            order,
            escape,
            router: Router::new(problem),
            columns: links.per_switch(vec![Port::NO_ROUTE.0; links.switch_count()]),
            sent: links.switches().map(sent_to).collect(),
            turn_demand: vec![0.0; pairs.count],
            history_cost: vec![0.0; pairs.count],
            pairs,
            random: Pcg64Mcg::seed_from_u64(1),
        }
    }

    /// Returns the fitted order, and its cost.
    fn run(mut self, rounds: usize) -> (LinkOrder, f64) {
        let Problem { links, progress, .. } = self.problem;
        // Half as many rounds again are allowed while some switches cannot reach each other.
        for round in 0..rounds + rounds / 2 {
            if round >= rounds && self.order.joins_all_switches(links) {
                break;
            }
            progress("ordering the links", round.min(rounds), rounds);
            let penalty = FIRST_PENALTY * (LAST_PENALTY / FIRST_PENALTY).powf(round as f32 / rounds as f32);
            self.turn_demand.iter_mut().for_each(|demand| *demand *= DEMAND_MEMORY);
            links.switches().for_each(|target| self.reroute(target, penalty));
            self.move_links();
        }
        let cost = self.cost();
        (self.order, cost)
    }

    /// Routes strictly within the order, and weighs the congestion, the busiest link and the
    /// traffic that finds no route.
    fn cost(&mut self) -> f64 {
        let mut unrouted = 0;
        for (_, target) in (0..2).cartesian_product(self.problem.links.switches()) {
            let (column, sent) = (&mut self.columns[target], &self.sent[target]);
            self.router.rip_up(column, target, sent);
            self.router.route_within(&self.order, target);
            self.router.commit(column, sent);
            let lost = sent.entries().filter(|&(switch, _)| !self.router.tree.arrives(switch));
            unrouted += lost.map(|(_, sent)| sent).sum::<i64>();
        }
        let total: i64 = self.sent.iter().flat_map(|sent| sent.iter()).sum();
        let share = unrouted as f64 / (2 * total).max(1) as f64;
        self.router.congestion() * self.router.peak_utilisation().powf(0.25) * (1.0 + UNROUTED_WEIGHT * share)
    }

    /// Routes one target again, and adds its traffic to the demand for the turns that it takes.
    fn reroute(&mut self, target: SwitchId, penalty: f32) {
        let (column, sent) = (&mut self.columns[target], &self.sent[target]);
        self.router.rip_up(column, target, sent);
        self.router.route(&self.order, target, penalty);
        self.router.commit(column, sent);
        for (switch, exit) in self.router.tree.hops() {
            let Some(next) = self.router.tree.exit(exit.to) else { continue };
            let falls = self.order.place[exit.link] > self.order.place[next.link];
            if falls && self.router.only_falls[exit.to] {
                continue;
            }
            let turn = self.pairs.of(exit.link, next.link);
            if falls && penalty > HISTORY_FROM_PENALTY {
                self.history_cost[turn] += HISTORY_STEP;
            }
            // The 1 stands for the switch's own packets.
            self.turn_demand[turn] += (self.router.flow[switch] + 1) as f32 * (1.0 + self.history_cost[turn]);
        }
    }

    /// Moves each link, twice over, to where it satisfies the most demand for turns.
    fn move_links(&mut self) {
        let links = self.problem.links;
        let mut places: PerLink<f64> = self.order.place.iter().map(|&place| f64::from(place)).collect();
        // The place of each adjacent link, and the demand that is gained by coming after it.
        let mut gains: Vec<(f64, f32)> = Vec::new();
        for link in links.ids().chain(links.ids()) {
            let demand = |from: LinkId, to: LinkId| self.turn_demand[self.pairs.of(from, to)];
            gains.clear();
            gains.extend(
                links.incoming(links[link].from).map(|before| (places[before], demand(before, link))),
            );
            gains.extend(links.outgoing(links[link].to).map(|after| (places[after], -demand(link, after))));
            let is_kept = |from, to| self.escape.is_some_and(|tree| tree.turns(links, from, to));
            let earlier = links.incoming(links[link].from).filter(|&before| is_kept(before, link));
            let later = links.outgoing(links[link].to).filter(|&after| is_kept(link, after));
            let first = earlier.map(|before| places[before]).fold(-1.0, f64::max);
            let last = later.map(|after| places[after]).fold(links.len() as f64, f64::min);
            gains.retain(|&(place, gain)| gain != 0.0 && first < place && place < last);
            gains.extend([(first, 0.0), (last, 0.0)]);
            gains.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
            let (mut total, mut best_total, mut best_gap) = (0.0, f32::MIN, 0.0..1.0);
            for (&(low, gain), &(high, _)) in gains.iter().tuple_windows() {
                total += gain;
                if total > best_total {
                    (best_total, best_gap) = (total, low..high);
                }
            }
            places[link] =
                best_gap.start + (best_gap.end - best_gap.start) * self.random.random_range(0.1..0.9);
        }
        self.order = LinkOrder::by_key(links, self.order.may_fall, |link| (places[link] + 1.0).to_bits());
    }
}
