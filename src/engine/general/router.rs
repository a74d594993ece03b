//! The cheapest routes to one switch that keep to an order of the links.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use itertools::Itertools;

use crate::engine::Task;
use crate::engine::forest::{Forest, NO_LINK};
use crate::fabric::{EndpointId, Links, Port, SwitchId};

#[derive(Clone)]
pub(super) struct Order {
    /// By link.
    pub place: Vec<u32>,
    /// The links, last first.
    backwards: Vec<u32>,
    /// Whether a route may fall once it has stopped rising.
    pub may_fall: bool,
}

impl Order {
    pub fn by_key<K: Ord>(links: usize, may_fall: bool, key: impl Fn(usize) -> K) -> Order {
        let mut backwards = (0..links as u32).sorted_by_cached_key(|&link| key(link as usize)).collect_vec();
        let mut place = vec![0; links];
        backwards.iter().zip(0..).for_each(|(&link, nth)| place[link as usize] = nth);
        backwards.reverse();
        Order { place, backwards, may_fall }
    }

    /// Whether a route keeps to the order.
    pub fn allows(&self, path: impl Iterator<Item = usize>) -> bool {
        let rises = path.map(|link| self.place[link]).tuple_windows().map(|(from, to)| from < to);
        rises.skip_while(|&rises| rises).all(|rises| self.may_fall && !rises)
    }

    /// By switch, the latest link by which a rising route reaches `target`. Leaving late suits
    /// every switch upstream, so these routes reach whatever any rising routes can.
    fn latest_exits(&self, links: &Links, target: SwitchId) -> Vec<u32> {
        let mut exits = vec![NO_LINK; links.switch_count()];
        for &index in &self.backwards {
            let link = &links[index as usize];
            if (link.to == target || exits[link.to.index()] != NO_LINK)
                && link.from != target
                && exits[link.from.index()] == NO_LINK
            {
                exits[link.from.index()] = index;
            }
        }
        exits
    }

    /// Whether rising routes join every switch to every other.
    pub fn is_complete(&self, links: &Links) -> bool {
        let switches = links.switch_count();
        // Sixty-four targets at a time, one bit each.
        (0..switches).step_by(64).all(|first| {
            let targets = first..switches.min(first + 64);
            let mut reaches = vec![0u64; switches];
            targets.clone().for_each(|target| reaches[target] = 1 << (target - first));
            for link in self.backwards.iter().map(|&link| &links[link as usize]) {
                reaches[link.from.index()] |= reaches[link.to.index()];
            }
            reaches.iter().all(|reached| reached.count_ones() as usize == targets.len())
        })
    }
}

/// The price of a link that another LID of the same port takes.
const SHUNNED: f32 = 0.6;

#[derive(Clone)]
pub(super) struct Router<'a> {
    task: &'a Task<'a>,
    loads: Vec<i64>,
    /// The load of a link if all were even and all paths shortest.
    even_load: f32,
    /// By link.
    prices: Vec<f32>,
    shunned: Vec<f32>,
    pub forest: Forest,
    /// By switch, for the present target.
    pub flow: Vec<i64>,
    cost: Vec<f32>,
    offer: Vec<u32>,
    pinned: Vec<u32>,
    /// By switch: whether its route only falls.
    pub falls: Vec<bool>,
    heap: BinaryHeap<Reverse<(u32, u32)>>,
}

impl<'a> Router<'a> {
    pub fn new(task: &'a Task) -> Router<'a> {
        let (links, switches) = (task.links, task.links.switch_count());
        let hosts = task.fabric.hosts().collect_vec();
        let sample = hosts.iter().step_by(hosts.len().div_ceil(16).max(1)).collect_vec();
        let hops = |&&host: &&EndpointId| {
            let distances = links.distances([task.fabric[host].position.switch]);
            task.demand
                .towards(host)
                .iter()
                .zip(distances)
                .map(|(&sent, hops)| sent as f32 * hops as f32)
                .sum::<f32>()
        };
        let total = sample.iter().map(hops).sum::<f32>() * hosts.len() as f32 / sample.len().max(1) as f32;
        let capacity: f32 = task.demand.slowness.iter().map(|slowness| slowness.recip()).sum();
        let mut router = Router {
            task,
            loads: vec![0; links.len()],
            even_load: total.max(1.0) / capacity.max(1.0),
            prices: vec![0.0; links.len()],
            shunned: vec![0.0; links.len()],
            forest: Forest::default(),
            flow: Vec::new(),
            cost: vec![0.0; switches],
            offer: vec![NO_LINK; switches],
            pinned: vec![NO_LINK; switches],
            falls: vec![false; switches],
            heap: BinaryHeap::new(),
        };
        (0..links.len()).for_each(|link| router.reprice(link));
        router
    }

    /// About 1 at an even load. The flows that a link adds grow with its load, and the high
    /// power keeps the worst links down.
    fn reprice(&mut self, link: usize) {
        let slowness = self.task.demand.slowness[link];
        let used = self.loads[link] as f32 * slowness / self.even_load;
        self.prices[link] = 0.5 * slowness.sqrt() + 0.4 * used + 0.1 * used.powi(5);
    }

    /// By link, its load over the even load.
    fn uses(&self) -> impl Iterator<Item = f64> {
        let busy =
            self.loads.iter().zip(&self.task.demand.slowness).map(|(&load, slowness)| load as f32 * slowness);
        busy.map(|busy| f64::from(busy / self.even_load))
    }

    /// The lower, the better the balance and the shorter the routes.
    pub fn strain(&self) -> f64 {
        self.uses().map(|used| used.powi(3)).sum()
    }

    pub fn worst(&self) -> f64 {
        self.uses().fold(0.0, f64::max)
    }

    /// Takes the load of a column's routes off the links.
    pub fn lift(&mut self, column: &[u8], target: SwitchId, sent: &[i64]) {
        self.forest.read(self.task.links, column, target);
        self.push(sent, -1);
    }

    /// Puts the load of the routes just found on the links, and writes them.
    pub fn lay(&mut self, column: &mut [u8], sent: &[i64]) {
        self.push(sent, 1);
        self.write(column);
    }

    pub fn write(&self, column: &mut [u8]) {
        self.forest.write(self.task.links, column);
    }

    fn push(&mut self, sent: &[i64], sign: i64) {
        sent.clone_into(&mut self.flow);
        self.forest.push(self.task.links, &mut self.flow, &mut self.loads, sign);
        (0..self.forest.order.len())
            .for_each(|nth| self.reprice(self.forest.link[self.forest.order[nth] as usize] as usize));
    }

    pub fn shun(&mut self, links: &Links, column: &[u8]) {
        let taken = column
            .iter()
            .enumerate()
            .filter_map(|(switch, &port)| links.at(SwitchId::new(switch), Port(port)));
        taken.for_each(|link| self.shunned[link] += SHUNNED * self.prices[link]);
    }

    pub fn shun_nothing(&mut self) {
        self.shunned.fill(0.0);
    }

    /// Routes that keep to the order, from every switch that has one.
    ///
    /// A switch that takes its cheapest exit can leave a neighbour with none. That neighbour's
    /// latest route is then pinned, and all others choose again.
    pub fn route_safely(&mut self, order: &Order, target: SwitchId) {
        let links = self.task.links;
        let mut latest = None;
        self.route(order, target, f32::INFINITY);
        while !self.forest.is_whole() {
            let latest = latest.get_or_insert_with(|| order.latest_exits(links, target));
            let borders = |&switch: &usize| {
                links.leaving(SwitchId::new(switch)).iter().any(|link| self.forest.arrives(link.to.index()))
            };
            let mut progress = false;
            for mut at in (0..latest.len()).filter(|&switch| !self.forest.arrives(switch)).filter(borders) {
                while self.pinned[at] != latest[at] {
                    self.pinned[at] = latest[at];
                    at = links[latest[at] as usize].to.index();
                    progress = true;
                }
            }
            if !progress {
                break;
            }
            self.route(order, target, f32::INFINITY);
        }
        if latest.is_some() {
            self.pinned.fill(NO_LINK);
        }
    }

    /// Dijkstra's search from the target. `fine` is the price of a turn that breaks the order.
    pub fn route(&mut self, order: &Order, target: SwitchId, fine: f32) {
        let links = self.task.links;
        self.forest.clear(links.switch_count(), target);
        self.cost.fill(f32::INFINITY);
        self.cost[target.index()] = 0.0;
        self.heap.push(Reverse((0, target.0)));
        while let Some(Reverse((cost, switch))) = self.heap.pop() {
            let (at, cost) = (switch as usize, f32::from_bits(cost));
            if cost > self.cost[at] {
                continue;
            }
            let mut limit = u32::MAX;
            self.falls[at] = order.may_fall;
            if switch != target.0 {
                let exit = self.offer[at];
                self.forest.link[at] = exit;
                self.forest.order.push(switch);
                let next = links[exit as usize].to.index();
                let onward = order.place.get(self.forest.link[next] as usize);
                self.falls[at] =
                    self.falls[next] && onward.is_none_or(|&onward| onward < order.place[exit as usize]);
                limit = if self.falls[at] { u32::MAX } else { order.place[exit as usize] };
            }
            for back in links.leaving(SwitchId(switch)) {
                let (from, link) = (back.to.index(), back.reverse);
                let mut total = cost + self.prices[link as usize] + self.shunned[link as usize];
                if total < self.cost[from] && order.place[link as usize] > limit {
                    total += fine;
                }
                if total < self.cost[from] && [NO_LINK, link].contains(&self.pinned[from]) {
                    self.cost[from] = total;
                    self.offer[from] = link;
                    self.heap.push(Reverse((total.to_bits(), from as u32)));
                }
            }
        }
    }
}
