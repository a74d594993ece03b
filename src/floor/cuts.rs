//! Floors from cuts: all pairs between a set of switches and the rest share the links that leave the set.

use itertools::Itertools;

use super::Floors;
use crate::fabric::{Links, PerLink, PerSwitch, SwitchId};

/// A set of switches that changes one switch at a time.
struct Cut<'a> {
    floors: &'a Floors<'a>,
    capacity: &'a PerLink<f64>,
    is_inside: PerSwitch<bool>,
    /// The capacity of all of a switch's links, and of those that lead into the set.
    all: &'a PerSwitch<f64>,
    inward: PerSwitch<f64>,
    /// The switches that have been in the set or beside it.
    touched: Vec<SwitchId>,
    is_touched: PerSwitch<bool>,
    hosts: u32,
    width: f64,
}

impl Cut<'_> {
    /// The hosts and the width that the set would have with `switch` on its other side.
    fn after_flip(&self, switch: SwitchId) -> (u32, f64) {
        let (hosts, outward) = (self.floors.hosts[switch], self.all[switch] - 2.0 * self.inward[switch]);
        match self.is_inside[switch] {
            true => (self.hosts - hosts, self.width - outward),
            false => (self.hosts + hosts, self.width + outward),
        }
    }

    fn bound(&self, (hosts, width): (u32, f64)) -> f64 {
        if width < 1e-6 { 0.0 } else { f64::from(hosts) * f64::from(self.floors.total - hosts) / width }
    }

    fn flip(&mut self, switch: SwitchId) {
        (self.hosts, self.width) = self.after_flip(switch);
        self.is_inside[switch] ^= true;
        let (links, sign) = (self.floors.links, if self.is_inside[switch] { 1.0 } else { -1.0 });
        self.touch(switch);
        for link in links.outgoing(switch) {
            self.inward[links[link].to] += sign * self.capacity[link];
            self.touch(links[link].to);
        }
    }

    fn touch(&mut self, switch: SwitchId) {
        if !std::mem::replace(&mut self.is_touched[switch], true) {
            self.touched.push(switch);
        }
    }

    /// Moves switches across for as long as that raises the bound, and returns the bound.
    fn refine(&mut self) -> f64 {
        loop {
            let before = self.bound((self.hosts, self.width));
            let mut next = 0;
            while let Some(&switch) = self.touched.get(next) {
                if self.bound(self.after_flip(switch)) > self.bound((self.hosts, self.width)) * (1.0 + 1e-9) {
                    self.flip(switch);
                }
                next += 1;
            }
            if self.bound((self.hosts, self.width)) <= before {
                return before;
            }
        }
    }

    fn clear(&mut self) {
        for switch in self.touched.drain(..) {
            (self.is_inside[switch], self.is_touched[switch], self.inward[switch]) = (false, false, 0.0);
        }
        (self.hosts, self.width) = (0, 0.0);
    }
}

impl Floors<'_> {
    /// The best of single switches, and of sets that start as a neighbourhood and are then refined.
    pub(super) fn by_cuts(&self, capacity: &PerLink<f64>) -> f64 {
        let links = self.links;
        let all: PerSwitch<f64> =
            links.switches().map(|at| links.outgoing(at).map(|link| capacity[link]).sum()).collect();
        let mut cut = Cut {
            floors: self,
            capacity,
            is_inside: links.per_switch(false),
            all: &all,
            inward: links.per_switch(0.0),
            touched: Vec::new(),
            is_touched: links.per_switch(false),
            hosts: 0,
            width: 0.0,
        };
        let mut best = links.switches().map(|switch| cut.bound(cut.after_flip(switch))).fold(0.0, f64::max);
        // A radius of 1 finds the groups of a dragonfly, 2 the pods of a tree, and 4 those of a taller one.
        for radius in [0, 1, 2, 4] {
            let mut is_covered = links.per_switch(false);
            for seed in links.switches().filter(|&switch| self.hosts[switch] > 0) {
                if is_covered[seed] {
                    continue;
                }
                for switch in self.neighbourhood(seed, radius) {
                    is_covered[switch] = true;
                    cut.flip(switch);
                }
                best = best.max(cut.refine());
                // A set that has grown far need not be grown again from its other members.
                cut.touched.iter().for_each(|&switch| is_covered[switch] |= cut.is_inside[switch]);
                cut.clear();
            }
        }
        best
    }

    /// The switches nearer than `radius` to `seed`, and those with hosts at that distance.
    fn neighbourhood(&self, seed: SwitchId, radius: u32) -> Vec<SwitchId> {
        let links: &Links = self.links;
        let (mut inner, mut rim) = (Vec::new(), vec![seed]);
        let mut is_seen = links.per_switch(false);
        is_seen[seed] = true;
        for _ in 0..radius {
            let onward = rim.iter().flat_map(|&switch| links.leaving(switch)).map(|link| link.to);
            let next = onward.filter(|&switch| !std::mem::replace(&mut is_seen[switch], true)).collect_vec();
            inner.extend(std::mem::replace(&mut rim, next));
        }
        inner.extend(rim.into_iter().filter(|&switch| self.hosts[switch] > 0));
        inner
    }

    /// A switch has one entry for a destination. So all its hosts leave for that by one link, and if
    /// it has only one neighbour, all traffic for one of its hosts arrives by one link.
    pub(super) fn by_destination(&self) -> u64 {
        let bound = |(switch, &hosts): (SwitchId, &u32)| {
            let (links, others) = (self.links.leaving(switch), self.total - hosts);
            let cables = links.len().max(1) as u32;
            let inward = if links.iter().map(|link| link.to).all_equal() {
                hosts.div_ceil(cables) * others
            } else {
                0
            };
            u64::from(inward.max(hosts * others.div_ceil(cables)))
        };
        self.hosts.entries().map(bound).max().unwrap_or(0)
    }
}
