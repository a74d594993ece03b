//! TIMELY (Mittal et al., SIGCOMM 2015): the source follows the gradient of the round-trip time
//! while that lies between two thresholds.

use serde::{Deserialize, Serialize};

use super::{FLOOR, base_rtt, line_rate, pace};
use crate::error::Result;
use crate::sim::net::Net;
use crate::sim::packet::{Kind, Packet};
use crate::sim::settings::{PERIODS, within};
use crate::sim::slots::{Counters, RateControl};
use crate::sim::table::{FlowId, PacketId, Table};
use crate::sim::{Bytes, Picos};

/// After this many falling round trips in a row, the increase is as many times larger.
const HYPER: u32 = 5;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct TimelySettings {
    /// By default a round trip and the time to drain one `switch.buffer`.
    pub t_low: Option<Picos>,
    /// By default four times `t_low`.
    pub t_high: Option<Picos>,
    /// What the gradient is relative to: by default `t_low`.
    pub min_rtt: Option<Picos>,
    /// The weight of the newest difference of round trips.
    pub alpha: f64,
    pub beta: f64,
    /// The additive increase, as a share of the line rate.
    pub additive: f64,
}

impl Default for TimelySettings {
    fn default() -> TimelySettings {
        TimelySettings { t_low: None, t_high: None, min_rtt: None, alpha: 0.875, beta: 0.8, additive: 0.005 }
    }
}

impl TimelySettings {
    pub(in crate::sim) fn check(&self) -> Result<()> {
        within("timely.t_low", self.t_low, PERIODS)?;
        within("timely.t_high", self.t_high, self.t_low.unwrap_or(*PERIODS.start())..=*PERIODS.end())?;
        within("timely.min_rtt", self.min_rtt, PERIODS)?;
        within("timely.alpha", self.alpha, 0.0..=1.0)?;
        within("timely.beta", self.beta, 0.0..=1.0)?;
        within("timely.additive", self.additive, 1e-5..=1.0)
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct State {
    /// A share of the line rate.
    rate: f64,
    last_rtt: Option<Picos>,
    /// In picoseconds.
    difference: f64,
    falling: u32,
    /// When the last sample was taken.
    updated: Picos,
}

struct Law<'a> {
    settings: &'a TimelySettings,
    t_low: Picos,
    t_high: Picos,
    min_rtt: Picos,
}

impl Law<'_> {
    fn sample(&self, flow: &mut State, rtt: Picos) {
        let TimelySettings { alpha, beta, additive, .. } = *self.settings;
        let newest = rtt.0 as f64 - flow.last_rtt.replace(rtt).unwrap_or(rtt).0 as f64;
        flow.difference = (1.0 - alpha) * flow.difference + alpha * newest;
        let gradient = flow.difference / self.min_rtt.0 as f64;
        let between = (self.t_low..=self.t_high).contains(&rtt);
        flow.falling = if between && gradient <= 0.0 { flow.falling + 1 } else { 0 };
        let rate = match () {
            _ if rtt < self.t_low => flow.rate + additive,
            _ if rtt > self.t_high => flow.rate * (1.0 - beta * (1.0 - self.t_high.0 as f64 / rtt.0 as f64)),
            _ if flow.falling >= HYPER => flow.rate + f64::from(HYPER) * additive,
            _ if gradient <= 0.0 => flow.rate + additive,
            _ => flow.rate * (1.0 - beta * gradient.min(1.0)),
        };
        flow.rate = rate.clamp(FLOOR, 1.0);
    }
}

pub(in crate::sim) struct Timely<'a> {
    law: Law<'a>,
    /// The least time between two samples.
    spacing: Picos,
    flows: Table<FlowId, State>,
    cuts: u64,
}

impl<'a> Timely<'a> {
    pub fn new(net: &Net<'a>) -> Timely<'a> {
        let (settings, scale) = (&net.model.settings.timely, &net.model.scale);
        let scaled = scale.round_trip + Bytes(scale.buffer.into()).time_at(scale.rate);
        let t_low = settings.t_low.unwrap_or(scaled.min(settings.t_high.unwrap_or(Picos::LIMIT)));
        let (t_high, min_rtt) = (settings.t_high.unwrap_or(t_low * 4), settings.min_rtt.unwrap_or(t_low));
        Timely {
            law: Law { settings, t_low, t_high, min_rtt },
            spacing: base_rtt(net),
            flows: Table::default(),
            cuts: 0,
        }
    }
}

impl RateControl for Timely<'_> {
    fn open(&mut self, _: &Net, flow: FlowId) {
        *self.flows.entry(flow) = State { rate: 1.0, ..State::default() };
    }

    fn sent(&mut self, net: &mut Net, packet: PacketId) {
        let flow = net.packets[packet].flow;
        pace(net, packet, self.flows[flow].rate * line_rate(net, flow));
    }

    fn received(&mut self, net: &mut Net, packet: PacketId) {
        net.echo(Kind::Feedback, packet);
    }

    fn feedback(&mut self, net: &mut Net, packet: PacketId) {
        let Packet { flow, time, .. } = net.packets[packet];
        let state = &mut self.flows[flow];
        if net.now >= state.updated + self.spacing {
            let before = state.rate;
            self.law.sample(state, net.now - time);
            state.updated = net.now;
            self.cuts += u64::from(state.rate < before);
        }
    }

    fn rests_at(&self, _: &Net, flow: FlowId) -> Picos {
        let state = &self.flows[flow];
        if state.rate < 1.0 { state.updated + self.law.t_high } else { Picos::ZERO }
    }

    fn report(&self, counters: &mut Counters) {
        counters.insert("timely.cuts".into(), self.cuts as f64);
    }
}

#[cfg(test)]
mod tests {
    use super::super::assert_close;
    use super::*;

    #[test]
    fn a_trace_through_all_five_cases() {
        let settings = TimelySettings { alpha: 0.5, beta: 0.8, additive: 0.01, ..TimelySettings::default() };
        let law =
            Law { settings: &settings, t_low: Picos::us(50), t_high: Picos::us(500), min_rtt: Picos::us(20) };
        let mut flow = State { rate: 0.5, ..State::default() };
        // Below the low threshold; then a difference of 10 µs, a gradient of 0.5, cuts by 0.4; the
        // difference then is 0, and 0 four more times, the last of which is hyper; above the high
        // threshold the cut is 0.8 × (1 − 500/1000).
        let trace = [
            (40, 0.51),
            (60, 0.306),
            (50, 0.316),
            (50, 0.326),
            (50, 0.336),
            (50, 0.346),
            (50, 0.396),
            (1000, 0.2376),
        ];
        for (rtt, rate) in trace {
            law.sample(&mut flow, Picos::us(rtt));
            assert_close(flow.rate, rate);
        }
    }
}
