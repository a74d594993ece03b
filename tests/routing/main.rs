//! `route` as its users meet it.

mod baselines;
mod command;
mod library;
mod pinned;
mod selector;
#[path = "../support/mod.rs"]
mod support;
