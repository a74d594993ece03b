use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Stdio;

use serde_json::json;

use crate::support::{BINARY, Run, Scratch};
use crate::{DRAGONFLY, TREE, edited, generated, hostile, routed, with_entry};

const QUEUES: &str = "--queuing vftree --queues 2";

fn contents(scratch: &Scratch, folder: &str) -> BTreeMap<String, Vec<u8>> {
    let entries = fs::read_dir(scratch.path(folder)).unwrap().map(Result::unwrap);
    entries
        .map(|file| (file.file_name().into_string().unwrap(), fs::read(file.path()).unwrap_or_default()))
        .collect()
}

fn names(scratch: &Scratch, folder: &str) -> String {
    contents(scratch, folder).into_keys().collect::<Vec<_>>().join(" ")
}

fn conf(scratch: &Scratch) -> String {
    scratch
        .read("out/opensm.conf")
        .replace(scratch.path("out").canonicalize().unwrap().to_str().unwrap(), "DIR")
        .split_inclusive('\n')
        .filter(|line| !line.starts_with('#') && *line != "\n")
        .collect()
}

#[test]
fn each_routing_gets_the_files_and_options_that_it_needs() {
    let cases = [
        (TREE, ""),
        (TREE, "--emit bundle"),
        (TREE, "--emit plugin"),
        (TREE, "--emit conf --lmc 1"),
        (TREE, QUEUES),
        (DRAGONFLY, ""),
    ];
    let described = cases.map(|(shape, flags)| {
        let scratch = routed(shape, &format!("{flags} --opensm-conf none"));
        let conf = if scratch.path("out/opensm.conf").exists() { conf(&scratch) } else { String::new() };
        format!("== {}\n{}\n{conf}", format!("{shape} {flags}").trim(), names(&scratch, "out"))
    });
    insta::assert_snapshot!(described.join("\n"));
    generated(TREE).lanewright("route f.topo -o out --emit lft").exits(2).says("choose among lfts");
}

#[test]
fn the_tables_and_the_policy_of_a_small_tree() {
    let scratch = routed("fat-tree --radix 2 --levels 2", QUEUES);
    let files = ["lfts.dump", "lfts-by-guid.dump", "guid2lid", "host-order.txt", "qos-policy.conf"];
    insta::assert_snapshot!(
        files.map(|name| format!("== {name}\n{}", scratch.read(&format!("out/{name}")))).join("")
    );
}

#[test]
fn no_description_can_pose_as_a_port_guid() {
    let scratch = hostile();
    scratch.lanewright(&format!("route f.topo -o out {QUEUES}")).exits(0);
    scratch.lanewright("verify out").exits(0);
    assert!(!scratch.read("out/lfts.dump").contains(" 0x0000000000000001"));
    let is_plain = |line: &str| {
        line.split(" #").next().unwrap().chars().all(|c| c.is_alphanumeric() || "_-.".contains(c))
    };
    assert!(scratch.read("out/host-order.txt").lines().all(is_plain));
}

#[test]
fn any_edit_of_what_opensm_loads_fails() {
    let scratch = routed(TREE, QUEUES);
    scratch.lanewright("verify out").exits(0);
    let text = |name: &str| scratch.read(&format!("out/{name}"));
    let cut = |name: &str, lines: usize| {
        let text = text(name);
        text.split_inclusive('\n').take(text.lines().count() - lines).collect::<String>()
    };
    let lfts = text("lfts.dump");
    let edits = [
        ("lfts.dump", with_entry(&lfts, "Unicast", 30, 0), "where the bundle has port"),
        ("lfts.dump", edited(&lfts, "0x0005", "portguid 0x", "portguid 0x1"), "row for LID 5"),
        ("lfts.dump", cut("lfts.dump", 1), "cut off"),
        ("lfts.dump", lfts[..lfts.len() / 2].into(), "has no table"),
        ("lfts.dump", lfts[..lfts.rfind("Unicast").unwrap()].into(), "has no table"),
        ("lfts.dump", String::new(), "has no table"),
        ("lfts.dump", format!("\u{feff}{lfts}"), "byte order mark"),
        ("lfts.dump", edited(&lfts, "0x0005", " 00", " x0"), "lfts.dump:6: expected"),
        ("lfts-by-guid.dump", cut("lfts-by-guid.dump", 3), "cut off"),
        ("lfts-by-guid.dump", edited(&text("lfts-by-guid.dump"), "\n0x0000", " 00", " 01"), "differs"),
        ("sl2vl.dump", edited(&text("sl2vl.dump"), "\n1   2", ": 0", ": 1"), "from port 1"),
        ("sl2vl.dump", cut("sl2vl.dump", 6), "cut off"),
        ("path-sl.txt", edited(&text("path-sl.txt"), "0x", " 1\n", " 0\n"), "where the bundle has SL 1"),
        ("path-sl.txt", cut("path-sl.txt", 1), "cut off"),
        ("qos-policy.conf", edited(&text("qos-policy.conf"), "level1", "sl: 1", "sl: 2"), "differs"),
        ("qos-policy.conf", cut("qos-policy.conf", 1), "cut off"),
        ("guid2lid", cut("guid2lid", 2), "does not give"),
        ("opensm.conf", text("opensm.conf") + "qos FALSE\n", "needs `qos TRUE`"),
        ("opensm.conf", text("opensm.conf") + "lmc 2\n", "needs `lmc 0`"),
        ("opensm.conf", text("opensm.conf") + "  qos_swe_sl2vl 0,0\n", "needs `qos_swe_sl2vl 0,1,"),
    ];
    for (name, changed, sign) in edits {
        let (path, original) = (format!("out/{name}"), text(name));
        scratch.write(&path, changed);
        scratch.lanewright("verify out").exits(1).says(name).says(sign);
        scratch.write(&path, original);
    }
    scratch.write("out/opensm.conf", text("opensm.conf") + "sm_priority 15\n");
    scratch.lanewright("verify out").exits(0);
    fs::rename(scratch.path("out"), scratch.path("moved")).unwrap();
    scratch.lanewright("verify moved").exits(1).says("a folder that was moved");
    fs::rename(scratch.path("moved"), scratch.path("out")).unwrap();
    for name in ["qos-policy.conf", "lfts-by-guid.dump"] {
        fs::remove_file(scratch.path(&format!("out/{name}"))).unwrap();
        scratch.lanewright("verify out").exits(1).says(&format!("{name}, which is missing"));
    }
}

#[test]
fn options_that_would_bypass_the_plugin_fail() {
    let scratch = routed(DRAGONFLY, "");
    let conf = scratch.read("out/opensm.conf");
    for (added, status, sign) in [
        ("routing_engine file", 1, "this routing needs the plugin"),
        ("event_plugin_name other", 1, "does not load the plugin"),
        ("routing_engine lanewright", 1, "should our engine fail"),
        ("nue_max_num_vls 4", 1, "should our engine fail"),
        ("routing_engine lanewright, nue, no_fallback\nqos_ca_sl2vl (null)", 0, ""),
    ] {
        scratch.write("out/opensm.conf", format!("{conf}{added}\n"));
        scratch.lanewright("verify out").exits(status).says(sign);
    }
}

#[test]
fn a_repair_keeps_the_way_of_loading_and_the_vls() {
    let scratch = routed(TREE, "--emit all,plugin");
    let before = conf(&scratch);
    let repair = "route f.topo -o out --from out --fail leaf0:3";
    scratch.lanewright(repair).exits(0);
    assert_eq!(conf(&scratch), before);
    scratch.lanewright(&format!("{repair} --emit all")).exits(0);
    assert!(conf(&scratch).contains("routing_engine file"));

    let scratch = routed("torus --dims 4,4 -p 2", "");
    scratch.lanewright(&format!("generate {DRAGONFLY} -o f.topo")).exits(0);
    let plan = scratch.lanewright("route f.topo -o out --from out --json").exits(0).json();
    assert_eq!(json!([plan["vls"], plan["needs_plugin"]]), json!([1, false]));
}

#[test]
fn a_folder_that_loads_by_files_is_not_given_tables_that_need_the_plugin_unasked() {
    let scratch = routed(DRAGONFLY, "--vls 1");
    let before = contents(&scratch, "out");
    scratch.lanewright("route f.topo -o out").exits(2).says("it loads by files");
    assert!(before == contents(&scratch, "out"));
    scratch.lanewright("route f.topo -o out --emit all,plugin").exits(0);
}

#[test]
fn a_sites_edit_of_any_file_is_never_lost() {
    let scratch = generated(TREE);
    scratch.write("p.toml", "queuing = 'dbbm'\nqueues = 2\nlanes = [{ name = 'multicast', sl = 7 }]");
    let route = || scratch.lanewright("route f.topo -o out --engine p.toml");
    route().exits(0);
    for name in
        ["partitions.conf", "qos-policy.conf", "host-order.txt", "lfts.dump", "sl2vl.dump", "path-sl.txt"]
    {
        let (path, original) = (format!("out/{name}"), scratch.read(&format!("out/{name}")));
        scratch.write(&path, format!("{original}# ours\n"));
        route().exits(2).says(name).says("it would be lost");
        assert!(scratch.read(&path).ends_with("# ours\n"));
        scratch.write(&path, original);
    }
    route().exits(0);
    scratch.lanewright("route f.topo -o plain").exits(0);
    scratch.write("plain/qos-policy.conf", "qos-ulps\nend-qos-ulps\n");
    scratch.lanewright("route f.topo -o plain").exits(2).says("name it in the site's options");
}

#[test]
fn the_owner_and_the_modes_stay() {
    let scratch = routed(TREE, "");
    let files =
        [("out", 0o2750), ("out/lfts.dump", 0o440), ("out/opensm.conf", 0o600), ("out/summary.json", 0o640)];
    for (name, mode) in files {
        // Only root can give a file away; for others the owner stays the same anyway.
        std::os::unix::fs::chown(scratch.path(name), Some(1), Some(2)).ok();
        fs::set_permissions(scratch.path(name), fs::Permissions::from_mode(mode)).unwrap();
    }
    let access =
        |name: &str| scratch.path(name).metadata().map(|own| (own.uid(), own.gid(), own.mode())).unwrap();
    let before = files.map(|file| access(file.0));
    scratch.lanewright(&format!("route f.topo -o out {QUEUES}")).exits(0);
    assert_eq!(files.map(|file| access(file.0)), before);
    assert_eq!(access("out/path-sl.txt"), access("out/summary.json"));
}

#[test]
fn no_output_replaces_an_input_or_part_of_a_routing() {
    let scratch = routed(TREE, "");
    scratch.write("m.csv", "0,1,64\n");
    scratch.write("p.toml", "shape.kns = { k = 3, n = 2 }");
    let before = (contents(&scratch, ""), contents(&scratch, "out"));
    for (arguments, sign) in [
        ("export dot f.topo -o ./f.topo", "also an input"),
        ("report f.topo -o f.topo", "also an input"),
        ("generate p.toml -o p.toml", "also an input"),
        ("schedule out m.csv -o m.csv", "also an input"),
        ("report out -o out/lfts.dump", "belongs to the routing"),
        ("simulate out --cc ib --opensm-cc out/opensm.conf", "belongs to the routing"),
        ("schedule out m.csv -o - --json", "cannot share standard output"),
    ] {
        scratch.lanewright(arguments).exits(2).says(sign);
    }
    assert!(scratch.lanewright("report f.topo -o -").exits(0).stdout.contains("</html>"));
    scratch.lanewright("export dot f.topo -o -").exits(0).says("graph");
    assert!(before == (contents(&scratch, ""), contents(&scratch, "out")));
    scratch.lanewright("export dot f.topo -o out/f.dot").exits(0).says("`route` will not replace it");
    std::os::unix::fs::symlink("first.dot", scratch.path("latest.dot")).unwrap();
    scratch.lanewright("export dot f.topo -o latest.dot").exits(0);
    assert_eq!(scratch.read("first.dot"), scratch.read("out/f.dot"));
}

#[test]
fn the_verdict_is_that_of_the_text_tables() {
    let scratch = routed(DRAGONFLY, "");
    scratch.write("out/sl2vl.dump", scratch.read("out/sl2vl.dump").replace(": 1 ", ": 0 "));
    assert_eq!(scratch.lanewright("verify out --json").exits(1).json()["verdict"]["deadlock_free"], false);
}

#[test]
fn a_damaged_bundle_cannot_be_used() {
    let scratch = routed(TREE, "--emit bundle");
    let bundle = fs::read(scratch.path("out/routing.bundle")).unwrap();
    scratch.write("out/routing.bundle", &bundle[..bundle.len() / 2]);
    scratch.lanewright("verify out").exits(2).says("routing.bundle: the bundle is damaged");
}

#[test]
fn other_files_are_never_removed() {
    let scratch = routed(TREE, "");
    scratch.write("out/notes.txt", "mine");
    let before = contents(&scratch, "out");
    scratch.lanewright("route f.topo -o out --lmc 1").exits(2).says("notes.txt");
    assert_eq!(contents(&scratch, "out"), before);
    fs::create_dir(scratch.path("etc")).unwrap();
    scratch.write("etc/opensm.conf", "sm_priority 15\n");
    scratch.lanewright("route f.topo -o etc").exits(2).says("did not write");
    scratch.lanewright("route f.topo -o f.topo").exits(2).says("not a folder");
    scratch.lanewright("route f.topo -o 'a#b'").exits(2).says("opensm.conf cannot hold this path");
    assert_eq!(names(&scratch, ""), "etc f.topo out");
}

#[test]
fn a_folder_is_replaced_whole_and_keeps_the_cache_of_opensm() {
    let scratch = routed(TREE, QUEUES);
    for name in ["guid2mkey", "neighbors", "guid2lid.tmp"] {
        scratch.write(&format!("out/{name}"), name);
    }
    std::os::unix::fs::symlink("out", scratch.path("current")).unwrap();
    scratch.lanewright("route f.topo -o current --emit bundle").exits(0);
    assert_eq!(names(&scratch, "out"), "guid2mkey neighbors routing.bundle summary.json");
    assert_eq!(
        (scratch.read("current/guid2mkey"), names(&scratch, "")),
        ("guid2mkey".into(), "current f.topo out".into())
    );
}

#[test]
fn the_printed_command_survives_a_shell() {
    let scratch = generated(TREE);
    let route = || scratch.lanewright("route f.topo -o \"it's \\$HOME\"").exits(0);
    let starts = |run: Run, check: &str| {
        let command = run.stdout.lines().find(|line| line.contains("opensm -F")).unwrap();
        let script = format!("unset OSM_CACHE_DIR; opensm() {{ test -f \"$2\" && {check}; }}; {command}");
        Run::of(scratch.command("bash", "-c").arg(script)).exits(0);
    };
    starts(route(), "test -z \"$OSM_CACHE_DIR\"");
    // An OpenSM that was given the folder as its cache has its keys there.
    scratch.write("it's $HOME/guid2mkey", "");
    starts(route(), "test -f \"$OSM_CACHE_DIR/guid2mkey\"");
}

#[test]
fn a_full_disk_or_a_kill_leaves_the_old_folder() {
    let scratch = routed(TREE, "");
    let before = contents(&scratch, "out");
    // Past a limit on file size, a write fails if the signal is ignored, and kills otherwise.
    let limited = |trap| {
        let script = format!("{trap} ulimit -c 0 -f 8; exec \"$0\" route f.topo -o out --lmc 2");
        Run::of(scratch.command("bash", "-c").args([&script, BINARY]))
    };
    limited("trap '' XFSZ;").exits(2).says("lfts.dump");
    assert_eq!(names(&scratch, ""), "f.topo out");
    limited("").exits(-1);
    assert_eq!(contents(&scratch, "out"), before);
    assert!(names(&scratch, "").starts_with(".lanewright-staging-"));
    scratch.lanewright("route f.topo -o out").exits(0);
    assert_eq!(names(&scratch, ""), "f.topo out");
}

#[test]
fn runs_at_the_same_time_leave_one_whole_folder() {
    let scratch = generated("fat-tree --radix 8 --levels 3");
    let start = |lmc| {
        let mut command = scratch.command(BINARY, &format!("route f.topo -o out --lmc {lmc}"));
        command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
    };
    for mut run in [0, 1, 2, 0, 1, 2].map(start) {
        assert!(run.wait().unwrap().success());
    }
    scratch.lanewright("verify out").exits(0);
    assert_eq!(names(&scratch, ""), "f.topo out");
}
