//! Makes room in the CDG for a path when every path closes a cycle.
//!
//! A cycle through one of the path's turns must leave the path after that turn and come back
//! before it. Removing either all such turns off the path, or all such turns back onto it, breaks
//! every one of those cycles.

use itertools::Itertools;

use super::{Destination, Detours};
use crate::engine::cdg::{Direction, Turn, TurnState};
use crate::fabric::SwitchId;

impl Detours<'_> {
    /// Makes the turns of a path present for good, and rips up the routes that stood in their way.
    ///
    /// If that would evict a protected turn, it changes nothing but to forbid the turn that does
    /// not fit, and returns false.
    pub(super) fn insert_by_eviction(&mut self, turns: &[Turn]) -> bool {
        let backup = self.cdg.clone();
        let mut evicted = Vec::new();
        for (index, &turn) in turns.iter().enumerate() {
            if self.cdg.state(turn).is_present() {
                continue;
            }
            if !self.cdg.insert(turn) {
                let cut = self.cheaper_cut(turns, index).unwrap_or_default();
                cut.iter().for_each(|&turn| self.cdg.set(turn, TurnState::Untried));
                evicted.extend(cut);
                if !self.cdg.insert(turn) {
                    self.cdg = backup;
                    self.cdg.set(turn, TurnState::Forbidden);
                    return false;
                }
            }
            self.cdg.set(turn, TurnState::Protected);
        }
        self.cdg.unblock();
        self.rip_up_users(&evicted);
        true
    }

    /// Of the two sets of turns that break the cycles through `path[index]`, the one that fewer
    /// destinations use.
    fn cheaper_cut(&mut self, path: &[Turn], index: usize) -> Option<Vec<Turn>> {
        let after = self.cdg.reachable(self.cdg.to(path[index]), Direction::Downstream);
        let before = self.cdg.reachable(path[index].from, Direction::Upstream);
        let cdg = &self.cdg;
        let onto =
            path[..=index].iter().flat_map(|own| cdg.entering(own.from)).filter(|turn| after[turn.from]);
        let off = path[index..]
            .iter()
            .flat_map(|&own| cdg.leaving(cdg.to(own)))
            .filter(|&turn| before[cdg.to(turn)]);
        let cuts = [onto.collect_vec(), off.collect_vec()]
            .map(|cut| cut.into_iter().filter(|turn| !path.contains(turn)).collect_vec());
        let allowed =
            cuts.into_iter().filter(|cut| cut.iter().all(|&turn| cdg.state(turn) != TurnState::Protected));
        allowed.min_by_key(|cut| {
            let uses_cut =
                |&&destination: &&Destination| cut.iter().any(|&turn| self.user(destination, turn).is_some());
            self.traffic.destinations.iter().filter(uses_cut).count()
        })
    }

    /// The switch whose route to a destination starts with the turn, on whichever VL.
    fn user(&self, destination: Destination, turn: Turn) -> Option<SwitchId> {
        let links = [self.cdg.link_of(turn.from), turn.link].map(|link| self.problem.links[link]);
        let uses = links.iter().all(|link| self.lft.get(link.from, destination.lid) == link.port);
        (uses && destination.is_protected).then_some(links[0].from)
    }

    fn rip_up_users(&mut self, evicted: &[Turn]) {
        for &destination in &self.traffic.destinations {
            let users = evicted.iter().filter_map(|&turn| self.user(destination, turn)).collect_vec();
            if !users.is_empty() {
                self.rip_up(destination, users);
                self.pending.push_back(destination);
            }
        }
    }
}
