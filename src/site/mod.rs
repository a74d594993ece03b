//! A site as it runs: its OpenSM options, its subnet managers, and the folders that they load.
//!
//! lanewright owns the routes and nothing else, so everything here leaves the site's other settings
//! as they are.

pub(crate) mod diags;
pub(crate) mod folder;
pub(crate) mod manager;
mod mismatches;
pub(crate) mod options;
pub(crate) mod reload;
pub(crate) mod standby;

pub(crate) use mismatches::Mismatches;
