//! The settings of a run, as a scenario writes them. Rates are in Gb/s.

use std::fmt::Display;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::arn::ArnSettings;
use super::detect::{ecp::EcpSettings, red::EcnSettings};
use super::flow_control::pfc::PfcSettings;
use super::multipath::MultipathSettings;
use super::node::NodeSettings;
use super::rate::{
    dcqcn::DcqcnSettings, hpcc::HpccSettings, ib::IbSettings, recc::ReccSettings, timely::TimelySettings,
};
use super::transport::reservation::ReservationSettings;
use super::{Bytes, Picos};
use crate::error::{Error, Result};
use crate::fabric::Gbps;
use crate::routing::Arbitration;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    /// By default 1 ms, or as long as a finite workload takes.
    pub duration: Option<Picos>,
    /// The start of `duration` that is not measured: by default a fifth, or none of a finite workload.
    pub warmup: Option<Picos>,
    /// How long messages may take to finish after `duration`, while no class starts any more.
    pub drain: Picos,
    /// By default none, unless `detector` is set.
    pub cc: Option<Cc>,
    /// By default none.
    pub adaptive: Option<Adaptive>,
    /// By default the one that `cc` was designed with.
    pub detector: Option<Detector>,
    pub isolation: Isolation,
    /// By default credits, unless `cc` was designed for PFC.
    pub flow_control: Option<FlowControl>,
    pub link: LinkSettings,
    pub switch: SwitchSettings,
    pub adapter: AdapterSettings,
    /// Replaces the routing's tables.
    pub arbitration: Option<Arbitration>,
    pub measure: MeasureSettings,
    /// Puts accelerators and a switch of their own behind the hosts.
    pub node: Option<NodeSettings>,
    pub multipath: MultipathSettings,
    pub pfc: PfcSettings,
    pub ecn: EcnSettings,
    pub ecp: EcpSettings,
    pub ib: IbSettings,
    pub dcqcn: DcqcnSettings,
    pub timely: TimelySettings,
    pub hpcc: HpccSettings,
    pub recc: ReccSettings,
    pub arn: ArnSettings,
    pub reservation: ReservationSettings,
}

/// With 254 ports, what waits for one output still fits 32 bits.
pub(super) const MAX_BUFFER: Bytes = Bytes(16 << 20);
/// 50 km of fibre. A packet sums its delays in 32 bits of picoseconds.
pub(super) const MAX_DELAY: Picos = Picos::us(250);
/// For the mechanisms' timers.
pub(super) const PERIODS: RangeInclusive<Picos> = Picos::ns(10)..=Picos::us(1_000_000);
pub(super) const RATES: RangeInclusive<f64> = 0.1..=100_000.0;

/// Refuses a value outside its range, by the name that it has in a scenario.
pub(super) fn within<T: PartialOrd + Display>(
    name: &str,
    value: impl Into<Option<T>>,
    range: RangeInclusive<T>,
) -> Result<()> {
    match value.into().filter(|value| !range.contains(value)) {
        Some(value) => Err(Error::Refused(format!(
            "{name} is {value}, but must be from {} to {}",
            range.start(),
            range.end()
        ))),
        None => Ok(()),
    }
}

const DEFAULT_DURATION: Picos = Picos::us(1_000);

impl Settings {
    /// `Picos::LIMIT` for a finite workload that is left to finish.
    pub fn duration(&self, finite: bool) -> Picos {
        self.duration.unwrap_or(if finite { Picos::LIMIT } else { DEFAULT_DURATION })
    }

    pub fn warmup(&self, finite: bool) -> Picos {
        self.warmup.unwrap_or(Picos(if finite { 0 } else { self.duration(finite).0 / 5 }))
    }

    /// A detector that is named alone turns on the congestion control that acts on its marks.
    pub fn cc_in_effect(&self) -> Cc {
        self.cc.unwrap_or(match self.detector {
            None | Some(Detector::None) => Cc::None,
            Some(Detector::Fecn) => Cc::Ib,
            Some(_) => Cc::Dcqcn,
        })
    }

    pub(super) fn check(&self) -> Result<()> {
        let (link, switch) = (&self.link, &self.switch);
        within("duration", self.duration, Picos::ns(1)..=Picos::LIMIT)?;
        within("link.rate", link.rate.map(|rate| rate.0), RATES)?;
        within("link.host_rate", link.host_rate.map(|rate| rate.0), RATES)?;
        within("link.delay", link.delay, Picos::ZERO..=MAX_DELAY)?;
        within("link.global_delay", link.global_delay, Picos::ZERO..=MAX_DELAY)?;
        within("link.mtu", link.mtu, Bytes(16)..=Bytes(16 << 10))?;
        within("link.header", link.header, Bytes(0)..=Bytes(1 << 10))?;
        within("switch.buffer", switch.buffer, Bytes(0)..=MAX_BUFFER)?;
        within("switch.speedup", switch.speedup, 1.0..=256.0)?;
        within("switch.delay", switch.delay, Picos::ZERO..=MAX_DELAY)?;
        within("adapter.backlog", self.adapter.backlog, 1..=65_536)?;
        within("measure.interval", self.measure.interval, Picos::ns(10)..=Picos::LIMIT)?;
        within("the length of measure.sizes", self.measure.sizes.len(), 0..=64)?;
        for table in self.arbitration.iter().flat_map(|tables| [&tables.high, &tables.low]) {
            within("the length of an arbitration table", table.len(), 0..=64)?;
            table.iter().try_for_each(|entry| within("a VL in arbitration", entry.0.0, 0..=14))?;
        }
        Ok(())
    }
}

/// An enum that a flag or a scenario names.
macro_rules! choice {
    ($(#[$meta:meta])* $name:ident { $($(#[$inner:meta])* $variant:ident = $text:literal,)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        $(#[$meta])*
        pub(crate) enum $name {
            $($(#[$inner])* #[serde(rename = $text)] $variant,)*
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(match self { $($name::$variant => $text,)* })
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> std::result::Result<$name, String> {
                match text {
                    $($text => Ok($name::$variant),)*
                    _ => Err(format!("choose one of {}", [$($text),*].join(", "))),
                }
            }
        }
    };
}

pub(super) use choice;

choice!(
    /// Congestion control.
    Cc {
        None = "none",
        Ib = "ib",
        Dcqcn = "dcqcn",
        Timely = "timely",
        Hpcc = "hpcc",
        Recc = "recc",
        Srp = "srp",
        Smsrp = "smsrp",
        Lhrp = "lhrp",
        Hybrid = "hybrid",
    }
);

choice!(
    /// How a switch picks among the ports that lead to a destination.
    Adaptive {
        None = "none",
        Free = "free",
        Restricted = "restricted",
        Oblivious = "oblivious",
    }
);

choice!(
    /// How a switch decides that a packet causes congestion.
    Detector {
        None = "none",
        Fecn = "fecn",
        Red = "red",
        Threshold = "threshold",
        Ecp = "ecp",
    }
);

choice!(
    /// What switches do about the flows that cause congestion.
    #[derive(Default)]
    Isolation {
        #[default]
        None = "none",
        Arn = "arn",
        Notify = "notify",
        Isolate = "isolate",
    }
);

choice!(FlowControl {
    Credits = "credits",
    Pfc = "pfc",
});

choice!(
    /// How an input buffer orders its packets.
    Queues {
        Voq = "voq",
        Fifo = "fifo",
    }
);

choice!(
    /// Which of a destination's 2^LMC LIDs a source uses.
    Paths {
        First = "first",
        Flow = "flow",
        Message = "message",
        Packet = "packet",
    }
);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct LinkSettings {
    /// Replaces the rates of the dump.
    pub rate: Option<Gbps>,
    /// Replaces the rates of the cables to hosts, `rate` included.
    pub host_rate: Option<Gbps>,
    pub delay: Picos,
    /// The delay of cables between the routing's groups.
    pub global_delay: Option<Picos>,
    pub mtu: Bytes,
    pub header: Bytes,
}

impl Default for LinkSettings {
    fn default() -> LinkSettings {
        LinkSettings {
            rate: None,
            host_rate: None,
            delay: Picos::ns(50),
            global_delay: None,
            mtu: Bytes(4096),
            header: Bytes(26),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SwitchSettings {
    /// Per input port and VL: by default 128 KiB, or twice a link's round trip if that is more.
    pub buffer: Option<Bytes>,
    pub queues: Queues,
    /// How many times its own link's rate an input can feed the crossbar: by default 2, or 1 for a FIFO.
    pub speedup: Option<f64>,
    /// With the default `link.delay`, a hop takes the 213 ns that were measured on Leonardo's HDR switches.
    pub delay: Picos,
}

impl Default for SwitchSettings {
    fn default() -> SwitchSettings {
        SwitchSettings { buffer: None, queues: Queues::Voq, speedup: None, delay: Picos::ns(163) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AdapterSettings {
    /// The messages of one stream that may wait at their source.
    pub backlog: u32,
    pub paths: Paths,
    /// Destinations acknowledge each message, as they do under the reservation protocols.
    pub acknowledge: bool,
}

impl Default for AdapterSettings {
    fn default() -> AdapterSettings {
        AdapterSettings { backlog: 64, paths: Paths::Flow, acknowledge: false }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct MeasureSettings {
    /// The step of the time series; by default there are 25 to 50 steps.
    pub interval: Option<Picos>,
    /// How many links to list.
    pub links: usize,
    /// Message sizes at which slowdown is split into bands.
    pub sizes: Vec<Bytes>,
}

impl Default for MeasureSettings {
    fn default() -> MeasureSettings {
        MeasureSettings { interval: None, links: 10, sizes: Vec::new() }
    }
}
