//! `--list [NAME]`, which `generate`, `route` and `simulate` share.

use std::path::Path;

use itertools::Itertools;
use serde_json::json;

use super::{Answer, Console};
use crate::error::Result;
use crate::ops::preset::BuiltinPresets;
use crate::ops::summary::SCHEMA;

/// Prints the file that is named, or else all names with their titles.
pub(super) fn list(built_in: &BuiltinPresets, name: Option<&Path>, console: &Console) -> Result<Answer> {
    if let Some(name) = name {
        let text = built_in.text(name)?;
        console.result(&json!({"schema": SCHEMA, "text": text}), || &text)?;
        return Ok(Answer::Yes);
    }
    let presets =
        built_in.list().map(|(name, text)| json!({"name": name, "title": title(text), "text": text}));
    let lines = || built_in.list().map(|(name, text)| format!("{name:<26}{}\n", title(text))).join("");
    console.result(&json!({"schema": SCHEMA, "presets": presets.collect_vec()}), lines)?;
    Ok(Answer::Yes)
}

/// A file's `description`, or else its first comment.
fn title(text: &str) -> String {
    let table = text.parse::<toml::Table>().unwrap_or_default();
    let comment = || text.lines().next().unwrap_or_default().trim_start_matches(['#', ' ']);
    table.get("description").and_then(toml::Value::as_str).unwrap_or_else(comment).to_owned()
}
