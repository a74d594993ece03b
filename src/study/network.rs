//! Where a run's fabric and tables come from.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;
use serde::Serialize;
use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::DeValue;

use super::layers::{self, Item, Source, Table};
use crate::engine::Preset;
use crate::error::{Error, Result};
use crate::fabric::{EndpointId, Fabric};
use crate::format;
use crate::ops::input::Input;
use crate::ops::{audit, controller, generate, jobs, route};
use crate::progress::Progress;
use crate::routing::{Job, RoutedFabric, Sl2Vl, Vl, VlMap};
use crate::topology::{self, Spec};
use crate::traffic::{Class, Directory, Hosts, JobPattern, Pattern, Placement, assign_hosts};

#[derive(Debug)]
pub(crate) struct NetworkSpec {
    origin: Origin,
    /// False to keep every packet on the first VL of its lane, which can deadlock.
    vc_shifting: bool,
    /// The training jobs to which the routes are fitted.
    jobs: Vec<(String, Class)>,
}

#[derive(Debug)]
enum Origin {
    Folder(PathBuf),
    Memory(Planned),
    Routed(Cabling, Box<Preset>),
    Tables(Cabling, audit::TableFiles),
}

/// The tables of a `Plan`.
#[derive(Clone)]
pub(super) struct Planned(pub Arc<RoutedFabric>);

// Runs are told apart by this text, and a scenario has only one plan.
impl fmt::Debug for Planned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Planned")
    }
}

#[derive(Debug)]
enum Cabling {
    Generated(Box<Spec>),
    Dump(PathBuf),
}

pub(super) struct Network {
    pub routed: RoutedFabric,
    /// The adapters of each server that has several.
    pub servers: Vec<Vec<EndpointId>>,
    pub warnings: Vec<String>,
    pub consistent: bool,
}

impl NetworkSpec {
    pub(super) fn of_plan(plan: &Planned) -> NetworkSpec {
        NetworkSpec { origin: Origin::Memory(plan.clone()), vc_shifting: true, jobs: Vec::new() }
    }

    pub(super) fn read(
        source: &Source,
        fabric: Option<Item>,
        routing: Option<Item>,
        classes: &[(String, Class)],
    ) -> Result<NetworkSpec> {
        let missing =
            || Error::in_file(&source.path, "it names no `fabric`: a preset, a dump, or a folder of `route`");
        let fabric = fabric.ok_or_else(missing)?;
        let (offset, mut fabric) = (fabric.span().start, layers::named(fabric));
        let mut routing = routing.map(layers::named).unwrap_or_default();
        let vc_shifting = source.take(&mut routing, "vc_shifting")?.unwrap_or(true);
        let fits_jobs: bool = source.take(&mut routing, "fit_jobs")?.unwrap_or(false);
        let jobs: Vec<(String, Class)> = if fits_jobs { training_jobs(classes)? } else { Vec::new() };
        let from = take_path(source, &mut fabric, "from")?;
        let cabling = match from.map(|path| (Input::of(&path), path)) {
            Some((input, path)) if input != Input::Preset && !fabric.is_empty() => {
                return Err(source.error(
                    offset,
                    format!("{} is no preset, so `fabric` takes no other key", path.display()),
                ));
            }
            Some((Input::Routing | Input::DumpFolder, path)) => {
                if !routing.is_empty() {
                    return Err(source.error(
                        offset,
                        format!("{} holds its own tables, so `routing` cannot apply", path.display()),
                    ));
                }
                return Ok(NetworkSpec { origin: Origin::Folder(path), vc_shifting, jobs });
            }
            Some((Input::File, path)) => Cabling::Dump(path),
            from => {
                let base = from.map(|(_, path)| generate::read_preset(&path)).transpose()?;
                Cabling::Generated(amended(source, base, fabric, offset)?)
            }
        };
        Ok(NetworkSpec { origin: Origin::read(source, cabling, routing)?, vc_shifting, jobs })
    }

    pub(super) fn inputs(&self) -> Vec<&Path> {
        let (cabling, tables) = match &self.origin {
            Origin::Folder(path) => return vec![path],
            Origin::Memory(_) => return Vec::new(),
            Origin::Routed(cabling, _) => (cabling, None),
            Origin::Tables(cabling, tables) => (cabling, Some(tables)),
        };
        let dump = if let Cabling::Dump(path) = cabling { Some(path) } else { None };
        let tables = tables.into_iter().flat_map(|t| [Some(&t.lfts), t.sl2vl.as_ref(), t.path_sl.as_ref()]);
        tables.chain([dump]).flatten().map(PathBuf::as_path).collect()
    }

    pub(super) fn build(&self, progress: Progress) -> Result<Network> {
        let mut warnings = Vec::new();
        let audit::Loaded { mut routed, evidence } = match &self.origin {
            Origin::Folder(path) => audit::open(path, progress)?,
            Origin::Memory(plan) => {
                audit::Loaded { routed: (*plan.0).clone(), evidence: audit::Evidence::default() }
            }
            Origin::Tables(cabling, tables) => audit::load(cabling.build(&mut warnings)?, tables, progress)?,
            Origin::Routed(cabling, preset) => {
                let options = route::Options { progress, ..route::Options::new(preset) };
                let plan = route::route(cabling.build(&mut warnings)?, &options)?;
                if !plan.passes() {
                    return Err(Error::Refused(
                        "its routing fails verification; `lanewright route` on this fabric shows why".into(),
                    ));
                }
                let routed = plan.routed;
                audit::Loaded { routed, evidence: audit::Evidence::default() }
            }
        };
        if !self.jobs.is_empty() {
            routed = fitted(&routed, &self.jobs, progress)?;
        }
        if !self.vc_shifting {
            stop_shifting(&mut routed);
        }
        warnings.extend(evidence.flaws.iter().map(ToString::to_string).chain(evidence.notes));
        let servers = topology::server_adapters(&routed.fabric);
        Ok(Network {
            routed,
            servers,
            warnings,
            consistent: !evidence.flaws.iter().any(audit::Flaw::is_fatal),
        })
    }
}

impl Origin {
    fn read(source: &Source, cabling: Cabling, mut routing: Table) -> Result<Origin> {
        let Some(lfts) = take_path(source, &mut routing, "lfts")? else {
            let base = take_path(source, &mut routing, "from")?.map(Preset::read).transpose()?;
            let preset = amended(source, base, routing, usize::MAX)?;
            let preset = preset.with_guid_files(source.path.parent().unwrap_or(Path::new("")))?;
            return Ok(Origin::Routed(cabling, Box::new(preset)));
        };
        let (sl2vl, path_sl) =
            (take_path(source, &mut routing, "sl2vl")?, take_path(source, &mut routing, "path_sl")?);
        match routing.keys().next() {
            Some(key) => Err(source
                .error(key.span().start, format!("`routing.{key}` cannot apply to the tables of `lfts`"))),
            None => Ok(Origin::Tables(
                cabling,
                audit::TableFiles { lfts, sl2vl, path_sl, multicast: None, adaptive: None },
            )),
        }
    }
}

impl Cabling {
    fn build(&self, warnings: &mut Vec<String>) -> Result<Fabric> {
        match self {
            Cabling::Generated(spec) => topology::generate(spec),
            Cabling::Dump(path) => {
                let dump = format::read_fabric(path, None)?;
                warnings.extend(dump.notes.iter().map(ToString::to_string));
                Ok(dump.fabric)
            }
        }
    }
}

fn take_path(source: &Source, table: &mut Table, key: &str) -> Result<Option<PathBuf>> {
    Ok(source
        .take::<Spanned<PathBuf>>(table, key)?
        .map(|path| source.resolve(path.get_ref(), path.span().start)))
}

/// A preset with the scenario's keys laid over it.
fn amended<T: Serialize + DeserializeOwned>(
    source: &Source,
    base: Option<T>,
    keys: Table,
    offset: usize,
) -> Result<Box<T>> {
    let text = base
        .map(|base| toml::to_string(&base))
        .transpose()
        .map_err(|error| Error::Refused(error.to_string()))?;
    let text = source.foreign(&text.unwrap_or_default());
    let mut table = source.parse(&text)?;
    layers::merge(&mut table, keys);
    source.read(Spanned::new(offset..offset, DeValue::Table(table)))
}

/// The training classes, with nothing but their patterns and hosts.
fn training_jobs(classes: &[(String, Class)]) -> Result<Vec<(String, Class)>> {
    let jobs =
        classes.iter().filter(|(_, class)| matches!(class.pattern, Pattern::Training(_))).collect_vec();
    let is_fixed = |class: &Class| {
        matches!(class.sources, Hosts::All | Hosts::Listed(_)) && class.placement == Placement::Ordered
    };
    if jobs.is_empty() || !jobs.iter().all(|(_, class)| is_fixed(class)) {
        return Err(Error::Refused(
            "`routing.fit_jobs` needs training classes whose `sources` are listed, with no `placement`"
                .into(),
        ));
    }
    let essence = |class: &Class| Class {
        pattern: class.pattern.clone(),
        sources: class.sources.clone(),
        ..Class::default()
    };
    Ok(jobs.into_iter().map(|(name, class)| (name.clone(), essence(class))).collect())
}

/// The tables after `job add` for all these jobs at once.
fn fitted(routed: &RoutedFabric, classes: &[(String, Class)], progress: Progress) -> Result<RoutedFabric> {
    let (RoutedFabric { fabric, routing }, mut state) = (routed, routed.state());
    if routing.provenance.preset.is_empty() {
        return Err(Error::Refused("`routing.fit_jobs` needs tables that `route` made".into()));
    }
    let directory = Directory::new(fabric, &routing.structure.host_order);
    for ((name, class), [hosts, _]) in
        classes.iter().zip(assign_hosts(classes, &directory, &mut Pcg64Mcg::seed_from_u64(0))?)
    {
        let Pattern::Training(sizes) = class.pattern else { continue };
        let nodes: String = hosts.iter().map(|&host| fabric[host].port_guid).join(",");
        let traffic = jobs::Traffic::Pattern { nodes, pattern: JobPattern::Parallel(sizes) };
        let mut job: Job = traffic.job(routed.baseline(), name)?;
        // The class runs its ranks as they are listed.
        job.phases.retain(|phase| !phase.follows_host_file);
        jobs::put(&mut state.jobs, vec![job])?;
    }
    let preset = Preset::from_toml(&routing.provenance.preset)?;
    let plan = controller::derive(
        routed.baseline(),
        fabric.clone(),
        state,
        &route::Options { progress, ..route::Options::new(&preset) },
    )?;
    if plan.passes() { Ok(plan.routed) } else { Err(Error::Unverified) }
}

fn stop_shifting(routed: &mut RoutedFabric) {
    let RoutedFabric { fabric, routing } = routed;
    let (row, width) =
        (fabric.hosts().next().map(|host| routing.sl2vl.endpoint_row(host)), routing.lanes.width.max(1));
    let first_of_lane = |vl: Vl| if vl == Vl::DROP { vl } else { Vl(vl.0 / width * width) };
    routing.sl2vl = Sl2Vl::uniform(VlMap::from_fn(|sl| first_of_lane(row.unwrap_or(VlMap::ZERO).vl(sl))));
}
