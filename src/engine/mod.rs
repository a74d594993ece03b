//! The routing algorithms. Their tables are not trusted: the caller has them verified.
//!
//! | Part | Modules |
//! |---|---|
//! | What an engine is, and the list of them | `interface`, `registry`, `preset` |
//! | The engines | `fat_tree`, `dragonfly`, `kns`, `hyperx`, `general` |
//! | What they balance for | `traffic_matrix`, `link_loads`, `tuning` |
//! | From allowed paths to tables | `paths`, `up_down`, `structured`, `balance`, `multipath` |
//! | Routing around faults | `cdg`, `detour`, `repair` |
//! | On top of any routing | `queuing`, `multicast`, `jobs` |

mod balance;
mod cdg;
mod columns;
mod detour;
mod dragonfly;
mod fat_tree;
mod general;
mod hop_choices;
mod hyperx;
mod interface;
mod jobs;
mod kns;
mod link_loads;
pub(crate) mod multicast;
mod multipath;
mod paths;
mod preset;
mod queuing;
mod registry;
mod repair;
mod route_tree;
mod structured;
#[cfg(test)]
pub(crate) mod tests;
mod traffic_matrix;
mod tuning;
mod up_down;

pub(crate) use hop_choices::hop_choices;
pub(crate) use jobs::fit_jobs;
pub use preset::Preset;
pub(crate) use preset::{Ceiling, Scheme};
pub(crate) use registry::EngineChoice;
pub(crate) use repair::{Lineage, repair};
pub(crate) use traffic_matrix::Roles;

use crate::error::{Error, Result};
use crate::fabric::{Fabric, Links};
use crate::progress::Progress;
use crate::routing::Routing;
use crate::topology::Shape;
use interface::{Engine, Guarantees, Problem, Routed, Scope};

/// Routes a connected fabric whose LIDs are valid. Also says how it did so, and why.
pub(crate) fn route(
    fabric: &Fabric,
    links: &Links,
    shape: &Shape,
    preset: &Preset,
    progress: Progress,
) -> Result<(Routing, String)> {
    progress("routing", 0, 0);
    let problem = Problem::new(fabric, links, preset, progress)?;
    let vls = queuing::widest_lane(preset)?;
    let Routed { mut routing, mut reason } = match preset.engine.named() {
        Some(engine) => engine.route(&problem, shape, vls)?,
        None => route_by_shape(&problem, shape, vls)?,
    };
    if let Some(remark) = queuing::apply(&problem, shape, &mut routing)? {
        reason = format!("{reason}; {remark}");
    }
    Ok((routing, reason))
}

/// Uses the engine for the fabric's shape, and the general engine where there is none or it fails.
fn route_by_shape(problem: &Problem, shape: &Shape, vls: u8) -> Result<Routed> {
    let why = match registry::for_shape(shape).map(|engine| engine.route(problem, shape, vls)) {
        None => "the fabric is no fat-tree, dragonfly, KNS or HyperX".into(),
        Some(Err(Error::Unfit { reason, .. })) => reason,
        Some(outcome) => return outcome,
    };
    general::route(problem, shape, vls, &why)
}
