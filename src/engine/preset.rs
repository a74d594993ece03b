//! What an operator can ask of the engines.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};

use super::general::GeneralEngine;
use super::{EngineChoice, Guarantees, Scope};
use crate::routing::{Restriction, Routing, Sl2Vl};
use crate::topology::Hints;

/// The settings of a routing. The default picks the engine from the fabric and tunes nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Preset {
    pub(crate) version: Option<u32>,
    pub(crate) engine: EngineChoice,
    /// The most VLs that the routing may use.
    pub(crate) vls: Option<u8>,
    /// `None` keeps the dump's.
    pub(crate) lmc: Option<u8>,
    pub(crate) ignore_rates: bool,
    pub(crate) queuing: Option<Scheme>,
    pub(crate) queues: Option<u8>,
    /// The scheme as published, in which the two directions of a pair may differ in SL.
    pub(crate) one_way_sls: bool,
    pub(crate) multipath: Restriction,
    pub(crate) lanes: Vec<Lane>,
    pub(crate) roles: Vec<Role>,
    pub(crate) traffic: Vec<Traffic>,
    pub(crate) shape: Hints,
    /// What the deployment can carry. It comes from the site, so no preset file holds it.
    #[serde(skip)]
    pub(crate) ceiling: Option<Ceiling>,
}

/// The limits of a deployment, which no routing or repair exceeds.
///
/// Unlike the VL budget of a preset, a ceiling offers nothing: it never makes an engine use more
/// VLs or path SLs than it would without one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ceiling {
    /// The most data VLs, over all lanes.
    pub vls: u8,
    /// Whether SL2VL may depend on the ports, which only the plugin can program.
    pub per_port: bool,
}

impl Ceiling {
    /// The limits of both.
    pub fn and(self, other: Option<Ceiling>) -> Ceiling {
        let other = other.unwrap_or(self);
        Ceiling { vls: self.vls.min(other.vls), per_port: self.per_port && other.per_port }
    }

    /// Whether the deployment can carry a routing.
    pub fn admits(&self, routing: &Routing) -> bool {
        routing.sl2vl.vls().max(routing.lanes.vls()) <= self.vls
            && (self.per_port || matches!(routing.sl2vl, Sl2Vl::Uniform(_)))
    }
}

impl Preset {
    /// Whether the user has chosen a routing in which traffic of switch LIDs can close a credit
    /// loop. Only the published one-VL routing of a KNS is such a choice.
    pub(crate) fn accepts_switch_lid_loops(&self) -> bool {
        self.guarantees().scope == Scope::Adapters
    }

    /// What the chosen engine promises. `auto` promises what the general engine does, since it may turn to it.
    pub(super) fn guarantees(&self) -> Guarantees {
        self.engine.named().unwrap_or(&GeneralEngine).guarantees(self)
    }

    /// Whether the deployment can load SL2VL tables that depend on the ports.
    pub(super) fn allows_per_port(&self) -> bool {
        self.ceiling.is_none_or(|ceiling| ceiling.per_port)
    }
}

/// A queuing scheme.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Scheme {
    Auto,
    Dbbm,
    Vftree,
    Flow2sl,
    Bbq,
    Iodet,
    Xordet,
}

/// A lane kept for the traffic on one SL.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Lane {
    pub name: String,
    pub sl: u8,
    /// Served before all others.
    #[serde(default)]
    pub priority: bool,
    /// Its share of a busy link, where each queue has 1.
    pub weight: Option<f64>,
}

/// A group of hosts.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Role {
    pub name: String,
    /// Node descriptions, in which `*` and `?` match anything, or GUIDs.
    #[serde(default)]
    pub hosts: Vec<String>,
    /// More GUIDs, one to a line. They are moved into `hosts` when the preset is read.
    pub guid_file: Option<PathBuf>,
}

/// How much each host of one role sends to each of another, where other pairs send 1.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Traffic {
    pub from: String,
    pub to: String,
    pub weight: f64,
}

// The command line and messages use the names that presets do.
impl FromStr for Scheme {
    type Err = serde::de::value::Error;

    fn from_str(text: &str) -> Result<Scheme, Self::Err> {
        Scheme::deserialize(text.into_deserializer())
    }
}

impl fmt::Display for Scheme {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
