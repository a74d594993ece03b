//! The traffic of the intact fabric, split evenly over its shortest paths.

use itertools::Itertools;
use rayon::prelude::*;

use crate::error::{Error, Result};
use crate::fabric::SwitchId;
use crate::progress::Progress;
use crate::topology::graph::Graph;

/// Of the traffic model. A full tree of 43,904 hosts needs 361 MB.
const MAX_BYTES: usize = 400_000_000;

/// The traffic of the intact fabric.
pub(super) struct IntactLoad<'a> {
    pub graph: &'a Graph<'a>,
    pub columns: Vec<Column>,
    /// By link.
    pub load: Vec<f64>,
}

/// The traffic to the hosts of one switch.
pub(super) struct Column {
    pub target: usize,
    /// By switch.
    pub hops: Vec<u16>,
    pub flow: Vec<f64>,
    /// By switch, where its next links start; one more entry closes the last.
    first: Vec<u32>,
    /// The links on shortest paths, each counted from its switch's first.
    next_links: Vec<u8>,
}

impl<'a> IntactLoad<'a> {
    pub fn new(graph: &'a Graph, progress: Progress) -> Result<IntactLoad<'a>> {
        let targets = (0..graph.len()).filter(|&s| graph.hosts[s] > 0).collect_vec();
        if targets.len() * (graph.links.len() + 14 * graph.len()) > MAX_BYTES {
            return Err(Error::Refused(format!(
                "{} switches with hosts and {} cables are too many to try every failure; use --fail for single ones",
                targets.len(),
                graph.links.len() / 2,
            )));
        }
        progress("spreading traffic", 0, 0);
        let columns: Vec<Column> = targets.into_par_iter().map(|target| Column::new(graph, target)).collect();
        let mut load = vec![0.0; graph.links.len()];
        for (column, switch) in columns.iter().cartesian_product(0..graph.len()) {
            column.send(graph, switch, column.flow[switch], |link, share| load[link] += share);
        }
        Ok(IntactLoad { graph, columns, load })
    }

    /// By link: for how many targets it is one of several next links.
    pub fn columns_with_a_choice(&self) -> Vec<usize> {
        let mut counts = vec![0; self.load.len()];
        for (column, switch) in self.columns.iter().cartesian_product(0..self.graph.len()) {
            if column.next_links(switch).len() > 1 {
                column.send(self.graph, switch, 0.0, |link, _| counts[link] += 1);
            }
        }
        counts
    }
}

impl Column {
    fn new(graph: &Graph, target: usize) -> Column {
        let (distance, order) = graph.search([target], |_, _| true);
        let hops = distance.into_iter().map(|hops| hops as u16).collect_vec();
        let (mut first, mut next_links) = (vec![0], Vec::new());
        for switch in 0..graph.len() {
            next_links.extend(
                graph
                    .cabled(switch)
                    .positions(|next| hops[next] < hops[switch])
                    .map(|next_link| next_link as u8),
            );
            first.push(next_links.len() as u32);
        }
        next_links.shrink_to_fit();
        let mut column = Column { target, hops, flow: Vec::new(), first, next_links };
        let mut flow = graph.hosts.iter().map(|&hosts| f64::from(hosts * graph.hosts[target])).collect_vec();
        for &switch in order.iter().rev() {
            column
                .send(graph, switch, flow[switch], |link, share| flow[graph.links[link].to.index()] += share);
        }
        column.flow = flow;
        column
    }

    /// A switch's links on shortest paths, each counted from its first link.
    #[inline]
    pub fn next_links(&self, switch: usize) -> &[u8] {
        &self.next_links[self.first[switch] as usize..self.first[switch + 1] as usize]
    }

    /// Splits `amount` over the switch's next links.
    #[inline]
    pub fn send(&self, graph: &Graph, switch: usize, amount: f64, mut carry: impl FnMut(usize, f64)) {
        let next_links = self.next_links(switch);
        let (base, share) =
            (graph.links.range(SwitchId::new(switch)).start, amount / next_links.len() as f64);
        next_links.iter().for_each(|&next_link| carry(base + usize::from(next_link), share));
    }
}
