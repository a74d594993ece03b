//! The paths that an engine allows towards one switch, for the balancer to choose among.

use crate::fabric::{Links, SwitchId};

/// A way out of a switch.
#[derive(Clone, Copy, Default)]
pub(super) struct Exit {
    pub link: u32,
    pub to: u32,
}

/// Every other switch with its allowed exits, each after the switches that they lead to.
/// Any combination of exits is free of deadlock.
#[derive(Default)]
pub(super) struct PathDag {
    /// Each switch, and where its exits end.
    switches: Vec<(u32, u32)>,
    exits: Vec<Exit>,
    /// By switch.
    routed: Vec<bool>,
}

/// An engine's rule for which paths are allowed.
pub(super) trait Paths: Sync {
    fn towards(&self, target: SwitchId, dag: &mut PathDag);
}

impl PathDag {
    pub fn start(&mut self, switches: usize, target: SwitchId) {
        self.switches.clear();
        self.exits.clear();
        self.routed.clear();
        self.routed.resize(switches, false);
        self.routed[target.index()] = true;
    }

    #[inline]
    pub fn is_routed(&self, switch: u32) -> bool {
        self.routed[switch as usize]
    }

    /// Exits to switches that are not in yet are dropped. A switch left with none gets no route.
    #[inline]
    pub fn push(&mut self, switch: SwitchId, exits: impl IntoIterator<Item = Exit>) {
        let before = self.exits.len();
        exits.into_iter().filter(|exit| self.routed[exit.to as usize]).for_each(|exit| self.exits.push(exit));
        if self.exits.len() > before {
            self.routed[switch.index()] = true;
            self.switches.push((switch.0, self.exits.len() as u32));
        }
    }

    /// The same for many switches, each with its exits side by side.
    pub fn extend(&mut self, ways: &[(SwitchId, Exit)]) {
        for &(switch, exit) in ways {
            if self.routed[exit.to as usize] {
                self.exits.push(exit);
                if std::mem::replace(&mut self.routed[switch.index()], true) {
                    self.switches.pop();
                }
                self.switches.push((switch.0, self.exits.len() as u32));
            }
        }
    }

    /// Nearest first.
    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (usize, &[Exit])> {
        self.switches.iter().enumerate().map(|(nth, &(switch, end))| {
            let start = nth.checked_sub(1).map_or(0, |before| self.switches[before].1);
            (switch as usize, &self.exits[start as usize..end as usize])
        })
    }

    pub fn has_choice(&self) -> bool {
        self.exits.len() > self.switches.len()
    }

    /// Fills a column with each switch's first exit.
    pub fn fill(&self, links: &Links, column: &mut [u8]) {
        let mut first = 0;
        for &(switch, end) in &self.switches {
            column[switch as usize] = links[self.exits[first].link as usize].port.0;
            first = end as usize;
        }
    }
}

impl Exit {
    #[inline]
    pub fn of(links: &Links, link: usize) -> Exit {
        Exit { link: link as u32, to: links[link].to.0 }
    }
}
