//! `lanewright generate`.

use std::path::{Path, PathBuf};

use clap::ArgAction;
use serde::Deserialize;
use serde::de::IntoDeserializer;
use serde_json::json;

use super::{Answer, Console, built_in, destination};
use crate::error::{Error, Result};
use crate::fabric::LinkRate;
use crate::format::{self, ibnetdiscover};
use crate::ops::generate::{TOPOLOGIES, read_preset};
use crate::ops::preset::with_suggestion;
use crate::ops::summary::{Counts, SCHEMA};
use crate::topology::spec::{self, Arrangement, Layout};
use crate::topology::{self, Spec};

/// Make a fabric of a known shape, as an ibnetdiscover dump that ibsim loads
#[derive(clap::Args)]
#[command(
    arg_required_else_help = true,
    subcommand_value_name = "KIND",
    subcommand_help_heading = "Kinds",
    after_help = "Examples:\n  lanewright generate fat-tree --radix 36 --levels 2 -o tree.topo\n  \
                  lanewright generate dragonfly-1056 --fail 1 --shuffle | lanewright inspect -"
)]
pub(super) struct Args {
    #[command(subcommand)]
    kind: Option<Kind>,
    /// A preset file, or the name of a built-in one; the options below override it
    #[arg(value_name = "PRESET")]
    preset: Option<PathBuf>,
    /// List the built-in presets, or print the one that is named
    #[arg(long)]
    list: bool,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Options of every kind")]
struct Options {
    /// Write to this file instead of standard output
    #[arg(short, long, global = true, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Remove this share of the cables between switches, keeping the fabric in one piece
    #[arg(long, global = true, value_name = "PERCENT", value_parser = percentage)]
    fail: Option<f64>,
    /// Use random ports, GUIDs and LIDs, and names that give nothing away
    #[arg(long, global = true)]
    shuffle: bool,
    /// For --fail, --shuffle and random graphs [default: 1]
    #[arg(long, global = true, value_name = "N")]
    seed: Option<u64>,
    /// The rate of the cables, such as 4xHDR or NDR [default: 4xEDR]
    #[arg(long, global = true)]
    rate: Option<LinkRate>,
    /// The rate of the hosts' cables, where it differs
    #[arg(long, global = true, value_name = "RATE")]
    host_rate: Option<LinkRate>,
    /// Give each switch a SHARP aggregation node
    #[arg(long, global = true)]
    aggregation_nodes: bool,
}

#[derive(clap::Subcommand)]
enum Kind {
    /// A fat-tree, sized by --radix and --levels, by -k and -n, or by --down and --up
    #[command(alias = "fattree")]
    FatTree(FatTree),
    /// Groups of switches that are all cabled together, with global cables between every two groups
    #[command(disable_help_flag = true)]
    Dragonfly {
        /// Switches per group
        #[arg(short, long)]
        a: u16,
        #[command(flatten)]
        groups: Groups,
    },
    /// A dragonfly whose groups are two-level trees
    #[command(alias = "dragonfly+", disable_help_flag = true)]
    DragonflyPlus {
        /// Leaves per group
        #[arg(long)]
        leaves: u16,
        /// Spines per group
        #[arg(long)]
        spines: u16,
        #[command(flatten)]
        groups: Groups,
    },
    /// A k-ary n-direct s-indirect fabric: a grid of routers, each line joined by a crossbar or a tree
    Kns {
        /// Routers per line
        #[arg(short, long)]
        k: u16,
        /// Dimensions
        #[arg(short, long)]
        n: u16,
        /// Stages of each line's network; 1 is a crossbar
        #[arg(short, long, default_value_t = 1)]
        s: u16,
        /// Hosts per router
        #[arg(short, long, default_value_t = 1)]
        p: u16,
    },
    /// A torus, ring or mesh
    Torus {
        #[command(flatten)]
        grid: Grid,
        /// Leave the rings open
        #[arg(long)]
        mesh: bool,
    },
    /// A grid in which all switches of a line are cabled together
    Hyperx {
        #[command(flatten)]
        grid: Grid,
        /// Cables between two neighbours
        #[arg(long, default_value_t = 1)]
        parallel: u16,
    },
    /// A Slim Fly: 2q² switches, of which any two are at most two hops apart
    SlimFly {
        /// A power of a prime, from 3 on
        #[arg(short)]
        q: u16,
        /// Hosts per switch [default: half the cables to other switches]
        #[arg(short)]
        p: Option<u16>,
    },
    /// A connected random graph in which all switches have equally many neighbours
    Random {
        /// The number of switches
        #[arg(long)]
        switches: u16,
        /// Neighbours per switch
        #[arg(long)]
        degree: u16,
        /// Hosts per switch
        #[arg(short, long, default_value_t = 1)]
        p: u16,
    },
}

#[derive(clap::Args)]
struct FatTree {
    /// Ports per switch, of a tree with full bandwidth
    #[arg(long)]
    radix: Option<u16>,
    /// The arity of a k-ary n-tree
    #[arg(short, long)]
    k: Option<u16>,
    /// Levels of switches
    #[arg(short = 'n', long, alias = "n")]
    levels: Option<u16>,
    /// Hosts per leaf; with --radix, the other ports lead up, so more than half slims the tree
    #[arg(short = 'p', long, value_name = "N")]
    hosts_per_leaf: Option<u16>,
    /// Children of a top switch: pods of a three-level tree, leaves of a two-level one
    #[arg(long, visible_alias = "leaves", value_name = "N")]
    pods: Option<u16>,
    /// Children of a switch, by level from the leaves up; a leaf's are hosts
    #[arg(long, value_delimiter = ',', value_name = "M1,M2,...")]
    down: Vec<u16>,
    /// Parents of a switch, by level below the top
    #[arg(long, value_delimiter = ',', value_name = "W1,...")]
    up: Vec<u16>,
    /// Cables to each parent, by level below the top [default: 1]
    #[arg(long, value_delimiter = ',', value_name = "P1,...")]
    parallel: Vec<u16>,
    /// Adapters per server, each on its own leaf
    #[arg(long, value_name = "N")]
    rails: Option<u16>,
}

#[derive(clap::Args)]
struct Groups {
    /// Hosts per switch (per leaf, in a Dragonfly+)
    #[arg(short, long, default_value_t = 1)]
    p: u16,
    /// Global ports per switch (per spine, in a Dragonfly+)
    #[arg(short, long, visible_short_alias = 'g')]
    h: u16,
    /// Fewer groups than the ports can reach, joined by parallel cables
    #[arg(long, value_name = "N")]
    groups: Option<u16>,
    /// Which group each global port leads to: absolute, relative, palmtree or circulant
    #[arg(long, default_value = "absolute", value_parser = arrangement)]
    arrangement: Arrangement,
    /// Print help
    #[arg(long, action = ArgAction::Help)]
    help: Option<bool>,
}

#[derive(clap::Args)]
struct Grid {
    /// Switches in each dimension
    #[arg(long, required = true, value_delimiter = ',', value_name = "X,Y,...")]
    dims: Vec<u16>,
    /// Hosts per switch
    #[arg(short, long, default_value_t = 1)]
    p: u16,
}

fn percentage(text: &str) -> std::result::Result<f64, std::num::ParseFloatError> {
    text.trim_end_matches('%').parse()
}

fn arrangement(text: &str) -> std::result::Result<Arrangement, String> {
    Arrangement::deserialize(text.into_deserializer())
        .map_err(|error: serde::de::value::Error| with_suggestion(&error.to_string()))
}

impl Args {
    pub fn run(self, console: &Console) -> Result<Answer> {
        let spec = match (self.kind, &self.preset) {
            (None, name) if self.list => return built_in::list(&TOPOLOGIES, name.as_deref(), console),
            (None, Some(path)) => read_preset(path)?,
            (Some(kind), None) if !self.list => kind.layout().into(),
            _ => return Err(Error::Refused("give one kind with its options, or one preset".into())),
        };
        let fabric = topology::generate(&self.options.over(spec)).map_err(|error| match &self.preset {
            Some(path) => Error::in_file(path, error.to_string()),
            None => error,
        })?;
        let counts = Counts::of(&fabric);
        let Counts { switches, hosts, cables, .. } = counts;
        match destination::file(self.options.output.as_deref(), self.preset.as_deref(), console)? {
            Some(path) => {
                format::save(path, |out| ibnetdiscover::write(&fabric, out))?;
                let value = json!({"schema": SCHEMA, "fabric": counts, "file": path.to_string_lossy()});
                console.result(&value, || {
                    format!("{}: {switches} switches, {hosts} hosts, {cables} cables\n", path.display())
                })?;
            }
            None if console.json => {
                let mut dump = Vec::new();
                ibnetdiscover::write(&fabric, &mut dump).map_err(Error::io(Path::new("stdout")))?;
                console.result(
                    &json!({"schema": SCHEMA, "fabric": counts, "dump": String::from_utf8_lossy(&dump)}),
                    || "",
                )?;
            }
            None => console.stream(|out| ibnetdiscover::write(&fabric, out))?,
        }
        Ok(Answer::Yes)
    }
}

impl Options {
    fn over(&self, spec: Spec) -> Spec {
        Spec {
            rate: self.rate.or(spec.rate),
            host_rate: self.host_rate.or(spec.host_rate),
            aggregation_nodes: self.aggregation_nodes || spec.aggregation_nodes,
            fail: self.fail.unwrap_or(spec.fail),
            shuffle: self.shuffle || spec.shuffle,
            seed: self.seed.unwrap_or(spec.seed),
            ..spec
        }
    }
}

impl Kind {
    fn layout(self) -> Layout {
        match self {
            Kind::FatTree(FatTree { radix, k, levels, hosts_per_leaf, pods, down, up, parallel, rails }) => {
                Layout::FatTree(spec::FatTree {
                    radix,
                    k,
                    levels,
                    hosts_per_leaf,
                    pods,
                    down,
                    up,
                    parallel,
                    rails,
                })
            }
            Kind::Dragonfly { a, groups: Groups { p, h, groups, arrangement, .. } } => {
                Layout::Dragonfly(spec::Dragonfly { p, a, h, groups, arrangement })
            }
            Kind::DragonflyPlus { leaves, spines, groups: Groups { p, h, groups, arrangement, .. } } => {
                Layout::DragonflyPlus(spec::DragonflyPlus { p, leaves, spines, h, groups, arrangement })
            }
            Kind::Kns { k, n, s, p } => Layout::Kns(spec::Kns { k, n, s, p }),
            Kind::Torus { grid: Grid { dims, p }, mesh } => Layout::Torus(spec::Torus { dims, p, mesh }),
            Kind::Hyperx { grid: Grid { dims, p }, parallel } => {
                Layout::Hyperx(spec::Hyperx { dims, p, parallel })
            }
            Kind::SlimFly { q, p } => Layout::SlimFly(spec::SlimFly { q, p }),
            Kind::Random { switches, degree, p } => Layout::Random(spec::Random { switches, degree, p }),
        }
    }
}
