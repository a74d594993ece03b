//! Turns an engine's rule for paths into complete tables.

use rayon::prelude::*;

use super::detour::{self, DetourError, DetourRules};
use super::paths::{PathDag, Paths};
use super::tuning::detour::REBALANCED_UP_TO;
use super::{Problem, balance, columns, multipath};
use crate::routing::Routing;
use crate::topology::Flaws;

/// Follows the rule where the cables for it exist, balances where it leaves a choice, and takes
/// detours where cables are missing. `routing` must have its SL2VL and lane width already.
pub(super) fn route(
    problem: &Problem,
    paths: &dyn Paths,
    rules: DetourRules,
    routing: &mut Routing,
) -> Result<(), DetourError> {
    let Problem { fabric, links, .. } = *problem;
    let mut targets = columns::targets(fabric, &mut routing.lft);
    let new_dag = || PathDag::new(links);
    let has_choice = targets.par_iter_mut().map_init(new_dag, |dag, target| {
        dag.build(paths, target.switch);
        let mut columns = target.hosts.iter_mut().chain(&mut target.others);
        if let Some(first) = columns.next() {
            dag.write_first_exits(links, first.entries);
            columns.for_each(|column| column.copy(first.entries, target.switch));
        }
        dag.has_choice() && !target.hosts.is_empty()
    });
    if has_choice.reduce(|| false, |a, b| a || b) {
        if !(paths.avoids_faults() && balance::balance_sparse(problem, paths, &mut targets)) {
            balance::balance(problem, paths, &mut targets, &[], None);
        }
        if fabric.lmc() > 0 {
            targets.par_iter_mut().for_each_init(new_dag, |dag, target| {
                dag.build(paths, target.switch);
                multipath::spread_over_dag(links, dag, target);
            });
        }
    }
    let entries = fabric.switch_count() * fabric.host_count();
    let change_budget = if paths.avoids_faults() && entries <= REBALANCED_UP_TO { entries / 100 } else { 0 };
    detour::complete(problem, routing, DetourRules { change_budget, ..rules })
}

/// The reason to report for a shape that was routed by `method`.
pub(super) fn describe(method: &str, flaws: &Flaws) -> String {
    if flaws.is_empty() { method.into() } else { format!("{method}, with detours around its faults") }
}
