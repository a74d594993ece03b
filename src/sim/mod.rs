//! A packet-level simulator that forwards by the tables that would be deployed.
//!
//! It does no I/O, and one seed gives one result. Each part uses only those above it:
//!
//! | Part | Modules |
//! |---|---|
//! | Ids, units and limits | `table`, `units`, `limits`, `source`, `record`, `timeline` |
//! | What the fabric is made of | `packet`, `link`, `arbiter`, `lanes`, `node` |
//! | What a mechanism is told, and what it may decide | `slots` |
//! | The mechanisms | `mechanisms` |
//! | The configuration of a run | `settings`, `selection`, `split`, `model` |
//! | The state of a run | `network` |
//! | Measuring | `results` |
//! | The event loop and the devices | `kernel` |
//! | Traffic | `workload` |

mod arbiter;
mod kernel;
mod lanes;
mod limits;
mod link;
mod mechanisms;
mod model;
mod network;
mod node;
mod packet;
pub(crate) mod record;
pub(crate) mod results;
mod selection;
pub(crate) mod settings;
pub(crate) mod slots;
mod source;
mod split;
mod table;
#[cfg(test)]
mod tests;
pub(crate) mod timeline;
mod units;
pub(crate) mod workload;

pub(crate) use kernel::Options;
pub(crate) use mechanisms::custom::Custom;
pub(crate) use model::{Inputs, Model};
pub(crate) use results::Results;
pub(crate) use settings::Settings;
pub(crate) use source::{Class, Message, Outbox, Rank, Terminals, Workload, WorkloadOutline};

use crate::traffic::{Bytes, Picos};
