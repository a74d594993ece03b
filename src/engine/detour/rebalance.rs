//! Spends a budget of changed entries on the busiest links.

use super::{Destination, Detour};
use crate::engine::Task;

/// A link that is this close to the busiest is no place to move load to.
const NEARLY: f32 = 0.9;

impl Detour<'_> {
    /// Routes again what crosses the busiest link, for as long as that helps and `spare` lasts.
    pub(super) fn rebalance(&mut self, mut spare: usize) {
        let Task { links, demand, .. } = self.task;
        let busyness = |loads: &[i64], link: usize| loads[link] as f32 * demand.slowness[link];
        let mut hopeless = vec![false; links.len()];
        while spare > 0 {
            let busiest =
                (0..links.len()).max_by_key(|&link| (busyness(&self.loads, link).to_bits(), !hopeless[link]));
            let Some(link) = busiest.filter(|&link| !hopeless[link]) else { break };
            let (worst, at) = (busyness(&self.loads, link), links[link].near());
            hopeless[link] = true;
            self.ceiling = NEARLY * worst;
            for index in 0..self.destinations.len() {
                let destination = self.destinations[index];
                if destination.host.is_none() || self.lft.get(at.switch, destination.lid) != at.port {
                    continue;
                }
                let (entries, loads) = (self.lft.column(destination.lid).to_vec(), self.loads.clone());
                self.cut(destination, [at.switch.index()]);
                let mended = self.mend_gently(destination);
                let now = self.lft.column(destination.lid);
                let changed = entries.iter().zip(now).filter(|(old, new)| old != new).count();
                let is_better =
                    |other: usize| self.loads[other] <= loads[other] || busyness(&self.loads, other) < worst;
                if mended
                    && changed <= spare
                    && self.loads[link] < loads[link]
                    && (0..links.len()).all(is_better)
                {
                    spare -= changed;
                    hopeless[link] = false;
                    break;
                }
                self.lft.column_mut(destination.lid).copy_from_slice(&entries);
                self.loads = loads;
            }
        }
    }

    /// Like `mend`, but gives up where that would evict.
    fn mend_gently(&mut self, destination: Destination) -> bool {
        self.evictions_left = 0;
        self.pinned = vec![false; self.task.links.switch_count()];
        matches!(self.mend(destination), Ok(true))
    }
}
