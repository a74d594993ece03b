//! Splits a fabric of several planes into them.

use itertools::Itertools;

use super::outage::without;
use crate::error::Result;
use crate::fabric::{Fabric, Links, SwitchId, short_name};

/// A switch is in the plane whose number its adapters' ports have, or else in that of its neighbours.
/// Cables within a chassis join the planes only for management, and do not count.
pub(crate) fn planes(fabric: &Fabric) -> Result<Vec<Fabric>> {
    let links = Links::new(fabric);
    let own = |switch: SwitchId| super::graph::mode(fabric.hosts_of(switch).map(|host| fabric[host].port));
    let mut plane = fabric.switch_ids().map(own).collect_vec();
    let mut reached: Vec<SwitchId> =
        fabric.switch_ids().filter(|switch| plane[switch.index()].is_some()).collect();
    let chassis =
        |switch: SwitchId| fabric[switch].name.starts_with("MF0;").then(|| short_name(&fabric[switch].name));
    let mut next: usize = 0;
    while let Some(&switch) = reached.get(next) {
        next += 1;
        for link in links
            .leaving(switch)
            .iter()
            .filter(|link| chassis(switch).is_none() || chassis(link.to) != chassis(switch))
        {
            if plane[link.to.index()].is_none() {
                plane[link.to.index()] = plane[switch.index()];
                reached.push(link.to);
            }
        }
    }
    let only = |number| {
        let others: Vec<SwitchId> =
            fabric.switch_ids().filter(|switch| plane[switch.index()] != Some(number)).collect();
        without(fabric, &others, &[])
    };
    plane.iter().flatten().copied().sorted().dedup().map(only).collect()
}
