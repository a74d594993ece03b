//! InfiniBand's marking: a port over its threshold sets FECN if it is a root, that is, still has
//! credits, or if its victim mask says to mark regardless.

use rand::RngExt;

use crate::sim::net::Net;
use crate::sim::packet::{Packet, blocks};
use crate::sim::rate::ib::{IbSettings, VictimMask, host_ports};
use crate::sim::slots::Detector;
use crate::sim::table::{ChannelId, LinkId, PacketId, Table};

pub(in crate::sim) struct Fecn<'a> {
    settings: &'a IbSettings,
    /// The queue lengths in bytes above which a channel is congested, and below which it is no longer.
    on: u32,
    off: u32,
    congested: Table<ChannelId, bool>,
    shared_mask: [bool; 256],
}

impl<'a> Fecn<'a> {
    pub fn new(net: &Net<'a>) -> Fecn<'a> {
        let (settings, scale) = (&net.model.settings.ib, net.model.scale);
        let off = scale.buffer / 16 * (16 - u32::from(settings.threshold));
        let hysteresis = settings.hysteresis.map_or(2 * u32::from(scale.packet), |bytes| bytes.0 as u32);
        Fecn {
            settings,
            on: if settings.threshold == 0 { u32::MAX } else { off + hysteresis },
            off,
            congested: Table::filled(net.channels.len(), false),
            shared_mask: host_ports(net.model.fabric),
        }
    }
}

impl Detector for Fecn<'_> {
    fn granted(&mut self, net: &mut Net, link: LinkId, packet: PacketId) -> bool {
        let Packet { out_vl, out_port, bytes, arrived, .. } = net.packets[packet];
        let channel = net.channel_id(link, out_vl);
        let congested = &mut self.congested[channel];
        *congested = net.channels[channel].queued > if *congested { self.off } else { self.on };
        if !*congested || blocks(bytes) < self.settings.packet_size.into() {
            return false;
        }
        let masked = match self.settings.victim_mask {
            VictimMask::None => false,
            VictimMask::Hosts => net.links[link].faces_host(),
            VictimMask::Shared => self.shared_mask[out_port.index()],
        };
        (masked || !net.starved_since(link, out_vl, arrived))
            && net.rng.random_ratio(1, u32::from(self.settings.marking_rate) + 1)
    }
}
