//! Collectives and training jobs against their closed forms, on an idle fabric.

use crate::support::Scratch;
use crate::{number, routed, routed_tree, simulate};

const MIB: f64 = 1048576.0;

/// In nanoseconds, with headers.
fn time(bytes: f64, gbps: f64) -> f64 {
    bytes * 4122.0 / 4096.0 * 8.0 / gbps
}

#[track_caller]
fn assert_takes(scratch: &Scratch, flags: &str, expected: f64) -> serde_json::Value {
    let json = simulate(scratch, flags);
    let found = number(&json, "/classes/main/iteration_ns");
    assert!((found / expected - 1.0).abs() < 0.03, "{flags}: {found} is not {expected}");
    json
}

#[test]
fn each_collective_takes_its_closed_form_time() {
    let scratch = routed("fat-tree --radix 32 --levels 2");
    // Fifteen ranks on one switch make a full binary tree, three levels below its root.
    let (ranks, size) = (15.0, 15.0 * MIB);
    for (pattern, bytes) in [
        ("all-gather", (ranks - 1.0) / ranks * size),
        ("reduce-scatter", (ranks - 1.0) / ranks * size),
        ("ring-allreduce", 2.0 * (ranks - 1.0) / ranks * size),
        ("ring-allreduce:4", 2.0 * (ranks - 1.0) / ranks * size),
        ("all-to-all", (ranks - 1.0) * size),
        ("concurrent-all-to-all", (ranks - 1.0) * size),
        ("tree-allreduce", 4.0 * 3.0 * size),
        // An inner rank sends each chunk up once and down twice.
        ("tree-allreduce:120", 3.0 * (120.0 + 2.0) / 120.0 * size),
    ] {
        assert_takes(
            &scratch,
            &format!("--traffic {pattern} --size 15MiB --set traffic.sources=0-14"),
            time(bytes, 100.0),
        );
    }
}

#[test]
fn each_kind_of_parallelism_takes_its_closed_form_time() {
    let scratch = routed("gpu-rails");
    let job = |pattern: &str, servers: u32| {
        format!(
            "--traffic {pattern} --set traffic.sources=node0000[0-{}] --size 16MiB --set traffic.training.activations=8MiB",
            servers - 1
        )
    };
    let (compute, gradients, activations) = (1e6, 16.0 * MIB, 8.0 * MIB);
    // One rank has all eight rails of its server.
    let data = compute + time(2.0 * 3.0 / 4.0 * gradients / 8.0, 400.0);
    let json = assert_takes(&scratch, &format!("{} --set traffic.count=3", job("dp=4", 4)), data);
    assert!((number(&json, "/classes/main/waiting_share") - (1.0 - compute / data)).abs() < 0.01);
    // Four microbatches go forward and backward, and the last of each crosses three cables between stages.
    assert_takes(&scratch, &job("pp=4", 4), compute * 7.0 / 4.0 + 6.0 * time(activations / 8.0, 400.0));
    let experts = 8.0 * 2.0 * time(3.0 / 4.0 * activations / 8.0, 400.0);
    assert_takes(&scratch, &job("ep=4", 4), data + experts);
    let within_server = 8.0 * 2.0 * 7.0 / 8.0 * activations * 8.0 / 3600.0;
    assert_takes(
        &scratch,
        &job("tp=8", 4),
        compute + within_server + time(2.0 * 3.0 / 4.0 * gradients, 400.0),
    );
    scratch.lanewright(&format!("simulate tree {}", job("pp=3", 4))).exits(2).says("give dp");
}

#[test]
fn fitted_routes_make_up_for_a_damaged_tree() {
    let flags = "--only 'damaged, baseline' --only 'damaged, fitted' --set classes.dense.size=8MiB \
                 --set classes.experts.size=1MiB --set classes.experts.training.activations=64KiB --json";
    let json = Scratch::new().lanewright(&format!("simulate training {flags}")).exits(0).json();
    let [baseline, fitted] =
        [0, 1].map(|run| number(&json, &format!("/runs/{run}/classes/dense/iteration_ns")));
    assert!(fitted < 0.9 * baseline, "{fitted} {baseline}");
}

#[test]
fn flow_files_of_other_simulators_run_as_a_sheet_of_the_same_flows() {
    let scratch = routed_tree();
    scratch.write("sheet", "source,destination,bytes,time_us\n0,9,20000,1\n20,9,5000,3.5\n");
    scratch.write(
        "htsim",
        "Nodes 32\r\nConnections 2\r\n0->9 id 1 start 1000000 size 20000\r\n20->9 size 5000 start 3.5e6\r\n",
    );
    scratch
        .write("hpcc", "2\n0 9 3 100 20000 2.000001\n20 9 3 100 5000 2.0000035\n\nFirst line: flow count\n");
    scratch.write("older", "2\n0 9 3 20000 2.000001\n20 9 3 5000 2.0000035");
    let run = |pattern: &str| simulate(&scratch, &format!("--traffic {pattern}"));
    ["htsim:htsim", "hpcc:hpcc", "hpcc:older"]
        .iter()
        .for_each(|file| assert_eq!(run(file), run("trace:sheet"), "{file}"));

    let chain = "0->9 start 0 size 1048576 recv_done_trigger 1\n1->10 start 0 size 9 send_done_trigger 1\n\
                 9->20 trigger 1 size 1048576 send_done_trigger 2\n20->0 trigger 2 size 1048576\n\
                 trigger id 1 barrier count 2\ntrigger id 2 multishot\n";
    scratch.write("chain", chain);
    assert!((number(&run("htsim:chain"), "/finished_ns") / time(3.0 * MIB, 100.0) - 1.0).abs() < 0.02);
    for (form, text, why) in [
        ("htsim", chain.replace("count 2", "count 3"), "bad:3: this flow's trigger never starts it"),
        ("htsim", chain.replace("trigger id 2 multishot", ""), "bad:3: no line defines trigger 2"),
        ("htsim", format!("Connections 5\n{chain}"), "truncated"),
        ("hpcc", "3\n0 9 3 100 20000 2.0\n".into(), "truncated"),
        ("hpcc", "2\n0 9 3 100 20000 2.0\n0 9 3 100 200".into(), "bad:3:"),
        ("hpcc", "1\n0 99 3 100 20000 2.0\n".into(), "bad:2: rank 99 has no host"),
    ] {
        scratch.write("bad", text);
        scratch.lanewright(&format!("simulate tree --traffic {form}:bad")).exits(2).says(why);
    }
}
