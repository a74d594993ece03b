//! What programs rely on: the library's items, the flags, and the JSON fields. A release may add
//! lines to these snapshots, and may neither remove nor change a name or a type in them.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use serde_json::Value;

use crate::support::{self, Run, Scratch, project_path};

#[test]
fn the_library() {
    // rustdoc's JSON is not stable yet, so it has to be asked for in this way.
    let mut doc = Command::new(env!("CARGO"));
    doc.args(["doc", "--lib", "--no-deps", "--locked", "--target-dir"]).arg(support::target_folder());
    doc.env("RUSTDOCFLAGS", "-D warnings -Z unstable-options --output-format json");
    Run::of(doc.env("RUSTC_BOOTSTRAP", "lanewright").current_dir(project_path(""))).exits(0);
    let json = support::target_folder().join("doc/lanewright.json");
    let builder = public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true);
    let Some(api) = support::needed(builder.build().ok(), "a compiler whose JSON public-api reads") else {
        return;
    };
    let items = api.items().map(|item| format!("{item}\n"));
    // These two marker traits are unstable, and the methods of a derived trait say nothing new.
    let is_noise = |item: &String| {
        ["Freeze", "UnsafeUnpin", "StructuralPartialEq", "::fmt(", "::clone(", "::eq("]
            .iter()
            .any(|word| item.contains(word))
    };
    insta::assert_snapshot!(items.filter(|item| !is_noise(item)).collect::<String>());
}

#[test]
fn the_plugins_c_header_is_what_cbindgen_makes() {
    let sources = ["opensm-plugin/src/lib.rs", "src/ops/live/discovery.rs", "src/ops/live/mod.rs"];
    let config = cbindgen::Config::from_file(project_path("opensm-plugin/cbindgen.toml")).unwrap();
    let builder = cbindgen::Builder::new().with_config(config);
    let bindings = sources.iter().fold(builder, |builder, file| builder.with_src(project_path(file)));
    let has_changed = bindings.generate().unwrap().write_to_file(project_path("opensm-plugin/lanewright.h"));
    assert!(!has_changed, "opensm-plugin/lanewright.h was out of date, and has been written anew");
}

#[test]
fn the_help() {
    let scratch = Scratch::new();
    let (mut pending, mut all) = (vec![String::new()], String::new());
    while let Some(command) = pending.pop() {
        let help = scratch
            .command(support::BINARY, &format!("{command} -h"))
            .env("COLUMNS", "160")
            .output()
            .unwrap();
        let help = String::from_utf8(help.stdout).unwrap();
        let listed =
            help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
        let names = listed.map(|line| line.split_whitespace().next().unwrap()).filter(|&name| name != "help");
        pending.extend(names.map(|name| format!("{command} {name}")).collect::<Vec<_>>().into_iter().rev());
        all += &format!("== lanewright{command}\n{help}\n");
    }
    insta::assert_snapshot!(all);
}

/// By object, its fields and their types. Those that only repeat their parent's are left out.
fn outline(value: &Value, path: &str, objects: &mut BTreeMap<String, BTreeSet<String>>) -> &'static str {
    match value {
        Value::Object(_) if [".ci95", ".classes", ".scopes"].iter().any(|end| path.ends_with(end)) => {
            "object"
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                let kind = outline(field, &format!("{path}.{name}"), objects);
                objects.entry(path.to_owned()).or_default().insert(format!("{name}: {kind}"));
            }
            "object"
        }
        Value::Array(items) => {
            items.iter().for_each(|item| _ = outline(item, &format!("{path}[]"), objects));
            "list"
        }
        Value::Null => "null",
        Value::Bool(_) => "bool",
        Value::Number(_) => "number",
        Value::String(_) => "string",
    }
}

#[test]
fn the_json_fields() {
    let scratch = Scratch::new();
    scratch.write("m.csv", "0,1,4096\n");
    scratch.write("roles.toml", "roles = [{ name = 'a', hosts = ['node*'] }]");
    let commands = [
        "generate fat-tree --radix 8 --levels 2 -o tree.topo",
        "generate fat-tree --radix 8 --levels 2 --fail 5 -o damaged.topo",
        "generate dragonfly-72 -o dragonfly.topo",
        "inspect damaged.topo --failures --expect tree.topo",
        "route tree.topo -o tree --engine roles.toml --queuing auto --queues 2",
        "route damaged.topo -o damaged --from tree",
        "route dragonfly.topo -o dragonfly",
        "verify damaged.topo --lfts tree/lfts.dump --compare --adaptive",
        "verify dragonfly.topo --lfts dragonfly/lfts.dump",
        "diff tree damaged",
        "export json tree.topo",
        "export slurm tree.topo",
        "report tree -o page.html",
        "schedule tree m.csv",
        "simulate tree --traffic hotspot:0.25 --cc dcqcn --duration 60us --seeds 2",
        "simulate dragonfly-deadlock --seeds 1 --duration 300us --only 'one VL'",
        "sweep tree --loads 0.1,0.2 --duration 5us -o sweep --share 1/2",
        "route --list",
    ];
    let mut all = String::new();
    for command in commands {
        let mut objects = BTreeMap::new();
        outline(&scratch.lanewright(&format!("{command} --json")).json(), "$", &mut objects);
        all += &format!("== {command}\n");
        all.extend(
            objects
                .into_iter()
                .map(|(path, fields)| format!("{path}  {}\n", Vec::from_iter(fields).join(", "))),
        );
    }
    insta::assert_snapshot!(all);
}
