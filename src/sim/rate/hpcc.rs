//! HPCC (Li et al., SIGCOMM 2019): every switch writes its queue and its bytes sent into each
//! packet, and the source sizes its window to hold the busiest link at η.

use serde::{Deserialize, Serialize};

use super::{FLOOR, InFlight, base_rtt, line_rate, pace};
use crate::error::Result;
use crate::fabric::Gbps;
use crate::sim::net::Net;
use crate::sim::packet::{Kind, Packet};
use crate::sim::settings::{PERIODS, within};
use crate::sim::slots::{Counters, RateControl};
use crate::sim::table::{FlowId, LinkId, PacketId, Table};
use crate::sim::{Bytes, Picos};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct HpccSettings {
    pub eta: f64,
    /// The round trips of additive increase before a multiplicative one.
    pub max_stage: u32,
    /// The additive increase, as a share of the first window.
    pub additive: f64,
    /// By default the fabric's longest, and at least 32 packet times.
    pub base_rtt: Option<Picos>,
    /// What telemetry adds to each data packet's headers.
    pub telemetry: Bytes,
}

impl Default for HpccSettings {
    fn default() -> HpccSettings {
        HpccSettings { eta: 0.95, max_stage: 0, additive: 0.015, base_rtt: None, telemetry: Bytes(42) }
    }
}

impl HpccSettings {
    pub(in crate::sim) fn check(&self) -> Result<()> {
        within("hpcc.eta", self.eta, 0.1..=1.0)?;
        within("hpcc.additive", self.additive, 0.0..=1.0)?;
        within("hpcc.base_rtt", self.base_rtt, PERIODS)?;
        within("hpcc.telemetry", self.telemetry, Bytes(0)..=Bytes(1 << 10))
    }
}

/// One switch's record.
#[derive(Clone, Copy, Debug)]
struct Hop {
    link: LinkId,
    queue: u32,
    time: Picos,
    sent: u64,
}

#[derive(Clone, Debug, Default)]
struct State {
    /// Windows are shares of the first, the line rate times the base round trip.
    window: f64,
    reference: f64,
    utilisation: f64,
    stage: u32,
    /// The acknowledgement of a packet sent from then on moves the reference.
    updated: Picos,
    hops: Vec<Hop>,
    in_flight: InFlight,
}

struct Law<'a> {
    settings: &'a HpccSettings,
    base_rtt: Picos,
}

impl Law<'_> {
    /// Updates the estimate of the busiest link's load. False if the route has changed.
    fn measure(&self, flow: &mut State, hops: &[Hop], rate: impl Fn(LinkId) -> Gbps) -> bool {
        let base = self.base_rtt.0 as f64;
        let known =
            hops.iter().zip(&flow.hops).filter(|(new, old)| new.link == old.link && new.time > old.time);
        let loads = known.map(|(new, old)| {
            let (span, bytes_per_pico) = ((new.time - old.time).0 as f64, rate(new.link).0 / 8e3);
            let load = (f64::from(new.queue.min(old.queue)) / base + (new.sent - old.sent) as f64 / span)
                / bytes_per_pico;
            (load, span.min(base) / base)
        });
        let Some((load, weight)) = loads.max_by(|a, b| a.0.total_cmp(&b.0)) else { return false };
        flow.utilisation = (1.0 - weight) * flow.utilisation + weight * load;
        true
    }

    fn resize(&self, flow: &mut State, moves_reference: bool) {
        let HpccSettings { eta, max_stage, additive, .. } = *self.settings;
        let multiplies = flow.utilisation >= eta || flow.stage >= max_stage;
        let scaled = if multiplies { flow.reference * eta / flow.utilisation } else { flow.reference };
        flow.window = (scaled + additive).clamp(FLOOR, 1.0);
        if moves_reference {
            flow.stage = if multiplies { 0 } else { flow.stage + 1 };
            flow.reference = flow.window;
        }
    }
}

pub(in crate::sim) struct Hpcc<'a> {
    law: Law<'a>,
    flows: Table<FlowId, State>,
    telemetry: Table<PacketId, Vec<Hop>>,
    updates: u64,
}

impl<'a> Hpcc<'a> {
    pub fn new(net: &Net<'a>) -> Hpcc<'a> {
        let settings = &net.model.settings.hpcc;
        let law = Law { settings, base_rtt: settings.base_rtt.unwrap_or(base_rtt(net)) };
        Hpcc { law, flows: Table::default(), telemetry: Table::default(), updates: 0 }
    }

    /// A flow's rate in Gb/s, and its window in bytes.
    fn limits(&self, net: &Net, flow: FlowId) -> (f64, f64) {
        let rate = self.flows[flow].window * line_rate(net, flow);
        (rate, self.law.base_rtt.carries(Gbps(rate)).0 as f64)
    }
}

impl RateControl for Hpcc<'_> {
    fn open(&mut self, _: &Net, flow: FlowId) {
        let state = self.flows.entry(flow);
        let mut hops = std::mem::take(&mut state.hops);
        hops.clear();
        *state = State {
            window: 1.0,
            reference: 1.0,
            utilisation: self.law.settings.eta,
            hops,
            ..State::default()
        };
    }

    fn sent(&mut self, net: &mut Net, packet: PacketId) {
        let flow = net.packets[packet].flow;
        let (rate, window) = self.limits(net, flow);
        self.telemetry.entry(packet).clear();
        pace(net, packet, rate);
        self.flows[flow].in_flight.add(net, packet, window);
    }

    fn forwarded(&mut self, net: &Net, link: LinkId, packet: PacketId) {
        let queue = net.channel(link, net.packets[packet].out_vl).queued;
        self.telemetry[packet].push(Hop { link, queue, time: net.now, sent: net.links[link].sent_bytes });
    }

    fn received(&mut self, net: &mut Net, packet: PacketId) {
        let ack = net.echo(Kind::Feedback, packet);
        let hops = std::mem::take(&mut self.telemetry[packet]);
        self.telemetry[packet] = std::mem::replace(self.telemetry.entry(ack), hops);
    }

    fn feedback(&mut self, net: &mut Net, ack: PacketId) {
        let Packet { flow, time, .. } = net.packets[ack];
        let (state, hops) = (&mut self.flows[flow], &mut self.telemetry[ack]);
        if self.law.measure(state, hops, |link| net.links[link].pace.rate()) {
            // The estimate lags by the base round trip, so on a shorter route a cut at each
            // real one would answer the same load several times.
            let moves_reference = time >= state.updated && net.now >= state.updated + self.law.base_rtt;
            self.law.resize(state, moves_reference);
            if moves_reference {
                state.updated = net.now;
                self.updates += 1;
            }
        }
        std::mem::swap(&mut state.hops, hops);
        let window = self.limits(net, flow).1;
        self.flows[flow].in_flight.acknowledge(net, ack, window);
    }

    fn rests_at(&self, _: &Net, flow: FlowId) -> Picos {
        let state = &self.flows[flow];
        if state.window < 1.0 { state.updated + self.law.base_rtt * 4 } else { Picos::ZERO }
    }

    fn report(&self, counters: &mut Counters) {
        counters.insert("hpcc.updates".into(), self.updates as f64);
    }
}

#[cfg(test)]
mod tests {
    use super::super::assert_close;
    use super::*;

    /// Two links that carry 10,000 bytes in a microsecond; the first is half used.
    fn hops(us: u64, queue: u32, sent: u64) -> Vec<Hop> {
        let time = Picos::us(us);
        vec![
            Hop { link: LinkId(1), queue: 0, time, sent: 5_000 * us },
            Hop { link: LinkId(2), queue, time, sent },
        ]
    }

    #[test]
    fn a_trace_of_cuts_and_increases() {
        let settings = HpccSettings { eta: 0.9, max_stage: 1, additive: 0.01, ..HpccSettings::default() };
        let law = Law { settings: &settings, base_rtt: Picos::us(10) };
        let mut flow = State {
            window: 1.0,
            reference: 1.0,
            utilisation: 1.0,
            hops: hops(0, 100_000, 0),
            ..State::default()
        };
        let mut ack = |hops: Vec<Hop>, moves_reference, utilisation, window| {
            assert!(law.measure(&mut flow, &hops, |_| Gbps(80.0)));
            law.resize(&mut flow, moves_reference);
            flow.hops = hops;
            assert_close(flow.utilisation, utilisation);
            assert_close(flow.window, window);
        };
        // A full link and the lesser queue, one round trip's worth, make 2, for half a round trip.
        ack(hops(5, 150_000, 50_000), false, 1.5, 0.61);
        // The reference has not moved, so the second cut does not add to the first.
        ack(hops(15, 80_000, 150_000), true, 1.8, 0.51);
        // Under η: one additive step, and then a multiplicative one by the busier first link.
        ack(hops(25, 0, 210_000), true, 0.6, 0.52);
        ack(hops(35, 0, 220_000), true, 0.5, 0.946);
    }
}
