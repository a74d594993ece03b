//! Production dumps and damaged fabrics: beside OpenSM, beside the whole fabric, and beside the floor.

use crate::measure::{Bench, Cost};
use crate::support::{self, Run, Scratch};
use crate::{DRAGONFLY_16512, Row, TREE_11664, Target, speed_up};

/// `None` if the dump is not at hand.
pub fn dump(file: &str) -> Option<Bench> {
    let (path, scratch) = (support::shared(&format!("fabrics/{file}"))?, Scratch::new());
    let dump = Run::of(&mut scratch.command("xz", &format!("-dcf {}", support::quoted(&path)))).stdout;
    // ibsim knows no NDR. Neither side weighs rates here.
    scratch.write("fabric.topo", dump.replace("xNDR", "xHDR"));
    Some(Bench(scratch))
}

pub fn production(name: &str, file: &str) -> Vec<Row> {
    dump(file).map(|bench| beside_opensm(name, &bench)).unwrap_or_default()
}

/// OpenSM holds its lock while an engine routes.
pub fn plugin_lock() -> Vec<Row> {
    let Some(bench) = dump("selene-compute.topo.xz") else { return Vec::new() };
    let plugin = support::quoted(&bench.0.path("liblanewright.so"));
    let make = format!("-C {} PLUGIN={plugin}", support::project("opensm-plugin"));
    Run::of(&mut bench.0.command("make", &make)).exits(0);
    bench.route("");
    let options = "routing_engine lanewright\nevent_plugin_name lanewright stopwatch\nevent_plugin_options out/routing.bundle";
    let [ours, minhop] = [options, "routing_engine minhop\nevent_plugin_name stopwatch"]
        .map(|conf| bench.opensm_after_a_pull(conf));
    vec![speed_up(
        "Under OpenSM's lock, repair Selene compute after one cable",
        &ours,
        "`minhop`",
        &minhop,
        1.0,
    )]
}

pub fn generated(name: &str, fabric: &str) -> Vec<Row> {
    beside_opensm(name, &Bench::new(fabric))
}

/// minhop is the fastest engine that takes these fabrics, and `dfsssp` the best balanced.
fn beside_opensm(name: &str, bench: &Bench) -> Vec<Row> {
    let ours = bench.route("--ignore-rates");
    let [load, floor] = load_and_floor(&ours);
    let peers = ["minhop", "dfsssp"].map(|engine| (engine, bench.opensm(engine), bench.opensm_load(engine)));
    let mut rows: Vec<Row> = Vec::new();
    for (engine, cost, _) in &peers {
        rows.push(speed_up(&format!("Route {name}"), &ours, &format!("`{engine}`"), cost, 1.0));
    }
    let loads = peers.map(|(engine, _, load)| format!("`{engine}`: {load}")).join("; ");
    rows.push(over_floor("Its `max_load`", [load, floor], format!("{loads}; "), 1.1));
    rows
}

fn load_and_floor(cost: &Cost) -> [u64; 2] {
    ["max_load", "floor"].map(|field| cost.json()["load"][field].as_u64().unwrap())
}

fn over_floor(job: &str, [load, floor]: [u64; 2], others: String, most: f64) -> Row {
    Row {
        job: job.into(),
        ours: load.to_string(),
        beside: format!("{others}floor: {floor}"),
        figure: load as f64 / floor as f64,
        unit: "× the floor",
        target: Target::AtMost(most),
    }
}

pub fn beside_whole(job: &str, cost: &Cost, whole: &Cost, most: f64) -> Row {
    let ratio = (cost.seconds / whole.seconds, "× the time");
    Row::new(job, cost, format!("routing it whole: {whole}"), ratio, Target::AtMost(most))
}

pub fn tree_faults(hosts: &str, tree: &str) -> Vec<Row> {
    let bench = Bench::new(tree);
    let whole = bench.route("");
    let job = |fault: &str| format!("Route a fat-tree, {hosts} hosts, {fault}");
    let parts = [("one host off", "node00007".into()), ("1,000 hosts off", "'node00[000-999]'".into())];
    let parts = parts.into_iter().chain([("one cable missing", bench.a_cable())]);
    let mut rows: Vec<Row> = parts
        .map(|(fault, part)| beside_whole(&job(fault), &bench.route(&format!("--fail {part}")), &whole, 2.0))
        .collect();
    for percent in [1, 5] {
        let cost = Bench::new(&format!("{tree} --fail {percent}")).route("");
        rows.push(beside_whole(&job(&format!("{percent}% of cables failed")), &cost, &whole, 5.0));
        if percent == 5 {
            rows.push(over_floor("Its `max_load`", load_and_floor(&cost), String::new(), 1.1));
        }
    }
    rows
}

pub fn direct_faults() -> Vec<Row> {
    let shapes = [
        ("a dragonfly, 16,512 hosts", DRAGONFLY_16512, 1.25),
        ("a 64 × 64 KNS", "kns -k 64 -n 2 --shuffle", 1.5),
    ];
    let rows = shapes.into_iter().flat_map(|(name, fabric, most)| {
        let (whole, damaged) =
            (Bench::new(fabric).route(""), Bench::new(&format!("{fabric} --fail 1")).route(""));
        [
            beside_whole(&format!("Route {name}, 1% of cables failed"), &damaged, &whole, 10.0),
            over_floor("Its `max_load`", load_and_floor(&damaged), String::new(), most),
        ]
    });
    rows.collect()
}

pub fn each_failure() -> Vec<Row> {
    let whole = Bench::new(TREE_11664).route("");
    let cost = Bench::new(&format!("{TREE_11664} --fail 1")).ours("inspect fabric.topo --failures");
    vec![beside_whole("`inspect --failures`, 11,664 hosts, 1% of cables failed", &cost, &whole, 50.0)]
}

/// On one VL, where the floor is out of reach. The time includes the trial of a second VL.
pub fn random_graphs() -> Vec<Row> {
    let row = |switches: u32| {
        let cost = Bench::new(&format!("random --switches {switches} --degree 8 -p 4")).route("");
        let job = format!("Route a random graph of {switches} switches, on one VL");
        let row = over_floor(&job, load_and_floor(&cost), String::new(), 4.0);
        Row { ours: format!("{cost}; `max_load` {}", row.ours), ..row }
    };
    [500, 1000, 2000].map(row).into()
}
