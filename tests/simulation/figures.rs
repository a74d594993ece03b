//! Rewrites the measured tables and plots of the docs:
//!
//! ```text
//! cargo test --release --test simulation -- --ignored
//! ```
//!
//! A page asks for a table with a comment that holds the fields of `Request`. With `PAGES=ecp,arn`,
//! only the pages of these names are rewritten.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;
use wildmatch::WildMatch;

use crate::support::{BINARY, Run, Scratch, manual, project_path, quoted};

const MARKER: &str = "<!-- table:";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Request {
    /// The arguments of `lanewright simulate`.
    simulate: String,
    /// A pattern for the names of the runs to show.
    only: Option<String>,
    /// An axis whose labels become the columns. Each cell then lists all figures.
    across: Option<String>,
    /// The titles of the scenario's figures to show; by default all.
    figures: Option<Vec<String>>,
    /// The scenario's plots to copy beside the page.
    #[serde(default)]
    plots: Vec<String>,
}

impl Request {
    fn on(line: &str) -> Option<Request> {
        let fields = line.strip_prefix(MARKER)?.trim_end_matches("-->");
        let mut outer: HashMap<String, Request> =
            toml::from_str(&format!("request = {{{fields}}}")).unwrap_or_else(|error| panic!("{error}"));
        outer.remove("request")
    }

    fn table(&self, results: &Value) -> String {
        let pattern = WildMatch::new(self.only.as_deref().unwrap_or("*"));
        let runs = results["runs"].as_array().unwrap().iter();
        let runs = runs.filter(|run| pattern.matches(text(&run["name"]))).collect_vec();
        let all = || runs[0]["columns"].as_object().unwrap().keys().cloned().collect();
        let figures: Vec<String> = self.figures.clone().unwrap_or_else(all);
        let cells = |run: &Value| figures.iter().map(|title| figure(&run["columns"][title])).collect_vec();
        let name = |run: &Value| {
            let labels = run["labels"].as_object().unwrap().iter();
            let varies = |axis: &String| !runs.iter().map(|run| &run["labels"][axis]).all_equal();
            let labels = labels.filter(|&(axis, _)| Some(axis) != self.across.as_ref() && varies(axis));
            labels.map(|(_, label)| text(label)).join(", ")
        };
        let mark = |run: &Value| if run["settled"] == false { " †" } else { "" };
        let mut rows: Vec<Vec<String>> = Vec::new();
        if let Some(axis) = &self.across {
            let labels = runs.iter().map(|run| text(&run["labels"][axis]).to_owned()).unique();
            rows.push([figures.join("; ")].into_iter().chain(labels).collect());
            for row in runs.iter().map(|run| name(run)).unique() {
                let own = runs.iter().filter(|run| name(run) == row);
                let own = own.map(|run| cells(run).join("; ") + mark(run));
                rows.push([row.clone()].into_iter().chain(own).collect());
            }
        } else {
            let has_published = runs.iter().any(|run| run["published"].is_string());
            let last = |cell: &str| Vec::from_iter(has_published.then(|| cell.to_owned()));
            rows.push([vec!["run".to_owned()], figures.clone(), last("expected")].concat());
            let row = |run: &&Value| [vec![name(run) + mark(run)], cells(run), last(text(&run["published"]))];
            rows.extend(runs.iter().map(|run| row(run).concat()));
        }
        markdown(rows)
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or("")
}

/// To three digits and at most three places, with the interval unless it rounds to zero.
fn figure(estimate: &Value) -> String {
    let Some(mean) = estimate["mean"].as_f64() else { return String::new() };
    let error = estimate["ci95"].as_f64().unwrap_or(0.0);
    let is_whole = mean.fract() == 0.0 && error == 0.0;
    let places = if is_whole { 0 } else { (2.0 - mean.abs().log10().floor()).clamp(0.0, 3.0) as usize };
    match error * 10_f64.powi(places as i32) {
        ..0.5 => format!("{mean:.places$}"),
        _ => format!("{mean:.places$} ± {error:.places$}"),
    }
}

/// The first row is the header.
pub fn markdown(rows: Vec<Vec<String>>) -> String {
    let mut lines = rows.iter().map(|row| format!("| {} |", row.join(" | "))).collect_vec();
    lines.insert(1, "|---".repeat(rows[0].len()) + "|");
    lines.join("\n")
}

/// Puts what `table` returns for a line in the place of the table below that line.
pub fn rewrite(page: &Path, mut table: impl FnMut(&str) -> Option<String>) {
    let old = fs::read_to_string(page).unwrap();
    let (mut lines, mut new) = (old.lines().peekable(), String::new());
    while let Some(line) = lines.next() {
        new += &format!("{line}\n");
        if let Some(table) = table(line) {
            while lines.next_if(|line| line.starts_with('|')).is_some() {}
            new += &format!("{table}\n");
        }
    }
    fs::write(page, new).unwrap();
}

#[test]
#[ignore = "takes minutes, and writes to docs/"]
fn rewrite_the_tables_and_plots() {
    let wanted = std::env::var("PAGES").ok();
    let mut folders: HashMap<String, Scratch> = HashMap::new();
    for (page, text) in manual() {
        let is_named = |name: &str| page.file_stem().is_some_and(|stem| stem == name);
        if !text.contains(MARKER) || wanted.as_ref().is_some_and(|names| !names.split(',').any(is_named)) {
            continue;
        }
        rewrite(&page, |line| {
            let request = Request::on(line)?;
            let folder = folders.entry(request.simulate.clone()).or_insert_with_key(|arguments| {
                let folder = Scratch::new();
                let arguments = format!("simulate {arguments} -o {}", quoted(&folder.path("")));
                Run::of(folder.command(BINARY, &arguments).current_dir(project_path(""))).exits(0);
                folder
            });
            for file in request.plots.iter().map(|name| format!("{name}.svg")) {
                fs::copy(folder.path(&file), page.with_file_name(&file)).unwrap();
            }
            Some(request.table(&serde_json::from_str(&folder.read("results.json")).unwrap()))
        });
    }
}

#[test]
fn every_plot_and_requested_table_of_the_docs_is_written_by_that_test() {
    let (mut shown, mut written) = (Vec::new(), Vec::new());
    for (page, text) in manual() {
        for (line, next) in text.lines().chain([""]).tuple_windows() {
            let plot = line.strip_suffix(".svg)").and_then(|line| line.rsplit_once("]("));
            shown.extend(plot.map(|(_, name)| name.rsplit('/').next().unwrap().to_owned()));
            if let Some(request) = Request::on(line) {
                assert!(next.starts_with('|'), "{}: no table below {line}", page.display());
                written.extend(request.plots);
            }
        }
    }
    let scenarios = project_path("scenarios").read_dir().unwrap();
    let scenarios = scenarios.map(|entry| fs::read_to_string(entry.unwrap().path()).unwrap()).join("");
    shown.retain(|name| scenarios.contains(&format!("[[plots]]\nname = \"{name}\"")));
    assert_eq!(shown.iter().sorted().dedup().collect_vec(), written.iter().sorted().collect_vec());
}
