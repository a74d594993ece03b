//! What is wrong with the files that tables came in.

use std::fmt;

use rustc_hash::FxHashSet;
use serde::Serialize;

use crate::fabric::{Lid, SwitchId};
use crate::routing::AdaptiveTable;

/// What reading the tables showed about the files, as opposed to the routing.
#[derive(Default)]
pub(crate) struct Evidence {
    pub flaws: Vec<Flaw>,
    /// Why a folder's `opensm.conf` would not load these tables. They themselves may be sound.
    pub conf_faults: Vec<String>,
    pub notes: Vec<String>,
    /// By switch, if there are adaptive tables.
    pub adaptive: Option<Vec<Option<AdaptiveTable>>>,
    /// The LID that the dumping tool left out, and the one whose routes it was given.
    pub unlisted: Option<Lid>,
    pub(super) stand_in: Option<Lid>,
    /// The switches whose table is missing or lacks rows.
    pub(super) incomplete: FxHashSet<SwitchId>,
    /// The LIDs that no table has a route to.
    pub(super) unrouted: FxHashSet<Lid>,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Flaw {
    pub kind: FlawKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum FlawKind {
    CutOff,
    Garbled,
    /// A text file of an output folder differs from the bundle.
    Edited,
    /// The tables and the fabric were not taken at the same time.
    Stale,
    /// SL2VL rows or path SLs are left out, which by custom means 0.
    Partial,
    /// Switches route adaptively, and their tables for that are not there.
    Unproved,
}

impl Flaw {
    /// Whether the files prove nothing, whatever the verdict on what they hold.
    pub fn is_fatal(&self) -> bool {
        matches!(self.kind, FlawKind::CutOff | FlawKind::Garbled | FlawKind::Edited | FlawKind::Unproved)
    }
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            FlawKind::CutOff => "cut off",
            FlawKind::Garbled => "garbled",
            FlawKind::Edited => "differs from the bundle",
            FlawKind::Stale => "stale",
            FlawKind::Partial => "incomplete",
            FlawKind::Unproved => "not proved",
        };
        write!(f, "{kind}: {}", self.message)
    }
}
