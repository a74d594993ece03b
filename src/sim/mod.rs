//! A packet-level simulator that forwards by the tables that would be deployed.
//!
//! It does no I/O, and one seed gives one result.

mod adapter;
mod arbiter;
mod arn;
mod bridge;
mod detect;
mod flow_control;
mod kernel;
mod lanes;
mod link;
mod lookahead;
mod mechanisms;
mod metrics;
mod model;
mod multipath;
mod net;
mod node;
mod packet;
mod rate;
pub(crate) mod results;
pub(crate) mod settings;
mod slots;
mod source;
mod switch;
mod table;
#[cfg(test)]
mod tests;
mod transport;
mod units;
mod wheel;
pub(crate) mod workload;

pub(crate) use model::Model;
pub(crate) use results::Results;
pub(crate) use settings::Settings;
pub(crate) use source::{Class, Message, Outbox, Plan, Rank, Terminals, Workload};

use crate::traffic::{Bytes, Picos};
