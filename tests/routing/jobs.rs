//! Routes that are fitted to jobs, scored by the reference tools where those are at hand.

use itertools::Itertools;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64;
use serde_json::Value;

use crate::support::{self, Run, Scratch, quoted};

fn routed(shape: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.lanewright(&format!("generate {shape} -o f.topo")).exits(0);
    scratch.lanewright("route f.topo -o out --opensm-conf none").exits(0);
    scratch
}

fn bundle(scratch: &Scratch) -> Vec<u8> {
    std::fs::read(scratch.path("out/routing.bundle")).unwrap()
}

fn shuffled_hosts(count: usize, seed: u64) -> Vec<String> {
    let mut hosts = (0..count).map(|host| format!("node{host:05}")).collect_vec();
    hosts.shuffle(&mut Pcg64::seed_from_u64(seed));
    hosts
}

fn figure(value: &Value, name: &str) -> f64 {
    value[name].as_f64().unwrap()
}

#[track_caller]
fn assert_none_slower(plan: &Value) {
    for job in plan["jobs"]["each"].as_array().unwrap() {
        assert!(figure(&job["slowdown"], "after") <= figure(&job["slowdown"], "before"), "{job}");
    }
}

/// `None` when the test must skip.
fn tool(scratch: &Scratch, name: &str, arguments: &str) -> Option<String> {
    let script = quoted(&support::shared(&format!("tools/{name}"))?);
    Some(
        Run::of(&mut scratch.command(support::program("python3")?, &format!("{script} {arguments}")))
            .exits(0)
            .stdout,
    )
}

#[test]
fn a_full_tree_carries_any_permutation_without_sharing_a_link() {
    let trees = [
        ("--radix 4 --levels 3", 16),
        ("--radix 12 --levels 2", 72),
        ("--radix 10 --levels 3", 250),
        ("--radix 6 --levels 4", 162),
    ];
    for ((tree, hosts), seed) in trees.into_iter().cartesian_product(1..=3) {
        let scratch = routed(&format!("fat-tree {tree} --shuffle --seed {seed}"));
        let flows = shuffled_hosts(hosts, 0)
            .into_iter()
            .zip(shuffled_hosts(hosts, seed))
            .map(|(from, to)| format!("{from};{to};1 MiB\r\n"));
        scratch.write("flows.csv", format!("\u{feff}Source;Destination;Bytes\r\n{}", flows.format("")));
        let plan = scratch.lanewright("route f.topo -o out --flows flows.csv --json").exits(0).json();
        assert_eq!(plan["jobs"]["slowdown"]["after"], 1.0, "{tree} {seed}");
    }
}

/// The figures are this project's own best. Those of the published trial are all higher.
#[test]
fn jobs_that_fill_a_fabric_reach_their_figures() {
    let made = |shape: &'static str| {
        move |scratch: &Scratch| tool(scratch, "mkfabric", &format!("{shape} --shuffle"))
    };
    let real = |_: &Scratch| std::fs::read_to_string(support::shared("fabrics/topograph-ndr.topo")?).ok();
    type Source<'a> = &'a dyn Fn(&Scratch) -> Option<String>;
    let cases: [(Source, &[(&str, f64)]); 7] = [
        (&made("fattree --radix 16 --levels 3"), &[("ring", 1.0), ("butterfly", 1.45), ("training", 1.35)]),
        (
            &made("fattree --radix 16 --levels 3 --fail 2"),
            &[("ring", 2.0), ("butterfly", 1.99), ("training", 1.55)],
        ),
        (&made("fattree --radix 12 --levels 3 --fail 5 --seed 2"), &[("training", 1.8)]),
        (&real, &[("ring", 1.0), ("butterfly", 1.5), ("training", 1.52)]),
        (&made("dragonfly -p 3 -a 6 -g 3"), &[("ring", 2.1)]),
        (&made("kns -k 16 -n 2"), &[("ring", 2.4)]),
        (&made("random --switches 64 --degree 8 -p 4"), &[("ring", 2.7)]),
    ];
    for (source, patterns) in cases {
        let scratch = Scratch::new();
        let Some(dump) = source(&scratch) else { return };
        scratch.write("f.topo", dump);
        let baseline = scratch.lanewright("route f.topo --dry-run --json").exits(0).json()["load"].clone();
        for (pattern, most) in patterns {
            scratch.write(
                "flows.csv",
                tool(&scratch, "mkjobs", &format!("f.topo {pattern} --size 32 --run 4")).unwrap(),
            );
            let plan = scratch
                .lanewright("route f.topo -o out --emit lfts --flows flows.csv --json")
                .exits(0)
                .json();
            let scored: Value =
                serde_json::from_str(&tool(&scratch, "flows", "f.topo out/lfts.dump flows.csv").unwrap())
                    .unwrap();
            let (slowdown, load) = (figure(&scored, "slowdown"), &plan["load"]);
            assert!(
                slowdown <= *most && (slowdown - figure(&plan["jobs"]["slowdown"], "after")).abs() < 0.002,
                "{pattern}: {scored}"
            );
            assert!(figure(load, "bisection") >= figure(&baseline, "bisection") - 0.02, "{load}");
            assert!(figure(load, "max_load") <= 1.3 * figure(&baseline, "max_load"), "{load} {baseline}");
            assert_none_slower(&plan);
        }
    }
}

/// The rows of `lfts.dump` for these hosts, or for all others.
fn rows(scratch: &Scratch, hosts: &[String], wanted: bool) -> Vec<String> {
    let (dump, text) = (scratch.read("f.topo"), scratch.read("out/lfts.dump"));
    let cable =
        |host: &String| dump.lines().find(|line| line.starts_with('[') && line.contains(host.as_str()));
    let guids = hosts.iter().map(|host| cable(host).unwrap().split(['(', ')']).nth(1).unwrap()).collect_vec();
    text.lines()
        .filter(|row| guids.iter().any(|guid| row.ends_with(guid)) == wanted)
        .map(String::from)
        .collect()
}

#[test]
fn a_job_changes_only_its_own_entries_and_outlasts_failures_and_drains() {
    for (shape, count, cable) in [
        ("fat-tree --radix 8 --levels 3", 128, "leaf3:5"),
        ("dragonfly -p 3 -a 4 -g 2", 108, "group0-switch3:5"),
        ("kns -k 6 -n 2 -p 2", 72, "router-0-3:3"),
        ("random --switches 24 --degree 5 -p 3", 72, "switch3:5"),
    ] {
        let (scratch, hosts) = (routed(shape), shuffled_hosts(count, 1));
        let (baseline, jobs) = (bundle(&scratch), hosts.chunks(16).take(4).collect_vec());
        for (number, pattern) in
            ["--pattern ring", "", "--pattern halo:4x4", "--pattern pp=2,ep=4"].into_iter().enumerate()
        {
            let others = rows(&scratch, jobs[number], false);
            let line = format!(
                "job add out j{number} --nodes {} {pattern} --emit all,stages --json",
                jobs[number].join(",")
            );
            let plan = scratch.lanewright(&line).exits(0).json();
            assert!(
                rows(&scratch, jobs[number], false) == others && plan["changes"]["paused_pairs"] == 0,
                "{shape}"
            );
            assert!(
                figure(&plan["jobs"]["slowdown"], "after") <= figure(&plan["jobs"]["slowdown"], "before"),
                "{shape}"
            );
            assert_eq!(
                scratch.read(&format!("out/job-j{number}.hosts")).lines().sorted().collect_vec(),
                jobs[number].iter().sorted().collect_vec()
            );
        }
        let fitted = bundle(&scratch);
        for change in [format!("route f.topo -o out --from out --fail {cable}"), format!("drain out {cable}")]
        {
            let jobs = &scratch.lanewright(&format!("{change} --json")).exits(0).json()["jobs"];
            assert!(
                figure(&jobs["slowdown"], "after") < figure(&jobs["slowdown"], "before"),
                "{shape}: {jobs}"
            );
        }
        scratch.lanewright(&format!("undrain out {cable}")).exits(0);
        scratch.lanewright("route f.topo -o out --from out").exits(0);
        assert!(bundle(&scratch) == fitted, "{shape}");
        let others = rows(&scratch, jobs[1], false);
        scratch.lanewright("job remove out j1").exits(0);
        assert!(
            rows(&scratch, jobs[1], false) == others && !scratch.path("out/job-j1.hosts").exists(),
            "{shape}"
        );
        scratch.lanewright("job remove out j0 j2 j3 j4").exits(0).says("no job \"j4\"");
        assert!(bundle(&scratch) == baseline, "{shape}");
    }
}

#[test]
fn show_and_trace_work_on_a_sites_own_tables() {
    let scratch = routed("fat-tree --radix 8 --levels 2");
    let nodes = "--nodes 'node0000[0-4,8],node0001[2,6]' --pattern butterfly";
    scratch.write(
        "slow.topo",
        scratch
            .read("f.topo")
            .replace("\"node00004 HCA-1\" lid 17 4xEDR", "\"node00004 HCA-1\" lid 17 1xEDR"),
    );
    let shown = scratch.lanewright(&format!("job show f.topo --lfts out/lfts.dump {nodes}")).exits(0).stdout;
    scratch
        .lanewright(&format!("job show slow.topo --lfts out/lfts.dump {nodes}"))
        .exits(0)
        .says("node00004 HCA-1 runs at 1xEDR");
    let added = scratch.lanewright(&format!("job add out '../a b' {nodes}")).exits(0).stdout;
    scratch.lanewright("job add out other --nodes 'node0000[5-7,9]' --pattern all-to-all").exits(0);
    let all = scratch.lanewright("job show out").exits(0).stdout;
    insta::assert_snapshot!(
        [shown, added, all, scratch.lanewright("trace out node00000 node00012").exits(0).stdout].join("\n")
    );
    scratch.lanewright("trace f.topo node00000 nod00012 --lfts out/lfts.dump").exits(2).says("did you mean");
    scratch.lanewright("route f.topo -o out").exits(0).says("no longer fitted to 2 jobs");
}

#[test]
fn bad_flows_are_refused_with_their_line() {
    let scratch = routed("fat-tree --radix 4 --levels 2");
    let baseline = bundle(&scratch);
    for (rows, why) in [
        ("a,node00000,node00099,1", "flows.csv:2: the fabric has no host"),
        (",node00000,node00001,1", "flows.csv:2: this row has no job"),
        ("a,node00000,node00001,-1", "flows.csv:2"),
    ] {
        scratch.write("flows.csv", format!("job,source,destination,bytes\n{rows}\n"));
        scratch.lanewright("route f.topo -o out --from out --flows flows.csv").exits(2).says(why);
    }
    scratch.lanewright("job add out a --nodes 'node0000[0-9]'").exits(2).says("node00008");
    assert!(bundle(&scratch) == baseline);
}

#[test]
fn the_simulator_confirms_the_gain_on_a_production_tree() {
    let (Some(dump), scratch) = (support::shared("fabrics/selene-compute.topo.xz"), Scratch::new()) else {
        return;
    };
    scratch.write("f.topo", Run::of(&mut scratch.command("xz", &format!("-dc {}", quoted(&dump)))).stdout);
    let Some(flows) = tool(&scratch, "mkjobs", "f.topo ring --size 32 --run 4") else { return };
    scratch.write("flows.csv", flows);
    scratch.lanewright("route f.topo -o baseline --emit bundle").exits(0);
    scratch.lanewright("route f.topo -o fitted --emit bundle --flows flows.csv").exits(0);
    let time = |what: &str| {
        figure(
            &scratch.lanewright(&format!("simulate {what} --size 256KiB --json")).exits(0).json()["classes"]
                ["main"],
            "iteration_ns",
        )
    };
    let (before, after) = (time("baseline --traffic jobs:fitted"), time("fitted --traffic jobs"));
    assert!(before >= 2.0 * after, "{before} {after}");
}
