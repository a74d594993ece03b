use itertools::Itertools;
use petgraph::graphmap::DiGraphMap;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;

use super::{damaged_fabric, graph, plan, random_fabric, routed};
use crate::engine::Preset;
use crate::engine::cdg::{Cdg, Turn};
use crate::fabric::{EndpointKind, LinkId, Links, Node};
use crate::ops::route::{Options, route};
use crate::routing::{Sl2Vl, VlMap};
use crate::topology::Spec;

/// `LANEWRIGHT_CAMPAIGN=10000` runs it in full.
#[test]
fn campaign_every_connected_fabric_is_routed_within_any_budget() {
    let count = std::env::var("LANEWRIGHT_CAMPAIGN").map_or(200, |count| count.parse().unwrap());
    (0..count).into_par_iter().for_each(|seed: u64| {
        let random = &mut Pcg64Mcg::seed_from_u64(seed);
        let mut builder =
            if seed.is_multiple_of(2) { random_fabric(random, 24) } else { damaged_fabric(random) }
                .to_builder();
        if seed.is_multiple_of(7) {
            builder
                .endpoints
                .iter_mut()
                .step_by(3)
                .for_each(|(endpoint, _)| endpoint.kind = EndpointKind::Aggregation);
        }
        let budget = *[1, 1, 2, 3, 8].choose(random).unwrap();
        let engine = ["auto", "general"].choose(random).unwrap();
        let preset = format!(
            "# seed {seed}\nengine = '{engine}'\nvls = {budget}\nlmc = {}",
            u8::from(seed.is_multiple_of(5))
        );
        let plan = plan(builder.build().unwrap(), &preset);
        assert!(plan.routed.routing.sl2vl.vls() <= budget, "{preset}");
        assert!(plan.verdict().any_sl || budget > 2, "{preset}");
        assert!(budget > 1 || !plan.needs_plugin, "{preset}");
    });
}

#[test]
fn by_default_it_needs_neither_the_plugin_nor_path_sls() {
    let plan = plan(Spec::torus(&[4, 5], 2).fabric(), "");
    assert_eq!(
        (plan.engine(), plan.analysis.vls, plan.needs_plugin, plan.needs_path_sls),
        ("general", 1, false, false)
    );
    assert!(plan.reason.contains("no fat-tree, dragonfly, KNS or HyperX"));
}

#[test]
fn path_sls_are_the_same_both_ways() {
    let plan = plan(Spec::random(48, 4, 2).fabric(), "vls = 8");
    assert!(plan.needs_path_sls, "{}", plan.reason);
    let (fabric, routing) = (plan.fabric(), &plan.routed.routing);
    for [a, b] in fabric.hosts().map(Node::Endpoint).array_combinations() {
        assert_eq!(routing.sl(fabric, a, fabric.lid(b)), routing.sl(fabric, b, fabric.lid(a)));
    }
}

#[test]
fn a_lone_switch_and_a_fabric_without_hosts_are_routed() {
    for engine in ["auto", "general"] {
        assert_eq!(plan(graph(&[3], &[]), &format!("engine = '{engine}'")).load().max_load(), 0);
        // Only a running subnet manager has a use for such routes, before the first host is up.
        let preset = Preset::from_toml(&format!("engine = '{engine}'\nqueuing = 'auto'")).unwrap();
        let mut ring = graph(&[0, 0, 0], &[(0, 1), (1, 2), (2, 0)]);
        ring.assign_lids(0, &[]).unwrap();
        assert!(route(ring, &Options { is_live: true, ..Options::new(&preset) }).unwrap().passes());
    }
}

#[test]
fn the_lids_of_a_port_leave_a_torus_switch_by_different_links() {
    let (fabric, routing) = routed(Spec::torus(&[4, 4], 1).fabric(), "engine = 'general'\nlmc = 1\nvls = 2");
    let differs = |(host, switch)| {
        !fabric.lids(Node::Endpoint(host)).map(|lid| routing.lft.get(switch, lid)).all_equal()
    };
    let differing =
        fabric.hosts().cartesian_product(fabric.switch_ids()).filter(|&pair| differs(pair)).count();
    // From 11 of the 16 switches, two shortest paths start differently.
    assert!(differing >= 16 * 8, "{differing}");
}

#[test]
fn turns_are_refused_exactly_when_they_close_a_cycle() {
    for seed in 0..30 {
        let random = &mut Pcg64Mcg::seed_from_u64(seed);
        let links = Links::new(&random_fabric(random, 10));
        let mut cdg = Cdg::new(&links, &Sl2Vl::uniform(VlMap::ZERO), 1);
        let mut twin = DiGraphMap::<LinkId, ()>::new();
        for _ in 0..200 {
            let from = LinkId::new(random.random_range(0..links.len()));
            let link = LinkId::new(random.random_range(links.range(links[from].to)));
            let _ = (twin.add_node(from), twin.add_node(link));
            let fits = !petgraph::algo::has_path_connecting(&twin, link, from, None);
            assert_eq!(cdg.insert(Turn { from: cdg.channel(from, 0), link }), fits);
            if fits {
                twin.add_edge(from, link, ());
            }
        }
    }
}

#[test]
fn a_large_random_graph_stays_within_twice_its_floor_on_one_vl() {
    let plan = plan(Spec::random(400, 8, 1).shuffled(1).fabric(), "");
    assert!(plan.load().max_load() <= 2 * plan.load().floor(), "{:?}", plan.load());
}
