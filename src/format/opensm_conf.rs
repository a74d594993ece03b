//! The OpenSM options that a routing needs.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use itertools::Itertools;

use super::input::Lines;
use crate::error::Result;
use crate::fabric::Fabric;
use crate::routing::{Routing, Sl, Sl2Vl, Vl};

/// OpenSM cuts lines at 1,022 bytes; this leaves room for an option's name.
const MAX_PATH: usize = 980;

/// Every option that some routing needs.
const OURS: [&str; 15] = [
    "routing_engine",
    "lfts_file",
    "event_plugin_name",
    "event_plugin_options",
    "nue_max_num_vls",
    "qos_policy_file",
    "partition_config_file",
    "honor_guid2lid_file",
    "lmc",
    "qos",
    "max_op_vls",
    "qos_sl2vl",
    "qos_high_limit",
    "qos_vlarb_high",
    "qos_vlarb_low",
];

pub(crate) type Options = Vec<(&'static str, String)>;
/// What a file says.
pub(crate) type Stated = BTreeMap<String, String>;

/// Whether OpenSM would read the path back as it was written.
pub(crate) fn can_name(path: &Path) -> bool {
    path.to_str()
        .is_some_and(|path| path.len() <= MAX_PATH && !path.contains(|c: char| c == '#' || c.is_control()))
}

pub(crate) fn file_engine(lfts: &Path) -> Options {
    vec![("routing_engine", "file".into()), ("lfts_file", lfts.display().to_string())]
}

/// Should the plugin be missing or decline, nue takes over. On one VL its routes have no credit
/// loop on any fabric, whichever SLs are in use.
pub(crate) fn plugin(bundle: &Path) -> Options {
    vec![
        ("event_plugin_name", "lanewright".into()),
        ("event_plugin_options", bundle.display().to_string()),
        ("routing_engine", "lanewright,nue".into()),
        ("nue_max_num_vls", "1".into()),
    ]
}

/// The options that hold part of the routing, whichever engine loads the rest.
pub(crate) fn tables(fabric: &Fabric, routing: &Routing) -> Options {
    let mut options = vec![("honor_guid2lid_file", "TRUE".into())];
    if fabric.lmc() > 0 {
        options.push(("lmc", fabric.lmc().to_string()));
    }
    let vls = routing.sl2vl.vls().max(routing.lanes.vls());
    if vls == 1 && routing.path_sl.is_none() {
        return options;
    }
    // Per-port rows come from the plugin; this one then serves the next engine.
    let row = match &routing.sl2vl {
        Sl2Vl::Uniform(row) => *row,
        Sl2Vl::PerPort { endpoints, .. } => endpoints.first().copied().unwrap_or_default(),
    };
    let weights = |table: &[(Vl, u8)]| match table {
        [] => "0:0".into(),
        _ => table.iter().map(|(vl, weight)| format!("{}:{weight}", vl.0)).join(","),
    };
    options.extend([
        ("qos", "TRUE".into()),
        // A code: 1 to 5 stand for 1, 2, 4, 8 and 15 VLs.
        ("max_op_vls", (vls.next_power_of_two().ilog2() + 1).to_string()),
        ("qos_sl2vl", Sl::all().map(|sl| row.vl(sl).0).join(",")),
        ("qos_high_limit", routing.arbitration.high_limit.to_string()),
        ("qos_vlarb_high", weights(&routing.arbitration.high)),
        ("qos_vlarb_low", weights(&routing.arbitration.low)),
    ]);
    options
}

pub(crate) fn write(options: &Options, out: &mut dyn Write) -> io::Result<()> {
    debug_assert!(options.iter().all(|(name, _)| OURS.contains(name)));
    writeln!(out, "# The options that this routing needs, written by lanewright.")?;
    options.iter().try_for_each(|(name, value)| writeln!(out, "{name} {value}"))
}

/// As in OpenSM, the last line for an option counts.
pub(crate) fn read(lines: &mut Lines) -> Result<Stated> {
    let mut options = BTreeMap::new();
    while let Some(line) = lines.next()? {
        let text = String::from_utf8_lossy(line.text);
        if let Some((name, value)) =
            text.split('#').next().and_then(|text| text.trim_start().split_once([' ', '\t']))
        {
            options.insert(name.to_owned(), value.trim().to_owned());
        }
    }
    Ok(options)
}

/// The routing engines, in the order in which OpenSM tries them.
pub(crate) fn engines(options: &Stated) -> Vec<&str> {
    options
        .get("routing_engine")
        .into_iter()
        .flat_map(|list| list.split([',', ' ', '\t']))
        .filter(|name| !name.is_empty())
        .collect()
}

/// The lines that someone else has added.
#[cfg(feature = "cli")]
pub(crate) fn foreign(options: &Stated) -> impl Iterator<Item = String> {
    let added = options.iter().filter(|(name, _)| !OURS.contains(&name.as_str()));
    added.map(|(name, value)| format!("{name} {value}"))
}
