//! An adapter between a node and the fabric. It gathers the node's small packets, the pieces,
//! into fabric packets, and splits those again.
//!
//! The mechanisms see fabric packets alone. Such a packet is made when its first piece leaves the
//! accelerator, as when an adapter starts to read it, so a flow that is held back waits at its
//! source and fills no buffer of the node.

use super::Kernel;
use crate::routing::Vl;
use crate::sim::Bytes;
use crate::sim::link::End;
use crate::sim::node::{INNER, Nodes};
use crate::sim::packet::{Packet, PacketKind, blocks};
use crate::sim::table::{FlowId, LinkId, MessageId, PacketId, Table};

#[derive(Default)]
pub(in crate::sim) struct Bridges {
    /// By flow: the number of the fabric packet whose pieces its source is sending.
    current: Table<FlowId, u32>,
    /// By piece: the number of its fabric packet.
    whole: Table<PacketId, u32>,
    /// By fabric packet: the pieces that have yet to reach the adapter.
    missing: Table<PacketId, u64>,
    /// By message: the payload that has reached the far adapter.
    arrived: Table<MessageId, u64>,
    /// The pieces that are now inside a fabric packet, less one for each such packet.
    pub absorbed: u64,
}

impl Kernel<'_> {
    /// A piece has left its accelerator for another node, with `rest` of its message yet to follow.
    pub fn add_piece(&mut self, nodes: &Nodes, id: PacketId, rest: Bytes) {
        let (net, mtu) = (&mut self.net, self.model.settings.link.mtu.0);
        let piece = net.packets[id];
        let sent = net.messages[piece.message].message.bytes.0 - rest.0;
        let flow = &mut net.flows[piece.flow];
        if !std::mem::replace(&mut flow.gathering, rest.0 > 0 && !sent.is_multiple_of(mtu)) {
            let left = rest.0 + u64::from(piece.bytes) - nodes.header.0;
            let payload = left.min(mtu);
            flow.alive += 1;
            let bytes = (payload + self.model.header.0) as u16;
            let whole = net.packets.insert(Packet { kind: PacketKind::Absent, bytes, charge: 0, ..piece });
            *self.bridges.current.entry(piece.flow) = whole.0;
            *self.bridges.missing.entry(whole) = payload.div_ceil(nodes.mtu.0).max(1);
            self.sent_into_fabric(whole, Bytes(left - payload));
        }
        *self.bridges.whole.entry(id) = self.bridges.current[piece.flow];
    }

    pub fn enter_node(&mut self, nodes: &Nodes, input: LinkId, id: PacketId) {
        let (link, packet) = (&self.net.links[input], &self.net.packets[id]);
        if link.end == End::NodeSwitch {
            let (flow, vl) = (&self.net.flows[packet.flow], self.model.lanes.vl(Vl(0), packet.lane));
            self.cross(id, nodes.port(link.device, flow.source, flow.destination), vl);
        } else if link.far_port == INNER {
            self.gather(id);
        } else if packet.kind == PacketKind::Data {
            self.split(nodes, link.device as usize, id);
        } else {
            self.receive_control(id);
        }
    }

    fn gather(&mut self, id: PacketId) {
        let net = &mut self.net;
        // Unfinished packets must not fill the buffer, or none could finish.
        net.release(id, net.now);
        let Packet { flow, input, vl, transit, slowness, .. } = net.packets[id];
        net.discard(id);
        let id = PacketId(self.bridges.whole[id]);
        self.bridges.missing[id] -= 1;
        if self.bridges.missing[id] > 0 {
            self.bridges.absorbed += 1;
            return;
        }
        let (whole, source) = (&mut net.packets[id], net.flows[flow].source);
        let charge = blocks(whole.bytes);
        *whole = Packet { kind: PacketKind::Data, input, vl, transit, slowness, charge, ..*whole };
        let out_vl = self.model.lanes.vl(self.model.host_vl(source, whole.sl), whole.lane);
        // The finished packet occupies the buffer again until it has left, so its credits are taken back.
        net.channel_mut(input, vl).credits -= i32::from(charge);
        net.hold(input, vl, charge);
        net.send_on(self.model.adapter_link(source), out_vl, id);
    }

    fn split(&mut self, nodes: &Nodes, host: usize, id: PacketId) {
        let whole = self.net.packets[id];
        if nodes.host(self.net.flows[whole.flow].destination) != host {
            let lid = whole.dlid;
            return self.net.fail(format!("the tables deliver LID {lid} to a host that does not hold it"));
        }
        let (mut rest, mut sequence) = (u64::from(whole.bytes) - self.model.header.0, whole.sequence);
        let arrived = self.bridges.arrived.entry(whole.message);
        let completes = *arrived + rest == self.net.messages[whole.message].message.bytes.0;
        *arrived = if completes { 0 } else { *arrived + rest };
        self.received_from_fabric(id, completes);
        let (net, vl) = (&mut self.net, self.model.lanes.vl(Vl(0), whole.lane));
        while rest > nodes.mtu.0 {
            let bytes = (nodes.mtu.0 + nodes.header.0) as u16;
            let piece = net.packets.insert(Packet { bytes, charge: 0, sequence, ..whole });
            net.flows[whole.flow].alive += 1;
            self.bridges.absorbed -= 1;
            net.send_on(nodes.inward[host], vl, piece);
            (rest, sequence) = (rest - nodes.mtu.0, sequence.wrapping_add(1));
        }
        // The last piece frees the fabric's buffer.
        net.packets[id] = Packet { bytes: (rest + nodes.header.0) as u16, sequence, ..whole };
        net.send_on(nodes.inward[host], vl, id);
    }
}
