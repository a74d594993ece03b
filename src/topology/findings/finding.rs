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

/// Within a severity, findings are listed in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum FindingKind {
    Disconnected,
    DuplicateLid,
    PlanMismatch,
    MissingSwitch,
    SwappedCables,
    MisplacedCable,
    UnresponsiveNeighbour,
    LeafToLeaf,
    SpineToSpine,
    ExtraSwitch,
    ExtraCable,
    RailMismatch,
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
}

impl FindingKind {
    pub(super) fn severity(self) -> Severity {
        match self {
            _ if self <= FindingKind::MisplacedCable => Severity::Error,
            _ if self <= FindingKind::NoLid => Severity::Warning,
            _ => Severity::Info,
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

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.kind, self.message)
    }
}
