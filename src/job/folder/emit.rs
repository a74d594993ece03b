//! The files of an output folder, and the choice among them.

use std::path::Path;
use std::str::FromStr;

use itertools::Itertools;

use crate::format::{opensm_conf, partitions, qos_policy};
use crate::job::RoutedFabric;
use crate::routing::Sl2Vl;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum File {
    Lfts,
    Guid2Lid,
    Conf,
    Sl2Vl,
    PathSl,
    QosPolicy,
    Partitions,
    HostOrder,
    Bundle,
    Summary,
}

/// In the order of `File`: the word of `--emit`, and the file's name.
pub(super) const FILES: [(File, &str, &str); 10] = [
    (File::Lfts, "lfts", "lfts.dump"),
    (File::Guid2Lid, "guid2lid", "guid2lid"),
    (File::Conf, "conf", "opensm.conf"),
    (File::Sl2Vl, "sl2vl", "sl2vl.dump"),
    (File::PathSl, "path-sl", "path-sl.txt"),
    (File::QosPolicy, "qos-policy", "qos-policy.conf"),
    (File::Partitions, "partitions", "partitions.conf"),
    (File::HostOrder, "host-order", "host-order.txt"),
    (File::Bundle, "bundle", "routing.bundle"),
    (File::Summary, "summary", "summary.json"),
];

impl File {
    pub fn name(self) -> &'static str {
        FILES[self as usize].2
    }
}

/// The files that were asked for. A routing gets those that say something about it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Emit {
    files: Vec<File>,
    plugin: bool,
}

impl Default for Emit {
    fn default() -> Emit {
        Emit { files: FILES.iter().map(|file| file.0).collect(), plugin: false }
    }
}

impl Emit {
    pub const HELP: &str = "The files to write, with commas: lfts, guid2lid, conf, sl2vl, path-sl, qos-policy, \
        partitions, host-order, bundle, all; or plugin, for a conf that loads the bundle. summary.json is always written";

    /// All files, for an OpenSM that is set up as the folder `old` says.
    pub fn like(old: &Path) -> Emit {
        Emit {
            plugin: opensm_conf::engines(&super::options(old)).first() == Some(&"lanewright"),
            ..Emit::default()
        }
    }

    /// Whether the folder gets an `opensm.conf`, and with it all that the options name.
    pub fn deploys(&self) -> bool {
        self.files.contains(&File::Conf)
    }

    /// Whether `opensm.conf` loads the routing through the plugin.
    pub fn uses_plugin(&self, routed: &RoutedFabric) -> bool {
        let has_only_bundle = self.files.contains(&File::Bundle) && !self.files.contains(&File::Lfts);
        self.plugin || has_only_bundle || needs_plugin(routed)
    }

    pub fn files(&self, routed: &RoutedFabric) -> Vec<File> {
        let routing = &routed.routing;
        let plugin = self.uses_plugin(routed);
        let mut named_by_conf = vec![File::Guid2Lid, if plugin { File::Bundle } else { File::Lfts }];
        named_by_conf.extend(policies(routed, plugin).into_iter().map(|(_, file)| file));
        named_by_conf.retain(|_| self.deploys());
        let by_files = policies(routed, false);
        let applies = |file: &File| match file {
            File::Sl2Vl => routing.sl2vl.rows().any(|row| row.0 != 0),
            File::PathSl => routing.path_sl.is_some(),
            File::QosPolicy | File::Partitions => by_files.iter().any(|policy| policy.1 == *file),
            _ => true,
        };
        let wanted =
            |file: &File| *file == File::Summary || self.files.contains(file) || named_by_conf.contains(file);
        FILES.iter().map(|file| file.0).filter(wanted).filter(applies).collect()
    }
}

/// The files about SLs that `opensm.conf` names, each with its option. The plugin gives path SLs
/// itself, but only a policy leads queries to a reserved lane.
pub(super) fn policies(routed: &RoutedFabric, plugin: bool) -> Vec<(&'static str, File)> {
    let RoutedFabric { fabric, routing } = routed;
    let has_sls = !routing.lanes.reserved.is_empty() || (routing.path_sl.is_some() && !plugin);
    let policies = [
        (has_sls && qos_policy::can_express(fabric, routing), ("qos_policy_file", File::QosPolicy)),
        (partitions::multicast_sl(routing).is_some(), ("partition_config_file", File::Partitions)),
    ];
    policies.into_iter().filter_map(|(needed, policy)| needed.then_some(policy)).collect()
}

/// Whether OpenSM's files and options cannot express the routing.
pub(crate) fn needs_plugin(routed: &RoutedFabric) -> bool {
    matches!(routed.routing.sl2vl, Sl2Vl::PerPort { .. })
        || !qos_policy::can_express(&routed.fabric, &routed.routing)
}

impl FromStr for Emit {
    type Err = String;

    fn from_str(list: &str) -> Result<Emit, String> {
        let mut emit = Emit { files: Vec::new(), plugin: false };
        for word in list.split(',').map(str::trim) {
            let is_meant = |&&(_, short, name): &&(File, &str, &str)| {
                word == short || word == name || Some(word) == name.split('.').next()
            };
            match (word, FILES.iter().find(is_meant)) {
                (_, Some(&(file, ..))) => emit.files.push(file),
                ("all", _) => emit.files.extend(Emit::default().files),
                ("plugin", _) => {
                    emit.files.push(File::Conf);
                    emit.plugin = true;
                }
                _ => {
                    let known = FILES.iter().map(|file| file.1).join(", ");
                    return Err(format!("`{word}` is no output; choose among {known}, plugin and all"));
                }
            }
        }
        Ok(emit)
    }
}
