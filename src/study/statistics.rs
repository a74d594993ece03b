//! Results over several seeds: means, 95% confidence intervals, and fields by their path.

use itertools::Itertools;
use serde_json::{Map, Value};

/// Student's t for a two-sided 95% interval, by degrees of freedom from 1.
const T_95: [f64; 10] = [12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228];

/// Counts that are added up over seeds, so that they still balance.
const TOTALS: [&str; 2] = ["packets", "packet_hops"];
/// Lists that name places, and so come from the first seed that has any.
const EXAMPLES: [&str; 3] = ["deadlock", "congestion_trees", "links"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Estimate {
    pub mean: f64,
    /// Half the width of the interval; `None` from a single seed.
    pub error: Option<f64>,
}

impl Estimate {
    /// `None` if there is no sample, or one is missing.
    pub(super) fn of(samples: impl IntoIterator<Item = Option<f64>>) -> Option<Estimate> {
        let samples: Vec<f64> = samples.into_iter().collect::<Option<_>>()?;
        let (count, freedom) = (samples.len() as f64, samples.len().checked_sub(1)?);
        let mean = if samples.iter().all_equal() { samples[0] } else { samples.iter().sum::<f64>() / count };
        let error = freedom.checked_sub(1).map(|index| {
            // Beyond the table, the first terms of the series for Student's t are right to three digits.
            let t = T_95
                .get(index)
                .copied()
                .unwrap_or(1.96 + 2.372 / (count - 1.0) + 3.0 / (count - 1.0).powi(2));
            t * (samples.iter().map(|sample| (sample - mean).powi(2)).sum::<f64>() / (count - 1.0) / count)
                .sqrt()
        });
        Some(Estimate { mean, error })
    }
}

/// One result that stands for those of all seeds, and the intervals of its numbers.
pub(super) fn combine(results: &[Value]) -> (Map<String, Value>, Map<String, Value>) {
    let (mut means, mut errors) = (Map::new(), Map::new());
    for key in results.iter().filter_map(Value::as_object).flat_map(Map::keys).unique() {
        let values = results.iter().map(|result| &result[key]).collect_vec();
        let value = if results.len() == 1 || EXAMPLES.contains(&key.as_str()) {
            let tells = |value: &&&Value| value.as_array().is_some_and(|list| !list.is_empty());
            (*values.iter().find(tells).unwrap_or(&values[0])).clone()
        } else if key == "notes" {
            values.iter().filter_map(|notes| notes.as_array()).flatten().unique().cloned().collect()
        } else if key == "settled" {
            values.iter().all(|&settled| *settled == true).into()
        } else if TOTALS.contains(&key.as_str()) {
            fold(&values, &|counts| counts.iter().filter_map(|count| count.as_u64()).sum::<u64>().into())
        } else {
            let estimate = |numbers: &[&Value]| Estimate::of(numbers.iter().map(|number| number.as_f64()));
            if key != "series" {
                errors.insert(
                    key.clone(),
                    fold(&values, &|numbers| estimate(numbers).and_then(|e| e.error).into()),
                );
            }
            fold(&values, &|numbers| match numbers.iter().all_equal_value() {
                Ok(&same) => same.clone(),
                Err(_) => estimate(numbers).map(|estimate| estimate.mean).into(),
            })
        };
        means.insert(key.clone(), value);
    }
    (means, errors)
}

/// Walks trees of one shape together, and joins their leaves. Lists end with the shortest.
fn fold(values: &[&Value], join: &dyn Fn(&[&Value]) -> Value) -> Value {
    match values[0] {
        Value::Object(first) => {
            let field = |key: &String| {
                (key.clone(), fold(&values.iter().map(|value| &value[key]).collect_vec(), join))
            };
            first.keys().map(field).collect()
        }
        Value::Array(_) => {
            let length = values.iter().map(|value| value.as_array().map_or(0, Vec::len)).min().unwrap_or(0);
            (0..length).map(|i| fold(&values.iter().map(|value| &value[i]).collect_vec(), join)).collect()
        }
        _ => join(values),
    }
}

/// The value at a dotted path. Keys may hold dots themselves, and a number picks from a list.
pub(super) fn field<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    let step = |key: &str| match value {
        Value::Array(list) => list.get(key.parse::<usize>().ok()?),
        _ => value.get(key.trim_matches('"')),
    };
    step(path)
        .or_else(|| path.match_indices('.').find_map(|(dot, _)| field(step(&path[..dot])?, &path[dot + 1..])))
}

/// A list counts as its length, true as 1, and the absence of a deadlock as 0.
pub(super) fn number(value: &Value, path: &str) -> Option<f64> {
    match field(value, path)? {
        Value::Array(list) => Some(list.len() as f64),
        Value::Null if path == "deadlock" => Some(0.0),
        Value::Bool(holds) => Some(f64::from(u8::from(*holds))),
        other => other.as_f64(),
    }
}

/// The paths of all numbers outside lists.
pub(super) fn paths(value: &Value) -> Vec<String> {
    let below = |(key, inner): (&String, &Value)| match inner {
        Value::Object(_) => paths(inner).into_iter().map(|path| format!("{key}.{path}")).collect(),
        Value::Number(_) => vec![key.clone()],
        _ => Vec::new(),
    };
    value.as_object().into_iter().flatten().flat_map(below).collect()
}
