//! What a user asks for, end to end. Every way in leads through here, so none skips verification.

pub(crate) mod audit;
pub(crate) mod diff;
pub(crate) mod export;
pub(crate) mod folder;
pub(crate) mod generate;
pub(crate) mod inspect;
pub(crate) mod live;
pub(crate) mod preset;
pub(crate) mod route;
pub(crate) mod scenario;
pub(crate) mod schedule;
pub(crate) mod summary;
pub(crate) mod sweep;
mod tally;

use crate::fabric::Fabric;
use crate::routing::Routing;

/// A fabric together with its tables.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RoutedFabric {
    pub fabric: Fabric,
    pub routing: Routing,
}
