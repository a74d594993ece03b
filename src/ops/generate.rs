//! Fabric presets: the built-in ones, and the user's own.

use std::path::Path;

use include_dir::include_dir;

use super::preset::{self, BuiltinPresets};
use crate::error::Result;
use crate::format;
use crate::topology::Spec;

pub(crate) static TOPOLOGIES: BuiltinPresets = BuiltinPresets {
    files: include_dir!("$CARGO_MANIFEST_DIR/topologies"),
    folder: "topologies",
    command: "lanewright generate --list",
};

/// Reads the file at `path` or, if there is none, the built-in preset of that name.
pub(crate) fn read_preset(path: &Path) -> Result<Spec> {
    let text = if path == Path::new("-") { format::read_text(path)? } else { TOPOLOGIES.text(path)? };
    preset::parse(path, &text)
}
