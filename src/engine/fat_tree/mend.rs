//! Mends D-mod-K on a tree with missing parts, and leaves every route alone that no fault disturbs.
//!
//! A first pass adds up the load of the routes that work. A second gives each leaf whose route is
//! broken, or crosses an overloaded link, the cheapest uplink, and goes on from there by the formula.
//! That pass is repeated while it lowers a peak that is above the floor.
//!
//! It runs in shards that never hear of each other. The links down to a shard's hosts are
//! its own. For the links up, it assumes that all other destinations will add what its own have added
//! so far, so each shard balances its own share.

use itertools::Itertools;
use rayon::prelude::*;

use super::d_mod_k::RegularTree;
use crate::engine::Problem;
use crate::engine::columns::Target;
use crate::engine::paths::Exit;
use crate::engine::tuning::mend::{
    HOSTS_PER_SHARD, MOST_EXTRAPOLATION, MOST_SHARDS, OVERLOADED, PASSES, SETTLED, link_price,
};
use crate::fabric::{LinkId, PerLink, PerSwitch, SwitchId};

/// Mends the columns of `targets`, which are in the order of their pods, and returns the busy time of
/// the busiest link. `None` if some leaves have no common ancestor.
pub(super) fn mend(
    problem: &Problem,
    tree: &RegularTree,
    (levels, ranks): (&PerSwitch<u8>, &PerSwitch<u32>),
    floor: f32,
    targets: &mut [Target],
) -> Option<f32> {
    let layout = Layout::new(problem, tree, levels, ranks);
    let mut targets = targets.iter_mut().filter(|target| !target.hosts.is_empty()).collect_vec();
    let shards = (problem.fabric.host_count() / HOSTS_PER_SHARD).clamp(1, MOST_SHARDS);
    let per_shard = targets.len().div_ceil(shards).max(1);
    let first: Vec<_> =
        targets.par_chunks(per_shard).map(|own| Column::new(&layout).intact_loads(own)).collect();
    let mut loads = problem.links.per_link(0.0);
    first.iter().for_each(|(more, _)| {
        loads.iter_mut().zip(more.iter()).for_each(|(load, &more)| *load += more as f32)
    });
    let mut is_broken = first.into_iter().map(|(_, is_broken)| is_broken).collect_vec();
    let mut busy_times = busy_times_of(problem, &loads);
    let mut peak = f32::INFINITY;
    for pass in 0..PASSES {
        // A shard's first few hosts say little about the rest, and later passes move little load.
        let most_scale = shards as f32 * if pass == 0 { MOST_EXTRAPOLATION } else { 1.0 };
        let is_overloaded: PerLink<bool> = busy_times.iter().map(|&time| time > floor * OVERLOADED).collect();
        let is_overloaded = is_overloaded.contains(&true).then_some(&is_overloaded);
        let shards = targets.par_chunks_mut(per_shard).zip(&mut is_broken).map(|(own, is_broken)| {
            Shard::new(&layout, &loads, is_overloaded, floor).mend_all(
                own,
                &std::mem::take(is_broken),
                most_scale,
            )
        });
        for added in shards.collect::<Option<Vec<Vec<f32>>>>()? {
            loads.iter_mut().zip(added).for_each(|(load, more)| *load += more);
        }
        busy_times = busy_times_of(problem, &loads);
        let before = std::mem::replace(&mut peak, busy_times.iter().copied().fold(0.0, f32::max));
        if peak <= floor * SETTLED || peak >= before {
            break;
        }
    }
    Some(peak)
}

fn busy_times_of(problem: &Problem, loads: &PerLink<f32>) -> PerLink<f32> {
    loads.iter().zip(problem.inverse_rate.iter()).map(|(load, inverse_rate)| load * inverse_rate).collect()
}

/// The tree, in the form that the passes read fastest.
struct Layout<'a> {
    problem: &'a Problem<'a>,
    tree: &'a RegularTree,
    levels: &'a PerSwitch<u8>,
    /// By switch and then port, `stride` to a switch. Where there is no link, it leads to the switch itself.
    steps: Vec<Exit>,
    stride: usize,
    /// The levels one after another from the top, each in the order of its lowest parents.
    top_down: Vec<SwitchId>,
    hosts: PerSwitch<u32>,
    uplinks: PerSwitch<Vec<Exit>>,
    /// A port towards the root of the up/down order. Such a hop may come before any route.
    towards_root: PerSwitch<u8>,
}

impl<'a> Layout<'a> {
    fn new(
        problem: &'a Problem,
        tree: &'a RegularTree,
        levels: &'a PerSwitch<u8>,
        ranks: &PerSwitch<u32>,
    ) -> Self {
        let Problem { fabric, links, .. } = *problem;
        let stride = fabric.switches().iter().map(|switch| usize::from(switch.ports)).max().unwrap_or(0) + 2;
        let nowhere = |to| std::iter::repeat_n(Exit { link: LinkId::NONE, to }, stride);
        let mut steps = links.switches().flat_map(nowhere).collect_vec();
        links.ids().for_each(|link| {
            steps[links[link].from.index() * stride + links[link].port.index()] = Exit::of(links, link)
        });
        let climbs = |exit: &Exit| levels[exit.to] > levels[links[exit.link].from];
        let uplinks = |at| links.outgoing(at).map(|link| Exit::of(links, link)).filter(climbs).collect_vec();
        let uplinks: PerSwitch<Vec<Exit>> = links.switches().map(uplinks).collect();
        let place =
            |&at: &SwitchId| (std::cmp::Reverse(levels[at]), uplinks[at].iter().map(|exit| exit.to).min());
        let towards_root =
            |at| links.leaving(at).iter().min_by_key(|link| ranks[link.to]).map_or(0, |link| link.port.0);
        Layout {
            problem,
            tree,
            levels,
            steps,
            stride,
            top_down: links.switches().sorted_by_cached_key(place).collect(),
            hosts: links.switches().map(|switch| fabric.hosts_of(switch).count() as u32).collect(),
            towards_root: links.switches().map(towards_root).collect(),
            uplinks,
        }
    }
}

/// The routes to one host.
struct Column<'a> {
    layout: &'a Layout<'a>,
    target: SwitchId,
    /// Every other switch, each after all that it may lead to: the ancestors upwards, then the rest downwards.
    order: Vec<SwitchId>,
    is_ancestor: PerSwitch<bool>,
    exits: PerSwitch<Exit>,
    arrives: PerSwitch<bool>,
    /// The hosts whose traffic leaves each switch.
    flow: PerSwitch<u32>,
}

impl<'a> Column<'a> {
    fn new(layout: &'a Layout) -> Column<'a> {
        let links = layout.problem.links;
        Column {
            layout,
            target: SwitchId::default(),
            order: Vec::new(),
            is_ancestor: links.per_switch(false),
            exits: links.per_switch(Exit::default()),
            arrives: links.per_switch(false),
            flow: links.per_switch(0),
        }
    }

    fn select(&mut self, target: SwitchId) {
        self.target = target;
        self.order.clear();
        self.order.extend(self.layout.tree.ancestors(target));
        self.is_ancestor.fill(false);
        self.order.iter().chain([&target]).for_each(|&switch| self.is_ancestor[switch] = true);
        self.order.extend(self.layout.top_down.iter().filter(|&&switch| !self.is_ancestor[switch]));
    }

    /// Follows the entries, and tells `cross` of the load of those that arrive. False if any do not.
    #[inline]
    fn read(&mut self, entries: &[u8], mut cross: impl FnMut(LinkId, u32)) -> bool {
        let Layout { steps, stride, hosts, .. } = self.layout;
        let (arrives, exits, flow) = (&mut *self.arrives, &mut *self.exits, &mut *self.flow);
        arrives.fill(false);
        arrives[self.target.index()] = true;
        let mut all_arrive = true;
        for at in self.order.iter().map(|switch| switch.index()) {
            exits[at] = steps[at * stride + usize::from(entries[at]).min(stride - 1)];
            arrives[at] = arrives[exits[at].to.index()];
            all_arrive &= arrives[at];
        }
        flow.iter_mut()
            .zip(hosts.iter().zip(&*arrives))
            .for_each(|(flow, (&hosts, &arrives))| *flow = hosts * u32::from(arrives));
        for at in self.order.iter().rev().map(|switch| switch.index()) {
            if flow[at] > 0 {
                flow[exits[at].to.index()] += flow[at];
                cross(exits[at].link, flow[at]);
            }
        }
        all_arrive
    }

    /// The load of the routes that arrive, and for each column whether some do not.
    fn intact_loads(mut self, targets: &[&mut Target]) -> (PerLink<u32>, Vec<bool>) {
        let (mut loads, mut is_broken) = (self.layout.problem.links.per_link(0), Vec::new());
        for target in targets {
            self.select(target.switch);
            is_broken.extend(
                target.hosts.iter().map(|host| !self.read(host.entries, |link, flow| loads[link] += flow)),
            );
        }
        (loads, is_broken)
    }

    fn path(&self, from: SwitchId) -> impl Iterator<Item = (SwitchId, Exit)> {
        let hop = |at: SwitchId| (at != self.target).then(|| (at, self.exits[at]));
        std::iter::successors(hop(from), move |&(_, exit)| hop(exit.to))
    }
}

/// Loads are in pairs.
#[derive(Clone, Copy)]
struct LinkState {
    intact: f32,
    added: f32,
    /// Turns a load into a share of the floor.
    per_pair: f32,
    climbs: bool,
}

struct Shard<'a> {
    column: Column<'a>,
    links: PerLink<LinkState>,
    is_overloaded: Option<&'a PerLink<bool>>,
    /// All hosts, over those of this shard that have been reached so far.
    scale: f32,
    /// The price of each switch's route, or NaN until it is needed.
    prices: PerSwitch<f32>,
    /// Whether a switch's route crossed an overloaded link before anything was mended.
    was_overloaded: PerSwitch<bool>,
}

impl<'a> Shard<'a> {
    fn new(
        layout: &'a Layout,
        loads: &PerLink<f32>,
        is_overloaded: Option<&'a PerLink<bool>>,
        floor: f32,
    ) -> Self {
        let Problem { links, inverse_rate, .. } = layout.problem;
        let state = |link: LinkId| LinkState {
            intact: loads[link],
            added: 0.0,
            per_pair: inverse_rate[link] / floor,
            climbs: layout.levels[links[link].to] > layout.levels[links[link].from],
        };
        Shard {
            column: Column::new(layout),
            links: links.ids().map(state).collect(),
            is_overloaded,
            scale: 1.0,
            prices: links.per_switch(0.0),
            was_overloaded: links.per_switch(false),
        }
    }

    /// Returns the load that it has added to each link.
    fn mend_all(
        mut self,
        targets: &mut [&mut Target],
        is_broken: &[bool],
        most_scale: f32,
    ) -> Option<Vec<f32>> {
        let (hosts, mut done) = (self.column.layout.problem.fabric.host_count(), 0);
        for target in targets {
            self.column.select(target.switch);
            for host in &mut target.hosts {
                self.scale = most_scale.min(hosts as f32 / (done + 1) as f32);
                if is_broken.get(done) == Some(&true) || self.is_overloaded.is_some() {
                    self.mend(host.entries, done)?;
                }
                done += 1;
            }
        }
        Some(self.links.iter().map(|link| link.added).collect())
    }

    /// `turn` makes equally cheap exits take turns.
    fn mend(&mut self, entries: &mut [u8], turn: usize) -> Option<()> {
        let layout = self.column.layout;
        self.column.read(entries, |_, _| ());
        self.prices.fill(f32::NAN);
        self.prices[self.column.target] = 0.0;
        self.was_overloaded[self.column.target] = false;
        for nth in 0..self.column.order.len() {
            let at = self.column.order[nth];
            let (exit, is_leaf) = (self.column.exits[at], layout.levels[at] == 0);
            if self.column.arrives[at] {
                let Some(is_overloaded) = self.is_overloaded else { continue };
                self.was_overloaded[at] = is_overloaded[exit.link] || self.was_overloaded[exit.to];
                let is_still = |(_, exit): (SwitchId, Exit)| self.utilisation(exit.link) > OVERLOADED;
                if !is_leaf || !self.was_overloaded[at] || !self.column.path(at).any(is_still) {
                    continue;
                }
                self.send(at, -(layout.hosts[at] as i32));
            } else if !is_leaf && self.column.arrives[exit.to] {
                // The formula's next hop has been mended, so this entry is good again.
                (self.column.arrives[at], self.was_overloaded[at]) = (true, false);
                continue;
            }
            match self.cheapest_exit(at, turn) {
                Some(exit) => {
                    (self.column.exits[at], self.column.arrives[at], self.was_overloaded[at]) =
                        (exit, true, false);
                    entries[at.index()] = layout.problem.links[exit.link].port.0;
                    if is_leaf {
                        self.send(at, layout.hosts[at] as i32);
                    }
                }
                None if is_leaf => return None,
                None => entries[at.index()] = layout.towards_root[at],
            }
        }
        Some(())
    }

    /// An ancestor of the target descends, and every other switch climbs.
    #[inline]
    fn cheapest_exit(&mut self, at: SwitchId, turn: usize) -> Option<Exit> {
        let layout = self.column.layout;
        let descents: Vec<Exit>;
        let exits = if self.column.is_ancestor[at] {
            let links = layout.problem.links;
            let descends =
                |exit: &Exit| self.column.is_ancestor[exit.to] && layout.levels[exit.to] < layout.levels[at];
            descents = links.outgoing(at).map(|link| Exit::of(links, link)).filter(descends).collect();
            &descents
        } else {
            &layout.uplinks[at]
        };
        let (later, first) = exits.split_at((turn + at.index()).checked_rem(exits.len())?);
        let mut best = (f32::INFINITY, None);
        for half in [first, later] {
            for &exit in half {
                if self.column.arrives[exit.to] {
                    let known = self.prices[exit.to];
                    let price = self.price(exit.link, 0)
                        + if known.is_nan() { self.price_from(exit.to) } else { known };
                    if price < best.0 || best.1.is_none() {
                        best = (price, Some(exit));
                    }
                }
            }
        }
        best.1
    }

    /// Works out the price of a switch's route at the present loads, and remembers it.
    fn price_from(&mut self, at: SwitchId) -> f32 {
        if at == self.column.target {
            return 0.0;
        }
        let exit = self.column.exits[at];
        self.prices[at] = self.price(exit.link, self.column.flow[at]) + self.price_from(exit.to);
        self.prices[at]
    }

    /// The link's busy time that is expected in the end, as a share of the floor.
    #[inline]
    fn utilisation(&self, link: LinkId) -> f32 {
        let LinkState { intact, added, per_pair, climbs } = self.links[link];
        (intact + added * if climbs { self.scale } else { 1.0 }) * per_pair
    }

    /// `own` is the load that the link has for the host in hand.
    #[inline]
    fn price(&self, link: LinkId, own: u32) -> f32 {
        link_price(self.utilisation(link).max(0.0), own as f32 * self.links[link].per_pair)
    }

    /// Adds so many pairs along the route from a leaf.
    fn send(&mut self, leaf: SwitchId, pairs: i32) {
        let mut at = leaf;
        while at != self.column.target {
            let exit = self.column.exits[at];
            self.column.flow[at] = self.column.flow[at].saturating_add_signed(pairs);
            self.links[exit.link].added += pairs as f32;
            at = exit.to;
        }
        self.price_from(self.column.exits[leaf].to);
    }
}
