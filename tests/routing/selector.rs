//! A host goes by the same names in a scenario, a role and `--fail`.

use serde_json::json;

use crate::support::Scratch;

#[test]
fn every_form_selects_the_same_hosts_everywhere() {
    let scratch = Scratch::new();
    scratch.lanewright("generate fat-tree --radix 8 --levels 2 -o f.topo").exits(0);
    scratch.lanewright("route f.topo -o out").exits(0);
    let fabric = lanewright::Fabric::read(scratch.path("f.topo")).unwrap();
    let guid = fabric.find("node00001").unwrap().to_string();
    let forms = [
        ("node00001", 1),
        ("node00001 HCA-1", 1),
        (&guid, 1),
        ("node0000?", 10),
        ("node[00001-00002,00007]", 3),
    ];
    for (text, count) in forms {
        assert_eq!(fabric.select(text).unwrap().len(), count, "{text}");
        let failed =
            scratch.lanewright(&format!("route f.topo --dry-run --json --fail '{text}'")).exits(0).json();
        assert_eq!(failed["fabric"]["hosts"], 32 - count, "{text}");

        scratch.write(
            "r.toml",
            format!("roles = [{{ name = 'r', hosts = ['{text}'] }}, {{ name = 's', hosts = ['*'] }}]"),
        );
        let plan = scratch.lanewright("route f.topo --dry-run --json --engine r.toml").exits(0).json();
        assert_eq!(json!([plan["roles"][0]["from"], plan["notes"]]), json!(["r", []]), "{text}");

        let run = format!("simulate out --duration 5us --set 'traffic.sources=\"{text}\"'");
        scratch.lanewright(&run).exits(0);
    }
    for (text, sign) in [("node0001", "did you mean \"node00001\""), ("node[100-101]", "\"node100\"")] {
        scratch.write("r.toml", format!("roles = [{{ name = 'r', hosts = ['{text}'] }}]"));
        scratch.lanewright("route f.topo --dry-run --engine r.toml").exits(2).says(sign);
        scratch.lanewright(&format!("route f.topo --dry-run --fail '{text}'")).exits(2).says(sign);
        scratch.lanewright(&format!("simulate out --set 'traffic.sources=\"{text}\"'")).exits(2).says(sign);
    }
}

#[test]
fn a_repair_goes_on_without_a_roles_host() {
    let scratch = Scratch::new();
    scratch.lanewright("generate fat-tree --radix 8 --levels 2 -o f.topo").exits(0);
    scratch.write("r.toml", "roles = [{ name = 'r', hosts = ['node00001', 'node00009'] }]");
    scratch.lanewright("route f.topo -o out --engine r.toml").exits(0);
    scratch
        .lanewright("route f.topo -o out --from out --fail node00001")
        .exits(0)
        .says("lacks 1 host of the role");
}
