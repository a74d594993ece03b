//! Tells what a path on the command line holds, and reads the fabric in it.

use std::path::Path;

use super::audit;
use crate::error::Result;
use crate::format::{self, Dump};
use crate::site::folder::{self, File};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Input {
    /// An output folder of `route`, or a bundle.
    Routing,
    /// Any other folder, such as one that OpenSM or ibdiagnet dumped into.
    DumpFolder,
    /// A `.toml` file, or a name that no file has and a built-in preset may.
    Preset,
    /// A file or standard input with a fabric or tables. Only its content says which.
    File,
}

impl Input {
    /// It reads nothing, so a pipe keeps its content.
    pub fn of(path: &Path) -> Input {
        let is_toml = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("toml"));
        match path {
            _ if folder::is_routing(path) => Input::Routing,
            _ if path.is_dir() => Input::DumpFolder,
            _ if is_toml || (!path.exists() && path != Path::new("-")) => Input::Preset,
            _ => Input::File,
        }
    }

    /// Whether the path holds tables from elsewhere. It reads the start of a file.
    pub fn has_foreign_tables(path: &Path) -> Result<bool> {
        Ok(match Input::of(path) {
            Input::Routing => false,
            Input::DumpFolder => true,
            Input::Preset | Input::File => audit::content(path)?.is_some(),
        })
    }
}

/// A fabric from a dump, or from an output folder or a bundle.
pub(crate) fn read_fabric(path: &Path, node_name_map: Option<&Path>) -> Result<Dump> {
    // An output folder without a bundle is better told so than searched for a dump.
    if Input::of(path) != Input::Routing && !path.join(File::Summary.name()).exists() {
        return format::read_fabric(path, node_name_map);
    }
    let mut dump = Dump { fabric: folder::read_bundle(path)?.fabric, notes: Vec::new(), counters: None };
    node_name_map
        .map(|map| format::node_name_map::apply(map, &mut dump.fabric, &mut dump.notes))
        .transpose()?;
    Ok(dump)
}
