//! Stock OpenSM on a simulated subnet loads what `route` writes, and the switches are read back.

mod contrib;
mod files;
mod lanes;
mod manual;
mod plugin;
mod read_back;
mod site;
mod subnet;
#[path = "../support/mod.rs"]
mod support;
