//! The output folder of `route`, and the live folder of `deploy`, which has the same layout.

mod access;
mod emit;
mod manifest;
mod open;
mod replace;
mod staging;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

pub(crate) use emit::{Emit, File, host_file_name, needs_plugin, stage_name};
pub(crate) use manifest::{LiveState, Manifest};
pub(crate) use open::{Opened, open};
pub(crate) use replace::{Commit, Content, Draft, Written, check, write};
use staging::Ownership;
pub(crate) use staging::{beside, lock, lock_loading, resolve};

use super::options::Source;
use crate::error::{Error, Result};
use crate::format::{self, bundle};
use crate::routing::RoutedFabric;

/// What OpenSM keeps beside `guid2lid` in a folder that it was given as its cache.
const OPENSM_CACHE: [&str; 2] = ["guid2mkey", "neighbors"];
const OWNERSHIP: Ownership = Ownership { is_ours, kept: &OPENSM_CACHE, model: "summary.json" };

fn is_ours(name: &OsStr) -> bool {
    let name = name.to_str().unwrap_or_default();
    let cached = name.strip_suffix(".tmp").unwrap_or(name);
    OPENSM_CACHE.contains(&cached)
        || cached == File::Guid2Lid.name()
        || emit::is_stage_name(name)
        || emit::is_host_file_name(name)
        || File::all().any(|file| file.name() == name)
}

/// Where the site keeps its OpenSM options, as the folder remembers it.
pub(crate) fn remembered_source(dir: &Path) -> Result<Source> {
    Ok(Manifest::read(dir)?.unwrap_or_default().opensm_conf)
}

/// Whether the folder's routing is free of deadlock only on its path SLs.
pub(crate) fn needs_path_sls(dir: &Path) -> bool {
    let text = format::read_text(&dir.join(File::Summary.name())).unwrap_or_default();
    serde_json::from_str::<serde_json::Value>(&text)
        .is_ok_and(|summary| summary["verdict"]["any_sl"] == false)
}

/// Whether `route` wrote this folder.
pub(crate) fn is_output(dir: &Path) -> bool {
    let has_our_summary =
        || format::read_text(&dir.join(File::Summary.name())).is_ok_and(|text| text.contains("\"verdict\""));
    dir.join(File::Bundle.name()).exists() || has_our_summary()
}

/// Whether `path` is, or would be taken for, one of the files of an output folder.
pub(crate) fn owns(path: &Path) -> bool {
    path.file_name().is_some_and(is_ours) && path.parent().is_some_and(is_output)
}

/// The shell command that starts OpenSM from a folder. OpenSM keeps its own cache of LIDs and keys,
/// unless that is in the folder already.
pub(crate) fn opensm_command(dir: &Path) -> String {
    let quoted = |path: &Path| shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned();
    let is_cache = OPENSM_CACHE.iter().any(|name| dir.join(name).exists());
    let cache = if is_cache { format!("OSM_CACHE_DIR={} ", quoted(dir)) } else { String::new() };
    format!("{cache}opensm -F {}", quoted(&dir.join(File::Conf.name())))
}

/// Whether `path` is an output folder with a bundle, or a bundle under any name that ends so.
pub(crate) fn is_routing(path: &Path) -> bool {
    let bundle = bundle_path(path);
    bundle.extension() == Some(OsStr::new("bundle")) && bundle.is_file()
}

pub(crate) fn bundle_path(path: &Path) -> PathBuf {
    if path.is_dir() { path.join(File::Bundle.name()) } else { path.to_owned() }
}

/// Whether the folder's text tables are a stage on the way to its bundle's.
pub(crate) fn holds_a_stage(dir: &Path) -> bool {
    dir.join(File::StageBundle.name()).exists()
}

/// The tables that OpenSM loads from the folder's files.
pub(crate) fn read_loaded(dir: &Path) -> Result<RoutedFabric> {
    read_bundle(&dir.join(if holds_a_stage(dir) { File::StageBundle } else { File::Bundle }.name()))
}

/// Reads a bundle, or that of a folder, and nothing else.
pub(crate) fn read_bundle(path: &Path) -> Result<RoutedFabric> {
    Ok(read_bundle_and_checksum(path)?.0)
}

pub(crate) fn read_bundle_and_checksum(path: &Path) -> Result<(RoutedFabric, u32)> {
    let file = bundle_path(path);
    if path.is_dir() && !file.exists() {
        return Err(Error::in_file(
            path,
            "this folder has no routing.bundle: name one that `route` wrote, with `bundle` in its --emit list, \
             or name a fabric and give its tables with --lfts",
        ));
    }
    let bundle::Bundle { fabric, routing, checksum } = bundle::read(&file)?;
    Ok((RoutedFabric { fabric, routing }, checksum))
}
