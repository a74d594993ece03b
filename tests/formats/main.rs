//! Reading fabrics and tables, the output folder, and the commands that audit them.

#[path = "../support/mod.rs"]
mod support;

mod adaptive;
#[path = "../support/browser.rs"]
mod browser;
mod diff;
mod export;
mod folder;
mod forms;
mod incomplete;
mod input;
mod peers;
mod report;
mod site_options;
mod verify;

use support::Scratch;

const TREE: &str = "fat-tree --radix 4 --levels 3";
const DRAGONFLY: &str = "dragonfly -p 2 -a 4 -g 2";
/// What a host's owner could call it.
const HOSTILE: [&str; 4] = [
    "<script>document.title='owned'</script><!--",
    "=cmd()",
    "a,b \"c\" \\N &lt; \\",
    "x portguid 0x0000000000000001: '",
];

/// A scratch folder with a generated `f.topo`.
fn generated(shape: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.lanewright(&format!("generate {shape} -o f.topo")).exits(0);
    scratch
}

/// The same, routed into `out`.
fn routed(shape: &str, flags: &str) -> Scratch {
    let scratch = generated(shape);
    scratch.lanewright(&format!("route f.topo -o out {flags}")).exits(0);
    scratch
}

/// A tree whose first hosts and switches have hostile names.
fn hostile() -> Scratch {
    let scratch = generated(TREE);
    let fabric = scratch.lanewright("export json f.topo").json();
    let mut dump = scratch.read("f.topo");
    for kind in ["switches", "endpoints"] {
        for (node, name) in fabric[kind].as_array().unwrap().iter().zip(HOSTILE) {
            dump = dump.replace(&node["name"].to_string(), &format!("\"{name}\""));
        }
    }
    scratch.write("f.topo", dump);
    scratch
}

/// Replaces the first `from` that follows `after`.
#[track_caller]
fn edited(text: &str, after: &str, from: &str, to: &str) -> String {
    let (head, tail) = text.split_at(text.find(after).expect("the anchor"));
    assert!(tail.contains(from), "no {from:?}");
    format!("{head}{}", tail.replacen(from, to, 1))
}

/// Tables with one entry changed. `switch` is any text of its header.
#[track_caller]
fn with_entry(tables: &str, switch: &str, lid: u64, port: u8) -> String {
    let header = tables.find(switch).expect("the switch");
    let row = header + tables[header..].find(&format!("\n{lid:#06x} ")).expect("the row") + "\n0x0000 ".len();
    format!("{}{port:03}{}", &tables[..row], &tables[row + 3..])
}
