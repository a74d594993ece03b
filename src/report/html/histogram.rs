//! How load spreads over the links, by kind of link. Every bin that has a link shows it, however few it has.

use std::io::{self, Write};

use itertools::Itertools;

use crate::fabric::{Link, Links};
use crate::topology::{Place, Shape};

const BINS: u64 = 10;

/// A table whose rows the script can click, the busiest first.
pub(super) fn write(links: &Links, shape: &Shape, loads: &[u64], out: &mut dyn Write) -> io::Result<()> {
    let Some(&peak) = loads.iter().max() else { return Ok(()) };
    let width: u64 = (peak + 1).div_ceil(BINS);
    let bins = links
        .all()
        .iter()
        .zip(loads)
        .map(|(link, load)| ((peak - load) / width, kind(shape, link)))
        .into_group_map();
    let fullest: usize = bins.values().map(Vec::len).max().unwrap_or(1);
    writeln!(
        out,
        r#"<section><h2>Load under all-to-all traffic</h2><table class="histogram"><tr><th>Host pairs<th>Links<th><th>Kinds"#
    )?;
    for (bin, kinds) in bins.into_iter().sorted() {
        let (high, count) = (peak - bin * width, kinds.len());
        let (low, length) = (high.saturating_sub(width - 1), 4 + 160 * count / fullest);
        let kinds: String = kinds
            .into_iter()
            .sorted()
            .dedup_with_count()
            .map(|(count, kind)| format!("{kind}: {count}"))
            .join(", ");
        let range: String = if low == high { high.to_string() } else { format!("{low} to {high}") };
        writeln!(
            out,
            r#"<tr data-loads="{low} {high}" tabindex="0"><td>{range}<td>{count}<td><span style="width: {length}px"></span><td>{kinds}"#
        )?;
    }
    writeln!(out, "</table></section>")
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
