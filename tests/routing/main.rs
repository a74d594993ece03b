//! `route` as its users meet it.

mod baselines;
mod command;
mod library;
#[path = "../support/mod.rs"]
mod support;
