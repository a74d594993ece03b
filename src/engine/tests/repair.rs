use itertools::Itertools;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::{damaged_fabric, plan, random_fabric};
use crate::engine::Preset;
use crate::fabric::{Fabric, Guid, Lid, Links, Node};
use crate::ops::route::{Changes, Options, Plan, reroute};
use crate::progress::SILENT;
use crate::routing::PortSets;
use crate::topology::{self, Spec};
use crate::verify;

#[track_caller]
pub(super) fn repaired(old: &Plan, fabric: Fabric, rebalance: f64) -> (Plan, Changes) {
    let preset = Preset::from_toml(&old.routed.routing.provenance.preset).unwrap();
    let plan = reroute(&old.routed, fabric, &Options::new(&preset), rebalance).unwrap();
    assert!(plan.passes(), "{}: {:?}", plan.reason, plan.verdict());
    let changes = plan.changes.clone().unwrap();
    (plan, changes)
}

pub(super) fn is_kept(plan: &Plan) -> bool {
    plan.reason.starts_with("the old routes are kept")
}

#[test]
fn only_entries_whose_path_crossed_the_cable_change() {
    for spec in [Spec::fat_tree(4, 3), Spec::dragonfly(2, 4, 2), Spec::kns(4, 2, 1, 1)] {
        let old = plan(spec.shuffled(1).fabric(), "");
        let (fabric, links) = (old.fabric(), Links::new(old.fabric()));
        for (index, link) in links.all().iter().enumerate().filter(|(_, link)| link.from < link.to).step_by(3)
        {
            let (new, changes) = repaired(&old, topology::without(fabric, &[], &[link.near()]).unwrap(), 0.0);
            assert!(is_kept(&new), "{}", new.reason);
            let (before, after) = (&old.routed.routing, &new.routed.routing);
            let entries = fabric.switch_ids().cartesian_product(fabric.nodes().map(|node| fabric.lid(node)));
            let changed =
                entries.filter(|&(switch, lid)| before.lft.get(switch, lid) != after.lft.get(switch, lid));
            let crossed = |(switch, lid)| {
                before.path(&links, switch, lid).any(|l| l.index() == index || l == link.reverse)
            };
            let counts = changed.counts_by(crossed);
            assert_eq!((changes.broken, changes.forced), (counts[&true], *counts.get(&false).unwrap_or(&0)));
            assert_eq!(changes.entries, changes.broken + changes.forced);
            let moves_a_host = fabric.hosts().map(|host| fabric[host].lid).any(|lid| {
                fabric.switch_ids().any(|switch| {
                    before.lft.get(switch, lid) != after.lft.get(switch, lid) && !crossed((switch, lid))
                })
            });
            assert!(!moves_a_host || old.engine() == "kns", "{}: {changes:?}", old.engine());
            assert!(new.verdict().switch_lids_deadlock_free);
        }
    }
}

#[test]
fn one_failure_after_another_leaves_any_fabric_safe() {
    let mut kept = Vec::new();
    for seed in 0..60u64 {
        let random = &mut Pcg64Mcg::seed_from_u64(seed);
        let fabric = if seed.is_multiple_of(3) { random_fabric(random, 16) } else { damaged_fabric(random) };
        let mut old =
            plan(fabric, ["", "vls = 2", "lmc = 1", "queuing = 'auto'\nqueues = 2"].choose(random).unwrap());
        for _ in 0..3 {
            let cable = Links::new(old.fabric()).all().choose(random).unwrap().near();
            let fabric = topology::without(old.fabric(), &[], &[cable]).unwrap();
            if topology::pieces(&fabric, &Links::new(&fabric)).is_whole() {
                old = repaired(&old, fabric, f64::from(random.random_range(0..2u8))).0;
                kept.push(is_kept(&old));
            }
        }
    }
    assert!(kept.iter().filter(|&&kept| kept).count() * 10 >= kept.len() * 8, "{kept:?}");
}

#[test]
fn an_absent_host_keeps_its_lid_and_a_stranger_does_not_get_it() {
    let old = plan(Spec::fat_tree(6, 2).fabric(), "");
    let mut builder = old.fabric().to_builder();
    let gone = builder.endpoints[0].0.clone();
    builder.endpoints[0].0.port_guid = Guid(7);
    let (second, changes) = repaired(&old, builder.build().unwrap(), 0.0);
    let stranger = second.fabric().lid(second.fabric().by_port_guid(Guid(7)).unwrap());
    assert_ne!(stranger, gone.lid);
    assert_eq!(second.routed.routing.lft.column(stranger), old.routed.routing.lft.column(gone.lid));
    assert_eq!((changes.entries, changes.added, changes.ports), (9, 9, 2));

    let mut returned = old.fabric().clone();
    returned.nodes().for_each(|node| returned.set_lid(node, Lid::NONE));
    let (third, _) = repaired(&second, returned, 0.0);
    assert_eq!(third.fabric(), old.fabric());
}

#[test]
fn a_replaced_switch_takes_over_the_tables() {
    let old = plan(Spec::dragonfly(2, 4, 2).fabric(), "");
    let mut builder = old.fabric().to_builder();
    (builder.switches[9].guid, builder.switches[9].port_guid) = (Guid(7), Guid(7));
    let (new, changes) = repaired(&old, builder.build().unwrap(), 0.0);
    assert_eq!((changes.broken, changes.forced, changes.added), (0, 0, 108 + 35));
    assert_eq!(new.load().max_load(), 68);
    assert!(matches!(new.fabric().by_port_guid(Guid(7)), Some(Node::Switch(_))));
}

#[test]
fn hosts_that_swap_places_change_entries() {
    let old = plan(Spec::fat_tree(4, 2).fabric(), "");
    let mut builder = old.fabric().to_builder();
    let (a, b) = (builder.endpoints[0].0.position, builder.endpoints[7].0.position);
    (builder.endpoints[0].0.position, builder.endpoints[7].0.position) = (b, a);
    let (new, changes) = repaired(&old, builder.build().unwrap(), 0.0);
    let (before, after) = (&old.routed.routing.lft, &new.routed.routing.lft);
    let entries = old.fabric().switch_ids().cartesian_product((1..=before.top().0).map(Lid));
    let differing =
        entries.filter(|&(switch, lid)| before.get(switch, lid) != after.get(switch, lid)).count();
    assert!(differing >= 8);
    assert_eq!((changes.entries, changes.broken), (differing, differing));
}

#[test]
fn a_tree_that_loses_and_regains_any_switch_stays_balanced_and_adaptive() {
    let old = plan(Spec::fat_tree(8, 3).fabric(), "");
    for switch in old.fabric().switch_ids().rev().step_by(3) {
        let damaged = topology::without(old.fabric(), &[switch], &[]).unwrap();
        let (second, _) = repaired(&old, damaged, 0.0);
        assert!(second.load().max_load() <= second.load().floor() * 5 / 3, "{:?}", second.load());
        let (third, _) = repaired(&second, old.fabric().clone(), 2.0);
        assert!(is_kept(&second) && is_kept(&third), "{}; {}", second.reason, third.reason);
        let (fabric, routing) = (third.fabric(), &third.routed.routing);
        let sets = PortSets::new(fabric, routing, &routing.structure.restriction);
        assert!(!sets.is_empty());
        assert_eq!(
            verify::analyse(fabric, routing, Some(&sets), SILENT).verdict.adaptive_deadlock_free,
            Some(true)
        );
    }
}
