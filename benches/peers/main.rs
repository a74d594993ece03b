//! Measures every speed target beside its peer, and rewrites the table in `docs/benchmarks.md`.
//!
//! `cargo bench -- WORD...` runs the cases whose names hold one of the words, and keeps the other rows.
//! `=NAME` picks exactly one.

mod imperfect;
mod jobs;
mod measure;
mod simulation;
#[allow(dead_code)]
#[path = "../../tests/opensm/subnet.rs"]
mod subnet;
#[path = "../../tests/support/mod.rs"]
mod support;

use std::fs;

use measure::{Bench, Cost};
use rand::{RngExt, SeedableRng};

const TREE_1024: &str = "fat-tree --radix 16 --levels 3 --shuffle";
const TREE_3456: &str = "fat-tree --radix 24 --levels 3 --shuffle";
const TREE_11664: &str = "fat-tree --radix 36 --levels 3 --shuffle";
const TREE_43904: &str = "fat-tree --radix 56 --levels 3 --shuffle";
const DRAGONFLY_5256: &str = "dragonfly -p 6 -a 12 -g 6 --shuffle";
const DRAGONFLY_16512: &str = "dragonfly -p 8 -a 16 -g 8 --shuffle";

type Case = (&'static str, fn() -> Vec<Row>);

const CASES: [Case; 25] = [
    ("selene-compute", || imperfect::production("Selene compute", "selene-compute.topo.xz")),
    ("selene-storage", || imperfect::production("Selene storage", "selene-storage.topo")),
    ("tree-damaged", || {
        imperfect::generated("a fat-tree, 3,456 hosts, 5% of cables failed", &format!("{TREE_3456} --fail 5"))
    }),
    ("faults-tree", || imperfect::tree_faults("11,664", TREE_11664)),
    ("faults-large-tree", || imperfect::tree_faults("43,904", TREE_43904)),
    ("faults-direct", imperfect::direct_faults),
    ("faults-each", imperfect::each_failure),
    ("random", imperfect::random_graphs),
    ("tree", || against("Route a fat-tree, 11,664 hosts", TREE_11664, "ftree", 50.0)),
    ("tree-scale", tree_scale),
    ("dragonfly", || against("Route a dragonfly, 5,256 hosts", DRAGONFLY_5256, "dfsssp", 200.0)),
    ("dragonfly-damaged", || {
        against(
            "Route a dragonfly, 5,256 hosts, 1% of cables failed",
            &format!("{DRAGONFLY_5256} --fail 1"),
            "nue",
            20.0,
        )
    }),
    ("dragonfly-scale", || {
        vec![scaling("Route a dragonfly, 16,512 hosts", DRAGONFLY_16512, DRAGONFLY_5256, 2.0).0]
    }),
    // dor needs the ports in order.
    ("kns", || against("Route a 32-ary 2-direct KNS, on two VLs", "kns -k 32 -n 2", "dor", 20.0)),
    ("queuing", queuing),
    ("repair", repair),
    ("plugin", imperfect::plugin_lock),
    ("job-add", jobs::add),
    ("jobs", jobs::fill),
    ("verify", verify),
    ("verify-text", verify_text),
    ("schedule", schedule),
    ("simulate", simulation::scaling),
    ("simulate-memory", simulation::saturated),
    ("simulate-mechanisms", simulation::mechanisms),
];

struct Row {
    job: String,
    ours: String,
    beside: String,
    figure: f64,
    unit: &'static str,
    target: Target,
}

enum Target {
    AtLeast(f64),
    AtMost(f64),
}

impl Row {
    fn new(
        job: &str,
        ours: &Cost,
        beside: String,
        (figure, unit): (f64, &'static str),
        target: Target,
    ) -> Row {
        Row { job: job.into(), ours: ours.to_string(), beside, figure, unit, target }
    }

    fn markdown(&self, case: &str) -> String {
        let Row { job, ours, beside, figure, unit, .. } = self;
        let (target, is_met) = match self.target {
            Target::AtLeast(least) => (format!("≥ {least}"), *figure >= least),
            Target::AtMost(most) => (format!("≤ {most}"), *figure <= most),
        };
        let (digits, verdict) =
            (if *figure < 10.0 { 2 } else { 0 }, if is_met { "met" } else { "**missed**" });
        format!("| `{case}` | {job} | {ours} | {beside} | {figure:.digits$}{unit} | {target}, {verdict} |")
    }
}

fn speed_up(job: &str, ours: &Cost, name: &str, peer: &Cost, least: f64) -> Row {
    Row::new(
        job,
        ours,
        format!("{name}: {peer}"),
        (peer.seconds / ours.seconds, "× as fast"),
        Target::AtLeast(least),
    )
}

fn against(job: &str, fabric: &str, engine: &str, least: f64) -> Vec<Row> {
    let bench = Bench::new(fabric);
    vec![speed_up(job, &bench.route(""), &format!("`{engine}`"), &bench.opensm(engine), least)]
}

fn scaling(job: &str, large: &str, small: &str, most: f64) -> (Row, Cost) {
    let [large, small] = [large, small].map(|fabric| Bench::new(fabric).route(""));
    let ratio = (large.seconds / large.entries()) / (small.seconds / small.entries());
    let beside = format!("{} hosts: {small}", small.json()["fabric"]["hosts"]);
    (Row::new(job, &large, beside, (ratio, "× the time per entry"), Target::AtMost(most)), large)
}

fn tree_scale() -> Vec<Row> {
    let (scaling, cost) = scaling("Route a fat-tree, 43,904 hosts", TREE_43904, TREE_11664, 1.5);
    let memory = (cost.peak_bytes / cost.entries(), " bytes per entry");
    vec![
        scaling,
        Row::new("The same", &cost, String::new(), memory, Target::AtMost(3.0)),
        Row::new("The same", &cost, String::new(), (cost.seconds, " s"), Target::AtMost(1.0)),
    ]
}

fn queuing() -> Vec<Row> {
    let bench = Bench::new(TREE_11664);
    let plain = bench.route("");
    let row = |scheme: &str| {
        let cost = bench.route(&format!("--queuing {scheme} --queues 4"));
        let job = format!("Route a fat-tree, 11,664 hosts, `--queuing {scheme}`");
        let ratio = (cost.seconds / plain.seconds, "× the time");
        Row::new(&job, &cost, format!("one queue: {plain}"), ratio, Target::AtMost(1.5))
    };
    vec![row("flow2sl"), row("auto")]
}

fn repair() -> Vec<Row> {
    let bench = Bench::new(TREE_11664);
    let whole = bench.route("");
    bench.0.lanewright("route fabric.topo -o old --emit bundle").exits(0);
    let repaired = bench.route(&format!("--fail {} --from old", bench.a_cable()));
    vec![imperfect::beside_whole("Repair a fat-tree, 11,664 hosts, after one cable", &repaired, &whole, 1.5)]
}

fn verify() -> Vec<Row> {
    let bench = Bench::new(TREE_3456);
    bench.0.lanewright("route fabric.topo -o out --emit bundle").exits(0);
    vec![speed_up(
        "Verify a fat-tree, 3,456 hosts",
        &bench.ours("verify out"),
        "`ibdmchk`",
        &bench.ibdmchk(),
        100.0,
    )]
}

fn verify_text() -> Vec<Row> {
    let bench = Bench::new(TREE_11664);
    bench.0.lanewright("route fabric.topo -o out --emit lfts").exits(0);
    let bytes = fs::metadata(bench.0.path("out/lfts.dump")).unwrap().len() as f64;
    let cost = bench.ours("verify fabric.topo --lfts out/lfts.dump");
    let job = format!("Verify {:.1} GB of text tables, 11,664 hosts", bytes / 1e9);
    vec![Row::new(&job, &cost, String::new(), (bytes / 1e6 / cost.seconds, " MB/s"), Target::AtLeast(300.0))]
}

fn schedule() -> Vec<Row> {
    let bench = Bench::new(TREE_11664);
    let routing = bench.route("");
    let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(1);
    let mut rank = || random.random_range(0..11_664);
    bench.0.write(
        "batch.csv",
        (0..100_000).map(|_| format!("{},{},4194304\n", rank(), rank())).collect::<Vec<_>>().concat(),
    );
    let job = "Schedule 100,000 random messages of 4 MiB, 11,664 hosts";
    vec![speed_up(job, &bench.ours("schedule out batch.csv"), "routing the tree", &routing, 1.0)]
}

fn hardware() -> String {
    let field = |file: &str, name: &str| {
        let text = fs::read_to_string(file).unwrap_or_default();
        text.lines().find_map(|line| Some(line.strip_prefix(name)?.split_once(':')?.1.trim().to_owned()))
    };
    let processor = field("/proc/cpuinfo", "model name").unwrap_or(std::env::consts::ARCH.into());
    let kib: f64 =
        field("/proc/meminfo", "MemTotal").and_then(|m| m.replace(" kB", "").parse().ok()).unwrap_or(0.0);
    let cores = std::thread::available_parallelism().unwrap();
    format!("Hardware: {cores} cores of {processor}, {:.0} GiB of memory.", kib / 1024.0 / 1024.0)
}

/// Replaces the rows of one case, so that a run that is cut short keeps what it has measured.
fn record(name: &str, rows: Vec<String>) {
    let path = support::project_path("docs/benchmarks.md");
    let page = fs::read_to_string(&path).unwrap();
    let mut lines: Vec<String> = page.lines().map(String::from).collect();
    lines.iter_mut().filter(|line| line.starts_with("Hardware:")).for_each(|line| *line = hardware());
    let is_own = |line: &String| line.starts_with(&format!("| `{name}` |"));
    let end = lines.iter().rposition(|line| line.starts_with('|')).expect("the page has a table") + 1;
    let first = lines.iter().position(is_own).unwrap_or(end);
    lines.retain(|line| !is_own(line));
    lines.splice(first..first, rows);
    fs::write(path, lines.join("\n") + "\n").unwrap();
}

fn main() {
    let (flags, words): (Vec<String>, Vec<String>) =
        std::env::args().skip(1).partition(|word| word.starts_with('-'));
    // `cargo test --all-targets` runs this program too.
    if !flags.iter().any(|flag| flag == "--bench") {
        return;
    }
    let names =
        |word: &String, name: &str| word.strip_prefix('=').map_or(name.contains(word), |all| name == all);
    let is_wanted = |case: &&Case| words.is_empty() || words.iter().any(|word| names(word, case.0));
    let wanted: Vec<&Case> = CASES.iter().filter(is_wanted).collect();
    assert!(!wanted.is_empty(), "the cases are {:?}", CASES.map(|case| case.0));
    let mut failed = Vec::new();
    for &(name, case) in wanted {
        eprintln!("measuring {name}");
        // One broken case should not cost the minutes of the others.
        let Ok(rows) = std::panic::catch_unwind(case) else {
            failed.push(name);
            continue;
        };
        if rows.is_empty() {
            continue;
        }
        let rows: Vec<String> = rows.iter().map(|row| row.markdown(name)).collect();
        println!("{}", rows.join("\n"));
        record(name, rows);
    }
    assert!(failed.is_empty(), "these cases could not be measured: {failed:?}");
}
