//! What passes between the two partitions of a run.
//!
//! Each has all links, but keeps only the ends that are its own up to date. `held` and the FIFOs belong to a
//! link's receiving end, and all else to its sending end.

use super::{Event, Fifo, Net};
use crate::sim::Picos;
use crate::sim::link::{Channel, Link};
use crate::sim::packet::{Packet, PacketKind, Payload};
use crate::sim::split::Split;
use crate::sim::table::{ChannelId, Id, LinkId, PacketId, Table};

/// How many credits ahead their channel is prefetched.
const AHEAD: usize = 16;

#[derive(Default)]
pub(in crate::sim) struct Parcel {
    /// Each with the time of its arrival as `arrived`.
    packets: Vec<Packet>,
    /// Of the control packets among those, in their order.
    payloads: Vec<Payload>,
    pub(super) credits: Vec<(Picos, ChannelId, u16)>,
}

impl Parcel {
    pub fn is_empty(&self) -> bool {
        self.packets.is_empty() && self.credits.is_empty()
    }
}

/// The second partition's state, for measuring.
#[derive(Default)]
pub(in crate::sim) struct Snapshot {
    links: Table<LinkId, Link>,
    channels: Table<ChannelId, Channel>,
    packets: Table<PacketId, Packet>,
    fifos: Option<Table<ChannelId, Fifo>>,
    stalled: Table<LinkId, Picos>,
    starved: Table<ChannelId, Picos>,
    hops: u64,
}

impl<'a> Net<'a> {
    #[inline]
    pub(super) fn hand_over(&mut self, id: PacketId, arrival: Picos) {
        let packet: &mut Packet = &mut self.packets[id];
        self.outgoing.packets.push(Packet { arrived: arrival, ..*packet });
        if std::mem::replace(&mut packet.kind, PacketKind::Absent) != PacketKind::Data {
            self.outgoing.payloads.push(self.payloads[id]);
        }
        self.packets.remove(id);
    }

    /// Takes in what the other partition has sent, and leaves the parcel empty.
    pub fn take_over(&mut self, parcel: &mut Parcel, split: &Split) {
        let mut payloads = parcel.payloads.drain(..);
        for packet in parcel.packets.drain(..) {
            let id: PacketId = self.packets.insert(packet);
            if packet.kind != PacketKind::Data {
                *self.payloads.entry(id) = payloads.next().unwrap_or_default();
            }
            self.wheel.push(packet.arrived, Event::Arrive(id, packet.input));
        }
        for (place, &(time, id, blocks)) in parcel.credits.iter().enumerate() {
            parcel.credits.get(place + AHEAD).into_iter().for_each(|later| self.channels.prefetch(later.1));
            if self.channels[id].lasts(split.fastest, time - self.now, &self.model.scale) {
                self.channels[id].credits += i32::from(blocks);
            } else {
                self.wheel.push(time, Event::Credits(id, blocks.into()));
            }
        }
        parcel.credits.clear();
    }

    /// Reuses the memory of an earlier snapshot.
    pub fn copy_into(&self, snapshot: &mut Snapshot) {
        snapshot.links.clone_from(&self.links);
        snapshot.channels.clone_from(&self.channels);
        snapshot.packets.clone_from(&self.packets);
        snapshot.fifos.clone_from(&self.fifos);
        snapshot.stalled.clone_from(&self.stalled);
        snapshot.starved.clone_from(&self.starved);
        snapshot.hops = self.hops;
    }

    /// Shows `look` the first partition, which this is, and the second as one network. It has no events.
    pub fn joined<T>(&mut self, second: &mut Snapshot, split: &Split, look: impl FnOnce(&Net<'a>) -> T) -> T {
        let Snapshot { links, channels, packets, fifos, stalled, starved, hops } = second;
        *hops += self.hops;
        let offset: usize = packets.places();
        let moved = |id: PacketId| if id == PacketId::NONE { id } else { PacketId::new(id.index() + offset) };
        packets.append(&self.packets, |own| Packet {
            next: moved(own.next),
            next_head: moved(own.next_head),
            tail: moved(own.tail),
            ..*own
        });
        for (link, &[sends_there, receives_there]) in
            split.is_second.iter().filter(|(_, ends)| **ends != [true; 2])
        {
            if !sends_there {
                (links[link], stalled[link]) = (self.links[link], self.stalled[link]);
            }
            for id in self.channels_of(link) {
                let own: Channel = self.channels[id];
                if !sends_there {
                    channels[id] = Channel {
                        first: moved(own.first),
                        last: moved(own.last),
                        held: channels[id].held,
                        ..own
                    };
                    starved[id] = self.starved[id];
                }
                if !receives_there {
                    channels[id].held = own.held;
                    for (all, own) in fifos.iter_mut().zip(&self.fifos) {
                        all[id] = Fifo { first: moved(own[id].first), last: moved(own[id].last), ..own[id] };
                    }
                }
            }
        }
        self.exchange(second);
        let seen: T = look(self);
        self.exchange(second);
        seen
    }

    fn exchange(&mut self, other: &mut Snapshot) {
        std::mem::swap(&mut self.links, &mut other.links);
        std::mem::swap(&mut self.channels, &mut other.channels);
        std::mem::swap(&mut self.packets, &mut other.packets);
        std::mem::swap(&mut self.fifos, &mut other.fifos);
        std::mem::swap(&mut self.stalled, &mut other.stalled);
        std::mem::swap(&mut self.starved, &mut other.starved);
        std::mem::swap(&mut self.hops, &mut other.hops);
    }
}
