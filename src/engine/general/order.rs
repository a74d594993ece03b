//! A total order of the links. Routes that only rise in it cannot close a credit loop.

use itertools::Itertools;

use crate::fabric::{LinkId, Links, PerLink, PerSwitch, SwitchId};

#[derive(Clone)]
pub(super) struct LinkOrder {
    pub place: PerLink<u32>,
    last_first: Vec<LinkId>,
    /// Whether a route may fall once it has stopped rising, which takes a second VL.
    pub may_fall: bool,
}

impl LinkOrder {
    pub fn by_key<K: Ord>(links: &Links, may_fall: bool, key: impl Fn(LinkId) -> K) -> LinkOrder {
        let mut sorted = links.ids().sorted_by_cached_key(|&link| key(link)).collect_vec();
        let mut place = links.per_link(0);
        sorted.iter().zip(0..).for_each(|(&link, nth)| place[link] = nth);
        sorted.reverse();
        LinkOrder { place, last_first: sorted, may_fall }
    }

    /// Whether a route keeps to the order.
    pub fn allows(&self, path: impl Iterator<Item = LinkId>) -> bool {
        let rises = path.map(|link| self.place[link]).tuple_windows().map(|(from, to)| from < to);
        rises.skip_while(|&rises| rises).all(|rises| self.may_fall && !rises)
    }

    /// For each switch, the latest link by which a rising route reaches `target`. A late exit can
    /// follow the most links, so these routes serve every switch that any rising routes can.
    pub fn latest_exits(&self, links: &Links, target: SwitchId) -> PerSwitch<Option<LinkId>> {
        let mut exits = links.per_switch(None);
        for &id in &self.last_first {
            let link = &links[id];
            if (link.to == target || exits[link.to].is_some())
                && link.from != target
                && exits[link.from].is_none()
            {
                exits[link.from] = Some(id);
            }
        }
        exits
    }

    /// Whether rising routes join every switch to every other.
    pub fn joins_all_switches(&self, links: &Links) -> bool {
        let switches = links.switch_count();
        // It takes 64 targets at a time, with one bit for each.
        (0..switches).step_by(64).all(|first| {
            let targets = first..switches.min(first + 64);
            let mut reaches = links.per_switch(0u64);
            targets.clone().for_each(|target| reaches[SwitchId::new(target)] = 1 << (target - first));
            for link in self.last_first.iter().map(|&link| &links[link]) {
                reaches[link.from] |= reaches[link.to];
            }
            reaches.iter().all(|reached| reached.count_ones() as usize == targets.len())
        })
    }
}
