//! Open-loop traffic: streams that make a message only when the simulator asks for one.
//!
//! A stream that the fabric holds back falls behind the clock. So that one blocked lane does not
//! hold back the others, a source has a stream for each SL; all replay the same random numbers
//! and each keeps the messages of its own SL.

use itertools::Itertools;
use prefetch_index::prefetch_index;
use rand::{Rng, RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rustc_hash::FxHashMap;

use super::pace::{self, Pace};
use super::{Built, Environment, Members};
use crate::error::{Error, Result};
use crate::fabric::{Lid, Node};
use crate::routing::Sl;
use crate::sim::{Message, Rank};
use crate::traffic::{Arrivals, Bytes, Class, Distribution, Pattern, Picos};

pub(super) struct Streams<'a> {
    environment: Environment<'a>,
    streams: Vec<Stream>,
    /// One stream for each source of each class, as it was at time zero and with all its SLs.
    origins: Vec<Stream>,
    /// What the sources are in the middle of when their class begins.
    partial: Vec<Message>,
    classes: Vec<StreamClass<'a>>,
    /// The destinations of all classes, end to end.
    pool: Vec<Rank>,
    /// By rank.
    lids: Vec<Lid>,
}

/// What the streams of a class share.
struct StreamClass<'a> {
    class: &'a Class,
    index: u16,
    sizes: Distribution,
    only_size: Option<Bytes>,
}

#[derive(Clone)]
struct Stream {
    rng: Pcg64Mcg,
    pace: Pace,
    source: Rank,
    target: Target,
    kind: u16,
    /// The SL to keep, and the source's place in the path SL table.
    lane: Option<(Sl, u32)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Target {
    One(Rank),
    /// Any of `count` ranks in the pool from `first` on, but the source.
    Any {
        first: u32,
        count: u32,
    },
    /// With this chance a rank of another node, and else another of the source's own.
    OffNode(f32),
}

impl<'a> Streams<'a> {
    pub fn new(environment: Environment<'a>) -> Streams<'a> {
        let lids = environment.terminals.hosts.iter().map(|&host| environment.fabric[host].lid).collect();
        Streams {
            environment,
            streams: Vec::new(),
            origins: Vec::new(),
            partial: Vec::new(),
            classes: Vec::new(),
            pool: Vec::new(),
            lids,
        }
    }

    pub fn len(&self) -> usize {
        self.streams.len()
    }

    pub fn add(&mut self, mut members: Members<'a>, index: u16) -> Result<Built<'a>> {
        let (class, terminals) = (members.class, self.environment.terminals);
        let sizes = members.sizes(terminals.mtu)?;
        let wire_bits = 8.0 * sizes.mean_of(|size| terminals.wire_bytes(size).0 as f64);
        let usual = if sizes.only().is_some() { Arrivals::Spaced } else { Arrivals::Poisson };
        let targets = self.targets(&mut members)?;
        let mut known_sls = FxHashMap::default();
        let (mut sources, mut peak) = (Vec::new(), 1.0_f64);
        for (&source, target) in members.sources.iter().zip(targets) {
            let mut rng = Pcg64Mcg::seed_from_u64(members.rng.next_u64());
            if self.destinations(&target).is_some_and(|all| all.iter().all(|&rank| rank == source)) {
                continue;
            }
            let busy = wire_bits * 1e3 / terminals.rates[source.index()].0;
            let (pace, backlog) = Pace::new(class, busy, usual, &mut rng);
            pace::check_load(class, backlog.load)?;
            peak = peak.max(backlog.load);
            let most =
                if pace::is_finite(class) { 0 } else { self.environment.settings.adapter.backlog as usize };
            for bytes in backlog.draw(&sizes, most, &mut rng) {
                // The packet that is on the wire at that moment has left already.
                let bytes = Bytes(bytes as u64 / terminals.mtu.0 * terminals.mtu.0);
                if bytes.0 > 0 {
                    let (destination, created) =
                        (target.draw(source, &self.pool, self.environment, &mut rng), class.start);
                    self.partial.push(Message {
                        source,
                        destination,
                        bytes,
                        class: index,
                        created,
                        tag: 0,
                        partial: true,
                    });
                }
            }
            let stream = Stream { rng, pace, source, target, kind: self.classes.len() as u16, lane: None };
            self.origins.push(stream.clone());
            match members.sl {
                None => self.add_by_sl(stream, &mut known_sls),
                Some(_) => self.streams.push(stream),
            }
            sources.push(source);
        }
        if sources.is_empty() {
            return Err(Error::Refused("no source has a destination other than itself".into()));
        }
        self.classes.push(StreamClass { class, index, only_size: sizes.only(), sizes });
        Ok(Built { driver: None, sources, peak, burst: None, finite: pace::is_finite(class), note: None })
    }

    /// The messages with which the sources start in their steady state.
    pub fn take_partial(&mut self) -> Vec<Message> {
        std::mem::take(&mut self.partial)
    }

    /// Makes all messages that are created before `end` once more, source by source.
    pub fn replay(&self, end: Picos, visit: &mut dyn FnMut(Message)) {
        for mut stream in self.origins.iter().cloned() {
            let messages = std::iter::from_fn(|| stream.next(&self.classes, &self.pool, self.environment));
            messages.take_while(|message| message.created < end).for_each(&mut *visit);
        }
    }

    fn add_by_sl(&mut self, stream: Stream, known: &mut FxHashMap<(u16, u32), Vec<Sl>>) {
        let (Some(table), Target::Any { first, count }) = (&self.environment.routing.path_sl, stream.target)
        else {
            return self.streams.push(stream);
        };
        let node = self
            .environment
            .fabric
            .node_index(Node::Endpoint(self.environment.terminals.hosts[stream.source.index()]));
        let sls = known.entry((table.source_class[node], first)).or_insert_with(|| {
            let destinations = self.pool[first as usize..][..count as usize].iter();
            let used =
                destinations.fold(0_u16, |used, rank| used | 1 << table.get(node, self.lids[rank.index()]).0);
            Sl::all().filter(|sl| used >> sl.0 & 1 == 1).collect()
        });
        self.streams.extend(sls.iter().map(|&sl| Stream { lane: Some((sl, node as u32)), ..stream.clone() }));
    }

    fn destinations<'t>(&'t self, target: &'t Target) -> Option<&'t [Rank]> {
        match target {
            Target::One(rank) => Some(std::slice::from_ref(rank)),
            Target::Any { first, count } => Some(&self.pool[*first as usize..][..*count as usize]),
            Target::OffNode(_) => None,
        }
    }

    fn any_of(&mut self, ranks: &[Rank]) -> Target {
        self.pool.extend(ranks);
        Target::Any { first: (self.pool.len() - ranks.len()) as u32, count: ranks.len() as u32 }
    }

    /// By source.
    fn targets(&mut self, members: &mut Members) -> Result<Vec<Target>> {
        let Environment { fabric, routing, terminals, .. } = self.environment;
        let count = members.sources.len();
        Ok(match members.class.pattern {
            Pattern::Pairs => {
                members.destinations.iter().cycle().take(count).map(|&to| Target::One(to)).collect()
            }
            Pattern::Permutation(permutation) => {
                let hosts = members.sources.iter().map(|&rank| members.host(rank)).collect_vec();
                let partners = permutation.partners(fabric, routing, &hosts, &mut members.rng);
                partners.into_iter().map(|partner| Target::One(members.sources[partner])).collect()
            }
            Pattern::NextGroup => self.next_groups(members),
            Pattern::OffNode(_) if terminals.per_node < 2 => {
                let reason = "this pattern needs nodes of several accelerators; set `node.accelerators`";
                return Err(Error::Refused(reason.into()));
            }
            Pattern::OffNode(_) if terminals.count() == terminals.per_node as usize => {
                return Err(Error::Refused("this pattern needs at least two nodes".into()));
            }
            Pattern::OffNode(share) => vec![Target::OffNode(share as f32); count],
            _ => vec![self.any_of(&members.destinations); count],
        })
    }

    /// Where the routing knows no groups, or only one, each switch is a group.
    fn next_groups(&mut self, members: &Members) -> Vec<Target> {
        let Environment { fabric, routing, terminals, .. } = self.environment;
        let switch = |rank: &Rank| fabric[members.host(*rank)].position.switch;
        let ranks = (0..terminals.count() as u32).map(Rank).collect_vec();
        let grouped =
            !ranks.iter().map(|rank| routing.structure.groups.get(switch(rank).index())).all_equal();
        let group = |rank: &Rank| {
            if grouped { routing.structure.groups[switch(rank).index()] } else { switch(rank).0 }
        };
        let by_group = members.destinations.iter().copied().into_group_map_by(group);
        let in_order = ranks.iter().map(group).unique().collect_vec();
        let pools = in_order
            .iter()
            .map(|group| self.any_of(by_group.get(group).map_or(&[], Vec::as_slice)))
            .collect_vec();
        let next: FxHashMap<u32, Target> =
            in_order.into_iter().zip(pools.into_iter().cycle().skip(1)).collect();
        members.sources.iter().map(|source| next[&group(source)]).collect()
    }

    #[inline]
    pub fn prefetch(&self, stream: usize) {
        // A stream straddles two cache lines, so the start of the next one is prefetched too.
        prefetch_index(&self.streams, stream);
        prefetch_index(&self.streams, stream.wrapping_add(1));
    }

    #[inline]
    pub fn next(&mut self, stream: usize) -> Option<Message> {
        let stream = &mut self.streams[stream];
        // An SL that leads only to the source itself is never drawn, so the search must be bounded.
        for _ in 0..=64 * self.lids.len() {
            let message = stream.next(&self.classes, &self.pool, self.environment)?;
            match (stream.lane, &self.environment.routing.path_sl) {
                (Some((sl, node)), Some(table))
                    if table.get(node as usize, self.lids[message.destination.index()]) != sl => {}
                _ => return Some(message),
            }
        }
        None
    }
}

impl Stream {
    /// The source's next message, on whichever SL.
    #[inline]
    fn next(&mut self, classes: &[StreamClass], pool: &[Rank], environment: Environment) -> Option<Message> {
        let (kind, source, rng) = (&classes[usize::from(self.kind)], self.source, &mut self.rng);
        let created = self.pace.next(kind.class, rng)?;
        let bytes = kind.only_size.unwrap_or_else(|| kind.sizes.quantile(rng.random()));
        let destination = self.target.draw(source, pool, environment, rng);
        Some(Message { source, destination, bytes, class: kind.index, created, tag: 0, partial: false })
    }
}

impl Target {
    #[inline]
    fn draw(self, source: Rank, pool: &[Rank], environment: Environment, rng: &mut Pcg64Mcg) -> Rank {
        match self {
            Target::One(rank) => rank,
            Target::Any { first, count } => loop {
                let rank = pool[(first + rng.random_range(0..count)) as usize];
                if rank != source {
                    break rank;
                }
            },
            Target::OffNode(share) => off_node(source, share, environment, rng),
        }
    }
}

fn off_node(source: Rank, share: f32, environment: Environment, rng: &mut Pcg64Mcg) -> Rank {
    let (ranks, per_node) = (environment.terminals.count() as u32, environment.terminals.per_node);
    let first = source.0 - source.0 % per_node;
    if rng.random::<f32>() < share {
        Rank((first + rng.random_range(per_node..ranks)) % ranks)
    } else {
        Rank(first + (source.0 + rng.random_range(1..per_node)) % per_node)
    }
}
