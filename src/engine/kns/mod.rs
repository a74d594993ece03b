//! The engine for a KNS (k-ary n-direct s-indirect): Hybrid-DOR, with a second VL for switch LIDs.
//!
//! A packet corrects its coordinates one dimension after another, crossing that line's crossbar,
//! or its tree by climbing and then descending. Channels are taken in the order of dimensions,
//! and up before down within one, so traffic between routers closes no cycle on one VL.
//!
//! Traffic to and from an indirect switch must turn back into an earlier dimension. On one VL that
//! closes a credit loop, which the published routing accepts. Two rules avoid it:
//!
//! - Traffic *to* an indirect switch turns back only at the hub coordinate (`grid::hub_turns`).
//! - Traffic *from* one descends to a router on VL 1, by turns that no other traffic takes. No
//!   packet on VL 0 ever waits for those channels, so they lie on no cycle, and from that router
//!   on the packet is like a host's.
//!
//! A turn back also leads onto VL 1 for one link. A whole KNS does not need that, but it lets a
//! crossbar that has lost its cable to the hub be reached through another router.
//!
//! It costs one pass over the switches per switch, and balancing where lines are trees.

mod around_faults;
mod dimension_order;
pub(super) mod grid;
mod line;

use itertools::Itertools;

use super::detour::DetourRules;
use super::paths::Paths;
use super::{Engine, Guarantees, Preset, Problem, Routed, Scope, structured};
use crate::error::Result;
use crate::fabric::SwitchId;
use crate::topology::{Kns, Shape};
use around_faults::AroundFaults;
use dimension_order::DimensionOrder;
use grid::{coordinates, height, hub_turns};

pub(super) struct KnsEngine;

impl Engine for KnsEngine {
    fn name(&self) -> &'static str {
        "kns"
    }

    fn suits(&self, shape: &Shape) -> bool {
        matches!(shape, Shape::Kns(_))
    }

    /// A user who names this engine gets the routing as published, on one VL.
    fn guarantees(&self, preset: &Preset) -> Guarantees {
        let scope = if preset.engine.named().is_some() { Scope::Adapters } else { Scope::AllLids };
        Guarantees { scope, ..Guarantees::FULL }
    }

    fn route(&self, problem: &Problem, shape: &Shape, vls: u8) -> Result<Routed> {
        let Problem { fabric, links, preset, .. } = *problem;
        let kns = match shape {
            Shape::Kns(kns) => kns,
            _ => &Kns::recognise(fabric, links, &preset.shape).map_err(|reason| self.unfit(reason))?,
        };
        let scope = self.guarantees(preset).scope;
        let around_faults = AroundFaults::new(links, kns).filter(|_| scope == Scope::AllLids);
        if scope == Scope::AllLids {
            self.check_second_vl(problem, around_faults.is_none() && !kns.flaws.is_empty(), vls)?;
        }
        let mut routing = self.blank_routing(problem)?;
        let paths: Box<dyn Paths> = match around_faults {
            Some(paths) => {
                routing.sl2vl = paths.sl2vl(problem);
                Box::new(paths)
            }
            None => {
                let paths = DimensionOrder::new(problem, kns, scope);
                if scope == Scope::AllLids {
                    routing.sl2vl = paths.sl2vl(problem);
                }
                Box::new(paths)
            }
        };
        let (method, check_cdg) = match scope {
            Scope::AllLids => {
                routing.lanes.width = 2;
                // The argument above takes each line's network for a tree, which a miswired one need not be.
                ("the fabric is a KNS: Hybrid-DOR, and a second VL for switch LIDs", kns.stages > 1)
            }
            Scope::Adapters => {
                // The published routing does not provide for adapters on indirect switches.
                let mut homes = fabric.endpoints().iter().map(|endpoint| endpoint.position.switch);
                ("the fabric is a KNS: Hybrid-DOR", homes.any(|switch| height(kns, switch) > 0))
            }
        };
        let row_first = |switch: &SwitchId| coordinates(kns, *switch).iter().rev().collect_vec();
        routing.structure.host_order =
            fabric.switch_ids().sorted_by_cached_key(row_first).flat_map(|s| fabric.hosts_of(s)).collect();
        routing.structure.groups =
            fabric.switch_ids().map(|s| coordinates(kns, s).last().map_or(0, |&row| row as u32)).collect();
        let rules =
            DetourRules { preferred_turns: &hub_turns(links, kns), check_cdg, ..DetourRules::new(scope) };
        structured::route(problem, &*paths, rules, &mut routing)
            .map_err(|error| self.unfit(error.explain(fabric)))?;
        Ok(Routed { routing, reason: structured::describe(method, &kns.flaws) })
    }
}

impl KnsEngine {
    /// Leaves the fabric to the general engine where there is no second VL, or where that engine
    /// would make better use of it.
    fn check_second_vl(&self, problem: &Problem, needs_detours: bool, vls: u8) -> Result<()> {
        match problem.obstacle_to_second_vl("Hybrid-DOR with no credit loop for switch LIDs", vls) {
            Some(obstacle) => Err(self.unfit(obstacle)),
            None if problem.preset.vls.is_some() && needs_detours => Err(self.unfit(
                "the fabric is a damaged KNS, whose detours spread better with the VLs on offer".into(),
            )),
            None => Ok(()),
        }
    }
}
