//! TIMELY (Mittal et al., SIGCOMM 2015): the source follows the gradient of the round-trip time
//! while that lies between two thresholds.

use serde::{Deserialize, Serialize};

use super::FLOOR;
use crate::error::Result;
use crate::sim::limits::{PERIODS, within};
use crate::sim::slots::{
    Feedback, FlowContext, Mechanism, Needs, Offer, Pacing, PerFlow, RateControl, Rng, Role, Setup, Slots,
};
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

impl Mechanism for TimelySettings {
    fn offers(&self) -> Vec<Offer> {
        vec![Role::Cc.offer("timely", Needs { pfc: true, control_lane: true, ..Needs::default() })]
    }

    fn check(&self) -> Result<()> {
        within("timely.t_low", self.t_low, PERIODS)?;
        within("timely.t_high", self.t_high, self.t_low.unwrap_or(*PERIODS.start())..=*PERIODS.end())?;
        within("timely.min_rtt", self.min_rtt, PERIODS)?;
        within("timely.alpha", self.alpha, 0.0..=1.0)?;
        within("timely.beta", self.beta, 0.0..=1.0)?;
        within("timely.additive", self.additive, 1e-5..=1.0)
    }

    fn install<'a>(&'a self, _: &str, setup: Setup<'a>, _: &mut Rng, slots: &mut Slots<'a>) {
        slots.rate = PerFlow::slot(Timely::new(self, setup));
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

struct Timely<'a> {
    law: Law<'a>,
    cuts: u64,
}

impl<'a> Timely<'a> {
    fn new(settings: &'a TimelySettings, Setup { scale, .. }: Setup) -> Timely<'a> {
        let scaled = scale.round_trip + Bytes(scale.buffer.into()).time_at(scale.rate);
        let t_low = settings.t_low.unwrap_or(scaled.min(settings.t_high.unwrap_or(Picos::LIMIT)));
        let (t_high, min_rtt) = (settings.t_high.unwrap_or(t_low * 4), settings.min_rtt.unwrap_or(t_low));
        Timely { law: Law { settings, t_low, t_high, min_rtt }, cuts: 0 }
    }
}

impl RateControl for Timely<'_> {
    type Flow = State;

    fn on_open(&mut self, _: &FlowContext) -> State {
        State { rate: 1.0, ..State::default() }
    }

    fn on_send(&mut self, flow: &mut State, at: &FlowContext, bytes: u16) -> Pacing {
        Pacing::at_rate(flow.rate * at.line_rate, bytes)
    }

    fn on_feedback(&mut self, flow: &mut State, at: &FlowContext, feedback: &Feedback) -> Option<f64> {
        if at.now >= flow.updated + at.base_rtt {
            let before = flow.rate;
            self.law.sample(flow, at.now - feedback.sent_at);
            flow.updated = at.now;
            self.cuts += u64::from(flow.rate < before);
        }
        None
    }

    fn rests_at(&self, flow: &State, _: &FlowContext) -> Picos {
        if flow.rate < 1.0 { flow.updated + self.law.t_high } else { Picos::ZERO }
    }

    fn counters(&self) -> Vec<(&'static str, u64)> {
        vec![("timely.cuts", self.cuts)]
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
