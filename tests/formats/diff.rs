use std::fs::File;

use serde_json::{Value, json};

use crate::support::{BINARY, Run, Scratch};
use crate::{DRAGONFLY, TREE, generated, routed, with_entry};

#[track_caller]
fn counts(scratch: &Scratch, dump: &str, status: i32) -> Value {
    scratch.write("g.topo", dump);
    scratch.lanewright("diff f.topo g.topo --json").exits(status).json()["counts"].clone()
}

#[test]
fn each_change_of_a_fabric_is_one_change() {
    let scratch = generated(TREE);
    let (dump, fabric) = (scratch.read("f.topo"), scratch.lanewright("export json f.topo").json());
    let guid = |node: &Value| node["node_guid"].as_str().unwrap()[2..].to_owned();
    let replaced =
        |dump: &str, guid: &str| dump.replace(&guid[1..15], &format!("{}f{}", &guid[1..8], &guid[9..15]));
    let [first, second] = [0, 8].map(|index| guid(&fabric["switches"][index]));
    assert_eq!(counts(&scratch, &dump.rsplit("\n\n").collect::<Vec<_>>().join("\n\n"), 0), json!({}));
    assert_eq!(counts(&scratch, &dump.replace("lid 36 ", "lid 99 "), 0), json!({"lid-changed": 1}));
    assert_eq!(counts(&scratch, &dump.replace("node00003", "spare"), 1), json!({"renamed": 1}));
    assert_eq!(counts(&scratch, &dump.replacen("4xEDR", "1xEDR", 3), 1), json!({"rate-changed": 3}));
    assert_eq!(
        counts(&scratch, &replaced(&replaced(&dump, &first), &second), 1),
        json!({"switch-replaced": 2})
    );
    assert_eq!(
        counts(&scratch, &replaced(&dump, &guid(&fabric["endpoints"][5])), 1),
        json!({"adapter-replaced": 1})
    );
    let damaged = scratch.lanewright(&format!("generate {TREE} --fail 7")).stdout;
    assert_eq!(counts(&scratch, &damaged, 1), json!({"cable-removed": 2}));
    insta::assert_snapshot!(scratch.lanewright("diff g.topo f.topo").exits(1).stdout);
}

#[test]
fn tables_follow_a_replaced_switch() {
    let scratch = routed(TREE, "");
    let fabric = scratch.lanewright("export json f.topo").json();
    let guids =
        [0, 8].map(|index| fabric["switches"][index]["node_guid"].as_str().unwrap()[3..17].to_owned());
    let replace = |dump: String, guid: &String| dump.replace(guid, &format!("{}f{}", &guid[..7], &guid[8..]));
    scratch.write("g.topo", guids.iter().fold(scratch.read("f.topo"), replace));
    scratch.lanewright("route g.topo -o new --from out").exits(0);
    for operands in ["out new", "out new/lfts.dump", "new/lfts.dump out"] {
        let diff = scratch.lanewright(&format!("diff {operands} --json")).exits(1).json();
        assert_eq!(diff["counts"], json!({"switch-replaced": 2}), "{operands}");
        assert_eq!(["old", "new"].map(|side| diff["routing"][side]["undelivered_pairs"].clone()), [0, 0]);
    }
}

#[test]
fn nodes_come_go_and_move() {
    let scratch = Scratch::new();
    let adapters = "Hca 1 \"a\"\nHca 1 \"b\"\nHca 1 \"c\"\n";
    scratch.write("f.topo", format!("{adapters}Switch 4 \"s\"\n[1] \"a\"[1]\n[2] \"b\"[1]\n"));
    let grown =
        format!("{adapters}Switch 4 \"s\"\n[3] \"t\"[3]\n[4] \"c\"[1]\nSwitch 4 \"t\"\n[1] \"a\"[1]\n");
    let expected = json!({"switch-added": 1, "cable-added": 1, "adapter-removed": 1, "adapter-added": 1, "adapter-moved": 1});
    assert_eq!(counts(&scratch, &grown, 1), expected);
    assert_eq!(scratch.lanewright("diff g.topo f.topo --json").json()["counts"]["switch-removed"], 1);
}

#[test]
fn tables_that_were_read_back_show_whether_a_deployment_took() {
    let scratch = routed(TREE, "");
    let tables = scratch.read("out/lfts.dump");
    scratch.write("live", &tables);
    scratch.lanewright("diff out live").exits(0).says("0 of 720 differ");
    Run::of(scratch.command(BINARY, "diff out -").stdin(File::open(scratch.path("live")).unwrap()))
        .exits(0)
        .says("720");
    scratch.lanewright("diff out f.topo").exits(0);
    // The first leaf's two hosts reach the last host by the other uplink.
    let row = tables.lines().find(|row| row.starts_with("0x0024")).unwrap();
    scratch.write("live", with_entry(&tables, "Unicast", 0x24, 7 - row[7..10].parse::<u8>().unwrap()));
    for operands in ["out live", "live out", "out/lfts.dump live --fabric f.topo"] {
        let routing =
            scratch.lanewright(&format!("diff {operands} --json")).exits(1).json()["routing"].clone();
        let counts =
            ["entries_changed", "blocks_changed", "paths", "paths_changed"].map(|key| routing[key].clone());
        assert_eq!(counts, [1, 1, 240, 2]);
    }
    scratch.write("live", &tables[..tables.len() / 2]);
    scratch.lanewright("diff out live").exits(1).says("cut off");
    scratch.lanewright("diff live live").exits(2).says("--fabric");
}

#[test]
fn two_folders_differ_in_any_table() {
    let scratch = routed(DRAGONFLY, "--emit bundle");
    scratch.lanewright("route f.topo -o same").exits(0);
    scratch.lanewright("diff out same").exits(0);
    scratch.lanewright("route f.topo -o queued --queuing dbbm --queues 2").exits(0);
    let diff = scratch.lanewright("diff out queued --json").exits(1).json();
    let kinds: Vec<&String> = diff["counts"].as_object().unwrap().keys().collect();
    assert_eq!(kinds, ["sl2vl-changed", "path-sl-changed", "setting-changed"]);
    assert_eq!(diff["counts"]["path-sl-changed"], 72 * 72 / 2);
}
