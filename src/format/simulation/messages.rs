//! A table of messages: source, destination, bytes, and perhaps a time, or a job and a phase.

use std::path::Path;

use csv::StringRecord;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::sheet::{self, MAX_TITLE_ROWS, whole_number};
use crate::error::{Error, Result};
use crate::format::read_text;
use crate::traffic::{Bytes, Picos, Record, Trace};

const SOURCE: [&str; 6] = ["source", "src", "from", "sender", "sourcerank", "srcrank"];
const DESTINATION: [&str; 9] =
    ["destination", "dst", "dest", "to", "receiver", "target", "destinationrank", "dstrank", "destrank"];
const SIZE: [&str; 7] = ["bytes", "size", "sizebytes", "sizeb", "length", "messagesize", "messagebytes"];
const TIME: [&str; 6] = ["starttime", "timestamp", "start", "time", "ts", "t"];
const JOB: [&str; 5] = ["job", "jobs", "jobname", "jobid", "jobnumber"];
const PHASE: [&str; 4] = ["phase", "phases", "phasename", "step"];
const TIME_UNITS: [&str; 6] = ["ps", "ns", "us", "ms", "s", ""];

struct Columns {
    source: usize,
    destination: usize,
    size: usize,
    /// With the unit that the header gives, which may be empty.
    time: Option<(usize, String)>,
    /// Those of the job and the phase.
    labels: [Vec<usize>; 2],
    width: usize,
}

impl Columns {
    const PLAIN: Columns = Columns {
        source: 0,
        destination: 1,
        size: 2,
        time: None,
        labels: [Vec::new(), Vec::new()],
        width: 3,
    };

    fn from_header(row: &StringRecord) -> Option<std::result::Result<Columns, String>> {
        let simple = |title: &str| {
            title.to_lowercase().replace(['µ', 'μ'], "u").replace(|c: char| !c.is_alphanumeric(), "")
        };
        let titles: Vec<String> = row.iter().map(simple).collect();
        let all = |names: &[&str]| {
            (0..titles.len()).filter(|&i| names.contains(&titles[i].as_str())).collect::<Vec<_>>()
        };
        let unit = |title: &str| {
            let unit = TIME.iter().find_map(|name| title.strip_prefix(name))?;
            TIME_UNITS.contains(&unit).then(|| unit.to_owned())
        };
        let time = titles.iter().enumerate().find_map(|(column, title)| Some((column, unit(title)?)));
        let doubtful = titles.iter().position(|title| time.is_none() && is_like_time(title));
        match (&all(&SOURCE)[..], &all(&DESTINATION)[..], &all(&SIZE)[..]) {
            ([_], [_], [_]) if doubtful.is_some() => Some(Err(format!(
                "the column {:?} looks like a time; call it time_ns, time_us, time_ms or time_s, or remove it",
                &row[doubtful?]
            ))),
            (&[source], &[destination], &[size]) => Some(Ok(Columns {
                source,
                destination,
                size,
                time,
                labels: [all(&JOB), all(&PHASE)],
                width: row.len(),
            })),
            ([], [], _) | ([], _, []) | (_, [], []) => None,
            _ => Some(Err("the header needs one column each of source, destination and bytes".into())),
        }
    }
}

/// Whether a column's title looks like a misspelt time. Ignoring that column would send every message at
/// once.
fn is_like_time(title: &str) -> bool {
    let mut stems =
        TIME_UNITS.iter().filter(|unit| unit.len() == 2).filter_map(|unit| title.strip_suffix(unit));
    ["time", "start"].iter().any(|word| title.starts_with(word))
        || stems.any(|stem| {
            stem.ends_with("time") || strsim::damerau_levenshtein(stem, "time") == 1 && stem.starts_with('t')
        })
}

pub(crate) fn read_messages(path: &Path) -> Result<Trace> {
    parse(path, &read_text(path)?)
}

/// The messages of a sheet as flows: each with its job and its phase, which are empty without such a column.
pub(crate) fn read_flows(path: &Path) -> Result<(Trace, Vec<[String; 2]>)> {
    let mut all: Vec<[String; 2]> = Vec::new();
    let trace: Trace = parse_rows(path, &read_text(path)?, &mut |columns, row| {
        let label = |columns: &[usize], name: &str| match columns {
            [] => Ok(String::new()),
            &[column] => row
                .get(column)
                .filter(|cell| !cell.is_empty())
                .map(str::to_owned)
                .ok_or(format!("this row has no {name}")),
            _ => Err(format!("the header has several columns that may be the {name}")),
        };
        all.push([label(&columns.labels[0], "job")?, label(&columns.labels[1], "phase")?]);
        Ok(())
    })?;
    if !trace.records.iter().map(|record| record.time).all_equal() {
        return Err(Error::in_file(
            path,
            "flows have no times; give those that run together the same `phase`",
        ));
    }
    Ok((trace, all))
}

pub(super) fn parse(path: &Path, text: &str) -> Result<Trace> {
    parse_rows(path, text, &mut |_, _| Ok(()))
}

type RowVisitor<'a> = &'a mut dyn FnMut(&Columns, &StringRecord) -> std::result::Result<(), String>;

fn parse_rows(path: &Path, text: &str, visit: RowVisitor) -> Result<Trace> {
    let mut top = sheet::rows(path, text, 3).take(MAX_TITLE_ROWS + 1).map_while(Result::ok).enumerate();
    let header = top.find_map(|(place, (line, row))| Some((place, line, Columns::from_header(&row)?, row)));
    let (skip, columns, header) = match header {
        Some((place, line, columns, row)) => {
            (place + 1, columns.map_err(|e| Error::at_line(path, line, e))?, Some(row))
        }
        None => (0, Columns::PLAIN, None),
    };
    let mut reader = Reader {
        columns,
        known: FxHashMap::default(),
        trace: Trace { path: path.to_owned(), ..Trace::default() },
    };
    for row in sheet::rows(path, text, 3).skip(skip) {
        let (line, row) = row?;
        // Files that were joined repeat their header.
        if Some(&row) != header.as_ref() {
            let hint = if header.is_some() {
                ""
            } else {
                "; without a header, the columns are source,destination,bytes"
            };
            reader
                .add(line, &row)
                .and_then(|()| visit(&reader.columns, &row))
                .map_err(|fault| Error::at_line(path, line, fault + hint))?;
        }
    }
    if reader.trace.records.is_empty() {
        return Err(Error::in_file(path, "it holds no message; write rows of source,destination,bytes"));
    }
    Ok(reader.trace)
}

struct Reader {
    columns: Columns,
    known: FxHashMap<String, u32>,
    trace: Trace,
}

impl Reader {
    fn add(&mut self, line: usize, row: &StringRecord) -> std::result::Result<(), String> {
        if row.iter().skip(self.columns.width).any(|cell| !cell.is_empty()) {
            return Err(format!("this row has more than {} cells", self.columns.width));
        }
        let cell = |column: usize, name: &str| {
            row.get(column).filter(|cell| !cell.is_empty()).ok_or_else(|| format!("this row has no {name}"))
        };
        let source = self.party(cell(self.columns.source, "source")?, line)?;
        let destination = self.party(cell(self.columns.destination, "destination")?, line)?;
        let size = size(cell(self.columns.size, "size")?)?;
        let time = match &self.columns.time {
            Some((column, unit)) => time(cell(*column, "time")?, unit)?,
            None => Picos::ZERO,
        };
        self.trace.records.push(Record { time, source, destination, size });
        Ok(())
    }

    fn party(&mut self, cell: &str, line: usize) -> std::result::Result<u32, String> {
        if let Some(&party) = self.known.get(cell) {
            return Ok(party);
        }
        let name = whole_number(cell).transpose()?.map_or_else(|| cell.to_owned(), |rank| rank.to_string());
        let party = self.trace.parties.len() as u32;
        self.trace.parties.push((name, line));
        self.known.insert(cell.to_owned(), party);
        Ok(party)
    }
}

fn size(cell: &str) -> std::result::Result<Bytes, String> {
    match whole_number(cell).transpose()? {
        Some(bytes) if bytes <= Bytes::LIMIT.0 => Ok(Bytes(bytes)),
        Some(bytes) => bytes.to_string().parse(),
        None => cell.parse(),
    }
}

fn time(cell: &str, unit: &str) -> std::result::Result<Picos, String> {
    if cell.split_once(',').is_some_and(|(whole, rest)| whole != "0" && whole.len() <= 3 && rest.len() == 3) {
        return Err(format!("{cell:?} may be a fraction or thousands; write it without the comma"));
    }
    let thousands = cell.contains('.') || cell.matches(',').count() > 1;
    let cell = cell.replace(',', if thousands { "" } else { "." });
    match cell.parse::<f64>() {
        Ok(number) if unit.is_empty() && number != 0.0 => {
            Err(format!("the time {cell} has no unit; call the column time_ns or time_us, or write {cell}ns"))
        }
        Ok(_) if unit.is_empty() => Ok(Picos::ZERO),
        Ok(_) => format!("{cell}{unit}").parse(),
        Err(_) => cell.parse(),
    }
}
