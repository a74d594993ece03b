//! Failures in mid-run, and raw results.

use itertools::Itertools;
use serde_json::Value;

use crate::support::{BINARY, Run, Scratch};
use crate::{number, routed, routed_tree, simulate};

fn events(list: &str) -> String {
    format!("--set \"events=[{list}]\"")
}

#[test]
fn an_update_at_once_loops_and_a_staged_one_never_does() {
    let json = Scratch::new().lanewright("simulate link-failure --seeds 6 --json").exits(0).json();
    let looped = |run: usize| {
        (0..2).map(|event| number(&json, &format!("/runs/{run}/events/{event}/looped_packets"))).sum::<f64>()
    };
    assert!(looped(0) == 0.0 && looped(1) > 0.0, "{} {}", looped(0), looped(1));
    let staged = &json["runs"][0]["events"];
    assert!(staged[0]["safe_at_once"] == false && number(staged, "/0/stages") > 1.0);
    assert!(number(staged, "/0/lost_packets") > 100.0 && staged[1]["lost_packets"] == 0);
    assert!(number(staged, "/0/recovery_ns") >= number(staged, "/0/repair_ns"));
}

#[test]
fn every_message_arrives_whatever_fails_and_returns() {
    for (fabric, switch, cable) in [
        ("fat-tree --radix 6 --levels 3", "core1", "leaf0:4"),
        ("dragonfly-72", "group3-switch1", "group0-switch0:6"),
        ("kns -k 5 -n 2 -p 2", "router-2-2", "router-0-3:3"),
    ] {
        let scratch = routed(fabric);
        let list = events(&format!(
            "{{at='10us',fail='{cable}'}},{{at='40us',fail='{switch}'}},{{at='50us',fail='node00003'}},\
             {{at='150us',restore='{switch}'}},{{at='150us',restore='node00003'}}"
        ));
        let mechanisms =
            ["", "--cc ib", "--cc hpcc", "--cc dcqcn --set dcqcn.window=true", "--set switch.queues=fifo"];
        for (adapters, mechanism) in ["accept", "go-back-n"].into_iter().cartesian_product(mechanisms) {
            let flags = format!(
                "--traffic all-to-all --size 32KiB {list} --set manager.delay=20us --set adapter.reordering={adapters} {mechanism} --duration 50ms"
            );
            let json = simulate(&scratch, &flags);
            let packets = |fate: &str| number(&json, &format!("/packets/{fate}"));
            assert!(
                json["finished_ns"].is_number() && json["deadlock"].is_null() && packets("dropped") > 0.0,
                "{fabric} {flags}"
            );
            assert_eq!(packets("delivered"), 8.0 * number(&json, "/messages"), "{fabric} {flags}");
            assert_eq!(packets("injected"), packets("delivered") + packets("dropped") + packets("in_flight"));
            assert!(
                json["events"].as_array().unwrap().iter().all(|event| event["looped_packets"] == 0),
                "{fabric} {flags}"
            );
        }
    }
}

#[test]
fn a_slow_cable_holds_traffic_back_until_it_has_lost_its_load() {
    let scratch = routed_tree();
    let list = events("{at='100us',slow='leaf0:5',rate='1xSDR'}");
    let json = simulate(
        &scratch,
        &format!("--load 0.5 --duration 2ms {list} --set manager.delay=500us --set measure.interval=100us"),
    );
    let at = |step: usize| number(&json, &format!("/series/{step}/throughput"));
    assert!(at(5) < 0.4 && at(19) > 0.47 && json["events"][0]["lost_packets"] == 0, "{} {}", at(5), at(19));
}

#[test]
fn a_dead_host_loads_no_other_and_a_slow_one_is_no_slowdown() {
    let scratch = routed("fat-tree-128");
    let list = events("{at='20us',fail='node00003'},{at='21us',slow='leaf9:1',rate='4xFDR'}");
    let json = simulate(&scratch, &format!("--load 0.3 --duration 3ms {list}"));
    assert!(number(&json, "/throughput") > 0.28, "{}", json["throughput"]);
    assert!(
        json["events"][0]["what"].to_string().contains("1 host cut off")
            && number(&json, "/events/0/lost_packets") > 50.0
    );
    let alone = "--set traffic.sources=0 --load 0.01 --set traffic.count=3 --size 1MiB";
    let json = simulate(&scratch, &format!("{alone} {}", events("{at='0us',slow='node00000',rate='1xEDR'}")));
    assert!((number(&json, "/slowdown/p50") - 1.0).abs() < 0.02);
}

#[test]
fn events_that_cannot_run_are_refused() {
    let scratch = routed_tree();
    for (list, flags, why) in [
        ("{at='1us',fail='leaf99'}", "", "cannot fail"),
        ("{at='1us',restore='leaf0:5'}", "", "no event has failed"),
        ("{at='1us',slow='leaf0:5',rate='4xNDR'}", "", "a cable of 4xEDR"),
        ("{at='1us',slow='leaf0:5'}", "", "`slow` with `rate`"),
        ("{at='1us',fail='leaf0'}", "--traffic all-to-all", "set a duration"),
        ("{at='1us',fail='leaf0:5'}", "--adaptive free", "proved for the tables alone"),
    ] {
        scratch.lanewright(&format!("simulate tree {} {flags}", events(list))).exits(2).says(why);
    }
}

fn rows(scratch: &Scratch, name: &str) -> Vec<Vec<String>> {
    scratch.read(name).lines().skip(1).map(|row| row.split(',').map(String::from).collect()).collect()
}

#[test]
fn raw_results_agree_with_the_summary_and_change_nothing() {
    let scratch = routed_tree();
    let flags = "--traffic incast:20 --set traffic.count=3 --size 64KiB";
    let json = simulate(
        &scratch,
        &format!("{flags} -o raw --raw messages,ranks --queue leaf0 --queue-interval 2us"),
    );
    assert_eq!(json, simulate(&scratch, flags));
    let (messages, cell) = (rows(&scratch, "raw/messages.csv"), |row: &[String], column: usize| {
        row[column].parse::<f64>().unwrap()
    });
    let mean = messages.iter().map(|row| cell(row, 8) - cell(row, 6)).sum::<f64>() / messages.len() as f64;
    assert!(messages.len() == 60 && (mean / number(&json, "/completion_ns/mean") - 1.0).abs() < 1e-6);
    assert!(messages.iter().all(|row| cell(row, 6) <= cell(row, 7) && cell(row, 7) < cell(row, 8)));
    let last = rows(&scratch, "raw/ranks.csv").iter().map(|row| cell(row, 6)).fold(0.0, f64::max);
    assert_eq!(last, number(&json, "/finished_ns"));
    let queues = rows(&scratch, "raw/queues.csv");
    assert_eq!(queues.len(), 8 * (1 + last as usize / 2000));
    assert!(queues.iter().any(|row| cell(row, 4) > 4122.0));

    simulate(&scratch, "--traffic dp=4 --set traffic.sources=0-3 --duration 300us -o busy --raw ranks");
    assert!(rows(&scratch, "busy/ranks.csv").iter().map(|row| &row[6]).eq([""; 4]));
    let cut = simulate(
        &scratch,
        "--load 1 --traffic hotspot:0.5 --duration 50us --warmup 0 --seeds 2 -o two --raw messages",
    );
    let unfinished = |seed| {
        rows(&scratch, &format!("two/messages-run1-seed{seed}.csv"))
            .iter()
            .filter(|row| row[8].is_empty())
            .count()
    };
    assert_eq!((unfinished(1) + unfinished(2)) as f64 / 2.0, number(&cut, "/unfinished"));
}

#[test]
fn a_fabric_in_two_partitions_gives_the_same_bytes_on_any_number_of_threads() {
    let scratch = routed("fat-tree --radix 24 --levels 3 --fail 1");
    for flags in ["--duration 12us --adaptive free", "--traffic halo3d --size 8KiB"] {
        let [one, two] = ["1", "2"].map(|threads| {
            let line = format!("simulate tree {flags} -o raw --raw ranks --queue leaf0 --queue core0 --json");
            let run = Run::of(scratch.command(BINARY, &line).env("RAYON_NUM_THREADS", threads)).exits(0);
            (run.json(), scratch.read("raw/queues.csv"), scratch.read("raw/ranks.csv"))
        });
        assert!(
            one == two && one.0["deadlock"] == Value::Null && number(&one.0, "/messages") > 1e4,
            "{flags}"
        );
    }
}
