//! Deadlock-free InfiniBand routing: read a fabric, route it, prove the tables, write them for
//! OpenSM, and simulate them.
//!
//! ```
//! use lanewright::{Audit, Fabric, Plan, Preset};
//!
//! # let scratch = tempfile::tempdir().unwrap();
//! # let folder = scratch.path().join("routes");
//! let fabric = Fabric::read("ibnetdiscover-samples/fat-tree-damaged.topo")?;
//! let plan = Plan::new(fabric, &Preset::default())?;
//! println!("{}: at most {} pairs on a link", plan.engine(), plan.load().max_load());
//! plan.write(&folder)?;
//! assert!(Audit::of_folder(&folder)?.passes());
//! # Ok::<(), lanewright::Error>(())
//! ```
//!
//! | To | Start from |
//! |---|---|
//! | Read, generate or damage a fabric | [`Fabric`], [`FabricBuilder`] |
//! | Route, repair and write | [`Plan`], with a [`Preset`] |
//! | Verify tables from anywhere | [`Audit`], with [`TableFiles`] or [`Tables`] |
//! | Look up an entry or a route | [`Routes`] |
//! | Simulate | [`Scenario`] |
//! | Try an algorithm of your own | [`Engine`], [`RateControl`] |
//! | Group a batch of messages | [`Scheduler`] |
//!
//! An [`Error`] means that an operation could not run. Tables that lose packets or can deadlock are a
//! [`Verdict`]. Nothing here prints, and work is spread over rayon's current thread pool.
//!
//! # Features
//!
//! - `cli`, on by default: the command and its dependencies. A library user turns it off.
//! - `plugin`: the hidden module `live`, for this project's OpenSM plugin. It is no part of the
//!   interface, and may change in any release.

#![forbid(unsafe_code)]
#![warn(missing_docs, unnameable_types)]

#[cfg(feature = "cli")]
mod cli;
mod engine;
mod error;
// This and the other modules with such an attribute also hold what only commands use. The build with `cli`
// finds their dead code.
#[cfg_attr(not(feature = "cli"), allow(dead_code))]
mod fabric;
mod floor;
#[cfg_attr(not(feature = "cli"), allow(dead_code))]
mod format;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
#[cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]
mod ops;
mod progress;
#[cfg_attr(not(feature = "cli"), allow(dead_code))]
mod report;
mod routing;
mod sim;
#[cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]
mod site;
mod spelling;
#[cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]
mod study;
mod topology;
mod traffic;
mod verify;

#[cfg(feature = "cli")]
pub use cli::run_command_line;
pub use engine::Preset;
pub use error::Error;
pub use fabric::{Fabric, Guid, Lid, Port};
pub use ops::audit::{Audit, TableFiles};
pub use ops::library::{Cable, Engine, FabricBuilder, Hop, Route, Routes, Tables};
// With `cli` too, so that the tests can link the plugin without a second build.
#[cfg(any(feature = "plugin", feature = "cli"))]
#[doc(hidden)]
pub use ops::live;
pub use ops::route::Plan;
pub use sim::slots::{Feedback, FlowContext, Pacing, RateControl};
pub use study::schedule::{Schedule, Scheduler};
pub use study::{Comparison, Scenario};
pub use traffic::Picos;
pub use verify::{Load, LoopChannel, Verdict};
