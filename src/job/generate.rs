//! Fabric presets: the built-in ones, and the user's own.

use std::path::Path;

use include_dir::{Dir, include_dir};
use itertools::Itertools;

use super::preset;
use crate::error::{Error, Result};
use crate::format;
use crate::topology::Spec;

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/topologies");

/// The names and texts of the built-in presets.
pub(crate) fn built_in() -> impl Iterator<Item = (&'static str, &'static str)> {
    let presets = BUILT_IN
        .files()
        .filter_map(|file| Some((file.path().to_str()?.strip_suffix(".toml")?, file.contents_utf8()?)));
    presets.sorted()
}

/// Reads the file at `path` or, if there is none, the built-in preset of that name.
pub(crate) fn read_preset(path: &Path) -> Result<Spec> {
    if path == Path::new("-") || (path.exists() && !path.is_dir()) {
        return preset::parse(path, &format::read_text(path)?);
    }
    match find_built_in(path) {
        Some(text) => preset::parse(path, text),
        None => {
            let asked = path.to_string_lossy();
            let scored = built_in().map(|(name, _)| (strsim::jaro_winkler(&asked, name), name));
            let closest = scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0));
            let hint = closest.map(|(_, name)| format!("did you mean `{name}`? ")).unwrap_or_default();
            let list = "`lanewright generate --list` shows them";
            Err(Error::in_file(path, format!("no such file, and no such built-in preset; {hint}{list}")))
        }
    }
}

/// A built-in preset goes by `NAME`, `NAME.toml` or `topologies/NAME.toml`.
pub(crate) fn find_built_in(path: &Path) -> Option<&'static str> {
    let asked = path.strip_prefix("topologies").unwrap_or(path).to_str()?;
    let asked = asked.strip_suffix(".toml").unwrap_or(asked);
    built_in().find(|&(name, _)| name == asked).map(|(_, text)| text)
}
