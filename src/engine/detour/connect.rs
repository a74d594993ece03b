//! Gives each sender without a route its path, and keeps the tables and the loads in step.

use itertools::Itertools;

use super::search::Freedom;
use super::{Destination, DetourError, Detours};
use crate::engine::cdg::{Channel, Turn, TurnState};
use crate::engine::paths::Exit;
use crate::fabric::{LinkId, Port, SwitchId};

/// What a new path did to the other routes to its destination.
#[derive(PartialEq)]
pub(super) enum OtherRoutes {
    Intact,
    /// Some were ripped up, so the destination must be gone through again.
    Broken,
}

impl Detours<'_> {
    pub(super) fn connect_pending(&mut self) -> Result<(), DetourError> {
        while let Some(destination) = self.pending.pop_front() {
            (self.problem.progress)("finding detours", 0, 0);
            self.is_pinned.fill(false);
            while self.connect_senders(destination)? == OtherRoutes::Broken {}
        }
        Ok(())
    }

    /// Routes the senders that have no route to a destination, nearest first.
    pub(super) fn connect_senders(&mut self, destination: Destination) -> Result<OtherRoutes, DetourError> {
        self.select(destination);
        let holes = self.problem.links.switches().filter(|&s| self.traffic.sends[s] && !self.tree.arrives(s));
        for source in holes.sorted_by_key(|&switch| (!self.has_priority[switch], self.distance[switch])) {
            if !self.tree.arrives(source) && self.connect(destination, source)? == OtherRoutes::Broken {
                return Ok(OtherRoutes::Broken);
            }
        }
        Ok(OtherRoutes::Intact)
    }

    /// Makes `destination` the one in hand.
    fn select(&mut self, destination: Destination) {
        let links = self.problem.links;
        if self.distance[destination.switch] != 0 {
            self.distance = links.distances([destination.switch]).into();
        }
        self.tree.read(links, self.lft.column(destination.lid), destination.switch);
        self.is_busy.copy_from_slice(&self.has_priority);
        for (switch, exit) in self.tree.hops().rev() {
            self.is_busy[exit.to] |= self.is_busy[switch];
        }
    }

    /// Tries ever more expensive paths from one sender, until the CDG takes the turns of one.
    fn connect(&mut self, destination: Destination, source: SwitchId) -> Result<OtherRoutes, DetourError> {
        loop {
            let path = self
                .joins_first
                .then(|| self.path_by_a_neighbour(destination, source))
                .flatten()
                .or_else(|| self.cheapest_path(destination, source, Freedom::IdleSwitchesOnly))
                .or_else(|| self.cheapest_path(destination, source, Freedom::MayDisplace))
                .ok_or(DetourError::NoPath(source))?;
            let turns = self.turns_of(&path);
            let before = turns.iter().map(|&turn| self.cdg.state(turn)).collect_vec();
            match self.cdg.insert_all(&turns) {
                Ok(()) => return Ok(self.commit(destination, &path)),
                Err(index) if before[index] == TurnState::Untried => self.cdg.block_last(&turns[..=index]),
                Err(_) => {
                    self.effort_left.evictions =
                        self.effort_left.evictions.checked_sub(1).ok_or(DetourError::NoPath(source))?;
                    if self.insert_by_eviction(&turns) {
                        return Ok(OtherRoutes::Broken);
                    }
                }
            }
        }
    }

    /// The turns of all protected traffic that would start somewhere on a path.
    fn turns_of(&self, path: &[LinkId]) -> Vec<Turn> {
        let (mut turns, mut arriving): (Vec<Turn>, Option<Channel>) = (Vec::new(), None);
        for (&link, &next) in path.iter().tuple_windows() {
            let channels = arriving.into_iter().chain(self.traffic.first_channels(&self.cdg, link)).unique();
            turns.extend(channels.map(|from| Turn { from, link: next }));
            arriving = turns.last().map(|&turn| self.cdg.to(turn));
        }
        turns
    }

    /// Enters a path into the table.
    fn commit(&mut self, destination: Destination, path: &[LinkId]) -> OtherRoutes {
        let links = self.problem.links;
        let redirects =
            |&&link: &&LinkId| self.tree.exit(links[link].from).is_some_and(|exit| exit.link != link);
        let redirected = path.iter().filter(redirects).map(|&link| links[link].from).collect_vec();
        let breaks_others =
            redirected.iter().any(|&switch| self.is_busy[switch] || self.traffic.sends[switch]);
        if !redirected.is_empty() {
            self.rip_up(destination, redirected);
        }
        let (has_priority, mut flow) = (self.has_priority[links[path[0]].from], 0);
        for &link in path {
            let switch = links[link].from;
            if !self.tree.arrives(switch) {
                flow += destination.host.map_or(0, |host| self.problem.traffic.towards(host)[switch]);
            }
            self.loads.add(link, flow);
            self.tree.set_exit(switch, Exit::of(links, link));
            self.is_busy[switch] |= has_priority;
            self.is_pinned[switch] |= breaks_others;
            self.lft.set(switch, destination.lid, links[link].port);
        }
        if breaks_others { OtherRoutes::Broken } else { OtherRoutes::Intact }
    }

    /// Removes the routes of some switches, and so of all that lead to them. It leaves the
    /// destination's remaining routes in `tree`.
    pub(super) fn rip_up(&mut self, destination: Destination, switches: impl IntoIterator<Item = SwitchId>) {
        self.add_load(destination, -1);
        switches.into_iter().for_each(|switch| self.lft.set(switch, destination.lid, Port::NO_ROUTE));
        self.add_load(destination, 1);
        self.tree.write(self.problem.links, self.lft.column_mut(destination.lid));
    }

    /// Reads a destination's routes into `tree`, and adds their load `times` times.
    fn add_load(&mut self, destination: Destination, times: i64) {
        self.tree.read(self.problem.links, self.lft.column(destination.lid), destination.switch);
        if let Some(host) = destination.host {
            let mut flow = self.problem.traffic.towards(host).clone();
            self.tree.send(&mut flow, |link, amount| self.loads.add(link, times * amount));
        }
    }
}
