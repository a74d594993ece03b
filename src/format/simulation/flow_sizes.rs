//! A flow-size distribution: lines of a size in bytes and the percentage of flows up to that size.

use std::path::Path;

use itertools::Itertools;

use super::sheet::whole_number;
use crate::error::{Error, Result};
use crate::format::read_text;
use crate::traffic::{Bytes, Distribution};

pub(crate) fn read_flow_sizes(path: &Path) -> Result<Distribution> {
    parse(path, &read_text(path)?)
}

pub(super) fn parse(path: &Path, text: &str) -> Result<Distribution> {
    let mut points: Vec<(Bytes, f64)> = Vec::new();
    let mut last_line = 0;
    for (line, text) in (1..).zip(text.lines().flat_map(|line| line.split('\r'))) {
        let text = text.split('#').next().unwrap_or("").trim();
        let is_title = points.is_empty() && text.trim_start_matches('"').starts_with(char::is_alphabetic);
        if let Some(unit) = other_unit(text).filter(|_| is_title) {
            return Err(Error::at_line(path, line, format!("sizes must be in bytes, not in {unit}")));
        }
        if is_title || text.trim_matches([',', ';']).is_empty() {
            continue;
        }
        let (size, share) = point(text).map_err(|fault| Error::at_line(path, line, fault))?;
        if points.last().is_some_and(|last| size < last.0 || share < last.1) {
            return Err(Error::at_line(path, line, "sizes and cumulative percentages must not fall"));
        }
        points.push((size, share));
        last_line = line;
    }
    // Some published files give shares up to 1 in place of percentages.
    match points.last() {
        Some(&(_, whole)) if whole == 100.0 || whole == 1.0 => {
            Ok(Distribution::new(points.into_iter().map(|(size, share)| (size, share / whole)).collect()))
        }
        Some((_, end)) => {
            Err(Error::at_line(path, last_line, format!("the distribution ends at {end}, not at 100")))
        }
        None => Err(Error::in_file(path, "it holds no line of a size and a cumulative percentage")),
    }
}

fn other_unit(title: &str) -> Option<&str> {
    const UNITS: [&str; 8] = ["kb", "kib", "kbytes", "kilobytes", "mb", "mib", "megabytes", "packets"];
    title.split(|c: char| !c.is_alphabetic()).find(|word| UNITS.contains(&word.to_lowercase().as_str()))
}

fn point(text: &str) -> std::result::Result<(Bytes, f64), String> {
    let malformed =
        || format!("expected a size in bytes and a cumulative percentage, found {:?}", format!("{text:.80}"));
    let split =
        |separator: &[char]| text.split(separator).map(bare).filter(|cell| !cell.is_empty()).collect_tuple();
    // A cell with a comma in it is quoted.
    let quoted =
        || text.split_once("\",").or(text.split_once(",\"")).map(|(size, share)| (bare(size), bare(share)));
    let (size, share): (&str, &str) =
        split(&[' ', '\t', ';']).or_else(|| split(&[','])).or_else(quoted).ok_or_else(malformed)?;
    let size = whole_number(size).ok_or_else(malformed)??.to_string().parse()?;
    let share = share.replace(',', ".").parse().ok().filter(|share| (0.0..=100.0).contains(share));
    Ok((size, share.ok_or_else(malformed)?))
}

fn bare(cell: &str) -> &str {
    cell.trim_matches(['"', ',', '%'])
}
