//! A routing as text.

use std::fmt::{self, Display, Formatter};
use std::path::Path;

use itertools::Itertools;

use super::verify::{AnalysisView, row, rows};
use crate::ops::controller::{Status, Update};
use crate::ops::drain::Cost;
use crate::ops::route::{Changes, Plan};
use crate::ops::summary::Summary;
use crate::site::folder::{self, File, Written};

/// The findings, parts and paused pairs that are printed.
const SHOWN: usize = 6;

/// The counts and the shape: the first lines of `inspect`, `route` and `verify`.
impl Display for Summary {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let (switches, hosts, cables) = (self.fabric.switches, self.fabric.hosts, self.fabric.cables);
        row(f, "Fabric", format_args!("{switches} switches, {hosts} hosts, {cables} cables"))?;
        row(f, "Topology", &self.topology)
    }
}

pub(crate) struct PlanView<'a> {
    pub plan: &'a Plan,
    /// The folder as the user named it, and what was written there.
    pub written: Option<(&'a Path, &'a Written)>,
}

impl Display for Plan {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        PlanView { plan: self, written: None }.fmt(f)
    }
}

pub(crate) struct DrainView<'a> {
    pub plan: PlanView<'a>,
    pub cost: &'a Cost,
}

impl Display for DrainView<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let (Cost { gbps_before, gbps_after, load_before }, load) = (self.cost, self.plan.plan.load());
        self.plan.routing(f)?;
        row(
            f,
            "Cost",
            format_args!("{gbps_before:.0} -> {gbps_after:.0} Gb/s of bandwidth between switches"),
        )?;
        row(
            f,
            "",
            format_args!("at most {} -> {} host pairs on a link", load_before.max_load, load.max_load),
        )?;
        row(f, "", format_args!("bisection {:.3} -> {:.3}", load_before.bisection, load.bisection))?;
        let Some((dir, written)) = self.plan.written else { return Ok(()) };
        files(f, dir, written)?;
        writeln!(
            f,
            "\nTraffic moves once the switches hold these tables:\n  lanewright deploy {}",
            quoted(dir)
        )
    }
}

impl Display for PlanView<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.routing(f)?;
        self.written.map_or(Ok(()), |(dir, written)| files(f, dir, written))?;
        self.findings(f)?;
        self.written.map_or(Ok(()), |(dir, written)| self.deployment(f, dir, written))
    }
}

impl PlanView<'_> {
    fn routing(&self, f: &mut Formatter) -> fmt::Result {
        let plan = self.plan;
        write!(f, "{}", plan.summary)?;
        row(f, "Engine", format_args!("{} ({})", plan.engine(), plan.reason))?;
        self.lanes(f)?;
        write!(f, "{}", AnalysisView::new(&plan.routed, &plan.analysis))?;
        rows(f, "Roles", &plan.roles)?;
        plan.state.iter().try_for_each(|own| own.fmt(f))?;
        plan.jobs.iter().try_for_each(|own| own.fmt(f))?;
        plan.changes.iter().try_for_each(|own| changes(f, own))
    }

    fn findings(&self, f: &mut Formatter) -> fmt::Result {
        let findings = &self.plan.summary.findings;
        let more = findings
            .len()
            .checked_sub(SHOWN + 1)
            .map(|more| format!("and {} more, which `lanewright inspect` lists", more + 1));
        rows(f, "Findings", findings.iter().take(SHOWN).map(ToString::to_string).chain(more))
    }

    fn lanes(&self, f: &mut Formatter) -> fmt::Result {
        let lanes = &self.plan.routed.routing.lanes;
        if lanes.count() > 1 {
            let reserved =
                lanes.reserved.iter().map(|lane| format!(", {:?} on SL {}", lane.name, lane.sl.0)).join("");
            row(
                f,
                "Lanes",
                format_args!("{} queue(s){reserved}; {} VLs in all", lanes.queues, self.plan.routed.vls()),
            )?;
        }
        match self.plan.lmc {
            0 => Ok(()),
            lmc => row(f, "LMC", format_args!("{lmc}: {} LIDs for each adapter port", 1 << lmc)),
        }
    }

    fn deployment(&self, f: &mut Formatter, dir: &Path, written: &Written) -> fmt::Result {
        let routed = &self.plan.routed;
        if self.plan.needs_plugin {
            writeln!(
                f,
                "\nThis routing needs the lanewright plugin, because OpenSM's files cannot hold its SL2VL or"
            )?;
            writeln!(
                f,
                "path SLs. Without the plugin, opensm.conf falls back to nue on one VL: safe, but slower."
            )?;
            if routed.routing.lanes.width > 1 {
                writeln!(
                    f,
                    "Never load lfts.dump with OpenSM's file engine: without its SL2VL it can deadlock."
                )?;
            }
        }
        if routed.routing.path_sl.is_some() && !self.plan.needs_path_sls {
            writeln!(
                f,
                "\nThe queues work only for applications that ask for path SLs. Others are safe, but share one queue."
            )?;
        }
        if !written.files.contains(&File::Conf) {
            return Ok(());
        }
        match &written.site_file {
            Some(file) => writeln!(f, "\nopensm.conf keeps the site's options, from {}.", file.display())?,
            None => writeln!(
                f,
                "\nopensm.conf has no options file of a site in it. If yours has one, give --opensm-conf."
            )?,
        }
        for (manager, pending) in &written.readers {
            writeln!(
                f,
                "{manager} runs from this folder, and loads it at its next sweep; send it SIGHUP for one."
            )?;
            if !pending.is_empty() {
                writeln!(f, "Restart it for {} to take effect.", pending.join(", "))?;
            }
        }
        let named = quoted(dir);
        writeln!(
            f,
            "On the subnet manager's host, check it, load it and read it back with:\n  lanewright deploy {named}"
        )?;
        writeln!(
            f,
            "Or run OpenSM straight from the folder, with the other flags and the environment that it has today:"
        )?;
        writeln!(f, "  {}", folder::opensm_command(&written.dir))?;
        match written.uses_plugin {
            true => writeln!(f, "The plugin follows hosts and failures by itself."),
            false => writeln!(
                f,
                "The files are static. Deploy again, or let the timer do it, whenever a cable or switch fails or\n\
                 new hardware appears; OpenSM will not tell you that it is unrouted."
            ),
        }
    }
}

pub(super) fn quoted(dir: &Path) -> String {
    shlex::try_quote(&dir.to_string_lossy()).unwrap_or_default().into_owned()
}

fn files(f: &mut Formatter, dir: &Path, written: &Written) -> fmt::Result {
    let stages = (1..=written.stages).map(folder::stage_name);
    let files = stages.chain(written.files.iter().map(|file| file.name().into())).join(", ");
    row(f, "Written", format_args!("{}: {files}", dir.display()))
}

/// The first few of some names.
pub(super) fn some(names: &[String], separator: &str) -> String {
    let more = names.len().checked_sub(SHOWN + 1).map(|more| format!("and {} more", more + 1));
    names.iter().take(SHOWN).chain(&more).join(separator)
}

impl Display for Status {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let kinds = [
            ("Missing", [&self.missing_switches[..], &self.missing_cables, &self.missing_hosts].concat()),
            ("Slow", self.slow_cables.clone()),
            ("Drained", [&self.drained_switches[..], &self.drained_cables].concat()),
            ("Flapping", self.flapping_cables.clone()),
        ];
        kinds
            .iter()
            .filter(|(_, names)| !names.is_empty())
            .try_for_each(|(kind, names)| row(f, kind, some(names, "; ")))
    }
}

impl Display for Update {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        if self.stages == 0 {
            return row(f, "Update", "old and new tables can mix without a loop or a lost packet");
        }
        let stages =
            format!("safe in any order of switches, with {} stage(s) before these tables", self.stages);
        if self.paused_pairs == 0 {
            return row(f, "Update", format_args!("{stages}; no pair of hosts pauses"));
        }
        row(f, "Update", format_args!("{stages}; {} pairs of hosts pause meanwhile:", self.paused_pairs))?;
        let pauses = self.paused.iter().take(SHOWN);
        rows(
            f,
            "",
            pauses.map(|pause| {
                format!("to {} from the hosts of {}", pause.destination, some(&pause.sources, ", "))
            }),
        )?;
        rows(f, "", (self.paused.len() > SHOWN).then_some("and to more hosts, which --json lists"))
    }
}

fn changes(f: &mut Formatter, changes: &Changes) -> fmt::Result {
    let Changes { entries, broken, forced, rebalanced, added, blocks, switches, .. } = changes;
    if *entries == 0 {
        return row(f, "Changes", "none in the forwarding tables");
    }
    row(f, "Changes", format_args!("{entries} entries, in {blocks} LFT blocks of {switches} switches"))?;
    row(
        f,
        "",
        format_args!(
            "{broken} were broken, {forced} forced by deadlock freedom, {rebalanced} rebalanced, {added} new"
        ),
    )?;
    changes.update.fmt(f)
}
