//! The files of an output folder, and the choice among them.

use std::path::Path;
use std::str::FromStr;

use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::Manifest;
use crate::format::{partitions, qos_policy};
use crate::routing::{RoutedFabric, Sl2Vl};
use crate::site::options::{self, Configuration, PLUGIN};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum File {
    Lfts,
    LftsByGuid,
    Guid2Lid,
    Conf,
    Sl2Vl,
    PathSl,
    QosPolicy,
    Partitions,
    HostOrder,
    Bundle,
    Summary,
    PreviousBundle,
    StageBundle,
    Manifest,
}

/// In the order of `File`: the word of `--emit`, if the file can be asked for, and its name.
const FILES: [(File, Option<&str>, &str); 14] = [
    (File::Lfts, Some("lfts"), "lfts.dump"),
    (File::LftsByGuid, None, "lfts-by-guid.dump"),
    (File::Guid2Lid, Some("guid2lid"), "guid2lid"),
    (File::Conf, Some("conf"), "opensm.conf"),
    (File::Sl2Vl, Some("sl2vl"), "sl2vl.dump"),
    (File::PathSl, Some("path-sl"), "path-sl.txt"),
    (File::QosPolicy, Some("qos-policy"), "qos-policy.conf"),
    (File::Partitions, Some("partitions"), "partitions.conf"),
    (File::HostOrder, Some("host-order"), "host-order.txt"),
    (File::Bundle, Some("bundle"), "routing.bundle"),
    (File::Summary, Some("summary"), "summary.json"),
    (File::PreviousBundle, None, "previous.bundle"),
    (File::StageBundle, None, "stage.bundle"),
    (File::Manifest, None, "manifest.json"),
];

/// `path-sl.txt` has a line for each pair of an adapter and a LID. So many take about 300 MB.
const PATH_SL_PAIRS: usize = 10_000_000;

impl File {
    pub fn all() -> impl Iterator<Item = File> {
        FILES.iter().map(|file| file.0)
    }

    pub fn name(self) -> &'static str {
        FILES[self as usize].2
    }

    /// Whether the manifest guards it against the loss of an edit. `opensm.conf` keeps its edits, and
    /// OpenSM rewrites `guid2lid` if it is given the folder as its cache.
    pub(super) fn is_checksummed(self) -> bool {
        use File::{HostOrder, Lfts, LftsByGuid, Partitions, PathSl, QosPolicy, Sl2Vl};
        matches!(self, Lfts | LftsByGuid | Sl2Vl | PathSl | QosPolicy | Partitions | HostOrder)
    }
}

/// The file of a stage, counted from 1.
pub(crate) fn stage_name(number: usize) -> String {
    format!("lfts.stage-{number}.dump")
}

/// The host file of a job. Whatever its name holds, this is one plain word that no other job has.
pub(crate) fn host_file_name(job: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    format!("job-{}.hosts", utf8_percent_encode(job, ESCAPED))
}

pub(super) fn is_host_file_name(name: &str) -> bool {
    name.starts_with("job-") && name.ends_with(".hosts")
}

pub(super) fn is_stage_name(name: &str) -> bool {
    let number = name.strip_prefix("lfts.stage-").and_then(|rest| rest.strip_suffix(".dump")?.parse().ok());
    number.is_some_and(|number| stage_name(number) == name)
}

/// The files that were asked for. A routing gets those that say something about it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Emit {
    files: Vec<File>,
    plugin: bool,
    /// `path-sl.txt` was asked for by its name, so that it is written at any size.
    names_path_sl: bool,
    /// The stages that lead from the earlier tables.
    stages: bool,
    /// Only what OpenSM loads, without the copies that have real LIDs for people and tools.
    is_live: bool,
}

impl Default for Emit {
    fn default() -> Emit {
        Emit {
            files: FILES.iter().filter(|f| f.1.is_some()).map(|f| f.0).collect(),
            plugin: false,
            names_path_sl: false,
            stages: false,
            is_live: false,
        }
    }
}

impl Emit {
    pub const HELP: &str = "The files to write, with commas: lfts, guid2lid, conf, sl2vl, path-sl, qos-policy, \
        partitions, host-order, bundle, all; plugin, for a conf that loads the bundle; or stages, for the tables \
        to load before lfts.dump. summary.json is always written";

    /// All files, for an OpenSM that is set up as the folder `old` says.
    pub fn like(old: &Path) -> Emit {
        let stages = Manifest::read(old).ok().flatten().is_some_and(|manifest| manifest.emits_stages);
        Emit { plugin: options::stated_in(old).engine() == PLUGIN, stages, ..Emit::default() }
    }

    /// The same without the large text files, if the folder does without them.
    pub fn kept_in(old: &Path) -> Emit {
        let (mut emit, has) = (Emit::like(old), |file: &File| old.join(file.name()).exists());
        emit.files.retain(|file| has(&File::Lfts) || has(file));
        emit
    }

    /// The files of a live folder.
    pub fn live(plugin: bool) -> Emit {
        Emit {
            files: vec![File::Conf, File::Bundle],
            plugin,
            names_path_sl: false,
            stages: false,
            is_live: true,
        }
    }

    /// Whether the folder gets an `opensm.conf`, and with it all that the options name.
    pub fn deploys(&self) -> bool {
        self.files.contains(&File::Conf)
    }

    pub fn keeps_bundle(&self, routed: &RoutedFabric) -> bool {
        self.files.contains(&File::Bundle) || (self.deploys() && self.uses_plugin(routed))
    }

    pub fn has_stages(&self) -> bool {
        self.stages
    }

    /// Whether the plugin is wanted even where files would do.
    pub fn asks_for_plugin(&self) -> bool {
        let has_only_bundle = self.files.contains(&File::Bundle) && !self.files.contains(&File::Lfts);
        self.plugin || (has_only_bundle && self.deploys() && !self.is_live)
    }

    /// Whether `opensm.conf` loads the routing through the plugin.
    pub fn uses_plugin(&self, routed: &RoutedFabric) -> bool {
        self.asks_for_plugin() || needs_plugin(routed)
    }

    /// Why `path-sl.txt` is left out although the routing has path SLs, if it is.
    pub fn note_on_path_sl(&self, RoutedFabric { fabric, routing }: &RoutedFabric) -> Option<String> {
        let pairs = fabric.endpoints().len().pow(2) << fabric.lmc();
        let is_by_default = self.files.contains(&File::PathSl) && !self.names_path_sl;
        (is_by_default && routing.path_sl.is_some() && pairs > PATH_SL_PAIRS).then(|| {
            format!("path-sl.txt would list {pairs} pairs and OpenSM does not read it, so it is left out; --emit all,path-sl writes it")
        })
    }

    /// `configuration` is that of `opensm.conf`, if the folder gets one.
    pub(super) fn files(&self, routed: &RoutedFabric, configuration: Option<&Configuration>) -> Vec<File> {
        let RoutedFabric { fabric, routing } = routed.with_absent();
        let plugin = self.uses_plugin(routed);
        let comes_with_conf = |file: File| {
            configuration.is_some_and(|configuration| match file {
                File::Bundle => plugin,
                File::LftsByGuid => !plugin,
                File::Lfts => !plugin && !self.is_live,
                File::Guid2Lid => !self.is_live,
                File::QosPolicy => configuration.policy.is_some(),
                File::Partitions => configuration.partitions.is_some(),
                _ => false,
            })
        };
        let applies = |file: File| match file {
            File::Sl2Vl => routing.sl2vl.rows().any(|row| row.0 != 0),
            File::PathSl => routing.path_sl.is_some() && self.note_on_path_sl(routed).is_none(),
            File::QosPolicy => {
                (routing.path_sl.is_some() || !routing.lanes.reserved.is_empty())
                    && qos_policy::can_express(fabric, routing)
            }
            File::Partitions => partitions::multicast_sl(routing).is_some(),
            _ => true,
        };
        let is_wanted = |file: File| file == File::Summary || (self.files.contains(&file) && applies(file));
        File::all().filter(|&file| is_wanted(file) || comes_with_conf(file)).collect()
    }
}

/// Whether OpenSM's files and options cannot express the routing, or the baseline that it will return to.
pub(crate) fn needs_plugin(routed: &RoutedFabric) -> bool {
    [routed.with_absent(), routed.baseline()].iter().any(|RoutedFabric { fabric, routing }| {
        matches!(routing.sl2vl, Sl2Vl::PerPort { .. }) || !qos_policy::can_express(fabric, routing)
    })
}

impl FromStr for Emit {
    type Err = String;

    fn from_str(list: &str) -> Result<Emit, String> {
        let mut emit = Emit { files: Vec::new(), ..Emit::default() };
        let known = FILES.iter().filter_map(|&(file, word, name)| Some((file, word?, name)));
        for word in list.split(',').map(str::trim) {
            let is_meant = |&(_, short, name): &(File, &str, &str)| {
                word == short || word == name || Some(word) == name.split('.').next()
            };
            match (word, known.clone().find(is_meant)) {
                (_, Some((file, ..))) => {
                    emit.files.push(file);
                    emit.names_path_sl |= file == File::PathSl;
                }
                ("all", _) => emit.files.extend(Emit::default().files),
                ("stages", _) => {
                    emit.files.push(File::Lfts);
                    emit.stages = true;
                }
                ("plugin", _) => {
                    emit.files.push(File::Conf);
                    emit.plugin = true;
                }
                _ => {
                    let known = known.map(|file| file.1).join(", ");
                    return Err(format!(
                        "`{word}` is no output; choose among {known}, plugin, stages and all"
                    ));
                }
            }
        }
        Ok(emit)
    }
}
