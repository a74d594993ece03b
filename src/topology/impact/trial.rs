//! Follows the change in the traffic that one failure makes.

use std::ops::Range;

use itertools::Itertools;

use super::intact::{Column, IntactLoad};
use crate::fabric::SwitchId;

const FAR: u16 = u16::MAX;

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
pub(super) struct FailureTrial<'a> {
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
    pub fn new(model: &'a IntactLoad) -> FailureTrial<'a> {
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
    pub fn without_switch(&mut self, switch: usize) -> [f64; 2] {
        let leaving = self.model.graph.links.range(SwitchId::new(switch));
        self.without(leaving, |_, _| false)
    }

    /// The same for each of some links that leave `switch`, failed with its reverse. `uses` is
    /// `IntactLoad::columns_with_a_choice`.
    ///
    /// Let the switch split a flow f over k > 1 links, and let P be the load of one unit from there
    /// on. The loss of one link adds f / (k − 1) × (P of the switch − P of that link). The first
    /// term is the wide one, and is the same for all links, so it is followed only once.
    pub fn without_each_cable(&mut self, switch: usize, links: &[usize], uses: &[usize]) -> Vec<[f64; 2]> {
        let IntactLoad { graph, columns, .. } = self.model;
        let spare_flow = |column: &Column| {
            let others = column.next_links(switch).len().saturating_sub(1);
            (others > 0).then(|| column.flow[switch] / others as f64)
        };
        let with_a_choice = columns.iter().filter_map(spare_flow).count();
        let shares = |link: usize| 3 * uses[link] > 2 * with_a_choice;
        let mut shared = Vec::new();
        if links.iter().any(|&link| shares(link)) {
            for (column, flow) in columns.iter().filter_map(|column| Some((column, spare_flow(column)?))) {
                self.note(column, switch, flow);
                self.follow(column);
            }
            shared = std::mem::replace(&mut self.added, vec![0.0; uses.len()]);
        }
        let without = |&link: &usize| {
            if !shares(link) {
                return self.without(link..link + 1, |_, _| false);
            }
            self.added.copy_from_slice(&shared);
            self.without(link..link + 1, |trial, column| {
                let Some(flow) = spare_flow(column) else { return false };
                let is_taken = column.hops[graph.links[link].to.index()] < column.hops[switch];
                if is_taken {
                    trial.carry(column, link, -flow)
                } else {
                    trial.note(column, switch, -flow)
                }
                trial.follow(column);
                is_taken
            })
        };
        links.iter().map(without).collect()
    }

    /// Fails some links with their reverses. `settles` may deal with a column in a quicker way.
    fn without(&mut self, links: Range<usize>, settles: impl Fn(&mut Self, &Column) -> bool) -> [f64; 2] {
        let IntactLoad { graph, columns, load } = self.model;
        let dead = links.flat_map(|link| [link, graph.links[link].reverse.index()]).collect_vec();
        dead.iter().for_each(|&link| self.is_dead[link] = true);
        for column in columns {
            if !settles(self, column) {
                self.find_rerouted(column, &dead);
                self.follow(column);
            }
        }
        for &link in &dead {
            (self.is_dead[link], self.added[link]) = (false, -load[link]);
        }
        let mut worst = [0.0f64; 2];
        for (added, load) in self.added.iter_mut().zip(load) {
            let added = std::mem::take(added);
            if added > worst[0] || load + added > worst[1] {
                worst = [worst[0].max(added), worst[1].max(load + added)];
            }
        }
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
            if usize::from(self.states[switch].lost) == column.next_links(switch).len() {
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
