//! HPCC (Li et al., SIGCOMM 2019): every switch writes its queue and its bytes sent into each
//! packet, and the source sizes its window to hold the busiest link at η.

use serde::{Deserialize, Serialize};

use super::FLOOR;
use crate::error::Result;
use crate::fabric::Gbps;
use crate::sim::limits::{PERIODS, within};
use crate::sim::slots::{
    Feedback, FlowContext, HopRecord, Mechanism, Needs, Offer, Pacing, PerFlow, RateControl, Rng, Role,
    Setup, Slots,
};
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

impl Mechanism for HpccSettings {
    fn offers(&self) -> Vec<Offer> {
        let needs =
            Needs { pfc: true, control_lane: true, telemetry: Some(self.telemetry), ..Needs::default() };
        vec![Role::Cc.offer("hpcc", needs)]
    }

    fn check(&self) -> Result<()> {
        within("hpcc.eta", self.eta, 0.1..=1.0)?;
        within("hpcc.additive", self.additive, 0.0..=1.0)?;
        within("hpcc.base_rtt", self.base_rtt, PERIODS)?;
        within("hpcc.telemetry", self.telemetry, Bytes(0)..=Bytes(1 << 10))
    }

    fn install<'a>(&'a self, _: &str, setup: Setup<'a>, _: &mut Rng, slots: &mut Slots<'a>) {
        let law = Law { settings: self, base_rtt: self.base_rtt.unwrap_or(setup.scale.base_rtt()) };
        slots.rate = PerFlow::slot(Hpcc { law, updates: 0 });
    }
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
}

struct Law<'a> {
    settings: &'a HpccSettings,
    base_rtt: Picos,
}

impl Law<'_> {
    /// Updates the estimate of the busiest link's load. False if the route has changed.
    fn measure(&self, flow: &mut State, hops: &[HopRecord], earlier: &[HopRecord]) -> bool {
        let base = self.base_rtt.0 as f64;
        let known = hops.iter().zip(earlier).filter(|(new, old)| new.link == old.link && new.time > old.time);
        let loads = known.map(|(new, old)| {
            let (span, bytes_per_pico) = ((new.time - old.time).0 as f64, new.rate.0 / 8e3);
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

struct Hpcc<'a> {
    law: Law<'a>,
    updates: u64,
}

impl Hpcc<'_> {
    fn window(&self, flow: &State, at: &FlowContext) -> Option<f64> {
        Some(self.law.base_rtt.carries(Gbps(flow.window * at.line_rate)).0 as f64)
    }
}

impl RateControl for Hpcc<'_> {
    type Flow = State;

    fn on_open(&mut self, _: &FlowContext) -> State {
        State { window: 1.0, reference: 1.0, utilisation: self.law.settings.eta, ..State::default() }
    }

    fn on_send(&mut self, flow: &mut State, at: &FlowContext, bytes: u16) -> Pacing {
        Pacing::at_rate(flow.window * at.line_rate, bytes).with_window(self.window(flow, at))
    }

    fn on_feedback(&mut self, flow: &mut State, at: &FlowContext, feedback: &Feedback) -> Option<f64> {
        if self.law.measure(flow, feedback.hops, feedback.earlier_hops) {
            // The estimate lags by the base round trip, so on a shorter route a cut at each
            // real one would answer the same load several times.
            let moves_reference =
                feedback.sent_at >= flow.updated && at.now >= flow.updated + self.law.base_rtt;
            self.law.resize(flow, moves_reference);
            if moves_reference {
                flow.updated = at.now;
                self.updates += 1;
            }
        }
        self.window(flow, at)
    }

    fn rests_at(&self, flow: &State, _: &FlowContext) -> Picos {
        if flow.window < 1.0 { flow.updated + self.law.base_rtt * 4 } else { Picos::ZERO }
    }

    fn counters(&self) -> Vec<(&'static str, u64)> {
        vec![("hpcc.updates", self.updates)]
    }
}

#[cfg(test)]
mod tests {
    use super::super::assert_close;
    use super::*;
    use crate::sim::table::LinkId;

    /// Two links that carry 10,000 bytes in a microsecond; the first is half used.
    fn hops(us: u64, queue: u32, sent: u64) -> Vec<HopRecord> {
        let time = Picos::us(us);
        vec![
            HopRecord { link: LinkId(1), rate: Gbps(80.0), queue: 0, time, sent: 5_000 * us },
            HopRecord { link: LinkId(2), rate: Gbps(80.0), queue, time, sent },
        ]
    }

    #[test]
    fn a_trace_of_cuts_and_increases() {
        let settings = HpccSettings { eta: 0.9, max_stage: 1, additive: 0.01, ..HpccSettings::default() };
        let law = Law { settings: &settings, base_rtt: Picos::us(10) };
        let mut flow = State { window: 1.0, reference: 1.0, utilisation: 1.0, ..State::default() };
        let mut earlier = hops(0, 100_000, 0);
        let mut ack = |hops: Vec<HopRecord>, moves_reference, utilisation, window| {
            assert!(law.measure(&mut flow, &hops, &earlier));
            law.resize(&mut flow, moves_reference);
            earlier = hops;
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
