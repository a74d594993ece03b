//! Effective bisection bandwidth: the mean share of a link that randomly paired hosts get.

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;

use super::Context;
use super::delivery::discards;
use crate::fabric::{Lid, LinkId, Node, PerLink, Port, Position, SwitchId};
use crate::routing::Vl;

/// This many flows give a standard error near 0.001 at any size.
const FLOWS: usize = 100_000;
const ROUNDS: std::ops::RangeInclusive<usize> = 4..=1000;

#[derive(Clone, Copy)]
struct Host {
    node: Node,
    position: Position,
    lid: Lid,
}

/// No host is more than `max_hops` links from another that it reaches.
pub(super) fn effective(context: &Context, max_hops: u32) -> f64 {
    let fabric = context.fabric;
    let host = |id| Host { node: Node::Endpoint(id), position: fabric[id].position, lid: fabric[id].lid };
    let hosts: Vec<Host> = fabric.hosts().map(host).collect();
    let flows = hosts.len() / 2 * 2;
    if flows == 0 {
        return 0.0;
    }
    let may_drop = super::sl_classes::may_drop(context);
    let rounds = (FLOWS / flows).clamp(*ROUNDS.start(), *ROUNDS.end());
    let new_round = || Pairing {
        context,
        may_drop,
        max_hops,
        hosts: hosts.clone(),
        sharing: context.links.per_link(0),
        walking: Vec::new(),
        crossed: Vec::new(),
        worst: vec![0; flows],
    };
    let shares: Vec<f64> = (0..rounds)
        .into_par_iter()
        .map_init(new_round, |round, seed| round.shares(&hosts, seed as u64))
        .collect();
    shares.iter().sum::<f64>() / (flows * rounds) as f64
}

/// A flow on its way. Flow n goes from host n of the round to host n ^ 1.
struct Flow {
    flow: u32,
    at: SwitchId,
    lid: Lid,
    port: Port,
}

/// One random pairing of all hosts.
struct Pairing<'a> {
    context: &'a Context<'a>,
    may_drop: bool,
    max_hops: u32,
    hosts: Vec<Host>,
    /// The number of flows on each link.
    sharing: PerLink<u16>,
    walking: Vec<Flow>,
    /// Each flow with each of its links.
    crossed: Vec<(u32, LinkId)>,
    /// By flow: the most flows on any of its links, or 0 if it does not arrive.
    worst: Vec<u16>,
}

impl Pairing<'_> {
    /// The sum over all flows of 1 / (the most flows on any link of the path).
    fn shares(&mut self, hosts: &[Host], seed: u64) -> f64 {
        self.hosts.copy_from_slice(hosts);
        self.hosts.shuffle(&mut Pcg64Mcg::seed_from_u64(seed));
        self.walk();
        self.crossed.retain(|&(flow, _)| self.worst[flow as usize] > 0);
        self.sharing.fill(0);
        self.crossed.iter().for_each(|&(_, link)| self.sharing[link] += 1);
        for &(flow, link) in &self.crossed {
            self.worst[flow as usize] = self.worst[flow as usize].max(self.sharing[link]);
        }
        self.worst.iter().filter(|&&worst| worst > 0).map(|&worst| 1.0 / f64::from(worst)).sum()
    }

    /// All flows take a step at a time, so that their cache misses overlap.
    fn walk(&mut self) {
        let Pairing { context, hosts, walking, crossed, worst, .. } = self;
        let start = |flow: usize| Flow {
            flow: flow as u32,
            at: hosts[flow].position.switch,
            lid: hosts[flow ^ 1].lid,
            port: Port::NO_ROUTE,
        };
        walking.clear();
        walking.extend((0..worst.len()).map(start).filter(|flow| flow.lid.is_unicast()));
        crossed.clear();
        worst.fill(0);
        for _ in 0..=self.max_hops {
            walking.iter_mut().for_each(|flow| flow.port = context.routing.lft.get(flow.at, flow.lid));
            walking.retain_mut(|Flow { flow, at, lid, port }| {
                let step = context.exits.step(*at, port.0);
                if step.link != LinkId::NONE {
                    crossed.push((*flow, step.link));
                    *at = step.to;
                    return true;
                }
                let flow = *flow as usize;
                let arrives = hosts[flow ^ 1].position == Position { switch: *at, port: *port };
                worst[flow] =
                    u16::from(arrives && !(self.may_drop && is_dropped(context, hosts[flow], *lid)));
                false
            });
        }
    }
}

/// Whether SL2VL discards a flow that the forwarding tables deliver.
fn is_dropped(context: &Context, source: Host, lid: Lid) -> bool {
    let Context { fabric, routing, links, senders, .. } = context;
    let sl = routing.sl(fabric, source.node, lid);
    let sender = &senders.groups[senders.group_of[fabric.node_index(source.node)] as usize];
    let port = |input: Position| routing.lft.get(input.switch, lid);
    let next = |&input: &Position| Some(links[links.at(input.switch, port(input))?].far());
    sender.own_row.vl(sl) == Vl::DROP
        || std::iter::successors(Some(source.position), next)
            .any(|input| discards(context, input, port(input), sl))
}
