//! `lanewright verify`.

use std::path::{Path, PathBuf};

use super::table_args::TableArgs;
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
    audit: AuditArgs,
}

/// What `verify` and `report` look at.
#[derive(clap::Args)]
pub(super) struct AuditArgs {
    #[command(flatten)]
    pub tables: TableArgs,
    /// Multicast tables: a .mcfdbs file, or the output of `dump_fts -M`
    #[arg(long, value_name = "FILE_OR_DIR", visible_alias = "mfts", alias = "mcfdbs")]
    multicast: Option<PathBuf>,
    /// Adaptive routing tables: ibdiagnet2.far. Every choice must arrive, and none may close a credit loop
    #[arg(long, value_name = "FILE")]
    far: Option<PathBuf>,
    /// Set the figures of `route` beside those of the tables
    #[arg(long)]
    compare: bool,
    /// Also check every path that adaptive routing may choose
    #[arg(long)]
    adaptive: bool,
    /// Give the load between the roles of this preset; --compare routes with it
    #[arg(long, value_name = "PRESET")]
    roles: Option<PathBuf>,
}

impl AuditArgs {
    fn request(&self) -> Request<'_> {
        Request {
            multicast: self.multicast.as_deref(),
            adaptive: self.far.as_deref(),
            ..self.tables.request()
        }
    }

    fn asked_files(&self) -> impl Iterator<Item = &Path> {
        self.tables
            .files()
            .chain([&self.multicast, &self.far, &self.roles].into_iter().flatten().map(PathBuf::as_path))
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.asked_files().chain(self.tables.node_name_map.as_deref()).chain([self.tables.input.as_path()])
    }

    /// Whether the command line names a fabric and asks nothing about tables.
    pub fn is_bare_fabric(&self) -> bool {
        let asks = self.compare || self.adaptive || self.asked_files().next().is_some();
        !asks && matches!(Input::of(&self.tables.input), Input::File | Input::Preset)
    }

    pub fn fabric(&self, console: &Console) -> Result<Dump> {
        fabric_args::read(&self.tables.input, self.tables.node_name_map.as_deref(), console)
    }

    pub fn audit(&self, console: &Console) -> Result<Audit> {
        let progress = &console.progress();
        let preset = self.roles.as_ref().map(Preset::read).transpose()?;
        let loaded = self.request().load(progress, &|note| console.note(note))?;
        let AuditArgs { adaptive, compare, .. } = *self;
        let audit = Audit::new(loaded, &Options { adaptive, compare, preset: preset.as_ref(), progress })?;
        audit.notes.iter().for_each(|note| console.note(note));
        Ok(audit)
    }
}

impl Args {
    pub fn run(self, console: &Console) -> Result<Answer> {
        let audit = self.audit.audit(console)?;
        console.result(&audit, || &audit)?;
        Ok(audit.passes.into())
    }
}
