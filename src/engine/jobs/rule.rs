//! Which entries a column may take without closing a credit loop.
//!
//! Both rules keep the baseline's turns, so switches may hold any mix of fitted and baseline columns.

use super::columns::Column;
use crate::engine::Problem;
use crate::engine::cdg::{Cdg, Turn, TurnState};
use crate::engine::detour::{ProtectedTraffic, set_bits};
use crate::engine::route_tree::RouteTree;
use crate::fabric::{LinkId, Links, PerSwitch, SwitchId};
use crate::routing::Routing;

pub(super) enum Rule<'a> {
    /// The routing's up/down order. A switch whose baseline route only descends must go on doing so.
    UpDown(PerSwitch<u32>),
    /// A CDG that starts as the baseline's, and takes further turns while it stays acyclic.
    Turns(Box<Turns<'a>>),
}

pub(super) struct Turns<'a> {
    cdg: Cdg<'a>,
    traffic: ProtectedTraffic,
    tree: RouteTree,
    /// For the column that was last followed: the VLs on which packets leave each switch, one bit each.
    vls: PerSwitch<u16>,
}

impl<'a> Rule<'a> {
    /// `None` if the routing is free of credit loops only on its path SLs.
    pub fn new(problem: &'a Problem, routing: &Routing) -> Option<Rule<'a>> {
        if !routing.structure.ranks.is_empty() && !routing.structure.levels.is_empty() {
            return Some(Rule::UpDown(routing.structure.ranks.clone().into()));
        }
        let traffic = ProtectedTraffic::new(problem, routing, problem.preset.guarantees().scope);
        let (mut cdg, links) = (traffic.follow(problem, routing).0, problem.links);
        cdg.sort().then(|| {
            Rule::Turns(Box::new(Turns {
                cdg,
                traffic,
                tree: RouteTree::new(links),
                vls: links.per_switch(0),
            }))
        })
    }

    pub fn ranks(&self) -> Option<&PerSwitch<u32>> {
        match self {
            Rule::UpDown(ranks) => Some(ranks),
            Rule::Turns(_) => None,
        }
    }

    /// To be called before `may_take` is asked about a column.
    pub fn prepare(&mut self, links: &Links, column: &Column) {
        if let Rule::Turns(turns) = self {
            turns.follow(links, column, |_| ());
        }
    }

    /// Whether `link` may become its switch's exit, as far as is known without trying. `arrival` is the
    /// link by which the moved flows come in, with their VLs. Gives their VLs on `link`.
    #[inline]
    pub fn may_take(
        &self,
        links: &Links,
        column: &Column,
        arrival: Option<(LinkId, u16)>,
        link: LinkId,
    ) -> Option<u16> {
        let (from, to): (SwitchId, SwitchId) = (links[link].from, links[link].to);
        match self {
            Rule::UpDown(ranks) if ranks[to] > ranks[from] => column.descends[to].then_some(0),
            Rule::UpDown(_) => (!column.descends[from]).then_some(0),
            Rule::Turns(turns) => {
                let is_new: bool = column.ports[from.index()] != links[link].port.0;
                let feeds = |&input: &LinkId| {
                    is_new && column.ports[links[input].from.index()] == links[input].port.0
                };
                let feeders = links.incoming(from).filter(feeds).filter(|&input| links[input].from != to);
                let mut vls: u16 = turns.traffic.first_vls[link];
                for (input, own) in feeders.map(|input| (input, turns.vls[links[input].from])).chain(arrival)
                {
                    for vl in set_bits(own) {
                        let turn = Turn { from: turns.cdg.channel(input, vl), link };
                        if turns.cdg.state(turn) == TurnState::Blocked {
                            return None;
                        }
                        vls |= 1 << turns.cdg.next_vl(turn);
                    }
                }
                Some(vls)
            }
        }
    }

    /// Whether a column that has just got `exits` is safe. If it is, its turns stay in the CDG.
    pub fn admits(&mut self, links: &Links, column: &Column, exits: &[LinkId]) -> bool {
        let Rule::Turns(turns) = self else {
            return exits.iter().all(|&link| self.may_take(links, column, None, link).is_some());
        };
        let mut taken: Vec<Turn> = Vec::new();
        turns.follow(links, column, |turn| taken.push(turn));
        let outcome: Result<(), usize> = turns.cdg.insert_all(&taken);
        // The search must not propose the same turn for ever, even if it failed only beside the others.
        outcome.map_err(|failed| turns.cdg.set(taken[failed], TurnState::Blocked)).is_ok()
    }
}

impl Turns<'_> {
    /// Tells `absent` of each turn of the column that the CDG lacks.
    fn follow(&mut self, links: &Links, column: &Column, mut absent: impl FnMut(Turn)) {
        self.tree.read(links, &column.ports, column.target);
        self.vls.fill(0);
        for (switch, exit) in self.tree.hops().rev() {
            self.vls[switch] |= self.traffic.first_vls[exit.link];
            let Some(next) = self.tree.exit(exit.to) else { continue };
            for vl in set_bits(self.vls[switch]) {
                let turn = Turn { from: self.cdg.channel(exit.link, vl), link: next.link };
                self.vls[exit.to] |= 1 << self.cdg.next_vl(turn);
                if !self.cdg.state(turn).is_present() {
                    absent(turn);
                }
            }
        }
    }
}
