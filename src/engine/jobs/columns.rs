//! The columns of the jobs' hosts, and the all-pairs load that their changes shift between links.

use rayon::prelude::*;

use crate::engine::Problem;
use crate::engine::route_tree::RouteTree;
use crate::engine::tuning::jobs::{ALL_PAIRS_HEADROOM, ALL_PAIRS_LIMIT, ALL_PAIRS_PRICE};
use crate::fabric::{EndpointId, LinkId, Links, PerLink, PerSwitch, Port, SwitchId};
use crate::routing::Lft;

pub(super) struct Column {
    pub target: SwitchId,
    /// By switch.
    pub ports: Vec<u8>,
    pub baseline: Vec<u8>,
    /// Under an up/down order: whether a switch's baseline route only descends.
    pub descends: PerSwitch<bool>,
    /// The hosts whose routes to this one leave each switch.
    pub senders: PerSwitch<u16>,
}

pub(super) struct Columns<'a> {
    links: &'a Links,
    pub all: Vec<Column>,
    /// The pairs of hosts that each link has gained.
    gained: PerLink<i32>,
    /// The inverse of the gain that is tolerated.
    per_headroom: f32,
    /// A gain that no move may exceed.
    most_gained: i32,
}

impl<'a> Columns<'a> {
    /// With `is_limited`, all-pairs load may rise only so far. Otherwise it only has a price.
    pub fn new(
        problem: &Problem<'a>,
        lft: &Lft,
        hosts: &[EndpointId],
        ranks: Option<&PerSwitch<u32>>,
        is_limited: bool,
    ) -> Columns<'a> {
        let Problem { fabric, links, .. } = *problem;
        let own: PerSwitch<u16> =
            links.switches().map(|switch| fabric.hosts_of(switch).count() as u16).collect();
        let column = |tree: &mut RouteTree, &host: &EndpointId| {
            let (target, ports) = (fabric[host].position.switch, lft.column(fabric[host].lid));
            tree.read(links, ports, target);
            let (mut senders, mut descends) = (own.clone(), links.per_switch(true));
            for (switch, exit) in tree.hops().rev() {
                senders[exit.to] += senders[switch];
                descends[switch] = ranks.is_some_and(|ranks| ranks[exit.to] > ranks[switch]);
            }
            Column { target, ports: ports.to_vec(), baseline: ports.to_vec(), descends, senders }
        };
        let all: Vec<Column> = hosts.par_iter().map_with(RouteTree::new(links), column).collect();

        // The busiest link carries at least the mean of all links, and that of any one switch's links.
        let count = fabric.host_count() as f32;
        let hops = all
            .first()
            .map_or(0.0, |first| first.senders.iter().map(|&own| f32::from(own)).sum::<f32>() - count);
        let of_switch = |(switch, &own): (SwitchId, &u16)| {
            f32::from(own) * (count - f32::from(own)) / links.leaving(switch).len().max(1) as f32
        };
        let fullest = f32::from(own.iter().copied().max().unwrap_or(0));
        let peak: f32 = own.entries().map(of_switch).fold(hops * count / links.len().max(1) as f32, f32::max);
        Columns {
            links,
            all,
            gained: links.per_link(0),
            per_headroom: 1.0 / (ALL_PAIRS_HEADROOM * peak).max(1.0),
            most_gained: if is_limited {
                (ALL_PAIRS_LIMIT * peak).max(4.0 * fullest) as i32
            } else {
                i32::MAX
            },
        }
    }

    /// `None` at the destination's own switch.
    #[inline]
    pub fn exit(&self, destination: usize, switch: SwitchId) -> Option<LinkId> {
        self.links.at(switch, Port(self.all[destination].ports[switch.index()]))
    }

    pub fn baseline_exit(&self, destination: usize, switch: SwitchId) -> Option<LinkId> {
        self.links.at(switch, Port(self.all[destination].baseline[switch.index()]))
    }

    #[inline]
    pub fn path(&self, destination: usize, from: SwitchId) -> impl Iterator<Item = LinkId> {
        std::iter::successors(self.exit(destination, from), move |&link| {
            self.exit(destination, self.links[link].to)
        })
    }

    /// Gives the former exit of the link's switch. The route from its far end must not lead back.
    pub fn set_exit(&mut self, destination: usize, link: LinkId) -> LinkId {
        let switch: SwitchId = self.links[link].from;
        let former: LinkId = self.exit(destination, switch).unwrap_or(link);
        if former != link {
            self.shift(destination, switch, -1);
            self.all[destination].ports[switch.index()] = self.links[link].port.0;
            self.shift(destination, switch, 1);
        }
        former
    }

    /// Takes all that leaves a switch off the links of its route, or with `sign` 1 puts it on them.
    pub fn shift(&mut self, destination: usize, mut switch: SwitchId, sign: i32) {
        let column: &mut Column = &mut self.all[destination];
        let amount: i32 = sign * i32::from(column.senders[switch]);
        while let Some((link, next)) = self.links.step(switch, Port(column.ports[switch.index()])) {
            self.gained[link] += amount;
            column.senders[next] = (i32::from(column.senders[next]) + amount) as u16;
            switch = next;
        }
    }

    /// Gives a column other entries, all of which must arrive.
    pub fn replace(&mut self, destination: usize, ports: &[u8], tree: &mut RouteTree) {
        if self.all[destination].ports != ports {
            tree.read(self.links, ports, self.all[destination].target);
            tree.hops().for_each(|(_, exit)| _ = self.set_exit(destination, exit.link));
        }
    }

    /// The price of `pairs` more on a link. It rises with the square of the share of the headroom that is used.
    #[inline]
    pub fn price(&self, link: LinkId, pairs: i32) -> f32 {
        if self.gained[link] + pairs > self.most_gained {
            return f32::INFINITY;
        }
        let used: f32 = (self.gained[link] + pairs).max(0) as f32 * self.per_headroom;
        ALL_PAIRS_PRICE * used * used / (1.0 + used * used)
    }
}
