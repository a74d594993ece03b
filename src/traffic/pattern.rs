//! Who sends to whom, by the names that `--traffic` takes.

use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Deserializer};

use super::collective::Algorithm;
use super::job_pattern::{JobPattern, Parallelism};
use super::permutation::Permutation;
use super::shmem::Kernel;
use super::trace::TraceFormat;
use super::units::from_text;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Pattern {
    /// Each message to any destination but its source.
    #[default]
    Uniform,
    /// Each source to one destination; the destinations are dealt to the sources in turn.
    Pairs,
    Permutation(Permutation),
    /// Each message to any host of the next group.
    NextGroup,
    /// Among accelerators: this share of the messages leaves the node.
    OffNode(f64),
    /// Two classes: `share` of the hosts flood `targets` others, and the rest send uniformly.
    Hotspot {
        share: f64,
        targets: usize,
    },
    /// Bursts in which this many sources send one message each to one destination.
    Incast(usize),
    Collective(Algorithm),
    Training(Parallelism),
    Trace(PathBuf, TraceFormat),
    Goal(PathBuf),
    Shmem(Kernel),
    /// The jobs of the routing, or those of another folder or of a sheet of flows.
    Jobs(Option<PathBuf>),
}

const FORMS: [&str; 35] = [
    "uniform",
    "shift:N",
    "permutation",
    "adversarial",
    "bit-complement",
    "bit-reverse",
    "shuffle",
    "transpose",
    "tornado",
    "pairs",
    "next-group",
    "hotspot:FRACTION[:DESTINATIONS]",
    "incast:SOURCES",
    "all-to-all",
    "concurrent-all-to-all",
    "all-gather",
    "reduce-scatter",
    "ring-allreduce[:RINGS]",
    "tree-allreduce[:CHUNKS]",
    "training:tp=8,dp=4,pp=2,ep=4",
    "halo2d[:XxY]",
    "halo3d[:XxYxZ]",
    "trace:FILE",
    "htsim:FILE",
    "hpcc:FILE",
    "goal:FILE",
    "jobs[:DIR|FLOWS.csv]",
    "random-access",
    "histogram",
    "off-node:FRACTION",
    "c1",
    "c2",
    "c3",
    "c4",
    "c5",
];

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Pattern, String> {
        let (name, argument) = text.split_once(':').map_or((text, None), |(name, rest)| (name, Some(rest)));
        if name == "training" && argument.is_some() || name.contains('=') {
            let is_no_training =
                || format!("{text:?} is no training job; write sizes such as tp=8,dp=4,pp=2,ep=4");
            let JobPattern::Parallel(sizes) = text.parse().map_err(|_| is_no_training())? else {
                return Err(is_no_training());
            };
            return Ok(Pattern::Training(sizes));
        }
        let pattern = match argument {
            None => Pattern::plain(name),
            Some(argument) => Pattern::with_argument(name, argument),
        };
        pattern.ok_or_else(|| {
            let stem = |form: &&'static str| form.split([':', '[']).next().unwrap_or(form);
            let meant = crate::spelling::closest(name, FORMS.iter().map(stem));
            match FORMS.iter().find(|form| Some(stem(form)) == meant) {
                Some(form) if name == "hotspot" || name == "off-node" => {
                    format!("{text:?} is no traffic pattern; write {form}, with a fraction between 0 and 1")
                }
                Some(form)
                    if stem(form) == name
                        && !form.contains("FILE")
                        && argument.is_some()
                        && form.contains(':') =>
                {
                    format!(
                        "{text:?} is no traffic pattern; write {form}, with whole numbers from 1 to 65535"
                    )
                }
                Some(form) => {
                    format!("{text:?} is no traffic pattern; did you mean {form}?")
                }
                None => format!("{text:?} is no traffic pattern; there are {}", FORMS.join(", ")),
            }
        })
    }
}

impl Pattern {
    /// The file or folder that it names.
    pub fn file(&self) -> Option<&PathBuf> {
        match self {
            Pattern::Trace(path, _) | Pattern::Goal(path) | Pattern::Jobs(Some(path)) => Some(path),
            _ => None,
        }
    }

    fn plain(name: &str) -> Option<Pattern> {
        Some(match name {
            "uniform" => Pattern::Uniform,
            "jobs" => Pattern::Jobs(None),
            "pairs" => Pattern::Pairs,
            "next-group" => Pattern::NextGroup,
            "permutation" => Pattern::Permutation(Permutation::Random),
            "adversarial" => Pattern::Permutation(Permutation::Adversarial),
            "bit-complement" => Pattern::Permutation(Permutation::BitComplement),
            "bit-reverse" => Pattern::Permutation(Permutation::BitReverse),
            "shuffle" => Pattern::Permutation(Permutation::Shuffle),
            "transpose" => Pattern::Permutation(Permutation::Transpose),
            "tornado" => Pattern::Permutation(Permutation::Tornado),
            "all-to-all" => Pattern::Collective(Algorithm::AllToAll),
            "ring-allreduce" => Pattern::Collective(Algorithm::RingAllreduce(1)),
            "all-gather" | "reduce-scatter" => Pattern::Collective(Algorithm::RingPass),
            "concurrent-all-to-all" => Pattern::Collective(Algorithm::ConcurrentAllToAll),
            "tree-allreduce" => Pattern::Collective(Algorithm::TreeAllreduce),
            "halo2d" => Pattern::Collective(Algorithm::Halo(vec![0; 2])),
            "halo3d" => Pattern::Collective(Algorithm::Halo(vec![0; 3])),
            "random-access" => Pattern::Shmem(Kernel::RandomAccess),
            "histogram" => Pattern::Shmem(Kernel::Histogram),
            "c1" | "C1" => Pattern::OffNode(0.2),
            "c2" | "C2" => Pattern::OffNode(0.15),
            "c3" | "C3" => Pattern::OffNode(0.1),
            "c4" | "C4" => Pattern::OffNode(0.05),
            "c5" | "C5" => Pattern::OffNode(0.0),
            _ => return None,
        })
    }

    fn with_argument(name: &str, argument: &str) -> Option<Pattern> {
        let count = |text: &str| text.parse::<u16>().ok().filter(|&count| count > 0).map(usize::from);
        let grid = |dimensions| {
            let sides = argument.split('x').map(count).collect::<Option<Vec<_>>>()?;
            (sides.len() == dimensions).then_some(Pattern::Collective(Algorithm::Halo(sides)))
        };
        match name {
            "shift" => argument.parse().ok().map(|by| Pattern::Permutation(Permutation::Shift(by))),
            "hotspot" => {
                let (share, targets) = argument.split_once(':').unwrap_or((argument, "1"));
                let share = share.parse().ok().filter(|share| *share > 0.0 && *share < 1.0)?;
                Some(Pattern::Hotspot { share, targets: count(targets)? })
            }
            "off-node" => argument.parse().ok().filter(|f| (0.0..=1.0).contains(f)).map(Pattern::OffNode),
            "incast" => count(argument).map(Pattern::Incast),
            "halo2d" => grid(2),
            "halo3d" => grid(3),
            "ring-allreduce" => count(argument).map(Algorithm::RingAllreduce).map(Pattern::Collective),
            "tree-allreduce" => count(argument).map(Algorithm::PipelinedTree).map(Pattern::Collective),
            "trace" if !argument.is_empty() => Some(Pattern::Trace(argument.into(), TraceFormat::Sheet)),
            "htsim" if !argument.is_empty() => Some(Pattern::Trace(argument.into(), TraceFormat::Htsim)),
            "hpcc" if !argument.is_empty() => Some(Pattern::Trace(argument.into(), TraceFormat::Hpcc)),
            "jobs" if !argument.is_empty() => Some(Pattern::Jobs(Some(argument.into()))),
            "goal" if !argument.is_empty() => Some(Pattern::Goal(argument.into())),
            _ => None,
        }
    }
}

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Pattern, D::Error> {
        from_text(deserializer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_listed_form_parses() {
        for form in FORMS {
            let examples = [
                ("FRACTION", "0.1"),
                ("DESTINATIONS", "4"),
                ("SOURCES", "8"),
                ("RINGS", "2"),
                ("CHUNKS", "9"),
                (":N", ":-3"),
            ];
            let sides = [("X", "2"), ("Y", "3"), ("Z", "4"), ("[", ""), ("]", "")];
            let text = examples.iter().chain(&sides).fold(form.to_owned(), |text, (a, b)| text.replace(a, b));
            assert!(text.parse::<Pattern>().is_ok(), "{text}");
        }
    }

    #[test]
    fn a_wrong_pattern_gets_the_right_form() {
        for (text, hint) in [
            ("unifrom", "did you mean uniform?"),
            ("shift", "did you mean shift:N?"),
            ("hotspot:10", "between 0 and 1"),
            ("halo2d:4", "halo2d[:XxY]"),
            ("zzz", "there are uniform, shift:N"),
        ] {
            let error = text.parse::<Pattern>().unwrap_err();
            assert!(error.contains(hint), "{error}");
        }
    }
}
