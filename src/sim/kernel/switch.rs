//! A switch: route, queue at the input, request, grant.
//!
//! Each output grants its VLs by the arbitration tables, and within a VL its inputs in turn.
//! Sources are served by the same code, with flows in the place of inputs.

use super::Kernel;
use crate::fabric::{Node, Port, Position, SwitchId};
use crate::routing::Vl;
use crate::sim::Picos;
use crate::sim::link::End;
use crate::sim::network::Net;
use crate::sim::packet::{Packet, PacketKind, blocks};
use crate::sim::slots::{Choice, Forwarding, Outputs, Request};
use crate::sim::table::{FlowId, LinkId, PacketId};

/// What one VL of a link has to send.
#[derive(Clone, Copy)]
pub(in crate::sim) enum Offer {
    Nothing,
    NoRoom,
    /// All inputs that request it are busy until then.
    Later(Picos),
    Packet {
        before: PacketId,
        head: PacketId,
        blocks: u16,
    },
    Flow {
        flow: FlowId,
        blocks: u16,
    },
}

#[inline]
fn request_of(net: &Net, packet: PacketId, table: Port) -> Request {
    let Packet { input: link, dlid, sl, vl, lane, .. } = net.packets[packet];
    Request {
        packet,
        vl,
        switch: SwitchId(net.links[link].device),
        input: net.links[link].far_port,
        link,
        dlid,
        sl,
        lane,
        table,
    }
}

#[inline]
fn ask(forwarding: &mut dyn Forwarding, net: &Net, request: &Request) -> Choice {
    let (model, port_zero) = (net.model, net.links[request.link].onward);
    forwarding.choose(request, &Outputs::new(&net.channels, port_zero, model.lanes.vls, model.scale.buffer))
}

impl Kernel<'_> {
    #[inline]
    pub fn enter_switch(&mut self, input: LinkId, id: PacketId) {
        let net = &mut self.net;
        let switch = SwitchId(net.links[input].device);
        let packet = &mut net.packets[id];
        packet.hops = packet.hops.wrapping_add(1);
        let (kind, hops) = (packet.kind, packet.hops);
        if kind == PacketKind::Notification {
            return self.take_notification(id);
        }
        self.course.iter_mut().for_each(|course| course.follow(id, packet, switch));
        let table = net.lft.get(switch, packet.dlid);
        let link = &net.links[input];
        if table.0.wrapping_sub(1) >= link.far_ports
            || net.links[link.output(table)].end == End::Nothing
            || hops == 0
        {
            return self.lose(switch, id, table);
        }
        let (port, vl) = self.choose_port(id, kind, table);
        let vl = vl.unwrap_or_else(|| self.net.vl_towards(switch, &self.net.packets[id], port));
        self.cross(id, port, vl);
    }

    #[inline]
    fn choose_port(&mut self, id: PacketId, kind: PacketKind, table: Port) -> (Port, Option<Vl>) {
        if (self.slots.admission.is_none() && self.slots.forwarding.is_none()) || kind != PacketKind::Data {
            return (table, None);
        }
        let mut request = request_of(&self.net, id, table);
        match (self.admit(id, &mut request), self.slots.forwarding.as_deref_mut()) {
            (None, Some(forwarding)) => {
                let Choice { port, sl, vl } = ask(forwarding, &self.net, &request);
                self.net.packets[id].sl = sl;
                (port, vl)
            }
            (pinned, _) => (pinned.unwrap_or(table), None),
        }
    }

    /// Takes a packet that has been routed through its switch, at once if nothing is in its way.
    #[inline]
    pub fn cross(&mut self, id: PacketId, port: Port, vl: Vl) {
        let net = &mut self.net;
        let packet = &mut net.packets[id];
        (packet.arrived, packet.out_port, packet.out_vl) = (net.now, port, vl);
        let (input, bytes, kind) = (packet.input, packet.bytes, packet.kind);
        let output = net.links[input].output(port);
        if !net.model.serves(vl) {
            return net.fail(net.model.unserved(output, net.packets[id].sl, vl));
        }
        let in_fabric = !net.links[output].in_node();
        if in_fabric && self.intercepts(output, id) {
            return;
        }
        let net = &mut self.net;
        net.packets[id].crossing = true;
        let in_line = net.waits_in_line(id);
        let (from, to) = (&net.links[input], &net.links[output]);
        let is_clear =
            (to.busy_until.max(from.input_free) <= net.now) & (to.waiting == 0) & (to.pace >= from.pace);
        if is_clear && !in_line && net.channel(output, vl).credits >= blocks(bytes).into() {
            return self.forward(output, id);
        }
        net.channel_mut(output, vl).queued += u32::from(bytes);
        if !in_line {
            net.request(id);
        }
        if kind == PacketKind::Data && in_fabric {
            self.report_queue(output, vl);
        }
    }

    /// Grants a link, which must be free, to whatever is next.
    #[inline]
    pub fn serve(&mut self, link: LinkId) {
        let waiting = self.net.links[link].waiting;
        let (vl, offer) = match waiting.count_ones() {
            0 => (Vl(0), Offer::Nothing),
            1 => {
                let vl = Vl(waiting.trailing_zeros() as u8);
                (vl, self.offer(link, vl))
            }
            _ => self.arbitrate(link, waiting),
        };
        match offer {
            Offer::Nothing => self.net.end_stall(link),
            Offer::Later(time) => return self.net.wake(link, time),
            Offer::NoRoom => {
                let link = &mut self.net.links[link];
                link.stalled_since = link.stalled_since.min(self.net.now);
                return;
            }
            Offer::Packet { before, head, .. } => {
                self.net.dequeue(link, before, head);
                self.forward(link, head);
                if self.slots.detector.is_some() && !self.net.links[link].in_node() {
                    self.reject(link, vl);
                }
            }
            Offer::Flow { flow, .. } => self.inject(link, vl, flow),
        }
        if self.net.links[link].waiting != 0 {
            self.net.wake(link, self.net.now);
        }
    }

    fn arbitrate(&mut self, link: LinkId, mut waiting: u16) -> (Vl, Offer) {
        let (mut ready, mut sizes) = (0u16, [0; 16]);
        let mut best = (Vl(0), Offer::Nothing);
        while waiting != 0 {
            let vl = Vl(waiting.trailing_zeros() as u8);
            waiting &= waiting - 1;
            let offer = self.offer(link, vl);
            match (offer, best.1) {
                (Offer::Packet { blocks, .. } | Offer::Flow { blocks, .. }, _) => {
                    ready |= 1 << vl.0;
                    sizes[usize::from(vl.0)] = blocks;
                    best = (vl, offer);
                }
                (Offer::Later(time), Offer::Later(other)) if time < other => best = (vl, offer),
                (Offer::Later(_), Offer::Nothing | Offer::NoRoom) | (Offer::NoRoom, Offer::Nothing) => {
                    best = (vl, offer)
                }
                _ => {}
            }
        }
        if ready.count_ones() < 2 {
            return best;
        }
        let vl = self.net.model.arbiter.pick(&mut self.turns[link], ready, &sizes);
        (vl, self.offer(link, vl))
    }

    #[inline]
    fn offer(&mut self, link: LinkId, vl: Vl) -> Offer {
        let net = &self.net;
        let channel = net.channel(link, vl);
        if channel.first == PacketId::NONE {
            return self.offer_flow(link, vl);
        }
        let (mut before, mut head, mut soonest) = (PacketId::NONE, channel.first, Picos::NEVER);
        while head != PacketId::NONE {
            let packet = &net.packets[head];
            let blocks = blocks(packet.bytes);
            // Small packets must not starve the one whose turn it is.
            if channel.credits < blocks.into() {
                break;
            }
            let input_free = net.links[packet.input].input_free;
            if input_free <= net.now {
                return Offer::Packet { before, head, blocks };
            }
            soonest = soonest.min(input_free);
            (before, head) = (head, packet.next_head);
        }
        if soonest == Picos::NEVER { Offer::NoRoom } else { Offer::Later(soonest) }
    }

    #[inline]
    fn forward(&mut self, link: LinkId, id: PacketId) {
        let packet = &self.net.packets[id];
        if packet.crossing && packet.kind == PacketKind::Data && !self.net.links[link].in_node() {
            if let (Some(detector), Some(score)) = (&mut self.slots.detector, &mut self.score) {
                let (output, blocks) = (self.net.output_state(link, packet), blocks(packet.bytes));
                score.granted(&mut self.net, link, id);
                self.net.packets[id].marked |= detector.on_grant(id, blocks, &output, &mut self.rng);
            }
            if let Some(telemetry) = &mut self.telemetry {
                telemetry.record(&self.net, link, id);
            }
        }
        self.net.transmit(link, id);
    }

    /// Shows the detector the request that is next in turn, and routes it again if that asks for it.
    fn reject(&mut self, link: LinkId, vl: Vl) {
        let net = &mut self.net;
        let id = net.channel(link, vl).first;
        let Some(detector) = self.slots.detector.as_mut().filter(|_| id != PacketId::NONE) else { return };
        let packet = net.packets[id];
        if !packet.crossing
            || packet.kind != PacketKind::Data
            || !detector.on_reject(id, &net.output_state(link, &packet))
        {
            return;
        }
        // A route of its own is settled hop by hop, and is not taken back.
        let has_own_route: bool = self.model.selection.choice_vl.is_some();
        let Some(forwarding) = self.slots.forwarding.as_deref_mut().filter(|_| !has_own_route) else {
            return;
        };
        let switch = SwitchId(net.links[packet.input].device);
        let request = request_of(net, id, net.lft.get(switch, packet.dlid));
        if self.slots.admission.as_ref().is_some_and(|admission| admission.pins(&request, net.now)) {
            return;
        }
        let Choice { port, sl, .. } = ask(forwarding, net, &request);
        let out_vl = net.vl_towards(switch, &Packet { sl, ..packet }, port);
        if port == packet.out_port || !net.model.serves(out_vl) {
            return;
        }
        net.dequeue(link, PacketId::NONE, id);
        net.packets[id] = Packet { out_port: port, out_vl, sl, ..net.packets[id] };
        let output = net.output(&net.packets[id]);
        detector.on_reroute(id, &net.output_state(output, &net.packets[id]));
        net.channel_mut(output, out_vl).queued += u32::from(packet.bytes);
        net.request(id);
    }

    #[cold]
    fn lose(&mut self, switch: SwitchId, id: PacketId, port: Port) {
        if self.expects_losses() {
            return self.lose_in_failure(id);
        }
        let (net, fabric) = (&self.net, self.net.model.fabric);
        let packet = &net.packets[id];
        let name = fabric.label(Node::Switch(switch));
        let fault = match port {
            _ if packet.hops == 0 => format!("the tables forward it in a loop through {name}"),
            Port::NO_ROUTE => format!("{name} has no route to it"),
            _ => format!("{} leads to no host or switch", fabric.port_label(Position { switch, port })),
        };
        // Only the first partition of a run knows the flows.
        let flow = (net.flows.places() > 0).then(|| &net.flows[packet.flow]);
        let of: String = flow
            .map(|flow| format!(" of {}", net.flow_label(flow.source, flow.destination)))
            .unwrap_or_default();
        self.net.fail(format!(
            "a packet{of} cannot reach LID {}: {fault}; `verify` lists all such pairs",
            packet.dlid
        ));
    }
}
