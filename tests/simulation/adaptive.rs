//! Routes that leave the tables, and what packets out of order cost.

use crate::support::Scratch;
use crate::{number, routed, routed_hdr_tree, simulate};

fn throughput(scratch: &Scratch, flags: &str) -> f64 {
    let json = simulate(scratch, &format!("--load 1 {flags}"));
    assert!(json["deadlock"].is_null(), "{flags}");
    number(&json, "/throughput")
}

#[test]
fn detours_carry_the_worst_traffic_of_a_dragonfly_and_ugal_keeps_the_best() {
    let scratch = routed("dragonfly-1056");
    let run = |flags: &str| throughput(&scratch, &format!("--duration 200us --warmup 120us {flags}"));
    assert!(run("--traffic next-group") < 0.032);
    assert!(run("--traffic next-group --adaptive valiant") > 0.45);
    assert!(run("--traffic next-group --adaptive ugal") > 0.42);
    assert!(run("--adaptive ugal") > 0.98 * run(""));
}

#[test]
fn every_shape_is_proved_and_runs_and_a_vl_too_few_is_refused() {
    for (fabric, least_gain, too_few) in [
        ("dragonfly-72", 3.0, 2),
        ("dragonfly -p 3 -a 6 -g 3 --fail 5 --shuffle", 3.0, 3),
        ("dragonfly-plus-80", 1.4, 1),
        ("hyperx --dims 5,5 -p 4", 1.8, 2),
        ("slim-fly -q 5 --shuffle", 1.4, 2),
    ] {
        let scratch = routed(fabric);
        let run = |mode: &str| {
            throughput(
                &scratch,
                &format!("--traffic next-group --set switch.buffer=32KiB --duration 150us --adaptive {mode}"),
            )
        };
        let [tables, minimal, valiant, ugal] = ["none", "minimal", "valiant", "ugal"].map(run);
        assert!(
            minimal > 0.9 * tables && valiant.min(ugal) > least_gain * tables,
            "{fabric}: {tables} {minimal} {valiant} {ugal}"
        );
        scratch
            .lanewright(&format!("simulate tree --adaptive ugal --set ugal.vls={too_few}"))
            .exits(2)
            .says("close a credit loop");
    }
}

#[test]
fn minimal_paths_are_chosen_on_shapes_that_have_no_port_sets() {
    for fabric in ["kns -k 6 -n 2 -p 1", "torus --dims 6,6 -p 1", "random --switches 36 --degree 4 -p 1"] {
        let scratch = routed(fabric);
        let run = |flags| {
            throughput(&scratch, &format!("--traffic permutation --seeds 3 --duration 200us {flags}"))
        };
        assert!(run("--adaptive minimal") > run(""), "{fabric}");
    }
}

#[test]
fn own_routes_keep_lanes_and_work_with_congestion_control() {
    let scratch = routed("dragonfly-72");
    scratch.lanewright("route tree.topo -o tree --queuing auto --queues 2").exits(0);
    for flags in [
        "--cc ib",
        "--detector ecp",
        "--set switch.queues=fifo",
        "--set node.accelerators=2 --set node.mtu=1024",
    ] {
        assert!(throughput(&scratch, &format!("--duration 60us --adaptive ugal {flags}")) > 0.03, "{flags}");
    }
    scratch.lanewright("simulate tree --adaptive ugal --isolation arn").exits(2).says("choose one");
}

#[test]
fn going_back_costs_goodput_only_where_packets_overtake() {
    let scratch = routed_hdr_tree();
    let run = |flags: &str| {
        simulate(&scratch, &format!("--traffic permutation --load 1 --size 1MiB --duration 300us {flags}"))
    };
    let goes_back = "--set adapter.reordering=go-back-n";
    assert_eq!(run("")["goodput_gbps"], run(goes_back)["goodput_gbps"]);
    let (taken, resent) = (run("--adaptive oblivious"), run(&format!("--adaptive oblivious {goes_back}")));
    assert!(
        taken["notes"].to_string().contains("out of order")
            && !resent["notes"].to_string().contains("out of order")
    );
    assert!(number(&resent, "/goodput_gbps") < 0.6 * number(&taken, "/goodput_gbps"));
    assert!(resent["packets"]["out_of_order"] == 0 && number(&resent, "/counters/adapter.naks") > 100.0);
}
