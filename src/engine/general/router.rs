//! The cheapest routes to one switch that keep to an order of the links.

use itertools::Itertools;

use super::order::LinkOrder;
use crate::engine::Problem;
use crate::engine::link_loads::LinkLoads;
use crate::engine::paths::Exit;
use crate::engine::route_tree::RouteTree;
use crate::engine::tuning::general::{LEAST_PRICE, SHARED_LINK_SURCHARGE, link_cost, link_price, peak_price};
use crate::fabric::{EndpointId, LinkId, PerLink, PerSwitch, Port, SwitchId};

/// The destinations from which the mean path length is estimated.
const SAMPLED_HOSTS: usize = 16;

#[derive(Clone)]
pub(super) struct Router<'a> {
    problem: &'a Problem<'a>,
    loads: LinkLoads<'a>,
    /// The busy time of every link if all were equal and all paths shortest.
    even_load: f32,
    prices: PerLink<f32>,
    /// The utilisation around which prices rise steeply, once `price_the_peak` has been called.
    peak: Option<f32>,
    /// From then on: how much the sum of all links' `link_cost` has grown.
    pub total_cost: f64,
    /// What is added to the price of the links that the other LIDs of a port take.
    surcharges: PerLink<f32>,

    // The rest is for the target in hand.
    pub tree: RouteTree,
    /// The traffic that leaves each switch.
    pub flow: PerSwitch<i64>,
    /// Whether a switch's route only falls, so that any link may come before it.
    pub only_falls: PerSwitch<bool>,
    cost: PerSwitch<f32>,
    best_exit: PerSwitch<Exit>,
    /// The only exit that a switch may take, if it has no choice.
    pinned: PerSwitch<Option<LinkId>>,
    /// The switches that wait to be settled, by their cost in steps of the least price.
    buckets: Vec<Vec<SwitchId>>,
}

impl<'a> Router<'a> {
    pub fn new(problem: &'a Problem) -> Router<'a> {
        let (links, even_load) = (problem.links, even_load(problem));
        Router {
            problem,
            loads: LinkLoads::idle(problem),
            even_load,
            prices: problem.inverse_rate.iter().map(|&inverse_rate| link_price(0.0, inverse_rate)).collect(),
            peak: None,
            total_cost: 0.0,
            surcharges: links.per_link(0.0),
            tree: RouteTree::new(links),
            flow: links.per_switch(0),
            only_falls: links.per_switch(false),
            cost: links.per_switch(0.0),
            best_exit: links.per_switch(Exit::default()),
            pinned: links.per_switch(None),
            buckets: Vec::new(),
        }
    }

    /// Each link's busy time over the even load.
    fn utilisations(&self) -> impl Iterator<Item = f64> {
        self.loads.busy_times().map(|time| f64::from(time / self.even_load))
    }

    /// The sum of the links' cubed utilisations. Better balance and shorter routes both lower it.
    pub fn congestion(&self) -> f64 {
        self.utilisations().map(|utilisation| utilisation.powi(3)).sum()
    }

    pub fn peak_utilisation(&self) -> f64 {
        self.utilisations().fold(0.0, f64::max)
    }

    /// Takes the load of a column's routes off the links.
    pub fn rip_up(&mut self, column: &[u8], target: SwitchId, sent: &PerSwitch<i64>) {
        self.tree.read(self.problem.links, column, target);
        self.add_load(sent, -1);
    }

    /// Puts the load of the routes just found on the links, and writes them.
    pub fn commit(&mut self, column: &mut [u8], sent: &PerSwitch<i64>) {
        self.add_load(sent, 1);
        self.write(column);
    }

    pub fn write(&self, column: &mut [u8]) {
        self.tree.write(self.problem.links, column);
    }

    /// Puts the load of a column's routes back on the links.
    pub fn restore(&mut self, column: &[u8], target: SwitchId, sent: &PerSwitch<i64>) {
        self.tree.read(self.problem.links, column, target);
        self.add_load(sent, 1);
    }

    fn add_load(&mut self, sent: &PerSwitch<i64>, times: i64) {
        self.flow.copy_from_slice(sent);
        self.tree.send(&mut self.flow, |link, amount| {
            let before = self.loads.busy_time(link) / self.even_load;
            self.loads.add(link, times * amount);
            let utilisation = self.loads.busy_time(link) / self.even_load;
            self.prices[link] = link_price(utilisation, self.loads.inverse_rate(link));
            if let Some(peak) = self.peak {
                self.prices[link] += peak_price(utilisation / peak);
                self.total_cost += link_cost(utilisation, peak) - link_cost(before, peak);
            }
        });
    }

    /// Makes the links near the present peak expensive, and returns that peak's busy time.
    pub fn price_the_peak(&mut self) -> f32 {
        let peak = (self.peak_utilisation() as f32).max(f32::MIN_POSITIVE);
        for link in self.problem.links.ids() {
            let utilisation = self.loads.busy_time(link) / self.even_load;
            self.prices[link] =
                link_price(utilisation, self.loads.inverse_rate(link)) + peak_price(utilisation / peak);
        }
        (self.peak, self.total_cost) = (Some(peak), 0.0);
        peak * self.even_load
    }

    /// Whether traffic on a column's routes crosses a link whose busy time is above `limit`.
    pub fn crosses_above(
        &mut self,
        column: &[u8],
        target: SwitchId,
        sent: &PerSwitch<i64>,
        limit: f32,
    ) -> bool {
        self.tree.read(self.problem.links, column, target);
        self.flow.copy_from_slice(sent);
        let mut crosses = false;
        self.tree.send(&mut self.flow, |link, _| crosses |= self.loads.busy_time(link) > limit);
        crosses
    }

    /// Makes the links of a column's routes more expensive, until `clear_surcharges`.
    pub fn surcharge(&mut self, column: &[u8]) {
        let links = self.problem.links;
        let taken = links.switches().filter_map(|switch| links.at(switch, Port(column[switch.index()])));
        taken.for_each(|link| self.surcharges[link] += SHARED_LINK_SURCHARGE * self.prices[link]);
    }

    pub fn clear_surcharges(&mut self) {
        self.surcharges.fill(0.0);
    }

    /// Finds routes that keep to the order, from every switch that has one.
    ///
    /// A switch that takes its cheapest exit can leave a neighbour with none. That neighbour's
    /// latest route is then pinned, and all others choose again.
    pub fn route_within(&mut self, order: &LinkOrder, target: SwitchId) {
        self.route(order, target, f32::INFINITY);
        if self.tree.spans_all_switches() {
            return;
        }
        let latest = order.latest_exits(self.problem.links, target);
        while !self.tree.spans_all_switches() && self.pin_unrouted_neighbours(&latest) {
            self.route(order, target, f32::INFINITY);
        }
        self.pinned.fill(None);
    }

    /// Pins the `latest` route of each switch that is next to the tree but not in it.
    /// Returns whether that pinned anything new.
    fn pin_unrouted_neighbours(&mut self, latest: &PerSwitch<Option<LinkId>>) -> bool {
        let (links, mut has_pinned) = (self.problem.links, false);
        let is_beside_tree =
            |&switch: &SwitchId| links.leaving(switch).iter().any(|link| self.tree.arrives(link.to));
        for mut at in links.switches().filter(|&switch| !self.tree.arrives(switch)).filter(is_beside_tree) {
            while let Some(exit) = latest[at].filter(|_| self.pinned[at].is_none()) {
                (self.pinned[at], has_pinned) = (Some(exit), true);
                at = links[exit].to;
            }
        }
        has_pinned
    }

    /// Dijkstra's search from the target. `penalty` is the price of a turn that violates the order.
    ///
    /// No link costs less than a bucket is wide, so the switches of one bucket cannot improve each
    /// other, and need no order among themselves (Dial's method).
    pub fn route(&mut self, order: &LinkOrder, target: SwitchId, penalty: f32) {
        self.tree.reset(target);
        self.cost.fill(f32::INFINITY);
        self.cost[target] = 0.0;
        self.only_falls[target] = order.may_fall;
        self.offer_to_neighbours(order, target, u32::MAX, penalty);
        let mut next = 0;
        while let Some(bucket) = self.buckets.get_mut(next) {
            let Some(at) = bucket.pop() else {
                next += 1;
                continue;
            };
            if self.tree.arrives(at) {
                continue;
            }
            let exit = self.best_exit[at];
            self.tree.attach(at, exit);
            let place = order.place[exit.link];
            let falls_next = || self.tree.exit(exit.to).is_none_or(|next| order.place[next.link] < place);
            self.only_falls[at] = self.only_falls[exit.to] && falls_next();
            self.offer_to_neighbours(order, at, if self.only_falls[at] { u32::MAX } else { place }, penalty);
            // A settled switch takes no further offer, and this spares a test for that.
            self.cost[at] = 0.0;
        }
        self.buckets.truncate(USUAL_BUCKETS);
    }

    /// A link into `at` violates the order if its place is after `latest_entry`.
    #[inline]
    fn offer_to_neighbours(&mut self, order: &LinkOrder, at: SwitchId, latest_entry: u32, penalty: f32) {
        let cost = self.cost[at];
        for back in self.problem.links.leaving(at) {
            let (from, link) = (back.to, back.reverse);
            let violation = if order.place[link] > latest_entry { penalty } else { 0.0 };
            let total = cost + self.prices[link] + self.surcharges[link] + violation;
            if total < self.cost[from] && self.pinned[from].is_none_or(|pinned| pinned == link) {
                (self.cost[from], self.best_exit[from]) = (total, Exit { link, to: at });
                let bucket = bucket_of(total);
                if bucket >= self.buckets.len() {
                    self.buckets.resize_with(bucket + 1, Vec::new);
                }
                self.buckets[bucket].push(from);
            }
        }
    }
}

/// The buckets of even width, which keep their memory from one search to the next.
const USUAL_BUCKETS: usize = 128;

/// Beyond the usual buckets, each is 1/16 wider than the last, so that a few overloaded links
/// cannot call for millions of them. There the order is nearly right, which is enough.
#[inline]
fn bucket_of(cost: f32) -> usize {
    const LAST: f32 = USUAL_BUCKETS as f32 * LEAST_PRICE;
    if cost < LAST {
        (cost / LEAST_PRICE) as usize
    } else {
        USUAL_BUCKETS + ((cost.to_bits() - LAST.to_bits()) >> 19) as usize
    }
}

/// All traffic times its shortest path's length, over the capacity of all links.
fn even_load(problem: &Problem) -> f32 {
    let hosts = problem.fabric.hosts().collect_vec();
    let sample = hosts.iter().copied().step_by(hosts.len().div_ceil(SAMPLED_HOSTS).max(1)).collect_vec();
    let load_towards = |&host: &EndpointId| {
        let distances = problem.links.distances([problem.fabric[host].position.switch]);
        problem
            .traffic
            .towards(host)
            .iter()
            .zip(distances)
            .map(|(&sent, hops)| sent as f32 * hops as f32)
            .sum::<f32>()
    };
    let total =
        sample.iter().map(load_towards).sum::<f32>() * hosts.len() as f32 / sample.len().max(1) as f32;
    let capacity: f32 = problem.inverse_rate.iter().map(|inverse_rate| inverse_rate.recip()).sum();
    total.max(1.0) / capacity.max(1.0)
}
