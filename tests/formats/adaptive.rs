//! Adaptive tables.

use itertools::Itertools;

use crate::routed;
use crate::support::{Scratch, quoted, shared};

/// The folder's tables as a `.far` file. `more` gives further ports for a switch's name and its port towards a host.
fn far(scratch: &Scratch, more: impl Fn(&str, u8) -> Vec<u8>) -> String {
    let text = scratch.read("out/lfts.dump");
    let table = |table: &str| {
        let (header, rows) = table.split_once('\n').unwrap();
        let (guid, name) = (&header.split("guid ").nth(1).unwrap()[..18], header.split('\'').nth(1).unwrap());
        let rows = rows
            .lines()
            .filter(|row| row.starts_with("0x"))
            .map(|row| (&row[..6], row[7..10].parse::<u8>().unwrap(), row.contains("0x02000002")));
        let groups = (0..=8)
            .map(|port| format!("{port} 0 0 {},\n", [port].into_iter().chain(more(name, port)).join(",")))
            .join("");
        let top = rows.clone().next_back().unwrap().0;
        let rows = rows
            .map(|(lid, port, is_host)| {
                format!("{lid} {port} {} {port}\n", if is_host { "Free" } else { "Static" })
            })
            .join("");
        format!(
            "Switch {guid}\nsome setting: 1\nGroups Definition:\n{groups}LFT Definition:\nPLFT_NUM: 0, top: {top}\n{rows}"
        )
    };
    text.split("Unicast lids").skip(1).map(table).join("\n")
}

fn upwards(name: &str, port: u8) -> Vec<u8> {
    if name.starts_with("leaf") && port > 2 { vec![3, 4] } else { Vec::new() }
}

/// Spines may send a packet down to any leaf, which sends it up again.
pub fn with_a_loop() -> Scratch {
    let scratch = routed("fat-tree --radix 4 --levels 2", "");
    scratch.write(
        "t.far",
        far(
            &scratch,
            |name, port| if name.starts_with("spine") { vec![1, 2, 3, 4] } else { upwards(name, port) },
        ),
    );
    scratch
}

#[test]
fn every_choice_must_arrive_and_none_may_close_a_loop() {
    let scratch = with_a_loop();
    let verify = || scratch.lanewright("verify f.topo --lfts out/lfts.dump --far t.far");
    verify().exits(1).says("by adaptive choices").says("can close a credit loop");
    let sound = far(&scratch, upwards);
    scratch.write("t.far", &sound);
    verify().exits(0).says("has met no real one").says("covers every choice");
    scratch.lanewright("verify f.topo --far t.far").exits(0);
    scratch.write(
        "t.far",
        far(&scratch, |name, port| if (name, port) == ("leaf1", 3) { vec![1] } else { Vec::new() }),
    );
    verify().exits(1).says("wrong endpoint");
    for (text, status, why) in [
        (sound.replace("Free", "Bounded"), 2, "not understood"),
        (sound[..sound.len() - 30].into(), 2, "truncated"),
        (sound[..sound.rfind("Switch 0x").unwrap()].into(), 1, "NOT PROVED"),
    ] {
        scratch.write("t.far", text);
        verify().exits(status).says(why);
    }
}

#[test]
fn the_samples_and_a_folder_that_lacks_its_tables() {
    let (Some(cases), scratch) = (shared("cases"), Scratch::new()) else { return };
    let case = |name: &str| quoted(&cases.join(name));
    scratch
        .lanewright(&format!("verify {}", case("ar-folder")))
        .exits(1)
        .says("ibdiagnet2.far")
        .says("port 9, which has no cable");
    scratch.lanewright(&format!("verify {} --lfts {}", case("tiny.topo"), case("tiny.far"))).exits(0);

    let database = std::fs::read_to_string(shared("fabrics/ibdiagnet/ibdiagnet2.db_csv").unwrap()).unwrap();
    scratch.write("f.db_csv", &database);
    scratch.lanewright("route f.db_csv -o out --emit lfts").exits(0);
    std::fs::create_dir(scratch.path("dump")).unwrap();
    scratch.write("dump/tables", scratch.read("out/lfts.dump"));
    for (enabled, status, verdict) in [(0, 0, "passes"), (1, 1, "NOT PROVED")] {
        let row = format!("0xb0cf0e0300d33fc0,{enabled}{}\nEND_AR_INFO", ",0".repeat(36));
        scratch.write("dump/ibdiagnet2.db_csv", database.replace("END_AR_INFO", &row));
        scratch.lanewright("verify dump").exits(status).says(verdict);
    }
}
