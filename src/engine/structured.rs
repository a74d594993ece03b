//! What the dragonfly and KNS engines share: from a rule for paths to complete tables.

use rayon::prelude::*;

use super::detour::{self, Rules, Stuck};
use super::paths::{PathDag, Paths};
use super::{Task, balance, columns, multipath};
use crate::routing::Routing;

/// Follows the rule where the cables for it exist, and detours where they do not.
pub(super) fn route(
    task: &Task,
    paths: &dyn Paths,
    rules: Rules,
    routing: &mut Routing,
) -> Result<(), Stuck> {
    let mut targets = columns::targets(task.fabric, &mut routing.lft);
    let choices = targets.par_iter_mut().map_init(PathDag::default, |dag, target| {
        paths.towards(target.switch, dag);
        let mut columns = target.hosts.iter_mut().chain(&mut target.others);
        if let Some(first) = columns.next() {
            dag.fill(task.links, first.entries);
            columns.for_each(|column| column.copy(first.entries, target.switch));
        }
        dag.has_choice() && !target.hosts.is_empty()
    });
    if choices.reduce(|| false, |a, b| a || b) {
        balance::balance(task, paths, &mut targets, &[]);
        if task.fabric.lmc() > 0 {
            targets.par_iter_mut().for_each_init(PathDag::default, |dag, target| {
                paths.towards(target.switch, dag);
                multipath::spread_over_dag(task.links, dag, target);
            });
        }
    }
    detour::complete(task, routing, rules)
}
