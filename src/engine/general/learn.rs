//! Fits an order of the links to the traffic.
//!
//! Routes may break the order at a fine. Each link then moves to the place where the least
//! traffic breaks it, and the fines rise, until the order and the routes agree.

use itertools::Itertools;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;

use super::guess;
use super::router::{Order, Router};
use crate::engine::Task;
use crate::engine::forest::NO_LINK;
use crate::engine::turns::TurnIndex;
use crate::fabric::{Links, Port, SwitchId};
use crate::topology::Shape;

/// The link visits that one guess may take.
const EFFORT: usize = 120_000_000;
/// With fewer rounds than this, nothing is learnt.
const ROUNDS: std::ops::RangeInclusive<usize> = 8..=60;

/// The fine for a turn against the order, in hops, in the first round and the last.
const FIRST_FINE: f32 = 0.5;
const LAST_FINE: f32 = 20.0;
/// From this fine on, a route breaks the order for want of a way round, and each time that it
/// does, its turn counts for more.
const STERN_FINE: f32 = 2.0;
const GRUDGE: f32 = 0.3;
/// The share of its wishes that one round passes to the next.
const MEMORY: f32 = 0.8;

/// How much more an order's strain counts for each share of traffic that cannot keep to it.
const STRANDED: f64 = 20.0;

/// Orders to try, the most promising first. The last joins all switches; others may not.
pub(super) fn orders(task: &Task, shape: &Shape, may_fall: bool) -> Vec<Order> {
    let links = task.links;
    let safe = guess::up_down(links, may_fall);
    let rounds = (EFFORT / (links.switch_count() * links.len()).max(1)).min(*ROUNDS.end());
    let shaped = guess::by_shape(links, shape, may_fall);
    // On a whole KNS the learner finds pure dimension order, whose host routes are ideal. But that
    // leaves the crossbars without routes, and their detours then displace those of the hosts.
    let is_whole_kns = matches!(shape, Shape::Kns(kns) if kns.flaws.is_empty());
    if rounds < *ROUNDS.start() || (is_whole_kns && shaped.is_some() && !may_fall) {
        return shaped.into_iter().chain([safe]).collect();
    }
    let scattered = |seed: u64| {
        let mut random = Pcg64Mcg::seed_from_u64(seed);
        let keys = (0..links.len()).map(|_| random.random::<u32>()).collect_vec();
        (Order::by_key(links.len(), may_fall, |link| keys[link]), rounds)
    };
    // On one VL, luck decides how the worst link fares, so more starts pay.
    let starts = if may_fall || rounds < *ROUNDS.end() { 1 } else { 3 };
    let mut guesses = std::iter::once((safe.clone(), 0)).chain((0..starts).map(scattered)).collect_vec();
    guesses.extend(shaped.clone().map(|order| (order, 0)));
    guesses.push((shaped.unwrap_or(safe), rounds));
    let tried: Vec<_> =
        guesses.into_par_iter().map(|(order, rounds)| Learner::new(task, order).learn(rounds)).collect();
    let ranked = tried.into_iter().enumerate().sorted_by(|(_, a), (_, b)| a.1.total_cmp(&b.1));
    ranked.take_while_inclusive(|&(guess, _)| guess > 0).map(|(_, (order, _))| order).collect()
}

struct Learner<'a> {
    task: &'a Task<'a>,
    order: Order,
    router: Router<'a>,
    /// By target switch: its routes, and what each switch sends it.
    columns: Vec<Vec<u8>>,
    sent: Vec<Vec<i64>>,
    turns: TurnIndex,
    /// By turn: the traffic that wants it to rise, less that which wants it to fall.
    wishes: Vec<f32>,
    /// By turn: how stubbornly routes have broken the order there.
    grudges: Vec<f32>,
    random: Pcg64Mcg,
}

impl<'a> Learner<'a> {
    fn new(task: &'a Task, order: Order) -> Learner<'a> {
        let (links, switches) = (task.links, task.links.switch_count());
        let turns = TurnIndex::new(links);
        let sent = |target: SwitchId| {
            let towards = task.fabric.hosts_of(target).map(|host| task.demand.towards(host));
            towards.fold(vec![0; switches], |sum, sent| sum.iter().zip(sent).map(|(a, b)| a + b).collect())
        };
        Learner {
            task,
            order,
            router: Router::new(task),
            columns: vec![vec![Port::NO_ROUTE.0; switches]; switches],
            sent: task.fabric.switch_ids().map(sent).collect(),
            wishes: vec![0.0; turns.count],
            grudges: vec![0.0; turns.count],
            turns,
            random: Pcg64Mcg::seed_from_u64(1),
        }
    }

    /// The order and its strain.
    fn learn(mut self, rounds: usize) -> (Order, f64) {
        let Task { fabric, links, progress, .. } = self.task;
        // It goes into overtime while some switches cannot reach each other.
        for round in 0..rounds + rounds / 2 {
            if round >= rounds && self.order.is_complete(links) {
                break;
            }
            progress("ordering the links", round.min(rounds), rounds);
            let fine = FIRST_FINE * (LAST_FINE / FIRST_FINE).powf(round as f32 / rounds as f32);
            self.wishes.iter_mut().for_each(|wish| *wish *= MEMORY);
            fabric.switch_ids().for_each(|target| self.route(target, fine));
            self.sift();
        }
        let mut stranded = 0;
        for (_, target) in (0..2).cartesian_product(fabric.switch_ids()) {
            let (column, sent) = (&mut self.columns[target.index()], &self.sent[target.index()]);
            self.router.lift(column, target, sent);
            self.router.route_safely(&self.order, target);
            self.router.lay(column, sent);
            stranded += sent
                .iter()
                .enumerate()
                .filter(|&(s, _)| !self.router.forest.arrives(s))
                .map(|(_, sent)| sent)
                .sum::<i64>();
        }
        let share = stranded as f64 / (2 * self.sent.iter().flatten().sum::<i64>()).max(1) as f64;
        let strain = self.router.strain() * self.router.worst().powf(0.25) * (1.0 + STRANDED * share);
        (self.order, strain)
    }

    fn route(&mut self, target: SwitchId, fine: f32) {
        let links = self.task.links;
        let (column, sent) = (&mut self.columns[target.index()], &self.sent[target.index()]);
        let turn = |from: u32, to: u32| self.turns.of(from, to);
        self.router.lift(column, target, sent);
        self.router.route(&self.order, target, fine);
        self.router.lay(column, sent);
        let forest = &self.router.forest;
        for &switch in &forest.order {
            let link = forest.link[switch as usize];
            let next = forest.link[links[link as usize].to.index()];
            if next != NO_LINK {
                let turn = turn(link, next);
                let breaks = self.order.place[link as usize] > self.order.place[next as usize];
                if breaks && self.router.falls[links[link as usize].to.index()] {
                    continue;
                }
                if breaks && fine > STERN_FINE {
                    self.grudges[turn] += GRUDGE;
                }
                self.wishes[turn] +=
                    (self.router.flow[switch as usize] + 1) as f32 * (1.0 + self.grudges[turn]);
            }
        }
    }

    /// Moves each link to where it grants the most wishes.
    fn sift(&mut self) {
        let links: &Links = self.task.links;
        let mut places = self.order.place.iter().map(|&place| f64::from(place)).collect_vec();
        let mut marks: Vec<(f64, f32)> = Vec::new();
        for link in (0..2).flat_map(|_| 0..links.len()) {
            let wish = |from: usize, to: usize| self.wishes[self.turns.of(from as u32, to as u32)];
            let before = links.leaving(links[link].from).iter().map(|back| back.reverse as usize);
            marks.clear();
            marks.extend(before.map(|from| (places[from], wish(from, link))));
            marks.extend(links.range(links[link].to).map(|to| (places[to], -wish(link, to))));
            marks.retain(|mark| mark.1 != 0.0);
            marks.extend([(-1.0, 0.0), (links.len() as f64, 0.0)]);
            marks.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
            let (mut gain, mut best) = (0.0, (f32::MIN, 0.0..1.0));
            for (low, high) in marks.iter().tuple_windows() {
                gain += low.1;
                if gain > best.0 {
                    best = (gain, low.0..high.0);
                }
            }
            places[link] = best.1.start + (best.1.end - best.1.start) * self.random.random_range(0.1..0.9);
        }
        self.order = Order::by_key(links.len(), self.order.may_fall, |link| (places[link] + 1.0).to_bits());
    }
}
