//! The dragonfly engine: Kim and Dally's minimal routing, with VC shifting.
//!
//! A route is at most a local hop, a global hop and a local hop. Every SL is on VL 0, but on VL 1
//! from a global input to a local output:
//!
//! ```text
//! source ──local, VL 0──▶ gateway ══global, VL 0══▶ gateway ──local, VL 1──▶ destination
//! ```
//!
//! Channels are therefore taken in that order, and no cycle can form. In a Dragonfly+ the first
//! local hop climbs and the last descends, so they differ already and one VL is enough.
//!
//! It costs one pass over the local links per switch, and balancing where cables are parallel.

use itertools::Itertools;

use super::detour::DetourRules;
use super::dragonfly_plus::WithSpines;
use super::paths::{Exit, PathDag, Paths};
use super::{Engine, Problem, Routed, Scope, queuing, structured};
use crate::error::Result;
use crate::fabric::{Fabric, Link, Links, PerSwitch, Port, SwitchId};
use crate::routing::{Routing, Sl2Vl, SwitchSl2Vl, Vl, VlMap};
use crate::topology::{Dragonfly, DragonflyPlus, Shape};

pub(super) struct DragonflyEngine;

impl Engine for DragonflyEngine {
    fn name(&self) -> &'static str {
        "dragonfly"
    }

    fn suits(&self, shape: &Shape) -> bool {
        matches!(shape, Shape::Dragonfly(_) | Shape::DragonflyPlus(_))
    }

    fn route(&self, problem: &Problem, shape: &Shape, vls: u8) -> Result<Routed> {
        let (fabric, links, hints) = (problem.fabric, problem.links, &problem.preset.shape);
        match shape {
            Shape::Dragonfly(shape) => self.route_with_shifting(problem, shape, vls),
            Shape::DragonflyPlus(shape) => self.route_plus(problem, shape),
            _ => match Dragonfly::recognise(fabric, links, hints) {
                Ok(shape) => self.route_with_shifting(problem, &shape, vls),
                Err(reason) => {
                    let shape = DragonflyPlus::recognise(fabric, links, hints);
                    self.route_plus(problem, &shape.map_err(|_| self.unfit(reason))?)
                }
            },
        }
    }
}

impl DragonflyEngine {
    fn route_with_shifting(&self, problem: &Problem, shape: &Dragonfly, vls: u8) -> Result<Routed> {
        if let Some(obstacle) = problem.obstacle_to_second_vl("VC shifting on a dragonfly", vls) {
            // With queues asked for, the budget is more likely a mistake than a wish for other routes.
            if queuing::lane_count(problem.preset) > 1 {
                queuing::check_budget(problem.preset, 2)?;
            }
            return Err(self.unfit(obstacle));
        }
        let (groups, mut routing) = (shape.groups.clone().into(), self.blank_routing(problem)?);
        routing.sl2vl = vc_shifting(problem.fabric, problem.links, &groups);
        routing.lanes.width = 2;
        self.fill(problem, &groups, &Minimal::new(problem.links, &groups, None), &mut routing)?;
        let method = "the fabric is a dragonfly: minimal routes and VC shifting";
        Ok(Routed { routing, reason: structured::describe(method, &shape.flaws) })
    }

    fn route_plus(&self, problem: &Problem, shape: &DragonflyPlus) -> Result<Routed> {
        let (groups, levels) = (shape.groups.clone().into(), shape.levels.clone().into());
        let minimal = Minimal::new(problem.links, &groups, Some(&levels));
        let mut routing = self.blank_routing(problem)?;
        self.fill(
            problem,
            &groups,
            &WithSpines::new(minimal, problem.links, &groups, &levels),
            &mut routing,
        )?;
        let method = "the fabric is a Dragonfly+: minimal routes";
        Ok(Routed { routing, reason: structured::describe(method, &shape.flaws) })
    }

    fn fill(
        &self,
        problem: &Problem,
        groups: &PerSwitch<u32>,
        paths: &dyn Paths,
        routing: &mut Routing,
    ) -> Result<()> {
        let fabric = problem.fabric;
        let by_group = fabric.switch_ids().sorted_by_key(|&switch| groups[switch]);
        routing.structure.host_order = by_group.flat_map(|switch| fabric.hosts_of(switch)).collect();
        routing.structure.groups = groups.to_vec();
        structured::route(problem, paths, DetourRules::new(Scope::AllLids), routing)
            .map_err(|error| self.unfit(error.explain(fabric)))
    }
}

/// VL 1 from a global input to a local output, and VL 0 everywhere else.
fn vc_shifting(fabric: &Fabric, links: &Links, groups: &PerSwitch<u32>) -> Sl2Vl {
    let table = |switch: SwitchId| {
        let is_local =
            |port: u8| links.at(switch, Port(port)).map(|link| groups[links[link].to] == groups[switch]);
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

/// The paths with at most one global hop, and at most one local hop on either side of it.
struct Minimal<'a> {
    groups: &'a PerSwitch<u32>,
    /// In a Dragonfly+, leaves are at level 0 and spines at level 1.
    levels: Option<&'a PerSwitch<u8>>,
    local: PerSwitch<Vec<Exit>>,
    /// By group: the global links into it, in the order of the switches that they leave.
    entrances: Vec<Vec<(SwitchId, Exit)>>,
}

impl<'a> Minimal<'a> {
    fn new(links: &Links, groups: &'a PerSwitch<u32>, levels: Option<&'a PerSwitch<u8>>) -> Minimal<'a> {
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
}

impl Paths for Minimal<'_> {
    fn towards(&self, target: SwitchId, dag: &mut PathDag) {
        for switch in self.local[target].iter().map(|exit| exit.to).unique() {
            dag.push(switch, self.local[switch].iter().copied().filter(|exit| exit.to == target));
        }
        // The first local hop may lead to a gateway, or to a spine of the target's own group.
        let mut is_relay = PerSwitch::filled(self.groups.len(), false);
        self.local[target].iter().for_each(|exit| is_relay[exit.to] = self.is_spine(exit.to));
        for own in self.entrances[self.groups[target] as usize].chunk_by(|a, b| a.0 == b.0) {
            let gateway = own[0].0;
            dag.push(gateway, own.iter().map(|&(_, exit)| exit));
            is_relay[gateway] = dag.is_routed(gateway);
        }
        for (switch, local) in self.local.entries() {
            if !dag.is_routed(switch) && !self.is_spine(switch) {
                dag.push(switch, local.iter().copied().filter(|exit| is_relay[exit.to]));
            }
        }
    }
}
