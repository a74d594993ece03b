//! The flow files of other simulators: htsim's connection matrix, and the flow list of HPCC's ns-3.

use std::path::Path;
use std::str::FromStr;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::error::{Error, Result};
use crate::format::{one_line, read_text};
use crate::traffic::{Bytes, Picos, Record, Trace, TraceFormat, Trigger};

const SECOND: u64 = Picos::us(1_000_000).0;

pub(crate) fn read_trace(path: &Path, format: TraceFormat) -> Result<Trace> {
    match format {
        TraceFormat::Sheet => super::read_messages(path),
        TraceFormat::Htsim => htsim(path, &read_text(path)?),
        TraceFormat::Hpcc => hpcc(path, &read_text(path)?),
    }
}

type Parsed<T> = std::result::Result<T, String>;

fn number<T: FromStr>(word: &str, what: &str) -> Parsed<T> {
    word.parse().map_err(|_| format!("`{:.40}` is no {what}", one_line(word)))
}

fn size(word: &str) -> Parsed<Bytes> {
    number::<u64>(word, "size in bytes")?.to_string().parse()
}

fn time(word: &str, unit: &str) -> Parsed<Picos> {
    format!("{}{unit}", number::<f64>(word, "time")?).parse()
}

/// The lines that hold anything but a comment, each with its number and its words.
fn lines(text: &str) -> impl Iterator<Item = (usize, Vec<&str>)> {
    let all = (1..).zip(text.lines().flat_map(|line| line.split('\r')));
    let words = all.map(|(number, line)| {
        (number, line.split('#').next().unwrap_or("").split_whitespace().collect_vec())
    });
    words.filter(|(_, words)| !words.is_empty())
}

struct Flows {
    trace: Trace,
    /// By node, its place among the trace's parties.
    known: FxHashMap<u32, u32>,
}

impl Flows {
    fn new(path: &Path) -> Flows {
        Flows { trace: Trace { path: path.into(), ..Trace::default() }, known: FxHashMap::default() }
    }

    fn add(&mut self, line: usize, ends: [&str; 2], size: Bytes, time: Picos) -> Parsed<()> {
        let mut party = |word: &str| -> Parsed<u32> {
            let node: u32 = number(word, "node's number")?;
            Ok(*self.known.entry(node).or_insert_with(|| {
                self.trace.parties.push((node.to_string(), line));
                self.trace.parties.len() as u32 - 1
            }))
        };
        let (source, destination) = (party(ends[0])?, party(ends[1])?);
        self.trace.records.push(Record { time, source, destination, size });
        Ok(())
    }

    fn finish(self, stated: Option<usize>) -> Result<Trace> {
        let (found, path) = (self.trace.records.len(), &self.trace.path);
        match stated.filter(|&stated| stated != found) {
            Some(stated) if stated > found => Err(Error::in_file(
                path,
                format!("it has {found} of the {stated} flows that it states, so it looks truncated"),
            )),
            Some(stated) => Err(Error::in_file(path, format!("it has {found} flows, but states {stated}"))),
            None if found == 0 => Err(Error::in_file(path, "it holds no flow")),
            None => Ok(self.trace),
        }
    }
}

/// The count of flows, and then `source destination priority [port] bytes seconds` for each. Notes may follow.
pub(super) fn hpcc(path: &Path, text: &str) -> Result<Trace> {
    let (mut flows, mut lines) = (Flows::new(path), lines(text));
    let (line, first) = lines.next().ok_or_else(|| Error::in_file(path, "it holds no flow"))?;
    let count: usize =
        number(&first.join(" "), "count of flows").map_err(|why| Error::at_line(path, line, why))?;
    let mut width: Option<usize> = None;
    for (line, words) in lines {
        if flows.trace.records.len() >= count && words[0].parse::<u32>().is_err() {
            break;
        }
        let added: Parsed<()> = match words[..] {
            [source, destination, _, bytes, start] | [source, destination, _, _, bytes, start]
                if *width.get_or_insert(words.len()) == words.len() =>
            {
                size(bytes).and_then(|bytes| flows.add(line, [source, destination], bytes, time(start, "s")?))
            }
            _ => Err("expected `source destination priority port bytes seconds`, or in every row the same without the port".into()),
        };
        added.map_err(|why| Error::at_line(path, line, why))?;
    }
    // That simulator's flows begin after two idle seconds.
    let idle: u64 =
        flows.trace.records.iter().map(|record| record.time.0 / SECOND * SECOND).min().unwrap_or(0);
    flows.trace.records.iter_mut().for_each(|record| record.time.0 -= idle);
    flows.finish(Some(count))
}

#[derive(Default)]
struct Htsim {
    stated: Option<usize>,
    /// By id: each trigger's place, the line that first names it, and whether a line defines it.
    triggers: FxHashMap<u64, (usize, usize, bool)>,
    /// By flow.
    lines: Vec<usize>,
}

/// A header of counts, flows such as `0->13 start 0 size 2000000`, and the triggers that those name.
pub(super) fn htsim(path: &Path, text: &str) -> Result<Trace> {
    let (mut flows, mut reader) = (Flows::new(path), Htsim::default());
    for (line, words) in lines(text) {
        let read: Parsed<()> = match (words[0].split_once("->"), &words[..]) {
            (Some((source, destination)), _) => {
                reader.flow(&mut flows, line, [source, destination], &words[1..])
            }
            (_, ["Connections", count]) => number(count, "count")
                .map(|count| *reader.stated.get_or_insert(0) += usize::min(count, 1 << 40)),
            (_, ["Nodes" | "Triggers" | "Failures", count]) => number::<u64>(count, "count").map(drop),
            (_, ["trigger", rest @ ..]) => reader.define(&mut flows, line, rest),
            (_, ["failure", ..]) => {
                Err("its failures name htsim's own switches; give them as `events` of the scenario".into())
            }
            _ => Err(format!(
                "`{:.40}` is not understood; a flow reads `0->13 start 0 size 2000000`",
                one_line(words[0])
            )),
        };
        read.map_err(|why| Error::at_line(path, line, why))?;
    }
    let trace: Trace = flows.finish(reader.stated)?;
    if let Some((line, id)) =
        reader.triggers.iter().filter(|(_, own)| !own.2).map(|(id, own)| (own.1, id)).min()
    {
        return Err(Error::at_line(path, line, format!("no line defines trigger {id}")));
    }
    let (mut trial, mut started) = (trace.triggers.clone(), trace.triggers.timed(trace.records.len()));
    while let Some(flow) = started.pop() {
        started.extend(trial.signal(flow));
    }
    match trial.all.iter().flat_map(|trigger| &trigger.waiting).min() {
        Some(&flow) => Err(Error::at_line(path, reader.lines[flow], "this flow's trigger never starts it")),
        None => Ok(trace),
    }
}

impl Htsim {
    fn trigger(&mut self, flows: &mut Flows, line: usize, id: &str) -> Parsed<&mut (usize, usize, bool)> {
        let all: &mut Vec<Trigger> = &mut flows.trace.triggers.all;
        Ok(self.triggers.entry(number(id, "trigger's id")?).or_insert_with(|| {
            all.push(Trigger::default());
            (all.len() - 1, line, false)
        }))
    }

    fn flow(&mut self, flows: &mut Flows, line: usize, ends: [&str; 2], words: &[&str]) -> Parsed<()> {
        let (mut bytes, mut starts, mut signalled) = (None, Vec::<Picos>::new(), Vec::<usize>::new());
        for pair in words.chunks(2) {
            match *pair {
                ["size", value] => bytes = Some(size(value)?),
                ["start", value] => starts.push(time(value, "ps")?),
                ["trigger", id] => {
                    let trigger: usize = self.trigger(flows, line, id)?.0;
                    flows.trace.triggers.all[trigger].waiting.push_back(self.lines.len());
                    starts.push(Picos::ZERO);
                }
                ["send_done_trigger" | "recv_done_trigger", id] => {
                    signalled.push(self.trigger(flows, line, id)?.0)
                }
                ["id" | "prio", value] => _ = number::<u64>(value, "number")?,
                _ => return Err(format!("`{:.40}` is not understood", one_line(&pair.join(" ")))),
            }
        }
        let (Some(bytes), [start]) = (bytes, &starts[..]) else {
            return Err("a flow needs a `size`, and either a `start` or a `trigger`".into());
        };
        self.lines.push(line);
        flows.trace.triggers.signalled.push(signalled);
        flows.add(line, ends, bytes, *start)
    }

    fn define(&mut self, flows: &mut Flows, line: usize, words: &[&str]) -> Parsed<()> {
        let (id, missing): (&str, Option<u64>) = match *words {
            ["id", id, "oneshot"] => (id, Some(1)),
            ["id", id, "multishot"] => (id, None),
            ["id", id, "barrier", "count", count] | ["id", id, "count", count, "barrier"] => {
                (id, Some(number(count, "count")?))
            }
            _ => return Err("expected `trigger id N` and `oneshot`, `multishot` or `barrier count N`".into()),
        };
        let (place, _, is_defined) = self.trigger(flows, line, id)?;
        if std::mem::replace(is_defined, true) {
            return Err("this trigger has been defined before".into());
        }
        flows.trace.triggers.all[*place].missing = missing;
        Ok(())
    }
}
