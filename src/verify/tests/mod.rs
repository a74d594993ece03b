//! The verifier against twins that follow every packet on its own.

mod choices;
mod multicast;
mod short_cuts;
mod sl_classes;
mod tables;
mod twin;

use std::collections::{BTreeMap, HashSet};

use itertools::{Itertools, iproduct};
use petgraph::graphmap::DiGraphMap;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::*;
use crate::engine::tests::{graph, random_fabric, routed};
use crate::fabric::{EndpointKind, Peer, Position, SwitchId};
use crate::routing::{Lft, MulticastGroup, PathSl, Restriction, Sl, Sl2Vl, SwitchSl2Vl, Vl, VlMap};
use crate::topology::Spec;
use twin::*;

/// Some of its adapters are aggregation nodes, and one fabric in four has two LIDs for each.
fn mixed_fabric(random: &mut Pcg64Mcg, most: usize) -> Fabric {
    let mut builder = random_fabric(random, most).to_builder();
    builder
        .endpoints
        .iter_mut()
        .skip(2)
        .step_by(4)
        .for_each(|(endpoint, _)| endpoint.kind = EndpointKind::Aggregation);
    let mut fabric = builder.build().unwrap();
    fabric.assign_lids(u8::from(random.random_ratio(1, 4)), &[]).unwrap();
    fabric
}

fn ring(switches: usize) -> Fabric {
    let cables = (0..switches).map(|s| (s, (s + 1) % switches)).collect_vec();
    graph(&vec![1; switches], &cables)
}

/// A ring whose cables lie on ports in all four words of a port mask.
fn wide_ring(seed: u64) -> Fabric {
    let cables = (0..4).flat_map(|s| [(s, (s + 1) % 4); 100]).collect_vec();
    let mut fabric = Spec::graph(&[3, 2, 0, 3], &cables).shuffled(seed).fabric();
    fabric.assign_lids(0, &[]).unwrap();
    fabric
}

/// Shortest paths with ties broken at random, which often have credit loops.
fn shortest_paths(fabric: &Fabric, random: &mut Pcg64Mcg) -> Routing {
    let links = Links::new(fabric);
    let mut lft = Lft::new(fabric.switch_count(), fabric.top_lid()).unwrap();
    for node in fabric.nodes() {
        let target = fabric.position(node);
        let distance = links.distances([target.switch]);
        for (lid, switch) in fabric.lids(node).cartesian_product(fabric.switch_ids()) {
            let closer = links
                .leaving(switch)
                .iter()
                .filter(|link| distance[link.to.index()] < distance[switch.index()]);
            lft.set(switch, lid, closer.collect_vec().choose(random).map_or(target.port, |link| link.port));
        }
    }
    Routing::new(fabric, lft)
}

fn scramble(fabric: &Fabric, routing: &mut Routing, random: &mut Pcg64Mcg) {
    for _ in 0..random.random_range(0..6) / 3 * 3 {
        let switch = SwitchId::new(random.random_range(0..fabric.switch_count()));
        let port = *[random.random_range(0..=fabric[switch].ports + 1), 1, 255].choose(random).unwrap();
        routing.lft.set(switch, Lid(random.random_range(1..=fabric.top_lid().0)), Port(port));
    }
    scramble_lanes(fabric, routing, random);
}

fn scramble_lanes(fabric: &Fabric, routing: &mut Routing, random: &mut Pcg64Mcg) {
    let vls: &[u8] =
        [&[0][..], &[0, 1], &[0, 1, 2, 3], &[0, 0, 0, 0, 1, 1, 1, 1, 1, 15]].choose(random).unwrap();
    let period = random.random_range(1..4);
    let row = |random: &mut Pcg64Mcg| {
        let own = (0..period).map(|_| Vl(*vls.choose(random).unwrap())).collect_vec();
        VlMap::from_fn(|sl| own[usize::from(sl.0) % period])
    };
    routing.sl2vl = match random.random_range(0..5) {
        0 | 1 => Sl2Vl::uniform(row(random)),
        // Two lanes of two VLs, each used in its own way.
        2 => {
            let mut row = || {
                let shifts = [0.03, 0.5].map(|chance| u8::from(random.random_bool(chance)));
                VlMap::from_fn(|sl| Vl(sl.0 % 2 * 2 + shifts[usize::from(sl.0 + period as u8) % 2]))
            };
            let switches =
                fabric.switches().iter().map(|s| SwitchSl2Vl::from_fn(s.ports, |_, _| row())).collect();
            Sl2Vl::PerPort { switches, endpoints: fabric.endpoints().iter().map(|_| row()).collect() }
        }
        _ => Sl2Vl::PerPort {
            switches: fabric
                .switches()
                .iter()
                .map(|s| SwitchSl2Vl::from_fn(s.ports, |_, _| row(random)))
                .collect(),
            endpoints: fabric.endpoints().iter().map(|_| row(random)).collect(),
        },
    };
    if random.random_bool(0.5) {
        let lowest = random.random_range(0..3);
        let sls = (0..9).map(|_| Sl(random.random_range(lowest..3))).collect();
        let mut table = PathSl::by_class(fabric, |node| fabric.node_index(node) as u16 % 3, 3, sls);
        // A port's second LID has SLs of its own.
        for lid in fabric.nodes().flat_map(|node| fabric.lids(node).skip(1)) {
            table.destination_class[lid.index()] = random.random_range(0..3);
        }
        routing.path_sl = Some(table);
    }
}
