//! The pass over all destinations that collects dependencies, losses and load.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;

use super::abreast::{Abreast, LANES, Lane};
use super::delivery::{Inquest, Lost};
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

impl Graphs {
    /// The graph for the turns of a flow.
    #[inline]
    pub fn of(&self, flow: u32) -> &Dependencies {
        if flow & ADAPTER == 0 { &self.management } else { &self.adapters }
    }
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

/// In a flow, the hosts are counted below this bit, which says whether any adapter sends.
pub(super) const ADAPTER: u32 = 1 << 16;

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
    let by_switch: Vec<&[Node]> = destinations.chunk_by(|a, b| home(a) == home(b)).collect();
    let next = AtomicUsize::new(0);
    let work = |_| {
        let mut worker = Worker::new(subject, planes, &graphs);
        loop {
            let taken = next.fetch_add(1, Relaxed);
            let Some(neighbours) = by_switch.get(taken) else { break };
            progress("verifying", taken, by_switch.len());
            worker.visit_switch(neighbours);
        }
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

    fn merge(mut self, other: Tally) -> Tally {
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
    abreast: Abreast,
    inquest: Inquest,
    tally: Tally,
    /// By switch: `ADAPTER` if it has one.
    has_adapter: Vec<u32>,
    /// By switch: the sources whose traffic leaves it.
    flow: Vec<u32>,
    /// By switch: the VLs on which adapters' packets leave it, and those of switches' packets.
    leaving: Vec<[u16; 2]>,
    /// By sender group: the SLs that it sends on.
    sls: Vec<u16>,
}

impl<'a> Worker<'a> {
    fn new(subject: &'a Subject, planes: &'a Planes, graphs: &'a Graphs) -> Worker<'a> {
        let (fabric, switches) = (subject.fabric, subject.fabric.switch_count());
        Worker {
            subject,
            planes,
            graphs,
            flat: planes.is_flat(subject),
            may_drop: may_drop(subject),
            tree: RouteTree::new(switches),
            abreast: Abreast::default(),
            inquest: Inquest::new(subject),
            tally: Tally { loads: vec![0; subject.links.len()], ..Tally::default() },
            has_adapter: fabric
                .switch_ids()
                .map(|s| fabric.endpoints_of(s).next().map_or(0, |_| ADAPTER))
                .collect(),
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
        let lanes: Vec<Goal> = goals.extract_if(.., is_lane).collect();
        self.start_flows(first, true);
        self.follow(first);
        for part in lanes.chunks(lanes.len().div_ceil(lanes.len().div_ceil(LANES).max(1)).max(1)) {
            let lane = |goal: &Goal| Lane { column: subject.column(goal.lid), measured: goal.weight > 0 };
            let lanes: Vec<Lane> = part.iter().map(lane).collect();
            let all = Goal { weight: part.iter().map(|goal| goal.weight).sum(), ..part[0] };
            self.start_flows(all, true);
            let (delivered, longest) = (self.flow.iter().sum::<u32>(), self.tree.longest(&self.flow));
            self.mark_adapters(all.node);
            if self.abreast.push(subject, &self.tree, &lanes, &self.flow, self.graphs, &mut self.tally.loads)
            {
                self.tally.count(delivered, all.weight, longest);
            } else {
                goals.extend(part);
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
            self.mark_adapters(goal.node);
            self.push_flat(goal);
        } else {
            push_load(&self.tree, &mut self.flow, goal.weight, &mut self.tally.loads);
            self.push_planes(goal.node, goal.lid);
        }
    }

    fn mark_adapters(&mut self, target: Node) {
        let Node::Endpoint(endpoint) = target else { return };
        self.flow.iter_mut().zip(&self.has_adapter).for_each(|(flow, adapter)| *flow |= adapter);
        let home = self.subject.fabric[endpoint].position.switch;
        if self.subject.fabric.endpoints_of(home).nth(1).is_none() {
            self.flow[home.index()] = 0;
        }
    }

    /// Load and dependencies when all is on VL 0.
    fn push_flat(&mut self, goal: Goal) {
        let (flow, loads) = (&mut self.flow[..], &mut self.tally.loads[..]);
        if matches!(goal.node, Node::Endpoint(_)) {
            self.tree.downstream(|Step { from, to, link }| {
                let sources = flow[from as usize];
                loads[link as usize] += sources % ADAPTER * goal.weight;
                flow[to as usize] = (flow[to as usize] + sources % ADAPTER) | (sources & ADAPTER);
            });
        }
        // A turn towards an endpoint or a dead port is recorded too, and leads to no channel.
        let column = self.subject.column(goal.lid);
        for (&(to, link), &flow) in
            self.tree.next.iter().zip(&*flow).filter(|((_, link), _)| *link != NO_LINK)
        {
            self.graphs.of(flow).add_turn(link, column[to as usize]);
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
