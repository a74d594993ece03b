//! What users stored with a release opens, whole, in every later one. The files in `version-1/`
//! never change.

use serde_json::json;

use crate::support::{Run, Scratch, project, project_path};

fn stored(name: &str) -> String {
    project(&format!("tests/release/version-1/{name}"))
}

#[test]
fn a_bundle_of_version_1() {
    let scratch = Scratch::new();
    let audit = scratch.lanewright(&format!("verify --json {}", stored("routing.bundle"))).exits(0).json();
    assert_eq!(json!([audit["engine"], audit["vls"], audit["fabric"]["hosts"]]), json!(["dragonfly", 4, 72]));
    scratch.lanewright(&format!("report {} -o page.html", stored("routing.bundle"))).exits(0);
}

#[test]
fn a_folder_of_version_1_is_repaired_and_keeps_the_sites_lines() {
    let scratch = Scratch::new();
    let folder = project("tests/release/version-1/folder");
    Run::of(&mut scratch.command("cp", &format!("-r {folder} out"))).exits(0);
    let conf = scratch
        .read("out/opensm.conf")
        .replace("/var/lib/lanewright/routes", scratch.path("out").to_str().unwrap());
    scratch.write("out/opensm.conf", conf + "sm_priority 15\n");
    scratch.lanewright("verify out").exits(0).says("`route --from` writes it anew");
    let tables = scratch.read("out/lfts.dump");
    scratch.lanewright("route out -o out --from out --opensm-conf none").exits(0);
    assert_eq!(scratch.read("out/lfts.dump"), tables);
    let conf = scratch.read("out/opensm.conf");
    assert!(
        conf.contains("\nsm_priority 15\n") && !conf.contains("max_op_vls") && !conf.contains("honor_"),
        "{conf}"
    );
    assert_eq!(scratch.lanewright("verify out --json").exits(0).json()["notes"], json!([]));
}

#[test]
fn presets_of_version_1() {
    let scratch = Scratch::new();
    scratch.lanewright(&format!("generate {} -o f.topo", stored("fabric.toml"))).exits(0);
    assert!(scratch.read("f.topo").contains("4xHDR"));
    let plan = scratch.lanewright(&format!("route f.topo -o out --json --engine {}", stored("engine.toml")));
    let plan = plan.exits(0).json();
    assert_eq!(plan["fabric"], json!({"switches": 12, "channel_adapters": 48, "hosts": 48, "cables": 78}));
    assert_eq!(json!([plan["engine"], plan["vls"], plan["lmc"]]), json!(["fat-tree", 2, 1]));
    assert!(scratch.read("out/opensm.conf").contains("qos_sl2vl 0,1,0,1,0,1,0,1,2,3,"));
    assert_eq!(
        json!([plan["roles"][0]["from"], plan["verdict"]["adaptive_deadlock_free"]]),
        json!(["clients", true])
    );
}

#[test]
fn a_scenario_of_version_1() {
    let scratch = Scratch::new();
    let results =
        scratch.lanewright(&format!("simulate {} -o out --json", stored("scenario.toml"))).exits(0).json();
    let runs = results["runs"].as_array().unwrap();
    let expected = [("plain", 0.1), ("plain", 0.2), ("paced", 0.1), ("paced", 0.2)];
    assert_eq!(runs.len(), expected.len());
    for (run, (variant, load)) in runs.iter().zip(expected) {
        assert_eq!(json!([run["name"], run["seeds"]]), json!([format!("{variant}, load={load}"), [4, 5]]));
        assert!((run["classes"]["steady"]["throughput"].as_f64().unwrap() - load).abs() < 0.02);
    }
    assert!(scratch.path("out/steady.svg").exists());
}

#[test]
fn files_of_a_newer_version_say_so() {
    let scratch = Scratch::new();
    scratch.lanewright("generate fat-tree-128 -o f.topo").exits(0);
    scratch.write("new.toml", "version = 2\nnovelty = true\n");
    let mut bundle = std::fs::read(project_path("tests/release/version-1/routing.bundle")).unwrap();
    bundle["LWBUNDLE".len()] = 2;
    scratch.write("new.bundle", bundle);
    for command in [
        "generate new.toml",
        "route f.topo --dry-run --engine new.toml",
        "simulate new.toml",
        "verify new.bundle",
    ] {
        scratch.lanewright(command).exits(2).says("from a newer lanewright");
    }
}
