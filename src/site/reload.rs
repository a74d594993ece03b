//! What a running OpenSM makes of a folder that changes under it.
//!
//! Each heavy sweep reads the options file and the tables again, with no signal. Some options then
//! change at once, and the others only at the next start.

use std::path::Path;

use super::folder::{self, File};
use super::manager::Manager;
use super::options::{self, Deployment, PLUGIN};
use crate::format::opensm_conf::Stated;
use crate::routing::RoutedFabric;

/// The options of a routing that OpenSM reads only when it starts.
const ROUTING_AT_START: [&str; 8] = [
    "routing_engine",
    "lfts_file",
    "event_plugin_name",
    "event_plugin_options",
    "qos_policy_file",
    "partition_config_file",
    "nue_include_switches",
    "use_ucast_cache",
];
/// The options of a site that are most often changed and that OpenSM reads only when it starts.
const SITE_AT_START: [&str; 7] =
    ["guid", "subnet_prefix", "lmc_esp0", "allow_both_pkeys", "cc_key", "log_file", "perfmgr"];
/// Options that change at once, with their defaults, and the harm that a change does.
const DISRUPTIVE: [(&str, u64, &str); 3] = [
    ("max_op_vls", 5, "takes every host's link down"),
    ("sm_key", 1, "makes a standby with the old key a second master"),
    ("m_key", 0, "locks out managers and tools with the old key"),
];

/// The folder that is to replace the present one.
pub(crate) struct Replacement<'a> {
    pub dir: &'a Path,
    pub deployment: Deployment<'a>,
    pub files: &'a [File],
    /// Its `opensm.conf`, if it has one.
    pub stated: Option<&'a Stated>,
}

#[derive(Default)]
pub(crate) struct Reload {
    /// Why the manager must not be running while the folder is replaced.
    pub hazards: Vec<String>,
    /// The options of the routing that it takes only when it starts again.
    pub routing_pending: Vec<String>,
    /// The same for the site's own.
    pub site_pending: Vec<String>,
}

impl Replacement<'_> {
    pub fn under(&self, manager: &Manager) -> Reload {
        let mut reload = Reload { hazards: self.hazards(manager), ..Reload::default() };
        if let Some(new) = self.stated.filter(|_| self.is_config_of(manager)) {
            let pending = |names: &[&str]| {
                let differing = names.iter().filter(|name| manager.stated.get(name) != new.get(name));
                differing.map(|&name| name.to_owned()).collect::<Vec<_>>()
            };
            (reload.routing_pending, reload.site_pending) =
                (pending(&ROUTING_AT_START), pending(&SITE_AT_START));
            let old = options::stated_in(self.dir);
            let removed = options::differing(&old, new).into_iter().filter(|name| new.get(name).is_none());
            let removed =
                removed.filter(|name| !ROUTING_AT_START.contains(name) && !SITE_AT_START.contains(name));
            reload.site_pending.extend(removed.map(str::to_owned));
            reload.site_pending.retain(|name| !manager.flags.contains(&name.as_str()));
        }
        reload
    }

    /// What is unsafe even if no manager runs on this host, since one elsewhere may read the folder:
    /// tables for the same fabric that need the plugin, where the folder says to load them by files.
    pub fn hazard_elsewhere(&self) -> Option<String> {
        let routed = self.deployment.routed;
        let is_unsafe = folder::needs_plugin(routed) && options::stated_in(self.dir).engine() == "file";
        let guids = |routed: &RoutedFabric| routed.fabric.switch_guids().collect::<Vec<_>>();
        let is_same_fabric =
            || folder::read_bundle(self.dir).map_or(true, |old| guids(&old) == guids(routed));
        (is_unsafe && is_same_fabric()).then(|| NEEDS_PLUGIN.into())
    }

    fn is_config_of(&self, manager: &Manager) -> bool {
        manager.config == Some(self.dir.join(File::Conf.name()))
    }

    fn hazards(&self, manager: &Manager) -> Vec<String> {
        let Deployment { routed, needs_path_sls, uses_plugin, .. } = self.deployment;
        let mut hazards: Vec<String> = Vec::new();
        match manager.stated.engine() {
            "file" if folder::needs_plugin(routed) => hazards.push(NEEDS_PLUGIN.into()),
            engine @ ("file" | PLUGIN) if self.stated.is_some() && uses_plugin != (engine == PLUGIN) => {
                hazards.push("it changes between files and the plugin".into());
            }
            _ => {}
        }
        let present = manager.files.iter().filter(|path| path.parent() == Some(self.dir) && path.exists());
        let dropped = present.filter(|path| !self.files.iter().any(|file| path.ends_with(file.name())));
        hazards.extend(dropped.map(|path| format!("it drops {}, which OpenSM reads", path.display())));
        let lmc = manager.stated.number("lmc").unwrap_or(0);
        if lmc != u64::from(routed.fabric.lmc()) {
            hazards.push(format!("it is for LMC {}, and OpenSM runs with {lmc}", routed.fabric.lmc()));
        }
        if let Ok(old) = folder::read_bundle(self.dir) {
            if old.fabric.switch_guids().all(|guid| routed.fabric.by_port_guid(guid).is_none()) {
                hazards.push("it is for another fabric, so every switch would get an empty table".into());
            }
            if routed.baseline().routing.lanes.width > old.baseline().routing.lanes.width {
                hazards.push(
                    "it needs more VLs against deadlock, and OpenSM sends SL2VL after the routes".into(),
                );
            }
        }
        if needs_path_sls && !folder::needs_path_sls(self.dir) {
            hazards.push("it depends on path SLs, which open connections do not have".into());
        }
        if let Some(new) = self.stated.filter(|_| self.is_config_of(manager)) {
            let old = options::stated_in(self.dir);
            // An option that is left out keeps its value until the next start. A key must not change that late.
            let changed = DISRUPTIVE.iter().filter(|(name, default, _)| {
                let value = new.number(name).or(name.ends_with("_key").then_some(*default));
                value.is_some_and(|value| value != old.number(name).unwrap_or(*default))
            });
            hazards.extend(changed.map(|(name, _, harm)| format!("it changes `{name}`, which {harm}")));
        }
        hazards
    }
}

const NEEDS_PLUGIN: &str = "it needs the plugin, and an OpenSM that loads it by files can deadlock";
