//! No routing has a credit loop for the traffic of switch LIDs, unless the user chooses one.

use itertools::Itertools;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;

use super::plan;
use super::repair::{is_kept, repaired};
use crate::engine::{Ceiling, Preset, multicast};
use crate::fabric::{Fabric, LinkId, Links};
use crate::ops::route::{Options, Plan, reroute};
use crate::progress::SILENT;
use crate::routing::Vl;
use crate::topology::spec::Arrangement;
use crate::topology::{self, Spec};
use crate::verify::{self, Channel};

const ARRANGEMENTS: [Arrangement; 4] =
    [Arrangement::Absolute, Arrangement::Relative, Arrangement::Palmtree, Arrangement::Circulant];

fn without_a_cable(fabric: &Fabric, random: &mut Pcg64Mcg) -> Option<Fabric> {
    let cable = Links::new(fabric).all().choose(random)?.near();
    let fabric = topology::without(fabric, &[], &[cable]).unwrap();
    topology::pieces(&fabric, &Links::new(&fabric)).is_whole().then_some(fabric)
}

/// A KNS, a Dragonfly+ or a dragonfly with up to `percent` of its cables failed.
fn shape(random: &mut Pcg64Mcg, percent: f64) -> Fabric {
    let mut pick = |range: std::ops::RangeInclusive<u16>| random.random_range(range);
    let spec = match pick(0..=5) {
        0 | 1 => Spec::kns(pick(3..=7), 2, 1, pick(1..=2)),
        2 => [Spec::kns(3, 3, 1, 1), Spec::kns(pick(4..=6), 2, 2, 1)][usize::from(pick(0..=1))].clone(),
        3 | 4 => Spec::dragonfly_plus(pick(1..=2), pick(2..=4), pick(2..=4), pick(1..=2)),
        _ => Spec::dragonfly(1, pick(3..=5), pick(1..=2)),
    };
    let spec = spec.shuffled(random.random());
    topology::generate(&spec.clone().failed(random.random_range(0.0..percent)))
        .unwrap_or_else(|_| spec.fabric())
}

fn under(preset: &str, vls: u8, per_port: bool) -> Preset {
    Preset { ceiling: Some(Ceiling { vls, per_port }), ..Preset::from_toml(preset).unwrap() }
}

#[test]
fn every_whole_kns_keeps_the_closed_form_load() {
    let shapes =
        [(3, 2, 1), (7, 2, 1), (3, 4, 1), (4, 2, 2), (6, 2, 2), (9, 2, 2), (4, 3, 2), (8, 2, 3), (16, 2, 2)];
    for ((k, n, s), seed) in shapes.into_iter().cartesian_product(1..3) {
        let plan = plan(Spec::kns(k, n, s, 1).shuffled(seed).fabric(), "");
        let load = u64::from((k - 1) * k.pow(u32::from(n) - 1));
        assert_eq!((plan.engine(), plan.load().max_load()), ("kns", load), "{k} {n} {s}: {}", plan.reason);
    }
}

#[test]
fn every_whole_dragonfly_plus_is_minimal_on_one_vl_by_files() {
    let shapes = [(3, 3, 2, None), (4, 4, 1, None), (2, 4, 2, None), (4, 2, 3, None), (4, 4, 4, Some(5))];
    for ((leaves, spines, h, groups), arrangement) in shapes.into_iter().cartesian_product(ARRANGEMENTS) {
        let spec = Spec::dragonfly_plus(2, leaves, spines, h).grouped(groups, arrangement).shuffled(3);
        let Ok(fabric) = topology::generate(&spec) else { continue };
        let plan = plan(fabric, "");
        let figures = (plan.engine(), plan.analysis.vls, plan.load().max_hops, plan.needs_plugin);
        assert_eq!(figures, ("dragonfly", 1, 3, false), "{spec:?}");
        // One cable carries all pairs between two groups.
        assert!(groups.is_some() || plan.load().max_load() >= u64::from(2 * leaves).pow(2));
    }
}

#[test]
fn no_damage_setting_or_repair_leaves_a_loop() {
    let presets =
        ["", "", "", "vls = 1", "lmc = 1", "queuing = 'auto'\nqueues = 2", "lanes = [{name = 'a', sl = 3}]"];
    let history = |seed: u64| {
        let random = &mut Pcg64Mcg::seed_from_u64(seed);
        let preset = *presets.choose(random).unwrap();
        let mut old = plan(shape(random, 6.0), preset);
        assert!(preset != "vls = 1" || (old.analysis.vls, old.needs_plugin) == (1, false), "seed {seed}");
        let mut kept = Vec::new();
        for _ in 0..3 {
            let Some(fabric) = without_a_cable(old.fabric(), random) else { continue };
            old = repaired(&old, fabric, f64::from(random.random_range(0..2u8))).0;
            assert!(old.verdict().switch_lids_deadlock_free, "seed {seed}: {}", old.reason);
            kept.push(is_kept(&old));
        }
        kept
    };
    let kept: Vec<bool> = (0..120).into_par_iter().flat_map_iter(history).collect();
    let count = kept.iter().filter(|&&kept| kept).count();
    assert!(count * 10 >= kept.len() * 9, "{count} of {} repairs kept the old routes", kept.len());
}

#[test]
fn making_room_for_multicast_leaves_no_loop() {
    let candidates = |seed: u64| {
        let random = &mut Pcg64Mcg::seed_from_u64(seed);
        let text = *["", "vls = 1", "engine = 'general'"].choose(random).unwrap();
        let (plan, preset) = (plan(shape(random, 8.0), text), Preset::from_toml(text).unwrap());
        let (fabric, routing, links) = (plan.fabric(), &plan.routed.routing, Links::new(plan.fabric()));
        let unicast = verify::dependencies(fabric, routing);
        let channel = |(link, vl): (LinkId, Vl)| Channel { link, vl };
        let depends = |from, to| unicast.contains(&links, channel(from), channel(to));
        let moved = multicast::make_room(fabric, &links, routing, &preset, &depends).take(2);
        let verdicts = moved.map(|(_, moved)| verify::analyse(fabric, &moved, None, SILENT).verdict);
        verdicts
            .inspect(|verdict| assert!(verdict.passes() && verdict.switch_lids_deadlock_free, "seed {seed}"))
            .count()
    };
    assert!((0..30).into_par_iter().map(candidates).sum::<usize>() >= 45);
}

#[test]
fn tables_with_the_loop_repair_into_tables_without_it() {
    // The published routing, stored under the default preset as earlier releases did.
    let mut old = plan(Spec::kns(4, 2, 1, 1).fabric(), "engine = 'kns'");
    assert!(!old.verdict().switch_lids_deadlock_free);
    old.routed.routing.provenance.preset = Preset::default().to_toml().unwrap();
    let damaged = without_a_cable(old.fabric(), &mut Pcg64Mcg::seed_from_u64(1)).unwrap();
    for fabric in [old.fabric().clone(), damaged] {
        let new = reroute(&old.routed, fabric, &Options::new(&under("", 1, false)), 0.0).unwrap();
        assert!(
            new.passes() && new.verdict().switch_lids_deadlock_free && !new.needs_plugin,
            "{}",
            new.reason
        );
    }
}

#[test]
fn no_routing_or_repair_exceeds_the_ceiling() {
    let specs = [Spec::kns(4, 2, 1, 1), Spec::dragonfly(1, 4, 2), Spec::torus(&[4, 5], 1)];
    let presets = ["", "vls = 8", "queuing = 'dbbm'\nqueues = 2"];
    for (spec, text) in specs.iter().cartesian_product(presets) {
        let free = plan(spec.fabric(), text);
        for (vls, per_port) in [(2, false), (2, true), (3, true), (8, false)] {
            let preset = under(text, vls, per_port);
            let repaired = reroute(&free.routed, spec.fabric(), &Options::new(&preset), 0.0).unwrap();
            for plan in [Plan::new(spec.fabric(), &preset).unwrap(), repaired] {
                assert!(plan.passes() && plan.verdict().switch_lids_deadlock_free, "{spec:?} {text}");
                assert!(
                    plan.routed.routing.sl2vl.vls() <= vls && (per_port || !plan.needs_plugin),
                    "{spec:?} {text}"
                );
            }
        }
        let roomy = Plan::new(spec.fabric(), &under(text, 15, true)).unwrap();
        assert!(roomy.routed.routing == free.routed.routing, "a ceiling offers nothing: {spec:?} {text}");
    }
}

#[test]
fn a_preset_above_the_ceiling_is_refused_by_name() {
    let (kns, dragonfly) = (Spec::kns(4, 2, 1, 1), Spec::dragonfly(1, 4, 2));
    for (spec, preset, expected) in [
        (&kns, under("queuing = 'dbbm'", 2, true), "need 4 VLs, but the deployment carries only 2"),
        (&kns, under("queuing = 'iodet'", 8, false), "iodet needs the plugin"),
        (&dragonfly, under("engine = 'dragonfly'", 8, false), "the deployment loads files"),
        (&dragonfly, under("engine = 'dragonfly'", 1, true), "the deployment carries 1"),
    ] {
        let message = Plan::new(spec.fabric(), &preset).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}
