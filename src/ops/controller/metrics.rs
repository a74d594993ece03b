//! The state of a deployment as a Prometheus text file, for the node exporter's textfile collector.

use std::path::Path;

use prometheus::{GaugeVec, Opts, Registry, TextEncoder};

use super::{Status, flaps};
use crate::error::{Error, Result};
use crate::format;

const READ_BACK: &str = "lanewright_last_read_back_timestamp_seconds";
/// The parts of one kind that get a series with their name. All are counted.
const NAMED: usize = 100;

pub(crate) struct Metrics<'a> {
    /// `deploy` or `plugin`.
    pub source: &'a str,
    /// OpenSM's routing engine.
    pub opensm_engine: &'a str,
    /// The engine that computed the routing.
    pub engine: &'a str,
    pub checksum: &'a str,
    /// Whether the switches were just seen to hold the routing.
    pub is_installed: bool,
    /// Unknown while another engine routes.
    pub figures: Option<(Figures, &'a Status)>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Figures {
    pub lost_pairs: u64,
    pub max_load: u64,
    pub floor: u64,
}

impl Metrics<'_> {
    /// The time of the last good read-back is carried over from the old file.
    pub fn save(&self, path: &Path) -> Result<()> {
        let earlier = || {
            let text = format::read_text(path).ok()?;
            text.lines().find_map(|line| line.strip_prefix(READ_BACK)?.rsplit(' ').next()?.parse().ok())
        };
        let read_back = if self.is_installed { flaps::now() } else { earlier().unwrap_or(0) };
        let text = self.text(read_back).map_err(|error| Error::in_file(path, error.to_string()))?;
        format::save_bytes(path, text.as_bytes())
    }

    fn text(&self, read_back: u64) -> prometheus::Result<String> {
        let registry = Registry::new();
        let family = |name: &str, help: &str, labels: &[&str]| {
            let family = GaugeVec::new(Opts::new(name, help), labels)?;
            registry.register(Box::new(family.clone())).map(|()| family)
        };
        let gauge = |name: &str, help: &str, value: u64| {
            family(name, help, &["source"]).map(|own| own.with_label_values(&[self.source]).set(value as f64))
        };
        let labels = ["source", "opensm_engine", "engine", "checksum"];
        family(
            "lanewright_routing_info",
            "The engines that route, and the checksum of the bundle.",
            &labels,
        )?
        .with_label_values(&[self.source, self.opensm_engine, self.engine, self.checksum])
        .set(1.0);
        gauge(
            "lanewright_tables_installed",
            "Whether the switches hold the routing.",
            self.is_installed.into(),
        )?;
        gauge(READ_BACK, "When the switches were last seen to hold the routing; 0 for never.", read_back)?;
        if let Some((Figures { lost_pairs, max_load, floor }, status)) = self.figures {
            gauge("lanewright_lost_pairs", "Ordered pairs of adapters without a working route.", lost_pairs)?;
            gauge(
                "lanewright_max_load",
                "Ordered pairs of hosts on the busiest link between switches.",
                max_load,
            )?;
            gauge("lanewright_load_floor", "No routing of this fabric has a lower max_load.", floor)?;
            let counts =
                family("lanewright_parts", "Parts that differ from the baseline.", &["kind", "state"])?;
            let names =
                family("lanewright_part_info", "Such a switch or cable.", &["kind", "state", "part"])?;
            for (kind, state, parts) in status.lists() {
                counts.with_label_values(&[kind, state]).set(parts.len() as f64);
                for part in parts.iter().take(NAMED).filter(|_| kind != "host") {
                    names.with_label_values(&[kind, state, part]).set(1.0);
                }
            }
        }
        TextEncoder::new().encode_to_string(&registry.gather())
    }
}
