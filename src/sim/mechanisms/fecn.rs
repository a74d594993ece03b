//! InfiniBand's marking: a port over its threshold sets FECN if it is a root, that is, still has
//! credits, or if its victim mask says to mark regardless.

use rand::RngExt;

use super::ib::{IbSettings, VictimMask, host_ports};
use crate::sim::slots::{Detector, Output, Rng, Setup};
use crate::sim::table::{ChannelId, PacketId, Table};

pub(super) struct Fecn<'a> {
    settings: &'a IbSettings,
    /// The queue lengths in bytes above which a channel is congested, and below which it is no longer.
    on: u32,
    off: u32,
    congested: Table<ChannelId, bool>,
    shared_mask: [bool; 256],
}

impl<'a> Fecn<'a> {
    pub fn new(settings: &'a IbSettings, setup: Setup) -> Fecn<'a> {
        let scale = setup.scale;
        let off = scale.buffer / 16 * (16 - u32::from(settings.threshold));
        let hysteresis = settings.hysteresis.map_or(2 * u32::from(scale.packet), |bytes| bytes.0 as u32);
        Fecn {
            settings,
            on: if settings.threshold == 0 { u32::MAX } else { off + hysteresis },
            off,
            congested: Table::filled(setup.channel_count(), false),
            shared_mask: host_ports(setup.fabric),
        }
    }
}

impl Detector for Fecn<'_> {
    fn on_grant(&mut self, _: PacketId, blocks: u16, output: &Output, rng: &mut Rng) -> bool {
        let congested = &mut self.congested[output.channel];
        *congested = output.queued > if *congested { self.off } else { self.on };
        if !*congested || blocks < self.settings.packet_size.into() {
            return false;
        }
        let masked = match self.settings.victim_mask {
            VictimMask::None => false,
            VictimMask::Hosts => output.faces_host,
            VictimMask::Shared => self.shared_mask[output.port.index()],
        };
        (masked || !output.was_starved) && rng.random_ratio(1, u32::from(self.settings.marking_rate) + 1)
    }
}
