//! The results of a scenario, and the table that compares its runs.

use std::sync::Arc;

use itertools::Itertools;
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Map, Value, json};

use super::chart::Plot;
use super::layers::Labels;
use super::statistics::{self, Estimate};
use super::{Run, Seeds, Study};
use crate::ops::summary::SCHEMA;

/// The most runs that a note names.
const NAMED_RUNS: usize = 3;

/// What a scenario's runs measured. It serialises as `lanewright simulate --json` prints it.
#[derive(Clone, Debug)]
pub struct Comparison {
    pub(crate) description: String,
    pub(crate) runs: Vec<Outcome>,
    pub(crate) warnings: Vec<String>,
    /// Those of the simulator, each once.
    pub(crate) notes: Vec<String>,
    pub(crate) table: Table,
    /// False if a folder's text tables differ from its bundle.
    consistent: bool,
    pub(super) layout: Layout,
    pub(super) plots: Vec<Plot>,
}

#[derive(Clone, Debug)]
pub(crate) struct Outcome {
    pub name: String,
    pub labels: Labels,
    pub published: Option<String>,
    pub seeds: Vec<u64>,
    pub classes: Vec<String>,
    /// How many seeds ended in a deadlock.
    pub deadlocks: usize,
    has_finished: bool,
    results: Seeds,
}

/// A scenario's `report` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Layout {
    columns: Vec<Column>,
    notes: Vec<String>,
}

/// A figure to show for each run.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Column {
    pub field: String,
    pub title: Option<String>,
    /// A factor, such as 0.001 for nanoseconds shown as microseconds.
    pub scale: Option<f64>,
    /// A label: the figure is divided by that of the run which differs in this label alone.
    pub relative_to: Option<String>,
}

impl Column {
    pub fn new(title: &str, field: &str) -> Column {
        Column { field: field.to_owned(), title: Some(title.to_owned()), ..Column::default() }
    }

    pub fn title(&self) -> &str {
        self.title.as_deref().unwrap_or(&self.field)
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Table {
    pub titles: Vec<String>,
    /// By run, then column.
    pub rows: Vec<Vec<Option<Estimate>>>,
    pub notes: Vec<String>,
}

impl Outcome {
    fn new(run: &Run, seeds: Seeds) -> Outcome {
        let results = seeds.results();
        Outcome {
            name: run.name.clone(),
            labels: run.labels.clone(),
            published: run.published.clone(),
            seeds: run.seeds.clone().collect(),
            classes: results[0]["classes"].as_object().into_iter().flat_map(Map::keys).cloned().collect(),
            deadlocks: results.iter().filter(|result| !result["deadlock"].is_null()).count(),
            has_finished: results.iter().all(|result| result["finished_ns"].is_number()),
            results: seeds,
        }
    }

    /// By seed.
    pub fn results(&self) -> Arc<[Value]> {
        self.results.results()
    }

    pub fn estimate(&self, field: &str) -> Option<Estimate> {
        Estimate::of(self.results().iter().map(|result| statistics::number(result, field)))
    }

    /// The results of all seeds as one.
    pub fn summary(&self) -> Map<String, Value> {
        let (mut means, errors) = statistics::combine(&self.results());
        means.insert("seeds".into(), json!(self.seeds));
        if self.seeds.len() > 1 {
            means.insert("ci95".into(), errors.into());
        }
        means
    }
}

impl Comparison {
    /// `results` are in the order of the study's runs.
    pub(crate) fn new(
        study: &Study,
        results: impl Iterator<Item = Seeds>,
        remarks: Vec<(Vec<String>, bool)>,
    ) -> Comparison {
        let runs = study.runs.iter().zip(results).map(|(run, seeds)| Outcome::new(run, seeds)).collect_vec();
        let mut comparison = Comparison {
            description: study.description.clone(),
            notes: notes_of(&runs),
            table: Table::default(),
            runs,
            consistent: remarks.iter().all(|remark| remark.1),
            warnings: remarks
                .into_iter()
                .flat_map(|remark| remark.0)
                .chain(study.warnings.clone())
                .unique()
                .collect(),
            layout: study.layout.clone(),
            plots: study.plots.clone(),
        };
        comparison.table = comparison.tabulate();
        comparison.warnings.extend(comparison.misspelt_fields());
        comparison
    }

    /// The names of the runs, in the order of the scenario.
    pub fn runs(&self) -> impl Iterator<Item = &str> {
        self.runs.iter().map(|run| run.name.as_str())
    }

    /// A run's mean, over its seeds, of a field of the JSON such as `latency_ns.p99`.
    pub fn value(&self, run: &str, field: &str) -> Option<f64> {
        Some(self.runs.iter().find(|outcome| outcome.name == run)?.estimate(field)?.mean)
    }

    /// Whether any run ended in a deadlock.
    pub fn deadlocked(&self) -> bool {
        self.runs.iter().any(|run| run.deadlocks > 0)
    }

    /// No run deadlocked, and the text tables of each folder agree with its bundle.
    pub fn passes(&self) -> bool {
        self.consistent && !self.deadlocked()
    }

    /// What to know before trusting the figures, in words for people.
    pub fn notes(&self) -> impl Iterator<Item = &str> {
        self.warnings.iter().chain(&self.notes).map(String::as_str)
    }

    fn tabulate(&self) -> Table {
        let columns = self.columns();
        let row = |run| columns.iter().map(|column| self.cell(run, column)).collect();
        Table {
            titles: columns.iter().map(|column| column.title().to_owned()).collect(),
            rows: self.runs.iter().map(row).collect(),
            notes: self.layout.notes.clone(),
        }
    }

    pub(super) fn columns(&self) -> Vec<Column> {
        if !self.layout.columns.is_empty() {
            return self.layout.columns.clone();
        }
        let mut columns = vec![Column::new("offered", "offered"), Column::new("throughput", "throughput")];
        let classes = self.runs.iter().flat_map(|run| &run.classes).unique().collect_vec();
        if (2..=4).contains(&classes.len()) {
            columns
                .extend(classes.iter().map(|name| Column::new(name, &format!("classes.{name}.throughput"))));
        }
        columns.extend([
            Column::new("mean latency (ns)", "latency_ns.mean"),
            Column::new("p99 (ns)", "latency_ns.p99"),
        ]);
        if self.runs.iter().any(|run| run.has_finished) {
            columns.push(Column::new("finished (ns)", "finished_ns"));
        }
        columns
    }

    pub(super) fn cell(&self, run: &Outcome, column: &Column) -> Option<Estimate> {
        let (results, number) = (run.results(), |result: &Value| statistics::number(result, &column.field));
        let scaled = results.iter().map(|result| Some(number(result)? * column.scale.unwrap_or(1.0)));
        let Some(label) = &column.relative_to else { return Estimate::of(scaled) };
        let is_baseline = |other: &&Outcome| {
            let mut pairs = other.labels.iter().zip(&run.labels);
            other.labels.iter().any(|theirs| &theirs.1 == label)
                && pairs.all(|(theirs, ours)| theirs == ours || &theirs.1 == label)
        };
        // Seed by seed, since runs with one seed see the same traffic.
        let baseline = self.runs.iter().find(is_baseline)?.results();
        Estimate::of(
            scaled
                .zip(baseline.iter().map(number))
                .map(|(ours, theirs)| Some(ours? / theirs?).filter(|ratio| ratio.is_finite())),
        )
    }

    fn misspelt_fields(&self) -> Vec<String> {
        let results = || self.runs.iter().map(Outcome::results);
        let wanted = self.layout.columns.iter().chain(self.plots.iter().flat_map(|plot| &plot.y));
        let fields = wanted.map(|column| column.field.replace('*', "0")).unique();
        let absent =
            fields.filter(|field| results().all(|seeds| statistics::field(&seeds[0], field).is_none()));
        let warning = |field: String| {
            let known = results().flat_map(|seeds| statistics::paths(&seeds[0])).unique().collect_vec();
            let closest = crate::spelling::closest(&field, known.iter().map(String::as_str));
            let hint = closest.map(|closest| format!("; the closest is `{closest}`")).unwrap_or_default();
            format!("no run has the field `{field}`{hint}")
        };
        absent.map(warning).collect()
    }

    /// What `simulate` prints for a folder or for tables: the one run at the top level.
    pub(crate) fn single(&self) -> Value {
        let mut fields = Map::from_iter([("schema".to_owned(), SCHEMA.into())]);
        fields.extend(self.runs.iter().take(1).flat_map(Outcome::summary));
        fields.into()
    }

    fn run_json(&self, run: &Outcome, row: &[Option<Estimate>]) -> Map<String, Value> {
        let labels: Map<_, _> = run.labels.iter().map(|(axis, label)| (axis.clone(), json!(label))).collect();
        let mut fields =
            Map::from_iter([("name".to_owned(), json!(run.name)), ("labels".to_owned(), labels.into())]);
        fields.extend(run.summary());
        let cell =
            |cell: &Option<Estimate>| json!(cell.map(|cell| json!({"mean": cell.mean, "ci95": cell.error})));
        fields
            .insert("columns".into(), self.table.titles.iter().cloned().zip(row.iter().map(cell)).collect());
        fields.extend(run.published.iter().map(|figure| ("published".to_owned(), json!(figure))));
        fields
    }
}

/// Each note of the simulator once. One that does not hold for all runs names those for which it does.
fn notes_of(runs: &[Outcome]) -> Vec<String> {
    let mut notes: Vec<(String, Vec<&str>)> = Vec::new();
    for run in runs {
        let results = run.results();
        let own = results.iter().filter_map(|result| result["notes"].as_array()).flatten();
        for note in own.filter_map(Value::as_str).unique() {
            match notes.iter_mut().find(|known| known.0 == note) {
                Some(known) => known.1.push(&run.name),
                None => notes.push((note.to_owned(), vec![&run.name])),
            }
        }
    }
    let attributed = |(note, names): (String, Vec<&str>)| {
        let first = names.iter().take(NAMED_RUNS).map(|name| format!("{name:?}")).join(", ");
        match names.len() {
            count if count == runs.len() => note,
            ..=NAMED_RUNS => format!("{note} (in {first})"),
            count => format!("{note} (in {first} and {} more)", count - NAMED_RUNS),
        }
    };
    notes.into_iter().map(attributed).collect()
}

impl Serialize for Comparison {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        /// Writes one run at a time, so that a sweep's results are never in memory together.
        struct Runs<'a>(&'a Comparison);

        impl Serialize for Runs<'_> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                let Runs(comparison) = self;
                let runs = comparison.runs.iter().zip(&comparison.table.rows);
                serializer.collect_seq(runs.map(|(run, row)| comparison.run_json(run, row)))
            }
        }

        let mut document = serializer.serialize_map(Some(3))?;
        document.serialize_entry("schema", &SCHEMA)?;
        document.serialize_entry("description", &self.description)?;
        document.serialize_entry("runs", &Runs(self))?;
        document.end()
    }
}
