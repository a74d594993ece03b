//! Which host runs each rank: an MPI host file, or a table of rank and host.

use std::path::Path;

use rustc_hash::FxHashMap;

use super::sheet::{self, MAX_TITLE_ROWS, whole_number};
use crate::error::{Error, Result};
use crate::fabric::{EndpointId, Guid};
use crate::format::read_text;
use crate::traffic::Directory;

const MAX_RANKS: usize = 1 << 24;

struct Entry {
    line: usize,
    /// `None` for the next.
    rank: Option<usize>,
    name: String,
    /// From a line of `host-order.txt`, whose name is only the server's, made safe for MPI.
    port: Option<Guid>,
    slots: usize,
}

pub(crate) fn read_rank_map(path: &Path, directory: &Directory) -> Result<Vec<EndpointId>> {
    parse(path, &read_text(path)?, directory)
}

pub(super) fn parse(path: &Path, text: &str, directory: &Directory) -> Result<Vec<EndpointId>> {
    let mut placed: Vec<(usize, usize, EndpointId)> = Vec::new();
    let mut turns: FxHashMap<&str, usize> = FxHashMap::default();
    let entries = table(path, text).unwrap_or_else(|| Ok(host_file(text)))?;
    for &Entry { line, rank, ref name, port, slots } in &entries {
        let at_line = |fault| Error::at_line(path, line, fault);
        if slots > MAX_RANKS - placed.len() {
            return Err(at_line(format!("more than {MAX_RANKS} ranks, which is the limit")));
        }
        let ports = match (port.and_then(|guid| directory.with_port_guid(guid)), name.parse()) {
            (Some(host), _) => vec![host],
            (None, Ok(number)) => vec![directory.numbered(number).map_err(at_line)?],
            (None, Err(_)) => directory.named(name).map_err(at_line)?.to_vec(),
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

/// `None` if no header names the columns of ranks and hosts.
fn table(path: &Path, text: &str) -> Option<Result<Vec<Entry>>> {
    let mut rows = sheet::rows(path, text, 2);
    let (rank, host) =
        rows.by_ref().take(MAX_TITLE_ROWS + 1).map_while(Result::ok).find_map(|(_, row)| {
            let column =
                |names: &[&str]| row.iter().position(|title| names.contains(&title.to_lowercase().as_str()));
            column(&["rank"]).zip(column(&["host", "hostname", "node", "guid"]))
        })?;
    let entry = |(line, row): (usize, csv::StringRecord)| {
        let (rank, name) = (row.get(rank).unwrap_or(""), row.get(host).unwrap_or("").to_owned());
        let rank = whole_number(rank).unwrap_or_else(|| Err(format!("{rank:?} is no rank")));
        let rank = rank.map_err(|fault| Error::at_line(path, line, fault))?;
        Ok(Entry { line, rank: Some(rank as usize), name, port: None, slots: 1 })
    };
    Some(rows.map(|row| entry(row?)).collect())
}

/// Lines of `HOST`, `HOST slots=N`, `HOST:N` or `RANK,HOST`.
fn host_file(text: &str) -> Vec<Entry> {
    fn bare(text: &str) -> &str {
        text.trim_matches(|c: char| c.is_whitespace() || "\",;".contains(c))
    }
    let entry = |(line, text): (usize, &str)| {
        let digits = text.split_once(" # portguid 0x").and_then(|(_, rest)| rest.split(' ').next());
        let port = digits.and_then(|digits| u64::from_str_radix(digits, 16).ok()).map(Guid);
        let text =
            Some(bare(text.split(" #").next()?)).filter(|text| !text.is_empty() && !text.starts_with('#'))?;
        let ranked = text.split_once([',', ';', '\t', ' ']);
        let ranked = ranked.and_then(|(rank, name)| Some((Some(bare(rank).parse().ok()?), bare(name), 1)));
        let counted = text.rsplit_once(" slots=").or(text.rsplit_once(':'));
        let counted = counted.and_then(|(name, slots)| Some((None, name.trim(), slots.parse().ok()?)));
        let (rank, name, slots) = ranked.or(counted).unwrap_or((None, text, 1));
        Some(Entry { line, rank, name: name.to_owned(), port, slots })
    };
    (1..).zip(text.lines().flat_map(|line| line.split('\r'))).filter_map(entry).collect()
}
