//! The switches as a simple graph: what the recognisers look at.

use std::cmp::Reverse;

use itertools::Itertools;

use crate::fabric::{Fabric, Links, Node, SwitchId};

pub(super) const UNREACHED: u32 = u32::MAX;

/// Switches by index, with parallel cables merged.
pub(super) struct Graph<'a> {
    pub fabric: &'a Fabric,
    pub links: &'a Links,
    /// By switch, how many hosts it has.
    pub hosts: Vec<u32>,
    first: Vec<u32>,
    neighbours: Vec<u32>,
}

impl<'a> Graph<'a> {
    pub fn new(fabric: &'a Fabric, links: &'a Links) -> Graph<'a> {
        let count = fabric.switch_count();
        let mut hosts = vec![0; count];
        for host in fabric.endpoints().iter().filter(|e| e.is_host()) {
            hosts[host.position.switch.index()] += 1;
        }
        let (mut first, mut neighbours) = (vec![0], Vec::with_capacity(links.len()));
        let mut seen_from = vec![UNREACHED; count];
        for switch in fabric.switch_ids() {
            for link in links.leaving(switch) {
                if std::mem::replace(&mut seen_from[link.to.index()], switch.0) != switch.0 {
                    neighbours.push(link.to.0);
                }
            }
            first.push(neighbours.len() as u32);
        }
        Graph { fabric, links, hosts, first, neighbours }
    }

    pub fn len(&self) -> usize {
        self.hosts.len()
    }

    /// The number of pairs of switches that are cabled together.
    pub fn edge_count(&self) -> usize {
        self.neighbours.len() / 2
    }

    #[inline]
    pub fn around(&self, switch: usize) -> impl ExactSizeIterator<Item = usize> + Clone + use<'_> {
        let range = self.first[switch] as usize..self.first[switch + 1] as usize;
        self.neighbours[range].iter().map(|&other| other as usize)
    }

    #[inline]
    pub fn degree(&self, switch: usize) -> usize {
        self.around(switch).len()
    }

    /// Each cabled pair once, the lower index first.
    pub fn edges(&self) -> impl Iterator<Item = (usize, usize)> + Clone + use<'_> {
        (0..self.len()).flat_map(|a| self.around(a).filter(move |&b| a < b).map(move |b| (a, b)))
    }

    /// Hops from the nearest origin over the edges that `usable` allows, and the order of visit.
    pub fn search(
        &self,
        origins: impl IntoIterator<Item = usize>,
        usable: impl Fn(usize, usize) -> bool,
    ) -> (Vec<u32>, Vec<usize>) {
        let mut distance = vec![UNREACHED; self.len()];
        let mut order: Vec<usize> = origins.into_iter().collect();
        order.iter().for_each(|&origin| distance[origin] = 0);
        let mut next = 0;
        while let Some(&switch) = order.get(next) {
            next += 1;
            for other in self.around(switch) {
                if distance[other] == UNREACHED && usable(switch, other) {
                    distance[other] = distance[switch] + 1;
                    order.push(other);
                }
            }
        }
        (distance, order)
    }

    /// Hops from switch 0, or the reason that some switch has none.
    pub fn connected(&self) -> Result<Vec<u32>, String> {
        let (distance, _) = self.search([0], |_, _| true);
        match distance.iter().position(|&hops| hops == UNREACHED) {
            Some(lost) => Err(format!("no cables lead from {} to {}", self.label(0), self.label(lost))),
            None => Ok(distance),
        }
    }

    /// The links from `a` to `b`, by index.
    pub fn between(&self, a: usize, b: usize) -> impl Iterator<Item = usize> + Clone + use<'_> {
        self.links.range(SwitchId::new(a)).filter(move |&link| self.links[link].to.index() == b)
    }

    /// The far end of each cable, so parallel ones repeat.
    #[inline]
    pub fn cabled(&self, switch: usize) -> impl Iterator<Item = usize> + Clone + use<'_> {
        self.links.leaving(SwitchId::new(switch)).iter().map(|link| link.to.index())
    }

    pub fn label(&self, switch: usize) -> String {
        self.fabric.label(Node::Switch(SwitchId::new(switch)))
    }

    /// `leaf07 port 31 is cabled to leaf08 port 2`.
    pub fn cable_label(&self, a: usize, b: usize) -> String {
        match self.links.leaving(SwitchId::new(a)).iter().find(|link| link.to.index() == b) {
            Some(link) => {
                let [near, far] = [link.near(), link.far()].map(|end| self.fabric.port_label(end));
                format!("{near} is cabled to {far}")
            }
            None => format!("{} is not cabled to {}", self.label(a), self.label(b)),
        }
    }
}

/// Counts by switch that are cheap to clear.
pub(super) struct SparseCounts {
    counts: Vec<u32>,
    touched: Vec<usize>,
}

impl SparseCounts {
    pub fn new(size: usize) -> SparseCounts {
        SparseCounts { counts: vec![0; size], touched: Vec::new() }
    }

    /// Returns the new count.
    #[inline]
    pub fn add(&mut self, key: usize) -> u32 {
        if self.counts[key] == 0 {
            self.touched.push(key);
        }
        self.counts[key] += 1;
        self.counts[key]
    }

    #[inline]
    pub fn get(&self, key: usize) -> u32 {
        self.counts[key]
    }

    /// Forgets all counts, and counts `keys`.
    pub fn recount(&mut self, keys: impl IntoIterator<Item = usize>) -> &SparseCounts {
        self.clear();
        for key in keys {
            self.add(key);
        }
        self
    }

    /// Keys and their counts, in the order first seen.
    pub fn iter(&self) -> impl Iterator<Item = (usize, u32)> + Clone {
        self.touched.iter().map(|&key| (key, self.counts[key]))
    }

    /// Of equally common keys, the lowest.
    pub fn commonest(&self) -> Option<(usize, u32)> {
        self.iter().max_by_key(|&(key, count)| (count, Reverse(key)))
    }

    pub fn clear(&mut self) {
        self.touched.drain(..).for_each(|key| self.counts[key] = 0);
    }
}

/// The commonest value; of equally common ones, the highest.
pub(super) fn mode<T: Ord>(values: impl IntoIterator<Item = T>) -> Option<T> {
    values.into_iter().sorted_unstable().dedup_with_count().max().map(|(_, value)| value)
}

/// The value that one in `share` exceeds at most: the size of intact parts, when many are damaged
/// and a few have too much.
pub(super) fn near_top(values: impl IntoIterator<Item = usize>, share: usize) -> usize {
    let mut values = values.into_iter().collect_vec();
    let outliers = (values.len() / share).max(usize::from(values.len() > 2));
    if values.is_empty() { 0 } else { *values.select_nth_unstable_by_key(outliers, |&v| Reverse(v)).1 }
}

/// The indices that carry each label, for labels `0..` without gaps.
pub(super) fn members(labels: &[u32]) -> Vec<Vec<usize>> {
    let mut members = vec![Vec::new(); labels.iter().max().map_or(0, |&last| last as usize + 1)];
    labels.iter().enumerate().for_each(|(index, &label)| members[label as usize].push(index));
    members
}

/// Renumbers labels from 0 in the order of their first use.
pub(super) fn renumbered(labels: impl IntoIterator<Item = usize>) -> Vec<u32> {
    let mut numbers = rustc_hash::FxHashMap::default();
    let number = |label| {
        let next = numbers.len() as u32;
        *numbers.entry(label).or_insert(next)
    };
    labels.into_iter().map(number).collect()
}
