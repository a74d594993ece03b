//! What hosts send: patterns, sizes, collectives, traces, and the grouping of batches.

pub(crate) mod cams;
mod class;
mod collective;
mod hosts;
mod job_pattern;
mod pattern;
mod permutation;
mod program;
mod shmem;
mod size;
mod trace;
mod units;

pub(crate) use class::{Arrivals, Class, Files, Placement, Schedule, Training, assign_hosts};
pub(crate) use collective::{Algorithm, Collective};
pub(crate) use hosts::{Directory, Hosts};
pub(crate) use job_pattern::{Groups, JobPattern, Parallelism, along, rail_by_rail, with_all_rails};
pub(crate) use pattern::Pattern;
pub(crate) use program::{Action, Milestone, Program, Task};
pub(crate) use shmem::{Kernel, Shmem};
pub(crate) use size::{Distribution, Size};
pub(crate) use trace::{Party, Record, Trace, TraceFormat, Trigger, Triggers};
pub(crate) use units::Bytes;
pub use units::Picos;
