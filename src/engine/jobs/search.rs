//! The cheapest path for the flows to one host that leave one switch, by depth-first branch and bound.

use rand::RngExt;
use rustc_hash::FxHashMap;

use super::Fitter;
use crate::engine::tuning::jobs::{
    CHANGED_ENTRY, EXTRA_HOP, MARGIN, OTHER_JOBS_LINK, SEARCH_LINKS, SEARCH_LINKS_AFTER_SUCCESS,
};
use crate::fabric::{LinkId, Links, PerLink, PerSwitch, SwitchId};

/// The flows that are being moved, and how freely.
pub(super) struct Move {
    pub destination: usize,
    pub start: SwitchId,
    /// Each phase of the flows, with their time in it.
    pub times: Vec<(usize, i64)>,
    /// The unit of all prices but that of congestion.
    pub scale: f32,
    /// A link that the path must not take.
    pub avoided: Option<LinkId>,
    /// The hops that it may have beyond the shortest.
    pub slack: u32,
}

/// The shortest paths to one switch.
struct Shortest {
    distance: PerSwitch<u32>,
    /// Where each switch's links on such paths lie in `exits`, once they have been asked for.
    places: PerSwitch<Option<(u32, u32)>>,
    exits: Vec<LinkId>,
}

impl Shortest {
    fn places(&mut self, links: &Links, switch: SwitchId) -> (u32, u32) {
        *self.places[switch].get_or_insert_with(|| {
            let first: usize = self.exits.len();
            self.exits.extend(
                links.outgoing(switch).filter(|&link| self.distance[links[link].to] < self.distance[switch]),
            );
            (first as u32, (self.exits.len() - first) as u32)
        })
    }
}

pub(super) struct Search {
    /// On a tree, the level of a link's lower end. Otherwise 0.
    pub level: PerLink<u8>,
    /// By level: the weight of congestion. Where it is far below 1, few alternatives are tried.
    pub weights: Vec<f32>,
    /// Whether other flows to the destination leave a switch, so that its entry must stay.
    pub is_pinned: PerSwitch<bool>,
    shortest: FxHashMap<SwitchId, Shortest>,
    trail: Vec<LinkId>,
    best: (f32, Vec<LinkId>),
    links_left: u32,
}

/// How a path has come to a switch.
#[derive(Clone, Copy)]
struct Arrival {
    at: SwitchId,
    /// The last link, and the VLs on it.
    by: Option<(LinkId, u16)>,
    cost: f32,
    /// The pairs of hosts that the path has taken from their routes so far.
    pairs: i32,
    slack: u32,
}

impl Search {
    pub fn new(links: &Links, levels: &[u8]) -> Search {
        let of = |switch: SwitchId| levels.get(switch.index()).copied().unwrap_or(0);
        let level: PerLink<u8> = links.all().iter().map(|link| of(link.from).min(of(link.to))).collect();
        Search {
            weights: vec![1.0; usize::from(level.iter().copied().max().unwrap_or(0)) + 1],
            level,
            is_pinned: links.per_switch(false),
            shortest: FxHashMap::default(),
            trail: Vec::new(),
            best: (0.0, Vec::new()),
            links_left: 0,
        }
    }

    #[inline]
    fn weight(&self, link: LinkId) -> f32 {
        self.weights[usize::from(self.level[link])]
    }
}

impl Fitter<'_> {
    /// The flows must have been taken off `present`, their path. Without a link to avoid, only a
    /// cheaper path than that is given.
    pub(super) fn cheapest_path(&mut self, request: &Move, present: &[LinkId]) -> Option<Vec<LinkId>> {
        let (links, column) = (self.links, &self.columns.all[request.destination]);
        let (target, pairs) = (column.target, i32::from(column.senders[request.start]));
        let mut shortest: Shortest = self.search.shortest.remove(&target).unwrap_or_else(|| Shortest {
            distance: links.distances([target]).into(),
            places: links.per_switch(None),
            exits: Vec::new(),
        });
        let detour: u32 = present.len() as u32 - shortest.distance[request.start];
        let prices = present.iter().map(|&link| self.link_price(request, link, pairs));
        let cost: f32 = prices.sum::<f32>() + detour as f32 * EXTRA_HOP * request.scale;
        self.search.best = (if request.avoided.is_some() { f32::INFINITY } else { cost }, Vec::new());
        if self.search.best.0 > CHANGED_ENTRY * request.scale {
            self.rule.prepare(links, &self.columns.all[request.destination]);
            self.search.links_left = SEARCH_LINKS;
            let start =
                Arrival { at: request.start, by: None, cost: 0.0, pairs, slack: request.slack.max(detour) };
            self.extend(request, &mut shortest, start);
        }
        self.search.shortest.insert(target, shortest);
        Some(std::mem::take(&mut self.search.best.1)).filter(|path| !path.is_empty() && path != present)
    }

    /// The weighted price of the congestion that the flows would add to a path.
    pub(super) fn congestion_price(&self, request: &Move, path: &[LinkId]) -> f32 {
        path.iter().map(|&link| self.search.weight(link) * self.demands.price(link, &request.times)).sum()
    }

    #[inline]
    fn link_price(&self, request: &Move, link: LinkId, pairs: i32) -> f32 {
        let own = &self.links[link];
        let is_changed: bool = self.columns.all[request.destination].baseline[own.from.index()] != own.port.0;
        let others: f32 = self.columns.price(link, pairs)
            + if is_changed { CHANGED_ENTRY } else { 0.0 }
            + if self.demands.is_taken[link] { OTHER_JOBS_LINK } else { 0.0 };
        self.congestion_price(request, &[link]) + others * request.scale
    }

    /// Tries the present exit, then those on shortest paths, then the rest. Each kind starts at a
    /// random one, so that ties are broken by chance.
    fn extend(&mut self, request: &Move, shortest: &mut Shortest, arrival: Arrival) {
        let Some(present) = self.columns.exit(request.destination, arrival.at) else {
            self.search.best.0 = arrival.cost;
            self.search.best.1.clone_from(&self.search.trail);
            if self.congestion_price(request, &self.search.trail) < 0.1 * request.scale {
                self.search.links_left = self.search.links_left.min(SEARCH_LINKS_AFTER_SUCCESS);
            }
            return;
        };
        self.take(request, shortest, arrival, present);
        if self.search.is_pinned[arrival.at] && arrival.at != request.start {
            return;
        }
        let moved: u16 =
            if arrival.by.is_some() { self.columns.all[request.destination].senders[arrival.at] } else { 0 };
        let arrival = Arrival { pairs: arrival.pairs + i32::from(moved), ..arrival };
        let ((first, count), turn) = (shortest.places(self.links, arrival.at), self.rng.random::<u16>());
        let tried: u32 = if self.search.weight(present) < 0.1 { count.min(2) } else { count };
        for place in 0..tried {
            let link: LinkId = shortest.exits[(first + (place + u32::from(turn)) % count) as usize];
            if link != present {
                self.take(request, shortest, arrival, link);
            }
        }
        let all = self.links.range(arrival.at);
        for place in (0..all.len()).take_while(|_| arrival.slack > 0) {
            let link = LinkId::new(all.start + (place + usize::from(turn)) % all.len());
            if link != present && shortest.distance[self.links[link].to] >= shortest.distance[arrival.at] {
                self.take(request, shortest, arrival, link);
            }
        }
    }

    #[inline]
    fn take(&mut self, request: &Move, shortest: &mut Shortest, arrival: Arrival, link: LinkId) {
        let (links, to) = (self.links, self.links[link].to);
        let extra: u32 = shortest.distance[to] + 1 - shortest.distance[arrival.at];
        if self.search.links_left == 0 || extra > arrival.slack || Some(link) == request.avoided {
            return;
        }
        let column = &self.columns.all[request.destination];
        let Some(vls) = self.rule.may_take(links, column, arrival.by, link) else { return };
        self.search.links_left -= 1;
        let cost: f32 = arrival.cost
            + self.link_price(request, link, arrival.pairs)
            + extra as f32 * EXTRA_HOP * request.scale;
        if cost < self.search.best.0 - MARGIN * request.scale
            && self.search.trail.iter().all(|&own| links[own].from != to)
        {
            self.search.trail.push(link);
            self.extend(
                request,
                shortest,
                Arrival { at: to, by: Some((link, vls)), cost, slack: arrival.slack - extra, ..arrival },
            );
            self.search.trail.pop();
        }
    }
}
