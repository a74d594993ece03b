//! From a dump, and perhaps an earlier folder, to a plan that knows what its folder will hold.

use std::path::Path;

use super::{Options, Output, Plan, reroute, route};
use crate::engine::Preset;
use crate::error::Result;
use crate::fabric::Fabric;
use crate::ops::input;
use crate::progress::{Notes, Progress};
use crate::routing::RoutedFabric;
use crate::site::folder::{self, Emit};
use crate::site::options::Source;
use crate::topology;

/// What `lanewright route` is asked for.
pub(crate) struct Request<'a> {
    pub dump: &'a Path,
    pub node_name_map: Option<&'a Path>,
    /// The parts to take out of the dumped fabric.
    pub fail: &'a [String],
    pub preset: &'a Preset,
    /// The folder to repair, and its routing.
    pub earlier: Option<(&'a Path, &'a RoutedFabric)>,
    /// The percentage of a repair's entries that may change for balance alone.
    pub rebalance: f64,
    /// The folder that will be replaced.
    pub output: Option<&'a Path>,
    pub emit: Option<&'a Emit>,
    pub opensm_conf: Option<&'a Path>,
}

impl Request<'_> {
    /// The plan may fail verification: ask `Plan::passes`.
    pub fn plan(&self, progress: Progress, notes: Notes) -> Result<Plan> {
        let output = self.folder_content()?;
        let fabric = self.fabric(notes)?;
        let options = Options {
            uses_plugin: output.emit.asks_for_plugin(),
            progress,
            advises: true,
            ..Options::new(self.preset)
        };
        let plan = match self.earlier {
            Some((_, old)) => reroute(old, fabric, &options, self.rebalance),
            None => route(fabric, &options),
        };
        let mut plan = plan?;
        plan.notes.extend(output.emit.note_on_path_sl(&plan.routed));
        Ok(Plan { output, ..plan })
    }

    /// What is asked for overrides what the earlier folder has. A folder that is routed anew goes on
    /// holding the site's options, since an OpenSM may be reading them from there.
    fn folder_content(&self) -> Result<Output> {
        let mut output = self.earlier.map(|(dir, _)| Output::like(dir)).transpose()?.unwrap_or_default();
        output.emit = self.emit.cloned().unwrap_or(output.emit);
        output.opensm_conf = match (self.opensm_conf, self.output) {
            (Some(file), _) => Source::named(file)?,
            (None, Some(dir)) if output.opensm_conf == Source::Usual => folder::remembered_source(dir)?,
            _ => output.opensm_conf,
        };
        Ok(output)
    }

    /// The dump, with what it lacks for time-outs taken from the earlier routing, and without the failed parts.
    fn fabric(&self, notes: Notes) -> Result<Fabric> {
        let dump = input::read_fabric(self.dump, self.node_name_map)?;
        dump.notes.iter().for_each(|note| notes(note));
        let mut fabric = dump.fabric;
        let replaced = self.output.filter(|_| self.earlier.is_none() && fabric.has_timeouts());
        let replaced = replaced.and_then(|dir| folder::read_bundle(dir).ok());
        if let Some(known) = self.earlier.map(|(_, old)| old).or(replaced.as_ref()) {
            let note;
            (fabric, note) = topology::restore_unanswered(fabric, &known.fabric)?;
            note.iter().for_each(|note| notes(note));
        }
        if self.fail.is_empty() { Ok(fabric) } else { topology::fail(&fabric, self.fail) }
    }
}
