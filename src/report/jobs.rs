//! Jobs as text.

use std::fmt::{self, Display, Formatter};
use std::path::Path;

use itertools::Itertools;

use super::route::{quoted, some};
use super::verify::{AnalysisView, row, rows};
use crate::format::one_line;
use crate::ops::jobs::{JobReport, Shown, Slowdown, Slowdowns};
use crate::ops::route::Plan;
use crate::topology::counted;

impl Display for Slowdown {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{:.2} -> {:.2}; no routing can go below {:.2}", self.before, self.after, self.floor)
    }
}

impl Display for Slowdowns {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        row(f, "Jobs", format_args!("{}, with {} fitted entries", self.each.len(), self.fitted_entries))?;
        row(f, "", format_args!("mean slowdown {}", self.slowdown))
    }
}

/// What `job add` and `job remove` have done.
pub(crate) struct ChangeView<'a> {
    pub plan: &'a Plan,
    pub added: Option<&'a str>,
    pub host_file: Option<&'a Path>,
    pub written: Option<&'a Path>,
}

impl Display for ChangeView<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let all: Option<&Slowdowns> = self.plan.jobs.as_ref();
        if let Some(job) =
            all.into_iter().flat_map(|all| &all.each).find(|job| Some(job.name.as_str()) == self.added)
        {
            row(f, "Slowdown", job.slowdown)?;
            rows(f, "", job.with_host_file.map(|own| format!("in the order of the host file {own}")))?;
        }
        rows(f, "Host file", self.host_file.map(Path::display))?;
        match all {
            Some(all) => all.fmt(f)?,
            None => row(f, "Jobs", "none")?,
        }
        AnalysisView::new(&self.plan.routed, &self.plan.analysis).fmt(f)?;
        match self.written {
            Some(dir) => {
                writeln!(f, "\nThe switches get these tables with:\n  lanewright deploy {}", quoted(dir))
            }
            None => Ok(()),
        }
    }
}

impl Display for Shown {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match &self.jobs[..] {
            [] => writeln!(
                f,
                "There are no jobs. Describe one with --nodes, or add one with `lanewright job add`."
            ),
            jobs => write!(f, "{}", jobs.iter().format("\n")),
        }
    }
}

impl Display for JobReport {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let (servers, adapters) = (counted(self.servers, "server"), counted(self.adapters, "adapter"));
        let pattern: &str = self.pattern.as_deref().unwrap_or("flows from a file");
        row(
            f,
            "Job",
            format_args!("{}: {servers}, {adapters}, {}", one_line(&self.name), one_line(pattern)),
        )?;
        rows(
            f,
            "",
            (self.absent_adapters > 0)
                .then(|| format!("{} absent", counted(self.absent_adapters, "adapter"))),
        )?;
        rows(
            f,
            "Delivery",
            (self.lost_flows > 0).then(|| format!("FAILS for {}", counted(self.lost_flows, "flow"))),
        )?;
        let leaves: Vec<String> =
            self.leaves.iter().map(|leaf| format!("{} ({})", leaf.name, leaf.adapters)).collect();
        row(f, "Leaves", format_args!("{}: {}", leaves.len(), some(&leaves, ", ")))?;
        let figures = |Slowdown { before, after, floor }: Slowdown| match self.is_fitted {
            true => format!(
                "{after:.2} on fitted routes, {before:.2} without them; no routing can go below {floor:.2}"
            ),
            false => format!(
                "{before:.2}; fitted routes would give {after:.2}, and no routing can go below {floor:.2}"
            ),
        };
        row(f, "Slowdown", figures(self.slowdown))?;
        rows(f, "", self.with_host_file.map(|own| format!("in the best order of ranks {}", figures(own))))?;
        let crowded = self.crowded_links.iter().map(|link| {
            let phase: String =
                if link.phase.is_empty() { String::new() } else { format!(" in {}", one_line(&link.phase)) };
            let names: Vec<String> = link.shared_with.iter().map(|name| one_line(name)).collect();
            let others: String = if names.is_empty() {
                String::new()
            } else {
                format!(", shared with {}", some(&names, ", "))
            };
            format!(
                "{} to {}: {:.2}, by {}{phase}{others}",
                link.from,
                link.to,
                link.congestion,
                counted(link.flows, "flow")
            )
        });
        rows(
            f,
            "Crowded",
            crowded.chain(self.crowded_links.is_empty().then(|| "no link is busier than an adapter".into())),
        )?;
        rows(f, "Slow", &self.slow_cables)
    }
}
