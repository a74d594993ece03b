//! Recognises KNS (k-ary n-direct s-indirect) fabrics.
//!
//! `lines` separates routers from indirect switches and gathers the latter into lines. `grid` gives each
//! line a dimension and each router a cell. Whatever then does not fit is a flaw.

mod grid;
mod lines;

use itertools::Itertools;

use super::Hints;
use super::flaws::{Flaws, Missing, Stray};
use super::graph::{Graph, mode, near_top};
use super::stage::TreeStage;
use super::tree::sides;
use crate::fabric::{Fabric, Links, SwitchId};
use grid::Grid;
use lines::Lines;

/// How many routers are tried as the origin, in case the first ones are miswired.
const ORIGINS: usize = 6;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Kns {
    /// The routers per line, by dimension.
    pub dimensions: Vec<usize>,
    /// The stages of a line's network: 1 for a crossbar.
    pub stages: usize,
    /// By switch.
    pub places: Vec<Place>,
    pub flaws: Flaws,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Place {
    Router {
        coordinates: Vec<usize>,
    },
    /// `line` is numbered over the whole fabric. Level 0 has the cables to the routers.
    Indirect {
        dimension: usize,
        line: usize,
        level: u8,
    },
}

impl Kns {
    pub fn recognise(fabric: &Fabric, links: &Links, hints: &Hints) -> Result<Kns, String> {
        Kns::of(&Graph::new(fabric, links), hints)
    }

    pub(super) fn of(graph: &Graph, hints: &Hints) -> Result<Kns, String> {
        let odd = sides(graph, &graph.connected()?);
        if !hints.coordinates.is_empty() {
            let coordinates = hints.coordinates(graph)?;
            let lines = Lines::around(graph, &odd, coordinates.iter().map(Option::is_some).collect())?;
            let kns = Kns::on_grid(graph, &lines, &Grid::given(graph, &lines, coordinates)?)?;
            return kns
                .believed(graph, 20)
                .map_err(|reason| format!("with the preset's coordinates, {reason}"));
        }

        let joined = graph.edges().filter(|&(a, b)| graph.hosts[a] > 0 && graph.hosts[b] > 0);
        if let Some((a, b)) = joined.clone().next().filter(|_| 8 * joined.count() > graph.edge_count()) {
            return Err(format!(
                "{} and both have hosts, but the routers of a KNS are joined only through other switches",
                graph.cable_label(a, b)
            ));
        }
        Kns::on_lines(graph, &Lines::crossbars(graph, &odd)).or_else(|reason| {
            match Lines::trees(graph, &odd) {
                Some(lines) => Kns::on_lines(graph, &lines).map_err(|_| reason),
                None => Err(reason),
            }
        })
    }

    /// The number of a line, given any router on it.
    pub fn line(&self, dimension: usize, coordinates: &[usize]) -> usize {
        let cells: usize = self.dimensions.iter().product();
        let before: usize = self.dimensions[..dimension].iter().map(|k| cells / k).sum();
        let others = self.dimensions.iter().zip(coordinates).enumerate().filter(|&(d, _)| d != dimension);
        before + others.fold(0, |line, (_, (k, coordinate))| line * k + coordinate)
    }

    fn on_lines(graph: &Graph, lines: &Lines) -> Result<Kns, String> {
        let n = lines.dimension_count(graph)?;
        let whole = (0..graph.len()).filter(|&router| lines.through[router].len() == n).collect_vec();
        let mut best = Err(String::new());
        for &origin in whole.iter().step_by(whole.len().div_ceil(ORIGINS).max(1)) {
            let found = Grid::find(graph, lines, origin).and_then(|grid| Kns::on_grid(graph, lines, &grid));
            let is_final =
                found.as_ref().is_ok_and(|kns| kns.flaws.stray.is_empty() && kns.flaws.absent.is_empty());
            let rank =
                |found: &Result<Kns, String>| found.as_ref().map_or(usize::MAX, |kns| kns.flaws.count());
            if rank(&found) <= rank(&best) {
                best = found;
            }
            if is_final {
                break;
            }
        }
        best?.believed(graph, 20)
    }

    fn believed(self, graph: &Graph, percent: usize) -> Result<Kns, String> {
        let lost: usize = self.flaws.absent.iter().map(Vec::len).sum();
        let Flaws { missing, stray, absent } = &self.flaws;
        // A misplaced cable is both missing and stray, but only one fault.
        let faults = missing.len().max(stray.len()) + lost.max(absent.len());
        if 100 * faults <= percent * (graph.links.len() / 2 + faults - stray.len()) {
            return Ok(self);
        }
        Err(format!(
            "on a grid of {} routers, {}",
            self.dimensions.iter().join(" x "),
            self.flaws.summary(graph)
        ))
    }

    fn on_grid(graph: &Graph, lines: &Lines, grid: &Grid) -> Result<Kns, String> {
        let stages = usize::from(lines.level.iter().copied().max().unwrap_or(0)) + 1;
        let mut kns =
            Kns { dimensions: grid.sizes.clone(), stages, places: Vec::new(), flaws: Flaws::default() };
        let number = |(routers, &dimension): (&Vec<usize>, &usize)| {
            mode(routers.iter().map(|&router| kns.line(dimension, &grid.coordinates[router])))
        };
        let numbers = lines.routers.iter().zip(&grid.dimension).map(number).collect_vec();
        for switch in 0..graph.len() {
            kns.places.push(match lines.line_of[switch] {
                None => Place::Router { coordinates: grid.coordinates[switch].clone() },
                Some(line) => Place::Indirect {
                    dimension: grid.dimension[line],
                    line: numbers[line]
                        .ok_or_else(|| format!("{} leads to no router", graph.label(switch)))?,
                    level: lines.level[switch],
                },
            });
        }
        kns.flaws = kns.router_flaws(graph);
        kns.flaws.append(kns.tree_flaws(graph));
        Ok(kns)
    }

    fn router_flaws(&self, graph: &Graph) -> Flaws {
        let cells: usize = self.dimensions.iter().product();
        let mut bottoms = vec![Vec::new(); self.dimensions.iter().map(|k| cells / k).sum()];
        let mut routers = Vec::new();
        for (switch, place) in self.places.iter().enumerate() {
            match place {
                Place::Indirect { line, level: 0, .. } => bottoms[*line].push(SwitchId::new(switch)),
                Place::Indirect { .. } => {}
                Place::Router { coordinates } => routers.push((switch, coordinates)),
            }
        }
        let parallel =
            mode(routers.iter().map(|&(s, _)| graph.cabled(s).count() / graph.degree(s).max(1))).unwrap_or(1);
        let mut flaws = Flaws::default();
        let mut served = vec![0; graph.len()];
        let mut stranded = vec![Vec::new(); bottoms.len()];
        for &(router, coordinates) in &routers {
            let id = SwitchId::new(router);
            let own = (0..self.dimensions.len()).map(|d| self.line(d, coordinates)).collect_vec();
            let mut found = vec![Vec::new(); own.len()];
            for link in graph.links.range(id) {
                match self.places[graph.links[link].to.index()] {
                    Place::Indirect { dimension, line, level: 0 } if own[dimension] == line => {
                        found[dimension].push(link)
                    }
                    Place::Router { .. } if graph.links[link].to < id => {}
                    _ => flaws.stray.push(Stray { links: vec![link] }),
                }
            }
            for (line, links) in own.into_iter().zip(found) {
                flaws.stray.extend((parallel..links.len()).map(|_| Stray { links: links.clone() }));
                links.iter().take(parallel).for_each(|&link| served[graph.links[link].to.index()] += 1);
                if bottoms[line].is_empty() {
                    stranded[line].push(id);
                    continue;
                }
                flaws.missing.extend(
                    (links.len()..parallel).map(|_| Missing { ends: [vec![id], bottoms[line].clone()] }),
                );
            }
        }
        // Of a line's bottom switches, those with a router too few.
        let whole = near_top(bottoms.iter().flatten().map(|bottom| served[bottom.index()]), 4);
        for Missing { ends: [_, bottoms] } in &mut flaws.missing {
            if bottoms.iter().any(|bottom| served[bottom.index()] < whole) {
                bottoms.retain(|bottom| served[bottom.index()] < whole);
            }
        }
        flaws.absent.extend(stranded.into_iter().filter(|routers| !routers.is_empty()));
        if routers.len() < cells {
            let taken: rustc_hash::FxHashSet<_> =
                routers.iter().map(|&(_, coordinates)| coordinates).collect();
            for cell in
                self.dimensions.iter().map(|&k| 0..k).multi_cartesian_product().filter(|c| !taken.contains(c))
            {
                flaws
                    .absent
                    .push((0..cell.len()).flat_map(|d| bottoms[self.line(d, &cell)].clone()).collect());
            }
        }
        flaws
    }

    /// Among the indirect switches.
    fn tree_flaws(&self, graph: &Graph) -> Flaws {
        let indirect = |switch: usize| match self.places[switch] {
            Place::Indirect { level, .. } => Some(usize::from(level)),
            Place::Router { .. } => None,
        };
        let mut flaws = Flaws::default();
        for level in 1..self.stages {
            let stage =
                TreeStage::new(graph, |s| indirect(s) == Some(level - 1), |s| indirect(s) == Some(level));
            flaws.append(stage.flaws(graph).unwrap_or_default());
        }
        for (index, link) in graph.links.all().iter().enumerate().filter(|(_, link)| link.from < link.to) {
            let levels = indirect(link.from.index()).zip(indirect(link.to.index()));
            if levels.is_some_and(|(a, b)| a.abs_diff(b) != 1) {
                flaws.stray.push(Stray { links: vec![index] });
            }
        }
        flaws
    }
}
