//! Reads what the next few nanoseconds' events will touch, before they run. It changes nothing.
//!
//! A hop is a chain of cache misses: the packet, its table entry, its output. Taken one event at a
//! time they follow one another; taken one step at a time for many events, they overlap.

use std::hint::black_box;

use super::adapter::key;
use super::kernel::Kernel;
use super::link::End;
use super::net::Event;
use super::packet::Kind;
use super::table::{FlowId, LinkId, MessageId, PacketId};
use crate::fabric::{Port, SwitchId};
use crate::routing::Vl;

/// A fabric with fewer links fits the cache.
const WORTHWHILE: usize = 2_000;

#[derive(Default)]
pub(super) struct Lookahead {
    arrivals: Vec<(PacketId, LinkId)>,
    grants: Vec<LinkId>,
    links: Vec<LinkId>,
    heads: Vec<PacketId>,
    flows: Vec<FlowId>,
    /// Those that start or may end, so that their flow is looked up.
    messages: Vec<MessageId>,
}

impl Lookahead {
    pub fn read(&mut self, kernel: &Kernel) {
        let net = &kernel.net;
        if net.links.len() < WORTHWHILE {
            return;
        }
        let link_word = |link: LinkId| net.links[link].delay ^ net.channel(link, Vl(0)).held;
        let mut sum = 0;
        for event in net.wheel.upcoming() {
            match event {
                Event::Arrive(packet, link) => self.arrivals.push((packet, link)),
                Event::Serve(link) => self.grants.push(link),
                Event::Room(vl, link, _) => sum ^= net.channel(link, vl).held,
                Event::Due(message) => self.messages.push(message),
                _ => {}
            }
        }
        self.arrivals
            .iter()
            .for_each(|&(packet, link)| sum ^= net.packets[packet].sequence ^ link_word(link));
        self.grants.iter().for_each(|&link| sum ^= link_word(link));
        for (packet, link) in self.arrivals.drain(..) {
            let (packet, link) = (&net.packets[packet], &net.links[link]);
            if link.end == End::Switch {
                let port = net.model.routing.lft.get(SwitchId(link.device), packet.dlid);
                self.links.push(link.output(port.min(Port(link.far_ports))));
            } else if packet.kind == Kind::Data {
                sum ^= net.flows[packet.flow].alive;
                self.messages.push(packet.message);
            }
        }
        for link in self.grants.drain(..) {
            let channel = net.channel(link, Vl(net.links[link].waiting.checked_ilog2().unwrap_or(0) as u8));
            if channel.first != PacketId::NONE {
                sum ^= net.packets[channel.first].sequence ^ net.packets[channel.last].sequence;
                self.heads.push(channel.first);
            } else if channel.first_flow != FlowId::NONE {
                sum ^= net.flows[channel.first_flow].alive;
                self.flows.push(channel.first_flow);
            }
        }
        self.messages.iter().for_each(|&message| sum ^= net.messages[message].stream);
        for message in self.messages.drain(..).map(|id| &net.messages[id].message) {
            sum ^= kernel
                .flow_ids
                .get(&key(message.source, message.destination, message.class))
                .map_or(0, |flow| flow.0);
            self.links.extend(net.model.wiring.uplinks.get(message.source.index()));
        }
        self.links.drain(..).for_each(|link| sum ^= link_word(link));
        for id in self.heads.drain(..) {
            let head = &net.packets[id];
            sum ^= link_word(head.input)
                ^ net.packets[if head.next == PacketId::NONE { id } else { head.next }].sequence;
        }
        self.flows.drain(..).for_each(|flow| sum ^= net.messages[net.flows[flow].first].stream);
        black_box(sum);
    }
}
