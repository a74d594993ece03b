//! Calls the rate control, and holds flows back as it decides.

use super::Kernel;
use crate::sim::Picos;
use crate::sim::network::Net;
use crate::sim::packet::{Packet, Payload};
use crate::sim::slots::{Feedback, FlowContext, HopRecord};
use crate::sim::table::{FlowId, LinkId, PacketId, Table};

/// What the switches have written into packets. The vectors are swapped and reused, so few are ever allocated.
#[derive(Default)]
pub(super) struct Telemetry {
    by_packet: Table<PacketId, Vec<HopRecord>>,
    /// The telemetry in each flow's last acknowledgement.
    by_flow: Table<FlowId, Vec<HopRecord>>,
}

impl Telemetry {
    /// A data packet leaves a switch by `link`.
    #[inline]
    pub fn record(&mut self, net: &Net, link: LinkId, packet: PacketId) {
        let (queue, state) = (net.channel(link, net.packets[packet].out_vl).queued, &net.links[link]);
        let record =
            HopRecord { link, rate: state.pace.rate(), queue, time: net.now, sent: state.sent_bytes };
        self.by_packet[packet].push(record);
    }
}

#[inline]
fn context(net: &Net, flow: FlowId) -> FlowContext {
    let (model, source) = (net.model, net.flows[flow].source);
    FlowContext {
        now: net.now,
        line_rate: model.line_rate(source).0,
        base_rtt: model.scale.base_rtt(),
        source: source.0,
    }
}

impl Kernel<'_> {
    pub(super) fn open_rate_control(&mut self, flow: FlowId) {
        let Some(rate) = &mut self.slots.rate else { return };
        rate.open(flow, &context(&self.net, flow));
        self.telemetry.iter_mut().for_each(|telemetry| telemetry.by_flow.entry(flow).clear());
    }

    /// The time from which an idle flow's state may be dropped.
    #[inline]
    pub(super) fn rests_at(&self, flow: FlowId) -> Picos {
        self.slots.rate.as_ref().map_or(Picos::ZERO, |rate| rate.rests_at(flow, &context(&self.net, flow)))
    }

    /// A data packet has left its source.
    #[inline]
    pub(super) fn pace(&mut self, id: PacketId) {
        let Some(rate) = &mut self.slots.rate else { return };
        let Packet { flow, bytes, .. } = self.net.packets[id];
        let (not_before, is_full) = rate.sent(flow, &context(&self.net, flow), bytes);
        let flow = &mut self.net.flows[flow];
        (flow.not_before, flow.closed) = (not_before, is_full.unwrap_or(false));
        self.clear_telemetry(id);
    }

    #[inline]
    pub(super) fn clear_telemetry(&mut self, id: PacketId) {
        self.telemetry.iter_mut().for_each(|telemetry| telemetry.by_packet.entry(id).clear());
    }

    /// A data packet has reached its destination, which may answer it.
    #[inline]
    pub(super) fn send_feedback(&mut self, id: PacketId) {
        let Some(rate) = &mut self.slots.rate else { return };
        let Packet { flow, time, bytes, marked, .. } = self.net.packets[id];
        let Some(marked) = rate.arrived(flow, &context(&self.net, flow), marked) else { return };
        let answer = self.net.send_answer(Payload::Feedback { sent_at: time, bytes, marked }, flow);
        if let Some(Telemetry { by_packet, .. }) = &mut self.telemetry {
            let hops = std::mem::take(&mut by_packet[id]);
            by_packet[id] = std::mem::replace(by_packet.entry(answer), hops);
        }
    }

    /// So many of a flow's bytes will never be answered.
    pub(super) fn reopen_window(&mut self, flow: FlowId, bytes: u16) {
        if let Some(rate) = &mut self.slots.rate {
            rate.lost(flow, bytes);
            self.net.flows[flow].closed = false;
        }
    }

    /// Feedback from the destination has reached the source.
    pub(super) fn take_feedback(&mut self, id: PacketId) {
        let (Some(rate), Payload::Feedback { sent_at, bytes, marked }) =
            (&mut self.slots.rate, self.net.payloads[id])
        else {
            return;
        };
        let flow = self.net.packets[id].flow;
        let mut feedback = Feedback { sent_at, bytes, marked, hops: &[], earlier_hops: &[] };
        if let Some(Telemetry { by_packet, by_flow }) = &mut self.telemetry {
            std::mem::swap(&mut by_packet[id], &mut by_flow[flow]);
            (feedback.hops, feedback.earlier_hops) = (&by_flow[flow], &by_packet[id]);
        }
        let is_full = rate.answered(flow, &context(&self.net, flow), &feedback);
        self.net.flows[flow].closed = is_full.unwrap_or(false);
    }
}
