//! A fabric and its findings as text.

use std::fmt::{self, Display, Formatter};

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::format::one_line;
use crate::ops::inspect::{CongestionRoot, Inspection};
use crate::topology::{Finding, FindingKind, Impacts, Part, Severity, counted};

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
        if let Some(planes) = self.inspection.planes {
            writeln!(
                f,
                "Planes    {} on {planes} planes; the topology is that of the first",
                counted(counts.hosts, "adapter")
            )?;
        }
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
        self.inspection.congestion.iter().flatten().try_for_each(|root| root.fmt(f))?;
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
        let (all, mut seen) =
            (findings.iter().counts_by(|finding| finding.kind), FxHashMap::<FindingKind, usize>::default());
        for Finding { severity, id, message, advice, kind, hosts, .. } in findings {
            let number: usize = *seen.entry(*kind).and_modify(|seen| *seen += 1).or_insert(1);
            // A few entries over the limit are shown, since a line saying that they are hidden would be as long.
            let shown: usize = if all[kind] / 3 <= self.limit() { all[kind] } else { self.limit() };
            if number <= shown {
                writeln!(
                    f,
                    "\n{:8} {id}  ({})\n         {message}",
                    severity.to_string(),
                    counted(*hosts, "host")
                )?;
                if number == 1 || *kind == FindingKind::LinkErrors {
                    writeln!(f, "         To do: {advice}")?;
                }
            } else if number == shown + 1 {
                writeln!(
                    f,
                    "\n         … and {} more of the kind {kind}; --all lists them",
                    all[kind] - shown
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

impl Display for CongestionRoot {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let CongestionRoot { root, towards, or, branches, .. } = self;
        let rivals: String = if or.is_empty() { String::new() } else { format!(" (or {})", or.join(", ")) };
        writeln!(f, "\nCongestion at {root}, towards {towards}{rivals}")?;
        writeln!(
            f,
            "  It makes {:.0}% of all waiting, and holds back {} between switches.",
            100.0 * self.wait_share,
            counted(*branches, "link")
        )?;
        let lists = [
            ("Senders that wait", self.senders, &self.top_senders),
            ("Victims, whose routes share those links", self.victims, &self.top_victims),
            ("Jobs that cross it", self.jobs.len(), &self.jobs),
            ("Jobs that only suffer", self.victim_jobs.len(), &self.victim_jobs),
        ];
        for (what, count, names) in lists.into_iter().filter(|own| own.1 > 0) {
            let more: String = if count > names.len() {
                format!(" and {} more", count - names.len())
            } else {
                String::new()
            };
            writeln!(f, "  {what}: {}{more}", names.join(", "))?;
        }
        Ok(())
    }
}
