//! `lanewright route`.

use std::path::PathBuf;

use itertools::Itertools;
use serde_json::json;

use super::{Answer, Console, built_in, destination, fabric_args};
use crate::engine::{Engine, Preset, Scheme};
use crate::error::{Error, Result};
use crate::format::opensm_conf::{self, Stated};
use crate::format::{Dump, one_line};
use crate::job::folder::{self, Emit};
use crate::job::route::{self, Options, PRESETS, Plan};
use crate::job::summary::SCHEMA;
use crate::report::route::{PlanView, Written};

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
    /// Keep the settings, the LIDs and every working entry of an earlier output folder
    #[arg(long, value_name = "OLD_DIR")]
    from: Option<PathBuf>,
    /// With --from: also change up to this share of all entries for balance; 100 routes anew
    #[arg(long, value_name = "PERCENT", requires = "from", default_value_t = 0.0, hide_default_value = true)]
    rebalance: f64,
    /// Route as if this had failed: SWITCH, SWITCH:PORT, SWITCH,SWITCH or ADAPTER, by name or GUID
    #[arg(long, value_name = "CABLE_OR_SWITCH")]
    fail: Vec<String>,
    #[arg(long, value_name = "LIST", help = Emit::HELP)]
    emit: Option<Emit>,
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
        let output = self.output.as_deref().filter(|_| !self.dry_run);
        output.into_iter().try_for_each(folder::check)?;
        let old = self.from.as_deref().map(folder::read_bundle).transpose()?;
        let preset = self.preset(old.as_ref().map_or("", |old| &old.routing.preset))?;
        let dump = fabric_args::read(path, self.node_name_map.as_deref(), console)?;
        let Dump { fabric, timeouts, .. } = dump.without(&self.fail)?;
        let progress = console.progress();
        let options = Options { timeouts: &timeouts, progress: &progress, ..Options::new(&preset) };
        let plan = match &old {
            Some(old) => route::reroute(old, fabric, &options, self.rebalance),
            None => route::route(fabric, &options),
        };
        let plan = match plan {
            Err(error @ Error::Disconnected { .. }) => return unreachable(console, &error),
            plan => plan?,
        };
        warn(console, &plan, &preset);
        let emit = self.emit.or_else(|| self.from.as_deref().map(Emit::like)).unwrap_or_default();
        let write = |dir| {
            let is_in_place = self.from.as_deref().is_some_and(|old| destination::is_same(old, dir));
            let former = folder::options(dir);
            plan.write_files(dir, &emit, &progress)?;
            warn_of_lost_options(&former, console);
            Ok(Written {
                dir,
                emit: &emit,
                reloads: is_in_place && plan.keeps_lids() && former == folder::options(dir),
            })
        };
        let written = output.filter(|_| plan.passes()).map(write).transpose()?;
        console.result(&plan, || PlanView { plan: &plan, written })?;
        Ok(plan.passes().into())
    }

    /// Flags override the preset, which is the old routing's unless one is named.
    fn preset(&self, inherited: &str) -> Result<Preset> {
        let mut preset = match self.engine.as_deref().map(|name| (name.parse::<Engine>(), name)) {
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

/// The site's own options go with the file that held them.
fn warn_of_lost_options(former: &Stated, console: &Console) {
    let lost = opensm_conf::foreign(former).map(|line| format!("`{}`", one_line(&line))).join(", ");
    if !lost.is_empty() {
        console.warn(format_args!(
            "the old opensm.conf also said {lost}; the new one does not, so keep options of your own elsewhere"
        ));
    }
}

fn unreachable(console: &Console, error: &Error) -> Result<Answer> {
    let hosts = if let Error::Disconnected { hosts } = error { &hosts[..] } else { &[] };
    console.error(format_args!("{error}; nothing was written"));
    let text = || format!("Unreachable hosts:\n{}", hosts.iter().map(|host| format!("  {host}\n")).join(""));
    console.result(&json!({"schema": SCHEMA, "unreachable_hosts": hosts}), text)?;
    Ok(Answer::No)
}

fn warn(console: &Console, plan: &Plan, preset: &Preset) {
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
    if preset.one_way_sls && plan.routed.routing.path_sl.is_some() {
        console
            .warn("with one-way SLs, the replies of a connection travel in the queue of its opener's path");
    }
    if console.json && plan.needs_plugin {
        console.note("this routing needs the lanewright plugin in OpenSM");
    }
}
