//! A queuing scheme fitted to the actual routes.
//!
//! Hosts that are near each other form a class, and each pair of classes gets one queue. When a
//! destination is congested, every flow that shares a (link, VL) with it suffers head-of-line
//! blocking. A local search therefore lowers
//! the sum, over a sample of links and their VLs, of destinations × flows.
//!
//! Some destinations are congested whenever the fabric is busy, such as slow hosts among fast ones.
//! A source's queue moves at the pace of the tightest of them, so the search also gathers them.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::Assignment;
use super::oversubscription::{self, Oversubscription};
use crate::engine::Problem;
use crate::fabric::{EndpointId, LinkId, SwitchId};
use crate::routing::Routing;

/// Few enough for a short qos-policy.conf, and for the search to cost little beside routing.
const MOST_CLASSES: usize = 32;
/// Roughly the number of route hops that the search weighs.
const SAMPLE: usize = 30_000;
const SWEEPS: usize = 6;
/// The share of its throughput that a flow loses when it meets a hot spot in its queue.
const VICTIMS_LOSS: f64 = 0.5;

struct Class {
    hosts: Vec<EndpointId>,
    /// Its place among the classes of its tier.
    key: usize,
    /// Whether it is of the tier that is permanently congested.
    is_congested: bool,
    /// The means of its hosts' oversubscription, each to the power of 8.
    inbound: f64,
    outbound: f64,
}

/// The traffic of one pair of classes on one link.
struct PairOnLink {
    /// The link's number in the sample.
    link: usize,
    /// Indexes `Blocking::arrivals`.
    arrival: usize,
    flows: i64,
}

/// The destinations of one class on one link.
#[derive(Default)]
struct ClassOnLink {
    destinations: i64,
    /// By queue: the classes of source that use it for them.
    sources: [u8; 16],
}

/// The head-of-line blocking to expect: Σ destinations × flows, over the queues of the sampled links.
#[derive(Default)]
struct Blocking {
    /// By the destination's class, then the source's.
    crossings: Vec<Vec<PairOnLink>>,
    arrivals: Vec<ClassOnLink>,
    /// By sampled link, then queue: its destinations and its flows.
    queues: Vec<[(i64, i64); 16]>,
}

pub(super) fn assign(problem: &Problem, routing: &Routing) -> Assignment {
    let (count, one_way) = (usize::from(routing.lanes.queues), problem.preset.one_way_sls);
    let members = classes(problem, routing);
    let classes = members.len().max(1);
    let mut blocking = Blocking::new(problem, routing, &members);
    let [in_one_queue, _] = [1, -1].map(|sign| blocking.add_all(&vec![0; classes * classes], sign));
    let throughput_weight =
        in_one_queue as f64 / VICTIMS_LOSS / (routing.structure.host_order.len().max(1) as f64).powi(2);
    let search = LocalSearch { members: &members, queues: count as u8, one_way, throughput_weight };
    let start = |queue: &dyn Fn(usize, usize) -> usize| {
        (0..classes * classes).map(|pair| queue(pair / classes, pair % classes) as u8).collect_vec()
    };
    // Neighbouring classes start in different queues.
    let key = |class: usize| members.get(class).map_or(0, |class| class.key);
    let keys = |to: usize, from: usize| key(to) + if one_way { 0 } else { key(from) };
    let mut starts = vec![start(&|to, from| keys(to, from) % count)];
    if count > 1 && members.iter().any(|class| class.is_congested) {
        // No single move gathers hosts that are spread evenly, so one start has them in one queue.
        let apart =
            |to: usize, from: usize| members[to].is_congested != (members[from].is_congested && !one_way);
        starts.push(start(&|to, from| if apart(to, from) { 0 } else { 1 + keys(to, from) % (count - 1) }));
    }
    let (_, queues) =
        starts.into_iter().map(|start| search.run(&mut blocking, start)).min().unwrap_or_default();
    let mut class_of = vec![0; problem.fabric.endpoints().len()];
    for (index, class) in members.iter().enumerate() {
        class.hosts.iter().for_each(|host| class_of[host.index()] = index as u16);
    }
    Assignment { class_of, classes, queues }
}

/// Moves one pair of classes at a time to its best queue.
struct LocalSearch<'a> {
    members: &'a [Class],
    queues: u8,
    one_way: bool,
    /// How much blocking it is worth to keep one pair of hosts at full rate.
    throughput_weight: f64,
}

impl LocalSearch<'_> {
    /// Returns the cost at which it ends, and the queue of each pair.
    fn run(&self, blocking: &mut Blocking, mut queues: Vec<u8>) -> (i64, Vec<u8>) {
        let classes = self.members.len().max(1);
        let gain =
            |queues: &[u8], from| (throughput(self.members, queues, from) * self.throughput_weight) as i64;
        let tied = |(to, from): (usize, usize)| match self.one_way || to == from {
            true => Some(vec![to * classes + from]),
            false => (to < from).then(|| vec![to * classes + from, from * classes + to]),
        };
        let choices = (0..classes).cartesian_product(0..classes).filter_map(tied).collect_vec();
        blocking.add_all(&queues, 1);
        for _ in 0..SWEEPS {
            let before = queues.clone();
            for pairs in &choices {
                let old = queues[pairs[0]];
                let mut add = |queue: u8, sign: i64| {
                    pairs.iter().map(|&pair| blocking.add(pair, queue, sign)).sum::<i64>()
                };
                add(old, -1);
                let trial = |&queue: &u8| {
                    pairs.iter().for_each(|&pair| queues[pair] = queue);
                    let sent: i64 = pairs.iter().map(|pair| gain(&queues, pair % classes)).sum();
                    (add(queue, 1) - sent, add(queue, -1), queue != old)
                };
                let best = (0..self.queues).min_by_key(trial).unwrap_or(old);
                add(best, 1);
                pairs.iter().for_each(|&pair| queues[pair] = best);
            }
            if queues == before {
                break;
            }
        }
        let victims = -blocking.add_all(&queues, -1);
        (victims - (0..classes).map(|from| gain(&queues, from)).sum::<i64>(), queues)
    }
}

/// The pairs from one class, each weighed by 1 / the oversubscription of its queue. The mean of eighth powers is
/// close to the highest oversubscription, and still tells few tight destinations from many.
fn throughput(classes: &[Class], queues: &[u8], from: usize) -> f64 {
    let Some(source) = classes.get(from) else { return 0.0 };
    let mut sums = [(0.0, 0.0); 16];
    for (to, row) in classes.iter().zip(queues.chunks(classes.len())) {
        let (hosts, ratio) = &mut sums[usize::from(row[from])];
        *hosts += to.hosts.len() as f64;
        *ratio += to.hosts.len() as f64 * to.inbound.max(source.outbound);
    }
    let used = sums.iter().filter(|(hosts, _)| *hosts > 0.0);
    let paced = used.map(|(hosts, ratio): &(f64, f64)| hosts / (ratio / hosts).sqrt().sqrt().sqrt());
    paced.sum::<f64>() * source.hosts.len() as f64
}

/// Hosts that are permanently congested are a tier of their own, if they can fill half a queue. In each
/// tier: the engine's groups if there are enough of them, else single switches; merged down to the limit.
fn classes(problem: &Problem, routing: &Routing) -> Vec<Class> {
    type Host = (EndpointId, Oversubscription);
    let (queues, ratios) = (usize::from(routing.lanes.queues), oversubscription::of_hosts(problem, routing));
    let threshold = oversubscription::threshold(&ratios, ratios.len().div_ceil(2 * queues));
    let hosts = routing.structure.host_order.iter().copied().zip(ratios);
    let tiers: (Vec<Host>, Vec<Host>) =
        hosts.partition(|host| threshold.is_none_or(|from| host.1.inbound < from));
    let most = if threshold.is_some() { MOST_CLASSES / 2 } else { MOST_CLASSES };
    let switch = |host: &Host| problem.fabric[host.0].position.switch;
    let group = |host: &Host| routing.structure.groups.get(switch(host).index());
    let mut classes = Vec::new();
    for (hosts, is_congested) in [(tiers.0, false), (tiers.1, true)] {
        let mut units = hosts.chunk_by(|a, b| group(a) == group(b)).collect_vec();
        if units.len() < queues {
            units = hosts.chunk_by(|a, b| switch(a) == switch(b)).collect_vec();
        }
        for (key, units) in units.chunks(units.len().div_ceil(most).max(1)).enumerate() {
            let (hosts, ratios): (Vec<EndpointId>, Vec<Oversubscription>) =
                units.concat().into_iter().unzip();
            let mean = |of: fn(&Oversubscription) -> f64| {
                ratios.iter().map(|p| of(p).powi(8)).sum::<f64>() / hosts.len() as f64
            };
            classes.push(Class {
                key,
                is_congested,
                inbound: mean(|p| p.inbound),
                outbound: mean(|p| p.outbound),
                hosts,
            });
        }
    }
    classes
}

impl Blocking {
    /// One switch of each class stands for its sources.
    fn new(problem: &Problem, routing: &Routing, classes: &[Class]) -> Blocking {
        let members = classes.iter().map(|class| &class.hosts).collect_vec();
        let Problem { fabric, links, .. } = *problem;
        let stride = (routing.structure.host_order.len() * members.len() * 3).div_ceil(SAMPLE).max(1) as u64;
        let is_sampled = |link: LinkId| {
            (u64::from(link.0).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32).is_multiple_of(stride)
        };
        let sampled = links.ids().filter(|&link| is_sampled(link)).collect_vec();
        let mut numbers = links.per_link(None);
        sampled.iter().enumerate().for_each(|(number, &link)| numbers[link] = Some(number));
        let senders: Vec<SwitchId> =
            members.iter().map(|hosts| fabric[hosts[hosts.len() / 2]].position.switch).collect();
        let mut blocking =
            Blocking { queues: vec![Default::default(); sampled.len()], ..Blocking::default() };
        for hosts in &members {
            let mut arrival_on: FxHashMap<usize, (usize, EndpointId)> = FxHashMap::default();
            let mut crossed = vec![Vec::new(); members.len()];
            for (&host, (class, &sender)) in hosts.iter().cartesian_product(senders.iter().enumerate()) {
                for link in routing.path(links, sender, fabric[host].lid).filter_map(|link| numbers[link]) {
                    let (arrival, last) = arrival_on.entry(link).or_insert_with(|| {
                        blocking.arrivals.push(ClassOnLink { destinations: 1, ..ClassOnLink::default() });
                        (blocking.arrivals.len() - 1, host)
                    });
                    blocking.arrivals[*arrival].destinations +=
                        i64::from(std::mem::replace(last, host) != host);
                    crossed[class].push((link, *arrival));
                }
            }
            for (crossed, sources) in crossed.into_iter().zip(&members) {
                let counted = crossed.into_iter().sorted_unstable().dedup_with_count();
                let crossing = |(count, (link, arrival))| PairOnLink {
                    link,
                    arrival,
                    flows: (count * sources.len()) as i64,
                };
                blocking.crossings.push(counted.map(crossing).collect());
            }
        }
        blocking.crossings.resize_with(blocking.crossings.len().max(1), Vec::new);
        blocking
    }

    fn add_all(&mut self, queues: &[u8], sign: i64) -> i64 {
        queues.iter().enumerate().map(|(pair, &queue)| self.add(pair, queue, sign)).sum()
    }

    /// Puts a pair's traffic into a queue, or takes it out if `sign` is -1. Returns the change in the sum.
    fn add(&mut self, pair: usize, queue: u8, sign: i64) -> i64 {
        let mut change = 0;
        for crossing in &self.crossings[pair] {
            let (destinations, flows) = &mut self.queues[crossing.link][usize::from(queue)];
            let arrival = &mut self.arrivals[crossing.arrival];
            let sources = &mut arrival.sources[usize::from(queue)];
            let was_there = *sources > 0;
            *sources = sources.wrapping_add_signed(sign as i8);
            change -= *destinations * *flows;
            *destinations += (i64::from(*sources > 0) - i64::from(was_there)) * arrival.destinations;
            *flows += sign * crossing.flows;
            change += *destinations * *flows;
        }
        change
    }
}
