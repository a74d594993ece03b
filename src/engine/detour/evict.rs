//! Makes room for a path that every cycle-free choice has failed.
//!
//! A cycle through one of the path's turns must leave the path after that turn and come back
//! before it. Removing either all such ways off or all such ways back opens every one.

use itertools::Itertools;

use super::Detour;
use crate::engine::turns::{State, Turn};

/// Past this many attempts, routing anew is both quicker and better.
pub(super) const LIMIT: usize = 400;

impl Detour<'_> {
    /// Makes the turns of a path present for good. False, with the hopeless turn forbidden and
    /// nothing evicted, if that takes a protected turn.
    pub(super) fn force(&mut self, turns: &[Turn]) -> bool {
        let backup = self.turns.clone();
        let mut evicted = Vec::new();
        for (index, &turn) in turns.iter().enumerate() {
            if self.turns.state(turn) >= State::Present {
                continue;
            }
            if !self.turns.insert(turn) {
                let cut = self.cheaper_cut(turns, index).unwrap_or_default();
                cut.iter().for_each(|&turn| self.turns.set(turn, State::Untried));
                evicted.extend(cut);
                if !self.turns.insert(turn) {
                    self.turns = backup;
                    self.turns.set(turn, State::Forbidden);
                    return false;
                }
            }
            self.turns.set(turn, State::Protected);
        }
        self.turns.unblock();
        self.release_users(&evicted);
        true
    }

    fn cheaper_cut(&mut self, path: &[Turn], index: usize) -> Option<Vec<Turn>> {
        let after = self.turns.reach(self.turns.to(path[index]), true);
        let before = self.turns.reach(path[index].from, false);
        let turns = &self.turns;
        let ways_back = path[..=index]
            .iter()
            .flat_map(|own| turns.entering(own.from))
            .filter(|way| after[way.from as usize]);
        let ways_off = path[index..]
            .iter()
            .flat_map(|&own| turns.leaving(turns.to(own)))
            .filter(|&way| before[turns.to(way) as usize]);
        let cuts = [ways_back.collect_vec(), ways_off.collect_vec()]
            .map(|cut| cut.into_iter().filter(|way| !path.contains(way)).collect_vec());
        let allowed =
            cuts.into_iter().filter(|cut| cut.iter().all(|&way| turns.state(way) != State::Protected));
        allowed.min_by_key(|cut| {
            (0..self.destinations.len())
                .filter(|&d| cut.iter().any(|&way| self.user(d, way).is_some()))
                .count()
        })
    }

    /// The switch whose route to a destination starts with the turn, on whichever VL.
    fn user(&self, destination: usize, turn: Turn) -> Option<usize> {
        let destination = self.destinations[destination];
        let links = [self.turns.link_of(turn.from), turn.link].map(|link| self.task.links[link as usize]);
        let uses = links.iter().all(|link| self.lft.get(link.from, destination.lid) == link.port);
        (uses && destination.protected).then_some(links[0].from.index())
    }

    fn release_users(&mut self, evicted: &[Turn]) {
        for index in 0..self.destinations.len() {
            let users = evicted.iter().filter_map(|&turn| self.user(index, turn)).collect_vec();
            if !users.is_empty() {
                self.cut(self.destinations[index], users);
                self.pending.push_back(index);
            }
        }
    }
}
