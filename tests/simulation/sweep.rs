use std::collections::BTreeMap;
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use crate::support::{self, BINARY, Run, Scratch, project, quoted};
use crate::{names, routed_tree};

const SWEEP: &str =
    "sweep tree --loads 0.2:0.6:0.2 --vary switch.queues=voq,fifo --seeds 2 --duration 100us --json";

/// Each finished point, and when it was written.
fn points(scratch: &Scratch, folder: &str) -> BTreeMap<std::path::PathBuf, SystemTime> {
    let entries = scratch.path(folder).join("points").read_dir().into_iter().flatten().flatten();
    let finished = entries.filter(|entry| entry.path().extension().is_some_and(|end| end == "json"));
    finished.map(|entry| (entry.path(), entry.metadata().unwrap().modified().unwrap())).collect()
}

#[test]
fn a_sweep_gives_what_simulate_gives() {
    let scratch = routed_tree();
    let json = scratch.lanewright(&format!("{SWEEP} -o out")).exits(0).json();
    assert_eq!(names(&json)[..4], ["voq, load=0.2", "voq, load=0.4", "voq, load=0.6", "fifo, load=0.2"]);
    let alone =
        scratch.lanewright("simulate tree --load 0.4 --seeds 2 --duration 100us --json").exits(0).json();
    assert_eq!(json["runs"][1]["packets"], alone["packets"]);
    assert!(scratch.read("out/throughput.svg").contains("<polyline"));
}

#[test]
fn a_killed_sweep_resumes_with_no_point_lost() {
    let scratch = routed_tree();
    let sweep = "sweep tree --loads 0.1:1:0.1 --seeds 3 --duration 400us --json -o";
    let mut child = scratch.command(BINARY, &format!("{sweep} out")).stdout(Stdio::null()).spawn().unwrap();
    while points(&scratch, "out").len() < 3 && child.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(2));
    }
    child.kill().and_then(|()| child.wait()).unwrap();
    let before = points(&scratch, "out");
    assert!((3..30).contains(&before.len()));
    let resumed =
        scratch.lanewright(&format!("{sweep} out")).exits(0).says(&format!("{} of 30 points", before.len()));
    let after = points(&scratch, "out");
    assert!(before.iter().all(|(path, written)| after[path] == *written));
    assert_eq!(resumed.stdout, scratch.lanewright(&format!("{sweep} fresh")).exits(0).stdout);
}

#[test]
fn old_points_serve_only_unchanged_inputs() {
    let scratch = routed_tree();
    let first = scratch.lanewright(&format!("{SWEEP} -o out")).exits(0).stdout;
    let damaged = points(&scratch, "out").into_keys().next().unwrap();
    std::fs::write(damaged, "{\"run\":").unwrap();
    assert_eq!(scratch.lanewright(&format!("{SWEEP} -o out")).exits(0).says("11 of 12 points").stdout, first);
    scratch
        .lanewright(&format!("{} -o out", SWEEP.replace("--seeds 2", "--seeds 3")))
        .exits(0)
        .says("12 of 18 points");
    scratch.lanewright("generate fat-tree --radix 6 --levels 2 -o tree.topo").exits(0);
    scratch.lanewright("route tree.topo -o tree").exits(0);
    let changed = scratch.lanewright(&format!("{SWEEP} -o out")).exits(0);
    assert!(changed.stdout != first && !changed.stderr.contains("already"));
}

#[test]
fn a_sweep_that_cannot_run_leaves_nothing() {
    let scratch = routed_tree();
    scratch
        .lanewright("sweep tree --vary switch.buffer=64KiB,1KiB -o out")
        .exits(2)
        .says("run \"buffer=1KiB\"");
    scratch.lanewright("sweep tree --loads 0.1:1:0 -o out").exits(2).says("must lead from its first value");
    assert!(!scratch.path("out").exists());
    Run::of(scratch.command(BINARY, "sweep tree -o out --slurm").env("PATH", ""))
        .exits(2)
        .says("needs Slurm's sbatch");
}

#[test]
fn slurm_runs_the_same_sweep() {
    let programs = ["slurmctld", "slurmd", "sbatch", "munged", "ip", "unshare"].map(support::program);
    let [Some(_), Some(_), Some(_), Some(_), Some(_), Some(unshare)] = programs else { return };
    let scratch = routed_tree();
    let private = "--net --uts --pid --fork --kill-child --mount-proc";
    let allowed = Run::of(&mut scratch.command(&unshare, &format!("{private} true"))).status == 0;
    let Some(()) = support::needed(allowed.then_some(()), "the right to make namespaces") else { return };
    // One task's share is there already, and must not be submitted.
    scratch.lanewright(&format!("{SWEEP} -o 'on slurm 100%j' --share 1/3")).exits(0);
    let (script, binary) = (project("tests/simulation/one-node-slurm.sh"), quoted(BINARY.as_ref()));
    let arguments = format!(
        "{private} sh {script} timeout 120 {binary} {SWEEP} -o 'on slurm 100%j' --slurm --tasks 3 --sbatch=--time=2"
    );
    let run = Run::of(&mut scratch.command(unshare, &arguments))
        .exits(0)
        .says("8 points submitted as the 2 tasks of Slurm job");
    assert!(scratch.read("on slurm 100%j/slurm/1_2.log").contains("\"simulated\": 4"));
    assert_eq!(run.stdout, scratch.lanewright(&format!("{SWEEP} -o here")).exits(0).stdout);
}

#[test]
fn another_build_reuses_no_point() {
    let scratch = routed_tree();
    let sweep = "sweep tree --duration 10us --loads 0.1,0.2 -o out";
    // Bytes after the end of a program change nothing but its identity.
    let build = format!("-c 'cp \"$0\" other && echo >> other' {}", quoted(BINARY.as_ref()));
    Run::of(&mut scratch.command("sh", &build)).exits(0);
    scratch.lanewright(sweep).exits(0);
    scratch.lanewright(sweep).exits(0).says("2 of 2 points");
    let other = Run::of(&mut scratch.command(scratch.path("other"), sweep)).exits(0);
    assert!(!other.stderr.contains("already") && points(&scratch, "out").len() == 4);
}
