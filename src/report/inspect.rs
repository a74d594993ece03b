//! A fabric and its findings as text.

use std::fmt::{self, Display, Formatter};

use itertools::Itertools;

use crate::format::one_line;
use crate::ops::inspect::Inspection;
use crate::topology::{Finding, Impacts, Part, Severity, counted};

/// The length of each list, unless all is asked for.
const SHOWN: usize = 10;

pub(crate) struct InspectionView<'a> {
    pub inspection: &'a Inspection,
    pub all: bool,
}

impl Display for InspectionView<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Inspection { summary, aggregation_nodes, rates, unreachable_hosts, impacts, .. } =
            self.inspection;
        let counts = &summary.fabric;
        let sizes = [
            (counts.switches, "switch"),
            (counts.hosts, "host"),
            (*aggregation_nodes, "aggregation node"),
            (counts.cables, "cable"),
        ];
        let sizes = sizes.into_iter().filter(|&(count, noun)| count > 0 || noun == "host");
        writeln!(f, "Fabric    {}", sizes.map(|(count, noun)| counted(count, noun)).join(", "))?;
        writeln!(f, "Topology  {}", summary.topology)?;
        for (index, count) in rates.iter().enumerate() {
            let rate = count.rate.map_or("unknown".into(), |rate| rate.to_string());
            let heading = if index == 0 { "Rates" } else { "" };
            writeln!(
                f,
                "{heading:10}{rate}: {} between switches, {} to adapters",
                count.between_switches, count.to_adapters
            )?;
        }
        self.findings(f)?;
        if !unreachable_hosts.is_empty() {
            writeln!(f, "\nUnreachable hosts")?;
            for host in unreachable_hosts {
                writeln!(f, "  {}  {}", host.guid, one_line(&host.name))?;
            }
        }
        impacts.iter().try_for_each(|impacts| self.failures(f, impacts))
    }
}

impl InspectionView<'_> {
    fn limit(&self) -> usize {
        if self.all { usize::MAX } else { SHOWN }
    }

    fn findings(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (findings, accepted) = (&self.inspection.summary.findings, self.inspection.accepted.len());
        let tally =
            findings.iter().map(|finding| finding.severity).dedup_with_count().map(|(count, severity)| {
                match severity {
                    Severity::Info => format!("{count} for information"),
                    _ => counted(count, &severity.to_string()),
                }
            });
        let tally = if findings.is_empty() { "none".into() } else { tally.format(", ").to_string() };
        let accepted = if accepted > 0 { format!(" ({accepted} accepted)") } else { String::new() };
        writeln!(f, "Findings  {tally}{accepted}")?;
        for alike in findings.chunk_by(|a, b| (a.severity, a.kind) == (b.severity, b.kind)) {
            writeln!(f)?;
            // A few entries over the limit are shown, since a line saying that they are hidden would be as
            // long.
            let shown = if alike.len() / 3 <= self.limit() { alike.len() } else { self.limit() };
            for Finding { severity, id, message, .. } in &alike[..shown] {
                writeln!(f, "{:8} {id}\n         {message}", severity.to_string())?;
            }
            if shown < alike.len() {
                writeln!(
                    f,
                    "         … and {} more of the kind {}; --all lists them",
                    alike.len() - shown,
                    alike[0].kind
                )?;
            }
        }
        Ok(())
    }

    fn failures(&self, f: &mut Formatter<'_>, impacts: &Impacts) -> fmt::Result {
        writeln!(
            f,
            "\nSingle failures, worst first. Load is host pairs on one direction of a cable, spread evenly"
        )?;
        writeln!(
            f,
            "over shortest paths; with nothing failed, the busiest cable has {:.1}.",
            impacts.intact_max_load
        )?;
        for (part, heading) in [(Part::Switch, "switch"), (Part::Cable, "cable between switches")] {
            let ranked = impacts.failures.iter().filter(|impact| impact.part == part).collect_vec();
            writeln!(f, "\n  hosts cut off   load added     max load  {heading}")?;
            for impact in ranked.iter().take(self.limit()) {
                writeln!(
                    f,
                    "  {:13} {:12.1} {:12.1}  {}",
                    impact.hosts_cut_off, impact.load_added, impact.max_load, impact.name
                )?;
            }
            if ranked.len() > self.limit() {
                writeln!(f, "  … and {} more; --all lists them", ranked.len() - self.limit())?;
            }
        }
        Ok(())
    }
}
