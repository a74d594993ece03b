//! The engine for a HyperX or a hypercube: dimension order, on one VL.
//!
//! A packet corrects its coordinates one after another, with one hop each. Channels are so taken in the
//! order of their dimensions, by the switches' own packets too, and no cycle can form. Parallel cables
//! are balanced. With cables missing, the general engine fits this order to the faults.

use itertools::Itertools;

use super::detour::DetourRules;
use super::paths::{Exit, PathDag, Paths};
use super::{Engine, Problem, Routed, Scope, structured};
use crate::error::Result;
use crate::fabric::{Links, SwitchId};
use crate::topology::{Hyperx, Shape};

pub(super) struct HyperxEngine;

impl Engine for HyperxEngine {
    fn name(&self) -> &'static str {
        "hyperx"
    }

    fn suits(&self, shape: &Shape) -> bool {
        matches!(shape, Shape::Hyperx(_))
    }

    fn route(&self, problem: &Problem, _shape: &Shape, _vls: u8) -> Result<Routed> {
        let Problem { fabric, links, .. } = *problem;
        let hyperx =
            Hyperx::recognise(fabric, links).ok_or_else(|| self.unfit("the fabric is no HyperX".into()))?;
        if hyperx.missing > 0 {
            return Err(self.unfit(format!("the fabric is a HyperX that lacks {} cable(s)", hyperx.missing)));
        }
        let mut routing = self.blank_routing(problem)?;
        let place = |switch: &SwitchId| {
            hyperx.coordinates.iter().rev().map(|values| values[switch.index()]).collect_vec()
        };
        let in_order = fabric.switch_ids().sorted_by_cached_key(place);
        routing.structure.host_order = in_order.flat_map(|switch| fabric.hosts_of(switch)).collect();
        let paths = DimensionOrder { links, coordinates: &hyperx.coordinates };
        structured::route(problem, &paths, DetourRules::new(Scope::AllLids), &mut routing)
            .map_err(|error| self.unfit(error.explain(fabric)))?;
        Ok(Routed { routing, reason: "the fabric is a HyperX: dimension order".into() })
    }
}

struct DimensionOrder<'a> {
    links: &'a Links,
    coordinates: &'a [Vec<u32>],
}

impl Paths for DimensionOrder<'_> {
    fn towards(&self, target: SwitchId, dag: &mut PathDag) {
        let first_wrong = |at: SwitchId| {
            self.coordinates.iter().position(|values| values[at.index()] != values[target.index()])
        };
        let wrong =
            self.links.switches().map(|switch| first_wrong(switch).unwrap_or(usize::MAX)).collect_vec();
        for dimension in (0..self.coordinates.len()).rev() {
            for switch in wrong.iter().positions(|&first| first == dimension).map(SwitchId::new) {
                let exits = self.links.outgoing(switch).map(|link| Exit::of(self.links, link));
                dag.push(switch, exits.filter(|exit| wrong[exit.to.index()] > dimension));
            }
        }
    }
}
