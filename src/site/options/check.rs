//! Whether a folder's `opensm.conf` still makes OpenSM load the routing as it was proved.

use std::path::Path;

use super::PLUGIN;
use super::lane_tables::{ADAPTERS, ALL_PORTS, LaneTables, PORT_KINDS, SWITCH_PORTS};
use super::qos::has_only_reserved_lanes;
use crate::fabric::vls_of_code;
use crate::format::opensm_conf::Stated;
use crate::routing::RoutedFabric;
use crate::site::folder::{File, is_output, needs_plugin};

/// The options that name a file, each with the names that ours can have.
const PATHS: [(&str, &[File]); 4] = [
    ("lfts_file", &[File::LftsByGuid, File::Lfts]),
    ("event_plugin_options", &[File::Bundle]),
    ("qos_policy_file", &[File::QosPolicy]),
    ("partition_config_file", &[File::Partitions]),
];

/// The faults, in sentences. A site may add options of its own.
pub(crate) fn faults(
    dir: &Path,
    routed: &RoutedFabric,
    stated: &Stated,
    notes: &mut Vec<String>,
) -> Vec<String> {
    let (mut faults, mut needed) = (Vec::new(), Vec::new());
    let is_by_lid = stated.get("lfts_file").is_some_and(|path| Path::new(path).ends_with(File::Lfts.name()));
    match stated.engine() {
        "file" if needs_plugin(routed) => {
            return vec![
                "this routing needs the plugin, and `routing_engine file` loads only part of it".into(),
            ];
        }
        "file" => {
            needed.push("lfts_file");
            needed.extend(routed.routing.path_sl.is_some().then_some("qos_policy_file"));
            if stated.is_true("use_ucast_cache") {
                faults.push("with `use_ucast_cache TRUE`, OpenSM does not load new tables".into());
            }
        }
        PLUGIN if !stated.list("event_plugin_name").contains(&PLUGIN) => {
            faults.push(format!("without `event_plugin_name {PLUGIN}`, OpenSM does not load the plugin"));
        }
        PLUGIN => needed.push("event_plugin_options"),
        _ => return vec![format!("its routing_engine is neither `file` nor `{PLUGIN}`")],
    }
    // A folder of format version 1 has this option, and no `no_fallback`.
    let is_version_1 = stated.is_true("honor_guid2lid_file") && stated.get("nue_include_switches").is_none();
    let has_safe_fallback = stated.number("nue_max_num_vls").is_none_or(|vls| vls == 1)
        && match stated.list("routing_engine")[1..] {
            ["nue", "no_fallback"] => true,
            ["nue"] => is_version_1,
            [] => is_version_1 && is_by_lid,
            _ => false,
        };
    if !has_safe_fallback {
        faults.push(
            "should our engine fail, only `nue,no_fallback` after it, on one VL, is sure to be safe".into(),
        );
    } else if is_version_1 || is_by_lid {
        notes.push(format!(
            "with {}, OpenSM can crash while parts are off, or fall back on minhop; `route --from` writes it anew",
            dir.join(File::Conf.name()).display()
        ));
    }
    faults.extend(
        needed.iter().filter(|name| stated.get(name).is_none()).map(|name| format!("it lacks `{name}`")),
    );
    faults.extend(named_files(dir, stated, notes));
    faults.extend(tables(routed, stated));
    faults
}

fn named_files(dir: &Path, stated: &Stated, notes: &mut Vec<String>) -> Vec<String> {
    let mut faults = Vec::new();
    for (option, files) in PATHS {
        let Some(named) = stated.get(option).map(Path::new) else { continue };
        let Some(file) = files.iter().find(|file| named.ends_with(file.name())) else { continue };
        let beside = dir.join(file.name());
        // A site's own policy and partitions have the same names as ours, in a folder of its own.
        let is_ours = matches!(file, File::Lfts | File::LftsByGuid | File::Bundle)
            || (beside.exists() && (!named.exists() || named.parent().is_some_and(is_output)))
            || named.parent().is_some_and(|parent| parent.canonicalize().ok() == dir.canonicalize().ok());
        match (named.canonicalize(), beside.canonicalize()) {
            _ if !is_ours => {}
            (Err(_), Ok(_)) => faults.push(format!(
                "`{option}` names {}, which is missing; a folder that was moved must be deployed or routed again",
                named.display()
            )),
            (_, Err(_)) => faults.push(format!("it needs {}, which is missing", file.name())),
            (Ok(named), Ok(beside)) if named != beside => notes.push(format!(
                "{} loads {}, not the file beside it; was the folder copied?",
                dir.join(File::Conf.name()).display(),
                named.display()
            )),
            _ => {}
        }
    }
    faults
}

fn tables(routed: &RoutedFabric, stated: &Stated) -> Vec<String> {
    let (lmc, vls, routing) = (routed.fabric.lmc(), routed.vls(), &routed.routing);
    let mut needs: Vec<String> = Vec::new();
    if stated.number("lmc").unwrap_or(0) != u64::from(lmc) {
        needs.push(format!("`lmc {lmc}`"));
    }
    if vls > 1 && !stated.is_true("qos") {
        needs.push("`qos TRUE`".into());
    }
    if stated.number("max_op_vls").is_some_and(|code| vls_of_code(code as u8) < vls) {
        needs.push(format!("{vls} VLs, and `max_op_vls` allows fewer"));
    }
    if has_only_reserved_lanes(routing) {
        let found = LaneTables::in_effect(stated, SWITCH_PORTS);
        let shared =
            routing.lanes.reserved.iter().filter(|lane| !found.as_ref().is_ok_and(|t| t.isolates(lane.sl)));
        needs.extend(shared.map(|lane| format!("a VL with a weight for SL {} alone", lane.sl.0)));
    } else {
        let ours = LaneTables::of(routing);
        for kind in PORT_KINDS {
            let found = LaneTables::in_effect(stated, kind);
            let is_folded = |found: &LaneTables| {
                kind == ADAPTERS && [1, 2, 4, 8].iter().any(|&vls| ours.folded(vls) == *found)
            };
            if found.as_ref().is_ok_and(is_folded) {
                continue;
            }
            let found = found.map(|found| found.options(kind)).unwrap_or_default();
            let is_unmet = |option: &(String, String)| {
                !found.contains(option) && (kind == ALL_PORTS || stated.get(&option.0).is_some())
            };
            let unmet = ours.options(kind).into_iter().filter(is_unmet);
            needs.extend(unmet.map(|(name, value)| format!("`{name} {value}`")));
        }
    }
    needs.into_iter().map(|need| format!("the routing needs {need}")).collect()
}
