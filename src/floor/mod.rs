//! Floors: loads that no routing can go below, when every host sends to every other.
//!
//! Give each link a length w ≥ 0. Whatever the routes, Σ w × load is at least the sum over all pairs
//! of their shortest distance under w, so the busiest link carries at least that sum over Σ w.
//! `cuts` takes lengths of 1 on a cut and 0 elsewhere, and `lengths` takes any.

mod cuts;
mod lengths;
#[cfg(test)]
mod tests;

use crate::fabric::{Fabric, Links, PerLink, PerSwitch};

/// The switch graph with its hosts.
pub(crate) struct Floors<'a> {
    links: &'a Links,
    hosts: PerSwitch<u32>,
    total: u32,
}

impl<'a> Floors<'a> {
    pub fn new(fabric: &Fabric, links: &'a Links) -> Floors<'a> {
        let hosts: PerSwitch<u32> =
            fabric.switch_ids().map(|switch| fabric.hosts_of(switch).count() as u32).collect();
        Floors { links, total: hosts.iter().sum(), hosts }
    }

    /// From cuts and hop counts, in a few passes over the links. It stops at `reached`, the load
    /// of a routing that delivers all pairs, since no floor is higher.
    pub fn quick(&self, reached: u64) -> u64 {
        let by_cuts = whole(self.by_cuts(&self.links.per_link(1.0))).max(self.by_destination());
        if by_cuts >= reached { by_cuts } else { by_cuts.max(whole(self.by_hops())) }
    }

    /// Also from lengths that grow with load, which takes up to a few seconds.
    pub fn tight(&self, reached: u64) -> u64 {
        let quick = self.quick(reached);
        if quick >= reached { quick } else { quick.max(whole(self.by_fitted_lengths())) }
    }

    /// The same as `quick` for load × `inverse_rate`, from cuts alone.
    pub fn of_busy_time(&self, inverse_rate: &PerLink<f32>) -> f32 {
        let by_cuts = self.by_cuts(&inverse_rate.iter().map(|inverse| f64::from(inverse.recip())).collect());
        let fastest = inverse_rate.iter().copied().fold(f32::INFINITY, f32::min);
        (by_cuts as f32).max(self.by_destination() as f32 * fastest)
    }
}

/// Loads are whole numbers. The margin keeps a rounding error from raising the floor by one.
fn whole(bound: f64) -> u64 {
    (bound * (1.0 - 1e-9)).ceil() as u64
}
