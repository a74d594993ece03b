//! OpenSM's QoS policy: path SLs by groups of ports, one group for each class.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use itertools::Itertools;

use super::conf_text::c_number;
use super::{ConfLine, ConfText};
use crate::fabric::{Fabric, Guid, Node};
use crate::routing::{PathSl, Routing, Sl};

/// The items on one line of a list.
const PER_LINE: usize = 8;

/// The ports of each class that has any, by GUID.
type Groups = BTreeMap<u16, Vec<Guid>>;

/// A policy goes by ports, so it cannot give the LIDs of one port different SLs.
pub(crate) fn can_express(fabric: &Fabric, routing: &Routing) -> bool {
    let alike = |table: &PathSl, node| fabric.lids(node).map(|lid| table.towards(lid)).all_equal();
    routing.path_sl.as_ref().is_none_or(|table| fabric.nodes().all(|node| alike(table, node)))
}

/// Which policy to write.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Policy {
    /// Whether it gives each pair its path SL. Under the plugin, the plugin does that.
    pub paths: bool,
    pub default: DefaultLevel,
}

/// What a query gets that no rule matches. OpenSM insists on an SL in every level. That SL overrides
/// the partition's, and a query that names another gets no path.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum DefaultLevel {
    Sl0,
    /// The SL that it names, or else its partition's: the plugin takes the SL out of this level.
    AnySl,
    /// What the site's own policy says, which precedes this one in the file.
    Sites,
}

/// The line with which our part of a policy file starts.
pub(crate) const HEADER: &str = "# Path SLs, written by lanewright.";

/// The `use` by which `opensm-plugin/shim.c` knows the level whose SL it takes out.
const ANY_SL: &str = "lanewright-any-sl";

/// Rules that give each partition its own SL, which any policy would otherwise override.
pub(crate) fn keeping_partitions(sls: &[(u16, Sl)]) -> String {
    let levels = sls.iter().map(|partition| partition.1.0).sorted().dedup();
    let levels =
        levels.map(|sl| format!("  qos-level\n    name: partition{sl}\n    sl: {sl}\n  end-qos-level\n"));
    let rules = sls.iter().map(|(pkey, Sl(sl))| {
        format!("  qos-match-rule\n    pkey: {pkey:#06x}\n    qos-level-name: partition{sl}\n  end-qos-match-rule\n")
    });
    format!(
        "# The SLs of the site's partitions.\n\nqos-levels\n{}end-qos-levels\n\n\
         qos-match-rules\n{}end-qos-match-rules\n\n",
        levels.format(""),
        rules.format("")
    )
}

/// The SLs other than 0 that a policy hands out, each with its line.
pub(crate) fn named_sls(text: &ConfText) -> Vec<(Sl, &ConfLine)> {
    let (mut in_ulps, mut sls) = (false, Vec::new());
    for line in &text.lines {
        let code = line.code();
        in_ulps = code == "qos-ulps" || (in_ulps && code != "end-qos-ulps");
        let value = code.rsplit_once(':').filter(|(key, _)| in_ulps || key.trim() == "sl");
        let number = value.and_then(|(_, value)| c_number(value));
        sls.extend(number.filter(|n| (1..Sl::COUNT as u64).contains(n)).map(|n| (Sl(n as u8), line)));
    }
    sls
}

pub(crate) fn write(
    fabric: &Fabric,
    routing: &Routing,
    policy: Policy,
    out: &mut dyn Write,
) -> io::Result<()> {
    writeln!(out, "{HEADER}")?;
    // Beside the site's levels, ours need names that none of those has.
    let level = if policy.default == DefaultLevel::Sites { "lanewright" } else { "level" };
    let mut rules = Vec::new();
    // A path query that names the SL as its QoS class gets the reserved lane.
    for lane in &routing.lanes.reserved {
        rules.push((format!("qos-class: {}", lane.sl.0), lane.sl));
    }
    if let Some(table) = routing.path_sl.as_ref().filter(|_| policy.paths) {
        let sources = groups(fabric, |node| table.source_class[fabric.node_index(node)]);
        let destinations = groups(fabric, |node| table.destination_class[fabric.lid(node).index()]);
        writeln!(out, "\nport-groups")?;
        write_groups("s", &sources, out)?;
        write_groups("d", &destinations, out)?;
        writeln!(out, "end-port-groups")?;
        rules.extend(path_rules(table, &sources, &destinations));
    }
    writeln!(out, "\nqos-levels")?;
    match policy.default {
        DefaultLevel::Sl0 => writeln!(out, "  qos-level\n    name: default\n    sl: 0\n  end-qos-level")?,
        DefaultLevel::AnySl => {
            writeln!(out, "  qos-level\n    name: default\n    use: {ANY_SL}\n    sl: 0\n  end-qos-level")?;
        }
        DefaultLevel::Sites => {}
    }
    for Sl(sl) in rules.iter().map(|&(_, sl)| sl).collect::<BTreeSet<_>>() {
        writeln!(out, "  qos-level\n    name: {level}{sl}\n    sl: {sl}\n  end-qos-level")?;
    }
    writeln!(out, "end-qos-levels")?;
    if !rules.is_empty() {
        writeln!(out, "\nqos-match-rules")?;
        for (criteria, Sl(sl)) in rules {
            writeln!(
                out,
                "  qos-match-rule\n    {criteria}\n    qos-level-name: {level}{sl}\n  end-qos-match-rule"
            )?;
        }
        writeln!(out, "end-qos-match-rules")?;
    }
    Ok(())
}

fn groups(fabric: &Fabric, class: impl Fn(Node) -> u16) -> Groups {
    let mut groups = Groups::new();
    fabric.nodes().for_each(|node| groups.entry(class(node)).or_default().push(fabric.port_guid(node)));
    groups
}

fn write_groups(prefix: &str, groups: &Groups, out: &mut dyn Write) -> io::Result<()> {
    groups.iter().try_for_each(|(class, guids)| {
        let guids = list("port-guid", guids.iter().map(Guid::to_string));
        writeln!(out, "  port-group\n    name: {prefix}{class}\n    {guids}\n  end-port-group")
    })
}

/// One rule for each source class and SL other than 0.
fn path_rules(table: &PathSl, sources: &Groups, destinations: &Groups) -> Vec<(String, Sl)> {
    let mut rules = Vec::new();
    for &source in sources.keys() {
        let sl = |destination: &u16| {
            table.sls[usize::from(*destination) * table.source_classes + usize::from(source)]
        };
        let by_sl = destinations.keys().copied().filter(|class| sl(class) != Sl(0)).sorted_by_key(sl);
        for (sl, classes) in &by_sl.chunk_by(sl) {
            let destinations = list("destination", classes.map(|class| format!("d{class}")));
            rules.push((format!("source: s{source}\n    {destinations}"), sl));
        }
    }
    rules
}

fn list(key: &str, items: impl Iterator<Item = String>) -> String {
    items.chunks(PER_LINE).into_iter().map(|mut line| format!("{key}: {}", line.join(", "))).join("\n    ")
}
