//! Spends a budget of changed entries on the busiest links.

use super::connect::OtherRoutes;
use super::{Destination, Detours};
use crate::engine::tuning::detour::{Effort, NEAR_PEAK, REBALANCING_EFFORT};
use crate::fabric::LinkId;

impl Detours<'_> {
    /// Reroutes what crosses the busiest link, for as long as that helps and the budget lasts.
    pub(super) fn rebalance(&mut self, mut change_budget: usize) {
        let (links, destinations) = (self.problem.links, &self.traffic.destinations);
        let mut is_given_up = links.per_link(false);
        self.effort_left = Effort { evictions: 0, steps: REBALANCING_EFFORT };
        self.joins_first = false;
        let mut attempts_left = REBALANCING_EFFORT / links.len().max(1);
        while change_budget > 0 && attempts_left > 0 {
            let busiest =
                links.ids().max_by_key(|&link| (self.loads.busy_time(link).to_bits(), !is_given_up[link]));
            let Some(link) = busiest.filter(|&link| !is_given_up[link]) else { break };
            let takes_it = |destination: &&Destination| {
                destination.host.is_some()
                    && self.lft.get(links[link].from, destination.lid) == links[link].port
            };
            let users: Vec<Destination> =
                destinations.iter().filter(takes_it).copied().take(attempts_left).collect();
            let mut attempt = |destination| {
                attempts_left -= 1;
                self.move_off(link, destination, change_budget)
            };
            match users.into_iter().find_map(&mut attempt) {
                Some(changed) => change_budget -= changed,
                None => is_given_up[link] = true,
            }
        }
    }

    /// Reroutes one destination's traffic on the busiest link, and returns how many entries changed.
    /// It keeps the old routes unless the link gets lighter and no other gets as busy as it was.
    fn move_off(&mut self, link: LinkId, destination: Destination, change_budget: usize) -> Option<usize> {
        let links = self.problem.links;
        let (entries, loads) = (self.lft.column(destination.lid).to_vec(), self.loads.clone());
        let peak = loads.busy_time(link);
        self.near_peak = NEAR_PEAK * peak;
        self.rip_up(destination, [links[link].from]);
        self.is_pinned.fill(false);
        let is_connected = matches!(self.connect_senders(destination), Ok(OtherRoutes::Intact));
        let changed =
            entries.iter().zip(self.lft.column(destination.lid)).filter(|(old, new)| old != new).count();
        let is_no_worse =
            |other: LinkId| self.loads[other] <= loads[other] || self.loads.busy_time(other) < peak;
        if is_connected
            && changed <= change_budget
            && self.loads[link] < loads[link]
            && links.ids().all(is_no_worse)
        {
            return Some(changed);
        }
        self.lft.column_mut(destination.lid).copy_from_slice(&entries);
        self.loads = loads;
        None
    }
}
