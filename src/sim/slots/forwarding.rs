//! By which port a data packet leaves a switch.

use super::Counters;
use crate::fabric::{Lid, Port, SwitchId};
use crate::routing::{Sl, Vl};
use crate::sim::link::Channel;
use crate::sim::packet::{BLOCK, Lane};
use crate::sim::table::{ChannelId, LinkId, PacketId, Table};

/// A data packet whose head has reached a switch.
#[derive(Clone, Copy)]
pub(in crate::sim) struct Request {
    pub packet: PacketId,
    pub switch: SwitchId,
    pub input: Port,
    /// The link that ends at `input`.
    pub link: LinkId,
    pub dlid: Lid,
    pub sl: Sl,
    /// Its VL on `link`.
    pub vl: Vl,
    pub lane: Lane,
    /// The port that the forwarding table gives.
    pub table: Port,
}

#[derive(Clone, Copy)]
pub(in crate::sim) struct Choice {
    pub port: Port,
    /// The packet keeps it from here on.
    pub sl: Sl,
    /// `None` leaves it to SL2VL.
    pub vl: Option<Vl>,
}

/// What one switch knows of its own outputs.
pub(in crate::sim) struct Outputs<'a> {
    channels: &'a Table<ChannelId, Channel>,
    port_zero: LinkId,
    vls: u32,
    buffer: u32,
}

impl<'a> Outputs<'a> {
    pub fn new(channels: &'a Table<ChannelId, Channel>, port_zero: LinkId, vls: u8, buffer: u32) -> Self {
        Outputs { channels, port_zero, vls: vls.into(), buffer }
    }

    #[inline]
    pub fn channel(&self, port: Port, vl: Vl) -> ChannelId {
        ChannelId((self.port_zero.0 + u32::from(port.0)) * self.vls + u32::from(vl.0))
    }

    /// The bytes in the switch that are bound for a channel.
    #[inline]
    pub fn queued(&self, port: Port, vl: Vl) -> u32 {
        self.channels[self.channel(port, vl)].queued
    }

    /// The bytes ahead of a new packet: those queued here, and those in the buffer beyond.
    #[inline]
    pub fn backlog(&self, port: Port, vl: Vl) -> u32 {
        let channel = &self.channels[self.channel(port, vl)];
        channel.queued + self.buffer.saturating_sub(channel.credits.max(0) as u32 * BLOCK)
    }
}

pub(in crate::sim) trait Forwarding {
    fn choose(&mut self, request: &Request, outputs: &Outputs) -> Choice;

    fn report(&self, counters: &mut Counters);
}
