//! Who sends to whom within a job, by the names that `job add --pattern` takes.

use std::fmt;
use std::str::FromStr;

use itertools::{Itertools, iproduct};

use super::collective::squarest;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum JobPattern {
    /// A ring and a butterfly, on which most all-reduces, broadcasts and barriers run.
    #[default]
    Collectives,
    Ring,
    /// Recursive doubling: in step k, the ranks that differ in bit k exchange.
    Butterfly,
    AllToAll,
    /// Neighbours on a periodic grid with these sides. With none, it has three that are as even as can be.
    Halo(Vec<usize>),
    Parallel(Parallelism),
}

/// The sizes of a training job's groups. Ranks count through tensor, then data, then pipeline
/// groups, and the experts of a layer are spread over neighbours within a data group.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Parallelism {
    pub tensor: Option<usize>,
    /// Without it, all ranks that the others leave.
    pub data: Option<usize>,
    pub pipeline: Option<usize>,
    pub expert: Option<usize>,
}

/// The ranks of a `Parallelism` on some servers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Groups {
    pub tensor: usize,
    pub data: usize,
    pub pipeline: usize,
    pub expert: usize,
    pub ranks_per_server: usize,
}

/// Where a rank runs: its server, and its share of that server's adapters as a place among so many.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Slot {
    pub server: usize,
    pub place: usize,
    pub of: usize,
}

impl Slot {
    /// A rank has all of a server's adapters, some, or one that it shares.
    pub fn adapters<'a, T>(&self, servers: &'a [Vec<T>]) -> &'a [T] {
        let all: &[T] = &servers[self.server];
        let first: usize = self.place * all.len() / self.of;
        &all[first..((self.place + 1) * all.len() / self.of).max(first + 1)]
    }
}

/// Gives a server that lacks some rails a stand-in for each: its own next adapter. Its other adapters then
/// keep their places, and so their partners. `rail` names an adapter within its server.
pub(crate) fn with_all_rails<T: Copy, K: PartialEq>(
    servers: &[Vec<T>],
    rail: impl Fn(T) -> K,
) -> Vec<Vec<T>> {
    let fullest = servers.iter().rev().max_by_key(|own| own.len());
    let all: Vec<K> = fullest.into_iter().flatten().map(|&adapter| rail(adapter)).collect();
    let filled = |own: &Vec<T>| {
        let places: Vec<usize> = own
            .iter()
            .map(|&adapter| all.iter().position(|known| *known == rail(adapter)))
            .collect::<Option<_>>()?;
        let next = |place: usize| own[places.iter().position(|&own| own >= place).unwrap_or(0)];
        places.iter().all_unique().then(|| (0..all.len()).map(next).collect())
    };
    servers.iter().map(|own| filled(own).unwrap_or_else(|| own.clone())).collect()
}

/// Each adapter with its partner of the same rank. The side that has fewer uses its own again.
pub(crate) fn rail_by_rail<'a, T: Copy>(
    from: &'a [T],
    to: &'a [T],
) -> impl ExactSizeIterator<Item = (T, T)> + 'a {
    (0..from.len().max(to.len())).map(|rail| (from[rail % from.len()], to[rail % to.len()]))
}

const FORMS: &str =
    "ring, butterfly, all-to-all, halo[:XxYxZ], collectives, or sizes such as tp=8,dp=4,pp=2,ep=4";
/// Above any job's ranks. It keeps products of sizes from overflowing.
const MOST_RANKS: usize = 1 << 20;

impl FromStr for JobPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<JobPattern, String> {
        let lower: String = text.trim().to_lowercase();
        let unknown = || format!("{text:?} is no pattern; there are {FORMS}");
        let size = |size: &str| {
            size.trim().parse::<u16>().ok().filter(|&size| size > 0).map(usize::from).ok_or_else(unknown)
        };
        Ok(match lower.split_once(':').unwrap_or((&lower, "")) {
            ("collectives", "") => JobPattern::Collectives,
            ("ring" | "ring-allreduce", "") => JobPattern::Ring,
            ("butterfly", "") => JobPattern::Butterfly,
            ("all-to-all" | "alltoall", "") => JobPattern::AllToAll,
            ("halo" | "halo3d", "") => JobPattern::Halo(Vec::new()),
            ("halo" | "halo2d" | "halo3d", sides) if sides.matches('x').count() < 4 => {
                JobPattern::Halo(sides.split('x').map(size).try_collect()?)
            }
            ("training", sizes) | (sizes, "") => {
                let mut all = Parallelism::default();
                for item in sizes.split(',') {
                    let (name, value) = item.split_once('=').ok_or_else(unknown)?;
                    let own: &mut Option<usize> = match name.trim() {
                        "tp" | "tensor" => &mut all.tensor,
                        "dp" | "data" => &mut all.data,
                        "pp" | "pipeline" => &mut all.pipeline,
                        "ep" | "expert" | "experts" => &mut all.expert,
                        _ => return Err(unknown()),
                    };
                    if own.replace(size(value)?).is_some() {
                        return Err(format!("the pattern gives {} twice", name.trim()));
                    }
                }
                JobPattern::Parallel(all)
            }
            _ => return Err(unknown()),
        })
    }
}

impl fmt::Display for JobPattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            JobPattern::Collectives => f.write_str("collectives"),
            JobPattern::Ring => f.write_str("ring"),
            JobPattern::Butterfly => f.write_str("butterfly"),
            JobPattern::AllToAll => f.write_str("all-to-all"),
            JobPattern::Halo(sides) if sides.is_empty() => f.write_str("halo"),
            JobPattern::Halo(sides) => write!(f, "halo:{}", sides.iter().format("x")),
            JobPattern::Parallel(Parallelism { tensor, data, pipeline, expert }) => {
                let sizes = [("tp", tensor), ("dp", data), ("pp", pipeline), ("ep", expert)];
                let given = sizes.into_iter().filter_map(|(name, size)| Some(format!("{name}={}", (*size)?)));
                write!(f, "{}", given.format(","))
            }
        }
    }
}

impl Parallelism {
    /// Unless the sizes say otherwise, a server has one rank, or with tensor groups one for each of its `rails`.
    pub fn on(&self, servers: usize, rails: usize) -> Result<Groups, String> {
        let (tensor, pipeline, expert) =
            (self.tensor.unwrap_or(1), self.pipeline.unwrap_or(1), self.expert.unwrap_or(1));
        let available: usize = servers * if tensor > 1 { rails } else { 1 };
        let data: usize = self.data.unwrap_or(available / (tensor * pipeline));
        let ranks: usize = tensor * data * pipeline;
        if self.data.is_none() && ranks != available {
            return Err(format!(
                "tp × pp is {}, which does not divide the {available} ranks; give dp too",
                tensor * pipeline
            ));
        }
        if !ranks.is_multiple_of(servers) || ranks > MOST_RANKS {
            return Err(format!(
                "tp × dp × pp is {ranks} ranks, which {servers} servers cannot share evenly"
            ));
        }
        if !data.is_multiple_of(expert) {
            return Err(format!("ep is {expert}, which does not divide dp, {data}"));
        }
        Ok(Groups { tensor, data, pipeline, expert, ranks_per_server: ranks / servers })
    }
}

impl Groups {
    pub fn ranks(&self) -> usize {
        self.tensor * self.data * self.pipeline
    }

    pub fn slot(&self, rank: usize) -> Slot {
        Slot {
            server: rank / self.ranks_per_server,
            place: rank % self.ranks_per_server,
            of: self.ranks_per_server,
        }
    }
}

/// The rank `by` places on in a ring of `size` ranks that lie `stride` apart.
pub(crate) fn along(rank: usize, (stride, size): (usize, usize), by: usize) -> usize {
    let at: usize = rank / stride % size;
    rank - at * stride + (at + by) % size * stride
}

type Pairs<'a> = Box<dyn Iterator<Item = (Slot, Slot)> + 'a>;

impl JobPattern {
    /// The name of each phase, and the pairs of ranks in it. They are made only as they are asked for.
    pub fn phases(&self, servers: usize, rails: usize) -> Result<Vec<(String, Pairs<'static>)>, String> {
        let plain = Groups { tensor: 1, data: servers, pipeline: 1, expert: 1, ranks_per_server: 1 };
        let groups: Groups =
            if let JobPattern::Parallel(sizes) = self { sizes.on(servers, rails)? } else { plain };
        let ranks: usize = groups.ranks();
        let phase = |name: &str, pairs: Box<dyn Iterator<Item = (usize, usize)>>| -> (String, Pairs) {
            let slots = pairs.map(move |(from, to)| (groups.slot(from), groups.slot(to)));
            (name.to_owned(), Box::new(slots.filter(|(from, to)| from.server != to.server)))
        };
        let shift = |name: &str, ring: (usize, usize), by: usize| {
            phase(name, Box::new((0..ranks).map(move |rank| (rank, along(rank, ring, by)))))
        };
        let exchange = |name: &str, ring: (usize, usize)| {
            phase(
                name,
                Box::new(iproduct!(0..ranks, 1..ring.1).map(move |(rank, by)| (rank, along(rank, ring, by)))),
            )
        };
        let butterfly = (0..ranks.next_power_of_two().ilog2()).map(|bit| {
            let pairs =
                (0..ranks).map(move |rank| (rank, rank ^ 1 << bit)).filter(move |pair| pair.1 < ranks);
            phase(&format!("step{bit}"), Box::new(pairs))
        });
        Ok(match self {
            JobPattern::Collectives => [shift("ring", (1, ranks), 1)].into_iter().chain(butterfly).collect(),
            JobPattern::Ring => vec![shift("ring", (1, ranks), 1)],
            JobPattern::Butterfly => butterfly.collect(),
            JobPattern::AllToAll => vec![exchange("all-to-all", (1, ranks))],
            JobPattern::Halo(sides) => {
                let sides: Vec<usize> = if sides.is_empty() { squarest(ranks, 3) } else { sides.clone() };
                if sides.iter().product::<usize>() != ranks {
                    return Err(format!(
                        "a grid of {} does not have the job's {ranks} servers",
                        sides.iter().format("x")
                    ));
                }
                let rings = sides.iter().scan(1, |stride: &mut usize, &side| {
                    Some((std::mem::replace(stride, *stride * side), side))
                });
                let both = |(ring, axis): ((usize, usize), char)| {
                    [shift(&format!("+{axis}"), ring, 1), shift(&format!("-{axis}"), ring, ring.1 - 1)]
                };
                rings.zip("xyzw".chars()).flat_map(both).collect()
            }
            JobPattern::Parallel(_) => {
                let stage: usize = groups.tensor * groups.data;
                vec![
                    shift("tensor", (1, groups.tensor), 1),
                    shift("data", (groups.tensor, groups.data), 1),
                    phase("forward", Box::new((stage..ranks).map(move |rank| (rank - stage, rank)))),
                    phase("backward", Box::new((stage..ranks).map(move |rank| (rank, rank - stage)))),
                    exchange("experts", (groups.tensor, groups.expert)),
                ]
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(pattern: &str, servers: usize, rails: usize) -> Result<String, String> {
        let pattern: JobPattern = pattern.parse()?;
        assert_eq!(pattern.to_string().parse(), Ok(pattern.clone()));
        Ok(pattern
            .phases(servers, rails)?
            .into_iter()
            .map(|(name, pairs)| format!("{name} {}", pairs.count()))
            .join(", "))
    }

    #[test]
    fn each_pattern_has_the_pairs_of_the_textbook() {
        for (pattern, servers, rails, expected) in [
            ("Ring", 5, 8, "ring 5"),
            ("collectives", 6, 1, "ring 6, step0 6, step1 4, step2 4"),
            ("all-to-all", 5, 1, "all-to-all 20"),
            ("halo:4x3", 12, 1, "+x 12, -x 12, +y 12, -y 12"),
            ("pp=4,ep=8", 32, 8, "tensor 0, data 32, forward 24, backward 24, experts 224"),
            ("tensor=8,pipeline=2", 8, 8, "tensor 0, data 64, forward 32, backward 32, experts 0"),
            ("tp=16,dp=2", 4, 2, "tensor 4, data 32, forward 0, backward 0, experts 0"),
        ] {
            assert_eq!(counts(pattern, servers, rails).unwrap(), expected);
        }
    }

    #[test]
    fn a_missing_rail_shifts_no_other() {
        let servers = ["abcd", "bcd", "abd", "xy"].map(|rails| rails.chars().collect_vec());
        let filled = with_all_rails(&servers, |rail| rail);
        assert_eq!(filled.iter().map(String::from_iter).collect_vec(), ["abcd", "bbcd", "abdd", "xy"]);
    }

    #[test]
    fn sizes_that_do_not_fit_are_refused() {
        for (pattern, why) in [
            ("pp=3", "give dp"),
            ("dp=3", "evenly"),
            ("ep=3", "does not divide dp"),
            ("halo:3x3", "8 servers"),
            ("rnig", "there are"),
            ("tp=0", "there are"),
            ("tp=2,tp=2", "twice"),
        ] {
            assert!(counts(pattern, 8, 1).unwrap_err().contains(why), "{pattern}");
        }
    }
}
