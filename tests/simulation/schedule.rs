use std::time::Duration;

use itertools::Itertools;
use lanewright::{Guid, Scheduler};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;
use serde_json::Value;

use crate::number;
use crate::support::Scratch;

/// A tree of 128 hosts in `tree`, and a halo exchange in `m.csv`.
fn scattered_halo(bytes: u64) -> Scratch {
    let scratch = Scratch::new();
    scratch.lanewright("generate fat-tree-128 -o tree.topo").exits(0);
    scratch.lanewright("route tree.topo -o tree").exits(0);
    scatter(&scratch, bytes, 0);
    scratch
}

fn scatter(scratch: &Scratch, bytes: u64, seed: u64) {
    let mut ranks = (0..128).collect_vec();
    ranks.shuffle(&mut Pcg64Mcg::seed_from_u64(seed));
    let rank = |x: usize, y: usize| ranks[x % 16 * 8 + y % 8];
    let rows = (0..16).cartesian_product(0..8).flat_map(|(x, y)| {
        [(1, 0), (15, 0), (0, 1), (0, 7)]
            .map(|(dx, dy)| format!("{},{},{bytes}\n", rank(x, y), rank(x + dx, y + dy)))
    });
    scratch.write("m.csv", format!("source,destination,bytes\n{}", rows.format("")));
}

fn groups(json: &Value) -> Vec<Vec<usize>> {
    serde_json::from_value(json["groups"].clone()).unwrap()
}

#[test]
fn estimates_match_the_simulator_and_groups_finish_sooner() {
    let scratch = scattered_halo(1);
    let mut grouped = 0;
    for seed in 0..6 {
        scatter(&scratch, 512 << 10, seed);
        let json = scratch.lanewright("schedule tree m.csv --sync 1us --json -o out.csv").exits(0).json();
        let elapsed = |schedule: &str, estimate: &str| {
            let flags =
                format!("--traffic trace:out.csv --set traffic.sync=1us --set traffic.schedule={schedule}");
            let run = scratch.lanewright(&format!("simulate tree {flags} --json")).exits(0).json();
            let elapsed = number(&run, "/classes/main/elapsed_ns");
            assert!(
                (elapsed / number(&json["estimate_ns"], estimate) - 1.0).abs() < 0.08,
                "{elapsed} {json:.200}"
            );
            assert!(elapsed > number(&json, "/estimate_ns/bound"));
            elapsed
        };
        let at_once = elapsed("none", "/at_once");
        assert!(groups(&json).concat().into_iter().sorted().eq(0..512));
        if let [_, second, ..] = &groups(&json)[..] {
            assert!(elapsed("cams", "/scheduled") < at_once);
            assert!(number(&json, "/sharing/scheduled") < number(&json, "/sharing/at_once"));
            assert!(scratch.read("out.csv").lines().nth(1 + second[0]).unwrap().ends_with(",524288,1"));
            grouped += 1;
        }
    }
    assert!(grouped > 0);
}

#[test]
fn where_grouping_would_not_pay_there_is_one_group() {
    scattered_halo(512).lanewright("schedule tree m.csv").exits(0).says("512 messages in 1 group");
    let scratch = scattered_halo(512 << 10);
    scratch.lanewright("schedule tree m.csv --sync 1ms").exits(0).says("in 1 group");
    // Shifts meet nowhere on a full tree, and an incast is bound by its destination.
    scratch.write("shift.csv", (0..24).map(|rank| format!("{rank},{},1MiB\n", (rank + 1) % 24)).join(""));
    scratch.write("incast.csv", (1..100).map(|rank| format!("{rank},0,1MiB\n")).join(""));
    for file in ["shift.csv", "incast.csv"] {
        scratch.lanewright(&format!("schedule tree {file}")).exits(0).says("in 1 group");
    }
}

#[test]
fn the_library_schedules_as_the_command_does() {
    let scratch = scattered_halo(512 << 10);
    let rows = scratch.read("m.csv");
    let cells =
        rows.lines().skip(1).flat_map(|row| row.split(',')).map(|cell| cell.parse::<usize>().unwrap());
    let messages = cells.tuples().map(|(from, to, bytes)| (from, to, bytes as u64)).collect_vec();
    let scheduler = Scheduler::open(scratch.path("tree")).unwrap().with_barrier(Duration::from_micros(1));
    let printed = scratch.lanewright("schedule tree m.csv --sync 1us --json").exits(0).json();
    let schedule = scheduler.schedule(&messages).unwrap();
    assert_eq!(schedule.groups(), groups(&printed));
    assert_eq!(serde_json::json!(schedule)["sharing"], printed["sharing"]);
    assert_eq!(scheduler.schedule(&[]).unwrap().groups(), [[0; 0]]);
    assert!(scheduler.schedule(&[(0, 128, 1)]).unwrap_err().to_string().contains("rank 128 has no host"));
    assert!(scheduler.with_ranks(&[Guid::new(7)]).is_err());
}

#[test]
fn the_rank_map_decides_the_routes() {
    let scratch = scattered_halo(512 << 10);
    let plain = scratch.lanewright("schedule tree m.csv --json").exits(0).stdout;
    assert_eq!(
        scratch.lanewright("schedule tree m.csv --ranks tree/host-order.txt --json").exits(0).stdout,
        plain
    );
    scratch.write("one-host", "node00003 slots=128\n");
    let json = scratch.lanewright("schedule tree m.csv --ranks one-host --json").exits(0).json();
    assert_eq!((groups(&json).len(), number(&json, "/sharing/at_once")), (1, 0.0));
    scratch.write("few", "node00003\nnode00004\n");
    scratch.write("old.csv", "kept");
    scratch
        .lanewright("schedule tree m.csv --ranks few -o old.csv")
        .exits(2)
        .says("has no host: there are 2 ranks");
    assert_eq!(scratch.read("old.csv"), "kept");
}
