//! The ports and VLs among which switches may choose hop by hop, apart from any forwarding table.
//!
//! A packet heads for its destination's switch, or first for the region of an intermediate one. It keeps
//! its VL while the order of its links rises, and takes the next VL wherever that does not.

use crate::fabric::{LinkId, Links, PerLink, PerSwitch, Port, SwitchId};

/// Which routes a packet may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Detours {
    Never,
    /// Whenever it leaves its region.
    Always,
    /// As the queues on its way out of its region suggest.
    Optional,
}

pub(crate) struct HopChoices {
    pub links: Links,
    /// By switch: the distinct sets of ports.
    pub sets: PerSwitch<Vec<Vec<Port>>>,
    /// By target, then by switch: a place in `sets`, and the hops that are left. Empty for a switch without hosts.
    pub towards: PerSwitch<Vec<(u16, u8)>>,
    pub order: PerLink<u32>,
    /// A dragonfly's groups. On other shapes each switch is a region of its own.
    pub regions: PerSwitch<u32>,
    /// The switches that a detour may head for.
    pub intermediates: Vec<SwitchId>,
    /// Whether a packet's second switch may still begin a detour. A leaf of a Dragonfly+ cannot see which
    /// global links are full, and its spines can.
    pub is_progressive: bool,
    /// A packet that would need more stays on the last.
    pub vls: u8,
}

impl HopChoices {
    /// Empty at the target, and where it cannot be reached.
    #[inline]
    pub fn ports(&self, at: SwitchId, target: SwitchId) -> &[Port] {
        &self.sets[at][usize::from(self.towards[target][at.index()].0)]
    }

    #[inline]
    pub fn hops(&self, at: SwitchId, target: SwitchId) -> u8 {
        self.towards[target][at.index()].1
    }

    /// Whether a packet's second switch may send it towards `via`, which must take it out of its region at once.
    #[inline]
    pub fn may_divert(&self, at: SwitchId, via: SwitchId) -> bool {
        let leaves_region = |&port: &Port| {
            self.links.step(at, port).is_some_and(|(_, to)| self.regions[to] != self.regions[at])
        };
        self.is_progressive && self.ports(at, via).iter().all(leaves_region)
    }

    /// The VL on `output` of a packet that came by `input` on `vl`. One that starts has no input, and VL 0.
    #[inline]
    pub fn vl(&self, input: Option<LinkId>, vl: u8, output: LinkId) -> u8 {
        (vl + u8::from(input.is_some_and(|input| self.order[output] <= self.order[input]))).min(self.vls - 1)
    }
}
