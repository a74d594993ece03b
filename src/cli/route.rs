//! `lanewright route`.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde_json::json;

use super::{Answer, Console, built_in};
use crate::engine::{EngineChoice, Preset, Scheme};
use crate::error::{Error, Result};
use crate::fabric::Fabric;
use crate::format::node_name_map;
use crate::ops::input;
use crate::ops::route::{PRESETS, Plan, Request};
use crate::ops::summary::SCHEMA;
use crate::progress::Progress;
use crate::report::route::PlanView;
use crate::routing::{RoutedFabric, State};
use crate::site::folder::{self, Emit, Written};

/// Route a fabric, verify the tables, and write the files that OpenSM loads
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ibnetdiscover > fabric.topo; lanewright route fabric.topo -o out
  ibnetdiscover > fabric.topo; lanewright route fabric.topo -o out --from out")]
pub(super) struct Args {
    /// The output of ibnetdiscover, plain or compressed; - for standard input
    #[arg(required_unless_present = "list")]
    fabric: Option<PathBuf>,
    /// The folder to write; it is replaced as a whole, and only by tables that pass
    #[arg(short, long, value_name = "DIR", required_unless_present_any = ["list", "dry_run"])]
    output: Option<PathBuf>,
    /// auto, fat-tree, dragonfly, kns, general, or a preset: a TOML file or a built-in name
    #[arg(long, value_name = "ENGINE|PRESET")]
    engine: Option<String>,
    /// The most VLs that the routing may use; above 1 it lets the general engine use path SLs
    #[arg(long, value_name = "N")]
    vls: Option<u8>,
    /// Give each adapter port 2^N LIDs, on paths as disjoint as possible [default: the dump's]
    #[arg(long, value_name = "N")]
    lmc: Option<u8>,
    /// The stages of a tree at which paths may part, leaves being 1 [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    stages: Vec<u8>,
    /// Let each destination use only one in DELTA of a switch's up ports
    #[arg(long)]
    delta: Option<u8>,
    /// Keep flows apart in VLs: auto, dbbm, vftree, flow2sl, bbq, iodet or xordet
    #[arg(long, value_name = "SCHEME")]
    queuing: Option<Scheme>,
    /// The queues of the scheme [default: 4]
    #[arg(long, value_name = "Q")]
    queues: Option<u8>,
    /// Use the scheme as published, although a real connection has one SL for both directions
    #[arg(long)]
    one_way_sls: bool,
    /// Balance as if all links were equally fast
    #[arg(long)]
    ignore_rates: bool,
    /// Derive the tables from the baseline of an earlier output folder, with its settings, LIDs, drains and jobs
    #[arg(long, value_name = "OLD_DIR")]
    from: Option<PathBuf>,
    /// With --from: also change up to this share of all entries for balance; 100 routes anew
    #[arg(long, value_name = "PERCENT", requires = "from", default_value_t = 0.0, hide_default_value = true)]
    rebalance: f64,
    /// Fit the tables to these flows: a CSV of source, destination and bytes, and perhaps job and phase
    #[arg(long, value_name = "FLOWS.csv")]
    flows: Option<PathBuf>,
    /// Route as if this had failed: SWITCH:PORT, SWITCH,SWITCH, or nodes by name, GUID, pattern or host list
    #[arg(long, value_name = "CABLE_OR_SWITCH")]
    fail: Vec<String>,
    /// With --from: drop a missing part from the baseline, named as for --fail, or `all` that are missing
    #[arg(long, value_name = "PART", requires = "from")]
    retire: Vec<String>,
    /// How long a flapping cable must be stable before `deploy` or the plugin use it; it is remembered [default: 600]
    #[arg(long, value_name = "SECONDS")]
    hold_down: Option<u32>,
    #[arg(long, value_name = "LIST", help = Emit::HELP)]
    emit: Option<Emit>,
    /// The site's OpenSM options, which opensm.conf keeps, or none [default: that of --from, or OpenSM's usual file]
    #[arg(long, value_name = "FILE")]
    opensm_conf: Option<PathBuf>,
    /// Route and verify, but write nothing
    #[arg(long)]
    dry_run: bool,
    /// Name nodes from lines of `0xGUID "name"`
    #[arg(long, value_name = "FILE")]
    node_name_map: Option<PathBuf>,
    /// List the built-in presets, or print the one that is named
    #[arg(long)]
    list: bool,
}

impl Args {
    pub fn run(self, console: &Console) -> Result<Answer> {
        let Some(path) = self.fabric.as_deref().filter(|_| !self.list) else {
            return built_in::list(&PRESETS, self.fabric.as_deref(), console);
        };
        let dir = self.output.as_deref().filter(|_| !self.dry_run);
        dir.into_iter().try_for_each(|dir| folder::check(dir, false))?;
        let _lock = dir.and_then(folder::lock);
        let old = self.from.as_deref().map(folder::read_bundle).transpose()?;
        let preset = self.preset(old.as_ref())?;
        let dump = input::read_fabric(path, self.node_name_map.as_deref())?;
        dump.notes.iter().for_each(|note| console.note(note));
        let progress = console.progress();
        let plan = match self
            .request(&preset, old.as_ref())
            .plan(dump.fabric, &progress, &|note| console.note(note))
        {
            Err(ref error @ Error::Disconnected { ref hosts }) => return unreachable(console, error, hosts),
            plan => plan?,
        };
        let written = write(console, &plan, dir, &progress)?;
        console.result(&plan, || PlanView { plan: &plan, written: dir.zip(written.as_ref()) })?;
        Ok(plan.passes().into())
    }

    fn request<'a>(&'a self, preset: &'a Preset, old: Option<&'a RoutedFabric>) -> Request<'a> {
        Request {
            fail: &self.fail,
            retire: &self.retire,
            hold_down: self.hold_down,
            flows: self.flows.as_deref(),
            preset,
            earlier: self.from.as_deref().zip(old),
            rebalance: self.rebalance,
            output: self.output.as_deref(),
            emit: self.emit.as_ref(),
            opensm_conf: self.opensm_conf.as_deref(),
            keeps_names: false,
        }
    }

    /// The options that the timer's settings give `route`.
    pub fn of_timer(words: &str) -> Result<Args> {
        let command = <Args as clap::Args>::augment_args(clap::Command::new("LANEWRIGHT_OPTIONS"));
        let line = ["route", "-", "--dry-run", "--from", "."].into_iter().chain(words.split_whitespace());
        let parsed = command
            .try_get_matches_from(line)
            .and_then(|found| clap::FromArgMatches::from_arg_matches(&found));
        parsed.map_err(|error| {
            let why = error.to_string();
            Error::Refused(format!(
                "LANEWRIGHT_OPTIONS: {}",
                why.lines().next().unwrap_or_default().trim_start_matches("error: ")
            ))
        })
    }

    /// Derives tables for the live fabric from an earlier folder, with these options.
    pub fn follow(
        &self,
        earlier: (&Path, &RoutedFabric),
        mut fabric: Fabric,
        state: State,
        console: &Console,
    ) -> Result<Plan> {
        let (preset, map) = (self.preset(Some(earlier.1))?, self.node_name_map.as_deref());
        map.map(|map| node_name_map::apply(map, &mut fabric, &mut Vec::new())).transpose()?;
        let request =
            Request { earlier: Some(earlier), keeps_names: map.is_none(), ..self.request(&preset, None) };
        request.plan_with(fabric, state, &console.progress(), &|note| console.note(note))
    }

    /// Flags override the preset, which is the old routing's unless one is named.
    fn preset(&self, old: Option<&RoutedFabric>) -> Result<Preset> {
        let inherited = old.map_or("", |old| &old.routing.provenance.preset);
        let mut preset = match self.engine.as_deref().map(|name| (name.parse::<EngineChoice>(), name)) {
            None => Preset::from_toml(inherited)?,
            Some((Ok(engine), _)) => Preset { engine, ..Preset::from_toml(inherited)? },
            Some((Err(_), path)) => Preset::read(path)?,
        };
        preset.vls = self.vls.or(preset.vls);
        preset.lmc = self.lmc.or(preset.lmc);
        preset.queuing = self.queuing.or(preset.queuing);
        preset.queues = self.queues.or(preset.queues);
        preset.one_way_sls |= self.one_way_sls;
        preset.ignore_rates |= self.ignore_rates;
        preset.multipath.delta = self.delta.unwrap_or(preset.multipath.delta);
        if !self.stages.is_empty() {
            preset.multipath.stages.clone_from(&self.stages);
        }
        Ok(preset)
    }
}

/// Writes a plan that passes, if there is a folder to write, and prints what the user should know.
pub(super) fn write(
    console: &Console,
    plan: &Plan,
    dir: Option<&Path>,
    progress: Progress,
) -> Result<Option<Written>> {
    warn(console, plan);
    let written = dir.filter(|_| plan.passes()).map(|dir| plan.write_files(dir, progress)).transpose()?;
    let notes = match &written {
        Some(written) => written.notes.clone(),
        None if plan.passes() => plan.check_site_options()?,
        None => Vec::new(),
    };
    notes.iter().for_each(|note| console.note(note));
    Ok(written)
}

pub(super) fn unreachable(console: &Console, why: impl Display, hosts: &[String]) -> Result<Answer> {
    console.error(format_args!("{why}; nothing was written"));
    let text = || format!("Unreachable hosts:\n{}", hosts.iter().map(|host| format!("  {host}\n")).join(""));
    console.result(&json!({"schema": SCHEMA, "unreachable_hosts": hosts}), text)?;
    Ok(Answer::No)
}

fn warn(console: &Console, plan: &Plan) {
    plan.notes.iter().for_each(|note| console.note(note));
    if !plan.passes() {
        return console.error("the tables failed verification, so nothing was written; try --engine general");
    }
    if plan.needs_path_sls {
        console.warn(
            "these routes are free of deadlock only while every application uses the SL of its path record; \
             MPI, UCX and NCCL often do not. Leave out --vls for routes that are safe on any SL",
        );
    }
    if plan.preset.one_way_sls && plan.routed.routing.path_sl.is_some() {
        console
            .warn("with one-way SLs, the replies of a connection travel in the queue of its opener's path");
    }
    if console.json && plan.needs_plugin {
        console.note("this routing needs the lanewright plugin in OpenSM");
    }
}
