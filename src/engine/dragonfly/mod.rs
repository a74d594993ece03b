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

mod around_faults;
mod minimal;
mod plus;

use itertools::Itertools;

use super::detour::DetourRules;
use super::paths::Paths;
use super::{Engine, Problem, Routed, Scope, queuing, structured};
use crate::error::Result;
use crate::fabric::{Fabric, Links, PerSwitch, Port, SwitchId};
use crate::routing::{Routing, Sl2Vl, SwitchSl2Vl, Vl, VlMap};
use crate::topology::{Dragonfly, DragonflyPlus, Shape};
use around_faults::AroundFaults;
use minimal::Minimal;
use plus::WithSpines;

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
        let paths = AroundFaults::new(problem.links, Minimal::new(problem.links, &groups, None));
        routing.sl2vl = vc_shifting(problem.fabric, problem.links, &groups, paths.shifting_turns());
        routing.lanes.width = 2;
        self.fill(problem, &groups, &paths, &mut routing)?;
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

/// VL 1 from a global input to a local output, and at the given turns between three switches.
/// VL 0 everywhere else.
fn vc_shifting(
    fabric: &Fabric,
    links: &Links,
    groups: &PerSwitch<u32>,
    turns: impl Iterator<Item = [SwitchId; 3]>,
) -> Sl2Vl {
    let turns_at = turns.map(|[from, via, to]| (via, (from, to))).into_group_map();
    let table = |switch: SwitchId| {
        let far_end = |port: Port| links.step(switch, port).map(|(_, to)| to);
        let is_local = |port: Port| far_end(port).map(|to| groups[to] == groups[switch]);
        let row = |shifts: bool| if shifts { VlMap::from_fn(|_| Vl(1)) } else { VlMap::ZERO };
        let Some(turns) = turns_at.get(&switch) else {
            let classes = |local: bool| {
                (0..=fabric[switch].ports)
                    .map(|port| u8::from(is_local(Port(port)) == Some(local)))
                    .collect_vec()
            };
            return SwitchSl2Vl::from_classes(&classes(false), &classes(true), |from_global, to_local| {
                row(from_global & to_local == 1)
            });
        };
        SwitchSl2Vl::from_fn(fabric[switch].ports, |input, output| {
            let is_listed = || far_end(input).zip(far_end(output)).is_some_and(|ends| turns.contains(&ends));
            row(is_local(output) == Some(true) && (is_local(input) == Some(false) || is_listed()))
        })
    };
    Sl2Vl::PerPort {
        switches: fabric.switch_ids().map(table).collect(),
        endpoints: vec![VlMap::ZERO; fabric.endpoints().len()],
    }
}
