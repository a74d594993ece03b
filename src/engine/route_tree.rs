//! The routes of all switches to one destination. Every engine reads and walks routes through this.

use super::paths::Exit;
use crate::fabric::{LinkId, Links, PerSwitch, Port, SwitchId};

const NO_EXIT: Exit = Exit { link: LinkId::NONE, to: SwitchId(0) };

/// One column of a forwarding table, as a tree whose root is the destination's switch.
/// A switch whose route does not arrive is not in the tree.
#[derive(Clone)]
pub(super) struct RouteTree {
    target: SwitchId,
    exits: PerSwitch<Exit>,
    order: Vec<SwitchId>,
    /// Scratch space for `read`.
    seen: PerSwitch<bool>,
    trail: Vec<(SwitchId, Exit)>,
}

impl RouteTree {
    pub fn new(links: &Links) -> RouteTree {
        RouteTree {
            target: SwitchId::default(),
            exits: links.per_switch(NO_EXIT),
            order: Vec::new(),
            seen: links.per_switch(false),
            trail: Vec::new(),
        }
    }

    /// Starts a tree that holds only `target`.
    pub fn reset(&mut self, target: SwitchId) {
        self.target = target;
        self.order.clear();
        self.exits.fill(NO_EXIT);
    }

    /// Adds a switch whose next hop is in the tree already.
    #[inline]
    pub fn attach(&mut self, switch: SwitchId, exit: Exit) {
        self.exits[switch] = exit;
        self.order.push(switch);
    }

    /// Sets a switch's exit, and leaves `order` as it is.
    #[inline]
    pub fn set_exit(&mut self, switch: SwitchId, exit: Exit) {
        self.exits[switch] = exit;
    }

    /// Takes the routes of a column that arrive at `target`, whose own entry is not looked at.
    pub fn read(&mut self, links: &Links, column: &[u8], target: SwitchId) {
        self.reset(target);
        self.seen.fill(false);
        self.seen[target] = true;
        for mut at in links.switches() {
            while !std::mem::replace(&mut self.seen[at], true) {
                let Some((link, to)) = links.step(at, Port(column[at.index()])) else { break };
                self.trail.push((at, Exit { link, to }));
                at = to;
            }
            let arrives = self.arrives(at);
            while let Some((switch, exit)) = self.trail.pop() {
                if arrives {
                    self.attach(switch, exit);
                }
            }
        }
    }

    /// Writes the routes into a column, with `Port::NO_ROUTE` for the switches that have none.
    pub fn write(&self, links: &Links, column: &mut [u8]) {
        for (switch, exit) in self.exits.entries().filter(|&(switch, _)| switch != self.target) {
            let port = if exit.link == LinkId::NONE { Port::NO_ROUTE } else { links[exit.link].port };
            column[switch.index()] = port.0;
        }
    }

    /// `None` for the target, and for a switch whose route does not arrive.
    #[inline]
    pub fn exit(&self, switch: SwitchId) -> Option<Exit> {
        Some(self.exits[switch]).filter(|exit| exit.link != LinkId::NONE)
    }

    #[inline]
    pub fn arrives(&self, switch: SwitchId) -> bool {
        self.exits[switch].link != LinkId::NONE || switch == self.target
    }

    pub fn spans_all_switches(&self) -> bool {
        self.order.len() + 1 == self.exits.len()
    }

    /// Every switch with its exit, each after its next hop. Traffic flows in the reverse order.
    #[inline]
    pub fn hops(&self) -> impl DoubleEndedIterator<Item = (SwitchId, Exit)> {
        self.order.iter().map(|&switch| (switch, self.exits[switch]))
    }

    /// The switches on the route from `from`, each with its exit.
    #[inline]
    pub fn path(&self, from: SwitchId) -> impl Iterator<Item = (SwitchId, Exit)> {
        let hop = |at: SwitchId| Some((at, self.exit(at)?));
        std::iter::successors(hop(from), move |&(_, exit)| hop(exit.to))
    }

    /// Sends traffic along the routes. `flow` holds what each switch sends, and afterwards all that
    /// leaves it. `cross` is told of each link that carries some, and how much.
    #[inline]
    pub fn send(&self, flow: &mut PerSwitch<i64>, mut cross: impl FnMut(LinkId, i64)) {
        for (switch, exit) in self.hops().rev() {
            let leaving = flow[switch];
            if leaving != 0 {
                flow[exit.to] += leaving;
                cross(exit.link, leaving);
            }
        }
    }

    /// Drops the routes that climb `ranks` after descending them. The root has rank 0.
    pub fn keep_up_down(&mut self, ranks: &PerSwitch<u32>) {
        let mut only_descends = PerSwitch::filled(self.exits.len(), false);
        only_descends[self.target] = true;
        for switch in std::mem::take(&mut self.order) {
            let next = self.exits[switch].to;
            let descends = ranks[next] > ranks[switch];
            if self.arrives(next) && (only_descends[next] || !descends) {
                only_descends[switch] = descends;
                self.order.push(switch);
            } else {
                self.exits[switch] = NO_EXIT;
            }
        }
    }
}
