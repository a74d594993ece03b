//! The points at which a mechanism decides something.
//!
//! A slot is given values and returns a decision. It cannot change the network: the kernel carries
//! its decisions out. The workload is a slot too, in `source`.

mod admission;
mod detector;
mod flow_control;
mod forwarding;
mod rate_control;
mod transport;

use std::collections::BTreeMap;
use std::panic::RefUnwindSafe;

pub(super) use admission::{Admission, Admitted, LongQueue, Notification, Probe, Queued, Surroundings};
pub(super) use detector::{Detector, Output};
pub(super) use flow_control::{Buffer, FlowControl};
pub(super) use forwarding::{Choice, Forwarding, Outputs, Request};
pub use rate_control::{Feedback, FlowContext, Pacing, RateControl};
pub(super) use rate_control::{HopRecord, PerFlow, RateSlot};
pub(super) use transport::{Action, Data, Destination, Transport};

use super::lanes::LanePlan;
use super::link::Wiring;
use super::packet::Lane;
use super::{Bytes, Picos};
use crate::error::Result;
use crate::fabric::{Fabric, Gbps};
use crate::routing::{Detours, HopChoices, PortSets, Restriction, Routing, Vl};

/// What the mechanisms counted, by name.
pub(super) type Counters = BTreeMap<String, f64>;

pub(super) type Rng = rand_pcg::Pcg64Mcg;

#[derive(Default)]
pub(super) struct Slots<'a> {
    pub detector: Option<Box<dyn Detector + 'a>>,
    pub forwarding: Option<Box<dyn Forwarding + 'a>>,
    pub admission: Option<Box<dyn Admission + 'a>>,
    pub rate: Option<Box<dyn RateSlot + 'a>>,
    pub transport: Option<Box<dyn Transport + 'a>>,
}

/// A mechanism's table of settings is also its factory. `settings` lists them all.
pub(super) trait Mechanism: Send + Sync + RefUnwindSafe {
    /// The names by which a user chooses it.
    fn offers(&self) -> Vec<Offer>;

    /// Refuses settings that are out of range, also while the mechanism is off.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// For an offer that chooses ports: the limits of its choice.
    fn restriction(&self, _name: &str, _fabric: &Fabric, _routing: &Routing) -> Result<Restriction> {
        Ok(Restriction::default())
    }

    /// Fills the slots of the offer with this name, for one run.
    fn install<'a>(&'a self, name: &str, setup: Setup<'a>, rng: &mut Rng, slots: &mut Slots<'a>);
}

/// The key of a scenario that chooses a mechanism.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    Cc,
    Detector,
    Adaptive,
    Isolation,
}

impl Role {
    pub const COUNT: usize = 4;

    pub fn offer(self, name: &'static str, needs: Needs) -> Offer {
        Offer { role: self, name, needs }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Offer {
    pub role: Role,
    pub name: &'static str,
    pub needs: Needs,
}

/// What a run turns on for a mechanism, and what it refuses beside it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Needs {
    /// It was designed for PFC, which then takes the place of credits by default.
    pub pfc: bool,
    pub reads_marks: bool,
    /// It cannot work without marks, and takes those of this detector by default.
    pub detector: Option<&'static str>,
    /// For a detector: the congestion control that acts on its marks by default.
    pub cc: Option<&'static str>,
    /// A lane of the highest priority for its control packets.
    pub control_lane: bool,
    /// A lossy lane of the lowest priority. Dropping frees credits, so this rules out PFC.
    pub speculative_lane: bool,
    pub isolation_lane: bool,
    /// The ports that may stand in for the table's.
    pub port_sets: bool,
    /// Routes of its own in place of the tables', on VLs of their own.
    pub hop_choices: Option<Detours>,
    /// Switches write their state into each data packet, which grows by these bytes. Successive
    /// packets must then take one path.
    pub telemetry: Option<Bytes>,
    /// Destinations acknowledge each message.
    pub acknowledgements: bool,
}

/// What a mechanism may know when a run begins. None of it changes during the run.
#[derive(Clone, Copy)]
pub(super) struct Setup<'a> {
    pub fabric: &'a Fabric,
    pub routing: &'a Routing,
    pub wiring: &'a Wiring,
    pub lanes: &'a LanePlan,
    /// A bit for each VL that the arbitration tables serve.
    pub served: u16,
    pub scale: Scale,
    pub port_sets: Option<&'a PortSets>,
    /// With the first of their VLs.
    pub hop_choices: Option<(&'a HopChoices, Vl)>,
    /// Whether switches choose a port for each packet.
    pub is_adaptive: bool,
    pub isolation_lane: Option<Lane>,
    pub speculative_lane: Option<Lane>,
    /// The queue at which ECN marking starts, if the user has set one, and the one at which all is marked.
    pub kmin: Option<Bytes>,
    pub kmax: Bytes,
    pub mtu: Bytes,
    /// What a data packet carries besides its payload.
    pub header: Bytes,
    pub switch_delay: Picos,
}

impl Setup<'_> {
    pub fn channel_count(&self) -> usize {
        self.wiring.links.len() * usize::from(self.lanes.vls)
    }
}

/// The fabric's own measures, by which the mechanisms scale their defaults.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::sim) struct Scale {
    /// The median rate of the hosts.
    pub rate: Gbps,
    /// Bytes per input port and VL.
    pub buffer: u32,
    /// The largest packet, headers included.
    pub packet: u16,
    pub packet_blocks: i32,
    pub packet_time: Picos,
    /// Of a packet and its acknowledgement on a longest route, in an empty fabric.
    pub round_trip: Picos,
    pub hosts: usize,
    /// One over the speed-up, in 65,536ths.
    pub crossbar_share: u64,
    /// The fewest bytes on the wire that can use up a credit. 0 where more than sending depends on
    /// the credits at hand, so that none may return early.
    pub sparsest_block: u32,
}

impl Scale {
    /// The round trip by which windows are sized: the fabric's longest, but so long that one waiting
    /// packet does not look like congestion.
    pub fn base_rtt(&self) -> Picos {
        self.round_trip.max(self.packet_time * 32)
    }
}
