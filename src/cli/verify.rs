//! `lanewright verify`.

use std::path::{Path, PathBuf};

use super::{Answer, Console, fabric_args};
use crate::engine::Preset;
use crate::error::Result;
use crate::format::Dump;
use crate::ops::audit::{Audit, Options, Request};
use crate::ops::input::Input;

/// Check that tables deliver every packet and cannot deadlock; exit 1 if not
///
/// It takes an output folder of `route`, the dump folder of OpenSM or ibdiagnet, or a fabric with
/// the tables that it runs today. Nothing is changed.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  lanewright verify routes
  ibnetdiscover > fabric.topo; dump_fts > tables.txt
  lanewright verify fabric.topo --lfts tables.txt --compare
  lanewright verify /var/tmp/ibdiagnet2")]
pub(super) struct Args {
    #[command(flatten)]
    tables: TableArgs,
}

/// What `verify` and `report` look at.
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
    /// Multicast tables: a .mcfdbs file, or the output of `dump_fts -M`
    #[arg(long, value_name = "FILE_OR_DIR", visible_alias = "mfts", alias = "mcfdbs")]
    multicast: Option<PathBuf>,
    /// Set the figures of `route` beside those of the tables
    #[arg(long)]
    compare: bool,
    /// Also check every path that adaptive routing may choose
    #[arg(long)]
    adaptive: bool,
    /// Give the load between the roles of this preset; --compare routes with it
    #[arg(long, value_name = "PRESET")]
    roles: Option<PathBuf>,
    /// Name nodes from lines of `0xGUID "name"`
    #[arg(long, value_name = "FILE")]
    node_name_map: Option<PathBuf>,
}

impl TableArgs {
    pub fn request(&self) -> Request<'_> {
        Request {
            input: &self.input,
            lfts: self.lfts.as_deref(),
            sl2vl: self.sl2vl.as_deref(),
            path_sl: self.path_sl.as_deref(),
            multicast: self.multicast.as_deref(),
            node_name_map: self.node_name_map.as_deref(),
        }
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        let named =
            [&self.lfts, &self.sl2vl, &self.path_sl, &self.multicast, &self.roles, &self.node_name_map];
        named.into_iter().flatten().chain([&self.input]).map(PathBuf::as_path)
    }

    /// Whether the command line names a fabric and asks nothing about tables.
    pub fn is_bare_fabric(&self) -> bool {
        let files = [&self.lfts, &self.sl2vl, &self.path_sl, &self.multicast, &self.roles];
        let asks = self.compare || self.adaptive || files.iter().any(|file| file.is_some());
        !asks && matches!(Input::of(&self.input), Input::File | Input::Preset)
    }

    pub fn fabric(&self, console: &Console) -> Result<Dump> {
        fabric_args::read(&self.input, self.node_name_map.as_deref(), console)
    }

    pub fn audit(&self, console: &Console) -> Result<Audit> {
        let progress = &console.progress();
        let preset = self.roles.as_ref().map(Preset::read).transpose()?;
        let loaded = self.request().load(progress, &|note| console.note(note))?;
        let TableArgs { adaptive, compare, .. } = *self;
        let audit = Audit::new(loaded, &Options { adaptive, compare, preset: preset.as_ref(), progress })?;
        audit.notes.iter().for_each(|note| console.note(note));
        Ok(audit)
    }
}

impl Args {
    pub fn run(self, console: &Console) -> Result<Answer> {
        let audit = self.tables.audit(console)?;
        console.result(&audit, || &audit)?;
        Ok(audit.passes.into())
    }
}
