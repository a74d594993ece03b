//! Where a fabric departs from its shape.

use super::graph::Graph;
use crate::fabric::SwitchId;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Flaws {
    /// One entry for each cable.
    pub missing: Vec<Missing>,
    /// One entry for each cable that the shape has no place for.
    pub stray: Vec<Stray>,
    /// For each missing switch, those that are known to lack a cable to it.
    pub absent: Vec<Vec<SwitchId>>,
}

/// A cable that should be there. Each end is one of the listed switches.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Missing {
    pub ends: [Vec<SwitchId>; 2],
}

/// One of these links is one too many; the graph does not say which.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Stray {
    pub links: Vec<usize>,
}

impl Flaws {
    pub fn is_empty(&self) -> bool {
        self.count() == 0
    }

    pub(super) fn count(&self) -> usize {
        self.missing.len() + self.stray.len() + self.absent.len()
    }

    /// Whether at most `percent` of the cables that there are, or should be, are at fault.
    pub(super) fn within(&self, percent: usize, cables: usize) -> bool {
        100 * self.count() <= percent * (cables + self.missing.len())
    }

    /// Records the difference between the links that join `a` to `b` and the number expected.
    pub(super) fn compare(&mut self, graph: &Graph, [a, b]: [usize; 2], found: u32, expected: u32) {
        for _ in found..expected {
            self.missing.push(Missing { ends: [a, b].map(|switch| vec![SwitchId::new(switch)]) });
        }
        for _ in expected..found {
            self.stray.push(Stray { links: graph.between(a, b).collect() });
        }
    }

    pub(super) fn append(&mut self, mut other: Flaws) {
        self.missing.append(&mut other.missing);
        self.stray.append(&mut other.stray);
        self.absent.append(&mut other.absent);
    }

    /// The first cable at fault and the number of others, for a refusal.
    pub(super) fn summary(&self, graph: &Graph) -> String {
        let stray = self.stray.first().and_then(|stray| stray.links.first()).map(|&link| {
            let link = graph.links[link];
            format!("{} but should not be", graph.cable_label(link.from.index(), link.to.index()))
        });
        let missing = self.missing.iter().find_map(|Missing { ends: [a, b] }| {
            Some(format!(
                "{} lacks a cable to {}",
                graph.label(a.first()?.index()),
                graph.label(b.first()?.index())
            ))
        });
        let absent = self
            .absent
            .iter()
            .flatten()
            .next()
            .map(|s| format!("{} lacks a neighbour", graph.label(s.index())));
        format!(
            "{}; in all, {} cables would be missing and {} out of place",
            stray.or(missing).or(absent).unwrap_or_else(|| "switches are missing".into()),
            self.missing.len(),
            self.stray.len(),
        )
    }
}
