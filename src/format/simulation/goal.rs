//! GOAL, the text form of the schedules that LogGOPSim runs.
//!
//! ```text
//! num_ranks 2
//! rank 0 {
//!   a: calc 100
//!   b: send 8b to 1 tag 3
//!   b requires a
//! }
//! ```

use std::path::Path;
use std::str::FromStr;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::error::{Error, Result};
use crate::format::{Lines, MIB};
use crate::traffic::{Action, Bytes, Milestone, Picos, Program, Task};

const LIMIT: u64 = 1024 * MIB;

type Parsed<T> = std::result::Result<T, String>;

pub(crate) fn read_goal(path: &Path) -> Result<Program> {
    parse(Lines::open(path, LIMIT)?)
}

pub(super) fn parse(mut lines: Lines) -> Result<Program> {
    let mut reader = Reader::default();
    let path = lines.path().to_owned();
    while let Some(line) = lines.next()? {
        let text = reader.uncommented(&String::from_utf8_lossy(line.text));
        reader.line = line.number;
        for statement in
            text.split_inclusive('{').flat_map(|part| itertools::intersperse(part.split('}'), "}"))
        {
            let read = reader.statement(statement);
            read.map_err(|fault| Error::at_line(&path, reader.line, fault))?;
        }
    }
    if let Some(rank) = reader.rank {
        return Err(Error::at_line(
            &path,
            reader.line,
            format!("the file ends inside rank {rank}, so it looks truncated"),
        ));
    }
    if reader.program.tasks.is_empty() {
        return Err(Error::in_file(&path, "it holds no send, recv or calc"));
    }
    match never_ready(&reader.program) {
        Some(task) => {
            Err(Error::at_line(&path, task.line, "this operation waits for a cycle of dependencies"))
        }
        None => Ok(reader.program),
    }
}

#[derive(Default)]
struct Reader {
    program: Program,
    line: usize,
    in_comment: bool,
    /// The block that is open.
    rank: Option<u32>,
    seen: FxHashSet<u32>,
    labels: FxHashMap<String, u32>,
    /// The line, the waiting label, the awaited one and for what; a label may come after its use.
    dependencies: Vec<(usize, String, String, Milestone)>,
}

impl Reader {
    fn uncommented(&mut self, mut text: &str) -> String {
        let mut kept = String::new();
        loop {
            if self.in_comment {
                let Some((_, after)) = text.split_once("*/") else { return kept };
                text = after;
            }
            let end =
                text.find('/').filter(|&at| text[at..].starts_with("//") || text[at..].starts_with("/*"));
            kept += &text[..end.unwrap_or(text.len())];
            self.in_comment = end.is_some_and(|at| text[at..].starts_with("/*"));
            match end {
                Some(at) if self.in_comment => text = &text[at + 2..],
                _ => return kept,
            }
        }
    }

    fn statement(&mut self, text: &str) -> Parsed<()> {
        let (label, rest) =
            text.split_once(':').map_or((None, text), |(label, rest)| (Some(label.trim()), rest));
        let words: Vec<&str> = rest.trim_end().trim_end_matches('{').split_whitespace().collect();
        match (label, &words[..], self.rank) {
            (None, [], _) => {}
            (None, ["num_ranks", count], None) if self.program.ranks == 0 => {
                self.program.ranks = number::<u32>(count)? as usize;
            }
            (None, ["rank", rank], None) => {
                let rank = self.known_rank(rank)?;
                if !self.seen.insert(rank) {
                    return Err(format!("rank {rank} is described twice"));
                }
                self.rank = Some(rank);
            }
            (None, ["}"], Some(_)) => self.close()?,
            (None, &[waiting, verb @ ("requires" | "irequires"), awaited], Some(_)) => {
                let milestone = if verb == "requires" { Milestone::End } else { Milestone::Start };
                self.dependencies.push((self.line, waiting.to_owned(), awaited.to_owned(), milestone));
            }
            (_, ["send" | "recv" | "calc", ..], Some(rank)) => {
                let index = self.program.tasks.len() as u32;
                if let Some(label) =
                    label.filter(|&label| self.labels.insert(label.to_owned(), index).is_some())
                {
                    return Err(format!("rank {rank} has two operations labelled {label:?}"));
                }
                let action = self.action(&words)?;
                self.program.tasks.push(Task {
                    rank,
                    action,
                    line: self.line,
                    waits: 0,
                    followers: Vec::new(),
                });
            }
            (.., inside) => {
                let expected = match inside {
                    Some(_) => "send, recv, calc, requires, irequires or }",
                    None => "one `num_ranks N`, then `rank N {`",
                };
                return Err(format!("expected {expected}, found {:?}", format!("{:.80}", text.trim())));
            }
        }
        Ok(())
    }

    fn action(&self, words: &[&str]) -> Parsed<Action> {
        let (operands, options) = words.split_at(words.len().min(if words[0] == "calc" { 2 } else { 4 }));
        let (mut tag, mut cpu, mut nic) = (Some(0), 0, 0);
        for option in options.chunks(2) {
            match option {
                ["tag", "-1"] => tag = None,
                ["tag", value] => tag = Some(number(value)?),
                ["cpu", value] => cpu = number(value)?,
                ["nic", value] => nic = number(value)?,
                _ => {
                    return Err(format!(
                        "expected tag, cpu or nic and a number, found {:?}",
                        option.join(" ")
                    ));
                }
            }
        }
        Ok(match operands {
            ["calc", time] => {
                Action::Compute { time: format!("{}ns", number::<u64>(time)?).parse::<Picos>()?, cpu }
            }
            ["send", size, "to", to] => {
                Action::Send { to: self.known_rank(to)?, tag, nic, size: size.parse::<Bytes>()? }
            }
            ["recv", _, "from", "-1"] => Action::Receive { from: None, tag },
            ["recv", _, "from", from] => Action::Receive { from: Some(self.known_rank(from)?), tag },
            _ => {
                return Err(
                    "expected `send SIZEb to RANK`, `recv SIZEb from RANK` or `calc NANOSECONDS`".into()
                );
            }
        })
    }

    fn known_rank(&self, word: &str) -> Parsed<u32> {
        match (number::<u32>(word)?, self.program.ranks) {
            (_, 0) => Err("`num_ranks N` must come first".into()),
            (rank, ranks) if rank as usize >= ranks => {
                Err(format!("rank {rank} is beyond `num_ranks {ranks}`"))
            }
            (rank, _) => Ok(rank),
        }
    }

    fn close(&mut self) -> Parsed<()> {
        for (line, waiting, awaited, milestone) in self.dependencies.drain(..) {
            self.line = line;
            let task = |label| {
                self.labels
                    .get(label)
                    .ok_or_else(|| format!("no operation of this rank is labelled {label:?}"))
            };
            let (&waiting, &awaited) = (task(&waiting)?, task(&awaited)?);
            self.program.tasks[waiting as usize].waits += 1;
            self.program.tasks[awaited as usize].followers.push((waiting, milestone));
        }
        self.labels = FxHashMap::default();
        self.rank = None;
        Ok(())
    }
}

fn number<T: FromStr>(word: &str) -> Parsed<T> {
    word.parse().map_err(|_| format!("{:?} is no whole number, or out of range", format!("{word:.80}")))
}

/// The first task that would never start, even if every message came.
fn never_ready(program: &Program) -> Option<&Task> {
    let mut waits: Vec<u32> = program.tasks.iter().map(|task| task.waits).collect();
    let mut ready: Vec<usize> = (0..waits.len()).filter(|&task| waits[task] == 0).collect();
    while let Some(task) = ready.pop() {
        for &(follower, _) in &program.tasks[task].followers {
            waits[follower as usize] -= 1;
            ready.extend((waits[follower as usize] == 0).then_some(follower as usize));
        }
    }
    waits.iter().position(|&left| left > 0).map(|task| &program.tasks[task])
}
