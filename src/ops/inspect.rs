//! What a fabric is, and what is wrong with its cabling.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::generate::read_preset;
use super::input::{self, Input};
use super::preset::with_suggestion;
use super::summary::{Counts, SCHEMA, Summary};
use crate::error::{Error, Result};
use crate::fabric::{EndpointKind, Fabric, Guid, LinkRate, Links, Node};
use crate::format::{self, Dump};
use crate::progress::Progress;
use crate::topology::{self, CablingPlan, Finding, FindingKind, Hints, Impacts, Severity};

/// Each pattern is tried on each finding; plain ids are not limited.
const MAX_PATTERNS: usize = 1000;

#[derive(Default)]
pub(crate) struct Request {
    pub plan: Option<CablingPlan>,
    pub accepted: Accepted,
    /// Parts to take out first.
    pub fail: Vec<String>,
    /// Whether to try every single failure.
    pub failures: bool,
}

#[derive(Serialize)]
pub(crate) struct Inspection {
    #[serde(flatten)]
    pub summary: Summary,
    pub aggregation_nodes: usize,
    /// The commonest first.
    pub rates: Vec<RateCount>,

    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan_compared: Option<Compared>,
    /// The findings that were silenced.
    pub accepted: Vec<String>,
    /// For those that are slow links: the percentage of the bandwidth that was accepted.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub accepted_bandwidth: BTreeMap<String, u32>,
    /// Accepted ids that match no finding.
    #[serde(skip)]
    pub stale: Vec<String>,
    /// Outside the piece with the most hosts.
    pub unreachable_hosts: Vec<Host>,
    #[serde(flatten)]
    pub impacts: Option<Impacts>,
}

/// What could be compared with the plan.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Compared {
    Ports,
    Shape,
}

#[derive(Serialize)]
pub(crate) struct RateCount {
    /// `None` where the dump does not say.
    pub rate: Option<LinkRate>,
    pub between_switches: usize,
    pub to_adapters: usize,
}

#[derive(Serialize)]
pub(crate) struct Host {
    pub name: String,
    pub guid: Guid,
}

impl Inspection {
    /// Without a `threshold`, only a fabric in pieces fails.
    pub fn passes(&self, threshold: Option<Severity>) -> bool {
        let fails = |f: &Finding| {
            f.kind == FindingKind::Disconnected || threshold.is_some_and(|least| f.severity >= least)
        };
        !self.summary.findings.iter().any(fails)
    }
}

pub(crate) fn inspect(dump: Dump, request: &Request, progress: Progress) -> Result<Inspection> {
    let fabric = topology::fail(&dump.fabric, &request.fail)?;
    let links = Links::new(&fabric);
    let shape = topology::recognise(&fabric, &links, &Hints::default());
    let (found, by_ports) =
        topology::examine(&fabric, &links, &shape, &fabric.timeouts(), request.plan.as_ref());
    let stale = request.accepted.unused(&found);
    let (accepted, findings): (Vec<_>, Vec<_>) = found.into_iter().partition(|f| request.accepted.covers(f));

    // Of a fabric in pieces, the main one is described and tried.
    let pieces = topology::pieces(&fabric, &links);
    let main = if pieces.is_whole() { None } else { Some(pieces.main(&fabric)?) };
    let (main, links, shape) = match &main {
        None => (&fabric, links, shape),
        Some(main) => {
            let links = Links::new(main);
            let shape = topology::recognise(main, &links, &Hints::default());
            (main, links, shape)
        }
    };
    let (topology, counts) = (shape.view(main, &links), Counts::of(&fabric));
    let host =
        |&host| Host { name: fabric.name(Node::Endpoint(host)).to_owned(), guid: fabric[host].port_guid };
    Ok(Inspection {
        summary: Summary { schema: SCHEMA, fabric: counts, topology, findings, tables: None },
        aggregation_nodes: fabric.endpoints().iter().filter(|e| e.kind == EndpointKind::Aggregation).count(),
        rates: rates(&fabric),
        plan_compared: request
            .plan
            .as_ref()
            .map(|_| if by_ports { Compared::Ports } else { Compared::Shape }),
        accepted_bandwidth: accepted
            .iter()
            .filter_map(|finding| Some((finding.id.clone(), *request.accepted.bandwidth.get(&finding.id)?)))
            .collect(),
        accepted: accepted.into_iter().map(|finding| finding.id).collect(),
        stale,
        unreachable_hosts: pieces.hosts.iter().map(host).collect(),
        impacts: request.failures.then(|| topology::single_failures(main, &links, progress)).transpose()?,
    })
}

fn rates(fabric: &Fabric) -> Vec<RateCount> {
    let mut ends: FxHashMap<Option<LinkRate>, [usize; 2]> = FxHashMap::default();
    for (_, cable) in fabric.switch_ids().flat_map(|switch| fabric.cables_of(switch)) {
        ends.entry(cable.rate).or_default()
            [usize::from(matches!(cable.peer, crate::fabric::Peer::Endpoint(_)))] += 1;
    }
    let counts = ends.into_iter().map(|(rate, [inner, to_adapters])| RateCount {
        rate,
        between_switches: inner / 2,
        to_adapters,
    });
    counts.sorted_by_key(|count| Reverse((count.between_switches + count.to_adapters, count.rate))).collect()
}

/// The cabling that a preset, a dump or an output folder describes.
pub(crate) fn read_plan(path: &Path, node_name_map: Option<&Path>) -> Result<CablingPlan> {
    if Input::of(path) != Input::Preset {
        let fabric = input::read_fabric(path, node_name_map)?.fabric;
        return Ok(CablingPlan { fabric, has_rates: true, is_preset: false });
    }
    let spec = read_preset(path)?;
    let fabric = topology::generate(&spec).map_err(|error| Error::in_file(path, error.to_string()))?;
    Ok(CablingPlan { fabric, has_rates: spec.rate.is_some(), is_preset: true })
}

/// The findings that an operator already knows.
#[derive(Default)]
pub(crate) struct Accepted {
    ids: FxHashSet<String>,
    patterns: Vec<WildMatch>,
    /// By id: the percentage of the bandwidth that a slow link had, where that is known.
    bandwidth: BTreeMap<String, u32>,
}

impl Accepted {
    /// Reads one id, pattern or kind per line, or the JSON of an earlier run.
    pub fn read(path: &Path) -> Result<Accepted> {
        #[derive(Deserialize)]
        struct Earlier {
            findings: Vec<Named>,
            #[serde(default)]
            accepted: Vec<String>,
            #[serde(default)]
            accepted_bandwidth: BTreeMap<String, u32>,
        }
        #[derive(Deserialize)]
        struct Named {
            id: String,
            #[serde(default)]
            message: String,
        }

        let text = format::read_text(path)?;
        let mut accepted = Accepted::default();
        if text.trim_start().starts_with('{') {
            let earlier: Earlier = serde_json::from_str(&text).map_err(|error| {
                Error::at_line(
                    path,
                    error.line(),
                    format!("this is not what `inspect --json` prints: {error}"),
                )
            })?;
            let slow = |named: &Named| Some((named.id.clone(), topology::stated_bandwidth(&named.message)?));
            accepted.bandwidth =
                earlier.findings.iter().filter_map(slow).chain(earlier.accepted_bandwidth).collect();
            accepted.ids.extend(earlier.findings.into_iter().map(|named| named.id).chain(earlier.accepted));
            return Ok(accepted);
        }
        for (number, line) in text.replace("\r\n", "\n").split(['\n', '\r']).enumerate() {
            if let Some(id) = line.split('#').next().and_then(|entry| entry.split_whitespace().next()) {
                accepted
                    .add(&id.to_lowercase())
                    .map_err(|message| Error::at_line(path, number + 1, message))?;
            }
        }
        Ok(accepted)
    }

    fn add(&mut self, id: &str) -> std::result::Result<(), String> {
        let (kind, key) = id.split_once(':').unwrap_or((id, "*"));
        if !kind.contains('*')
            && let Err(error) = kind.parse::<FindingKind>()
        {
            let hint = with_suggestion(&error.to_string());
            let hint = hint.rfind("; did you mean").map_or("", |start| &hint[start..]);
            let shown: String = format::one_line(id).chars().take(60).collect();
            return Err(format!(
                "`{shown}` is no finding's id; a line starts with one, such as `slow-link:0x…/17`{hint}"
            ));
        }
        if !kind.contains('*') && !key.contains('*') {
            self.ids.insert(id.to_owned());
        } else if self.patterns.len() < MAX_PATTERNS {
            self.patterns.push(WildMatch::new(&format!("{kind}:{key}")));
        } else {
            return Err(format!("a file may hold at most {MAX_PATTERNS} patterns"));
        }
        Ok(())
    }

    /// A slow link that has become slower is another fault.
    fn covers(&self, Finding { id, message, .. }: &Finding) -> bool {
        let is_worse = topology::stated_bandwidth(message)
            .zip(self.bandwidth.get(id))
            .is_some_and(|(now, &then)| now < then);
        (self.ids.contains(id) && !is_worse) || self.patterns.iter().any(|pattern| pattern.matches(id))
    }

    fn unused(&self, findings: &[Finding]) -> Vec<String> {
        let present: FxHashSet<&String> = findings.iter().map(|finding| &finding.id).collect();
        self.ids.iter().filter(|id| !present.contains(id)).cloned().sorted().collect()
    }
}
