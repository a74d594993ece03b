//! Dumps that lack a part of the fabric, or show ports that cannot carry a routing.

use serde_json::json;

use crate::support::{self, quoted};
use crate::{DRAGONFLY, TREE, generated, routed};

#[test]
fn a_dump_with_time_outs_drops_no_row() {
    let Some(cases) = support::shared("cases") else { return };
    let route = |dump: &str, flags: &str| format!("route {} -o out {flags}", quoted(&cases.join(dump)));
    for flags in ["--from out", ""] {
        let scratch = support::Scratch::new();
        scratch.lanewright(&route("small-tree.topo", "")).exits(0);
        let tables = scratch.read("out/lfts.dump");
        scratch.lanewright(&route("small-tree-timed-out.topo", flags)).exits(0).says("keep their routes");
        assert!(scratch.read("out/lfts.dump") == tables, "{flags}");
        scratch
            .lanewright(&route("small-tree-timed-out.topo", "--from out --fail leaf5 --retire leaf5"))
            .exits(0);
        assert!(scratch.read("out/lfts.dump").len() < tables.len());
    }
}

#[test]
fn a_dump_without_hosts_replaces_nothing() {
    let scratch = routed(TREE, "");
    let tables = scratch.read("out/lfts.dump");
    scratch.write("lone.topo", "Switch 8 \"S-0000000000000001\" # \"lone\" base port 0 lid 1 lmc 0\n");
    let cut = support::shared("cases/cut-in-first-record.topo").map(|path| quoted(&path));
    for dump in cut.into_iter().chain(["lone.topo".into()]) {
        scratch.lanewright(&format!("route {dump} -o out")).exits(2).says("has no host");
    }
    assert!(scratch.read("out/lfts.dump") == tables);
}

/// The dump as `ibnetdiscover -f` prints it, with these VLCap codes.
fn with_vl_caps(dump: &str, switches: u8, adapters: u8) -> String {
    let mut code = 0;
    let lines = dump.lines().map(|line| {
        code = if line.starts_with("Switch") {
            switches
        } else if line.starts_with("Ca") {
            adapters
        } else {
            code
        };
        if line.starts_with('[') { format!("{line} s=1 w=2 v={code}\n") } else { format!("{line}\n") }
    });
    lines.collect()
}

#[test]
fn the_vls_that_ports_have_are_heeded() {
    let scratch = generated(DRAGONFLY);
    scratch.write("one.topo", with_vl_caps(&scratch.read("f.topo"), 1, 1));
    let plan = scratch.lanewright("route one.topo --dry-run --json").exits(0).json();
    assert_eq!(json!([plan["vls"], plan["needs_plugin"]]), json!([1, false]));
    scratch.lanewright("route one.topo --dry-run --engine dragonfly").exits(2).says("has 1 VL(s)");

    scratch.write("narrow.topo", with_vl_caps(&scratch.read("f.topo"), 4, 2));
    scratch
        .lanewright("route narrow.topo -o out --queuing dbbm --queues 2")
        .exits(0)
        .says("links have 2 VL(s)");
    scratch.lanewright("verify out").exits(0);
}
