//! A fabric with parts taken out, and the pieces that it falls into.

use itertools::Itertools;
use petgraph::unionfind::UnionFind;

use crate::error::{Error, Result};
use crate::fabric::{Builder, EndpointId, Fabric, Links, Peer, Position, SwitchId};

/// The fabric without those switches and their endpoints, and without the cables at those ports.
pub(crate) fn without(fabric: &Fabric, switches: &[SwitchId], ports: &[Position]) -> Result<Fabric> {
    let mut is_cut = vec![false; fabric.slot_count()];
    for &at in ports {
        is_cut[fabric.slot(at)] = true;
        if let Some(Peer::Switch(far)) = fabric.cable(at).map(|cable| cable.peer) {
            is_cut[fabric.slot(far)] = true;
        }
    }
    let old = fabric.to_builder();
    let mut new = Builder { lmc: old.lmc, observed: old.observed, ..Builder::default() };
    let mut ids = vec![Some(SwitchId(0)); fabric.switch_count()];
    switches.iter().for_each(|switch| ids[switch.index()] = None);
    for (id, switch) in ids.iter_mut().zip(old.switches) {
        *id = id.map(|_| new.add_switch(switch));
    }
    let kept = |at: Position| {
        Some(Position { switch: ids[at.switch.index()].filter(|_| !is_cut[fabric.slot(at)])?, ..at })
    };
    for (mut endpoint, rate) in old.endpoints {
        if let Some(position) = kept(endpoint.position) {
            endpoint.position = position;
            new.endpoints.push((endpoint, rate));
        }
    }
    new.cables = old.cables.into_iter().filter_map(|(a, b, rate)| Some((kept(a)?, kept(b)?, rate))).collect();
    new.build().map_err(|fault| Error::InvalidFabric { reason: fault.to_string() })
}

/// The parts of a fabric that no cable joins.
pub(crate) struct Pieces {
    /// The switches of each piece but the main one, which has the most hosts.
    pub others: Vec<Vec<SwitchId>>,
    /// The hosts outside the main piece.
    pub hosts: Vec<EndpointId>,
}

pub(crate) fn pieces(fabric: &Fabric, links: &Links) -> Pieces {
    let mut joined = UnionFind::new(fabric.switch_count());
    links.all().iter().for_each(|link| _ = joined.union(link.from.index(), link.to.index()));
    let labels = super::graph::renumbered(joined.into_labeling());
    let ids = |piece: Vec<usize>| piece.into_iter().map(SwitchId::new).collect_vec();
    let mut others = super::graph::members(&labels).into_iter().map(ids).collect_vec();
    if others.len() > 1 {
        let hosts =
            |piece: &[SwitchId]| piece.iter().map(|&switch| fabric.hosts_of(switch).count()).sum::<usize>();
        others.sort_by_cached_key(|piece| std::cmp::Reverse((hosts(piece), piece.len())));
    }
    others.remove(0);
    let hosts = others.iter().flatten().flat_map(|&switch| fabric.hosts_of(switch)).sorted().collect();
    Pieces { others, hosts }
}

impl Pieces {
    pub fn is_whole(&self) -> bool {
        self.others.is_empty()
    }

    /// The main piece alone.
    pub fn main(&self, fabric: &Fabric) -> Result<Fabric> {
        without(fabric, &self.others.concat(), &[])
    }
}
