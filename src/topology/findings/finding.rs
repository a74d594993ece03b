//! A finding: one fault of a fabric, with its kind and severity.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::fabric::{Guid, Port, Position};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Finding {
    /// The kind, then GUIDs and ports: the same in every dump that has the fault.
    pub id: String,
    pub kind: FindingKind,
    pub severity: Severity,
    pub message: String,
    /// What to do about it.
    pub advice: String,
    /// The hosts whose traffic it touches.
    pub hosts: usize,
    /// The bandwidth that they lose or risk, in hosts' worth.
    pub impact: f64,
    /// How large the fault itself is, in a unit of its kind. An accepted finding comes back when this grows.
    pub extent: u64,
    /// `positions`, for readers of JSON.
    pub ports: Vec<NamedPort>,
    /// The switch ports that it is about. Port 0 stands for the switch as a whole.
    #[serde(skip)]
    pub positions: Vec<Position>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct NamedPort {
    pub switch: String,
    pub guid: Guid,
    pub port: Port,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Severity {
    Info,
    Warning,
    Error,
}

/// Findings of the same severity and impact are listed in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum FindingKind {
    Disconnected,
    DuplicateLid,
    PlanMismatch,
    MissingSwitch,
    SwappedCables,
    MisplacedCable,
    LinkErrors,
    UnresponsiveNeighbour,
    LeafToLeaf,
    SpineToSpine,
    ExtraSwitch,
    ExtraCable,
    RailMismatch,
    MissingRail,
    SlowLink,
    MissingUplink,
    MissingCable,
    UnevenUplinks,
    SinglePointOfFailure,
    HostOnSpine,
    MovedHost,
    Loopback,
    NoLid,
    Replaced,
    NewHost,
    HostOff,
    NothingBelow,
    OldErrors,
}

impl FindingKind {
    pub(super) fn severity(self) -> Severity {
        match self {
            _ if self <= FindingKind::LinkErrors => Severity::Error,
            _ if self <= FindingKind::NoLid => Severity::Warning,
            _ => Severity::Info,
        }
    }

    pub(super) fn advice(self) -> &'static str {
        use FindingKind::*;
        match self {
            Disconnected => "check the cables and the power between these switches and the rest",
            DuplicateLid => {
                "make sure that only one subnet manager is master, and restart it with --reassign_lids"
            }
            PlanMismatch => "check that the plan is this fabric's, and that the nodes have its names",
            MissingSwitch => "check its power, and reseat it if it is a card of a chassis",
            SwappedCables => "exchange the two plugs",
            MisplacedCable | MovedHost => "move the plug, or correct the plan",
            LinkErrors => "clean and reseat both plugs, and replace the cable if the errors go on",
            UnresponsiveNeighbour => "take the dump again; if it stays, reset the node behind that port",
            LeafToLeaf | SpineToSpine | ExtraCable | Loopback => "remove the cable, unless it is meant",
            ExtraSwitch | NewHost | Replaced => "if it is meant, add it to the plan",
            RailMismatch => "move each cable to the leaf of its rail",
            MissingRail => {
                "check the adapter and its cable, and keep multi-rail jobs off the server until then"
            }
            SlowLink => "reseat both plugs and reset the port; replace the cable if it stays slow",
            MissingUplink | MissingCable | UnevenUplinks => {
                "look for a dark or unplugged cable at these switches"
            }
            SinglePointOfFailure => "add a cable to another switch, unless the risk is accepted",
            HostOnSpine => "move it to a leaf, unless it is meant",
            NoLid => "check that the subnet manager runs, and see its log for these ports",
            HostOff => "switch it on, or check its cable",
            NothingBelow => "if cables are plugged into it, none has a link; otherwise it is spare",
            OldErrors => "clear the counters with `ibqueryerrors -k`, and read them again after some load",
        }
    }
}

/// Prints and parses an enum by its serde names, so that text and JSON cannot disagree.
macro_rules! named_as_in_json {
    ($($name:ident),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }

        impl FromStr for $name {
            type Err = serde::de::value::Error;

            fn from_str(text: &str) -> Result<$name, Self::Err> {
                $name::deserialize(serde::de::IntoDeserializer::into_deserializer(text))
            }
        }
    )*};
}

named_as_in_json!(FindingKind, Severity);

impl Finding {
    /// Worst first: by severity, and then by the bandwidth and the hosts that are affected.
    pub(super) fn rank(a: &Finding, b: &Finding) -> std::cmp::Ordering {
        (b.severity.cmp(&a.severity).then(b.impact.total_cmp(&a.impact)))
            .then((b.hosts, a.kind, &a.id).cmp(&(a.hosts, b.kind, &b.id)))
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.kind, self.message)
    }
}
