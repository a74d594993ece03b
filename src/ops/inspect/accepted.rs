//! The findings that an operator already knows.

use std::collections::BTreeMap;
use std::path::Path;

use itertools::Itertools;
use rustc_hash::FxHashSet;
use serde::Deserialize;
use wildmatch::WildMatch;

use crate::error::{Error, Result};
use crate::format;
use crate::ops::preset::with_suggestion;
use crate::topology::{self, Finding, FindingKind};

/// Each pattern is tried on each finding; plain ids are not limited.
const MAX_PATTERNS: usize = 1000;

#[derive(Default)]
pub(crate) struct Accepted {
    ids: FxHashSet<String>,
    patterns: Vec<WildMatch>,
    /// By id: the extent that was accepted, where that is known.
    pub(super) extents: BTreeMap<String, u64>,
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
            accepted_extents: BTreeMap<String, u64>,
        }
        #[derive(Deserialize)]
        struct Named {
            id: String,
            #[serde(default)]
            message: String,
            extent: Option<u64>,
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
            let lost_bandwidth = |named: &Named| {
                topology::stated_bandwidth(&named.message).map(|own| 100u64.saturating_sub(own.into()))
            };
            let extent =
                |named: &Named| Some((named.id.clone(), named.extent.or_else(|| lost_bandwidth(named))?));
            accepted.extents =
                earlier.findings.iter().filter_map(extent).chain(earlier.accepted_extents).collect();
            accepted.ids.extend(earlier.findings.into_iter().map(|named| named.id).chain(earlier.accepted));
            return Ok(accepted);
        }
        for (number, line) in text.replace("\r\n", "\n").split(['\n', '\r']).enumerate() {
            let mut words = line.split('#').next().unwrap_or_default().split_whitespace();
            if let Some(id) = words.next().map(str::to_lowercase) {
                accepted.add(&id).map_err(|message| Error::at_line(path, number + 1, message))?;
                if let Some(extent) =
                    words.next().filter(|word| word.starts_with(|c: char| c.is_ascii_digit()))
                {
                    let misfit = || {
                        Error::at_line(
                            path,
                            number + 1,
                            "an extent is a whole number after a whole id; start a remark with #",
                        )
                    };
                    let extent: u64 = extent
                        .trim_end_matches('%')
                        .parse()
                        .ok()
                        .filter(|_| accepted.ids.contains(&id))
                        .ok_or_else(misfit)?;
                    accepted.extents.insert(id, extent);
                }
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

    /// A fault that has grown is not covered any more.
    pub(super) fn covers(&self, Finding { id, extent, .. }: &Finding) -> bool {
        let is_worse: bool = self.extents.get(id).is_some_and(|accepted| extent > accepted);
        (self.ids.contains(id) && !is_worse) || self.patterns.iter().any(|pattern| pattern.matches(id))
    }

    pub(super) fn unused(&self, findings: &[Finding]) -> Vec<String> {
        let present: FxHashSet<&String> = findings.iter().map(|finding| &finding.id).collect();
        self.ids.iter().filter(|id| !present.contains(id)).cloned().sorted().collect()
    }
}
