//! The scenarios in `scenarios/`.

use itertools::Itertools;

use crate::support::{Scratch, project_path};

/// The first microseconds of each, with every figure of its table. `figures.rs` runs them whole.
#[test]
fn every_scenario_is_built_in_and_its_start_is_pinned() {
    let scratch = Scratch::new();
    let listed = scratch.lanewright("simulate --list --json").exits(0).json();
    let listed = listed["presets"].as_array().unwrap();
    assert_eq!(listed.len(), project_path("scenarios").read_dir().unwrap().count());
    let mut all = String::new();
    for name in listed.iter().map(|scenario| scenario["name"].as_str().unwrap()) {
        let flags = if name == "reservations" { "2us --warmup 1us" } else { "10us --warmup 2us" };
        let run =
            scratch.lanewright(&format!("simulate {name} --seeds 1 --duration {flags} --set drain=0 --json"));
        assert!(run.status == 0 && !run.stderr.contains("warning"), "{name}: {}", run.stderr);
        let json = run.json();
        let runs = json["runs"].as_array().unwrap();
        assert!(runs.len() >= 2 && runs.iter().all(|run| run["deadlock"].is_null()), "{name}");
        for run in runs {
            let columns =
                run["columns"].as_object().unwrap().values().filter_map(|column| column["mean"].as_f64());
            let columns = columns.map(|mean| format!("{mean:.3}")).join(" ");
            all += &format!(
                "{name}, {}: {} hops; {columns}\n",
                run["name"].as_str().unwrap(),
                run["packet_hops"]
            );
        }
    }
    insta::assert_snapshot!(all);
}

#[test]
fn a_deadlock_is_printed_and_exits_1() {
    let run = Scratch::new().lanewright("simulate dragonfly-deadlock --seeds 1 --duration 300us").exits(1);
    run.says("DEADLOCK in \"one VL\" with seed 1").says("  behind group");
}
