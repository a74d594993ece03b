//! DCQCN (Zhu et al., SIGCOMM 2015): the destination turns ECN marks into CNPs, and the source
//! cuts its rate by α / 2 and climbs back by fast recovery, additive and hyper increase.

use serde::{Deserialize, Serialize};

use super::FLOOR;
use crate::error::Result;
use crate::fabric::Gbps;
use crate::sim::limits::{PERIODS, within};
use crate::sim::slots::{
    Feedback, FlowContext, Mechanism, Needs, Offer, Pacing, PerFlow, RateControl, Rng, Role, Setup, Slots,
};
use crate::sim::{Bytes, Picos};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct DcqcnSettings {
    pub g: f64,
    /// The least time between a flow's CNPs: by default a round trip and the time to drain
    /// `ecn.kmax`, and at most 50 µs.
    pub cnp_interval: Option<Picos>,
    /// α decays after this long without a CNP: by default 1.1 × `cnp_interval`.
    pub alpha_timer: Option<Picos>,
    /// The rate rises after this long without one: by default 1.1 × `cnp_interval`.
    pub rate_timer: Option<Picos>,
    /// It also rises after this many bytes: by default what a link carries in four `rate_timer`s.
    pub byte_counter: Option<Bytes>,
    /// The steps of fast recovery.
    pub fast_recovery: u32,
    /// Additive and hyper increase, as shares of the line rate.
    pub additive: f64,
    pub hyper: f64,
    /// Every CNP lowers the target rate. If false, only one that follows an increase does.
    pub clamp_target: bool,
    /// Also limit the bytes in flight to the rate times the base round trip.
    pub window: bool,
}

impl Default for DcqcnSettings {
    fn default() -> DcqcnSettings {
        DcqcnSettings {
            g: 1.0 / 256.0,
            cnp_interval: None,
            alpha_timer: None,
            rate_timer: None,
            byte_counter: None,
            fast_recovery: 5,
            additive: 0.002,
            hyper: 0.005,
            clamp_target: false,
            window: false,
        }
    }
}

impl Mechanism for DcqcnSettings {
    fn offers(&self) -> Vec<Offer> {
        let needs = Needs {
            pfc: true,
            reads_marks: true,
            detector: Some("red"),
            control_lane: true,
            ..Needs::default()
        };
        vec![Role::Cc.offer("dcqcn", needs)]
    }

    fn check(&self) -> Result<()> {
        within("dcqcn.g", self.g, 0.0..=1.0)?;
        within("dcqcn.alpha_timer", self.alpha_timer, PERIODS)?;
        within("dcqcn.rate_timer", self.rate_timer, PERIODS)?;
        within("dcqcn.cnp_interval", self.cnp_interval, PERIODS)?;
        within("dcqcn.byte_counter", self.byte_counter, Bytes(1_000)..=Bytes::LIMIT)?;
        within("dcqcn.fast_recovery", self.fast_recovery, 0..=1_000)?;
        within("dcqcn.additive", self.additive, 1e-5..=1.0)?;
        within("dcqcn.hyper", self.hyper, 0.0..=1.0)
    }

    fn install<'a>(&'a self, _: &str, setup: Setup<'a>, _: &mut Rng, slots: &mut Slots<'a>) {
        slots.rate = PerFlow::slot(Dcqcn::new(self, setup));
    }
}

/// Rates are shares of the line rate.
#[derive(Clone, Copy, Debug, Default)]
struct Reaction {
    rate: f64,
    target: f64,
    alpha: f64,
    /// When the two timers were last started; `None` before the first CNP.
    timers: Option<(Picos, Picos)>,
    bytes: u64,
    /// The increases by time and by bytes since the last CNP.
    stages: (u32, u32),
}

impl Reaction {
    const START: Reaction =
        Reaction { rate: 1.0, target: 1.0, alpha: 1.0, timers: None, bytes: 0, stages: (0, 0) };
}

struct Law<'a> {
    settings: &'a DcqcnSettings,
    alpha_timer: Picos,
    rate_timer: Picos,
    byte_counter: u64,
}

impl Law<'_> {
    /// Fires the timers that have run out since the flow was last looked at.
    fn advance(&self, flow: &mut Reaction, now: Picos) {
        let Some((mut alpha_at, mut rate_at)) = flow.timers else { return };
        let decays = (now - alpha_at).0 / self.alpha_timer.0;
        flow.alpha *= (1.0 - self.settings.g).powi(decays.min(1 << 30) as i32);
        alpha_at += self.alpha_timer * decays;
        while rate_at + self.rate_timer <= now {
            rate_at = if flow.rate < 1.0 { rate_at + self.rate_timer } else { now };
            flow.stages.0 += 1;
            self.increase(flow);
        }
        flow.timers = Some((alpha_at, rate_at));
    }

    fn increase(&self, flow: &mut Reaction) {
        let ((timer, bytes), fast) = (flow.stages, self.settings.fast_recovery);
        if timer.min(bytes) > fast {
            flow.target += f64::from(timer.min(bytes) - fast) * self.settings.hyper;
        } else if timer.max(bytes) > fast {
            flow.target += self.settings.additive;
        }
        flow.target = flow.target.min(1.0);
        flow.rate = (flow.rate + flow.target) / 2.0;
    }

    fn sent(&self, flow: &mut Reaction, now: Picos, bytes: u64) {
        if flow.timers.is_some() {
            self.advance(flow, now);
            flow.bytes += bytes;
            while flow.bytes >= self.byte_counter {
                flow.bytes -= self.byte_counter;
                flow.stages.1 += 1;
                self.increase(flow);
            }
        }
    }

    fn cnp(&self, flow: &mut Reaction, now: Picos) {
        self.advance(flow, now);
        if self.settings.clamp_target || flow.stages != (0, 0) {
            flow.target = flow.rate;
        }
        flow.rate = (flow.rate * (1.0 - flow.alpha / 2.0)).max(FLOOR);
        flow.alpha = (1.0 - self.settings.g) * flow.alpha + self.settings.g;
        (flow.timers, flow.bytes, flow.stages) = (Some((now, now)), 0, (0, 0));
    }
}

#[derive(Clone, Copy, Default)]
struct State {
    reaction: Reaction,
    last_sent: Picos,
    /// At the destination: when the next CNP may go.
    next_cnp: Picos,
}

struct Dcqcn<'a> {
    law: Law<'a>,
    cnp_interval: Picos,
    cnps: u64,
}

impl<'a> Dcqcn<'a> {
    fn new(settings: &'a DcqcnSettings, Setup { scale, kmax, .. }: Setup) -> Dcqcn<'a> {
        let feedback = scale.round_trip + kmax.time_at(scale.rate);
        let cnp_interval = settings.cnp_interval.unwrap_or(feedback.min(Picos::us(50)));
        let rate_timer = settings.rate_timer.unwrap_or(cnp_interval.times(1.1));
        let law = Law {
            settings,
            alpha_timer: settings.alpha_timer.unwrap_or(cnp_interval.times(1.1)),
            rate_timer,
            byte_counter: settings.byte_counter.unwrap_or((rate_timer * 4).carries(scale.rate)).0.max(1_000),
        };
        Dcqcn { law, cnp_interval, cnps: 0 }
    }

    fn window(&self, flow: &State, at: &FlowContext) -> Option<f64> {
        self.law
            .settings
            .window
            .then(|| at.base_rtt.carries(Gbps(flow.reaction.rate * at.line_rate)).0 as f64)
    }
}

impl RateControl for Dcqcn<'_> {
    type Flow = State;

    fn on_open(&mut self, _: &FlowContext) -> State {
        State { reaction: Reaction::START, ..State::default() }
    }

    fn on_send(&mut self, flow: &mut State, at: &FlowContext, bytes: u16) -> Pacing {
        self.law.sent(&mut flow.reaction, at.now, bytes.into());
        flow.last_sent = at.now;
        Pacing::at_rate(flow.reaction.rate * at.line_rate, bytes).with_window(self.window(flow, at))
    }

    fn on_arrival(&mut self, flow: &mut State, at: &FlowContext, marked: bool) -> Option<bool> {
        let is_cnp = marked && at.now >= flow.next_cnp;
        if is_cnp {
            flow.next_cnp = at.now + self.cnp_interval;
        }
        (is_cnp || self.law.settings.window).then_some(is_cnp)
    }

    fn on_feedback(&mut self, flow: &mut State, at: &FlowContext, feedback: &Feedback) -> Option<f64> {
        if feedback.marked {
            self.law.cnp(&mut flow.reaction, at.now);
            self.cnps += 1;
        }
        self.window(flow, at)
    }

    fn rests_at(&self, flow: &State, _: &FlowContext) -> Picos {
        let recovery = self.law.rate_timer * (2 * u64::from(self.law.settings.fast_recovery));
        flow.reaction.timers.map_or(Picos::ZERO, |_| flow.last_sent + recovery)
    }

    fn counters(&self) -> Vec<(&'static str, u64)> {
        vec![("dcqcn.cnps", self.cnps)]
    }
}

#[cfg(test)]
mod tests {
    use super::super::assert_close;
    use super::*;

    fn settings(clamp_target: bool) -> DcqcnSettings {
        DcqcnSettings {
            g: 0.5,
            fast_recovery: 2,
            additive: 0.01,
            hyper: 0.1,
            clamp_target,
            ..DcqcnSettings::default()
        }
    }

    fn law(settings: &DcqcnSettings) -> Law<'_> {
        Law { settings, alpha_timer: Picos::us(55), rate_timer: Picos::us(55), byte_counter: 10_000 }
    }

    #[test]
    fn a_trace_through_all_three_kinds_of_increase() {
        let (settings, mut flow) = (settings(true), Reaction::START);
        let law = law(&settings);
        law.cnp(&mut flow, Picos::us(0));
        law.cnp(&mut flow, Picos::us(50));
        assert_eq!((flow.rate, flow.target, flow.alpha), (0.25, 0.5, 1.0));
        // Two steps of fast recovery: 0.375, 0.4375.
        law.advance(&mut flow, Picos::us(160));
        assert_eq!((flow.rate, flow.target, flow.alpha), (0.4375, 0.5, 0.25));
        // The third is additive: the target is 0.51.
        law.advance(&mut flow, Picos::us(215));
        assert_close(flow.rate, 0.47375);
        // So are two by bytes, to 0.496875 and 0.5134375; the third is hyper, towards 0.63.
        law.sent(&mut flow, Picos::us(216), 30_000);
        assert_close(flow.rate, 0.571_718_75);
        // α has decayed three times, to 1/8, so this cuts by a sixteenth.
        law.cnp(&mut flow, Picos::us(217));
        assert_close(flow.rate, 0.571_718_75 * 15.0 / 16.0);
        assert_close(flow.alpha, 0.5625);
    }

    #[test]
    fn without_clamping_cnps_in_a_row_keep_the_target() {
        let (settings, mut flow) = (settings(false), Reaction::START);
        law(&settings).cnp(&mut flow, Picos::us(0));
        law(&settings).cnp(&mut flow, Picos::us(50));
        assert_eq!((flow.rate, flow.target), (0.25, 1.0));
        law(&settings).cnp(&mut flow, Picos::us(110));
        assert_eq!(flow.target, 0.625);
    }
}
