//! Carries a routing over to a fabric that has changed, and changes as little as it can.
//!
//! Routes belong to positions, so a replaced adapter or switch takes over its predecessor's.
//! Entries whose path still arrives are kept, and `detour` fills in the rest.

mod carry_over;
mod lineage;

pub(crate) use lineage::Lineage;

use super::detour::{self, DetourError, DetourRules};
use super::kns::grid::hub_turns;
use super::{Preset, Problem, fat_tree};
use crate::error::Result;
use crate::fabric::{Fabric, Lid, Links};
use crate::progress::Progress;
use crate::routing::Routing;
use crate::topology::Shape;
use carry_over::CarryOver;

pub(crate) struct Repaired {
    /// The repaired routing, or why the old routes cannot be kept.
    pub routing: std::result::Result<Routing, String>,
    /// The number of entries that were changed only for balance.
    pub rebalanced: usize,
}

/// Up to `change_budget` entries that work may be changed for balance.
pub(crate) fn repair(
    (old, routing): (&Fabric, &Routing),
    (fabric, links, shape): (&Fabric, &Links, &Shape),
    lineage: &Lineage,
    preset: &Preset,
    change_budget: usize,
    progress: Progress,
) -> Result<Repaired> {
    progress("repairing", 0, 0);
    let problem = Problem::new(fabric, links, preset, progress)?;
    let carry_over = CarryOver { old, routing, fabric, lineage };
    let levels = carry_over.levels(shape);
    let (ranks, groups) = match &levels {
        Some(levels) => {
            let (ranks, groups) = fat_tree::ranks_and_groups(&problem, levels, carry_over.pivot());
            (Some(ranks), groups)
        }
        None => (None, carry_over.groups()),
    };
    let (former, working) = carry_over.tables(links, ranks.as_ref())?;
    let mut routing = carry_over.routing(working);
    routing.structure.levels = levels.unwrap_or_default().to_vec();
    routing.structure.ranks = ranks.as_deref().unwrap_or_default().to_vec();
    routing.structure.groups = groups;
    if preset.ceiling.is_some_and(|ceiling| !ceiling.admits(&routing)) {
        let why = "the old routes need more VLs or SL2VL tables than the deployment carries";
        return Ok(Repaired { routing: Err(why.into()), rebalanced: 0 });
    }
    let rules = DetourRules {
        old: Some(&former),
        preferred_turns: &if let Shape::Kns(kns) = shape { hub_turns(links, kns) } else { Vec::new() },
        ranks: ranks.as_ref(),
        // Without an up/down order to hold them to, only a check shows that the old routes have no loop.
        check_cdg: ranks.is_none(),
        ..DetourRules::new(preset.guarantees().scope)
    };
    let mut outcome = detour::complete(&problem, &mut routing, rules);
    let mut rebalanced = 0;
    if outcome.is_ok() && change_budget > 0 {
        let repaired = routing.lft.clone();
        outcome = detour::complete(
            &problem,
            &mut routing,
            DetourRules { old: Some(&repaired), change_budget, ..rules },
        );
        let differences = |lid: Lid| {
            repaired.column(lid).iter().zip(routing.lft.column(lid)).filter(|(a, b)| a != b).count()
        };
        rebalanced = (0..=repaired.top().0).map(Lid).map(differences).sum();
    }
    let routing = match outcome {
        Ok(()) => Ok(routing),
        Err(DetourError::Cyclic) if routing.path_sl.is_some() && routing.lanes.queues == 1 => {
            Err("the old routes depend on path SLs".into())
        }
        Err(DetourError::Cyclic) => Err("the old routes can close a credit loop".into()),
        Err(error) => Err(error.explain(fabric)),
    };
    Ok(Repaired { routing, rebalanced })
}
