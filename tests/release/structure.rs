//! The direction of imports.

use std::path::{Path, PathBuf};

use crate::support::project_path;

/// Each layer, and the others that it may use besides `error`, `progress` and `spelling`.
const LAYERS: [(&str, &str); 14] = [
    ("fabric", ""),
    ("routing", "fabric"),
    ("traffic", "fabric routing"),
    ("topology", "fabric"),
    ("floor", "fabric"),
    ("engine", "fabric routing topology floor"),
    ("verify", "fabric routing floor"),
    ("format", "fabric routing traffic"),
    ("sim", "fabric routing traffic"),
    ("site", "fabric routing format"),
    ("ops", "fabric routing traffic topology floor engine verify format site"),
    ("study", "fabric routing traffic topology engine verify format sim site ops"),
    ("report", "fabric routing traffic topology verify format sim site ops study"),
    ("cli", "fabric routing traffic topology engine verify format sim site ops study report"),
];

const FOR_CLI_ONLY: [&str; 6] = ["println!", "eprintln!", "dbg!", "process::exit", "clap::", "indicatif::"];

fn sources(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let product = entries.filter(|path| path.file_stem().is_some_and(|name| name != "tests"));
    product.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] }).collect()
}

fn offences(layer: &str, allowed: &str, source: &str) -> Vec<String> {
    let product = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let code =
        product.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n");
    let is_named = |other: &str| {
        let grouped =
            code.split("use crate::{").skip(1).any(|rest| rest.split(';').next().unwrap().contains(other));
        grouped
            || code.contains(&format!("crate::{other}"))
            || code.contains(&format!("super::super::{other}::"))
    };
    let forbidden =
        LAYERS.iter().map(|other| other.0).filter(|&other| other != layer && !allowed.contains(other));
    let printing = FOR_CLI_ONLY.into_iter().filter(|word| layer != "cli" && code.contains(word));
    forbidden.filter(|other| is_named(other)).chain(printing).map(str::to_owned).collect()
}

#[test]
fn each_layer_uses_only_those_below_it() {
    let mut found = Vec::new();
    for (layer, allowed) in LAYERS {
        let files = sources(&project_path("src").join(layer));
        for file in files.iter().filter(|file| file.extension().is_some_and(|ending| ending == "rs")) {
            let offences = offences(layer, allowed, &std::fs::read_to_string(file).unwrap());
            found.extend(offences.iter().map(|offence| format!("{} uses {offence}", file.display())));
        }
    }
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn the_check_sees_an_offence() {
    let source = "use crate::engine::Preset;\nuse crate::{fabric, topology};\nfn f() { dbg!(1); }";
    assert_eq!(offences("verify", "fabric routing", source), ["topology", "engine", "dbg!"]);
}

/// The parts of the simulator, each of which may use only those before it.
const SIMULATOR: &str = "table units limits source record timeline packet link arbiter lanes node slots mechanisms settings \
    selection split model network results kernel workload";

#[test]
fn the_simulator_has_no_circle_and_its_mechanisms_see_no_state() {
    let parts: Vec<&str> = SIMULATOR.split(' ').collect();
    let mut found = Vec::new();
    for file in sources(&project_path("src/sim")) {
        let own = file.strip_prefix(project_path("src/sim")).unwrap().iter().next().unwrap();
        let own = Path::new(own).file_stem().unwrap();
        if own == "mod" {
            continue;
        }
        let place = parts.iter().position(|part| own == *part).expect("a part that SIMULATOR lists");
        let source = std::fs::read_to_string(&file).unwrap();
        let uses =
            |part: &&&str| ["sim", "super"].iter().any(|path| source.contains(&format!("{path}::{part}")));
        found.extend(
            parts[place + 1..].iter().filter(uses).map(|part| format!("{} uses {part}", file.display())),
        );
    }
    assert!(found.is_empty(), "{found:#?}");
}
