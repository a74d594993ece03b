//! Watches the links: how each is used, and which are the roots of congestion.

use std::cmp::Reverse;

use itertools::Itertools;

use super::trees::CongestionTrees;
use crate::sim::network::Net;
use crate::sim::results::LinkUse;
use crate::sim::table::{Id, LinkId};
use crate::sim::{Picos, Results};

/// How a link has spent its time.
#[derive(Clone, Copy, Default)]
pub(super) struct Usage {
    pub busy: Picos,
    pub stalled: Picos,
    paused: Picos,
}

/// All links at one moment, or between two.
#[derive(Clone, Default)]
pub(super) struct Reading {
    pub time: Picos,
    pub links: Vec<Usage>,
}

impl Reading {
    fn new(net: &Net) -> Reading {
        let usage = |link| Usage {
            busy: net.busy_time(link),
            stalled: net.stall_time(link),
            paused: Picos(
                net.channels_of(link).map(|channel| net.flow_control.paused(channel, net.now).0).sum(),
            ),
        };
        Reading { time: net.now, links: net.link_ids().map(usage).collect() }
    }

    fn since(&self, earlier: &Reading) -> Reading {
        let links = self.links.iter().zip(&earlier.links).map(|(now, then)| Usage {
            busy: now.busy.since(then.busy),
            stalled: now.stalled.since(then.stalled),
            paused: now.paused - then.paused,
        });
        Reading { time: self.time - earlier.time, links: links.collect() }
    }

    pub fn share(&self, time: Picos) -> f64 {
        time.0 as f64 / self.time.0.max(1) as f64
    }
}

pub(in crate::sim) struct Observer {
    start: Reading,
    last: Reading,
    measured: Reading,
    trees: CongestionTrees,
}

impl Observer {
    pub fn new(net: &Net) -> Observer {
        let start = Reading::new(net);
        Observer {
            last: start.clone(),
            start,
            measured: Reading::default(),
            trees: CongestionTrees::default(),
        }
    }

    pub fn start(&mut self, net: &Net) {
        self.start = Reading::new(net);
        self.last = self.start.clone();
    }

    /// A look costs as much as there are packets, so it is taken at most some twenty times
    /// per tenfold of the time, and never so often that a link's use says nothing.
    pub fn is_due(&self, net: &Net) -> bool {
        let (step, measured) = (net.now - self.last.time, net.now - self.start.time);
        net.measuring && step >= net.model.scale.packet_time * 16 && step * 8 >= measured
    }

    pub fn sample(&mut self, net: &Net) {
        if self.is_due(net) {
            let reading = Reading::new(net);
            self.trees.sample(net, &reading.since(&self.last));
            self.last = reading;
        }
    }

    pub fn stop(&mut self, net: &Net) {
        self.measured = Reading::new(net).since(&self.start);
    }

    pub fn report(&self, net: &Net, results: &mut Results) {
        let (wiring, fabric, measured) = (&net.model.wiring, net.model.fabric, &self.measured);
        let links =
            wiring.cabled().filter_map(|(id, _)| Some((id, *measured.links.get(id.index())?))).collect_vec();
        let paused: u64 = links.iter().map(|link| link.1.paused.0).sum();
        net.flow_control.report(Picos(paused), &mut results.counters);
        let describe = |(id, usage): (LinkId, Usage)| {
            let (from, port) = wiring.origin(fabric, id);
            LinkUse {
                from,
                port: port.0,
                to: wiring.origin(fabric, wiring.reverse[id]).0,
                gbps: (net.links[id].pace.rate().0 * 100.0).round() / 100.0,
                utilisation: measured.share(usage.busy).min(1.0),
                stalled: measured.share(usage.stalled),
                paused_ns: usage.paused.as_ns(),
            }
        };
        let busiest = links.into_iter().sorted_by_key(|&(id, usage)| (Reverse(usage.busy), id));
        results.links = busiest.take(net.model.settings.measure.links).map(describe).collect();
        results.congestion_trees = self.trees.report(net);
    }
}
