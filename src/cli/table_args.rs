//! The flags of every command that reads tables.

use std::path::{Path, PathBuf};

use super::Console;
use crate::error::Result;
use crate::ops::audit::{Loaded, Request};
use crate::routing::RoutedFabric;

#[derive(clap::Args)]
pub(super) struct TableArgs {
    /// An output folder of `route`, a dump folder, or a fabric
    #[arg(value_name = "DIR|FABRIC")]
    pub input: PathBuf,
    /// Forwarding tables: opensm-lfts.dump, a .fdbs file, or the output of dump_fts or ibroute.
    /// A folder is searched for all kinds of table
    #[arg(long, value_name = "FILE_OR_DIR")]
    lfts: Option<PathBuf>,
    /// SL2VL tables: opensm-sl2vl.dump, a .slvl file, or the output of `smpquery sl2vl`
    #[arg(long, value_name = "FILE")]
    sl2vl: Option<PathBuf>,
    /// Path SLs, as lines of `0xSOURCE DLID SL`
    #[arg(long, value_name = "FILE")]
    path_sl: Option<PathBuf>,
    /// Name nodes from lines of `0xGUID "name"`
    #[arg(long, value_name = "FILE")]
    pub node_name_map: Option<PathBuf>,
}

impl TableArgs {
    pub fn request(&self) -> Request<'_> {
        Request {
            input: &self.input,
            lfts: self.lfts.as_deref(),
            sl2vl: self.sl2vl.as_deref(),
            path_sl: self.path_sl.as_deref(),
            multicast: None,
            adaptive: None,
            node_name_map: self.node_name_map.as_deref(),
        }
    }

    /// The files of tables that are named.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        [&self.lfts, &self.sl2vl, &self.path_sl].into_iter().flatten().map(PathBuf::as_path)
    }

    /// Reads the tables, and prints what there is to say of their files.
    pub fn read(&self, console: &Console) -> Result<RoutedFabric> {
        let Loaded { routed, evidence } =
            self.request().load(&console.progress(), &|note| console.note(note))?;
        evidence.flaws.iter().for_each(|flaw| console.warn(flaw));
        evidence.notes.iter().for_each(|note| console.note(note));
        Ok(routed)
    }
}
