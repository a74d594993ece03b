//! A class of traffic as a scenario writes it, and the hosts that it gets.

use std::collections::BTreeMap;
use std::path::PathBuf;

use itertools::Itertools;
use rand::Rng;
use rand::seq::SliceRandom;
use rustc_hash::FxHashSet;
use serde::Deserialize;

use super::{
    Bytes, Directory, Distribution, Hosts, Pattern, Picos, Program, Shmem, Size, Trace, TraceFormat,
};
use crate::error::{Error, Result};
use crate::fabric::{EndpointId, Gbps};
use crate::routing::Job;

/// Traffic that is made alike and measured together.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Class {
    pub pattern: Pattern,
    /// The share of each source's line rate, headers included.
    pub load: Option<f64>,
    /// The time from one message, burst or operation to the next, instead of a load.
    pub every: Option<Picos>,
    pub arrivals: Option<Arrivals>,
    pub size: Option<Size>,
    /// How many messages, bursts, operations or iterations each source makes; 0 for no end.
    pub count: Option<u64>,
    pub sources: Hosts,
    pub destinations: Hosts,
    pub placement: Placement,
    pub sl: Option<u8>,
    /// A lane that the routing reserves, by its name.
    pub lane: Option<String>,
    pub start: Picos,
    pub stop: Option<Picos>,
    /// With `off`, the class alternates between sending and silence.
    pub on: Option<Picos>,
    pub off: Option<Picos>,
    /// The time between the iterations of a collective.
    pub compute: Option<Picos>,
    pub schedule: Schedule,
    /// What a barrier between two injection groups costs.
    pub sync: Option<Picos>,
    pub shmem: Option<Shmem>,
    pub training: Option<Training>,
}

/// What a training job does in one iteration, besides `compute` and the gradients of `size`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Training {
    pub microbatches: u8,
    /// Those of one pipeline stage.
    pub layers: u8,
    /// What a rank holds of one microbatch.
    pub activations: Bytes,
    /// Between the ranks of one server.
    pub server_rate: Gbps,
}

impl Default for Training {
    fn default() -> Training {
        Training { microbatches: 4, layers: 1, activations: Bytes(1 << 20), server_rate: Gbps(3_600.0) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Arrivals {
    /// A random pause follows each message's time on the wire, so a source's messages never queue behind
    /// each other.
    Spaced,
    Poisson,
    Periodic,
}

/// How ranks are dealt to the sources.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Placement {
    #[default]
    Ordered,
    Random,
    /// One rank to each switch in turn.
    Cyclic,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Schedule {
    #[default]
    None,
    Cams,
}

/// The content of the files that classes name.
#[derive(Debug, Default)]
pub(crate) struct Files {
    pub distributions: BTreeMap<PathBuf, Distribution>,
    pub traces: BTreeMap<(PathBuf, TraceFormat), Trace>,
    pub programs: BTreeMap<PathBuf, Program>,
    pub jobs: BTreeMap<PathBuf, Vec<Job>>,
}

impl Class {
    pub const DEFAULT_LOAD: f64 = 0.5;

    /// The class under its name, or the two that a hot spot stands for.
    pub fn expand(self, name: Option<&str>) -> Vec<(String, Class)> {
        let Pattern::Hotspot { share, targets } = self.pattern else {
            return vec![(name.unwrap_or("main").to_owned(), self)];
        };
        let named = |part: &str| name.map_or(part.to_owned(), |name| format!("{name}-{part}"));
        let hot = Class {
            pattern: Pattern::Pairs,
            load: Some(1.0),
            every: None,
            arrivals: None,
            sources: if self.sources == Hosts::All { Hosts::Share(share) } else { self.sources.clone() },
            destinations: match &self.destinations {
                Hosts::All => Hosts::Random(targets),
                chosen => chosen.clone(),
            },
            ..self.clone()
        };
        let (sources, destinations) = (Hosts::Rest, Hosts::Rest);
        let steady = Class { start: Picos::ZERO, stop: None, on: None, off: None, ..self };
        let background = Class { pattern: Pattern::Uniform, sources, destinations, ..steady };
        vec![(named("background"), background), (named("hot"), hot)]
    }

    /// Refuses values that are impossible, and keys that the pattern would ignore.
    pub fn check(&self) -> std::result::Result<(), String> {
        let is_zero = |time: Option<Picos>| time == Some(Picos::ZERO);
        let faults = [
            (
                self.load.is_some_and(|load| !(0.0..=1.0).contains(&load)),
                "`load` is a share of line rate, from 0 to 1",
            ),
            (self.load.is_some() && self.every.is_some(), "give `load` or `every`, not both"),
            (is_zero(self.every) || is_zero(self.on), "`every` and `on` must be longer than zero"),
            (self.on.is_some() != self.off.is_some(), "`on` and `off` go together"),
            (self.stop.is_some_and(|stop| stop <= self.start), "`stop` must come after `start`"),
            (self.sl.is_some_and(|sl| sl > 15), "`sl` runs from 0 to 15"),
            (self.sl.is_some() && self.lane.is_some(), "give `sl` or `lane`, not both"),
            (
                self.training.is_some_and(|own| own.microbatches == 0 || own.layers == 0),
                "`microbatches` and `layers` run from 1 to 255",
            ),
            (
                self.training.is_some_and(|own| !(0.1..=1e5).contains(&own.server_rate.0)),
                "`server_rate` runs from 0.1 to 100,000 Gb/s",
            ),
            (self.sync.is_some() && !self.may_be_batch(), "`sync` applies to a batch alone"),
        ];
        if let Some((_, fault)) = faults.iter().find(|fault| fault.0) {
            return Err((*fault).to_owned());
        }
        match self.idle_keys().first() {
            Some(key) => Err(format!("`{key}` has no effect on this pattern")),
            None => Ok(()),
        }
    }

    /// Whether messages are made at a set pace, whatever becomes of them.
    pub fn is_open_loop(&self) -> bool {
        !matches!(
            self.pattern,
            Pattern::Collective(_)
                | Pattern::Shmem(_)
                | Pattern::Trace(..)
                | Pattern::Goal(_)
                | Pattern::Jobs(_)
                | Pattern::Training(_)
        )
    }

    fn may_be_batch(&self) -> bool {
        matches!(self.pattern, Pattern::Collective(_) | Pattern::Trace(..))
    }

    fn idle_keys(&self) -> Vec<&'static str> {
        let (collective, shmem) =
            (matches!(self.pattern, Pattern::Collective(_)), matches!(self.pattern, Pattern::Shmem(_)));
        let from_file = matches!(self.pattern, Pattern::Trace(..) | Pattern::Goal(_));
        let (open, jobs) = (self.is_open_loop(), matches!(self.pattern, Pattern::Jobs(_)));
        let training: bool = matches!(self.pattern, Pattern::Training(_));
        let among_sources = collective
            || training
            || from_file
            || jobs
            || matches!(self.pattern, Pattern::Permutation(_) | Pattern::OffNode(_));
        let keys = [
            ("every", self.every.is_some(), open || shmem),
            ("arrivals", self.arrivals.is_some(), open),
            ("size", self.size.is_some(), !from_file),
            ("count", self.count.is_some(), !from_file),
            ("destinations", self.destinations != Hosts::All, !among_sources),
            ("stop", self.stop.is_some(), open || shmem),
            ("on", self.on.is_some(), open),
            ("compute", self.compute.is_some(), collective || jobs || training),
            ("training", self.training.is_some(), training),
            ("sources", self.sources != Hosts::All, !jobs),
            ("placement", self.placement != Placement::Ordered, !jobs),
            ("schedule", self.schedule != Schedule::None, self.may_be_batch()),
            ("shmem", self.shmem.is_some(), shmem),
        ];
        keys.into_iter().filter(|&(_, given, applies)| given && !applies).map(|key| key.0).collect()
    }
}

/// The sources and destinations of each class. Listed hosts are assigned first. Shares are then drawn from
/// the unassigned hosts, and `rest` is the hosts that no class took in the same role.
pub(crate) fn assign_hosts(
    classes: &[(String, Class)],
    directory: &Directory,
    rng: &mut impl Rng,
) -> Result<Vec<[Vec<EndpointId>; 2]>> {
    let all = directory.all();
    let roles =
        classes.iter().flat_map(|(name, class)| [(name, &class.sources), (name, &class.destinations)]);
    let refused = |name: &str, reason: String| Error::Refused(format!("class `{name}`: {reason}"));
    let mut chosen = vec![Vec::new(); 2 * classes.len()];
    for ((name, hosts), chosen) in roles.clone().zip(&mut chosen) {
        if let Hosts::Listed(entries) = hosts {
            let found = entries.iter().map(|entry| entry.find(directory)).flatten_ok();
            *chosen =
                found.process_results(|hosts| hosts.unique().collect()).map_err(|e| refused(name, e))?;
        }
    }
    let listed: FxHashSet<EndpointId> = chosen.iter().flatten().copied().collect();
    let mut free = (0..all.len()).filter(|&place| !listed.contains(&all[place])).collect_vec();
    free.shuffle(rng);
    // Destinations first, so that a hot spot stays where it is when its share of sources changes.
    for (role, (name, hosts)) in roles.clone().enumerate().sorted_by_key(|(role, _)| role % 2 == 0) {
        let count = match *hosts {
            Hosts::Share(share) => ((share * all.len() as f64).round() as usize).max(1),
            Hosts::Random(count) => count,
            _ => continue,
        };
        let too_few =
            || refused(name, format!("{count} hosts are to be drawn, but only {} are left", free.len()));
        let keep = free.len().checked_sub(count).ok_or_else(too_few)?;
        chosen[role] = free.drain(keep..).sorted_unstable().map(|place| all[place]).collect();
    }
    let taken: [FxHashSet<EndpointId>; 2] =
        [0, 1].map(|role| chosen.iter().skip(role).step_by(2).flatten().copied().collect());
    for (role, (name, hosts)) in roles.enumerate() {
        match hosts {
            Hosts::All => chosen[role] = all.to_vec(),
            Hosts::Rest => {
                chosen[role] = all.iter().copied().filter(|h| !taken[role % 2].contains(h)).collect()
            }
            _ => {}
        }
        if chosen[role].is_empty() {
            return Err(refused(
                name,
                format!("no host is left for its {}", ["sources", "destinations"][role % 2]),
            ));
        }
    }
    Ok(chosen.into_iter().tuples().map(|(sources, destinations)| [sources, destinations]).collect())
}
