//! A CDG that stays acyclic as dependencies are added.
//!
//! It keeps its channels in topological order. A dependency against that order starts a search
//! between its two ends alone (Marchetti-Spaccamela, Nanni and Rohnert).

use rustc_hash::FxHashSet;

use crate::fabric::{LinkId, Links};
use crate::verify::Cdg;

/// Packets on a link and VL wait for the next link and VL.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Dependency {
    pub from: (LinkId, u8),
    pub to: (LinkId, u8),
}

impl Dependency {
    pub fn add_to(self, cdg: &Cdg, links: &Links) {
        cdg.add(self.from.0, self.from.1, links[self.to.0].port.0, self.to.1);
    }
}

pub(super) struct OrderedCdg<'a> {
    links: &'a Links,
    vls: usize,
    cdg: Cdg,
    order: Vec<usize>,
    /// By channel: its place in `order`.
    place: Vec<usize>,
    is_reached: Vec<bool>,
    /// Those that close a cycle with what the graph holds for good.
    refused: FxHashSet<Dependency>,
    /// The channels and dependencies that searches have looked at.
    pub effort: usize,
}

impl<'a> OrderedCdg<'a> {
    /// `None` if the graph has a cycle.
    pub fn new(cdg: Cdg, links: &'a Links, vls: usize) -> Option<OrderedCdg<'a>> {
        let channels = links.len() * vls;
        let mut waiters = vec![0u32; channels];
        (0..channels).for_each(|channel| cdg.successors(links, channel, |next| waiters[next] += 1));
        let mut order: Vec<usize> = (0..channels).filter(|&channel| waiters[channel] == 0).collect();
        let mut place = vec![0; channels];
        for done in 0..channels {
            let channel = *order.get(done)?;
            place[channel] = done;
            cdg.successors(links, channel, |next| {
                waiters[next] -= 1;
                order.extend((waiters[next] == 0).then_some(next));
            });
        }
        let (is_reached, refused) = (vec![false; channels], FxHashSet::default());
        Some(OrderedCdg { links, vls, cdg, order, place, is_reached, refused, effort: 0 })
    }

    /// Adds all of the dependencies, or none if they would close a cycle.
    pub fn insert_all(&mut self, dependencies: &[Dependency]) -> bool {
        let mut added: Vec<Dependency> = Vec::new();
        for &dependency @ Dependency { from, to } in dependencies {
            if self.cdg.has(from.0, from.1, self.links[to.0].port.0, to.1) {
                continue;
            }
            if self.refused.contains(&dependency) || !self.make_room(dependency) {
                self.refused.extend(added.is_empty().then_some(dependency));
                for Dependency { from, to } in added {
                    self.cdg.remove(from.0, from.1, self.links[to.0].port.0, to.1);
                }
                return false;
            }
            dependency.add_to(&self.cdg, self.links);
            added.push(dependency);
        }
        true
    }

    /// Moves all that the dependency leads to behind its start, unless it leads back to that.
    fn make_room(&mut self, dependency: Dependency) -> bool {
        let [from, to] =
            [dependency.from, dependency.to].map(|(link, vl)| link.index() * self.vls + usize::from(vl));
        let (first, last) = (self.place[to], self.place[from]);
        if last < first {
            return true;
        }
        let mut pending = vec![to];
        self.is_reached[to] = true;
        while let Some(channel) = pending.pop().filter(|_| !self.is_reached[from]) {
            self.cdg.successors(self.links, channel, |next| {
                self.effort += 1;
                if self.place[next] <= last && !std::mem::replace(&mut self.is_reached[next], true) {
                    pending.push(next);
                }
            });
        }
        let (window, fits) = (&mut self.order[first..=last], !self.is_reached[from]);
        if fits {
            let (reached, others): (Vec<usize>, Vec<usize>) =
                window.iter().partition(|&&own| self.is_reached[own]);
            window.iter_mut().zip(others.into_iter().chain(reached)).for_each(|(slot, own)| *slot = own);
        }
        for (place, &channel) in (first..).zip(&*window) {
            (self.place[channel], self.is_reached[channel]) = (place, false);
        }
        self.effort += window.len();
        fits
    }
}
