use std::fs;

use serde_json::{Value, json};

use crate::support::{Scratch, quoted, shared};
use crate::{DRAGONFLY, TREE, edited, routed, with_entry};

/// The audit of `f.topo` with these tables.
#[track_caller]
fn audit(scratch: &Scratch, tables: &str, status: i32) -> Value {
    scratch.write("tables", tables);
    scratch.lanewright("verify f.topo --lfts tables --json").exits(status).json()
}

/// The cause and the blame of each kind of loss between hosts.
fn causes(audit: &Value) -> Value {
    let groups = audit["losses"].as_array().unwrap().iter().filter(|group| group["routes"] != 0);
    groups.map(|group| json!([group["cause"], group["blame"]])).collect()
}

/// A host's LID and port, and the GUID of its switch as a table's header has it.
fn last_host(scratch: &Scratch) -> (u64, u8, String) {
    let fabric = scratch.lanewright("export json out").json();
    let host = fabric["endpoints"].as_array().unwrap().last().unwrap();
    let cable = fabric["cables"]
        .as_array()
        .unwrap()
        .iter()
        .find(|cable| cable["to"]["guid"] == host["guid"])
        .unwrap();
    let switch = format!(" guid {}", cable["from"]["guid"].as_str().unwrap());
    (host["lid"].as_u64().unwrap(), cable["from"]["port"].as_u64().unwrap() as u8, switch)
}

/// Our tables in the layout of `dump_fts`.
fn as_dump_fts(tables: &str, keep: impl Fn(&str) -> bool) -> String {
    let table = |table: &str| {
        let (top, rest) = table.split_once(']').unwrap();
        let rows: Vec<_> = rest.lines().filter(|row| row.starts_with("0x") && keep(row)).collect();
        let shown = rows.iter().map(|row| format!("{}: 'n')\n", row.replace('#', ": (Channel Adapter")));
        let (top, header) = (top.parse::<u16>().unwrap(), rest.lines().next().unwrap());
        let shown: String = shown.collect();
        format!(
            "Unicast lids [0x0-{top:#x}]{header}\n  Lid  Out   Destination\n{shown}{} valid lids dumped \n",
            rows.len()
        )
    };
    tables.split("Unicast lids [0-").skip(1).map(table).collect()
}

#[test]
fn production_tables_pass_and_one_changed_entry_is_named() {
    for (site, file, lid, port) in
        [("avakas", "ibroute-1.txt", 0x131, 1), ("plafrim", "ibroute-2.txt", 0x8f, 7)]
    {
        let Some(folder) = shared(&format!("fabrics/{site}")) else { return };
        let (scratch, fabric) = (Scratch::new(), quoted(&folder.join("fabric.topo")));
        fs::create_dir(scratch.path("t")).unwrap();
        for table in fs::read_dir(folder.join("ibroutes")).unwrap().map(Result::unwrap) {
            fs::write(scratch.path("t").join(table.file_name()), fs::read(table.path()).unwrap()).unwrap();
        }
        let verify = || scratch.lanewright(&format!("verify {fabric} --lfts t --compare --json"));
        let whole = verify().exits(0).says("static tables only").json();
        assert_eq!(
            (&whole["flaws"], &whole["verdict"]["deadlock_free"]),
            (&json!([]), &json!(true)),
            "{site}"
        );
        assert_eq!(whole["busiest_links"][0]["pairs"], whole["load"]["max_load"]);
        assert_eq!(whole["compare"]["verdict"]["undelivered_pairs"], 0);
        let table = scratch.read(&format!("t/{file}"));
        scratch.write(&format!("t/{file}"), with_entry(&table, "Unicast", lid, port));
        let broken = verify().exits(1).json();
        let place = &broken["losses"][0]["places"][0];
        assert_eq!((&place["lids"], &place["port"]), (&json!([lid]), &json!(port)), "{site}");
        assert!(table.lines().next().unwrap().contains(place["guid"].as_str().unwrap()));
        assert_eq!(broken["losses"][0]["blame"], "routing");
    }
}

#[test]
fn each_wrong_entry_is_named_with_its_cause() {
    let scratch = routed(TREE, "");
    let (tables, (lid, port, switch)) = (scratch.read("out/lfts.dump"), last_host(&scratch));
    assert_eq!(audit(&scratch, &tables, 0)["losses"], json!([]));
    for (port, cause) in
        [(255, "no-route"), (9, "dead-port"), (3 - port, "wrong-endpoint"), (3, "forwarding-loop")]
    {
        let audit = audit(&scratch, &with_entry(&tables, &switch, lid, port), 1);
        assert_eq!(causes(&audit), json!([[cause, "routing"]]));
        let place = &audit["losses"][0]["places"][0];
        assert_eq!(
            (&place["lids"], &place["port"], &place["routes"]),
            (&json!([lid]), &json!(port), &json!(15))
        );
        assert!(switch.ends_with(place["guid"].as_str().unwrap()));
    }
    insta::assert_snapshot!(scratch.lanewright("verify f.topo --lfts tables --compare").stdout);
}

#[test]
fn a_damaged_capture_is_not_blamed_on_the_routing() {
    let scratch = routed(TREE, "");
    let own = scratch.read("out/lfts.dump");
    let (lid, _, switch) = last_host(&scratch);
    for tables in [as_dump_fts(&own, |_| true), own] {
        audit(&scratch, &tables, 0);
        for end in (tables.len() / 3..).step_by(311).take(12) {
            let audit = audit(&scratch, &tables[..end], 1);
            assert_eq!(
                (&audit["flaws"][0]["kind"], causes(&audit)),
                (&json!("cut-off"), json!([["no-route", "cut-off"]]))
            );
        }
        let repeated = edited(&tables, &switch, &format!("\n{lid:#06x}"), "\n0x0001");
        assert_eq!(audit(&scratch, &repeated, 1)["flaws"][0]["kind"], "garbled");
    }
    let thinned = edited(
        &as_dump_fts(&scratch.read("out/lfts.dump"), |_| true),
        &switch,
        &format!("\n{lid:#06x}"),
        "\n#",
    );
    assert!(
        audit(&scratch, &thinned, 1)["flaws"][0]["message"]
            .as_str()
            .unwrap()
            .contains("its last line counts")
    );
    scratch.lanewright("verify f.topo --lfts f.topo").exits(2).says("no forwarding table");
    scratch.lanewright("verify f.topo").exits(2).says("--lfts");
}

#[test]
fn tables_for_an_older_fabric_are_stale() {
    let scratch = routed(TREE, "");
    let (tables, (lid, ..)) = (scratch.read("out/lfts.dump"), last_host(&scratch));
    let without_host =
        audit(&scratch, &as_dump_fts(&tables, |row| !row.starts_with(&format!("{lid:#06x}"))), 1);
    assert_eq!(
        (&without_host["flaws"][0]["kind"], causes(&without_host)),
        (&json!("stale"), json!([["no-route", "stale"]]))
    );
    scratch.lanewright(&format!("generate {TREE} --fail 4 -o f.topo")).exits(0);
    assert_eq!(causes(&audit(&scratch, &tables, 1)), json!([["dead-port", "stale"]]));
}

#[test]
fn the_lids_of_the_tables_count() {
    let scratch = routed(TREE, "--lmc 2");
    let own = scratch.lanewright("verify out --json").exits(0).json();
    let (tables, (lid, _, switch)) = (scratch.read("out/lfts.dump"), last_host(&scratch));
    assert_eq!(audit(&scratch, &tables, 0)["load"], own["load"]);
    assert_eq!(
        audit(&scratch, &with_entry(&tables, &switch, lid + 3, 255), 1)["verdict"]["undelivered_pairs"],
        15
    );
    let without_base: String =
        tables.split_inclusive('\n').filter(|row| !row.starts_with(&format!("{lid:#06x}"))).collect();
    assert_eq!(audit(&scratch, &without_base, 1)["verdict"]["undelivered_pairs"], 15);
    scratch.lanewright("route f.topo -o out --lmc 0").exits(0);
    scratch.write("f.topo", scratch.read("f.topo").replace("lmc 0", "lmc 1"));
    assert!(
        audit(&scratch, &scratch.read("out/lfts.dump"), 0)["flaws"]
            .to_string()
            .contains("the fabric has LMC 1")
    );
}

#[test]
fn the_top_lid_that_dump_fts_omits_is_no_fault() {
    let scratch = routed(TREE, "");
    let (dump, tables) = (scratch.read("f.topo"), scratch.read("out/lfts.dump").replace("[0-36]", "[0-64]"));
    // A leaf, a switch without hosts, and a host.
    for lid in [1, 20, 36] {
        scratch.write("f.topo", dump.replace(&format!("lid {lid} "), "lid 64 "));
        let audit = audit(&scratch, &as_dump_fts(&tables, |row| !row.starts_with(&format!("{lid:#06x}"))), 0);
        assert!(audit["notes"].to_string().contains("LID 64 is not checked"));
        assert_eq!((&audit["losses"], &audit["flaws"]), (&json!([]), &json!([])));
        assert_eq!(audit["verdict"]["undelivered_management_pairs"], 0);
    }
}

#[test]
fn a_dragonfly_needs_its_sl2vl() {
    let scratch = routed(DRAGONFLY, "--queuing dbbm --queues 2");
    let run = scratch.lanewright("verify f.topo --lfts out/lfts.dump").exits(1);
    run.says("there is a credit loop").says("give them with --sl2vl");
    let own = scratch.lanewright("verify out --json").exits(0).json();
    for tables in ["out/lfts.dump --sl2vl out/sl2vl.dump --path-sl out/path-sl.txt", "out"] {
        let read = scratch.lanewright(&format!("verify f.topo --lfts {tables} --json")).exits(0).json();
        assert_eq!((&read["vls"], &read["load"], &read["flaws"]), (&json!(4), &own["load"], &json!([])));
    }
    assert!(own["separation"]["destinations_per_queue"]["max"].as_u64() > Some(0));
}

#[test]
fn multicast_tables_are_included() {
    let scratch = routed("torus --dims 5 -p 1", "--vls 1");
    let fabric = scratch.lanewright("export json out").json();
    let guids = fabric["switches"].as_array().unwrap().iter().map(|switch| switch["guid"].as_str().unwrap());
    for (ports, free) in [("0x001", true), ("0x001 0x002 0x003", false)] {
        scratch.write(
            "groups",
            guids.clone().map(|guid| format!("Switch {guid}\n0xC000 : {ports}\n")).collect::<String>(),
        );
        for subject in ["out", "f.topo --lfts out/lfts.dump"] {
            let audit =
                scratch.lanewright(&format!("verify {subject} --multicast groups --json")).exits(0).json();
            assert_eq!(audit["verdict"]["multicast_deadlock_free"], free);
        }
    }
    scratch.lanewright("verify out --multicast out/guid2lid").exits(2).says("no multicast table");
}

#[test]
fn roles_get_their_loads() {
    let scratch = routed(TREE, "");
    scratch.write(
        "roles.toml",
        "[[roles]]\nname = 'first'\nhosts = ['node00000*']\n[[roles]]\nname = 'rest'\nhosts = ['*']\n",
    );
    let roles = scratch.lanewright("verify out --roles roles.toml --json").exits(0).json()["roles"].clone();
    assert_eq!(
        (&roles[2]["from"], &roles[2]["to"], &roles[2]["max_load"]),
        (&json!("rest"), &json!("first"), &json!(14))
    );
}
