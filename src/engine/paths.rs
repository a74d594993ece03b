//! The paths that an engine allows towards one switch, for the balancer to choose among.

use crate::fabric::{LinkId, Links, PerSwitch, SwitchId};

/// An engine's rule for which paths are allowed. Any mix of them must be free of credit loops.
pub(super) trait Paths: Sync {
    /// Adds the allowed exits of each switch to `dag`, which holds only `target` so far.
    /// A switch that is left out gets a detour later.
    fn towards(&self, target: SwitchId, dag: &mut PathDag);

    /// Whether some paths lead around missing cables. A few switches then have a choice that
    /// matters, even where the whole shape has none.
    fn avoids_faults(&self) -> bool {
        false
    }
}

/// A way out of a switch.
#[derive(Clone, Copy, Default)]
pub(super) struct Exit {
    pub link: LinkId,
    pub to: SwitchId,
}

impl Exit {
    #[inline]
    pub fn of(links: &Links, link: LinkId) -> Exit {
        Exit { link, to: links[link].to }
    }
}

/// The allowed exits of each switch towards one target. They form a directed acyclic graph,
/// because a switch is added only after those that its exits lead to.
pub(super) struct PathDag {
    /// Each switch, and the index in `exits` at which its own end.
    switches: Vec<(SwitchId, u32)>,
    exits: Vec<Exit>,
    routed: PerSwitch<bool>,
    /// How many of a switch's exits, at their end, lie on longer paths.
    longer: PerSwitch<u8>,
}

impl PathDag {
    pub fn new(links: &Links) -> PathDag {
        PathDag {
            switches: Vec::new(),
            exits: Vec::new(),
            routed: links.per_switch(false),
            longer: links.per_switch(0),
        }
    }

    /// Replaces the contents with what `paths` allows towards `target`.
    pub fn build(&mut self, paths: &dyn Paths, target: SwitchId) {
        self.switches.clear();
        self.exits.clear();
        self.routed.fill(false);
        self.longer.fill(0);
        self.routed[target] = true;
        paths.towards(target, self);
    }

    #[inline]
    pub fn is_routed(&self, switch: SwitchId) -> bool {
        self.routed[switch]
    }

    /// Adds a switch with those of `exits` that lead to a routed switch, if there are any.
    #[inline]
    pub fn push(&mut self, switch: SwitchId, exits: impl IntoIterator<Item = Exit>) {
        let before = self.exits.len();
        exits.into_iter().filter(|exit| self.routed[exit.to]).for_each(|exit| self.exits.push(exit));
        if self.exits.len() > before {
            self.routed[switch] = true;
            self.switches.push((switch, self.exits.len() as u32));
        }
    }

    /// Adds a switch whose exits all lead to routed switches.
    pub fn push_with_longer(&mut self, switch: SwitchId, shortest: &[Exit], longer: &[Exit]) {
        self.push(switch, shortest.iter().chain(longer).copied());
        self.longer[switch] = longer.len() as u8;
    }

    /// Those of a switch's `exits` that lie on shortest paths.
    #[inline]
    pub fn shortest<'a>(&self, switch: SwitchId, exits: &'a [Exit]) -> &'a [Exit] {
        &exits[..exits.len() - usize::from(self.longer[switch])]
    }

    /// Adds many switches, as `push` does. The exits of one switch must be next to each other.
    pub fn extend(&mut self, hops: &[(SwitchId, Exit)]) {
        for &(switch, exit) in hops {
            if self.routed[exit.to] {
                self.exits.push(exit);
                if std::mem::replace(&mut self.routed[switch], true) {
                    self.switches.pop();
                }
                self.switches.push((switch, self.exits.len() as u32));
            }
        }
    }

    /// Each switch with its exits, after the switches that they lead to.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (SwitchId, &[Exit])> {
        let mut start = 0;
        self.switches.iter().map(move |&(switch, end)| {
            (switch, &self.exits[std::mem::replace(&mut start, end) as usize..end as usize])
        })
    }

    /// Whether every switch is routed.
    pub fn is_complete(&self) -> bool {
        self.switches.len() + 1 == self.routed.len()
    }

    /// Whether some switch has more than one exit.
    pub fn has_choice(&self) -> bool {
        self.exits.len() > self.switches.len()
    }

    /// Fills a column with each switch's first exit.
    pub fn write_first_exits(&self, links: &Links, column: &mut [u8]) {
        self.iter().for_each(|(switch, exits)| column[switch.index()] = links[exits[0].link].port.0);
    }
}
