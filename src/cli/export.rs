//! `lanewright export`.

use std::io::{self, Write};
use std::path::PathBuf;

use itertools::Itertools;
use serde_json::json;

use super::fabric_args::{self, FabricArgs};
use super::{Answer, Console, destination};
use crate::error::{Error, Result};
use crate::format;
use crate::ops::export;
use crate::ops::summary::SCHEMA;

/// Write a fabric for Slurm, Graphviz, a spreadsheet or a script
#[derive(clap::Args)]
pub(super) struct Args {
    format: Format,
    #[command(flatten)]
    fabric: FabricArgs,
    /// For slurm: further fabrics that serve the same hosts, which are matched by name
    #[arg(value_name = "PLANE")]
    planes: Vec<PathBuf>,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
enum Format {
    /// topology.conf for Slurm's tree plugin
    Slurm,
    /// A graph for Graphviz
    Dot,
    /// Switches, endpoints and cables
    Json,
    /// One row for each cable
    Csv,
}

impl Args {
    pub fn run(mut self, console: &Console) -> Result<Answer> {
        if self.format != Format::Slurm && !self.planes.is_empty() {
            return Err(Error::Refused("only `export slurm` takes more than one fabric".into()));
        }
        let inputs = self.planes.iter().chain([&self.fabric.fabric]).chain(&self.fabric.node_name_map);
        self.output = destination::file(self.output.as_deref(), inputs.map(PathBuf::as_path), console)?
            .map(PathBuf::from);
        let fabric = self.fabric.read(console)?.fabric;
        match self.format {
            Format::Dot => self.deliver(console, |out| export::dot(&fabric, out)),
            Format::Json => self.deliver(console, |out| export::json(&fabric, out)),
            Format::Csv => self.deliver(console, |out| export::csv(&fabric, out)),
            Format::Slurm => {
                let map = self.fabric.node_name_map.as_deref();
                let further =
                    self.planes.iter().map(|plane| Ok(fabric_args::read(plane, map, console)?.fabric));
                let planes: Vec<_> = [Ok::<_, Error>(fabric)].into_iter().chain(further).try_collect()?;
                let mut notes = Vec::new();
                let write = export::slurm(&planes, &mut notes)?;
                notes.iter().for_each(|note| console.warn(note));
                self.deliver(console, write)
            }
        }?;
        Ok(Answer::Yes)
    }

    fn deliver(&self, console: &Console, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        if let Some(path) = &self.output {
            format::save(path, write)?;
            return console.result(
                &json!({"schema": SCHEMA, "format": self.format, "file": path.to_string_lossy()}),
                || "",
            );
        }
        if !console.json || self.format == Format::Json {
            return console.stream(write);
        }
        let mut text = Vec::new();
        write(&mut text).map_err(Error::io("stdout".as_ref()))?;
        console.result(
            &json!({"schema": SCHEMA, "format": self.format, "text": String::from_utf8_lossy(&text)}),
            || "",
        )
    }
}
