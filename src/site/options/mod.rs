//! The options that OpenSM gets: the site's own, with those that a routing needs on top.

pub(crate) mod check;
pub(crate) mod generated;
mod lane_tables;
mod qos;
mod site_file;

use std::path::{Path, PathBuf};

use itertools::Itertools;

pub(crate) use site_file::{SiteOptions, Source};

use super::folder::File;
use crate::error::Result;
use crate::format::opensm_conf::Stated;
use crate::routing::RoutedFabric;

/// The name of the plugin, and of the routing engine that it adds to OpenSM.
pub(crate) const PLUGIN: &str = "lanewright";

/// Names and values, in the order in which they are written.
type Options = Vec<(String, String)>;

/// A routing, and how OpenSM is to load it.
#[derive(Clone, Copy)]
pub(crate) struct Deployment<'a> {
    pub routed: &'a RoutedFabric,
    /// The routes are free of deadlock only while applications use their path SLs.
    pub needs_path_sls: bool,
    pub uses_plugin: bool,
    /// The user has asked for this routing's LMC, so it replaces the site's.
    pub is_lmc_chosen: bool,
}

/// The text files that configure OpenSM for one folder.
pub(crate) struct Configuration {
    pub conf: Vec<u8>,
    pub stated: Stated,
    pub policy: Option<Derived>,
    pub partitions: Option<Derived>,
    /// The site's files from which `conf` has taken lines, and so perhaps a key.
    pub key_files: Vec<PathBuf>,
    pub notes: Vec<String>,
}

/// A file that `opensm.conf` names in place of one of the site's.
pub(crate) struct Derived {
    pub text: Vec<u8>,
    /// The site's file, if the text includes it.
    pub includes: Option<PathBuf>,
}

/// Refuses, with its file and line, a setting of the site that cannot hold beside the routing.
pub(crate) fn configure(dir: &Path, deployment: Deployment, site: &SiteOptions) -> Result<Configuration> {
    // The options must also serve the tables that return when the fabric is whole again.
    let (rows, baseline) = (deployment.routed.with_absent(), deployment.routed.baseline());
    let routed = if deployment.uses_plugin && baseline.vls() > rows.vls() { baseline } else { rows };
    let deployment = Deployment { routed, ..deployment };
    let mut options = engine_options(dir, deployment.uses_plugin, site)?;
    options.extend(lmc_option(deployment, site)?);
    let qos::Qos { options: qos_options, policy, partitions, mut notes } = qos::plan(deployment, site)?;
    options.extend(qos_options);
    for (name, file, is_written) in [
        ("qos_policy_file", File::QosPolicy, policy.is_some()),
        ("partition_config_file", File::Partitions, partitions.is_some()),
    ] {
        options.extend(is_written.then(|| (name.into(), dir.join(file.name()).display().to_string())));
    }
    let mut stated = site.stated.clone();
    options.iter().for_each(|(name, value)| stated.set(name, value));
    let is_replaced =
        |name: &&str| site.stated.get(name).is_some() && site.stated.get(name) != stated.get(name);
    let replaced = options.iter().map(|option| option.0.as_str()).filter(is_replaced).join(", ");
    notes.extend(
        (!replaced.is_empty()).then(|| format!("opensm.conf has its own value for the site's {replaced}")),
    );
    notes.extend(site.overlong_lines().chain(site.overriding_edits()));
    let conf = generated::render(site, &options);
    Ok(Configuration { conf, stated, policy, partitions, key_files: site.files(), notes })
}

/// An `opensm.conf` that holds only the site's edits and the way of loading. A standby builds its
/// own from that and its own options file, which has its priority and its port.
pub(crate) fn for_standby(site: &SiteOptions, uses_plugin: bool) -> Vec<u8> {
    let engine = if uses_plugin { PLUGIN } else { "file" };
    generated::render(&site.edits_alone(), &vec![("routing_engine".into(), engine.into())])
}

/// Should our engine fail, nue routes on one VL, which has no credit loop on any fabric and any SL.
/// Should nue fail too, the switches keep their tables: minhop, which can deadlock, never runs.
fn engine_options(dir: &Path, uses_plugin: bool, site: &SiteOptions) -> Result<Options> {
    let path = |file: File| dir.join(file.name()).display().to_string();
    let mut options: Vec<(&str, String)> = Vec::new();
    if uses_plugin {
        let others =
            site.stated.list("event_plugin_name").into_iter().filter(|&name| name != PLUGIN).collect_vec();
        if !others.is_empty() && site.stated.get("event_plugin_options").is_some() {
            return Err(site.conflict(
                "event_plugin_options",
                "OpenSM gives all plugins this one string, and lanewright's needs it for the path of the \
                 bundle; deploy by files (--vls 1), or do without it",
            ));
        }
        options.push(("event_plugin_name", others.into_iter().chain([PLUGIN]).join(" ")));
        options.push(("event_plugin_options", path(File::Bundle)));
        options.push(("routing_engine", format!("{PLUGIN},nue,no_fallback")));
    } else {
        options.push(("routing_engine", "file,nue,no_fallback".into()));
        options.push(("lfts_file", path(File::LftsByGuid)));
    }
    options.push(("nue_max_num_vls", "1".into()));
    // Without this, nue leaves the routes to switches outside its proof.
    options.push(("nue_include_switches", "TRUE".into()));
    // With the cache, a sweep that finds the fabric unchanged loads no tables.
    options.push(("use_ucast_cache", "FALSE".into()));
    Ok(options.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
}

fn lmc_option(deployment: Deployment, site: &SiteOptions) -> Result<Option<(String, String)>> {
    let (ours, theirs) = (u64::from(deployment.routed.fabric.lmc()), site.stated.number("lmc").unwrap_or(0));
    if ours != theirs && theirs > 0 && !deployment.is_lmc_chosen {
        let why =
            format!("it is {theirs}, and the fabric was routed for {ours}; say with --lmc which is meant");
        return Err(site.conflict("lmc", &why));
    }
    Ok((ours != theirs).then(|| ("lmc".into(), ours.to_string())))
}

/// What the `opensm.conf` in `dir` says; nothing if it cannot be read.
pub(crate) fn stated_in(dir: &Path) -> Stated {
    stated_by(&dir.join(File::Conf.name()))
}

pub(crate) fn stated_by(file: &Path) -> Stated {
    crate::format::ConfText::read(file).map(|text| Stated::of(&text.lines)).unwrap_or_default()
}

/// The names of the options to which the two give different values.
pub(crate) fn differing<'a>(old: &'a Stated, new: &'a Stated) -> Vec<&'a str> {
    old.names().merge(new.names()).dedup().filter(|name| old.get(name) != new.get(name)).collect()
}
