//! One column of a table, as routes that may still have holes.

use crate::fabric::{Links, Port, SwitchId};

pub(super) const NO_LINK: u32 = u32::MAX;

#[derive(Clone, Default)]
pub(super) struct Forest {
    pub target: SwitchId,
    /// By switch: the link that it forwards on, or `NO_LINK` if the route from it does not arrive.
    pub link: Vec<u32>,
    /// The switches that have a link, each after its next hop.
    pub order: Vec<u32>,
    seen: Vec<bool>,
    trail: Vec<(u32, u32)>,
}

impl Forest {
    pub fn clear(&mut self, switches: usize, target: SwitchId) {
        self.target = target;
        self.order.clear();
        self.link.clear();
        self.link.resize(switches, NO_LINK);
    }

    /// Keeps the routes that arrive. The target's own entry is taken on trust.
    pub fn read(&mut self, links: &Links, column: &[u8], target: SwitchId) {
        self.clear(column.len(), target);
        self.seen.clear();
        self.seen.resize(column.len(), false);
        self.seen[target.index()] = true;
        for start in 0..column.len() {
            let mut at = start;
            while !std::mem::replace(&mut self.seen[at], true) {
                let Some(link) = links.at(SwitchId::new(at), Port(column[at])) else { break };
                self.trail.push((at as u32, link as u32));
                at = links[link].to.index();
            }
            let arrives = self.arrives(at);
            while let Some((switch, link)) = self.trail.pop() {
                if arrives {
                    self.link[switch as usize] = link;
                    self.order.push(switch);
                }
            }
        }
    }

    #[inline]
    pub fn arrives(&self, switch: usize) -> bool {
        self.link[switch] != NO_LINK || switch == self.target.index()
    }

    pub fn is_whole(&self) -> bool {
        self.order.len() + 1 == self.link.len()
    }

    /// Drops the routes that climb `ranks` after descending them.
    pub fn keep_up_down(&mut self, links: &Links, ranks: &[u32]) {
        let mut only_descends = vec![false; self.link.len()];
        only_descends[self.target.index()] = true;
        for switch in std::mem::take(&mut self.order) {
            let (from, to) = (switch as usize, links[self.link[switch as usize] as usize].to.index());
            let descends = ranks[to] > ranks[from];
            if self.arrives(to) && (only_descends[to] || !descends) {
                only_descends[from] = descends;
                self.order.push(switch);
            } else {
                self.link[from] = NO_LINK;
            }
        }
    }

    /// Turns what each switch sends into what leaves it, and adds that to `loads` `sign` times.
    pub fn push(&self, links: &Links, flow: &mut [i64], loads: &mut [i64], sign: i64) {
        for &switch in self.order.iter().rev() {
            let (link, leaving) = (self.link[switch as usize] as usize, flow[switch as usize]);
            flow[links[link].to.index()] += leaving;
            loads[link] += sign * leaving;
        }
    }

    /// Writes the routes back, with `Port::NO_ROUTE` in the holes.
    pub fn write(&self, links: &Links, column: &mut [u8]) {
        for (switch, &link) in
            self.link.iter().enumerate().filter(|&(switch, _)| switch != self.target.index())
        {
            column[switch] = if link == NO_LINK { Port::NO_ROUTE.0 } else { links[link as usize].port.0 };
        }
    }
}
