//! Flags, exit codes and output of `route`.

use itertools::Itertools;

use crate::support::{BINARY, Run, Scratch, project, project_path, quoted, shared};

fn sample(name: &str) -> String {
    project(&format!("ibnetdiscover-samples/{name}.topo"))
}

fn names(folder: &str, ending: &str) -> Vec<String> {
    let files = project_path(folder)
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    files.filter_map(|name| name.strip_suffix(ending).map(str::to_owned)).sorted().collect()
}

/// The summary without the folder's path, and a digest of the tables.
fn outcome(arguments: &str) -> String {
    let scratch = Scratch::new();
    let text = scratch.lanewright(&format!("route {arguments} -o out")).exits(0).stdout;
    scratch.lanewright("verify out").exits(0);
    let lines =
        text.lines().filter(|line| line.starts_with(char::is_uppercase) && line.chars().nth(10) == Some(' '));
    let summary = lines.take_while(|line| !line.starts_with("Written")).join("\n");
    format!("{summary}\nlfts.dump  {:08x}", crc32fast::hash(scratch.read("out/lfts.dump").as_bytes()))
}

#[test]
fn each_sample() {
    for name in names("ibnetdiscover-samples", ".topo") {
        insta::assert_snapshot!(format!("sample-{name}"), outcome(&sample(&name)), &name);
    }
}

#[test]
fn each_preset() {
    for name in names("routing-engines", ".toml") {
        let shape = ["dragonfly", "kns"].into_iter().find(|shape| name.starts_with(shape));
        let fabric =
            sample(shape.unwrap_or(if name == "general" { "irregular" } else { "fat-tree-3-levels" }));
        let preset = project(&format!("routing-engines/{name}.toml"));
        insta::assert_snapshot!(
            format!("preset-{name}"),
            outcome(&format!("{fabric} --engine {preset}")),
            &name
        );
        Scratch::new().lanewright("route --list").says(&name);
    }
}

#[test]
fn threads_and_the_order_of_records_change_no_byte() {
    let fabrics = [
        "fat-tree --radix 24 --levels 3 --fail 2",
        "dragonfly -p 2 -a 6 -g 2 --fail 3",
        "torus --dims 4,5 -p 2",
    ];
    for fabric in fabrics {
        let scratch = Scratch::new();
        let dump = scratch.lanewright(&format!("generate {fabric} --shuffle")).exits(0).stdout;
        scratch.write("a.topo", &dump);
        scratch.write(
            "b.topo",
            dump.trim_end().split("\n\n").collect_vec().into_iter().rev().join("\n\n") + "\n",
        );
        let files = [("a", "1"), ("b", "3")].map(|(name, threads)| {
            let arguments = format!("route {name}.topo -o {name} --emit bundle --queuing auto --queues 2");
            Run::of(scratch.command(BINARY, &arguments).env("RAYON_NUM_THREADS", threads)).exits(0);
            ["routing.bundle", "summary.json"]
                .map(|file| std::fs::read(scratch.path(name).join(file)).unwrap())
        });
        assert!(files[0] == files[1], "{fabric}");
    }
}

#[test]
fn it_ends_with_the_command_and_when_to_route_again() {
    let scratch = Scratch::new();
    scratch
        .lanewright(&format!("route {} -o out", sample("fat-tree")))
        .exits(0)
        .says("opensm -F")
        .says("Deploy again");
    scratch
        .lanewright(&format!("route {} -o out", sample("dragonfly")))
        .exits(0)
        .says("needs the lanewright plugin");
}

#[test]
fn a_fabric_in_pieces_lists_its_hosts_and_leaves_the_folder() {
    let scratch = Scratch::new();
    scratch.lanewright("generate fat-tree --radix 4 --levels 2 -o f.topo").exits(0);
    scratch.lanewright("route f.topo -o out").exits(0);
    let before = scratch.read("out/lfts.dump");
    let cut = "route f.topo -o out --fail leaf0:3 --fail leaf0:4";
    scratch.lanewright(cut).exits(1).says("node00001");
    let hosts = scratch.lanewright(&format!("{cut} --json")).exits(1).json()["unreachable_hosts"].clone();
    assert_eq!(hosts, serde_json::json!(["node00000 HCA-1", "node00001 HCA-1"]));
    assert_eq!(scratch.read("out/lfts.dump"), before);
}

#[test]
fn from_reports_its_changes_and_inherits_the_settings() {
    let scratch = Scratch::new();
    scratch.lanewright("generate fat-tree --radix 8 --levels 2 -o f.topo").exits(0);
    scratch.lanewright("route f.topo -o out --queuing vftree --queues 2").exits(0);
    scratch.lanewright("route f.topo -o out --from out").exits(0).says("none in the forwarding tables");
    let json = scratch.lanewright("route f.topo -o out --from out --fail leaf3:5 --json").exits(0).json();
    assert_eq!((&json["vls"], &json["changes"]["forced"]), (&2.into(), &0.into()));
    assert!(json["changes"]["blocks"].as_u64() > Some(0) && json["changes"]["safe_to_mix"].is_boolean());
    scratch.lanewright("route f.topo -o out --from out --queues 4").exits(0).says("the settings differ");
}

#[test]
fn settings_that_cannot_apply_are_named() {
    let scratch = Scratch::new();
    let route = |flags: &str| scratch.lanewright(&format!("route f.topo -o out {flags}"));
    scratch.lanewright("generate fat-tree --radix 4 --levels 3 -o f.topo").exits(0);
    route("--lmc 1 --stages 2,3").exits(0).says("stage 3 has no up ports");
    route("--one-way-sls").exits(0).says("no effect without a queuing scheme");
    scratch.write("f.topo", scratch.read("f.topo").replace("200000", "300000"));
    route("--from out").exits(2).says("for another fabric");
}

#[test]
fn no_lid_of_a_running_fabric_moves() {
    let scratch = Scratch::new();
    scratch.lanewright("generate fat-tree --radix 16 --levels 2 -o f.topo").exits(0);
    let plan = scratch.lanewright("route f.topo -o out --json").exits(0).json();
    assert_eq!(plan["notes"], serde_json::json!([]));
    scratch.lanewright("verify f.topo --lfts out/lfts.dump").exits(0);
}

#[test]
fn a_guid_file_is_read_beside_its_preset_and_a_bad_line_is_named() {
    let scratch = Scratch::new();
    scratch.lanewright("generate fat-tree --radix 4 --levels 2 -o f.topo").exits(0);
    let guid = scratch
        .read("f.topo")
        .lines()
        .find_map(|line| line.strip_prefix("caguid=").map(str::to_owned))
        .unwrap();
    scratch.write("p.toml", "roles = [{name = 'io', guid_file = 'io.txt'}, {name = 'rest', hosts = ['*']}]");
    scratch.write("io.txt", format!("\u{feff}# storage\r\n{guid} # the first\r\n"));
    scratch
        .lanewright("route f.topo --dry-run --engine p.toml")
        .exits(0)
        .says("\"rest\" to \"io\": at most 6 pairs");
    scratch.write("io.txt", "oss1\n");
    scratch.lanewright("route f.topo --dry-run --engine p.toml").exits(2).says("io.txt:1");
    scratch.lanewright("route f.topo --dry-run --engine dragonfli").exits(2).says("did you mean `dragonfly`");
}

#[test]
fn shapes_that_mislead_are_recognised_and_routed_well() {
    let scratch = Scratch::new();
    let route = |case: &str| {
        let path = shared(&format!("cases/{case}.topo"))?;
        Some(scratch.lanewright(&format!("route {} --dry-run --json", quoted(&path))).exits(0).json())
    };
    let Some(spare) = route("spare-leaf") else { return };
    assert_eq!(spare["topology"]["switches_per_level"], serde_json::json!([14, 16, 4]));
    assert!(spare["load"]["max_load"].as_u64() <= Some(96), "{spare}");
    for case in ["bring-up", "tall-tree"] {
        assert_eq!(route(case).unwrap()["topology"]["kind"], "fat-tree", "{case}");
    }
    assert_eq!(route("hyperx").unwrap()["needs_plugin"], false);
    let cube = route("enhanced-hypercube").unwrap();
    assert_eq!((&cube["load"]["max_load"], &cube["vls"]), (&648.into(), &1.into()));
    let notes = route("slim-fly").unwrap()["notes"].to_string();
    assert!(notes.contains("--vls 2"), "{notes}");
}

#[test]
fn a_large_tree_without_one_core_cable_is_mended_and_not_routed_anew() {
    let scratch = Scratch::new();
    scratch.lanewright("generate fat-tree --radix 28 --levels 3 -o tree.topo").exits(0);
    let summary =
        scratch.lanewright("route tree.topo --fail core0:1 -o out --emit bundle --json").exits(0).json();
    assert!(summary["reason"].as_str().unwrap().contains("mended"), "{summary}");
    // The balancer reaches 5,936.
    assert!(summary["load"]["max_load"].as_u64().unwrap() <= 5866, "{summary}");
}
