//! The load model that all balancers share.
//!
//! A link's load is the traffic of all pairs whose route crosses it, in the units of the
//! `TrafficMatrix`. Links differ in rate, so they are compared by busy time: load × inverse rate.

use std::ops::Index;

use super::Problem;
use crate::fabric::{Fabric, Link, LinkId, Links, PerLink};

#[derive(Clone)]
pub(super) struct LinkLoads<'a> {
    loads: PerLink<i64>,
    inverse_rate: &'a PerLink<f32>,
}

impl<'a> LinkLoads<'a> {
    pub fn idle(problem: &'a Problem) -> LinkLoads<'a> {
        LinkLoads { loads: problem.links.per_link(0), inverse_rate: &problem.inverse_rate }
    }

    /// A negative `amount` takes load off.
    #[inline]
    pub fn add(&mut self, link: LinkId, amount: i64) {
        self.loads[link] += amount;
    }

    pub fn add_all(&mut self, other: &LinkLoads) {
        self.loads.iter_mut().zip(other.loads.iter()).for_each(|(load, more)| *load += more);
    }

    #[inline]
    pub fn inverse_rate(&self, link: LinkId) -> f32 {
        self.inverse_rate[link]
    }

    #[inline]
    pub fn busy_time(&self, link: LinkId) -> f32 {
        self.loads[link] as f32 * self.inverse_rate[link]
    }

    /// The busy time of every link.
    pub fn busy_times(&self) -> impl Iterator<Item = f32> {
        self.loads
            .iter()
            .zip(self.inverse_rate.iter())
            .map(|(&load, inverse_rate)| load as f32 * inverse_rate)
    }

    /// The mean load of the links that have any. It is never zero.
    pub fn mean_in_use(&self) -> f32 {
        let in_use = self.loads.iter().filter(|&&load| load > 0).count();
        self.loads.iter().sum::<i64>().max(1) as f32 / in_use.max(1) as f32
    }

    /// The links whose load differs from that in `before`, each with its gain.
    pub fn changes_since(&self, before: &LinkLoads) -> Vec<(LinkId, i64)> {
        let gains =
            self.loads.entries().zip(before.loads.iter()).map(|((link, now), then)| (link, now - then));
        gains.filter(|&(_, gain)| gain != 0).collect()
    }
}

impl Index<LinkId> for LinkLoads<'_> {
    type Output = i64;

    #[inline]
    fn index(&self, link: LinkId) -> &i64 {
        &self.loads[link]
    }
}

/// The fastest rate over each link's own.
pub(super) fn inverse_rates(fabric: &Fabric, links: &Links) -> PerLink<f32> {
    let assumed = fabric.assumed_rate();
    let gbps =
        |link: &Link| fabric.cable(link.near()).and_then(|cable| cable.rate).unwrap_or(assumed).gbps().0;
    let fastest = links.all().iter().map(gbps).fold(0.0, f64::max);
    links.all().iter().map(|link| (fastest / gbps(link)) as f32).collect()
}
