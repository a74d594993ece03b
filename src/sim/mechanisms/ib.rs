//! InfiniBand congestion control at the adapters: the destination answers FECN with BECN, and
//! the source moves a flow's index in a table of injection delays.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::fecn::Fecn;
use crate::error::{Error, Result};
use crate::fabric::{Fabric, Gbps};
use crate::sim::limits::{MAX_BUFFER, choice, within};
use crate::sim::link::Pace;
use crate::sim::slots::{
    Feedback, FlowContext, Mechanism, Needs, Offer, Pacing, PerFlow, RateControl, Rng, Role, Scale, Setup,
    Slots,
};
use crate::sim::{Bytes, Picos};

const TIMER_UNIT: Picos = Picos::ns(1_024);
/// OpenSM reads this much of a line of its options file, and takes the rest for another option.
const MAX_LINE: usize = 1022;
const MAX_ENTRIES: usize = 128;
/// The least factor by which the default table's last entry slows a flow.
const LEAST_RANGE: f64 = 64.0;
const MAX_MULTIPLIER: u16 = (1 << 14) - 1;

choice!(
    /// The ports that mark even while they lack credits.
    VictimMask {
        None = "none",
        /// Those that face a host.
        Hosts = "hosts",
        /// On every switch, the port numbers that face a host on any: all that OpenSM can set.
        Shared = "shared",
    }
);

/// Named as OpenSM's `cc_*` options are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct IbSettings {
    /// From 1, a queue of 15/16 of a buffer, to 15, one of 1/16. 0 never marks.
    pub threshold: u8,
    /// How far above the threshold marking starts: by default two packets.
    pub hysteresis: Option<Bytes>,
    pub victim_mask: VictimMask,
    /// Packets of fewer credits are not marked.
    pub packet_size: u8,
    /// The mean number of packets between two marks.
    pub marking_rate: u16,
    /// In units of 1.024 µs; 0 never lowers the index. By default it follows from the fabric.
    pub ccti_timer: Option<u16>,
    pub ccti_increase: u8,
    pub ccti_limit: u8,
    pub ccti_min: u8,
    /// Pairs of shift and multiplier: a packet is followed by a pause of multiplier / 2^shift
    /// times its own length. By default each entry is slower than the last by the same factor.
    pub cct: Option<Vec<(u8, u16)>>,
}

impl Default for IbSettings {
    fn default() -> IbSettings {
        IbSettings {
            threshold: 5,
            hysteresis: None,
            victim_mask: VictimMask::Hosts,
            packet_size: 0,
            marking_rate: 1,
            ccti_timer: None,
            ccti_increase: 1,
            ccti_limit: 127,
            ccti_min: 0,
            cct: None,
        }
    }
}

impl Mechanism for IbSettings {
    fn offers(&self) -> Vec<Offer> {
        // BECNs travel on their flow's own SL, so they need no lane.
        vec![
            Role::Cc.offer("ib", Needs { reads_marks: true, detector: Some("fecn"), ..Needs::default() }),
            Role::Detector.offer("fecn", Needs { cc: Some("ib"), ..Needs::default() }),
        ]
    }

    fn check(&self) -> Result<()> {
        within("ib.threshold", self.threshold, 0..=15)?;
        within("ib.hysteresis", self.hysteresis, Bytes(0)..=MAX_BUFFER)?;
        within("ib.ccti_limit", usize::from(self.ccti_limit), 0..=MAX_ENTRIES - 1)?;
        within("ib.ccti_min", self.ccti_min, 0..=self.ccti_limit)?;
        for &(shift, multiplier) in self.cct.iter().flatten() {
            within("a shift in ib.cct", shift, 0..=3)?;
            within("a multiplier in ib.cct", multiplier, 0..=MAX_MULTIPLIER)?;
        }
        match self.cct.as_ref().filter(|table| table.len() <= self.ccti_limit.into()) {
            Some(table) => Err(Error::Refused(format!(
                "ib.ccti_limit is {}, but ib.cct has only {} entries",
                self.ccti_limit,
                table.len()
            ))),
            None => Ok(()),
        }
    }

    fn install<'a>(&'a self, name: &str, setup: Setup<'a>, _: &mut Rng, slots: &mut Slots<'a>) {
        match name {
            "fecn" => slots.detector = Some(Box::new(Fecn::new(self, setup))),
            _ => slots.rate = PerFlow::slot(Ib { law: Law::new(self, &setup.scale), becns: 0 }),
        }
    }
}

/// By port number, whether it faces a host on some switch.
pub(super) fn host_ports(fabric: &Fabric) -> [bool; 256] {
    let mut ports = [false; 256];
    fabric.hosts().for_each(|host| ports[fabric[host].position.port.index()] = true);
    ports
}

impl IbSettings {
    /// Entries 0 to `ccti_limit`. A geometric table makes each BECN cost a flow the same share of
    /// its rate, and its last entry lets all hosts share one link.
    fn table(&self, scale: &Scale) -> Vec<(u8, u16)> {
        let entries = usize::from(self.ccti_limit) + 1;
        if let Some(table) = &self.cct {
            return table.iter().copied().take(entries).collect();
        }
        let slowest = (scale.hosts as f64).clamp(LEAST_RANGE, f64::from(MAX_MULTIPLIER) / 8.0);
        let entry = |index: usize| {
            let pause = slowest.powf(index as f64 / (MAX_ENTRIES - 1) as f64) - 1.0;
            (3, (8.0 * pause).round() as u16)
        };
        (0..entries).map(entry).collect()
    }

    /// A link marks at most one packet per packet time, and each flow's index falls once per period.
    /// So a period of n packet times can hold back n flows, but a longer one makes every flow recover
    /// more slowly. The default grows from 25 flows at 72 hosts to 224 at 11,664.
    fn timer(&self, scale: &Scale) -> u16 {
        let flows = (8.0 + 2.0 * (scale.hosts as f64).sqrt()).max(24.0);
        let packets = flows * (f64::from(self.marking_rate) + 1.0) / f64::from(self.ccti_increase.max(1));
        let period = scale.packet_time.times(packets).max(scale.round_trip);
        self.ccti_timer.unwrap_or(period.0.div_ceil(TIMER_UNIT.0).min(u16::MAX.into()) as u16)
    }

    /// These settings as names and values for OpenSM's options file, for all 16 SLs.
    pub(in crate::sim) fn opensm_options(
        &self,
        fabric: &Fabric,
        scale: &Scale,
    ) -> Result<Vec<(String, String)>> {
        let masked = host_ports(fabric).map(|port| port && self.victim_mask != VictimMask::None);
        let byte = |ports: &[bool]| ports.iter().rev().fold(0, |byte, &port| byte << 1 | u8::from(port));
        let mask = masked.chunks(8).rev().map(|ports| format!("{:02x}", byte(ports))).join("");
        let mut options = vec![
            ("congestion_control", "TRUE".to_owned()),
            // The victim mask, the threshold with the packet size, and the marking rate.
            ("cc_sw_cong_setting_control_map", "0x15".to_owned()),
            ("cc_sw_cong_setting_victim_mask", format!("0x{mask}")),
            ("cc_sw_cong_setting_threshold", format!("{:#04x}", self.threshold)),
            ("cc_sw_cong_setting_packet_size", self.packet_size.to_string()),
            ("cc_sw_cong_setting_marking_rate", self.marking_rate.to_string()),
            // An index for each queue pair.
            ("cc_ca_cong_setting_port_control", "0x0000".to_owned()),
            ("cc_ca_cong_setting_control_map", "0xffff".to_owned()),
        ];
        for sl in 0..16 {
            options.push(("cc_ca_cong_setting_ccti_timer", format!("{sl} {}", self.timer(scale))));
            options.push(("cc_ca_cong_setting_ccti_increase", format!("{sl} {}", self.ccti_increase)));
            options.push(("cc_ca_cong_setting_ccti_min", format!("{sl} {}", self.ccti_min)));
        }
        let table =
            self.table(scale).iter().map(|(shift, multiplier)| format!("{shift}:{multiplier}")).join(",");
        let line = "cc_cct \n".len() + table.len();
        if line > MAX_LINE {
            return Err(Error::Refused(format!(
                "ib.cct takes {line} bytes as a line of OpenSM's options, but OpenSM reads only {MAX_LINE}; \
                 lower ib.ccti_limit or the multipliers"
            )));
        }
        options.push(("cc_cct", table));
        Ok(options.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
    }
}

/// A flow's place in the table.
#[derive(Clone, Copy, Debug, Default)]
struct Index {
    /// Above `ccti_min`.
    raised: u8,
    /// When it was last brought up to date.
    at: Picos,
}

struct Law<'a> {
    settings: &'a IbSettings,
    table: Vec<(u8, u16)>,
    period: Picos,
}

impl<'a> Law<'a> {
    fn new(settings: &'a IbSettings, scale: &Scale) -> Law<'a> {
        let period = match settings.timer(scale) {
            0 => Picos::LIMIT,
            units => TIMER_UNIT * units.into(),
        };
        Law { settings, table: settings.table(scale), period }
    }

    /// Applies the timer's ticks, which fall on the multiples of its period on the adapter's clock.
    fn advance(&self, index: &mut Index, now: Picos) {
        if index.raised > 0 {
            let ticks = now.0 / self.period.0 - index.at.0 / self.period.0;
            index.raised = u64::from(index.raised).saturating_sub(ticks) as u8;
        }
        index.at = now;
    }

    fn becn(&self, index: &mut Index, now: Picos) {
        self.advance(index, now);
        let most = self.settings.ccti_limit - self.settings.ccti_min;
        index.raised = index.raised.saturating_add(self.settings.ccti_increase).min(most);
    }

    /// The pause after a packet that takes `length` to send.
    fn delay(&self, index: &mut Index, now: Picos, length: Picos) -> Picos {
        self.advance(index, now);
        let (shift, multiplier) = self.table[usize::from(self.settings.ccti_min + index.raised)];
        Picos((length.0 * u64::from(multiplier)) >> shift)
    }
}

struct Ib<'a> {
    law: Law<'a>,
    becns: u64,
}

impl Ib<'_> {
    /// Adapters' timers do not run in step, so each has a clock with a phase of its own.
    fn clock(&self, at: &FlowContext) -> Picos {
        let phase = at.source.wrapping_mul(0x9E37_79B9) >> 24;
        at.now + Picos(self.law.period.0 / 256 * u64::from(phase))
    }
}

impl RateControl for Ib<'_> {
    type Flow = Index;

    fn on_open(&mut self, _: &FlowContext) -> Index {
        Index::default()
    }

    fn on_send(&mut self, index: &mut Index, at: &FlowContext, bytes: u16) -> Pacing {
        let length = Pace::of(Gbps(at.line_rate)).time(bytes);
        Pacing::after(length + self.law.delay(index, self.clock(at), length))
    }

    fn on_arrival(&mut self, _: &mut Index, _: &FlowContext, marked: bool) -> Option<bool> {
        marked.then_some(true)
    }

    fn on_feedback(&mut self, index: &mut Index, at: &FlowContext, _: &Feedback) -> Option<f64> {
        self.law.becn(index, self.clock(at));
        self.becns += 1;
        None
    }

    fn rests_at(&self, &(mut index): &Index, at: &FlowContext) -> Picos {
        self.law.advance(&mut index, self.clock(at));
        at.now + self.law.period * index.raised.into()
    }

    fn counters(&self) -> Vec<(&'static str, u64)> {
        vec![("ib.becns", self.becns)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn becns_raise_the_index_and_the_timer_lowers_it() {
        let settings = IbSettings {
            ccti_increase: 8,
            ccti_limit: 20,
            ccti_min: 4,
            ccti_timer: Some(10),
            cct: Some((0..=20_u16).map(|index| (3, (index * index).div_ceil(8))).collect()),
            ..IbSettings::default()
        };
        let (law, mut index) = (Law::new(&settings, &Scale::default()), Index::default());
        let delay = |index: &mut Index, us| law.delay(index, Picos::us(us), Picos(800)).0;
        // Entry i is ⌈i² / 8⌉ eighths of a packet: 2 at 4, 18 at 12, 50 at 20, 41 at 18.
        assert_eq!(delay(&mut index, 0), 200);
        law.becn(&mut index, Picos::us(1));
        assert_eq!(delay(&mut index, 2), 1_800);
        law.becn(&mut index, Picos::us(3));
        law.becn(&mut index, Picos::us(4));
        assert_eq!(delay(&mut index, 10), 5_000);
        assert_eq!(delay(&mut index, 21), 4_100);
        assert_eq!(delay(&mut index, 1_000), 200);
    }
}
