//! `simulate`, `sweep` and `schedule`, as their users run them.

mod accounting;
mod adaptive;
mod events;
mod figures;
mod matrix;
mod mechanisms;
mod schedule;
mod servers;
mod shipped;
mod simulate;
#[path = "../support/mod.rs"]
mod support;
mod sweep;
mod training;

use serde_json::Value;
use support::Scratch;

/// A folder with `tree.topo`, a two-level tree of 32 hosts, and its routing in `tree`.
fn routed_tree() -> Scratch {
    routed("fat-tree --radix 8 --levels 2")
}

/// The same with 72 HDR hosts.
fn routed_hdr_tree() -> Scratch {
    routed("fat-tree --radix 12 --levels 2 --rate 4xHDR")
}

/// The same with the fabric that `generate` makes of these arguments.
fn routed(fabric: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.lanewright(&format!("generate {fabric} -o tree.topo")).exits(0);
    scratch.lanewright("route tree.topo -o tree").exits(0);
    scratch
}

/// The results of a run on the routing in `tree`.
#[track_caller]
fn simulate(scratch: &Scratch, flags: &str) -> Value {
    scratch.lanewright(&format!("simulate tree {flags} --json")).exits(0).json()
}

/// The number at a JSON pointer.
#[track_caller]
fn number(json: &Value, pointer: &str) -> f64 {
    json.pointer(pointer).and_then(Value::as_f64).unwrap_or_else(|| panic!("no {pointer} in {json:.2000}"))
}

fn names(json: &Value) -> Vec<&str> {
    json["runs"].as_array().unwrap().iter().map(|run| run["name"].as_str().unwrap()).collect()
}
