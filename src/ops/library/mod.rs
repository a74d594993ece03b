//! The calls that only users of the library make: the short ways into the other operations.

mod cables;
mod routes;
mod tables;

use std::path::{Path, PathBuf};

pub use cables::{Cable, FabricBuilder};
pub use routes::{Hop, Route, Routes};
pub use tables::{Engine, Tables};

use super::audit::{self, Audit, Loaded, TableFiles};
use super::generate;
use super::route::Plan;
use crate::error::Error;
use crate::fabric::{Fabric, Guid, Lid, Links, Selector};
use crate::progress::SILENT;
use crate::topology;
use crate::verify::{Analysis, Load, Verdict};

/// A switch or an adapter port goes by its port GUID, which for a switch is that of port 0.
impl Fabric {
    /// Builds the fabric of a preset file or, if there is none at `preset`, of the built-in preset
    /// of that name, such as `dragonfly-72`.
    pub fn generate(preset: impl AsRef<Path>) -> Result<Fabric, Error> {
        topology::generate(&generate::read_preset(preset.as_ref())?)
    }

    /// The fabric after a failure. Each part is a `SWITCH`, the cable at `SWITCH:PORT`, the cables
    /// of `SWITCH,SWITCH` or any nodes that [`Fabric::select`] takes.
    pub fn without(&self, parts: &[&str]) -> Result<Fabric, Error> {
        topology::fail(self, &parts.iter().map(|&part| part.to_owned()).collect::<Vec<_>>())
    }

    /// The switches, in ascending order.
    pub fn switch_guids(&self) -> impl Iterator<Item = Guid> {
        self.switches().iter().map(|switch| switch.port_guid)
    }

    /// The cabled adapter ports, aggregation nodes aside, in ascending order.
    pub fn host_guids(&self) -> impl Iterator<Item = Guid> {
        self.hosts().map(|host| self[host].port_guid)
    }

    /// The switch or adapter port with this description, name or GUID. Several are an error.
    pub fn find(&self, description: &str) -> Result<Guid, Error> {
        let node = Selector::of_nodes(self)
            .one(description)
            .map_err(|why| Error::Unmatched { message: why.into() })?;
        Ok(self.port_guid(node))
    }

    /// The switches and adapter ports that a name, a GUID, a pattern with `*` and `?`, or a Slurm host
    /// list selects. A server's name selects all its adapters. A name that matches nothing is an error.
    pub fn select(&self, names: &str) -> Result<Vec<Guid>, Error> {
        let nodes =
            Selector::of_nodes(self).all(names).map_err(|why| Error::Unmatched { message: why.into() })?;
        Ok(nodes.into_iter().map(|node| self.port_guid(node)).collect())
    }

    /// The description of a port's node, as the dump has it. It may hold any characters.
    pub fn description(&self, port: Guid) -> Option<&str> {
        Some(self.name(self.by_port_guid(port)?))
    }

    /// The first of a port's LIDs; `None` if it has none.
    pub fn base_lid(&self, port: Guid) -> Option<Lid> {
        Some(self.lid(self.by_port_guid(port)?)).filter(|lid| lid.is_unicast())
    }
}

impl TableFiles {
    /// The forwarding tables: a dump of OpenSM, ibdiagnet, `dump_fts` or `ibroute`. A folder is
    /// searched for all kinds of table.
    pub fn new(lfts: impl Into<PathBuf>) -> TableFiles {
        TableFiles { lfts: lfts.into(), sl2vl: None, path_sl: None, multicast: None, adaptive: None }
    }

    /// Adds SL2VL tables. Without them, all traffic is on VL 0.
    #[must_use]
    pub fn with_sl2vl(self, file: impl Into<PathBuf>) -> TableFiles {
        TableFiles { sl2vl: Some(file.into()), ..self }
    }

    /// Adds path SLs. Without them, every path is on SL 0.
    #[must_use]
    pub fn with_path_sl(self, file: impl Into<PathBuf>) -> TableFiles {
        TableFiles { path_sl: Some(file.into()), ..self }
    }

    /// Adds multicast tables, in a file or a folder.
    #[must_use]
    pub fn with_multicast(self, path: impl Into<PathBuf>) -> TableFiles {
        TableFiles { multicast: Some(path.into()), ..self }
    }
}

impl Audit {
    /// Verifies tables from anywhere. Tables that fail are no error: ask [`Audit::passes`].
    pub fn of_tables(fabric: Fabric, files: &TableFiles) -> Result<Audit, Error> {
        Audit::of(audit::load(fabric, files, SILENT)?)
    }

    /// Verifies tables that a program has filled in.
    pub fn of_memory(tables: Tables) -> Result<Audit, Error> {
        Audit::of(Loaded { routed: tables.into_routed(), evidence: audit::Evidence::default() })
    }

    /// Verifies a folder that [`Plan::write`](crate::Plan::write) or `lanewright route` wrote.
    pub fn of_folder(folder: impl AsRef<Path>) -> Result<Audit, Error> {
        Audit::of(audit::open(folder.as_ref(), SILENT)?)
    }

    fn of(loaded: Loaded) -> Result<Audit, Error> {
        let options = audit::Options { adaptive: false, compare: false, preset: None, progress: SILENT };
        Audit::new(loaded, &options)
    }

    /// The files are whole, and traffic between adapters is delivered and cannot deadlock. The
    /// verdict alone does not cover the files.
    pub fn passes(&self) -> bool {
        self.passes
    }

    /// What the verifier says of the tables.
    pub fn verdict(&self) -> &Verdict {
        &self.analysis.verdict
    }

    /// How well the tables are balanced.
    pub fn load(&self) -> &Load {
        &self.analysis.load
    }

    /// Each direction of each cable between switches, with the ordered host pairs that cross it.
    pub fn link_loads(&self) -> Vec<(Cable, u64)> {
        link_loads(&self.routed.fabric, &self.analysis)
    }

    /// The tables, for looking up routes.
    pub fn routes(&self) -> Routes<'_> {
        Routes::new(&self.routed)
    }

    /// What was noticed while reading the files, in words for an operator.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }
}

impl Plan {
    /// Each direction of each cable between switches, with the ordered host pairs that cross it.
    pub fn link_loads(&self) -> Vec<(Cable, u64)> {
        link_loads(&self.routed.fabric, &self.analysis)
    }
}

fn link_loads(fabric: &Fabric, analysis: &Analysis) -> Vec<(Cable, u64)> {
    let links = Links::new(fabric);
    let cables = links.all().iter().filter_map(|link| fabric.cable_from(link.near()));
    cables.zip(analysis.link_loads.iter().copied()).collect()
}
