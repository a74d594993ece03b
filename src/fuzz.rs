//! What the targets in `fuzz/` do with an input. None may panic, whatever the input.
//!
//! Each gives it to a group of parsers, uses what they accept, and says whether any did.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::engine::Preset;
use crate::error::Error;
use crate::fabric::{Fabric, LinkRate};
use crate::format::simulation::{read_flow_sizes, read_goal, read_rank_map, read_trace};
use crate::format::{
    self, ConfText, Lines, MIB, guid2lid, ibnetdiscover, node_name_map, opensm_conf, partitions, qos_policy,
};
use crate::ops::audit::{Audit, TableFiles};
use crate::ops::inspect::{self, Accepted, Request};
use crate::ops::route::Plan;
use crate::ops::{generate, preset};
use crate::progress::SILENT;
use crate::study::Scenario;
use crate::topology::{self, Spec};
use crate::traffic::{Bytes, Directory, Hosts, JobPattern, Pattern, Picos, Size, TraceFormat};

/// A ring of six switches, routed into `out`, in a folder that also holds the input.
struct Site {
    folder: tempfile::TempDir,
    fabric: Fabric,
}

static SITE: LazyLock<Site> = LazyLock::new(|| {
    let spec = preset::parse::<Spec>(Path::new("ring"), "shape.dragonfly = { p = 1, a = 2, h = 1 }").unwrap();
    let plan = Plan::new(topology::generate(&spec).unwrap(), &Preset::default()).unwrap();
    let folder = tempfile::tempdir().unwrap();
    plan.write(folder.path().join("out")).unwrap();
    Site { folder, fabric: plan.routed.fabric }
});

fn saved(data: &[u8]) -> PathBuf {
    let path = SITE.folder.path().join("input");
    fs::write(&path, data).unwrap();
    path
}

fn audits(files: TableFiles) -> bool {
    Audit::of_tables(SITE.fabric.clone(), &files).map(|audit| audit.to_string()).is_ok()
}

fn sound_tables() -> TableFiles {
    TableFiles::new(SITE.folder.path().join("out/lfts.dump"))
}

/// Every form of a fabric. One that is read must read back alike, and be routed if it is in one piece.
pub fn fabric(data: &[u8]) -> bool {
    let Ok(dump) = format::read_fabric(&saved(data), None) else { return false };
    let (fabric, mut written) = (dump.fabric.clone(), Vec::new());
    ibnetdiscover::write(&fabric, &mut written).unwrap();
    let again = Fabric::read(saved(&written)).unwrap();
    assert_eq!((again.host_count(), again.cable_count()), (fabric.host_count(), fabric.cable_count()));
    inspect::inspect(dump, &Request::default(), SILENT).unwrap();
    match Plan::new(fabric, &Preset::default()) {
        Ok(plan) => assert!(plan.passes()),
        Err(error) => assert!(
            matches!(error, Error::Disconnected { .. } | Error::NoHosts | Error::Refused(_)),
            "{error}"
        ),
    }
    true
}

/// Unicast, adaptive and multicast tables.
pub fn tables(data: &[u8]) -> bool {
    let path = saved(data);
    audits(TableFiles::new(&path)) | audits(sound_tables().with_multicast(&path))
}

/// SL2VL tables and path SLs.
pub fn lanes(data: &[u8]) -> bool {
    let path = saved(data);
    audits(sound_tables().with_sl2vl(&path)) | audits(sound_tables().with_path_sl(&path))
}

/// A bundle, with its checksums mended so that a change gets past them.
pub fn bundle(data: &[u8]) -> bool {
    let (mut data, mut checksum, mut start, mut section) = (data.to_vec(), crc32fast::Hasher::new(), 0, 12);
    while let Some(&[a, b, c, d]) = data.get(section + 4..section + 8) {
        let end = section + 12 + u32::from_le_bytes([a, b, c, d]) as usize;
        let Some((body, stated)) = data.get_mut(start..end + 4).map(|all| all.split_at_mut(end - start))
        else {
            break;
        };
        checksum.update(body);
        stated.copy_from_slice(&checksum.clone().finalize().to_le_bytes());
        (start, section) = (end + 4, end + 4);
    }
    let path = saved(&data);
    let Ok(audit) = Audit::of_folder(&path) else { return false };
    Plan::repair(audit.routed.fabric.clone(), &path).iter().for_each(|plan| assert!(plan.passes()));
    !audit.to_string().is_empty()
}

/// Message traces, flows, rank maps and flow sizes.
pub fn sheets(data: &[u8]) -> bool {
    let (path, hosts) = (saved(data), SITE.fabric.hosts().collect::<Vec<_>>());
    let directory = Directory::new(&SITE.fabric, &hosts);
    let reads = |format: TraceFormat| {
        read_trace(&path, format).and_then(|trace| trace.place(&directory, hosts.len(), Some)).is_ok()
    };
    reads(TraceFormat::Sheet)
        | reads(TraceFormat::Htsim)
        | reads(TraceFormat::Hpcc)
        | crate::ops::jobs::from_flows(&SITE.fabric, &path, None).is_ok()
        | read_rank_map(&path, &directory).is_ok()
        | read_flow_sizes(&path).map(|sizes| [0.0, 0.5, 0.999].map(|share| sizes.quantile(share))).is_ok()
}

/// Takes a text for each of the site's files in turn: its options, QoS policy and partitions.
fn read_site_file(text: &ConfText) -> bool {
    let stated = opensm_conf::Stated::of(&text.lines);
    for value in stated.names().filter_map(|name| stated.get(name)) {
        drop((opensm_conf::read_row(value), opensm_conf::read_weights(value)));
    }
    drop((qos_policy::named_sls(text), partitions::named_sls(text), partitions::sls_by_pkey(text)));
    drop(partitions::with_multicast_on(crate::routing::Sl(1), Some(text)));
    stated.get("routing_engine").is_some()
}

/// Port counters, and plans by name.
pub fn cables(data: &[u8]) -> bool {
    let (path, mut request) = (saved(data), Request::default());
    request.counters.extend(format::counters::read(&path).into_iter().cycle().take(1 + data.len() % 2));
    request.named_plan = format::named_plan::read(&path).ok().flatten().unwrap_or_default();
    request.tables =
        inspect::read_tables(&SITE.fabric, &SITE.folder.path().join("out"), None, SILENT).unwrap();
    let dump = format::Dump { fabric: SITE.fabric.clone(), notes: Vec::new(), counters: None };
    inspect::inspect(dump, &request, SILENT).is_ok()
        && !(request.counters.is_empty() && request.named_plan.is_empty())
}

/// GOAL schedules, and the lists of one entry a line.
pub fn lists(data: &[u8]) -> bool {
    let path = saved(data);
    let lines = || Lines::open(&path, MIB);
    let role = format!("roles = [{{ name = 'r', guid_file = {path:?} }}]");
    read_goal(&path).is_ok()
        | lines().and_then(|mut lines| guid2lid::read(&mut lines)).is_ok()
        | ConfText::read(&path).is_ok_and(|text| read_site_file(&text))
        | node_name_map::apply(&path, &mut SITE.fabric.clone(), &mut Vec::new()).is_ok()
        | Accepted::read(&path).is_ok()
        | Preset::from_toml(&role).is_ok()
}

/// Scenarios, presets, and the values that they and the flags hold.
pub fn settings(data: &[u8]) -> bool {
    let text = String::from_utf8_lossy(data);
    let is_value = |line: &str| {
        line.parse::<Picos>().is_ok()
            | line.parse::<Bytes>().is_ok()
            | line.parse::<Size>().is_ok()
            | line.parse::<Pattern>().is_ok()
            | line.parse::<JobPattern>().is_ok_and(|pattern| pattern.phases(12, 2).is_ok())
            | line.parse::<Hosts>().is_ok()
            | line.parse::<LinkRate>().is_ok()
            | SITE.fabric.without(&[line]).is_ok()
            | Scenario::default().vary("traffic.load", line).is_ok_and(|_| line.contains(':'))
    };
    let routes = |preset| Plan::new(SITE.fabric.clone(), &preset).map(|plan| assert!(plan.passes()));
    text.lines().next().is_some_and(is_value)
        | Scenario::from_toml(&text).study().is_ok()
        | Preset::from_toml(&text).and_then(routes).is_ok()
        | generate::read_preset(&saved(data)).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    type Target = fn(&[u8]) -> bool;

    /// A seed whose name starts with `refused` once made a target panic.
    #[test]
    fn each_target_takes_its_seeds() {
        let targets: [(&str, Target); 8] = [
            ("cables", cables),
            ("fabric", fabric),
            ("tables", tables),
            ("lanes", lanes),
            ("bundle", bundle),
            ("sheets", sheets),
            ("lists", lists),
            ("settings", settings),
        ];
        for (name, target) in targets {
            let seeds = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/seeds").join(name);
            for seed in seeds.read_dir().unwrap().map(Result::unwrap) {
                let is_sound = !seed.file_name().to_string_lossy().starts_with("refused");
                assert_eq!(target(&fs::read(seed.path()).unwrap()), is_sound, "{seed:?}");
            }
        }
    }
}
