//! `lanewright simulate`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{Answer, Console, built_in, destination};
use crate::error::{Error, Result};
use crate::format;
use crate::ops::summary::SCHEMA;
use crate::report::plot::Svg;
use crate::report::simulation::ComparisonView;
use crate::site::folder;
use crate::study::{Chart, Comparison, Raw, Run, Runner, SCENARIOS, Scenario, read_charts};
use crate::traffic::Picos;

/// The flags that pick one mechanism by name.
const MECHANISMS: [&str; 4] = ["cc", "adaptive", "detector", "isolation"];

/// Run traffic through tables, packet by packet
///
/// Give it a folder of `route`, a fabric with --lfts, or a scenario: a TOML file, or the name of a
/// built-in one. Flags override the keys of a scenario in all of its runs. The exit status is 1
/// if the fabric deadlocks.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lanewright simulate routes --traffic uniform --load 0.5
  lanewright simulate routes --traffic hotspot:0.1 --load 0.4 --cc ib --seeds 5 -o results
  lanewright simulate routes --traffic ring-allreduce --size 16MiB --set switch.buffer=64KiB
  lanewright simulate fabric.topo --lfts opensm-lfts.dump --traffic permutation --load 1
  lanewright simulate fat-tree-restrictions
To compare mechanisms, loads or settings, see `lanewright sweep --help`.")]
pub(super) struct Args {
    /// A folder of `route`, a fabric, or a scenario
    #[arg(value_name = "DIR|FABRIC|SCENARIO", required_unless_present = "list")]
    input: Option<PathBuf>,
    #[command(flatten)]
    keys: Keys,
    /// Write JSON, CSV tables and SVG plots into this folder
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// With -o: also write each message's times, or each rank's finish, as CSV
    #[arg(long, value_name = "WHAT", value_delimiter = ',', requires = "output")]
    raw: Vec<RawSheet>,
    /// With -o: also write the queue at SWITCH:PORT, or at all ports of SWITCH, over time; may be repeated
    #[arg(long, value_name = "PORT", requires = "output")]
    queue: Vec<String>,
    /// How often to sample those queues
    #[arg(long, value_name = "TIME", default_value = "1us", requires = "queue")]
    queue_interval: Picos,
    /// Write the settings of `--cc ib` as OpenSM's cc_* options
    #[arg(long, value_name = "FILE")]
    opensm_cc: Option<PathBuf>,
    /// List the built-in scenarios, or print the one that is named
    #[arg(long)]
    list: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum RawSheet {
    Messages,
    Ranks,
}

/// The flags that stand for keys of a scenario.
#[derive(clap::Args)]
pub(super) struct Keys {
    /// Forwarding tables for FABRIC, from OpenSM or a live system; they may deadlock
    #[arg(long, value_name = "FILE_OR_DIR")]
    lfts: Option<String>,
    /// SL2VL tables to go with --lfts
    #[arg(long, value_name = "FILE", requires = "lfts")]
    sl2vl: Option<String>,
    /// Path SLs to go with --lfts
    #[arg(long, value_name = "FILE", requires = "lfts")]
    path_sl: Option<String>,
    /// uniform (default), shift:N, permutation, adversarial, bit-complement, bit-reverse, shuffle,
    /// transpose, tornado, next-group, hotspot:FRACTION[:DESTINATIONS], incast:SOURCES, all-to-all,
    /// concurrent-all-to-all, all-gather, reduce-scatter, ring-allreduce[:RINGS], tree-allreduce[:CHUNKS],
    /// halo2d[:XxY], halo3d[:XxYxZ], a training job such as tp=8,dp=4,pp=2,ep=4, jobs[:DIR], trace:FILE,
    /// htsim:FILE, hpcc:FILE, goal:FILE, random-access, histogram, c1 to c5
    #[arg(long, value_name = "PATTERN")]
    traffic: Option<String>,
    /// The share of line rate that each host offers, from 0 to 1 [default: 0.5]
    #[arg(long, value_name = "L", allow_negative_numbers = true)]
    load: Option<f64>,
    /// Of a message: 64KiB, 1KB..1MB, web-search-like, or cdf:FILE [default: one packet]
    #[arg(long)]
    size: Option<String>,
    /// The SL of the traffic [default: the routing's path SL]
    #[arg(long)]
    sl: Option<u8>,
    /// Simulated time, such as 500us [default: 1ms, or until a collective or a trace ends]
    #[arg(long, value_name = "TIME")]
    duration: Option<String>,
    /// The start of that time which is not measured [default: a fifth]
    #[arg(long, value_name = "TIME")]
    warmup: Option<String>,
    /// The first seed [default: 1]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// How many seeds to run, for confidence intervals [default: 1]
    #[arg(long, value_name = "COUNT")]
    seeds: Option<u64>,
    /// Congestion control: none, ib, dcqcn, timely, hpcc, recc, srp, smsrp, lhrp or hybrid
    #[arg(long, value_name = "NAME")]
    cc: Option<String>,
    /// Routing among several ports: none, free, restricted, oblivious, minimal, valiant or ugal
    #[arg(long, value_name = "MODE")]
    adaptive: Option<String>,
    /// How switches find the packets that cause congestion: none, fecn, red, threshold or ecp
    #[arg(long, value_name = "NAME")]
    detector: Option<String>,
    /// What switches do about such flows: none, arn, notify or isolate
    #[arg(long, value_name = "NAME")]
    isolation: Option<String>,
    /// Set any key of a scenario, as in switch.buffer=64KiB; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    set: Vec<(String, String)>,
    /// Run the scenario's large version
    #[arg(long)]
    full: bool,
    /// Keep the runs whose name, or one of whose labels, fits; * matches anything; may be repeated
    #[arg(long, value_name = "PATTERN")]
    only: Vec<String>,
}

pub(super) fn key_and_value(text: &str) -> std::result::Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("write KEY=VALUE, as in switch.buffer=64KiB")?;
    Ok((key.trim().to_owned(), value.to_owned()))
}

impl Keys {
    /// Whether `input` stands for one run on given tables, and not for a scenario.
    fn is_tables(&self, input: &Path) -> bool {
        let is_built_in = SCENARIOS.find(input).is_some() && !folder::is_routing(input);
        (self.lfts.is_some() && !is_toml(input))
            || (input.is_dir() && !is_built_in)
            || folder::is_routing(input)
    }

    pub fn scenario(&self, input: &Path) -> Result<Scenario> {
        let mut scenario = if self.is_tables(input) {
            if input != Path::new("-") {
                input.metadata().map_err(Error::io(input))?;
            }
            Scenario::default().with_fabric(input)
        } else if input.is_file() && !is_toml(input) {
            let advice = "a fabric alone has no tables: make some with `lanewright route FABRIC -o DIR` and name \
                DIR here, or give --lfts FILE. A scenario's name must end in .toml";
            return Err(Error::in_file(input, advice));
        } else {
            Scenario::open(input)?
        };
        let texts = [
            ("routing.lfts", &self.lfts),
            ("routing.sl2vl", &self.sl2vl),
            ("routing.path_sl", &self.path_sl),
            ("traffic.pattern", &self.traffic),
            ("traffic.size", &self.size),
            ("duration", &self.duration),
            ("warmup", &self.warmup),
            ("cc", &self.cc),
            ("adaptive", &self.adaptive),
            ("detector", &self.detector),
            ("isolation", &self.isolation),
        ];
        for (key, text) in texts.into_iter().filter_map(|(key, text)| Some((key, text.as_ref()?))) {
            if MECHANISMS.contains(&key) && text.contains(',') {
                let advice = format!("to compare several, use `lanewright sweep` with --vary {key}={text}");
                return Err(Error::Refused(format!("--{key} takes one name; {advice}")));
            }
            scenario = scenario.set_text(key, text);
        }
        let counts = [("traffic.sl", self.sl.map(u64::from)), ("seed", self.seed), ("seeds", self.seeds)];
        let counts = counts.into_iter().filter_map(|(key, count)| Some((key.to_owned(), count?.to_string())));
        let load = self.load.map(|load| ("traffic.load".to_owned(), format!("{load:?}").to_lowercase()));
        for (key, value) in counts.chain(load).chain(self.set.iter().cloned()) {
            scenario = scenario.set(&key, &value);
        }
        Ok(scenario.choose(self.full, &self.only))
    }
}

fn is_toml(path: &Path) -> bool {
    path.extension().is_some_and(|end| end.eq_ignore_ascii_case("toml"))
}

impl Args {
    fn raw(&self) -> Result<Option<Raw>> {
        Error::check_range("--queue-interval", self.queue_interval, Picos::ns(1)..=Picos::LIMIT)?;
        let [messages, ranks] = [RawSheet::Messages, RawSheet::Ranks].map(|sheet| self.raw.contains(&sheet));
        let folder: Option<PathBuf> =
            self.output.clone().filter(|_| messages || ranks || !self.queue.is_empty());
        Ok(folder.map(|folder| Raw {
            folder,
            messages,
            ranks,
            queues: self.queue.clone(),
            interval: self.queue_interval,
        }))
    }

    pub fn run(self, console: &Console) -> Result<Answer> {
        let Some(input) = self.input.as_deref().filter(|_| !self.list) else {
            return built_in::list(&SCENARIOS, self.input.as_deref(), console);
        };
        let (study, progress) = (self.keys.scenario(input)?.study()?, console.progress());
        let inputs = study.runs.iter().flat_map(Run::inputs).chain([input]);
        let options_file = destination::file(self.opensm_cc.as_deref(), inputs, console)?;
        if self.opensm_cc.is_some() && options_file.is_none() {
            return Err(Error::Refused(
                "--opensm-cc needs a file, since the results go to standard output".into(),
            ));
        }
        self.output.iter().for_each(|folder| destination::beside_routing(folder, console));
        let mut runner = Runner::new(&study, &study.trials(), &progress)?;
        runner.raw = self.raw()?;
        for file in runner.raw.iter().flat_map(Raw::files) {
            destination::file(Some(&file), study.runs.iter().flat_map(Run::inputs), console)?;
        }
        let options = options_file.map(|_| runner.opensm_options()).transpose()?;
        self.output.as_deref().map(format::make_folder).transpose()?;
        let comparison = runner.compare(&progress)?;
        if let Some((path, options)) = options_file.zip(options) {
            format::save_bytes(path, options.as_bytes())?;
        }
        present(&comparison, self.keys.is_tables(input), self.output.as_deref(), console)
    }
}

/// Writes the files, and prints the result.
pub(super) fn present(
    comparison: &Comparison,
    single: bool,
    folder: Option<&Path>,
    console: &Console,
) -> Result<Answer> {
    comparison.warnings.iter().for_each(|warning| console.warn(warning));
    comparison.notes.iter().for_each(|note| console.note(note));
    if single && comparison.runs.len() == 1 {
        present_as(comparison, &comparison.single(), folder, console)
    } else {
        present_as(comparison, comparison, folder, console)
    }
}

fn present_as(
    comparison: &Comparison,
    json: &impl Serialize,
    folder: Option<&Path>,
    console: &Console,
) -> Result<Answer> {
    if let Some(folder) = folder {
        let (earlier, charts, mut names) =
            (read_charts(folder).unwrap_or_default(), comparison.charts(), Vec::new());
        let mut save = |name: &str, write: &dyn Fn(&mut dyn Write) -> io::Result<()>| {
            names.push(name.to_owned());
            format::save(&folder.join(name), write)
        };
        save("results.json", &|out| {
            serde_json::to_writer_pretty(&mut *out, json)?;
            writeln!(out)
        })?;
        save(Chart::ALL_FILE, &|out| {
            writeln!(out, "{}", serde_json::json!({"schema": SCHEMA, "plots": charts}))
        })?;
        for (name, write) in Comparison::SHEETS {
            save(name, &|out| write(comparison, out))?;
        }
        for chart in &charts {
            save(&chart.file_name(), &|out| write!(out, "{}", Svg(chart)))?;
        }
        // A plot of the last run would pass for one of this run.
        for stale in earlier.iter().map(Chart::file_name).filter(|name| !names.contains(name)) {
            drop(std::fs::remove_file(folder.join(stale)));
        }
        console.note(format!("wrote {} in {}", names.join(", "), folder.display()));
    }
    console.result(json, || ComparisonView(comparison))?;
    Ok(comparison.passes().into())
}
