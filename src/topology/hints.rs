//! What an operator can say about a fabric whose graph is ambiguous.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::graph::Graph;
use crate::fabric::Selector;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Hints {
    /// The switches of each dragonfly group: names, patterns, host lists or GUIDs.
    pub groups: Vec<Vec<String>>,
    /// By name or GUID, the coordinates of each router of a KNS, counted from 0.
    pub coordinates: BTreeMap<String, Vec<u16>>,
}

impl Hints {
    /// By switch, its group.
    pub(super) fn groups(&self, graph: &Graph) -> Result<Vec<u32>, String> {
        let names = Selector::of_switches(graph.fabric);
        let mut groups = vec![None; graph.len()];
        for (group, entries) in self.groups.iter().enumerate() {
            if entries.is_empty() {
                return Err(format!("group {group} of the preset has no switch"));
            }
            for entry in entries {
                for switch in names.all(entry)? {
                    if let Some(other) =
                        groups[switch.index()].replace(group as u32).filter(|&g| g != group as u32)
                    {
                        return Err(format!(
                            "the preset puts {} in groups {other} and {group}",
                            graph.label(switch.index())
                        ));
                    }
                }
            }
        }
        let placed = |(switch, group): (usize, Option<u32>)| {
            group.ok_or_else(|| format!("the preset puts {} in no group", graph.label(switch)))
        };
        groups.into_iter().enumerate().map(placed).collect()
    }

    /// By switch, its coordinates if it is a router.
    pub(super) fn coordinates(&self, graph: &Graph) -> Result<Vec<Option<Vec<usize>>>, String> {
        let names = Selector::of_switches(graph.fabric);
        let mut places = vec![None; graph.len()];
        let mut taken = BTreeMap::new();
        let dimensions = self.coordinates.values().next().map_or(0, Vec::len);
        for (name, coordinates) in &self.coordinates {
            if coordinates.len() != dimensions || dimensions == 0 {
                return Err(format!(
                    "every router needs as many coordinates as the others, but {name:?} has {coordinates:?}"
                ));
            }
            if let Some(other) = taken.insert(coordinates, name) {
                return Err(format!("the preset puts both {other:?} and {name:?} at {coordinates:?}"));
            }
            let place = coordinates.iter().map(|&c| usize::from(c)).collect();
            if places[names.one(name)?.index()].replace(place).is_some() {
                return Err(format!("the preset gives {name:?} coordinates twice"));
            }
        }
        Ok(places)
    }
}
