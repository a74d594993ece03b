//! The settings of a run, as a scenario writes them. Rates are in Gb/s.

use std::sync::LazyLock;

use serde::{Deserialize, Deserializer, Serialize, de};

use super::limits::{MAX_BUFFER, MAX_DELAY, PERIODS, RATES, choice, within};
use super::link::LinkSettings;
use super::mechanisms::{self, custom::Custom, pfc::PfcSettings};
use super::node::NodeSettings;
use super::slots::{Mechanism, Offer, Role};
use super::timeline::{EventSettings, ManagerSettings};
use super::{Bytes, Picos};
use crate::error::Result;
use crate::routing::{Arbitration, Detours};

/// Declares `Settings` with one table for each mechanism.
macro_rules! settings {
    ($($key:ident: $module:ident::$table:ident,)*) => {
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
            pub cc: Option<Name<{ Role::Cc as u8 }>>,
            /// By default none.
            pub adaptive: Option<Name<{ Role::Adaptive as u8 }>>,
            /// By default the one that `cc` was designed with.
            pub detector: Option<Name<{ Role::Detector as u8 }>>,
            pub isolation: Option<Name<{ Role::Isolation as u8 }>>,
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
            pub pfc: PfcSettings,
            /// What fails, slows down or returns during the run.
            pub events: Vec<EventSettings>,
            pub manager: ManagerSettings,
            /// A rate control of a library user, for a run that names no `cc`.
            #[serde(skip)]
            pub custom: Custom,
            $(pub $key: mechanisms::$module::$table,)*
        }

        impl Settings {
            pub(super) fn mechanisms(&self) -> impl Iterator<Item = &dyn Mechanism> {
                [$(&self.$key as &dyn Mechanism),*].into_iter().chain(self.custom.mechanism())
            }
        }
    };
}

// The registry of mechanisms: the key of each one's table in a scenario, and its type.
settings! {
    ib: ib::IbSettings,
    dcqcn: dcqcn::DcqcnSettings,
    timely: timely::TimelySettings,
    hpcc: hpcc::HpccSettings,
    recc: recc::ReccSettings,
    reservation: reservation::ReservationSettings,
    ecn: red::EcnSettings,
    ecp: ecp::EcpSettings,
    multipath: multipath::MultipathSettings,
    ugal: ugal::UgalSettings,
    arn: arn::ArnSettings,
}

/// `none`, or a name that a mechanism offers for the role with this number.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(transparent)]
pub(crate) struct Name<const ROLE: u8>(pub &'static str);

pub(super) const NONE: &str = "none";

impl<'de, const ROLE: u8> Deserialize<'de> for Name<ROLE> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        static NAMES: LazyLock<[Vec<&str>; Role::COUNT]> = LazyLock::new(|| {
            let mut names = [const { Vec::new() }; Role::COUNT];
            names.iter_mut().for_each(|names| names.push(NONE));
            for offer in Settings::default().mechanisms().flat_map(Mechanism::offers) {
                names[offer.role as usize].push(offer.name);
            }
            names
        });
        let (text, names) = (String::deserialize(deserializer)?, &NAMES[usize::from(ROLE)]);
        let known = names.iter().copied().find(|&name| name == text);
        known.map(Name).ok_or_else(|| de::Error::unknown_variant(&text, names))
    }
}

/// Each takes a repair and its proof.
const MAX_EVENTS: usize = 1000;
const DEFAULT_DURATION: Picos = Picos::us(1_000);

impl Settings {
    /// `Picos::LIMIT` for a finite workload that is left to finish.
    pub fn duration(&self, finite: bool) -> Picos {
        self.duration.unwrap_or(if finite { Picos::LIMIT } else { DEFAULT_DURATION })
    }

    pub fn warmup(&self, finite: bool) -> Picos {
        self.warmup.unwrap_or(Picos(if finite { 0 } else { self.duration(finite).0 / 5 }))
    }

    /// What the mechanism of this name declares. `None` for `none`.
    pub(super) fn offer(&self, role: Role, name: &str) -> Option<Offer> {
        self.mechanisms().flat_map(Mechanism::offers).find(|offer| offer.role == role && offer.name == name)
    }

    /// A detector that is named alone turns on the congestion control that acts on its marks.
    pub fn cc_in_effect(&self) -> &'static str {
        let custom = || Some(self.custom.mechanism()?.offers().first()?.name);
        let of_detector = || self.offer(Role::Detector, self.detector?.0)?.needs.cc;
        self.cc.map(|name| name.0).or_else(custom).or_else(of_detector).unwrap_or(NONE)
    }

    /// For a run whose switches choose among all paths: which those are.
    pub fn detours(&self) -> Option<Detours> {
        self.offer(Role::Adaptive, self.adaptive?.0)?.needs.hop_choices
    }

    pub fn check(&self) -> Result<()> {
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
        within("adapter.timeout", self.adapter.timeout, PERIODS)?;
        within("the number of events", self.events.len(), 0..=MAX_EVENTS)?;
        within("measure.interval", self.measure.interval, Picos::ns(10)..=Picos::LIMIT)?;
        within("the length of measure.sizes", self.measure.sizes.len(), 0..=64)?;
        for table in self.arbitration.iter().flat_map(|tables| [&tables.high, &tables.low]) {
            within("the length of an arbitration table", table.len(), 0..=64)?;
            table.iter().try_for_each(|entry| within("a VL in arbitration", entry.0.0, 0..=14))?;
        }
        self.mechanisms().try_for_each(Mechanism::check)
    }
}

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

choice!(
    /// What an adapter does with a packet that has overtaken another of its flow.
    Reordering {
        Accept = "accept",
        GoBackN = "go-back-n",
    }
);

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
    /// By default `accept`, and a run in which that matters says so.
    pub reordering: Option<Reordering>,
    /// How long a source waits before it sends a packet again of which it has heard nothing.
    pub timeout: Picos,
}

impl Default for AdapterSettings {
    fn default() -> AdapterSettings {
        AdapterSettings {
            backlog: 64,
            paths: Paths::Flow,
            acknowledge: false,
            reordering: None,
            timeout: Picos::us(50),
        }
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
