//! The pass over all destinations that collects dependencies, losses and load.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;

use super::abreast::{Abreast, LANES, Lane};
use super::delivery::{Inquest, Lost};
use super::dependencies::Turns;
use super::planes::{Plane, Planes, SlChoice, may_drop};
use super::route_tree::{NO_LINK, RouteTree, Step};
use super::senders::Kind;
use super::{Dependencies, Subject};
use crate::fabric::{EndpointId, Fabric, Lid, Node};
use crate::progress::Progress;
use crate::routing::{Routing, Vl};

pub(super) struct Graphs {
    pub adapters: Dependencies,
    /// What traffic to and from switches adds.
    pub management: Dependencies,
}

#[derive(Default)]
pub(super) struct Tally {
    /// By link. Fewer than 2^16 hosts make fewer than 2^32 pairs.
    pub loads: Vec<u32>,
    pub delivered: u64,
    pub max_hops: u32,
    pub lost: Lost,
}

/// Destinations that make it worth starting another thread.
const PER_WORKER: usize = 256;
/// The switches that a thread takes at a time, and whose batches share their feeders.
const LONGEST_RUN: usize = 32;

pub(super) fn run(subject: &Subject, planes: &Planes, progress: Progress) -> (Graphs, Tally) {
    run_on(subject, planes, &subject.destinations(), progress)
}

pub(super) fn run_on(
    subject: &Subject,
    planes: &Planes,
    destinations: &[Node],
    progress: Progress,
) -> (Graphs, Tally) {
    let graph = || Dependencies::new(&subject.links, planes.vls);
    let graphs = Graphs { adapters: graph(), management: graph() };
    let home = |&node: &Node| subject.fabric.position(node).switch;
    let mut by_switch: Vec<&[Node]> = destinations.chunk_by(|a, b| home(a) == home(b)).collect();
    // Like follows like, and finds its links in the cache.
    by_switch.sort_by_key(|nodes| nodes.len() == 1);
    let runs: Vec<&[&[Node]]> = by_switch.chunks((by_switch.len() / 8).clamp(2, LONGEST_RUN)).collect();
    let next = AtomicUsize::new(0);
    let work = |_| {
        let mut worker = Worker::new(subject, planes, &graphs);
        loop {
            let taken = next.fetch_add(1, Relaxed);
            let Some(run) = runs.get(taken) else { break };
            progress("verifying", taken, runs.len());
            worker.abreast.homes = run.iter().map(|nodes| home(&nodes[0]).index()).collect();
            run.iter().for_each(|nodes| worker.visit_switch(nodes));
            worker.abreast.settle(subject, &mut worker.turns, &mut worker.tally.loads);
        }
        worker.turns.pour_into(&graphs.adapters, &graphs.management);
        worker.tally
    };
    let workers = rayon::current_num_threads().min(destinations.len().div_ceil(PER_WORKER));
    let tally = (0..workers).into_par_iter().map(work).reduce_with(Tally::merge);
    (graphs, tally.unwrap_or_default())
}

impl Tally {
    fn count(&mut self, sources: u32, destinations: u32, hops: u32) {
        self.delivered += u64::from(sources * destinations);
        self.max_hops = self.max_hops.max(hops);
    }

    pub fn merge(mut self, other: Tally) -> Tally {
        self.loads.iter_mut().zip(other.loads).for_each(|(load, more)| *load += more);
        self.delivered += other.delivered;
        self.max_hops = self.max_hops.max(other.max_hops);
        self.lost.merge(other.lost);
        self
    }
}

#[derive(Clone, Copy)]
struct Goal {
    node: Node,
    lid: Lid,
    /// The hosts whose load takes these routes. Only a host's lowest LID has any.
    weight: u32,
}

struct Worker<'a> {
    subject: &'a Subject<'a>,
    planes: &'a Planes,
    graphs: &'a Graphs,
    flat: bool,
    /// Whether a path SL is mapped to VL 15 anywhere.
    may_drop: bool,
    tree: RouteTree,
    abreast: Abreast<'a>,
    inquest: Inquest,
    tally: Tally,
    /// Used in place of `graphs` when all is flat.
    turns: Turns,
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
    fn new(subject: &'a Subject, planes: &'a Planes, graphs: &'a Graphs) -> Worker<'a> {
        let switches = subject.fabric.switch_count();
        let flat = planes.is_flat(subject);
        Worker {
            subject,
            planes,
            graphs,
            flat,
            turns: if flat { Turns::like(&graphs.adapters) } else { Turns::default() },
            may_drop: may_drop(subject),
            tree: RouteTree::new(switches),
            abreast: Abreast::default(),
            inquest: Inquest::new(subject),
            tally: Tally { loads: vec![0; subject.links.len()], ..Tally::default() },
            from_adapter: vec![false; switches],
            flow: vec![0; switches],
            leaving: vec![[0; 2]; switches],
            sls: vec![0; subject.senders.groups.len()],
        }
    }

    /// The nodes of one switch. Those whose routes are like the first one's take a short cut.
    fn visit_switch(&mut self, nodes: &[Node]) {
        let subject = self.subject;
        let of_node = |&node: &Node| {
            let measured = move |nth: usize| nth == 0 && subject.is_host(node);
            subject.fabric.lids(node).enumerate().map(move |(nth, lid)| Goal {
                node,
                lid,
                weight: measured(nth).into(),
            })
        };
        let mut goals: Vec<Goal> = nodes.iter().flat_map(of_node).collect();
        if goals.len() > 1 && !self.may_drop && self.planes.choice == SlChoice::Any {
            self.take_short_cuts(&mut goals);
        }
        for &node in nodes {
            if subject.fabric.lids(node).next().is_none() {
                self.inquest.without_lid(subject, node, &mut self.tally.lost);
            }
            goals.iter().filter(|goal| goal.node == node).for_each(|&goal| self.visit(goal));
            self.inquest.close(subject, node, &mut self.tally.lost);
        }
    }

    /// Leaves in `goals` those that still need a visit of their own.
    fn take_short_cuts(&mut self, goals: &mut Vec<Goal>) {
        let subject = self.subject;
        let (mut first, home) = (goals[0], subject.fabric.position(goals[0].node).switch.index());
        let model = subject.column(first.lid);
        self.tree.build(&subject.exits, model, subject.fabric.position(first.node));
        if !self.tree.delivers_all() {
            return;
        }
        let arrives =
            |goal: &Goal| subject.column(goal.lid)[home] == subject.fabric.position(goal.node).port.0;
        let is_twin = |goal: &mut Goal| {
            let column = subject.column(goal.lid);
            arrives(goal) && column[..home] == model[..home] && column[home + 1..] == model[home + 1..]
        };
        first.weight = goals.extract_if(.., is_twin).map(|twin| twin.weight).sum();
        let is_lane = |goal: &mut Goal| self.flat && matches!(goal.node, Node::Endpoint(_)) && arrives(goal);
        let mut lanes: Vec<Goal> = goals.extract_if(.., is_lane).collect();
        if lanes.is_empty() || first.weight > 1 {
            self.start_flows(first, true);
            self.follow(first);
        } else {
            lanes.insert(0, first);
        }
        let size = lanes.len().div_ceil(lanes.len().div_ceil(LANES).max(1)).max(1);
        for (nth, batch) in lanes.chunks(size).enumerate() {
            let lane = |goal: &Goal| Lane { column: subject.column(goal.lid), measured: goal.weight > 0 };
            let lanes: Vec<Lane> = batch.iter().map(lane).collect();
            if self.abreast.push(subject, &self.tree, (nth, &lanes), &mut self.turns, &mut self.tally.loads) {
                let all = Goal { weight: batch.iter().map(|goal| goal.weight).sum(), ..batch[0] };
                self.start_flows(all, true);
                self.tally.count(self.flow.iter().sum(), all.weight, self.tree.longest(&self.flow));
            } else {
                goals.extend(batch);
            }
        }
    }

    fn visit(&mut self, goal: Goal) {
        let subject = self.subject;
        self.tree.build(&subject.exits, subject.column(goal.lid), subject.fabric.position(goal.node));
        let all_arrive = !self.may_drop && self.tree.delivers_all();
        if !all_arrive {
            self.inquest.examine(
                subject,
                &self.tree,
                goal.node,
                goal.lid,
                &mut self.flow,
                &mut self.tally.lost,
            );
        }
        self.start_flows(goal, all_arrive);
        self.follow(goal);
    }

    /// Unless all arrive, `flow` already holds the hosts that do.
    fn start_flows(&mut self, goal: Goal, all_arrive: bool) {
        if goal.weight == 0 {
            self.flow.fill(0);
        } else if all_arrive {
            self.flow.copy_from_slice(&self.subject.senders.hosts);
            self.flow[self.subject.fabric.position(goal.node).switch.index()] -= 1;
        }
    }

    fn follow(&mut self, goal: Goal) {
        if goal.weight > 0 {
            self.tally.count(self.flow.iter().sum(), goal.weight, self.tree.longest(&self.flow));
        }
        if self.flat {
            self.push_flat(goal);
        } else {
            push_load(&self.tree, &mut self.flow, goal.weight, &mut self.tally.loads);
            self.push_planes(goal.node, goal.lid);
        }
    }

    /// Load and dependencies when all is on VL 0.
    fn push_flat(&mut self, goal: Goal) {
        let (fabric, column) = (self.subject.fabric, self.subject.column(goal.lid));
        let (flow, loads) = (&mut self.flow[..], &mut self.tally.loads[..]);
        let from_adapter = &mut self.from_adapter[..];
        from_adapter.fill(false);
        if let Node::Endpoint(endpoint) = goal.node {
            from_adapter.copy_from_slice(&self.subject.senders.has_adapter);
            let home = fabric[endpoint].position.switch;
            from_adapter[home.index()] = fabric.endpoints_of(home).nth(1).is_some();
            self.tree.downstream(|Step { from, to, link }| {
                loads[link as usize] += flow[from as usize] * goal.weight;
                flow[to as usize] += flow[from as usize];
                from_adapter[to as usize] |= from_adapter[from as usize];
            });
        }
        for (&(to, link), &from_adapter) in self.tree.next.iter().zip(&*from_adapter) {
            if link != NO_LINK {
                self.turns.add(from_adapter, link, column[to as usize]);
            }
        }
    }

    fn push_planes(&mut self, target: Node, lid: Lid) {
        for (sls, sender) in self.sls.iter_mut().zip(&self.subject.senders.groups) {
            *sls = self.planes.sls_of(self.subject, sender, target, lid);
        }
        for plane in &self.planes.planes {
            self.inject(plane, target);
            self.push_plane(plane, lid);
        }
    }

    fn inject(&mut self, plane: &Plane, target: Node) {
        self.leaving.fill([0; 2]);
        for (group, sender, _) in self.subject.senders.towards(self.subject.fabric, target) {
            let switch = sender.position.switch.index();
            if self.sls[group] & plane.sls == 0
                || self.tree.next[switch].1 == NO_LINK
                || sender.own_row.vl(plane.sl()) == Vl::DROP
            {
                continue;
            }
            let column = self.planes.column[self.tree.next[switch].1 as usize];
            let vl = plane.vls[self.planes.sender_row[group] as usize + usize::from(column)];
            let is_management = sender.kind == Kind::Switch || matches!(target, Node::Switch(_));
            self.leaving[switch][usize::from(is_management)] |= u16::from(vl != Vl::DROP.0) << vl;
        }
    }

    fn push_plane(&mut self, plane: &Plane, lid: Lid) {
        let column = self.subject.column(lid);
        self.tree.downstream(|Step { from, to, link }| {
            let (leaving, next) = (self.leaving[from as usize], self.tree.next[to as usize].1);
            if leaving == [0; 2] || next == NO_LINK {
                return;
            }
            let next_vl = plane.vls
                [self.planes.row[link as usize] as usize + usize::from(self.planes.column[next as usize])];
            if next_vl == Vl::DROP.0 {
                return;
            }
            let graphs =
                [(&self.graphs.adapters, leaving[0]), (&self.graphs.management, leaving[1] & !leaving[0])];
            for (kind, (graph, mut vls)) in graphs.into_iter().enumerate() {
                self.leaving[to as usize][kind] |= u16::from(vls != 0) << next_vl;
                while vls != 0 {
                    graph.add(link, vls.trailing_zeros() as u8, column[to as usize], next_vl);
                    vls &= vls - 1;
                }
            }
        });
    }
}

/// `flow` must be zero on the switches that do not deliver.
fn push_load(tree: &RouteTree, flow: &mut [u32], weight: u32, loads: &mut [u32]) {
    for step in tree.steps.iter().rev() {
        let sources = flow[step.from as usize];
        loads[step.link as usize] += sources * weight;
        flow[step.to as usize] += sources;
    }
}

/// By link, the pairs from `sources` to `destinations` that cross it.
pub(crate) fn loads_between(
    fabric: &Fabric,
    routing: &Routing,
    sources: &[EndpointId],
    destinations: &[EndpointId],
) -> Vec<u32> {
    let subject = Subject::new(fabric, routing);
    let mut senders = vec![0; fabric.switch_count()];
    sources.iter().for_each(|&source| senders[fabric[source].position.switch.index()] += 1);
    let mut tree = RouteTree::new(senders.len());
    let (mut flow, mut loads) = (senders.clone(), vec![0; subject.links.len()]);
    for &target in destinations {
        tree.build(&subject.exits, subject.column(fabric[target].lid), fabric[target].position);
        for (switch, flow) in flow.iter_mut().enumerate() {
            *flow = tree.hops(switch).map_or(0, |_| senders[switch]);
        }
        push_load(&tree, &mut flow, 1, &mut loads);
    }
    loads
}
