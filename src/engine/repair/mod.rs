//! Carries a routing over to a fabric that has changed, and changes as little as it can.
//!
//! Routes belong to positions, so a replaced adapter or switch takes over its predecessor's.
//! Entries whose path still arrives are kept, and `detour` fills in the rest.

mod lineage;

use itertools::Itertools;
use rayon::prelude::*;

pub(crate) use lineage::Lineage;

use super::detour::{self, Protect, Rules, Stuck};
use super::forest::Forest;
use super::{Preset, Task, fat_tree, kns};
use crate::error::Result;
use crate::fabric::{EndpointId, Fabric, Lid, Links, Node, Port, SwitchId};
use crate::progress::Progress;
use crate::routing::{Lft, PathSl, Routing, Sl2Vl, SwitchSl2Vl};
use crate::topology::Shape;

pub(crate) struct Repaired {
    /// What the switches hold for each LID in use, under the new fabric's ids.
    pub former: Lft,
    /// Or why the old routes cannot be kept.
    pub routing: std::result::Result<Routing, String>,
    /// The entries that were changed only for balance.
    pub rebalanced: usize,
}

impl Repaired {
    /// By switch: whether its former route to a node's LID still arrives.
    pub fn still_arrives(&self, fabric: &Fabric, links: &Links, node: Node, lid: Lid) -> Vec<bool> {
        let (mut forest, target) = (Forest::default(), fabric.position(node));
        forest.read(links, self.former.column(lid), target.switch);
        let is_delivered = self.former.get(target.switch, lid) == target.port;
        (0..fabric.switch_count()).map(|switch| is_delivered && forest.arrives(switch)).collect()
    }
}

/// Up to `spare` entries that work may be changed for balance.
pub(crate) fn repair(
    (old, routing): (&Fabric, &Routing),
    (fabric, links, shape): (&Fabric, &Links, &Shape),
    lineage: &Lineage,
    preset: &Preset,
    spare: usize,
    progress: Progress,
) -> Result<Repaired> {
    progress("repairing", 0, 0);
    let task = Task::new(fabric, links, preset, progress)?;
    let heir = Heir { old, routing, fabric, lineage };
    let levels = heir.levels(shape);
    let (ranks, groups) = match levels.is_empty() {
        true => (Vec::new(), renumbered(heir.by_switch(&routing.groups))),
        false => fat_tree::ranks_and_groups(&task, &levels, heir.pivot()),
    };
    let (former, working) = heir.tables(links, &ranks)?;
    let mut routing = Routing { levels, ranks: ranks.clone(), groups, ..heir.routing(working) };
    if preset.ceiling.is_some_and(|ceiling| !ceiling.admits(&routing)) {
        let why = "the old routes need more VLs or SL2VL tables than the deployment carries";
        return Ok(Repaired { former, routing: Err(why.into()), rebalanced: 0 });
    }
    let welcome = if let Shape::Kns(shape) = shape { kns::hub_turns(links, shape) } else { Vec::new() };
    // Without an up/down order to hold them to, only a check shows that the old routes have no loop.
    let (protect, check) = (Protect::of(preset), ranks.is_empty());
    let rules = Rules { protect, old: Some(&former), spare: 0, welcome: &welcome, ranks: &ranks, check };
    let mut outcome = detour::complete(&task, &mut routing, rules);
    let mut rebalanced = 0;
    if outcome.is_ok() && spare > 0 {
        let repaired = routing.lft.clone();
        outcome = detour::complete(&task, &mut routing, Rules { old: Some(&repaired), spare, ..rules });
        let differences = |lid: Lid| {
            repaired.column(lid).iter().zip(routing.lft.column(lid)).filter(|(a, b)| a != b).count()
        };
        rebalanced = (0..=repaired.top().0).map(Lid).map(differences).sum();
    }
    let routing = match outcome {
        Ok(()) => Ok(routing),
        Err(Stuck::Cyclic) if routing.path_sl.is_some() && routing.lanes.queues == 1 => {
            Err("the old routes depend on path SLs".into())
        }
        Err(Stuck::Cyclic) => Err("the old routes can close a credit loop".into()),
        Err(stuck) => Err(stuck.explain(fabric)),
    };
    Ok(Repaired { former, routing, rebalanced })
}

struct Heir<'a> {
    old: &'a Fabric,
    routing: &'a Routing,
    fabric: &'a Fabric,
    lineage: &'a Lineage,
}

impl Heir<'_> {
    /// The old node to take after: the predecessor, or else a neighbour on the same switch.
    fn model(&self, node: Node) -> Option<Node> {
        let switch = self.lineage.switch(self.fabric.position(node).switch)?;
        let neighbour = || self.old.hosts_of(switch).next().map_or(Node::Switch(switch), Node::Endpoint);
        Some(self.lineage.node(node).unwrap_or_else(neighbour))
    }

    fn model_lid(&self, node: Node, offset: usize) -> Option<Lid> {
        self.old.lids(self.model(node)?).cycle().nth(offset)
    }

    /// Empty unless the old routes were a tree's. Only a new switch calls for new levels.
    fn levels(&self, shape: &Shape) -> Vec<u8> {
        match (self.by_switch(&self.routing.levels), shape) {
            (kept, Shape::FatTree(tree)) if kept.is_empty() && !self.routing.levels.is_empty() => {
                tree.levels.clone()
            }
            (kept, _) => kept,
        }
    }

    fn pivot(&self) -> Option<SwitchId> {
        let rank = |switch| self.routing.ranks.get(self.lineage.switch(switch)?.index());
        self.fabric.switch_ids().find(|&switch| rank(switch) == Some(&0))
    }

    fn tables(&self, links: &Links, ranks: &[u32]) -> Result<(Lft, Lft)> {
        let Heir { old, fabric, lineage, .. } = *self;
        let blank = || Lft::new(fabric.switch_count(), fabric.top_lid());
        let (mut former, mut working) = (blank()?, blank()?);
        let is_new =
            links.all().iter().filter(|link| !lineage.leads_as_before(old, link.from, link.port, link.to));
        let recabled = is_new.map(|link| link.near()).collect_vec();
        let columns = former
            .columns_mut()
            .into_par_iter()
            .zip(working.columns_mut())
            .zip(fabric.lid_owners())
            .enumerate();
        columns.for_each_init(Forest::default, |forest, (lid, ((former, working), owner))| {
            let Some(node) = owner else { return };
            // On a tree each host has a way down of its own, so a new one is routed afresh.
            let is_copied = lineage.node(node).is_some() || self.routing.levels.is_empty();
            let model = self.model_lid(node, lid - fabric.lid(node).index()).filter(|_| is_copied);
            let target = fabric.position(node);
            let carry_over = |lid: Lid, entries: &mut [u8]| {
                let entry = |switch| {
                    lineage.switch(switch).map_or(Port::NO_ROUTE, |before| self.routing.lft.get(before, lid))
                };
                entries.iter_mut().zip(fabric.switch_ids()).for_each(|(own, switch)| *own = entry(switch).0);
            };
            carry_over(Lid(lid as u16), former);
            if let Some(model) = model {
                carry_over(model, working);
                for at in &recabled {
                    if working[at.switch.index()] == at.port.0 {
                        working[at.switch.index()] = Port::NO_ROUTE.0;
                    }
                }
                forest.read(links, working, target.switch);
                if !ranks.is_empty() {
                    forest.keep_up_down(links, ranks);
                }
                if !forest.is_whole() {
                    forest.write(links, working);
                }
            }
            working[target.switch.index()] = target.port.0;
        });
        Ok((former, working))
    }

    fn routing(&self, lft: Lft) -> Routing {
        let old = self.routing;
        Routing {
            sl2vl: self.sl2vl(),
            path_sl: old.path_sl.as_ref().map(|table| self.path_sl(table)),
            arbitration: old.arbitration.clone(),
            lanes: old.lanes.clone(),
            host_order: self.host_order(),
            restriction: old.restriction.clone(),
            engine: old.engine.clone(),
            ..Routing::new(self.fabric, lft)
        }
    }

    /// Empty if a switch is new, since nothing is known of its place in the shape.
    fn by_switch<T: Copy>(&self, values: &[T]) -> Vec<T> {
        let value = |switch| values.get(self.lineage.switch(switch)?.index()).copied();
        self.fabric.switch_ids().map(value).collect::<Option<_>>().unwrap_or_default()
    }

    fn sl2vl(&self) -> Sl2Vl {
        let Sl2Vl::PerPort { switches, endpoints } = &self.routing.sl2vl else {
            return self.routing.sl2vl.clone();
        };
        let plain = switches[0].row(Port::MANAGEMENT, Port::MANAGEMENT);
        let table = |switch: SwitchId| {
            let before = self.lineage.switch(switch).map(|before| &switches[before.index()]);
            let mut table = before.cloned().unwrap_or_else(|| SwitchSl2Vl::from_fn(0, |_, _| plain));
            for classes in [&mut table.input_class, &mut table.output_class] {
                classes.resize(usize::from(self.fabric[switch].ports) + 1, classes[0]);
            }
            table
        };
        let row = endpoints.first().copied().unwrap_or(plain);
        Sl2Vl::PerPort {
            switches: self.fabric.switch_ids().map(table).collect(),
            endpoints: vec![row; self.fabric.endpoints().len()],
        }
    }

    fn path_sl(&self, table: &PathSl) -> PathSl {
        let source =
            |node| self.model(node).map_or(0, |model| table.source_class[self.old.node_index(model)]);
        let destination = |(lid, owner): (usize, Option<Node>)| {
            let model = owner.and_then(|node| self.model_lid(node, lid - self.fabric.lid(node).index()));
            model.map_or(0, |lid| table.destination_class[lid.index()])
        };
        PathSl {
            source_class: self.fabric.nodes().map(source).collect(),
            destination_class: self.fabric.lid_owners().into_iter().enumerate().map(destination).collect(),
            ..table.clone()
        }
    }

    fn host_order(&self) -> Vec<EndpointId> {
        let mut place = vec![usize::MAX; self.old.nodes().count()];
        for (number, &host) in self.routing.host_order.iter().enumerate() {
            place[self.old.node_index(Node::Endpoint(host))] = number;
        }
        let old_place = |host| {
            self.model(Node::Endpoint(host)).map_or(usize::MAX, |model| place[self.old.node_index(model)])
        };
        self.fabric
            .hosts()
            .sorted_by_cached_key(|&host| (old_place(host), self.fabric[host].position))
            .collect()
    }
}

/// In the same order, from 0 and without gaps.
fn renumbered(values: Vec<u32>) -> Vec<u32> {
    let distinct = values.iter().sorted_unstable().dedup().collect_vec();
    values.iter().map(|value| distinct.partition_point(|&other| other < value) as u32).collect()
}
