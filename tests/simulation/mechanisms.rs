//! Single mechanisms with their defaults. `matrix.rs` holds the checks that all of them share.

use itertools::Itertools;

use crate::support::{self, Run, Scratch};
use crate::{number, routed, routed_hdr_tree, routed_tree, simulate};

/// Any change of behaviour shows here, so a restructuring must leave the snapshot as it is.
#[test]
fn one_short_run_of_each_mechanism_is_pinned() {
    let scratch = routed_tree();
    let controls = ["ib", "dcqcn", "timely", "hpcc", "recc", "srp", "smsrp", "lhrp", "hybrid"];
    let others = [
        "--cc none",
        "--cc dcqcn --set dcqcn.window=true",
        "--detector threshold",
        "--detector ecp --adaptive restricted",
        "--adaptive free",
        "--adaptive restricted",
        "--adaptive oblivious",
        "--adaptive minimal",
        "--adaptive valiant",
        "--adaptive ugal",
        "--adaptive free --set adapter.reordering=go-back-n",
        "--isolation arn",
        "--isolation notify",
        "--isolation isolate",
        "--set flow_control=pfc",
        "--set switch.queues=fifo",
        "--set node.accelerators=2 --set node.mtu=1024 --set node.rate=50 --cc ib",
    ];
    let describe = |flags: String| {
        let classes =
            "--traffic hotspot:0.2 --set classes.pairs.pattern=permutation --set classes.pairs.load=0.4";
        let json = simulate(&scratch, &format!("{classes} --load 0.3 --size 16KiB --duration 200us {flags}"));
        let figures = ["/throughput", "/latency_ns/mean", "/completion_ns/mean", "/completion_ns/p99"];
        let figures = figures.map(|field| format!("{} {:.4}", &field[1..], number(&json, field))).join(", ");
        let counters = json["counters"].as_object().unwrap().iter();
        let counters = counters.map(|(name, count)| format!("\n  {name} {:.3}", count.as_f64().unwrap()));
        format!("{flags}\n  {figures}\n  {}{}", json["packets"], counters.format(""))
    };
    let flags = others.map(String::from).into_iter().chain(controls.map(|cc| format!("--cc {cc}")));
    insta::assert_snapshot!(flags.map(describe).join("\n"));
}

#[test]
fn arn_reroutes_three_flows_that_share_an_uplink() {
    let scratch = routed_hdr_tree();
    let flows = "--traffic pairs --load 1 --set traffic.sources=0-2 --set traffic.destinations=6,12,18";
    let each = |flags| number(&simulate(&scratch, &format!("{flows} {flags}")), "/classes/main/throughput");
    assert!(each("") < 0.34 && each("--isolation arn") > 0.94);
}

#[test]
fn isolation_alone_holds_where_a_hot_flow_has_a_branch_to_itself() {
    let run = Scratch::new().lanewright("simulate arn-isolation --only isolation --seeds 1 --json");
    let json = run.exits(0).json();
    assert!(number(&json, "/runs/0/classes/background/throughput") > 0.68);
}

#[test]
fn restricted_routing_protects_victims_that_free_routing_does_not() {
    let scratch = routed_hdr_tree();
    let victims = |mode| {
        let json =
            simulate(&scratch, &format!("--traffic hotspot:0.1 --load 0.5 --seeds 3 --adaptive {mode}"));
        number(&json, "/classes/background/throughput")
    };
    let (free, restricted) = (victims("free"), victims("restricted"));
    assert!(restricted > 1.2 * free, "{restricted} {free}");
}

#[test]
fn ecp_reroutes_no_isolated_packet() {
    // Hot packets alone: once all are isolated, the switches have nothing left to choose for.
    let scratch = routed_hdr_tree();
    let choices = |duration| {
        let hot = "--traffic pairs --load 1 --set traffic.sources=6-11 --set traffic.destinations=0";
        let mechanisms = "--detector ecp --cc none --adaptive free --isolation isolate";
        let json = simulate(&scratch, &format!("{hot} {mechanisms} --duration {duration}"));
        assert!(number(&json, "/counters/detector.marks") > 0.0);
        number(&json, "/counters/adaptive.choices")
    };
    assert!(choices("2ms") < 1.1 * choices("1ms"));
}

#[test]
fn free_routing_keeps_up_with_the_tables_on_imperfect_trees() {
    let scratch = routed("gpu-rails");
    scratch.lanewright("route tree.topo --fail leaf0:33 -o tree").exits(0);
    let dumps =
        ["trinityx-slow-uplink", "hosts-on-spine", "topograph-ndr", "avakas/fabric", "plafrim/fabric"];
    let dumps = dumps.iter().filter_map(|name| support::shared(&format!("fabrics/{name}.topo")));
    for fabric in dumps.chain([scratch.path("tree")]) {
        let keys = "duration = '60us'\ntraffic.load = 1\ngrid.adaptive = ['none', 'free']";
        scratch.write("s.toml", format!("fabric = {fabric:?}\n{keys}"));
        let json = scratch.lanewright("simulate s.toml --json").exits(0).json();
        let share = number(&json, "/runs/1/throughput") / number(&json, "/runs/0/throughput");
        assert!(share >= 0.95, "{}: {share}", fabric.display());
    }
}

/// Asserts that OpenSM reads `cc.conf` whole, after the options of a site.
fn assert_opensm_keeps_the_options(scratch: &Scratch, opensm: &std::path::Path) {
    assert!(scratch.read("cc.conf").lines().all(|line| line.len() <= 1022));
    scratch.write("site.conf", format!("sm_priority 9\n{}", scratch.read("cc.conf")));
    Run::of(&mut scratch.command(opensm, "-F site.conf -c back.conf")).exits(0);
    assert!(scratch.read("back.conf").contains("\nsm_priority 9\n"));
    // OpenSM writes numbers back in its own base and width.
    let plain = |word: &str| match word.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16)
            .map_or(digits.trim_start_matches('0').to_owned(), |n| n.to_string()),
        None => word.to_owned(),
    };
    let options = |name: &str| -> Vec<Vec<String>> {
        let text = scratch.read(name);
        text.lines()
            .filter(|line| line.starts_with('c'))
            .map(|line| line.split_whitespace().map(plain).collect())
            .collect()
    };
    let (ours, theirs) = (options("cc.conf"), options("back.conf"));
    assert!(ours.iter().any(|option| option[0] == "cc_cct"));
    // It lists an SL's settings only where they differ from those of SL 0.
    for option in ours.iter().filter(|option| option.len() == 2 || option[1] == "0") {
        assert!(theirs.contains(option), "OpenSM did not keep {option:?}");
    }
}

#[test]
fn opensm_parses_the_congestion_control_options() {
    let Some(opensm) = support::program("opensm") else { return };
    let export = "simulate tree --duration 10ns --opensm-cc cc.conf";
    let scratch = routed_tree();
    scratch.lanewright(export).exits(2).says("--cc ib");
    scratch.lanewright(&format!("{export} --detector fecn")).exits(0);
    assert_opensm_keeps_the_options(&scratch, &opensm);
    // The default table has its longest numbers from 2,048 hosts on.
    let large = routed("fat-tree --radix 66 --levels 2");
    large.lanewright(&format!("{export} --cc ib")).exits(0);
    assert_opensm_keeps_the_options(&large, &opensm);
    // With 118 entries of five digits and ten of four, the line has 1,020 characters.
    let table = |long: usize| (0..128).map(|i| if i < long { "[3,16000]" } else { "[3,1600]" }).join(",");
    scratch.lanewright(&format!("{export} --cc ib --set ib.cct=[{}]", table(118))).exits(0);
    assert_opensm_keeps_the_options(&scratch, &opensm);
    let kept = scratch.read("cc.conf");
    scratch.lanewright(&format!("{export} --cc ib --set ib.cct=[{}]", table(121))).exits(2).says("1022");
    assert_eq!(scratch.read("cc.conf"), kept);
}
