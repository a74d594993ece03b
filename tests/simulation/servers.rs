//! Servers with several adapters, in `[node]` and in GOAL schedules.

use crate::{number, routed, routed_tree, simulate};

#[test]
fn a_node_is_a_server_of_the_fabric() {
    // Ranks 0 and 1 are accelerators of one server, although its adapters are on different leaves.
    let scratch = routed("gpu-rails");
    scratch.write("t.csv", "0,1,64KiB\n0,8,64KiB\n");
    let flags = "--traffic trace:t.csv --set node.preset=nvlink --set node.adapters=8 --set measure.links=99";
    let json = simulate(&scratch, flags);
    assert!(json["notes"].to_string().contains("64 with 8"), "{}", json["notes"]);
    assert_eq!(
        [&json["scopes"]["intra_node"]["messages"], &json["scopes"]["inter_node"]["messages"]],
        [1, 1]
    );
    // The first accelerators of two servers share a rail, so their packets cross one leaf and no spine.
    let links = json["links"].as_array().unwrap().iter();
    let used = links.filter(|link| link["utilisation"].as_f64() > Some(0.0));
    let from_switches = used
        .filter(|link| ["leaf", "spine"].iter().any(|kind| link["from"].as_str().unwrap().starts_with(kind)));
    assert_eq!(from_switches.count(), 1);
}

#[test]
fn a_faster_interconnect_leaves_the_adapters_link_alone() {
    let flags =
        "--traffic off-node:1 --load 1 --size 4KiB --duration 150us --warmup 75us --set link.rate=1600";
    let scratch = routed("fat-tree --radix 4 --levels 2");
    let json = simulate(&scratch, &format!("{flags} --set node.preset=nvlink"));
    let per_node = 8.0 * number(&json, "/throughput_gbps");
    assert!((400.0..515.0).contains(&per_node), "{per_node}");
}

#[test]
fn congestion_control_and_isolation_shield_victims_behind_nodes() {
    let scratch = routed_tree();
    let victims = |flags: &str| {
        let node = "--set node.accelerators=1 --set node.mtu=1024 --set node.rate=100";
        let traffic = "--traffic hotspot:0.5 --load 0.6 --size 4KiB --duration 2ms --warmup 1ms";
        number(&simulate(&scratch, &format!("{node} {traffic} {flags}")), "/classes/background/throughput")
    };
    assert!(victims("") < 0.5);
    for flags in ["--cc ib", "--cc hpcc", "--isolation arn"] {
        assert!(victims(flags) > 0.57, "{flags}");
    }
}

#[test]
fn a_goal_rank_sends_by_each_of_its_adapters() {
    let scratch = routed("gpu-rails");
    let block = |verb: &str| -> String {
        let task = |nic: u64| format!("l{nic}: {verb} tag {} nic {nic}\n", (nic + 1) << 40);
        (0..4).map(task).collect()
    };
    let (sends, receives) = (block("send 16777216b to 1"), block("recv 16777216b from 0"));
    scratch.write("p.goal", format!("num_ranks 2\nrank 0 {{\n{sends}}}\nrank 1 {{\n{receives}}}\n"));
    // 16 MiB and its headers take 337.7 µs at 400 Gb/s.
    let time = number(&simulate(&scratch, "--traffic goal:p.goal"), "/finished_ns");
    assert!((337e3..339e3).contains(&time), "{time}");
}

#[test]
fn a_wildcard_that_takes_another_receives_message_is_named() {
    let scratch = routed_tree();
    let schedule = |delay: u32| {
        format!(
            "num_ranks 3\nrank 0 {{\na: recv 8b from -1 tag -1\nb: recv 8b from 2 tag 9\nb requires a\n}}\n\
             rank 1 {{\na: calc 5000\nb: send 8b to 0 tag 7\nb requires a\n}}\n\
             rank 2 {{\na: calc {delay}\nb: send 8b to 0 tag 9\nb requires a\n}}\n"
        )
    };
    scratch.write("p.goal", schedule(9000));
    assert_eq!(simulate(&scratch, "--traffic goal:p.goal")["messages"], 2);
    scratch.write("p.goal", schedule(1));
    scratch
        .lanewright("simulate tree --traffic goal:p.goal")
        .exits(2)
        .says("wildcard receive on line 3 took it");
}
