//! Finds the fabric and the tables that `verify` and `report` are pointed at.

use std::path::Path;

use super::{Loaded, TableFiles};
use crate::error::{Error, Result};
use crate::format::node_name_map;
use crate::ops::input::{self, Input};
use crate::progress::{Notes, Progress};

/// An output folder, a dump folder or a fabric, and the table files that are named beside it.
pub(crate) struct Request<'a> {
    pub input: &'a Path,
    pub lfts: Option<&'a Path>,
    pub sl2vl: Option<&'a Path>,
    pub path_sl: Option<&'a Path>,
    pub multicast: Option<&'a Path>,
    pub adaptive: Option<&'a Path>,
    pub node_name_map: Option<&'a Path>,
}

impl Request<'_> {
    /// Where the tables are, unless they are those of an output folder, or there are none.
    pub fn tables(&self) -> Option<TableFiles> {
        let replaces_lanes = self.sl2vl.is_some() || self.path_sl.is_some() || self.adaptive.is_some();
        let is_searched =
            Input::of(self.input) == Input::DumpFolder || (self.input.is_dir() && replaces_lanes);
        let lfts = self.lfts.or(is_searched.then_some(self.input)).or(self.adaptive)?.to_owned();
        let [sl2vl, path_sl, multicast, adaptive] =
            [self.sl2vl, self.path_sl, self.multicast, self.adaptive].map(|path| path.map(Path::to_owned));
        Some(TableFiles { lfts, sl2vl, path_sl, multicast, adaptive })
    }

    pub fn load(&self, progress: Progress, notes: Notes) -> Result<Loaded> {
        let tables = self.tables();
        if tables.is_none() && Input::of(self.input) == Input::Routing {
            let mut loaded = super::open(self.input, progress)?;
            if let Some(map) = self.node_name_map {
                node_name_map::apply(map, &mut loaded.routed.fabric, &mut loaded.evidence.notes)?;
            }
            self.multicast.map(|path| loaded.add_multicast(path)).transpose()?;
            return Ok(loaded);
        }
        let dump = input::read_fabric(self.input, self.node_name_map)?;
        dump.notes.iter().for_each(|note| notes(note));
        let advice = "a fabric alone has no tables; save them with `dump_fts > FILE` and give --lfts FILE";
        super::load(dump.fabric, &tables.ok_or_else(|| Error::in_file(self.input, advice))?, progress)
    }
}
