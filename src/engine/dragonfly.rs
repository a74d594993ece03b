//! The dragonfly engine: Kim and Dally's minimal routing, with VC shifting.
//!
//! A route is at most a local hop, a global hop and a local hop. Every SL is on VL 0, but on VL 1
//! from a global input to a local output. Channels are so taken in the order local 0, global,
//! local 1, and no cycle can form. In a Dragonfly+ the first local hop climbs and the last
//! descends, so they differ already and one VL is enough.
//!
//! It costs one pass over the local links per switch, and balancing where cables are parallel.

use super::detour::{Protect, Rules, Stuck};
use super::dragonfly_plus::WithSpines;
use super::paths::{Exit, PathDag, Paths};
use super::{Task, structured};
use crate::fabric::{Fabric, Link, Links, Port, SwitchId};
use crate::routing::{Routing, Sl2Vl, SwitchSl2Vl, Vl, VlMap};
use itertools::Itertools;

/// `levels` is given for a Dragonfly+.
pub(super) fn route(
    task: &Task,
    groups: &[u32],
    levels: Option<&[u8]>,
    routing: &mut Routing,
) -> Result<(), Stuck> {
    let Task { fabric, links, .. } = *task;
    let by_group = fabric.switch_ids().sorted_by_key(|switch| groups[switch.index()]);
    routing.host_order = by_group.flat_map(|switch| fabric.hosts_of(switch)).collect();
    routing.groups = groups.to_vec();
    let (minimal, rules) = (Minimal::new(links, groups, levels), Rules::new(Protect::Everything));
    match levels {
        Some(levels) => {
            structured::route(task, &WithSpines::new(minimal, links, groups, levels), rules, routing)
        }
        None => {
            routing.sl2vl = shifting(fabric, links, groups);
            routing.lanes.width = 2;
            structured::route(task, &minimal, rules, routing)
        }
    }
}

fn shifting(fabric: &Fabric, links: &Links, groups: &[u32]) -> Sl2Vl {
    let table = |switch: SwitchId| {
        let is_local = |port: u8| {
            links.at(switch, Port(port)).map(|link| groups[links[link].to.index()] == groups[switch.index()])
        };
        let classes = |local: bool| {
            (0..=fabric[switch].ports).map(|port| u8::from(is_local(port) == Some(local))).collect_vec()
        };
        SwitchSl2Vl::from_classes(&classes(false), &classes(true), |from_global, to_local| {
            VlMap::from_fn(|_| Vl(from_global & to_local))
        })
    };
    Sl2Vl::PerPort {
        switches: fabric.switch_ids().map(table).collect(),
        endpoints: vec![VlMap::ZERO; fabric.endpoints().len()],
    }
}

struct Minimal<'a> {
    groups: &'a [u32],
    levels: Option<&'a [u8]>,
    /// By switch.
    local: Vec<Vec<Exit>>,
    /// By group: the global links into it, in the order of the switches that they leave.
    entrances: Vec<Vec<(SwitchId, Exit)>>,
}

impl<'a> Minimal<'a> {
    fn new(links: &Links, groups: &'a [u32], levels: Option<&'a [u8]>) -> Minimal<'a> {
        let mut local = vec![Vec::new(); groups.len()];
        let mut entrances = vec![Vec::new(); groups.iter().max().map_or(0, |&last| last as usize + 1)];
        // Routes cross a miswired cable only as a checked detour.
        let fits = |link: &Link| {
            let (from, to) = (link.from.index(), link.to.index());
            levels.is_none_or(|levels| {
                levels[from] + levels[to] == if groups[from] == groups[to] { 1 } else { 2 }
            })
        };
        for (index, link) in links.all().iter().enumerate().filter(|(_, link)| fits(link)) {
            match groups[link.to.index()] {
                group if group == groups[link.from.index()] => {
                    local[link.from.index()].push(Exit::of(links, index))
                }
                group => entrances[group as usize].push((link.from, Exit::of(links, index))),
            }
        }
        Minimal { groups, levels, local, entrances }
    }

    fn is_spine(&self, switch: usize) -> bool {
        self.levels.is_some_and(|levels| levels[switch] > 0)
    }
}

impl Paths for Minimal<'_> {
    fn towards(&self, target: SwitchId, dag: &mut PathDag) {
        dag.start(self.groups.len(), target);
        let home = self.groups[target.index()];
        for switch in self.local[target.index()].iter().map(|exit| exit.to).unique() {
            dag.push(
                SwitchId(switch),
                self.local[switch as usize].iter().copied().filter(|exit| exit.to == target.0),
            );
        }
        // Which switches a local hop may lead to: gateways, and the spines of the target's group.
        let mut relays = vec![false; self.groups.len()];
        for exit in &self.local[target.index()] {
            relays[exit.to as usize] = self.is_spine(exit.to as usize);
        }
        for own in self.entrances[home as usize].chunk_by(|a, b| a.0 == b.0) {
            dag.push(own[0].0, own.iter().map(|&(_, exit)| exit));
            relays[own[0].0.index()] = dag.is_routed(own[0].0.0);
        }
        for (switch, local) in self.local.iter().enumerate() {
            if !dag.is_routed(switch as u32) && !self.is_spine(switch) {
                dag.push(
                    SwitchId::new(switch),
                    local.iter().copied().filter(|exit| relays[exit.to as usize]),
                );
            }
        }
    }
}
