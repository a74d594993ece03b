//! Splits an update of the forwarding tables into stages that are safe in any order of switches.
//!
//! A stage takes an entry only if the CDG stays acyclic with the old and the new port both allowed
//! at every switch, and if no mix has a forwarding loop or drops a packet that arrives now. So the
//! search is its own proof. It is greedy, since the best order is hard to find in general.
//!
//! Where no entry can change, some are withdrawn: they get no route until their turn comes. That is
//! always safe, because it only removes dependencies, and once all are withdrawn every mix is a
//! subset of the new tables.

mod mix;
mod ordered;

use itertools::Itertools;

use super::sl_classes::{SlChoice, SlClasses};
use super::{Cdg, Context, sweep};
use crate::fabric::{Fabric, Lid, Node, Port, SwitchId};
use crate::progress::SILENT;
use crate::routing::{Lft, Routing, arrivals};
use mix::Mix;
use ordered::{Dependency, OrderedCdg};

/// Each stage takes a sweep of OpenSM, so after this many the remaining entries are withdrawn.
const MOST_STAGES: usize = 24;
/// The same after the search has looked at this many entries and dependencies, which takes seconds.
const EFFORT: usize = 600_000_000;

#[derive(Clone, Debug, Default)]
pub(crate) struct Stages {
    /// For each stage that comes before the new tables: the columns that it changes.
    pub columns: Vec<Vec<(Lid, Vec<u8>)>>,
    /// The hosts that some switches reach before and after the update, but not in every stage.
    pub paused: Vec<(Node, Vec<SwitchId>)>,
}

/// Which entries of a column go first where they cannot all change at once.
#[derive(Clone, Copy)]
enum First {
    /// Those nearest to the destination, so that a packet that has left its old path is on its new one.
    Downstream,
    /// Those nearest to the sources, so that old paths are empty before they change.
    Upstream,
}

/// One LID whose entries change.
#[derive(Clone)]
struct Column<'a> {
    target: Node,
    lid: Lid,
    old: &'a [u8],
    now: Vec<u8>,
    new: &'a [u8],
    /// Switches whose route arrived in `old`, and then did not.
    paused: Vec<SwitchId>,
}

impl Column<'_> {
    fn pending(&self) -> impl Iterator<Item = usize> {
        self.now.iter().zip(self.new).positions(|(now, new)| now != new)
    }

    /// The present entries, with those of some switches replaced.
    fn with(&self, switches: impl IntoIterator<Item = usize>, port: impl Fn(usize) -> u8) -> Vec<u8> {
        let mut entries = self.now.clone();
        switches.into_iter().for_each(|switch| entries[switch] = port(switch));
        entries
    }
}

/// `old` holds the installed tables under the ids and LIDs of `fabric`. With `lanes_change` the two
/// routings differ in SL2VL or path SLs, so that only the entries they share are safe under both.
pub(crate) fn stages(fabric: &Fabric, old: &Lft, new: &Routing, any_sl: bool, lanes_change: bool) -> Stages {
    let stays = |&node: &Node| fabric.lids(node).all(|lid| old.column(lid) == new.lft.column(lid));
    // Where entries are only added, every mix is a subset of the new tables.
    let only_grows = |lid: Lid| {
        let (old, new) = (old.column(lid), new.lft.column(lid));
        old == new || old.iter().zip(new).all(|(old, new)| old == new || *old == Port::NO_ROUTE.0)
    };
    if fabric.nodes().flat_map(|node| fabric.lids(node)).all(only_grows) {
        return Stages::default();
    }
    let context = Context::new(fabric, new);
    let sl_classes = SlClasses::new(&context, if any_sl { SlChoice::Any } else { SlChoice::Path });
    let (steady, mut changed): (Vec<Node>, Vec<Node>) = context.destinations().into_iter().partition(stays);
    changed.sort_by_key(|node| matches!(node, Node::Switch(_)));
    let column = |target, lid| {
        let (old, new) = (old.column(lid), new.lft.column(lid));
        Column { target, lid, old, now: old.to_vec(), new, paused: Vec::new() }
    };
    let columns =
        changed.iter().flat_map(|&node| fabric.lids(node).map(move |lid| column(node, lid))).collect_vec();

    let [steady, changed] =
        [steady, changed].map(|nodes| sweep::run_on(&context, &sl_classes, &nodes, SILENT).0);
    let all_steady = steady.adapters.union(&steady.management);
    let all_new = all_steady.union(&changed.adapters).union(&changed.management);
    // The published routing of a KNS has a loop through switch LIDs, which no stage can avoid.
    let with_switches = all_new.is_acyclic(&context.links);
    let (steady, new) = match with_switches {
        true => (all_steady, all_new),
        false => (steady.adapters.copy(), steady.adapters.union(&changed.adapters)),
    };
    let planner = Planner { context: &context, sl_classes: &sl_classes, with_switches, steady, new };
    let effort = if lanes_change { 0 } else { EFFORT };
    let downstream = planner.plan(columns.clone(), First::Downstream, effort);
    if downstream.paused.is_empty() || lanes_change {
        return downstream;
    }
    let paused = |stages: &Stages| stages.paused.iter().map(|(_, sources)| sources.len()).sum::<usize>();
    std::cmp::min_by_key(downstream, planner.plan(columns, First::Upstream, effort), paused)
}

struct Planner<'a> {
    context: &'a Context<'a>,
    sl_classes: &'a SlClasses,
    /// Whether traffic to and from switch LIDs is kept free of credit loops too.
    with_switches: bool,
    /// The dependencies of the destinations whose routes stay.
    steady: Cdg,
    /// Those of the new tables.
    new: Cdg,
}

impl Planner<'_> {
    fn plan(&self, mut columns: Vec<Column>, first: First, mut effort: usize) -> Stages {
        let mut stages: Vec<Vec<(Lid, Vec<u8>)>> = Vec::new();
        let mut was_withdrawal = false;
        while columns.iter().any(|column| column.now != column.new) {
            let has_route = |column: &Column| column.pending().any(|at| column.now[at] != Port::NO_ROUTE.0);
            if !columns.iter().any(has_route) {
                stages.push(Vec::new());
                break;
            }
            let may_search = effort > 0 && stages.len() < MOST_STAGES;
            let mut changes =
                if may_search { self.advance(&columns, first, &mut effort) } else { Vec::new() };
            let is_withdrawal = changes.is_empty();
            if is_withdrawal {
                changes = self.withdrawal(&columns, may_search && effort > 0);
            }
            if !(is_withdrawal && was_withdrawal) {
                stages.push(Vec::new());
            }
            was_withdrawal = is_withdrawal;
            for (index, entries) in changes {
                let column = &mut columns[index];
                if is_withdrawal && self.context.is_host(column.target) {
                    let (before, after) =
                        (self.arrivals(column, column.old), self.arrivals(column, &entries));
                    let is_paused =
                        |&at: &usize| before[at] && !after[at] && self.context.senders.hosts[at] > 0;
                    column.paused.extend((0..entries.len()).filter(is_paused).map(SwitchId::new));
                }
                column.now.clone_from(&entries);
                stages.last_mut().into_iter().for_each(|stage| stage.push((column.lid, entries.clone())));
            }
        }
        // The last stage is the new tables.
        stages.pop();
        let by_host = columns.chunk_by(|a, b| a.target == b.target).map(|lids| {
            (
                lids[0].target,
                lids.iter().flat_map(|column| &column.paused).copied().sorted().dedup().collect_vec(),
            )
        });
        Stages { columns: stages, paused: by_host.filter(|(_, sources)| !sources.is_empty()).collect() }
    }

    /// The next entries of those columns that can move on without a loop or a loss, by their index.
    fn advance(&self, columns: &[Column], first: First, effort: &mut usize) -> Vec<(usize, Vec<u8>)> {
        let (cdg, links) = (self.steady.copy(), &self.context.links);
        for column in columns {
            self.dependencies(column, &column.now).into_iter().for_each(|own| own.add_to(&cdg, links));
        }
        let Some(mut graph) = OrderedCdg::new(cdg, links, self.sl_classes.vls) else { return Vec::new() };
        let mut changes = Vec::new();
        for (index, column) in columns.iter().enumerate().filter(|(_, column)| column.now != column.new) {
            let arrived = self.arrivals(column, &column.now);
            let mut accept = |next: &[u8]| {
                if *effort == 0 {
                    return false;
                }
                let mix = self.mix(column, next);
                let keeps =
                    |arrives: Vec<bool>| arrived.iter().zip(arrives).all(|(&before, after)| after || !before);
                let is_safe = mix.sure_arrivals().is_some_and(keeps)
                    && graph.insert_all(&self.dependencies(column, next));
                *effort = effort.saturating_sub(4 * next.len() + std::mem::take(&mut graph.effort));
                is_safe
            };
            let mut next = column.new.to_vec();
            if !accept(&next) {
                next = column.with(self.front(column, first), |switch| column.new[switch]);
                if next == column.now || !accept(&next) {
                    next.clone_from(&column.now);
                    for switch in column.pending() {
                        next[switch] = column.new[switch];
                        if !accept(&next) {
                            next[switch] = column.now[switch];
                        }
                    }
                }
            }
            changes.extend((next != column.now).then_some((index, next)));
        }
        changes
    }

    /// The pending entries that have no other after them on their new path, or before them on an old one.
    fn front(&self, column: &Column, first: First) -> Vec<usize> {
        let is_pending = |switch: &usize| column.now[*switch] != column.new[*switch];
        match first {
            First::Downstream => column
                .pending()
                .filter(|&switch| !self.after(column.new, switch).any(|next| is_pending(&next)))
                .collect(),
            First::Upstream => {
                let fed = self.reached(
                    &column.now,
                    column.pending().flat_map(|switch| self.after(&column.now, switch).next()),
                );
                column.pending().filter(|&switch| !fed[switch]).collect()
            }
        }
    }

    /// Withdraws as little as it can: entries that carry nothing between adapters, or else those of
    /// the columns that stand in the way of the new tables, or else all that are pending.
    fn withdrawal(&self, columns: &[Column], may_search: bool) -> Vec<(usize, Vec<u8>)> {
        let withdraw = |chosen: &mut dyn FnMut(&Column) -> Vec<usize>| {
            let pending = columns.iter().enumerate().filter(|(_, column)| column.now != column.new);
            let changes =
                pending.map(|(index, column)| (index, column.with(chosen(column), |_| Port::NO_ROUTE.0)));
            Some(changes.filter(|(index, entries)| *entries != columns[*index].now).collect_vec())
                .filter(|changes| !changes.is_empty())
        };
        let in_the_way = || {
            let mut graph = OrderedCdg::new(self.new.copy(), &self.context.links, self.sl_classes.vls)?;
            withdraw(&mut |column| {
                let fits = graph.effort < EFFORT && graph.insert_all(&self.dependencies(column, &column.now));
                column.pending().filter(|_| !fits).collect()
            })
        };
        let fewest =
            may_search.then(|| withdraw(&mut |column| self.idle(column)).or_else(in_the_way)).flatten();
        fewest.or_else(|| withdraw(&mut |column| column.pending().collect())).unwrap_or_default()
    }

    /// The pending entries on which no packet between adapters arrives.
    fn idle(&self, column: &Column) -> Vec<usize> {
        let arrives = self.arrivals(column, &column.now);
        let sends = |&switch: &usize| {
            arrives[switch]
                && self.context.senders.has_adapter[switch]
                && matches!(column.target, Node::Endpoint(_))
        };
        let is_busy = self.reached(&column.now, (0..arrives.len()).filter(sends));
        column.pending().filter(|&switch| !is_busy[switch]).collect()
    }

    /// The switches that a packet visits after `start`.
    fn after(&self, entries: &[u8], start: usize) -> impl Iterator<Item = usize> {
        let links = &self.context.links;
        let next = move |&at: &usize| Some(links[links.at(SwitchId::new(at), Port(entries[at]))?].to.index());
        std::iter::successors(next(&start), next).take(entries.len())
    }

    /// By switch: whether it is one of `starts`, or on the route of one.
    fn reached(&self, entries: &[u8], starts: impl Iterator<Item = usize>) -> Vec<bool> {
        let mut reached = vec![false; entries.len()];
        for start in starts {
            for switch in [start].into_iter().chain(self.after(entries, start)) {
                if std::mem::replace(&mut reached[switch], true) {
                    break;
                }
            }
        }
        reached
    }

    fn arrivals(&self, column: &Column, entries: &[u8]) -> Vec<bool> {
        arrivals(&self.context.links, entries, self.context.fabric.position(column.target))
    }

    fn mix<'a>(&'a self, column: &'a Column, next: &'a [u8]) -> Mix<'a> {
        Mix { context: self.context, target: column.target, lid: column.lid, columns: [&column.now, next] }
    }

    fn dependencies(&self, column: &Column, next: &[u8]) -> Vec<Dependency> {
        self.mix(column, next).dependencies(self.sl_classes, self.with_switches)
    }
}
