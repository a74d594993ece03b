//! Picks the points of a scenario's plots out of its results.

use std::path::Path;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::comparison::{Column, Comparison, Outcome};
use super::layers::is_variant_axis;
use crate::error::{Error, Result};
use crate::format::read_text;
use crate::traffic::{Bytes, Picos};

/// An entry of a scenario's `plots`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Plot {
    /// The name of the plot's file.
    name: String,
    title: Option<String>,
    /// An axis of the grid, a field, or a field with `*` for each entry of a list.
    x: Option<String>,
    x_title: Option<String>,
    x_scale: Option<f64>,
    pub y: Vec<Column>,
    y_title: Option<String>,
    /// The axes whose labels each get a panel. Those that remain tell the series apart.
    #[serde(default)]
    panels: Vec<String>,
    /// A pattern for the names of the runs to show.
    only: Option<String>,
    #[serde(default)]
    log_x: bool,
    #[serde(default)]
    log_y: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Chart {
    pub name: String,
    pub title: String,
    pub x_title: String,
    pub y_title: String,
    pub log_x: bool,
    pub log_y: bool,
    /// If there are categories, the chart has bars, and a point's x is an index into this list.
    pub categories: Vec<String>,
    pub series: Vec<String>,
    pub panels: Vec<Panel>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Panel {
    pub title: String,
    /// By series.
    pub points: Vec<Vec<Point>>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Point {
    pub x: f64,
    pub y: f64,
    pub error: f64,
}

/// More lines than this cannot be told apart.
const MAX_USUAL_SERIES: usize = 18;

impl Comparison {
    /// The scenario's plots or, if it has none, the usual ones. Those without a point are left out.
    pub(crate) fn charts(&self) -> Vec<Chart> {
        let plots = if self.plots.is_empty() { self.usual_plots() } else { self.plots.clone() };
        plots.iter().map(|plot| self.chart(plot)).filter(|chart| !chart.panels.is_empty()).collect()
    }

    fn usual_plots(&self) -> Vec<Plot> {
        let plot = |name: &str, y_title: &str, y| Plot {
            name: name.into(),
            y_title: Some(y_title.into()),
            y,
            ..Plot::default()
        };
        let classes = self.runs.iter().flat_map(|run| &run.classes).unique().collect_vec();
        let by_class =
            |field: &str| classes.iter().map(|name| Column::new(name, &field.replace('@', name))).collect();
        let (throughput, latency) = ("throughput (share of line rate)", "latency (ns)");
        let mut plots = Vec::new();
        if self.runs.len() > 1 {
            plots.push(plot("throughput", throughput, by_class("classes.@.throughput")));
            plots.push(Plot {
                log_y: true,
                ..plot("latency", "99th percentile latency (ns)", by_class("classes.@.latency_ns.p99"))
            });
        }
        if self.runs.len() * classes.len() <= MAX_USUAL_SERIES {
            let (x, x_title) = (Some("series.*.end_ns".to_owned()), Some("time (µs)".to_owned()));
            let throughput =
                plot("throughput-over-time", throughput, by_class("series.*.classes.@.throughput"));
            let latency = plot("latency-over-time", latency, by_class("series.*.classes.@.mean_latency_ns"));
            plots.extend([throughput, latency].map(|plot| Plot {
                x: x.clone(),
                x_title: x_title.clone(),
                x_scale: Some(1e-3),
                ..plot
            }));
        }
        plots
    }

    fn chart(&self, plot: &Plot) -> Chart {
        let shown =
            |run: &&Outcome| plot.only.as_ref().is_none_or(|only| WildMatch::new(only).matches(&run.name));
        let runs = self.runs.iter().filter(shown).collect_vec();
        let last_axis = runs.first().and_then(|run| run.labels.last()).map(|label| label.0.clone());
        let x = plot.x.clone().or(last_axis).unwrap_or_default();
        let labels = runs.iter().filter_map(|run| label(run, &x)).unique().collect_vec();
        let is_numeric = labels.len() > 1 && labels.iter().all(|label| quantity(label).is_some());
        let titles = [plot.title.as_ref(), Some(&self.description), Some(&plot.name)];
        let mut chart = Chart {
            name: plot.name.clone(),
            title: titles.into_iter().flatten().find(|title| !title.is_empty()).cloned().unwrap_or_default(),
            x_title: plot
                .x_title
                .clone()
                .unwrap_or_else(|| if is_variant_axis(&x) { String::new() } else { x.clone() }),
            y_title: plot
                .y_title
                .clone()
                .or(plot.y.first().map(|y| y.title().to_owned()))
                .unwrap_or_default(),
            log_x: plot.log_x,
            log_y: plot.log_y,
            categories: labels.iter().filter(|_| !is_numeric).map(|&label| label.to_owned()).collect(),
            ..Chart::default()
        };
        let x_scale = plot.x_scale.filter(|_| chart.categories.is_empty()).unwrap_or(1.0);
        let varies = |axis: &str| !runs.iter().filter_map(|run| label(run, axis)).all_equal();
        for (run, column) in runs.iter().cartesian_product(&plot.y) {
            let panel = plot.panels.iter().filter_map(|axis| label(run, axis)).join(", ");
            let others = run
                .labels
                .iter()
                .filter(|(axis, _)| *axis != x && !plot.panels.contains(axis) && varies(axis));
            let series = others
                .map(|(_, label)| label.as_str())
                .chain((plot.y.len() > 1).then(|| column.title()))
                .join(", ");
            let at = label(run, &x).and_then(|label| match is_numeric {
                true => quantity(label),
                false => labels.iter().position(|&known| known == label).map(|place| place as f64),
            });
            for point in self.points(run, &x, at, column) {
                chart.add(&panel, &series, Point { x: point.x * x_scale, ..point });
            }
        }
        for panel in &mut chart.panels {
            panel.points.resize(chart.series.len(), Vec::new());
            panel.points.iter_mut().for_each(|points| points.sort_by(|a, b| a.x.total_cmp(&b.x)));
        }
        chart
    }

    /// `at` is the run's x where an axis of the grid gives it.
    fn points(&self, run: &Outcome, x: &str, at: Option<f64>, column: &Column) -> Vec<Point> {
        let point = |x: &str, field: String| {
            let y = self.cell(run, &Column { field, ..column.clone() })?;
            Some(Point {
                x: at.or_else(|| Some(run.estimate(x)?.mean))?,
                y: y.mean,
                error: y.error.unwrap_or(0.0),
            })
        };
        let Some((list, _)) = x.split_once(".*") else {
            return point(x, column.field.clone()).into_iter().collect();
        };
        let entries =
            (0..run.estimate(list).map_or(0, |length| length.mean as usize)).map(|entry| entry.to_string());
        entries
            .filter_map(|entry| point(&x.replace('*', &entry), column.field.replace('*', &entry)))
            .collect()
    }
}

/// The plots that `simulate -o` or `sweep` saved in a folder.
pub(crate) fn read_charts(folder: &Path) -> Result<Vec<Chart>> {
    #[derive(Deserialize)]
    struct Saved {
        plots: Vec<Chart>,
    }

    let path = folder.join(Chart::ALL_FILE);
    let saved: serde_json::Result<Saved> = serde_json::from_str(&read_text(&path)?);
    saved.map(|saved| saved.plots).map_err(|error| Error::at_line(&path, error.line(), error.to_string()))
}

impl Chart {
    pub const ALL_FILE: &str = "plots.json";

    pub fn file_name(&self) -> String {
        self.name.replace(|c: char| !c.is_alphanumeric() && c != '_', "-") + ".svg"
    }

    fn add(&mut self, panel: &str, series: &str, point: Point) {
        let series = self.series.iter().position(|known| known == series).unwrap_or_else(|| {
            self.series.push(series.to_owned());
            self.series.len() - 1
        });
        let place = self.panels.iter().position(|known| known.title == panel).unwrap_or_else(|| {
            self.panels.push(Panel { title: panel.to_owned(), points: Vec::new() });
            self.panels.len() - 1
        });
        let points = &mut self.panels[place].points;
        points.resize(self.series.len(), Vec::new());
        points[series].push(point);
    }
}

fn label<'a>(run: &'a Outcome, axis: &str) -> Option<&'a str> {
    run.labels.iter().find(|label| label.0 == axis).map(|label| label.1.as_str())
}

/// A number, a size in bytes, or a time in nanoseconds.
fn quantity(label: &str) -> Option<f64> {
    let number = label.parse::<f64>().ok().or_else(|| Some(label.parse::<Bytes>().ok()?.0 as f64));
    number
        .or_else(|| Some(label.parse::<Picos>().ok()?.as_ns()))
        .filter(|number| number.is_finite() && *number >= 0.0)
}
