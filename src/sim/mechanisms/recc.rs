//! RECC, a reconstruction: the adapter alone joins round-trip times with ECN marks.
//!
//! Marks say that a flow feeds a long queue, and the round trip says how long. A long round trip
//! without marks only keeps the increase slow, since it may be another flow's doing. History-aware Burst
//! Smooth softens the first cut after a quiet spell, and takes all cuts back if the queue is soon gone.

use serde::{Deserialize, Serialize};

use super::FLOOR;
use crate::error::Result;
use crate::fabric::Gbps;
use crate::sim::Picos;
use crate::sim::limits::{PERIODS, within};
use crate::sim::slots::{
    Feedback, FlowContext, Mechanism, Needs, Offer, Pacing, PerFlow, RateControl, Rng, Role, Setup, Slots,
};

/// The share of a cut that applies in a burst.
const SMOOTHED: f64 = 0.25;
/// Below this rate the additive step shrinks with the rate's square root. Many slow flows would
/// otherwise overfill their link in one round, and the pauses would share it by input and not by flow.
const FULL_STEP_FROM: f64 = 0.24;
/// Fewer marks in a round are the steady state's own signal, and their cut must stand.
const SHARP_MARKS: u32 = 4;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ReccSettings {
    /// The queueing delay that is tolerated: by default the time to drain `ecn.kmax`.
    pub target: Option<Picos>,
    /// How much of the excess delay one cut removes.
    pub beta: f64,
    /// The least cut after a round in which every packet was marked.
    pub decrease: f64,
    /// The additive increase, as a share of the line rate.
    pub additive: f64,
    /// What each quiet round beyond `hyper_after` adds to it.
    pub hyper: f64,
    pub hyper_after: u32,
    /// History-aware Burst Smooth.
    pub smooth: bool,
    /// The quiet rounds after which congestion is first taken for a burst.
    pub history: u32,
    /// The most rounds that a burst lasts.
    pub burst: u32,
}

impl Default for ReccSettings {
    fn default() -> ReccSettings {
        ReccSettings {
            target: None,
            beta: 0.8,
            decrease: 0.35,
            additive: 0.003,
            hyper: 0.0001,
            smooth: true,
            hyper_after: 64,
            history: 4,
            burst: 6,
        }
    }
}

impl Mechanism for ReccSettings {
    fn offers(&self) -> Vec<Offer> {
        let needs = Needs {
            pfc: true,
            reads_marks: true,
            detector: Some("red"),
            control_lane: true,
            ..Needs::default()
        };
        vec![Role::Cc.offer("recc", needs)]
    }

    fn check(&self) -> Result<()> {
        within("recc.target", self.target, PERIODS)?;
        within("recc.beta", self.beta, 0.0..=1.0)?;
        within("recc.decrease", self.decrease, 0.0..=1.0)?;
        within("recc.additive", self.additive, 1e-5..=1.0)?;
        within("recc.hyper", self.hyper, 0.0..=1.0)?;
        within("recc.hyper_after", self.hyper_after, 0..=1_000)?;
        within("recc.burst", self.burst, 1..=1_000)?;
        within("recc.history", self.history, 1..=1_000)
    }

    fn install<'a>(&'a self, _: &str, setup: Setup<'a>, _: &mut Rng, slots: &mut Slots<'a>) {
        let law = Law { settings: self, target: self.target.unwrap_or(setup.kmax.time_at(setup.scale.rate)) };
        slots.rate = PerFlow::slot(Recc { law, longest_rtt: setup.scale.round_trip, bursts: 0 });
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Control {
    /// A share of the line rate.
    rate: f64,
    /// The rounds in a row without congestion.
    quiet: u32,
    was_marked: bool,
    spell: Option<Spell>,
}

/// Congestion that follows a quiet history, for as long as it may prove to be a burst.
#[derive(Clone, Copy, Debug)]
struct Spell {
    rate_before: f64,
    rounds: u32,
    /// Half a round has been marked, with at least `SHARP_MARKS`.
    is_sharp: bool,
}

/// What the acknowledgements of one round trip said.
#[derive(Clone, Copy, Debug)]
struct Round {
    rtt: Picos,
    /// The part of `rtt` that was spent in queues.
    delay: Picos,
    /// The share of them that echoed a mark.
    marked: f64,
    marks: u32,
    /// In base round trips. A slow flow's rounds are long, and it must not climb more slowly for that.
    length: f64,
}

struct Law<'a> {
    settings: &'a ReccSettings,
    target: Picos,
}

impl Law<'_> {
    /// True if a burst was ridden out.
    fn round(&self, flow: &mut Control, round: Round) -> bool {
        let ReccSettings { beta, decrease, additive, hyper, hyper_after, smooth, history, burst, .. } =
            *self.settings;
        let excess = round.delay.since(self.target);
        let persists = std::mem::replace(&mut flow.was_marked, round.marked > 0.0);
        if round.marked > 0.0 {
            // A flow's delay depends on the input that it shares, so it counts only once marks persist.
            let by_delay = if persists { beta * excess.0 as f64 / round.rtt.0 as f64 } else { 0.0 };
            let mut cut = (decrease * round.marked).max(by_delay);
            if smooth && flow.quiet >= history {
                flow.spell = Some(Spell { rate_before: flow.rate, rounds: 0, is_sharp: false });
            }
            flow.spell = flow.spell.filter(|spell| spell.rounds < burst);
            if let Some(spell) = &mut flow.spell {
                spell.rounds += 1;
                let is_sharp = round.marked >= 0.5 && round.marks >= SHARP_MARKS;
                if is_sharp && !std::mem::replace(&mut spell.is_sharp, true) {
                    cut *= SMOOTHED;
                }
            }
            (flow.rate, flow.quiet) = ((flow.rate * (1.0 - cut)).max(FLOOR), 0);
        } else if let Some(spell) = flow.spell.take().filter(|spell| spell.is_sharp && excess == Picos::ZERO)
        {
            flow.rate = spell.rate_before;
            return true;
        } else {
            flow.quiet = if excess > Picos::ZERO { 0 } else { flow.quiet + 1 };
            let additive = additive * (flow.rate / FULL_STEP_FROM).min(1.0).sqrt();
            let step = additive * round.length + hyper * f64::from(flow.quiet.saturating_sub(hyper_after));
            flow.rate = (flow.rate + step).min(1.0);
        }
        false
    }
}

#[derive(Clone, Copy, Default)]
struct State {
    control: Control,
    /// The least round trip seen, and at most the fabric's longest.
    least_rtt: Picos,
    rtt: Picos,
    /// The round ends with the acknowledgement of a packet sent from then on.
    started: Picos,
    acks: u32,
    marks: u32,
}

struct Recc<'a> {
    law: Law<'a>,
    /// Of the empty fabric.
    longest_rtt: Picos,
    bursts: u64,
}

impl Recc<'_> {
    fn window(&self, flow: &State, at: &FlowContext) -> Option<f64> {
        // A window of the base round trip alone would slow the flows that queue longest.
        let rtt = flow.rtt.clamp(at.base_rtt, at.base_rtt + self.law.target.times(0.25));
        Some(rtt.carries(Gbps(flow.control.rate * at.line_rate)).0 as f64)
    }
}

impl RateControl for Recc<'_> {
    type Flow = State;

    fn on_open(&mut self, at: &FlowContext) -> State {
        let control = Control { rate: 1.0, ..Control::default() };
        State { control, started: at.now, least_rtt: self.longest_rtt, ..State::default() }
    }

    fn on_send(&mut self, flow: &mut State, at: &FlowContext, bytes: u16) -> Pacing {
        Pacing::at_rate(flow.control.rate * at.line_rate, bytes).with_window(self.window(flow, at))
    }

    fn on_feedback(&mut self, flow: &mut State, at: &FlowContext, feedback: &Feedback) -> Option<f64> {
        let rtt = at.now - feedback.sent_at;
        (flow.rtt, flow.least_rtt) = (rtt, flow.least_rtt.min(rtt));
        (flow.acks, flow.marks) = (flow.acks + 1, flow.marks + u32::from(feedback.marked));
        if feedback.sent_at >= flow.started && at.now >= flow.started + at.base_rtt {
            let round = Round {
                rtt,
                delay: rtt - flow.least_rtt,
                marked: f64::from(flow.marks) / f64::from(flow.acks),
                marks: flow.marks,
                length: (at.now - flow.started).0 as f64 / at.base_rtt.0 as f64,
            };
            self.bursts += u64::from(self.law.round(&mut flow.control, round));
            (flow.started, flow.acks, flow.marks) = (at.now, 0, 0);
        }
        self.window(flow, at)
    }

    fn rests_at(&self, flow: &State, at: &FlowContext) -> Picos {
        if flow.control.rate < 1.0 { flow.started + at.base_rtt * 4 } else { Picos::ZERO }
    }

    fn counters(&self) -> Vec<(&'static str, u64)> {
        vec![("recc.bursts_smoothed", self.bursts)]
    }
}

#[cfg(test)]
mod tests {
    use super::super::assert_close;
    use super::*;

    /// Follows rounds of (queueing delay in µs, share marked, the rate after), on a 4 µs round trip.
    fn follow(smooth: bool, trace: &[(u64, f64, f64)]) {
        let settings = ReccSettings {
            beta: 0.8,
            decrease: 0.2,
            additive: 0.01,
            hyper: 0.02,
            smooth,
            hyper_after: 2,
            history: 2,
            burst: 2,
            target: None,
        };
        let law = Law { settings: &settings, target: Picos::us(4) };
        let mut flow = Control { rate: 0.5, ..Control::default() };
        for &(delay, marked, rate) in trace {
            law.round(
                &mut flow,
                Round {
                    rtt: Picos::us(4 + delay),
                    delay: Picos::us(delay),
                    marked,
                    marks: (marked * 10.0) as u32,
                    length: 1.0,
                },
            );
            assert_close(flow.rate, rate);
        }
    }

    #[test]
    fn marks_cut_by_their_share_and_lasting_ones_by_the_delay() {
        // A delay of 12 is 8 too much, half of the round trip.
        let cuts = [(12, 0.5, 0.45), (12, 0.5, 0.27), (2, 0.5, 0.243), (12, 0.0, 0.253)];
        // After the history, the step grows; a long round trip ends that.
        let climb = [0.263, 0.273, 0.303, 0.353].map(|rate| (0, 0.0, rate));
        follow(true, &[&cuts[..], &climb, &[(12, 0.0, 0.363)]].concat());
    }

    #[test]
    fn a_burst_after_a_quiet_spell_is_ridden_out() {
        let quiet = [(0, 0.0, 0.51), (0, 0.0, 0.52)];
        follow(true, &[&quiet[..], &[(12, 1.0, 0.494), (0, 0.0, 0.52)]].concat());
        follow(true, &[&quiet[..], &[(12, 1.0, 0.494), (12, 1.0, 0.2964)]].concat());
        // It may begin with a few marks, and last two rounds but not three.
        let two = [(2, 0.1, 0.5096), (2, 1.0, 0.48412)];
        follow(true, &[&quiet[..], &two, &[(0, 0.0, 0.52)]].concat());
        follow(true, &[&quiet[..], &two, &[(2, 1.0, 0.387296), (0, 0.0, 0.397296)]].concat());
        follow(true, &[&quiet[..], &[(2, 0.1, 0.5096), (0, 0.0, 0.5196)]].concat());
        follow(false, &[&quiet[..], &[(12, 1.0, 0.416), (0, 0.0, 0.426)]].concat());
    }
}
