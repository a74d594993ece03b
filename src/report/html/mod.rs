//! One self-contained page about a fabric and its tables.

mod data;
mod histogram;
mod labels;
mod layout;

use std::io::{self, Write};

use itertools::Itertools;

use super::plot::{Escaped, Svg};
use crate::fabric::{Fabric, Links, SwitchId};
use crate::ops::audit::{Audit, FlawKind};
use crate::ops::jobs::JobReport;
use crate::ops::summary::Summary;
use crate::study::Chart;
use crate::topology::{Severity, Shape};

const HEAD: &str = r#"<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">"#;

const CONTROLS: &str = r#"<form id="search" class="bar" autocomplete="off">
<input id="from" list="names" placeholder="Find a host, switch, GUID or LID" aria-label="From">
<input id="to" list="names" placeholder="and trace the path to" aria-label="To"><datalist id="names"></datalist>
<button>Show</button><span class="gap"></span>
<button type="button" id="unfold">Unfold all</button><button type="button" id="fold">Fold all</button>
<button type="button" id="closer" aria-label="Zoom in">+</button><button type="button" id="further" aria-label="Zoom out">−</button>
<button type="button" id="reset">Reset</button></form>
<noscript><p>The drawing needs JavaScript.</p></noscript>
<div id="stage"><div id="frame"><svg id="drawing" tabindex="0" role="group" aria-label="The switches and their cables"></svg></div>
<div id="details" tabindex="0" aria-live="polite" hidden></div></div>"#;

const KEY: &str = r#"<span class="key error"></span>error<span class="key warning"></span>warning
<span class="key info"></span>information<span class="key loop"></span>credit loop<span class="gap"></span>Click a fold, a switch or a cable. Keys: arrows, Enter, +, −, Escape"#;

/// The findings that are listed; `inspect` has them all.
const LISTED: usize = 2000;

pub(crate) struct Page<'a> {
    pub title: &'a str,
    pub fabric: &'a Fabric,
    pub shape: &'a Shape,
    pub summary: &'a Summary,
    /// `None` for a fabric without tables.
    pub audit: Option<&'a Audit>,
    pub jobs: &'a [JobReport],
    /// Whether the page opens with its first job shown.
    pub shows_job: bool,
    pub plots: &'a [Chart],
}

/// A line of the list of findings. The script marks its switches on the drawing.
struct Item {
    class: String,
    label: String,
    text: String,
    switches: Vec<SwitchId>,
}

impl Page<'_> {
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let (title, style) = (Escaped(self.title), include_str!("page.css"));
        writeln!(out, "{HEAD}\n<title>{title} – lanewright</title>\n<style>\n{style}</style></head><body>")?;
        writeln!(
            out,
            r#"<h1>{title}</h1><p class="soft">{}</p>"#,
            Escaped(&self.summary.topology.to_string())
        )?;
        self.tiles(out)?;
        writeln!(out, r#"<section>{CONTROLS}<p class="bar soft">"#)?;
        if self.audit.is_some_and(|audit| audit.analysis.load.max_load > 0) {
            writeln!(out, r#"Host pairs on the busiest cable of a line: 0<span id="scale"></span>"#)?;
        }
        writeln!(out, r#"{KEY}</p></section>"#)?;
        self.findings(out)?;
        self.jobs(out)?;
        if let Some(audit) = self.audit {
            let text = audit.to_string().lines().map(|line| Escaped(line).to_string()).join("\n");
            writeln!(out, r#"<div class="pair">"#)?;
            histogram::write(&Links::new(self.fabric), self.shape, &audit.analysis.link_loads, out)?;
            writeln!(out, "<section><h2>Verification</h2><pre>{text}</pre></section></div>")?;
        }
        plots(out, "Simulation", self.plots)?;
        writeln!(out, r#"<script type="application/json" id="data">{}</script>"#, data::json(self)?)?;
        writeln!(
            out,
            "<script>\n{}\n{}\n{}\n{}</script></body></html>",
            include_str!("drawing.js"),
            include_str!("navigation.js"),
            include_str!("trace.js"),
            include_str!("controls.js")
        )
    }

    fn tiles(&self, out: &mut dyn Write) -> io::Result<()> {
        let counts = &self.summary.fabric;
        let sizes = [(counts.switches, "switches"), (counts.hosts, "hosts"), (counts.cables, "cables")];
        let sizes = sizes.into_iter().chain([(self.summary.findings.len(), "cabling findings")]);
        let mut tiles = sizes.map(|(count, name)| (count.to_string(), name, "")).collect_vec();
        if let Some(audit @ Audit { analysis, flaws, .. }) = self.audit {
            let (verdict, tone) = (&analysis.verdict, |good| if good { "good" } else { "bad" });
            let loops = [
                (&verdict.cycle, "found"),
                (&verdict.adaptive_cycle, "with adaptive routing"),
                (&verdict.multicast_cycle, "with multicast"),
            ];
            let deadlock: Option<&str> =
                loops.into_iter().find_map(|(cycle, what)| cycle.as_ref().map(|_| what));
            tiles.insert(0, (audit.outcome().to_lowercase(), "verdict", tone(audit.passes)));
            tiles.extend(
                flaws
                    .iter()
                    .any(|flaw| flaw.is_fatal() && flaw.kind != FlawKind::Unproved)
                    .then(|| ("damaged".into(), "table files", "bad")),
            );
            tiles.extend([
                (deadlock.unwrap_or("none").into(), "credit loop", tone(deadlock.is_none())),
                (
                    verdict.undelivered_pairs.to_string(),
                    "undelivered pairs",
                    tone(verdict.undelivered_pairs == 0),
                ),
                (analysis.vls.to_string(), "VLs in use", ""),
                (analysis.load.max_load.to_string(), "max load", ""),
                (format!("{:.3}", analysis.load.bisection), "bisection", ""),
            ]);
        }
        let tiles = tiles.iter().map(|(value, name, tone)| match *name {
            "max load" => {
                format!(r#"<button class="tile" id="busiest"><b>{value}</b>{name}: show the link</button>"#)
            }
            _ => format!(r#"<div class="tile {tone}"><b>{value}</b>{name}</div>"#),
        });
        writeln!(out, r#"<div class="tiles">{}</div>"#, tiles.format(""))
    }

    fn findings(&self, out: &mut dyn Write) -> io::Result<()> {
        let cabling = self.summary.findings.iter().map(|finding| {
            let switches = finding.positions.iter().map(|at| at.switch).unique().collect();
            Item::new(
                finding.severity,
                finding.kind,
                format_args!("{}. To do: {}.", finding.message, finding.advice),
                switches,
            )
        });
        let items = self.audit.into_iter().flat_map(table_items).chain(cabling).collect_vec();
        writeln!(out, "<section><h2>Findings</h2><ul>")?;
        for Item { class, label, text, switches } in items.iter().take(LISTED) {
            let at = switches.iter().map(|switch| switch.0).join(" ");
            let at = if at.is_empty() { at } else { format!(r#" data-at="{at}" tabindex="0""#) };
            writeln!(out, r#"<li class="{class}"{at}><b>{label}</b> {}</li>"#, Escaped(text))?;
        }
        match items.len() {
            0 => writeln!(out, "</ul><p>None.</p></section>"),
            1..=LISTED => writeln!(out, "</ul></section>"),
            count => writeln!(out, "</ul><p>And {} more.</p></section>", count - LISTED),
        }
    }

    fn jobs(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.jobs.is_empty() {
            return Ok(());
        }
        writeln!(
            out,
            r#"<section><h2>Jobs</h2><ul id="jobs"{}>"#,
            if self.shows_job { " data-shown" } else { "" }
        )?;
        for (number, job) in self.jobs.iter().enumerate() {
            let (name, servers) = (Escaped(&job.name), job.servers);
            writeln!(
                out,
                r#"<li class="info" data-job="{number}" tabindex="0"><b>{name}</b> {servers} servers, slowdown {}</li>"#,
                Escaped(&job.slowdown.to_string())
            )?;
        }
        writeln!(out, "</ul></section>")
    }
}

impl Item {
    fn new(class: impl ToString, label: impl ToString, text: impl ToString, switches: Vec<SwitchId>) -> Item {
        Item { class: class.to_string(), label: label.to_string(), text: text.to_string(), switches }
    }
}

fn table_items(audit: &Audit) -> Vec<Item> {
    let verdict = &audit.analysis.verdict;
    let loops = [
        (&verdict.cycle, "loop", "credit loop"),
        (&verdict.multicast_cycle, "loop", "credit loop with multicast"),
        (&verdict.adaptive_cycle, "loop", "credit loop with adaptive routing"),
        (&verdict.switch_lids_cycle, "info", "credit loop in traffic of switch LIDs"),
    ];
    let worst = loops.into_iter().find_map(|(cycle, class, label)| {
        let hops = cycle.as_ref()?;
        let text = hops
            .iter()
            .zip(1..)
            .map(|(hop, step)| format!("{step}. {} port {} (VL {})", hop.switch, hop.port, hop.vl.0))
            .join(" → ");
        Some(Item::new(class, label, text, hops.iter().map(|hop| hop.position.switch).collect()))
    });
    let severity = |is_fatal| if is_fatal { Severity::Error } else { Severity::Info };
    let flaws =
        audit.flaws.iter().map(|flaw| Item::new(severity(flaw.is_fatal()), "files", flaw, Vec::new()));
    let losses = audit.losses.iter().filter(|group| group.routes > 0).flat_map(|group| &group.places);
    let losses =
        losses.map(|place| Item::new(Severity::Error, "lost traffic", &place.message, vec![place.id]));
    worst.into_iter().chain(flaws).chain(losses).collect()
}

fn plots(out: &mut dyn Write, heading: &str, plots: &[Chart]) -> io::Result<()> {
    if plots.is_empty() {
        return Ok(());
    }
    writeln!(out, r#"<section><h2>{heading}</h2><div class="plots">"#)?;
    plots.iter().try_for_each(|chart| write!(out, "{}", Svg(chart)))?;
    writeln!(out, "</div></section>")
}
