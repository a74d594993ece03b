//! Dumps of real fabrics, read where they are.

use std::collections::BTreeMap;

use super::support::{Run, Scratch, program, quoted, shared};
use super::{exchanged, findings};

pub const DUMPS: [&str; 14] = [
    "selene-compute.topo.xz",
    "selene-storage.topo",
    "director-putty.topo.xz",
    "topograph-ndr.topo",
    "hosts-on-spine.topo",
    "trinityx-slow-uplink.topo",
    "avakas/fabric.topo",
    "plafrim/fabric.topo",
    "ibdiagnet/ibdiagnet2.ibnetdiscover",
    "loopback.topo",
    "ibtopotool-1.topo",
    "ibtopotool-2.topo",
    "ibtopotool-3.topo",
    "ibtopotool-4.topo",
];

fn inspect(name: &str, flags: &str) -> Option<Run> {
    let path = quoted(&shared(&format!("fabrics/{name}"))?);
    Some(Scratch::new().lanewright(&format!("inspect {path} --json {flags}")).exits(0))
}

#[test]
fn every_complete_dump_is_a_tree() {
    let mut table = String::new();
    for name in DUMPS {
        let Some(run) = inspect(name, "") else { return };
        let value = run.json();
        assert_eq!(value["topology"]["kind"], "fat-tree", "{name}");
        let mut kinds = BTreeMap::new();
        for finding in value["findings"].as_array().unwrap() {
            *kinds.entry(finding["kind"].as_str().unwrap()).or_insert(0) += 1;
        }
        table += &format!("{name} {} {kinds:?}\n", value["topology"]["switches_per_level"]);
    }
    insta::assert_snapshot!(table);
}

#[test]
fn the_known_faults_are_found_and_nothing_else() {
    let (Some(slow), Some(spine)) =
        (inspect("trinityx-slow-uplink.topo", ""), inspect("hosts-on-spine.topo", ""))
    else {
        return;
    };
    let slow = findings(&slow);
    assert!(
        slow.len() == 1 && slow[0].starts_with("warning slow-link") && slow[0].contains("4xDDR"),
        "{slow:?}"
    );
    let spine = findings(&spine);
    assert!(spine[0].contains("an uplink is missing from MF0;ib1:"), "{spine:?}");
    assert!(
        spine.len() == 4 && spine[1..].iter().all(|line| line.contains("host-on-spine: tank")),
        "{spine:?}"
    );
}

#[test]
fn two_swapped_cables_of_a_gpu_server_are_the_only_new_finding() {
    let Some((path, xz)) = shared("fabrics/selene-compute.topo.xz").zip(program("xz")) else { return };
    let scratch = Scratch::new();
    let dump = Run::of(&mut scratch.command(xz, &format!("-dc {}", quoted(&path)))).exits(0).stdout;
    let server = dump.split('"').find_map(|name| {
        name.strip_suffix(" mlx5_7").filter(|server| dump.contains(&format!("{server} mlx5_2")))
    });
    let server = server.unwrap();
    scratch.write("before.topo", &dump);
    scratch.write("after.topo", exchanged(&dump, &format!("{server} mlx5_7"), &format!("{server} mlx5_2")));
    scratch.write("known.json", scratch.lanewright("inspect before.topo --json").exits(0).stdout);
    let found = findings(
        &scratch.lanewright("inspect after.topo --accept known.json --fail-on warning --json").exits(1),
    );
    assert!(found.len() == 1 && found[0].contains(&format!("rail-mismatch: server {server} ")), "{found:?}");
}
