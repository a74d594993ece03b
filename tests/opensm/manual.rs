//! Runs the `console` blocks of the README and the docs, on a simulated subnet.

use crate::site::{Site, generated};
use crate::support::{self, Run, blocks, manual};

/// How the lines start that cannot run here, since they change the machine or build the project.
const ELSEWHERE: [&str; 11] = [
    // `contrib` builds, unpacks and runs the packages and the plugin, and checks the units.
    "sudo apt install",
    "contrib/debian/build-packages",
    "make -C opensm-plugin",
    "sudo make -C opensm-plugin install",
    "systemctl",
    "journalctl",
    // `.ci/install` and `.ci/run` do these.
    "cargo install",
    "cargo test",
    // These take many minutes. Their code is compiled, and the fuzz targets run on their seeds.
    "cargo bench",
    "cargo fuzz",
    "cargo mutants",
];

/// What is changed in the other lines, so that they stay in their folder and end soon.
const ADAPTED: [(&str, &str); 5] = [
    ("load-curve --full", "load-curve"),
    ("/var/lib/lanewright", "$PWD/var"),
    ("opensm -F", "opensm --once -f opensm.log -F"),
    ("--set fabric=selene-storage.topo", "--set fabric=$PRODUCTION"),
    // `tests/simulation/sweep.rs` starts a Slurm for these.
    (" --slurm --sbatch=--partition=short --sbatch=--time=30", ""),
];

fn adapted(line: &str) -> String {
    let line = ADAPTED.iter().fold(line.to_owned(), |line, (from, to)| line.replace(from, to));
    let line = line.split("  #").next().unwrap();
    let is_long = line.starts_with("lanewright simulate") || line.starts_with("lanewright sweep");
    format!(
        "{line}{}\n",
        if is_long { " --set seeds=1 --set duration=4us --set warmup=1us --set drain=0" } else { "" }
    )
}

#[test]
fn every_console_block_runs() {
    let Some(production) = support::shared("fabrics/selene-storage.topo") else { return };
    let Some(mut site) = Site::new(&generated("fat-tree --radix 6 --levels 2")) else { return };
    site.route("");
    drop(site.deploy("file"));
    Run::of(&mut site.scratch.command("cp", "-r out routes")).exits(0);
    let mut count = 0;
    for (page, text) in manual() {
        let lines = blocks(&text, "console").flat_map(str::lines).map(|line| &line["$ ".len()..]);
        let here = lines.filter(|line| !ELSEWHERE.iter().any(|start| line.contains(start)));
        site.scratch.write("page.sh", here.map(adapted).inspect(|_| count += 1).collect::<String>());
        let mut shell = site.subnet.client(&site.hosts[0], "sh -ex page.sh");
        let run = Run::of(shell.env("PATH", support::search_path()).env("PRODUCTION", &production));
        assert_eq!(run.status, 0, "{}:\n{}\n{}", page.display(), run.stdout, run.stderr);
    }
    assert!(count >= 20);
}
