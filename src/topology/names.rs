//! Finds the switch that an operator means.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::fabric::{Fabric, Guid, Node, SwitchId, one_line};

pub(super) struct SwitchNames<'a> {
    fabric: &'a Fabric,
    by_name: FxHashMap<&'a str, Vec<SwitchId>>,
    by_guid: FxHashMap<Guid, SwitchId>,
}

impl<'a> SwitchNames<'a> {
    pub fn new(fabric: &'a Fabric) -> SwitchNames<'a> {
        let mut names = SwitchNames { fabric, by_name: FxHashMap::default(), by_guid: FxHashMap::default() };
        for id in fabric.switch_ids() {
            let switch = &fabric[id];
            for name in [switch.name.trim(), short_name(&switch.name)].into_iter().dedup() {
                names.by_name.entry(name).or_default().push(id);
            }
            names.by_guid.extend([(switch.guid, id), (switch.port_guid, id)]);
        }
        names
    }

    /// Every switch with that GUID, description or host name.
    pub fn all(&self, text: &str) -> &[SwitchId] {
        match parse_guid(text).and_then(|guid| self.by_guid.get(&guid)) {
            Some(switch) => std::slice::from_ref(switch),
            None => self.by_name.get(text.trim()).map_or(&[], Vec::as_slice),
        }
    }

    pub fn find(&self, text: &str) -> Result<SwitchId, String> {
        match self.all(text) {
            [switch] => Ok(*switch),
            [] => {
                let scored = self.by_name.keys().map(|name| (strsim::jaro_winkler(text, name), name));
                let closest = scored
                    .filter(|(score, _)| *score > 0.85)
                    .max_by(|a, b| a.0.total_cmp(&b.0).then(b.1.cmp(a.1)));
                let hint = closest.map(|(_, name)| format!("; did you mean {name:?}?")).unwrap_or_default();
                Err(format!("no switch has the name or GUID {text:?}{hint}"))
            }
            several => Err(format!(
                "{} switches are named {text:?}; give a GUID instead, such as {}",
                several.len(),
                several.iter().take(3).map(|&switch| self.fabric[switch].guid).join(" or "),
            )),
        }
    }
}

/// Managed switches call themselves `MF0;leaf07:MQM8700/U1`.
pub(crate) fn short_name(description: &str) -> &str {
    let managed = description.strip_prefix("MF0;").and_then(|rest| rest.rsplit_once(':'));
    managed.map_or(description, |(name, _)| name).trim()
}

/// `0x2c9…`, or all sixteen digits, alone or as a dump has them after `S-` or `H-`.
pub(super) fn parse_guid(text: &str) -> Option<Guid> {
    let text = text.trim();
    let prefixed = ["0x", "0X", "S-", "H-"].iter().find_map(|prefix| text.strip_prefix(prefix));
    let digits = prefixed.or((text.len() == 16).then_some(text))?;
    u64::from_str_radix(digits, 16).ok().map(Guid)
}

/// `Fabric::label` for many nodes: it finds the repeated names once.
pub(super) struct Labels<'a> {
    fabric: &'a Fabric,
    repeated: FxHashSet<&'a str>,
}

impl<'a> Labels<'a> {
    pub fn new(fabric: &'a Fabric) -> Labels<'a> {
        let mut seen = FxHashSet::default();
        let repeated =
            fabric.nodes().map(|node| fabric.name(node)).filter(|&name| !seen.insert(name)).collect();
        Labels { fabric, repeated }
    }

    pub fn of(&self, node: Node) -> String {
        let (name, guid) = (self.fabric.name(node), self.fabric.port_guid(node));
        match one_line(name.trim()) {
            shown if shown.is_empty() => guid.to_string(),
            shown if self.repeated.contains(name) => format!("{shown} ({guid})"),
            shown => shown,
        }
    }
}
