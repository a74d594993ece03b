//! Finds the hosts or switches that a user means. The same forms work wherever a node is named:
//!
//! | Form | Example | Selects |
//! |---|---|---|
//! | Description | `node012 mlx5_0` | The ports that describe themselves so |
//! | Server or switch name | `node012`, `leaf07` | All adapters of the server; the switch |
//! | GUID | `0x2c90300337141` | The port, or all ports of the node |
//! | Pattern | `node01*`, `leaf?` | Those whose description or name fits |
//! | Slurm host list | `node[001-016],login1` | What each of its names selects |

use std::sync::OnceLock;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use wildmatch::WildMatch;

use super::{EndpointId, Fabric, Guid, Node, SwitchId, host_list, server_and_device, short_name};
use crate::spelling::closest;

/// Chooses among some nodes of a fabric, and gives them in the order in which it was given them.
pub(crate) struct Selector<'a, Id> {
    fabric: &'a Fabric,
    candidates: Vec<Id>,
    /// What the candidates are called in a message.
    noun: &'static str,
    index: OnceLock<Index<'a, Id>>,
}

struct Index<'a, Id> {
    by_name: FxHashMap<&'a str, Vec<Id>>,
    by_guid: FxHashMap<Guid, Vec<Id>>,
}

/// Why a text selects no node, or not the single one that is needed.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Unmatched {
    #[error("the fabric has no {noun} {text:?}{}", closest.iter().map(|name| format!("; did you mean {name:?}?")).join(""))]
    Name { noun: &'static str, text: String, closest: Option<String> },
    #[error("no {noun} matches {pattern:?}")]
    Pattern { noun: &'static str, pattern: String },
    #[error("{text:?} names {count} ports; give a whole description or a GUID instead, such as {example}")]
    Ambiguous { text: String, count: usize, example: Guid },
}

impl From<Unmatched> for String {
    fn from(unmatched: Unmatched) -> String {
        unmatched.to_string()
    }
}

impl<'a> Selector<'a, SwitchId> {
    pub fn of_switches(fabric: &'a Fabric) -> Self {
        Selector::new(fabric, fabric.switch_ids(), "switch")
    }
}

impl<'a> Selector<'a, EndpointId> {
    pub fn of_hosts(fabric: &'a Fabric, hosts: impl IntoIterator<Item = EndpointId>) -> Self {
        Selector::new(fabric, hosts, "host")
    }
}

impl<'a> Selector<'a, Node> {
    pub fn of_nodes(fabric: &'a Fabric) -> Self {
        Selector::new(fabric, fabric.nodes(), "switch or adapter")
    }
}

impl<'a, Id: Copy + Eq + std::hash::Hash + Into<Node>> Selector<'a, Id> {
    fn new(fabric: &'a Fabric, candidates: impl IntoIterator<Item = Id>, noun: &'static str) -> Self {
        Selector { fabric, candidates: candidates.into_iter().collect(), noun, index: OnceLock::new() }
    }

    /// Those with this description, name or GUID.
    pub fn named(&self, text: &str) -> &[Id] {
        let index = self.index.get_or_init(|| self.index());
        let by_guid = Guid::parse(text).and_then(|guid| index.by_guid.get(&guid));
        by_guid.or_else(|| index.by_name.get(text.trim())).map_or(&[], Vec::as_slice)
    }

    fn index(&self) -> Index<'a, Id> {
        let mut index: Index<Id> = Index { by_name: FxHashMap::default(), by_guid: FxHashMap::default() };
        for &id in &self.candidates {
            let guids = [self.fabric.port_guid(id.into()), self.fabric.node_guid(id.into())];
            guids.into_iter().dedup().for_each(|guid| index.by_guid.entry(guid).or_default().push(id));
            self.names(id).dedup().for_each(|name| index.by_name.entry(name).or_default().push(id));
        }
        index
    }

    /// The same, and an error in place of none.
    pub fn known(&self, text: &str) -> Result<&[Id], Unmatched> {
        Some(self.named(text)).filter(|found| !found.is_empty()).ok_or_else(|| self.unknown(text))
    }

    /// The single port with this description, name or GUID. An adapter's node GUID is often that of
    /// its first port too, and then means that port.
    pub fn one(&self, text: &str) -> Result<Id, Unmatched> {
        let (found, guid) = (self.known(text)?, |id: Id| self.fabric.port_guid(id.into()));
        let by_port_guid = found.iter().copied().find(|&id| Some(guid(id)) == Guid::parse(text));
        let ambiguous =
            || Unmatched::Ambiguous { text: text.into(), count: found.len(), example: guid(found[0]) };
        by_port_guid.or(found.iter().copied().exactly_one().ok()).ok_or_else(ambiguous)
    }

    /// All that a text of any form selects. Each name and pattern in it must match.
    pub fn all(&self, text: &str) -> Result<Vec<Id>, Unmatched> {
        let (found, missing) = self.present(text);
        match missing.into_iter().next() {
            None => Ok(found),
            Some(pattern) if is_pattern(&pattern) => Err(Unmatched::Pattern { noun: self.noun, pattern }),
            Some(name) => Err(self.unknown(&name)),
        }
    }

    /// What a text of any form selects on a fabric whose hosts may be off, and the names and patterns
    /// in it that match nothing.
    pub fn present(&self, text: &str) -> (Vec<Id>, Vec<String>) {
        // Descriptions hold commas and brackets too, so the text is tried as a whole first.
        let whole = self.matching(text);
        let names = whole.is_empty().then(|| host_list::expand(text)).flatten();
        let Some(names) = names.filter(|names| names != &[text.trim()]) else {
            let missing = whole.is_empty().then(|| text.trim().to_owned());
            return (whole, missing.into_iter().collect());
        };
        let (mut found, mut missing) = (Vec::new(), Vec::new());
        for name in names {
            let own = self.matching(&name);
            missing.extend(own.is_empty().then_some(name));
            found.extend(own);
        }
        (found.into_iter().unique().collect(), missing)
    }

    fn matching(&self, text: &str) -> Vec<Id> {
        let named = self.named(text);
        if !named.is_empty() || !is_pattern(text) {
            return named.to_vec();
        }
        let pattern = WildMatch::new(text.trim());
        self.candidates
            .iter()
            .copied()
            .filter(|&id| self.names(id).any(|name| pattern.matches(name)))
            .collect()
    }

    fn names(&self, id: Id) -> impl Iterator<Item = &'a str> + use<'a, Id> {
        let description = self.fabric.name(id.into());
        let own = match id.into() {
            Node::Switch(_) => Some(short_name(description)),
            Node::Endpoint(_) => server_and_device(description).map(|(server, _)| server),
        };
        std::iter::once(description.trim()).chain(own)
    }

    fn unknown(&self, text: &str) -> Unmatched {
        let closest = closest(text, self.candidates.iter().flat_map(|&id| self.names(id)));
        Unmatched::Name { noun: self.noun, text: text.into(), closest: closest.map(str::to_owned) }
    }
}

/// Whether the text has a wildcard.
pub(crate) fn is_pattern(text: &str) -> bool {
    text.contains(['*', '?'])
}
