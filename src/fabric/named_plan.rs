//! A cable of a plan that knows devices only by their names.

use super::Speed;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct NamedCable {
    pub ends: [NamedEnd; 2],
    pub width: Option<u8>,
    pub speed: Option<Speed>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NamedEnd {
    /// A switch, a chassis or a server.
    pub device: String,
    /// The chip of a chassis, such as `L16/U2`, or the adapter of a server. Empty for the only one.
    pub part: String,
    pub port: Option<u8>,
}
