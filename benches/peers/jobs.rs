//! Fitting routes to jobs.

use crate::imperfect::dump;
use crate::measure::Bench;
use crate::support::{self, Run};
use crate::{Row, TREE_11664, Target};

pub fn add() -> Vec<Row> {
    let bench = Bench::new(TREE_11664);
    bench.0.lanewright("route fabric.topo -o out --emit bundle").exits(0);
    let verify = bench.ours("verify out");
    let runs: Vec<String> = (0..16).map(|run| format!("{:05}-{:05}", run * 701, run * 701 + 3)).collect();
    let cost = bench.ours(&format!("job add out one --nodes 'node[{}]'", runs.join(",")));
    let ratio = (cost.seconds / verify.seconds, "× the time");
    let job = "Add a job of 64 servers, 11,664 hosts";
    vec![Row::new(job, &cost, format!("`verify`: {verify}"), ratio, Target::AtMost(2.0))]
}

pub fn fill() -> Vec<Row> {
    let (Some(bench), Some(maker)) = (dump("selene-compute.topo.xz"), support::shared("tools/mkjobs")) else {
        return Vec::new();
    };
    let plain = bench.route("");
    let row = |pattern: &str| {
        let arguments = format!("{} fabric.topo {pattern} --size 32 --run 4", support::quoted(&maker));
        bench.0.write("flows.csv", Run::of(&mut bench.0.command("python3", &arguments)).exits(0).stdout);
        let cost = bench.route("--flows flows.csv");
        let ratio = (cost.seconds / plain.seconds, "× the time");
        let job = format!("Fit Selene compute to {pattern} jobs that fill it");
        Row::new(&job, &cost, format!("routing it: {plain}"), ratio, Target::AtMost(10.0))
    };
    ["ring", "butterfly", "training"].map(row).into()
}
