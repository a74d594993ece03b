//! Intra-node networks: accelerators and adapters on a switch of the node's own, with small
//! packets that the adapters gather into the fabric's and split again.

use serde::{Deserialize, Serialize};

use super::kernel::Kernel;
use super::link::{End, Link, Wiring};
use super::packet::{Packet, blocks};
use super::settings::{LinkSettings, MAX_BUFFER, MAX_DELAY, RATES, choice, within};
use super::table::{FlowId, Id, LinkId, PacketId, Table};
use super::{Bytes, Picos, Rank};
use crate::error::{Error, Result};
use crate::fabric::{Gbps, Port};
use crate::routing::Vl;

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
    /// How many consecutive hosts of the host order are one node's adapters.
    pub adapters: u8,
    /// Of each link of the node's switch.
    pub rate: Option<Gbps>,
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
            adapters: 1,
            rate: None,
            mtu: None,
            header: None,
            delay: Picos::ns(100),
            buffer: None,
        }
    }
}

const LINK_DELAY: Picos = Picos::ns(5);
/// An adapter's port towards its node, where 0 is the one towards the fabric.
const INNER: Port = Port(1);

/// The nodes of a model, with nothing left to default.
pub(super) struct Nodes {
    pub accelerators: u32,
    adapters: u32,
    pub mtu: Bytes,
    pub header: Bytes,
    pub delay: Picos,
    pub buffer: Bytes,
    /// All links from this one on are inside nodes.
    pub first_link: LinkId,
    /// By host: the link from its adapter to its node's switch.
    inward: Vec<LinkId>,
}

impl Nodes {
    /// Adds the nodes' links to `wiring`, whose ranks become accelerators.
    pub fn new(settings: &NodeSettings, fabric: &LinkSettings, wiring: &mut Wiring) -> Result<Nodes> {
        let (rate, mtu, header) = match settings.preset {
            Interconnect::Pcie => (Gbps(512.0), Bytes(128), Bytes(16)),
            Interconnect::Nvlink => (Gbps(3_600.0), Bytes(256), Bytes(16)),
        };
        let (rate, mtu, header) =
            (settings.rate.unwrap_or(rate), settings.mtu.unwrap_or(mtu), settings.header.unwrap_or(header));
        within("node.accelerators", settings.accelerators, 1..=128)?;
        within("node.adapters", settings.adapters, 1..=settings.accelerators.min(64))?;
        within("node.rate", rate.0, RATES)?;
        within("node.mtu", mtu, Bytes(16)..=fabric.mtu)?;
        within("node.header", header, Bytes(0)..=Bytes(1 << 10))?;
        within("node.delay", settings.delay, Picos::ZERO..=MAX_DELAY)?;
        let packet = u64::from(blocks((fabric.mtu.0 + fabric.header.0.max(header.0)) as u16)) * 64;
        within("node.buffer", settings.buffer, Bytes(packet)..=MAX_BUFFER)?;
        if !fabric.mtu.0.is_multiple_of(mtu.0) {
            return Err(Error::Refused(format!(
                "node.mtu is {mtu}, which does not divide link.mtu, {}",
                fabric.mtu
            )));
        }
        let (hosts, adapters) = (wiring.uplinks.len(), usize::from(settings.adapters));
        if !hosts.is_multiple_of(adapters) {
            return Err(Error::Refused(format!(
                "node.adapters is {adapters}, which does not divide the fabric's {hosts} hosts"
            )));
        }
        let needed = 3 * ((LINK_DELAY * 2 + settings.delay).carries(rate).0 + packet);
        let mut nodes = Nodes {
            accelerators: settings.accelerators.into(),
            adapters: settings.adapters.into(),
            mtu,
            header,
            delay: settings.delay,
            buffer: settings.buffer.unwrap_or(Bytes(needed.clamp(32 << 10, MAX_BUFFER.0))),
            first_link: LinkId::new(wiring.links.len()),
            inward: Vec::new(),
        };
        wiring.uplinks.clear();
        (0..hosts / adapters).for_each(|node| nodes.wire(node, rate, wiring));
        wiring.rank_paces();
        Ok(nodes)
    }

    /// The node's switch has the accelerators on ports 1 and up, and then the adapters.
    fn wire(&mut self, node: usize, rate: Gbps, wiring: &mut Wiring) {
        let (accelerators, adapters) = (self.accelerators as usize, self.adapters as usize);
        let add = |wiring: &mut Wiring, link| {
            wiring.reverse.insert(LinkId::NONE);
            wiring.links.insert(link)
        };
        let onward = add(wiring, Link::new(End::Nothing, 0, rate, LINK_DELAY));
        for rank in node * accelerators..(node + 1) * accelerators {
            add(wiring, Link::new(End::Terminal, rank, rate, LINK_DELAY));
        }
        for host in node * adapters..(node + 1) * adapters {
            add(wiring, Link { far_port: INNER, ..Link::new(End::Bridge, host, rate, LINK_DELAY) });
            let from_fabric = wiring.reverse[wiring.host_link(host)];
            wiring.links[from_fabric].end = End::Bridge;
        }
        for port in 1..=accelerators + adapters {
            let link = Link {
                onward,
                far_port: Port(port as u8),
                ..Link::new(End::NodeSwitch, node, rate, LINK_DELAY)
            };
            let (up, down) = (add(wiring, link), link.output(link.far_port));
            (wiring.reverse[up], wiring.reverse[down]) = (down, up);
            if port <= accelerators { wiring.uplinks.push(up) } else { self.inward.push(up) }
        }
    }

    /// The host, counted in host order, by which an accelerator reaches the fabric.
    pub fn host(&self, rank: Rank) -> usize {
        let (node, place) = (rank.0 / self.accelerators, rank.0 % self.accelerators);
        (node * self.adapters + place * self.adapters / self.accelerators) as usize
    }

    /// The port of the switch of `node` for a packet between two accelerators.
    fn port(&self, node: u32, source: Rank, destination: Rank) -> Port {
        let place = destination.0.wrapping_sub(node * self.accelerators);
        let adapter = || self.accelerators + self.host(source) as u32 % self.adapters;
        Port(1 + if place < self.accelerators { place } else { adapter() } as u8)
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

/// The part of a flow's next fabric packet that its adapter has so far.
#[derive(Clone, Copy, Default)]
struct Gathered {
    payload: u64,
    /// What is yet to come of the message.
    rest: u64,
    /// Of the first small packet.
    time: Picos,
    sequence: u32,
}

#[derive(Default)]
pub(super) struct Bridges {
    gathered: Table<FlowId, Gathered>,
    /// The small packets that are now inside another.
    pub absorbed: u64,
}

impl Kernel<'_> {
    pub fn enter_node(&mut self, nodes: &Nodes, input: LinkId, id: PacketId) {
        let link = &self.net.links[input];
        if link.end == End::NodeSwitch {
            let flow = &self.net.flows[self.net.packets[id].flow];
            self.cross(id, nodes.port(link.device, flow.source, flow.destination), Vl(0));
        } else if link.far_port == INNER {
            self.gather(nodes, link.device as usize, id);
        } else {
            self.split(nodes, link.device as usize, id);
        }
    }

    fn gather(&mut self, nodes: &Nodes, host: usize, id: PacketId) {
        let (net, fabric) = (&mut self.net, &self.model.settings.link);
        // Unfinished packets must not fill the buffer, or none could finish.
        net.release(id, net.now);
        let Packet { flow, message, bytes, time, sequence, input, sl, .. } = net.packets[id];
        let gathered = self.bridges.gathered.entry(flow);
        if gathered.payload == 0 {
            let rest = if gathered.rest > 0 { gathered.rest } else { net.messages[message].message.bytes.0 };
            *gathered = Gathered { payload: 0, rest, time, sequence };
        }
        let payload = u64::from(bytes) - nodes.header.0;
        (gathered.payload, gathered.rest) = (gathered.payload + payload, gathered.rest - payload);
        if gathered.payload < fabric.mtu.0 && gathered.rest > 0 {
            self.bridges.absorbed += 1;
            net.discard(id);
            return;
        }
        let bytes = (std::mem::take(&mut gathered.payload) + fabric.header.0) as u16;
        let packet = &mut net.packets[id];
        (packet.bytes, packet.charge, packet.time, packet.sequence) =
            (bytes, blocks(bytes), gathered.time, gathered.sequence);
        // The finished one takes its room back until it has left.
        net.channel_mut(input, Vl(0)).room -= i32::from(blocks(bytes));
        net.hold(input, Vl(0), blocks(bytes));
        net.send_on(self.model.wiring.host_link(host), self.model.host_vl(net.flows[flow].source, sl), id);
    }

    fn split(&mut self, nodes: &Nodes, host: usize, id: PacketId) {
        let net = &mut self.net;
        let whole = net.packets[id];
        if nodes.host(net.flows[whole.flow].destination) != host {
            return net
                .fail(format!("the tables deliver LID {} to a host that does not hold it", whole.dlid));
        }
        let (mut rest, mut sequence) =
            (u64::from(whole.bytes) - self.model.settings.link.header.0, whole.sequence);
        while rest > nodes.mtu.0 {
            let piece = net.packets.insert(Packet {
                bytes: (nodes.mtu.0 + nodes.header.0) as u16,
                charge: 0,
                sequence,
                ..whole
            });
            net.flows[whole.flow].alive += 1;
            self.bridges.absorbed -= 1;
            net.send_on(nodes.inward[host], Vl(0), piece);
            (rest, sequence) = (rest - nodes.mtu.0, sequence.wrapping_add(1));
        }
        // The last piece frees the fabric's buffer.
        net.packets[id] = Packet { bytes: (rest + nodes.header.0) as u16, sequence, ..whole };
        net.send_on(nodes.inward[host], Vl(0), id);
    }
}
