//! Prefetches the memory that the next events will touch, while earlier ones run. It changes no result.
//!
//! A hop is a chain of cache misses: the packet, its table entry, its output. So an event passes three
//! stages before it is due, and each stage reads only what the one before has prefetched.

use super::Kernel;
use crate::fabric::SwitchId;
use crate::routing::Vl;
use crate::sim::Picos;
use crate::sim::link::End;
use crate::sim::network::wheel::BUCKET;
use crate::sim::network::{Event, Net};
use crate::sim::packet::PacketKind;
use crate::sim::table::{FlowId, LinkId, MessageId, PacketId};

/// A fabric with fewer links fits the cache.
const WORTHWHILE: usize = 2_000;
/// The events from one stage to the next: enough to outlast a miss, too few to fill the cache.
const STRIDE: u64 = 32;
const STAGES: usize = 3;

/// The coming events of one kind, in order. Kinds are kept apart so that branches are predictable.
struct Line<T> {
    events: Vec<(Picos, T)>,
    /// By stage, how many have passed it.
    passed: [usize; STAGES],
}

impl<T: Copy> Line<T> {
    const EMPTY: Line<T> = Line { events: Vec::new(), passed: [0; STAGES] };

    fn clear(&mut self) {
        self.events.clear();
        self.passed = [0; STAGES];
    }

    #[inline]
    fn pass(&mut self, stage: usize, until: [Picos; STAGES], mut visit: impl FnMut(T)) {
        let mut next = self.passed[stage];
        while let Some(&(_, event)) = self.events.get(next).filter(|event| event.0 < until[stage]) {
            visit(event);
            next += 1;
        }
        self.passed[stage] = next;
    }
}

pub(in crate::sim) struct Prefetcher {
    /// When `step` is next wanted.
    pub due: Picos,
    stride: Picos,
    arrivals: Line<(PacketId, LinkId)>,
    grants: Line<LinkId>,
    messages: Line<MessageId>,
    others: Line<Event>,
}

impl Prefetcher {
    pub const IDLE: Prefetcher = Prefetcher {
        due: Picos::NEVER,
        stride: BUCKET,
        arrivals: Line::EMPTY,
        grants: Line::EMPTY,
        messages: Line::EMPTY,
        others: Line::EMPTY,
    };

    /// Takes the events of the bucket that the wheel has just opened.
    pub fn open(&mut self, net: &Net) {
        if net.links.len() < WORTHWHILE {
            return;
        }
        self.arrivals.clear();
        self.grants.clear();
        self.messages.clear();
        self.others.clear();
        let count = net.wheel.preview(|time, event| match event {
            Event::Arrive(packet, link) => self.arrivals.events.push((time, (packet, link))),
            Event::Serve(link) => self.grants.events.push((time, link)),
            Event::Due(message) => self.messages.events.push((time, message)),
            _ => self.others.events.push((time, event)),
        });
        (self.due, self.stride) = (Picos::ZERO, Picos(BUCKET.0 * STRIDE / count.max(1) as u64 + 1));
    }

    #[inline(never)]
    pub fn step(&mut self, kernel: &Kernel) {
        let net = &kernel.net;
        self.due = net.now + self.stride;
        let until = [4, 3, 2].map(|strides| net.now + self.stride * strides);
        self.arrivals.pass(0, until, |(packet, link)| {
            net.packets.prefetch(packet);
            prefetch_link(net, link);
        });
        self.grants.pass(0, until, |link| prefetch_link(net, link));
        self.messages.pass(0, until, |message| net.messages.prefetch(message));
        self.others.pass(0, until, |event| match event {
            Event::Credits(channel, _) => net.channels.prefetch(channel),
            Event::Flow(flow) => net.flows.prefetch(flow),
            Event::Request(packet) => net.packets.prefetch(packet),
            _ => {}
        });
        self.arrivals.pass(1, until, |(packet, link)| prefetch_entry(net, packet, link));
        self.grants.pass(1, until, |link| {
            let (head, flow) = next_in_turn(net, link);
            net.packets.prefetch(head);
            net.flows.prefetch(flow);
        });
        self.messages.pass(1, until, |id| {
            let sending = &net.messages[id];
            kernel.prefetch_stream(sending.stream);
            let uplink = net.model.wiring.uplinks.get(sending.message.source.index());
            uplink.into_iter().for_each(|&link| prefetch_link(net, link));
            kernel.flow_ids.prefetch(sending.message.source);
        });
        self.arrivals.pass(2, until, |(packet, link)| prefetch_output(kernel, packet, link));
        self.grants.pass(2, until, |link| prefetch_granted(net, link));
    }
}

#[inline]
fn prefetch_link(net: &Net, link: LinkId) {
    net.links.prefetch(link);
    net.channels.prefetch(net.channel_id(link, Vl(0)));
}

#[inline]
fn prefetch_entry(net: &Net, packet: PacketId, input: LinkId) {
    let (packet, link) = (&net.packets[packet], &net.links[input]);
    if packet.vl != Vl(0) {
        net.channels.prefetch(net.channel_id(input, packet.vl));
    }
    if link.end == End::Switch {
        net.lft.prefetch(SwitchId(link.device), packet.dlid);
    } else {
        net.flows.prefetch(packet.flow);
        net.messages.prefetch(packet.message);
    }
}

#[inline]
fn prefetch_output(kernel: &Kernel, packet: PacketId, input: LinkId) {
    let net = &kernel.net;
    let (packet, link) = (&net.packets[packet], &net.links[input]);
    if link.end == End::Switch {
        let output = link.output(net.lft.get(SwitchId(link.device), packet.dlid));
        net.links.prefetch(output);
        net.channels.prefetch(net.channel_id(output, packet.vl));
    } else if packet.kind == PacketKind::Data {
        let message = &net.messages[packet.message].message;
        kernel.flow_ids.prefetch(message.source);
    }
}

#[inline]
fn next_in_turn(net: &Net, link: LinkId) -> (PacketId, FlowId) {
    let channel = net.channel(link, Vl((net.links[link].waiting | 1).ilog2() as u8));
    (channel.first, channel.first_flow)
}

#[inline]
fn prefetch_granted(net: &Net, link: LinkId) {
    let (head, flow) = next_in_turn(net, link);
    if head != PacketId::NONE {
        let head = &net.packets[head];
        prefetch_link(net, head.input);
        net.packets.prefetch(head.next.min(head.next_head));
    } else if flow != FlowId::NONE {
        net.messages.prefetch(net.flows[flow].first);
    }
}
