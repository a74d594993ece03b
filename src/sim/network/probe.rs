//! What mechanisms may read from the ports.

use super::Net;
use crate::sim::Picos;
use crate::sim::packet::{Lane, Packet, PacketKind};
use crate::sim::slots::{LongQueue, Output, Probe, Queued};
use crate::sim::table::LinkId;

impl Net<'_> {
    /// The output that a packet in a switch requests, which is `link`.
    #[inline]
    pub fn output_state(&self, link: LinkId, packet: &Packet) -> Output {
        let channel = self.channel_id(link, packet.out_vl);
        let queued = self.channels[channel].queued;
        Output {
            channel,
            port: packet.out_port,
            rate: self.links[link].pace.rate(),
            faces_host: self.links[link].faces_host(),
            queued,
            was_starved: queued > 0 && self.starved_since(link, packet.out_vl, packet.arrived),
        }
    }
}

impl Probe for Net<'_> {
    fn long_queues(&self, link: LinkId, threshold: u64, since: Picos) -> Vec<LongQueue> {
        let queued = |packet: &Packet| {
            let (flow, model) = (&self.flows[packet.flow], self.model);
            Queued {
                flow: packet.flow,
                dlid: packet.dlid,
                bytes: packet.bytes,
                first_link: model.adapter_link(flow.source),
                last_link: model.wiring.reverse[model.adapter_link(flow.destination)],
            }
        };
        let long = self.channels_of(link).filter(|&id| u64::from(self.channels[id].queued) > threshold);
        let queue = |channel| {
            let waiting = self.waiting_for(channel).map(|id| &self.packets[id]);
            let bound =
                waiting.filter(|packet| packet.kind == PacketKind::Data && self.output(packet) == link);
            LongQueue {
                was_starved: self.starved_since(link, self.link_and_vl(channel).1, since),
                packets: bound.map(queued).collect(),
            }
        };
        long.map(queue).collect()
    }

    fn time_in_use(&self, link: LinkId) -> Picos {
        self.busy_time(link) + self.stall_time(link)
    }

    fn holds(&self, link: LinkId, lane: Lane) -> bool {
        self.channels_of(link).skip(lane.0.into()).any(|id| self.channels[id].held > 0)
    }
}
