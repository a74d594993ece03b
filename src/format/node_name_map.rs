//! The node-name map of infiniband-diags: lines of `0xGUID "name"`.

use std::path::Path;

use itertools::Itertools;
use nom::Parser;
use nom::character::complete::space1;
use rustc_hash::FxHashMap;

use super::guid_index::node_guid;
use super::input::{Lines, MIB};
use super::token::{hex, quoted, words};
use crate::error::Result;
use crate::fabric::{Fabric, Guid};

/// Renames the nodes whose node GUID, or else port GUID, the map lists.
pub(crate) fn apply(path: &Path, fabric: &mut Fabric, notes: &mut Vec<String>) -> Result<()> {
    let names = read(path)?;
    let mut renamed = 0;
    for node in fabric.nodes() {
        let guid = node_guid(fabric, node);
        if let Some(name) = names.get(&guid).or_else(|| names.get(&fabric.port_guid(node))) {
            fabric.rename(node, name.clone());
            renamed += 1;
        }
    }
    notes.extend((renamed == 0).then(|| format!("{} names no node of this fabric", path.display())));
    Ok(())
}

fn read(path: &Path) -> Result<FxHashMap<Guid, String>> {
    let mut names = FxHashMap::default();
    let mut lines = Lines::open(path, 64 * MIB)?;
    while let Some(line) = lines.next()? {
        if line.starts_with("#") {
            continue;
        }
        let entry = (hex, space1).parse(line.text).ok().and_then(|(rest, (guid, _))| match quoted(rest) {
            Ok((_, name)) => Some((guid, name)),
            Err(_) => Some((guid, words(rest).exactly_one().ok().filter(|name| !name.contains(&b'"'))?)),
        });
        let (guid, name) = entry.ok_or_else(|| line.malformed("`0xGUID \"name\"`"))?;
        // Of two entries for one GUID, infiniband-diags keeps the first.
        names.entry(Guid(guid)).or_insert_with(|| String::from_utf8_lossy(name).into_owned());
    }
    Ok(names)
}
