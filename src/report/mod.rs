//! Text, HTML and SVG views of results.

mod deploy;
pub(crate) mod diff;
pub(crate) mod html;
pub(crate) mod inspect;
pub(crate) mod jobs;
pub(crate) mod plot;
pub(crate) mod route;
pub(crate) mod simulation;
mod trace;
pub(crate) mod verify;
