//! Holds every mechanism's defaults to the same limits, on the runs of `matrix.toml`.

use std::collections::HashMap;

use itertools::Itertools;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;
use serde_json::Value;

use crate::figures::{markdown, rewrite};
use crate::number;
use crate::support::{Scratch, project_path};

const UNCONTROLLED: &str = "uncontrolled";
const FREE: &str = "--adaptive free";
const FREE_WITH_ARN: &str = "--adaptive free --isolation arn";
/// An all-to-all that misses its limit is measured again with this many seeds, and that figure counts.
const MANY_SEEDS: u32 = 40;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Check {
    TwoFlows,
    ManyFlows,
    Victims,
    AllToAll,
    Ring,
    Uniform,
    Permutation,
}

use Check::*;

/// Each check, its variant in `matrix.toml`, and its column's title.
const CHECKS: [(Check, &str, &str); 7] = [
    (TwoFlows, "2 flows", "2 flows"),
    (ManyFlows, "17 flows", "17 flows"),
    (Victims, "17 flows", "Victims"),
    (AllToAll, "all-to-all", "All-to-all"),
    (Ring, "ring", "Ring"),
    (Uniform, "uniform", "Uniform"),
    (Permutation, "permutation", "Permutation"),
];

impl Check {
    fn is_a_time(self) -> bool {
        matches!(self, AllToAll | Ring)
    }

    fn figure(self, run: &Value, baseline: &Value) -> f64 {
        let relative = |field| number(run, field) / number(baseline, field);
        match self {
            TwoFlows => 2.0 * number(run, "/classes/hot/throughput"),
            ManyFlows => 17.0 * number(run, "/classes/hot/throughput"),
            Victims => number(run, "/classes/victims/throughput") / number(run, "/classes/victims/offered"),
            AllToAll | Ring => relative("/finished_ns"),
            Uniform | Permutation => relative("/throughput"),
        }
    }

    fn allows(self, mechanism: &str, figure: f64) -> bool {
        self.limit(mechanism)
            .is_none_or(|limit| if self.is_a_time() { figure <= limit } else { figure >= limit })
    }

    /// The most that a time may be, or the least of any other figure.
    fn limit(self, mechanism: &str) -> Option<f64> {
        let has_arn = mechanism.ends_with("arn") || mechanism.ends_with("notify");
        // A choice of ports neither slows nor isolates a hot spot.
        let only_routes =
            ["free", "restricted", "oblivious", "notify"].iter().any(|end| mechanism.ends_with(end));
        Some(match self {
            _ if mechanism == UNCONTROLLED => return None,
            TwoFlows if mechanism == "--cc ib" => 0.75,
            TwoFlows => 0.85,
            ManyFlows => 0.9,
            Victims if !only_routes => 0.9,
            AllToAll | Ring if mechanism == "--cc hpcc" => 1.35,
            AllToAll | Ring if has_arn => 1.03,
            AllToAll | Ring => 1.25,
            Uniform | Permutation if has_arn => 0.97,
            Uniform if mechanism == FREE => 0.95,
            _ => return None,
        })
    }
}

/// By mechanism and check, the figure on each fabric at each rate.
type Figures = HashMap<(String, Check), Vec<f64>>;

fn scenario() -> toml::Table {
    toml::from_str(include_str!("matrix.toml")).unwrap()
}

fn names(scenario: &toml::Table, axis: &str) -> Vec<String> {
    let choices = scenario["grid"][axis].as_array().unwrap().iter();
    choices.map(|choice| choice["name"].as_str().unwrap().to_owned()).collect()
}

/// The results of those runs of the matrix that `flags` select, by variant, network, rate and mechanism.
fn run(flags: &str) -> HashMap<[String; 4], Value> {
    let scratch = Scratch::new();
    scratch.write("matrix.toml", include_str!("matrix.toml"));
    let json = scratch.lanewright(&format!("simulate matrix.toml --json {flags}")).exits(0).json();
    let key = |run: &Value| {
        ["variant", "network", "rate", "mechanism"]
            .map(|axis| run["labels"][axis].as_str().unwrap().to_owned())
    };
    json["runs"].as_array().unwrap().iter().map(|run| (key(run), run.clone())).collect()
}

fn baseline_of(mechanism: &str) -> &'static str {
    if mechanism == FREE_WITH_ARN { FREE } else { UNCONTROLLED }
}

/// The flags that select a mechanism's runs, and those that it is compared with, where `place` is a
/// pattern for the variant, the network and the rate.
fn only(place: &str, mechanism: &str) -> [String; 3] {
    [mechanism, baseline_of(mechanism), UNCONTROLLED].map(|name| format!("--only '{place}, {name}'"))
}

fn measure(flags: &str) -> Figures {
    let runs = run(flags);
    let mut figures = Figures::new();
    for key @ [variant, network, rate, mechanism] in runs.keys() {
        let baseline = [variant, network, rate, baseline_of(mechanism)].map(str::to_owned);
        for &(check, ..) in CHECKS.iter().filter(|check| check.1 == variant) {
            let mut figure = check.figure(&runs[key], &runs[&baseline]);
            // The ratio of two means of five seeds varies by about 3%, which is all that ARN may cost.
            if check == AllToAll && !check.allows(mechanism, figure) {
                let flags = only(&format!("{variant}, {network}, {rate}"), mechanism)[..2].join(" ");
                let runs = run(&format!("{flags} --seeds {MANY_SEEDS}"));
                figure = check.figure(&runs[key], &runs[&baseline]);
            }
            figures.entry((mechanism.clone(), check)).or_default().push(figure);
        }
    }
    figures
}

/// The worst figure, and whether it is within its limit.
fn worst(figures: &Figures, mechanism: &str, check: Check) -> (f64, bool) {
    let all = figures[&(mechanism.to_owned(), check)].iter().copied();
    let worst = all.reduce(if check.is_a_time() { f64::max } else { f64::min }).unwrap();
    (worst, check.allows(mechanism, worst))
}

fn misses(figures: &Figures) -> Vec<String> {
    let mechanisms = figures.keys().map(|key| &key.0).sorted().dedup();
    let miss = |(mechanism, (check, _, title)): (&String, (Check, &str, &str))| {
        let (figure, is_within) = worst(figures, mechanism, check);
        (!is_within).then(|| format!("{mechanism}, {title}: {figure:.3}"))
    };
    mechanisms.cartesian_product(CHECKS).filter_map(miss).collect()
}

/// Every mechanism on one fabric at one rate, and every fabric and rate once.
#[test]
fn a_seeded_part_of_the_matrix_is_within_its_limits() {
    let [mut mechanisms, networks, mut rates] =
        ["mechanism", "network", "rate"].map(|axis| names(&scenario(), axis));
    let mut rng = Pcg64Mcg::seed_from_u64(1);
    mechanisms.retain(|mechanism| mechanism != UNCONTROLLED);
    mechanisms.shuffle(&mut rng);
    rates.shuffle(&mut rng);
    let mut flags = Vec::new();
    for (i, mechanism) in mechanisms.iter().enumerate() {
        let (network, rate) = (&networks[i % networks.len()], &rates[i % rates.len()]);
        flags.extend(only(&format!("*, {network}, {rate}"), mechanism));
    }
    let figures = measure(&flags.iter().unique().join(" "));
    assert_eq!(misses(&figures), [""; 0]);
    assert!(worst(&figures, UNCONTROLLED, Victims).0 < 0.9, "the hot spot has no victims to protect");
}

/// With `MECHANISMS='--cc ib,--cc hpcc'`, only those rows of the table are measured and rewritten.
#[test]
#[ignore = "takes minutes, and writes to docs/"]
fn the_whole_matrix_is_within_its_limits() {
    let (page, wanted) = (project_path("docs/mechanisms/defaults.md"), std::env::var("MECHANISMS"));
    let flags = wanted.iter().flat_map(|names| names.split(',')).flat_map(|name| only("*", name));
    let figures = measure(&flags.unique().join(" "));
    let old = std::fs::read_to_string(&page).unwrap();
    let row = |mechanism: String| {
        let name = if mechanism == UNCONTROLLED { "None".to_owned() } else { format!("`{mechanism}`") };
        if !figures.contains_key(&(mechanism.clone(), Ring)) {
            let kept = old.lines().find(|line| line.starts_with(&format!("| {name} |"))).unwrap();
            return kept.trim_matches(['|', ' ']).split(" | ").map(String::from).collect_vec();
        }
        let cells = CHECKS.map(|(check, ..)| match worst(&figures, &mechanism, check) {
            (figure, true) => format!("{figure:.2}"),
            (figure, false) => format!("**{figure:.2}**"),
        });
        [name].into_iter().chain(cells).collect_vec()
    };
    let header = ["Mechanism"].into_iter().chain(CHECKS.map(|check| check.2)).map(String::from).collect();
    let table =
        markdown([header].into_iter().chain(names(&scenario(), "mechanism").into_iter().map(row)).collect());
    rewrite(&page, |line| (line == "<!-- matrix -->").then(|| table.clone()));
    assert_eq!(misses(&figures), [""; 0]);
}
