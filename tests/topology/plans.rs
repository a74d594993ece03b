use super::support::Scratch;
use super::{exchanged, findings, generated, with_cable};

const TREE: &str = "fat-tree --radix 6 --levels 2";

fn against(scratch: &Scratch, dump: String, plan: &str) -> Vec<String> {
    scratch.write("now.topo", dump);
    findings(&scratch.lanewright(&format!("inspect now.topo --expect {plan} --json")).exits(0))
}

#[test]
fn every_change_since_an_earlier_dump_is_named() {
    let scratch = generated(TREE);
    let dump = scratch.read("f.topo");
    let adapter = |host: u64| format!("2000002{:07x}", host + 1);
    let moved = exchanged(&exchanged(&dump, "node00001", "node00009"), &adapter(1), &adapter(9));
    let replaced = dump
        .replace("200000100000070", "200000100000ff0")
        .replace("spine0", "spare")
        .replace(&adapter(4), "2000002000fffe");
    let slow =
        with_cable(&with_cable(&dump, ["leaf1", "spine1"], |_| String::new()), ["leaf2", "spine2"], |line| {
            line.replace("EDR", "FDR")
        });
    let found = [moved, replaced, slow].map(|now| against(&scratch, now, "f.topo").join("\n"));
    insta::assert_snapshot!(found.join("\n\n"));
}

#[test]
fn a_host_that_is_off_is_only_information() {
    let scratch = generated(TREE);
    let command = "inspect f.topo --expect out --fail 'node00004 HCA-1' --json";
    scratch.lanewright("route f.topo -o out").exits(0);
    let run = scratch.lanewright(&format!("{command} --fail-on warning")).exits(0);
    assert_eq!(
        findings(&run),
        ["info host-off: node00004 HCA-1 of the plan is not on leaf1 port 2: it is off, or unplugged"]
    );
    scratch.lanewright(&format!("{command} --fail-on info")).exits(1);
}

#[test]
fn moved_and_new_hosts_are_named() {
    let scratch = Scratch::new();
    for (name, hosts) in [("plan", "'a', 'b', 'c', 'd'"), ("real", "'a', 'b', 'c', 'new', 'd'")] {
        scratch.write(
            &format!("{name}.toml"),
            format!("[shape.explicit]\nswitches = [{{ name = 's', hosts = [{hosts}] }}]"),
        );
    }
    let dump = scratch.lanewright("generate real.toml").exits(0).stdout.replace("2000002000", "2000009000");
    let wanted = [
        "warning moved-host: d is on s port 5, but belongs on s port 4",
        "info new-host: new is on s port 4, where the plan has no such host",
    ];
    assert_eq!(against(&scratch, dump, "plan.toml"), wanted);
}

#[test]
fn missing_and_new_switches_are_told_once() {
    let scratch = generated(TREE);
    scratch.lanewright(&format!("generate {TREE} --leaves 5 -o small.topo")).exits(0);
    let run = |arguments: &str| {
        findings(&scratch.lanewright(&format!("inspect {arguments} --json")).exits(0)).join("\n")
    };
    let found = [run("f.topo --expect f.topo --fail leaf3"), run("f.topo --expect small.topo")];
    insta::assert_snapshot!(found.join("\n\n"));
}

#[test]
fn a_preset_with_other_ports_is_compared_by_shape() {
    let scratch = generated("dragonfly-72 --shuffle --fail 1 --rate FDR");
    let found = against(&scratch, scratch.read("f.topo"), "dragonfly-72");
    let kinds: Vec<_> = found.iter().map(|line| line.split(':').next().unwrap()).collect();
    assert_eq!(kinds, ["warning missing-cable"]);
    let fewer = scratch.lanewright("inspect f.topo --expect dragonfly-72 --fail 'node00003 HCA-1'").exits(0);
    fewer.says("only their shapes were compared").says("the plan has 72 hosts, and the fabric 71");
    let other = against(&scratch, scratch.read("f.topo"), "kns-256");
    assert!(
        other[0].starts_with("error plan-mismatch: the plan has 288 switches with 512 cables: KNS"),
        "{other:?}"
    );
    scratch.lanewright("inspect f.topo --expect gone.topo").exits(2).says("gone.topo: no such file");
}

#[test]
fn rates_count_only_where_a_preset_gives_them() {
    let scratch = generated(&format!("{TREE} --rate FDR"));
    let shape = "[shape.fat-tree]\nradix = 6\nlevels = 2\n";
    for (rates, slow) in
        [("", 0), ("rate = 'EDR'\n", 36), ("rate = 'EDR'\nhost_rate = 'FDR'\n", 18), ("rate = 'QDR'\n", 0)]
    {
        scratch.write("plan.toml", format!("{rates}{shape}"));
        let found = against(&scratch, scratch.read("f.topo"), "plan.toml");
        assert_eq!(found.len(), slow);
        assert!(found.iter().all(|line| line.contains("slow-link") && line.contains("the plan has 4xEDR")));
    }
}
