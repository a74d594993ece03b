//! The queues of a switch: a virtual output queue for each input and channel, and with FIFO inputs
//! the line behind each buffer's head, which is where head-of-line blocking comes from.

use super::{Event, Net};
use crate::sim::Picos;
use crate::sim::packet::Packet;
use crate::sim::table::{ChannelId, LinkId, PacketId};

impl Net<'_> {
    /// The packets that request a channel, one virtual output queue after another.
    pub fn requests(&self, channel: ChannelId) -> impl Iterator<Item = PacketId> {
        self.heads(channel).flat_map(|head| self.chain(head))
    }

    pub fn heads(&self, channel: ChannelId) -> impl Iterator<Item = PacketId> {
        let some = |id| (id != PacketId::NONE).then_some(id);
        std::iter::successors(some(self.channels[channel].first), move |&id| some(self.packets[id].next_head))
    }

    /// The packets that cannot move before a channel does: its requests, and with FIFO inputs
    /// the packets behind them.
    pub fn waiting_for(&self, channel: ChannelId) -> impl Iterator<Item = PacketId> {
        self.requests(channel).flat_map(|id| {
            let packet = &self.packets[id];
            let fifo = self.fifos.as_ref().filter(|_| packet.crossing);
            let behind =
                fifo.map_or(PacketId::NONE, |fifos| fifos[self.channel_id(packet.input, packet.vl)].first);
            std::iter::once(id).chain(self.chain(behind))
        })
    }

    fn chain(&self, first: PacketId) -> impl Iterator<Item = PacketId> {
        let some = |id| (id != PacketId::NONE).then_some(id);
        std::iter::successors(some(first), move |&id| some(self.packets[id].next))
    }

    /// With FIFO inputs, puts a packet behind its buffer's head. False if it is the head.
    #[inline]
    pub fn waits_in_line(&mut self, id: PacketId) -> bool {
        let channel = self.channel_id(self.packets[id].input, self.packets[id].vl);
        let Some(fifos) = &mut self.fifos else { return false };
        let fifo = &mut fifos[channel];
        if !std::mem::replace(&mut fifo.has_head, true) {
            return false;
        }
        self.packets[id].next = PacketId::NONE;
        match fifo.first {
            PacketId::NONE => fifo.first = id,
            _ => self.packets[fifo.last].next = id,
        }
        fifo.last = id;
        true
    }

    pub(super) fn promote(&mut self, channel: ChannelId) {
        let Some(fifos) = &mut self.fifos else { return };
        let fifo = &mut fifos[channel];
        let head = fifo.first;
        fifo.has_head = head != PacketId::NONE;
        if fifo.has_head {
            fifo.first = self.packets[head].next;
            self.request(head);
        }
    }

    /// The link that a packet in a switch is bound for.
    #[inline]
    pub fn output(&self, packet: &Packet) -> LinkId {
        self.links[packet.input].output(packet.out_port)
    }

    /// How long after its arrival a packet can start on `output`. Under cut-through a faster output must
    /// wait, or it would run out of bits to send.
    #[inline]
    pub fn head_start(&self, packet: &Packet, output: LinkId) -> Picos {
        self.links[packet.input].pace.time(packet.bytes).since(self.links[output].pace.time(packet.bytes))
    }

    /// Has a packet in a switch request its output, as soon as enough of it is in.
    pub fn request(&mut self, id: PacketId) {
        let packet = &self.packets[id];
        let output = self.output(packet);
        let ready = packet.arrived + self.head_start(packet, output);
        if ready > self.now {
            return self.wheel.push(ready, Event::Request(id));
        }
        let input_free = self.links[packet.input].input_free;
        self.enqueue(output, id);
        self.wake(output, input_free.max(self.now));
    }

    /// Appends a packet to its input's virtual output queue for `link` and its `out_vl`.
    #[inline]
    pub(super) fn enqueue(&mut self, link: LinkId, id: PacketId) {
        let packet = &mut self.packets[id];
        (packet.next, packet.next_head, packet.tail) = (PacketId::NONE, PacketId::NONE, id);
        let (input, vl) = (packet.input, packet.out_vl);
        self.links[link].waiting |= 1 << vl.0;
        let channel = self.channel_id(link, vl);
        let mut head = self.channels[channel].first;
        while head != PacketId::NONE {
            let packet = &mut self.packets[head];
            if packet.input == input {
                let tail = std::mem::replace(&mut packet.tail, id);
                self.packets[tail].next = id;
                return;
            }
            head = packet.next_head;
        }
        self.join_turn(channel, id);
    }

    #[inline]
    fn join_turn(&mut self, channel: ChannelId, head: PacketId) {
        let channel = &mut self.channels[channel];
        match channel.first {
            PacketId::NONE => channel.first = head,
            _ => self.packets[channel.last].next_head = head,
        }
        channel.last = head;
    }

    /// Takes out the head that follows the head `before`; its queue goes to the end of the turn.
    #[inline]
    pub fn dequeue(&mut self, link: LinkId, before: PacketId, head: PacketId) {
        let Packet { next, next_head, tail, out_vl, bytes, .. } = self.packets[head];
        let id = self.channel_id(link, out_vl);
        let channel = &mut self.channels[id];
        channel.queued -= u32::from(bytes);
        match before {
            PacketId::NONE => channel.first = next_head,
            _ => self.packets[before].next_head = next_head,
        }
        if next_head == PacketId::NONE {
            channel.last = before;
        }
        if next != PacketId::NONE {
            (self.packets[next].next_head, self.packets[next].tail) = (PacketId::NONE, tail);
            self.join_turn(id, next);
        } else if !channel.is_wanted() {
            self.links[link].waiting &= !(1 << out_vl.0);
        }
    }
}
