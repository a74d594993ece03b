//! Stock OpenSM on a simulated subnet loads what `route` writes, and the switches are read back.

mod configured;
mod contrib;
mod counters;
mod deploy;
mod files;
mod lanes;
mod manual;
mod plugin;
mod read_back;
mod service;
mod site;
mod slurm;
mod soak;
mod starts;
mod subnet;
#[path = "../support/mod.rs"]
mod support;
mod timer;
