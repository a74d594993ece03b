//! OpenSM's QoS policy: path SLs by groups of ports, one group for each class.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use itertools::Itertools;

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

pub(crate) fn write(fabric: &Fabric, routing: &Routing, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "# Path SLs, written by lanewright.")?;
    let mut rules = Vec::new();
    // A path query that names the SL as its QoS class gets the reserved lane.
    for lane in &routing.lanes.reserved {
        rules.push((format!("qos-class: {}", lane.sl.0), lane.sl));
    }
    if let Some(table) = &routing.path_sl {
        let sources = groups(fabric, |node| table.source_class[fabric.node_index(node)]);
        let destinations = groups(fabric, |node| table.destination_class[fabric.lid(node).index()]);
        writeln!(out, "\nport-groups")?;
        write_groups("s", &sources, out)?;
        write_groups("d", &destinations, out)?;
        writeln!(out, "end-port-groups")?;
        rules.extend(path_rules(table, &sources, &destinations));
    }
    writeln!(out, "\nqos-levels\n  qos-level\n    name: default\n    sl: 0\n  end-qos-level")?;
    for Sl(sl) in rules.iter().map(|&(_, sl)| sl).collect::<BTreeSet<_>>() {
        writeln!(out, "  qos-level\n    name: level{sl}\n    sl: {sl}\n  end-qos-level")?;
    }
    writeln!(out, "end-qos-levels")?;
    if !rules.is_empty() {
        writeln!(out, "\nqos-match-rules")?;
        for (criteria, Sl(sl)) in rules {
            writeln!(
                out,
                "  qos-match-rule\n    {criteria}\n    qos-level-name: level{sl}\n  end-qos-match-rule"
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
