//! `lanewright diff`.

use std::path::PathBuf;

use super::{Answer, Console};
use crate::error::Result;
use crate::ops::diff::{self, Request};

/// Compare two fabrics or two routings; exit 1 if they differ
///
/// An output folder of `route` against the output of `dump_fts` shows whether a deployment took.
#[derive(clap::Args)]
pub(super) struct Args {
    /// A fabric, an output folder of `route`, or forwarding tables in a file or a folder
    old: PathBuf,
    /// Likewise
    new: PathBuf,
    /// The fabric, when both sides are forwarding tables alone
    #[arg(long, value_name = "FABRIC")]
    fabric: Option<PathBuf>,
    /// Name nodes from lines of `0xGUID "name"`
    #[arg(long, value_name = "FILE")]
    node_name_map: Option<PathBuf>,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<Answer> {
        let (fabric, node_name_map) = (self.fabric.as_deref(), self.node_name_map.as_deref());
        let diff = diff::diff(
            &Request { old: &self.old, new: &self.new, fabric, node_name_map },
            &console.progress(),
        )?;
        diff.notes.iter().for_each(|note| console.note(note));
        console.result(&diff, || &diff)?;
        Ok(diff.same.into())
    }
}
