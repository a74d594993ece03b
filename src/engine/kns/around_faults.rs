//! Paths for the pairs of a two-dimensional KNS with crossbars whose Hybrid-DOR path lacks a cable.
//!
//! Hybrid-DOR crosses a row and then a column. Every other path must turn back, from a column's
//! crossbar into a row, and does so on VL 1. A column's routers serve one of two kinds of traffic:
//!
//! - At an **escape** router, only packets that start in the column turn back: the crossbar's own, and
//!   those of routers that have no cable to their row. They descend on VL 1, and no channel on
//!   VL 0 waits for them, so they may go on to any column.
//! - At a **relay** router any packet may turn back, but only towards a column of higher rank.
//!   Columns that lack the fewest cables rank lowest, so the others can be reached through them.
//!
//! Channels are then taken in this order: those of the escapes; the links into the rows' crossbars on
//! VL 0; and column by column, in the order of rank, its own links and those of its relays.

use itertools::Itertools;

use super::grid::{coordinates, dimension, is_within_a_line};
use crate::engine::Problem;
use crate::engine::paths::{Exit, PathDag, Paths};
use crate::fabric::{Links, PerSwitch, Port, SwitchId};
use crate::routing::{Sl2Vl, SwitchSl2Vl, Vl, VlMap};
use crate::topology::Kns;

const ROW: usize = 0;
const COLUMN: usize = 1;

pub(super) struct AroundFaults<'a> {
    kns: &'a Kns,
    /// By dimension: the crossbars.
    crossbars: [Vec<SwitchId>; 2],
    /// By dimension: the links of a router to its crossbar, and those of a crossbar to its routers.
    exits: [PerSwitch<Vec<Exit>>; 2],
    /// The rank of a switch's column. A row's crossbar ranks above all.
    ranks: PerSwitch<usize>,
    is_escape: PerSwitch<bool>,
}

impl<'a> AroundFaults<'a> {
    /// `None` for a KNS that is whole or of another kind.
    pub fn new(links: &Links, kns: &'a Kns) -> Option<AroundFaults<'a>> {
        if kns.dimensions.len() != 2 || kns.stages != 1 || kns.flaws.is_empty() {
            return None;
        }
        let exits_in = |own: usize| -> PerSwitch<Vec<Exit>> {
            let of_switch = |switch: SwitchId| {
                let within = links.outgoing(switch).filter(|&link| is_within_a_line(kns, &links[link]));
                let exits = within.map(|link| Exit::of(links, link));
                exits.filter(|exit| dimension(kns, switch).or(dimension(kns, exit.to)) == Some(own)).collect()
            };
            links.switches().map(of_switch).collect()
        };
        let exits = [ROW, COLUMN].map(exits_in);
        let crossbars = [ROW, COLUMN]
            .map(|own| links.switches().filter(|&switch| dimension(kns, switch) == Some(own)).collect_vec());
        let has_both_cables = |router: SwitchId| exits.iter().all(|exits| !exits[router].is_empty());
        let column_of = |switch: SwitchId| coordinates(kns, switch).first().copied();
        let mut lacking = vec![kns.dimensions[COLUMN]; kns.dimensions[ROW]];
        for column in links.switches().filter(|&switch| has_both_cables(switch)).filter_map(column_of) {
            lacking[column] = lacking[column].saturating_sub(1);
        }
        let rank = |column: usize| lacking[column] * lacking.len() + column;
        let mut ranks: PerSwitch<usize> =
            links.switches().map(|switch| column_of(switch).map_or(usize::MAX, rank)).collect();
        let mut is_escape = links.per_switch(false);
        for (number, &crossbar) in crossbars[COLUMN].iter().enumerate() {
            let routers = exits[COLUMN][crossbar].iter().map(|exit| exit.to).unique();
            let routers = routers.sorted_by_key(|&router| coordinates(kns, router)).collect_vec();
            ranks[crossbar] = routers.first().map_or(usize::MAX, |&router| ranks[router]);
            let whole = routers.iter().copied().filter(|&router| has_both_cables(router)).collect_vec();
            // A crossbar's own packets need one escape. Those of hosts are spread over half the rows.
            let step = if whole.len() < routers.len() { 2 } else { whole.len().max(1) };
            whole
                .iter()
                .skip(number % step.min(whole.len()).max(1))
                .step_by(step)
                .for_each(|&router| is_escape[router] = true);
        }
        Some(AroundFaults { kns, crossbars, exits, ranks, is_escape })
    }

    /// VL 1 after a turn back, and from a crossbar for its own packets and for those of a router that
    /// has no cable to its row. Links to adapters stay on VL 0.
    pub fn sl2vl(&self, problem: &Problem) -> Sl2Vl {
        let Problem { fabric, links, .. } = *problem;
        let table = |switch: SwitchId| {
            let far_end = |port: u8| links.step(switch, Port(port)).map(|(_, to)| to);
            let classes = |holds: &dyn Fn(Option<SwitchId>) -> bool| {
                (0..=fabric[switch].ports).map(|port| u8::from(holds(far_end(port)))).collect_vec()
            };
            let is_crossbar =
                |end: Option<SwitchId>, of| end.and_then(|end| dimension(self.kns, end)) == Some(of);
            let (inputs, outputs) = match dimension(self.kns, switch) {
                None => (classes(&|end| is_crossbar(end, COLUMN)), classes(&|end| is_crossbar(end, ROW))),
                Some(_) => (
                    classes(&|end| end.is_none_or(|router| self.exits[ROW][router].is_empty())),
                    classes(&|end| end.is_some()),
                ),
            };
            SwitchSl2Vl::from_classes(&inputs, &outputs, |input, output| {
                VlMap::from_fn(|_| Vl(input & output))
            })
        };
        Sl2Vl::PerPort {
            switches: fabric.switch_ids().map(table).collect(),
            endpoints: vec![VlMap::ZERO; fabric.endpoints().len()],
        }
    }

    /// Sends the routers of a crossbar to it, if they have no route yet and are `eligible`.
    fn add_routers(
        &self,
        crossbar: SwitchId,
        of: usize,
        dag: &mut PathDag,
        eligible: impl Fn(SwitchId) -> bool,
    ) {
        if !dag.is_routed(crossbar) {
            return;
        }
        for router in self.exits[of][crossbar].iter().map(|exit| exit.to) {
            if !dag.is_routed(router) && eligible(router) {
                dag.push(router, self.exits[of][router].iter().copied());
            }
        }
    }

    /// Sends each row's crossbar to those of its routers that have a route, and the others to it.
    fn add_rows(&self, dag: &mut PathDag) {
        for &row in &self.crossbars[ROW] {
            if !dag.is_routed(row) {
                dag.push(row, self.exits[ROW][row].iter().copied());
                self.add_routers(row, ROW, dag, |_| true);
            }
        }
    }

    /// Sends a column's crossbar to its escapes or its relays: to the one in the target's row if it
    /// can, since that saves two hops. Returns whether any has a route.
    fn turn_back(&self, column: SwitchId, escapes: bool, target: SwitchId, dag: &mut PathDag) -> bool {
        let row_of = |router: SwitchId| coordinates(self.kns, router).get(COLUMN);
        let usable =
            self.exits[COLUMN][column].iter().copied().filter(|exit| self.is_escape[exit.to] == escapes);
        dag.push(column, usable.clone().filter(|exit| row_of(exit.to) == row_of(target)));
        if !dag.is_routed(column) {
            dag.push(column, usable);
        }
        dag.is_routed(column)
    }

    /// Sends a column's crossbar, and the routers that have no other cable, through its escapes.
    fn add_escapes(&self, column: SwitchId, target: SwitchId, dag: &mut PathDag) {
        if !dag.is_routed(column) && self.turn_back(column, true, target, dag) {
            self.add_routers(column, COLUMN, dag, |router| self.exits[ROW][router].is_empty());
        }
    }
}

impl Paths for AroundFaults<'_> {
    fn towards(&self, target: SwitchId, dag: &mut PathDag) {
        // Hybrid-DOR, as far as its cables exist.
        match dimension(self.kns, target) {
            Some(of) => self.add_routers(target, of, dag, |_| true),
            None => {
                if let Some(column) = self.exits[COLUMN][target].first().map(|exit| exit.to) {
                    dag.push(column, self.exits[COLUMN][column].iter().copied());
                    self.add_routers(column, COLUMN, dag, |_| true);
                }
            }
        }
        self.add_rows(dag);
        // The rows that are left are reached through relays.
        for &column in &self.crossbars[COLUMN] {
            let may_relay = !dag.is_routed(column) && self.ranks[column] < self.ranks[target];
            if may_relay && self.turn_back(column, false, target, dag) {
                self.add_routers(column, COLUMN, dag, |_| true);
            }
            self.add_escapes(column, target, dag);
        }
        self.add_rows(dag);
        self.crossbars[COLUMN].iter().for_each(|&column| self.add_escapes(column, target, dag));
    }

    fn avoids_faults(&self) -> bool {
        true
    }
}
