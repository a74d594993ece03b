//! A short simulation on the audited tables, for the plots of a report.

use std::path::Path;

use crate::error::Result;
use crate::ops::audit::TableFiles;
use crate::progress::Progress;
use crate::study::{Chart, Runner, Scenario};

/// Up to this many hosts, `load_curves` takes about a second.
pub(crate) const QUICK_HOSTS: usize = 1200;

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
y = [{ field = 'throughput' }]

[[plots]]
name = 'latency'
x_title = 'offered load (share of line rate)'
y_title = 'mean latency (ns)'
y = [{ field = 'latency_ns.mean' }]
log_y = true
";

/// Throughput and latency against load, on an output folder or on a fabric with `tables`.
pub(crate) fn load_curves(
    input: &Path,
    tables: Option<&TableFiles>,
    progress: Progress,
) -> Result<Vec<Chart>> {
    let files = tables.into_iter().flat_map(|TableFiles { lfts, sl2vl, path_sl, .. }| {
        [
            ("routing.lfts", Some(lfts)),
            ("routing.sl2vl", sl2vl.as_ref()),
            ("routing.path_sl", path_sl.as_ref()),
        ]
    });
    let files = files.filter_map(|(key, path)| Some((key, path?.as_path()))).chain([("fabric", input)]);
    let set =
        |scenario: Scenario, (key, path): (&str, &Path)| scenario.set_text(key, &path.to_string_lossy());
    let study = files.fold(Scenario::from_toml(LOAD_CURVES), set).study()?;
    Ok(Runner::new(&study, &study.trials(), progress)?.compare(progress)?.charts())
}
