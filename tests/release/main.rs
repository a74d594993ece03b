//! What a release promises: its interface, its stored files, its limits and its manual.

mod endings;
mod interface;
mod limits;
mod manual;
mod stored;
mod structure;
#[path = "../support/mod.rs"]
mod support;
