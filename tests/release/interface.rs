//! What programs rely on: the library's items, the flags, and the JSON fields. A release may add
//! lines to these snapshots, and may neither remove nor change a name or a type in them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::support::{self, Run, Scratch, project_path};

/// The text of the elements that start with `open`, without markup and on one line each.
fn texts<'a>(html: &'a str, open: &'a str, close: &'a str) -> impl Iterator<Item = String> + 'a {
    html.split(open).skip(1).map(move |rest| {
        let inner = rest.split(close).next().unwrap().replace("<div", " <div");
        let text: String =
            format!(">{inner}").split('<').map(|part| part.split_once('>').unwrap().1).collect();
        let text = text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&");
        text.split_whitespace().collect::<Vec<_>>().join(" ").replace("( ", "(").replace(", )", ")")
    })
}

#[test]
fn the_library() {
    let mut doc = Command::new(env!("CARGO"));
    doc.args(["doc", "--lib", "--no-deps", "--locked", "--target-dir"]).arg(support::target_folder());
    Run::of(doc.current_dir(project_path("")).env("RUSTDOCFLAGS", "-D warnings")).exits(0);
    let folder = support::target_folder().join("doc/lanewright");
    let index = fs::read_to_string(folder.join("all.html")).unwrap();
    let pages = index.split("<li><a href=\"").skip(1).map(|rest| rest.split('"').next().unwrap());
    let mut items = String::new();
    for page in pages.filter(|page| page.ends_with(".html")) {
        let html = fs::read_to_string(folder.join(page)).unwrap();
        let (own, automatic) = html.split_once("id=\"synthetic-implementations\"").unwrap_or((&html, ""));
        let (inherent, traits) = own.split_once("id=\"trait-implementations\"").unwrap_or((own, ""));
        let names = |html| {
            let headers = texts(html, "<h3 class=\"code-header\">", "</h3>");
            headers.map(|header| header.split(" for ").next().unwrap().rsplit(' ').next().unwrap().to_owned())
        };
        let threads = names(automatic).filter(|name| name == "Send" || name == "Sync");
        let traits: BTreeSet<String> =
            names(traits).filter(|name| !name.starts_with("Structural")).chain(threads).collect();
        items.extend(texts(inherent, "<pre class=\"rust item-decl\">", "</pre>").map(|text| text + "\n"));
        items.extend(
            texts(inherent, "<h4 class=\"code-header\">", "</h4>").map(|text| format!("    {text}\n")),
        );
        items.extend(
            (!traits.is_empty()).then(|| format!("    impl {}\n", Vec::from_iter(traits).join(", "))),
        );
    }
    insta::assert_snapshot!(items);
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
