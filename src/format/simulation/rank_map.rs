//! Which host runs each rank: an MPI host file, or a table of rank and host.

use std::path::Path;

use rustc_hash::FxHashMap;

use crate::error::{Error, Result};
use crate::fabric::EndpointId;
use crate::format::read_text;
use crate::traffic::Directory;

const MAX_RANKS: usize = 1 << 24;

pub(crate) fn read_rank_map(path: &Path, directory: &Directory) -> Result<Vec<EndpointId>> {
    parse(path, &read_text(path)?, directory)
}

pub(super) fn parse(path: &Path, text: &str, directory: &Directory) -> Result<Vec<EndpointId>> {
    let mut placed: Vec<(usize, usize, EndpointId)> = Vec::new();
    let mut turns: FxHashMap<&str, usize> = FxHashMap::default();
    for (line, text) in (1..).zip(text.lines().flat_map(|line| line.split('\r'))) {
        let at_line = |fault| Error::at_line(path, line, fault);
        let Some((rank, name, slots)) = entry(text, placed.is_empty()) else { continue };
        if slots > MAX_RANKS - placed.len() {
            return Err(at_line(format!("more than {MAX_RANKS} ranks, which is the limit")));
        }
        let ports = match name.parse() {
            Ok(number) => vec![directory.numbered(number).map_err(at_line)?],
            Err(_) => directory.named(name).map_err(at_line)?.to_vec(),
        };
        for _ in 0..slots {
            // The ranks of a machine take its adapters in turn.
            let turn = turns.entry(name).or_default();
            placed.push((rank.unwrap_or(placed.len()), line, ports[*turn % ports.len()]));
            *turn += 1;
        }
    }
    placed.sort_unstable();
    match placed.iter().enumerate().find(|(expected, entry)| entry.0 != *expected) {
        Some((expected, &(rank, line, _))) if rank < expected => {
            Err(Error::at_line(path, line, format!("rank {rank} is placed twice")))
        }
        Some((expected, _)) => Err(Error::in_file(path, format!("rank {expected} has no host"))),
        None if placed.is_empty() => Err(Error::in_file(path, "it names no host")),
        None => Ok(placed.into_iter().map(|entry| entry.2).collect()),
    }
}

/// The rank if the line gives one, the host, and how many ranks it runs. `None` for no entry.
fn entry(line: &str, may_be_header: bool) -> Option<(Option<usize>, &str, usize)> {
    fn bare(text: &str) -> &str {
        text.trim_matches(|c: char| c.is_whitespace() || "\",;".contains(c))
    }
    let text = bare(if line.trim_start().starts_with('#') { "" } else { line.split(" #").next()? });
    let (first, rest) =
        text.split_once([',', ';', '\t', ' ']).map_or((text, ""), |(a, b)| (bare(a), bare(b)));
    if text.is_empty() || may_be_header && ["rank", "host", "sep="].contains(&first.to_lowercase().as_str()) {
        return None;
    }
    if let Some(rank) = first.parse().ok().filter(|_| !rest.is_empty()) {
        return Some((Some(rank), rest, 1));
    }
    let counted = text.rsplit_once(" slots=").or(text.rsplit_once(':'));
    let counted = counted.and_then(|(name, slots)| Some((None, name.trim(), slots.parse().ok()?)));
    counted.or(Some((None, text, 1)))
}
