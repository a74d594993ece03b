//! What a user asks for, end to end. Every way in leads through here, so none skips verification.

pub(crate) mod audit;
pub(crate) mod controller;
pub(crate) mod deploy;
pub(crate) mod diff;
pub(crate) mod drain;
pub(crate) mod export;
pub(crate) mod generate;
pub(crate) mod input;
pub(crate) mod inspect;
pub(crate) mod jobs;
pub(crate) mod library;
// Exported only to the plugin, but compiled and tested in every build.
#[cfg_attr(not(feature = "plugin"), allow(dead_code, unused_imports, unnameable_types))]
pub mod live;
pub(crate) mod preset;
pub(crate) mod route;
pub(crate) mod summary;
pub(crate) mod trace;
