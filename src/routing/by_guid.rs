//! Restates tables for another fabric as OpenSM does: each row goes to the port with its GUID.

use itertools::Itertools;
use rayon::prelude::*;

use super::{Lft, PathSl, Provenance, RoutedFabric, Routing, Sl2Vl, Structure, SwitchSl2Vl, VlMap};
use crate::error::Result;
use crate::fabric::{EndpointId, Fabric, Lid, Node, Port, SwitchId};

impl Fabric {
    /// By LID of `other`: the LID at the same offset of the same port in this fabric.
    pub(crate) fn same_lids(&self, other: &Fabric) -> Vec<Option<Lid>> {
        let mut same = vec![None; other.top_lid().index() + 1];
        for node in other.nodes() {
            let own = self.by_port_guid(other.port_guid(node)).into_iter().flat_map(|own| self.lids(own));
            other.lids(node).zip(own).for_each(|(lid, own)| same[lid.index()] = Some(own));
        }
        same
    }

    fn same_endpoint(&self, other: &Fabric, endpoint: EndpointId) -> Option<EndpointId> {
        match self.by_port_guid(other[endpoint].port_guid)? {
            Node::Endpoint(endpoint) => Some(endpoint),
            Node::Switch(_) => None,
        }
    }
}

impl Lft {
    /// Takes over each entry whose switch and port are both in `own`, the fabric of these tables, and
    /// in `other`, that of `source`.
    pub fn copy_by_guid(&mut self, own: &Fabric, source: &Lft, other: &Fabric) {
        let switches = own.switch_ids().map(|switch| other.same_switch(own, switch)).collect_vec();
        let are_alike = switches.iter().copied().eq(other.switch_ids().map(Some));
        self.columns_mut().into_par_iter().zip(other.same_lids(own)).for_each(|(column, lid)| {
            let Some(theirs) = lid.filter(|&lid| lid <= source.top()).map(|lid| source.column(lid)) else {
                return;
            };
            if are_alike {
                return column.copy_from_slice(theirs);
            }
            for (entry, switch) in column.iter_mut().zip(&switches) {
                *entry = switch.map_or(*entry, |switch| theirs[switch.index()]);
            }
        });
    }
}

impl RoutedFabric {
    /// A switch or port that these tables lack gets no routes.
    pub fn lft_on(&self, fabric: &Fabric) -> Result<Lft> {
        if self.fabric == *fabric && self.routing.lft.top() == fabric.top_lid() {
            return Ok(self.routing.lft.clone());
        }
        let mut lft = Lft::new(fabric.switch_count(), fabric.top_lid())?;
        lft.copy_by_guid(fabric, &self.routing.lft, &self.fabric);
        Ok(lft)
    }

    /// The same for all tables but the multicast ones. The result is not derived from anything.
    pub fn routing_on(&self, fabric: &Fabric) -> Result<Routing> {
        let Routing { arbitration, lanes, provenance, .. } = &self.routing;
        if self.fabric == *fabric {
            let provenance = Provenance { derivation: None, ..provenance.clone() };
            return Ok(Routing {
                lft: self.lft_on(fabric)?,
                multicast: Vec::new(),
                provenance,
                ..self.routing.clone()
            });
        }
        Ok(Routing {
            lft: self.lft_on(fabric)?,
            sl2vl: self.sl2vl_on(fabric),
            path_sl: self.path_sl_on(fabric),
            arbitration: arbitration.clone(),
            lanes: lanes.clone(),
            multicast: Vec::new(),
            structure: self.structure_on(fabric),
            provenance: Provenance { derivation: None, ..provenance.clone() },
        })
    }

    pub fn sl2vl_on(&self, fabric: &Fabric) -> Sl2Vl {
        let Sl2Vl::PerPort { switches, endpoints } = &self.routing.sl2vl else {
            return self.routing.sl2vl.clone();
        };
        let table = |switch: SwitchId| {
            let known = self.fabric.same_switch(fabric, switch).map(|own| switches[own.index()].clone());
            let mut table = known.unwrap_or_else(|| SwitchSl2Vl::from_fn(0, |_: Port, _: Port| VlMap::ZERO));
            for classes in [&mut table.input_class, &mut table.output_class] {
                classes.resize(usize::from(fabric[switch].ports) + 1, classes[0]);
            }
            table
        };
        let row = |endpoint| {
            self.fabric.same_endpoint(fabric, endpoint).map_or(VlMap::ZERO, |own| endpoints[own.index()])
        };
        Sl2Vl::PerPort {
            switches: fabric.switch_ids().map(table).collect(),
            endpoints: fabric.endpoint_ids().map(row).collect(),
        }
    }

    pub fn path_sl_on(&self, fabric: &Fabric) -> Option<PathSl> {
        let table = self.routing.path_sl.as_ref()?;
        let source = |node| {
            let own = self.fabric.by_port_guid(fabric.port_guid(node));
            own.map_or(0, |own| table.source_class[self.fabric.node_index(own)])
        };
        let destination = |lid: Option<Lid>| lid.map_or(0, |lid| table.destination_class[lid.index()]);
        Some(PathSl {
            source_class: fabric.nodes().map(source).collect(),
            destination_class: self.fabric.same_lids(fabric).into_iter().map(destination).collect(),
            source_classes: table.source_classes,
            sls: table.sls.clone(),
        })
    }

    /// Nothing is known of the shape if a switch is new.
    fn structure_on(&self, fabric: &Fabric) -> Structure {
        let Structure { host_order, groups, levels, ranks, restriction } = &self.routing.structure;
        let own = fabric.switch_ids().map(|switch| self.fabric.same_switch(fabric, switch)).collect_vec();
        fn by_switch<T: Copy>(own: &[Option<SwitchId>], values: &[T]) -> Vec<T> {
            let value = |switch: &Option<SwitchId>| values.get(switch.as_ref()?.index()).copied();
            own.iter().map(value).collect::<Option<_>>().unwrap_or_default()
        }
        let without_gaps = |numbers: Vec<u32>| {
            let distinct = numbers.iter().sorted_unstable().dedup().collect_vec();
            numbers.iter().map(|number| distinct.partition_point(|&other| other < number) as u32).collect()
        };
        let known = host_order.iter().filter_map(|&host| fabric.same_endpoint(&self.fabric, host));
        Structure {
            host_order: known.filter(|&host| fabric[host].is_host()).chain(fabric.hosts()).unique().collect(),
            groups: without_gaps(by_switch(&own, groups)),
            levels: by_switch(&own, levels),
            ranks: without_gaps(by_switch(&own, ranks)),
            restriction: restriction.clone(),
        }
    }
}
