//! Simulation results and schedules as text.

use std::fmt::{self, Display, Formatter};

use itertools::Itertools;
use serde_json::Value;

use crate::format::one_line;
use crate::study::schedule::Schedule;
use crate::study::{Comparison, Estimate, Outcome};

/// The most congestion trees and links that a report lists.
const SHOWN: usize = 5;

/// One run in full, or several in a table.
pub(crate) struct ComparisonView<'a>(pub &'a Comparison);

impl Display for ComparisonView<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let comparison = self.0;
        if !comparison.description.is_empty() {
            writeln!(f, "{}\n", one_line(&comparison.description))?;
        }
        if let [run] = &comparison.runs[..] {
            details(f, run)?;
        } else {
            table(f, comparison)?;
        }
        if comparison.runs.iter().any(|run| run.seeds.len() > 1) {
            let seeds = comparison.runs.iter().map(|run| run.seeds.len()).sorted().dedup().join(" or ");
            writeln!(f, "\nMeans over {seeds} seeds, with 95% confidence intervals.")?;
        }
        comparison.table.notes.iter().try_for_each(|note| writeln!(f, "{}", one_line(note)))?;
        comparison
            .runs
            .iter()
            .filter(|run| run.deadlocks > 0)
            .try_for_each(|run| deadlock(f, run, comparison.runs.len() > 1))
    }
}

fn table(f: &mut Formatter<'_>, comparison: &Comparison) -> fmt::Result {
    let table = &comparison.table;
    let published = comparison.runs.iter().any(|run| run.published.is_some());
    let deadlocks = comparison.deadlocked();
    let extra = [("published", published), ("deadlocks", deadlocks)].into_iter().filter(|title| title.1);
    let header = ["run".to_owned()]
        .into_iter()
        .chain(table.titles.iter().cloned())
        .chain(extra.map(|title| title.0.to_owned()));
    let rows = comparison.runs.iter().zip(&table.rows).map(|(run, cells)| {
        let mut row =
            [run.name.clone()].into_iter().chain(cells.iter().map(|&cell| estimate(cell))).collect_vec();
        row.extend(published.then(|| run.published.clone().unwrap_or_default()));
        row.extend(deadlocks.then(|| format!("{} of {}", run.deadlocks, run.seeds.len())));
        row
    });
    columns(f, "", [header.collect()].into_iter().chain(rows).collect())
}

fn details(f: &mut Formatter<'_>, run: &Outcome) -> fmt::Result {
    let summary = Value::from(run.summary());
    let (packets, number) = (&summary["packets"], |field: &str| estimate(run.estimate(field)));
    let time = |field: &str| duration(summary[field].as_f64().unwrap_or(0.0));
    writeln!(f, "simulated   {}, of which {} warm-up", time("simulated_ns"), time("warmup_ns"))?;
    if !summary["finished_ns"].is_null() {
        writeln!(f, "finished    after {} ns", number("finished_ns"))?;
    }
    writeln!(f, "throughput  {} of line rate, with {} offered", number("throughput"), number("offered"))?;
    let [mean, p50, p99] = ["mean", "p50", "p99"].map(|part| number(&format!("latency_ns.{part}")));
    writeln!(f, "latency     mean {mean} ns, median {p50} ns, p99 {p99} ns")?;
    let fates = ["injected", "delivered", "in_flight", "dropped", "out_of_order"];
    let fates = fates.map(|fate| format!("{} {}", packets[fate], fate.replace('_', " "))).join(", ");
    writeln!(f, "packets     {fates}; {} hops\n", summary["packet_hops"])?;
    classes(f, run, &summary)?;
    let counters = summary["counters"].as_object().into_iter().flatten();
    section(
        f,
        "counters",
        counters.map(|(name, _)| vec![name.clone(), number(&format!("counters.{name}"))]).collect(),
    )?;
    entries(&summary["events"]).try_for_each(|own| event(f, own))?;
    entries(&summary["congestion_trees"]).take(SHOWN).try_for_each(|tree| congestion_tree(f, tree))?;
    let link = |link: &Value| {
        let name = format!("{} port {} -> {}", text(&link["from"]), link["port"], text(&link["to"]));
        vec![
            name,
            format!("{} used", percent(&link["utilisation"])),
            format!("{} stalled", percent(&link["stalled"])),
        ]
    };
    section(f, "busiest links", entries(&summary["links"]).take(SHOWN).map(link).collect())
}

/// A column for each class, and a row for each figure that any of them has.
fn classes(f: &mut Formatter<'_>, run: &Outcome, summary: &Value) -> fmt::Result {
    const FIGURES: [(&str, &str); 20] = [
        ("offered", "offered"),
        ("throughput", "throughput"),
        ("Gb/s per source", "throughput_gbps"),
        ("goodput per source (Gb/s)", "goodput_gbps"),
        ("fairness (Jain)", "fairness"),
        ("packet latency, mean (ns)", "latency_ns.mean"),
        ("packet latency, p99 (ns)", "latency_ns.p99"),
        ("messages", "messages"),
        ("unfinished", "unfinished"),
        ("completion, mean (ns)", "completion_ns.mean"),
        ("completion, p99 (ns)", "completion_ns.p99"),
        ("slowdown, median", "slowdown.p50"),
        ("slowdown, p99", "slowdown.p99"),
        ("elapsed (ns)", "elapsed_ns"),
        ("iteration (ns)", "iteration_ns"),
        ("share spent waiting", "waiting_share"),
        ("injection groups", "groups"),
        ("operations per us and rank", "operations.per_us"),
        ("operation latency, mean (ns)", "operations.latency_ns.mean"),
        ("operation latency, p99 (ns)", "operations.latency_ns.p99"),
    ];
    let names = |kind: &'static str| {
        summary[kind].as_object().into_iter().flatten().map(move |(name, _)| (kind, name))
    };
    let parts = names("classes").chain(names("scopes")).collect_vec();
    let header = ["class".to_owned()].into_iter().chain(parts.iter().map(|part| part.1.clone())).collect();
    let rows = FIGURES.iter().filter_map(|(title, field)| {
        let cells =
            parts.iter().map(|(kind, name)| run.estimate(&format!("{kind}.{name}.{field}"))).collect_vec();
        cells
            .iter()
            .any(Option::is_some)
            .then(|| [(*title).to_owned()].into_iter().chain(cells.into_iter().map(estimate)).collect())
    });
    columns(f, "", [header].into_iter().chain(rows).collect())
}

fn event(f: &mut Formatter<'_>, event: &Value) -> fmt::Result {
    let time = |field: &str| event[field].as_f64().map(duration);
    let after = |field: &str| time(field).map_or("not within the run".into(), |time| format!("after {time}"));
    writeln!(f, "\nat {}: {}", time("at_ns").unwrap_or_default(), text(&event["what"]))?;
    writeln!(
        f,
        "  repaired {}, in {} stage(s); recovered {}",
        after("repair_ns"),
        event["stages"],
        after("recovery_ns")
    )?;
    writeln!(f, "  packets: {} lost, {} in a loop", event["lost_packets"], event["looped_packets"])
}

fn congestion_tree(f: &mut Formatter<'_>, tree: &Value) -> fmt::Result {
    let (root, towards, share) = (text(&tree["root"]), text(&tree["towards"]), percent(&tree["time_share"]));
    writeln!(f, "\ncongestion at {root}, towards {towards}, for {share} of the time")?;
    writeln!(f, "  links held back: up to {}", tree["branches"])?;
    for kind in ["contributors", "victims"] {
        let examples = entries(&tree[format!("top_{kind}")]).take(2).map(text).join("; ");
        let such = if examples.is_empty() { "" } else { " flows, such as " };
        writeln!(f, "  {kind}: {}{such}{examples}", tree[kind])?;
    }
    Ok(())
}

fn deadlock(f: &mut Formatter<'_>, run: &Outcome, named: bool) -> fmt::Result {
    let results = run.results();
    let mut trials = run.seeds.iter().zip(results.iter());
    let Some((seed, result)) = trials.find(|(_, result)| !result["deadlock"].is_null()) else {
        return Ok(());
    };
    let name = if named { format!(" in {:?}", run.name) } else { String::new() };
    let time = duration(result["simulated_ns"].as_f64().unwrap_or(0.0));
    writeln!(
        f,
        "\nDEADLOCK{name} with seed {seed}, found after {time}. Each buffer is full and waits for the next:"
    )?;
    entries(&result["deadlock"]).try_for_each(|buffer| {
        let [switch, source, destination] = ["switch", "source", "destination"].map(|key| text(&buffer[key]));
        let [port, vl, bytes, sl] = ["port", "vl", "bytes", "sl"].map(|key| &buffer[key]);
        writeln!(f, "  behind {switch} port {port}, VL {vl}: {bytes} bytes, such as {source} -> {destination} on SL {sl}")
    })
}

fn section(f: &mut Formatter<'_>, title: &str, rows: Vec<Vec<String>>) -> fmt::Result {
    if rows.is_empty() {
        return Ok(());
    }
    writeln!(f, "\n{title}")?;
    columns(f, "  ", rows)
}

/// The first column to the left, the others to the right.
pub(crate) fn columns(f: &mut Formatter<'_>, indent: &str, rows: Vec<Vec<String>>) -> fmt::Result {
    let width = |column: usize| {
        rows.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max().unwrap_or(0)
    };
    let widths = (0..rows.first().map_or(0, Vec::len)).map(|column| width(column).min(200)).collect_vec();
    rows.iter().try_for_each(|row| {
        let cell = |(column, (cell, &width)): (usize, (&String, &usize))| match column {
            0 => format!("{:<width$}", one_line(cell)),
            _ => format!("{:>width$}", one_line(cell)),
        };
        writeln!(f, "{indent}{}", row.iter().zip(&widths).enumerate().map(cell).join("  ").trim_end())
    })
}

/// To three or four digits, and the interval to as many places.
fn estimate(estimate: Option<Estimate>) -> String {
    let Some(Estimate { mean, error }) = estimate else { return "-".into() };
    let is_count = mean.fract() == 0.0 && error.is_none_or(|error| error == 0.0);
    let places = if is_count { 0 } else { (2.0 - mean.abs().log10().floor()).clamp(0.0, 5.0) as usize };
    match error.filter(|&error| error > 0.0) {
        Some(error) => format!("{mean:.places$} ± {error:.places$}"),
        None => format!("{mean:.places$}"),
    }
}

fn duration(ns: f64) -> String {
    let (scale, unit) =
        [(1e9, "s"), (1e6, "ms"), (1e3, "us")].into_iter().find(|unit| ns >= unit.0).unwrap_or((1.0, "ns"));
    format!("{} {unit}", (ns / scale * 100.0).round() / 100.0)
}

fn percent(share: &Value) -> String {
    format!("{:.0}%", 100.0 * share.as_f64().unwrap_or(0.0))
}

fn text(value: &Value) -> String {
    one_line(value.as_str().unwrap_or(""))
}

fn entries(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub(crate) struct ScheduleView<'a>(pub &'a Schedule);

impl Display for ScheduleView<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Schedule { messages, groups, estimate_ns, sharing, sync_ns, .. } = self.0;
        let [at_once, scheduled, bound] =
            [estimate_ns.at_once, estimate_ns.scheduled, estimate_ns.bound].map(duration);
        if let [_] = groups[..] {
            writeln!(
                f,
                "{messages} messages in 1 group: grouping would not pay, so inject them all at once"
            )?;
            writeln!(f, "expected time  {at_once}; the busiest link alone needs {bound}")?;
            return writeln!(f, "most messages on a link  {}", sharing.at_once);
        }
        writeln!(
            f,
            "{messages} messages in {} groups, with a barrier of {} between them",
            groups.len(),
            duration(*sync_ns)
        )?;
        writeln!(
            f,
            "expected time  {scheduled}, against {at_once} all at once; the busiest link alone needs {bound}"
        )?;
        writeln!(
            f,
            "most messages on a link  {} in a group, against {} all at once",
            sharing.scheduled, sharing.at_once
        )?;
        writeln!(f, "messages per group  {}", groups.iter().map(Vec::len).join(" "))
    }
}
