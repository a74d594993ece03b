//! A class with its ranks, SL and sizes looked up.

use itertools::Itertools;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;
use rustc_hash::FxHashMap;

use super::Environment;
use crate::error::{Error, Result};
use crate::fabric::EndpointId;
use crate::routing::Sl;
use crate::sim::Rank;
use crate::traffic::{Bytes, Class, Distribution, Placement, Size};

pub(super) struct Members<'a> {
    pub environment: Environment<'a>,
    pub class: &'a Class,
    /// In the order of the class's own ranks.
    pub sources: Vec<Rank>,
    pub destinations: Vec<Rank>,
    pub sl: Option<Sl>,
    pub rng: Pcg64Mcg,
}

impl<'a> Members<'a> {
    pub fn new(
        environment: Environment<'a>,
        class: &'a Class,
        hosts: [Vec<EndpointId>; 2],
        seed: u64,
    ) -> Result<Members<'a>> {
        class.check().map_err(Error::Refused)?;
        let mut rng = Pcg64Mcg::seed_from_u64(seed);
        let ranks_of = (0..)
            .map(Rank)
            .zip(&environment.terminals.hosts)
            .map(|(rank, &host)| (host, rank))
            .into_group_map();
        let [mut sources, destinations] = hosts
            .map(|hosts| hosts.iter().filter_map(|host| ranks_of.get(host)).flatten().copied().collect_vec());
        if sources.is_empty() || destinations.is_empty() {
            return Err(Error::Refused("its hosts serve no accelerator".into()));
        }
        if environment.terminals.per_node > 1 {
            // Node by node, although the adapters of a server may lie far apart in the host order.
            let node = |rank: &Rank| rank.0 / environment.terminals.per_node;
            let places: FxHashMap<u32, usize> = sources.iter().map(node).unique().zip(0..).collect();
            sources.sort_by_key(|rank| (places[&node(rank)], *rank));
        }
        match class.placement {
            Placement::Ordered => {}
            Placement::Random => sources.shuffle(&mut rng),
            Placement::Cyclic => {
                let mut seen = FxHashMap::default();
                sources.sort_by_cached_key(|rank| {
                    let switch =
                        environment.fabric[environment.terminals.hosts[rank.index()]].position.switch;
                    *seen.entry(switch).and_modify(|turn| *turn += 1).or_insert(0)
                });
            }
        }
        Ok(Members { environment, class, sources, destinations, sl: sl_of(environment, class)?, rng })
    }

    pub fn host(&self, rank: Rank) -> EndpointId {
        self.environment.terminals.hosts[rank.index()]
    }

    /// The sources by server, in the order in which the servers turn up: one rank for each adapter.
    pub fn servers(&self) -> Vec<Vec<Rank>> {
        let mut ranks = FxHashMap::default();
        ranks.extend(self.sources.iter().rev().map(|&rank| (self.host(rank), rank)));
        let servers = self.environment.model.servers.iter();
        let server_of: FxHashMap<_, _> =
            servers.flat_map(|server| server.iter().map(move |host| (host, server))).collect();
        let adapters = |&rank: &Rank| {
            let alone = [self.host(rank)];
            let hosts = server_of.get(&alone[0]).map_or(&alone[..], |server| server);
            hosts.iter().filter_map(|host| ranks.remove(host)).collect_vec()
        };
        self.sources.iter().map(adapters).filter(|adapters| !adapters.is_empty()).collect()
    }

    pub fn sizes(&self, default: Bytes) -> Result<Distribution> {
        match &self.class.size {
            None => Ok(Distribution::fixed(default)),
            Some(Size::Known(sizes)) => Ok(sizes.clone()),
            Some(Size::File(path)) => {
                let sizes = self.environment.files.distributions.get(path).cloned();
                sizes.ok_or_else(|| Error::in_file(path, "it has not been read"))
            }
        }
    }

    pub fn fixed_size(&self, default: Bytes) -> Result<Bytes> {
        self.sizes(default)?
            .only()
            .ok_or_else(|| Error::Refused("this pattern takes one size, not a distribution".into()))
    }

    /// The class's `count`; `None` for no end.
    pub fn count(&self, default: Option<u64>) -> Option<u64> {
        self.class.count.or(default).filter(|&count| count > 0)
    }
}

fn sl_of(environment: Environment, class: &Class) -> Result<Option<Sl>> {
    let Some(name) = &class.lane else { return Ok(class.sl.map(Sl)) };
    let reserved = &environment.routing.lanes.reserved;
    match reserved.iter().find(|lane| &lane.name == name) {
        Some(lane) => Ok(Some(lane.sl)),
        None if reserved.is_empty() => Err(Error::Refused(format!(
            "the routing reserves no lane, so none called {name:?}; route with a preset that does"
        ))),
        None => {
            let known = reserved.iter().map(|lane| format!("{:?}", lane.name)).join(", ");
            Err(Error::Refused(format!("the routing reserves no lane called {name:?}, only {known}")))
        }
    }
}
