//! A packet-level simulator that forwards by the tables that would be deployed.
//!
//! It does no I/O, and one seed gives one result.

mod model;
pub(crate) mod results;
pub(crate) mod settings;
mod source;
mod units;
pub(crate) mod workload;

pub(crate) use model::Model;
pub(crate) use results::Results;
pub(crate) use settings::Settings;
pub(crate) use source::{Class, Message, Outbox, Plan, Rank, Terminals, Workload};

use crate::traffic::{Bytes, Picos};
