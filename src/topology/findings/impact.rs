//! How many hosts a finding touches, and how much bandwidth they lose or risk.
//!
//! The unit is one host's bandwidth. Each switch spreads what its hosts and those below it send
//! evenly over its cables upwards, or outside a tree over all its cables. A fault at a cable costs
//! that cable's share.

use itertools::Itertools;

use super::collector::Collector;
use super::{Finding, FindingKind};
use crate::fabric::{Link, Peer, Position, SwitchId};

/// A fault that only lengthens some paths, or a cable too many, counts with this share of its cables.
const MINOR: f64 = 0.1;

/// The collector's findings with their figures. Those that have hosts already keep their own.
pub(super) fn rated(mut collector: Collector) -> Vec<Finding> {
    let mut found: Vec<Finding> = std::mem::take(&mut collector.found);
    let shares: Vec<f64> = shares(&collector);
    for finding in found.iter_mut().filter(|finding| finding.hosts == 0) {
        use FindingKind::*;
        let lowest = finding.positions.iter().min_set_by_key(|at| collector.level(at.switch));
        let is_to_host = |at: &&Position| {
            matches!(collector.fabric.cable(**at).map(|cable| cable.peer), Some(Peer::Endpoint(_)))
        };
        let on_hosts: usize = finding.positions.iter().filter(is_to_host).count();
        let (hosts, per_cable): (usize, f64) = match on_hosts {
            0 if finding.kind == HostOff => (1, 1.0),
            0 => (
                hosts_below(&collector, lowest.iter().map(|at| at.switch)),
                lowest.iter().map(|at| shares[at.switch.index()]).fold(0.0, f64::max),
            ),
            count => (count, 1.0),
        };
        let cables: f64 = match finding.kind {
            SlowLink => finding.extent as f64 / 100.0,
            MissingSwitch => (finding.positions.len() as u64 * finding.extent) as f64,
            UnevenUplinks => finding.extent as f64,
            SwappedCables => 2.0,
            DuplicateLid | NoLid | RailMismatch => on_hosts.max(1) as f64,
            MisplacedCable | LinkErrors | UnresponsiveNeighbour | MissingUplink | MissingCable | HostOff => {
                1.0
            }
            _ => MINOR * on_hosts.max(1) as f64,
        };
        let mut lost: f64 = per_cable * cables;
        if matches!(finding.kind, MissingSwitch | UnevenUplinks) && lost > 0.0 {
            // The cables that are left carry more than each would if all were there.
            lost *= hosts as f64 / (hosts as f64 + lost);
        }
        (finding.hosts, finding.impact) = (hosts, (lost * 100.0).round() / 100.0);
    }
    found
}

/// By switch: what each of its cables upwards carries.
fn shares(collector: &Collector) -> Vec<f64> {
    let links = collector.graph.links;
    let mut sent: Vec<f64> = collector.graph.hosts.iter().map(|&hosts| f64::from(hosts)).collect();
    let mut per_cable: Vec<f64> = vec![0.0; sent.len()];
    for switch in links.switches().sorted_by_key(|&switch| collector.level(switch)) {
        let up: Vec<&Link> = links
            .leaving(switch)
            .iter()
            .filter(|link| collector.level(link.to) > collector.level(switch))
            .collect();
        let share: f64 = sent[switch.index()]
            / if up.is_empty() { links.leaving(switch).len().max(1) } else { up.len() } as f64;
        up.iter().for_each(|link| sent[link.to.index()] += share);
        per_cable[switch.index()] = share;
    }
    per_cable
}

fn hosts_below(collector: &Collector, switches: impl Iterator<Item = SwitchId>) -> usize {
    let level = |switch: usize| collector.level(SwitchId::new(switch));
    let (_, below) =
        collector.graph.search(switches.map(SwitchId::index).unique(), |from, to| level(to) < level(from));
    below.into_iter().map(|switch| collector.graph.hosts[switch] as usize).sum()
}
