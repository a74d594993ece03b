//! All routes to one LID, in an order in which traffic can be pushed along them.
//!
//! Unlike an engine's own route tree, this one takes any table, with its forwarding loops and dead ends.

use crate::fabric::{Fabric, LinkId, Links, Position, SwitchId};

const NO_EXIT: (SwitchId, LinkId) = (SwitchId(0), LinkId::NONE);

/// Where each port of each switch leads, for any byte that a table may hold.
pub(super) struct Exits {
    stride: usize,
    /// The next switch and the link to it.
    exits: Vec<(SwitchId, LinkId)>,
}

impl Exits {
    pub fn new(fabric: &Fabric, links: &Links) -> Exits {
        // The last entry of each row stands for all ports that the switch does not have.
        let stride = fabric.switches().iter().map(|s| usize::from(s.ports)).max().unwrap_or(0) + 2;
        let mut exits = vec![NO_EXIT; fabric.switch_count() * stride];
        for (index, link) in links.all().iter().enumerate() {
            exits[link.from.index() * stride + link.port.index()] = (link.to, LinkId::new(index));
        }
        Exits { stride, exits }
    }

    #[inline]
    pub fn step(&self, from: SwitchId, port: u8) -> Step {
        let (to, link) = self.exits[from.index() * self.stride + usize::from(port).min(self.stride - 1)];
        Step { from, to, link }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Step {
    pub from: SwitchId,
    pub to: SwitchId,
    pub link: LinkId,
}

/// LoopChannel counts from here up mean that packets do not arrive.
const LOST: u32 = 1 << 30;
/// The switch is on the walk in progress, so reaching it again closes a forwarding loop.
const WALKING: u32 = u32::MAX - 1;
const UNKNOWN: u32 = u32::MAX;

pub(super) struct RouteTree {
    /// The switches that forward to another, each after its next hop unless it is in a loop.
    pub steps: Vec<Step>,
    /// The switches at which packets leave the switch graph, delivered or not.
    pub ends: Vec<SwitchId>,
    /// The steps of each forwarding loop, in the direction of travel.
    pub loops: Vec<Vec<Step>>,
    /// By switch: the links to the destination.
    hops: Vec<u32>,
    /// By switch: the next one, and the link to it.
    pub next: Vec<(SwitchId, LinkId)>,
    previous: Vec<Step>,
    trail: Vec<Step>,
}

impl RouteTree {
    pub fn new(switches: usize) -> RouteTree {
        RouteTree {
            steps: Vec::new(),
            ends: (0..switches).map(SwitchId::new).collect(),
            loops: Vec::new(),
            hops: vec![UNKNOWN; switches],
            next: vec![NO_EXIT; switches],
            previous: Vec::new(),
            trail: Vec::new(),
        }
    }

    pub fn build(&mut self, exits: &Exits, column: &[u8], target: Position) {
        let mut previous = std::mem::replace(&mut self.steps, std::mem::take(&mut self.previous));
        let previous_ends = std::mem::take(&mut self.ends);
        self.steps.clear();
        self.loops.clear();
        self.hops.fill(UNKNOWN);
        // All entries are looked up first, so that their cache misses overlap.
        for ((next, exits), &port) in
            self.next.iter_mut().zip(exits.exits.chunks_exact(exits.stride)).zip(column)
        {
            *next = exits[usize::from(port).min(exits.len() - 1)];
        }
        for from in previous_ends {
            self.walk(column, target, from);
        }
        // The last destination's order nearly always suits this one, so few switches need a walk.
        for &Step { from, .. } in &previous {
            let step = self.step(from);
            let beyond = self.hops[step.to.index()];
            if self.hops[from.index()] != UNKNOWN {
                continue;
            }
            if step.link != LinkId::NONE && beyond != UNKNOWN {
                self.hops[from.index()] = beyond + 1;
                self.steps.push(step);
            } else {
                self.walk(column, target, from);
            }
        }
        previous.clear();
        self.previous = previous;
    }

    #[inline]
    fn step(&self, from: SwitchId) -> Step {
        let (to, link) = self.next[from.index()];
        Step { from, to, link }
    }

    /// Follows the route from a switch until it meets a known one, and enters its steps.
    fn walk(&mut self, column: &[u8], target: Position, mut at: SwitchId) {
        while self.hops[at.index()] == UNKNOWN {
            let step = self.step(at);
            if step.link == LinkId::NONE {
                let arrives = at == target.switch && column[at.index()] == target.port.0;
                self.hops[at.index()] = if arrives { 0 } else { LOST };
                self.ends.push(at);
            } else {
                self.hops[at.index()] = WALKING;
                self.trail.push(step);
                at = step.to;
            }
        }
        let mut hops = self.hops[at.index()];
        if hops == WALKING {
            hops = LOST;
            self.loops.push(self.trail.iter().copied().skip_while(|step| step.from != at).collect());
        }
        while let Some(step) = self.trail.pop() {
            hops += 1;
            self.hops[step.from.index()] = hops;
            self.steps.push(step);
        }
    }

    #[inline]
    pub fn hops(&self, switch: usize) -> Option<u32> {
        Some(self.hops[switch]).filter(|&hops| hops < LOST)
    }

    /// The hops of each switch. They mean something only if all deliver.
    pub fn all_hops(&self) -> &[u32] {
        &self.hops
    }

    pub fn delivers_all(&self) -> bool {
        self.loops.is_empty() && matches!(self.ends[..], [end] if self.hops[end.index()] == 0)
    }

    /// The most hops from any switch whose weight is not zero. Those must all deliver.
    pub fn longest(&self, weights: &[u32]) -> u32 {
        let hops = self.hops.iter().zip(weights);
        hops.map(|(&hops, &weight)| if weight == 0 { 0 } else { hops }).max().unwrap_or(0)
    }

    /// Visits each step after those that feed it. A loop is then gone round twice more: once
    /// for traffic to reach all of it, and once for that traffic to leave each switch.
    #[inline]
    pub fn downstream(&self, mut visit: impl FnMut(Step)) {
        self.steps.iter().rev().for_each(|&step| visit(step));
        for steps in &self.loops {
            steps.iter().chain(steps).for_each(|&step| visit(step));
        }
    }
}
