//! That each figure means what it says.

use crate::{number, routed, routed_hdr_tree, routed_tree, simulate};

#[test]
fn no_message_starts_during_the_drain() {
    let scratch = routed_tree();
    for pattern in ["incast:20", "uniform"] {
        let flags = format!("--traffic {pattern} --warmup 0 --duration");
        let drained = simulate(&scratch, &format!("{flags} 50us --set drain=5ms"));
        let stopped = simulate(&scratch, &format!("{flags} 5ms --set traffic.stop=50us"));
        assert_eq!(drained["messages"], stopped["messages"], "{pattern}");
        assert!(number(&drained, "/messages") > 100.0 && drained["unfinished"] == 0, "{pattern}");
    }
}

#[test]
fn messages_longer_than_the_run_offer_their_load() {
    let json = simulate(&routed_hdr_tree(), "--traffic shift:6 --load 1 --size 64MiB");
    assert!(number(&json, "/offered") > 0.999 && number(&json, "/throughput") > 0.999);
}

#[test]
fn a_slower_run_gets_no_better_completion_times() {
    let scratch = routed_tree();
    let run = |flags: &str| {
        let json = simulate(&scratch, &format!("--traffic hotspot:0.25 --load 0.9 --duration 300us {flags}"));
        let of_class = |field| number(&json, &format!("/classes/hot/{field}"));
        (of_class("completion_ns/mean"), of_class("unfinished"))
    };
    let (cut, drained, slower) = (run(""), run("--set drain=10ms"), run("--set link.host_rate=50"));
    assert!(cut.1 > 1000.0 && drained.1 == 0.0 && cut.0 < drained.0, "{cut:?} {drained:?}");
    // An eighth of what is offered arrives, so the mean message has waited for 7/16 of the run.
    assert!((125e3..150e3).contains(&cut.0) && slower.0 > 0.95 * cut.0, "{cut:?} {slower:?}");
}

#[test]
fn a_run_that_has_not_settled_says_so() {
    let scratch = routed_tree();
    // The burst holds the others back during the warm-up, and they catch up afterwards.
    let burst = "classes.burst = { pattern = 'incast:30', size = '64KiB', count = 1, every = '1us' }";
    scratch.write("s.toml", format!("fabric = 'tree'\ntraffic.load = 0.5\n{burst}"));
    let run = scratch.lanewright("simulate s.toml --duration 400us --warmup 200us --json");
    assert_eq!(run.exits(0).says("class `main` has not settled").json()["runs"][0]["settled"], false);
    assert_eq!(simulate(&scratch, "")["settled"], true);
}

#[test]
fn random_bursts_are_no_trend_unless_they_outlast_the_warm_up() {
    // Eight messages of 64 KiB hold their destination for 42 µs.
    let scratch = routed_tree();
    let incast = "--traffic incast:8 --load 0.1 --seeds 8 --duration 400us";
    assert_eq!(simulate(&scratch, &format!("{incast} --warmup 200us"))["settled"], true);
    let early = simulate(&scratch, &format!("{incast} --warmup 20us"));
    assert!(early["settled"] == false && early["notes"].to_string().contains("longer than the warm-up"));
}

#[test]
fn a_workload_that_the_duration_cuts_has_not_finished() {
    let scratch = routed_tree();
    scratch.write("t.csv", "time_us,source,destination,bytes\n0,0,1,64\n90,0,1,64\n");
    for traffic in ["trace:t.csv", "ring-allreduce --size 1MiB", "uniform --set traffic.count=200"] {
        let finished = |duration| {
            let flags = format!("--traffic {traffic} --set drain=1ms --duration {duration}");
            simulate(&scratch, &flags)["finished_ns"].is_number()
        };
        assert!(!finished("20us") && finished("1ms"), "{traffic}");
    }
}

/// This would take days if any mechanism kept a timer running.
#[test]
fn idle_time_takes_no_events() {
    let scratch = routed_tree();
    let burst = |time| (1..20).map(|source| format!("{time},{source},0,256KiB\n")).collect::<String>();
    scratch.write("t.csv", format!("time_s,source,destination,bytes\n{}{}", burst(0), burst(3000)));
    for flags in ["--cc ib", "--detector ecp", "--cc recc --isolation arn", "--cc hpcc", "--cc srp"] {
        let json = simulate(&scratch, &format!("--traffic trace:t.csv {flags}"));
        assert!(json["messages"] == 38 && number(&json, "/finished_ns") > 3e12, "{flags}");
    }
}

#[test]
fn cams_runs_the_schedule_that_it_planned() {
    let scratch = routed("dragonfly-72");
    let rows = (1..72).flat_map(|step| (0..72).map(move |i| format!("{i},{},128KiB\n", (i + step) % 72)));
    scratch.write("t.csv", rows.collect::<String>());
    let planned = simulate(&scratch, "--traffic all-to-all --size 128KiB --set traffic.schedule=cams");
    let at_once = number(&simulate(&scratch, "--traffic trace:t.csv"), "/finished_ns");
    assert_eq!(planned["classes"]["main"]["groups"], 1);
    assert!((number(&planned, "/finished_ns") / at_once - 1.0).abs() < 0.01);
}

#[test]
fn cams_plans_with_the_rates_and_the_congestion_control_of_the_run() {
    let scratch = routed("fat-tree --down 8,4 --up 2");
    for flags in ["--set link.rate=800", "--set link.rate=25", "--cc dcqcn", "--set switch.buffer=8KiB"] {
        let time = |schedule| {
            let traffic = "--traffic halo2d --size 1MiB --set traffic.placement=random";
            let flags = format!("{traffic} {flags} --set traffic.schedule={schedule}");
            number(&simulate(&scratch, &flags), "/finished_ns")
        };
        assert!(time("cams") <= 1.01 * time("none"), "{flags}");
    }
}

/// De Sensi et al. (SC24) measured 0.99 µs within a leaf, 1.42 µs between leaves, and 98.8 Gb/s.
#[test]
fn the_defaults_give_leonardos_latency_step_and_goodput() {
    let scratch = routed("fat-tree --radix 8 --levels 2 --rate 4xHDR");
    let run = |destination: u32, flags: &str, field: &str| {
        let pair = format!("--set traffic.sources=0 --set traffic.destinations={destination}");
        number(&simulate(&scratch, &format!("--set link.host_rate=100 {pair} {flags}")), field)
    };
    let [near, far] = [1, 31].map(|to| run(to, "--size 1 --set traffic.count=1", "/latency_ns/max"));
    assert!(((far - near) / 430.0 - 1.0).abs() < 0.03, "{near} {far}");
    let goodput = run(31, "--size 1MiB --load 1", "/classes/main/goodput_gbps");
    assert!((goodput / 98.8 - 1.0).abs() < 0.03, "{goodput}");
}
