//! Deadlock-free InfiniBand routing: read a fabric, route it, prove the tables, and write them
//! for OpenSM.

#![forbid(unsafe_code)]
// Some views and jobs are reached only from the command line.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod engine;
mod error;
mod fabric;
mod format;
mod job;
mod progress;
mod report;
mod routing;
mod sim;
mod topology;
mod traffic;
mod verify;

pub use engine::Preset;
pub use error::Error;
pub use fabric::{Fabric, Guid, Lid, Port};
#[cfg(any(feature = "plugin", feature = "cli"))]
#[doc(hidden)]
pub mod live {
    pub use crate::job::live::*;
}
pub use job::route::Plan;
pub use job::scenario::{Comparison, Scenario};
pub use job::schedule::{Schedule, Scheduler};
pub use verify::{Load, Verdict};
