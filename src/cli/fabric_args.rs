//! The flags of every command that reads a fabric.

use std::path::{Path, PathBuf};

use super::Console;
use crate::error::Result;
use crate::format::Dump;
use crate::ops::input;

#[derive(clap::Args)]
pub(super) struct FabricArgs {
    /// The output of ibnetdiscover or iblinkinfo -l, an ibsim net file, or a .lst, .db_csv or .net_dump file; gzip and xz are
    /// unpacked, and - is standard input
    #[arg(value_name = "FABRIC")]
    pub fabric: PathBuf,
    /// Name nodes from lines of `0xGUID "name"`
    #[arg(long, value_name = "FILE")]
    pub node_name_map: Option<PathBuf>,
}

impl FabricArgs {
    pub fn read(&self, console: &Console) -> Result<Dump> {
        read(&self.fabric, self.node_name_map.as_deref(), console)
    }
}

/// Reads a fabric, and prints what there is to note about the file.
pub(super) fn read(path: &Path, node_name_map: Option<&Path>, console: &Console) -> Result<Dump> {
    let dump = input::read_fabric(path, node_name_map)?;
    dump.notes.iter().for_each(|note| console.note(note));
    Ok(dump)
}
