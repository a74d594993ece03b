//! The simulator's rate and memory.

use crate::measure::{Bench, Cost};
use crate::{Row, TREE_1024, TREE_11664, Target};

const MECHANISMS: [&str; 13] = [
    "--adaptive free",
    "--adaptive restricted",
    "--cc ib",
    "--cc dcqcn",
    "--cc timely",
    "--cc hpcc",
    "--cc recc",
    "--cc dcqcn --detector ecp",
    "--isolation arn",
    "--cc srp",
    "--cc smsrp",
    "--cc lhrp",
    "--cc hybrid",
];

fn routed(fabric: &str) -> Bench {
    let bench = Bench::new(fabric);
    bench.0.lanewright("route fabric.topo -o out --emit bundle").exits(0);
    bench
}

/// With the millions of packet hops per CPU second.
fn uniform(bench: &Bench, options: &str) -> (Cost, f64) {
    let cost = bench.ours(&format!("simulate out --traffic uniform --load 0.5 --json {options}"));
    let rate = cost.json()["packet_hops"].as_f64().unwrap() / cost.cpu_seconds / 1e6;
    (cost, rate)
}

pub fn scaling() -> Vec<Row> {
    let (small, small_rate) = uniform(&routed(TREE_1024), "--duration 1ms");
    let (large, large_rate) = uniform(&routed(TREE_11664), "--duration 200us");
    let row = |job, cost, result, target| Row::new(job, cost, String::new(), result, target);
    let rate = (small_rate, " million packet hops per CPU second");
    let share = (large_rate / small_rate, "× that rate");
    vec![
        row("Simulate a fat-tree, 1,024 hosts, for 1 ms", &small, rate, Target::AtLeast(3.0)),
        row("The same", &small, (small.peak_bytes / 1e6, " MB"), Target::AtMost(32.0)),
        row("Simulate a fat-tree, 11,664 hosts, for 0.2 ms", &large, share, Target::AtLeast(0.5)),
    ]
}

pub fn saturated() -> Vec<Row> {
    let bench = routed(TREE_1024);
    let [short, long] = ["5ms", "20ms"]
        .map(|time| bench.ours(&format!("simulate out --traffic hotspot:0.1 --load 1 --duration {time}")));
    let growth = (long.peak_bytes / short.peak_bytes, "× the memory");
    let job = "Simulate 1,024 hosts, saturated by a hot spot, for 20 ms";
    vec![Row::new(job, &long, format!("5 ms: {short}"), growth, Target::AtMost(1.1))]
}

pub fn mechanisms() -> Vec<Row> {
    let bench = routed(TREE_1024);
    let row = |flags: &str| {
        // Anew for each, since a shared machine's speed drifts within minutes.
        let plain = uniform(&bench, "--duration 300us").0;
        let cost = uniform(&bench, &format!("--duration 300us {flags}")).0;
        // Not a rate of packet hops, which would count a mechanism's control packets as work done.
        let ratio = (cost.cpu_seconds / plain.cpu_seconds, "× the CPU time");
        Row::new(
            &format!("1,024 hosts for 0.3 ms, `{flags}`"),
            &cost,
            format!("none: {plain}"),
            ratio,
            Target::AtMost(2.0),
        )
    };
    MECHANISMS.map(row).into()
}
