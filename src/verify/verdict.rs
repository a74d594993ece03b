//! What verification finds.

use serde::Serialize;

use crate::fabric::{Guid, Lid, Port, Position, SwitchId};
use crate::routing::{Sl, Vl};

/// Whether tables deliver every packet and cannot deadlock.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Verdict {
    pub(crate) deadlock_free: bool,
    /// Deadlock-free whichever SL each pair picks, path SLs honoured or not.
    pub(crate) any_sl: bool,
    /// Ordered pairs of a host and another endpoint for which some LID does not arrive.
    pub(crate) undelivered_pairs: u64,
    /// Pairs with a switch, an aggregation node or a router as source, or a switch as
    /// destination, for which the LID does not arrive.
    pub(crate) undelivered_management_pairs: u64,
    pub(crate) cycle: Option<CreditLoop>,
    /// With traffic to and from switch LIDs and aggregation nodes added.
    pub(crate) switch_lids_deadlock_free: bool,
    pub(crate) switch_lids_cycle: Option<CreditLoop>,
    /// With multicast added. `None` when no multicast tables were given.
    pub(crate) multicast_deadlock_free: Option<bool>,
    pub(crate) multicast_cycle: Option<CreditLoop>,
    /// With every choice that the port sets allow. `None` when there were none to check.
    pub(crate) adaptive_deadlock_free: Option<bool>,
    pub(crate) adaptive_cycle: Option<CreditLoop>,
}

impl Verdict {
    /// No traffic between adapters can close a credit loop.
    pub fn deadlock_free(&self) -> bool {
        self.deadlock_free
    }

    /// Deadlock freedom holds whichever SL each application picks.
    pub fn any_sl(&self) -> bool {
        self.any_sl
    }

    /// The ordered pairs of a host and another adapter whose packets do not arrive.
    pub fn undelivered_pairs(&self) -> u64 {
        self.undelivered_pairs
    }

    /// A credit loop, if there is one: of traffic between adapters, or else with that of switches.
    /// Each channel waits for the next, and the last for the first.
    pub fn credit_loop(&self) -> Option<&[LoopChannel]> {
        self.cycle.as_deref().or(self.switch_lids_cycle.as_deref())
    }

    /// Traffic between adapters is delivered and cannot deadlock.
    pub fn passes(&self) -> bool {
        self.deadlock_free && self.undelivered_pairs == 0
    }
}

/// Channels of which each waits for the next, and the last for the first.
pub(crate) type CreditLoop = Vec<LoopChannel>;

/// A channel of a credit loop, and traffic that holds it while waiting for the next.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LoopChannel {
    #[serde(skip)]
    pub(crate) position: Position,
    pub(crate) switch: String,
    pub(crate) guid: Guid,
    pub(crate) port: Port,
    pub(crate) vl: Vl,
    pub(crate) source: String,
    pub(crate) destination: String,
    pub(crate) sl: Sl,
}

impl LoopChannel {
    /// The GUID of the switch that the channel leaves.
    pub fn switch(&self) -> Guid {
        self.guid
    }

    /// The port by which it leaves.
    pub fn port(&self) -> Port {
        self.port
    }

    /// Its virtual lane.
    pub fn vl(&self) -> u8 {
        self.vl.0
    }

    /// The names of a source and a destination whose packets hold it while they wait for the next.
    pub fn traffic(&self) -> (&str, &str) {
        (&self.source, &self.destination)
    }
}

/// How evenly all-to-all traffic between hosts spreads, by each host's lowest LID.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Load {
    pub(crate) max_load: u64,
    /// No routing that delivers all pairs has a lower `max_load`.
    pub(crate) floor: u64,
    /// The highest load × the fabric's commonest rate / the link's own rate.
    pub(crate) weighted_max_load: f64,
    pub(crate) bisection: f64,
    /// Links between switches, over the pairs that are delivered.
    pub(crate) mean_hops: f64,
    pub(crate) max_hops: u32,
}

impl Load {
    /// The most ordered host pairs that cross one link between switches.
    pub fn max_load(&self) -> u64 {
        self.max_load
    }

    /// No routing of this fabric that delivers all pairs has a lower [`Load::max_load`].
    pub fn floor(&self) -> u64 {
        self.floor
    }

    /// As [`Load::max_load`], but a pair counts twice on a link of half the fabric's commonest rate.
    pub fn weighted_max_load(&self) -> f64 {
        self.weighted_max_load
    }

    /// The mean share of a link that a flow gets when hosts are paired at random.
    pub fn bisection(&self) -> f64 {
        self.bisection
    }
}

/// Why packets end at a switch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Cause {
    /// The destination has no LID of its own, so no table can reach it.
    NoLid,
    /// The entry is 255, or missing.
    NoRoute,
    /// The entry names a port with no cable, or one that the switch does not have.
    DeadPort,
    /// The entry hands the packet to another endpoint, or to the switch itself.
    WrongEndpoint,
    /// The entry is part of a forwarding loop.
    ForwardingLoop,
    /// SL2VL maps the packet to VL 15.
    Vl15,
}

/// All packets that end for one cause at one port.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Loss {
    pub cause: Cause,
    pub switch: SwitchId,
    /// What the entries say.
    pub port: Port,
    /// The LIDs of those entries, ascending.
    pub lids: Vec<Lid>,
    /// Routes lost here from a host to an endpoint's LID. 0 when only management traffic is.
    pub pairs: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Analysis {
    pub verdict: Verdict,
    pub load: Load,
    /// The loss that affects the most pairs comes first.
    pub losses: Vec<Loss>,
    /// The ordered host pairs that cross each link, in the order of `Links::all`.
    pub link_loads: Vec<u64>,
    /// One more than the highest VL that traffic on its path SLs uses.
    pub vls: u8,
}
