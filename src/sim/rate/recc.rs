//! RECC, a reconstruction: the adapter alone joins round-trip times with ECN marks.
//!
//! Marks say that a flow feeds a long queue, and the round trip says how long. A long round trip
//! without marks only keeps the increase slow, since it may be another flow's doing. History-aware Burst
//! Smooth softens the first cut after a quiet spell, and takes all cuts back if the queue is soon gone.

use serde::{Deserialize, Serialize};

use super::{FLOOR, InFlight, base_rtt, line_rate, pace};
use crate::error::Result;
use crate::fabric::Gbps;
use crate::sim::Picos;
use crate::sim::net::Net;
use crate::sim::packet::{Kind, Packet};
use crate::sim::settings::{PERIODS, within};
use crate::sim::slots::{Counters, RateControl};
use crate::sim::table::{FlowId, PacketId, Table};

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

impl ReccSettings {
    pub(in crate::sim) fn check(&self) -> Result<()> {
        within("recc.target", self.target, PERIODS)?;
        within("recc.beta", self.beta, 0.0..=1.0)?;
        within("recc.decrease", self.decrease, 0.0..=1.0)?;
        within("recc.additive", self.additive, 1e-5..=1.0)?;
        within("recc.hyper", self.hyper, 0.0..=1.0)?;
        within("recc.hyper_after", self.hyper_after, 0..=1_000)?;
        within("recc.burst", self.burst, 1..=1_000)?;
        within("recc.history", self.history, 1..=1_000)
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
    in_flight: InFlight,
}

pub(in crate::sim) struct Recc<'a> {
    law: Law<'a>,
    base_rtt: Picos,
    flows: Table<FlowId, State>,
    bursts: u64,
}

impl<'a> Recc<'a> {
    pub fn new(net: &Net<'a>) -> Recc<'a> {
        let (settings, scale) = (&net.model.settings, &net.model.scale);
        let target = settings.recc.target.unwrap_or(settings.ecn.kmax(scale).time_at(scale.rate));
        Recc {
            law: Law { settings: &settings.recc, target },
            base_rtt: base_rtt(net),
            flows: Table::default(),
            bursts: 0,
        }
    }

    /// A flow's rate in Gb/s, and its window in bytes.
    fn limits(&self, net: &Net, flow: FlowId) -> (f64, f64) {
        let rate = self.flows[flow].control.rate * line_rate(net, flow);
        // A window of the base round trip alone would slow the flows that queue longest.
        let rtt = self.flows[flow].rtt.clamp(self.base_rtt, self.base_rtt + self.law.target.times(0.25));
        (rate, rtt.carries(Gbps(rate)).0 as f64)
    }
}

impl RateControl for Recc<'_> {
    fn open(&mut self, net: &Net, flow: FlowId) {
        let control = Control { rate: 1.0, ..Control::default() };
        *self.flows.entry(flow) =
            State { control, started: net.now, least_rtt: net.model.scale.round_trip, ..State::default() };
    }

    fn sent(&mut self, net: &mut Net, packet: PacketId) {
        let flow = net.packets[packet].flow;
        let (rate, window) = self.limits(net, flow);
        pace(net, packet, rate);
        self.flows[flow].in_flight.add(net, packet, window);
    }

    fn received(&mut self, net: &mut Net, packet: PacketId) {
        net.echo(Kind::Feedback, packet);
    }

    fn feedback(&mut self, net: &mut Net, ack: PacketId) {
        let Packet { flow, time, marked, .. } = net.packets[ack];
        let (state, rtt) = (&mut self.flows[flow], net.now - time);
        (state.rtt, state.least_rtt) = (rtt, state.least_rtt.min(rtt));
        (state.acks, state.marks) = (state.acks + 1, state.marks + u32::from(marked));
        if time >= state.started && net.now >= state.started + self.base_rtt {
            let round = Round {
                rtt,
                delay: rtt - state.least_rtt,
                marked: f64::from(state.marks) / f64::from(state.acks),
                marks: state.marks,
                length: (net.now - state.started).0 as f64 / self.base_rtt.0 as f64,
            };
            self.bursts += u64::from(self.law.round(&mut state.control, round));
            (state.started, state.acks, state.marks) = (net.now, 0, 0);
        }
        let window = self.limits(net, flow).1;
        self.flows[flow].in_flight.acknowledge(net, ack, window);
    }

    fn rests_at(&self, _: &Net, flow: FlowId) -> Picos {
        let state = &self.flows[flow];
        if state.control.rate < 1.0 { state.started + self.base_rtt * 4 } else { Picos::ZERO }
    }

    fn report(&self, counters: &mut Counters) {
        counters.insert("recc.bursts_smoothed".into(), self.bursts as f64);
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
