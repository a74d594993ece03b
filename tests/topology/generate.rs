use std::fs;

use serde_json::json;

use super::support::{Run, Scratch, needed, program, project, project_path, shared};
use super::{findings, generated};

#[test]
fn every_preset_is_built_in_and_makes_a_healthy_fabric() {
    let scratch = Scratch::new();
    let listed = scratch.lanewright("generate --list --json").exits(0).json();
    let names: Vec<_> =
        listed["presets"].as_array().unwrap().iter().map(|p| p["name"].as_str().unwrap()).collect();
    assert_eq!(names.len(), fs::read_dir(project_path("topologies")).unwrap().count());
    let mut table = String::new();
    for name in names {
        let file = format!("topologies/{name}.toml");
        let shown = scratch.lanewright(&format!("generate --list {name}")).exits(0).stdout;
        assert_eq!(shown, fs::read_to_string(project_path(&file)).unwrap());
        scratch.lanewright(&format!("generate {} -o f.topo", project(&file))).exits(0);
        let threshold = if name == "two-switches" { "error" } else { "info" };
        let text = scratch
            .lanewright(&format!("inspect f.topo --expect {name} --fail-on {threshold}"))
            .exits(0)
            .stdout;
        let facts: Vec<_> = text.lines().take(2).map(|line| &line[10..]).collect();
        table += &format!("{name}: {}\n", facts.join("; "));
    }
    insta::assert_snapshot!(table);
}

#[test]
fn flags_give_the_shape_that_inspect_finds() {
    let cases = [
        ("fat-tree -k 3 -n 3", json!({"kind": "fat-tree", "switches_per_level": [9, 9, 9]})),
        ("fattree --radix 12 --levels 2 --hosts-per-leaf 9", json!({"oversubscription": 3.0})),
        ("fat-tree --down 4,4,2 --up 2,2 --host-rate HDR", json!({"oversubscription": 8.0})),
        (
            "dragonfly -p 3 -a 6 -h 3 --arrangement circulant",
            json!({"kind": "dragonfly", "p": 3, "a": 6, "h": 3}),
        ),
        ("dragonfly -p 2 -a 6 -g 2 --groups 5", json!({"groups": 5, "cables_between_groups": 3})),
        ("dragonfly-plus -p 2 --leaves 4 --spines 2 -h 2", json!({"kind": "dragonfly-plus", "groups": 5})),
        ("kns -k 8 -n 2 -s 3 -p 2", json!({"kind": "kns", "k": 8, "n": 2, "s": 3, "p": 2})),
        ("torus --dims 4,5 --mesh", json!({"kind": "irregular", "min_degree": 2, "max_degree": 4})),
        ("hyperx --dims 3,3,3 --parallel 2", json!({"kind": "hyperx"})),
        ("slim-fly -q 5", json!({"kind": "irregular", "min_degree": 7, "max_degree": 7})),
        ("random --switches 30 --degree 5", json!({"kind": "irregular", "min_degree": 5})),
    ];
    for (arguments, wanted) in cases {
        let run = generated(&format!("{arguments} --shuffle")).lanewright("inspect f.topo --json").exits(0);
        for (key, value) in wanted.as_object().unwrap() {
            assert_eq!(&run.json()["topology"][key], value, "{arguments}: {key}");
        }
        assert_eq!(findings(&run), [""; 0], "{arguments}");
    }
}

#[test]
fn a_seed_fixes_the_output_and_flags_override_a_preset() {
    let scratch = Scratch::new();
    let dump = |arguments: &str| scratch.lanewright(&format!("generate {arguments}")).exits(0).stdout;
    let first = dump("dragonfly-72 --fail 5 --shuffle --seed 7");
    assert_eq!(first, dump("dragonfly -p 2 -a 4 -h 2 --seed 7 --shuffle --fail 5%"));
    assert_ne!(first, dump("dragonfly-72 --fail 5 --shuffle --seed 8"));
    assert!(!first.contains("group"));
    let as_json = scratch.lanewright("generate dragonfly-72 --fail 5 --shuffle --seed 7 --json").json();
    assert_eq!((&as_json["dump"], &as_json["fabric"]["cables"]), (&json!(first), &json!(157)));
}

#[test]
fn bad_requests_exit_2_and_leave_the_output_alone() {
    let scratch = Scratch::new();
    scratch.write("f.topo", "kept");
    scratch.write("typo.toml", "version = 1\n[shape.kns]\nk = 4\nn = 2\nstages = 1\n");
    scratch.write("odd.toml", "[shape.fat-tree]\nradix = 7\nlevels = 2\n");
    scratch.write("new.toml", "version = 2\n");
    for (arguments, reason) in [
        ("typo.toml", "typo.toml:5: unknown field `stages`"),
        ("odd.toml", "odd.toml: `radix` must be even"),
        ("new.toml", "from a newer lanewright"),
        ("dragonfy-72", "did you mean `dragonfly-72`?"),
        ("fat-tree --radix 8", "size a fat-tree in one way"),
        ("fat-tree --radix 64 --levels 3", "more than 49151 nodes"),
        ("dragonfly -a 4 -h 2 --arrangement palm", "did you mean `palmtree`?"),
        ("kns -k 4 -n 2 --rate 3xHDR", "is no link rate"),
        ("", "give one kind"),
    ] {
        scratch.lanewright(&format!("generate {arguments} -o f.topo")).exits(2).says(reason);
        assert_eq!(scratch.read("f.topo"), "kept");
    }
}

#[test]
fn an_independent_generator_makes_the_same_cables() {
    let Some(tool) = shared("tools/mkfabric").and_then(|tool| program("python3").map(|_| tool)) else {
        return;
    };
    let dragonflies = ["absolute", "relative", "palmtree", "circulant"]
        .map(|a| format!("dragonfly -p 2 -a 3 -g 2 --arrangement {a}"));
    let others = [
        "fattree --radix 6 --levels 2",
        "fattree --radix 6 --levels 3",
        "kns -k 3 -n 3",
        "torus --dims 2,3,4 -p 2",
    ];
    for arguments in dragonflies.iter().map(String::as_str).chain(others) {
        let scratch = generated(arguments);
        scratch.write("theirs.topo", Run::of(&mut scratch.command(&tool, arguments)).exits(0).stdout);
        scratch.lanewright("inspect theirs.topo --expect f.topo --fail-on info").exits(0);
        let shuffled = Run::of(&mut scratch.command(&tool, &format!("{arguments} --shuffle"))).exits(0);
        scratch.write("shuffled.topo", shuffled.stdout);
        let [ours, theirs] =
            ["f", "shuffled"].map(|name| scratch.lanewright(&format!("inspect {name}.topo --json")).json());
        assert_eq!(ours, theirs, "{arguments}");
    }
}

#[test]
fn the_samples_are_what_ibnetdiscover_finds_in_generated_fabrics() {
    let Some(_) = program("ibsim").and(program("ibnetdiscover")).and(program("ibsim-run")) else { return };
    let Some(folder) = needed(std::path::Path::new(super::support::BINARY).parent(), "the binary's folder")
    else {
        return;
    };
    let scratch = Scratch::new();
    let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap_or_default());
    Run::of(scratch.command(project_path("ibnetdiscover-samples/remake.sh"), ".").env("PATH", path)).exits(0);
    let samples =
        fs::read_dir(project_path("ibnetdiscover-samples")).unwrap().map(|entry| entry.unwrap().file_name());
    for name in samples.filter_map(|name| name.into_string().ok()).filter(|name| name.ends_with(".topo")) {
        let kept = project(&format!("ibnetdiscover-samples/{name}"));
        let [old, new] = [&kept, &name]
            .map(|file| scratch.lanewright(&format!("inspect {file} --expect {kept} --json")).json());
        assert_eq!(old, new, "{name}");
    }
}
