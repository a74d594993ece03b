//! Tells from forwarding tables alone which new switch has taken which one's place.

use std::cmp::Reverse;
use std::path::Path;

use itertools::{Itertools, iproduct};

use crate::error::{Error, Result};
use crate::fabric::{Fabric, Guid, Lid, Port, SwitchId};
use crate::format::{GuidIndex, Lines, TABLE_LIMIT, lfts};
use crate::ops::audit;
use crate::routing::RoutedFabric;

/// The table of a switch that the fabric lacks.
struct Stranger {
    guid: Guid,
    port_guid: Guid,
    /// By the fabric's LIDs.
    entries: Vec<(Lid, Port)>,
}

/// The fabric of `ours`, in which each switch without a table has the GUID of the unknown one whose
/// table is most like its own. `None` if there is no such pair.
pub(super) fn fabric(ours: &RoutedFabric, tables: &Path) -> Result<Option<Fabric>> {
    let RoutedFabric { fabric, routing } = ours;
    let (guids, mut has_table) = (GuidIndex::new(fabric), vec![false; fabric.switch_count()]);
    let mut strangers: Vec<Stranger> = Vec::new();
    for path in audit::unicast_files(tables)? {
        lfts::read(&mut Lines::open(&path, TABLE_LIMIT)?, |table, _| match guids.switch(table.switch) {
            Some(switch) => has_table[switch.index()] = true,
            None => strangers.push(Stranger::new(fabric, table)),
        })?;
    }
    let missing = fabric.switch_ids().filter(|switch| !has_table[switch.index()]).collect_vec();
    let agreement = |switch: SwitchId, stranger: &Stranger| {
        stranger.entries.iter().filter(|&&(lid, port)| routing.lft.get(switch, lid) == port).count()
    };
    let pairs = iproduct!(missing, &strangers).map(|(switch, own)| (agreement(switch, own), switch, own));
    let alike =
        pairs.filter(|&(same, _, own)| 2 * same > own.entries.len()).sorted_by_key(|pair| Reverse(pair.0));
    let (mut builder, mut placed) = (fabric.to_builder(), Vec::new());
    for (_, switch, &Stranger { guid, port_guid, .. }) in alike {
        if !has_table[switch.index()] && !placed.contains(&guid) {
            has_table[switch.index()] = true;
            placed.push(guid);
            let old = &mut builder.switches[switch.index()];
            (old.guid, old.port_guid) = (guid, port_guid);
        }
    }
    (!placed.is_empty())
        .then(|| builder.build().map_err(|fault| Error::in_file(tables, fault.to_string())))
        .transpose()
}

impl Stranger {
    fn new(fabric: &Fabric, table: &lfts::Table) -> Stranger {
        let rows = table.rows.iter().zip(0..=u16::MAX).filter_map(|(row, lid)| Some((Lid(lid), (*row)?)));
        let own = rows.clone().find(|(_, row)| row.port == Port::MANAGEMENT).and_then(|(_, row)| row.holder);
        // Of a port's several LIDs the first will do.
        let firsts = rows.dedup_by(|a, b| a.1.holder.is_some() && a.1.holder == b.1.holder);
        let entries = firsts.filter_map(|(lid, row)| {
            Some((
                row.holder.map_or(Some(lid), |guid| Some(fabric.lid(fabric.by_port_guid(guid)?)))?,
                row.port,
            ))
        });
        Stranger { guid: table.switch, port_guid: own.unwrap_or(table.switch), entries: entries.collect() }
    }
}
