//! Priority flow control: a switch pauses a sender's VL when that input holds too much of the
//! switch's shared buffer, and keeps headroom for what is already on the cable.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::sim::limits::within;
use crate::sim::link::{End, Link};
use crate::sim::packet::BLOCK;
use crate::sim::slots::{Buffer, Counters, FlowControl, Setup};
use crate::sim::table::{ChannelId, Table};
use crate::sim::{Bytes, Picos};

const MAX_SHARED: Bytes = Bytes(1 << 30);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct PfcSettings {
    /// A switch's shared buffer: by default `switch.buffer` for each cabled port.
    pub buffer: Option<Bytes>,
    /// An input is paused when it holds more than this share of the free shared buffer.
    pub alpha: f64,
    /// A fixed threshold, in the place of `alpha`.
    pub xoff: Option<Bytes>,
    /// How far below the threshold an input resumes: by default two packets.
    pub hysteresis: Option<Bytes>,
    /// Per input and VL, beside the shared buffer: by default twice what the cable needs.
    pub headroom: Option<Bytes>,
}

impl Default for PfcSettings {
    fn default() -> PfcSettings {
        PfcSettings { buffer: None, alpha: 0.11, xoff: None, hysteresis: None, headroom: None }
    }
}

/// What can still arrive by a link after its pause has been sent.
fn overshoot(setup: &Setup, link: &Link) -> Bytes {
    let on_the_way = (link.delay() * 2 + setup.switch_delay).carries(link.pace.rate());
    Bytes(on_the_way.0 + u64::from(setup.scale.packet))
}

impl PfcSettings {
    pub(in crate::sim) fn check(&self, setup: &Setup) -> Result<()> {
        let packet = Bytes(setup.scale.packet.into());
        within("pfc.buffer", self.buffer, packet..=MAX_SHARED)?;
        within("pfc.alpha", self.alpha, 0.001..=64.0)?;
        within("pfc.xoff", self.xoff, packet..=self.buffer.unwrap_or(MAX_SHARED))?;
        within("pfc.hysteresis", self.hysteresis, Bytes(0)..=self.xoff.unwrap_or(MAX_SHARED))?;
        let needed = setup
            .wiring
            .cabled()
            .filter(|(_, link)| !link.in_node())
            .map(|(_, link)| overshoot(setup, link))
            .max()
            .unwrap_or(packet);
        match self.headroom {
            Some(headroom) if headroom < needed => Err(Error::Refused(format!(
                "pfc.headroom is {headroom}, but {needed} can arrive after a pause, so packets would be lost"
            ))),
            _ => Ok(()),
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Input {
    /// Since when it is paused, and the blocks that it held then.
    pause: Option<(Picos, u32)>,
    paused: Picos,
}

pub(in crate::sim) struct Pfc<'a> {
    settings: &'a PfcSettings,
    setup: Setup<'a>,
    /// By switch, in blocks; negative while headroom is in use.
    free: Vec<i64>,
    /// By switch: its paused inputs. Mostly none, which saves a cache miss in `inputs` at each hop.
    pausing: Vec<u32>,
    inputs: Table<ChannelId, Input>,
    hysteresis: u32,
    pauses: u64,
    overruns: u64,
    peak_headroom: u32,
}

fn in_blocks(bytes: Bytes) -> u32 {
    (bytes.0 / u64::from(BLOCK)) as u32
}

impl<'a> Pfc<'a> {
    pub fn new(settings: &'a PfcSettings, setup: Setup<'a>) -> Pfc<'a> {
        let fabric = setup.fabric;
        let by_ports =
            |switch| Bytes(fabric.cables_of(switch).count() as u64 * u64::from(setup.scale.buffer));
        let shared = |switch| in_blocks(settings.buffer.unwrap_or(by_ports(switch).min(MAX_SHARED))).into();
        Pfc {
            settings,
            setup,
            free: fabric.switch_ids().map(shared).collect(),
            pausing: vec![0; fabric.switch_count()],
            inputs: Table::filled(setup.channel_count(), Input::default()),
            hysteresis: settings.hysteresis.map_or(2 * setup.scale.packet_blocks as u32, in_blocks),
            pauses: 0,
            overruns: 0,
            peak_headroom: 0,
        }
    }

    /// In blocks. A packet that cuts through never pauses its link, however small the switch.
    fn threshold(&self, switch: u32) -> u32 {
        let (settings, free) = (self.settings, self.free[switch as usize]);
        let threshold = match settings.xoff {
            Some(xoff) if free > 0 => in_blocks(xoff),
            _ => (settings.alpha * free as f64) as u32,
        };
        threshold.max(self.setup.scale.packet_blocks as u32)
    }

    fn pause(&self, buffer: &Buffer) -> Option<(Picos, u32)> {
        if self.pausing[buffer.link.device as usize] == 0 { None } else { self.inputs[buffer.id].pause }
    }

    /// The credits of a sender that is not paused.
    fn open(&self) -> i32 {
        (self.setup.scale.buffer / BLOCK) as i32
    }
}

impl FlowControl for Pfc<'_> {
    fn filled(&mut self, buffer: Buffer) -> i32 {
        if buffer.link.end != End::Switch {
            return 0;
        }
        let held = buffer.channel.held;
        self.free[buffer.link.device as usize] -= i64::from(buffer.blocks);
        if held <= self.setup.scale.packet_blocks as u32 {
            return 0;
        }
        if let Some((_, at_pause)) = self.pause(&buffer) {
            let used = held.saturating_sub(at_pause);
            let headroom = self.settings.headroom;
            self.overruns += u64::from(
                used > headroom.map_or(2 * in_blocks(overshoot(&self.setup, buffer.link)), in_blocks),
            );
            self.peak_headroom = self.peak_headroom.max(used);
        } else if held > self.threshold(buffer.link.device) {
            self.inputs[buffer.id].pause = Some((buffer.now, held));
            self.pausing[buffer.link.device as usize] += 1;
            self.pauses += 1;
            return -self.open();
        }
        0
    }

    fn drained(&mut self, buffer: Buffer) -> i32 {
        if buffer.link.spends {
            return buffer.blocks as i32;
        }
        if buffer.link.end != End::Switch {
            return 0;
        }
        self.free[buffer.link.device as usize] += i64::from(buffer.blocks);
        match self.pause(&buffer) {
            Some((since, _))
                if buffer.channel.held
                    <= self.threshold(buffer.link.device).saturating_sub(self.hysteresis) =>
            {
                self.pausing[buffer.link.device as usize] -= 1;
                let input = &mut self.inputs[buffer.id];
                *input = Input { pause: None, paused: input.paused + (buffer.now - since) };
                self.open()
            }
            _ => 0,
        }
    }

    fn is_frozen(&self, buffer: Buffer) -> bool {
        // By then the pause has arrived, and so has all that was sent before it.
        let settled = |since| since + buffer.link.delay() * 2 + self.setup.switch_delay < buffer.now;
        self.inputs[buffer.id].pause.is_some_and(|(since, _)| settled(since))
            && buffer.blocks == buffer.channel.held
    }

    fn paused(&self, channel: ChannelId, now: Picos) -> Picos {
        let input = self.inputs[channel];
        input.paused + input.pause.map_or(Picos::ZERO, |(since, _)| now - since)
    }

    fn report(&self, paused: Picos, counters: &mut Counters) {
        counters.insert("pfc.pause_ns".into(), paused.as_ns());
        counters.insert("pfc.pauses".into(), self.pauses as f64);
        counters.insert("pfc.peak_headroom_bytes".into(), (self.peak_headroom * BLOCK).into());
        counters.insert("pfc.headroom_overruns".into(), self.overruns as f64);
    }
}
