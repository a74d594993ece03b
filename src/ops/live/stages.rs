//! Leads the switches to new tables, one stage in each sweep.
//!
//! Each sweep starts from the tables that the manager has read from the switches, so a manager that
//! is killed between two stages, or one that takes over, goes on from where they are.

use std::sync::Arc;

use super::Tables;
use crate::error::Result;
use crate::fabric::{Fabric, Guid, Node, Port};
use crate::ops::controller::{Update, lanes_differ};
use crate::routing::{Lft, RoutedFabric, Sl2Vl};

/// For each switch its port GUID, and the forwarding table that it holds, indexed by LID.
pub type Installed<'a> = &'a [(u64, &'a [u8])];

/// A stage that the manager has been given.
pub(super) struct Stage {
    pub lft: Lft,
    /// Counted from 0.
    pub number: usize,
    pub update: Update,
    towards: Arc<Tables>,
    /// What the switches held when it was given.
    start: Lft,
    /// The switches have not changed since the last sweep, so another at once would not help.
    pub is_stuck: bool,
}

/// What to load in this sweep, unless that is `new` itself. `old` are the last sweep's tables.
pub(super) fn next(
    last: Option<Stage>,
    old: Option<&Tables>,
    new: &Arc<Tables>,
    installed: Installed,
) -> Result<Option<Stage>> {
    let start = held(&new.routed().fabric, installed)?;
    let last = last.filter(|last| Arc::ptr_eq(&last.towards, new));
    let (update, number, is_stuck) = match last {
        Some(last) if last.lft == start => (last.update, last.number + 1, false),
        Some(last) if last.start == start => (last.update, last.number, true),
        _ if start == new.routed().routing.lft => return Ok(None),
        _ => {
            let routed = RoutedFabric {
                fabric: new.with_unused_cables().clone(),
                routing: new.routed().routing.clone(),
            };
            let lanes_change = match old {
                Some(old) => lanes_differ(old.routed(), &routed, new.any_sl()),
                None => matches!(routed.routing.sl2vl, Sl2Vl::PerPort { .. }),
            };
            (Update::new(start.clone(), &routed, new.any_sl(), lanes_change), 0, false)
        }
    };
    Ok(update.stage(number).map(|lft| Stage {
        lft,
        number,
        update,
        towards: Arc::clone(new),
        start,
        is_stuck,
    }))
}

/// The entries for the LIDs that are in use.
pub(super) fn held(fabric: &Fabric, installed: Installed) -> Result<Lft> {
    let mut lft = Lft::new(fabric.switch_count(), fabric.top_lid())?;
    let mut tables: Vec<&[u8]> = vec![&[]; fabric.switch_count()];
    for &(guid, table) in installed {
        if let Some(Node::Switch(switch)) = fabric.by_port_guid(Guid(guid)) {
            tables[switch.index()] = table;
        }
    }
    for lid in fabric.nodes().flat_map(|node| fabric.lids(node)) {
        for (port, table) in lft.column_mut(lid).iter_mut().zip(&tables) {
            *port = table.get(lid.index()).copied().unwrap_or(Port::NO_ROUTE.0);
        }
    }
    Ok(lft)
}
