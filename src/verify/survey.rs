//! The pass over all destinations that collects dependencies, losses and load.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;

use super::delivery::{Inquest, Lost};
use super::planes::{Plane, Planes, may_drop};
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

/// Destinations taken at a time by a thread.
const BATCH: usize = 64;

/// In a flow, the hosts are counted below this bit, which says whether any adapter sends.
const ADAPTER: u32 = 1 << 16;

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
    let next = AtomicUsize::new(0);
    let work = |_| {
        let mut worker = Worker::new(subject, planes, &graphs);
        while let Some(rest) = destinations.get(next.fetch_add(BATCH, Relaxed)..) {
            progress("verifying", destinations.len() - rest.len(), destinations.len());
            rest.iter().take(BATCH).for_each(|&target| worker.visit(target));
        }
        worker.tally
    };
    let workers = rayon::current_num_threads().min(destinations.len().div_ceil(4 * BATCH));
    let tally = (0..workers).into_par_iter().map(work).reduce_with(Tally::merge);
    (graphs, tally.unwrap_or_default())
}

impl Tally {
    fn merge(mut self, other: Tally) -> Tally {
        self.loads.iter_mut().zip(other.loads).for_each(|(load, more)| *load += more);
        self.delivered += other.delivered;
        self.max_hops = self.max_hops.max(other.max_hops);
        self.lost.merge(other.lost);
        self
    }
}

struct Worker<'a> {
    subject: &'a Subject<'a>,
    planes: &'a Planes,
    graphs: &'a Graphs,
    flat: bool,
    /// Whether a path SL is mapped to VL 15 anywhere.
    may_drop: bool,
    tree: RouteTree,
    inquest: Inquest,
    tally: Tally,
    /// By switch: `ADAPTER` if it has one.
    has_adapter: Vec<u32>,
    /// By switch: the sources whose traffic leaves it.
    flow: Vec<u32>,
    /// By switch: the link that it forwards on.
    link: Vec<u32>,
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
            inquest: Inquest::new(subject),
            tally: Tally { loads: vec![0; subject.links.len()], ..Tally::default() },
            has_adapter: fabric
                .switch_ids()
                .map(|s| fabric.endpoints_of(s).next().map_or(0, |_| ADAPTER))
                .collect(),
            flow: vec![0; switches],
            link: vec![NO_LINK; switches],
            leaving: vec![[0; 2]; switches],
            sls: vec![0; subject.senders.groups.len()],
        }
    }

    fn visit(&mut self, target: Node) {
        let subject = self.subject;
        let position = subject.fabric.position(target);
        let lids = subject.fabric.lids(target);
        if lids.clone().next().is_none() {
            self.inquest.without_lid(subject, target, &mut self.tally.lost);
        }
        for (nth, lid) in lids.enumerate() {
            self.tree.build(&subject.exits, subject.column(lid), position);
            let measured = nth == 0 && subject.is_host(target);
            if self.may_drop || !self.tree.delivers_all() {
                self.inquest.examine(subject, &self.tree, target, lid, &mut self.flow, &mut self.tally.lost);
            } else if measured {
                self.flow.copy_from_slice(&subject.senders.hosts);
                self.flow[position.switch.index()] -= 1;
            }
            if measured {
                self.tally.delivered += u64::from(self.flow.iter().sum::<u32>());
                self.tally.max_hops = self.tally.max_hops.max(self.tree.longest(&self.flow));
            } else {
                self.flow.fill(0);
            }
            if self.flat {
                self.push_flat(target, lid);
            } else {
                push_load(&self.tree, &mut self.flow, &mut self.tally.loads);
                self.push_planes(target, lid);
            }
        }
        self.inquest.close(subject, target, &mut self.tally.lost);
    }

    /// Load and dependencies in one sweep, when all is on VL 0.
    fn push_flat(&mut self, target: Node, lid: Lid) {
        let (column, graphs) = (self.subject.column(lid), self.graphs);
        let (flow, loads) = (&mut self.flow[..], &mut self.tally.loads[..]);
        if let Node::Endpoint(endpoint) = target {
            flow.iter_mut().zip(&self.has_adapter).for_each(|(flow, adapter)| *flow |= adapter);
            let home = self.subject.fabric[endpoint].position.switch;
            if self.subject.fabric.endpoints_of(home).nth(1).is_none() {
                flow[home.index()] = 0;
            }
        }
        self.tree.downstream(|Step { from, to, link }| {
            let sources = flow[from as usize];
            loads[link as usize] += sources % ADAPTER;
            flow[to as usize] = (flow[to as usize] + sources % ADAPTER) | (sources & ADAPTER);
            // A turn towards an endpoint or a dead port is recorded too, and leads to no channel.
            let graph = if sources < ADAPTER { &graphs.management } else { &graphs.adapters };
            graph.add_turn(link, column[to as usize]);
        });
    }

    fn push_planes(&mut self, target: Node, lid: Lid) {
        self.tree.ends.iter().for_each(|&end| self.link[end as usize] = NO_LINK);
        self.tree.steps.iter().for_each(|step| self.link[step.from as usize] = step.link);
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
                || self.link[switch] == NO_LINK
                || sender.own_row.vl(plane.sl()) == Vl::DROP
            {
                continue;
            }
            let column = self.planes.column[self.link[switch] as usize];
            let vl = plane.vls[self.planes.sender_row[group] as usize + usize::from(column)];
            let is_management = sender.kind == Kind::Switch || matches!(target, Node::Switch(_));
            self.leaving[switch][usize::from(is_management)] |= u16::from(vl != Vl::DROP.0) << vl;
        }
    }

    fn push_plane(&mut self, plane: &Plane, lid: Lid) {
        let column = self.subject.column(lid);
        self.tree.downstream(|Step { from, to, link }| {
            let (leaving, next) = (self.leaving[from as usize], self.link[to as usize]);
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
fn push_load(tree: &RouteTree, flow: &mut [u32], loads: &mut [u32]) {
    for step in tree.steps.iter().rev() {
        let sources = flow[step.from as usize];
        loads[step.link as usize] += sources;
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
        push_load(&tree, &mut flow, &mut loads);
    }
    loads
}
