//! The results of a scenario, and the table that compares its runs.

use itertools::Itertools;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Map, Value, json};

use super::Study;
use super::chart::Plot;
use super::layers::Labels;
use super::statistics::{self, Estimate};
use crate::job::summary::SCHEMA;

/// What a scenario's runs measured. It serialises as `lanewright simulate --json` prints it.
#[derive(Clone, Debug)]
pub struct Comparison {
    pub(crate) description: String,
    pub(crate) runs: Vec<Outcome>,
    pub(crate) warnings: Vec<String>,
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
    /// By seed.
    pub results: Vec<Value>,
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

pub(crate) struct Table {
    pub titles: Vec<String>,
    /// By run, then column.
    pub rows: Vec<Vec<Option<Estimate>>>,
    pub notes: Vec<String>,
}

impl Outcome {
    pub fn deadlocks(&self) -> usize {
        self.results.iter().filter(|result| !result["deadlock"].is_null()).count()
    }

    pub fn estimate(&self, field: &str) -> Option<Estimate> {
        Estimate::of(self.results.iter().map(|result| statistics::number(result, field)))
    }

    pub fn classes(&self) -> Vec<&String> {
        self.results[0]["classes"].as_object().into_iter().flat_map(Map::keys).collect()
    }

    /// The results of all seeds as one.
    pub fn summary(&self) -> Map<String, Value> {
        let (mut means, errors) = statistics::combine(&self.results);
        means.insert("seeds".into(), json!(self.seeds));
        if self.seeds.len() > 1 {
            means.insert("ci95".into(), errors.into());
        }
        means
    }
}

impl Comparison {
    /// `results` are in the order of the study's trials.
    pub(crate) fn new(study: &Study, results: Vec<Value>, remarks: Vec<(Vec<String>, bool)>) -> Comparison {
        let mut results = results.into_iter();
        let outcome = |run: &super::Run| Outcome {
            name: run.name.clone(),
            labels: run.labels.clone(),
            published: run.published.clone(),
            seeds: run.seeds.clone().collect(),
            results: results.by_ref().take(run.seeds.clone().count()).collect(),
        };
        let mut comparison = Comparison {
            description: study.description.clone(),
            runs: study.runs.iter().map(outcome).collect(),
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
        self.runs.iter().any(|run| run.deadlocks() > 0)
    }

    /// No run deadlocked, and the text tables of each folder agree with its bundle.
    pub fn passes(&self) -> bool {
        self.consistent && !self.deadlocked()
    }

    /// What to know before trusting the figures, in words for people.
    pub fn notes(&self) -> impl Iterator<Item = &str> {
        self.warnings.iter().map(String::as_str).chain(self.simulator_notes())
    }

    pub(crate) fn simulator_notes(&self) -> impl Iterator<Item = &str> {
        let results = self.runs.iter().flat_map(|run| &run.results);
        results.filter_map(|result| result["notes"].as_array()).flatten().filter_map(Value::as_str).unique()
    }

    pub(crate) fn table(&self) -> Table {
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
        let classes = self.runs.iter().flat_map(Outcome::classes).unique().collect_vec();
        if (2..=4).contains(&classes.len()) {
            columns
                .extend(classes.iter().map(|name| Column::new(name, &format!("classes.{name}.throughput"))));
        }
        columns.extend([
            Column::new("mean latency (ns)", "latency_ns.mean"),
            Column::new("p99 (ns)", "latency_ns.p99"),
        ]);
        if self.runs.iter().any(|run| run.estimate("finished_ns").is_some()) {
            columns.push(Column::new("finished (ns)", "finished_ns"));
        }
        columns
    }

    pub(super) fn cell(&self, run: &Outcome, column: &Column) -> Option<Estimate> {
        let number = |result| statistics::number(result, &column.field);
        let scaled = run.results.iter().map(|result| Some(number(result)? * column.scale.unwrap_or(1.0)));
        let Some(label) = &column.relative_to else { return Estimate::of(scaled) };
        let is_baseline = |other: &&Outcome| {
            let mut pairs = other.labels.iter().zip(&run.labels);
            other.labels.iter().any(|theirs| &theirs.1 == label)
                && pairs.all(|(theirs, ours)| theirs == ours || &theirs.1 == label)
        };
        // Seed by seed, since runs with one seed see the same traffic.
        let baseline = self.runs.iter().find(is_baseline)?.results.iter().map(number);
        Estimate::of(
            scaled
                .zip(baseline)
                .map(|(ours, theirs)| Some(ours? / theirs?).filter(|ratio| ratio.is_finite())),
        )
    }

    fn misspelt_fields(&self) -> Vec<String> {
        let results = || self.runs.iter().map(|run| &run.results[0]);
        let wanted = self.layout.columns.iter().chain(self.plots.iter().flat_map(|plot| &plot.y));
        let fields = wanted.map(|column| column.field.replace('*', "0")).unique();
        let absent =
            fields.filter(|field| results().all(|result| statistics::field(result, field).is_none()));
        let warning = |field: String| {
            let known = results().flat_map(statistics::paths).unique();
            let closest = known.min_by_key(|known| strsim::levenshtein(known, &field)).unwrap_or_default();
            format!("no run has the field `{field}`; the closest is `{closest}`")
        };
        absent.map(warning).collect()
    }

    /// What `simulate` prints for a folder or for tables: the one run at the top level.
    pub(crate) fn single(&self) -> Value {
        let mut fields = Map::from_iter([("schema".to_owned(), SCHEMA.into())]);
        fields.extend(self.runs.iter().take(1).flat_map(Outcome::summary));
        fields.into()
    }

    pub(crate) fn json(&self) -> Value {
        let table = self.table();
        let run = |(run, row): (&Outcome, &Vec<Option<Estimate>>)| {
            let labels: Map<_, _> =
                run.labels.iter().map(|(axis, label)| (axis.clone(), json!(label))).collect();
            let mut fields =
                Map::from_iter([("name".to_owned(), json!(run.name)), ("labels".to_owned(), labels.into())]);
            fields.extend(run.summary());
            let cell = |cell: &Option<Estimate>| {
                json!(cell.map(|cell| json!({"mean": cell.mean, "ci95": cell.error})))
            };
            fields.insert("columns".into(), table.titles.iter().cloned().zip(row.iter().map(cell)).collect());
            fields.extend(run.published.iter().map(|figure| ("published".to_owned(), json!(figure))));
            fields
        };
        let runs = self.runs.iter().zip(&table.rows).map(run).collect_vec();
        json!({"schema": SCHEMA, "description": self.description, "runs": runs})
    }
}

impl Serialize for Comparison {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json().serialize(serializer)
    }
}
