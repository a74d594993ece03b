//! The simulator's rate and memory.

use crate::measure::{Bench, Cost};
use crate::support::{self, Run, Scratch};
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

fn uniform(bench: &Bench, options: &str) -> Cost {
    bench.ours(&format!("simulate out --traffic uniform --load 0.5 --json {options}"))
}

/// The last release, which is built from the repository's history.
const RELEASE: &str = "a377b71";

fn build_release() -> String {
    let folder = support::target_folder().join(format!("release-{RELEASE}"));
    let (place, project) = (support::quoted(&folder), support::project(""));
    let script = format!(
        "mkdir -p {place} && git -C {project} archive {RELEASE} | tar -x -C {place} && cd {place} && \
         cargo build --release --locked --target-dir target"
    );
    Run::of(Scratch::new().command("sh", "-c").arg(script)).exits(0);
    folder.join("target/release/lanewright").display().to_string()
}

/// Ours and the release's in turn, since a shared machine's speed drifts. Each is the run with the median time.
fn beside_release(release: &str, fabric: &str, duration: &str) -> [Cost; 2] {
    let bench = Bench::new(fabric);
    Run::of(&mut bench.0.command(release, "route fabric.topo -o out --emit bundle")).exits(0);
    let line = format!("simulate out --traffic uniform --load 0.5 --json --duration {duration}");
    let mut costs: [Vec<Cost>; 2] = Default::default();
    for _ in 0..7 {
        costs
            .iter_mut()
            .zip([support::BINARY, release])
            .for_each(|(own, program)| own.push(bench.once(&support::quoted(program.as_ref()), &line).0));
    }
    costs.map(|mut own| {
        own.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        own.swap_remove(3)
    })
}

pub fn scaling() -> Vec<Row> {
    let release: String = build_release();
    let (small, large) =
        (beside_release(&release, TREE_1024, "1ms"), beside_release(&release, TREE_11664, "500us"));
    let hops = |cost: &Cost| cost.json()["packet_hops"].as_f64().unwrap() / 1e6;
    let [per_cpu, old_per_cpu] = small.each_ref().map(|cost| hops(cost) / cost.cpu_seconds);
    let [per_wall, old_per_wall] = large.each_ref().map(|cost| hops(cost) / cost.seconds);
    let row = |job, [ours, old]: &[Cost; 2], result, target| {
        Row::new(job, ours, format!("{RELEASE}: {old}"), result, target)
    };
    vec![
        row(
            "Simulate a fat-tree, 1,024 hosts, for 1 ms",
            &small,
            (per_cpu, " million packet hops per CPU second"),
            Target::AtLeast(3.0),
        ),
        row("The same", &small, (per_cpu / old_per_cpu, "× the hops per CPU second"), Target::AtLeast(1.0)),
        row("The same", &small, (small[0].peak_bytes / 1e6, " MB"), Target::AtMost(32.0)),
        row(
            "Simulate a fat-tree, 11,664 hosts, for 0.5 ms",
            &large,
            (per_wall / old_per_wall, "× the hops per second"),
            Target::AtLeast(2.5),
        ),
        row(
            "The same",
            &large,
            (large[0].peak_bytes / large[1].peak_bytes, "× the memory"),
            Target::AtMost(2.0),
        ),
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
        let plain = uniform(&bench, "--duration 300us");
        let cost = uniform(&bench, &format!("--duration 300us {flags}"));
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
