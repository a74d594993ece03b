//! What happens to the fabric during a run, and the tables with which the subnet manager answers.

use serde::{Deserialize, Serialize};

use super::Picos;
use crate::fabric::{Gbps, Lid, LinkRate, Port, Position, SwitchId};
use crate::routing::Sl2Vl;

/// An event as a scenario writes it. Parts are named as for `--fail`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct EventSettings {
    pub at: Picos,
    pub fail: Option<String>,
    /// With `rate`.
    pub slow: Option<String>,
    pub rate: Option<LinkRate>,
    pub restore: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ManagerSettings {
    /// From an event to the first new table, and from the end of one stage to the next.
    pub delay: Picos,
    /// From one switch's table to the next one's.
    pub switch_time: Picos,
    /// False loads the repaired tables at once, as a manager does that knows no stages.
    pub staged: bool,
}

impl Default for ManagerSettings {
    fn default() -> ManagerSettings {
        ManagerSettings { delay: Picos::us(100), switch_time: Picos::us(1), staged: true }
    }
}

/// The events of one moment, and the repair for them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Incident {
    pub at: Picos,
    pub what: String,
    /// All cables that are down from then on, and all that are slow, each by a switch port.
    pub down: Vec<Position>,
    pub slow: Vec<(Position, Gbps)>,
    /// The last one ends at the repaired tables.
    pub stages: Vec<Vec<TableChange>>,
    /// If it changes. It is loaded before the last stage.
    pub sl2vl: Option<Sl2Vl>,
    /// Whether the verifier finds that the switches could take the repaired tables in any order.
    pub is_safe_at_once: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct TableChange {
    pub switch: SwitchId,
    pub entries: Vec<(Lid, Port)>,
}
