//! Minimal paths: at most one global hop, and at most one local hop on either side of it.

use itertools::Itertools;

use crate::engine::paths::{Exit, PathDag, Paths};
use crate::fabric::{Link, Links, PerSwitch, SwitchId};

pub(super) struct Minimal<'a> {
    pub groups: &'a PerSwitch<u32>,
    /// In a Dragonfly+, leaves are at level 0 and spines at level 1.
    levels: Option<&'a PerSwitch<u8>>,
    pub local: PerSwitch<Vec<Exit>>,
    /// By group: the global links into it, in the order of the switches that they leave.
    entrances: Vec<Vec<(SwitchId, Exit)>>,
}

impl<'a> Minimal<'a> {
    pub fn new(links: &Links, groups: &'a PerSwitch<u32>, levels: Option<&'a PerSwitch<u8>>) -> Minimal<'a> {
        let mut local = links.per_switch(Vec::new());
        let mut entrances = vec![Vec::new(); groups.iter().max().map_or(0, |&last| last as usize + 1)];
        // Routes cross a miswired cable only as a checked detour.
        let fits = |Link { from, to, .. }: Link| {
            levels.is_none_or(|levels| {
                levels[from] + levels[to] == if groups[from] == groups[to] { 1 } else { 2 }
            })
        };
        for link in links.ids().filter(|&link| fits(links[link])) {
            let (from, exit) = (links[link].from, Exit::of(links, link));
            if groups[from] == groups[exit.to] {
                local[from].push(exit);
            } else {
                entrances[groups[exit.to] as usize].push((from, exit));
            }
        }
        Minimal { groups, levels, local, entrances }
    }

    fn is_spine(&self, switch: SwitchId) -> bool {
        self.levels.is_some_and(|levels| levels[switch] > 0)
    }

    /// Adds the neighbours of `target` in its own group.
    pub fn add_last_hops(&self, target: SwitchId, dag: &mut PathDag) {
        for switch in self.local[target].iter().map(|exit| exit.to).unique() {
            dag.push(switch, self.local[switch].iter().copied().filter(|exit| exit.to == target));
        }
    }

    /// Adds the gateways to the target's group, and their neighbours. Returns the switches to which
    /// a first local hop may lead: the gateways, and the spines of the target's own group.
    pub fn add_first_hops(&self, target: SwitchId, dag: &mut PathDag) -> PerSwitch<bool> {
        let mut is_gateway = PerSwitch::filled(self.groups.len(), false);
        self.local[target].iter().for_each(|exit| is_gateway[exit.to] = self.is_spine(exit.to));
        for own in self.entrances[self.groups[target] as usize].chunk_by(|a, b| a.0 == b.0) {
            let gateway = own[0].0;
            dag.push(gateway, own.iter().map(|&(_, exit)| exit));
            is_gateway[gateway] = dag.is_routed(gateway);
        }
        for (switch, local) in self.local.entries() {
            if !dag.is_routed(switch) && !self.is_spine(switch) {
                dag.push(switch, local.iter().copied().filter(|exit| is_gateway[exit.to]));
            }
        }
        is_gateway
    }
}

impl Paths for Minimal<'_> {
    fn towards(&self, target: SwitchId, dag: &mut PathDag) {
        self.add_last_hops(target, dag);
        self.add_first_hops(target, dag);
    }
}
