//! Gives each line a dimension, and each router its coordinates. Every step goes by majority, so
//! that a few missing or misplaced cables do not mislead it.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::lines::Lines;
use crate::fabric::SwitchId;
use crate::topology::graph::{Graph, SparseCounts, near_top};

pub(super) struct Grid {
    pub sizes: Vec<usize>,
    /// By line.
    pub dimension: Vec<usize>,
    /// By switch; empty for one that is no router.
    pub coordinates: Vec<Vec<usize>>,
}

impl Grid {
    /// From an operator's coordinates: a line runs in the dimension in which its routers differ most.
    pub fn given(graph: &Graph, lines: &Lines, coordinates: Vec<Option<Vec<usize>>>) -> Result<Grid, String> {
        let coordinates = coordinates.into_iter().map(Option::unwrap_or_default).collect_vec();
        let n = coordinates.iter().map(Vec::len).max().unwrap_or(0);
        let size = |d: usize| coordinates.iter().filter_map(|at| at.get(d)).max().map_or(1, |last| last + 1);
        let sizes = (0..n).map(size).collect_vec();
        check_fill(graph, lines, &sizes)?;
        let spread =
            |routers: &[usize], d: usize| routers.iter().map(|&r| coordinates[r][d]).unique().count();
        let along = |routers: &Vec<usize>| (0..n).max_by_key(|&d| spread(routers, d)).unwrap_or(0);
        Ok(Grid { sizes, dimension: lines.routers.iter().map(along).collect(), coordinates })
    }

    /// The lines of `origin` are taken to run in one dimension each.
    pub fn find(graph: &Graph, lines: &Lines, origin: usize) -> Result<Grid, String> {
        // The search below is only quick on a graph that is about as sparse as a grid.
        let lengths = lines.through[origin].iter().map(|&line| lines.routers[line].len()).collect_vec();
        if lengths.iter().map(|&k| k as f64).product::<f64>() > 4.0 * lines.line_of.len() as f64 {
            check_fill(graph, lines, &lengths)?;
        }
        let dimension = dimensions(lines, origin);
        let n = lines.through[origin].len();
        let (sizes, planes): (Vec<_>, Vec<_>) =
            (0..n).map(|axis| planes(lines, &dimension, axis, origin)).unzip();
        check_fill(graph, lines, &sizes)?;
        let cells = Cells { graph, lines, sizes: &sizes, dimension: &dimension, planes };
        let coordinates = cells.assign()?;
        Ok(Grid { sizes, dimension, coordinates })
    }
}

fn check_fill(graph: &Graph, lines: &Lines, sizes: &[usize]) -> Result<(), String> {
    let routers = lines.all_routers().count();
    let cells = sizes.iter().fold(1usize, |cells, &k| cells.saturating_mul(k));
    if (routers..=2 * routers).contains(&cells) && sizes.iter().all(|&k| k > 1) {
        return Ok(());
    }
    Err(format!(
        "{} and the other {} routers do not fill a grid of {}",
        graph.label(lines.all_routers().next().unwrap_or(0)),
        routers.saturating_sub(1),
        sizes.iter().join(" x "),
    ))
}

/// The dimension of each line. Two lines are parallel if several others cross both. The pairs with the most
/// evidence are followed first.
fn dimensions(lines: &Lines, origin: usize) -> Vec<usize> {
    let count = lines.routers.len();
    let n = lines.through[origin].len();
    let mut dimension = vec![None; count];
    let mut surest = vec![1; count];
    let mut queue: BinaryHeap<_> =
        lines.through[origin].iter().enumerate().map(|(d, &line)| (u32::MAX, line, d)).collect();
    let (mut rungs, mut crossed) = (SparseCounts::new(count), SparseCounts::new(n));
    while let Some((support, line, d)) = queue.pop() {
        if dimension[line].is_some() {
            continue;
        }
        let clashes = lines.crossing(line).filter(|&other| dimension[other] == Some(d)).count();
        if support < u32::MAX && 2 * clashes >= lines.routers[line].len() {
            surest[line] = 1;
            continue;
        }
        dimension[line] = Some(d);
        for (other, support) in
            rungs.recount(lines.crossing(line).flat_map(|rung| lines.crossing(rung))).iter()
        {
            if dimension[other].is_none() && support > surest[other] {
                surest[other] = support;
                queue.push((support, other, d));
            }
        }
    }
    // Lines that are still open, or were assigned wrongly, take the dimension that their routers lack.
    for line in (0..count).chain(0..count) {
        crossed.recount(lines.crossing(line).filter_map(|other| dimension[other]));
        dimension[line] = (0..n).min_by_key(|&d| (crossed.get(d), dimension[line] != Some(d)));
    }
    dimension.into_iter().flatten().collect()
}

/// The size of dimension `axis`, and by line of any other dimension, its coordinate on that axis.
fn planes(lines: &Lines, dimension: &[usize], axis: usize, origin: usize) -> (usize, Vec<Option<usize>>) {
    let count = lines.routers.len();
    let along = (0..count).filter(|&line| dimension[line] == axis);
    let across = |line: &usize| dimension[*line] != axis;
    let k = near_top(along.clone().map(|line| lines.routers[line].len()), 4);
    // Lines of one dimension meet only where a cable is misplaced.
    let in_plane = |line: usize| {
        lines.crossing(line).filter(move |other| across(other) && dimension[*other] != dimension[line])
    };
    let mut plane = vec![None; count];
    let mut votes = SparseCounts::new(count + lines.line_of.len());
    let mut vote = |plane: &[Option<usize>], line: usize| {
        votes.recount(in_plane(line).filter_map(|other| plane[other]));
        let own = plane[line].map(|own| (own, votes.get(own)));
        votes.commonest().filter(|best| own.is_none_or(|own| own.1 < best.1)).or(own).map(|(plane, _)| plane)
    };
    // Each router of one undamaged line along the axis starts a plane. Lines that those do not reach start
    // further planes.
    let is_undamaged = |&router: &usize| {
        let dimensions = lines.through[router].iter().map(|&line| dimension[line]);
        dimensions.len() == lines.through[origin].len() && dimensions.clone().all_unique()
    };
    let unsound = |line: usize| lines.routers[line].iter().filter(|router| !is_undamaged(router)).count();
    let rulers = along.filter(|&line| lines.routers[line].len() == k);
    let ruler = rulers.min_by_key(|&line| (unsound(line), !lines.through[origin].contains(&line)));
    let starts = ruler.iter().flat_map(|&line| &lines.routers[line]).filter(|router| is_undamaged(router));
    let starts =
        starts.filter_map(|&router| lines.through[router].iter().copied().find(across)).collect_vec();
    let mut next = 0;
    for seeds in [starts].into_iter().chain((0..count).filter(across).map(|line| vec![line])) {
        let mut queue = VecDeque::new();
        for seed in seeds {
            if plane[seed].is_none() {
                plane[seed] = Some(next);
                next += 1;
                queue.push_back(seed);
            }
        }
        while let Some(line) = queue.pop_front() {
            for other in in_plane(line) {
                if plane[other].is_none() {
                    plane[other] = vote(&plane, other);
                    queue.push_back(other);
                }
            }
        }
    }
    for line in (0..count).chain(0..count).filter(across) {
        plane[line] = vote(&plane, line);
    }
    // A fragment that damage has cut off from its plane does not count as a new plane.
    votes.recount(plane.iter().flatten().copied());
    let largest = votes.commonest().map_or(0, |(_, lines)| lines);
    let mut numbers = vec![None; next];
    let real = (0..next).filter(|&label| 2 * votes.get(label) > largest).collect_vec();
    real.iter().enumerate().for_each(|(number, &label)| numbers[label] = Some(number));
    (k.max(real.len()), plane.into_iter().map(|label| numbers[label?]).collect())
}

/// Matches routers to the cells of the grid.
struct Cells<'a> {
    graph: &'a Graph<'a>,
    lines: &'a Lines,
    sizes: &'a [usize],
    dimension: &'a [usize],
    /// By axis and line.
    planes: Vec<Vec<Option<usize>>>,
}

impl Cells<'_> {
    fn assign(&self) -> Result<Vec<Vec<usize>>, String> {
        let mut holder: FxHashMap<Vec<usize>, usize> = FxHashMap::default();
        let mut rest = Vec::new();
        for router in self.lines.all_routers() {
            let Some(cell) = self.plain_cell(router) else {
                rest.push(router);
                continue;
            };
            let rival = holder.entry(cell).or_insert(router);
            if *rival != router {
                let wins = self.standing(router) > self.standing(*rival);
                rest.push(if wins { std::mem::replace(rival, router) } else { router });
            }
        }
        if 2 * rest.len() > holder.len() + rest.len() {
            return Err(format!(
                "the lines through {} do not meet in one place of a grid",
                self.graph.label(rest[0])
            ));
        }
        let options = rest.iter().map(|&router| self.free_cells(router, &holder)).collect_vec();
        let mut matched: FxHashMap<&[usize], usize> = FxHashMap::default();
        let unplaced = (0..rest.len()).filter(|&index| !augment(index, &options, &mut matched)).collect_vec();
        holder.extend(matched.into_iter().map(|(cell, index)| (cell.to_vec(), rest[index])));
        let mut coordinates = vec![Vec::new(); self.graph.len()];
        let all = self.sizes.iter().map(|&k| 0..k).multi_cartesian_product();
        for (index, cell) in unplaced.into_iter().zip(all.filter(|cell| !holder.contains_key(cell))) {
            coordinates[rest[index]] = cell;
        }
        holder.into_iter().for_each(|(cell, router)| coordinates[router] = cell);
        Ok(coordinates)
    }

    /// The cell, if the router's lines agree on it.
    fn plain_cell(&self, router: usize) -> Option<Vec<usize>> {
        let lines = &self.lines.through[router];
        let agreed =
            |plane: &Vec<Option<usize>>| lines.iter().filter_map(|&line| plane[line]).all_equal_value().ok();
        self.planes.iter().map(agreed).collect()
    }

    /// The free cells on the router's lines that lie on most of them, the likeliest first.
    fn free_cells(&self, router: usize, holder: &FxHashMap<Vec<usize>, usize>) -> Vec<Vec<usize>> {
        let lines = &self.lines.through[router];
        let mut cells = Vec::new();
        for &line in lines.iter().sorted_by_cached_key(|&&line| Reverse(self.port_agreement(router, line))) {
            for place in 0..self.sizes[self.dimension[line]] {
                let coordinate = |axis: usize| {
                    if axis == self.dimension[line] { Some(place) } else { self.planes[axis][line] }
                };
                let cell: Option<Vec<usize>> = (0..self.sizes.len()).map(coordinate).collect();
                cells.extend(cell.filter(|cell| !holder.contains_key(cell)));
            }
        }
        let lies_on = |cell: &[usize], line: usize| {
            self.planes.iter().zip(cell).all(|(plane, &c)| plane[line].is_none_or(|own| own == c))
        };
        cells.into_iter().max_set_by_key(|cell| lines.iter().filter(|&&line| lies_on(cell, line)).count())
    }

    fn standing(&self, router: usize) -> (usize, usize) {
        let lines = &self.lines.through[router];
        (lines.len(), lines.iter().map(|&line| self.port_agreement(router, line)).sum())
    }

    /// How many neighbouring routers use the same ports for their cable in that dimension. Where the graph
    /// cannot say which of two cables is wrong, the pattern of port numbers often can.
    fn port_agreement(&self, router: usize, line: usize) -> usize {
        let ports = |router: usize| {
            let is_along = |switch: SwitchId| {
                self.lines.line_of[switch.index()]
                    .is_some_and(|other| self.dimension[other] == self.dimension[line])
            };
            let links = self.graph.links.leaving(SwitchId::new(router));
            links.iter().filter(move |link| is_along(link.to))
        };
        let own = ports(router).find(|link| self.lines.line_of[link.to.index()] == Some(line));
        let beside = self.lines.through[router]
            .iter()
            .filter(|&&other| other != line)
            .flat_map(|&other| &self.lines.routers[other]);
        let alike = |link: &&crate::fabric::Link| {
            own.is_some_and(|own| (own.port, own.far_port) == (link.port, link.far_port))
        };
        beside.filter(|&&other| other != router).flat_map(|&other| ports(other)).filter(alike).count()
    }
}

/// Finds a cell for `start` by an augmenting path, as in bipartite matching: other routers move to their
/// later choices where needed.
fn augment<'a>(
    start: usize,
    options: &'a [Vec<Vec<usize>>],
    matched: &mut FxHashMap<&'a [usize], usize>,
) -> bool {
    // For each router reached: the router that wants its cell, and that cell.
    let mut wanted: FxHashMap<usize, (usize, &[usize])> = FxHashMap::default();
    let mut queue = VecDeque::from([start]);
    while let Some(router) = queue.pop_front() {
        for cell in &options[router] {
            let Some(&other) = matched.get(cell.as_slice()) else {
                let mut step = Some((router, cell.as_slice()));
                while let Some((router, cell)) = step {
                    matched.insert(cell, router);
                    step = wanted.get(&router).copied();
                }
                return true;
            };
            wanted.entry(other).or_insert_with(|| {
                queue.push_back(other);
                (router, cell)
            });
        }
    }
    false
}
