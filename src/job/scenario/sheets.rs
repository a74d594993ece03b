//! The tables that `simulate -o` and `sweep` write.

use itertools::Itertools;
use serde_json::Value;

use super::comparison::{Comparison, Outcome};
use super::statistics;
use crate::format::simulation::{Cell, write_csv};

impl Comparison {
    /// Each CSV file's name and content.
    pub(crate) fn sheets(&self) -> [(&'static str, Vec<u8>); 4] {
        [
            ("runs.csv", self.runs_sheet()),
            ("seeds.csv", self.sheet(|result| vec![result])),
            ("series.csv", self.sheet(|result| entries(&result["series"]))),
            ("links.csv", self.sheet(|result| entries(&result["links"]))),
        ]
    }

    fn axes(&self) -> Vec<&String> {
        self.runs.iter().flat_map(|run| &run.labels).map(|(axis, _)| axis).unique().collect()
    }

    fn runs_sheet(&self) -> Vec<u8> {
        let (table, axes) = (self.table(), self.axes());
        let titles = table.titles.iter().flat_map(|title| [title.clone(), format!("{title} ci95")]);
        let header = names(&axes).chain(["seeds".into(), "deadlocks".into()]).chain(titles).collect_vec();
        let rows = self.runs.iter().zip(&table.rows).map(|(run, row)| {
            let counts = [run.seeds.len(), run.deadlocks()].map(|count| Some(count as f64));
            let numbers =
                row.iter().flat_map(|cell| [cell.map(|cell| cell.mean), cell.and_then(|cell| cell.error)]);
            let numbers =
                counts.into_iter().chain(numbers).map(|number| number.map_or(Cell::Empty, Cell::Number));
            labels(run, &axes).chain(numbers).collect()
        });
        write_csv(&header, rows)
    }

    /// A row for each record that `records` finds in the result of a seed.
    fn sheet(&self, records: impl Fn(&Value) -> Vec<&Value>) -> Vec<u8> {
        let (axes, records) = (self.axes(), &records);
        let trials = || {
            self.runs
                .iter()
                .flat_map(|run| run.seeds.iter().zip(&run.results).map(move |(&seed, r)| (run, seed, r)))
        };
        let firsts = trials().filter_map(|(.., result)| records(result).first().copied());
        let texts = |record: &Value| {
            record
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(_, v)| v.is_string())
                .map(|(k, _)| k.clone())
                .collect_vec()
        };
        let fields = firsts
            .flat_map(|record| [texts(record), statistics::paths(record)].concat())
            .unique()
            .collect_vec();
        let cell = |record: &Value, path: &str| match statistics::field(record, path) {
            Some(Value::String(text)) => Cell::Text(text.clone()),
            other => other.and_then(Value::as_f64).map_or(Cell::Empty, Cell::Number),
        };
        let rows = trials().flat_map(|(run, seed, result)| {
            records(result).into_iter().map(move |record| (run, seed, record))
        });
        let rows = rows.map(|(run, seed, record)| {
            let cells = fields.iter().map(|path| cell(record, path));
            labels(run, &axes).chain([Cell::Text(seed.to_string())]).chain(cells).collect()
        });
        write_csv(&names(&axes).chain(["seed".into()]).chain(fields.iter().cloned()).collect_vec(), rows)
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
