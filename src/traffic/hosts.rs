//! How users name hosts: by number, name, GUID or share.

use std::str::FromStr;

use serde::{Deserialize, Deserializer};

use crate::fabric::{EndpointId, Fabric, Guid, Node, Selector, host_list};

/// Finds hosts. A host's number is its place in the routing's host order.
pub(crate) struct Directory<'a> {
    fabric: &'a Fabric,
    order: &'a [EndpointId],
    selector: Selector<'a, EndpointId>,
}

impl<'a> Directory<'a> {
    pub fn new(fabric: &'a Fabric, order: &'a [EndpointId]) -> Directory<'a> {
        Directory { fabric, order, selector: Selector::of_hosts(fabric, order.iter().copied()) }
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
        Ok(self.selector.known(name)?)
    }

    /// The one adapter port that answers to a name.
    pub fn unique(&self, name: &str) -> Result<EndpointId, String> {
        Ok(self.selector.one(name)?)
    }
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
            Entry::Name(ref text) => Ok(directory.selector.all(text)?),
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
            _ => Hosts::Listed(host_list::items(text).map(Entry::parse).collect()),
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
