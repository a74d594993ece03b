//! The scenarios in `scenarios/`.

use crate::names;
use crate::support::{Scratch, project_path};

#[test]
fn every_scenario_is_built_in_and_runs() {
    let scratch = Scratch::new();
    let listed = scratch.lanewright("simulate --list --json").exits(0).json();
    let listed = listed["presets"].as_array().unwrap();
    assert_eq!(listed.len(), project_path("scenarios").read_dir().unwrap().count());
    for name in listed.iter().map(|scenario| scenario["name"].as_str().unwrap()) {
        let run = scratch.lanewright(&format!(
            "simulate {name} --seeds 1 --duration 10us --warmup 2us --set drain=0 --json"
        ));
        assert!(run.status < 2 && !run.stderr.contains("warning"), "{name}: {}", run.stderr);
        assert!(names(&run.json()).len() >= 2, "{name}");
    }
}

#[test]
fn a_deadlock_is_printed_and_exits_1() {
    let run = Scratch::new().lanewright("simulate dragonfly-deadlock --seeds 1 --duration 300us").exits(1);
    run.says("DEADLOCK in \"one VL\" with seed 1").says("  behind group");
}
