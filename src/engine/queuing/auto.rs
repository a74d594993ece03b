//! A queuing scheme fitted to the actual routes.
//!
//! Hosts that are near each other form a class, and each pair of classes gets one queue. When a
//! destination is congested, every flow that shares a (link, VL) with it suffers. So the search
//! lowers the sum, over a sample of links and their VLs, of destinations × flows.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::Assignment;
use crate::engine::Task;
use crate::fabric::{EndpointId, SwitchId};
use crate::routing::Routing;

/// Few enough for a short qos-policy.conf, and for the search to cost little beside routing.
const MOST_CLASSES: usize = 32;
/// Roughly the number of route hops that the search weighs.
const SAMPLE: usize = 30_000;
const SWEEPS: usize = 6;

/// The traffic of one pair of classes on one link.
struct Crossing {
    link: usize,
    /// Indexes `Search::arrivals`.
    arrival: usize,
    flows: i64,
}

/// The destinations of one class on one link.
#[derive(Default)]
struct Arrival {
    destinations: i64,
    /// By queue: the classes of source that use it for them.
    sources: [u8; 16],
}

#[derive(Default)]
struct Search {
    /// By the destination's class, then the source's.
    crossings: Vec<Vec<Crossing>>,
    arrivals: Vec<Arrival>,
    /// By sampled link, then queue: its destinations and its flows.
    queues: Vec<[(i64, i64); 16]>,
}

pub(super) fn assign(task: &Task, routing: &Routing) -> Assignment {
    let queue_count = usize::from(routing.lanes.queues);
    let members = classes(task, routing);
    let classes = members.len().max(1);
    let mut search = Search::new(task, routing, &members);
    // Neighbouring classes start in different queues.
    let start =
        |pair: usize| if task.preset.one_way_sls { pair / classes } else { pair / classes + pair % classes };
    let mut queues = (0..classes * classes).map(|pair| (start(pair) % queue_count) as u8).collect_vec();
    for (pair, &queue) in queues.iter().enumerate() {
        search.shift(pair, queue, 1);
    }
    let tied = |(to, from): (usize, usize)| match task.preset.one_way_sls || to == from {
        true => Some(vec![to * classes + from]),
        false => (to < from).then(|| vec![to * classes + from, from * classes + to]),
    };
    let choices = (0..classes).cartesian_product(0..classes).filter_map(tied).collect_vec();
    for _ in 0..SWEEPS {
        let before = queues.clone();
        for pairs in &choices {
            let old = queues[pairs[0]];
            let mut shift =
                |queue: u8, sign: i64| pairs.iter().map(|&pair| search.shift(pair, queue, sign)).sum::<i64>();
            shift(old, -1);
            let trial = |&queue: &u8| (shift(queue, 1), shift(queue, -1), queue != old);
            let best = (0..queue_count as u8).min_by_key(trial).unwrap_or(old);
            shift(best, 1);
            pairs.iter().for_each(|&pair| queues[pair] = best);
        }
        if queues == before {
            break;
        }
    }
    let mut class_of = vec![0; task.fabric.endpoints().len()];
    for (class, hosts) in members.iter().enumerate() {
        hosts.iter().for_each(|host| class_of[host.index()] = class as u16);
    }
    Assignment { class_of, classes, queues }
}

/// The engine's groups if there are enough of them, else single switches; merged down to the limit.
fn classes(task: &Task, routing: &Routing) -> Vec<Vec<EndpointId>> {
    let switch = |host: &EndpointId| task.fabric[*host].position.switch;
    let hosts = &routing.host_order;
    let group = |host: &EndpointId| routing.groups.get(switch(host).index());
    let mut units = hosts.chunk_by(|a, b| group(a) == group(b)).collect_vec();
    if units.len() < usize::from(routing.lanes.queues) {
        units = hosts.chunk_by(|a, b| switch(a) == switch(b)).collect_vec();
    }
    units.chunks(units.len().div_ceil(MOST_CLASSES).max(1)).map(|units| units.concat()).collect()
}

impl Search {
    /// One switch of each class stands for its sources.
    fn new(task: &Task, routing: &Routing, members: &[Vec<EndpointId>]) -> Search {
        let Task { fabric, links, .. } = *task;
        let stride = (routing.host_order.len() * members.len() * 3).div_ceil(SAMPLE).max(1) as u64;
        let is_sampled =
            |link: usize| ((link as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32).is_multiple_of(stride);
        let sampled = (0..links.len()).filter(|&link| is_sampled(link)).collect_vec();
        let mut numbers = vec![None; links.len()];
        sampled.iter().enumerate().for_each(|(number, &link)| numbers[link] = Some(number));
        let senders: Vec<SwitchId> =
            members.iter().map(|hosts| fabric[hosts[hosts.len() / 2]].position.switch).collect();
        let mut search = Search { queues: vec![Default::default(); sampled.len()], ..Search::default() };
        for hosts in members {
            let mut arrival_on: FxHashMap<usize, (usize, EndpointId)> = FxHashMap::default();
            let mut crossed = vec![Vec::new(); members.len()];
            for (&host, (class, &sender)) in hosts.iter().cartesian_product(senders.iter().enumerate()) {
                for link in routing.path(links, sender, fabric[host].lid).filter_map(|link| numbers[link]) {
                    let (arrival, last) = arrival_on.entry(link).or_insert_with(|| {
                        search.arrivals.push(Arrival { destinations: 1, ..Arrival::default() });
                        (search.arrivals.len() - 1, host)
                    });
                    search.arrivals[*arrival].destinations +=
                        i64::from(std::mem::replace(last, host) != host);
                    crossed[class].push((link, *arrival));
                }
            }
            for (crossed, sources) in crossed.into_iter().zip(members) {
                let counted = crossed.into_iter().sorted_unstable().dedup_with_count();
                let crossing = |(count, (link, arrival))| Crossing {
                    link,
                    arrival,
                    flows: (count * sources.len()) as i64,
                };
                search.crossings.push(counted.map(crossing).collect());
            }
        }
        search.crossings.resize_with(search.crossings.len().max(1), Vec::new);
        search
    }

    /// Puts a pair's traffic into a queue, or takes it out, and gives the change in the sum.
    fn shift(&mut self, pair: usize, queue: u8, sign: i64) -> i64 {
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
