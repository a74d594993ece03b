//! Effective bisection bandwidth: the mean share of a link that randomly paired hosts get.

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;

use super::Subject;
use super::delivery::discards;
use super::route_tree::NO_LINK;
use crate::fabric::{Lid, Node, Port, Position};
use crate::routing::Vl;

/// Enough for a standard error near 0.001 at any size.
const FLOWS: usize = 100_000;
const ROUNDS: std::ops::RangeInclusive<usize> = 4..=1000;

#[derive(Clone, Copy)]
struct Host {
    node: Node,
    position: Position,
    lid: Lid,
}

pub(super) fn effective(subject: &Subject) -> f64 {
    let fabric = subject.fabric;
    let host = |id| Host { node: Node::Endpoint(id), position: fabric[id].position, lid: fabric[id].lid };
    let hosts: Vec<Host> = fabric.hosts().map(host).collect();
    let flows = hosts.len() / 2 * 2;
    if flows == 0 {
        return 0.0;
    }
    let may_drop = super::planes::may_drop(subject);
    let rounds = (FLOWS / flows).clamp(*ROUNDS.start(), *ROUNDS.end());
    let new_round = || Round {
        subject,
        may_drop,
        hosts: hosts.clone(),
        sharing: vec![0; subject.links.len()],
        crossed: Vec::new(),
    };
    let shares: Vec<f64> = (0..rounds)
        .into_par_iter()
        .map_init(new_round, |round, seed| round.play(&hosts, seed as u64))
        .collect();
    shares.iter().sum::<f64>() / (flows * rounds) as f64
}

struct Round<'a> {
    subject: &'a Subject<'a>,
    may_drop: bool,
    hosts: Vec<Host>,
    /// By link: the flows on it.
    sharing: Vec<u16>,
    /// The links of all flows that arrive, each flow's closed by `NO_LINK`.
    crossed: Vec<u32>,
}

impl Round<'_> {
    /// The sum over all flows of 1 / (the most flows on any link of the path).
    fn play(&mut self, hosts: &[Host], seed: u64) -> f64 {
        self.hosts.copy_from_slice(hosts);
        self.hosts.shuffle(&mut Pcg64Mcg::seed_from_u64(seed));
        self.sharing.fill(0);
        self.crossed.clear();
        for flow in 0..hosts.len() / 2 * 2 {
            let start = self.crossed.len();
            if self.walk(self.hosts[flow], self.hosts[flow ^ 1]) {
                self.crossed[start..].iter().for_each(|&link| self.sharing[link as usize] += 1);
                self.crossed.push(NO_LINK);
            } else {
                self.crossed.truncate(start);
            }
        }
        let (mut total, mut worst) = (0.0, 1);
        for &link in &self.crossed {
            match self.sharing.get(link as usize) {
                Some(&flows) => worst = worst.max(flows),
                None => total += 1.0 / f64::from(std::mem::replace(&mut worst, 1)),
            }
        }
        total
    }

    fn walk(&mut self, source: Host, target: Host) -> bool {
        let subject = self.subject;
        if !target.lid.is_unicast() {
            return false;
        }
        let (column, start) = (subject.column(target.lid), self.crossed.len());
        let mut at = source.position.switch.0;
        for _ in 0..column.len() {
            let step = subject.exits.step(at, column[at as usize]);
            if step.link == NO_LINK {
                let arrives = at == target.position.switch.0 && column[at as usize] == target.position.port.0;
                return arrives && !(self.may_drop && self.is_dropped(source, target.lid, start));
            }
            self.crossed.push(step.link);
            at = step.to;
        }
        false
    }

    fn is_dropped(&self, source: Host, lid: Lid, start: usize) -> bool {
        let subject = self.subject;
        let sl = subject.routing.sl(subject.fabric, source.node, lid);
        let sender = &subject.senders.groups
            [subject.senders.group_of[subject.fabric.node_index(source.node)] as usize];
        let later = self.crossed[start..].iter().map(|&link| subject.links[link as usize].far());
        let mut inputs = std::iter::once(source.position).chain(later);
        sender.own_row.vl(sl) == Vl::DROP
            || inputs
                .any(|input| discards(subject, input, Port(subject.column(lid)[input.switch.index()]), sl))
    }
}
