//! Fills the holes in tables without closing a credit loop.
//!
//! The routes that work give a set of turns. Each switch without a route then takes the cheapest
//! path whose turns leave that set acyclic. If there is none, it may redirect a switch on the way,
//! and at last evict turns, whose users are routed again. The result is deadlock-free because every
//! turn in use is in the set. The cost is one pass over the tables and a short search per hole.

mod evict;
mod rebalance;
mod search;

use std::collections::VecDeque;

use itertools::Itertools;
use rayon::prelude::*;

use super::forest::{Forest, NO_LINK};
use super::turns::{Channel, State, Turn, Turns};
use super::{Preset, Task};
use crate::fabric::{EndpointId, Lid, Links, Node, Port, SwitchId};
use crate::routing::{Lft, Routing, Sl, Sl2Vl};
use search::{Reach, Search};

/// The traffic that must stay free of credit loops.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Protect {
    Adapters,
    /// To and from switch LIDs too.
    Everything,
}

pub(super) enum Stuck {
    /// No safe route was found from this switch.
    At(SwitchId),
    /// The routes that were to be kept have a cycle already.
    Cyclic,
}

impl Protect {
    /// Everything, unless the user has chosen a routing that leaves switch LIDs out.
    pub fn of(preset: &Preset) -> Protect {
        if preset.accepts_switch_lid_loops() { Protect::Adapters } else { Protect::Everything }
    }
}

#[derive(Clone, Copy)]
struct Destination {
    lid: Lid,
    switch: SwitchId,
    /// Set for a host's lowest LID, which carries its load.
    host: Option<EndpointId>,
    protected: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Rules<'a> {
    pub protect: Protect,
    /// Ports to prefer.
    pub old: Option<&'a Lft>,
    /// Entries that work but may be changed, to take load off the busiest links.
    pub spare: usize,
    /// Pairs of links that detours should turn between, admitted before any others can block them.
    pub welcome: &'a [(u32, u32)],
    /// By switch: an order that no route may climb after descending. Empty if there is none.
    pub ranks: &'a [u32],
    /// Whether the given routes may have a cycle, so that they are checked even without holes.
    pub check: bool,
}

impl Rules<'_> {
    pub fn new(protect: Protect) -> Self {
        Rules { protect, old: None, spare: 0, welcome: &[], ranks: &[], check: false }
    }
}

/// The turns that protected traffic takes, in no order yet.
pub(super) fn turns_in_use<'a>(task: &Task<'a>, routing: &Routing, protect: Protect) -> Turns<'a> {
    let senders = Senders::new(task, &routing.sl2vl, routing.lanes.width, protect);
    let empty = Turns::new(task.links, &routing.sl2vl, routing.lanes.width);
    collect(task, &senders, empty, &routing.lft, &destinations(task, protect)).0
}

/// Every entry must be `Port::NO_ROUTE` or lead to its destination.
pub(super) fn complete(task: &Task, routing: &mut Routing, rules: Rules) -> Result<(), Stuck> {
    let Rules { protect, old, spare, welcome, ranks, check } = rules;
    let senders = Senders::new(task, &routing.sl2vl, routing.lanes.width, protect);
    let destinations = destinations(task, protect);
    let lft = &mut routing.lft;
    let lacks_a_sender = |destination: &Destination| {
        let holes = memchr::memchr_iter(Port::NO_ROUTE.0, lft.column(destination.lid));
        destination.protected && holes.into_iter().any(|switch| senders.sends[switch])
    };
    let pending: VecDeque<usize> = destinations.iter().positions(lacks_a_sender).collect();
    // Tables that follow an engine's rule throughout need no search, and no set of turns.
    if !pending.is_empty() || spare > 0 || check {
        let turns = Turns::new(task.links, &routing.sl2vl, routing.lanes.width);
        let mut detour = Detour::new(task, senders, destinations.clone(), turns, lft, old)?;
        for (&(from, link), vl) in welcome.iter().cartesian_product(0..routing.lanes.width) {
            let from = detour.turns.channel(from, vl);
            detour.turns.insert(Turn { from, link });
        }
        forbid_valleys(task.links, ranks, &mut detour.turns);
        // Up/down routes of a tree suit hosts and switches alike. Elsewhere the routes of switches
        // without adapters are not balanced, so they give way to the detours of adapters.
        let has_adapter = |switch| task.fabric.endpoints_of(switch).next().is_some();
        for switch in task.fabric.switch_ids().filter(|&switch| ranks.is_empty() && !has_adapter(switch)) {
            detour.leads[switch.index()] = false;
        }
        detour.pending = pending;
        detour.work_off()?;
        detour.rebalance(spare);
    }
    let mut columns = lft.columns_mut();
    let own = destinations.iter().map(|d| (d, std::mem::take(&mut columns[d.lid.index()]))).collect_vec();
    own.into_par_iter().filter(|(_, column)| column.contains(&Port::NO_ROUTE.0)).for_each_init(
        Forest::default,
        |forest, (d, column)| {
            forest.read(task.links, column, d.switch);
            fill_unprotected(task.links, forest, old.map(|old| old.column(d.lid)));
            forest.write(task.links, column);
        },
    );
    Ok(())
}

fn forbid_valleys(links: &Links, ranks: &[u32], turns: &mut Turns) {
    for (switch, rank) in ranks.iter().enumerate() {
        let up = links.range(SwitchId::new(switch)).filter(|&link| ranks[links[link].to.index()] < *rank);
        for (back, link) in up.clone().cartesian_product(up) {
            turns.set(
                Turn { from: turns.channel(links[back].reverse, 0), link: link as u32 },
                State::Forbidden,
            );
        }
    }
}

fn destinations(task: &Task, protect: Protect) -> Vec<Destination> {
    let fabric = task.fabric;
    let nodes = fabric.switch_ids().flat_map(|s| fabric.endpoints_of(s)).map(Node::Endpoint);
    let nodes = nodes.chain(fabric.switch_ids().map(Node::Switch));
    let own = |node: Node| {
        let endpoint = if let Node::Endpoint(endpoint) = node { Some(endpoint) } else { None };
        fabric.lids(node).enumerate().map(move |(offset, lid)| Destination {
            lid,
            switch: fabric.position(node).switch,
            host: endpoint.filter(|&endpoint| offset == 0 && fabric[endpoint].is_host()),
            protected: endpoint.is_some() || protect == Protect::Everything,
        })
    };
    nodes.flat_map(own).collect()
}

/// Joins the remaining holes to the routes by shortest paths. No protected traffic starts there.
fn fill_unprotected(links: &Links, forest: &mut Forest, old: Option<&[u8]>) {
    let mut hops = vec![u32::MAX; forest.link.len()];
    hops[forest.target.index()] = 0;
    for &switch in &forest.order {
        hops[switch as usize] = hops[links[forest.link[switch as usize] as usize].to.index()] + 1;
    }
    let beside_a_route = |&switch: &usize| {
        links.leaving(SwitchId::new(switch)).iter().any(|link| hops[link.to.index()] < u32::MAX)
    };
    let mut queue: VecDeque<usize> =
        (0..hops.len()).filter(|&s| !forest.arrives(s)).filter(beside_a_route).collect();
    while let Some(switch) = queue.pop_front() {
        if forest.arrives(switch) {
            continue;
        }
        let exits = links.range(SwitchId::new(switch));
        let is_new = |link: usize| old.is_none_or(|old| old[switch] != links[link].port.0);
        let Some(best) = exits.clone().min_by_key(|&link| (hops[links[link].to.index()], is_new(link)))
        else {
            continue;
        };
        forest.link[switch] = best as u32;
        hops[switch] = hops[links[best].to.index()] + 1;
        queue.extend(exits.map(|link| links[link].to.index()).filter(|&next| !forest.arrives(next)));
    }
}

/// Where protected traffic starts.
struct Senders {
    /// By switch.
    sends: Vec<bool>,
    /// By link: the VLs on which such traffic of its own switch enters it, one bit each.
    vls: Vec<u16>,
}

impl Senders {
    fn new(task: &Task, sl2vl: &Sl2Vl, width: u8, protect: Protect) -> Senders {
        let Task { fabric, links, .. } = *task;
        let inputs = |switch: SwitchId| {
            let adapters = fabric.endpoints_of(switch).map(|endpoint| fabric[endpoint].position.port);
            adapters.chain((protect == Protect::Everything).then_some(Port::MANAGEMENT)).collect_vec()
        };
        let mut senders = Senders { sends: Vec::new(), vls: Vec::new() };
        for switch in fabric.switch_ids() {
            let inputs = inputs(switch);
            let vl = |input: Port, output: Port| sl2vl.row(switch, input, output).vl(Sl(0)).0 % width;
            senders.sends.push(!inputs.is_empty());
            senders.vls.extend(
                links
                    .leaving(switch)
                    .iter()
                    .map(|link| inputs.iter().fold(0, |vls, &input| vls | 1 << vl(input, link.port))),
            );
        }
        senders
    }

    fn channels<'a>(&self, turns: &'a Turns, link: u32) -> impl Iterator<Item = Channel> + use<'a> {
        bits(self.vls[link as usize]).map(move |vl| turns.channel(link, vl))
    }
}

fn bits(mask: u16) -> impl Iterator<Item = u8> {
    let rests = std::iter::successors(Some(mask), |rest| Some(rest & rest.wrapping_sub(1)));
    rests.take_while(|&rest| rest != 0).map(|rest| rest.trailing_zeros() as u8)
}

struct Detour<'a> {
    task: &'a Task<'a>,
    senders: Senders,
    destinations: Vec<Destination>,
    /// Indices into `destinations`.
    pending: VecDeque<usize>,
    turns: Turns<'a>,
    loads: Vec<i64>,
    /// The load of a link that is in use, on average.
    usual_load: f32,
    /// While rebalancing, links this busy are worth a way round.
    ceiling: f32,
    lft: &'a mut Lft,
    old: Option<&'a Lft>,
    evictions_left: usize,
    search: Search,
    /// For the destination in hand.
    forest: Forest,
    /// By switch: the hops to the target in the graph.
    distance: Vec<u32>,
    /// By switch: whether its own traffic is routed first, and is dear to redirect.
    leads: Vec<bool>,
    /// By switch: whether such traffic leaves it.
    busy: Vec<bool>,
    /// By switch: whether it lies on a path that had to redirect others.
    pinned: Vec<bool>,
}

impl<'a> Detour<'a> {
    fn new(
        task: &'a Task,
        senders: Senders,
        destinations: Vec<Destination>,
        empty: Turns<'a>,
        lft: &'a mut Lft,
        old: Option<&'a Lft>,
    ) -> Result<Detour<'a>, Stuck> {
        let share = destinations.len().div_ceil(rayon::current_num_threads().min(8));
        let parts =
            destinations.par_chunks(share).map(|part| collect(task, &senders, empty.clone(), lft, part));
        let whole = parts.reduce_with(|mut a, b| {
            a.0.absorb(&b.0);
            a.1.iter_mut().zip(b.1).for_each(|(load, more)| *load += more);
            a
        });
        let (mut turns, loads) = whole.unwrap_or((empty, Vec::new()));
        if !turns.sort() {
            return Err(Stuck::Cyclic);
        }
        let usual_load = loads.iter().sum::<i64>().max(1) as f32
            / loads.iter().filter(|&&load| load > 0).count().max(1) as f32;
        Ok(Detour {
            task,
            leads: senders.sends.clone(),
            senders,
            destinations,
            pending: VecDeque::new(),
            search: Search::new(turns.channel_count()),
            turns,
            loads,
            usual_load,
            ceiling: f32::INFINITY,
            lft,
            old,
            evictions_left: evict::LIMIT,
            forest: Forest::default(),
            distance: Vec::new(),
            busy: Vec::new(),
            pinned: Vec::new(),
        })
    }

    fn work_off(&mut self) -> Result<(), Stuck> {
        while let Some(index) = self.pending.pop_front() {
            (self.task.progress)("finding detours", 0, 0);
            self.pinned = vec![false; self.task.links.switch_count()];
            while !self.mend(self.destinations[index])? {}
        }
        Ok(())
    }

    /// Routes the senders that have no route, nearest first. False if it had to break other
    /// routes to this destination, and must be called again.
    fn mend(&mut self, destination: Destination) -> Result<bool, Stuck> {
        self.take_up(destination);
        let holes = (0..self.distance.len()).filter(|&s| self.senders.sends[s] && !self.forest.arrives(s));
        for source in holes.sorted_by_key(|&s| (!self.leads[s], self.distance[s])).map(SwitchId::new) {
            if !self.forest.arrives(source.index()) && !self.connect(destination, source)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn take_up(&mut self, destination: Destination) {
        let links = self.task.links;
        if self.distance.get(destination.switch.index()) != Some(&0) {
            self.distance = links.distances([destination.switch]);
        }
        self.forest.read(links, self.lft.column(destination.lid), destination.switch);
        self.busy.clone_from(&self.leads);
        for &switch in self.forest.order.iter().rev() {
            self.busy[links[self.forest.link[switch as usize] as usize].to.index()] |=
                self.busy[switch as usize];
        }
    }

    /// Gives one sender a route. False if that broke others.
    fn connect(&mut self, destination: Destination, source: SwitchId) -> Result<bool, Stuck> {
        loop {
            let path = self
                .cheapest(destination, source, Reach::Holes)
                .or_else(|| self.cheapest(destination, source, Reach::Anything));
            let path = path.ok_or(Stuck::At(source))?;
            let turns = self.turns_of(&path);
            let before = turns.iter().map(|&turn| self.turns.state(turn)).collect_vec();
            match self.turns.insert_all(&turns) {
                Ok(()) => return Ok(self.commit(destination, &path)),
                Err(index) if before[index] == State::Untried => self.turns.block_last(&turns[..=index]),
                Err(_) => {
                    self.evictions_left = self.evictions_left.checked_sub(1).ok_or(Stuck::At(source))?;
                    if self.force(&turns) {
                        return Ok(false);
                    }
                }
            }
        }
    }

    /// The turns of all protected traffic that would start on a path.
    fn turns_of(&self, path: &[u32]) -> Vec<Turn> {
        let mut turns = Vec::new();
        let mut channels: Vec<Channel> = Vec::new();
        for (&link, &next) in path.iter().tuple_windows() {
            channels =
                channels.into_iter().chain(self.senders.channels(&self.turns, link)).unique().collect();
            turns.extend(channels.iter().map(|&from| Turn { from, link: next }));
            channels = turns.last().map(|&turn| self.turns.to(turn)).into_iter().collect();
        }
        turns
    }

    /// Enters a path into the table. False if it redirects a switch that others relied on.
    fn commit(&mut self, destination: Destination, path: &[u32]) -> bool {
        let links = self.task.links;
        let from = |link: u32| links[link as usize].from.index();
        let redirected =
            path.iter().filter(|&&link| ![link, NO_LINK].contains(&self.forest.link[from(link)]));
        let redirected = redirected.map(|&link| from(link)).collect_vec();
        let disturbs = redirected.iter().any(|&switch| self.busy[switch] || self.senders.sends[switch]);
        if !redirected.is_empty() {
            self.cut(destination, redirected);
        }
        path.iter().for_each(|&link| self.pinned[from(link)] |= disturbs);
        let mut flow = 0;
        for &link in path {
            if !self.forest.arrives(from(link)) {
                flow += destination.host.map_or(0, |host| self.task.demand.towards(host)[from(link)]);
            }
            self.loads[link as usize] += flow;
            self.forest.link[from(link)] = link;
            self.busy[from(link)] |= self.leads[from(path[0])];
            self.lft.set(links[link as usize].from, destination.lid, links[link as usize].port);
        }
        !disturbs
    }

    /// Removes the routes of some switches, and so of all that lead to them. It leaves the
    /// destination's remaining routes in `forest`.
    fn cut(&mut self, destination: Destination, switches: impl IntoIterator<Item = usize>) {
        self.account(destination, -1);
        switches
            .into_iter()
            .for_each(|switch| self.lft.set(SwitchId::new(switch), destination.lid, Port::NO_ROUTE));
        self.account(destination, 1);
        self.forest.write(self.task.links, self.lft.column_mut(destination.lid));
    }

    fn account(&mut self, destination: Destination, sign: i64) {
        self.forest.read(self.task.links, self.lft.column(destination.lid), destination.switch);
        if let Some(host) = destination.host {
            self.forest.push(
                self.task.links,
                &mut self.task.demand.towards(host).to_vec(),
                &mut self.loads,
                sign,
            );
        }
    }
}

/// The turns and loads of the routes that arrive.
fn collect<'a>(
    task: &Task,
    senders: &Senders,
    mut turns: Turns<'a>,
    lft: &Lft,
    destinations: &[Destination],
) -> (Turns<'a>, Vec<i64>) {
    let links = task.links;
    let (mut forest, mut loads) = (Forest::default(), vec![0; links.len()]);
    let (mut flow, mut arriving) = (Vec::new(), vec![0u16; links.switch_count()]);
    for destination in destinations.iter().filter(|destination| destination.protected) {
        forest.read(links, lft.column(destination.lid), destination.switch);
        arriving.fill(0);
        for &switch in forest.order.iter().rev() {
            let link = forest.link[switch as usize];
            let (to, vls) =
                (links[link as usize].to.index(), arriving[switch as usize] | senders.vls[link as usize]);
            for vl in bits(vls).filter(|_| forest.link[to] != NO_LINK) {
                let turn = Turn { from: turns.channel(link, vl), link: forest.link[to] };
                turns.set(turn, State::Present);
                arriving[to] |= 1 << (turns.to(turn) - turns.channel(turn.link, 0));
            }
        }
        if let Some(host) = destination.host {
            task.demand.towards(host).clone_into(&mut flow);
            forest.push(links, &mut flow, &mut loads, 1);
        }
    }
    (turns, loads)
}
