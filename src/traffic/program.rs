//! A GOAL schedule: each rank's sends, receives and computations, and what each one waits for.

use super::{Bytes, Picos};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Program {
    pub ranks: usize,
    pub tasks: Vec<Task>,
}

impl Program {
    /// The adapters that a rank needs: one more than the highest `nic` of any send.
    pub fn adapters(&self) -> usize {
        let nic = |task: &Task| if let Action::Send { nic, .. } = task.action { nic } else { 0 };
        1 + usize::from(self.tasks.iter().map(nic).max().unwrap_or(0))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Task {
    pub rank: u32,
    pub action: Action,
    /// Where the file defines it.
    pub line: usize,
    /// How many starts and ends of other tasks it waits for.
    pub waits: u32,
    /// The tasks that wait for this one.
    pub followers: Vec<(u32, Milestone)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Milestone {
    Start,
    End,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Action {
    /// It leaves by the adapter `nic` of its rank, and arrives at the adapter with the same number.
    /// Without a tag it matches a receive of any tag.
    Send { to: u32, tag: Option<u64>, size: Bytes, nic: u8 },
    /// `None` matches any source or tag.
    Receive { from: Option<u32>, tag: Option<u64> },
    /// Computations on one CPU of a rank run one after another.
    Compute { time: Picos, cpu: u8 },
}
