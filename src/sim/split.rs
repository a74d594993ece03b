//! Divides a large fabric into two partitions, which run side by side.
//!
//! The first has all adapters, and so the workload and all that is kept by flow. It also has as many leaves
//! as even out the work. The second has the other switches. Nothing crosses a cable faster than its delay,
//! so each can run that far ahead without hearing from the other: the lookahead of conservative parallel simulation.

use itertools::Itertools;

use super::Picos;
use super::link::{End, Pace, Place, Wiring};
use super::table::{Id, LinkId, Table};
use crate::fabric::{Fabric, PerSwitch};
use crate::routing::Routing;

/// A smaller fabric has too few events in one lookahead to pay for the exchange.
pub(super) const LEAST_HOSTS: usize = 3_000;
const LEAST_LOOKAHEAD: Picos = Picos::ns(10);
/// What a packet costs at both its adapters, in visits to a switch. It was measured under uniform traffic on trees.
const ADAPTER_COST: f64 = 3.0;

pub(super) struct Split {
    /// By link: whether the second partition has its sending end, and its receiving end.
    pub is_second: Table<LinkId, [bool; 2]>,
    pub lookahead: Picos,
    /// Of the links between the two.
    pub fastest: Pace,
}

impl Split {
    /// Marks the links between the two partitions in `wiring`. `None` if their delay is too short.
    pub fn new(fabric: &Fabric, routing: &Routing, wiring: &mut Wiring) -> Option<Split> {
        let hosts = &routing.structure.host_order;
        let samples = hosts.iter().step_by(hosts.len().div_ceil(256));
        let visits: Vec<usize> = samples
            .map(|&host| wiring.route(&routing.lft, wiring.host_link(0), fabric[host].lid).count() - 1)
            .collect();
        let visits: f64 = visits.iter().sum::<usize>() as f64 / visits.len() as f64;
        // With a share f of the leaves, the first partition does cost + 2f of the work, and the second visits − 2f.
        let share: f64 = ((visits - ADAPTER_COST) / 4.0).clamp(0.0, 0.9);
        let mut is_second: PerSwitch<bool> = PerSwitch::filled(fabric.switch_count(), true);
        for &host in &hosts[..(share * hosts.len() as f64) as usize] {
            is_second[fabric[host].position.switch] = false;
        }
        let ends = |id: LinkId| {
            let link = &wiring.links[id];
            let sender: bool = wiring.position(id).is_some_and(|at| is_second[at.switch]);
            match link.end {
                End::Switch => [sender, is_second[crate::fabric::SwitchId(link.device)]],
                End::Nothing => [sender; 2],
                _ => [sender, false],
            }
        };
        let is_second: Table<LinkId, [bool; 2]> =
            (0..wiring.links.len()).map(LinkId::new).map(ends).collect();
        let border: Vec<LinkId> =
            is_second.iter().filter(|(_, ends)| ends[0] != ends[1]).map(|(id, _)| id).collect_vec();
        let lookahead: Picos =
            border.iter().map(|&id| wiring.links[id].delay()).min().filter(|&own| own >= LEAST_LOOKAHEAD)?;
        let fastest: Pace = border.iter().map(|&id| wiring.links[id].pace).min()?;
        border.iter().for_each(|&id| wiring.links[id].place = Place::Border);
        Some(Split { is_second, lookahead, fastest })
    }
}
