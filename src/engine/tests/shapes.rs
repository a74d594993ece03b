use itertools::Itertools;

use super::{plan, refusal};
use crate::fabric::{EndpointKind, Guid, Lid, Port, Position};
use crate::topology::Spec;
use crate::topology::spec::Arrangement;

#[test]
fn whole_dragonflies_have_the_exact_load_on_two_vls() {
    let arrangements =
        [Arrangement::Absolute, Arrangement::Relative, Arrangement::Palmtree, Arrangement::Circulant];
    for ((h, load), arrangement) in [(2, 68), (3, 333)].into_iter().cartesian_product(arrangements) {
        let plan = plan(Spec::dragonfly(h, 2 * h, h).grouped(None, arrangement).shuffled(1).fabric(), "");
        assert_eq!((plan.engine(), plan.analysis.vls, plan.load().max_load()), ("dragonfly", 2, load));
        assert!(plan.verdict().any_sl && plan.verdict().switch_lids_deadlock_free && plan.needs_plugin);
    }
}

#[test]
fn parallel_global_cables_share_the_load() {
    let plan =
        plan(Spec::dragonfly(4, 8, 2).grouped(Some(5), Arrangement::Absolute).shuffled(1).fabric(), "");
    // Two groups of 32 hosts, over four cables.
    assert!((256..=280).contains(&plan.load().max_load()), "{:?}", plan.load());
}

#[test]
fn a_dragonfly_plus_is_minimal_on_one_vl() {
    let plan = plan(Spec::dragonfly_plus(3, 3, 3, 2).shuffled(4).fabric(), "");
    assert_eq!(
        (plan.engine(), plan.analysis.vls, plan.load().max_hops, plan.needs_plugin),
        ("dragonfly", 1, 3, false)
    );
}

#[test]
fn every_link_of_a_kns_has_the_closed_form_load() {
    for (k, n, p) in [(5u64, 2, 1), (4, 3, 2), (3, 4, 1)] {
        for (preset, vls) in [("", 2), ("engine = 'kns'", 1)] {
            let plan = plan(Spec::kns(k as u16, n as u16, 1, p as u16).shuffled(7).fabric(), preset);
            assert_eq!((plan.engine(), plan.analysis.vls, plan.needs_plugin), ("kns", vls, vls == 2));
            assert_eq!(
                plan.analysis.link_loads.iter().dedup().collect_vec(),
                [&(p * p * (k - 1) * k.pow(n - 1))]
            );
        }
    }
}

#[test]
fn trees_inside_the_lines_are_no_bottleneck() {
    let plan = plan(Spec::kns(9, 2, 2, 1).shuffled(7).fabric(), "");
    assert_eq!((plan.engine(), plan.load().max_load()), ("kns", 8 * 9));
}

#[test]
fn damaged_shapes_keep_their_engine_and_most_of_their_bisection() {
    for (spec, engine) in [(Spec::dragonfly(3, 6, 3), "dragonfly"), (Spec::kns(12, 2, 1, 1), "kns")] {
        let whole = plan(spec.fabric(), "").load().bisection();
        for seed in 0..4 {
            let plan = plan(spec.clone().failed(1.0).shuffled(seed).fabric(), "");
            assert_eq!(plan.engine(), engine);
            assert!(plan.load().bisection() > 0.92 * whole, "{:?} against {whole}", plan.load());
        }
    }
}

#[test]
fn damaged_shapes_stay_near_their_floor() {
    let shapes = [(Spec::dragonfly(4, 8, 4), 1.2), (Spec::kns(16, 2, 1, 1), 1.3)];
    for ((spec, factor), seed) in shapes.into_iter().cartesian_product(10..13) {
        let plan = plan(spec.failed(2.0).shuffled(seed).fabric(), "");
        let load = plan.load();
        assert!(load.max_load() as f64 <= factor * load.floor() as f64, "{}: {load:?}", plan.engine());
    }
}

#[test]
fn ways_around_faults_close_no_loop_however_many_there_are() {
    let parallel = Spec::dragonfly(1, 5, 2).grouped(Some(4), Arrangement::Circulant);
    let shapes = [Spec::dragonfly(1, 4, 2), Spec::dragonfly(1, 7, 2), parallel, Spec::kns(7, 2, 1, 1)];
    for (spec, percent, seed) in itertools::iproduct!(shapes, [3.0, 8.0, 14.0], 0..6) {
        let Ok(fabric) = crate::topology::generate(&spec.failed(percent).shuffled(seed)) else { continue };
        // This checks delivery and credit loops, for switch LIDs too.
        assert!(plan(fabric, if seed % 2 == 0 { "" } else { "lmc = 1" }).verdict().any_sl);
    }
}

#[test]
fn a_hyperx_is_minimal_on_one_vl() {
    let plan = plan(Spec::hyperx(&[4, 3, 5], 2).shuffled(2).fabric(), "");
    assert_eq!((plan.engine(), plan.analysis.vls, plan.load().max_hops), ("hyperx", 1, 3));
    // A cable of the shortest dimension carries the pairs of p² × (all switches / its length).
    assert_eq!(plan.load().max_load(), 4 * 60 / 3);
}

#[test]
fn adapters_on_crossbars_need_the_second_vl() {
    let fabric = Spec::kns(4, 2, 1, 1).fabric();
    let mut builder = fabric.to_builder();
    for switch in fabric.switch_ids().filter(|&switch| fabric.hosts_of(switch).next().is_none()) {
        builder.switches[switch.index()].ports += 1;
        let (mut node, rate) = builder.endpoints[0].clone();
        (node.kind, node.port_guid, node.lid) = (EndpointKind::Aggregation, Guid(switch.0.into()), Lid::NONE);
        node.position = Position { switch, port: Port(builder.switches[switch.index()].ports) };
        builder.endpoints.push((node, rate));
    }
    let fabric = builder.build().unwrap();
    assert_eq!(plan(fabric.clone(), "").load().max_load(), 12);
    assert!(refusal(fabric, "engine = 'kns'").contains("would close a credit loop"));
}

#[test]
fn a_named_engine_never_falls_back() {
    let dragonfly = Spec::dragonfly(2, 4, 2).fabric();
    assert_eq!(plan(dragonfly.clone(), "vls = 1").engine(), "general");
    assert!(refusal(dragonfly.clone(), "vls = 1\nengine = 'dragonfly'").contains("needs 2 VLs"));
    assert!(refusal(dragonfly, "engine = 'kns'").starts_with("the kns engine does not fit"));
}
