//! Addresses and indices.

use std::fmt;

use serde::{Serialize, Serializer};

/// The 64-bit identity of a node or a port.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Guid(pub(crate) u64);

impl Guid {
    /// `0x2c9…`, or all sixteen digits, alone or as a dump has them after `S-` or `H-`.
    pub(crate) fn parse(text: &str) -> Option<Guid> {
        let text = text.trim();
        let prefixed = ["0x", "0X"].iter().find_map(|prefix| text.strip_prefix(prefix));
        let whole = ["S-", "H-", ""].iter().find_map(|prefix| text.strip_prefix(prefix));
        let digits = prefixed.or(whole.filter(|digits| digits.len() == 16 || digits.len() < text.len()))?;
        u64::from_str_radix(digits, 16).ok().map(Guid)
    }
}

impl fmt::Display for Guid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#018x}", self.0)
    }
}

// As text, because JSON readers round integers above 2^53.
impl Serialize for Guid {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// The address by which switches forward.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Lid(pub(crate) u16);

impl Lid {
    pub(crate) const NONE: Lid = Lid(0);
    pub(crate) const MAX_UNICAST: Lid = Lid(0xBFFF);

    pub(crate) fn is_unicast(self) -> bool {
        self != Lid::NONE && self <= Lid::MAX_UNICAST
    }

    #[inline]
    pub(crate) fn index(self) -> usize {
        usize::from(self.0)
    }
}

impl fmt::Display for Lid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A port number. Port 0 is a switch's own management port.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Port(pub(crate) u8);

impl Port {
    pub(crate) const MANAGEMENT: Port = Port(0);
    pub(crate) const MAX: Port = Port(254);
    /// What a forwarding table holds where it has no route.
    pub(crate) const NO_ROUTE: Port = Port(255);

    #[inline]
    pub(crate) fn index(self) -> usize {
        usize::from(self.0)
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

macro_rules! from_and_to_number {
    ($($name:ident: $number:ty),*) => {$(
        impl $name {
            /// The one with this number.
            pub const fn new(number: $number) -> $name {
                $name(number)
            }

            /// Its number.
            pub const fn get(self) -> $number {
                self.0
            }
        }
    )*};
}

from_and_to_number!(Guid: u64, Lid: u16, Port: u8);

macro_rules! index_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) struct $name(pub u32);

        impl $name {
            #[inline]
            pub fn new(index: usize) -> $name {
                $name(index as u32)
            }

            #[inline]
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    };
}

index_type!(
    /// A switch's place in port GUID order.
    SwitchId
);
index_type!(
    /// An endpoint's place in port GUID order.
    EndpointId
);

/// Whatever can hold a LID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Node {
    Switch(SwitchId),
    Endpoint(EndpointId),
}

impl From<SwitchId> for Node {
    fn from(switch: SwitchId) -> Node {
        Node::Switch(switch)
    }
}

impl From<EndpointId> for Node {
    fn from(endpoint: EndpointId) -> Node {
        Node::Endpoint(endpoint)
    }
}

/// A switch port: where a cable starts, and what a route leads to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Position {
    pub switch: SwitchId,
    pub port: Port,
}
