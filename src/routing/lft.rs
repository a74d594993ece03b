//! The linear forwarding tables of all switches.

use std::sync::Arc;

use prefetch_index::prefetch_index;
use rayon::prelude::*;

use crate::error::{Error, Result};
use crate::fabric::{Lid, Links, Port, Position, SwitchId};

/// Five times the tables of the largest three-level fat-tree that fits a subnet.
const MAX_ENTRIES: usize = 1_000_000_000;

/// Destination-major: a LID's column holds every switch's port, and is the unit of parallel work.
#[derive(Clone, PartialEq)]
pub(crate) struct Lft {
    switches: usize,
    /// Copies share them until one changes.
    entries: Arc<Vec<u8>>,
}

impl Lft {
    /// Tables with no route, for LIDs 0 to `top`.
    pub fn new(switches: usize, top: Lid) -> Result<Lft> {
        let size = switches * (top.index() + 1);
        if size > MAX_ENTRIES {
            return Err(Error::Refused(format!(
                "{switches} switches with LIDs up to {top} make {size} table entries; the limit is {MAX_ENTRIES}"
            )));
        }
        // Zeroed pages come untouched, so the page faults are shared among the threads.
        let mut entries = vec![0; size];
        entries.par_chunks_mut(1 << 20).for_each(|chunk| chunk.fill(Port::NO_ROUTE.0));
        Ok(Lft { switches, entries: Arc::new(entries) })
    }

    /// The highest LID that has a column.
    pub fn top(&self) -> Lid {
        Lid((self.entries.len() / self.switches - 1) as u16)
    }

    /// `Port::NO_ROUTE` above `top`.
    #[inline]
    pub fn get(&self, switch: SwitchId, lid: Lid) -> Port {
        let entry = self.entries.get(lid.index() * self.switches + switch.index());
        entry.map_or(Port::NO_ROUTE, |&port| Port(port))
    }

    /// Asks the processor to load an entry that will be needed soon.
    #[inline]
    pub fn prefetch(&self, switch: SwitchId, lid: Lid) {
        prefetch_index(&self.entries[..], lid.index() * self.switches + switch.index());
    }

    #[inline]
    pub fn set(&mut self, switch: SwitchId, lid: Lid, port: Port) {
        self.column_mut(lid)[switch.index()] = port.0;
    }

    /// By switch, the port towards `lid`.
    #[inline]
    pub fn column(&self, lid: Lid) -> &[u8] {
        &self.entries[lid.index() * self.switches..][..self.switches]
    }

    #[inline]
    pub fn column_mut(&mut self, lid: Lid) -> &mut [u8] {
        &mut Arc::make_mut(&mut self.entries)[lid.index() * self.switches..][..self.switches]
    }

    /// All columns, by LID from 0, to be shared out among threads.
    pub fn columns_mut(&mut self) -> Vec<&mut [u8]> {
        Arc::make_mut(&mut self.entries).chunks_exact_mut(self.switches).collect()
    }
}

/// By switch: whether its route in a column arrives at `target`.
pub(crate) fn arrivals(links: &Links, column: &[u8], target: Position) -> Vec<bool> {
    let (mut known, mut trail) = (vec![None; column.len()], Vec::new());
    if column[target.switch.index()] == target.port.0 {
        known[target.switch.index()] = Some(true);
    }
    for start in links.switches() {
        let mut at = Some(start);
        // Marking the trail at once also ends a forwarding loop.
        while let Some(switch) = at.filter(|switch| known[switch.index()].is_none()) {
            known[switch.index()] = Some(false);
            trail.push(switch);
            at = links.at(switch, Port(column[switch.index()])).map(|link| links[link].to);
        }
        let arrives = at.and_then(|switch| known[switch.index()]).or(Some(false));
        trail.drain(..).for_each(|switch| known[switch.index()] = arrives);
    }
    known.into_iter().map(|arrives| arrives == Some(true)).collect()
}

impl std::fmt::Debug for Lft {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Lft({} switches, LIDs to {})", self.switches, self.top())
    }
}
