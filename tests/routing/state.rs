//! Baseline and state from the command line: the cases of upkeep, drains, and stages under the judge.

use std::collections::BTreeSet;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde_json::{Value, json};

use crate::support::{self, Run, Scratch};

fn routed(shape: &str, options: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.lanewright(&format!("generate {shape} -o f.topo")).exits(0);
    scratch.lanewright(&format!("route f.topo -o out --opensm-conf none {options}")).exits(0);
    scratch
}

fn reroute(scratch: &Scratch, options: &str) -> Value {
    scratch.lanewright(&format!("route f.topo -o out --from out --json {options}")).exits(0).json()
}

fn bundle(scratch: &Scratch) -> Vec<u8> {
    std::fs::read(scratch.path("out/routing.bundle")).unwrap()
}

/// The rows of a switch that name a port.
fn rows(scratch: &Scratch, switch: &str, port: u8) -> usize {
    let text = scratch.read("out/lfts.dump");
    let table = text.split("Unicast lids").find(|table| table.contains(&format!("('{switch}')"))).unwrap();
    table.matches(&format!(" {port:03} # ")).count()
}

#[test]
fn a_tree_is_at_its_best_again_after_any_outage() {
    let scratch = routed("fat-tree-648", "--emit bundle");
    let baseline = bundle(&scratch);
    let booting: String = (21..=36).map(|port| format!("--fail leaf3:{port} ")).collect();
    for outage in [&booting, "--fail 'node00[000-323]'", "--fail 'node00[324-647]'", "--fail 'spine[0-8]'"] {
        reroute(&scratch, &format!("--emit bundle {outage}"));
        assert_eq!(reroute(&scratch, "--emit bundle")["load"]["max_load"], 630);
        assert!(bundle(&scratch) == baseline, "{outage}");
    }
    scratch.lanewright(&format!("route f.topo -o out --emit bundle {booting}")).exits(0);
    assert_eq!(reroute(&scratch, "--emit bundle")["load"]["max_load"], 630);
}

#[test]
fn sixty_cables_of_a_kns_fail_and_return() {
    let scratch = routed("kns -k 8 -n 2", "--emit bundle");
    let (baseline, dump) = (bundle(&scratch), scratch.read("f.topo"));
    for part in cables(&dump).iter().step_by(2).take(60) {
        reroute(&scratch, &format!("--emit bundle --fail {part}"));
    }
    assert_eq!(reroute(&scratch, "--emit bundle")["load"]["max_load"], 56);
    assert!(bundle(&scratch) == baseline);
}

#[test]
fn absent_hosts_and_switches_keep_their_rows_until_they_are_retired() {
    let scratch = routed("fat-tree --radix 8 --levels 2", "");
    let files = || ["out/lfts.dump", "out/lfts-by-guid.dump"].map(|name| scratch.read(name));
    let whole = files();
    let plan = reroute(&scratch, "--fail leaf2 --fail node00001");
    assert_eq!(
        json!([plan["changes"]["entries"], plan["state"]["missing_switches"], plan["fabric"]["hosts"]]),
        json!([0, ["leaf2"], 27])
    );
    assert!(files() == whole);
    assert_eq!(scratch.lanewright("verify out --json").exits(0).json()["fabric"]["hosts"], 27);

    scratch.lanewright("route f.topo -o out --from out --retire leaf2").exits(2).says("still has it");
    assert_eq!(
        reroute(&scratch, "--fail leaf2 --fail node00001 --retire leaf2")["state"]["missing_hosts"],
        json!(["node00001 HCA-1"])
    );
    assert!(!files()[0].contains("leaf2"));
    assert_eq!(
        reroute(&scratch, "--fail leaf2 --fail node00001 --retire all")["state"]["missing_hosts"],
        json!([])
    );
    assert_eq!(reroute(&scratch, "")["load"]["max_load"], 28);
}

#[test]
fn a_drained_cable_stays_drained() {
    let scratch = routed("fat-tree --radix 8 --levels 2", "");
    let baseline = bundle(&scratch);
    scratch
        .lanewright("drain out leaf3:5 --dry-run")
        .exits(0)
        .says("3200 -> 3100 Gb/s")
        .says("no pair of hosts pauses");
    assert!(bundle(&scratch) == baseline);
    scratch.lanewright("drain out leaf3:5").exits(0).says("Drained").says("lanewright deploy out");
    assert_eq!(reroute(&scratch, "--fail leaf3:6")["state"]["drained_cables"].as_array().unwrap().len(), 1);
    assert_eq!([5, 6].map(|port| rows(&scratch, "leaf3", port)), [0, 0]);
    scratch.lanewright("route f.topo -o out --from out").exits(0).says("that --fail had named");
    assert!(rows(&scratch, "leaf3", 5) == 0 && rows(&scratch, "leaf3", 6) > 0);

    let drained = bundle(&scratch);
    let refused =
        scratch.lanewright("drain out leaf3:6 leaf3:7 leaf3:8 --json").exits(1).says("cut 4 host(s) off");
    assert_eq!(refused.json()["unreachable_hosts"][0], "node00012 HCA-1");
    scratch.lanewright("drain out leaf1").exits(1).says("node00004");
    scratch.lanewright("drain out node00001").exits(1).says("cut 1 host(s) off");
    scratch.lanewright("drain out leaf33").exits(2).says("did you mean");
    scratch.lanewright("drain out leaf3:6 --emit lfts").exits(2).says("bundle holds the drains");
    assert!(bundle(&scratch) == drained);
    scratch.lanewright("undrain out spine0,leaf3 spine1").exits(0).says("spine1 was not drained");
    assert!(bundle(&scratch) == baseline);
    scratch.lanewright("drain out spine1").exits(0);
    scratch.lanewright("route f.topo -o out").exits(0).says("1 drained part");
}

#[test]
fn a_chassis_is_drained_by_its_name_and_stays_reachable() {
    let scratch = routed("fat-tree --radix 8 --levels 2", "");
    let dump = scratch.read("f.topo").replace("\"spine0\"", "\"MF0;core1:CS8500/S01/U1\"");
    scratch.write("f.topo", dump.replace("\"spine1\"", "\"MF0;core1:CS8500/S02/U1\""));
    reroute(&scratch, "");
    let plan = scratch.lanewright("drain out core1 --json").exits(0).json();
    assert_eq!(plan["state"]["drained_switches"].as_array().unwrap().len(), 2);
    let figures = [
        &plan["cost"]["gbps_after"],
        &plan["load"]["max_load"],
        &plan["verdict"]["undelivered_management_pairs"],
    ];
    assert_eq!(json!(figures), json!([1600.0, 56, 0]));
}

#[test]
fn drains_at_the_same_time_are_all_kept() {
    let scratch = routed("fat-tree --radix 8 --levels 2", "");
    std::thread::scope(|scope| {
        for leaf in 0..6 {
            let scratch = &scratch;
            scope.spawn(move || scratch.lanewright(&format!("drain out leaf{leaf}:5")).exits(0));
        }
    });
    assert_eq!(reroute(&scratch, "")["state"]["drained_cables"].as_array().unwrap().len(), 6);
}

#[test]
fn a_link_that_slows_down_costs_no_more_than_on_a_fresh_routing() {
    let case = |name: &str| support::shared(&format!("cases/{name}.topo")).map(|path| support::quoted(&path));
    let (Some(whole), Some(slow)) = (case("hdr-tree"), case("hdr-tree-sdr-link")) else { return };
    let scratch = Scratch::new();
    scratch.lanewright(&format!("route {whole} -o out")).exits(0);
    let baseline = bundle(&scratch);
    scratch
        .lanewright(&format!("route {slow} -o out --from out"))
        .exits(0)
        .says("at 1xSDR in place of 4xHDR");
    let run = scratch
        .lanewright("simulate out --traffic uniform --load 0.6 --duration 100us --json")
        .exits(0)
        .json();
    let carried = run["throughput"].as_f64().unwrap();
    assert!(carried > 0.58, "{carried}");
    scratch.lanewright(&format!("route {whole} -o out --from out")).exits(0);
    assert!(bundle(&scratch) == baseline);
}

/// Each cable between two switches, as `--fail` takes it.
fn cables(dump: &str) -> Vec<String> {
    let (mut switch, mut found) = ("", Vec::new());
    for parts in dump.lines().map(|line| line.split('"').collect::<Vec<_>>()).filter(|parts| parts.len() > 2)
    {
        if !parts[0].starts_with('[') {
            switch = parts[1];
        } else if switch.starts_with("S-") && parts[1].starts_with("S-") && switch < parts[1] {
            found.push(format!("0x{}:{}", &switch[2..], parts[0].split(['[', ']']).nth(1).unwrap()));
        }
    }
    found
}

/// Each switch takes its table from either file.
fn mix(files: &[String], random: &mut Pcg64) -> String {
    let tables =
        |text: &String| text.split_inclusive(" lids dumped\n").map(str::to_owned).collect::<Vec<_>>();
    let pairs = tables(&files[0]).into_iter().zip(tables(&files[1]));
    pairs.map(|(old, new)| if random.random_bool(0.5) { old } else { new }).collect()
}

/// Gives the drains that needed stages, and how many of them the judge saw loop in one step.
fn judge_every_drain(shape: &str) -> Option<(usize, usize)> {
    let judge = support::shared("tools/judge")?;
    let (scratch, random) = (routed(shape, "--vls 1 --emit all,stages"), &mut Pcg64::seed_from_u64(1));
    let (dump, baseline) = (scratch.read("f.topo"), scratch.read("out/lfts.dump"));
    let cables = cables(&dump);
    let switches: BTreeSet<&str> =
        dump.lines().filter_map(|line| line.strip_prefix("switchguid=")?.split('(').next()).collect();
    let (mut staged, mut looping) = (0, 0);
    for (part, is_cable) in
        cables.iter().map(|cable| (cable.as_str(), true)).chain(switches.into_iter().map(|own| (own, false)))
    {
        // A switch with hosts cannot be drained, so it fails.
        let mut run = scratch.lanewright(&format!("drain out {part} --json"));
        if run.status == 1 && !is_cable {
            run = scratch.lanewright(&format!("route f.topo -o out --from out --fail {part} --json"));
        }
        let plan = run.exits(0).json();
        let is_drain = plan.get("cost").is_some();
        let stages = (1..=plan["changes"]["stages"].as_u64().unwrap())
            .map(|n| scratch.read(&format!("out/lfts.stage-{n}.dump")));
        let mut files: Vec<String> =
            [baseline.clone()].into_iter().chain(stages).chain([scratch.read("out/lfts.dump")]).collect();
        if !is_drain {
            let guid = format!("{:#018x}", u64::from_str_radix(&part[2..], 16).unwrap());
            let is_present = |table: &&str| !table.lines().next().unwrap().contains(&guid);
            files
                .iter_mut()
                .for_each(|text| *text = text.split_inclusive(" lids dumped\n").filter(is_present).collect());
        }
        let mut judged = |pair: &[String]| {
            scratch.write("mix.dump", mix(pair, random));
            Run::of(&mut scratch.command(&judge, "f.topo mix.dump --rounds 1")).json()
        };
        for pair in files.windows(2).flat_map(|pair| [pair; 2]) {
            let verdict = judged(pair);
            assert_eq!(verdict["cyclic"], false, "{shape}: {part}");
            assert!(
                !is_drain || verdict["undelivered"].as_u64() <= plan["changes"]["paused_pairs"].as_u64(),
                "{shape}: {part}"
            );
        }
        if files.len() > 2 {
            let verdict = judged(&[files[0].clone(), files[files.len() - 1].clone()]);
            (staged, looping) = (staged + 1, looping + usize::from(verdict["cyclic"] == true));
        }
        scratch
            .lanewright(&if is_drain {
                format!("undrain out {part}")
            } else {
                "route f.topo -o out --from out".into()
            })
            .exits(0);
    }
    Some((staged, looping))
}

#[test]
fn the_judge_finds_no_loop_between_two_stages() {
    let counts =
        ["fat-tree --radix 4 --levels 3", "kns -k 3 -n 2", "torus --dims 4,4 -p 1"].map(judge_every_drain);
    let Some(counts) = counts.into_iter().collect::<Option<Vec<_>>>() else { return };
    assert!(counts.iter().all(|count| count.0 > 0) && counts.iter().any(|count| count.1 > 0), "{counts:?}");
}

#[test]
fn routing_anew_beside_a_drain_leaves_later_drains_small() {
    let scratch = Scratch::new();
    for line in [
        "generate fat-tree --radix 8 --levels 3 -o f.topo",
        "route f.topo -o a",
        "drain a core3",
        "route f.topo --from a -o a --rebalance 100",
    ] {
        scratch.lanewright(line).exits(0);
    }
    let changed = |line: &str| {
        scratch.lanewright(&format!("{line} --json")).exits(0).json()["changes"]["entries"].as_u64().unwrap()
    };
    assert!(changed("drain a leaf3:5") < 500 && changed("route f.topo --from a -o a") == 0);
}
