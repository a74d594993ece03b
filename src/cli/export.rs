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

/// Write a fabric for Slurm, Kubernetes, Graphviz, a spreadsheet or a script
#[derive(clap::Args)]
pub(super) struct Args {
    format: Format,
    #[command(flatten)]
    fabric: FabricArgs,
    /// For schedulers: further fabrics. Those that serve the same servers, by name, are planes of one
    #[arg(value_name = "PLANE")]
    planes: Vec<PathBuf>,
    /// For schedulers: the compute adapters, such as 'mlx5_?' [default: the fastest and most numerous rails]
    #[arg(long, value_name = "PATTERN")]
    adapters: Option<String>,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
enum Format {
    /// topology.conf for Slurm's tree plugin
    Slurm,
    /// topology.yaml for Slurm 25.05 and later, with a tree and with blocks
    SlurmYaml,
    /// kubectl commands that label each node with its leaf, spine and core
    Kubernetes,
    /// A graph for Graphviz
    Dot,
    /// Switches, endpoints and cables
    Json,
    /// One row for each cable
    Csv,
}

impl Args {
    pub fn run(mut self, console: &Console) -> Result<Answer> {
        let is_for_scheduler: bool =
            matches!(self.format, Format::Slurm | Format::SlurmYaml | Format::Kubernetes);
        if !is_for_scheduler && (!self.planes.is_empty() || self.adapters.is_some()) {
            return Err(Error::Refused(
                "only `export slurm`, `slurm-yaml` and `kubernetes` take more than one fabric, or --adapters"
                    .into(),
            ));
        }
        if self.format == Format::Slurm
            && self.output.as_ref().is_some_and(|path| path.extension() == Some("yaml".as_ref()))
        {
            self.format = Format::SlurmYaml;
        }
        let inputs = self.planes.iter().chain([&self.fabric.fabric]).chain(&self.fabric.node_name_map);
        self.output = destination::file(self.output.as_deref(), inputs.map(PathBuf::as_path), console)?
            .map(PathBuf::from);
        let fabric = self.fabric.read(console)?.fabric;
        match self.format {
            Format::Dot => self.deliver(console, |out| export::dot(&fabric, out)),
            Format::Json => self.deliver(console, |out| export::json(&fabric, out)),
            Format::Csv => self.deliver(console, |out| export::csv(&fabric, out)),
            Format::Slurm | Format::SlurmYaml | Format::Kubernetes => {
                let map = self.fabric.node_name_map.as_deref();
                let further =
                    self.planes.iter().map(|plane| Ok(fabric_args::read(plane, map, console)?.fabric));
                let planes: Vec<_> = [Ok::<_, Error>(fabric)].into_iter().chain(further).try_collect()?;
                let mut notes = Vec::new();
                let fabrics = export::hierarchy(&planes, self.adapters.as_deref(), &mut notes)?;
                notes.iter().for_each(|note| console.warn(note));
                self.deliver(console, |out| match self.format {
                    Format::SlurmYaml => format::slurm::write_yaml(&fabrics, out),
                    Format::Kubernetes => format::kubernetes::write(&fabrics, out),
                    _ => format::slurm::write(&fabrics.concat(), out),
                })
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
