//! OpenSM's partitions, which also set the SL of the multicast groups.

use std::io::{self, Write};

use crate::routing::{Routing, Sl};

/// The SL of the lane that is reserved under the name `multicast`.
pub(crate) fn multicast_sl(routing: &Routing) -> Option<Sl> {
    routing.lanes.reserved.iter().find(|lane| lane.name == "multicast").map(|lane| lane.sl)
}

/// Whether the file defines nothing but what `write` does.
pub(crate) fn is_ours(text: &str) -> bool {
    let mut rules = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    rules.all(|line| Sl::all().any(|sl| line == default_partition(sl)))
}

fn default_partition(sl: Sl) -> String {
    format!("Default=0x7fff, ipoib, sl={} : ALL=full, SELF=full;", sl.0)
}

pub(crate) fn write(sl: Sl, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "# Written by lanewright. Any further partition with multicast needs sl={} too.", sl.0)?;
    writeln!(out, "{}", default_partition(sl))
}
