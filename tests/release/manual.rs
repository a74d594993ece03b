//! Runs the commands of the README and the docs. Those marked `console` need a subnet, and are
//! run by `tests/opensm/manual.rs`.

use std::path::Path;

use crate::support::{self, BINARY, Run, Scratch, blocks, manual, project, project_path, quoted};

#[test]
fn every_sh_block_runs() {
    let example = format!(
        "{} run --quiet --manifest-path {} --target-dir {} --example",
        env!("CARGO"),
        project("Cargo.toml"),
        quoted(support::target_folder())
    );
    let mut failures = Vec::new();
    for (page, text) in manual() {
        let script =
            blocks(&text, "sh").collect::<String>().replace("cargo run --release --example", &example);
        let script = script.replace("cargo run --release --", "lanewright");
        let scratch = Scratch::new();
        let folders =
            ["ibnetdiscover-samples", "topologies", "routing-engines", "scenarios"].map(project).join(" ");
        Run::of(&mut scratch.command("cp", &format!("-r {folders} ."))).exits(0);
        let mut shell = scratch.command("bash", "-exc");
        let run = Run::of(shell.arg(&script).env("PATH", support::search_path()));
        if run.status != 0 {
            failures.push(format!("{}:\n{}", page.display(), run.stderr));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// On these pages, a `text` block is an excerpt of what the `sh` block before it prints.
#[test]
fn the_output_that_is_shown_is_printed() {
    for name in ["docs/tutorial.md", "docs/site-ci.md"] {
        let page = std::fs::read_to_string(project_path(name)).unwrap();
        let scratch = Scratch::new();
        Run::of(&mut scratch.command("cp", &format!("-r {} .", project("ibnetdiscover-samples")))).exits(0);
        let (mut printed, mut checked) = (String::new(), 0);
        for block in page.split("```").skip(1).step_by(2) {
            if let Some(script) = block.strip_prefix("sh\n") {
                let mut shell = scratch.command("bash", "-ec");
                printed = Run::of(shell.arg(script).env("PATH", support::search_path())).exits(0).stdout;
            } else if let Some(excerpt) = block.strip_prefix("text\n") {
                let mut rest = printed.lines();
                for line in excerpt.lines().filter(|&line| line != "…") {
                    assert!(rest.any(|printed| printed == line), "{name} shows\n{line}\nbut got\n{printed}");
                    checked += 1;
                }
            }
        }
        assert!(checked > 0, "{name}");
    }
}

#[test]
fn every_toml_block_is_a_preset() {
    let scratch = Scratch::new();
    for (page, text) in manual() {
        for block in blocks(&text, "toml") {
            scratch.write("block.toml", block);
            let is_engine = lanewright::Preset::from_toml(block).is_ok();
            assert!(is_engine || scratch.lanewright("generate block.toml").status == 0, "{}", page.display());
        }
    }
}

#[test]
fn every_link_leads_somewhere() {
    let anchor = |title: &str| {
        let kept = title.chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        kept.collect::<String>().trim().to_lowercase().replace(' ', "-")
    };
    for (page, text) in manual() {
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| link.contains(['.', '#']) && !link.contains("://")) {
            let (file, section) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(target.exists(), "{} links to {link}", page.display());
            if !section.is_empty() {
                let text = std::fs::read_to_string(target).unwrap();
                let mut titles = text.lines().filter(|line| line.starts_with('#'));
                assert!(titles.any(|title| anchor(title) == section), "{} links to {link}", page.display());
            }
        }
    }
}

#[test]
fn every_example_is_in_the_manual() {
    let page = std::fs::read_to_string(project_path("docs/library.md")).unwrap();
    for example in project_path("examples").read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        assert!(
            page.contains(&format!("--example {}", example.file_stem().unwrap().display())),
            "{example:?}"
        );
    }
}

#[test]
fn bash_completes_commands_and_flags() {
    let name = quoted(Path::new(BINARY));
    let script = format!(
        "source <({name} completions bash); COMP_WORDS=(lanewright route --que); COMP_CWORD=2; \
         _lanewright lanewright --que route; echo ${{COMPREPLY[@]}}"
    );
    assert_eq!(Run::of(Scratch::new().command("bash", "-c").arg(script)).stdout, "--queuing --queues\n");
}

#[test]
fn every_command_has_a_man_page() {
    let scratch = Scratch::new();
    scratch.lanewright("man -o pages").exits(0);
    assert!(scratch.read("pages/lanewright-route.1").contains("\\-\\-queuing"));
    scratch.lanewright("man").exits(0).says(".TH lanewright 1").says("lanewright\\-simulate(1)");
}
