//! The paths within one line of a KNS: through its crossbar, or up and down its tree.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::engine::paths::Exit;
use crate::fabric::{LinkId, Links, PerSwitch, SwitchId};

/// The distance of a switch without a path. Adding a few hops to it cannot overflow.
pub(super) const UNREACHED: u32 = u32::MAX / 2;

/// The routers that differ in one coordinate, and the indirect switches that join them.
#[derive(Default)]
pub(super) struct Line {
    pub dimension: usize,
    pub routers: Vec<SwitchId>,
    /// From the bottom up.
    pub indirect: Vec<SwitchId>,
    /// By coordinate: the paths to the router that has it.
    pub to_routers: Vec<LinePaths>,
    /// The paths to each switch of `indirect`. The published routing has none.
    pub to_indirect: Vec<LinePaths>,
}

/// The exits towards one switch of a line, each with the switch that it leaves, nearest first.
#[derive(Default)]
pub(super) struct LinePaths {
    pub from_indirect: Vec<(SwitchId, Exit)>,
    pub from_routers: Vec<(SwitchId, Exit)>,
}

/// The links that stay within their lines.
pub(super) struct LineLinks {
    pub down: PerSwitch<Vec<Exit>>,
    pub up: PerSwitch<Vec<Exit>>,
    /// The link on which an indirect switch sends its own packets down, on VL 1.
    /// The published routing has none.
    pub escapes: PerSwitch<Option<Exit>>,
}

impl LineLinks {
    /// Each escape link leads to the child that the fewest others lead to. Every switch then has a
    /// parent whose escape link passes it by, and through which hosts can reach it.
    pub fn choose_escapes(&mut self, lines: &[Line]) {
        let mut times_chosen: FxHashMap<SwitchId, usize> = FxHashMap::default();
        for (number, line) in lines.iter().enumerate() {
            times_chosen.clear();
            for &switch in &line.indirect {
                // Each line starts at another child, so that the escapes do not all end in one row.
                let down = &self.down[switch];
                let children = down.iter().cycle().skip(number % down.len().max(1)).take(down.len());
                let escape = children.min_by_key(|exit| times_chosen.get(&exit.to)).copied();
                escape.into_iter().for_each(|exit| *times_chosen.entry(exit.to).or_default() += 1);
                self.escapes[switch] = escape;
            }
        }
    }

    pub fn is_escape(&self, links: &Links, link: LinkId) -> bool {
        self.escapes[links[link].from].is_some_and(|exit| exit.link == link)
    }
}

impl Line {
    /// For each router, the links of its way down from a top switch, last link first. As under
    /// D-mod-K, no two routers share a link, so none inside the tree carries more than a router's
    /// cable. Returns `None` if the tree has no room for that.
    pub fn ways_down(&self, links: &Links, within: &LineLinks) -> Option<Vec<Vec<LinkId>>> {
        let is_escape = |link: LinkId| within.is_escape(links, link);
        let from_above = |switch: SwitchId| within.up[switch].iter().map(|up| links[up.link].reverse);
        let last_link = |&router: &SwitchId| {
            from_above(router).filter(|&link| self.indirect.contains(&links[link].from)).exactly_one().ok()
        };
        let mut ways: Vec<Vec<LinkId>> =
            self.routers.iter().map(|router| Some(vec![last_link(router)?])).collect::<Option<_>>()?;
        let mut taken = FxHashSet::default();
        for stage in 0.. {
            let growing = ways.iter_mut().filter(|way| way.len() > stage).collect_vec();
            if growing.is_empty() {
                break;
            }
            // A way that has come over an escape link has fewer choices, so it goes first.
            for way in growing.into_iter().sorted_by_key(|way| !is_escape(way[stage])) {
                let mut above = from_above(links[way[stage]].from).peekable();
                if above.peek().is_some() {
                    let joins_escapes = |link| is_escape(link) && is_escape(way[stage]);
                    let next = above.find(|&link| !joins_escapes(link) && taken.insert(link))?;
                    way.push(next);
                }
            }
        }
        Some(ways)
    }

    /// The shortest climbs and descents to one switch of the line. They never go from one escape
    /// link to the next, and descend only on `way_down` if there is one.
    ///
    /// `hops` is scratch space. It must be all `UNREACHED`, and is left so.
    pub fn paths_to(
        &self,
        target: SwitchId,
        within: &LineLinks,
        way_down: Option<&[LinkId]>,
        hops: &mut PerSwitch<u32>,
    ) -> LinePaths {
        let mut paths = LinePaths::default();
        paths.from_routers.reserve(self.routers.len());
        hops[target] = 0;
        let mut settle = |switch: SwitchId, climbs: bool, found: &mut Vec<(SwitchId, Exit)>| {
            let joins_escapes = |exit: &Exit| {
                within.escapes[switch].is_some_and(|own| own.link == exit.link)
                    && within.escapes[exit.to].is_some_and(|next| hops[next.to] < hops[exit.to])
            };
            let may_descend =
                |exit: &Exit| !joins_escapes(exit) && way_down.is_none_or(|way| way.contains(&exit.link));
            let exits = if climbs { &within.up[switch] } else { &within.down[switch] };
            let exits = exits.iter().filter(|exit| climbs || may_descend(exit));
            let nearest = exits.clone().map(|exit| hops[exit.to]).min().unwrap_or(UNREACHED);
            if hops[switch] == UNREACHED && nearest < UNREACHED {
                found.extend(exits.filter(|exit| hops[exit.to] == nearest).map(|&exit| (switch, exit)));
                hops[switch] = nearest + 1;
            }
        };
        self.indirect.iter().for_each(|&switch| settle(switch, false, &mut paths.from_indirect));
        self.indirect.iter().rev().for_each(|&switch| settle(switch, true, &mut paths.from_indirect));
        self.routers.iter().for_each(|&switch| settle(switch, true, &mut paths.from_routers));
        self.indirect.iter().chain(&self.routers).for_each(|&switch| hops[switch] = UNREACHED);
        paths
    }
}
