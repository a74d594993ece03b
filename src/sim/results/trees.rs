//! Congestion trees: their roots, the flows that cause them and the flows that suffer.
//!
//! A root is an output that is always busy, has a queue, and is not itself held back. Its
//! branches are the links that flow control stalls because of it, directly or not.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::observer::Reading;
use crate::fabric::Lid;
use crate::sim::network::Net;
use crate::sim::packet::PacketKind;
use crate::sim::results::CongestionTree;
use crate::sim::table::{ChannelId, FlowId, Id, LinkId};
use crate::sim::{Picos, Rank};

/// The most roots that one sample follows, and that a report lists.
const TREES: usize = 8;
const NAMED_FLOWS: usize = 5;

type Pair = (Rank, Rank);

/// Whether an output that has a queue is a root, by the shares of time that it was busy and stalled.
pub(in crate::sim) fn is_root(busy: f64, stalled: f64) -> bool {
    busy >= 0.9 && stalled < 0.02
}

/// The flows that wait in a tree, with their packets there.
#[derive(Default)]
struct TreeFlows {
    branches: u32,
    contributors: FxHashMap<Pair, u32>,
    victims: FxHashMap<Pair, u32>,
}

#[derive(Default)]
struct Tree {
    time: Picos,
    /// Packets waiting, times how long.
    weight: f64,
    branches: u32,
    contributors: (u32, Vec<Pair>),
    victims: (u32, Vec<Pair>),
}

#[derive(Default)]
pub(super) struct CongestionTrees {
    time: Picos,
    trees: BTreeMap<LinkId, Tree>,
}

impl CongestionTrees {
    pub fn sample(&mut self, net: &Net, step: &Reading) {
        self.time += step.time;
        let queue =
            |link| net.channels_of(link).map(|channel| net.channels[channel].queued).max().unwrap_or(0);
        let is_root = |link: &LinkId| {
            let usage = step.links[link.index()];
            is_root(step.share(usage.busy), step.share(usage.stalled))
                && queue(*link) >= net.model.buffer(*link) / 2
        };
        let roots = net.link_ids().filter(is_root).sorted_by_key(|&link| Reverse(queue(link)));
        let mut seen = FxHashSet::default();
        for (place, root) in roots.enumerate() {
            let tree = self.trees.entry(root).or_default();
            tree.time += step.time;
            if place < TREES {
                let waiting = TreeFlows::of(net, step, root, &mut seen);
                let packets: u32 = waiting.contributors.values().chain(waiting.victims.values()).sum();
                tree.weight += f64::from(packets) * step.time.0 as f64;
                tree.branches = tree.branches.max(waiting.branches);
                keep_larger(&mut tree.contributors, waiting.contributors);
                keep_larger(&mut tree.victims, waiting.victims);
            }
        }
    }

    pub fn report(&self, net: &Net) -> Vec<CongestionTree> {
        let (wiring, fabric) = (&net.model.wiring, net.model.fabric);
        let names = |pairs: &[Pair]| pairs.iter().map(|pair| net.flow_label(pair.0, pair.1)).collect();
        let trees = self.trees.iter().filter(|(_, tree)| tree.weight > 0.0);
        let heaviest = trees.sorted_by(|a, b| b.1.weight.total_cmp(&a.1.weight)).take(TREES);
        let describe = |(&root, tree): (&LinkId, &Tree)| {
            let (device, port) = wiring.origin(fabric, root);
            CongestionTree {
                root: format!("{device} port {port}"),
                towards: wiring.origin(fabric, wiring.reverse[root]).0,
                time_share: tree.time.0 as f64 / self.time.0 as f64,
                branches: tree.branches,
                contributors: tree.contributors.0,
                victims: tree.victims.0,
                top_contributors: names(&tree.contributors.1),
                top_victims: names(&tree.victims.1),
            }
        };
        heaviest.map(describe).collect()
    }
}

fn keep_larger(kept: &mut (u32, Vec<Pair>), flows: FxHashMap<Pair, u32>) {
    if flows.len() as u32 >= kept.0 {
        kept.0 = flows.len() as u32;
        let heaviest =
            flows.into_iter().k_smallest_by_key(NAMED_FLOWS, |&(pair, packets)| (Reverse(packets), pair));
        kept.1 = heaviest.map(|flow| flow.0).collect();
    }
}

impl TreeFlows {
    /// Walks upstream from a root. A channel in `seen` belongs to a heavier tree.
    fn of(net: &Net, step: &Reading, root: LinkId, seen: &mut FxHashSet<ChannelId>) -> TreeFlows {
        let mut waiting = TreeFlows::default();
        let mut branches = FxHashSet::default();
        let mut channels = net.channels_of(root).collect_vec();
        seen.extend(&channels);
        while let Some(channel) = channels.pop() {
            let link = net.link_and_vl(channel).0;
            for packet in
                net.waiting_for(channel).map(|id| &net.packets[id]).filter(|p| p.kind == PacketKind::Data)
            {
                let output = if packet.crossing { net.output(packet) } else { link };
                waiting.count(net, root, output, packet.flow, packet.dlid);
                let input = net.channel_id(packet.input, packet.vl);
                let is_held = net.channels[input].is_wanted()
                    && net.starved_since(packet.input, packet.vl, net.now - step.time);
                if is_held && seen.insert(input) {
                    branches.insert(packet.input);
                    channels.push(input);
                }
            }
            let mut flow = net.channels[channel].first_flow;
            while flow != FlowId::NONE {
                waiting.count(net, root, link, flow, net.flows[flow].dlid);
                flow = net.flows[flow].next;
            }
        }
        waiting.victims.retain(|pair, _| !waiting.contributors.contains_key(pair));
        TreeFlows { branches: branches.len() as u32, ..waiting }
    }

    fn count(&mut self, net: &Net, root: LinkId, output: LinkId, flow: FlowId, dlid: Lid) {
        let flow = &net.flows[flow];
        let last = net.model.wiring.reverse[net.model.wiring.uplink(flow.destination)];
        let crossing = net
            .model
            .nodes
            .as_ref()
            .and_then(|nodes| nodes.crossing(&net.model.wiring, flow.source, flow.destination));
        let leads_there = |from| net.model.wiring.route(&net.lft, from, dlid).contains(&root);
        let crosses = last == root
            || leads_there(output)
            || crossing.is_some_and(|(inner, first)| inner.contains(&root) || leads_there(first));
        let flows = if crosses { &mut self.contributors } else { &mut self.victims };
        *flows.entry((flow.source, flow.destination)).or_default() += 1;
    }
}
