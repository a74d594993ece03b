//! The routing algorithms. What they make is not trusted: `job` has it verified.

mod balance;
mod columns;
mod demand;
mod detour;
mod dragonfly;
mod dragonfly_plus;
mod fat_tree;
mod forest;
mod general;
mod kns;
pub(crate) mod multicast;
mod multipath;
mod paths;
mod preset;
mod queuing;
mod repair;
mod structured;
#[cfg(test)]
pub(crate) mod tests;
mod turns;
mod up_down;

pub(crate) use demand::Roles;
pub use preset::Preset;
pub(crate) use preset::{Ceiling, Engine, Scheme};
pub(crate) use repair::{Lineage, Repaired, repair};

use crate::error::{Error, Result};
use crate::fabric::{Fabric, Links, Node};
use crate::progress::Progress;
use crate::routing::{Lft, Routing};
use crate::topology::{Dragonfly, DragonflyPlus, Kns, Shape, Tree};
use demand::Demand;
use detour::Stuck;

/// What every engine is given.
struct Task<'a> {
    fabric: &'a Fabric,
    links: &'a Links,
    demand: Demand,
    preset: &'a Preset,
    progress: Progress<'a>,
}

impl<'a> Task<'a> {
    fn new(
        fabric: &'a Fabric,
        links: &'a Links,
        preset: &'a Preset,
        progress: Progress<'a>,
    ) -> Result<Task<'a>> {
        Ok(Task { fabric, links, demand: Demand::new(fabric, links, preset)?, preset, progress })
    }

    fn blank(&self) -> Result<Routing> {
        let mut routing =
            Routing::new(self.fabric, Lft::new(self.fabric.switch_count(), self.fabric.top_lid())?);
        routing.restriction = self.preset.multipath.clone();
        Ok(routing)
    }
}

/// Routes a connected fabric whose LIDs are valid. Also says which engine did it, and why.
pub(crate) fn route(
    fabric: &Fabric,
    links: &Links,
    shape: &Shape,
    preset: &Preset,
    progress: Progress,
) -> Result<(Routing, String)> {
    progress("routing", 0, 0);
    let task = Task::new(fabric, links, preset, progress)?;
    let width = queuing::widest_lane(preset)?;
    let (mut routing, reason) = match preset.engine {
        Engine::General => general::route(&task, shape, width, "as asked")?,
        Engine::Auto
            if matches!(shape, Shape::Kns(kns) if !kns.flaws.is_empty())
                && preset.vls.is_some()
                && preset.allows_per_port()
                && width > 1 =>
        {
            general::route(
                &task,
                shape,
                width,
                "the fabric is a damaged KNS, whose detours spread better with the VLs on offer",
            )?
        }
        Engine::Auto => match by_shape(&task, shape, width) {
            Err(Error::Unfit { reason, .. }) => general::route(&task, shape, width, &reason)?,
            routed => routed?,
        },
        named => by_shape(&task, &shape_for(&task, named, shape)?, width)?,
    };
    let remark = queuing::apply(&task, shape, &mut routing)?;
    Ok((routing, [reason].into_iter().chain(remark).collect::<Vec<_>>().join("; ")))
}

/// The fabric as the named engine needs it, which may be other than its first reading.
fn shape_for(task: &Task, engine: Engine, shape: &Shape) -> Result<Shape> {
    let (fabric, links, hints) = (task.fabric, task.links, &task.preset.shape);
    let shape = match (engine, shape) {
        (Engine::FatTree, Shape::FatTree(_))
        | (Engine::Dragonfly, Shape::Dragonfly(_) | Shape::DragonflyPlus(_))
        | (Engine::Kns, Shape::Kns(_)) => Ok(shape.clone()),
        (Engine::Dragonfly, _) => {
            Dragonfly::recognise(fabric, links, hints).map(Shape::Dragonfly).or_else(|reason| {
                DragonflyPlus::recognise(fabric, links, hints).map(Shape::DragonflyPlus).map_err(|_| reason)
            })
        }
        (Engine::Kns, _) => Kns::recognise(fabric, links, hints).map(Shape::Kns),
        _ => Tree::recognise(fabric, links).map(Shape::FatTree),
    };
    shape.map_err(|reason| unfit(engine, reason))
}

fn unfit(engine: Engine, reason: String) -> Error {
    Error::Unfit { engine: engine.to_string(), reason }
}

/// `width` is the most VLs that one lane may have.
fn by_shape(task: &Task, shape: &Shape, width: u8) -> Result<(Routing, String)> {
    let detours = if shape.flaws().is_some_and(|flaws| !flaws.is_empty()) {
        ", with detours around its faults"
    } else {
        ""
    };
    let with =
        |engine: Engine, method: &str, route: &dyn Fn(&mut Routing) -> std::result::Result<(), Stuck>| {
            let mut routing = task.blank()?;
            routing.engine = engine.to_string();
            route(&mut routing).map_err(|stuck| unfit(engine, stuck.explain(task.fabric)))?;
            Ok((routing, format!("{method}{detours}")))
        };
    let lacks_a_vl = width < 2 || !task.preset.allows_per_port();
    let needs_two_vls = |engine: Engine, what: &str| {
        let obstacle = match task.preset.ceiling {
            Some(Ceiling { per_port: false, .. }) => {
                " through the plugin, and the deployment loads files".into()
            }
            Some(Ceiling { vls, .. }) if usize::from(vls) < 2 * queuing::lane_count(task.preset) => {
                format!(" for each lane, and the deployment carries {vls} in all")
            }
            _ if queuing::lane_count(task.preset) > 1 => " for each lane, which is beyond the budget".into(),
            _ => ", and the budget is 1".into(),
        };
        Err(unfit(engine, format!("{what} needs 2 VLs{obstacle}")))
    };
    match shape {
        Shape::FatTree(tree) => fat_tree::route(task, &tree.levels),
        Shape::Dragonfly(_) if lacks_a_vl => {
            // With queues asked for, the budget is more likely a mistake than a wish for other routes.
            queuing::check_budget(task.preset, if queuing::lane_count(task.preset) > 1 { 2 } else { 1 })?;
            needs_two_vls(Engine::Dragonfly, "VC shifting on a dragonfly")
        }
        Shape::Dragonfly(shape) => {
            with(Engine::Dragonfly, "the fabric is a dragonfly: minimal routes and VC shifting", &|routing| {
                dragonfly::route(task, &shape.groups, None, routing)
            })
        }
        Shape::DragonflyPlus(shape) => {
            with(Engine::Dragonfly, "the fabric is a Dragonfly+: minimal routes", &|routing| {
                dragonfly::route(task, &shape.groups, Some(&shape.levels), routing)
            })
        }
        Shape::Kns(shape) if task.preset.accepts_switch_lid_loops() => {
            with(Engine::Kns, "the fabric is a KNS: Hybrid-DOR", &|routing| {
                kns::route_on_one_vl(task, shape, routing)
            })
        }
        Shape::Kns(_) if lacks_a_vl => {
            needs_two_vls(Engine::Kns, "Hybrid-DOR with no credit loop for switch LIDs")
        }
        Shape::Kns(shape) => with(
            Engine::Kns,
            "the fabric is a KNS: Hybrid-DOR, and a second VL for switch LIDs",
            &|routing| kns::route(task, shape, routing),
        ),
        Shape::Irregular => Err(unfit(Engine::Auto, "the fabric is no fat-tree, dragonfly or KNS".into())),
    }
}

impl Stuck {
    fn explain(&self, fabric: &Fabric) -> String {
        match self {
            Stuck::At(switch) => {
                format!("no detour from {} is free of credit loops", fabric.label(Node::Switch(*switch)))
            }
            Stuck::Cyclic => {
                "adapters sit where the shape has none, and their traffic would close a credit loop".into()
            }
        }
    }
}
