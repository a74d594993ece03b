//! The `opensm.conf` of an output folder: what it must say, and whether it still does.

use std::io::{self, Write};
use std::path::Path;

use super::emit::{Emit, File, needs_plugin, policies};
use crate::error::Result;
use crate::format::opensm_conf::{self, Stated};
use crate::format::{Lines, MIB};
use crate::job::RoutedFabric;

/// Each overrides `qos_sl2vl` on one kind of port.
const SL2VL_BY_KIND: [&str; 3] = ["qos_ca_sl2vl", "qos_sw0_sl2vl", "qos_swe_sl2vl"];

pub(super) fn write(dir: &Path, routed: &RoutedFabric, emit: &Emit, out: &mut dyn Write) -> io::Result<()> {
    let path = |file: File| dir.join(file.name());
    let plugin = emit.uses_plugin(routed);
    let mut options = if plugin {
        opensm_conf::plugin(&path(File::Bundle))
    } else {
        opensm_conf::file_engine(&path(File::Lfts))
    };
    let policies = policies(routed, plugin).into_iter();
    options.extend(policies.map(|(option, file)| (option, path(file).display().to_string())));
    options.extend(opensm_conf::tables(&routed.fabric, &routed.routing));
    opensm_conf::write(&options, out)
}

/// What the file in `dir` says; nothing if it cannot be read.
pub(crate) fn options(dir: &Path) -> Stated {
    let lines = Lines::open(&dir.join(File::Conf.name()), MIB);
    lines.and_then(|mut lines| opensm_conf::read(&mut lines)).unwrap_or_default()
}

/// Why OpenSM would not load the routing as it was proved. A site may add options of its own.
pub(super) fn compare(
    routed: &RoutedFabric,
    lines: &mut Lines,
    notes: &mut Vec<String>,
) -> Result<Vec<String>> {
    let options = opensm_conf::read(lines)?;
    let mut differences = compare_tables(routed, &options);
    let engines = opensm_conf::engines(&options);
    let mut named = match engines.first().copied() {
        Some("file") if needs_plugin(routed) => {
            return Ok(vec![
                "this routing needs the plugin, and `routing_engine file` loads only part of it".into(),
            ]);
        }
        Some("file") => vec![("lfts_file", File::Lfts)],
        Some("lanewright") => {
            differences.extend(compare_plugin(&options, &engines));
            vec![("event_plugin_options", File::Bundle)]
        }
        _ => return Ok(vec!["its routing_engine is neither `file` nor `lanewright`".into()]),
    };
    named.extend(policies(routed, engines[0] != "file"));
    for (option, file) in named.into_iter().chain([("", File::Guid2Lid)]) {
        let ours = lines.path().with_file_name(file.name());
        match (ours.canonicalize(), options.get(option)) {
            (Err(_), _) => differences.push(format!("it needs {}, which is missing", file.name())),
            (Ok(_), None) if !option.is_empty() => differences.push(format!("it lacks `{option}`")),
            (Ok(ours), Some(theirs)) if Path::new(theirs).canonicalize().ok().as_ref() != Some(&ours) => {
                let conf = lines.path().display();
                notes.push(format!("{conf} loads {theirs}, not the file beside it; was the folder moved?"));
            }
            _ => {}
        }
    }
    Ok(differences)
}

fn compare_tables(routed: &RoutedFabric, options: &Stated) -> Vec<String> {
    let mut needed = opensm_conf::tables(&routed.fabric, &routed.routing);
    if routed.fabric.lmc() == 0 && options.contains_key("lmc") {
        needed.push(("lmc", "0".into()));
    }
    if let Some((_, row)) = needed.iter().find(|option| option.0 == "qos_sl2vl").cloned() {
        let is_set = |name: &&str| options.get(*name).is_some_and(|row| row != "(null)");
        needed.extend(SL2VL_BY_KIND.into_iter().filter(is_set).map(|name| (name, row.clone())));
    }
    let unmet = needed.into_iter().filter(|(name, value)| options.get(*name) != Some(value));
    unmet.map(|(name, value)| format!("the routing needs `{name} {value}`")).collect()
}

fn compare_plugin(options: &Stated, engines: &[&str]) -> impl Iterator<Item = String> {
    let is_loaded = options
        .get("event_plugin_name")
        .is_some_and(|list| list.split([',', ' ', '\t']).any(|name| name == "lanewright"));
    // One VL is nue's default.
    let is_backed =
        engines.get(1) == Some(&"nue") && options.get("nue_max_num_vls").is_none_or(|vls| vls == "1");
    let faults = [
        (is_loaded, "without `event_plugin_name lanewright`, OpenSM does not load the plugin"),
        (
            is_backed,
            "should the plugin decline, only `routing_engine lanewright,nue` on one VL is sure to be safe",
        ),
    ];
    faults.into_iter().filter(|fault| !fault.0).map(|fault| fault.1.to_owned())
}
