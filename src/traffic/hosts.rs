//! How users name hosts: by number, name, GUID or share.

use std::str::FromStr;
use std::sync::OnceLock;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Deserializer};
use wildmatch::WildMatch;

use crate::fabric::{EndpointId, Fabric, Guid, Node};

/// Finds hosts. A host's number is its place in the routing's host order.
pub(crate) struct Directory<'a> {
    fabric: &'a Fabric,
    order: &'a [EndpointId],
    /// By description, by its first word, and by port and node GUID.
    by_name: OnceLock<FxHashMap<String, Vec<EndpointId>>>,
}

impl<'a> Directory<'a> {
    pub fn new(fabric: &'a Fabric, order: &'a [EndpointId]) -> Directory<'a> {
        Directory { fabric, order, by_name: OnceLock::new() }
    }

    fn index(&self) -> FxHashMap<String, Vec<EndpointId>> {
        let mut by_name: FxHashMap<String, Vec<EndpointId>> = FxHashMap::default();
        for &id in self.order {
            let host = &self.fabric[id];
            let [description, machine] = names(&host.name).map(str::to_owned);
            for name in [description, machine, host.port_guid.to_string(), host.node_guid.to_string()] {
                let hosts = by_name.entry(name).or_default();
                if hosts.last() != Some(&id) {
                    hosts.push(id);
                }
            }
        }
        by_name
    }

    pub fn all(&self) -> &'a [EndpointId] {
        self.order
    }

    pub fn numbered(&self, number: usize) -> Result<EndpointId, String> {
        let count = self.order.len();
        let missing = || format!("there is no host {number}: the fabric has {count}, numbered from 0");
        self.order.get(number).copied().ok_or_else(missing)
    }

    pub fn with_port_guid(&self, guid: Guid) -> Option<EndpointId> {
        match self.fabric.by_port_guid(guid)? {
            Node::Endpoint(host) if self.fabric[host].is_host() => Some(host),
            _ => None,
        }
    }

    /// The adapter ports that answer to a name or a GUID; at least one.
    pub fn named(&self, name: &str) -> Result<&[EndpointId], String> {
        let digits = name.strip_prefix("0x").or(name.strip_prefix("0X"));
        let guid = digits.and_then(|digits| u64::from_str_radix(digits, 16).ok());
        let by_name = self.by_name.get_or_init(|| self.index());
        let by_guid = || by_name.get(&Guid(guid?).to_string());
        by_name.get(name).or_else(by_guid).map(Vec::as_slice).ok_or_else(|| self.unknown(name))
    }

    /// The one adapter port that answers to a name.
    pub fn unique(&self, name: &str) -> Result<EndpointId, String> {
        match self.named(name)? {
            &[host] => Ok(host),
            hosts => Err(format!(
                "{name:?} names {} adapter ports; write a whole description or a port GUID, such as {}",
                hosts.len(),
                self.fabric[hosts[0]].port_guid
            )),
        }
    }

    fn matching(&self, pattern: &str) -> Result<Vec<EndpointId>, String> {
        let known = self.named(pattern).map(<[_]>::to_vec);
        if known.is_ok() || !pattern.contains(['*', '?']) {
            return known;
        }
        let wild = WildMatch::new(pattern);
        let fits = |host: &EndpointId| names(&self.fabric[*host].name).iter().any(|name| wild.matches(name));
        let hosts = self.order.iter().copied().filter(fits).collect_vec();
        if hosts.is_empty() { Err(format!("no host matches {pattern:?}")) } else { Ok(hosts) }
    }

    fn unknown(&self, name: &str) -> String {
        let known = self.order.iter().flat_map(|&host| names(&self.fabric[host].name));
        let scored = known.map(|known| (strsim::jaro_winkler(&format!("{name:.80}"), known), known));
        match scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((_, known)) => format!("the fabric has no host {name:?}; did you mean {known:?}?"),
            None => format!("the fabric has no host {name:?}"),
        }
    }
}

/// Adapters describe themselves as `node01 mlx5_0`: the machine, then the device.
fn names(description: &str) -> [&str; 2] {
    [description.trim(), description.split_whitespace().next().unwrap_or("")]
}

/// A choice of hosts.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Hosts {
    #[default]
    All,
    /// Those that no class lists or draws.
    Rest,
    /// This share of all hosts, drawn from the seed.
    Share(f64),
    /// This many, drawn from the seed.
    Random(usize),
    Listed(Vec<Entry>),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Entry {
    Numbers { first: usize, last: usize, step: usize },
    Name(String),
}

impl Entry {
    fn parse(text: &str) -> Entry {
        let numbers = || {
            let (range, step) = text.split_once('/').unwrap_or((text, "1"));
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let [first, last, step] = [first, last, step].map(|number| number.trim().parse().ok());
            Some(Entry::Numbers { first: first?, last: last?, step: step? })
        };
        numbers().unwrap_or_else(|| Entry::Name(text.trim().to_owned()))
    }

    pub(super) fn find(&self, directory: &Directory) -> Result<Vec<EndpointId>, String> {
        match *self {
            Entry::Numbers { first, last, step } if first > last || step == 0 => {
                Err(format!("the range {first}-{last}/{step} holds no host"))
            }
            Entry::Numbers { first, last, step } => {
                directory.numbered(last)?;
                (first..=last).step_by(step).map(|number| directory.numbered(number)).collect()
            }
            Entry::Name(ref pattern) => directory.matching(pattern),
        }
    }
}

impl FromStr for Hosts {
    type Err = String;

    fn from_str(text: &str) -> Result<Hosts, String> {
        let text = text.trim();
        if let Some(percent) = text.strip_suffix('%') {
            let share = percent.trim().parse::<f64>().ok().filter(|p| *p > 0.0 && *p <= 100.0);
            let wrong = || format!("{text:?} is no share of the hosts: it must be above 0% and at most 100%");
            return share.map(|percent| Hosts::Share(percent / 100.0)).ok_or_else(wrong);
        }
        if let Some(count) = text.strip_prefix("random:") {
            let count = count.parse().ok().filter(|&count| count > 0);
            return count.map(Hosts::Random).ok_or_else(|| format!("{text:?} needs a count, as in random:4"));
        }
        Ok(match text {
            "all" => Hosts::All,
            "rest" => Hosts::Rest,
            _ => Hosts::Listed(text.split(',').map(Entry::parse).collect()),
        })
    }
}

impl<'de> Deserialize<'de> for Hosts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Hosts, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Item {
            Number(usize),
            Text(String),
        }

        #[derive(Deserialize)]
        #[serde(untagged, expecting = "expected hosts: a number, a text such as \"0-15\", or a list of them")]
        enum Written {
            One(Item),
            Many(Vec<Item>),
        }

        let entry = |item| match item {
            Item::Number(number) => Entry::Numbers { first: number, last: number, step: 1 },
            Item::Text(text) => Entry::parse(&text),
        };
        match Written::deserialize(deserializer)? {
            Written::One(Item::Text(text)) => text.parse().map_err(serde::de::Error::custom),
            Written::One(item) => Ok(Hosts::Listed(vec![entry(item)])),
            Written::Many(items) => Ok(Hosts::Listed(items.into_iter().map(entry).collect())),
        }
    }
}
