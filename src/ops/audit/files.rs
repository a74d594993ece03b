//! Finds out from their content which files of a folder hold which tables.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use crate::error::{Error, Result};
use crate::format::{Lines, TABLE_LIMIT, far, lfts, mfts, path_sl, sl2vl};
use crate::site::folder::File;

/// A file shows its kind within this many lines, banners included.
const LOOKAHEAD: usize = 200;
/// Twice the switches that a subnet can hold, for one file of each kind per switch.
const MAX_FILES: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Content {
    Lfts,
    Fdbs,
    Sl2Vl,
    PathSl,
    Multicast,
    Adaptive,
}

/// `None` for anything else, binary files included.
pub(crate) fn content(path: &Path) -> Result<Option<Content>> {
    let sniff = || {
        let mut lines = Lines::open(path, TABLE_LIMIT)?;
        for _ in 0..LOOKAHEAD {
            let Some(line) = lines.next()? else { break };
            let signs = [
                (lfts::is_header(&line), Content::Lfts),
                (lfts::is_fdbs_header(&line), Content::Fdbs),
                (sl2vl::is_row(&line), Content::Sl2Vl),
                (path_sl::is_row(&line), Content::PathSl),
                (mfts::is_header(&line), Content::Multicast),
                (far::is_sign(&line), Content::Adaptive),
            ];
            if let Some(&(_, content)) = signs.iter().find(|sign| sign.0) {
                return Ok(Some(content));
            }
        }
        Ok(None)
    };
    sniff().or_else(|error| if matches!(error, Error::Input { .. }) { Ok(None) } else { Err(error) })
}

/// A folder's files that hold tables, in the order of their names.
pub(super) struct Folder(Vec<(PathBuf, Content)>);

impl Folder {
    pub fn scan(dir: &Path) -> Result<Folder> {
        let entries = dir.read_dir().map_err(Error::io(dir))?.take(MAX_FILES + 1);
        let paths: Vec<PathBuf> =
            entries.map_ok(|entry| entry.path()).try_collect().map_err(Error::io(dir))?;
        if paths.len() > MAX_FILES {
            return Err(Error::in_file(dir, format!("it holds more than {MAX_FILES} files, the limit")));
        }
        let has_real_lids = |path: &Path| !path.ends_with(File::LftsByGuid.name());
        let mut files = Vec::new();
        for path in paths.into_iter().sorted().filter(|path| path.is_file() && has_real_lids(path)) {
            // Its name is enough, so that one which is not understood cannot be passed over.
            let is_far: bool = path
                .file_name()
                .is_some_and(|name| name.to_string_lossy().split('.').skip(1).any(|part| part == "far"));
            files.extend(
                if is_far { Some(Content::Adaptive) } else { content(&path)? }.map(|content| (path, content)),
            );
        }
        Ok(Folder(files))
    }

    pub fn all(&self, wanted: Content) -> Vec<PathBuf> {
        self.0.iter().filter(|(_, content)| *content == wanted).map(|(path, _)| path.clone()).collect()
    }

    /// OpenSM dumps its tables in both layouts; the first also says who holds each LID.
    pub fn unicast(&self) -> Vec<PathBuf> {
        Some(self.all(Content::Lfts))
            .filter(|files| !files.is_empty())
            .unwrap_or_else(|| self.all(Content::Fdbs))
    }

    pub fn only(&self, wanted: Content, flag: &str) -> Result<Option<PathBuf>> {
        self.all(wanted).into_iter().at_most_one().map_err(|files| {
            let names = files.take(2).map(|path| path.display().to_string()).join(" and ");
            Error::Refused(format!("{names} hold the same kind of table; name the right file with {flag}"))
        })
    }
}
