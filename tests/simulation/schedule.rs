use itertools::Itertools;
use serde_json::Value;

use crate::number;
use crate::support::Scratch;

/// The slimmed tree in `tree`, and in `m.csv` a halo exchange whose neighbours lie far apart.
fn scattered_halo(bytes: u64) -> Scratch {
    let scratch = Scratch::new();
    scratch.lanewright("generate fat-tree-slimmed -o tree.topo").exits(0);
    scratch.lanewright("route tree.topo -o tree").exits(0);
    let rank = |x: usize, y: usize| (x % 18 * 16 + y % 16) * 89 % 288;
    let rows = (0..18).cartesian_product(0..16).flat_map(|(x, y)| {
        [(1, 0), (17, 0), (0, 1), (0, 15)]
            .map(|(dx, dy)| format!("{},{},{bytes}\n", rank(x, y), rank(x + dx, y + dy)))
    });
    scratch.write("m.csv", format!("source,destination,bytes\n{}", rows.format("")));
    scratch
}

fn groups(json: &Value) -> Vec<Vec<usize>> {
    serde_json::from_value(json["groups"].clone()).unwrap()
}

#[test]
fn large_messages_are_grouped_and_then_finish_sooner() {
    let scratch = scattered_halo(512 << 10);
    let json = scratch.lanewright("schedule tree m.csv --json -o grouped.csv").exits(0).json();
    assert!(groups(&json).len() > 1 && groups(&json).concat().into_iter().sorted().eq(0..1152));
    assert!(number(&json, "/sharing/scheduled") < number(&json, "/sharing/at_once"));
    let written = scratch.read("grouped.csv");
    assert!(written.lines().nth(1 + groups(&json)[1][0]).unwrap().ends_with(",524288,1"));
    let elapsed = |schedule: &str| {
        let command =
            format!("simulate tree --traffic trace:grouped.csv --set traffic.schedule={schedule} --json");
        number(&scratch.lanewright(&command).exits(0).json(), "/classes/main/elapsed_ns")
    };
    let grouped = elapsed("cams");
    assert!(grouped < elapsed("none") && grouped > number(&json, "/estimate_ns/bound"));
    assert!((grouped / number(&json, "/estimate_ns/scheduled") - 1.0).abs() < 0.15);
}

#[test]
fn where_grouping_would_not_pay_there_is_one_group() {
    scattered_halo(512).lanewright("schedule tree m.csv").exits(0).says("1152 messages in 1 group");
    let scratch = scattered_halo(512 << 10);
    scratch.lanewright("schedule tree m.csv --sync 1ms").exits(0).says("in 1 group");
    // Shifts meet nowhere on a full tree, and an incast is bound by its destination.
    scratch.write("shift.csv", (0..24).map(|rank| format!("{rank},{},1MiB\n", (rank + 1) % 24)).join(""));
    scratch.write("incast.csv", (1..200).map(|rank| format!("{rank},0,1MiB\n")).join(""));
    for file in ["shift.csv", "incast.csv"] {
        scratch.lanewright(&format!("schedule tree {file}")).exits(0).says("in 1 group");
    }
}

#[test]
fn the_rank_map_decides_the_routes() {
    let scratch = scattered_halo(512 << 10);
    let plain = scratch.lanewright("schedule tree m.csv --json").exits(0).stdout;
    assert_eq!(
        scratch.lanewright("schedule tree m.csv --ranks tree/host-order.txt --json").exits(0).stdout,
        plain
    );
    scratch.write("one-host", "node00003 slots=288\n");
    let json = scratch.lanewright("schedule tree m.csv --ranks one-host --json").exits(0).json();
    assert_eq!((groups(&json).len(), number(&json, "/sharing/at_once")), (1, 0.0));
    scratch.write("few", "node00003\nnode00004\n");
    scratch.write("old.csv", "kept");
    scratch
        .lanewright("schedule tree m.csv --ranks few -o old.csv")
        .exits(2)
        .says("m.csv:2: rank 272 has no host");
    assert_eq!(scratch.read("old.csv"), "kept");
}
