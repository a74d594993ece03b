//! The lossless transport with one acknowledgement per message, which costs bandwidth and nothing else.

use crate::sim::net::Net;
use crate::sim::packet::{Kind, Signal};
use crate::sim::slots::Transport;
use crate::sim::table::PacketId;

pub(in crate::sim) struct Acknowledge;

impl Transport for Acknowledge {
    fn received(&mut self, net: &mut Net, packet: PacketId, completes: bool) {
        if completes {
            net.echo(Kind::Transport(Signal::Ack), packet);
        }
    }
}
