//! The switches as a simple graph: what the recognisers look at.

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
pub(super) struct Tally {
    counts: Vec<u32>,
    touched: Vec<usize>,
}

impl Tally {
    pub fn new(size: usize) -> Tally {
        Tally { counts: vec![0; size], touched: Vec::new() }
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

    pub fn clear(&mut self) {
        self.touched.drain(..).for_each(|key| self.counts[key] = 0);
    }
}
