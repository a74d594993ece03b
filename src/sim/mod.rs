//! A packet-level simulator that forwards by the tables that would be deployed.
//!
//! It does no I/O, and one seed gives one result. Each part uses only those above it:
//!
//! | Part | Modules |
//! |---|---|
//! | Ids, units and limits | `table`, `units`, `limits`, `source` |
//! | What the fabric is made of | `packet`, `link`, `arbiter`, `lanes`, `node` |
//! | What a mechanism is told, and what it may decide | `slots` |
//! | The mechanisms | `mechanisms` |
//! | The configuration of a run | `settings`, `selection`, `model` |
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
pub(crate) mod results;
mod selection;
pub(crate) mod settings;
pub(crate) mod slots;
mod source;
mod table;
#[cfg(test)]
mod tests;
mod units;
pub(crate) mod workload;

pub(crate) use mechanisms::custom::Custom;
pub(crate) use model::Model;
pub(crate) use results::Results;
pub(crate) use settings::Settings;
pub(crate) use source::{Class, Message, Outbox, Rank, Terminals, Workload, WorkloadOutline};

use crate::traffic::{Bytes, Picos};
