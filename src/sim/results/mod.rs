//! What a run measured. Rates are shares of line rate, headers included, unless named otherwise.
//! Everything but `packets`, `packet_hops` and `series` leaves out the warm-up.

mod deadlock;
mod histogram;
mod observer;
mod score;
mod settling;
mod traffic;
mod trees;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub(super) use deadlock::{blocked, deadlock};
pub(super) use histogram::Histogram;
pub(super) use observer::Observer;
pub(super) use score::Score;
pub(super) use traffic::Meter;

use super::packet::Packets;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Results {
    /// All classes together, as a share of the rate of all ranks.
    #[serde(flatten)]
    pub total: Traffic,
    pub packets: Packets,
    pub packet_hops: u64,
    /// Buffers of which each is full and waits for the next, and the last for the first.
    pub deadlock: Option<Vec<FullBuffer>>,
    pub classes: BTreeMap<String, Traffic>,
    /// With intra-node networks, `intra_node` and `inter_node`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub scopes: BTreeMap<String, Traffic>,
    pub simulated_ns: f64,
    pub warmup_ns: f64,
    /// When the last message of a finite workload arrived; `None` if the run ended before.
    pub finished_ns: Option<f64>,
    /// False if the figures still depend on how the run began; `notes` then says why.
    pub settled: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<Recovery>,
    /// The heaviest first.
    pub congestion_trees: Vec<CongestionTree>,
    /// By name, what the mechanisms in use counted, such as `pfc.pause_ns`.
    pub counters: BTreeMap<String, f64>,
    /// What the run turned on by itself, and what to know before trusting its figures.
    pub notes: Vec<String>,
    pub series: Vec<Interval>,
    /// The `measure.links` busiest, the busiest first.
    pub links: Vec<LinkUse>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Traffic {
    /// What the sources generated: what they would have sent, had the fabric never held them back.
    pub offered: f64,
    pub throughput: f64,
    /// The mean per source, headers included.
    pub throughput_gbps: f64,
    /// The mean per source, payload alone.
    pub goodput_gbps: f64,
    /// Per packet, from its first bit leaving the source to its last bit arriving.
    pub latency_ns: Distribution,
    /// Messages delivered.
    pub messages: u64,
    /// Messages that were due but had not arrived when the run ended.
    pub unfinished: u64,
    /// Per message, from its creation, so with the wait at its source. An unfinished message
    /// counts with the least time that it can still take.
    pub completion_ns: Distribution,
    /// Completion time over that of the same message alone in the fabric.
    pub slowdown: Distribution,
    /// The same, split at `measure.sizes`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub slowdown_by_size: Vec<SizeBand>,
    /// Jain's index over the throughputs of the sources.
    pub fairness: f64,
    pub slowest_source_gbps: f64,
    pub fastest_source_gbps: f64,
}

/// All zero when nothing was measured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Distribution {
    pub mean: f64,
    pub p50: f64,
    pub p95: f64,
    pub p99: f64,
    pub p999: f64,
    pub max: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SizeBand {
    /// `None` for the last band.
    pub up_to_bytes: Option<u64>,
    pub messages: u64,
    pub slowdown: Distribution,
}

/// A channel of a deadlock, named by the switch port that sends into the full buffer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FullBuffer {
    pub switch: String,
    pub guid: String,
    pub port: u8,
    pub vl: u8,
    pub bytes: u64,
    /// A packet in that buffer that waits for the next channel.
    pub source: String,
    pub destination: String,
    pub sl: u8,
}

/// An output that is asked for more than it carries, and the traffic that backs up behind it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct CongestionTree {
    /// `leaf07 port 31`.
    pub root: String,
    /// What the root's cable leads to.
    pub towards: String,
    /// The share of the measured time for which it was a root.
    pub time_share: f64,
    /// The most links that it held back at once.
    pub branches: u32,
    /// The most flows at once that waited in the tree and cross the root.
    pub contributors: u32,
    /// The most flows at once that waited in the tree and do not.
    pub victims: u32,
    /// The heaviest of each, as `source -> destination`.
    pub top_contributors: Vec<String>,
    pub top_victims: Vec<String>,
}

/// The events of one moment, and what they cost.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Recovery {
    pub at_ns: f64,
    pub what: String,
    /// Whether the verifier finds that the repaired tables could be loaded without stages.
    pub safe_at_once: bool,
    /// The sets of tables that are loaded, the repaired ones included.
    pub stages: usize,
    /// From the event until the last switch has its repaired table. `None` if the run ended first.
    pub repair_ns: Option<f64>,
    /// The same until every message that lost a packet has arrived too.
    pub recovery_ns: Option<f64>,
    /// A packet counts each time that it is lost.
    pub lost_packets: u64,
    /// The packets that came back to a switch.
    pub looped_packets: u64,
}

/// One step of the time series, which starts at time zero.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Interval {
    pub end_ns: f64,
    #[serde(flatten)]
    pub total: Sample,
    pub classes: BTreeMap<String, Sample>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sample {
    pub throughput: f64,
    pub mean_latency_ns: f64,
}

/// One direction of a cable.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LinkUse {
    pub from: String,
    pub port: u8,
    pub to: String,
    pub gbps: f64,
    /// The share of the time spent sending.
    pub utilisation: f64,
    /// The share of the time spent idle with packets that flow control held back.
    pub stalled: f64,
    /// The time for which PFC paused the port, over all VLs.
    pub paused_ns: f64,
}
