//! The traffic that must stay free of credit loops: where it starts and ends, and which turns it takes.

use itertools::Itertools;
use rayon::prelude::*;

use crate::engine::cdg::{Cdg, Channel, Turn, TurnState};
use crate::engine::link_loads::LinkLoads;
use crate::engine::route_tree::RouteTree;
use crate::engine::{Problem, Scope};
use crate::fabric::{EndpointId, Fabric, Lid, LinkId, Node, PerLink, PerSwitch, Port, SwitchId};
use crate::routing::{Lft, Routing, Sl};

#[derive(Clone, Copy)]
pub(super) struct Destination {
    pub lid: Lid,
    pub switch: SwitchId,
    /// It is set only for a host's lowest LID, which carries the host's load.
    pub host: Option<EndpointId>,
    pub is_protected: bool,
}

pub(in crate::engine) struct ProtectedTraffic {
    /// Every LID in use, those of adapters first.
    pub(super) destinations: Vec<Destination>,
    /// Whether protected traffic starts at a switch.
    pub sends: PerSwitch<bool>,
    /// The VLs on which the traffic that starts at a link's switch enters it, one bit each.
    pub first_vls: PerLink<u16>,
}

impl ProtectedTraffic {
    pub fn new(problem: &Problem, routing: &Routing, scope: Scope) -> ProtectedTraffic {
        let Problem { fabric, links, .. } = *problem;
        let inputs = |switch: SwitchId| {
            let adapters = fabric.endpoints_of(switch).map(|endpoint| fabric[endpoint].position.port);
            adapters.chain((scope == Scope::AllLids).then_some(Port::MANAGEMENT)).collect_vec()
        };
        let inputs: PerSwitch<Vec<Port>> = fabric.switch_ids().map(inputs).collect();
        let first_vls = links.all().iter().map(|link| {
            let vl = |input: Port| {
                routing.sl2vl.row(link.from, input, link.port).vl(Sl(0)).0 % routing.lanes.width
            };
            inputs[link.from].iter().fold(0, |vls, &input| vls | 1 << vl(input))
        });
        ProtectedTraffic {
            destinations: destinations(fabric, scope),
            sends: inputs.iter().map(|inputs| !inputs.is_empty()).collect(),
            first_vls: first_vls.collect(),
        }
    }

    /// The channels of a link that the traffic of its own switch enters.
    pub fn first_channels<'a>(&self, cdg: &'a Cdg, link: LinkId) -> impl Iterator<Item = Channel> + use<'a> {
        set_bits(self.first_vls[link]).map(move |vl| cdg.channel(link, vl))
    }

    /// The turns and the loads of the routes that arrive. The graph is not sorted yet.
    pub fn follow<'a>(&self, problem: &'a Problem, routing: &Routing) -> (Cdg<'a>, LinkLoads<'a>) {
        let empty = Cdg::new(problem.links, &routing.sl2vl, routing.lanes.width);
        let share = self.destinations.len().div_ceil(rayon::current_num_threads().min(8));
        let follow = |part| self.follow_some(problem, &routing.lft, part, empty.clone());
        let whole = self.destinations.par_chunks(share).map(follow).reduce_with(|mut whole, part| {
            whole.0.merge(&part.0);
            whole.1.add_all(&part.1);
            whole
        });
        whole.unwrap_or_else(|| (empty, LinkLoads::idle(problem)))
    }

    fn follow_some<'a>(
        &self,
        problem: &'a Problem,
        lft: &Lft,
        destinations: &[Destination],
        mut cdg: Cdg<'a>,
    ) -> (Cdg<'a>, LinkLoads<'a>) {
        let links = problem.links;
        let (mut tree, mut loads) = (RouteTree::new(links), LinkLoads::idle(problem));
        // The VLs on which packets that came from other switches leave each switch, one bit each.
        let (mut transit_vls, mut flow) = (links.per_switch(0u16), links.per_switch(0));
        for destination in destinations.iter().filter(|destination| destination.is_protected) {
            tree.read(links, lft.column(destination.lid), destination.switch);
            transit_vls.fill(0);
            for (switch, exit) in tree.hops().rev() {
                let Some(next) = tree.exit(exit.to) else { continue };
                for vl in set_bits(transit_vls[switch] | self.first_vls[exit.link]) {
                    let turn = Turn { from: cdg.channel(exit.link, vl), link: next.link };
                    cdg.set(turn, TurnState::Present);
                    transit_vls[exit.to] |= 1 << cdg.next_vl(turn);
                }
            }
            if let Some(host) = destination.host {
                flow.copy_from_slice(problem.traffic.towards(host));
                tree.send(&mut flow, |link, amount| loads.add(link, amount));
            }
        }
        (cdg, loads)
    }
}

fn destinations(fabric: &Fabric, scope: Scope) -> Vec<Destination> {
    let adapters = fabric.switch_ids().flat_map(|switch| fabric.endpoints_of(switch)).map(Node::Endpoint);
    let of_node = |node: Node| {
        let endpoint = if let Node::Endpoint(endpoint) = node { Some(endpoint) } else { None };
        fabric.lids(node).enumerate().map(move |(offset, lid)| Destination {
            lid,
            switch: fabric.position(node).switch,
            host: endpoint.filter(|&endpoint| offset == 0 && fabric[endpoint].is_host()),
            is_protected: endpoint.is_some() || scope == Scope::AllLids,
        })
    };
    adapters.chain(fabric.switch_ids().map(Node::Switch)).flat_map(of_node).collect()
}

/// The numbers of the bits that are set, lowest first.
pub(in crate::engine) fn set_bits(mask: u16) -> impl Iterator<Item = u8> {
    let rests = std::iter::successors(Some(mask), |rest| Some(rest & rest.wrapping_sub(1)));
    rests.take_while(|&rest| rest != 0).map(|rest| rest.trailing_zeros() as u8)
}
