//! Recognises dragonflies: groups that are cliques, with global cables between every two.

mod cliques;
mod cover;
mod global;
mod plus;

use itertools::Itertools;

pub(crate) use plus::DragonflyPlus;

use super::Hints;
use super::flaws::Flaws;
use super::graph::{Graph, SparseCounts, members, mode, near_top};
use crate::fabric::{Fabric, Links, SwitchId};
use global::Global;

/// Up to this many switches, every group size is tried, and not only those of the cliques found.
const SMALL: usize = 300;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Dragonfly {
    /// By switch, numbered from 0.
    pub groups: Vec<u32>,
    /// Switches in a whole group.
    pub a: usize,
    /// Global ports of a switch.
    pub h: usize,
    /// The cables between two groups; some pairs may have one more.
    pub parallel: usize,
    pub flaws: Flaws,
    uneven_pairs: usize,
}

impl Dragonfly {
    pub fn recognise(fabric: &Fabric, links: &Links, hints: &Hints) -> Result<Dragonfly, String> {
        Dragonfly::of(&Graph::new(fabric, links), hints)
    }

    pub(super) fn of(graph: &Graph, hints: &Hints) -> Result<Dragonfly, String> {
        graph.connected()?;
        if !hints.groups.is_empty() {
            let given = Dragonfly::with_groups(graph, hints.groups(graph)?)?;
            return match given.flaws.within(40, graph.links.len() / 2) {
                true => Ok(given),
                false => Err(format!("with the groups of the preset, {}", given.flaws.summary(graph))),
            };
        }
        let mut best: Option<Dragonfly> = None;
        for size in group_sizes(graph) {
            let Some(Ok(found)) =
                cover::groups(graph, size).map(|groups| Dragonfly::with_groups(graph, groups))
            else {
                continue;
            };
            let is_final =
                found.flaws.is_empty() || (found.a > 3 && found.flaws.within(5, graph.links.len() / 2));
            let rank = |dragonfly: &Dragonfly| (!dragonfly.is_credible(graph), dragonfly.flaws.count());
            if best.as_ref().is_none_or(|best| rank(&found) < rank(best)) {
                best = Some(found);
            }
            if is_final {
                break;
            }
        }
        match best {
            Some(best) if best.is_credible(graph) => Ok(best),
            Some(best) => Err(format!("with groups of {} switches, {}", best.a, best.flaws.summary(graph))),
            None => Err(no_groups(graph)),
        }
    }

    /// Large cliques are unlikely to arise by chance, so the larger the groups, the more damage is
    /// accepted.
    fn is_credible(&self, graph: &Graph) -> bool {
        // The percentages of all cables, and of the local ones, that may be at fault.
        let (all, local) = match self.a {
            0..=2 => (7, 25),
            3 => (15, 17),
            4 => (20, 17),
            _ => (25, 25),
        };
        let inside = graph.edges().filter(|&(a, b)| self.groups[a] == self.groups[b]).count();
        let pairs: usize =
            members(&self.groups).iter().map(|group| group.len() * (group.len() - 1) / 2).sum();
        let is_little =
            self.flaws.within(all, graph.links.len() / 2) && 100 * (pairs - inside) <= local * pairs;
        (self.flaws.is_empty() && self.uneven_pairs == 0) || (is_little && self.evidence(graph, inside) > 0.0)
    }

    /// Roughly the log odds that these groups are no accident of a random graph. Local cables and evenly
    /// spread global ones raise the odds. Flaws, and the number of ways to pick groups, lower them.
    fn evidence(&self, graph: &Graph, local_cables: usize) -> f64 {
        let ln_factorial = |n: usize| (2..=n).map(|factor| (factor as f64).ln()).sum::<f64>();
        let (switches, groups) = (graph.len(), graph.len().div_ceil(self.a));
        let freedom = ln_factorial(switches) - groups as f64 * ln_factorial(self.a) - ln_factorial(groups);
        let density = (2 * graph.edge_count()) as f64 / (switches * (switches - 1)) as f64;
        let evenness = (groups * (groups - 1) / 2).saturating_sub(3 * self.uneven_pairs);
        evenness as f64
            - local_cables as f64 * density.ln()
            - freedom.max(0.0)
            - 3.5 * self.flaws.count() as f64
    }

    fn with_groups(graph: &Graph, groups: Vec<u32>) -> Result<Dragonfly, String> {
        let members = members(&groups);
        let a = near_top(members.iter().map(Vec::len), 4);
        let mut found = SparseCounts::new(graph.len());
        let mut local = Vec::new();
        for group in &members {
            for (index, &switch) in group.iter().enumerate() {
                found.recount(graph.cabled(switch));
                local.extend(group[index + 1..].iter().map(|&other| ([switch, other], found.get(other))));
            }
            if local.len() > 2 * graph.links.len() + SMALL {
                return Err(format!(
                    "the group of {} has far too few cables to be one",
                    graph.label(group[0])
                ));
            }
        }
        let usual = mode(local.iter().map(|&(_, count)| count).filter(|&count| count > 0)).unwrap_or(1);
        let mut flaws = Flaws::default();
        local.into_iter().for_each(|(pair, count)| flaws.compare(graph, pair, count, usual));
        for group in &members {
            flaws
                .absent
                .extend((group.len()..a).map(|_| group.iter().map(|&s| SwitchId::new(s)).collect_vec()));
        }
        let global = Global::new(graph, &groups, &members)?;
        // Pairs of switches are no evidence of groups, so there the global cables must be even.
        flaws.append(global.flaws(a <= 2));
        Ok(Dragonfly {
            a,
            h: global.ports,
            parallel: global.parallel,
            uneven_pairs: global.uneven_pairs(),
            groups,
            flaws,
        })
    }
}

/// The likeliest first.
fn group_sizes(graph: &Graph) -> Vec<usize> {
    let degree = (0..graph.len()).map(|s| graph.cabled(s).count()).max().unwrap_or(0);
    let mostly_hosts = 2 * graph.hosts.iter().filter(|&&hosts| hosts > 0).count() > graph.len();
    let fits = |&a: &usize| {
        let reach = a * (degree + 1).saturating_sub(a) + 1;
        a < graph.len() && graph.len().div_ceil(a) <= reach && (a > 2 || mostly_hosts)
    };
    let is_complete = graph.edge_count() == graph.len() * (graph.len() - 1) / 2;
    let others = (1..=degree).rev().filter(|_| graph.len() <= SMALL);
    let sizes = is_complete.then_some(1).into_iter().chain(cliques::sizes(graph));
    sizes.chain(others.filter(|a| graph.len().is_multiple_of(*a))).unique().filter(fits).collect()
}

fn no_groups(graph: &Graph) -> String {
    let mut near = SparseCounts::new(graph.len());
    let in_no_triangle = |&switch: &usize| {
        near.recount(graph.around(switch));
        graph.around(switch).flat_map(|s| graph.around(s)).all(|s| near.get(s) == 0)
    };
    match (0..graph.len()).find(in_no_triangle) {
        Some(switch) => format!(
            "no two neighbours of {} are cabled together, but all switches of a dragonfly group are",
            graph.label(switch)
        ),
        None => format!(
            "{} is in no group of switches that are all cabled together and reach every other group",
            graph.label(0)
        ),
    }
}
