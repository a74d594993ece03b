//! `lanewright trace`.

use super::table_args::TableArgs;
use super::{Answer, Console};
use crate::error::Result;
use crate::ops::trace::{Trace, trace};

/// Print the path between two nodes, with its ports, VLs and rates; exit 1 if it does not arrive
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lanewright trace routes node00001 node00042
  lanewright trace fabric.topo --lfts tables.txt 'node00001 HCA-1' 42")]
pub(super) struct Args {
    #[command(flatten)]
    tables: TableArgs,
    /// A host or a switch, by its description, name, GUID or LID
    source: String,
    /// The same
    destination: String,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<Answer> {
        let found: Trace = trace(&self.tables.read(console)?, &self.source, &self.destination)?;
        found.notes.iter().for_each(|note| console.note(note));
        console.result(&found, || &found)?;
        Ok(found.delivered.into())
    }
}
