//! Checks the places that commands are told to write to, before they do their work.

use std::path::Path;

use super::Console;
use crate::error::{Error, Result};
use crate::site::folder;

/// The file to write; `None` for standard output.
pub(super) fn file<'a, 'i>(
    output: Option<&'a Path>,
    inputs: impl IntoIterator<Item = &'i Path>,
    console: &Console,
) -> Result<Option<&'a Path>> {
    let Some(path) = output.filter(|path| *path != Path::new("-")) else { return Ok(None) };
    if path.is_file() && inputs.into_iter().any(|input| is_same(input, path)) {
        return Err(Error::in_file(path, "this is also an input, and would be lost; name another file"));
    }
    let place = path.canonicalize().or_else(|_| std::path::absolute(path)).map_err(Error::io(path))?;
    if folder::owns(&place) {
        return Err(Error::in_file(path, "this belongs to the routing in its folder; name another file"));
    }
    beside_routing(path, console);
    Ok(Some(path))
}

/// Warns of a file or folder that would keep `route` from replacing its own.
pub(super) fn beside_routing(path: &Path, console: &Console) {
    let Ok(place) = std::path::absolute(path) else { return };
    if let Some(routing) = place.ancestors().take(2).find(|&dir| folder::is_output(dir)) {
        console.warn(format_args!(
            "{} holds a routing, and `route` will not replace it while other files are there",
            routing.display()
        ));
    }
}

pub(super) fn is_same(a: &Path, b: &Path) -> bool {
    a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
}
