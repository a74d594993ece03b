//! The TOML files that users write and keep: presets and scenarios.

use std::path::Path;

use include_dir::Dir;
use itertools::Itertools;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::format;
use crate::spelling::closest;

/// The newest format of presets and scenarios. A file without a `version` key is version 1.
pub(crate) const VERSION: i64 = 1;

/// A folder of the project whose TOML files are built into the program.
pub(crate) struct BuiltinPresets {
    pub files: Dir<'static>,
    pub folder: &'static str,
    /// The command that lists them.
    pub command: &'static str,
}

impl BuiltinPresets {
    /// Each file's name and text.
    pub fn list(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let named = self
            .files
            .files()
            .filter_map(|file| Some((file.path().to_str()?.strip_suffix(".toml")?, file.contents_utf8()?)));
        named.sorted()
    }

    /// A built-in file goes by `NAME`, `NAME.toml` or `FOLDER/NAME.toml`.
    pub fn find(&self, path: &Path) -> Option<&'static str> {
        let asked = path.strip_prefix(self.folder).unwrap_or(path).to_str()?;
        let asked = asked.strip_suffix(".toml").unwrap_or(asked);
        self.list().find(|&(name, _)| name == asked).map(|(_, text)| text)
    }

    /// The file at `path` or, if there is none, the built-in one of that name.
    pub fn text(&self, path: &Path) -> Result<String> {
        if path.exists() && !path.is_dir() {
            return format::read_text(path);
        }
        self.find(path).map(str::to_owned).ok_or_else(|| {
            let hint = closest(&path.to_string_lossy(), self.list().map(|(name, _)| name));
            let hint = hint.map(|name| format!("did you mean `{name}`? ")).unwrap_or_default();
            Error::in_file(
                path,
                format!(
                    "no such file, and none of that name is built in; {hint}`{}` shows those",
                    self.command
                ),
            )
        })
    }
}

/// Parses `text`, which came from `path`. `T` needs a `version` field and `deny_unknown_fields`.
pub(crate) fn parse<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T> {
    let located = |error: toml::de::Error| {
        let line = error.span().map(|span| text.bytes().take(span.start).filter(|&b| b == b'\n').count() + 1);
        Error::Input { path: path.to_owned(), line, message: with_suggestion(error.message()) }
    };
    let table: toml::Table = toml::from_str(text).map_err(located)?;
    match table.get("version").and_then(toml::Value::as_integer) {
        Some(version) if version > VERSION => Err(Error::in_file(
            path,
            format!(
                "this is format version {version}, from a newer lanewright; this one reads up to {VERSION}"
            ),
        )),
        _ => toml::from_str(text).map_err(located),
    }
}

/// Serde lists the known names in backquotes after the unknown one; this picks the closest.
pub(crate) fn with_suggestion(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let unknown = quoted.next().filter(|_| message.starts_with("unknown "));
    match unknown.and_then(|unknown| closest(unknown, quoted)) {
        Some(known) => format!("{}; did you mean `{known}`?", message.trim_end()),
        None => message.trim_end().to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    #[allow(dead_code)]
    struct Sample {
        version: Option<u32>,
        queues: u8,
    }

    fn error(text: &str) -> String {
        parse::<Sample>(Path::new("p.toml"), text).unwrap_err().to_string()
    }

    #[test]
    fn an_unknown_key_gets_its_line_and_a_suggestion() {
        let message = error("version = 1\nqeues = 2\n");
        assert!(message.starts_with("p.toml:2: unknown field `qeues`"), "{message}");
        assert!(message.ends_with("did you mean `queues`?"), "{message}");
    }

    #[test]
    fn a_newer_file_says_so_before_its_keys_are_judged() {
        assert!(error("version = 2\nnovelty = 1\n").contains("from a newer lanewright"));
    }
}
