//! The output folder of `route`.

mod conf;
mod emit;
mod open;
mod staging;

use std::ffi::OsStr;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

pub(crate) use conf::options;
pub(crate) use emit::{Emit, File, needs_plugin};
pub(crate) use open::{Opened, open};
use staging::{Ownership, Staging};

use super::RoutedFabric;
use crate::error::{Error, Result};
use crate::format::{
    self, Dump, bundle, guid2lid, host_order, lfts, opensm_conf, partitions, path_sl, qos_policy, sl2vl,
};
use crate::progress::Progress;

/// The folder is also OpenSM's cache folder, where it keeps these beside `guid2lid`.
const OPENSM_CACHE: [&str; 2] = ["guid2mkey", "neighbors"];
const OWNERSHIP: Ownership = Ownership { is_ours, kept: &OPENSM_CACHE };

fn is_ours(name: &OsStr) -> bool {
    let name = name.to_str().unwrap_or_default();
    let cached = name.strip_suffix(".tmp").unwrap_or(name);
    OPENSM_CACHE.contains(&cached)
        || cached == File::Guid2Lid.name()
        || emit::FILES.iter().any(|f| f.2 == name)
}

/// Fails now, before any work is done, if `write` would refuse the folder.
pub(crate) fn check(dir: &Path) -> Result<()> {
    let target = staging::resolve(dir)?;
    if !opensm_conf::can_name(&target) {
        return Err(Error::in_file(
            &target,
            "opensm.conf cannot hold this path; choose a shorter one in UTF-8, without `#` or control characters",
        ));
    }
    staging::check(&target, OWNERSHIP)?;
    // A site's own opensm.conf or guid2lid has a name that we use too.
    let is_empty = target.read_dir().map_or(true, |mut entries| entries.next().is_none());
    if !is_empty && !is_output(&target) {
        return Err(Error::in_file(
            &target,
            "this folder holds files that `route` did not write; name a new folder",
        ));
    }
    let path = target.join(File::Partitions.name());
    if path.exists() && !partitions::is_ours(&format::read_text(&path)?) {
        let advice = "these partitions are the site's, and would be lost when the folder is replaced; \
            move the file away, and give it to OpenSM with -P";
        return Err(Error::in_file(&path, advice));
    }
    Ok(())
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

/// Replaces `dir` as a whole, or leaves it as it was.
pub(crate) fn write(
    dir: &Path,
    routed: &RoutedFabric,
    emit: &Emit,
    summary: &str,
    progress: Progress,
) -> Result<()> {
    check(dir)?;
    let target = staging::resolve(dir)?;
    let staging = Staging::new(&target, OWNERSHIP)?;
    let RoutedFabric { fabric, routing } = routed;
    for file in emit.files(routed) {
        progress(&format!("writing {}", file.name()), 0, 0);
        staging.file(file.name(), |handle| {
            let mut out = BufWriter::with_capacity(1 << 18, handle);
            match file {
                File::Lfts => lfts::write(fabric, &routing.lft, handle, progress),
                File::Guid2Lid => guid2lid::write(&guid2lid::blocks(fabric, &routing.absent), &mut out),
                File::Conf => conf::write(&target, routed, emit, &mut out),
                File::Sl2Vl => sl2vl::write(fabric, &routing.sl2vl, &mut out),
                File::PathSl => {
                    routing.path_sl.iter().try_for_each(|table| path_sl::write(fabric, table, &mut out))
                }
                File::QosPolicy => qos_policy::write(fabric, routing, &mut out),
                File::Partitions => {
                    partitions::multicast_sl(routing).map_or(Ok(()), |sl| partitions::write(sl, &mut out))
                }
                File::HostOrder => host_order::write(fabric, &routing.host_order, &mut out),
                File::Bundle => bundle::write(fabric, routing, &mut out),
                File::Summary => writeln!(out, "{}", summary.trim_end()),
            }?;
            out.flush()
        })?;
    }
    staging.commit()
}

/// The shell command that deploys a folder with an `opensm.conf`.
///
/// OpenSM takes `guid2lid` only from its cache folder. Without that file the LIDs of hosts that are
/// off can lie beyond its tables, and it crashes on their rows.
pub(crate) fn opensm_command(dir: &Path) -> String {
    let dir = staging::resolve(dir).unwrap_or_else(|_| dir.to_owned());
    let quoted = |path: &Path| shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned();
    format!("OSM_CACHE_DIR={} opensm -F {}", quoted(&dir), quoted(&dir.join(File::Conf.name())))
}

/// Whether `path` is an output folder with a bundle, or a bundle under any name that ends so.
pub(crate) fn is_routing(path: &Path) -> bool {
    let bundle = bundle_path(path);
    bundle.extension() == Some(OsStr::new("bundle")) && bundle.is_file()
}

fn bundle_path(path: &Path) -> PathBuf {
    if path.is_dir() { path.join(File::Bundle.name()) } else { path.to_owned() }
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

/// A fabric from a dump, or from an output folder or a bundle.
pub(crate) fn read_fabric(path: &Path, node_name_map: Option<&Path>) -> Result<Dump> {
    let has_summary = path.join(File::Summary.name()).exists();
    if !is_routing(path) && !has_summary {
        return format::read_fabric(path, node_name_map);
    }
    let mut dump = Dump { fabric: read_bundle(path)?.fabric, notes: Vec::new(), timeouts: Vec::new() };
    node_name_map
        .map(|map| format::node_name_map::apply(map, &mut dump.fabric, &mut dump.notes))
        .transpose()?;
    Ok(dump)
}
