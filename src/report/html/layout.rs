//! Where each switch is drawn, and which switches fold into one mark.

use std::f64::consts::TAU;

use itertools::Itertools;
use petgraph::unionfind::UnionFind;
use serde::Serialize;

use crate::fabric::short_name;
use crate::fabric::{Fabric, Links, SwitchId};
use crate::topology::{Kns, Place, Shape};

/// Beyond this many switches the drawing starts folded.
const LEGIBLE: usize = 150;
/// The marks that fit a row, and the switches that fit an opened fold.
const ROW: usize = 32;
const FOLD: usize = 64;
/// The switches whose distances to all others shape an irregular drawing.
const PIVOTS: usize = 48;

#[derive(Default, Serialize)]
pub(super) struct Layout {
    /// Whether the page's script spaces out the rows, according to what is folded. Otherwise one unit is
    /// the width of a switch.
    rows: bool,
    folded: bool,
    spots: Vec<Spot>,
    folds: Vec<Fold>,
}

/// In rows, `x` is the place in the order and `y` the level.
#[derive(Clone, Copy, Default, Serialize)]
struct Spot {
    x: f32,
    y: f32,
    #[serde(skip_serializing_if = "Option::is_none")]
    fold: Option<usize>,
    /// For a switch that serves a line of a grid: its dimension. Its cables are drawn as stubs.
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<usize>,
}

#[derive(Serialize)]
struct Fold {
    name: String,
    radius: f32,
}

fn spot(x: f64, y: f64) -> Spot {
    let rounded = |value: f64| ((value * 100.0).round() / 100.0) as f32;
    Spot { x: rounded(x), y: rounded(y), ..Spot::default() }
}

impl Layout {
    pub fn new(fabric: &Fabric, links: &Links, shape: &Shape) -> Layout {
        let layout = match shape {
            Shape::FatTree(tree) => rows(fabric, links, &tree.levels),
            Shape::Dragonfly(dragonfly) => rings(fabric, &dragonfly.groups, &[]),
            Shape::DragonflyPlus(plus) => rings(fabric, &plus.groups, &plus.levels),
            Shape::Kns(kns) => grid(kns),
            Shape::Hyperx(_) | Shape::Irregular => stress(links),
        };
        Layout { folded: fabric.switch_count() > LEGIBLE, ..layout }
    }
}

/// Names in the order that people expect: `leaf9` before `leaf10`.
fn natural(fabric: &Fabric, switch: SwitchId) -> Vec<(usize, &[u8])> {
    let runs =
        short_name(&fabric[switch].name).as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { 0 }, run)).collect()
}

fn rows(fabric: &Fabric, links: &Links, levels: &[u8]) -> Layout {
    let mut layout = Layout { rows: true, spots: vec![Spot::default(); levels.len()], ..Layout::default() };
    let top = levels.iter().copied().max().unwrap_or(0);
    let by_name = fabric.switch_ids().sorted_by_cached_key(|&switch| natural(fabric, switch)).collect_vec();
    for level in 0..=top {
        // Below the top, a pod is a connected component of the levels underneath. At the top, a plane is
        // the switches that share neighbours on the level below.
        let span = if level == top { top.saturating_sub(1)..=top } else { 0..=level.max(1) };
        let mut joined = UnionFind::new(levels.len());
        for link in links.all() {
            let [from, to] = [link.from, link.to].map(|end| levels[end.index()]);
            if from < to && span.contains(&from) && span.contains(&to) {
                joined.union(link.from.index(), link.to.index());
            }
        }
        let first_named = by_name.iter().map(|switch| joined.find(switch.index())).unique();
        let order: rustc_hash::FxHashMap<usize, usize> = first_named.zip(0..).collect();
        let key = |switch: &SwitchId| order[&joined.find(switch.index())];
        let row = by_name
            .iter()
            .copied()
            .filter(|switch| levels[switch.index()] == level)
            .sorted_by_key(key)
            .collect_vec();
        let pods = row
            .chunk_by(|a, b| key(a) == key(b))
            .flat_map(|pod| pod.chunks(pod.len().div_ceil(pod.len().div_ceil(FOLD))));
        let pods = pods.collect_vec();
        let mut place = 0.0;
        for (number, pods) in pods.chunks(pods.len().div_ceil(ROW).max(1)).enumerate() {
            let members = pods.concat();
            let fold = (members.len() > 1).then_some(layout.folds.len());
            let name = format!("{} {number}", if level == top { "plane" } else { "pod" });
            layout.folds.extend(fold.map(|_| Fold { name, radius: 0.0 }));
            for switch in members {
                layout.spots[switch.index()] = Spot { fold, ..spot(place, level.into()) };
                place += 1.0;
            }
        }
    }
    layout
}

/// Groups on a circle, each a circle of its own. A Dragonfly+ turns its spines to the middle.
fn rings(fabric: &Fabric, groups: &[u32], levels: &[u8]) -> Layout {
    let mut layout = Layout { spots: vec![Spot::default(); groups.len()], ..Layout::default() };
    let group = |switch: &SwitchId| groups[switch.index()];
    let switches = fabric.switch_ids().sorted_by_cached_key(|&s| (levels.get(s.index()), natural(fabric, s)));
    let members = switches
        .into_group_map_by(group)
        .into_values()
        .sorted_by_cached_key(|members| (natural(fabric, members[0]), members[0]));
    let members = members.collect_vec();
    let small = (members.iter().map(Vec::len).max().unwrap_or(1) as f64 / TAU).max(0.5);
    let large = (small + 0.8) / (TAU / 2.0 / members.len().max(2) as f64).sin();
    for (fold, switches) in members.iter().enumerate() {
        let outward = TAU * (fold as f64 / members.len() as f64 - 0.25);
        let leaves = switches.iter().filter(|switch| levels.get(switch.index()) == Some(&0)).count();
        for (place, switch) in switches.iter().enumerate() {
            let angle = outward + TAU * (place as f64 + 0.5 - leaves as f64 / 2.0) / switches.len() as f64;
            let (x, y) =
                (large * outward.cos() + small * angle.cos(), large * outward.sin() + small * angle.sin());
            layout.spots[switch.index()] = Spot { fold: Some(fold), ..spot(x, y) };
        }
        layout.folds.push(Fold { name: format!("group {}", group(&switches[0])), radius: small as f32 });
    }
    layout
}

/// The first two dimensions span a plane, with each line's switches at its edge. Further
/// dimensions repeat the plane, and their switches follow in planes of their own.
fn grid(kns: &Kns) -> Layout {
    let size = |dimension: usize| kns.dimensions.get(dimension).copied().unwrap_or(1);
    let lines = kns.places.iter().filter_map(|place| match place {
        Place::Indirect { line, .. } => Some(*line),
        Place::Router { .. } => None,
    });
    let depth = lines.counts().into_values().max().unwrap_or(1);
    let planes: usize = kns.dimensions.iter().skip(2).product();
    let mut served = rustc_hash::FxHashMap::default();
    let mut cells = Vec::new();
    for place in &kns.places {
        let Place::Router { coordinates } = place else { continue };
        let plane =
            coordinates.iter().zip(&kns.dimensions).skip(2).rfold(0, |plane, (at, size)| plane * size + at);
        let cell = (plane, coordinates[0], coordinates.get(1).copied().unwrap_or(0));
        served.extend((0..coordinates.len()).map(|dimension| (kns.line(dimension, coordinates), cell)));
        cells.push(cell);
    }
    let (mut routers, mut stacked, mut spare) = (cells.into_iter(), rustc_hash::FxHashMap::default(), 0..);
    let cells = kns.places.iter().map(|place| {
        let &Place::Indirect { dimension, line, .. } = place else {
            let (plane, x, y) = routers.next().unwrap_or_default();
            return (plane, x as f64, y as f64, None);
        };
        let step = *stacked.entry(line).and_modify(|step| *step += 1.0).or_insert(1.5);
        match (dimension, served.get(&line)) {
            (0, Some(&(plane, _, y))) => (plane, -step, y as f64 - 0.45, Some(0)),
            (1, Some(&(plane, x, _))) => (plane, x as f64 - 0.45, -step, Some(1)),
            _ => {
                let (place, area) = (spare.next().unwrap_or(0), size(0) * size(1));
                (planes + place / area, (place % size(0)) as f64, (place % area / size(0)) as f64, Some(2))
            }
        }
    });
    let cells = cells.collect_vec();
    let tiles = cells.iter().map(|cell| cell.0 + 1).max().unwrap_or(1);
    let across = (tiles as f64 * 1.6).sqrt().round().max(1.0) as usize;
    let corner = |tile: usize, dimension: usize| (tile * (size(dimension) + depth + 2)) as f64;
    let spots = cells.into_iter().map(|(tile, x, y, line)| Spot {
        line,
        ..spot(1.4 * (corner(tile % across, 0) + x), 1.4 * (corner(tile / across, 1) + y))
    });
    Layout { spots: spots.collect(), ..Layout::default() }
}

/// Stress minimisation: moves switches until their distances on the page resemble their distances in hops.
fn stress(links: &Links) -> Layout {
    const ROUNDS: i32 = 40;
    let count = links.switch_count();
    let mut nearest = vec![u32::MAX; count];
    let mut terms: Vec<(usize, usize, f64)> = Vec::new();
    for _ in 0..PIVOTS.min(count) {
        let pivot = nearest.iter().position_max().unwrap_or(0);
        let distances = links.distances([SwitchId::new(pivot)]);
        let apart =
            distances.iter().filter(|&&hops| hops != Links::UNREACHED).max().map_or(1, |hops| hops + 2);
        for (switch, (&hops, nearest)) in distances.iter().zip(&mut nearest).enumerate() {
            *nearest = hops.min(*nearest);
            terms.extend((switch != pivot).then(|| (switch, pivot, f64::from(hops.min(apart)))));
        }
    }
    terms.extend(links.all().iter().map(|link| (link.from.index(), link.to.index(), 1.0)));
    // Stochastic gradient descent needs its terms shuffled. A fixed shuffle keeps the drawing reproducible.
    terms.sort_by_key(|&(a, b, _)| ((a * count + b) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let longest = terms.iter().map(|term| term.2).fold(1.0, f64::max);
    let mut points = (0..count).map(|i| (i as f64 * 2.4).sin_cos()).collect_vec();
    for round in 0..ROUNDS {
        let pace = longest.powi(2) * (0.02 / longest.powi(2)).powf(f64::from(round) / f64::from(ROUNDS - 1));
        for &(a, b, hops) in &terms {
            let (x, y) = (points[a].0 - points[b].0, points[a].1 - points[b].1);
            let length = x.hypot(y).max(1e-6);
            let pull = (pace / hops.powi(2)).min(1.0) * (length - hops) / length / 2.0;
            points[a] = (points[a].0 - pull * x, points[a].1 - pull * y);
            points[b] = (points[b].0 + pull * x, points[b].1 + pull * y);
        }
    }
    let scale = 3.0 * (count as f64).sqrt() / longest;
    Layout {
        spots: points.into_iter().map(|(x, y)| spot(x * scale, y * scale)).collect(),
        ..Layout::default()
    }
}
