use itertools::Itertools;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{graph, plan, refusal, routed};
use crate::fabric::{Fabric, Links, Node};
use crate::progress::SILENT;
use crate::routing::{PortSets, Restriction, Routing};
use crate::topology::Spec;
use crate::verify;

fn no_shift_has_contention(fabric: &Fabric, routing: &Routing) -> bool {
    let (links, hosts) = (Links::new(fabric), &routing.structure.host_order);
    (1..hosts.len()).all(|shift| {
        let pairs = hosts.iter().zip(hosts.iter().cycle().skip(shift));
        pairs
            .flat_map(|(&from, &to)| routing.path(&links, fabric[from].position.switch, fabric[to].lid))
            .all_unique()
    })
}

#[test]
fn full_trees_have_load_n_minus_k_and_free_shifts_however_numbered() {
    let trees = [
        (Spec::fat_tree(8, 2), 4),
        (Spec::fat_tree(6, 3), 3),
        (Spec::pgft(&[2, 2, 2, 4], &[1, 2, 2, 2], &[1, 1, 1, 1]), 2),
        (Spec::pgft(&[6, 4], &[1, 2], &[1, 3]), 6),
        (Spec::pgft(&[4, 4, 4], &[1, 4, 2], &[1, 1, 2]), 4),
    ];
    for ((spec, k), seed) in trees.into_iter().cartesian_product(1..4) {
        let plan = plan(spec.clone().shuffled(seed).fabric(), "");
        assert!(plan.reason.contains("D-mod-K"), "{spec:?}: {}", plan.reason);
        assert_eq!(plan.load().max_load(), plan.fabric().host_count() as u64 - k, "{spec:?}");
        assert!(no_shift_has_contention(plan.fabric(), &plan.routed.routing), "{spec:?}");
        assert!(plan.verdict().switch_lids_deadlock_free);
    }
}

#[test]
fn a_slimmed_tree_must_have_contention() {
    let (fabric, routing) = routed(Spec::pgft(&[4, 4], &[1, 2], &[1, 1]).fabric(), "");
    assert!(!no_shift_has_contention(&fabric, &routing));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn damaged_trees_are_safe_on_one_vl_for_every_lid_and_every_choice(
        half in 2u16..5, levels in 2u16..4, failed in 0.0..20.0, seed: u64, lmc in 0u8..3,
    ) {
        let fabric = Spec::fat_tree(2 * half, levels).failed(failed).shuffled(seed).fabric();
        let plan = plan(fabric, &format!("lmc = {lmc}"));
        let (fabric, routing) = (plan.fabric(), &plan.routed.routing);
        let sets = PortSets::new(fabric, routing, &Restriction::default());
        let verdict = verify::analyse(fabric, routing, Some(&sets), SILENT).verdict;
        prop_assert_eq!(plan.analysis.vls, 1);
        prop_assert!(verdict.switch_lids_deadlock_free && verdict.any_sl);
        prop_assert_eq!(verdict.adaptive_deadlock_free, Some(true));
    }
}

/// Four leaves of four hosts under two spines.
fn two_levels(spine_hosts: usize, more: &[(usize, usize)]) -> Fabric {
    let cables = (0..4).cartesian_product([4, 4, 5, 5]).chain(more.iter().copied()).collect_vec();
    graph(&[4, 4, 4, 4, spine_hosts, spine_hosts], &cables)
}

#[test]
fn stray_cables_and_hosts_on_spines_are_routed() {
    for fabric in [two_levels(0, &[(0, 1)]), two_levels(0, &[(4, 5)]), two_levels(1, &[])] {
        let plan = plan(fabric, "engine = 'fat-tree'");
        assert!(plan.verdict().switch_lids_deadlock_free);
        // A leaf's 4 hosts send to at most 14 others over 4 cables, 16 on the busiest.
        assert!(plan.load().max_load() <= 17, "{:?}", plan.load());
    }
}

#[test]
fn an_imperfect_tree_spreads_unused_entries_and_offers_every_cable_down() {
    let whole = Spec::pgft(&[16, 6], &[1, 4], &[1, 4]).fabric();
    let damaged = crate::topology::without(&whole, &[], &[Links::new(&whole).all()[0].near()]).unwrap();
    let (fabric, routing) = routed(damaged, "");
    let (links, sets) = (Links::new(&fabric), PortSets::new(&fabric, &routing, &Restriction::default()));
    let (leaves, spines): (Vec<_>, Vec<_>) =
        fabric.switch_ids().partition(|s| routing.structure.levels[s.index()] == 0);
    for (&spine, &leaf) in spines.iter().cartesian_product(&leaves) {
        let trunk = links.leaving(spine).iter().filter(|link| link.to == leaf).map(|link| link.port);
        let (trunk, lids) = (trunk.collect_vec(), fabric.hosts_of(leaf).map(|h| fabric[h].lid).collect_vec());
        let entries = lids.iter().map(|&lid| routing.lft.get(spine, lid)).counts();
        assert!(entries.values().all(|&count| count <= 16 / trunk.len() + 2), "{entries:?}");
        assert!(lids.iter().all(|&lid| sets.choices(spine, lid, routing.lft.get(spine, lid)) == trunk));
    }
    let verdict = verify::analyse(&fabric, &routing, Some(&sets), SILENT).verdict;
    assert_eq!(verdict.adaptive_deadlock_free, Some(true));
}

#[test]
fn a_slow_cable_gets_its_share_unless_rates_are_ignored() {
    let mut builder = Spec::fat_tree(16, 2).fabric().to_builder();
    builder.cables[0].2 = Some("4xQDR".parse().unwrap());
    let slow = builder.cables[0].0;
    let fabric = builder.build().unwrap();
    let links = Links::new(&fabric);
    let link = links.at(slow.switch, slow.port).unwrap();
    let on_slow = |preset| {
        [link, links[link].reverse].map(|link| plan(fabric.clone(), preset).analysis.link_loads[link.index()])
    };
    assert_eq!(on_slow("ignore_rates = true"), [120, 120]);
    // QDR is 32 of a leaf's 732 Gb/s, and so its share of the 960 pairs is 42.
    assert!(on_slow("").iter().all(|&load| load <= 48), "{:?}", on_slow(""));
}

#[test]
fn the_lids_of_a_port_take_disjoint_paths_within_the_restriction() {
    for (preset, first_links) in
        [("lmc = 2", 4), ("lmc = 2\nmultipath.delta = 2", 2), ("lmc = 2\nmultipath.stages = [2]", 1)]
    {
        let (fabric, routing) = routed(Spec::fat_tree(8, 3).shuffled(2).fabric(), preset);
        let links = Links::new(&fabric);
        let source = fabric[routing.structure.host_order[0]].position.switch;
        for &host in &routing.structure.host_order[16..] {
            let paths = fabric
                .lids(Node::Endpoint(host))
                .map(|lid| routing.path(&links, source, lid).collect_vec())
                .collect_vec();
            assert_eq!(paths.iter().map(|path| path[0]).unique().count(), first_links, "{preset}");
            assert!(paths.iter().flat_map(|path| &path[1..3]).all_unique(), "{preset}");
        }
    }
}

#[test]
fn roles_spread_the_routes_to_storage() {
    let fabric = Spec::pgft(&[8, 6], &[1, 4], &[1, 1]).fabric();
    let roles = "roles = [{name = 'storage', hosts = ['node00000*', 'node00004*', 'node00008*', 'node00012*']}, {name = 'rest', hosts = ['*']}]";
    let to_storage = |preset: &str| {
        let load = plan(fabric.clone(), preset)
            .roles
            .into_iter()
            .find(|load| load.from == "rest" && load.to == "storage")
            .unwrap();
        (load.max_load, load.lower_bound)
    };
    assert_eq!(to_storage(roles), (76, 19));
    let (weighted, _) =
        to_storage(&format!("{roles}\ntraffic = [{{from = 'rest', to = 'storage', weight = 100}}]"));
    assert!(weighted <= 24, "{weighted}");
    assert!(
        refusal(fabric.clone(), "traffic = [{from = 'a', to = 'b', weight = 1}]")
            .contains("no [[roles]] entry")
    );
}

#[test]
fn the_tree_engine_refuses_a_ring() {
    assert!(
        refusal(Spec::torus(&[7], 1).fabric(), "engine = 'fat-tree'")
            .starts_with("the fat-tree engine does not fit")
    );
}
