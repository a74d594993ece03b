//! The pass over all destinations that collects dependencies, losses and load.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;

use super::cdg::TurnSets;
use super::column_batch::{BATCH_SIZE, BatchColumn, ColumnBatch};
use super::delivery::{LossTracer, Lost};
use super::route_tree::{RouteTree, Step};
use super::senders::SenderKind;
use super::sl_classes::{SlChoice, SlClass, SlClasses, may_drop};
use super::{Cdg, Context};
use crate::fabric::{EndpointId, Fabric, Lid, LinkId, Node};
use crate::progress::Progress;
use crate::routing::{Routing, Vl};

pub(super) struct Graphs {
    pub adapters: Cdg,
    /// What traffic to and from switches adds.
    pub management: Cdg,
}

#[derive(Default)]
pub(super) struct Totals {
    /// By link. Fewer than 2^16 hosts make fewer than 2^32 pairs.
    pub loads: Vec<u32>,
    pub delivered: u64,
    pub max_hops: u32,
    pub lost: Lost,
}

/// The number of destinations that makes it worth starting another thread.
const PER_WORKER: usize = 256;
/// The switches that a thread takes at a time, and whose batches share their invariant leaves.
const LONGEST_RUN: usize = 32;

pub(super) fn run(context: &Context, sl_classes: &SlClasses, progress: Progress) -> (Graphs, Totals) {
    run_on(context, sl_classes, &context.destinations(), progress)
}

pub(super) fn run_on(
    context: &Context,
    sl_classes: &SlClasses,
    destinations: &[Node],
    progress: Progress,
) -> (Graphs, Totals) {
    let graph = || Cdg::new(&context.links, sl_classes.vls);
    let graphs = Graphs { adapters: graph(), management: graph() };
    let home = |&node: &Node| context.fabric.position(node).switch;
    let mut by_switch: Vec<&[Node]> = destinations.chunk_by(|a, b| home(a) == home(b)).collect();
    // Destinations with similar routes are checked one after another, so their links stay in the cache.
    by_switch.sort_by_key(|nodes| nodes.len() == 1);
    let runs: Vec<&[&[Node]]> = by_switch.chunks((by_switch.len() / 8).clamp(2, LONGEST_RUN)).collect();
    let next = AtomicUsize::new(0);
    let work = |_| {
        let mut worker = Worker::new(context, sl_classes, &graphs);
        loop {
            let taken = next.fetch_add(1, Relaxed);
            let Some(run) = runs.get(taken) else { break };
            progress("verifying", taken, runs.len());
            worker.batch.targets = run.iter().map(|nodes| home(&nodes[0]).index()).collect();
            run.iter().for_each(|nodes| worker.visit_switch(nodes));
            worker.batch.flush(context, &mut worker.turns, &mut worker.totals.loads);
        }
        worker.turns.merge_into(&graphs.adapters, &graphs.management);
        worker.totals
    };
    let workers = rayon::current_num_threads().min(destinations.len().div_ceil(PER_WORKER));
    let totals = (0..workers).into_par_iter().map(work).reduce_with(Totals::merge);
    (graphs, totals.unwrap_or_default())
}

impl Totals {
    fn count(&mut self, sources: u32, destinations: u32, hops: u32) {
        self.delivered += u64::from(sources * destinations);
        self.max_hops = self.max_hops.max(hops);
    }

    pub fn merge(mut self, other: Totals) -> Totals {
        self.loads.iter_mut().zip(other.loads).for_each(|(load, more)| *load += more);
        self.delivered += other.delivered;
        self.max_hops = self.max_hops.max(other.max_hops);
        self.lost.merge(other.lost);
        self
    }
}

#[derive(Clone, Copy)]
struct Destination {
    node: Node,
    lid: Lid,
    /// The hosts whose load takes these routes. Only a host's lowest LID has any.
    weight: u32,
}

struct Worker<'a> {
    context: &'a Context<'a>,
    sl_classes: &'a SlClasses,
    graphs: &'a Graphs,
    /// Whether all traffic is on VL 0, which allows the fast paths.
    flat: bool,
    /// Whether a path SL is mapped to VL 15 anywhere.
    may_drop: bool,
    tree: RouteTree,
    batch: ColumnBatch<'a>,
    tracer: LossTracer,
    totals: Totals,
    /// It takes the place of `graphs` when all traffic is on VL 0.
    turns: TurnSets,
    /// By switch: whether an adapter's packets leave it.
    from_adapter: Vec<bool>,
    /// By switch: the sources whose traffic leaves it.
    flow: Vec<u32>,
    /// By switch: the VLs on which adapters' packets leave it, and those of switches' packets.
    leaving: Vec<[u16; 2]>,
    /// By sender group: the SLs that it sends on.
    sls: Vec<u16>,
}

impl<'a> Worker<'a> {
    fn new(context: &'a Context, sl_classes: &'a SlClasses, graphs: &'a Graphs) -> Worker<'a> {
        let switches = context.fabric.switch_count();
        let flat = sl_classes.is_flat(context);
        Worker {
            context,
            sl_classes,
            graphs,
            flat,
            turns: if flat { TurnSets::like(&graphs.adapters) } else { TurnSets::default() },
            may_drop: may_drop(context),
            tree: RouteTree::new(switches),
            batch: ColumnBatch::default(),
            tracer: LossTracer::new(context),
            totals: Totals { loads: vec![0; context.links.len()], ..Totals::default() },
            from_adapter: vec![false; switches],
            flow: vec![0; switches],
            leaving: vec![[0; 2]; switches],
            sls: vec![0; context.senders.groups.len()],
        }
    }

    /// Visits all LIDs of the nodes of one switch.
    fn visit_switch(&mut self, nodes: &[Node]) {
        let context = self.context;
        let of_node = |&node: &Node| {
            let measured = move |nth: usize| nth == 0 && context.is_host(node);
            context.fabric.lids(node).enumerate().map(move |(nth, lid)| Destination {
                node,
                lid,
                weight: measured(nth).into(),
            })
        };
        let mut pending: Vec<Destination> = nodes.iter().flat_map(of_node).collect();
        if pending.len() > 1 && !self.may_drop && self.sl_classes.choice == SlChoice::Any {
            self.take_short_cuts(&mut pending);
        }
        for &node in nodes {
            if context.fabric.lids(node).next().is_none() {
                self.tracer.without_lid(context, node, &mut self.totals.lost);
            }
            pending
                .iter()
                .filter(|destination| destination.node == node)
                .for_each(|&destination| self.visit(destination));
            self.tracer.close(context, node, &mut self.totals.lost);
        }
    }

    /// Follows once all LIDs whose column equals the first one's, and in batches those whose routes
    /// are as long. It leaves in `pending` the LIDs that still need a visit of their own.
    fn take_short_cuts(&mut self, pending: &mut Vec<Destination>) {
        let context = self.context;
        let (mut first, home) = (pending[0], context.fabric.position(pending[0].node).switch.index());
        let model = context.column(first.lid);
        self.tree.build(&context.exits, model, context.fabric.position(first.node));
        if !self.tree.delivers_all() {
            return;
        }
        let arrives = |destination: &Destination| {
            context.column(destination.lid)[home] == context.fabric.position(destination.node).port.0
        };
        let is_same = |destination: &mut Destination| {
            let column = context.column(destination.lid);
            arrives(destination) && column[..home] == model[..home] && column[home + 1..] == model[home + 1..]
        };
        first.weight = pending.extract_if(.., is_same).map(|same| same.weight).sum();
        let joins_batch = |destination: &mut Destination| {
            self.flat && matches!(destination.node, Node::Endpoint(_)) && arrives(destination)
        };
        let mut columns: Vec<Destination> = pending.extract_if(.., joins_batch).collect();
        if columns.is_empty() || first.weight > 1 {
            self.start_flows(first, true);
            self.follow(first);
        } else {
            columns.insert(0, first);
        }
        let size = columns.len().div_ceil(columns.len().div_ceil(BATCH_SIZE).max(1)).max(1);
        for (nth, batch) in columns.chunks(size).enumerate() {
            let column = |destination: &Destination| BatchColumn {
                ports: context.column(destination.lid),
                measured: destination.weight > 0,
            };
            let columns: Vec<BatchColumn> = batch.iter().map(column).collect();
            if self.batch.push(context, &self.tree, (nth, &columns), &mut self.turns, &mut self.totals.loads)
            {
                let all = Destination {
                    weight: batch.iter().map(|destination| destination.weight).sum(),
                    ..batch[0]
                };
                self.start_flows(all, true);
                self.totals.count(self.flow.iter().sum(), all.weight, self.tree.longest(&self.flow));
            } else {
                pending.extend(batch);
            }
        }
    }

    fn visit(&mut self, destination: Destination) {
        let context = self.context;
        self.tree.build(
            &context.exits,
            context.column(destination.lid),
            context.fabric.position(destination.node),
        );
        let all_arrive = !self.may_drop && self.tree.delivers_all();
        if !all_arrive {
            self.tracer.examine(
                context,
                &self.tree,
                destination.node,
                destination.lid,
                &mut self.flow,
                &mut self.totals.lost,
            );
        }
        self.start_flows(destination, all_arrive);
        self.follow(destination);
    }

    /// Sets `flow` to the sources at each switch. If some are lost, the tracer has done so already.
    fn start_flows(&mut self, destination: Destination, all_arrive: bool) {
        if destination.weight == 0 {
            self.flow.fill(0);
        } else if all_arrive {
            self.flow.copy_from_slice(&self.context.senders.hosts);
            self.flow[self.context.fabric.position(destination.node).switch.index()] -= 1;
        }
    }

    fn follow(&mut self, destination: Destination) {
        if destination.weight > 0 {
            self.totals.count(self.flow.iter().sum(), destination.weight, self.tree.longest(&self.flow));
        }
        if self.flat {
            self.push_flat(destination);
        } else {
            push_load(&self.tree, &mut self.flow, destination.weight, &mut self.totals.loads);
            self.push_sl_classes(destination.node, destination.lid);
        }
    }

    /// Adds the load and the turns of one destination, when all traffic is on VL 0.
    fn push_flat(&mut self, destination: Destination) {
        let (fabric, column) = (self.context.fabric, self.context.column(destination.lid));
        let (flow, loads) = (&mut self.flow[..], &mut self.totals.loads[..]);
        let from_adapter = &mut self.from_adapter[..];
        from_adapter.fill(false);
        if let Node::Endpoint(endpoint) = destination.node {
            from_adapter.copy_from_slice(&self.context.senders.has_adapter);
            let home = fabric[endpoint].position.switch;
            from_adapter[home.index()] = fabric.endpoints_of(home).nth(1).is_some();
            self.tree.downstream(|Step { from, to, link }| {
                loads[link.index()] += flow[from.index()] * destination.weight;
                flow[to.index()] += flow[from.index()];
                from_adapter[to.index()] |= from_adapter[from.index()];
            });
        }
        for (&(to, link), &from_adapter) in self.tree.next.iter().zip(&*from_adapter) {
            if link != LinkId::NONE {
                self.turns.add(from_adapter, link, column[to.index()]);
            }
        }
    }

    fn push_sl_classes(&mut self, target: Node, lid: Lid) {
        for (sls, sender) in self.sls.iter_mut().zip(&self.context.senders.groups) {
            *sls = self.sl_classes.sls_of(self.context, sender, target, lid);
        }
        for class in &self.sl_classes.classes {
            self.inject(class, target);
            self.push_sl_class(class, lid);
        }
    }

    /// Sets `leaving` to the VLs on which the senders of each switch enter their first link.
    fn inject(&mut self, class: &SlClass, target: Node) {
        self.leaving.fill([0; 2]);
        for (group, sender, _) in self.context.senders.towards(self.context.fabric, target) {
            let switch = sender.position.switch.index();
            if self.sls[group] & class.sls == 0
                || self.tree.next[switch].1 == LinkId::NONE
                || sender.own_row.vl(class.sl()) == Vl::DROP
            {
                continue;
            }
            let column = self.sl_classes.column[self.tree.next[switch].1];
            let vl = class.vls[self.sl_classes.sender_row[group] as usize + usize::from(column)];
            let is_management = sender.kind == SenderKind::Switch || matches!(target, Node::Switch(_));
            self.leaving[switch][usize::from(is_management)] |= u16::from(vl != Vl::DROP.0) << vl;
        }
    }

    /// Carries those VLs downstream, and adds a dependency for each turn.
    fn push_sl_class(&mut self, class: &SlClass, lid: Lid) {
        let column = self.context.column(lid);
        self.tree.downstream(|Step { from, to, link }| {
            let (leaving, next) = (self.leaving[from.index()], self.tree.next[to.index()].1);
            if leaving == [0; 2] || next == LinkId::NONE {
                return;
            }
            let next_vl =
                class.vls[self.sl_classes.row[link] as usize + usize::from(self.sl_classes.column[next])];
            if next_vl == Vl::DROP.0 {
                return;
            }
            let graphs =
                [(&self.graphs.adapters, leaving[0]), (&self.graphs.management, leaving[1] & !leaving[0])];
            for (kind, (graph, mut vls)) in graphs.into_iter().enumerate() {
                self.leaving[to.index()][kind] |= u16::from(vls != 0) << next_vl;
                while vls != 0 {
                    graph.add(link, vls.trailing_zeros() as u8, column[to.index()], next_vl);
                    vls &= vls - 1;
                }
            }
        });
    }
}

/// `flow` must be zero on the switches that do not deliver.
fn push_load(tree: &RouteTree, flow: &mut [u32], weight: u32, loads: &mut [u32]) {
    for step in tree.steps.iter().rev() {
        let sources = flow[step.from.index()];
        loads[step.link.index()] += sources * weight;
        flow[step.to.index()] += sources;
    }
}

/// By link, the pairs from `sources` to `destinations` that cross it.
pub(crate) fn loads_between(
    fabric: &Fabric,
    routing: &Routing,
    sources: &[EndpointId],
    destinations: &[EndpointId],
) -> Vec<u32> {
    let context = Context::new(fabric, routing);
    let mut senders = vec![0; fabric.switch_count()];
    sources.iter().for_each(|&source| senders[fabric[source].position.switch.index()] += 1);
    let mut tree = RouteTree::new(senders.len());
    let (mut flow, mut loads) = (senders.clone(), vec![0; context.links.len()]);
    for &target in destinations {
        tree.build(&context.exits, context.column(fabric[target].lid), fabric[target].position);
        for (switch, flow) in flow.iter_mut().enumerate() {
            *flow = tree.hops(switch).map_or(0, |_| senders[switch]);
        }
        push_load(&tree, &mut flow, 1, &mut loads);
    }
    loads
}
