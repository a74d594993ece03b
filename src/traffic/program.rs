//! A GOAL schedule: each rank's sends, receives and computations, and what each one waits for.

use super::{Bytes, Picos};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Program {
    pub ranks: usize,
    pub tasks: Vec<Task>,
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
    Send {
        to: u32,
        tag: u32,
        size: Bytes,
    },
    /// `None` matches any source or tag.
    Receive {
        from: Option<u32>,
        tag: Option<u32>,
    },
    /// Computations on one CPU of a rank run one after another.
    Compute {
        time: Picos,
        cpu: u8,
    },
}
