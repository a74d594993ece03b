//! OpenSM's options file: one `name value` to a line.

use std::collections::BTreeMap;
use std::path::Path;

use itertools::Itertools;

use super::ConfLine;
use super::conf_text::c_number;
use crate::routing::{Sl, Vl, VlMap};

/// OpenSM reads this many bytes of a line, and takes the rest for a new line.
pub(crate) const MAX_LINE: usize = 1022;
/// The longest folder that leaves room for an option's name and a file's.
const MAX_PATH: usize = 970;
/// How OpenSM writes an option that has no value.
pub(crate) const NULL: &str = "(null)";

/// One table of VL arbitration: each entry is a VL and its weight.
pub(crate) type Weights = Vec<(Vl, u8)>;

/// The value of each option. It does not implement `Debug`, because some values are secret keys.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Stated(BTreeMap<String, String>);

/// The name and the value on a line, unless it is only a comment.
pub(crate) fn option(line: &ConfLine) -> Option<(String, String)> {
    let code = line.code();
    let (name, value) = code.split_once([' ', '\t']).unwrap_or((&code, ""));
    let value = value.trim();
    let unquoted = ['"', '\''].iter().find_map(|&quote| value.strip_prefix(quote)?.strip_suffix(quote));
    (!name.is_empty()).then(|| (name.to_owned(), unquoted.unwrap_or(value).to_owned()))
}

/// Whether OpenSM would read the path of a file in this folder back as it was written.
pub(crate) fn can_name(folder: &Path) -> bool {
    let is_plain = |path: &str| !path.contains(|c: char| c == '#' || c.is_control());
    folder.to_str().is_some_and(|path| path.len() <= MAX_PATH && is_plain(path))
}

impl Stated {
    /// As in OpenSM, the last line for an option counts.
    pub fn of<'a>(lines: impl IntoIterator<Item = &'a ConfLine>) -> Stated {
        Stated(lines.into_iter().filter_map(option).collect())
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.0.insert(name.to_owned(), value.to_owned());
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| ![NULL, ""].contains(value))
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.get(name) == Some("TRUE")
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        c_number(self.get(name)?)
    }

    pub fn list(&self, name: &str) -> Vec<&str> {
        self.get(name).unwrap_or_default().split([',', ' ', '\t']).filter(|item| !item.is_empty()).collect()
    }

    /// The routing engine that OpenSM tries first.
    pub fn engine(&self) -> &str {
        self.list("routing_engine").first().copied().unwrap_or("minhop")
    }
}

pub(crate) fn write_row(row: VlMap) -> String {
    Sl::all().map(|sl| row.vl(sl).0).join(",")
}

/// The SLs that the list leaves out are on VL 0.
pub(crate) fn read_row(text: &str) -> Option<VlMap> {
    let vls: Vec<u64> = text.split_terminator(',').map(c_number).collect::<Option<_>>()?;
    Some(VlMap::from_fn(|sl| Vl(vls.get(usize::from(sl.0)).map_or(0, |&vl| vl as u8))))
}

pub(crate) fn write_weights(table: &[(Vl, u8)]) -> String {
    match table {
        [] => "0:0".into(),
        _ => table.iter().map(|(vl, weight)| format!("{}:{weight}", vl.0)).join(","),
    }
}

/// Entries without a weight are left out, since they serve nothing.
pub(crate) fn read_weights(text: &str) -> Option<Weights> {
    let entry = |entry: &str| {
        let (vl, weight) = entry.split_once(':')?;
        Some((Vl((c_number(vl)? % 15) as u8), c_number(weight)? as u8))
    };
    text.split_terminator(',').map(entry).filter(|entry| !matches!(entry, Some((_, 0)))).collect()
}
