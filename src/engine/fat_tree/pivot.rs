//! A total order with one root that keeps a tree's shortest paths.
//!
//! Top switches reach each other only by turning upwards in a lower one. So one leaf, the pivot,
//! becomes the root, and a subtree from it to every top switch is turned upside down. Traffic
//! between hosts crosses that subtree in its usual way, which is still up and then down.

use std::cmp::Reverse;
use std::collections::VecDeque;

use itertools::Itertools;

use crate::fabric::{Fabric, Links, SwitchId};

/// From the root down.
pub(super) fn order(fabric: &Fabric, links: &Links, levels: &[u8]) -> Vec<SwitchId> {
    let top_down = fabric.switch_ids().sorted_by_key(|switch| Reverse(levels[switch.index()])).collect_vec();
    let mut flood = Flood {
        links,
        levels,
        order: Vec::new(),
        placed: vec![false; levels.len()],
        spent: vec![false; levels.len()],
    };
    flood.place(pivot(&flood, &top_down));
    flood.climb(flood.order[0]);
    for &switch in &top_down {
        flood.connect(switch);
    }
    flood.order
}

/// The switch with the most ways to the top, which on a whole tree is any leaf.
fn pivot(flood: &Flood, top_down: &[SwitchId]) -> SwitchId {
    let mut ways = vec![0f32; top_down.len()];
    for &switch in top_down {
        let onward: f32 =
            flood.parents(switch).sorted_unstable().dedup().map(|parent| ways[parent.index()]).sum();
        ways[switch.index()] = onward.max(1.0);
    }
    top_down.iter().copied().max_by(|a, b| ways[a.index()].total_cmp(&ways[b.index()])).unwrap_or_default()
}

struct Flood<'a> {
    links: &'a Links,
    levels: &'a [u8],
    order: Vec<SwitchId>,
    placed: Vec<bool>,
    /// By switch: known to lead up to no top switch that is still unplaced.
    spent: Vec<bool>,
}

impl<'a> Flood<'a> {
    fn parents(&self, switch: SwitchId) -> impl Iterator<Item = SwitchId> + use<'a> {
        let levels = self.levels;
        let neighbours = self.links.leaving(switch).iter().map(|link| link.to);
        neighbours.filter(move |other| levels[other.index()] > levels[switch.index()])
    }

    fn place(&mut self, switch: SwitchId) {
        self.placed[switch.index()] = true;
        self.order.push(switch);
    }

    /// Places the top switches above a placed one, and no more of the switches between than needed.
    fn climb(&mut self, from: SwitchId) {
        for parent in self.parents(from) {
            if !self.placed[parent.index()] && self.leads_to_a_new_top(parent) {
                self.place(parent);
                self.climb(parent);
            }
        }
    }

    fn leads_to_a_new_top(&mut self, switch: SwitchId) -> bool {
        if self.placed[switch.index()] || self.spent[switch.index()] {
            return false;
        }
        let mut parents = self.parents(switch).peekable();
        let leads = parents.peek().is_none() || parents.any(|parent| self.leads_to_a_new_top(parent));
        self.spent[switch.index()] = !leads;
        leads
    }

    /// Places a switch, after a shortest chain that joins it to those placed.
    fn connect(&mut self, switch: SwitchId) {
        if self.placed[switch.index()] {
            return;
        }
        if self.links.leaving(switch).iter().any(|link| self.placed[link.to.index()]) {
            return self.place(switch);
        }
        let mut towards: Vec<Option<SwitchId>> = vec![None; self.placed.len()];
        let mut queue = VecDeque::from([switch]);
        while let Some(at) = queue.pop_front() {
            if self.placed[at.index()] {
                for next in std::iter::successors(towards[at.index()], |next| towards[next.index()]) {
                    if !self.placed[next.index()] {
                        self.place(next);
                        self.climb(next);
                    }
                }
                return;
            }
            for link in self.links.leaving(at) {
                if link.to != switch && towards[link.to.index()].is_none() {
                    towards[link.to.index()] = Some(at);
                    queue.push_back(link.to);
                }
            }
        }
    }
}
