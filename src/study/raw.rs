//! Streams a run's raw results into CSV files.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;

use itertools::Itertools;

use crate::error::{Error, Result};
use crate::fabric::{Fabric, Node, Port, Position};
use crate::format::simulation::{Cell, CsvWriter};
use crate::sim::record::{QueueSample, Recorder, Recording};
use crate::sim::workload::Mix;
use crate::sim::{Message, Model, Rank};
use crate::traffic::Picos;
use crate::{format, topology};

const MESSAGES: [&str; 9] = [
    "class",
    "source",
    "destination",
    "source_host",
    "destination_host",
    "bytes",
    "created_ns",
    "started_ns",
    "arrived_ns",
];
const RANKS: [&str; 7] =
    ["class", "rank", "host", "messages_sent", "messages_received", "unfinished", "finish_ns"];
const QUEUES: [&str; 6] = ["time_ns", "switch", "port", "vl", "queued_bytes", "stalled_ns"];

/// Which raw results are wanted, and where.
#[derive(Clone, Debug, Default)]
pub(crate) struct Raw {
    pub folder: PathBuf,
    pub messages: bool,
    pub ranks: bool,
    /// Switch ports, or whole switches, as `--fail` names them.
    pub queues: Vec<String>,
    pub interval: Picos,
}

#[derive(Default)]
struct RankTotals {
    sent: u64,
    received: u64,
    unfinished: u64,
    finish: Picos,
    is_running: bool,
}

struct Sheets<'a, 'm, 'q> {
    classes: &'a [&'a str],
    /// By rank, and by recorded port.
    hosts: Vec<String>,
    ports: Vec<(String, Port)>,
    messages: Option<CsvWriter<'m>>,
    queues: Option<CsvWriter<'q>>,
    ranks: BTreeMap<(u16, Rank), RankTotals>,
    /// The first failure to write, of the messages and of the queues.
    failures: [io::Result<()>; 2],
}

fn text(text: &str) -> Cell {
    Cell::Text(text.into())
}

fn count(count: impl Into<u64>) -> Cell {
    Cell::Number(count.into() as f64)
}

fn time(time: impl Into<Option<Picos>>) -> Cell {
    time.into().map_or(Cell::Empty, |time| Cell::Number(time.as_ns()))
}

impl Recorder for Sheets<'_, '_, '_> {
    fn message(&mut self, message: &Message, started: Option<Picos>, arrived: Option<Picos>) {
        let Message { class, source, destination, bytes, created, .. } = *message;
        for (rank, is_source) in [(source, true), (destination, false)] {
            let own: &mut RankTotals = self.ranks.entry((class, rank)).or_default();
            *match (arrived, is_source) {
                (None, _) => &mut own.unfinished,
                (_, true) => &mut own.sent,
                (_, false) => &mut own.received,
            } += 1;
            own.finish = own.finish.max(arrived.unwrap_or_default());
        }
        // A message that was under way when the run began has no times of its own.
        if let (Some(writer), Ok(()), false) = (&mut self.messages, &self.failures[0], message.partial) {
            let [from, to] = [source, destination].map(|rank| text(&self.hosts[rank.index()]));
            let class: Cell = text(self.classes[usize::from(class)]);
            self.failures[0] = writer.row([
                class,
                count(source.0),
                count(destination.0),
                from,
                to,
                count(bytes.0),
                time(created),
                time(started),
                time(arrived),
            ]);
        }
    }

    fn queue(&mut self, sample: &QueueSample) {
        if let (Some(writer), Ok(())) = (&mut self.queues, &self.failures[1]) {
            let (switch, port) = &self.ports[sample.port];
            self.failures[1] = writer.row([
                time(sample.time),
                text(switch),
                count(port.0),
                count(sample.vl.0),
                count(sample.queued),
                time(sample.stalled),
            ]);
        }
    }
}

impl Raw {
    /// The files of a single run.
    pub fn files(&self) -> Vec<PathBuf> {
        let wanted = [
            ("messages.csv", self.messages),
            ("ranks.csv", self.ranks),
            ("queues.csv", !self.queues.is_empty()),
        ];
        wanted.into_iter().filter(|own| own.1).map(|own| self.folder.join(own.0)).collect()
    }

    pub(super) fn ports(&self, fabric: &Fabric) -> Result<Vec<Position>> {
        let outputs = |part: Position| {
            let all = fabric.cables_of(part.switch).map(move |(port, _)| Position { port, ..part });
            all.filter(move |&at| part.port == Port::MANAGEMENT || at == part)
        };
        Ok(topology::named_parts(fabric, &self.queues, "record")?
            .into_iter()
            .flat_map(outputs)
            .unique()
            .collect())
    }

    /// Hands `fill` the file, if it is wanted. It appears only if `fill` succeeds.
    fn file<T>(
        &self,
        name: Option<String>,
        fill: impl FnOnce(Option<&mut dyn Write>) -> io::Result<Result<T>>,
    ) -> Result<T> {
        let Some(name) = name else { return fill(None).map_err(Error::io(&self.folder))? };
        let mut filled: Option<Result<T>> = None;
        let saved = format::save(&self.folder.join(name), |out| {
            if filled.insert(fill(Some(out))?).is_ok() { Ok(()) } else { Err(io::ErrorKind::Other.into()) }
        });
        match filled {
            Some(Err(error)) => Err(error),
            filled => saved.and_then(|()| filled.expect("a file that was saved was filled")),
        }
    }

    /// Writes the files of one trial, whose names end in `suffix`, while `run` runs it.
    pub(super) fn record<T>(
        &self,
        suffix: &str,
        (fabric, model, mix): (&Fabric, &Model, &mut Mix),
        classes: &[&str],
        run: impl FnOnce(&mut Mix, Recording) -> Result<T>,
    ) -> Result<T> {
        let (ports, name) = (self.ports(fabric)?, |stem: &str, is_wanted: bool| {
            is_wanted.then(|| format!("{stem}{suffix}.csv"))
        });
        let hosts: Vec<String> = model.ranks().map(|rank| model.rank_label(rank)).collect();
        let (outcome, hosts, mut ranks) = self.file(name("messages", self.messages), |messages| {
            let mut failure: io::Result<()> = Ok(());
            let recorded = self.file(name("queues", !ports.is_empty()), |queues| {
                let mut sheets = Sheets {
                    classes,
                    hosts,
                    ports: ports.iter().map(|at| (fabric.label(Node::Switch(at.switch)), at.port)).collect(),
                    messages: messages.map(|out| CsvWriter::new(out, &MESSAGES)).transpose()?,
                    queues: queues.map(|out| CsvWriter::new(out, &QUEUES)).transpose()?,
                    ranks: BTreeMap::new(),
                    failures: [Ok(()), Ok(())],
                };
                let outcome: Result<T> =
                    run(mix, Recording { recorder: &mut sheets, ports: &ports, interval: self.interval });
                let Sheets {
                    hosts, ranks, mut messages, mut queues, failures: [of_messages, of_queues], ..
                } = sheets;
                failure = of_messages.and_then(|()| messages.iter_mut().try_for_each(CsvWriter::flush));
                of_queues.and_then(|()| queues.iter_mut().try_for_each(CsvWriter::flush))?;
                Ok(outcome.map(|outcome| (outcome, hosts, ranks)))
            });
            failure.map(|()| recorded)
        })?;
        for (class, rank, end) in mix.rank_ends() {
            let own: &mut RankTotals = ranks.entry((class, rank)).or_default();
            own.finish = own.finish.max(end.unwrap_or_default());
            own.is_running |= end.is_none();
        }
        let rows = ranks.into_iter().map(|((class, rank), own)| {
            let (class, finish) = (
                text(classes[usize::from(class)]),
                time((own.unfinished == 0 && !own.is_running).then_some(own.finish)),
            );
            vec![
                class,
                count(rank.0),
                text(&hosts[rank.index()]),
                count(own.sent),
                count(own.received),
                count(own.unfinished),
                finish,
            ]
        });
        if let Some(name) = name("ranks", self.ranks) {
            format::save(&self.folder.join(name), |out| {
                format::simulation::stream_csv(out, &RANKS.map(String::from), rows)
            })?;
        }
        Ok(outcome)
    }
}
