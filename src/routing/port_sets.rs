//! The ports among which multipath routing may choose.
//!
//! On a tree, a packet that is still climbing may take any up port that is as close to the
//! destination as the table's. On its way down, and on other shapes, it may take any cable that is
//! parallel to the table's. That changes no switch of its path, and so keeps the up/down order.

use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{Routing, Sl2Vl};
use crate::fabric::{Fabric, Lid, Link, Links, Node, Port, SwitchId};

/// Limits on the choice, so that one congested destination does not spread everywhere.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Restriction {
    /// The stages that may choose, leaves being stage 1. Empty means all.
    pub stages: Vec<u8>,
    /// One in `delta` of the ports may be chosen; which ones depends on the destination.
    pub delta: u8,
}

impl Default for Restriction {
    fn default() -> Restriction {
        Restriction { stages: Vec::new(), delta: 1 }
    }
}

impl Restriction {
    pub fn allows_stage(&self, level: u8) -> bool {
        self.stages.is_empty() || self.stages.contains(&(level + 1))
    }
}

pub(crate) struct PortSets {
    /// By LID: the row of `set_of` for the switch at which the LID's routes end.
    row_of: Vec<u32>,
    /// By row, then switch: an index into `sets`.
    set_of: Vec<u32>,
    /// Per set, by table port: the ports that may stand in for it, itself included.
    sets: Vec<Vec<Vec<Port>>>,
    /// On a tree, by switch and then by a port that does not climb: the cables parallel to it.
    descents: Vec<Vec<Vec<Port>>>,
    switches: usize,
}

const NO_ROW: u32 = u32::MAX;

impl PortSets {
    pub fn new(fabric: &Fabric, routing: &Routing, restriction: &Restriction) -> PortSets {
        let links = Links::new(fabric);
        let leaves: Vec<SwitchId> =
            fabric.switch_ids().filter(|&s| fabric.hosts_of(s).next().is_some()).collect();
        let is_tree = !routing.structure.levels.is_empty() && !routing.structure.ranks.is_empty();
        let mut sets = PortSets {
            row_of: vec![NO_ROW; fabric.top_lid().index() + 1],
            set_of: Vec::new(),
            sets: Vec::new(),
            descents: vec![Vec::new(); fabric.switch_count()],
            switches: fabric.switch_count(),
        };
        for (row, &leaf) in leaves.iter().enumerate() {
            for lid in fabric.hosts_of(leaf).flat_map(|host| fabric.lids(Node::Endpoint(host))) {
                sets.row_of[lid.index()] = if is_tree { row as u32 } else { 0 };
            }
        }
        if is_tree {
            sets.add_tree(fabric, &links, routing, restriction, &leaves);
            sets.add_descents(&links, routing, restriction);
        } else {
            sets.add_parallel(fabric, &links, routing, restriction);
        }
        sets
    }

    /// The ports that a switch may use towards a LID, given the table's `port`, which is one of
    /// them. Empty when there is no choice.
    #[inline]
    pub fn choices(&self, switch: SwitchId, lid: Lid, port: Port) -> &[Port] {
        match self.row_of.get(lid.index()) {
            Some(&row) if row != NO_ROW => {
                let set = self.set_of[row as usize * self.switches + switch.index()];
                match self.sets[set as usize].get(port.index()) {
                    Some(ports) if !ports.is_empty() => ports,
                    _ => self.descents[switch.index()].get(port.index()).map_or(&[], Vec::as_slice),
                }
            }
            _ => &[],
        }
    }

    /// Whether any switch has a choice.
    pub fn is_empty(&self) -> bool {
        self.sets.iter().chain(&self.descents).all(Vec::is_empty)
    }

    fn add_parallel(&mut self, fabric: &Fabric, links: &Links, routing: &Routing, restriction: &Restriction) {
        for switch in fabric.switch_ids() {
            let mut set = Vec::new();
            for trunk in trunks(links, routing, switch) {
                add_subsets(&trunk.iter().map(|link| link.port).collect_vec(), restriction.delta, &mut set);
            }
            self.set_of.push(self.sets.len() as u32);
            self.sets.push(set);
        }
    }

    /// A cable belongs to the stage of its lower end. `delta` limits only the ways up.
    fn add_descents(&mut self, links: &Links, routing: &Routing, restriction: &Restriction) {
        for (switch, set) in self.descents.iter_mut().enumerate() {
            for trunk in trunks(links, routing, SwitchId::new(switch)) {
                let below = routing.structure.levels[trunk[0].to.index()];
                if below <= routing.structure.levels[switch] && restriction.allows_stage(below) {
                    add_subsets(&trunk.iter().map(|link| link.port).collect_vec(), 1, set);
                }
            }
        }
    }

    fn add_tree(
        &mut self,
        fabric: &Fabric,
        links: &Links,
        routing: &Routing,
        restriction: &Restriction,
        leaves: &[SwitchId],
    ) {
        let up_ports = UpPorts::new(fabric, links, routing);
        let mut known: FxHashMap<Vec<Port>, u32> = FxHashMap::default();
        for batch in leaves.chunks(64) {
            let rows: Vec<_> = batch.par_iter().map(|&leaf| up_ports.towards(leaf, restriction)).collect();
            for ports in rows.into_iter().flatten() {
                let id = known.entry(ports).or_insert_with_key(|ports| {
                    let mut set = Vec::new();
                    add_subsets(ports, restriction.delta, &mut set);
                    self.sets.push(set);
                    self.sets.len() as u32 - 1
                });
                self.set_of.push(*id);
            }
        }
    }
}

/// The links of a switch, in groups that lead to one neighbour and that SL2VL treats alike at both ends.
fn trunks(links: &Links, routing: &Routing, switch: SwitchId) -> Vec<Vec<Link>> {
    let kind = |link: &Link| match &routing.sl2vl {
        Sl2Vl::Uniform(_) => (link.to, 0, 0),
        Sl2Vl::PerPort { switches, .. } => (
            link.to,
            switches[switch.index()].output_class[link.port.index()],
            switches[link.to.index()].input_class[link.far_port.index()],
        ),
    };
    let sorted = links.leaving(switch).iter().copied().sorted_by_key(kind).collect_vec();
    sorted.chunk_by(|a, b| kind(a) == kind(b)).map(<[Link]>::to_vec).collect()
}

/// Splits `ports` into `delta` subsets by their place modulo `delta`, and enters each port's subset in `set`.
fn add_subsets(ports: &[Port], delta: u8, set: &mut Vec<Vec<Port>>) {
    let delta = usize::from(delta.max(1));
    for (i, port) in ports.iter().enumerate() {
        let subset: Vec<Port> = ports.iter().copied().skip(i % delta).step_by(delta).collect();
        if subset.len() > 1 {
            set.resize(set.len().max(port.index() + 1), Vec::new());
            set[port.index()] = subset;
        }
    }
}

/// The up ports of a tree, in an order that is the same for all switches of a level.
struct UpPorts<'a> {
    fabric: &'a Fabric,
    links: &'a Links,
    routing: &'a Routing,
    /// By switch: each up port and where it leads.
    up: Vec<Vec<(Port, SwitchId)>>,
    top_down: Vec<SwitchId>,
}

impl<'a> UpPorts<'a> {
    fn new(fabric: &'a Fabric, links: &'a Links, routing: &'a Routing) -> UpPorts<'a> {
        let level = |s: SwitchId| routing.structure.levels[s.index()];
        let top_down = fabric.switch_ids().sorted_by_key(|&s| std::cmp::Reverse(level(s))).collect_vec();
        // A plane is named by its lowest-numbered top switch. With ports in the order of their
        // planes, the same subset of ports leads to the same planes at every switch.
        let mut plane: Vec<SwitchId> = fabric.switch_ids().collect();
        let mut up = vec![Vec::new(); plane.len()];
        for &switch in &top_down {
            let climbing = links.leaving(switch).iter().filter(|link| level(link.to) > level(switch));
            let mut ports = climbing.map(|link| (link.port, link.to)).collect_vec();
            ports.sort_by_key(|&(_, to)| (plane[to.index()], to));
            // Parallel cables come last, so that neighbours in the order share no switch.
            let trunks = ports.chunk_by(|a, b| a.1 == b.1).flat_map(|trunk| trunk.iter().enumerate());
            let ports = trunks.sorted_by_key(|&(cable, _)| cable).map(|(_, &port)| port).collect_vec();
            plane[switch.index()] = ports.first().map_or(switch, |&(_, to)| plane[to.index()]);
            up[switch.index()] = ports;
        }
        UpPorts { fabric, links, routing, up, top_down }
    }

    /// By switch, the up ports from which every table and every further choice leads to `leaf`
    /// by a shortest climb and descent.
    fn towards(&self, leaf: SwitchId, restriction: &Restriction) -> Vec<Vec<Port>> {
        const UNREACHED: u32 = u32::MAX / 2;
        let rank = |s: SwitchId| self.routing.structure.ranks[s.index()];
        let mut hops = vec![UNREACHED; self.up.len()];
        // A packet that has descended the order must never climb it. So a choice goes the same
        // way in that order as the table's port, and downwards only where the tables go on down.
        let lids = self.fabric.hosts_of(leaf).flat_map(|host| self.fabric.lids(Node::Endpoint(host)));
        let descends = |switch: SwitchId| {
            let mut exits =
                lids.clone().filter_map(|lid| self.links.at(switch, self.routing.lft.get(switch, lid)));
            exits.all(|link| rank(self.links[link].to) > rank(switch))
        };
        hops[leaf.index()] = 0;
        for &switch in self.top_down.iter().rev() {
            if hops[switch.index()] < UNREACHED {
                for &(_, to) in &self.up[switch.index()] {
                    hops[to.index()] = hops[switch.index()] + 1;
                }
            }
        }
        let mut choices = vec![Vec::new(); self.up.len()];
        for &switch in &self.top_down {
            if hops[switch.index()] < UNREACHED {
                continue;
            }
            let legal = |&&(_, to): &&(Port, SwitchId)| rank(to) < rank(switch) || descends(to);
            let up = &self.up[switch.index()];
            let nearest = up.iter().filter(legal).map(|&(_, to)| hops[to.index()]).min();
            let Some(nearest) = nearest.filter(|&hops| hops < UNREACHED) else { continue };
            let mut best =
                up.iter().filter(legal).filter(|&&(_, to)| hops[to.index()] == nearest).collect_vec();
            if best.iter().any(|&&(_, to)| rank(to) < rank(switch)) {
                best.retain(|&&(_, to)| rank(to) < rank(switch));
            }
            hops[switch.index()] = nearest + 1;
            if restriction.allows_stage(self.routing.structure.levels[switch.index()]) {
                choices[switch.index()] = best.iter().map(|&&(port, _)| port).collect();
            }
        }
        choices
    }
}
