//! Follows the routes to many endpoints of one switch side by side.
//!
//! Their columns differ, but on a tree each switch is as many hops from all of them. One order
//! of the switches then serves all, and a switch's data is fetched once and not once per column.

use super::Subject;
use super::route_tree::{NO_LINK, RouteTree};
use super::survey::{ADAPTER, Graphs};

pub(super) const LANES: usize = 32;

/// A cell holds the flow that leaves a switch and, from this bit up, the port that it leaves by.
const PORT_SHIFT: u32 = 24;

pub(super) struct Lane<'a> {
    pub column: &'a [u8],
    /// Whether its traffic counts as load.
    pub measured: bool,
}

#[derive(Default)]
pub(super) struct Abreast {
    /// By switch, then lane.
    cells: Vec<[u32; LANES]>,
    by_hops: Vec<Vec<u32>>,
}

impl Abreast {
    /// Adds the load and the turns of up to `LANES` columns, all on VL 0. False, with nothing
    /// added, unless each takes as many hops as `tree` from every switch. `flows` is by switch.
    pub fn push(
        &mut self,
        subject: &Subject,
        tree: &RouteTree,
        lanes: &[Lane],
        flows: &[u32],
        graphs: &Graphs,
        loads: &mut [u32],
    ) -> bool {
        self.cells.resize(flows.len(), [0; LANES]);
        // In tiles, so that the cells being filled stay in the first-level cache.
        for (tile, cells) in self.cells.chunks_mut(64).enumerate() {
            for (index, lane) in lanes.iter().enumerate().take(LANES) {
                let counted = if lane.measured { u32::MAX } else { ADAPTER };
                for ((cell, &port), flow) in
                    cells.iter_mut().zip(&lane.column[tile * 64..]).zip(&flows[tile * 64..])
                {
                    cell[index] = u32::from(port) << PORT_SHIFT | flow & counted;
                }
            }
        }
        if !self.keep_pace(subject, tree, lanes.len()) {
            return false;
        }
        // The tree's own order suits only its own column.
        self.by_hops.iter_mut().for_each(Vec::clear);
        for (&hops, switch) in tree.all_hops().iter().zip(0..) {
            self.by_hops.resize_with(self.by_hops.len().max(hops as usize + 1), Vec::new);
            self.by_hops[hops as usize].push(switch);
        }
        for &switch in self.by_hops[1..].iter().rev().flatten() {
            let (exits, own) = (subject.exits.of(switch), self.cells[switch as usize]);
            for (index, cell) in own.into_iter().enumerate().take(lanes.len()) {
                let (to, link) = exits[(cell >> PORT_SHIFT) as usize];
                let next = &mut self.cells[to as usize][index];
                *next = (*next + cell % ADAPTER) | (cell & ADAPTER);
                loads[link as usize] += cell % ADAPTER;
                graphs.of(cell).add_turn(link, (*next >> PORT_SHIFT) as u8);
            }
        }
        true
    }

    fn keep_pace(&self, subject: &Subject, tree: &RouteTree, lanes: usize) -> bool {
        let hops = tree.all_hops();
        self.cells.iter().zip(hops).zip(0..).filter(|((_, hops), _)| **hops > 0).all(
            |((cells, &own), switch)| {
                let exits = subject.exits.of(switch);
                cells[..lanes].iter().fold(true, |all, cell| {
                    let (to, link) = exits[((cell >> PORT_SHIFT) as usize).min(exits.len() - 1)];
                    all & (link != NO_LINK) & (hops[to as usize] + 1 == own)
                })
            },
        )
    }
}
