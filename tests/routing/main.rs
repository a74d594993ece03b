//! `route` as its users meet it, and the project's own rules.

mod baselines;
mod command;
mod library;
mod manual;
mod structure;
#[path = "../support/mod.rs"]
mod support;
