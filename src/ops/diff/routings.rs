//! What has changed in the tables, and in the paths that they make.

use itertools::{Itertools, iproduct};
use rayon::prelude::*;
use rustc_hash::FxHashSet;
use serde::Serialize;

use super::{ChangeKind, Changes};
use crate::fabric::{Lid, Links, Node, Port, Position, SwitchId};
use crate::routing::RoutedFabric;
use crate::routing::{Routing, Sl};
use crate::topology::Matching;

/// A subnet manager sends forwarding tables in blocks of this many LIDs.
const BLOCK: usize = 64;

/// Over the switches and destinations that both sides have.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Counts {
    pub entries: u64,
    pub entries_changed: u64,
    pub blocks_changed: usize,
    pub switches_changed: usize,
    /// From each host to each LID of another.
    pub paths: u64,
    pub paths_changed: u64,
}

pub(super) struct Pair<'a> {
    pub old: &'a RoutedFabric,
    pub new: &'a RoutedFabric,
    pub matching: &'a Matching,
}

/// A destination of the old fabric, with its old LID and its new one.
type Target = (Node, Lid, Lid);

impl Pair<'_> {
    /// `unlisted` are LIDs that the old or the new tables are known to lack.
    pub fn compare_entries(&self, unlisted: [Option<Lid>; 2], changes: &mut Changes) -> Counts {
        let (old, new) = (&self.old.fabric, &self.new.fabric);
        let mut targets = self.targets();
        targets.retain(|&(_, old, new)| unlisted[0] != Some(old) && unlisted[1] != Some(new));
        let switches = old.switch_ids().filter_map(|s| Some((s, self.matching.switch(s)?))).collect_vec();
        let mut senders = vec![0u64; old.switch_count()];
        let stays = |&host: &_| self.matching.node(Node::Endpoint(host)).is_some();
        old.hosts().filter(stays).for_each(|host| senders[old[host].position.switch.index()] += 1);
        let (links, hosts) = (Links::new(old), senders.iter().sum::<u64>());
        let mut counts = Counts { entries: (targets.len() * switches.len()) as u64, ..Counts::default() };
        let mut blocks = FxHashSet::default();
        for batch in targets.chunks(1024) {
            let survey = |&target: &Target| {
                let changed =
                    switches.iter().filter(|&&(s, heir)| self.ports(s, heir, target).is_some()).collect_vec();
                let paths = self.paths_changed(&links, &senders, target, &changed);
                (changed, paths)
            };
            let surveyed: Vec<_> = batch.par_iter().map(survey).collect();
            for (&target, (changed, paths)) in batch.iter().zip(surveyed) {
                counts.paths += paths.map_or(0, |_| hosts - 1);
                counts.paths_changed += paths.unwrap_or(0);
                counts.entries_changed += changed.len() as u64;
                for &(switch, heir) in changed {
                    blocks.insert((heir, target.2.index() / BLOCK));
                    changes.add(ChangeKind::EntryChanged, || self.entry(switch, heir, target));
                }
            }
        }
        if old.lmc() != new.lmc() {
            changes.add(ChangeKind::SettingChanged, || format!("LMC from {} to {}", old.lmc(), new.lmc()));
        }
        Counts {
            blocks_changed: blocks.len(),
            switches_changed: blocks.iter().map(|b| b.0).unique().count(),
            ..counts
        }
    }

    fn targets(&self) -> Vec<Target> {
        let lids = |node| {
            let heirs = self.matching.node(node).into_iter().flat_map(|heir| self.new.fabric.lids(heir));
            self.old.fabric.lids(node).zip(heirs).map(move |(old, new)| (node, old, new))
        };
        self.old.fabric.nodes().flat_map(lids).collect()
    }

    /// The old port and the new one, if they differ.
    #[inline]
    fn ports(&self, switch: SwitchId, heir: SwitchId, (_, old, new): Target) -> Option<[Port; 2]> {
        let ports = [self.old.routing.lft.get(switch, old), self.new.routing.lft.get(heir, new)];
        (ports[0] != ports[1]).then_some(ports)
    }

    fn entry(&self, switch: SwitchId, heir: SwitchId, target: Target) -> String {
        let shown = |port| if port == Port::NO_ROUTE { "no route".into() } else { format!("port {port}") };
        let [old, new] = self.ports(switch, heir, target).unwrap_or_default().map(shown);
        let (switch, owner) = (self.new.fabric.label(Node::Switch(heir)), self.old.fabric.label(target.0));
        format!("{switch}, LID {} ({owner}): from {old} to {new}", target.2)
    }

    /// The hosts whose old path to a host meets a changed entry. `None` for other destinations.
    fn paths_changed(
        &self,
        links: &Links,
        senders: &[u64],
        target: Target,
        changed: &[&(SwitchId, SwitchId)],
    ) -> Option<u64> {
        let fabric = &self.old.fabric;
        let home = match target.0 {
            Node::Endpoint(host) if fabric[host].is_host() => fabric[host].position.switch,
            _ => return None,
        };
        if changed.is_empty() {
            return Some(0);
        }
        let mut affected: Vec<Option<bool>> = vec![None; senders.len()];
        changed.iter().for_each(|(switch, _)| affected[switch.index()] = Some(true));
        let (mut paths, mut trail) = (0, Vec::new());
        for start in senders.iter().positions(|&hosts| hosts > 0).map(SwitchId::new) {
            let mut at = Some(start);
            // Marking the trail at once also ends a forwarding loop.
            while let Some(switch) = at.filter(|switch| affected[switch.index()].is_none()) {
                affected[switch.index()] = Some(false);
                trail.push(switch);
                at = links.at(switch, self.old.routing.lft.get(switch, target.1)).map(|link| links[link].to);
            }
            let meets = at.is_some_and(|switch| affected[switch.index()] == Some(true));
            trail.drain(..).for_each(|switch| affected[switch.index()] = Some(meets));
            paths += if meets { senders[start.index()] - u64::from(start == home) } else { 0 };
        }
        Some(paths)
    }

    /// Between the ports that have cables on both sides.
    pub fn compare_sl2vl(&self, changes: &mut Changes) {
        let (old, new) = (self.old, self.new);
        for (switch, heir) in old.fabric.switch_ids().filter_map(|s| Some((s, self.matching.switch(s)?))) {
            let ports = old.fabric.cables_of(switch).map(|(port, _)| port);
            let ports = ports.filter(|&port| new.fabric.cable(Position { switch: heir, port }).is_some());
            for (input, port) in iproduct!(ports.clone(), ports).filter(|(input, port)| input != port) {
                let rows =
                    [old.routing.sl2vl.row(switch, input, port), new.routing.sl2vl.row(heir, input, port)];
                if rows[0] != rows[1] {
                    changes.add(ChangeKind::Sl2vlChanged, || {
                        let [from, to] =
                            rows.map(|row| Sl::all().map(|sl| format!("{:x}", row.vl(sl).0)).join(""));
                        let output = new.fabric.port_label(Position { switch: heir, port });
                        format!("{output}, for packets from port {input}: VLs by SL from {from} to {to}")
                    });
                }
            }
        }
    }

    /// By pairs of classes, so that the cost does not grow with the pairs of hosts.
    pub fn compare_path_sls(&self, changes: &mut Changes) {
        let (old, new) = (self.old, self.new);
        let is_adapter = |node: &Node| matches!(node, Node::Endpoint(_));
        let source_class = |side: &RoutedFabric, node| {
            side.routing.path_sl.as_ref().map(|table| table.source_class[side.fabric.node_index(node)])
        };
        let class = |side: &Routing, lid: Lid| {
            side.path_sl.as_ref().map(|table| table.destination_class[lid.index()])
        };
        let sources =
            old.fabric.nodes().filter(is_adapter).filter_map(|node| Some((node, self.matching.node(node)?)));
        let sources =
            representatives(sources, |&(node, heir)| (source_class(old, node), source_class(new, heir)));
        let targets = self.targets().into_iter().filter(|target| is_adapter(&target.0));
        let targets =
            representatives(targets, |target| (class(&old.routing, target.1), class(&new.routing, target.2)));
        for (&(senders, (node, heir)), &(lids, (owner, lid, new_lid))) in iproduct!(&sources, &targets) {
            let (from, to) =
                (old.routing.sl(&old.fabric, node, lid), new.routing.sl(&new.fabric, heir, new_lid));
            if from != to {
                changes.add_many(ChangeKind::PathSlChanged, (senders * lids) as u64, || {
                    let (source, target) = (old.fabric.label(node), old.fabric.label(owner));
                    format!("{source} to {target}, and the paths like it: from SL {} to {}", from.0, to.0)
                });
            }
        }
    }

    pub fn compare_settings(&self, changes: &mut Changes) {
        let (old, new) = (&self.old.routing, &self.new.routing);
        let settings = [
            (old.arbitration != new.arbitration, "VL arbitration"),
            (old.lanes != new.lanes, "queues and reserved lanes"),
            (old.structure.restriction != new.structure.restriction, "multipath restrictions"),
        ];
        for (_, name) in settings.into_iter().filter(|setting| setting.0) {
            changes.add(ChangeKind::SettingChanged, || name.into());
        }
    }
}

/// For each key, how many items have it, and the first.
fn representatives<T, K: Ord>(items: impl Iterator<Item = T>, key: impl Fn(&T) -> K) -> Vec<(usize, T)> {
    items.sorted_by_key(&key).dedup_by_with_count(|a, b| key(a) == key(b)).collect()
}
