//! The rarer forms of a fabric, and fabrics that schedulers must not misread.

use serde_json::json;

use crate::support::{Scratch, quoted, shared};

fn case(name: &str) -> Option<String> {
    shared(name).map(|path| quoted(&path))
}

#[test]
fn each_form_gives_the_fabric_of_its_dump() {
    let scratch = Scratch::new();
    for (form, dump) in [
        ("cases/tiny.net_dump", "cases/tiny.topo"),
        ("cases/iblinkinfo-line.txt", "cases/tiny.topo"),
        ("cases/no-speed.lst", "cases/tiny.topo"),
        ("fabrics/ibdiagnet/ibdiagnet2.net_dump", "fabrics/ibdiagnet/ibdiagnet2.ibnetdiscover"),
        ("cases/include.net", "cases/default-port.net"),
    ] {
        let Some((form, dump)) = case(form).zip(case(dump)) else { return };
        scratch.lanewright(&format!("diff {form} {dump}")).exits(0);
    }
    let counts = |name: &str| {
        scratch.lanewright(&format!("inspect {} --json", case(name).unwrap())).exits(0).json()["fabric"]
            .clone()
    };
    assert_eq!(counts("cases/switch-as-ca.lst"), counts("cases/tiny.topo"));
    scratch.lanewright(&format!("verify {}", case("fabrics/old-opensm").unwrap())).says("Delivery");
    scratch
        .lanewright(&format!("inspect {}", case("cases/opensm-smdb.dump").unwrap()))
        .exits(2)
        .says("opensm-smdb.dump of NVIDIA's");
    scratch.write("self.net", "include \"self.net\"\n");
    scratch.lanewright("inspect self.net").exits(2).says("include itself");
}

#[test]
fn a_form_that_is_cut_off_is_refused() {
    let scratch = Scratch::new();
    for name in ["cases/tiny.net_dump", "cases/iblinkinfo-line.txt", "fabrics/ibdiagnet/ibdiagnet2.net_dump"]
    {
        let Some(text) = shared(name).map(|path| std::fs::read_to_string(path).unwrap()) else { return };
        // A sample without its header, cut within its first switch, is a whole dump of that switch.
        for percent in [45, 55, 70] {
            scratch.write("cut", &text[..=text[..text.len() * percent / 100].rfind('\n').unwrap()]);
            scratch.lanewright("inspect cut").exits(2);
        }
    }
}

#[test]
fn planes_are_recognised_and_never_routed() {
    let scratch = Scratch::new();
    for name in ["cases/xdr-planes.topo", "cases/xdr-planes-one-guid.topo"] {
        let Some(dump) = case(name) else { return };
        scratch.lanewright(&format!("inspect {dump}")).exits(0).says("8 adapters on 4 planes");
        let found = scratch.lanewright(&format!("inspect {dump} --json")).json();
        assert_eq!(
            json!([found["fabric"]["hosts"], found["findings"], found["topology"]["kind"]]),
            json!([8, [], "fat-tree"])
        );
        scratch.lanewright(&format!("route {dump} -o out")).exits(2).says("4 planes");
    }
}

#[test]
fn schedulers_get_compute_leaves_and_separate_fabrics() {
    let (Some(rails), scratch) = (case("cases/storage-rail.topo"), Scratch::new()) else { return };
    // Without its name, the storage leaf is still told by its cabling.
    scratch.write(
        "rails.topo",
        std::fs::read_to_string(shared("cases/storage-rail.topo").unwrap())
            .unwrap()
            .replace("storage-leaf", "x"),
    );
    for dump in [rails.as_str(), "rails.topo"] {
        scratch.lanewright(&format!("export slurm {dump}")).exits(0).says("SwitchName=leaf0 Nodes=gpu[0-2]");
    }
    scratch
        .lanewright("export slurm rails.topo --adapters mlx5_1")
        .exits(0)
        .says("SwitchName=x Nodes=gpu[0-5]");
    let islands =
        format!("{} {}", case("cases/island-a.topo").unwrap(), case("cases/island-b.topo").unwrap());
    assert!(
        !scratch
            .lanewright(&format!("export slurm {islands}"))
            .exits(0)
            .says("2 separate fabrics")
            .stdout
            .contains("Switches=")
    );
    let written = ["slurm-yaml rails.topo", &format!("slurm-yaml {islands}"), "kubernetes rails.topo"];
    insta::assert_snapshot!(
        written.map(|what| scratch.lanewright(&format!("export {what}")).exits(0).stdout).concat()
    );
}
