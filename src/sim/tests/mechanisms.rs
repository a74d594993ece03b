//! The mechanisms on routed fabrics.

use proptest::prelude::*;

use crate::sim::tests::{Bench, assert_near, cases, devices, flood};
use crate::topology::Spec;
use crate::verify;

const HOT_SPOT: &str = "background = { sources = 'rest', destinations = 'rest', load = 0.5 }\n\
    hot = { pattern = 'pairs', sources = '20%', destinations = 'random:1', load = 1.0 }";

fn tree() -> Bench {
    Bench::routed(&Spec::fat_tree(6, 3), "")
}

#[test]
fn each_flag_works_alone_and_says_what_it_turns_on() {
    let flags = ["ib", "dcqcn", "timely", "hpcc", "recc", "srp", "smsrp", "lhrp", "hybrid"]
        .map(|cc| format!("cc = '{cc}'"));
    let others = ["detector = 'ecp'", "isolation = 'arn'", "isolation = 'isolate'", "isolation = 'notify'"];
    for bench in
        [tree(), Bench::routed(&Spec::dragonfly(2, 4, 2), ""), Bench::routed(&Spec::kns(4, 2, 1, 2), "")]
    {
        for flag in flags.iter().map(String::as_str).chain(others) {
            let results = bench.run(&format!("duration = '60us'\n{flag}"), HOT_SPOT);
            assert!(results.deadlock.is_none() && !results.notes.is_empty(), "{flag}");
            assert!(results.counters.values().any(|&count| count > 0.0), "{flag}");
        }
    }
}

#[test]
fn isolation_and_reservations_shield_the_background() {
    let bench = tree();
    let background = |settings| {
        bench.run(&format!("switch.buffer = '32KiB'\n{settings}"), HOT_SPOT).classes["background"].throughput
    };
    assert!(background("") < 0.45 && background("adaptive = 'free'") < 0.3);
    for settings in [
        "isolation = 'arn'",
        "isolation = 'isolate'",
        "cc = 'srp'",
        "cc = 'smsrp'",
        "cc = 'lhrp'",
        "cc = 'hpcc'",
    ] {
        assert!(background(settings) > 0.49, "{settings}");
    }
}

#[test]
fn notifications_expire_when_the_hot_spot_ends() {
    let classes = flood("first", "10-15", "0").replace('}', ", stop = '50us' }")
        + "later = { sources = '10', destinations = '0', load = 0.5, start = '1ms' }";
    let notifications =
        |duration| tree().run(&format!("isolation = 'arn'\nduration = '{duration}'"), &classes).counters;
    assert!(notifications("900us")["arn.notices"] > 0.0);
    assert_eq!(notifications("900us"), notifications("2ms"));
}

#[test]
fn a_dragonfly_reserves_two_vls_that_the_verifier_passes() {
    let bench = Bench::routed(&Spec::dragonfly(2, 4, 2), "");
    let model = bench.model("isolation = 'arn'").unwrap();
    assert!(model.notes[0].contains("VLs 2 to 3"), "{:?}", model.notes);
    for ((_, routing), vls) in model.added_lanes().zip([4, 6]) {
        assert_eq!(routing.sl2vl.vls(), vls);
        assert!(verify::analyse(&bench.fabric, &routing, None, crate::progress::SILENT).verdict.passes());
    }
}

#[test]
fn ecp_spares_the_victims_that_a_threshold_marks() {
    let score = |detector| {
        tree().run(&format!("cc = 'none'\nflow_control = 'pfc'\ndetector = '{detector}'"), HOT_SPOT).counters
    };
    let (threshold, ecp) = (score("threshold"), score("ecp"));
    assert!(threshold["detector.false_positives"] > 100.0 && ecp["detector.true_positives"] > 100.0);
    assert!(ecp["detector.false_positives"] <= threshold["detector.false_positives"] / 5.0);
}

#[test]
fn ecp_cancels_the_flags_of_rerouted_packets() {
    let cancelled = |reevaluate| {
        let settings = format!(
            "detector = 'ecp'\nadaptive = 'restricted'\necn.kmin = '48KiB'\nmultipath.stages = []\necp.reevaluate = {reevaluate}\nduration = '200us'"
        );
        tree().run(&settings, "all = { pattern = 'adversarial', load = 1.0 }").counters["ecp.cancelled"]
    };
    assert!(cancelled(true) > 0.0 && cancelled(false) == 0.0);
}

#[test]
fn multipath_beats_an_adversarial_permutation_and_only_spraying_reorders() {
    let (plain, with_lmc) = (tree(), Bench::routed(&Spec::fat_tree(6, 3), "lmc = 3"));
    let run = |bench: &Bench, settings| {
        let results = bench
            .run(&format!("duration = '200us'\n{settings}"), "all = { pattern = 'adversarial', load = 1.0 }");
        (results.total.throughput, results.packets.out_of_order > 0)
    };
    let (deterministic, reorders) = run(&plain, "");
    assert!(deterministic < 0.4 && !reorders);
    for settings in ["adaptive = 'free'", "adaptive = 'restricted'", "adaptive = 'oblivious'"] {
        assert!(matches!(run(&plain, settings), (0.7.., true)), "{settings}");
    }
    assert!(matches!(run(&with_lmc, "adapter.paths = 'packet'"), (0.7.., true)));
    let (by_flow, reorders) = run(&with_lmc, "adapter.paths = 'flow'");
    assert!(by_flow > 1.2 * run(&with_lmc, "adapter.paths = 'first'").0 && !reorders);
}

#[test]
fn the_trigger_keeps_light_traffic_on_the_tables() {
    let diverted = |settings| tree().run(settings, "all = { load = 0.3 }").counters["adaptive.diverted"];
    assert!(diverted("adaptive = 'restricted'") == 0.0 && diverted("adaptive = 'free'") > 0.0);
}

#[test]
fn a_node_saturates_at_what_its_adapter_takes() {
    let results = Bench::chain(&[4]).run(
        "link.rate = 800\nduration = '60us'\nwarmup = '30us'\n[node]",
        "all = { pattern = 'c1', load = 1.0 }",
    );
    assert_near(results.total.goodput_gbps, 512.0 * 128.0 / 144.0 / (8.0 * 0.2), 0.05);
    assert_near(results.scopes["inter_node"].throughput / results.total.throughput, 0.2, 0.05);
}

proptest! {
    #![proptest_config(cases(40))]

    #[test]
    fn rerouting_and_isolation_lose_nothing(
        devices in devices(),
        mechanism in prop::sample::select(vec![
            "adaptive = 'free'", "adaptive = 'oblivious'", "adaptive = 'restricted'\ndetector = 'ecp'", "isolation = 'arn'",
            "isolation = 'isolate'", "isolation = 'notify'", "isolation = 'arn'\ncc = 'dcqcn'\nadaptive = 'free'",
            "adapter.paths = 'packet'\ncc = 'srp'", "node.accelerators = 2\nisolation = 'arn'",
            "node.accelerators = 2\ncc = 'srp'", "node.accelerators = 2\ncc = 'lhrp'",
        ]),
        seed: u64,
    ) {
        Bench::routed(&Spec::fat_tree(4, 3), "lmc = 1").conserves(&(devices + mechanism), seed);
    }
}
