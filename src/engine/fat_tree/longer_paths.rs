//! Up/down paths that are longer than the shortest.
//!
//! One stray cable from a leaf to another pod is the only shortest path between the two, however many
//! pairs want it. So a switch that is not above the target may also climb to any other parent from
//! which all routes climb and then descend. The balancer takes such a path only where it is cheaper.

use std::cmp::Ordering;

use itertools::Itertools;
use rayon::prelude::*;

use crate::engine::columns::Target;
use crate::engine::paths::{Exit, PathDag, Paths};
use crate::engine::up_down::UpDown;
use crate::fabric::{Links, PerSwitch, SwitchId};

pub(super) struct LongerPaths<'a> {
    links: &'a Links,
    shortest: &'a UpDown,
    levels: &'a PerSwitch<u8>,
    ranks: PerSwitch<u32>,
}

/// What all routes from a switch do, by the levels of the tree.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Course {
    Descend,
    ClimbThenDescend,
    Other,
}

impl<'a> LongerPaths<'a> {
    pub fn new(links: &'a Links, shortest: &'a UpDown, levels: &'a PerSwitch<u8>) -> Self {
        LongerPaths { links, shortest, levels, ranks: shortest.ranks() }
    }

    /// The course of the routes that leave `switch` by `exit`.
    fn course_by(&self, switch: SwitchId, exit: Exit, course: &PerSwitch<Course>) -> Course {
        match (self.levels[exit.to].cmp(&self.levels[switch]), course[exit.to]) {
            (Ordering::Less, Course::Descend) => Course::Descend,
            (Ordering::Greater, Course::Descend | Course::ClimbThenDescend) => Course::ClimbThenDescend,
            _ => Course::Other,
        }
    }

    /// Whether any host has a longer path at all.
    pub fn adds_any(&self, targets: &[Target]) -> bool {
        targets.par_iter().filter(|target| !target.hosts.is_empty()).any(|target| {
            let mut dag = PathDag::new(self.links);
            dag.build(self, target.switch);
            dag.iter().any(|(switch, exits)| dag.shortest(switch, exits).len() < exits.len())
        })
    }
}

impl Paths for LongerPaths<'_> {
    fn towards(&self, target: SwitchId, dag: &mut PathDag) {
        let LongerPaths { links, levels, ranks, .. } = self;
        let mut shortest = PathDag::new(links);
        shortest.build(self.shortest, target);
        let (mut course, mut must_descend) = (links.per_switch(Course::Other), links.per_switch(false));
        course[target] = Course::Descend;
        for (switch, exits) in shortest.iter() {
            exits.iter().for_each(|exit| must_descend[exit.to] |= ranks[exit.to] > ranks[switch]);
            let best = exits.iter().map(|&exit| self.course_by(switch, exit, &course)).min();
            course[switch] = best.unwrap_or(Course::Other);
        }
        // Those that descend come first, then those that climb from the top down, so that each follows
        // all its parents. The sort is stable, so the rest keep their order.
        let place = |&(switch, _): &(SwitchId, &[Exit])| match course[switch] {
            Course::Descend => (0, 0),
            Course::ClimbThenDescend => (1, u8::MAX - levels[switch]),
            Course::Other => (2, 0),
        };
        // Whether all routes from a switch descend the up/down order, so that any hop may come before them.
        let mut only_descends = links.per_switch(false);
        only_descends[target] = true;
        for (switch, exits) in shortest.iter().sorted_by_key(place) {
            // Around the pivot, paths that turn upwards in a leaf can be as short as the usual ones.
            let usual =
                exits.iter().copied().filter(|&exit| self.course_by(switch, exit, &course) == course[switch]);
            let exits = &usual.collect_vec();
            let is_legal = |to: SwitchId| {
                if ranks[to] < ranks[switch] { !must_descend[switch] } else { only_descends[to] }
            };
            let is_longer = |exit: &Exit| {
                course[switch] != Course::Descend
                    && levels[exit.to] > levels[switch]
                    && course[exit.to] != Course::Other
                    && is_legal(exit.to)
                    && exits.iter().all(|short| short.link != exit.link)
            };
            let longer =
                links.outgoing(switch).map(|link| Exit::of(links, link)).filter(is_longer).collect_vec();
            only_descends[switch] = exits
                .iter()
                .chain(&longer)
                .all(|exit| ranks[exit.to] > ranks[switch] && only_descends[exit.to]);
            dag.push_with_longer(switch, exits, &longer);
        }
    }
}
