//! `generate` and `inspect`, run as users run them.

mod counters;
mod generate;
mod inspect;
mod named_plans;
mod plans;
mod production;
#[path = "../support/mod.rs"]
mod support;
mod truth;

use serde_json::Value;
use support::{Run, Scratch};

/// A scratch folder that holds `f.topo`.
fn generated(arguments: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.lanewright(&format!("generate {arguments} -o f.topo")).exits(0);
    scratch
}

/// Each finding as `severity kind: message`.
fn findings(run: &Run) -> Vec<String> {
    let line = |finding: &Value| {
        let [severity, kind, message] =
            ["severity", "kind", "message"].map(|key| finding[key].as_str().unwrap());
        format!("{severity} {kind}: {message}")
    };
    run.json()["findings"].as_array().unwrap().iter().map(line).collect()
}

fn exchanged(text: &str, a: &str, b: &str) -> String {
    assert!(text.contains(a) && text.contains(b), "no {a} or no {b}");
    text.split(a).map(|part| part.replace(b, a)).collect::<Vec<_>>().join(b)
}

/// The dump with `edit` applied to both lines of the cable between two nodes.
fn with_cable(dump: &str, [a, b]: [&str; 2], edit: impl Fn(&str) -> String) -> String {
    let (a, b) = (format!("\"{a}\""), format!("\"{b}\""));
    let (mut record, mut edits) = ("", 0);
    let lines = dump.split_inclusive('\n').map(|line| {
        if line.starts_with("Switch") || line.starts_with("Ca") {
            record = line;
        }
        let joins =
            |near: &str, far: &str| line.starts_with('[') && record.contains(near) && line.contains(far);
        edits += usize::from(joins(&a, &b) || joins(&b, &a));
        if joins(&a, &b) || joins(&b, &a) { edit(line) } else { line.to_owned() }
    });
    let edited = lines.collect();
    assert_eq!(edits, 2, "lines for the cable from {a} to {b}");
    edited
}
