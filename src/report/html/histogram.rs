//! How load spreads over the links, by kind of link.

use itertools::Itertools;

use crate::fabric::{Link, Links};
use crate::study::{Chart, Panel, Point};
use crate::topology::{Place, Shape};

const BINS: u64 = 10;

pub(super) fn of_loads(links: &Links, shape: &Shape, loads: &[u64]) -> Option<Chart> {
    let width = (loads.iter().max()? + 1).div_ceil(BINS);
    // Two significant digits keep the labels short.
    let width = width.next_multiple_of(10u64.pow(width.ilog10().saturating_sub(1)));
    let kinds = links.all().iter().map(|link| kind(shape, link)).zip(loads).into_group_map();
    let (series, points) = kinds
        .into_iter()
        .sorted()
        .map(|(kind, loads)| {
            let bins = loads.into_iter().map(|load| load / width).sorted_unstable().dedup_with_count();
            (
                kind,
                bins.map(|(count, bin)| Point { x: bin as f64, y: count as f64, error: 0.0 }).collect_vec(),
            )
        })
        .unzip();
    Some(Chart {
        name: "load".into(),
        title: "Load under all-to-all traffic".into(),
        x_title: format!("host pairs on one direction of a cable, in steps of {width}"),
        y_title: "links".into(),
        categories: (0..BINS).map(|bin| (bin * width).to_string()).collect(),
        series,
        panels: vec![Panel { title: String::new(), points }],
        ..Chart::default()
    })
}

fn kind(shape: &Shape, link: &Link) -> String {
    let ends = [link.from.index(), link.to.index()];
    let reach = |groups: &[u32]| if groups[ends[0]] == groups[ends[1]] { "local" } else { "global" }.into();
    match shape {
        Shape::FatTree(tree) => {
            let [from, to] = ends.map(|end| tree.levels[end] + 1);
            format!("level {from} to {to}")
        }
        Shape::Dragonfly(dragonfly) => reach(&dragonfly.groups),
        Shape::DragonflyPlus(plus) => reach(&plus.groups),
        Shape::Kns(kns) => match ends.map(|end| &kns.places[end]) {
            [Place::Indirect { dimension, .. }, _] | [_, Place::Indirect { dimension, .. }] => {
                format!("dimension {}", dimension + 1)
            }
            _ => "between routers".into(),
        },
        Shape::Hyperx(_) | Shape::Irregular => "all".into(),
    }
}
