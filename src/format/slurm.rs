//! Slurm's `topology.conf` for its tree plugin, and its `topology.yaml` for the tree and block plugins.

use std::cmp::Reverse;
use std::io::{self, Write};

use itertools::Itertools;
use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashMap;

/// Slurm refuses longer ranges, and reads longer numbers as text.
const MAX_RANGE: usize = 16 * 1024;
const MAX_DIGITS: usize = 9;

/// Slurm lets a switch hold nodes or switches, never both. All names must be plain.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Entry {
    Leaf { name: String, nodes: Vec<String> },
    Upper { name: String, switches: Vec<String> },
}

pub(crate) fn write(entries: &[Entry], out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "# For TopologyPlugin=topology/tree, written by lanewright.")?;
    entries.iter().try_for_each(|entry| match entry {
        Entry::Leaf { name, nodes } => writeln!(out, "SwitchName={name} Nodes={}", host_list(nodes)),
        Entry::Upper { name, switches } => {
            writeln!(out, "SwitchName={name} Switches={}", host_list(switches))
        }
    })
}

/// The tree is the default. Slurm joins neighbouring blocks, so each fabric's are a topology of their own.
pub(crate) fn write_yaml(fabrics: &[Vec<Entry>], out: &mut dyn Write) -> io::Result<()> {
    writeln!(
        out,
        "# Written by lanewright.\n---\n- topology: tree\n  cluster_default: true\n  tree:\n    switches:"
    )?;
    for entry in fabrics.iter().flatten() {
        let (name, key, list) = match entry {
            Entry::Leaf { name, nodes } => (name, "nodes", nodes),
            Entry::Upper { name, switches } => (name, "children", switches),
        };
        writeln!(out, "      - switch: \"{name}\"\n        {key}: \"{}\"", host_list(list))?;
    }
    for (entries, number) in fabrics.iter().zip(1..) {
        let suffix: String = if number == 1 { String::new() } else { format!("-{number}") };
        writeln!(out, "- topology: block{suffix}\n  cluster_default: false\n  block:\n    blocks:")?;
        for (name, nodes, _) in leaves(entries) {
            writeln!(out, "      - block: \"{name}\"\n        nodes: \"{}\"", host_list(nodes))?;
        }
    }
    Ok(())
}

/// Each leaf with its nodes, and for each level above it a switch that stands for all which are joined up
/// to that level. Leaves that meet low down are next to each other. An entry comes after those that it holds.
pub(super) fn leaves(entries: &[Entry]) -> Vec<(&str, &[String], Vec<&str>)> {
    let names: Vec<&str> =
        entries.iter().map(|(Entry::Leaf { name, .. } | Entry::Upper { name, .. })| name.as_str()).collect();
    let (place, mut levels): (FxHashMap<&str, usize>, Vec<usize>) =
        (names.iter().copied().zip(0..).collect(), Vec::new());
    let children = |entry: usize| match &entries[entry] {
        Entry::Leaf { .. } => Vec::new(),
        Entry::Upper { switches, .. } => switches.iter().map(|name| place[name.as_str()]).collect_vec(),
    };
    for entry in 0..entries.len() {
        levels.push(children(entry).into_iter().map(|child| levels[child] + 1).max().unwrap_or(0));
    }
    let (mut joined, mut above) = (UnionFind::new(entries.len()), vec![Vec::<&str>::new(); entries.len()]);
    for level in 1..=levels.iter().copied().max().unwrap_or(0) {
        for entry in levels.iter().positions(|&own| own == level) {
            children(entry).into_iter().for_each(|child| _ = joined.union(entry, child));
        }
        let members = (0..entries.len()).filter(|&entry| levels[entry] <= level);
        let highest = members
            .into_grouping_map_by(|&entry| joined.find(entry))
            .min_by_key(|_, &entry| (Reverse(levels[entry]), names[entry]));
        levels
            .iter()
            .positions(|&own| own == 0)
            .for_each(|leaf| above[leaf].push(names[highest[&joined.find(leaf)]]));
    }
    let all = entries.iter().zip(above).filter_map(|(entry, above)| match entry {
        Entry::Leaf { name, nodes } => Some((name.as_str(), &nodes[..], above)),
        Entry::Upper { .. } => None,
    });
    all.sorted_by(|a, b| a.2.iter().rev().cmp(b.2.iter().rev())).collect()
}

/// `node[01-03,07],login`.
fn host_list(names: &[String]) -> String {
    let split = names.iter().map(|name| {
        let (prefix, digits) = name.split_at(name.trim_end_matches(|c: char| c.is_ascii_digit()).len());
        match digits.parse::<u32>() {
            Ok(number) if digits.len() <= MAX_DIGITS && !prefix.is_empty() => (prefix, digits.len(), number),
            _ => (name.as_str(), 0, 0),
        }
    });
    let split = split.sorted().dedup().collect_vec();
    let shown = |&(_, width, number): &(&str, usize, u32)| format!("{number:0width$}");
    let mut families = split.chunk_by(|a, b| a.0 == b.0 && a.1 > 0).map(|family| match family {
        [(name, 0, _)] => name.to_string(),
        [only] => format!("{}{}", only.0, shown(only)),
        _ => {
            // A range pads every number to the width of its first.
            let follows = |a: &(_, usize, u32), b: &(_, usize, u32)| {
                b.2 == a.2 + 1 && shown(&(a.0, a.1, b.2)).len() == b.1
            };
            let mut ranges =
                family.chunk_by(follows).flat_map(|run| run.chunks(MAX_RANGE)).map(|run| match run {
                    [first, .., last] => format!("{}-{}", shown(first), shown(last)),
                    _ => shown(&run[0]),
                });
            format!("{}[{}]", family[0].0, ranges.join(","))
        }
    });
    families.join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_keep_each_name_as_it_is() {
        for (names, list) in [
            ("n3 n1 n2 n7", "n[1-3,7]"),
            ("n9 n10 n11", "n[9-11]"),
            ("n09 n10 n010 n011", "n[09-10,010-011]"),
            ("n1 n02 n n1", "n,n[1,02]"),
            ("r1n1 r1n2 r2n1 login 7 8", "7,8,login,r1n[1-2],r2n1"),
            ("n12345678901 n12345678902", "n12345678901,n12345678902"),
        ] {
            assert_eq!(host_list(&names.split(' ').map(String::from).collect_vec()), list);
        }
    }
}
