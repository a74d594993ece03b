//! Runs the commands of the README and the docs.

use std::path::{Path, PathBuf};

use crate::support::{BINARY, Run, Scratch, project, project_path};

fn pages(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let files = entries.flat_map(|path| if path.is_dir() { pages(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|ending| ending == "md")).collect()
}

fn all_pages() -> impl Iterator<Item = (PathBuf, String)> {
    let paths = pages(&project_path("docs")).into_iter().chain([project_path("README.md")]);
    paths.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap()))
}

/// Blocks marked `console` need a real fabric, root, or minutes.
#[test]
fn every_sh_block_runs() {
    let mut failures = Vec::new();
    for (page, text) in all_pages() {
        let blocks = text.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
        let script = blocks.collect::<String>().replace("cargo run --release --", "lanewright");
        let scratch = Scratch::new();
        let folders =
            ["ibnetdiscover-samples", "topologies", "routing-engines", "scenarios"].map(project).join(" ");
        Run::of(&mut scratch.command("cp", &format!("-r {folders} ."))).exits(0);
        let path =
            format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), std::env::var("PATH").unwrap());
        let run = Run::of(scratch.command("sh", "-exc").arg(&script).env("PATH", path));
        if run.status != 0 {
            failures.push(format!("{}:\n{}", page.display(), run.stderr));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn every_link_leads_somewhere() {
    for (page, text) in all_pages() {
        let targets = text.split("](").skip(1).map(|rest| rest.split([')', '#']).next().unwrap());
        for target in targets.filter(|target| target.contains('.') && !target.contains("://")) {
            assert!(page.parent().unwrap().join(target).exists(), "{} links to {target}", page.display());
        }
    }
}
