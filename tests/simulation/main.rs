//! `simulate`, `sweep` and `schedule`, as their users run them.

mod schedule;
mod shipped;
mod simulate;
#[path = "../support/mod.rs"]
mod support;
mod sweep;

use serde_json::Value;
use support::Scratch;

/// A folder with `tree.topo`, a two-level tree of 32 hosts, and its routing in `tree`.
fn routed_tree() -> Scratch {
    let scratch = Scratch::new();
    scratch.lanewright("generate fat-tree --radix 8 --levels 2 -o tree.topo").exits(0);
    scratch.lanewright("route tree.topo -o tree").exits(0);
    scratch
}

/// The number at a JSON pointer.
#[track_caller]
fn number(json: &Value, pointer: &str) -> f64 {
    json.pointer(pointer).and_then(Value::as_f64).unwrap_or_else(|| panic!("no {pointer} in {json:.2000}"))
}

fn names(json: &Value) -> Vec<&str> {
    json["runs"].as_array().unwrap().iter().map(|run| run["name"].as_str().unwrap()).collect()
}
