//! Scenarios: simulations described in TOML, with variants that are compared.

mod chart;
mod comparison;
mod events;
mod layers;
mod network;
pub(crate) mod plots;
mod raw;
mod run;
mod runner;
pub(crate) mod schedule;
mod seeds;
mod sheets;
mod statistics;
pub(crate) mod sweep;
#[cfg(test)]
mod tests;

use std::panic::RefUnwindSafe;
use std::path::Path;
use std::sync::Arc;

use include_dir::include_dir;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use serde::de::IgnoredAny;
use wildmatch::WildMatch;

pub(crate) use chart::{Chart, Panel, Point, read_charts};
pub use comparison::Comparison;
pub(crate) use comparison::Outcome;
pub(crate) use raw::Raw;
pub(crate) use run::Run;
pub(crate) use runner::{Runner, Trial};
pub(crate) use seeds::{PointCache, SavedPoint, Seeds};
pub(crate) use statistics::Estimate;

use crate::error::{Error, Result};
use crate::format::read_text;
use crate::ops::preset::{self, BuiltinPresets};
use crate::ops::route::Plan;
use crate::progress::SILENT;
use crate::sim::{Custom, slots::RateControl};
use layers::{Expansion, MAX_TRIALS, Source};
use network::Planned;

pub(crate) static SCENARIOS: BuiltinPresets = BuiltinPresets {
    files: include_dir!("$CARGO_MANIFEST_DIR/scenarios"),
    folder: "scenarios",
    command: "lanewright simulate --list",
};

/// A simulation described in TOML: a fabric, its routing, traffic, and variants to compare.
///
/// ```
/// use lanewright::Scenario;
///
/// let text = "fabric = 'fat-tree-128'\nduration = '50us'\ngrid.traffic.load = [0.2, 0.4]";
/// let comparison = Scenario::from_toml(text).set("traffic.pattern", "shift:8").run()?;
/// let throughput = comparison.value("load=0.4", "throughput").unwrap();
/// assert!((throughput - 0.4).abs() < 0.02);
/// # Ok::<(), lanewright::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Scenario {
    source: Source,
    full: bool,
    /// Assignments in TOML.
    settings: Vec<String>,
    axes: Vec<String>,
    only: Vec<String>,
    custom: Custom,
    plan: Option<Planned>,
}

/// A scenario with its variants and grids spelled out.
pub(crate) struct Study {
    pub description: String,
    pub runs: Vec<Run>,
    warnings: Vec<String>,
    layout: comparison::Layout,
    plots: Vec<chart::Plot>,
}

impl Scenario {
    /// Reads the file at `path` or, if there is none, the built-in scenario of that name.
    pub fn open(path: impl AsRef<Path>) -> std::result::Result<Scenario, Error> {
        let path = path.as_ref();
        let text = if path == Path::new("-") { read_text(path)? } else { SCENARIOS.text(path)? };
        Ok(Scenario { source: Source { path: path.to_owned(), text }, ..Scenario::default() })
    }

    /// A scenario from its text. The files that it names are relative to the working folder.
    pub fn from_toml(text: &str) -> Scenario {
        Scenario { source: Source { path: "scenario".into(), text: text.to_owned() }, ..Scenario::default() }
    }

    /// Sets a dotted key in every run. A value that is not TOML is taken as a string, and a file
    /// that it names is relative to the working folder.
    #[must_use]
    pub fn set(mut self, key: &str, value: &str) -> Scenario {
        self.settings.push(layers::assignment(key, value));
        self
    }

    /// Runs it on a folder of [`Plan::write`](crate::Plan::write), a dump or a fabric preset, in
    /// place of its own fabric.
    #[must_use]
    pub fn with_fabric(self, path: impl AsRef<Path>) -> Scenario {
        self.set_text("fabric", &path.as_ref().to_string_lossy())
    }

    /// Runs it on the tables of a plan, in place of its own fabric and routing.
    #[must_use]
    pub fn with_plan(self, plan: &Plan) -> Scenario {
        Scenario { plan: Some(Planned(Arc::new(plan.routed.clone()))), ..self }
    }

    /// Gives every run that names no `cc` a copy of this rate control. With a `detector`, packets
    /// carry its marks.
    #[must_use]
    pub fn with_rate_control(
        self,
        control: impl RateControl + Clone + Send + Sync + RefUnwindSafe + 'static,
    ) -> Scenario {
        Scenario { custom: Custom::new(control), ..self }
    }

    /// Runs every variant with every seed, on all cores.
    pub fn run(&self) -> std::result::Result<Comparison, Error> {
        let study = self.study()?;
        Runner::new(&study, &study.trials(), SILENT)?.compare(SILENT)
    }

    pub(crate) fn set_text(self, key: &str, text: &str) -> Scenario {
        self.set(key, &layers::quoted(text))
    }

    /// `list` holds values between commas, or is `FIRST:LAST:STEP`, or a list in TOML.
    pub(crate) fn vary(mut self, key: &str, list: &str) -> Result<Scenario> {
        let list = match list.split(':').map(|part| part.trim().parse::<f64>()).collect_tuple() {
            Some((Ok(first), Ok(last), Ok(step))) => {
                let steps = (last - first) / step + 1e-9;
                if !(0.0..10_000.0).contains(&steps) {
                    return Err(Error::Refused(format!(
                        "{list} must lead from its first value to its last in under 10,000 steps"
                    )));
                }
                let values = (0..=steps as u32).map(|i| ((first + f64::from(i) * step) * 1e9).round() / 1e9);
                format!("[{}]", values.format(", "))
            }
            _ if list.starts_with('[') => list.to_owned(),
            _ => format!("[{}]", list.split(',').map(layers::literal).join(", ")),
        };
        self.axes.push(layers::assignment(key, &list));
        Ok(self)
    }

    /// With `full`, the large version. Of its runs, those whose name fits any of `only` are kept.
    pub(crate) fn choose(self, full: bool, only: &[String]) -> Scenario {
        Scenario { full, only: only.to_vec(), ..self }
    }

    pub(crate) fn study(&self) -> Result<Study> {
        let source = &self.source;
        // This refuses a newer format before its keys are judged.
        preset::parse::<IgnoredAny>(&source.path, &source.text)?;
        let [settings, axes] = [&self.settings, &self.axes]
            .map(|list| list.iter().map(|text| source.foreign(text)).collect_vec());
        let expansion = Expansion::new(source, self.full, &settings, &axes)?;
        let mut table = source.parse(&source.text)?;
        if table.contains_key("shape") {
            let advice = "this is a fabric preset; route it first, or name it as the `fabric` of a scenario";
            return Err(Error::in_file(&source.path, advice));
        }
        expansion.enlarge(&mut table)?;
        let mut overrides = Vec::new();
        for text in &settings {
            let mut keys = source.parse(text)?;
            let is_shared = ["description", "report", "plots", "grid", "variants"]
                .iter()
                .any(|&key| keys.contains_key(key));
            layers::merge(
                &mut table,
                if is_shared { std::mem::take(&mut keys) } else { layers::Table::new() },
            );
            overrides.push(keys);
        }
        source.take::<u32>(&mut table, "version")?;
        let description = source.take(&mut table, "description")?.unwrap_or_default();
        let layout = source.take(&mut table, "report")?.unwrap_or_default();
        let plots = source.take(&mut table, "plots")?.unwrap_or_default();
        let runs = expansion.runs(table)?.into_iter().map(|(labels, mut table)| {
            overrides.iter().for_each(|keys| layers::merge(&mut table, keys.clone()));
            Run::read(source, labels, table, self.plan.as_ref())
        });
        let mut runs = self.select(runs.try_collect()?)?;
        runs.iter_mut().for_each(|run| run.settings.custom = self.custom.clone());
        let warnings =
            (!settings.is_empty() || !axes.is_empty()).then(|| twins(&runs)).flatten().into_iter().collect();
        match runs.iter().map(|run| run.seeds.clone().count()).sum() {
            ..=MAX_TRIALS => Ok(Study { description, runs, warnings, layout, plots }),
            trials => Err(Error::Refused(format!(
                "runs times seeds make {trials} simulations; the limit is {MAX_TRIALS}"
            ))),
        }
    }

    fn select(&self, mut runs: Vec<Run>) -> Result<Vec<Run>> {
        let fits = |run: &Run, pattern: &str| {
            let pattern = WildMatch::new(pattern);
            pattern.matches(&run.name) || run.labels.iter().any(|(_, label)| pattern.matches(label))
        };
        if let Some(pattern) = self.only.iter().find(|pattern| !runs.iter().any(|run| fits(run, pattern))) {
            let names = runs.iter().take(8).map(|run| format!("{:?}", run.name)).join(", ");
            return Err(Error::Refused(format!("no run is called {pattern:?}; the first are {names}")));
        }
        runs.retain(|run| self.only.is_empty() || self.only.iter().any(|pattern| fits(run, pattern)));
        Ok(runs)
    }
}

/// A warning if an override has erased the difference between two runs, whose names then mislead.
fn twins(runs: &[Run]) -> Option<String> {
    let mut seen = FxHashMap::default();
    runs.iter().find_map(|run| {
        let first = seen.insert((run.digest(), run.seeds.clone()), &run.name)?;
        Some(format!(
            "the runs {first:?} and {:?} are the same: a key that told them apart is overridden",
            run.name
        ))
    })
}

impl Study {
    /// Every run with every seed, in order.
    pub fn trials(&self) -> Vec<Trial> {
        let trials = self.runs.iter().enumerate();
        trials.flat_map(|(run, spec)| spec.seeds.clone().map(move |seed| Trial { run, seed })).collect()
    }
}
