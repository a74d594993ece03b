//! Intra-node networks: accelerators and adapters on a switch of the node's own, with small
//! packets that the adapters gather into the fabric's and split again.

use itertools::Itertools;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::limits::{MAX_BUFFER, MAX_DELAY, RATES, choice, within};
use super::link::{End, Link, Place, Wiring};
use super::packet::blocks;
use super::table::LinkId;
use super::{Bytes, Picos, Rank};
use crate::error::{Error, Result};
use crate::fabric::{EndpointId, Gbps, Port};

choice!(
    /// The defaults of a node's rate, payload and overhead.
    Interconnect {
        Pcie = "pcie",
        Nvlink = "nvlink",
    }
);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct NodeSettings {
    pub preset: Interconnect,
    pub accelerators: u8,
    /// The most adapters in a node: by default all those of a server.
    pub adapters: Option<u8>,
    /// Of an accelerator's link to the node's switch.
    pub rate: Option<Gbps>,
    /// Of an adapter's link to the node's switch, which a faster interconnect does not change.
    pub adapter_rate: Gbps,
    pub mtu: Option<Bytes>,
    pub header: Option<Bytes>,
    /// Through the node's switch.
    pub delay: Picos,
    /// Per input: by default 32 KiB, or what the rate and the fabric's packets need.
    pub buffer: Option<Bytes>,
}

impl Default for NodeSettings {
    fn default() -> NodeSettings {
        NodeSettings {
            preset: Interconnect::Pcie,
            accelerators: 8,
            adapters: None,
            rate: None,
            adapter_rate: PCIE_RATE,
            mtu: None,
            header: None,
            delay: Picos::ns(100),
            buffer: None,
        }
    }
}

impl NodeSettings {
    /// By node, the places of its adapters in the host order. Where the fabric names no server
    /// with several adapters, `adapters` joins consecutive hosts.
    pub(super) fn adapters_by_node(
        &self,
        order: &[EndpointId],
        servers: &[Vec<EndpointId>],
        notes: &mut Vec<String>,
    ) -> Result<Vec<Vec<usize>>> {
        within("node.accelerators", self.accelerators, 1..=128)?;
        within("node.adapters", self.adapters, 1..=self.accelerators.min(64))?;
        if servers.is_empty() {
            let (hosts, adapters) = (order.len(), usize::from(self.adapters.unwrap_or(1)));
            if !hosts.is_multiple_of(adapters) {
                return Err(Error::Refused(format!(
                    "node.adapters is {adapters}, which does not divide the fabric's {hosts} hosts"
                )));
            }
            if adapters > 1 {
                notes.push(format!(
                    "the fabric names no server with several adapters, so a node is {adapters} consecutive hosts"
                ));
            }
            return Ok((0..hosts)
                .step_by(adapters)
                .map(|first| (first..first + adapters).collect())
                .collect());
        }
        let mut places: FxHashMap<EndpointId, usize> = order.iter().copied().zip(0..).collect();
        let mut nodes = Vec::new();
        for server in servers {
            let adapters = server.iter().filter_map(|host| places.remove(host)).collect_vec();
            nodes.extend(
                adapters.chunks(self.adapters.map_or(usize::MAX, usize::from)).map(<[usize]>::to_vec),
            );
        }
        nodes.extend(places.into_values().map(|alone| vec![alone]));
        nodes.sort_by_key(|adapters| adapters.iter().copied().min());
        let sizes = nodes.iter().map(Vec::len).sorted().rev().dedup_with_count();
        let sizes = sizes.map(|(count, adapters)| format!("{count} with {adapters}")).join(", ");
        notes.push(format!("nodes follow the fabric's servers; by number of adapters there are {sizes}"));
        Ok(nodes)
    }
}

/// Sixteen lanes of PCIe 5.
const PCIE_RATE: Gbps = Gbps(512.0);
const LINK_DELAY: Picos = Picos::ns(5);
/// An adapter's port towards its node, where 0 is the one towards the fabric.
pub(super) const INNER: Port = Port(1);

/// The nodes of a model, with nothing left to default.
pub(super) struct Nodes {
    pub accelerators: u32,
    pub mtu: Bytes,
    pub header: Bytes,
    pub delay: Picos,
    pub buffer: Bytes,
    /// By rank: the place of its adapter in the host order, and that adapter's port on the node's switch.
    exits: Vec<(u32, Port)>,
    /// By host: the link from its adapter to its node's switch.
    pub inward: Vec<LinkId>,
}

impl Nodes {
    /// Adds the nodes' links to `wiring`, whose ranks become accelerators.
    pub fn new(
        settings: &NodeSettings,
        adapters_by_node: &[Vec<usize>],
        (fabric_mtu, fabric_header): (Bytes, Bytes),
        wiring: &mut Wiring,
        notes: &mut Vec<String>,
    ) -> Result<Nodes> {
        let (rate, mtu, header) = match settings.preset {
            Interconnect::Pcie => (PCIE_RATE, Bytes(128), Bytes(16)),
            Interconnect::Nvlink => (Gbps(3_600.0), Bytes(256), Bytes(16)),
        };
        let (rate, mtu, header) =
            (settings.rate.unwrap_or(rate), settings.mtu.unwrap_or(mtu), settings.header.unwrap_or(header));
        within("node.rate", rate.0, RATES)?;
        within("node.adapter_rate", settings.adapter_rate.0, RATES)?;
        within("node.mtu", mtu, Bytes(16)..=fabric_mtu)?;
        within("node.header", header, Bytes(0)..=Bytes(1 << 10))?;
        within("node.delay", settings.delay, Picos::ZERO..=MAX_DELAY)?;
        let packet = u64::from(blocks((fabric_mtu.0 + fabric_header.0.max(header.0)) as u16)) * 64;
        within("node.buffer", settings.buffer, Bytes(packet)..=MAX_BUFFER)?;
        if !fabric_mtu.0.is_multiple_of(mtu.0) {
            return Err(Error::Refused(format!(
                "node.mtu is {mtu}, which does not divide link.mtu, {fabric_mtu}"
            )));
        }
        if wiring
            .uplinks
            .iter()
            .any(|&link| wiring.links[link].pace.rate().0 > settings.adapter_rate.0 * 1.001)
        {
            notes.push(format!(
                "node.adapter_rate is {} Gb/s, so the adapters cannot fill their faster cables",
                settings.adapter_rate.0
            ));
        }
        let fastest = Gbps(rate.0.max(settings.adapter_rate.0));
        let needed = 3 * ((LINK_DELAY * 2 + settings.delay).carries(fastest).0 + packet);
        let mut nodes = Nodes {
            accelerators: settings.accelerators.into(),
            mtu,
            header,
            delay: settings.delay,
            buffer: settings.buffer.unwrap_or(Bytes(needed.clamp(32 << 10, MAX_BUFFER.0))),
            exits: Vec::new(),
            inward: vec![LinkId::NONE; wiring.uplinks.len()],
        };
        wiring.uplinks.clear();
        for (node, adapters) in adapters_by_node.iter().enumerate() {
            nodes.wire(node, adapters, (rate, settings.adapter_rate), wiring);
        }
        wiring.rank_paces([]);
        Ok(nodes)
    }

    /// The node's switch has the accelerators on ports 1 and up, and then the adapters.
    fn wire(
        &mut self,
        node: usize,
        adapters: &[usize],
        (rate, adapter_rate): (Gbps, Gbps),
        wiring: &mut Wiring,
    ) {
        let accelerators = self.accelerators as usize;
        let add = |wiring: &mut Wiring, link| {
            wiring.reverse.insert(LinkId::NONE);
            wiring.links.insert(Link { place: Place::Node, ..link })
        };
        let onward = add(wiring, Link::new(End::Nothing, 0, rate, LINK_DELAY));
        for place in 0..accelerators {
            add(wiring, Link::new(End::Terminal, node * accelerators + place, rate, LINK_DELAY));
            let adapter = place * adapters.len() / accelerators;
            self.exits.push((adapters[adapter] as u32, Port((1 + accelerators + adapter) as u8)));
        }
        for &host in adapters {
            add(wiring, Link { far_port: INNER, ..Link::new(End::Bridge, host, adapter_rate, LINK_DELAY) });
            let from_fabric = wiring.reverse[wiring.host_link(host)];
            wiring.links[from_fabric].end = End::Bridge;
        }
        for place in 0..accelerators + adapters.len() {
            let host = place.checked_sub(accelerators).map(|adapter| adapters[adapter]);
            let link = Link {
                onward,
                far_port: Port(1 + place as u8),
                ..Link::new(End::NodeSwitch, node, host.map_or(rate, |_| adapter_rate), LINK_DELAY)
            };
            let (up, down) = (add(wiring, link), link.output(link.far_port));
            (wiring.reverse[up], wiring.reverse[down]) = (down, up);
            match host {
                Some(host) => self.inward[host] = up,
                None => wiring.uplinks.push(up),
            }
        }
    }

    /// The host, counted in host order, by which an accelerator reaches the fabric.
    pub fn host(&self, rank: Rank) -> usize {
        self.exits[rank.index()].0 as usize
    }

    /// The port of the switch of `node` for a packet between two accelerators.
    pub fn port(&self, node: u32, source: Rank, destination: Rank) -> Port {
        let place = destination.0.wrapping_sub(node * self.accelerators);
        if place < self.accelerators { Port(1 + place as u8) } else { self.exits[source.index()].1 }
    }

    /// The links from a node's switch to its adapter and from the other adapter to its node's
    /// switch, and the first link of the fabric, if a flow leaves its node.
    pub fn crossing(
        &self,
        wiring: &Wiring,
        source: Rank,
        destination: Rank,
    ) -> Option<([LinkId; 2], LinkId)> {
        let (from, to) = (self.host(source), self.host(destination));
        let leaves = source.0 / self.accelerators != destination.0 / self.accelerators;
        leaves.then(|| ([wiring.reverse[self.inward[from]], self.inward[to]], wiring.host_link(from)))
    }
}
