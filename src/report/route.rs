//! A routing as text.

use std::fmt::{self, Display, Formatter};
use std::path::Path;

use itertools::Itertools;

use super::verify::{AnalysisView, row, rows};
use crate::ops::route::{Changes, Plan};
use crate::ops::summary::Summary;
use crate::site::folder::{self, File, Written};

/// The findings, and the switches of each stage of an update, that are printed.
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

impl Display for PlanView<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let plan = self.plan;
        write!(f, "{}", plan.summary)?;
        let findings = &plan.summary.findings;
        rows(f, "Findings", findings.iter().take(SHOWN))?;
        if findings.len() > SHOWN {
            row(
                f,
                "",
                format_args!("and {} more, which `lanewright inspect` lists", findings.len() - SHOWN),
            )?;
        }
        row(f, "Engine", format_args!("{} ({})", plan.engine(), plan.reason))?;
        self.lanes(f)?;
        write!(f, "{}", AnalysisView::new(&plan.routed, &plan.analysis))?;
        rows(f, "Roles", &plan.roles)?;
        plan.changes.iter().try_for_each(|own| changes(f, own))?;
        self.written.map_or(Ok(()), |(dir, written)| self.deployment(f, dir, written))
    }
}

impl PlanView<'_> {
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
        let files = written.files.iter().map(|file| file.name()).join(", ");
        row(f, "Written", format_args!("{}: {files}", dir.display()))?;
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
        let named = shlex::try_quote(&dir.to_string_lossy()).unwrap_or_default().into_owned();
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
            true => writeln!(
                f,
                "The plugin follows hosts and failures by itself. Route again when switches or cables are added."
            ),
            false => {
                writeln!(
                    f,
                    "The files are static. Make them again (`route --from`) whenever a cable or switch fails or is"
                )?;
                writeln!(
                    f,
                    "replaced, or an adapter appears that the dump lacks; OpenSM will not tell you that it is unrouted."
                )
            }
        }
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
    let danger = match (changes.forwarding_loop, changes.credit_loop) {
        (false, false) => {
            return row(f, "Update", "old and new tables can mix without a forwarding loop or a credit loop");
        }
        (true, false) => "a forwarding loop",
        (false, true) => "a credit loop",
        (true, true) => "a forwarding loop and a credit loop",
    };
    row(f, "Update", format_args!("warning: while old and new tables mix, there can be {danger}"))?;
    let Some(stages) = &changes.update_order else {
        return row(f, "", "no safe order of switch updates was found; update while the fabric is quiet");
    };
    row(f, "", "it is safe in this order, with a pause for packets to drain after each step:")?;
    stages.iter().zip(1..).try_for_each(|(stage, step)| {
        let more = if stage.len() > SHOWN {
            format!(" and {} more (see summary.json)", stage.len() - SHOWN)
        } else {
            String::new()
        };
        row(
            f,
            "",
            format_args!("{step}. {}{more}", stage.iter().take(SHOWN).map(|switch| &switch.name).join(", ")),
        )
    })
}
