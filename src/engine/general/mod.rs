//! The general engine: any connected fabric, on any number of VLs.
//!
//! All links are put in one order. On one VL a route only rises in it. On two, a route rises on
//! VL 0 and may then fall on VL 1, which SL2VL can tell from the two ports alone. Either way
//! channels are taken in a fixed order, by switches' own packets too, so none wait in a cycle.
//!
//! The order is fitted to the traffic (`learn`), starting from several guesses, and up/down is
//! the guess that always works; `detour` joins the few pairs that another leaves apart. With VLs
//! to spare, `layers` lets some pairs break the order on path SLs. The cost is one shortest-path search per LID and pass.

mod guess;
mod layers;
mod learn;
mod router;

use itertools::Itertools;
use rayon::prelude::*;

use super::columns::{self, Target};
use super::detour::{self, Protect, Rules};
use super::{Engine, Task, fat_tree, kns, queuing};
use crate::error::{Error, Result};
use crate::fabric::{Links, Port, SwitchId};
use crate::routing::{Routing, Sl2Vl, SwitchSl2Vl, Vl, VlMap};
use crate::topology::Shape;
use router::{Order, Router};

/// The link visits that balancing may take, and the passes that are worth making.
const EFFORT: usize = 150_000_000;
const PASSES: std::ops::RangeInclusive<usize> = 1..=5;

/// On one VL the order leaves a few links far busier than the rest. In tables of up to this many
/// entries, one in a hundred may take further turns to relieve them.
const POLISHED_UP_TO: usize = 1_000_000;

/// Routes that depend on path SLs must be this much better to be worth their risk.
const LAYERS_MARGIN: f64 = 0.98;

/// `width` is the most VLs that it may use; `why` says why this engine runs.
pub(super) fn route(task: &Task, shape: &Shape, width: u8, why: &str) -> Result<(Routing, String)> {
    let (mut routing, method) = match shape {
        Shape::FatTree(tree) => {
            (fat_tree::route(task, &tree.levels)?.0, "up/down routes along its levels".into())
        }
        // More VLs need the plugin or path SLs, so they are used only when offered.
        _ => best(
            task,
            shape,
            if task.preset.vls.is_some() && task.preset.allows_per_port() { width } else { 1 },
        )?,
    };
    routing.engine = Engine::General.to_string();
    Ok((routing, format!("{why}: {method}")))
}

fn best(task: &Task, shape: &Shape, width: u8) -> Result<(Routing, String)> {
    let welcome = if let Shape::Kns(shape) = shape { kns::hub_turns(task.links, shape) } else { Vec::new() };
    let entries = task.fabric.switch_count() * task.fabric.host_count();
    let spare = if width == 1 && entries <= POLISHED_UP_TO { entries / 100 } else { 0 };
    let rules = Rules { spare, welcome: &welcome, ..Rules::new(Protect::Everything) };
    for order in learn::orders(task, shape, width > 1) {
        let (mut routing, strain) = tables(task, &order, None)?;
        if detour::complete(task, &mut routing, rules).is_err() {
            continue;
        }
        if width > 2 && queuing::lane_count(task.preset) == 1 {
            let layered =
                layers::route(task, &order, width)?.filter(|(_, own)| *own < strain * LAYERS_MARGIN);
            if let Some((routing, _)) = layered {
                return Ok((routing, "short routes, some kept apart by path SLs".into()));
            }
        }
        let fall = if order.may_fall { ", then fall on a second VL" } else { "" };
        return Ok((routing, format!("routes that rise in an order of the links{fall}")));
    }
    Err(Error::Unfit { engine: Engine::General.to_string(), reason: "the fabric is in pieces".into() })
}

fn falling_on_vl_1(task: &Task, order: &Order) -> Sl2Vl {
    let table = |switch: SwitchId| {
        let link = |port: Port| task.links.at(switch, port);
        SwitchSl2Vl::from_fn(task.fabric[switch].ports, |input, output| {
            let falls = link(input)
                .zip(link(output))
                .is_some_and(|(back, out)| order.place[out] < order.place[task.links[back].reverse as usize]);
            if falls { VlMap::from_fn(|_| Vl(1)) } else { VlMap::ZERO }
        })
    };
    let switches = task.fabric.switch_ids().map(table).collect();
    Sl2Vl::PerPort { switches, endpoints: vec![VlMap::ZERO; task.fabric.endpoints().len()] }
}

/// Balanced tables, and the strain on their links. Routes break the order only if there is a
/// `fine` for it; without one, a switch that cannot keep to it gets no route.
fn tables(task: &Task, order: &Order, fine: Option<f32>) -> Result<(Routing, f64)> {
    let route = |router: &mut Router, target: SwitchId| match fine {
        Some(fine) => router.route(order, target, fine),
        None => router.route_safely(order, target),
    };
    let mut routing = task.blank()?;
    let mut targets = columns::targets(task.fabric, &mut routing.lft);
    let mut router = Router::new(task);
    let passes =
        (EFFORT / (routing.host_order.len() * task.links.len()).max(1)).clamp(*PASSES.start(), *PASSES.end());
    let most_hosts = targets.iter().map(|target| target.hosts.len()).max().unwrap_or(0);
    // One host of each switch at a time, so that no part of the fabric takes the best links first.
    for (round, nth) in (0..passes).cartesian_product(0..most_hosts).map(|(_, nth)| nth).enumerate() {
        (task.progress)("balancing", round, passes * most_hosts);
        for target in &mut targets {
            let Some(column) = target.hosts.get_mut(nth) else { continue };
            let sent = column.host.map_or(&[][..], |host| task.demand.towards(host));
            router.lift(column.entries, target.switch, sent);
            route(&mut router, target.switch);
            router.lay(column.entries, sent);
        }
    }
    targets
        .par_iter_mut()
        .for_each_with(router.clone(), |router, target| unloaded(task.links, router, &route, target));
    if order.may_fall {
        (routing.sl2vl, routing.lanes.width) = (falling_on_vl_1(task, order), 2);
    }
    Ok((routing, router.strain()))
}

/// The LIDs that carry no load: a host's further ones shun the links of those before.
fn unloaded(links: &Links, router: &mut Router, route: &dyn Fn(&mut Router, SwitchId), target: &mut Target) {
    for column in &mut target.others {
        let base = target.hosts.iter().find(|base| column.host.is_none() || base.host == column.host);
        match (base, column.host) {
            (Some(base), None) => column.copy(base.entries, target.switch),
            _ => {
                if column.offset <= 1 {
                    router.shun_nothing();
                    base.into_iter().for_each(|base| router.shun(links, base.entries));
                }
                route(router, target.switch);
                router.write(column.entries);
                router.shun(links, column.entries);
            }
        }
    }
}
