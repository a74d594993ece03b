//! The simulation plots of a report: saved ones, and a short run on the audited tables.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::Tables;
use crate::error::{Error, Result};
use crate::format::read_text;
use crate::job::scenario::{Chart, Scenario};
use crate::progress::Progress;

/// Up to this many hosts, `load_curves` takes about a second.
pub(crate) const QUICK_HOSTS: usize = 1200;
const MAX_PLOTS: usize = 200;

const LOAD_CURVES: &str = "
description = 'Simulated for 60 µs on these tables'
duration = '60us'
warmup = '20us'
grid.traffic.pattern = ['uniform', 'permutation']
grid.traffic.load = [0.2, 0.4, 0.6, 0.8, 1.0]

[[plots]]
name = 'throughput'
x_title = 'offered load (share of line rate)'
y_title = 'throughput (share of line rate)'
y = ['throughput']

[[plots]]
name = 'latency'
x_title = 'offered load (share of line rate)'
y_title = 'mean latency (ns)'
y = ['latency_ns.mean']
log_y = true
";

/// Throughput and latency against load, on an output folder or on a fabric with `tables`.
pub(crate) fn load_curves(input: &Path, tables: Option<&Tables>, progress: Progress) -> Result<Vec<Chart>> {
    let files = tables.into_iter().flat_map(|Tables { lfts, sl2vl, path_sl, .. }| {
        [
            ("routing.lfts", Some(lfts)),
            ("routing.sl2vl", sl2vl.as_ref()),
            ("routing.path_sl", path_sl.as_ref()),
        ]
    });
    let files = files.filter_map(|(key, path)| Some((key, path?.as_path()))).chain([("fabric", input)]);
    let set =
        |scenario: Scenario, (key, path): (&str, &Path)| scenario.set_text(key, &path.to_string_lossy());
    Ok(files.fold(Scenario::from_toml(LOAD_CURVES), set).study()?.run(progress)?.charts())
}

/// The name and text of an SVG file, or of each in a folder of `simulate -o` or `sweep`.
pub(crate) fn saved(path: &Path) -> Result<Vec<(String, String)>> {
    let mut files = vec![path.to_owned()];
    if path.is_dir() {
        let entries = path.read_dir().map_err(Error::io(path))?.map_ok(|entry| entry.path());
        let plots = entries.filter_ok(|file| file.extension().is_some_and(|end| end == "svg"));
        files = plots.collect::<std::io::Result<Vec<PathBuf>>>().map_err(Error::io(path))?;
    }
    if !(1..=MAX_PLOTS).contains(&files.len()) {
        let message = format!("expected 1 to {MAX_PLOTS} SVG plots, as `simulate -o` and `sweep` write them");
        return Err(Error::in_file(path, message));
    }
    let read = |file: PathBuf| match read_text(&file)? {
        text if text.contains("<svg") => {
            Ok((file.file_stem().unwrap_or_default().display().to_string(), text))
        }
        _ => Err(Error::in_file(&file, "this is no SVG plot")),
    };
    files.into_iter().sorted().map(read).collect()
}
