//! `route` as its users meet it.

mod baselines;
mod command;
mod jobs;
mod library;
mod pinned;
mod selector;
mod state;
#[path = "../support/mod.rs"]
mod support;
