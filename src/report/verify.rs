//! A verdict as text.

use std::fmt::{self, Display, Formatter};

use itertools::Itertools;

use crate::format::one_line;
use crate::ops::audit::{self, Audit, Better, Blame, Evidence, FlawKind, LossGroup};
use crate::ops::summary::Judged;
use crate::routing::RoutedFabric;
use crate::verify::{Analysis, Cause, CreditLoop, Separation, Verdict};

/// The places that are printed of each kind of loss; fewer where no host is affected.
const PLACES: usize = 8;
const MANAGEMENT_PLACES: usize = 3;

/// Delivery, deadlock and load, with the causes of whatever fails.
pub(crate) struct AnalysisView<'a> {
    analysis: &'a Analysis,
    losses: Vec<LossGroup>,
}

impl<'a> AnalysisView<'a> {
    pub fn new(routed: &RoutedFabric, analysis: &'a Analysis) -> AnalysisView<'a> {
        AnalysisView { analysis, losses: audit::explain(routed, &analysis.losses, &Evidence::default()) }
    }

    fn delivery(&self, f: &mut Formatter) -> fmt::Result {
        let Verdict { undelivered_pairs, undelivered_management_pairs, .. } = self.analysis.verdict;
        match (undelivered_pairs, undelivered_management_pairs) {
            (0, 0) => row(f, "Delivery", "every LID is reached from everywhere")?,
            (0, _) => row(f, "Delivery", "every host reaches every adapter")?,
            (pairs, _) => {
                row(f, "Delivery", format_args!("FAILS: {pairs} pair(s) of adapters are undelivered"))?
            }
        }
        self.losses
            .iter()
            .filter(|group| group.routes > 0)
            .try_for_each(|group| loss_group(f, group, PLACES))?;
        if undelivered_management_pairs > 0 {
            let pairs = undelivered_management_pairs;
            row(
                f,
                "Switches",
                format_args!("warning: {pairs} pair(s) of management traffic are undelivered"),
            )?;
        }
        let mut harmless = self.losses.iter().filter(|group| group.routes == 0);
        harmless.try_for_each(|group| loss_group(f, group, MANAGEMENT_PLACES))
    }

    fn deadlock(&self, f: &mut Formatter) -> fmt::Result {
        let (verdict, vls) = (&self.analysis.verdict, self.analysis.vls);
        let free = format!("no credit loop on {vls} VL{}", if vls == 1 { "" } else { "s" });
        match (&verdict.cycle, verdict.any_sl) {
            (Some(cycle), _) => credit_loop(f, "Deadlock", "FAILS: there is a credit loop", cycle)?,
            (None, true) => row(f, "Deadlock", format_args!("{free}, whichever SLs applications pick"))?,
            (None, false) => {
                row(f, "Deadlock", format_args!("{free}, but only while every path keeps to its SL"))?
            }
        }
        if let (None, Some(cycle)) = (&verdict.cycle, &verdict.switch_lids_cycle) {
            credit_loop(
                f,
                "Switches",
                "warning: traffic to and from switch LIDs can close a credit loop",
                cycle,
            )?;
        }
        let further = [
            ("Multicast", "multicast", verdict.multicast_deadlock_free, &verdict.multicast_cycle),
            (
                "Multipath",
                "a choice among the port sets",
                verdict.adaptive_deadlock_free,
                &verdict.adaptive_cycle,
            ),
        ];
        further.into_iter().try_for_each(|(label, what, free, cycle)| match (free, cycle) {
            (Some(true), _) => row(f, label, format_args!("{what} adds no credit loop")),
            (_, Some(cycle)) if verdict.deadlock_free => {
                credit_loop(f, label, &format!("warning: {what} can close a credit loop"), cycle)
            }
            _ => Ok(()),
        })
    }
}

impl Display for AnalysisView<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.delivery(f)?;
        self.deadlock(f)?;
        let load = &self.analysis.load;
        let busiest =
            format!("at most {} host pairs on a link; bisection {:.3}", load.max_load, load.bisection);
        row(f, "Load", busiest)?;
        row(f, "Floor", format_args!("no routing can go below {}", load.floor))?;
        if load.weighted_max_load != load.max_load as f64 {
            let weighted = load.weighted_max_load;
            row(
                f,
                "Rates",
                format_args!("weighed by rate, the busiest link has as much as {weighted:.0} pairs"),
            )?;
        }
        let hops =
            format!("{:.2} links between switches on average, {} at most", load.mean_hops, load.max_hops);
        row(f, "Paths", hops)
    }
}

impl Audit {
    pub(crate) fn outcome(&self) -> &'static str {
        let lacks_only_tables: bool = self
            .flaws
            .iter()
            .filter(|flaw| flaw.is_fatal())
            .map(|flaw| flaw.kind)
            .all_equal_value()
            .is_ok_and(|kind| kind == FlawKind::Unproved);
        match self.passes {
            true => "passes",
            false
                if lacks_only_tables
                    && self.analysis.verdict.passes()
                    && self.analysis.verdict.adaptive_cycle.is_none() =>
            {
                "NOT PROVED"
            }
            false => "FAILS",
        }
    }
}

impl Display for Audit {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{}", self.summary)?;
        let findings = self.summary.findings.len();
        if findings > 0 {
            row(f, "Findings", format_args!("{findings} in the cabling, which `lanewright inspect` lists"))?;
        }
        let engine = &self.routed.routing.provenance.engine;
        rows(f, "Engine", (!engine.is_empty()).then(|| one_line(engine)))?;
        rows(
            f,
            "Files",
            self.flaws.iter().map(|flaw| format!("{}{flaw}", if flaw.is_fatal() { "FAILS: " } else { "" })),
        )?;
        write!(f, "{}", AnalysisView { analysis: &self.analysis, losses: self.losses.clone() })?;
        let busiest = self.busiest_links.iter();
        rows(
            f,
            "Busiest",
            busiest.map(|link| format!("{} pairs: {} -> {}", link.pairs, link.from, link.to)),
        )?;
        self.separation.iter().try_for_each(|separation| separation.fmt(f))?;
        rows(f, "Roles", &self.roles)?;
        row(f, "Verdict", self.outcome())?;
        if let Some((own, other)) = self.summary.tables.as_ref().zip(self.compare.as_ref()) {
            comparison(f, own, other)?;
        }
        match self.better {
            Some(Better::Tables) => writeln!(f, "These tables are better, by the load that weighs rates.")?,
            Some(Better::Route) if !self.analysis.verdict.passes() => {
                writeln!(f, "Those of route are better, since they pass.")?
            }
            Some(Better::Route) => writeln!(f, "Those of route are better, by the load that weighs rates.")?,
            Some(Better::Neither) => writeln!(f, "The two are level, by the load that weighs rates.")?,
            None => {}
        }
        self.caveats.iter().try_for_each(|caveat| writeln!(f, "\n{caveat}"))
    }
}

fn comparison(f: &mut Formatter, own: &Judged, other: &Judged) -> fmt::Result {
    let figures = |judged: &Judged| {
        let Judged { verdict, load, vls, .. } = judged;
        [
            ("deadlock-free", if verdict.deadlock_free { "yes" } else { "no" }.to_owned()),
            ("undelivered pairs", verdict.undelivered_pairs.to_string()),
            ("max load", load.max_load.to_string()),
            ("weighed by rate", format!("{:.0}", load.weighted_max_load)),
            ("bisection", format!("{:.3}", load.bisection)),
            ("mean hops", format!("{:.2}", load.mean_hops)),
            ("VLs", vls.to_string()),
        ]
    };
    let engine = other.engine.as_deref().unwrap_or_default();
    writeln!(f, "\n{:18}{:>14}{:>14} ({engine})", "", "these tables", "route")?;
    let mut lines = figures(own).into_iter().zip(figures(other));
    lines.try_for_each(|((name, own), (_, other))| writeln!(f, "{name:18}{own:>14}{other:>14}"))
}

impl Display for Separation {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let figures = [
            ("Queues", "destinations share a (link, VL)", &self.destinations_per_queue),
            ("", "queues are touched by a destination", &self.queues_per_destination),
            ("", "links are touched by a destination", &self.links_per_destination),
        ];
        figures.into_iter().try_for_each(|(label, what, spread)| {
            row(f, label, format_args!("{:.1} {what} on average, {} at most", spread.mean, spread.max))
        })
    }
}

/// One line of a summary: a label, and its text in a column.
pub(crate) fn row(f: &mut Formatter, label: &str, text: impl Display) -> fmt::Result {
    writeln!(f, "{label:<11}{text}")
}

/// A label, and one line for each item. Nothing if there are none.
pub(crate) fn rows(
    f: &mut Formatter,
    label: &str,
    items: impl IntoIterator<Item = impl Display>,
) -> fmt::Result {
    items.into_iter().enumerate().try_for_each(|(nth, item)| row(f, if nth == 0 { label } else { "" }, item))
}

fn credit_loop(f: &mut Formatter, label: &str, headline: &str, cycle: &CreditLoop) -> fmt::Result {
    row(f, label, format_args!("{headline}, in which each of {} channels waits for the next", cycle.len()))?;
    cycle.iter().try_for_each(|hop| {
        let traffic = format!("{} -> {} on SL {}", hop.source, hop.destination, hop.sl.0);
        writeln!(f, "  {} port {}, VL {}: {traffic}", hop.switch, hop.port, hop.vl.0)
    })
}

fn headline(group: &LossGroup) -> String {
    let cause = match group.cause {
        Cause::NoLid => "no LID",
        Cause::NoRoute => "no route",
        Cause::DeadPort => "dead port",
        Cause::WrongEndpoint => "wrong endpoint",
        Cause::ForwardingLoop => "forwarding loop",
        Cause::Vl15 => "dropped on VL 15",
    };
    let blame = match group.blame {
        Blame::Routing => "a fault in the routing",
        Blame::Stale => "stale tables: the cabling or the hosts have changed since they were made",
        Blame::CutOff => "the capture is incomplete, so the switches may be right; take it again",
    };
    let routes = if group.routes > 0 { format!(", {} route(s) lost", group.routes) } else { String::new() };
    format!(
        "{cause}: {} entr{}{routes} ({blame})",
        group.entries,
        if group.entries == 1 { "y" } else { "ies" }
    )
}

fn loss_group(f: &mut Formatter, group: &LossGroup, shown: usize) -> fmt::Result {
    writeln!(f, "  {}", headline(group))?;
    group.places.iter().take(shown).try_for_each(|place| writeln!(f, "    {}", place.message))?;
    match group.place_count.saturating_sub(shown) {
        0 => Ok(()),
        more => writeln!(f, "    and at {more} more ports"),
    }
}
