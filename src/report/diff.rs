//! The differences between two fabrics or two routings, as text.

use std::fmt::{self, Display, Formatter};

use super::verify::row;
use crate::ops::diff::{ChangeKind, Diff, RoutingDiff};

/// How many changes of each kind are printed. Tables get a lower limit, because they change by the
/// thousand.
const OF_FABRIC: usize = 50;
const OF_TABLES: usize = 5;

impl Display for Diff {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.flaws.iter().try_for_each(|flaw| row(f, "Tables", flaw))?;
        for changes in self.changes.chunk_by(|a, b| a.kind == b.kind) {
            let kind = changes[0].kind;
            let limit = if kind >= ChangeKind::LidChanged { OF_TABLES } else { OF_FABRIC };
            writeln!(f, "{}: {}", heading(kind), self.counts[&kind])?;
            changes.iter().take(limit).try_for_each(|change| writeln!(f, "  {}", change.message))?;
            if changes.len() > limit {
                writeln!(f, "  … (--json lists more)")?;
            }
        }
        self.routing.iter().try_for_each(|routing| routing.fmt(f))?;
        let verdict = match (self.same, &self.routing) {
            (true, None) => "The fabrics have the same nodes, cables and rates.",
            (true, Some(_)) => "The routings are the same.",
            (false, None) => "The fabrics differ.",
            (false, Some(_)) => "The routings differ.",
        };
        writeln!(f, "{verdict}")
    }
}

impl Display for RoutingDiff {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let RoutingDiff { counts, old, new } = self;
        let (blocks, switches) = (counts.blocks_changed, counts.switches_changed);
        let spread = if blocks > 0 {
            format!(", in {blocks} block(s) of {switches} switch(es)")
        } else {
            String::new()
        };
        row(f, "Entries", format_args!("{} of {} differ{spread}", counts.entries_changed, counts.entries))?;
        row(f, "Paths", format_args!("{} of {} between hosts differ", counts.paths_changed, counts.paths))?;
        if old.undelivered_pairs + new.undelivered_pairs > 0 {
            row(
                f,
                "Delivery",
                format_args!("{} -> {} pairs undelivered", old.undelivered_pairs, new.undelivered_pairs),
            )?;
        }
        let (old, new) = (&old.load, &new.load);
        row(f, "Load", format_args!("at most {} -> {} host pairs on a link", old.max_load, new.max_load))?;
        row(f, "", format_args!("bisection {:.3} -> {:.3}", old.bisection, new.bisection))?;
        row(f, "", format_args!("{:.2} -> {:.2} links on an average path", old.mean_hops, new.mean_hops))
    }
}

fn heading(kind: ChangeKind) -> &'static str {
    match kind {
        ChangeKind::SwitchRemoved => "Switches removed",
        ChangeKind::SwitchAdded => "Switches added",
        ChangeKind::SwitchReplaced => "Switches replaced",
        ChangeKind::CableRemoved => "Cables removed",
        ChangeKind::CableAdded => "Cables added",
        ChangeKind::RateChanged => "Rates changed",
        ChangeKind::AdapterRemoved => "Adapters removed or off",
        ChangeKind::AdapterAdded => "Adapters added",
        ChangeKind::AdapterReplaced => "Adapters replaced",
        ChangeKind::AdapterMoved => "Adapters moved",
        ChangeKind::Renamed => "Nodes renamed",
        ChangeKind::LidChanged => "LIDs changed",
        ChangeKind::EntryChanged => "Forwarding entries changed",
        ChangeKind::Sl2vlChanged => "SL2VL rows changed",
        ChangeKind::PathSlChanged => "Path SLs changed",
        ChangeKind::SettingChanged => "Settings changed",
    }
}
