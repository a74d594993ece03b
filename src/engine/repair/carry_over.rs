//! Restates an old routing in the ids and LIDs of a new fabric.

use itertools::Itertools;
use rayon::prelude::*;

use super::Lineage;
use crate::engine::route_tree::RouteTree;
use crate::error::Result;
use crate::fabric::{EndpointId, Fabric, Lid, Links, Node, PerSwitch, Port, SwitchId};
use crate::routing::{Lft, PathSl, Provenance, Routing, Sl2Vl, Structure, SwitchSl2Vl};
use crate::topology::Shape;

pub(super) struct CarryOver<'a> {
    /// The fabric that `routing` was made for.
    pub old: &'a Fabric,
    pub routing: &'a Routing,
    pub fabric: &'a Fabric,
    pub lineage: &'a Lineage,
}

impl CarryOver<'_> {
    /// The old node whose routes and SLs a node copies: its predecessor, or else a host on the same switch.
    fn model(&self, node: Node) -> Option<Node> {
        let switch = self.lineage.switch(self.fabric.position(node).switch)?;
        let neighbour = || self.old.hosts_of(switch).next().map_or(Node::Switch(switch), Node::Endpoint);
        Some(self.lineage.node(node).unwrap_or_else(neighbour))
    }

    fn model_lid(&self, node: Node, offset: usize) -> Option<Lid> {
        self.old.lids(self.model(node)?).cycle().nth(offset)
    }

    /// The levels, if the old routes were a tree's. Only a new switch calls for new ones.
    pub fn levels(&self, shape: &Shape) -> Option<PerSwitch<u8>> {
        match shape {
            _ if self.routing.structure.levels.is_empty() => None,
            Shape::FatTree(tree) => {
                self.by_switch(&self.routing.structure.levels).or_else(|| Some(tree.levels.clone().into()))
            }
            _ => self.by_switch(&self.routing.structure.levels),
        }
    }

    /// The old groups, numbered in the same order without gaps. There are none if a switch is new.
    pub fn groups(&self) -> Vec<u32> {
        let groups = self.by_switch(&self.routing.structure.groups).unwrap_or_default();
        let distinct = groups.iter().sorted_unstable().dedup().collect_vec();
        groups.iter().map(|group| distinct.partition_point(|&other| other < group) as u32).collect()
    }

    /// The root of the old up/down order, if it is still there.
    pub fn pivot(&self) -> Option<SwitchId> {
        let rank = |switch| self.routing.structure.ranks.get(self.lineage.switch(switch)?.index());
        self.fabric.switch_ids().find(|&switch| rank(switch) == Some(&0))
    }

    /// Two tables: what the switches hold now, and the old routes that still arrive and obey `ranks`.
    pub fn tables(&self, links: &Links, ranks: Option<&PerSwitch<u32>>) -> Result<(Lft, Lft)> {
        let CarryOver { old, fabric, lineage, .. } = *self;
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
        columns.for_each_with(RouteTree::new(links), |tree, (lid, ((former, working), owner))| {
            let Some(node) = owner else { return };
            // On a tree each host has a way down of its own, so a new one is routed afresh.
            let is_copied = lineage.node(node).is_some() || self.routing.structure.levels.is_empty();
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
                tree.read(links, working, target.switch);
                if let Some(ranks) = ranks {
                    tree.keep_up_down(ranks);
                }
                if !tree.spans_all_switches() {
                    tree.write(links, working);
                }
            }
            working[target.switch.index()] = target.port.0;
        });
        Ok((former, working))
    }

    /// All but the levels, ranks and groups.
    pub fn routing(&self, lft: Lft) -> Routing {
        let old = self.routing;
        Routing {
            sl2vl: self.sl2vl(),
            path_sl: old.path_sl.as_ref().map(|table| self.path_sl(table)),
            arbitration: old.arbitration.clone(),
            lanes: old.lanes.clone(),
            structure: Structure {
                host_order: self.host_order(),
                restriction: old.structure.restriction.clone(),
                ..Structure::default()
            },
            provenance: Provenance { engine: old.provenance.engine.clone(), ..Provenance::default() },
            ..Routing::new(self.fabric, lft)
        }
    }

    /// `None` if a switch is new, since nothing is known of its place in the shape.
    fn by_switch<T: Copy>(&self, values: &[T]) -> Option<PerSwitch<T>> {
        let value = |switch| values.get(self.lineage.switch(switch)?.index()).copied();
        self.fabric.switch_ids().map(value).collect()
    }

    /// New switches and new ports get the row of port 0.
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

    /// The old order, with each new host beside its model.
    fn host_order(&self) -> Vec<EndpointId> {
        let mut place = vec![usize::MAX; self.old.nodes().count()];
        for (number, &host) in self.routing.structure.host_order.iter().enumerate() {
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
