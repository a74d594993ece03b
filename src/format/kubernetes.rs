//! Node labels by which Kubernetes schedulers place pods near each other, as `kubectl` commands.

use std::io::{self, Write};

use super::slurm::{Entry, leaves};

/// The keys that topology-aware schedulers are commonly set up with.
const PREFIX: &str = "network.topology.nvidia.com";
const LONGEST_VALUE: usize = 63;

/// The names in `fabrics` must be plain.
pub(crate) fn write(fabrics: &[Vec<Entry>], out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "# Node labels for topology-aware scheduling, written by lanewright.")?;
    for (leaf, nodes, above) in fabrics.iter().flat_map(|entries| leaves(entries)) {
        let [leaf, spine, core] =
            [leaf, above.first().unwrap_or(&leaf), above.last().unwrap_or(&leaf)].map(value);
        for node in nodes {
            let labels = format!("{PREFIX}/leaf={leaf} {PREFIX}/spine={spine} {PREFIX}/core={core}");
            writeln!(out, "kubectl label node --overwrite {} {labels}", node.to_lowercase())?;
        }
    }
    Ok(())
}

/// A label's value must start and end with a letter or a digit. A name that has to change gets its
/// checksum, so that it stays unlike the others.
fn value(name: &str) -> String {
    let trimmed: &str = name.trim_matches(|c: char| !c.is_ascii_alphanumeric());
    if trimmed == name && name.len() <= LONGEST_VALUE {
        return name.into();
    }
    format!("{trimmed:.0$}x{1:08x}", LONGEST_VALUE - 9, crc32fast::hash(name.as_bytes()))
}
