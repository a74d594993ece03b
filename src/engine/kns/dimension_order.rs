//! Joins the paths within the lines of a KNS in dimension order, and gives them their VLs.

use std::cmp::{Ordering, Reverse};

use itertools::Itertools;
use rayon::prelude::*;

use super::grid::{coordinates, dimension, height, hub, is_within_a_line};
use super::line::{Line, LineLinks, LinePaths, UNREACHED};
use crate::engine::paths::{Exit, PathDag, Paths};
use crate::engine::{Problem, Scope};
use crate::fabric::{Links, Port, SwitchId};
use crate::routing::{Sl2Vl, SwitchSl2Vl, Vl, VlMap};
use crate::topology::{Kns, Place};

pub(super) struct DimensionOrder<'a> {
    kns: &'a Kns,
    /// The lines of the last dimension come first, as paths are built from their end.
    lines: Vec<Line>,
    hub: Vec<usize>,
    within: LineLinks,
}

impl<'a> DimensionOrder<'a> {
    pub fn new(problem: &Problem, kns: &'a Kns, scope: Scope) -> DimensionOrder<'a> {
        let links = problem.links;
        let (mut lines, mut within) = (lines(links, kns), line_links(links, kns));
        if scope == Scope::AllLids {
            within.choose_escapes(&lines);
        }
        // Escape links take some choices from the balancer, so regular trees get their ways down by rule.
        let is_regular = kns.flaws.is_empty() && problem.is_uniform() && problem.fabric.lmc() == 0;
        let fixes_ways_down = is_regular && kns.stages > 1 && scope == Scope::AllLids;
        let scratch = || links.per_switch(UNREACHED);
        lines.par_iter_mut().for_each_init(scratch, |hops, line| {
            line.to_routers.resize_with(kns.dimensions[line.dimension], LinePaths::default);
            let ways = fixes_ways_down.then(|| line.ways_down(links, &within)).flatten();
            for (nth, &router) in line.routers.iter().enumerate() {
                let way = ways.as_ref().map(|ways| &ways[nth][..]);
                line.to_routers[coordinates(kns, router)[line.dimension]] =
                    line.paths_to(router, &within, way, hops);
            }
            if scope == Scope::AllLids {
                line.to_indirect =
                    line.indirect.iter().map(|&to| line.paths_to(to, &within, None, hops)).collect();
            }
        });
        lines.retain(|line| !line.routers.is_empty());
        lines.sort_by_key(|line| Reverse(line.dimension));
        DimensionOrder { kns, lines, hub: hub(links, kns), within }
    }

    /// VL 1 for what an indirect switch or its adapters send, from one escape link to the next,
    /// and after a turn back. Links to adapters stay on VL 0.
    pub fn sl2vl(&self, problem: &Problem) -> Sl2Vl {
        let Problem { fabric, links, .. } = *problem;
        let is_escape = |link| self.within.is_escape(links, link);
        let table = |switch: SwitchId| {
            let adapters = fabric.endpoints_of(switch).map(|endpoint| fabric[endpoint].position.port);
            let own_ports = adapters.chain([Port::MANAGEMENT]).collect_vec();
            let is_indirect = height(self.kns, switch) > 0;
            SwitchSl2Vl::from_fn(fabric[switch].ports, |input, output| {
                let shifts = match (links.at(switch, input), links.at(switch, output)) {
                    (Some(back), Some(out)) if is_indirect => {
                        is_escape(links[back].reverse) && is_escape(out)
                    }
                    (Some(back), Some(out)) => {
                        dimension(self.kns, links[out].to) < dimension(self.kns, links[back].to)
                    }
                    _ => is_indirect && own_ports.contains(&input) && !own_ports.contains(&output),
                };
                if shifts { VlMap::from_fn(|_| Vl(1)) } else { VlMap::ZERO }
            })
        };
        let switches = (0..fabric.switch_count()).into_par_iter().map(SwitchId::new).map(table).collect();
        Sl2Vl::PerPort { switches, endpoints: vec![VlMap::ZERO; fabric.endpoints().len()] }
    }
}

/// The switches of each line, without any paths yet.
fn lines(links: &Links, kns: &Kns) -> Vec<Line> {
    let mut lines: Vec<Line> = Vec::new();
    for switch in links.switches().sorted_by_key(|&switch| height(kns, switch)) {
        let Place::Indirect { dimension, line, .. } = kns.places[switch.index()] else { continue };
        lines.resize_with(lines.len().max(line + 1), Line::default);
        let own = links.leaving(switch).iter().filter(|link| is_within_a_line(kns, link));
        lines[line].routers.extend(own.map(|link| link.to).filter(|&to| height(kns, to) == 0));
        lines[line].indirect.push(switch);
        lines[line].dimension = dimension;
    }
    for line in &mut lines {
        line.routers.sort_unstable();
        line.routers.dedup();
    }
    lines
}

fn line_links(links: &Links, kns: &Kns) -> LineLinks {
    let exits = |switch: SwitchId, side: Ordering| {
        let own = links.outgoing(switch).filter(|&link| is_within_a_line(kns, &links[link]));
        let exits = own.map(|link| Exit::of(links, link));
        exits.filter(|exit| height(kns, exit.to).cmp(&height(kns, switch)) == side).collect()
    };
    let all = |side| links.switches().map(|switch| exits(switch, side)).collect();
    LineLinks { down: all(Ordering::Less), up: all(Ordering::Greater), escapes: links.per_switch(None) }
}

impl Paths for DimensionOrder<'_> {
    fn towards(&self, target: SwitchId, dag: &mut PathDag) {
        let mut goal = coordinates(self.kns, target).to_vec();
        let home = self.lines.iter().position(|line| goal.is_empty() && line.indirect.contains(&target));
        if let Some(line) = home.map(|home| &self.lines[home]) {
            // Outside its own line, an indirect switch is reached as that line's hub router is.
            let mut to_indirect = line.indirect.iter().zip(&line.to_indirect);
            let Some((_, paths)) = to_indirect.find(|&(&switch, _)| switch == target) else { return };
            dag.extend(&paths.from_indirect);
            dag.extend(&paths.from_routers);
            goal = coordinates(self.kns, line.routers[0]).to_vec();
            goal[line.dimension] = self.hub[line.dimension];
        }
        if goal.is_empty() {
            return;
        }
        // Packets cross a line only after they have corrected all earlier coordinates.
        let is_on_the_way =
            |line: &&Line| coordinates(self.kns, line.routers[0])[..line.dimension] == goal[..line.dimension];
        let others = self.lines.iter().enumerate().filter(|&(number, _)| Some(number) != home);
        for line in others.map(|(_, line)| line).filter(is_on_the_way) {
            dag.extend(&line.to_routers[goal[line.dimension]].from_indirect);
            dag.extend(&line.to_routers[goal[line.dimension]].from_routers);
        }
        // The remaining indirect switches carry only their own packets.
        for line in &self.lines {
            if line.to_indirect.is_empty() && !is_on_the_way(&line) {
                dag.extend(&line.to_routers[goal[line.dimension]].from_indirect);
            }
            for &switch in &line.indirect {
                if !dag.is_routed(switch) {
                    dag.push(switch, self.within.escapes[switch]);
                }
            }
        }
    }
}
