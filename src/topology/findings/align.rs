//! Works out which switch of a fabric is which switch of its plan.

use std::collections::BinaryHeap;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::fabric::{Fabric, Peer, Position, SwitchId};

/// How many switches of the plan a search by ports starts from, and how many of the fabric it tries for each.
const ANCHORS: usize = 4;
const CANDIDATES: usize = 128;

#[derive(Clone)]
pub(super) struct Alignment<'a> {
    plan: &'a Fabric,
    fabric: &'a Fabric,
    /// By switch of the plan.
    pub actual: Vec<Option<SwitchId>>,
    /// By switch of the fabric.
    pub planned: Vec<Option<SwitchId>>,
    /// Whether GUIDs were the evidence, so that a new GUID means a new device.
    pub by_guid: bool,
}

impl<'a> Alignment<'a> {
    /// Matches switches by GUID, else by name, else by port numbers alone. The first method under which
    /// most cables agree is used.
    pub fn find(plan: &'a Fabric, fabric: &'a Fabric) -> Alignment<'a> {
        let (actual, planned) = (vec![None; plan.switch_count()], vec![None; fabric.switch_count()]);
        let empty = Alignment { plan, fabric, actual, planned, by_guid: false };
        let mut by_guid = Alignment { by_guid: true, ..empty.clone() };
        by_guid.pair_by(|fabric, switch| fabric[switch].guid);
        by_guid.by_guid = by_guid.actual.iter().any(Option::is_some);
        let mut by_name = empty.clone();
        for alignment in [&mut by_guid, &mut by_name] {
            alignment.pair_by(|fabric, switch| fabric[switch].name.clone());
            alignment.spread(usize::MAX);
        }
        let named = if by_guid.differences() <= by_name.differences() { by_guid } else { by_name };
        if named.is_close() && named.is_mostly_named() {
            return named;
        }
        let mut best = named;
        for anchor in plan.switch_ids().step_by(plan.switch_count().div_ceil(ANCHORS)) {
            let likely =
                fabric.switch_ids().sorted_by_cached_key(|&switch| empty.port_mismatches(anchor, switch));
            let mut least = best.differences();
            for candidate in likely.take(CANDIDATES) {
                let mut walked = empty.clone();
                walked.pair(anchor, candidate);
                if least > 0 && walked.spread(least) && walked.differences() < least {
                    (least, best) = (walked.differences(), walked);
                }
            }
        }
        best
    }

    /// Whether most ports of the plan that lead to switches lead to the same port in the fabric.
    pub fn is_close(&self) -> bool {
        let ports = self.plan.switch_ids().flat_map(|switch| self.plan.neighbours(switch)).count();
        self.actual.iter().any(Option::is_some) && 2 * self.differences() <= ports.max(16)
    }

    /// Names can agree by chance, as `leaf3` does in any two trees.
    fn is_mostly_named(&self) -> bool {
        let same = |s: &SwitchId| {
            let actual = self.actual[s.index()].map(|actual| &self.fabric[actual]);
            actual
                .is_some_and(|actual| actual.guid == self.plan[*s].guid || actual.name == self.plan[*s].name)
        };
        4 * self.plan.switch_ids().filter(same).count() >= 3 * self.plan.switch_count()
    }

    /// Where a port of the plan is in the fabric.
    pub fn at(&self, planned: Position) -> Option<Position> {
        Some(Position { switch: self.actual[planned.switch.index()]?, ..planned })
    }

    fn differences(&self) -> usize {
        let agrees = |near: Position, far: Position| {
            let cable = self.at(near).and_then(|near| self.fabric.cable(near));
            cable.is_some_and(|cable| Some(cable.peer) == self.at(far).map(Peer::Switch))
        };
        let of = |switch| {
            self.plan.neighbours(switch).filter(move |&(port, far)| !agrees(Position { switch, port }, far))
        };
        self.plan.switch_ids().flat_map(of).count()
    }

    fn pair(&mut self, planned: SwitchId, actual: SwitchId) -> bool {
        let is_new = self.actual[planned.index()].is_none() && self.planned[actual.index()].is_none();
        if is_new {
            (self.actual[planned.index()], self.planned[actual.index()]) = (Some(actual), Some(planned));
        }
        is_new
    }

    /// Pairs the switches whose key is unique on both sides.
    fn pair_by<K: Eq + std::hash::Hash>(&mut self, key: impl Fn(&Fabric, SwitchId) -> K) {
        let [planned, actual] =
            [self.plan, self.fabric].map(|side| side.switch_ids().into_group_map_by(|&s| key(side, s)));
        for (key, planned) in planned {
            if let (&[planned], Some(&[actual])) = (&planned[..], actual.get(&key).map(Vec::as_slice)) {
                self.pair(planned, actual);
            }
        }
    }

    /// Counts the ports of a planned switch whose cables end on another port number in the fabric.
    fn port_mismatches(&self, planned: SwitchId, switch: SwitchId) -> usize {
        let differs = |&(port, far): &(_, Position)| {
            self.far_end(Position { switch, port }).is_none_or(|end| end.port != far.port)
        };
        self.plan.neighbours(planned).filter(differs).count()
    }

    fn far_end(&self, at: Position) -> Option<Position> {
        match self.fabric.cable(at)?.peer {
            Peer::Switch(far) => Some(far),
            Peer::Endpoint(_) => None,
        }
    }

    /// Pairs the switches that cables with the same port numbers lead to, the best supported first.
    /// Gives up, with `false`, after `patience` cables that disagree.
    fn spread(&mut self, patience: usize) -> bool {
        let mut fresh =
            self.plan.switch_ids().filter_map(|s| Some((s, self.actual[s.index()]?))).collect_vec();
        let mut support: FxHashMap<(SwitchId, SwitchId), isize> = FxHashMap::default();
        let mut queue = BinaryHeap::new();
        let mut disagreeing = 0;
        while disagreeing < patience {
            for (planned, switch) in fresh.drain(..) {
                for (port, far) in self.plan.neighbours(planned) {
                    match self.far_end(Position { switch, port }).filter(|end| end.port == far.port) {
                        Some(end) if self.actual[far.switch.index()].is_none() => {
                            let pair = (far.switch, end.switch);
                            let votes = support
                                .entry(pair)
                                .or_insert_with(|| -(self.port_mismatches(pair.0, pair.1) as isize));
                            *votes += 1;
                            queue.push((*votes, pair));
                        }
                        end => disagreeing += usize::from(end.is_none() || end != self.at(far)),
                    }
                }
            }
            let Some((_, (planned, actual))) = queue.pop() else { return true };
            if self.pair(planned, actual) {
                fresh.push((planned, actual));
            }
        }
        false
    }
}
