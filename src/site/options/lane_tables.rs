//! The SL2VL and VL arbitration tables of OpenSM's options: a routing's own, or the site's with
//! reserved lanes added.

use itertools::{Itertools, iproduct};

use super::Options;
use crate::format::opensm_conf::{NULL, Stated, Weights, read_row, read_weights, write_row, write_weights};
use crate::routing::{Arbitration, ReservedLane, Routing, Sl, Sl2Vl, Vl, VlMap};

/// The data VLs of today's adapters.
pub(super) const ADAPTER_VLS: u8 = 4;
/// The entries of one arbitration table in today's ports. OpenSM drops further ones.
const USUAL_ENTRIES: usize = 8;

/// The prefix of the options for all ports.
pub(super) const ALL_PORTS: &str = "qos";
pub(super) const ADAPTERS: &str = "qos_ca";
pub(super) const SWITCH_PORTS: &str = "qos_swe";
/// Each prefix but the first overrides it on one kind of port.
pub(super) const PORT_KINDS: [&str; 5] = [ALL_PORTS, ADAPTERS, "qos_sw0", SWITCH_PORTS, "qos_rtr"];

/// The four options of each kind of port, with OpenSM's defaults.
const TABLES: [(&str, &str); 4] = [
    ("sl2vl", "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,7"),
    ("high_limit", "0"),
    ("vlarb_high", "0:4,1:0,2:0,3:0,4:0,5:0,6:0,7:0,8:0,9:0,10:0,11:0,12:0,13:0,14:0"),
    ("vlarb_low", "0:0,1:4,2:4,3:4,4:4,5:4,6:4,7:4,8:4,9:4,10:4,11:4,12:4,13:4,14:4"),
];

/// What one kind of port is programmed with.
#[derive(Clone, PartialEq)]
pub(crate) struct LaneTables {
    pub row: VlMap,
    pub arbitration: Arbitration,
}

fn value<'a>(stated: &'a Stated, kind: &str, table: &str) -> Option<&'a str> {
    // A limit of -1 means that none is set.
    stated.get(&format!("{kind}_{table}")).filter(|&value| value != "-1")
}

/// The options by which the site departs from OpenSM's default tables.
pub(super) fn stated_by_site(stated: &Stated) -> Vec<String> {
    let is_own = |kind, (table, default)| value(stated, kind, table).is_some_and(|value| value != default);
    let own = iproduct!(PORT_KINDS, TABLES).filter(|&(kind, table)| is_own(kind, table));
    own.map(|(kind, (table, _))| format!("{kind}_{table}")).collect()
}

impl LaneTables {
    /// With per-port SL2VL the plugin sets the rows, and this one serves the fallback engine.
    pub fn of(routing: &Routing) -> LaneTables {
        let row = match &routing.sl2vl {
            Sl2Vl::Uniform(row) => *row,
            Sl2Vl::PerPort { endpoints, .. } => endpoints.first().copied().unwrap_or_default(),
        };
        LaneTables { row, arbitration: routing.arbitration.clone() }
    }

    /// What OpenSM programs into one kind of port, or the name of an option that cannot be read.
    pub(super) fn in_effect(stated: &Stated, kind: &str) -> Result<LaneTables, String> {
        let [row, limit, high, low] = TABLES.map(|(table, default)| {
            let named = |kind| Some((format!("{kind}_{table}"), value(stated, kind, table)?));
            named(kind).or_else(|| named(ALL_PORTS)).unwrap_or((String::new(), default))
        });
        let arbitration = Arbitration {
            high: read_weights(high.1).ok_or(high.0)?,
            low: read_weights(low.1).ok_or(low.0)?,
            high_limit: limit.1.parse().map_err(|_| limit.0)?,
        };
        Ok(LaneTables { row: read_row(row.1).ok_or(row.0)?, arbitration })
    }

    /// The tables for a link with fewer VLs: VL v shares VL v mod `vls`, and their weights add up.
    /// OpenSM does the same to the switch's end of the link, for which it has no option of its own.
    pub fn folded(&self, vls: u8) -> LaneTables {
        let fold = |table: &Weights| table.iter().map(|&(vl, weight)| (Vl(vl.0 % vls), weight)).collect();
        let Arbitration { high, low, high_limit } = &self.arbitration;
        LaneTables {
            row: VlMap::from_fn(|sl| Vl(self.row.vl(sl).0 % vls)),
            arbitration: Arbitration { high: fold(high), low: fold(low), high_limit: *high_limit },
        }
    }

    pub(super) fn options(&self, kind: &str) -> Options {
        let Arbitration { high, low, high_limit } = &self.arbitration;
        let values = [write_row(self.row), high_limit.to_string(), write_weights(high), write_weights(low)];
        TABLES.iter().zip(values).map(|((table, _), value)| (format!("{kind}_{table}"), value)).collect()
    }

    /// Whether no other SL shares this one's VL, and the arbitration serves that VL.
    pub(super) fn isolates(&self, sl: Sl) -> bool {
        let (vl, Arbitration { high, low, .. }) = (self.row.vl(sl), &self.arbitration);
        Sl::all().filter(|&other| self.row.vl(other) == vl).count() == 1
            && high.iter().chain(low).any(|entry| entry.0 == vl)
    }

    pub(super) fn vls(&self) -> impl Iterator<Item = Vl> + use<> {
        let row = self.row;
        Sl::all().map(move |sl| row.vl(sl)).filter(|&vl| vl != Vl::DROP)
    }

    /// Moves a reserved lane's SL to `vl`, and leaves every other SL as it is. The lane gets the
    /// same share beside the heaviest VL here as it has beside a queue of `routing`. False if the
    /// arbitration table has no entry left for it.
    pub(super) fn add_lane(&mut self, lane: &ReservedLane, vl: Vl, routing: &Routing) -> bool {
        let ours = LaneTables::of(routing);
        let weight_of = |sl: Sl| {
            let entries = ours.arbitration.high.iter().chain(&ours.arbitration.low);
            entries.filter(|entry| entry.0 == ours.row.vl(sl)).map(|entry| u32::from(entry.1)).sum::<u32>()
        };
        let row = self.row;
        self.row = VlMap::from_fn(|sl| if sl == lane.sl { vl } else { row.vl(sl) });
        let used = self.vls().filter(|&other| other != vl).collect_vec();
        let Arbitration { high, low, high_limit } = &mut self.arbitration;
        [&mut *high, &mut *low].into_iter().for_each(|table| table.retain(|entry| used.contains(&entry.0)));
        let heaviest = low.iter().map(|entry| entry.1).max().unwrap_or(Arbitration::PACKET_WEIGHT);
        let weight = u32::from(heaviest) * weight_of(lane.sl) / weight_of(Sl(0)).max(1);
        if lane.priority && high.is_empty() {
            *high_limit = ours.arbitration.high_limit;
        }
        let table = if lane.priority { high } else { low };
        table.push((vl, weight.clamp(1, u8::MAX.into()) as u8));
        table.len() != USUAL_ENTRIES + 1
    }
}

/// Unsets each table that the site gives one kind of port, since it would override the routing's.
pub(super) fn without_overrides(stated: &Stated, ours: &Options) -> Options {
    let set =
        iproduct!(&PORT_KINDS[1..], TABLES).filter(|(kind, (table, _))| value(stated, kind, table).is_some());
    let unset = set.map(|(kind, (table, _))| {
        (format!("{kind}_{table}"), if table == "high_limit" { "-1" } else { NULL }.to_owned())
    });
    unset.filter(|(name, _)| ours.iter().all(|option| option.0 != *name)).collect()
}
