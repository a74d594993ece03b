//! What the loss of each single cable or switch would do.
//!
//! Traffic is one unit for each ordered pair of hosts, and each switch splits it evenly over its
//! cables that lie on a shortest path. A failure changes that flow only near itself, so for each
//! destination only the difference is followed.

use std::sync::atomic::{AtomicUsize, Ordering};

use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::cuts::Cuts;
use super::graph::Graph;
use crate::error::{Error, Result};
use crate::fabric::Labels;
use crate::fabric::{Fabric, Links, Node, Position, SwitchId};
use crate::progress::Progress;

/// Of the traffic model. A full tree of 43,904 hosts needs 361 MB.
const MAX_BYTES: usize = 400_000_000;
const FAR: u16 = u16::MAX;

#[derive(Debug, Serialize)]
pub(crate) struct Impacts {
    /// With nothing failed, the most host pairs on one direction of a cable.
    pub intact_max_load: f64,
    /// Worst first.
    pub failures: Vec<Impact>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Impact {
    pub part: Part,
    pub name: String,
    /// As `--fail` takes it.
    pub target: String,
    /// A switch's own hosts included.
    pub hosts_cut_off: u32,
    /// The largest rise on one direction of any other cable.
    pub load_added: f64,
    /// On the busiest cable afterwards.
    pub max_load: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Part {
    Switch,
    Cable,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Failure {
    Switch(usize),
    Cable(usize),
}

/// Tries every switch, and every cable between two switches, of a fabric in one piece.
pub(crate) fn single_failures(fabric: &Fabric, links: &Links, progress: Progress) -> Result<Impacts> {
    let graph = Graph::new(fabric, links);
    graph.connected().map_err(Error::Refused)?;
    let model = IntactLoad::new(&graph, progress)?;
    let cables = (0..links.len()).filter(|&link| links[link].from < links[link].to);
    // Parallel cables fail alike.
    let first =
        |link: usize| graph.between(links[link].from.index(), links[link].to.index()).next().unwrap_or(link);
    let failures = (0..graph.len())
        .map(Failure::Switch)
        .chain(cables.clone().filter(|&link| first(link) == link).map(Failure::Cable));
    let failures = failures.collect_vec();
    let done = AtomicUsize::new(0);
    let effects = failures.par_iter().map_init(
        || FailureTrial::new(&model),
        |trial, &failure| {
            progress("trying failures", done.fetch_add(1, Ordering::Relaxed), failures.len());
            (failure, trial.run(failure))
        },
    );
    let effects: FxHashMap<Failure, [f64; 2]> = effects.collect();

    let (cuts, labels) = (Cuts::new(&graph), Labels::new(fabric));
    let behind: FxHashMap<_, _> =
        cuts.bridges.iter().map(|&(link, hosts)| (link.min(links[link].reverse.index()), hosts)).collect();
    let impact = |part, name, target, hosts_cut_off, failure| {
        let [load_added, max_load] = effects[&failure].map(rounded);
        Impact { part, name, target, hosts_cut_off, load_added, max_load }
    };
    let label = |switch: SwitchId| labels.of(Node::Switch(switch));
    let port = |at: Position| format!("{} port {}", label(at.switch), at.port);
    let switches = fabric.switch_ids().map(|id| {
        let (s, target) = (id.index(), fabric[id].guid.to_string());
        impact(Part::Switch, label(id), target, graph.hosts[s] + cuts.by_switch[s], Failure::Switch(s))
    });
    let cables = cables.map(|index| {
        let link = links[index];
        let (name, target) = (
            format!("{} to {}", port(link.near()), port(link.far())),
            format!("{}:{}", fabric[link.from].guid, link.port),
        );
        impact(
            Part::Cable,
            name,
            target,
            behind.get(&index).copied().unwrap_or(0),
            Failure::Cable(first(index)),
        )
    });
    let mut ranked = switches.chain(cables).collect_vec();
    ranked.sort_by(|a, b| {
        let worse = b.hosts_cut_off.cmp(&a.hosts_cut_off).then(b.load_added.total_cmp(&a.load_added));
        worse.then(b.max_load.total_cmp(&a.max_load))
    });
    Ok(Impacts { intact_max_load: rounded(model.load.iter().copied().fold(0.0, f64::max)), failures: ranked })
}

/// To one decimal, after dropping the noise of the sums so that equal loads round alike.
fn rounded(load: f64) -> f64 {
    ((load * 1e4).round() / 1e3).round() / 10.0
}

/// The traffic of the intact fabric.
struct IntactLoad<'a> {
    graph: &'a Graph<'a>,
    columns: Vec<Column>,
    /// By link.
    load: Vec<f64>,
}

/// The traffic to the hosts of one switch.
struct Column {
    target: usize,
    /// By switch.
    hops: Vec<u16>,
    flow: Vec<f64>,
    /// By switch, where its next links start; one more entry closes the last.
    first: Vec<u32>,
    /// The links on shortest paths, each counted from its switch's first.
    next_links: Vec<u8>,
}

impl<'a> IntactLoad<'a> {
    fn new(graph: &'a Graph, progress: Progress) -> Result<IntactLoad<'a>> {
        let targets = (0..graph.len()).filter(|&s| graph.hosts[s] > 0).collect_vec();
        if targets.len() * (graph.links.len() + 14 * graph.len()) > MAX_BYTES {
            return Err(Error::Refused(format!(
                "{} switches with hosts and {} cables are too many to try every failure; use --fail for single ones",
                targets.len(),
                graph.links.len() / 2,
            )));
        }
        progress("spreading traffic", 0, 0);
        let columns: Vec<Column> = targets.into_par_iter().map(|target| Column::new(graph, target)).collect();
        let mut load = vec![0.0; graph.links.len()];
        for (column, switch) in columns.iter().cartesian_product(0..graph.len()) {
            column.send(graph, switch, column.flow[switch], |link, share| load[link] += share);
        }
        Ok(IntactLoad { graph, columns, load })
    }
}

impl Column {
    fn new(graph: &Graph, target: usize) -> Column {
        let (distance, order) = graph.search([target], |_, _| true);
        let hops = distance.into_iter().map(|hops| hops as u16).collect_vec();
        let (mut first, mut next_links) = (vec![0], Vec::new());
        for switch in 0..graph.len() {
            next_links.extend(
                graph
                    .cabled(switch)
                    .positions(|next| hops[next] < hops[switch])
                    .map(|next_link| next_link as u8),
            );
            first.push(next_links.len() as u32);
        }
        next_links.shrink_to_fit();
        let mut column = Column { target, hops, flow: Vec::new(), first, next_links };
        let mut flow = graph.hosts.iter().map(|&hosts| f64::from(hosts * graph.hosts[target])).collect_vec();
        for &switch in order.iter().rev() {
            column
                .send(graph, switch, flow[switch], |link, share| flow[graph.links[link].to.index()] += share);
        }
        column.flow = flow;
        column
    }

    /// Splits `amount` over the switch's next links.
    #[inline]
    fn send(&self, graph: &Graph, switch: usize, amount: f64, mut carry: impl FnMut(usize, f64)) {
        let next_links = &self.next_links[self.first[switch] as usize..self.first[switch + 1] as usize];
        let (base, share) =
            (graph.links.range(SwitchId::new(switch)).start, amount / next_links.len() as f64);
        next_links.iter().for_each(|&next_link| carry(base + usize::from(next_link), share));
    }
}

#[derive(Clone, Copy, Default)]
struct State {
    /// The change in the flow that passes the switch.
    change: f64,
    /// How many of its next links are gone.
    lost: u8,
    /// Its new distance, if all of them are.
    pushed: Option<u16>,
    /// Its next links change, so that its whole flow is sent anew.
    is_rerouted: bool,
    is_queued: bool,
}

/// One thread's working space.
struct FailureTrial<'a> {
    model: &'a IntactLoad<'a>,
    is_dead: Vec<bool>,
    /// By link, the change in load.
    added: Vec<f64>,
    states: Vec<State>,
    rerouted: Vec<usize>,
    /// By distance, the switches whose flow has changed.
    queues: Vec<Vec<usize>>,
}

impl<'a> FailureTrial<'a> {
    fn new(model: &'a IntactLoad) -> FailureTrial<'a> {
        let (links, states) = (model.load.len(), vec![State::default(); model.graph.len()]);
        FailureTrial {
            model,
            is_dead: vec![false; links],
            added: vec![0.0; links],
            states,
            rerouted: Vec::new(),
            queues: Vec::new(),
        }
    }

    /// The load added, and the highest load.
    fn run(&mut self, failure: Failure) -> [f64; 2] {
        let IntactLoad { graph, columns, load } = self.model;
        let leaving = match failure {
            Failure::Switch(switch) => graph.links.range(SwitchId::new(switch)),
            Failure::Cable(link) => link..link + 1,
        };
        let dead = leaving.flat_map(|link| [link, graph.links[link].reverse.index()]).collect_vec();
        dead.iter().for_each(|&link| self.is_dead[link] = true);
        for column in columns {
            self.find_rerouted(column, &dead);
            self.follow(column);
        }
        let mut worst = [0.0f64; 2];
        for link in (0..load.len()).filter(|&link| !self.is_dead[link]) {
            worst = [worst[0].max(self.added[link]), worst[1].max(load[link] + self.added[link])];
        }
        self.added.fill(0.0);
        dead.iter().for_each(|&link| self.is_dead[link] = false);
        worst
    }

    fn hops(&self, column: &Column, switch: usize) -> u16 {
        self.states[switch].pushed.unwrap_or(column.hops[switch])
    }

    fn reroute(&mut self, switch: usize) {
        if !std::mem::replace(&mut self.states[switch].is_rerouted, true) {
            self.rerouted.push(switch);
        }
    }

    fn live(&self, switch: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
        let links = self.model.graph.links;
        links
            .range(SwitchId::new(switch))
            .filter(|&link| !self.is_dead[link])
            .map(|link| (link, links[link].to.index()))
    }

    /// Marks the switches whose next links change, and gives new distances to those that lose them all.
    fn find_rerouted(&mut self, column: &Column, dead: &[usize]) {
        let graph = self.model.graph;
        let ends = dead.iter().map(|&link| (graph.links[link].from.index(), graph.links[link].to.index()));
        let mut losers = ends
            .filter(|&(from, to)| column.hops[to] < column.hops[from])
            .map(|(from, _)| from)
            .collect_vec();
        let mut pushed = Vec::new();
        while let Some(switch) = losers.pop() {
            self.reroute(switch);
            self.states[switch].lost += 1;
            if u32::from(self.states[switch].lost) == column.first[switch + 1] - column.first[switch] {
                self.states[switch].pushed = Some(FAR);
                pushed.push(switch);
                losers.extend(
                    self.live(switch)
                        .map(|(_, next)| next)
                        .filter(|&next| column.hops[next] > column.hops[switch]),
                );
            }
        }
        let nearest = |trial: &FailureTrial, switch| {
            trial.live(switch).map(|(_, next)| trial.hops(column, next)).min().unwrap_or(FAR)
        };
        let mut queue: std::collections::BinaryHeap<_> = pushed
            .iter()
            .map(|&switch| std::cmp::Reverse((nearest(self, switch).saturating_add(1), switch)))
            .collect();
        while let Some(std::cmp::Reverse((hops, switch))) = queue.pop() {
            if hops < self.hops(column, switch) {
                self.states[switch].pushed = Some(hops);
                let open = self.live(switch).filter(|&(_, next)| self.hops(column, next) > hops + 1);
                queue.extend(open.map(|(_, next)| std::cmp::Reverse((hops + 1, next))));
            }
        }
    }

    /// Takes back the old flow of the rerouted switches, then passes all changes towards the target.
    fn follow(&mut self, column: &Column) {
        let graph = self.model.graph;
        let rerouted = std::mem::take(&mut self.rerouted);
        for &switch in &rerouted {
            self.note(column, switch, 0.0);
            column.send(graph, switch, -column.flow[switch], |link, share| self.carry(column, link, share));
        }
        let mut next_links = Vec::new();
        for hops in (0..self.queues.len()).rev() {
            while let Some(switch) = self.queues[hops].pop() {
                let State { change, is_rerouted, .. } = self.states[switch];
                if is_rerouted {
                    next_links.extend(
                        self.live(switch)
                            .filter(|&(_, next)| usize::from(self.hops(column, next)) < hops)
                            .map(|(link, _)| link),
                    );
                    let share = (column.flow[switch] + change) / next_links.len() as f64;
                    next_links.drain(..).for_each(|link| self.carry(column, link, share));
                    continue;
                }
                self.states[switch] = State::default();
                // Where a detour rejoins the old paths, the changes cancel.
                if change.abs() > 1e-7 && switch != column.target {
                    column.send(graph, switch, change, |link, share| self.carry(column, link, share));
                }
            }
        }
        rerouted.iter().for_each(|&switch| self.states[switch] = State::default());
        self.rerouted = rerouted;
        self.rerouted.clear();
    }

    #[inline]
    fn carry(&mut self, column: &Column, link: usize, amount: f64) {
        self.added[link] += amount;
        self.note(column, self.model.graph.links[link].to.index(), amount);
    }

    #[inline]
    fn note(&mut self, column: &Column, switch: usize, amount: f64) {
        self.states[switch].change += amount;
        if !std::mem::replace(&mut self.states[switch].is_queued, true) {
            let hops = self.hops(column, switch);
            if hops != FAR {
                if self.queues.len() <= usize::from(hops) {
                    self.queues.resize(usize::from(hops) + 1, Vec::new());
                }
                self.queues[usize::from(hops)].push(switch);
            }
        }
    }
}
