//! The tables that `simulate -o` and `sweep` write.

use std::io::{self, Write};

use itertools::Itertools;
use serde_json::Value;

use super::comparison::{Comparison, Outcome};
use super::statistics;
use crate::format::simulation::{Cell, stream_csv};

/// A CSV file's name, and what writes it.
type Sheet = (&'static str, fn(&Comparison, &mut dyn Write) -> io::Result<()>);

impl Comparison {
    pub(crate) const SHEETS: [Sheet; 4] = [
        ("runs.csv", Comparison::runs_sheet),
        ("seeds.csv", |comparison, out| comparison.sheet(out, |result| vec![result])),
        ("series.csv", |comparison, out| comparison.sheet(out, |result| entries(&result["series"]))),
        ("links.csv", |comparison, out| comparison.sheet(out, |result| entries(&result["links"]))),
    ];

    fn axes(&self) -> Vec<&String> {
        self.runs.iter().flat_map(|run| &run.labels).map(|(axis, _)| axis).unique().collect()
    }

    fn runs_sheet(&self, out: &mut dyn Write) -> io::Result<()> {
        let (table, axes) = (&self.table, self.axes());
        let titles = table.titles.iter().flat_map(|title| [title.clone(), format!("{title} ci95")]);
        let header = names(&axes).chain(["seeds".into(), "deadlocks".into()]).chain(titles).collect_vec();
        let rows = self.runs.iter().zip(&table.rows).map(|(run, row)| {
            let counts = [run.seeds.len(), run.deadlocks].map(|count| Some(count as f64));
            let numbers =
                row.iter().flat_map(|cell| [cell.map(|cell| cell.mean), cell.and_then(|cell| cell.error)]);
            let numbers =
                counts.into_iter().chain(numbers).map(|number| number.map_or(Cell::Empty, Cell::Number));
            labels(run, &axes).chain(numbers).collect()
        });
        stream_csv(out, &header, rows)
    }

    /// A row for each record that `records` finds in the result of a seed.
    fn sheet(&self, out: &mut dyn Write, records: fn(&Value) -> Vec<&Value>) -> io::Result<()> {
        let axes = self.axes();
        let texts = |record: &Value| {
            record
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(_, v)| v.is_string())
                .map(|(k, _)| k.clone())
                .collect_vec()
        };
        let fields_of = |run: &Outcome| {
            let results = run.results();
            let firsts = results.iter().filter_map(|result| records(result).first().copied());
            firsts.flat_map(|record| [texts(record), statistics::paths(record)].concat()).collect_vec()
        };
        let fields = self.runs.iter().flat_map(fields_of).unique().collect_vec();
        let cell = |record: &Value, path: &str| match statistics::field(record, path) {
            Some(Value::String(text)) => Cell::Text(text.clone()),
            other => other.and_then(Value::as_f64).map_or(Cell::Empty, Cell::Number),
        };
        let rows_of = |run: &Outcome| {
            let (results, mut rows) = (run.results(), Vec::new());
            for (seed, result) in run.seeds.iter().zip(results.iter()) {
                for record in records(result) {
                    let cells = fields.iter().map(|path| cell(record, path));
                    rows.push(
                        labels(run, &axes).chain([Cell::Text(seed.to_string())]).chain(cells).collect(),
                    );
                }
            }
            rows
        };
        let header = names(&axes).chain(["seed".into()]).chain(fields.iter().cloned()).collect_vec();
        stream_csv(out, &header, self.runs.iter().flat_map(rows_of))
    }
}

fn entries(list: &Value) -> Vec<&Value> {
    list.as_array().into_iter().flatten().collect()
}

fn names(axes: &[&String]) -> impl Iterator<Item = String> {
    ["run".to_owned()].into_iter().chain(axes.iter().map(|&axis| axis.clone()))
}

fn labels(run: &Outcome, axes: &[&String]) -> impl Iterator<Item = Cell> {
    let label = |axis: &&String| {
        run.labels.iter().find(|label| &label.0 == *axis).map_or(Cell::Empty, |l| Cell::Text(l.1.clone()))
    };
    [Cell::Text(run.name.clone())].into_iter().chain(axes.iter().map(label))
}
