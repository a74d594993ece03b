//! The general engine.

use itertools::Itertools;

use super::paths::{PathDag, Paths};
use super::up_down::UpDown;
use super::{Engine, Task, balance, columns, multipath};
use crate::error::Result;
use crate::routing::Routing;
use crate::topology::Shape;

pub(super) fn route(task: &Task, _: &Shape, _: u8, why: &str) -> Result<(Routing, String)> {
    let Task { fabric, links, .. } = *task;
    let distance = links.distances(fabric.switch_ids().take(1));
    let order = fabric.switch_ids().sorted_by_key(|switch| distance[switch.index()]).collect();
    let up_down = UpDown::new(links, order, |_| 1);
    let mut routing = task.blank()?;
    let mut targets = columns::targets(fabric, &mut routing.lft);
    up_down.route_unloaded(&mut targets);
    balance::balance(task, &up_down, &mut targets, &[]);
    let mut dag = PathDag::default();
    for target in targets.iter_mut().filter(|_| fabric.lmc() > 0) {
        up_down.towards(target.switch, &mut dag);
        multipath::spread_over_dag(links, &dag, target);
    }
    routing.engine = Engine::General.to_string();
    Ok((routing, format!("{why}: up/down routes")))
}
