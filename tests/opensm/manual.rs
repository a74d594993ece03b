//! Runs the `console` blocks of the README and the docs, on a simulated subnet.

use crate::service::Service;
use crate::site::{Site, generated};
use crate::support::{self, Run, blocks, manual};

/// What marks the lines that cannot run here, since they change the machine or build the project.
const ELSEWHERE: [&str; 13] = [
    // `contrib` builds, unpacks and runs the packages and the plugin, and checks the units.
    "sudo apt install",
    "contrib/debian/build-packages",
    "make -C opensm-plugin",
    "sudo make -C opensm-plugin install",
    "systemctl",
    "journalctl",
    // `deploy` and `configured` run these with a service and a standby.
    "--restart",
    "--standby",
    // `.ci/install` and `.ci/run` do these.
    "cargo install",
    "cargo test",
    // These take many minutes. Their code is compiled, and the fuzz targets run on their seeds.
    "cargo bench",
    "cargo fuzz",
    "cargo mutants",
];

/// What is changed in the other lines, so that they stay in their folder and end soon.
const ADAPTED: [(&str, &str); 7] = [
    ("/var/lib/prometheus/node-exporter", "$PWD"),
    ("load-curve --full", "load-curve"),
    ("/var/lib/lanewright", "$PWD/var"),
    ("/etc/opensm/opensm.conf", "site.conf"),
    ("lanewright deploy", "lanewright deploy --live sm0/live"),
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
    site.scratch.write("site.conf", "sm_priority 14\n");
    let _service = Service::deployed(&site);
    Run::of(&mut site.scratch.command("cp", "-r out routes")).exits(0);
    let mut count = 0;
    for (page, text) in manual() {
        let lines = blocks(&text, "console").flat_map(str::lines).map(|line| &line["$ ".len()..]);
        let here = lines.filter(|line| !ELSEWHERE.iter().any(|start| line.contains(start)));
        site.scratch.write("page.sh", here.map(adapted).inspect(|_| count += 1).collect::<String>());
        let run = Run::of(site.on_host(0, "sh -ex page.sh").env("PRODUCTION", &production));
        assert_eq!(run.status, 0, "{}:\n{}\n{}", page.display(), run.stdout, run.stderr);
    }
    assert!(count >= 20);
}
